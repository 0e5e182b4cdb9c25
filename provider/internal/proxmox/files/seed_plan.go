package files

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

type (
	seedPlan   = lifecycle.Plan[*seedJob]
	seedStep   = lifecycle.Step[*seedJob]
	seedAction = lifecycle.Action[*seedJob]
)

// seedPlanInput is all that [planSeed] knows. [seedJob.inspect] fills it.
type seedPlanInput struct {
	// deleting is set if the resource is being deleted, so that there is no current version.
	deleting bool
	// volume is the id of the current version, and storage the declared storage.
	volume, storage string
	// nodes lists the nodes whose VMs can use the current version.
	nodes []string
	// missing has the places that lack a finished copy of the current version, in the order in which they get one.
	missing []seedTarget
	// hasMarker is set while a marker of ours may be on a storage.
	hasMarker bool
	// listings has an entry for each storage and place where a version may be.
	listings []seedListing
}

// seedTarget is a place, and the node through which it is reached.
type seedTarget struct{ place, node string }

// seedListing is what was seen of a seed on one storage in one place.
type seedListing struct {
	// unreachable says why the storage could not be listed. unchecked then has the outdated copies that the record lists there.
	unreachable error
	unchecked   []fileCopy
	// gone has the outdated copies that the record lists, and the storage does not.
	gone []fileCopy
	// foreign has the seeds that other runs have made for this URN.
	foreign []fileCopy
	// old has the copies of this resource that are not the current version.
	old []oldSeed
}

// oldSeed is a copy of a seed that is no longer wanted.
type oldSeed struct {
	fileCopy
	// node is the one that listed it, with this size.
	node string
	size int64
	// overwritten is set if the record has another size for it. Its users are then not looked for.
	overwritten bool
	// users has the VMs that use it, and unasked the nodes whose VMs could not be asked.
	users   []cluster.Use
	unasked []string
}

// planSeed uploads the current version and removes the markers. Then, for each
// old copy, it puts the current version in the drives that have it, and deletes it if it can.
func planSeed(in seedPlanInput) (plan seedPlan) {
	for _, target := range in.missing {
		plan.Add(uploadSeed(in.storage, target))
	}
	if in.hasMarker {
		plan.Add(removeSeedMarkers())
	}
	askedBy := askedBySeed
	if in.deleting {
		askedBy = lifecycle.AskedByDelete
	}
	for _, seen := range in.listings {
		for _, old := range seen.old {
			if in.givesUp(old) {
				continue
			}
			for _, drive := range in.drivesToSwap(old) {
				plan.Add(swapSeed(drive, in.volume))
			}
			if in.reasonToKeep(old) == nil {
				plan.Add(deleteSeed(old, askedBy))
			}
		}
	}
	return plan
}

// givesUp reports whether the resource forgets an old copy without deleting it:
// the file is somebody else's now, or a VM still has it when the resource is deleted.
func (in seedPlanInput) givesUp(old oldSeed) bool {
	return old.overwritten || (in.deleting && len(old.users) > 0)
}

// drivesToSwap returns the drives that have an old copy, and can have the current version instead.
func (in seedPlanInput) drivesToSwap(old oldSeed) (drives []seedDrive) {
	for _, use := range old.users {
		if !slices.Contains(in.nodes, use.User.Node) {
			continue
		}
		config := use.User.Effective()
		for _, slot := range config.Keys(cluster.IsDrive) {
			if config.Volume(slot) == old.Volume {
				drives = append(drives, seedDrive{use.User, slot})
			}
		}
	}
	return drives
}

// freedBySwap reports whether a VM no longer uses an old seed once its drives are swapped.
func (in seedPlanInput) freedBySwap(vm *cluster.Guest, volid string) bool {
	if !slices.Contains(in.nodes, vm.Node) || !vm.Attaches(volid) {
		return false // The VM cannot reach the current version, or has the old one in a snapshot.
	}
	// A drive with a pending change keeps the old seed until the VM's next start.
	return !slices.ContainsFunc(vm.Live.Keys(cluster.IsDrive), func(slot string) bool {
		return vm.Live.Volume(slot) == volid && vm.IsPending(slot)
	})
}

// reasonToKeep says why an old copy cannot be deleted after the swaps, or returns nil if it can.
func (in seedPlanInput) reasonToKeep(old oldSeed) error {
	var keptBy []string
	for _, use := range old.users {
		if !in.freedBySwap(use.User, old.Volume) {
			keptBy = append(keptBy, fmt.Sprintf("VM %d", use.User.VMID))
		}
	}
	switch {
	case len(keptBy) > 0:
		return fmt.Errorf("%s stays for as long as %s has it", old.fileCopy, strings.Join(keptBy, ", "))
	case len(old.unasked) > 0:
		return &cluster.KeptError{Volume: old.Volume, Use: cluster.Use{Unasked: old.unasked}}
	}
	return nil
}

// kept gives a reason for each old copy that the plan leaves for a later operation to delete.
func (in seedPlanInput) kept() (reasons []error) {
	for _, seen := range in.listings {
		for _, at := range seen.unchecked {
			reasons = append(reasons, fmt.Errorf("%s is left: %w", at, seen.unreachable))
		}
		for _, old := range seen.old {
			if reason := in.reasonToKeep(old); reason != nil && !in.givesUp(old) {
				reasons = append(reasons, reason)
			}
		}
	}
	return reasons
}

func uploadSeed(storage string, target seedTarget) seedStep {
	return seedAction{
		What: fmt.Sprintf("upload the seed to storage %s on %s", storage, target.node),
		Do:   func(ctx context.Context, j *seedJob) error { return j.put(ctx, target.place, target.node) },
	}
}

func removeSeedMarkers() seedStep {
	return seedAction{
		What:   "remove the marker of an unfinished seed",
		Hidden: true,
		Do:     func(ctx context.Context, j *seedJob) error { return j.renameIfTaken(ctx, j.markers.release(ctx)) },
	}
}

func swapSeed(drive seedDrive, volid string) seedStep {
	return seedAction{
		What: fmt.Sprintf("swap the seed in %s of VM %d", drive.slot, drive.vm.VMID),
		Do:   func(ctx context.Context, j *seedJob) error { return drive.insert(ctx, j.cluster, volid) },
	}
}

func deleteSeed(old oldSeed, askedBy string) seedStep {
	deletion := Deletion{Node: old.node, Volume: old.Volume, AskedBy: askedBy, Size: old.size}
	return seedAction{
		What: "delete the seed " + old.String(),
		Do:   func(ctx context.Context, j *seedJob) error { return j.store.Delete(ctx, deletion) },
	}
}
