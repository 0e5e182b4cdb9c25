package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// Gate checks every write that can destroy data: freeing, growing, moving or overwriting a volume, deleting
// a file, a snapshot or a guest. The client refuses such a request unless it comes through [Gate.Send].
type Gate struct {
	cluster *Cluster
	usage   usage
}

// A Destruction describes a write that can destroy data, for the [Gate] to check.
type Destruction struct {
	lifecycle.Loss
	// Guest is the guest that the request goes through, just read and confirmed to be ours.
	// It is nil for a file, and Node is then where that is.
	Guest *Guest
	Node  string
	// Volumes lists what is freed, grown, moved or overwritten.
	Volumes []string
	// Held is set if the volume is a Disk's, which Guest uses but does not own.
	Held *HeldVolume
	// NoDigest is set if the request cannot carry the digest of Guest's config. The gate then reads the guest again.
	NoDigest bool
	// Confirm asks the server whether a file or a snapshot is still the one that we made.
	Confirm func(context.Context) error
	// Except is a guest that does not count as the user of a file, because it is being deleted or has let go of it.
	Except *Guest
	// Loose is set if the volumes are not in use by Guest, which makes it likelier that another guest has one.
	// A node that cannot be asked about that is then reason enough to keep them.
	Loose bool
	// JustMade is set if this operation has made the volumes, so that nobody else can have them.
	JustMade bool
}

// A HeldVolume is the volume of a Disk, with the VMID of its holder.
type HeldVolume struct {
	Holder int
	Volume string
}

// Send sends a destructive request if an input asks for it, the server says that the data is ours, and nobody else is known to use it.
func (g *Gate) Send(ctx context.Context, d Destruction, send func(context.Context) error) error {
	if d.AskedBy == "" {
		return fmt.Errorf("refusing to %s, since no input asks for that. This is a bug in pulumi-virt", d)
	}
	// The search can take long, so what must be fresh is asked last.
	if err := g.CheckUnused(ctx, d); err != nil {
		return err
	}
	if err := g.checkOurs(ctx, d); err != nil {
		return err
	}
	return send(lifecycle.Permit(ctx, d.Loss))
}

func (g *Gate) checkOurs(ctx context.Context, d Destruction) error {
	if d.Guest == nil && d.Confirm == nil {
		return fmt.Errorf("refusing to %s, since nothing shows that it is ours. This is a bug in pulumi-virt", d)
	}
	for _, volume := range d.Volumes {
		isDisks := d.Held != nil && SameVolume(volume, d.Held.Volume)
		if d.Guest != nil && !isDisks && !g.cluster.ownsNow(ctx, d.Guest, volume) {
			return fmt.Errorf("refusing to %s, since %s does not belong to %s", d, volume, d.Guest)
		}
	}
	if d.NoDigest {
		now, err := g.cluster.Guests(d.Guest.Kind).locateConfig(ctx, d.Guest.Node, d.Guest.VMID)
		if err != nil {
			return err
		}
		if now.Digest != d.Guest.Digest || now.Node != d.Guest.Node {
			return lifecycle.Classify(lifecycle.Busy, fmt.Errorf("%s has changed since it was read", d.Guest))
		}
	}
	if d.Confirm != nil {
		return d.Confirm(ctx)
	}
	return nil
}

// KeptError says why the gate keeps a volume.
type KeptError struct {
	Volume string
	Use
}

// Reason completes "it stays, because".
func (e *KeptError) Reason() string {
	if e.User != nil {
		return "it is in use by " + e.How
	}
	return fmt.Sprintf("node %s does not answer, and a guest there may use it", strings.Join(e.Unasked, " and node "))
}

// Unwrap returns [api.ErrNodeDown] if no user is known, and the volume is kept only because a node does not answer.
func (e *KeptError) Unwrap() error {
	if e.User == nil {
		return api.ErrNodeDown
	}
	return nil
}

func (e *KeptError) Error() string {
	remedy := "Drop it from that guest, or delete that snapshot, first"
	if e.User == nil {
		remedy = "Bring that node back, or remove it from the cluster, first"
	}
	return fmt.Sprintf("%s was left as it is, because %s. %s", e.Volume, e.Reason(), remedy)
}

// IsInUse reports that the gate has kept something because a guest is known to have it.
func IsInUse(err error) bool {
	kept, isKept := errors.AsType[*KeptError](err)
	return isKept && kept.User != nil
}

// CheckUnused fails with a KeptError for the first volume that another guest has, or may have.
func (g *Gate) CheckUnused(ctx context.Context, d Destruction) error {
	s := UserSearch{Node: d.Node, EverySnapshot: d.Held != nil}
	if d.Guest != nil {
		s.Node, s.Except = d.Guest.Node, []int{d.Guest.VMID}
	}
	if d.Held != nil {
		s.Except = append(s.Except, d.Held.Holder)
	}
	if d.Except != nil {
		s.Except = append(s.Except, d.Except.VMID)
	}
	for _, volume := range d.Volumes {
		if d.JustMade || IsCloudInitVolume(volume) {
			continue
		}
		s.Volume = volume
		found, err := g.FindUser(ctx, s)
		switch kept := (&KeptError{volume, found}); {
		case err != nil:
			return err
		case found.User != nil && g.cluster.InFlight.mayAwaitDestroy(d.Guest, found.User):
			return lifecycle.Classify(lifecycle.Busy, kept)
		case found.User != nil, d.Loose && len(found.Unasked) > 0:
			return kept
		}
	}
	return nil
}
