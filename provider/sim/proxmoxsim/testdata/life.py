"""Drive a VM's whole life with proxmoxer, a client that this project did not write."""

import os
import sys
from pathlib import Path

from proxmoxer import ProxmoxAPI, ResourceException
from proxmoxer.tools import Tasks

host: str = os.environ["PROXMOX_VE_ENDPOINT"].removeprefix("https://")
ca: str = sys.argv[1]
iso: Path = Path(sys.argv[2])
user, rest = os.environ["PROXMOX_VE_API_TOKEN"].split("!")
token_name, token_value = rest.split("=")

api = ProxmoxAPI(host, user=user, token_name=token_name, token_value=token_value, verify_ssl=ca)
logged_in = ProxmoxAPI(host, user=user, password=os.environ["PASSWORD"], verify_ssl=ca)


def finish(upid: str) -> None:
    """Wait for a task, and insist that it succeeded."""
    status = Tasks.blocking_status(api, upid, polling_interval=0.01)
    if status["exitstatus"] != "OK":
        sys.exit(f"{upid}: {status['exitstatus']}")


vmid = api.cluster.nextid.get()
node = api.nodes("pve1")
vm = node.qemu(vmid)

with iso.open("rb") as file:
    finish(node.storage("nas1").upload.post(content="iso", filename=file))
finish(node.qemu(9000).clone.post(newid=vmid, name="web", full=1, storage="local-lvm"))
logged_in.nodes("pve1").qemu(vmid).config.put(cores=4, tags="Web,db", ide2=f"nas1:iso/{iso.name},media=cdrom")
finish(vm.resize.put(disk="scsi0", size="+4G"))
finish(vm.status.start.post())
finish(vm.move_disk.post(disk="scsi0", storage="nas1", format="qcow2", delete=1))
finish(vm.snapshot.post(snapname="before"))
finish(vm.snapshot("before").delete())
finish(vm.migrate.post(target="pve2", online=1, **{"with-local-disks": 1}))

vm = api.nodes("pve2").qemu(vmid)
config = vm.config.get()
print(config["name"], config["cores"], config["tags"], config["scsi0"], vm.status.current.get()["status"])
print([nic["name"] for nic in vm.agent("network-get-interfaces").get()["result"]])
finish(vm.status.shutdown.post(forceStop=1))
finish(vm.delete(purge=1))
finish(node.storage("nas1").content(f"nas1:iso/{iso.name}").delete())
try:
    vm.config.get()
except ResourceException as error:
    print(error.status_code, error.content)
