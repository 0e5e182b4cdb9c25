package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// checkDestroy fails if the VM must not be destroyed. It is asked before the first write, and before a replacement begins.
func (t *teardown) checkDestroy(ctx context.Context) error {
	var problems input.Problems
	if t.vm.Effective().IsOn("protection") {
		problems.Addf("protection", "%s is protected, so it was left as it is. Set protection: false and run `pulumi up` first. "+
			"If the program has already replaced it, turn Protection off under its Options in the web interface", t.vm)
	}
	err := t.checkData(ctx, &problems)
	return cmp.Or(problems.Err(), err)
}

// checkData finds the data that would go with the VM, and is not its alone.
func (t *teardown) checkData(ctx context.Context, problems *input.Problems) error {
	vm := t.vm
	if err := t.readHoldersOfCopies(ctx); err != nil {
		return err
	}
	for _, slot := range input.SortedKeys(t.record.Disks) {
		if t.isCopy(slot) {
			problems.Addf(input.JoinPath("disks", slot), "%s", t.describeCopy(slot))
		}
	}
	if err := t.checkLoans(ctx, problems); err != nil {
		return err
	}
	// The server frees every volume in the config with the VM, and has no way to spare one.
	for _, volume := range vm.OwnVolumes() {
		d := t.destruction("free "+volume, volume)
		d.Loose = !vm.Attaches(volume) && !cluster.HasVolume(t.record.ToFree, volume)
		err := t.cluster.Gate.CheckUnused(ctx, d)
		if kept, isKept := errors.AsType[*cluster.KeptError](err); isKept && lifecycle.ClassOf(err) != lifecycle.Busy {
			problems.Addf("", "%s would take its volume with it. %v", vm, kept)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// checkLoans finds the moved Disks that could not be handed back.
func (t *teardown) checkLoans(ctx context.Context, problems *input.Problems) error {
	ids, err := t.driver.holders.openLoans(ctx, t.vm, t.record.Disks)
	if err != nil || len(ids) == 0 {
		return err
	}
	snapshots, err := t.cluster.VMs.SnapshotVolumes(ctx, t.vm)
	if err != nil {
		return api.BusyIfMigrated(err)
	}
	for _, id := range ids {
		h, err := t.driver.holders.readHolder(ctx, id)
		if err != nil {
			return err
		}
		if h.isLent(t.vm) {
			problems.Check("", checkLentNotInSnapshot(t.vm, h.note.Loan.Slot, snapshots))
		}
	}
	return nil
}

func (t *teardown) destruction(what string, volumes ...string) cluster.Destruction {
	return t.job.destruction(lifecycle.Loss{What: what, AskedBy: lifecycle.AskedByDelete}, volumes...)
}

func (t *teardown) snapshotsOwnVolumes() []string {
	return slices.DeleteFunc(input.SortedKeys(t.snapshots), func(volume string) bool { return !t.vm.Owns(volume) })
}

// A destroy frees the volumes before it deletes the VM. If it is cut short, the VM may look whole and have no
// disks. So it first notes on the VM whether that runs and which disks it has.

func (t *teardown) needsMark() bool {
	vm := t.vm
	return !t.marked && vm.Marks[cluster.MarkDestroy] == "" && vm.Lock() == "" && !t.spec.Holder && vm.Live["name"] != placeholderName
}

func (t *teardown) mark(ctx context.Context) error {
	words := []string{string(t.vm.Power)}
	for _, slot := range t.vm.Live.Keys(t.vm.Live.IsDisk) {
		if t.vm.Owns(t.vm.Live.Volume(slot)) && t.record.Disks[slot] == "" && !t.vm.IsPending(slot) {
			words = append(words, slot)
		}
	}
	err := t.cluster.VMs.SetMark(ctx, t.vm, cluster.MarkDestroy, strings.Join(words, " "))
	t.marked = err == nil
	return err
}

func halfDestroyed(vm *cluster.Guest, lost []string) string {
	return fmt.Sprintf("%s is half destroyed: a destroy that was cut short has deleted %s. "+
		"Finish that with `pulumi destroy --target-dependents --target URN`, and `pulumi up` then makes the VM anew", vm, strings.Join(lost, ", "))
}

// callOffDestroy takes the mark off a VM whose destroy was cut short before it had deleted anything.
type callOffDestroy struct{}

func (callOffDestroy) String() string { return "keep the VM, whose destroy was cut short" }

func (callOffDestroy) Apply(ctx context.Context, j *job) error {
	// The restart tag has it started again, also after another kill.
	if strings.HasPrefix(j.vm.Marks[cluster.MarkDestroy], string(lifecycle.Running)) && !j.vm.IsRunning() && !j.down {
		j.down = true
		return j.setRestartTag(ctx, j.groupTag())
	}
	return j.cluster.VMs.SetMark(ctx, j.vm, cluster.MarkDestroy, "")
}
