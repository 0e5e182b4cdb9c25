package files

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

func TestPlanSeed(t *testing.T) {
	const (
		oldVolume = "local:iso/old.iso"
		oldDrive  = oldVolume + ",media=cdrom"
		swap      = "swap the seed in ide2 of VM 100"
		remove    = "delete the seed " + oldVolume + " on pve1"
		stays     = oldVolume + " on pve1 stays for as long as VM 100 has it"
	)
	at := fileCopy{oldVolume, "pve1"}
	seen := func(old oldSeed) []seedListing {
		old.fileCopy = at
		return []seedListing{{old: []oldSeed{old}}}
	}
	usedBy := func(node string, live, pending cluster.Config) []seedListing {
		vm := &cluster.Guest{Kind: cluster.QEMU, VMID: 100, Node: node, Live: live, Pending: pending}
		return seen(oldSeed{users: []cluster.Use{{User: vm}}})
	}
	inDrive := cluster.Config{"ide2": oldDrive, "ide3": debianVolume + ",media=cdrom"}
	for name, test := range map[string]struct {
		in          seedPlanInput
		steps, kept []string
	}{
		"a finished seed needs nothing": {},
		"the new version is finished before the old one is touched": {
			in: seedPlanInput{
				missing:   []seedTarget{{"pve2", "pve2"}, {"pve1", "pve1"}},
				hasMarker: true,
				listings:  usedBy("pve1", inDrive, nil),
			},
			steps: []string{
				"upload the seed to storage local on pve2", "upload the seed to storage local on pve1",
				"remove the marker of an unfinished seed", swap, remove,
			},
		},
		"an unused version is deleted":       {in: seedPlanInput{listings: seen(oldSeed{})}, steps: []string{remove}},
		"an overwritten version is given up": {in: seedPlanInput{listings: seen(oldSeed{overwritten: true})}},
		"a VM that cannot reach the new version keeps the old": {
			in:   seedPlanInput{listings: usedBy("pve3", inDrive, nil)},
			kept: []string{stays},
		},
		"a snapshot keeps the old version": {
			in:   seedPlanInput{listings: usedBy("pve1", cluster.Config{}, nil)},
			kept: []string{stays},
		},
		"a drive whose removal is pending keeps the old version": {
			in:   seedPlanInput{listings: usedBy("pve1", inDrive, cluster.Config{"ide2": ""})},
			kept: []string{stays},
		},
		"a drive that is only pending is swapped": {
			in:    seedPlanInput{listings: usedBy("pve1", cluster.Config{}, cluster.Config{"ide2": oldDrive})},
			steps: []string{swap, remove},
		},
		"a node that does not answer keeps the old version": {
			in:   seedPlanInput{listings: seen(oldSeed{unasked: []string{"pve3"}})},
			kept: []string{(&cluster.KeptError{Volume: oldVolume, Use: cluster.Use{Unasked: []string{"pve3"}}}).Error()},
		},
		"a storage that is out of reach keeps its versions": {
			in:   seedPlanInput{listings: []seedListing{{unreachable: errors.New("down"), unchecked: []fileCopy{at}}}},
			kept: []string{oldVolume + " on pve1 is left: down"},
		},
		"a delete deletes an unused version":        {in: seedPlanInput{deleting: true, listings: seen(oldSeed{})}, steps: []string{remove}},
		"a delete gives up a version that a VM has": {in: seedPlanInput{deleting: true, listings: usedBy("pve3", inDrive, nil)}},
	} {
		t.Run(name, func(t *testing.T) {
			in := test.in
			in.storage = "local"
			in.volume = "local:iso/new.iso"
			in.nodes = []string{"pve1", "pve2"}
			assert.Equal(t, test.steps, planSeed(in).Texts())
			var kept []string
			for _, reason := range in.kept() {
				kept = append(kept, reason.Error())
			}
			assert.Equal(t, test.kept, kept)
		})
	}
}
