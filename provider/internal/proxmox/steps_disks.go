package proxmox

import (
	"context"
	"fmt"
	"net/http"
	"strconv"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// addDisk fills an empty slot: with a standalone Disk, an existing volume, an image or a blank volume.
type addDisk struct {
	slot            string
	options         options
	diskID, volume  string
	image           string
	storage, format string
	size            lifecycle.Size
}

func (s addDisk) String() string {
	switch {
	case s.diskID != "":
		return fmt.Sprintf("attach Disk %s as %s", s.diskID, s.slot)
	case s.volume != "":
		return fmt.Sprintf("attach %s as %s, with the data that it has", s.volume, s.slot)
	case s.storage == "":
		return "add " + s.slot
	case s.image != "":
		return fmt.Sprintf("add %s on %s, from %s", s.slot, s.storage, s.image)
	case isFirmware(s.slot):
		return fmt.Sprintf("add %s on %s", s.slot, s.storage)
	}
	return fmt.Sprintf("add %s on %s (%s)", s.slot, s.storage, s.size)
}

// value is the drive as the server takes it. Each time that it names no volume, it allocates one.
func (s addDisk) value() string {
	o := cloned(s.options)
	switch o["file"] = s.volume; {
	case s.volume != "":
		return o.print(s.slot)
	case s.image != "":
		o["file"], o["import-from"] = s.storage+":0", s.image
	case isFirmware(s.slot):
		o["file"] = s.storage + ":1" // The server ignores the size.
	default:
		o["file"] = s.storage + ":" + strconv.FormatFloat(float64(s.size)/float64(lifecycle.GiB), 'f', -1, 64)
	}
	o["format"] = s.format
	return o.print(s.slot)
}

func (s addDisk) Apply(ctx context.Context, j *job) (err error) {
	if s.diskID != "" {
		if s.volume, err = j.bringDisk(ctx, s.diskID); err != nil {
			return err
		}
		j.record.Disks[s.slot] = s.diskID
	} else if s.volume == "" {
		release, err := j.onStorage(ctx, j.vm.Node, s.storage)
		if err != nil {
			return err
		}
		defer release()
	}
	j.written[j.spec.Devices[s.slot].Path] = j.carried[s.slot] == ""
	return j.write(ctx, j.vm, Config{s.slot: s.value()}, nil)
}

// removeDisk detaches a disk. A volume of the VM's own stays in its config as unused, until freeVolume takes it.
type removeDisk struct {
	slot, volume    string
	own, deleteData bool
	// carry puts the disk back after a migration.
	carry bool
}

func (s removeDisk) String() string {
	switch {
	case s.deleteData:
		return fmt.Sprintf("delete the data of %s (%s)", s.slot, s.volume)
	case s.own:
		return fmt.Sprintf("detach %s, and keep its data in %s", s.slot, s.volume)
	}
	return fmt.Sprintf("detach %s (%s), whose data is not this VM's and stays", s.slot, s.volume)
}

func (s removeDisk) Disruptive() bool { return true }
func (s removeDisk) Routine() bool    { return s.carry }

func (s removeDisk) Apply(ctx context.Context, j *job) error {
	if s.carry {
		j.carried[s.slot] = j.vm.effective()[s.slot]
		if boot := j.vm.effective()["boot"]; j.carried["boot"] == "" && j.vm.effective().has("boot") {
			j.carried["boot"] = boot
		}
	}
	if err := j.write(ctx, j.vm, Config{s.slot: ""}, nil); err != nil {
		return err
	}
	if s.deleteData {
		j.record.Garbage = with(j.record.Garbage, s.volume)
	}
	return nil
}

// moveDisk copies a disk to another storage or format.
type moveDisk struct {
	slot, from, to    string
	oldFormat, format string
	size              lifecycle.Size
	live              bool
}

func (s moveDisk) String() string {
	how := map[bool]string{true: "live", false: "offline"}[s.live]
	switch {
	case s.from == s.to:
		return fmt.Sprintf("convert %s from %s to %s (%s, %s)", s.slot, s.oldFormat, s.format, how, s.size)
	case s.format != "" && s.format != s.oldFormat:
		return fmt.Sprintf("move %s from %s to %s (%s, %s), as %s", s.slot, s.from, s.to, how, s.size, s.format)
	}
	return fmt.Sprintf("move %s from %s to %s (%s, %s)", s.slot, s.from, s.to, how, s.size)
}

func (s moveDisk) Apply(ctx context.Context, j *job) error {
	j.moved[s.slot] = true
	// The source stays in the config as unused, where a killed run finds it and where freeing it reports
	// failure; move_disk would swallow that. Protection forbids this way, and leaves only the other.
	return j.copyDisk(ctx, j.vm, s, j.vm.Live.flag("protection"))
}

// copyDisk runs move_disk. If it fails or is interrupted, the VM stays on its old volume.
func (c *Cluster) copyDisk(ctx context.Context, vm *VM, s moveDisk, deleteSource bool) error {
	release, err := c.onStorage(ctx, vm.Node, s.to)
	if err != nil {
		return err
	}
	defer release()
	p := params{"disk": s.slot, "storage": s.to, "digest": vm.Digest}
	if s.format != "" {
		p["format"] = s.format
	}
	if deleteSource {
		p["delete"] = 1
	}
	err = c.run(ctx, http.MethodPost, vm.path("/move_disk"), p, watch{progress: true, abort: true})
	if says(err, "aio=io_uring") {
		return fmt.Errorf("%w. Set the disk's aio to native or threads in one update, and move it in the next", err)
	}
	return err
}

// growDisk resizes to an absolute size, so that a repeat is harmless.
type growDisk struct {
	slot, storage string
	from, to      lifecycle.Size
}

func (s growDisk) String() string { return fmt.Sprintf("grow %s from %s to %s", s.slot, s.from, s.to) }

func (s growDisk) Apply(ctx context.Context, j *job) error { return j.resize(ctx, j.vm, s.slot, s.to) }

func (c *Cluster) resize(ctx context.Context, vm *VM, slot string, size lifecycle.Size) error {
	p := params{"disk": slot, "size": fmt.Sprintf("%dM", size/lifecycle.MiB), "digest": vm.Digest}
	err := c.run(ctx, http.MethodPut, vm.path("/resize"), p, watch{})
	if says(err, "does not exist") && !notOnNode(err) {
		// A file that another node has just written can take a moment to show on a network storage.
		return lifecycle.Classify(lifecycle.Unavailable, err)
	}
	return err
}

// freeVolume frees a volume of the VM's that nothing uses any more, and sees it gone.
type freeVolume struct{ volume string }

func (s freeVolume) String() string { return "free " + s.volume }

func (s freeVolume) Apply(ctx context.Context, j *job) error {
	if key := j.vm.Live.slotOf(s.volume); key != "" {
		release, err := j.onStorage(ctx, j.vm.Node, storageOf(s.volume))
		if err != nil {
			return err
		}
		defer release()
		if err := j.write(ctx, j.vm, Config{key: ""}, nil); err != nil {
			return err
		}
	}
	if err := j.freeStrays(ctx, j.vm, []string{s.volume}); err != nil {
		return err
	}
	j.record.Garbage = without(j.record.Garbage, s.volume)
	return nil
}

// existing returns those of a VMID's volumes that their storages still list.
func (c *Cluster) existing(ctx context.Context, node string, vmid int, volids []string) (found []string, err error) {
	listed := map[string][]Volume{}
	for _, volid := range volids {
		storage := storageOf(volid)
		if _, ok := listed[storage]; !ok {
			// A storage that is not defined, or not on this node, holds nothing for us.
			listed[storage], err = c.volumes(ctx, node, storage, params{"vmid": vmid})
			if err != nil && !says(err, "storage '"+storage+"' does not exist", "is not available on node") {
				return nil, err
			}
		}
		for _, volume := range listed[storage] {
			if sameVolume(volume.ID, volid) {
				found = with(found, volume.ID)
			}
		}
	}
	return found, nil
}

// freeStrays frees those of the volumes that still exist though the VM's config no longer names them.
// Freeing by name is safe only because the VM, just seen, holds the VMID that they are named for.
func (c *Cluster) freeStrays(ctx context.Context, vm *VM, volids []string) error {
	strays, err := c.existing(ctx, vm.Node, vm.VMID, volids)
	if err != nil || len(strays) == 0 {
		return err
	}
	for _, volume := range strays {
		if !vm.owns(volume) {
			return fmt.Errorf("refusing to free %s, which is not named for %s", volume, vm)
		}
		if err := c.deleteVolume(ctx, vm.Node, volume); err != nil {
			// Some storages fail to free a volume that the task of a killed run has freed since we looked.
			if left, listErr := c.existing(ctx, vm.Node, vm.VMID, []string{volume}); listErr != nil || len(left) > 0 {
				return fmt.Errorf("%s is left: %w", volume, err)
			}
		}
	}
	if strays, err = c.existing(ctx, vm.Node, vm.VMID, strays); len(strays) > 0 {
		return lifecycle.Classify(lifecycle.Unavailable, fmt.Errorf("%v still exist after the server freed them", strays))
	}
	return err
}
