package proxmox

import (
	"context"
	"errors"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// freeVolume frees a volume of the VM's that nothing uses any more, and sees it gone.
type freeVolume struct {
	lifecycle.Loss
	volume string
	// loose is set if the volume may have been detached for some time.
	loose bool
}

func (s freeVolume) destruction(j *guest.State) cluster.Destruction {
	d := j.Destruction(s.Loss, s.volume)
	d.Loose = s.loose
	return d
}

func (s freeVolume) Apply(ctx context.Context, j *job) error {
	d := s.destruction(j.State)
	var err error
	if key := j.Guest.Live.SlotOf(s.volume); key != "" {
		// The next plan has this step again, to see the volume gone.
		j.record.ToFree = collections.With(j.record.ToFree, s.volume)
		err = j.cluster.Gate.FreeInConfig(ctx, d, cluster.Config{key: ""}, nil)
		if err == nil {
			return nil
		}
	} else {
		err = j.cluster.Gate.FreeByName(ctx, d)
	}
	// What is only left over must not fail every later update.
	if kept, isKept := errors.AsType[*cluster.KeptError](err); isKept && s.AskedBy != pathRemovedDisks {
		lifecycle.Warnf(ctx, "%s stays, because %s", s.volume, kept.Reason())
		err = nil
	}
	if err == nil || s.AskedBy == pathRemovedDisks {
		j.record.ToFree = collections.Without(j.record.ToFree, s.volume)
		delete(j.record.Left, s.volume)
	}
	return err
}

const pathRemovedDisks = "removedDisks"
