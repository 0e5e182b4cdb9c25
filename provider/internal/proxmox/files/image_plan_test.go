package files

import (
	"errors"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

const (
	debianURL    = "https://images.example/debian.iso"
	debianVolume = "local:iso/debian.iso"
)

// newImageInput is a new Image on pve1, which that node downloads.
func newImageInput() imagePlanInput {
	source, _ := url.Parse(debianURL)
	return imagePlanInput{
		image:            Image{Placement: Placement{Storage: "local", Nodes: []string{"pve1"}, NodesPath: "nodes"}, URL: source},
		record:           ImageRecord{StoredFile: StoredFile{Volume: debianVolume, Copies: map[string]int64{}}},
		places:           []string{"pve1"},
		nodesWithStorage: []string{"pve1", "pve2"},
		missing:          []missingCopy{{place: "pve1", node: "pve1", storage: cluster.Storage{Name: "local", Total: 3 << 30, Used: 2 << 30}}},
	}
}

func TestPlanImage(t *testing.T) {
	const (
		download = "download " + debianURL + " to storage local on pve1"
		upload   = "upload /tmp/debian.iso to storage local on pve1"
	)
	finished := func(in *imagePlanInput) {
		in.missing = nil
		in.record.Copies["pve1"] = 100
	}
	fromFile := func(in *imagePlanInput) {
		in.image.URL = nil
		in.image.File = "/tmp/debian.iso"
		in.image.FileHash = "hash"
		in.uploads = true
	}
	staged := func(in *imagePlanInput, size input.Size) {
		fromFile(in)
		in.staged = true
		in.stagedSize = size
	}
	for name, test := range map[string]struct {
		change       func(*imagePlanInput)
		steps, notes []string
		// problem is how the only problem begins.
		problem string
	}{
		"a node downloads a new image":   {change: func(*imagePlanInput) {}, steps: []string{download}},
		"a finished image needs nothing": {change: finished},
		"a secret source is not named": {
			change: func(in *imagePlanInput) { in.image.SecretSource = true },
			steps:  []string{"download the image to storage local on pve1"},
		},
		"a file is checked before its upload": {change: fromFile, steps: []string{"check /tmp/debian.iso", upload}},
		"a URL that no node can unpack is fetched here": {
			change: func(in *imagePlanInput) { in.uploads = true },
			steps: []string{
				"download and unpack " + debianURL + " on this machine, since a node cannot unpack it",
				"upload " + debianURL + " to storage local on pve1",
			},
		},
		"an image is staged once": {change: func(in *imagePlanInput) { staged(in, 1<<30) }, steps: []string{upload}},
		"nothing is staged if no copy is missing": {change: func(in *imagePlanInput) {
			fromFile(in)
			finished(in)
		}},
		"copies are made before others are deleted, and the marker goes last": {
			change: func(in *imagePlanInput) {
				in.record.Copies["pve2"] = 100
				in.record.Marker = "local:iso/virt-pending-x.iso"
			},
			steps: []string{download, "delete " + debianVolume + " on pve2", "remove the marker of an unfinished image"},
		},
		"a copy that a VM has is not tried again": {change: func(in *imagePlanInput) {
			finished(in)
			in.record.Copies["pve2"] = 100
			in.keptInUse = map[string]bool{"pve2": true}
		}},
		"an offline node is mentioned if all nodes are meant": {
			change: func(in *imagePlanInput) { in.image.Nodes = nil },
			steps:  []string{download},
			notes:  []string{"node pve2 is offline and gets no copy. To add one later, list the nodes in nodes"},
		},
		"a shared storage misses no node": {
			change: func(in *imagePlanInput) {
				in.image.Nodes = nil
				in.places = []string{everyNode}
				in.missing[0].place = everyNode
			},
			steps: []string{download},
		},
		"an imported image cannot be copied": {
			change:  func(in *imagePlanInput) { in.image.URL = nil },
			problem: "url: is needed to put the image on storage local",
		},
		"a default name is taken on an added node": {
			change: func(in *imagePlanInput) {
				in.missing[0].existing = debianVolume
				in.missing[0].nameTaken = true
			},
			steps:   []string{download},
			problem: "nodes: " + debianVolume + " on pve1 exists already, and this resource did not put it there. Give this Image a file of its own",
		},
		"a chosen name is taken": {
			change: func(in *imagePlanInput) {
				in.record.Named = true
				in.missing[0].existing = debianVolume
				in.missing[0].nameTaken = true
			},
			steps:   []string{download},
			problem: "fileName: " + debianVolume + " on pve1 exists already, and this resource did not put it there. Choose another fileName",
		},
		"a VM has the file that is to be replaced": {
			change: func(in *imagePlanInput) {
				in.record.Named = true
				in.missing[0].inUse = &cluster.KeptError{Volume: debianVolume, Use: cluster.Use{User: &cluster.Guest{}, How: "VM 100"}}
			},
			steps:   []string{download},
			problem: "fileName: " + debianVolume + " is not deleted, because it is in use by VM 100. So a new image cannot have its name",
		},
		"the URL of a replacement is dead": {
			change:  func(in *imagePlanInput) { in.missing[0].deadURL = errors.New("404") },
			steps:   []string{download},
			problem: "url: node pve1 cannot fetch " + debianURL + ", so the file that it replaces stays. Check the URL: 404",
		},
		"the storage is too full": {
			change:  func(in *imagePlanInput) { staged(in, 2<<30) },
			steps:   []string{upload},
			problem: "storage: the image takes 2",
		},
		"a file that is there already needs no room": {
			change: func(in *imagePlanInput) {
				staged(in, 2<<30)
				in.missing[0].existing = debianVolume
			},
			steps: []string{upload},
		},
		"a storage without figures has room": {
			change: func(in *imagePlanInput) {
				staged(in, 2<<30)
				in.missing[0].storage = cluster.Storage{Name: "local"}
			},
			steps: []string{upload},
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := newImageInput()
			test.change(&in)
			plan := planImage(in)
			assert.Equal(t, test.steps, plan.Texts())
			assert.Equal(t, test.notes, plan.Notes)
			if test.problem == "" {
				assert.Empty(t, plan.Problems)
				return
			}
			assert.Len(t, plan.Problems, 1)
			assert.ErrorContains(t, plan.Problems, test.problem)
		})
	}
}

func TestAPreviewLeavesOutTheCheckOfAFileAndTheMarkers(t *testing.T) {
	in := newImageInput()
	in.image = Image{Placement: in.image.Placement, File: "/tmp/debian.iso", FileHash: "hash"}
	in.uploads = true
	in.record.Marker = "local:iso/virt-pending-x.iso"
	var said []string
	ctx := lifecycle.WithReporter(t.Context(), func(_ lifecycle.Level, message string) { said = append(said, message) })
	plan := planImage(in)
	plan.Announce(ctx)
	assert.Equal(t, []string{"upload /tmp/debian.iso to storage local on pve1"}, said)
}
