package files

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPlanRemoval(t *testing.T) {
	const (
		file         = debianVolume + " on pve1"
		marker       = "local:iso/virt-pending-x.iso"
		deleteFile   = "delete " + file
		deleteMarker = "delete " + marker + " on pve1"
		leave        = "leave " + file + " alone"
		stop         = "stop any download of " + file + ", and delete what it has left"
	)
	ownShare := (&ImageRecord{StoredFile: StoredFile{Claimant: "us"}}).shareMarker(debianVolume)
	otherShare := (&ImageRecord{StoredFile: StoredFile{Claimant: "them"}}).shareMarker(debianVolume)
	makerGone := makerGoneMarker(debianVolume)
	deleteOwnShare := "delete " + ownShare + " on pve1"
	unfinished := func(in *removalPlanInput) {
		in.record.Copies["pve1"] = 0
		in.record.Marker = marker
		in.dependsOnMarker = true
	}
	for name, test := range map[string]struct {
		// listed has the files on the storage. The record has a finished copy of their size.
		listed []string
		change func(*removalPlanInput)
		steps  []string
	}{
		"our file is deleted, and no other": {listed: []string{debianVolume, "local:iso/other.iso"}, steps: []string{deleteFile}},
		"a file that is gone needs nothing": {},
		"a file of another size stays": {
			listed: []string{debianVolume},
			change: func(in *removalPlanInput) { in.record.Copies["pve1"] = 99 },
			steps:  []string{"keep " + file + ", which has been overwritten"},
		},
		"a file that a replacement has claimed stays": {
			listed: []string{debianVolume},
			change: func(in *removalPlanInput) { in.claimedByOther = true },
			steps:  []string{leave},
		},
		"an unfinished file goes before its marker":           {listed: []string{debianVolume, marker}, change: unfinished, steps: []string{stop, deleteMarker}},
		"a download is stopped before its file appears":       {listed: []string{marker}, change: unfinished, steps: []string{stop, deleteMarker}},
		"an unfinished file without our marker stays":         {listed: []string{debianVolume}, change: unfinished, steps: []string{leave}},
		"an unfinished file that left no trace needs nothing": {change: unfinished},
		"a file with another run's marker too stays": {
			listed: []string{debianVolume, marker},
			change: func(in *removalPlanInput) {
				unfinished(in)
				in.contested = true
			},
			steps: []string{leave, deleteMarker},
		},
		"a node that has left the cluster is not asked": {change: func(in *removalPlanInput) {
			in.record.Copies["pve1"] = 0
			in.listed = listing{}
		}},
		"the maker leaves its file to a sharer": {
			listed: []string{debianVolume, otherShare},
			steps:  []string{"leave " + file + " to the Images that share it"},
		},
		"a sharer leaves the file to its maker": {listed: []string{debianVolume, ownShare}, steps: []string{leave, deleteOwnShare}},
		"a sharer whose marker is gone is still not the maker": {
			listed: []string{debianVolume},
			change: func(in *removalPlanInput) { in.record.Shared = []string{"pve1"} },
			steps:  []string{leave},
		},
		"a sharer leaves the file to another": {
			listed: []string{debianVolume, ownShare, otherShare, makerGone},
			steps:  []string{leave, deleteOwnShare},
		},
		"the last sharer deletes the file and the markers": {
			listed: []string{debianVolume, ownShare, makerGone},
			steps:  []string{deleteFile, deleteOwnShare, "delete " + makerGone + " on pve1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := removalPlanInput{
				record: ImageRecord{StoredFile: StoredFile{Claimant: "us", Volume: debianVolume, Copies: map[string]int64{"pve1": 100}}},
				place:  "pve1",
				listed: listing{node: "pve1", sizes: map[string]int64{}},
			}
			for _, volid := range test.listed {
				in.listed.sizes[volid] = 100
			}
			in.existing = in.listed.fileNamed("debian")
			if test.change != nil {
				test.change(&in)
			}
			assert.Equal(t, test.steps, planRemoval(in).Texts())
		})
	}
}
