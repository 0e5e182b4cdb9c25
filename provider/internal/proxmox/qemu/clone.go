package qemu

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

func (j *job) prepareClone(ctx context.Context) error {
	source, err := j.common.OriginOrMissing(ctx)
	if err != nil {
		return err
	}
	if source == nil {
		j.record.Baseline = cluster.Config{}
		return nil
	}
	inv, err := j.cluster.Inventory(ctx)
	if err != nil {
		return err
	}
	step, problems := j.planClone(source, inv)
	problems = append(problems, step.checkLUNs(inv)...)
	onChain, err := j.copiesCloudInitToChain(ctx, step, inv)
	if err != nil {
		return err
	}
	if onChain {
		problems = append(problems, j.avoidQCOW2CloudInit(&step, inv)...)
	}
	j.CheckOriginStays(source, &problems)
	j.cloning, j.record.Baseline = &step, baselineOf(source)
	j.Guest.Node, j.Guest.Live = step.node, step.predict(j.Guest.VMID, inv)
	return problems.Err()
}

// cloneVM makes a VM from another. Whatever the call cannot do, the plans that follow it do.
type cloneVM struct {
	source *cluster.Guest
	linked bool
	// node is where the clone lands, and storage and format are those of its volumes, if not the source's.
	node, storage, format string
}

func (s cloneVM) String() string {
	if s.linked {
		return fmt.Sprintf("clone %s (linked)", s.source)
	}
	return fmt.Sprintf("clone %s (full)", s.source)
}

func (s cloneVM) begin(ctx context.Context, j *job) (_ guest.AllocationRequest, end func(), err error) {
	p := j.common.AllocationParams("newid", j.record.Baseline["description"])
	p["full"] = api.Flag(!s.linked)
	if s.storage != "" {
		p["storage"] = s.storage
	}
	if s.format != "" {
		p["format"] = s.format
	}
	if s.node != s.source.Node {
		p["target"] = s.node
	}
	w, end, err := j.cluster.TakeStorageToClone(ctx, s.source.Node, cmp.Or(s.storage, cluster.StorageOf(firstDisk(s.source.Live))))
	return guest.AllocationRequest{Path: s.source.Path("/clone"), Params: p, Watch: w}, end, err
}

// planClone decides how to clone source for the job's target, with as few copies as the server allows.
func (s *planInput) planClone(source *cluster.Guest, inv *cluster.Inventory) (cloneVM, input.Problems) {
	clone := cloneVM{source: source, linked: s.spec.Clone.Linked, node: s.Target}
	var storages, formats []string
	for _, slot := range source.Live.Keys(source.Live.IsDisk) {
		if !cluster.IsFirmware(slot) && copiedVolumes(source)[slot] != "" && !s.spec.IsAbsent(slot) {
			storages = collections.With(storages, s.spec.Value(slot, cluster.OptionStorage))
			formats = collections.With(formats, s.spec.Value(slot, cluster.OptionFormat))
		}
	}
	// The server clones to another node only if every drive, a CD too, is on shared storage. Otherwise the clone migrates.
	if !s.targetShares(source, inv, cluster.IsDrive) {
		clone.node = source.Node
	}
	if clone.linked {
		return clone, s.checkLinkedClone(clone, inv)
	}
	// The call takes one storage for all volumes, so it is used only if the program names that one for every disk.
	if len(storages) != 1 {
		return clone, nil
	}
	storage, err := inv.StorageFor(source.Node, storages[0], "images")
	if err == nil && (clone.node == source.Node || storage.Shared) {
		clone.storage = storage.Name
		if len(formats) == 1 && slices.Contains(storage.Formats(), formats[0]) {
			clone.format = formats[0]
		}
	}
	return clone, nil
}

// checkLUNs refuses a clone that would have to make a LUN. Without a storage, the server puts each copy beside its original.
func (s cloneVM) checkLUNs(inv *cluster.Inventory) (problems input.Problems) {
	source := s.source
	if s.linked || s.storage != "" {
		return nil
	}
	for _, slot := range source.Live.Keys(source.Live.IsDisk) {
		if inv.Storages[source.Node][cluster.StorageOf(source.Live.Volume(slot))].Traits().OnlyLUNs {
			problems.Addf("clone", "%s of %s is a LUN, and Proxmox cannot make another for its copy. "+
				"Declare the same storage for every disk, or take the LUN off that VM", slot, source)
		}
	}
	return problems
}

// targetShares reports whether the target node sees the volumes that a VM has at some keys.
func (s *planInput) targetShares(vm *cluster.Guest, inv *cluster.Inventory, keep func(key string) bool) bool {
	return !slices.ContainsFunc(vm.Live.Keys(keep), func(key string) bool {
		storage := cluster.StorageOf(vm.Live.Volume(key))
		return storage != "" && !inv.Storages[s.Target][storage].Shared
	})
}

func (s *planInput) checkLinkedClone(clone cloneVM, inv *cluster.Inventory) (problems input.Problems) {
	source := clone.source
	for slot, volume := range source.Volumes() {
		if !source.Live.IsDisk(slot) {
			continue
		}
		home := inv.Storages[source.Node][cluster.StorageOf(volume)]
		if cmp.Or(s.spec.Value(slot, cluster.OptionStorage), home.Name) != home.Name {
			problems.Addf(s.spec.PathOf(slot, cluster.OptionStorage), "a linked clone stays on its template's storage, %s. Drop this, or clone.linked", home.Name)
		}
		if !home.Traits().LinkedClones {
			problems.Addf("clone.linked", "storage %s (%s) cannot hold linked clones. Make a full clone", home.Name, home.Type)
		}
	}
	if !source.IsTemplate() {
		problems.Addf("clone.linked", "%s is not a template, and only those have linked clones. Make a full clone", source)
	}
	if clone.node != s.Target && !s.targetShares(source, inv, source.Live.IsDisk) {
		problems.Addf("clone.linked", "%s is on local storage of %s, so its linked clones can only be there. "+
			"Set node: %[2]s, or make a full clone", source, source.Node)
	}
	return problems
}

// predict returns the config that the clone will have.
func (s cloneVM) predict(vmid int, inv *cluster.Inventory) cluster.Config {
	c := baselineOf(s.source)
	for slot, volume := range copiedVolumes(s.source) {
		storage := inv.Storages[s.node][cmp.Or(s.storage, cluster.StorageOf(volume))]
		name := "disk-" + slot
		if cluster.IsCloudInitVolume(volume) {
			name = "cloudinit"
		}
		format := cmp.Or(s.format, cluster.FormatOf(volume))
		if s.linked && slices.Contains(storage.Formats(), "qcow2") {
			format = "qcow2"
		}
		staysOnChain := s.storage == "" && format == storage.Traits().ChainFormat
		if (slices.Contains(storage.Formats(), format) || staysOnChain) && format != "raw" {
			name += "." + format
		}
		if c.Has(slot) {
			c.Set(cluster.Location{Key: slot, Option: "file"}, fmt.Sprintf("%s:vm-%d-%s", cmp.Or(s.storage, cluster.StorageOf(volume)), vmid, name))
		}
	}
	return c
}

// copiedVolumes returns, by slot, the volumes that a clone gets copies of. Those include a LUN, which has no owner.
func copiedVolumes(source *cluster.Guest) map[string]string {
	volumes := source.Volumes()
	for _, slot := range source.Live.Keys(source.Live.IsDisk) {
		if volume := source.Live.Volume(slot); cluster.StorageOf(volume) != "" {
			volumes[slot] = volume
		}
	}
	return volumes
}

// baselineOf is what a clone inherits: its source's config, without what is the source's alone.
func baselineOf(source *cluster.Guest) cluster.Config {
	c := guest.Inheritance(source)
	for _, key := range []string{"meta", "vmgenid", "name", keyPassword} {
		delete(c, key)
	}
	c.Set(cluster.Location{Key: "smbios1", Option: "uuid"}, "")
	return c
}
