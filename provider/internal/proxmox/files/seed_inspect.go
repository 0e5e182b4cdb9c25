package files

import (
	"context"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// nextPlan takes one turn on the way to a plan: it inspects the storages and the VMs, and brings
// the record up to date with what it saw. If a request fails, the plan covers what was seen until then.
func (j *seedJob) nextPlan(ctx context.Context) (seedPlan, error) {
	in, err := j.inspect(ctx)
	j.recordFindings(ctx, in)
	return planSeed(in), err
}

// inspect asks the server what [planSeed] needs to know. If a request fails, it also returns what it has seen so far.
func (j *seedJob) inspect(ctx context.Context) (seedPlanInput, error) {
	in := seedPlanInput{
		deleting:  j.deleting,
		volume:    j.record.Volume,
		storage:   j.seed.Storage,
		nodes:     j.places,
		hasMarker: j.record.Marker != "",
	}
	if slices.Contains(j.places, everyNode) {
		in.nodes = j.inventory.NodesWith(j.seed.Storage)
	}
	for _, place := range j.markers.knownOursLast(j.places) {
		if j.record.isFinishedAt(place) {
			continue
		}
		node, err := nodeToReach(j.inventory, j.seed.Storage, place, j.seed.Nodes)
		if err != nil {
			return in, err
		}
		in.missing = append(in.missing, seedTarget{place, node})
	}
	for i, at := range j.searched {
		if slices.ContainsFunc(j.searched[:i], at.isBeside) {
			continue // That storage has been listed.
		}
		seen, err := j.inspectListing(ctx, at)
		in.listings = append(in.listings, seen)
		if err != nil {
			return in, err
		}
	}
	return in, nil
}

// inspectListing lists the files beside a copy, and looks for the users of every old version among them.
func (j *seedJob) inspectListing(ctx context.Context, beside fileCopy) (seen seedListing, err error) {
	recorded := slices.DeleteFunc(slices.Clone(j.record.Outdated), func(at fileCopy) bool { return !at.isBeside(beside) })
	listed, err := j.store.listingAt(ctx, j.inventory, beside, j.seed.Nodes...)
	if api.IsOutOfReach(err) {
		return seedListing{unreachable: err, unchecked: recorded}, nil
	}
	if err != nil {
		return seen, err
	}
	seen.gone = slices.DeleteFunc(recorded, func(at fileCopy) bool { return listed.has(at.Volume) })
	seen.foreign = j.findForeignFiles(beside.Place, listed)
	for _, volid := range listed.volumes() {
		at := fileCopy{volid, beside.Place}
		if !j.isOldVersion(at) {
			continue
		}
		old := oldSeed{fileCopy: at, node: listed.node, size: listed.sizes[volid]}
		old.overwritten = j.recordedSizes[at] != 0 && j.recordedSizes[at] != old.size
		if !old.overwritten {
			old.users, old.unasked, err = j.cluster.Gate.FindUsers(ctx, cluster.UserSearch{Volume: volid, Node: listed.node})
			if err != nil {
				return seen, err
			}
		}
		seen.old = append(seen.old, old)
	}
	return seen, nil
}

// isOldVersion reports whether a file is this resource's alone, and no longer wanted.
func (j *seedJob) isOldVersion(at fileCopy) bool {
	ours := slices.Contains(j.record.Outdated, at) || j.hasOwnName(at.Volume)
	if !ours || j.isCurrent(at) || slices.Contains(j.givenUp, at) {
		return false
	}
	return !j.store.claimedByOther(j.record.Claimant, at.Volume, at.Place)
}

// recordFindings drops from the record the old copies that are gone or given up, and tells the user what is left alone.
func (j *seedJob) recordFindings(ctx context.Context, in seedPlanInput) {
	j.kept = in.kept()
	for _, seen := range in.listings {
		for _, at := range seen.gone {
			j.forgetOutdated(at)
		}
		for _, at := range seen.foreign {
			j.markers.reportForeign(ctx, at)
		}
		for _, old := range seen.old {
			if in.givesUp(old) {
				j.giveUp(ctx, old)
			}
		}
	}
}
