"""A VM cloned from a template, with its address as an output."""

import pulumi
import pulumi_virt as virt

web: virt.proxmox.Vm = virt.proxmox.Vm(
    "web",
    clone={"name": "debian-12"},
    cores=2,
    memory="2G",
    disks={"scsi0": {"storage": "local-lvm", "size": "20G"}},
    nics={"net0": {"bridge": "vmbr0", "ipv4": "dhcp"}},
    cloud_init={"user": "admin"},
    # The address comes from the guest agent, which the template must hold.
    agent=True,
    wait_for="ipv4",
)

pulumi.export("address", web.ipv4_address)
