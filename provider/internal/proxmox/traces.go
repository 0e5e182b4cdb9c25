package proxmox

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// A killed update stores nothing, and a refresh then brings state level with the program, so that no input
// differs any more. What that update had yet to tidy is known only by the traces that this file reads.

// movesSearched bounds the task logs that are read for a move.
const movesSearched = 8

// recallMoves finds the slots whose former volume is the source of a move of ours that no run has accounted for.
// The node's task log tells whose move it was. A script may share our token, so the program must also want the
// disk where it is. Under a password, which the web interface takes too, it must have only just asked for that.
func (j *job) recallMoves(ctx context.Context) error {
	for slot, before := range j.record.Volumes {
		key := j.vm.Live.slotOf(before)
		if j.moved[slot] || !j.vm.owns(before) || !j.vm.Live.IsDisk(slot) || (key != "" && !isUnused(key)) {
			continue
		}
		if (j.token == "" || key == "") && !j.askedToMove(slot) {
			continue
		}
		var moves []struct{ UPID upid }
		query := params{"vmid": j.vm.VMID, "typefilter": "qmmove", "statusfilter": "ok,warning", "limit": movesSearched}
		if err := j.get(ctx, pathf("/nodes/%s/tasks", j.vm.Node), query, &moves); err != nil {
			return err
		}
		for _, move := range moves { // The newest comes first.
			lines, err := j.taskLog(ctx, move.UPID, 0)
			if err != nil {
				return err
			}
			if log := strings.Join(lines, "\n"); strings.Contains(log, "of drive "+slot+" (") {
				ourLogin := move.UPID.field(7) == j.user && strings.Contains(log, fmt.Sprintf("of drive %s (%s)", slot, before))
				if j.moved[slot] = ourLogin && len(j.declaredPlace(slot)) > 0; ourLogin && !j.moved[slot] {
					j.unclaimed[slot] = before
				}
				break
			}
		}
	}
	return nil
}

// bootWithoutSeed returns the boot setting without the cloud-init seed, or "" if it needs no mending.
// The server appends every CD drive that is written to the order, and taking it out is a write of its own.
func (s *situation) bootWithoutSeed() string {
	c := s.vm.effective()
	slot, order := cloudInitSlot(c, s.spec, s.record), SplitList(c.options("boot")["order"])
	lists := func(c Config) bool { return slices.Contains(SplitList(c.options("boot")["order"]), slot) }
	if len(order) < 2 || order[len(order)-1] != slot || isCloudInitVolume(c.volume(slot)) || lists(s.record.Baseline) ||
		slices.Contains(SplitList(s.spec.value("boot", "order")), slot) {
		return ""
	}
	// Once it is in effect, it is ours only in a VM that we are still putting together.
	if lists(s.vm.Live) && (!s.record.Creating || s.vm.running()) {
		return ""
	}
	c.set(Location{"boot", "order"}, strings.Join(order[:len(order)-1], ";"))
	return c["boot"]
}

// leftUntidy reports whether a refresh has found work that a killed update left. before is the record as it was stored.
func (j *job) leftUntidy(ctx context.Context, before Record) (bool, error) {
	site, err := j.site(ctx)
	if err != nil {
		return false, err
	}
	// Nobody else takes a seed to another node's local storage, and the copy on the old node is still there.
	seedMoved := len(before.SeedPlaces) > 0 && slices.ContainsFunc(j.record.SeedPlaces, func(place string) bool {
		node, storage, _ := strings.Cut(place, "/")
		return !slices.Contains(before.SeedPlaces, place) && !site.storages[node][storage].Shared
	})
	garbage := slices.ContainsFunc(j.record.Garbage, func(volume string) bool { return !isCloudInitVolume(volume) })
	return seedMoved || garbage || len(j.unclaimed) > 0 || j.bootWithoutSeed() != "", nil
}
