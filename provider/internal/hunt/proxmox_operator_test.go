package hunt

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// do makes a call as an operator does in the web interface. The parameters are names and values in turn.
func (c *cluster) do(vm sim.VM, method, below string, parameters ...string) error {
	kind := "qemu"
	if vm.Container {
		kind = "lxc"
		if below == "/config" {
			method = http.MethodPut
		}
	}
	return c.call(method, fmt.Sprintf("/nodes/%s/%s/%d%s", vm.Node, kind, vm.ID, below), parameters...)
}

func (c *cluster) call(method, path string, parameters ...string) error {
	values := map[string]string{}
	for pair := range slices.Chunk(parameters, 2) {
		values[pair[0]] = pair[1]
	}
	_, err := c.DoAs("root@pam", method, path, values)
	return err
}

func isHolder(vm sim.VM) bool { return strings.HasPrefix(vm.Config["name"], "disk-") }

// operator is one kind of move on a guest. It says what it did.
type operator func(c *cluster, vm sim.VM, d *dice) (string, error)

var (
	movesOnGuests = []operator{
		moveDiskByHand, moveDiskByHand, detachByHand, detachByHand, addByHand, lendToStranger, lendToStranger, cloneByHand, migrateByHand,
		restoreByHand, restoreByHand, snapshotByHand, rollBack, deleteByHand, deleteByHand, editNotes, stopByHand, putUnderHA, takeNodeDown,
		putInBackupJob, putInBackupJob,
	}
	movesOnHolders = []operator{editNotes, lendToStranger, takeNodeDown}
)

func (c *cluster) byHand(d *dice) string {
	guests := slices.DeleteFunc(c.VMs(), func(vm sim.VM) bool { return c.theirs[fmt.Sprintf("VM %d (%s)", vm.ID, uuidOf(vm))] })
	if len(guests) == 0 {
		return ""
	}
	vm, moves := pick(d, guests...), movesOnGuests
	if isHolder(vm) && d.oneIn(2) {
		moves = movesOnHolders
	} else if isHolder(vm) {
		vm = pick(d, slices.DeleteFunc(guests, isHolder)...)
	}
	if vm.ID == 0 || vm.Config["lock"] != "" {
		return ""
	}
	if vm.Container {
		moves = movesOnContainers
	} else {
		c.changeStorageByHand(vm)
	}
	move, err := pick(d, moves...)(c, vm, d)
	c.noteStops()
	if move == "" {
		return ""
	} else if err != nil {
		move += fmt.Sprintf(" (%v)", err)
	}
	return fmt.Sprintf("VM %d: %s", vm.ID, move)
}

// noteStops forgets the guests that the operator has left stopped.
func (c *cluster) noteStops() {
	for _, vm := range c.VMs() {
		if vm.Status != "running" {
			delete(c.running, uuidOf(vm))
		}
	}
}

// disksOf lists the keys of a guest's disks, the unused ones too if asked.
func disksOf(vm sim.VM, unused bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(vm.Volumes)), func(key string) bool {
		return strings.Contains(vm.Config[key], "media=cdrom") || (strings.HasPrefix(key, "unused") && !unused)
	})
}

func moveDiskByHand(c *cluster, vm sim.VM, d *dice) (string, error) {
	slot, storage, deleteSource := pick(d, disksOf(vm, false)...), pick(d, c.storages...), pick(d, "0", "1")
	return fmt.Sprintf("move %s to %s, delete=%s", slot, storage, deleteSource),
		c.do(vm, http.MethodPost, "/move_disk", "disk", slot, "storage", storage, "delete", deleteSource)
}

// detachByHand detaches a disk, and may attach it in another slot.
func detachByHand(c *cluster, vm sim.VM, d *dice) (string, error) {
	slot := pick(d, disksOf(vm, false)...)
	c.harmed[uuidOf(vm)] = c.harmed[uuidOf(vm)] || slot == "scsi0"
	if err := c.do(vm, http.MethodPost, "/config", "delete", slot); err != nil || slot == "scsi0" || !d.oneIn(3) {
		return "detach " + slot, err
	}
	// The web interface attaches only an unused disk, and a running guest may keep hold of this one.
	if now, _ := c.VM(vm.ID); now.Config[slot] != "" {
		return "detach " + slot, nil
	}
	return "attach " + slot + " as scsi6 instead", c.do(vm, http.MethodPost, "/config", "scsi6", vm.Volumes[slot].ID)
}

// addByHand adds a disk, and may detach it again.
func addByHand(c *cluster, vm sim.VM, d *dice) (string, error) {
	if err := c.do(vm, http.MethodPost, "/config", "scsi7", pick(d, c.storages...)+":1"); err != nil || d.oneIn(2) {
		return "add scsi7", err
	}
	return "add scsi7 and detach it", c.do(vm, http.MethodPost, "/config", "delete", "scsi7")
}

func lendToStranger(c *cluster, vm sim.VM, d *dice) (string, error) {
	volume := vm.Volumes[pick(d, disksOf(vm, true)...)]
	stranger, _ := c.VM(strangerID)
	if volume.ID == "" || (volume.Node != "" && volume.Node != stranger.Node) {
		return "", nil
	}
	// A request that the server has accepted is past every check that a client can make.
	if slices.ContainsFunc(c.Inventory().RunningTasks, func(task string) bool { return strings.HasSuffix(task, fmt.Sprint(" ", vm.ID)) }) {
		return "", nil
	}
	return "attach " + volume.ID + " to the stranger", c.do(stranger, http.MethodPost, "/config", "scsi5", volume.ID)
}

func cloneByHand(c *cluster, vm sim.VM, _ *dice) (string, error) {
	c.lastVMID++
	err := c.do(vm, http.MethodPost, "/clone", "newid", strconv.Itoa(c.lastVMID), "full", "1", "name", "copy")
	c.noteTheirs(c.lastVMID)
	return fmt.Sprint("clone to ", c.lastVMID), err
}

func (c *cluster) noteTheirs(vmid int) {
	vm, _ := c.VM(vmid)
	c.theirs[fmt.Sprintf("VM %d (%s)", vm.ID, uuidOf(vm))] = true
}

func migrateByHand(c *cluster, vm sim.VM, d *dice) (string, error) {
	node := pick(d, "pve2", "pve1", "pve3")
	err := c.do(vm, http.MethodPost, "/migrate", "target", node, "online", "1", "with-local-disks", "1")
	if vm.HAState != "" {
		time.Sleep(2 * time.Minute) // The call only files a request with the HA manager.
	}
	return "migrate to " + node, err
}

func restoreByHand(c *cluster, vm sim.VM, _ *dice) (string, error) {
	if vm.Node == c.down {
		return "", nil
	}
	if err := c.Restore(vm.ID); err != nil {
		return "restore", err
	}
	return "restore and start", c.do(vm, http.MethodPost, "/status/start")
}

func snapshotByHand(c *cluster, vm sim.VM, _ *dice) (string, error) {
	return "take a snapshot", c.do(vm, http.MethodPost, "/snapshot", "snapname", "by-hand")
}

func rollBack(c *cluster, vm sim.VM, d *dice) (string, error) {
	name := pick(d, vm.Snapshots...)
	if name == "" {
		return snapshotByHand(c, vm, d)
	}
	return "roll back to " + name, c.do(vm, http.MethodPost, "/snapshot/"+name+"/rollback")
}

// destroy deletes a guest, whatever stands in the way.
func (c *cluster) destroy(vm sim.VM) error {
	_ = c.call(http.MethodDelete, fmt.Sprint("/cluster/ha/resources/vm:", vm.ID)) // Most have none.
	_ = c.call(http.MethodDelete, fmt.Sprintf("/cluster/replication/%d-0", vm.ID))
	_ = c.do(vm, http.MethodPut, "/config", "protection", "0")
	_ = c.do(vm, http.MethodPost, "/status/stop")
	return c.do(vm, http.MethodDelete, "", "purge", "1")
}

// deleteByHand deletes a guest, and may give its VMID and MAC address to a stranger's.
func deleteByHand(c *cluster, vm sim.VM, d *dice) (string, error) {
	// Once the VM of a killed create is gone, no run can find its seed, so the operator must delete that.
	if !slices.ContainsFunc(c.game.users, func(u *user) bool { return c.hasInState(u, vm) }) {
		c.deletedUnknown = append(c.deletedUnknown, fmt.Sprintf("virt-seed-%d-", vm.ID))
	}
	if err := c.destroy(vm); err != nil || !d.oneIn(2) {
		return "delete", err
	}
	config := map[string]string{"name": "newcomer", "scsi0": "cephpool:1", "scsi1": "nas1:1", "net0": "virtio,bridge=vmbr0"}
	if strings.Contains(vm.Config["net0"], "BC:24:11:00:00:0") {
		config["net0"] = vm.Config["net0"]
	}
	err := c.AddVM(sim.VMSpec{ID: vm.ID, Node: vm.Node, Running: true, Config: config})
	c.noteTheirs(vm.ID)
	return "delete, and give the VMID to a stranger", err
}

func editNotes(c *cluster, vm sim.VM, _ *dice) (string, error) {
	// Without the mark of a destroy, a VM whose disks were freed looks like one that was meant to have none.
	c.harmed[uuidOf(vm)] = c.harmed[uuidOf(vm)] || strings.Contains(vm.Config["description"], "unfinished destroy")
	return "overwrite the notes", c.do(vm, http.MethodPut, "/config", "description", "ask Bob")
}

func stopByHand(c *cluster, vm sim.VM, _ *dice) (string, error) {
	if vm.HAState != "" {
		return "", nil
	}
	return "stop", c.do(vm, http.MethodPost, "/status/stop")
}

func putUnderHA(c *cluster, vm sim.VM, _ *dice) (string, error) {
	if vm.Status != "running" {
		return "", nil
	}
	return "put under HA", c.call(http.MethodPost, "/cluster/ha/resources", "sid", fmt.Sprint("vm:", vm.ID))
}

// takeNodeDown cuts the power of a guest's node, or brings back the one that is down.
func takeNodeDown(c *cluster, vm sim.VM, _ *dice) (string, error) {
	if c.down != "" {
		return "bring " + c.down + " back", c.bringNodeBack()
	}
	// Nothing can tell the provider that a guest on a node that is down shares a disk which one of ours has attached.
	if stranger, _ := c.VM(strangerID); stranger.Node == vm.Node && stranger.Config["scsi5"] != "" {
		return "", nil
	}
	c.down = vm.Node
	return "take " + vm.Node + " down", c.SetNodeDown(vm.Node, true)
}

func (c *cluster) bringNodeBack() error {
	node := c.down
	c.down = ""
	if node == "" {
		return nil
	}
	return c.SetNodeDown(node, false)
}
