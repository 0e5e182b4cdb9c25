package backup

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// planInput is all that the plan for a backup is made from.
type planInput struct {
	record *Record
	// found is the record's backup, or nil.
	found *Seen

	// These are read only for a backup that is yet to be taken. vm may be a container.
	node string
	vm   *cluster.Guest
}

type (
	plan = lifecycle.Plan[*job]
	step = lifecycle.Action[*job]
)

func (in *planInput) order(spec Spec) cluster.BackupOrder {
	return cluster.BackupOrder{
		Node: in.record.Node, VMID: in.record.VMID, Storage: in.record.Storage, Notes: markerPrefix + in.record.Marker,
		Mode: spec.Mode, Compression: spec.Compression, Protected: spec.Protected == nil || *spec.Protected,
	}
}

// plan takes the backup, or gives it the declared protection and notes. The notes come last, since they end the create.
func (in *planInput) plan(spec Spec) (p plan) {
	b := in.found
	if b == nil {
		return in.planNew(spec)
	}
	if on := spec.Protected; on != nil && *on != b.Protected {
		what := "protect " + b.String()
		if !*on {
			what = "lift the protection of " + b.String()
		}
		p.Add(step{What: what, Do: func(ctx context.Context, j *job) error { return j.cluster.ProtectBackup(ctx, b.Backup, *on) }})
	}
	if notes := spec.Wanted(b.Notes, in.record.LabelRecord); b.marked || notes != b.Notes {
		p.Add(step{What: "set the notes of " + b.String(), Do: func(ctx context.Context, j *job) error {
			j.record.TextApplied = j.record.TextApplied || spec.Text != nil
			return j.cluster.SetBackupNotes(ctx, b.Backup, notes)
		}})
	}
	return p
}

func (in *planInput) planNew(spec Spec) (p plan) {
	vm := in.vm
	p.Problems = in.checkVM(spec)
	take := step{
		What: fmt.Sprintf("take a backup of %s to %s", vm, in.record.Storage),
		Do:   func(ctx context.Context, j *job) error { return j.take(ctx, spec) },
	}
	if vm.IsBusy() {
		p.Add(step{What: guest.AwaitLock{Lock: vm.Lock()}.String(), Do: func(ctx context.Context, j *job) error { return j.awaitLock(ctx) }, OnlyWaits: true})
	}
	if slots := vm.Live.Keys(func(slot string) bool { return guest.IsLeftOutOfBackups(vm.Live, slot) }); len(slots) > 0 {
		p.Notef("leave %s out of the backup, as the %s's config says", strings.Join(slots, ", "), vm.Kind.Noun)
	}
	if vm.IsRunning() {
		take.What += interruption(spec.Mode)
		take.Disrupts = interruption(spec.Mode) != ""
		if vm.Kind.IsContainer && !take.Disrupts {
			p.Notef("pause %s for a part of the backup, unless all its volumes can have snapshots", vm)
		}
	}
	p.Add(take)
	return p
}

// interruption says what a mode does to a running guest. It is empty if nothing.
func interruption(mode string) string {
	switch mode {
	case "stop":
		return ", which restarts the guest (mode: stop)"
	case "suspend":
		return ", which pauses the guest (mode: suspend)"
	}
	return ""
}

// checkVM finds what keeps a guest from being backed up.
func (in *planInput) checkVM(spec Spec) (problems input.Problems) {
	switch vm := in.vm; {
	case vm.IsHolder():
		problems.Addf("vmId", "%s only holds a standalone Disk, and its backups leave that out. Back up the VM that uses the Disk", vm)
	case vm.Lock() == "suspended":
		problems.Addf("vmId", "%s is hibernated, and Proxmox cannot back it up. Resume it first", vm)
	case len(vm.LostToDestroy()) > 0:
		problems.Addf("vmId", "%s", guest.HalfDestroyed(vm, vm.LostToDestroy()))
	case spec.Mode == "stop" && vm.HAManaged && vm.HAState == cluster.HAStarted:
		problems.Addf("mode", "Proxmox does not stop %s for a backup, since the HA manager keeps it running. Use snapshot", vm)
	}
	return problems
}

// planDelete deletes the record's backup, and no other.
func (in *planInput) planDelete() (p plan) {
	if in.found == nil {
		return p
	}
	b := in.found.Backup
	p.Add(step{What: Loss(b.String()).What, Do: func(ctx context.Context, j *job) error { return j.delete(ctx, b) }})
	return p
}

// Loss is the deletion of a backup.
func Loss(volume string) lifecycle.Loss {
	return lifecycle.Loss{What: "delete the backup " + volume, AskedBy: lifecycle.AskedByDelete}
}

func (j *job) take(ctx context.Context, spec Spec) error {
	err := j.cluster.TakeBackup(ctx, j.order(spec))
	j.taken = err == nil
	j.exists = j.exists || api.MayHaveHappened(ctx, err)
	if !j.exists && lifecycle.ClassOf(err) == lifecycle.Permanent {
		// A task can fail after its archive is whole, as in a hook script. State must then have that.
		if inspectErr := j.inspect(ctx); inspectErr != nil {
			j.exists = true
		}
		return fmt.Errorf("%w\nRun the command again once that is mended, or drop this Backup", err)
	}
	return err
}

func (j *job) awaitLock(ctx context.Context) error {
	if _, err := j.guests().AwaitUnlocked(ctx, j.vm); !errors.Is(err, cluster.ErrGone) {
		return err
	}
	return nil // The next inspection says so.
}

func (j *job) delete(ctx context.Context, b cluster.Backup) error {
	confirm := func(ctx context.Context) error {
		if err := j.inspect(ctx); err != nil || (j.found != nil && j.found.Backup == b) {
			return err
		}
		return lifecycle.Classify(lifecycle.Busy, fmt.Errorf("%s has changed since it was read", b))
	}
	err := j.cluster.Gate.DeleteBackup(ctx, cluster.Destruction{Loss: Loss(b.String()), Node: b.Node, Confirm: confirm}, b)
	// A backup server fails to delete what the task of a killed run has deleted since we looked.
	if api.IsFromServer(err) && j.inspect(ctx) == nil && j.found == nil {
		return nil
	}
	return err
}
