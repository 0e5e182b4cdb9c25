package qemu

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// restoreVM makes a VM from a backup. Whatever the call cannot do, the plans that follow it do.
type restoreVM struct {
	// archive's node is where the VM lands.
	archive *cluster.Archive
	// storage takes all volumes. If it is empty, each goes where it was.
	storage      string
	keepIdentity bool
}

func (s restoreVM) String() string { return "restore " + s.archive.ID }

// begin never sends force, so the server refuses a VMID that any guest has.
func (s restoreVM) begin(ctx context.Context, j *job) (_ guest.AllocationRequest, end func(), err error) {
	// The notes are always ours, since the archive's may end in marks.
	p := j.common.AllocationParams("vmid", j.record.Baseline["description"])
	p["archive"], p["unique"] = s.archive.ID, api.Flag(!s.keepIdentity)
	if s.storage != "" {
		p["storage"] = s.storage
	}
	if s.archive.Guest.UUID() == "" {
		identity := cluster.Config{"smbios1": s.archive.Guest.Live["smbios1"]}
		identity.Set(cluster.Location{Key: "smbios1", Option: "uuid"}, uuid.NewString())
		p["smbios1"] = identity["smbios1"]
	}
	if s.liftsProtection(j.spec) {
		p["protection"] = 0
	}
	end, err = j.cluster.TakeStorage(ctx, s.archive.Node, s.storageOf(cmp.Or(input.SortedKeys(s.archive.Disks)...)))
	return guest.AllocationRequest{Path: cluster.QEMU.Path(s.archive.Node), Params: p, Watch: api.Watch{Progress: true}}, end, err
}

// liftsProtection reports that the program decides on protection, which is then set once the drives are as declared.
func (s restoreVM) liftsProtection(spec *Spec) bool {
	_, declared := spec.Setting("protection", "")
	return declared && s.archive.Guest.Live.IsOn("protection")
}

// storageOf returns where the volume of a slot goes, or "" if the restore makes none for it.
func (s restoreVM) storageOf(slot string) string {
	if disk, held := s.archive.Disks[slot]; held {
		return cmp.Or(s.storage, disk.Storage)
	}
	if volume := s.archive.Guest.Live.Volume(slot); cluster.IsCloudInitVolume(volume) {
		return cmp.Or(s.storage, cluster.StorageOf(volume))
	}
	return ""
}

// inheritedFrom is the config that a restore gives a VM, without what is that VM's alone or was a note of ours on the original.
func inheritedFrom(archived *cluster.Guest) cluster.Config {
	c := baselineOf(archived)
	for _, slot := range leftOutOf(archived) {
		delete(c, slot)
	}
	if archived.IsHolder() {
		delete(c, "description")
	}
	c.Set(cluster.Location{Key: "tags"}, withoutHolderTag(c["tags"]))
	return c
}

func withoutHolderTag(tags string) string {
	return strings.Join(collections.Without(api.SplitList(tags), HolderTag), ";")
}

// leftOutOf lists the drives with backup=0, which a restore drops.
func leftOutOf(archived *cluster.Guest) []string {
	return archived.Live.Keys(func(key string) bool {
		included, _ := input.ParseBool(cmp.Or(archived.Live.Options(key)["backup"], "1"))
		return cluster.IsDrive(key) && !included
	})
}

// restoredBaseline is what a dropped input goes back to. The original's seed is not among that: Proxmox's own drive takes its place.
func restoredBaseline(archived *cluster.Guest) cluster.Config {
	c := inheritedFrom(archived)
	for _, slot := range c.Keys(c.IsCD) {
		if driveOf(c.Volume(slot)) == driveOwnSeed {
			c[slot] = fmt.Sprintf("%s:vm-%d-cloudinit,media=cdrom", cluster.StorageOf(c.Volume(slot)), archived.VMID)
		}
	}
	return c
}

// predict returns the config that the restored VM will have.
func (s restoreVM) predict(vmid int, spec *Spec, inv *cluster.Inventory) cluster.Config {
	c := inheritedFrom(s.archive.Guest)
	for _, slot := range c.Keys(func(key string) bool { return s.storageOf(key) != "" }) {
		storage, name := inv.Storages[s.archive.Node][s.storageOf(slot)], "cloudinit"
		if disk, held := s.archive.Disks[slot]; held {
			name = "disk-" + slot
			if disk.Format != "raw" && slices.Contains(storage.Formats(), disk.Format) {
				name += "." + disk.Format
			}
		}
		c.Set(cluster.Location{Key: slot, Option: "format"}, "")
		c.Set(cluster.Location{Key: slot, Option: "file"}, fmt.Sprintf("%s:vm-%d-%s", s.storageOf(slot), vmid, name))
	}
	c.Set(cluster.Location{Key: "template"}, s.archive.Guest.Live["template"])
	if s.liftsProtection(spec) {
		delete(c, "protection")
	}
	return c
}

// prepareRestore is prepareClone for a backup.
func (j *job) prepareRestore(ctx context.Context) error {
	j.record.Baseline = cluster.Config{}
	archive, err := j.common.ArchiveOrMissing(ctx)
	if archive == nil {
		return err
	}
	inv, err := j.cluster.Inventory(ctx)
	if err != nil {
		return err
	}
	step := restoreVM{archive: archive, storage: j.spec.Restore.Storage, keepIdentity: j.spec.Restore.KeepIdentity}
	step.storage = cmp.Or(step.storage, j.commonStorage(archive, inv))
	j.restoring, j.record.Baseline = &step, restoredBaseline(archive.Guest)
	j.Guest.Node, j.Guest.Live = archive.Node, step.predict(j.Guest.VMID, j.spec, inv)
	return nil
}

// commonStorage returns the storage that the program names for every disk of its own in the archive, which saves moving them there.
func (s *planInput) commonStorage(archive *cluster.Archive, inv *cluster.Inventory) string {
	var storages []string
	for slot := range archive.Disks {
		if !cluster.IsFirmware(slot) {
			storages = collections.With(storages, s.spec.Value(slot, cluster.OptionStorage))
		}
	}
	if len(storages) != 1 || !slices.Contains(inv.StoragesFor(archive.Node, "images"), storages[0]) {
		return ""
	}
	return storages[0]
}

// baselineOfRestored returns the baseline that a killed run had for its restored VM.
func (j *job) baselineOfRestored(ctx context.Context, vm *cluster.Guest) cluster.Config {
	archive, err := j.common.ReadArchive(ctx, vm.Node)
	if err != nil {
		return restoredBaseline(vm) // What it has is then all that we know it inherited.
	}
	return restoredBaseline(archive.Guest)
}

// rescannedPlaces lists, as node/storage, where a restore looks for volumes with its VMID. It gives the VM all that it finds.
func (j *job) rescannedPlaces() (places []string) {
	if j.restoring == nil {
		return nil
	}
	node := j.restoring.archive.Node
	for _, name := range j.Inventory.StoragesFor(node, "images") {
		if storage := j.Inventory.Storages[node][name]; storage.Active && !storage.Traits().OnlyLUNs {
			places = append(places, node+"/"+name)
		}
	}
	return places
}

// warnOfStrays names the volumes that the restore has found on a storage that we could not look at beforehand.
func (j *job) warnOfStrays(ctx context.Context) {
	for _, key := range j.Guest.Live.Keys(cluster.IsUnused) {
		lifecycle.Warnf(ctx, "the restore has given %s the volume %s as %s, because it has that VMID in its name. It is not from the backup, "+
			"and would go with the VM. If its data matters, copy it into a virt:proxmox:Disk with image", j.Guest, j.Guest.Live.Volume(key), key)
	}
}
