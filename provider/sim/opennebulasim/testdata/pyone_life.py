"""Drives a VM's whole life with pyone, OpenNebula's own client, and prints what it sees."""

import os
import time
from collections.abc import Callable

import pyone

one = pyone.OneServer(
    os.environ["OPENNEBULA_ENDPOINT"],
    session=f"{os.environ['OPENNEBULA_USERNAME']}:{os.environ['OPENNEBULA_PASSWORD']}",
)


def wait(what: str, done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not done():
        if time.monotonic() > deadline:
            raise TimeoutError(what)
        time.sleep(0.01)


def wait_running(vm: int) -> None:
    wait("running", lambda: one.vm.info(vm).LCM_STATE == pyone.LCM_STATE.RUNNING)


def wait_state(vm: int, state: int) -> None:
    wait(f"state {state}", lambda: one.vm.info(vm).STATE == state)


def look_around() -> None:
    print("version", one.system.version())
    print("hosts", *sorted(h.NAME for h in one.hostpool.info().HOST))
    print("datastores", *sorted(d.NAME for d in one.datastorepool.info().DATASTORE))
    print("networks", *(n.NAME for n in one.vnpool.info(-2, -1, -1).VNET))
    print("groups", *sorted(g.NAME for g in one.secgrouppool.info(-2, -1, -1).SECURITY_GROUP))
    print("templates", *(t.NAME for t in one.templatepool.info(-2, -1, -1).VMTEMPLATE))
    print("user", one.user.info(-1).NAME, "zone", one.zonepool.info().ZONE[0].NAME)


def live() -> None:
    image = one.image.allocate({"NAME": "data", "TYPE": "DATABLOCK", "SIZE": 64, "PERSISTENT": "YES"}, 1)
    wait("image", lambda: one.image.info(image).STATE == pyone.IMAGE_STATES.READY)
    vm = one.template.instantiate(0, "web", False, {"TEAM": "a"}, False)
    wait_running(vm)
    info = one.vm.info(vm)
    print("created", info.NAME, info.TEMPLATE["NIC"]["IP"], info.USER_TEMPLATE["TEAM"])

    one.vm.attach(vm, f"DISK=[IMAGE_ID={image},TARGET=vdb]")
    wait_running(vm)
    disk = int(one.vm.info(vm).TEMPLATE["DISK"][1]["DISK_ID"])
    one.vm.diskresize(vm, disk, "128")
    wait_running(vm)
    print("grown", one.image.info(image).SIZE)

    one.vm.action("poweroff", vm)
    wait_state(vm, pyone.VM_STATE.POWEROFF)
    one.vm.resize(vm, {"MEMORY": 2048}, True)
    one.vm.action("resume", vm)
    wait_running(vm)
    print("resized", one.vmpool.infoextended(-3, -1, -1, -1).VM[0].TEMPLATE["MEMORY"])

    try:
        one.vm.action("resume", vm)
    except pyone.OneActionException as refusal:
        print("refused", refusal)

    one.vm.action("terminate", vm)
    wait_state(vm, pyone.VM_STATE.DONE)
    one.image.delete(image)
    wait("image gone", lambda: len(one.imagepool.info(-2, -1, -1).IMAGE) == 1)
    try:
        one.image.info(image)
    except pyone.OneNoExistsException:
        print("gone")


look_around()
live()
