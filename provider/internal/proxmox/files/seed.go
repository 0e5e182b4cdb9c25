package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Seed is a CloudInit resource as a program declares it.
type Seed struct {
	Placement
	// Owner is the resource's URN.
	Owner string
	// Seed has no instance id if the program leaves that to us.
	Seed cloudinit.Seed
}

// SeedRecord is what state remembers about a CloudInit resource.
type SeedRecord struct {
	StoredFile
	// Family starts the name of every version of the seed, so that one which a killed run left can be found.
	Family string `json:"family,omitempty"`
	// InstanceID is empty after an import, until the content is first written.
	InstanceID string `json:"instanceId,omitempty"`
	// Outdated lists the earlier versions that have not been deleted yet.
	Outdated []fileCopy `json:"outdated,omitempty"`
}

// Exists reports whether any version of the seed may be on a storage.
func (r *SeedRecord) Exists() bool { return len(r.Copies)+len(r.Outdated) > 0 }

// PreviewSeed checks a seed, says what [Cluster.ApplySeed] would do, and returns
// its volume id, or "" if that will be made up.
func (st *Store) PreviewSeed(ctx context.Context, seed Seed, record SeedRecord) (string, error) {
	job, err := st.newSeedJob(ctx, &record)
	if err == nil {
		err = job.chooseVersion(ctx, seed)
	}
	if err != nil {
		return "", err
	}
	plan, err := job.plan(ctx)
	plan.Announce(ctx)
	if job.creating && job.hasOwnName(record.Volume) {
		return "", err
	}
	return record.Volume, err
}

// ApplySeed uploads the seed, puts it in the drives that hold an earlier version,
// and only then deletes that. However it ends, record lists every file that may exist.
func (st *Store) ApplySeed(ctx context.Context, seed Seed, record *SeedRecord) error {
	job, err := st.newSeedJob(ctx, record)
	if err == nil {
		st.awaitUploadsOf(ctx, record.StoredFile)
		err = job.markers.abandon(ctx)
	}
	if err == nil {
		err = job.chooseVersion(ctx, seed)
	}
	if err != nil {
		return err
	}
	err = lifecycle.Converge(ctx, job, job.plan)
	for _, reason := range job.kept {
		lifecycle.Warnf(ctx, "%s. A later update or the destroy of this resource deletes it", describeKept(reason))
	}
	record.Unfinished = err != nil
	st.ClaimSeed(*record)
	return err
}

// RefreshSeed is [Cluster.RefreshFile] for a seed. If a killed update has
// replaced a copy with a later version, the record lists that, so that the resource stays in state.
func (st *Store) RefreshSeed(ctx context.Context, record *SeedRecord) error {
	job, err := st.newSeedJob(ctx, record)
	if err != nil {
		return err
	}
	places := input.SortedKeys(record.Copies)
	if err := st.RefreshFile(ctx, &record.StoredFile); err != nil {
		return err
	}
	for _, place := range places {
		if _, stays := record.Copies[place]; stays {
			continue
		}
		listed, err := st.listingAt(ctx, job.inventory, fileCopy{record.Volume, place})
		if err != nil {
			return err
		}
		for _, volid := range input.SortedKeys(listed.sizes) {
			at := fileCopy{volid, place}
			if volid != record.Volume && job.hasOwnName(volid) && !slices.Contains(record.Outdated, at) {
				record.Outdated = append(record.Outdated, at)
			}
		}
	}
	return nil
}

// ClaimSeed is [Cluster.ClaimFile] for a seed, and also lets [Cluster.ReleaseSeed] delete its earlier versions.
func (st *Store) ClaimSeed(record SeedRecord) {
	st.ClaimFile(record.StoredFile)
	for _, at := range record.Outdated {
		st.cluster.Program.OutdatedSeeds.Set(at.Volume, record.Claimant)
	}
}

// DeleteSeed deletes every version of the seed that no VM has in a drive.
func (st *Store) DeleteSeed(ctx context.Context, record SeedRecord) error {
	job, err := st.newSeedJob(ctx, &record)
	if err != nil {
		return err
	}
	st.awaitUploadsOf(ctx, record.StoredFile)
	if err := job.markers.abandon(ctx); err != nil {
		return fmt.Errorf("%s is left: %w", record.Volume, err)
	}
	job.makeCurrent("")
	if err := lifecycle.Converge(ctx, job, job.plan); err != nil {
		return err
	}
	return errors.Join(job.kept...)
}

// ReleaseSeed deletes a standalone seed that a VM has just exchanged for a later version, if no
// other VM has it. A seed that moves to another node must leave that to the VM. It only warns.
func (st *Store) ReleaseSeed(ctx context.Context, node, old, current string) {
	claimant, outdated := st.cluster.Program.OutdatedSeeds.Lookup(old)
	if !outdated || old == current {
		return
	}
	err := st.releaseSeed(ctx, claimant, node, old)
	if err != nil && !cluster.IsInUse(err) {
		lifecycle.Warnf(ctx, "the earlier seed %s on %s stays until its CloudInit resource is next updated: %v", old, node, err)
	}
}

func (st *Store) releaseSeed(ctx context.Context, claimant, node, volid string) error {
	inv, err := st.cluster.Inventory(ctx)
	if err != nil {
		return err
	}
	at := fileCopy{volid, node}
	if inv.SharesFiles(cluster.StorageOf(volid)) {
		at.Place = everyNode
	}
	if st.claimedByOther(claimant, volid, at.Place) {
		return nil
	}
	listed, err := st.listingAt(ctx, inv, at, node)
	if err != nil || !listed.has(volid) {
		return err
	}
	return st.Delete(ctx, listed.deletionOf(volid, askedBySeed))
}

// seedJob is one operation on a CloudInit resource.
type seedJob struct {
	cluster   *cluster.Cluster
	store     *Store
	inventory *cluster.Inventory
	record    *SeedRecord
	seed      Seed
	markers   *fileMarkers
	// digest stands for the declared content.
	digest string
	// creating is set if state has no version yet. renamed is set once another run has taken a name from this one.
	creating, renamed bool
	// places is where the seed belongs. It is empty in a delete.
	places []string
	// searched holds a copy from every shelf on which a version may lie.
	searched []fileCopy
	// kept says why versions remain, as of the last plan.
	kept []error
	// recordedSizes holds the size that state has for each copy that has become outdated.
	recordedSizes map[fileCopy]int64
	// givenUp lists the outdated copies that this resource gives up without deleting them.
	givenUp []fileCopy
}

func (st *Store) newSeedJob(ctx context.Context, record *SeedRecord) (*seedJob, error) {
	inv, err := st.openFile(ctx, &record.StoredFile)
	record.Family = cmp.Or(record.Family, SeedFamily(record.Volume))
	record.Outdated = slices.Clone(record.Outdated)
	return &seedJob{
		cluster: st.cluster, store: st, inventory: inv, record: record, markers: st.newFileMarkers(inv, &record.StoredFile),
		creating: record.Volume == "", recordedSizes: map[fileCopy]int64{},
	}, err
}

// chooseVersion points the record at the declared seed, or fails and leaves it as it is.
func (j *seedJob) chooseVersion(ctx context.Context, seed Seed) error {
	var problems input.Problems
	places := placesOf(j.inventory, seed.Placement, cluster.ContentISO, j.record.Copies, &problems)
	if err := problems.Err(); err != nil {
		return err
	}
	content := seed.Seed
	if j.record.Named && content.UserData+content.VendorData+content.NetworkConfig+content.Hostname+content.InstanceID == "" {
		// An import cannot read a seed, and nothing is no reason to blank it.
		if seed.Storage != cluster.StorageOf(j.record.Volume) || slices.ContainsFunc(places, func(p string) bool { return j.record.Copies[p] == 0 }) {
			return input.Problems{{Path: "userData", Reason: "is needed to move an imported seed, whose content cannot be read"}}
		}
		j.seed, j.places = seed, places
		j.makeCurrent(j.record.Volume)
		return nil
	}

	j.record.Family = cmp.Or(j.record.Family, "virt-cloudinit-"+lifecycle.Hash(seed.Owner)+"-")
	j.record.InstanceID = cmp.Or(content.InstanceID, j.record.InstanceID, "virt-"+lifecycle.Hash(seed.Owner))
	seed.Seed.InstanceID, j.record.Named = j.record.InstanceID, false
	// A seed that moves gets a new name, so that the VMs that follow it can tell the old copy for outdated.
	version := []string{seed.Seed.Digest()}
	if !slices.Contains(places, everyNode) {
		version = append(version, seed.Nodes...)
	}
	j.seed, j.places, j.digest = seed, places, lifecycle.Hash(version...)
	j.markers.declare(seed.Owner, seed.Nodes, j.digest)
	volid, err := j.chooseVolume(ctx)
	if err != nil {
		return err
	}
	j.makeCurrent(volid)
	return nil
}

// makeCurrent makes volid the current version, and lists every other copy as outdated.
func (j *seedJob) makeCurrent(volid string) {
	r := j.record
	current := func(at fileCopy) bool { return at.Volume == volid && slices.Contains(j.places, at.Place) }
	for _, place := range input.SortedKeys(r.Copies) {
		if at := (fileCopy{r.Volume, place}); !current(at) {
			r.Outdated, j.recordedSizes[at] = append(r.Outdated, at), r.Copies[place]
			delete(r.Copies, place)
		}
	}
	r.Volume, r.Outdated = volid, slices.DeleteFunc(r.Outdated, current)
	j.searched = slices.Clone(r.Outdated)
	for _, place := range j.places {
		j.searched = append(j.searched, fileCopy{volid, place})
	}
}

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

func (j *seedJob) giveUp(at fileCopy) {
	j.givenUp = append(j.givenUp, at)
	j.record.Outdated = slices.DeleteFunc(j.record.Outdated, func(other fileCopy) bool { return other == at })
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
