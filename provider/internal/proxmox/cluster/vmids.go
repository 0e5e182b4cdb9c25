package cluster

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// MinVMID and MaxVMID bound every VMID.
const (
	MinVMID = 100
	MaxVMID = 999999999
)

// A VMIDRange bounds the VMIDs that we choose. Zero is no bound.
type VMIDRange struct{ Min, Max int }

// VMIDs chooses VMIDs. The server reserves none for us, so the operations of a run do that among themselves.
type VMIDs struct {
	cluster *Cluster
	bounds  VMIDRange
	next    lifecycle.Shared[int]

	mu       sync.Mutex
	reserved collections.Set[int]
}

// IsFree asks the cluster. Its answer needs no privilege, and counts the guests that we may not see.
func (v *VMIDs) IsFree(ctx context.Context, vmid int) (bool, error) {
	err := v.cluster.API.Get(ctx, "/cluster/nextid", api.Params{"vmid": vmid}, nil)
	if api.StatusOf(err) == http.StatusBadRequest && api.Is(err, api.AlreadyExists) {
		return false, nil
	}
	return err == nil, err
}

// IsReserved reports whether this run has chosen a VMID, or its program names it.
func (v *VMIDs) IsReserved(vmid int) bool {
	return v.reserved.Has(vmid) || v.cluster.Program.NamedVMIDs.Has(vmid)
}

// Choose reserves the lowest VMID from some point on that is not among the taken, and confirms that it is free.
func (v *VMIDs) Choose(ctx context.Context, from int, taken map[int]ListedGuest) (int, error) {
	lowest, err := v.lowest(ctx)
	if err != nil {
		return 0, err
	}
	for {
		vmid := v.reserve(max(from, lowest), taken)
		if vmid == 0 {
			vmid = v.reserve(lowest, nil)
		}
		if vmid == 0 {
			return 0, fmt.Errorf("no VMID from %d to %d is free. Widen proxmox.vmIdRange", lowest, v.bounds.Max)
		}
		if free, err := v.IsFree(ctx, vmid); free || err != nil {
			return vmid, err
		}
	}
}

// Predict reserves the VMID that [VMIDs.Choose] would try first, for a preview.
func (v *VMIDs) Predict(ctx context.Context, taken map[int]ListedGuest) (int, error) {
	lowest, err := v.lowest(ctx)
	if err != nil {
		return 0, err
	}
	return v.reserve(lowest, taken), nil
}

// lowest is where the search for a free VMID begins.
func (v *VMIDs) lowest(ctx context.Context) (int, error) {
	if v.bounds.Min != 0 {
		return max(v.bounds.Min, MinVMID), nil
	}
	return v.next.Once(ctx, "", func(ctx context.Context) (int, error) {
		var next api.Number
		err := v.cluster.API.Get(ctx, "/cluster/nextid", nil, &next)
		return max(int(next), MinVMID), err
	})
}

// reserve takes the first VMID from first on that is neither reserved nor taken, or returns zero.
func (v *VMIDs) reserve(first int, taken map[int]ListedGuest) int {
	v.mu.Lock()
	defer v.mu.Unlock()
	for vmid := first; vmid <= v.bounds.Max; vmid++ {
		if _, used := taken[vmid]; !used && !v.IsReserved(vmid) {
			v.reserved.Add(vmid)
			return vmid
		}
	}
	return 0
}
