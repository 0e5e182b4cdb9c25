package proxmox

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A killed update stores nothing, and a refresh then brings state level with the program, so that no input
// differs any more. What that update had yet to tidy is known only by the traces that this file reads.

// movesSearched bounds the task logs that are read for a move.
const movesSearched = 8

// findMoveSources notes the volumes that have left their slots in a move under our login which no run has accounted for.
// A password is also what the web interface takes, so under one the program must have only just asked for the move.
func (j *job) findMoveSources(ctx context.Context) error {
	for slot, before := range j.record.Volumes {
		if cluster.HasVolume(j.record.ToFree, before) || !j.Guest.Owns(before) || !j.Guest.Live.IsDisk(slot) || j.Guest.Live.DriveOf(before) != "" {
			continue
		}
		if (!j.cluster.API.UsesToken() || j.Guest.Live.SlotOf(before) == "") && !j.AskedToMove(slot) && !j.spec.Holder {
			continue
		}
		if err := j.findMoveSource(ctx, slot, before); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) findMoveSource(ctx context.Context, slot, volume string) error {
	moved, err := j.driver.isSourceOfOurMove(ctx, j.Guest.Node, j.Guest.VMID, slot, volume)
	if moved {
		j.record.Left[volume] = slot
	}
	return err
}

// isSourceOfOurMove asks a node's task log whether the last move of a VM's slot was from this volume, and under our login.
func (q *Driver) isSourceOfOurMove(ctx context.Context, node string, vmid int, slot, volume string) (bool, error) {
	var moves []struct {
		UPID    api.UPID
		EndTime api.Number
	}
	query := api.Params{"vmid": vmid, "typefilter": "qmmove", "statusfilter": "ok,warning", "limit": movesSearched}
	if err := q.cluster.API.Get(ctx, api.Pathf("/nodes/%s/tasks", node), query, &moves); err != nil {
		return false, err
	}
	for _, move := range moves { // The newest comes first.
		log, err := q.cluster.API.TaskLog(ctx, move.UPID, 0)
		if err != nil {
			return false, err
		}
		source := log.MovedFrom(slot)
		if source == "" {
			continue
		}
		if move.UPID.User() != q.cluster.API.Login || source != volume {
			return false, nil
		}
		// The source may have been freed since, and its name given to a new disk.
		listed, err := q.cluster.Volumes(ctx, node, cluster.StorageOf(volume), api.Params{"vmid": cluster.OwnerOf(volume)})
		return !slices.ContainsFunc(listed, func(v cluster.Volume) bool {
			return cluster.SameVolume(v.ID, volume) && v.ChangedAt > int64(move.EndTime)
		}), err
	}
	return false, nil
}

// bootWithoutSeed returns the boot setting without the cloud-init seed, or "" if it needs no mending.
// The server appends every CD drive that is written to the order, and taking it out is a write of its own.
func (s *planInput) bootWithoutSeed() string {
	c := s.Guest.Effective()
	slot, order := cloudInitSlot(c, s.spec, s.record), api.SplitList(c.Options("boot")["order"])
	lists := func(c cluster.Config) bool { return slices.Contains(api.SplitList(c.Options("boot")["order"]), slot) }
	if len(order) < 2 || order[len(order)-1] != slot || cluster.IsCloudInitVolume(c.Volume(slot)) || lists(s.record.Baseline) ||
		slices.Contains(api.SplitList(s.spec.Value("boot", "order")), slot) {
		return ""
	}
	// Once it is in effect, it is ours only in a VM that we are still putting together.
	if lists(s.Guest.Live) && (!s.record.Creating || s.Guest.IsRunning()) {
		return ""
	}
	c.Set(cluster.Location{Key: "boot", Option: "order"}, strings.Join(order[:len(order)-1], ";"))
	return c["boot"]
}

// hasWorkLeft reports whether a refresh has found work that a killed update left. before is the record as it was stored.
func (j *job) hasWorkLeft(ctx context.Context, before Record) (bool, error) {
	inv, err := j.cluster.Inventory(ctx)
	if err != nil {
		return false, err
	}
	// Nobody else takes a seed to another node's local storage, and the copy on the old node is still there.
	seedMoved := len(before.SeedPlaces) > 0 && slices.ContainsFunc(j.record.SeedPlaces, func(place string) bool {
		node, storage, _ := strings.Cut(place, "/")
		return !slices.Contains(before.SeedPlaces, place) && !inv.Storages[node][storage].Shared
	})
	left := slices.Concat(j.record.ToFree, input.SortedKeys(j.record.Left))
	toFree := slices.ContainsFunc(left, func(volume string) bool { return !cluster.IsCloudInitVolume(volume) })
	return seedMoved || toFree || j.bootWithoutSeed() != "", nil
}

// vmTracker keeps the part of a record that only a VM has.
type vmTracker struct{ job *job }

// BeforeNewUUID keeps the UUID that the VM's seeds are named for.
func (t vmTracker) BeforeNewUUID() {
	if record := t.job.record; len(record.SeedPlaces) > 0 {
		record.SeedUUID = new(record.seedUUID())
	}
}

func (t vmTracker) FindMoveSources(ctx context.Context) error { return t.job.findMoveSources(ctx) }

func (t vmTracker) Track() {
	t.job.trackDisks()
	t.job.trackSeed()
}

func (t vmTracker) FileNames() (names []string) {
	record := t.job.record
	for _, place := range record.SeedPlaces {
		node, storage, _ := strings.Cut(place, "/")
		names = append(names, fmt.Sprintf("its seed %s on %s", cluster.FileVolume(storage, cluster.ContentISO, record.seedName()+"*"), node))
	}
	return names
}

// trackDisks notes the declared Disks that are in their slots, also if a killed run attached them.
func (s *planInput) trackDisks() {
	volumes := s.Guest.Volumes()
	for slot, device := range s.spec.Devices {
		if device.DiskID != "" && cluster.OwnerOf(volumes[slot]) == holderVMID(device.DiskID) && s.record.Disks[slot] == "" {
			s.record.Disks[slot] = device.DiskID
		}
	}
}
