package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// StandaloneSeed is a CloudInit resource as a program declares it.
type StandaloneSeed struct {
	FilePlacement
	// Owner is the resource's URN.
	Owner string
	// Seed has no instance id if the program leaves that to us.
	Seed cloudinit.Seed
}

// StandaloneSeedRecord is what state remembers about a CloudInit resource.
type StandaloneSeedRecord struct {
	StoredFile
	// Family starts the name of every version of the seed, so that one which a killed run left can be found.
	Family string `json:"family,omitempty"`
	// InstanceID is empty after an import, until the content is first written.
	InstanceID string `json:"instanceId,omitempty"`
	// Outdated lists the earlier versions that have not been deleted yet.
	Outdated []fileCopy `json:"outdated,omitempty"`
}

// Exists reports whether any version of the seed may be on a storage.
func (r *StandaloneSeedRecord) Exists() bool { return len(r.Copies)+len(r.Outdated) > 0 }

var standaloneSeedName = regexp.MustCompile(`:iso/(virt-cloudinit-[0-9a-f]{16}-)[0-9a-f]{16}\.iso$`)

// seedFamily returns the part of a standalone seed's name that its versions share, or "".
func seedFamily(volid string) string {
	if match := standaloneSeedName.FindStringSubmatch(volid); match != nil {
		return match[1]
	}
	return ""
}

// PreviewStandaloneSeed checks a seed, says what [Cluster.ApplyStandaloneSeed] would do, and returns its volume id.
func (c *Cluster) PreviewStandaloneSeed(ctx context.Context, seed StandaloneSeed, record StandaloneSeedRecord) (string, error) {
	job, err := c.newSeedJob(ctx, &record)
	if err == nil {
		err = job.aim(seed)
	}
	if err != nil {
		return "", err
	}
	plan, err := job.plan(ctx)
	plan.Announce(ctx)
	return record.Volume, err
}

// ApplyStandaloneSeed uploads the seed, puts it in the drives that hold an earlier version,
// and only then deletes that. However it ends, record lists every file that may exist.
func (c *Cluster) ApplyStandaloneSeed(ctx context.Context, seed StandaloneSeed, record *StandaloneSeedRecord) error {
	job, err := c.newSeedJob(ctx, record)
	if err == nil {
		err = job.aim(seed)
	}
	if err != nil {
		return err
	}
	err = lifecycle.Converge(ctx, job, job.plan)
	for _, reason := range job.kept {
		lifecycle.Warnf(ctx, "%v. A later update or the destroy of this resource deletes it", reason)
	}
	record.Unfinished = err != nil
	c.ClaimFile(record.StoredFile)
	return err
}

// DeleteStandaloneSeed ejects every version of the seed from the VMs that still have it, and deletes it.
func (c *Cluster) DeleteStandaloneSeed(ctx context.Context, record StandaloneSeedRecord) error {
	job, err := c.newSeedJob(ctx, &record)
	if err != nil {
		return err
	}
	c.awaitUploadsOf(ctx, record.StoredFile)
	job.outdate("")
	if err := lifecycle.Converge(ctx, job, job.plan); err != nil {
		return err
	}
	return errors.Join(job.kept...)
}

// ReleaseSeed deletes a standalone seed that a VM has just exchanged for a later version, if no
// other VM has it. A seed that moves to another node must leave that to the VM. It only warns.
func (c *Cluster) ReleaseSeed(ctx context.Context, node, old, current string) {
	if family := seedFamily(old); family == "" || family != seedFamily(current) || old == current {
		return
	}
	job, err := c.newSeedJob(ctx, &StandaloneSeedRecord{})
	if err == nil {
		at := fileCopy{old, node}
		if job.site.sharesFiles(storageOf(old)) {
			at.Place = everyNode
		}
		var drives []seedDrive
		if drives, err = job.drivesWith(ctx, at); err == nil && len(drives) == 0 {
			err = c.DeleteFile(ctx, node, old)
		}
	}
	if err != nil {
		lifecycle.Warnf(ctx, "the earlier seed %s on %s stays until its CloudInit resource is next updated: %v", old, node, err)
	}
}

// standaloneSeedJob is one operation on a CloudInit resource.
type standaloneSeedJob struct {
	*Cluster
	site   *site
	record *StandaloneSeedRecord
	seed   StandaloneSeed
	// places is where the seed belongs. It is empty in a delete.
	places []string
	// searched holds a copy from every shelf on which a version may lie.
	searched []fileCopy
	// kept says why versions remain, as of the last plan.
	kept []error

	started time.Time
	// changed holds when we last wrote to a VM.
	changed map[int]time.Time
}

func (c *Cluster) newSeedJob(ctx context.Context, record *StandaloneSeedRecord) (*standaloneSeedJob, error) {
	site, err := c.openFile(ctx, &record.StoredFile)
	record.Family = cmp.Or(record.Family, seedFamily(record.Volume))
	record.Outdated = slices.Clone(record.Outdated)
	return &standaloneSeedJob{Cluster: c, site: site, record: record, started: time.Now(), changed: map[int]time.Time{}}, err
}

// aim points the record at the declared seed, or fails and leaves it as it is.
func (j *standaloneSeedJob) aim(seed StandaloneSeed) error {
	var problems lifecycle.Problems
	places := j.site.filePlaces(seed.FilePlacement, contentISO, j.record.Copies, &problems)
	if err := problems.Err(); err != nil {
		return err
	}
	content := seed.Seed
	if j.record.Named && content.UserData+content.VendorData+content.NetworkConfig+content.Hostname+content.InstanceID == "" {
		// An import cannot read a seed, and nothing is no reason to blank it.
		if seed.Storage != storageOf(j.record.Volume) || slices.ContainsFunc(places, func(p string) bool { return j.record.Copies[p] == 0 }) {
			return lifecycle.Problems{{Path: "userData", Reason: "is needed to move an imported seed, whose content cannot be read"}}
		}
		j.seed, j.places = seed, places
		j.outdate(j.record.Volume)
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
	j.seed, j.places = seed, places
	j.outdate(fileVolume(seed.Storage, contentISO, j.record.Family+lifecycle.Hash(version...)+".iso"))
	return nil
}

// outdate makes volid the current version, and lists every other copy as outdated.
func (j *standaloneSeedJob) outdate(volid string) {
	r := j.record
	current := func(at fileCopy) bool { return at.Volume == volid && slices.Contains(j.places, at.Place) }
	for _, place := range lifecycle.Slots(r.Copies) {
		if at := (fileCopy{r.Volume, place}); !current(at) {
			r.Outdated = append(r.Outdated, at)
			delete(r.Copies, place)
		}
	}
	r.Volume, r.Outdated = volid, slices.DeleteFunc(r.Outdated, current)
	j.searched = slices.Clone(r.Outdated)
	for _, place := range j.places {
		j.searched = append(j.searched, fileCopy{volid, place})
	}
}

func (j *standaloneSeedJob) plan(ctx context.Context) (plan lifecycle.Plan[*standaloneSeedJob], err error) {
	j.kept = nil
	for _, place := range j.places {
		if j.record.Copies[place] == 0 {
			node, err := j.site.fileNode(j.seed.Storage, place, j.seed.Nodes)
			if err != nil {
				return plan, err
			}
			plan.Add(putStandaloneSeed{j.seed.Storage, place, node})
		}
	}
	var asked []fileCopy
	for _, at := range j.searched {
		if shelfID := (fileCopy{storageOf(at.Volume), at.Place}); !slices.Contains(asked, shelfID) {
			asked = append(asked, shelfID)
			if err := j.planShelf(ctx, &plan, at); err != nil {
				return plan, err
			}
		}
	}
	return plan, nil
}

// planShelf plans the end of every version on one shelf but the current.
func (j *standaloneSeedJob) planShelf(ctx context.Context, plan *lifecycle.Plan[*standaloneSeedJob], beside fileCopy) error {
	here := func(at fileCopy) bool {
		return at.Place == beside.Place && storageOf(at.Volume) == storageOf(beside.Volume)
	}
	s, err := j.shelfOf(ctx, j.site, beside, j.seed.Nodes...)
	if outOfReach(err) {
		for _, at := range j.record.Outdated {
			if here(at) {
				j.kept = append(j.kept, fmt.Errorf("%s is left: %w", at, err))
			}
		}
		return nil
	} else if err != nil {
		return err
	}
	j.record.Outdated = slices.DeleteFunc(j.record.Outdated, func(at fileCopy) bool { return here(at) && !s.has(at.Volume) })
	for _, volid := range lifecycle.Slots(s.sizes) {
		at := fileCopy{volid, beside.Place}
		recorded := slices.Contains(j.record.Outdated, at)
		related := j.record.Family != "" && seedFamily(volid) == j.record.Family
		current := volid == j.record.Volume && slices.Contains(j.places, at.Place)
		if (recorded || related) && !current && !j.claimedByOther(j.record.Holder, volid, at.Place) {
			if err := j.planRetirement(ctx, plan, at, s.node, recorded); err != nil {
				return err
			}
		}
	}
	return nil
}

// planRetirement takes an outdated version out of its drives, then deletes it. One that
// state does not list is only deleted, and only if no VM has it: the name alone is less proof.
func (j *standaloneSeedJob) planRetirement(ctx context.Context, plan *lifecycle.Plan[*standaloneSeedJob], at fileCopy, node string, recorded bool) error {
	drives, err := j.drivesWith(ctx, at)
	switch {
	case outOfReach(err) && len(j.places) == 0:
		// One node that is down must not keep every stack from being destroyed.
	case outOfReach(err):
		j.kept = append(j.kept, fmt.Errorf("%s is left, because a VM may still have it: %w", at, err))
		return nil
	case err != nil:
		return err
	}
	if !recorded && len(drives) > 0 {
		return nil
	}
	var holders []string
	for _, drive := range drives {
		reaches := slices.Contains(j.places, drive.node) ||
			slices.Contains(j.places, everyNode) && slices.Contains(j.site.nodesWith(j.seed.Storage), drive.node)
		if drive.leaving || !reaches && len(j.places) > 0 {
			holders = append(holders, fmt.Sprintf("VM %d", drive.vmid))
		} else {
			plan.Add(changeSeedDrive{drive, j.record.Volume})
		}
	}
	if len(holders) > 0 && len(j.places) > 0 {
		j.kept = append(j.kept, fmt.Errorf("%s stays for as long as %s has it", at, strings.Join(holders, ", ")))
		return nil
	}
	plan.Add(deleteStandaloneSeed{at, node})
	return nil
}

type putStandaloneSeed struct{ storage, place, node string }

func (s putStandaloneSeed) String() string {
	return fmt.Sprintf("upload the seed to storage %s on %s", s.storage, s.node)
}

func (s putStandaloneSeed) Apply(ctx context.Context, j *standaloneSeedJob) error {
	j.record.Copies[s.place] = 0
	volid, err := j.PutSeed(ctx, s.node, s.storage, FileNameOf(j.record.Volume), j.seed.Seed)
	if err != nil {
		return err
	}
	file, _, err := j.findFile(ctx, s.node, volid)
	j.record.Copies[s.place] = int64(file.Size)
	return err
}

type deleteStandaloneSeed struct {
	fileCopy
	node string
}

func (s deleteStandaloneSeed) String() string { return "delete the seed " + s.fileCopy.String() }

func (s deleteStandaloneSeed) Apply(ctx context.Context, j *standaloneSeedJob) error {
	return j.DeleteFile(ctx, s.node, s.Volume)
}
