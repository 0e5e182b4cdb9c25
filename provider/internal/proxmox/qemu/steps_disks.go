package qemu

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// addDisk fills an empty slot: with a standalone Disk, an existing volume, an image or a blank volume.
type addDisk struct {
	slot            string
	options         cluster.Options
	diskID, volume  string
	image           string
	storage, format string
	size            input.Size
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
	case cluster.IsFirmware(s.slot):
		return fmt.Sprintf("add %s on %s", s.slot, s.storage)
	}
	return fmt.Sprintf("add %s on %s (%s)", s.slot, s.storage, s.size)
}

// value is the drive as the server takes it. Each time that it names no volume, it allocates one.
func (s addDisk) value() string {
	o := collections.CopyMap(s.options)
	o["file"] = s.volume
	switch {
	case s.volume != "":
		return o.Print(s.slot)
	case s.image != "":
		o["file"], o["import-from"] = s.storage+":0", s.image
	case cluster.IsFirmware(s.slot):
		o["file"] = s.storage + ":1" // The server ignores the size.
	default:
		o["file"] = s.storage + ":" + strconv.FormatFloat(float64(s.size)/float64(input.GiB), 'f', -1, 64)
	}
	o["format"] = s.format
	return o.Print(s.slot)
}

func (s addDisk) Apply(ctx context.Context, j *job) (err error) {
	if s.diskID != "" {
		s.volume, err = j.bringDisk(ctx, s.diskID)
		if err != nil {
			return err
		}
		j.record.Disks[s.slot] = s.diskID
	} else if s.volume == "" {
		release, err := j.cluster.TakeStorage(ctx, j.Guest.Node, s.storage)
		if err != nil {
			return err
		}
		defer release()
	}
	j.Written[j.spec.Devices[s.slot].Path] = j.SetAside[s.slot] == ""
	return j.cluster.VMs.Write(ctx, j.Guest, cluster.Config{s.slot: s.value()}, nil)
}

// removeDisk detaches a disk. A volume of the VM's own stays in its config as unused.
type removeDisk struct {
	slot, volume string
	own          bool
	// running is set if a guest that keeps hold of the disk gets a restart.
	running bool
	// then is the step that the next plan will have, if the disk's data is to go.
	then *freeVolume
	// atOnce frees the volume in the same request.
	atOnce bool
	// carry puts the disk back after a migration.
	carry bool
	// refilled is set if the slot gets another disk, which takes this one's place in the boot order.
	refilled bool
}

func (s removeDisk) String() string {
	what := fmt.Sprintf("detach %s (%s), whose data is not this VM's and stays", s.slot, s.volume)
	if s.then != nil {
		what = s.then.String()
	} else if s.own {
		what = fmt.Sprintf("detach %s, and keep its data in %s", s.slot, s.volume)
	}
	if s.running {
		what += "; a guest that keeps hold of it is rebooted"
	}
	return what
}

func (s removeDisk) Disruptive() bool { return true }
func (s removeDisk) Routine() bool    { return s.carry }

func (s removeDisk) Apply(ctx context.Context, j *job) error {
	if s.carry {
		j.SetAside[s.slot] = j.Guest.Effective()[s.slot]
	}
	// The server takes a removed device out of the boot order.
	if now := j.Guest.Effective(); (s.carry || s.refilled) && j.SetAside["boot"] == "" && slices.Contains(bootOrderOf(now), s.slot) {
		j.SetAside["boot"] = now["boot"]
	}
	j.Written[s.slot] = true
	if s.atOnce {
		return s.detachAndFree(ctx, j)
	}
	return j.cluster.VMs.Write(ctx, j.Guest, cluster.Config{s.slot: ""}, nil)
}

// moveDisk copies a disk to another storage or format.
type moveDisk struct {
	slot, from, to    string
	oldFormat, format string
	size              input.Size
	live              bool
	// askedBy is the input that calls for the move.
	askedBy string
}

func (s moveDisk) String() string {
	how := liveOrOffline(s.live)
	switch {
	case s.from == s.to:
		return fmt.Sprintf("convert %s from %s to %s (%s, %s)", s.slot, s.oldFormat, s.format, how, s.size)
	case s.format != "" && s.format != s.oldFormat:
		return fmt.Sprintf("move %s from %s to %s (%s, %s), as %s", s.slot, s.from, s.to, how, s.size, s.format)
	}
	return fmt.Sprintf("move %s from %s to %s (%s, %s)", s.slot, s.from, s.to, how, s.size)
}

// changesAnything reports whether the disk gets another storage or format.
func (s moveDisk) changesAnything() bool {
	return s.to != s.from || cmp.Or(s.format, s.oldFormat) != s.oldFormat
}

func (s moveDisk) loss() lifecycle.Loss {
	return lifecycle.Loss{What: s.String(), AskedBy: s.askedBy, Superseded: true}
}

func (s moveDisk) Destruction(state *guest.State) cluster.Destruction {
	return state.Destruction(s.loss(), state.Guest.Live.Volume(s.slot))
}

func (s moveDisk) Apply(ctx context.Context, j *job) error {
	// An earlier move of this slot went somewhere that the program did not ask for, so its source must not be freed.
	maps.DeleteFunc(j.record.Left, func(_, slot string) bool { return slot == s.slot })
	source := j.Guest.Live.Volume(s.slot)
	// The source stays in the config as unused, where a killed run finds it and where freeing it reports
	// failure; move_disk would swallow that. Protection forbids this way, and leaves only the other.
	err := j.driver.copyDisk(ctx, s.Destruction(j.State), s, j.Guest.Live.IsOn("protection"))
	if api.MayHaveHappened(ctx, err) {
		j.record.ToFree = collections.With(j.record.ToFree, source) // The next inspection drops it from the list if it is still in its slot.
	}
	return err
}

// copyDisk runs move_disk. If it fails or is interrupted, the VM stays on its old volume.
func (driver *Driver) copyDisk(ctx context.Context, d cluster.Destruction, s moveDisk, deleteSource bool) error {
	vm := d.Guest
	release, err := driver.cluster.TakeStorage(ctx, vm.Node, s.to)
	if err != nil {
		return err
	}
	defer release()
	p := api.Params{"disk": s.slot, "storage": s.to, "digest": vm.Digest}
	if s.format != "" {
		p["format"] = s.format
	}
	if deleteSource {
		p["delete"] = 1
	}
	err = driver.cluster.Gate.Send(ctx, d, func(ctx context.Context) error {
		return driver.cluster.API.Run(ctx, http.MethodPost, vm.Path("/move_disk"), p, api.Watch{Progress: true, Abort: true})
	})
	if api.Is(err, api.NeedsOtherAIO) {
		return fmt.Errorf("%w. Set the disk's aio to native or threads in one update, and move it in the next", err)
	}
	return err
}

// growDisk resizes to an absolute size, so that a repeat is harmless.
type growDisk struct {
	slot, storage string
	from, to      input.Size
}

func (s growDisk) String() string { return fmt.Sprintf("grow %s from %s to %s", s.slot, s.from, s.to) }

func (s growDisk) Destruction(state *guest.State) cluster.Destruction {
	loss := lifecycle.Loss{What: s.String(), AskedBy: state.Spec.PathOf(s.slot, cluster.OptionSize), Superseded: true}
	return state.Destruction(loss, state.Guest.Live.Volume(s.slot))
}

func (s growDisk) Apply(ctx context.Context, j *job) error {
	actual, err := j.sizeOnStorage(ctx, s.slot)
	if err != nil {
		return err
	}
	if actual < s.to {
		return j.driver.resize(ctx, s.Destruction(j.State), s.slot, s.to)
	}
	// The config has the size that was asked for, which the storage has rounded up. A resize to no more than that fails
	// or does nothing, but a write of the drive makes the server read its size anew (create_disks in API2/Qemu.pm).
	drive := cluster.Config{s.slot: j.Guest.Live[s.slot]}
	drive.Set(cluster.Location{Key: s.slot, Option: cluster.OptionSize}, "")
	return j.cluster.VMs.Write(ctx, j.Guest, drive, nil)
}

// sizeOnStorage returns the size of a slot's volume, or zero if its storage does not tell.
func (j *job) sizeOnStorage(ctx context.Context, slot string) (input.Size, error) {
	volume, listed, err := j.cluster.FindVolume(ctx, j.Guest.Node, j.Guest.VMID, j.Guest.Live.Volume(slot))
	if !listed {
		return 0, err
	}
	return j.cluster.SizeOf(ctx, j.Guest.Node, volume)
}

func (driver *Driver) resize(ctx context.Context, d cluster.Destruction, slot string, size input.Size) error {
	p := api.Params{"disk": slot, "size": fmt.Sprintf("%dM", size/input.MiB), "digest": d.Guest.Digest}
	err := driver.cluster.Gate.Send(ctx, d, func(ctx context.Context) error {
		return driver.cluster.API.Run(ctx, http.MethodPut, d.Guest.Path("/resize"), p, api.Watch{})
	})
	if api.Is(err, api.DoesNotExist) && !api.IsNotOnNode(err) {
		// A file that another node has just written can take a moment to show on a network storage.
		return lifecycle.Classify(lifecycle.Unavailable, err)
	}
	return err
}

func liveOrOffline(live bool) string {
	if live {
		return "live"
	}
	return "offline"
}
