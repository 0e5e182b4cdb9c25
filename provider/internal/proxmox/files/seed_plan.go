package files

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

func (j *seedJob) plan(ctx context.Context) (plan lifecycle.Plan[*seedJob], err error) {
	j.kept = nil
	for _, place := range j.markers.knownOursLast(j.places) {
		if j.record.Copies[place] == 0 {
			node, err := nodeToReach(j.inventory, j.seed.Storage, place, j.seed.Nodes)
			if err != nil {
				return plan, err
			}
			plan.Add(putSeed{j.seed.Storage, place, node})
		}
	}
	if j.record.Marker != "" {
		plan.Add(removeSeedMarkers{})
	}
	var asked []fileCopy
	for _, at := range j.searched {
		if listingID := (fileCopy{cluster.StorageOf(at.Volume), at.Place}); !slices.Contains(asked, listingID) {
			asked = append(asked, listingID)
			if err := j.planListing(ctx, &plan, at); err != nil {
				return plan, err
			}
		}
	}
	return plan, nil
}

// planListing plans the end of every version on one shelf but the current.
func (j *seedJob) planListing(ctx context.Context, plan *lifecycle.Plan[*seedJob], beside fileCopy) error {
	here := func(at fileCopy) bool {
		return at.Place == beside.Place && cluster.StorageOf(at.Volume) == cluster.StorageOf(beside.Volume)
	}
	listed, err := j.store.listingAt(ctx, j.inventory, beside, j.seed.Nodes...)
	if api.IsOutOfReach(err) {
		for _, at := range j.record.Outdated {
			if here(at) {
				j.kept = append(j.kept, fmt.Errorf("%s is left: %w", at, err))
			}
		}
		return nil
	} else if err != nil {
		return err
	}
	j.record.Outdated = slices.DeleteFunc(j.record.Outdated, func(at fileCopy) bool { return here(at) && !listed.has(at.Volume) })
	j.reportForeignFiles(ctx, beside.Place, listed)
	for _, volid := range input.SortedKeys(listed.sizes) {
		at := fileCopy{volid, beside.Place}
		ours := slices.Contains(j.record.Outdated, at) || j.hasOwnName(volid)
		current := volid == j.record.Volume && slices.Contains(j.places, at.Place)
		switch {
		case !ours || current || slices.Contains(j.givenUp, at) || j.store.claimedByOther(j.record.Claimant, volid, at.Place):
		case j.recordedSizes[at] != 0 && j.recordedSizes[at] != listed.sizes[volid]:
			warnOverwritten(ctx, at)
			j.giveUp(at)
		default:
			if err := j.planEndOfVersion(ctx, plan, at, listed); err != nil {
				return err
			}
		}
	}
	return nil
}

// planEndOfVersion puts the current version in the drives that have an outdated one, then deletes that.
func (j *seedJob) planEndOfVersion(ctx context.Context, plan *lifecycle.Plan[*seedJob], at fileCopy, listed listing) error {
	users, unasked, err := j.cluster.Gate.FindUsers(ctx, cluster.UserSearch{Volume: at.Volume, Node: listed.node})
	if err != nil {
		return err
	}
	deleting := len(j.places) == 0
	if deleting && len(users) > 0 {
		lifecycle.Warnf(ctx, "%s. Delete it by hand once no VM has it", describeKept(&cluster.KeptError{Volume: at.Volume, Use: users[0]}))
		j.giveUp(at)
		return nil
	}
	var keptBy []string
	for _, found := range users {
		if !j.planSwaps(plan, found, at.Volume) {
			keptBy = append(keptBy, fmt.Sprintf("VM %d", found.User.VMID))
		}
	}
	switch {
	case len(keptBy) > 0:
		j.kept = append(j.kept, fmt.Errorf("%s stays for as long as %s has it", at, strings.Join(keptBy, ", ")))
	case len(unasked) > 0:
		j.kept = append(j.kept, &cluster.KeptError{Volume: at.Volume, Use: cluster.Use{Unasked: unasked}})
	case deleting:
		plan.Add(deleteSeed{at, listed.deletionOf(at.Volume, lifecycle.AskedByDelete)})
	default:
		plan.Add(deleteSeed{at, listed.deletionOf(at.Volume, askedBySeed)})
	}
	return nil
}

// planSwaps puts the current seed in the drives of a VM that have an earlier one. It reports whether the VM then lets go of that.
func (j *seedJob) planSwaps(plan *lifecycle.Plan[*seedJob], found cluster.Use, earlier string) (letsGo bool) {
	vm := found.User
	reaches := slices.Contains(j.places, vm.Node) ||
		slices.Contains(j.places, everyNode) && slices.Contains(j.inventory.NodesWith(j.seed.Storage), vm.Node)
	letsGo = reaches && vm.Attaches(earlier)
	next := vm.Effective()
	for _, slot := range vm.Live.Keys(cluster.IsDrive) {
		// A pending change takes it out only at the VM's next start.
		if vm.Live.Volume(slot) == earlier && vm.IsPending(slot) {
			letsGo = false
		}
	}
	for _, slot := range next.Keys(cluster.IsDrive) {
		if reaches && next.Volume(slot) == earlier {
			plan.Add(changeSeedDrive{seedDrive{vm, slot}, j.record.Volume})
		}
	}
	return letsGo
}

type putSeed struct{ storage, place, node string }

func (listed putSeed) String() string {
	return fmt.Sprintf("upload the seed to storage %s on %s", listed.storage, listed.node)
}

func (listed putSeed) Apply(ctx context.Context, j *seedJob) error {
	if err := j.reserve(ctx, listed.place); err != nil {
		return j.renameIfTaken(ctx, err)
	}
	j.record.Copies[listed.place] = 0
	volid, err := j.store.PutSeed(ctx, listed.node, listed.storage, NameOf(j.record.Volume), j.seed.Seed)
	if err != nil {
		return err
	}
	file, _, err := j.store.findFile(ctx, listed.node, volid)
	j.record.Copies[listed.place] = int64(file.Size)
	return err
}

type deleteSeed struct {
	fileCopy
	loss Deletion
}

func (listed deleteSeed) String() string { return "delete the seed " + listed.fileCopy.String() }

func (listed deleteSeed) Apply(ctx context.Context, j *seedJob) error {
	return j.store.Delete(ctx, listed.loss)
}

type removeSeedMarkers struct{}

func (removeSeedMarkers) String() string { return "remove the marker of an unfinished seed" }
func (removeSeedMarkers) Routine() bool  { return true }

func (removeSeedMarkers) Apply(ctx context.Context, j *seedJob) error {
	return j.renameIfTaken(ctx, j.markers.release(ctx))
}
