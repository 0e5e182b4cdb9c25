package opennebula

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

func TestThePlanOfANewImage(t *testing.T) {
	const url = "https://files.test/a.qcow2"
	unfinished := func(path string) *element {
		return imageNamed(30, "base", "TYPE", "0", "PATH", path, "TEMPLATE/"+markCreating, "resource")
	}
	for name, c := range map[string]struct {
		images  []*element
		steps   []string
		problem string
	}{
		"from nothing":                 {steps: []string{"create the image"}},
		"an unfinished one is resumed": {images: []*element{unfinished(url)}, steps: []string{"carry on with image 30, which an earlier run left unfinished"}},
		"one from another url is deleted": {
			images: []*element{unfinished("https://files.test/b.qcow2")},
			steps:  []string{"delete image 30, which an earlier run left unfinished", "create the image"},
		},
		"its name is taken": {images: []*element{imageNamed(30, "base")}, problem: `is named "base" already`},
		"its name is about to be free": {
			images: []*element{imageNamed(30, "base", "STATE", strconv.Itoa(imageDelete))}, steps: []string{"wait for image 30", "create the image"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			spec := ImageSpec{Name: "base", Datastore: "default", URL: url, Type: "OS", Marker: "resource"}
			assertPlan(t, planImage(imageFacts{catalog: catalogWith(c.images...), spec: spec, id: none}, false), c.steps, c.problem)
		})
	}
}

// diskFacts describes Disk 30, of 1G, whose data is in current.
func diskFacts(spec ImageSpec, current *element, others ...*element) imageFacts {
	return imageFacts{
		catalog: catalogWith(append(others, current)...), spec: spec, id: 30, current: current, copied: none,
		record: ImageRecord{Image: 30, Size: input.GiB, Name: "data"},
	}
}

func TestThePlanOfADisk(t *testing.T) {
	disk := func(pairs ...string) *element { return imageNamed(30, "data", pairs...) }
	theCopy := imageNamed(31, "pulumi-virt-moving-30", "DATASTORE_ID", "2")
	committed := imageNamed(31, "pulumi-virt-moving-30", "DATASTORE_ID", "2", "TEMPLATE/"+markDisk, "30:31")
	move, grow := ImageSpec{Datastore: "fast"}, ImageSpec{Size: 2 * input.GiB}
	const copies = "move the Disk to datastore fast (copy 1G, check the copy, delete the original)"
	disabled := strconv.Itoa(imageDisabled)
	for name, c := range map[string]struct {
		facts imageFacts
		// more adds what else the operation has found or done.
		more    func(*imageFacts)
		steps   []string
		problem string
	}{
		"nothing differs":   {facts: diskFacts(ImageSpec{Name: "data", Datastore: "default", Size: input.GiB}, disk())},
		"another name":      {facts: diskFacts(ImageSpec{Name: "logs"}, disk()), steps: []string{`rename the image to "logs"`}},
		"no such datastore": {facts: diskFacts(ImageSpec{Datastore: "slow"}, disk()), problem: "there is no image datastore"},
		"it has gone":       {facts: diskFacts(ImageSpec{}, nil), problem: "image 30 has been deleted"},
		"it never shrinks":  {facts: diskFacts(ImageSpec{Size: input.MiB}, disk()), problem: "disks never shrink"},
		"growth needs a VM": {facts: diskFacts(grow, disk()), problem: "only through a VM"},
		"it grows through its holder": {
			facts: diskFacts(grow, disk()), more: func(f *imageFacts) { f.holder = vmIn(stateRunning).with(borrowedDiskAt("vdb")) },
			steps: []string{"grow the Disk to 2G, through VM 7"},
		},
		"it cannot move while in use": {facts: diskFacts(move, disk("VMS/ID", "7")), problem: "while VM 7 uses it"},
		"a move copies first":         {facts: diskFacts(move, disk()), steps: []string{copies}},
		"a copy of an earlier run is made again": {
			facts: diskFacts(move, disk(), theCopy), steps: []string{"delete image 31, an unfinished copy", copies},
		},
		"a move then disables the original": {
			facts: diskFacts(move, disk(), theCopy), more: func(f *imageFacts) { f.copied = 31 }, steps: []string{"disable image 30"},
		},
		"a move then marks the copy": {
			facts: diskFacts(move, disk("STATE", disabled), theCopy), more: func(f *imageFacts) { f.copied = 31 },
			steps: []string{"update " + markDisk + " on image 31"},
		},
		"a move ends by deleting the original": {
			facts: diskFacts(move, committed), more: func(f *imageFacts) { f.former = []*element{disk("STATE", disabled)} },
			steps: []string{"delete image 30, which the data has moved from", `rename the image to "data"`},
		},
		"an original that a VM has used since stays": {
			facts: diskFacts(move, committed), more: func(f *imageFacts) { f.former = []*element{disk("VMS/ID", "7")} },
			problem: "may hold later data",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if c.more != nil {
				c.more(&c.facts)
			}
			assertPlan(t, planImage(c.facts, false), c.steps, c.problem)
		})
	}
}

func TestADeleteTakesAllImagesOfTheResource(t *testing.T) {
	staged := imageNamed(33, stagedName(30), "TEMPLATE/"+markCreating, "resource")
	f := diskFacts(ImageSpec{}, imageNamed(31, "data"), imageNamed(32, "pulumi-virt-moving-30"), staged, imageNamed(34, "other"))
	f.former = []*element{imageNamed(30, "old")}
	own := []string{"delete image 30", "delete image 31", "delete image 32"}
	assert.Equal(t, own, planImageDeletion(f, true).Texts())
	assert.Equal(t, append(own, "delete image 33"), planImageDeletion(f, false).Texts())
	assert.Empty(t, planImageDeletion(diskFacts(ImageSpec{}, nil), false).Steps)
}

func TestABrokenImageIsDeletedUnlessItHasGone(t *testing.T) {
	assert.Equal(t, []string{"delete image 30, which holds no data"}, planBrokenImage(diskFacts(ImageSpec{}, imageNamed(30, "base"))).Texts())
	assert.Empty(t, planBrokenImage(diskFacts(ImageSpec{}, nil)).Steps)
}
