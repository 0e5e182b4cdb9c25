package lxc

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// cloneContainer makes a container from another.
type cloneContainer struct {
	source *cluster.Guest
	linked bool
	// target is where the clone lands, and storage that of its volumes, if not the source's.
	target, storage string
}

func (s cloneContainer) String() string {
	if s.linked {
		return fmt.Sprintf("clone %s (linked)", s.source)
	}
	return fmt.Sprintf("clone %s (full)", s.source)
}

func (s cloneContainer) node() string { return s.source.Node }

func (j *job) prepareClone(ctx context.Context) error {
	found, err := j.common.OriginOrMissing(ctx)
	if found == nil || err != nil {
		return err
	}
	source := *found
	if !source.IsTemplate() {
		if err := j.cluster.Containers.ReadStatus(ctx, &source); err != nil {
			return err
		}
	}
	clone := j.planClone(&source)
	j.origin, j.record.Baseline = clone, guest.Inheritance(&source)
	j.Guest.Node, j.Guest.Live = clone.target, guest.Inheritance(&source)
	for slot, volume := range source.Volumes() {
		copied := predictedVolume(cmp.Or(clone.storage, cluster.StorageOf(volume)), j.Guest.VMID, slot)
		j.Guest.Live.Set(cluster.Location{Key: slot, Option: "file"}, copied)
	}
	return nil
}

// planClone decides how to clone source for the job's target, with as few copies as the server allows.
func (s *planInput) planClone(source *cluster.Guest) cloneContainer {
	clone := cloneContainer{source: source, linked: s.spec.Clone.Linked, target: s.Target}
	var declared []string
	for slot := range source.Volumes() {
		if !s.spec.IsAbsent(slot) {
			declared = collections.With(declared, s.spec.Value(slot, cluster.OptionStorage))
		}
	}
	// The call takes one storage for all volumes, so it is used only if the program names that one for each.
	if !clone.linked && len(declared) == 1 && slices.Contains(s.Inventory.StoragesFor(source.Node, cluster.LXC.Content), declared[0]) {
		clone.storage = declared[0]
	}
	// The server clones to another node only from shared storages to shared ones. Otherwise the clone migrates.
	for _, volume := range source.Volumes() {
		storages, home := s.Inventory.Storages[s.Target], cluster.StorageOf(volume)
		if !storages[home].Shared || !storages[cmp.Or(clone.storage, home)].Shared {
			clone.target = source.Node
		}
	}
	return clone
}

func (s cloneContainer) check(ctx context.Context, c *checker) {
	source := s.source
	c.CheckOriginStays(source, c.Problems)
	if source.IsRunning() {
		c.Problems.Addf("clone", "%s is running, and Proxmox clones a container only while it is stopped. Stop it, or clone a template", source)
	}
	if s.linked && !source.IsTemplate() {
		c.Problems.Addf("clone.linked", "%s is not a template, and only those have linked clones. Make a full clone", source)
	}
	for _, slot := range source.Live.Keys(cluster.IsDrive) {
		home := c.Inventory.Storages[source.Node][cluster.StorageOf(source.Live.Volume(slot))]
		switch {
		case isBind(source.Live, slot):
			c.Problems.Addf("clone", "%s of %s is a path of the host, and Proxmox clones no container that has one. Take it off there", slot, source)
		case s.linked:
			s.checkLinked(c, slot, home)
		default:
			c.Storages.Volume(ctx, c.spec.PathOf(slot, cluster.OptionStorage), s.target, cmp.Or(s.storage, home.Name), source.Live.Size(slot), 0)
		}
	}
}

func (s cloneContainer) checkLinked(c *checker, slot string, home cluster.Storage) {
	switch {
	case !home.Traits().LinksMounts():
		c.Problems.Addf("clone.linked", "storage %s (%s) cannot hold the linked clone of a container. Make a full clone", home.Name, home.Type)
	case cmp.Or(c.spec.Value(slot, cluster.OptionStorage), home.Name) != home.Name:
		c.Problems.Addf(c.spec.PathOf(slot, cluster.OptionStorage), "a linked clone stays on its template's storage, %s. Drop this, or clone.linked", home.Name)
	case s.target != c.Target && !home.Shared:
		c.Problems.Addf("clone.linked", "%s is on local storage of %s, so its linked clones can only be there. "+
			"Set node: %[2]s, or make a full clone", s.source, s.source.Node)
	}
}

func (s cloneContainer) begin(ctx context.Context, j *job) (_ guest.AllocationRequest, end func(), err error) {
	p := j.common.AllocationParams("newid", j.record.Baseline["description"])
	p["full"] = api.Flag(!s.linked)
	if s.storage != "" {
		p["storage"] = s.storage
	}
	if s.target != s.source.Node {
		p["target"] = s.target
	}
	end, err = j.driver.clones.Queue(ctx, fmt.Sprint(s.source.VMID), 1, "other clones of "+s.source.String())
	return guest.AllocationRequest{Path: s.source.Path("/clone"), Params: p, Watch: quietCopy}, end, err
}
