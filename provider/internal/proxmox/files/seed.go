package files

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Seed is a CloudInit resource as a program declares it.
type Seed struct {
	Placement
	// Owner is the resource's URN.
	Owner string
	// Seed is the content. Its instance id is empty if the program declares none.
	Seed cloudinit.Seed
}

// declaresContent reports whether the program sets any part of the seed.
func (s Seed) declaresContent() bool {
	content := s.Seed
	return content.UserData+content.VendorData+content.NetworkConfig+content.Hostname+content.InstanceID != ""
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

// isImported reports whether the current version is still the file that was imported. No other seed has a name that the user chose.
func (r *SeedRecord) isImported() bool { return r.Named }

// Exists reports whether any version of the seed may be on a storage.
func (r *SeedRecord) Exists() bool { return len(r.Copies)+len(r.Outdated) > 0 }

// PreviewSeed checks a seed and says what [Store.ApplySeed] would do. It returns the
// volume id, or "" if that will depend on a claimant which has not been chosen yet.
func (st *Store) PreviewSeed(ctx context.Context, seed Seed, record SeedRecord) (string, error) {
	job, err := st.jobOnDeclaredSeed(ctx, seed.Placement, &record)
	if err != nil {
		return "", err
	}
	if err := job.chooseVersion(ctx, seed); err != nil {
		return "", err
	}
	plan, err := job.nextPlan(ctx)
	plan.Announce(ctx)
	if job.creating && job.hasOwnName(record.Volume) {
		return "", err
	}
	return record.Volume, err
}

// ApplySeed uploads the seed, puts it in the drives that hold an earlier version,
// and only then deletes that. Even if it fails, record then lists every file that may exist.
func (st *Store) ApplySeed(ctx context.Context, seed Seed, record *SeedRecord) error {
	job, err := st.jobOnDeclaredSeed(ctx, seed.Placement, record)
	if err != nil {
		return err
	}
	st.awaitUploadsOf(ctx, record.StoredFile)
	if err := job.markers.abandon(ctx); err != nil {
		return err
	}
	if err := job.chooseVersion(ctx, seed); err != nil {
		return err
	}
	err = lifecycle.Converge(ctx, job, job.nextPlan)
	for _, reason := range job.kept {
		lifecycle.Warnf(ctx, "%s. A later update or the destroy of this resource deletes it", describeKept(reason))
	}
	record.Unfinished = err != nil
	st.ClaimSeed(*record)
	return err
}

// RefreshSeed is [Store.RefreshFile] for a seed. If a killed update has replaced a copy with
// a later version, the record lists that version as outdated, so that the resource stays in state.
func (st *Store) RefreshSeed(ctx context.Context, record *SeedRecord) error {
	job, err := st.jobOnStoredSeed(ctx, record)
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
		for _, volid := range listed.volumes() {
			at := fileCopy{volid, place}
			if volid != record.Volume && job.hasOwnName(volid) && !slices.Contains(record.Outdated, at) {
				record.Outdated = append(record.Outdated, at)
			}
		}
	}
	return nil
}

// DeleteSeed deletes every version of the seed that no VM has in a drive.
func (st *Store) DeleteSeed(ctx context.Context, record SeedRecord) error {
	job, err := st.jobOnStoredSeed(ctx, &record)
	if err != nil {
		return err
	}
	st.awaitUploadsOf(ctx, record.StoredFile)
	if err := job.markers.abandon(ctx); err != nil {
		return fmt.Errorf("%s is left: %w", record.Volume, err)
	}
	job.deleting = true
	job.makeCurrent("") // No version is current, so all are outdated.
	if err := lifecycle.Converge(ctx, job, job.nextPlan); err != nil {
		return err
	}
	return errors.Join(job.kept...)
}

// ReleaseSeed deletes an outdated standalone seed that a VM has just swapped for the current one, unless another VM
// has it. When a seed moves to another node, its own update cannot do that: the VM follows only afterwards.
// A failure is only a warning.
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
