"""Creates a VM for one job, and destroys it whatever becomes of the job."""

import sys

import pulumi
import pulumi_virt as virt
from pulumi import automation


def program() -> None:
    runner = virt.proxmox.Vm(
        "runner",
        clone={"name": "debian-12", "linked": True},
        nics={"net0": {"bridge": "vmbr0", "ipv4": "dhcp"}},
        agent=True,
        wait_for=virt.proxmox.VmWaitFor.IPV4,
    )
    pulumi.export("address", runner.ipv4_address)


def main(stack_name: str) -> None:
    stack = automation.create_or_select_stack(stack_name, project_name="runners", program=program)
    try:
        outputs = stack.up(on_output=print).outputs
        print(f"The runner is ready at {outputs['address'].value}")
        # The job would run here. This one only shows that nothing has drifted.
        stack.preview(on_output=print, refresh=True, expect_no_changes=True)
    finally:
        stack.destroy(on_output=print)
        stack.workspace.remove_stack(stack_name)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "job")
