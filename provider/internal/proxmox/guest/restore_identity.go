package guest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

const pathKeepIdentity = "restore.keepIdentity"

// CheckIdentityIsFree refuses to keep a UUID or a MAC address that another guest has. One that is being replaced does not count.
func (j *Job) CheckIdentityIsFree(ctx context.Context, archived *cluster.Guest) error {
	if !j.Spec.Restore.KeepIdentity {
		return nil
	}
	var problems input.Problems
	if first := j.firstToRestore(archived); first != j.Spec.Owner {
		problems.Addf(pathKeepIdentity, "%s restores the same %s with its identity. Drop keepIdentity from one", first, archived.Kind.Noun)
	}
	others, err := j.readOthers(ctx, archived.VMID)
	if api.IsOutOfReach(err) || api.IsForbidden(err) {
		problems.Addf(pathKeepIdentity, "cannot tell whether the original still exists as %s (%v). Drop keepIdentity, or first delete that %s's config",
			j.manager.name(archived.VMID), err, archived.Kind.Noun)
	} else if err != nil {
		return err
	}
	for _, other := range others {
		if shared := sharedIdentity(archived, other); shared != "" && (j.Replaced == nil || j.Replaced.VMID != other.VMID) {
			problems.Addf(pathKeepIdentity, "%s on %s still has %s. Drop keepIdentity, or delete that %s first. "+
				"If this resource is to replace it, set the deleteBeforeReplace option", other, other.Node, shared, archived.Kind.Noun)
		}
	}
	return problems.Err()
}

// firstToRestore claims a guest's identity for this run, and returns the URN of the resource that did so first.
func (j *Job) firstToRestore(archived *cluster.Guest) string {
	return j.cluster.Program.IdentityClaims.SetIfNew(fmt.Sprint(archived.VMID, archived.UUID()), j.Spec.Owner)
}

// readOthers reads the guests of every node that answers, and the one with the original's VMID wherever it is.
func (j *Job) readOthers(ctx context.Context, original int) ([]*cluster.Guest, error) {
	listed, err := j.guests.List(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(listed, func(entry cluster.ListedGuest) bool { return entry.VMID == original }) && original != 0 {
		listed = append(slices.Clone(listed), cluster.ListedGuest{VMID: original})
	}
	guests := make([]*cluster.Guest, len(listed))
	group, groupCtx := errgroup.WithContext(ctx)
	for i, entry := range listed {
		group.Go(func() (err error) {
			guests[i], err = j.guests.ReadListed(groupCtx, entry)
			if entry.VMID != original && (api.IsOutOfReach(err) || errors.Is(err, cluster.ErrGone)) {
				return nil
			}
			return err
		})
	}
	err = group.Wait()
	return slices.DeleteFunc(guests, func(guest *cluster.Guest) bool { return guest == nil }), err
}

// sharedIdentity names a UUID or a MAC address that two guests both have, or returns "".
func sharedIdentity(a, b *cluster.Guest) string {
	if !a.Kind.IsContainer && a.UUID() != "" && a.UUID() == b.UUID() {
		return "the UUID " + a.UUID()
	}
	ours := a.MACs()
	for _, nic := range input.SortedKeys(ours) {
		for _, theirs := range b.MACs() {
			if theirs != "" && strings.EqualFold(ours[nic], theirs) {
				return "the MAC address " + theirs
			}
		}
	}
	return ""
}
