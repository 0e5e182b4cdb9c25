"""A database whose disk outlives its VM.

To rebuild the VM from its template around the same data:

    pulumi config set generation 2
    pulumi up
"""

import pulumi
import pulumi_virt as virt

config: pulumi.Config = pulumi.Config()

# cloud-init formats the disk only if it holds no file system, so a new VM finds the old data.
USER_DATA: str = """\
#cloud-config
fs_setup:
  - {device: /dev/disk/by-id/virtio-pgdata, filesystem: ext4, label: pgdata, overwrite: false}
mounts:
  - [LABEL=pgdata, /var/lib/postgresql]
packages: [postgresql]
"""

data: virt.proxmox.Disk = virt.proxmox.Disk(
    "data",
    storage="cephpool",
    size="100G",
    # With `pulumi config set protect true`, not even `pulumi destroy` takes the data.
    opts=pulumi.ResourceOptions(protect=config.get_bool("protect")),
)

db: virt.proxmox.Vm = virt.proxmox.Vm(
    "db",
    description=f"PostgreSQL, generation {config.get_int('generation', 1)}",
    clone={"name": "debian-12"},
    cores=4,
    memory="8G",
    disks={"virtio1": {"disk_id": data.id, "serial": "pgdata"}},
    nics={"net0": {"bridge": "vmbr0", "ipv4": "dhcp"}},
    cloud_init={"user": "admin", "user_data": USER_DATA},
    opts=pulumi.ResourceOptions(replace_on_changes=["description", "clone"], delete_before_replace=True),
)

pulumi.export("volume", data.volume)
pulumi.export("vmId", db.vm_id)
