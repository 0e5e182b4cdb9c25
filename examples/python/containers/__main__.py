"""A fleet of containers, each described by one row.

To give one more room, with no restart and no loss of data:

    pulumi config set mediaSize 200G
    pulumi up
"""

from dataclasses import dataclass, field

import pulumi
import pulumi_virt as virt

config: pulumi.Config = pulumi.Config()


@dataclass
class Service:
    """What sets one container apart from the others."""

    node: str
    address: str
    memory: str = "512M"
    # The size of each volume beside the root one, by the path that it is mounted at.
    volumes: dict[str, str] = field(default_factory=dict)


SERVICES: dict[str, Service] = {
    "dns": Service("pve1", "192.168.1.61"),
    "git": Service("pve2", "192.168.1.62", "2G", {"/var/lib/git": "20G"}),
    "media": Service("pve3", "192.168.1.63", "4G", {"/config": "2G", "/media": config.get("mediaSize", "100G")}),
}

debian: virt.proxmox.Image = virt.proxmox.Image("debian", storage="nas1", template="debian-13-standard")


def container(name: str, service: Service) -> virt.proxmox.Container:
    """Declare the container of one service."""
    # A volume's slot is its identity, so add new ones at the end.
    disks: dict[str, virt.proxmox.ContainerDiskArgsDict] = {"rootfs": {"storage": "local-lvm", "size": "8G"}}
    for number, (path, size) in enumerate(service.volumes.items()):
        disks[f"mp{number}"] = {"storage": "cephpool", "size": size, "path": path}
    return virt.proxmox.Container(
        name,
        node=service.node,
        image=debian.volume,
        cores=2,
        memory=service.memory,
        disks=disks,
        nics={"net0": {"bridge": "vmbr0", "ipv4": f"{service.address}/24", "gateway4": "192.168.1.1"}},
        ssh_keys=[config.require("sshKey")],
        features={"nesting": True},
        tags=["fleet"],
    )


pulumi.export("addresses", {name: container(name, service).ipv4_address for name, service in SERVICES.items()})
