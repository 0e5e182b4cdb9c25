package qemu

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// convergeOrTakeBack applies plans until none is left. If the VM does not start after a restart, it takes our changes back.
func (j *job) convergeOrTakeBack(ctx context.Context) error {
	if !j.Guest.IsPending("boot") {
		j.bootOrderFound = j.Guest.Live["boot"]
	}
	j.existingFound = collections.CopyMap(j.record.Existing)
	j.theirPending = j.Guest.Pending.Keys(func(key string) bool { return !slices.Contains(j.record.Pending, key) })
	err := guest.Converge(ctx, j.common, j, j.nextPlan)
	if j.isOnTrial() {
		return j.startNewSystemAgain(ctx, err)
	}
	if j.failedForLostMedia(ctx, err) {
		err = guest.Converge(ctx, j.common, j, j.nextPlan)
	}
	fallback := j.fallbackAfter(ctx, err)
	if len(fallback) == 0 {
		return guest.WithStartRemedy(err)
	}
	// One failure does not show that our changes are the cause, but the HA manager has tried several times.
	// This attempt goes without the changes of a killed run that the program has dropped since.
	dropped := collections.CopyMap(fallback)
	maps.DeleteFunc(dropped, func(key, _ string) bool { return j.manages(key) })
	if !j.Guest.HAManaged || len(j.undo(dropped)) > 0 {
		lifecycle.Warnf(ctx, "%v. Trying once more", err)
		if err := j.restore(ctx, dropped); err != nil {
			return err
		}
		err = guest.Converge(ctx, j.common, j, j.nextPlan)
		if len(j.fallbackAfter(ctx, err)) == 0 {
			return err
		}
	}
	return j.takeBack(ctx, fallback, err)
}

// fallbackAfter returns the values to go back to, if err is a start that has left the VM stopped and there is anything to take back.
func (j *job) fallbackAfter(ctx context.Context, err error) cluster.Config {
	if !errors.As(err, new(guest.StartError)) || j.common.Inspect(ctx) != nil || j.Guest.IsRunning() {
		return nil
	}
	fallback := j.Fallback
	if fallback == nil {
		fallback = j.trusted(j.MarkedFallback())
	}
	j.findReturnable(fallback)
	if len(j.undo(fallback)) == 0 {
		return nil
	}
	return fallback
}

// findReturnable claims the existing volumes that have left the VM in its restart. One that another Vm of this run has claimed stays off.
func (j *job) findReturnable(fallback cluster.Config) {
	for slot, volume := range j.existingFound {
		// On another node, the same name on a local storage is another volume.
		reachable := j.LeftNode == "" || j.Inventory.SharesFiles(cluster.StorageOf(volume))
		if cluster.SameVolume(fallback.Volume(slot), volume) && reachable && j.firstClaimant(volume) == j.spec.Owner {
			j.returnable = collections.With(j.returnable, volume)
		}
	}
}

// takeBack gives the VM its former values, starts it, and waits until it is ready. It always fails, with the cause.
// undone lists the inputs whose changes the caller has taken back.
func (j *job) takeBack(ctx context.Context, fallback cluster.Config, cause error, undone ...string) error {
	start := func() error {
		return guest.Converge(ctx, j.common, j, func(context.Context) (plan lifecycle.Plan[*job], _ error) {
			if !j.Guest.IsRunning() {
				plan.Add(powerOn{afterRestart: true})
			}
			return plan, nil
		})
	}
	ready := func() error {
		return lifecycle.WaitReady(ctx, agent{j.driver, j.Guest}, j.spec.Policy, staticAddresses(j.Guest.Live))
	}
	keys := append(undone, input.SortedKeys(j.undo(fallback))...)
	return j.common.StartWithout(ctx, cause, keys, func() error { return j.restore(ctx, fallback) }, start, ready)
}

// restore writes the former values, as far as that is safe.
func (j *job) restore(ctx context.Context, fallback cluster.Config) error {
	return guest.Converge(ctx, j.common, j, func(context.Context) (plan lifecycle.Plan[*job], _ error) {
		if values := j.undo(fallback); len(values) > 0 {
			what := "take back the changes to " + strings.Join(input.SortedKeys(values), ", ")
			plan.Add(lifecycle.Action[*job]{What: what, Do: configure{values: values}.write})
		}
		// A write to a stopped VM applies all that is pending.
		for _, key := range j.Guest.StalePending() {
			plan.Problems.Addf(j.spec.PathOf(key, ""), "%s", j.Guest.StaleRemedy(key))
		}
		return plan, nil
	})
}

// fallback returns, for a VM that still runs, the values that a restart replaces on our behalf.
func (s *planInput) fallback() cluster.Config {
	vm, fallback := s.Guest, cluster.Config{}
	want := s.declared(vm.Effective())
	// onlyOurs has our changes, and nobody else's.
	onlyOurs := s.declare(vm.Live, nil)
	getsAnotherDisk := func(key string) bool { return vm.Live.IsDisk(key) && want.Volume(key) == unallocated }
	for _, key := range cluster.ChangedKeys(vm.Live, want) {
		waits := vm.IsPending(key) || needsRestart(key, vm.Live, want)
		ours := !cluster.SameValue(key, onlyOurs[key], vm.Live[key])
		theyAddIt := isDevice(key) && !vm.Live.Has(key) && slices.Contains(s.theirPending, key)
		switch {
		case !waits || theyAddIt || !canTakeBack(key) || key == cloudInitSlot(want, s.spec, s.record):
		case getsAnotherDisk(key):
			fallback[key] = vm.Live[key]
		case ours:
			fallback[key] = withoutOurs(key, vm.Live[key], onlyOurs[key], want[key])
		case slices.Contains(s.record.Pending, key) && key != "boot":
			fallback[key] = vm.Live[key] // An earlier update has reset a dropped input, which the record has since forgotten.
		}
	}
	losesDevice := func(key string) bool { return isDevice(key) && (!want.Has(key) || getsAnotherDisk(key)) }
	if len(fallback.Keys(losesDevice)) > 0 && s.bootOrderFound != "" {
		fallback["boot"] = s.bootOrderFound
	}
	return fallback
}

func isDevice(key string) bool { return deviceDefaults(key, false) != "" }

// withoutOurs returns a key's value with the options that we change as they are now, and those that somebody else changes as they will be.
func withoutOurs(key, live, onlyOurs, next string) string {
	if (live == "" && isDevice(key)) || next == "" || cluster.SameValue(key, onlyOurs, next) {
		return live
	}
	now, ours, result := cluster.ParseOptions(key, live), cluster.ParseOptions(key, onlyOurs), cluster.ParseOptions(key, next)
	for _, name := range slices.Concat(input.SortedKeys(now), input.SortedKeys(ours)) {
		if now[name] != ours[name] {
			result[name] = now[name]
		}
	}
	merged := cluster.Config{key: result.Print(key)}
	addRequiredOptions(merged, nil)
	return merged[key]
}

// canTakeBack leaves out the keys that take effect at once, and those that are no settings.
func canTakeBack(key string) bool {
	return !slices.Contains(liveKeys, key) && !isCloudInitKey(key) && !cluster.IsUnused(key) &&
		!slices.Contains([]string{"lock", "template", "vmstate", "parent", "meta"}, key)
}

// manages reports whether the program declares a key, or has dropped an input of it that we applied or whose reset is pending.
func (s *planInput) manages(key string) bool {
	for _, location := range s.record.Applied {
		if cluster.ParseLocation(location).Key == key {
			return true
		}
	}
	_, declared := s.spec.Devices[key]
	return declared || s.spec.IsAbsent(key) || slices.Contains(s.record.Pending, key) ||
		slices.ContainsFunc(s.spec.Settings, func(setting cluster.Setting) bool { return setting.Key == key })
}

// trusted keeps what a restart of ours can have left in the notes. Whoever may edit those must not get at the host through us.
func (s *planInput) trusted(marked cluster.Config) cluster.Config {
	kept := cluster.Config{}
	for key, value := range marked {
		onlyForRoot := value != "" && (slices.Contains(rootOnlyKeys, key) || namesHostDevice(marked, key))
		if canTakeBack(key) && !onlyForRoot && (s.manages(key) || s.Guest.Live.Has(key)) {
			kept[key] = value
		}
	}
	return kept
}

// undo returns the write that leads from the stopped VM to the fallback.
func (s *planInput) undo(fallback cluster.Config) cluster.Config {
	now := s.Guest.Effective()
	then := collections.CopyMap(now)
	for key, value := range fallback {
		if cluster.IsDrive(key) {
			value = s.formerDrive(now, key, value)
		}
		then.Set(cluster.Location{Key: key}, value)
	}
	if order := bootOrderOf(then); fallback.Has("boot") && len(order) > 0 {
		setBootOrder(then, slices.DeleteFunc(order, func(key string) bool { return !then.Has(key) }))
	}
	values := cluster.Config{}
	for _, key := range cluster.ChangedKeys(now, then) {
		values[key] = then[key]
	}
	return values
}

// formerDrive returns what a slot can go back to. No volume is freed, shrunk or swapped for an older copy.
// A slot that has got another disk gets its former one in one write, so that no kill leaves it empty.
func (s *planInput) formerDrive(now cluster.Config, key, former string) string {
	before := cluster.Config{key: former}
	volume := before.Volume(key)
	mayDetach := !now.IsOn("protection") && !cluster.IsCloudInitVolume(now.Volume(key))
	isKept := s.Guest.Owns(volume) && cluster.IsUnused(now.SlotOf(volume))
	mayReturn := s.record.Disks[key] == "" && (isKept || cluster.HasVolume(s.returnable, volume))
	switch {
	case former == "" && mayDetach:
		return "" // The volume of a new disk stays, as a kept one.
	case !before.IsDisk(key):
	case now.IsDisk(key) && s.isSameDisk(key, volume, now.Volume(key)):
		return guest.WithVolumeOf(now, key, former)
	case mayReturn && now.DriveOf(volume) == "" && (!now.Has(key) || (now.IsDisk(key) && mayDetach)):
		return former
	case mayReturn && now.IsDisk(key) && mayDetach:
		return "" // The former volume is in another slot, and comes back with the next plan.
	}
	return now[key]
}

// isSameDisk reports whether a slot's volume is its former one, or the copy that a move has made of that.
func (s *planInput) isSameDisk(slot, former, volume string) bool {
	owner := s.Guest.OwnerOf(volume)
	return cluster.SameVolume(former, volume) || (owner != 0 && owner == s.Guest.OwnerOf(former) && s.existingFound[slot] == "")
}
