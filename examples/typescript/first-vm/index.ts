import * as pulumi from "@pulumi/pulumi";
import * as virt from "pulumi-virt";

const web = new virt.proxmox.Vm("web", {
  clone: { name: "debian-12" },
  cores: 2,
  memory: "2G",
  disks: { scsi0: { storage: "local-lvm", size: "20G" } },
  nics: { net0: { bridge: "vmbr0", ipv4: "dhcp" } },
  cloudInit: { user: "admin" },
  // The address comes from the guest agent, which the template must hold.
  agent: true,
  waitFor: "ipv4",
});

export const address: pulumi.Output<string | undefined> = web.ipv4Address;
