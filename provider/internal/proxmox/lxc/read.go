package lxc

import (
	"context"
	"fmt"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// Refresh refreshes a container. The outcome's guest is nil if it is proven to be gone.
func (d *Driver) Refresh(ctx context.Context, spec *Spec, record Record) (Outcome, error) {
	return api.AgainIfMoved(func() (Outcome, error) {
		j := d.newJob(spec, record)
		if exists, err := j.common.Refresh(ctx); !exists {
			return Outcome{}, err
		}
		// After a refresh no input differs, so this is all that shows the work which a killed update has left.
		j.record.Unfinished = j.record.Unfinished || len(j.record.ToFree) > 0 || j.HasAbsentDataToFree()
		j.common.WarnOfLostDisks(ctx, &record.Record)
		j.common.WarnOfMissingDisks(ctx)
		return j.observe(ctx)
	})
}

// Import reads a container that has no record yet. The outcome's guest is nil if there is none.
func (d *Driver) Import(ctx context.Context, vmid int) (Outcome, error) {
	j := d.newJob(&Spec{}, Record{Record: guest.Record{VMID: vmid}})
	if exists, err := j.common.Import(ctx, checkImportable); !exists || err != nil {
		return Outcome{}, err
	}
	return j.observe(ctx)
}

func checkImportable(container *cluster.Guest) error {
	if guest.HasIdentity(container) {
		return nil
	}
	return fmt.Errorf("%s has no MAC address, so nothing would tell it from a later container with its VMID. "+
		"Give it a NIC, and import it again. You can then list that NIC in absent", container)
}

// Inspect reads any container as it is now. Its outcome has no record.
func (d *Driver) Inspect(ctx context.Context, vmid int) (Outcome, error) {
	j := d.jobOn(&Spec{}, Record{})
	if err := j.common.LookAt(ctx, vmid); err != nil {
		return Outcome{}, err
	}
	return j.observe(ctx)
}

// observe is the outcome of an operation that only reads.
func (j *job) observe(ctx context.Context) (Outcome, error) {
	if err := j.common.EndReading(ctx); err != nil {
		return Outcome{}, err
	}
	return j.outcome(j.reportedAddresses(ctx)), nil
}
