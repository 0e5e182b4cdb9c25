package files

import (
	"cmp"
	"context"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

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
	// deleting is set if the resource is being deleted.
	deleting bool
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

// jobOnDeclaredSeed returns a job whose inventory is recent enough to judge the placement.
func (st *Store) jobOnDeclaredSeed(ctx context.Context, p Placement, record *SeedRecord) (*seedJob, error) {
	inv, err := st.openFileFor(ctx, &record.StoredFile, p, cluster.ContentISO)
	return st.newSeedJob(inv, record), err
}

// jobOnStoredSeed returns a job that knows the record, and nothing of the program.
func (st *Store) jobOnStoredSeed(ctx context.Context, record *SeedRecord) (*seedJob, error) {
	inv, err := st.openFile(ctx, &record.StoredFile)
	return st.newSeedJob(inv, record), err
}

func (st *Store) newSeedJob(inv *cluster.Inventory, record *SeedRecord) *seedJob {
	record.Family = cmp.Or(record.Family, SeedFamily(record.Volume))
	record.Outdated = slices.Clone(record.Outdated)
	return &seedJob{
		cluster:       st.cluster,
		store:         st,
		inventory:     inv,
		record:        record,
		markers:       st.newFileMarkers(inv, &record.StoredFile),
		creating:      record.Volume == "",
		recordedSizes: map[fileCopy]int64{},
	}
}

// chooseVersion points the record at the declared seed, or fails and leaves it as it is.
func (j *seedJob) chooseVersion(ctx context.Context, seed Seed) error {
	places, err := placesOf(j.inventory, seed.Placement, cluster.ContentISO, j.record.Copies)
	if err != nil {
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

// isCurrent reports whether a copy is the declared version in a declared place.
func (j *seedJob) isCurrent(at fileCopy) bool {
	return at.Volume == j.record.Volume && slices.Contains(j.places, at.Place)
}

// giveUp forgets an old copy without deleting it, and warns of that. See [seedPlanInput.givesUp].
func (j *seedJob) giveUp(ctx context.Context, old oldSeed) {
	if old.overwritten {
		warnOverwritten(ctx, old.fileCopy)
	} else {
		lifecycle.Warnf(ctx, "%s. Delete it by hand once no VM has it", describeKept(&cluster.KeptError{Volume: old.Volume, Use: old.users[0]}))
	}
	j.givenUp = append(j.givenUp, old.fileCopy)
	j.forgetOutdated(old.fileCopy)
}

func (j *seedJob) forgetOutdated(at fileCopy) {
	j.record.Outdated = slices.DeleteFunc(j.record.Outdated, func(other fileCopy) bool { return other == at })
}

// put uploads the current version to one place.
func (j *seedJob) put(ctx context.Context, place, node string) error {
	if err := j.reserve(ctx, place); err != nil {
		return j.renameIfTaken(ctx, err)
	}
	j.record.Copies[place] = 0
	volid, err := j.store.PutSeed(ctx, node, j.seed.Storage, NameOf(j.record.Volume), j.seed.Seed)
	if err != nil {
		return err
	}
	file, _, err := j.store.findFile(ctx, node, volid)
	j.record.Copies[place] = int64(file.Size)
	return err
}
