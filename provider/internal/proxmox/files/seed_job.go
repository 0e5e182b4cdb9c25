package files

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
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
	// creating is set if state has no version yet.
	creating bool
	// deleting is set if the resource is being deleted.
	deleting bool
	// renamed is set once another run has taken a name from this one.
	renamed bool
	// places is where the current version belongs.
	places []string
	// searched lists the outdated copies and the current ones. Old versions are looked for beside each.
	searched []fileCopy
	// kept says why old versions remain, as of the last plan.
	kept []error
	// recordedSizes has the size that state had for each copy that this job has made outdated.
	recordedSizes map[fileCopy]int64
	// givenUp lists the outdated copies that this resource has forgotten without deleting them.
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

// chooseVersion names the declared seed, and makes that the record's current version.
func (j *seedJob) chooseVersion(ctx context.Context, seed Seed) error {
	places, err := placesOf(j.inventory, seed.Placement, cluster.ContentISO, j.record.Copies)
	if err != nil {
		return err
	}
	j.seed = seed
	j.places = places
	if j.record.isImported() && !seed.declaresContent() {
		return j.keepImported()
	}

	j.record.Named = false
	j.record.Family = cmp.Or(j.record.Family, "virt-cloudinit-"+lifecycle.Hash(seed.Owner)+"-")
	j.record.InstanceID = cmp.Or(seed.Seed.InstanceID, j.record.InstanceID, "virt-"+lifecycle.Hash(seed.Owner))
	j.seed.Seed.InstanceID = j.record.InstanceID
	// The nodes count towards the digest, so a seed that moves gets a new name.
	// A VM that moves with it can then tell that the copy which it leaves is outdated.
	version := []string{j.seed.Seed.Digest()}
	if !slices.Contains(places, everyNode) {
		version = append(version, seed.Nodes...)
	}
	j.digest = lifecycle.Hash(version...)
	j.markers.declare(seed.Owner, seed.Nodes, j.digest)
	volid, err := j.chooseVolume(ctx)
	if err != nil {
		return err
	}
	j.makeCurrent(volid)
	return nil
}

// keepImported keeps an imported file as the current version. An import cannot read a seed's
// content, so a program that declares none does not ask for an empty seed. Nor can the file be copied.
func (j *seedJob) keepImported() error {
	needsCopy := slices.ContainsFunc(j.places, func(place string) bool { return !j.record.isFinishedAt(place) })
	if needsCopy || j.seed.Storage != cluster.StorageOf(j.record.Volume) {
		return input.Problems{{Path: "userData", Reason: "is needed to move an imported seed, whose content cannot be read"}}
	}
	j.makeCurrent(j.record.Volume)
	return nil
}

// makeCurrent makes volid the current version, and lists every other copy as outdated.
func (j *seedJob) makeCurrent(volid string) {
	r := j.record
	previous := r.Volume
	r.Volume = volid
	for _, place := range input.SortedKeys(r.Copies) {
		at := fileCopy{previous, place}
		if j.isCurrent(at) {
			continue
		}
		r.Outdated = append(r.Outdated, at)
		j.recordedSizes[at] = r.Copies[place]
		delete(r.Copies, place)
	}
	r.Outdated = slices.DeleteFunc(r.Outdated, j.isCurrent)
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
	volid := j.record.Volume
	_, err := j.store.PutSeed(ctx, node, j.seed.Storage, NameOf(j.record.Volume), j.seed.Seed)
	if err != nil {
		return err
	}
	file, _, err := j.store.findFile(ctx, node, volid)
	j.record.Copies[place] = int64(file.Size)
	return err
}

// seedDrive is a CD drive with a seed in it.
type seedDrive struct {
	vm   *cluster.Guest
	slot string
}

// insert puts another ISO in the drive, and keeps the drive's options. A running VM sees the change at once.
func (d seedDrive) insert(ctx context.Context, c *cluster.Cluster, volid string) error {
	release, err := c.InFlight.TakeGuest(ctx, d.vm.VMID)
	if err != nil {
		return err
	}
	defer release()
	config := d.vm.Effective()
	options := slices.DeleteFunc(strings.Split(config[d.slot], ","), func(option string) bool {
		return strings.HasSuffix(option, config.Volume(d.slot)) || strings.HasPrefix(option, "size=")
	})
	value := strings.Join(append([]string{volid}, options...), ",")
	err = d.configure(ctx, c, api.Params{d.slot: value, "digest": d.vm.Digest})
	if err == nil || ctx.Err() != nil || lifecycle.ClassOf(err) == lifecycle.Uncertain {
		d.restoreBootOrder(ctx, c)
	}
	if api.IsNotOnNode(err) {
		return lifecycle.Classify(lifecycle.Unavailable, err) // The VM has migrated, and the next inspection finds it.
	}
	return err
}

func (d seedDrive) configure(ctx context.Context, c *cluster.Cluster, p api.Params) error {
	return c.API.Run(ctx, http.MethodPost, d.vm.Path("/config"), p, api.Watch{})
}

// restoreBootOrder takes the drive out of the boot order again, since the server appends every CD drive that is changed.
// That needs a request of its own, because the server handles the keys of one request in any order.
func (d seedDrive) restoreBootOrder(ctx context.Context, c *cluster.Cluster) {
	boot := d.vm.Effective()["boot"]
	_, order, ordered := strings.Cut(boot, "order=")
	if !ordered || slices.Contains(api.SplitList(order), d.slot) {
		return
	}
	cleanup, cancel := lifecycle.Cleanup(ctx)
	defer cancel()
	restore := func(ctx context.Context) error { return d.configure(ctx, c, api.Params{"boot": boot}) }
	if err := lifecycle.Retry(cleanup, lifecycle.Attempt{Repeatable: true, Do: restore}); err != nil {
		lifecycle.Warnf(ctx, "Proxmox may have added %s to the end of the boot order of VM %d, and it could not be taken out: %v", d.slot, d.vm.VMID, err)
	}
}
