// Three VMs that take a new image one at a time, and keep what is in /srv. To go from Debian 12 to 13:
//
//   pulumi config set image https://cloud.debian.org/images/cloud/trixie/latest/debian-13-genericcloud-amd64.qcow2
//   pulumi up
//
// A VM that does not come up on the new image gets its old disk back, and the roll stops there.

import * as path from "node:path";
import * as pulumi from "@pulumi/pulumi";
import * as virt from "pulumi-virt";

const config = new pulumi.Config();
const url =
  config.get("image") ?? "https://cloud.debian.org/images/cloud/bookworm/latest/debian-12-genericcloud-amd64.qcow2";
const sshKeys = config.getObject<string[]>("sshKeys");

// Each image is a resource of its own. So the old one outlasts a failed roll, and going back to it rebuilds nothing.
const image = new virt.proxmox.Image(path.parse(url).name, { storage: "nas1", url });

// This runs on each new system, and formats the data Disk only if that holds no file system.
// End runcmd with a command that waits for your service: the next VM goes down once cloud-init is done.
const userData = `#cloud-config
fs_setup:
  - {device: /dev/disk/by-id/virtio-data, filesystem: ext4, label: data, overwrite: false}
mounts:
  - [LABEL=data, /srv]
packages: [qemu-guest-agent]
runcmd:
  - systemctl start qemu-guest-agent
`;

// The members of a group form one restart group, so only one is down at a time.
const app = new virt.proxmox.VmGroup("app", {
  count: 3,
  nodes: ["pve1", "pve2", "pve3"],
  dataDisks: { count: 3, slot: "virtio1", storage: "cephpool", size: "20G" },
  vm: {
    memory: "2G",
    agent: true,
    disks: {
      scsi0: { storage: "local-lvm", size: "10G", image: image.volume },
      virtio1: { serial: "data" },
    },
    nics: { net0: { bridge: "vmbr0", ipv4: "dhcp" } },
    cloudInit: { user: "admin", sshKeys, userData },
    // A new image takes the place of scsi0 and all that is on it. The VM keeps its VMID, MAC and data Disk.
    rebuild: "auto",
    waitFor: "cloudInit",
  },
});

export const addresses: pulumi.Output<string[]> = app.ipv4Addresses;
