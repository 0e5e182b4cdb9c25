// Creates a VM for one job, and destroys it whatever becomes of the job.
import { LocalWorkspace } from "@pulumi/pulumi/automation";
import * as virt from "pulumi-virt";

async function program(): Promise<Record<string, unknown>> {
  const runner = new virt.proxmox.Vm("runner", {
    clone: { name: "debian-12", linked: true },
    nics: { net0: { bridge: "vmbr0", ipv4: "dhcp" } },
    agent: true,
    waitFor: "ipv4",
  });
  return { address: runner.ipv4Address };
}

function onOutput(text: string): void {
  process.stdout.write(text);
}

async function main(stackName: string): Promise<void> {
  const stack = await LocalWorkspace.createOrSelectStack({ projectName: "runners", stackName, program });
  try {
    const { outputs } = await stack.up({ onOutput });
    console.log(`The runner is ready at ${outputs.address.value}`);
    // The job would run here. This one only shows that nothing has drifted.
    await stack.preview({ onOutput, refresh: true, expectNoChanges: true });
  } finally {
    await stack.destroy({ onOutput });
    await stack.workspace.removeStack(stackName);
  }
}

main(process.argv[2] ?? "job").catch((error: unknown): void => {
  console.error(error);
  process.exitCode = 1;
});
