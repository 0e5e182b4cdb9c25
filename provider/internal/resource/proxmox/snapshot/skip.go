package snapshot

import (
	"context"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// skips reports whether a new snapshot is not taken, because the program allows that and its VM is yet to be made.
func (a Args) skips(ctx context.Context, pve *proxmox.Drivers) (bool, error) {
	if !kit.Value(a.SkipIfMissing) || pve.Cluster.Program.Previewed.VMIDs.Has(a.VMID) {
		return false, nil
	}
	missing, err := pve.Guests.IsYetToBeMade(ctx, a.VMID)
	if missing {
		lifecycle.Infof(ctx, "take no snapshot, since there is no VM %d yet. A change of name takes one", a.VMID)
	}
	return missing, err
}

// skipped returns the state of a snapshot that was not taken.
func (s State) skipped(args Args) State {
	s.Description = args.Description
	s.Private = kit.Remember(guest.SnapshotRecord{Skipped: true})
	return s
}
