package proxmox

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Replacement describes the VM that a new one takes the place of.
type Replacement struct {
	// Spec is what was last declared for it.
	Spec   *Spec
	Record Record
	// Rehearsal and DeleteIsNext are those of [replacing].
	Rehearsal, DeleteIsNext bool
}

func (s *GuestSpec) isRehearsal() bool  { return s.Replaces != nil && s.Replaces.Rehearsal }
func (s *GuestSpec) deleteIsNext() bool { return s.Replaces != nil && s.Replaces.DeleteIsNext }

// checkReplaced fails if the VM that is being replaced could not be destroyed. Pulumi would
// otherwise make the new one, and then fail on the old one in every later run.
func (j *job) checkReplaced(ctx context.Context, old *Replacement) error {
	if old == nil {
		return nil
	}
	j.spec.Replaces = &replacing{Rehearsal: old.Rehearsal, DeleteIsNext: old.DeleteIsNext, Volumes: old.Record.ownVolumes()}
	if j.spec.Holder {
		j.cluster.Program.InState.Add(old.Record.VMID)
		return nil // The VM that uses a Disk lets go of it only later in the run.
	}
	var err error
	replaced := j.driver.newJob(old.Spec, old.Record)
	j.replaced, err = replaced.common.checkDestroy(ctx, vmExtras{replaced})
	// A VM on a node that is down can still be replaced by one elsewhere.
	if errors.Is(err, cluster.ErrGone) || (api.IsOutOfReach(err) && !old.DeleteIsNext) {
		return nil
	}
	return err
}

// replacedVolumes lists the volumes that go with the VM that is being replaced.
func (j *guestJob) replacedVolumes(ctx context.Context) ([]string, error) {
	if j.spec.Replaces == nil {
		return nil, nil
	}
	going := j.spec.Replaces.Volumes
	if j.replaced == nil {
		return going, nil
	}
	snapshots, err := j.cluster.VMs.SnapshotVolumes(ctx, j.replaced)
	return slices.Concat(going, j.replaced.OwnVolumes(), input.SortedKeys(snapshots)), err
}

// creditReplaced counts the space of the VM that is being replaced as free. If it does not go first, the create checks again.
func (c *checker) creditReplaced() {
	if c.replaced == nil {
		return
	}
	for slot, volume := range c.replaced.Volumes() {
		storage := cluster.StorageOf(volume)
		if c.replaced.Owns(volume) && (c.replaced.Node == c.target || c.inventory.SharesFiles(storage)) {
			c.storages.needed[c.target+"/"+storage] -= c.replaced.Live.Size(slot)
		}
	}
}

// replacementStarts refuses a replacement that its node is too small to start.
func (c *checker) replacementStarts() {
	if c.spec.Replaces == nil || !c.p.runs {
		return
	}
	count := func(key string) int {
		n, _ := strconv.Atoi(c.p.want[key])
		return max(n, 1)
	}
	node := c.inventory.Nodes[c.target]
	if cpus := count("cores") * count("sockets"); node.CPUs > 0 && cpus > node.CPUs {
		c.problems.Addf(c.spec.pathOf("cores", ""), "the VM would have %d CPUs, and node %s starts none with more than %d. Lower it", cpus, node.Name, node.CPUs)
	}
	if node.Memory > 0 && c.memory() > node.Memory {
		c.problems.Addf("memory", "is %s, and node %s has only %s in all. Lower it", c.memory(), node.Name, node.Memory.Rounded())
	}
}

// wentToReplacement reports, and says, that a create of this run has taken over the record's VM.
func (m *Manager) wentToReplacement(ctx context.Context, record *GuestRecord) bool {
	isUnfinished := record.Creating || record.Unfinished
	if !isUnfinished || record.UUID == "" || m.cluster.Program.MadeGuests.Get(record.VMID) != record.UUID {
		return false
	}
	lifecycle.Infof(ctx, "VM %d stays: it was unfinished, and its replacement has finished it", record.VMID)
	return true
}
