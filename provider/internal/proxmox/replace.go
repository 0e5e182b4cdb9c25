package proxmox

import (
	"context"
	"errors"
	"strconv"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// Replacement describes the VM that a new one takes the place of.
type Replacement struct {
	// Spec is what was last declared for it.
	Spec   *Spec
	Record Record
	// Rehearsal and DeleteIsNext are those of [Replacing].
	Rehearsal, DeleteIsNext bool
}

// checkReplaced fails if the VM that is being replaced could not be destroyed. Pulumi would
// otherwise make the new one, and then fail on the old one in every later run.
func (j *job) checkReplaced(ctx context.Context, old *Replacement) error {
	if old == nil {
		return nil
	}
	j.spec.Replaces = &guest.Replacing{Rehearsal: old.Rehearsal, DeleteIsNext: old.DeleteIsNext, Volumes: old.Record.OwnVolumes()}
	if j.spec.Holder {
		j.cluster.Program.InState.Add(old.Record.VMID)
		return nil // The VM that uses a Disk lets go of it only later in the run.
	}
	var err error
	replaced := j.driver.newJob(old.Spec, old.Record)
	j.Replaced, err = replaced.common.CheckDestroy(ctx, vmExtras{replaced})
	// A VM on a node that is down can still be replaced by one elsewhere.
	if errors.Is(err, cluster.ErrGone) || (api.IsOutOfReach(err) && !old.DeleteIsNext) {
		return nil
	}
	return err
}

// creditReplaced counts the space of the VM that is being replaced as free. If it does not go first, the create checks again.
func (c *checker) creditReplaced() {
	if c.Replaced == nil {
		return
	}
	for slot, volume := range c.Replaced.Volumes() {
		storage := cluster.StorageOf(volume)
		if c.Replaced.Owns(volume) && (c.Replaced.Node == c.Target || c.Inventory.SharesFiles(storage)) {
			c.storages.needed[c.Target+"/"+storage] -= c.Replaced.Live.Size(slot)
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
	node := c.Inventory.Nodes[c.Target]
	if cpus := count("cores") * count("sockets"); node.CPUs > 0 && cpus > node.CPUs {
		c.problems.Addf(c.spec.PathOf("cores", ""), "the VM would have %d CPUs, and node %s starts none with more than %d. Lower it", cpus, node.Name, node.CPUs)
	}
	if node.Memory > 0 && c.memory() > node.Memory {
		c.problems.Addf("memory", "is %s, and node %s has only %s in all. Lower it", c.memory(), node.Name, node.Memory.Rounded())
	}
}
