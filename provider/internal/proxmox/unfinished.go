package proxmox

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// FilesOf names the seeds of a VM that the user is to delete by hand, which would leave those files behind.
func (s *Spec) FilesOf(vm *cluster.Guest) string {
	for _, slot := range vm.Live.Keys(vm.Live.IsCD) {
		if volume := vm.Live.Volume(slot); strings.Contains(volume, fmt.Sprintf(":iso/%s%d-", cluster.SeedPrefix, vm.VMID)) {
			return "with its seed " + volume
		}
	}
	if vm.Marks[cluster.MarkSeed] != "" || s.CloudInit.Custom() {
		return "with any ISO named " + (&Record{Record: guest.Record{VMID: vm.VMID, UUID: vm.UUID()}}).seedName() + "*"
	}
	return ""
}

// SharedWith returns a declared MAC or static address that a running VM has on the same network, and its input.
// inherited is what the new VM gets from its template. If that is nil, an undeclared bridge or VLAN may be any.
func (s *Spec) SharedWith(vm *cluster.Guest, inherited cluster.Config) (path, value string) {
	if !vm.IsRunning() || s.Policy.Power == lifecycle.Stopped || s.WantsTemplate() {
		return "", ""
	}
	for _, setting := range s.Settings {
		bus, number := input.SplitSlot(setting.Key)
		nic := fmt.Sprint("net", number)
		address, _, isStatic := strings.Cut(setting.Value, "/")
		for _, theirs := range vm.Live.Keys(cluster.IsNIC) {
			o := vm.Live.Options(theirs)
			same := func(option string) bool {
				ours := cmp.Or(s.Value(nic, option), inherited.Options(nic)[option])
				return ours == o[option] || (ours == "" && inherited == nil)
			}
			sameNetwork := same("bridge") && same("tag")
			sameMAC := setting.Option == "macaddr" && strings.EqualFold(setting.Value, o["macaddr"])
			sameAddress := bus == "ipconfig" && isStatic && slices.Contains(staticAddresses(vm.Live)[theirs], address)
			if sameNetwork && (sameMAC || sameAddress) {
				return setting.Path, address
			}
		}
	}
	return "", ""
}

// resume takes up a VM that a killed run left unfinished. It first names this run in the marker,
// so that a run which is still at work on the VM lets go of it.
func (j *job) resume(ctx context.Context, vm *cluster.Guest) error {
	lifecycle.Infof(ctx, "taking up %s on %s, which an earlier run left unfinished", vm, vm.Node)
	if err := j.common.TakeOver(ctx, vm); err != nil {
		return err
	}
	j.cluster.Program.InState.Add(vm.VMID)
	j.record.Baseline = blankDefaults(j.spec)
	if j.spec.Clone != nil {
		source, err := j.driver.manager.Origin(ctx, *j.spec.Clone, vm.Node)
		if err != nil {
			source = vm // What it has is then all that we know it inherited.
		}
		j.record.Baseline = baselineOf(source)
	}
	if err := j.common.Inspect(ctx); err != nil {
		return err
	}
	if err := j.inspectEarlierCreate(ctx); err != nil {
		return err
	}
	return j.place(ctx, false)
}

// inspectEarlierCreate finds what the killed run had yet to tidy, and what it added that the program no longer declares.
func (j *job) inspectEarlierCreate(ctx context.Context) error {
	// Only the task log tells the source of our move from a disk that somebody has detached since.
	for _, key := range j.Guest.Live.Keys(cluster.IsUnused) {
		for _, slot := range j.spec.Disks() {
			if volume := j.Guest.Live.Volume(key); j.Guest.Owns(volume) && j.Guest.Live.IsDisk(slot) {
				if err := j.findMoveSource(ctx, slot, volume); err != nil {
					return err
				}
			}
		}
	}
	// The killed run may have freed the cloud-init drive to no effect that we can see.
	for slot, value := range j.record.Baseline {
		if volume := (cluster.Config{slot: value}).Volume(slot); cluster.IsCloudInitVolume(volume) {
			for _, name := range j.cloudInitVolumesOn(cluster.StorageOf(volume)) {
				j.record.Left[name] = slot
			}
		}
	}
	j.TrackVolumes()
	j.trackDisks()
	for _, slot := range j.Guest.Live.Keys(j.Guest.Live.IsDisk) {
		if _, declared := j.spec.Devices[slot]; declared || j.record.Baseline.Has(slot) {
			continue
		}
		lifecycle.Warnf(ctx, "%s has %s (%s), which the program does not declare. It is left attached", j.Guest, slot, j.Guest.Live.Volume(slot))
	}
	return nil
}
