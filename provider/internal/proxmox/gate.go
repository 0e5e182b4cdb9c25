package proxmox

import (
	"context"
	"fmt"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// Every write that can destroy data goes through [Cluster.Send]: freeing, growing, moving
// or overwriting a volume, deleting a file or a snapshot, deleting a guest. The client
// refuses such a request from anywhere else.

// A destruction is one such write, as the gate judges it.
type destruction struct {
	lifecycle.Loss
	// Guest is the guest that the request goes through, as we have just seen it and known it for ours.
	// It is nil for a file, and node is then where that is.
	Guest *Guest
	node  string
	// volumes lists what is freed, grown, moved or overwritten.
	volumes []string
	// held is set if the volume is a Disk's, which vm only uses.
	held *heldVolume
	// noDigest is set if the request cannot carry the digest of vm's config. The gate then reads the VM again.
	noDigest bool
	// confirm asks the server whether a file or a snapshot is still the one that we made.
	confirm func(context.Context) error
	// Except is a VM that does not count as the user of a file, because it is being deleted or has let go of it.
	Except *Guest
	// loose is set if the volumes are not in use by vm, which makes it likelier that another guest has one.
	// A node that cannot be asked about that is then reason enough to keep them.
	loose bool
	// justMade is set if this operation has made the volumes, so that nobody else can have them.
	justMade bool
}

// A heldVolume is the volume of a Disk, with the VMID of its holder.
type heldVolume struct {
	holder int
	volume string
}

// destructive is a step that goes through the gate. Preflight asks the gate's questions before the first write.
type destructive interface {
	destruction(*job) destruction
}

// destruction describes a write through the job's VM.
func (j *job) destruction(loss lifecycle.Loss, volumes ...string) destruction {
	return destruction{Loss: loss, Guest: j.vm, volumes: volumes, justMade: j.allocated || j.vm.Predicted}
}

// Send sends a destructive request if an input asks for it, the server says that the data is ours, and nobody else is known to use it.
func (g *Gate) Send(ctx context.Context, d destruction, send func(context.Context) error) error {
	if d.AskedBy == "" {
		return fmt.Errorf("refusing to %s, since no input asks for that. This is a bug in pulumi-virt", d)
	}
	// The search can take long, so what must be fresh is asked last.
	if err := g.checkUnused(ctx, d); err != nil {
		return err
	}
	if err := g.checkOurs(ctx, d); err != nil {
		return err
	}
	return send(lifecycle.Permit(ctx, d.Loss))
}

func (g *Gate) checkOurs(ctx context.Context, d destruction) error {
	if d.Guest == nil && d.confirm == nil {
		return fmt.Errorf("refusing to %s, since nothing shows that it is ours. This is a bug in pulumi-virt", d)
	}
	for _, volume := range d.volumes {
		isDisks := d.held != nil && sameVolume(volume, d.held.volume)
		if d.Guest != nil && !d.Guest.owns(volume) && !isDisks {
			return fmt.Errorf("refusing to %s, since %s does not belong to %s", d, volume, d.Guest)
		}
	}
	if d.noDigest {
		now, err := g.cluster.VMs.locate(ctx, d.Guest.Node, d.Guest.VMID)
		if err != nil {
			return err
		}
		if now.Digest != d.Guest.Digest || now.Node != d.Guest.Node {
			return lifecycle.Classify(lifecycle.Busy, fmt.Errorf("%s has changed since it was read", d.Guest))
		}
	}
	if d.confirm != nil {
		return d.confirm(ctx)
	}
	return nil
}

// keptError says why the gate keeps a volume.
type keptError struct {
	volume string
	Use
}

// reason completes "it stays, because".
func (e *keptError) reason() string {
	if e.user != nil {
		return "it is in use by " + e.How
	}
	return fmt.Sprintf("node %s does not answer, and a guest there may use it", strings.Join(e.unasked, " and node "))
}

// Unwrap tells a doubt, which ends when the node is back, from a known user.
func (e *keptError) Unwrap() error {
	if e.user == nil {
		return api.ErrNodeDown
	}
	return nil
}

func (e *keptError) Error() string {
	remedy := "Drop it from that VM, or delete that snapshot, first"
	if e.user == nil {
		remedy = "Bring that node back, or remove it from the cluster, first"
	}
	return fmt.Sprintf("%s was left as it is, because %s. %s", e.volume, e.reason(), remedy)
}

// checkUnused fails with a keptError for the first volume that another guest has, or may have.
func (g *Gate) checkUnused(ctx context.Context, d destruction) error {
	s := UserSearch{node: d.node, everySnapshot: d.held != nil}
	if d.Guest != nil {
		s.node, s.except = d.Guest.Node, []int{d.Guest.VMID}
	}
	if d.held != nil {
		s.except = append(s.except, d.held.holder)
	}
	if d.Except != nil {
		s.except = append(s.except, d.Except.VMID)
	}
	for _, volume := range d.volumes {
		if d.justMade || isCloudInitVolume(volume) {
			continue
		}
		s.volume = volume
		found, err := g.findUser(ctx, s)
		switch kept := (&keptError{volume, found}); {
		case err != nil:
			return err
		case found.user != nil && g.cluster.InFlight.mayAwaitDestroy(d.Guest, found.user):
			return lifecycle.Classify(lifecycle.Busy, kept)
		case found.user != nil, d.loose && len(found.unasked) > 0:
			return kept
		}
	}
	return nil
}
