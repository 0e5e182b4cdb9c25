package lxc

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// quietCopy follows a task that runs rsync, tar or resize2fs, which log nothing until they are done.
var quietCopy = api.Watch{Progress: true, Quiet: true}

// addMount fills an empty slot: with a path of the host, a kept volume or a new one.
type addMount struct {
	slot    string
	options cluster.Options
	// volume is the path or the kept volume.
	volume, storage string
	size            input.Size
}

func (s addMount) String() string {
	switch {
	case strings.HasPrefix(s.volume, "/"):
		return fmt.Sprintf("mount the host's %s as %s", s.volume, s.slot)
	case s.volume != "":
		return fmt.Sprintf("attach %s as %s, with the data that it has", s.volume, s.slot)
	case s.storage == "":
		return "add " + s.slot
	}
	return fmt.Sprintf("add %s on %s (%s)", s.slot, s.storage, s.size)
}

// value is the mount as the server takes it. Each time that it names no volume, it allocates one.
func (s addMount) value() string {
	o := collections.CopyMap(s.options)
	o["file"] = cmp.Or(s.volume, s.storage+":"+strconv.FormatFloat(float64(s.size)/float64(input.GiB), 'f', -1, 64))
	delete(o, cluster.OptionSize)
	return o.Print(s.slot)
}

func (s addMount) Apply(ctx context.Context, j *job) error {
	j.Written[j.spec.Devices[s.slot].Path] = true
	write := func() error { return j.cluster.Containers.Write(ctx, j.Guest, cluster.Config{s.slot: s.value()}, nil) }
	if s.volume != "" {
		return write()
	}
	release, err := j.cluster.TakeStorage(ctx, j.Guest.Node, s.storage)
	if err != nil {
		return err
	}
	defer release()
	if !j.Guest.IsRunning() {
		return write()
	}
	before, err := j.cluster.VolumesOf(ctx, j.Guest.Node, s.storage, j.Guest.VMID)
	if err != nil {
		return err
	}
	err = write()
	if api.Is(err, api.MountFailed) {
		j.freeStrays(ctx, s.storage, before)
	}
	return err
}

// freeStrays frees the volume that the server has made for a mount which it then could not plug in, and so has not saved.
func (j *job) freeStrays(ctx context.Context, storage string, before []cluster.Volume) {
	after, err := j.cluster.VolumesOf(ctx, j.Guest.Node, storage, j.Guest.VMID)
	var strays []string
	for _, volume := range after {
		if !slices.ContainsFunc(before, func(old cluster.Volume) bool { return old.ID == volume.ID }) {
			strays = append(strays, volume.ID)
		}
	}
	if len(strays) > 0 {
		d := j.Destruction(lifecycle.Loss{What: "free " + strings.Join(strays, ", "), AskedBy: "the mount that failed", Superseded: true}, strays...)
		err = j.cluster.Gate.FreeByName(ctx, d)
	}
	if err != nil {
		lifecycle.Warnf(ctx, "an empty volume may be left on storage %s, which getOrphanedVolumes lists: %v", storage, err)
	}
}

// removeMount detaches a mount point. A volume stays in the config as unused.
type removeMount struct {
	slot, volume string
	// own is set for a volume of the container's own, and deletes if its data is to go.
	own, deletes bool
}

func (s removeMount) String() string {
	switch {
	case s.deletes:
		return fmt.Sprintf("detach %s, and %s", s.slot, guest.DroppedData(s.slot, s.volume))
	case s.own:
		return fmt.Sprintf("detach %s, and keep its data in %s", s.slot, s.volume)
	}
	return fmt.Sprintf("detach %s (%s), whose data is not this container's and stays", s.slot, s.volume)
}

func (removeMount) Disruptive() bool { return true }

func (s removeMount) Apply(ctx context.Context, j *job) error {
	j.Written[s.slot] = true
	return j.cluster.Containers.Write(ctx, j.Guest, cluster.Config{s.slot: ""}, nil)
}

// moveMount copies the files of a stopped container's volume to a new one on another storage.
type moveMount struct {
	slot, from, to string
	size           input.Size
}

func (s moveMount) String() string {
	return fmt.Sprintf("move %s from %s to %s (offline, %s)", s.slot, s.from, s.to, s.size)
}

// Destruction implements [guest.Destructive].
func (s moveMount) Destruction(state *guest.State) cluster.Destruction {
	loss := lifecycle.Loss{What: s.String(), AskedBy: state.Spec.PathOf(s.slot, cluster.OptionStorage), Superseded: true}
	return state.Destruction(loss, state.Guest.Live.Volume(s.slot))
}

// Apply has the task free the source, so that a killed run leaves none. A free that fails leaves it as unused, for the next plan.
// The task is never aborted: one that is slow to stop is killed, and leaves the container locked.
func (s moveMount) Apply(ctx context.Context, j *job) error {
	release, err := j.cluster.TakeStorage(ctx, j.Guest.Node, s.to)
	if err != nil {
		return err
	}
	defer release()
	p := api.Params{"volume": s.slot, "storage": s.to, "delete": 1, "digest": j.Guest.Digest}
	err = j.cluster.Gate.Send(ctx, s.Destruction(j.State), func(ctx context.Context) error {
		return j.cluster.API.Run(ctx, http.MethodPost, j.Guest.Path("/move_volume"), p, quietCopy)
	})
	if api.MayHaveHappened(ctx, err) {
		// The next inspection drops it from the list if it is still in its slot.
		j.record.ToFree = collections.With(j.record.ToFree, j.Guest.Live.Volume(s.slot))
	}
	return err
}

// growMount resizes a volume and its file system, to an absolute size.
type growMount struct {
	slot, storage string
	from, to      input.Size
}

func (s growMount) String() string { return fmt.Sprintf("grow %s from %s to %s", s.slot, s.from, s.to) }

// Destruction implements [guest.Destructive].
func (s growMount) Destruction(state *guest.State) cluster.Destruction {
	loss := lifecycle.Loss{What: s.String(), AskedBy: state.Spec.PathOf(s.slot, cluster.OptionSize), Superseded: true}
	return state.Destruction(loss, state.Guest.Live.Volume(s.slot))
}

func (s growMount) Apply(ctx context.Context, j *job) error {
	volume, _, err := j.cluster.FindVolume(ctx, j.Guest.Node, j.Guest.VMID, j.Guest.Live.Volume(s.slot))
	if err != nil {
		return err
	}
	// The storage may have rounded the volume up to this size already. The server refuses that size, and only a resize grows the file system.
	size := max(s.to, volume.Size+input.KiB)
	p := api.Params{"disk": s.slot, "size": fmt.Sprintf("%dK", size/input.KiB), "digest": j.Guest.Digest}
	var task api.UPID
	err = j.cluster.Gate.Send(ctx, s.Destruction(j.State), func(ctx context.Context) (err error) {
		task, err = j.cluster.API.Submit(ctx, http.MethodPut, j.Guest.Path("/resize"), p)
		return err
	})
	if err == nil {
		err = j.cluster.API.Follow(ctx, task, quietCopy)
	}
	if err != nil {
		return err
	}
	if log, _ := j.cluster.API.TaskLog(ctx, task, 0); log.FileSystemNotGrown() {
		return fmt.Errorf("the volume of %s has grown to %s, but its file system has not: see the log of %s. "+
			"Run `pct fsck %d --device %[1]s` while the container is stopped, and then raise the size a little, which tries again", s.slot, s.to, task, j.Guest.VMID)
	}
	return nil
}
