package livetest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

// oneImageReady is the state of an image that is written and unused.
const oneImageReady = 1

func TestOpenNebulaDisksAreAttachedGrownAndDeletedLive(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		w.up(w.booting())
		size := w.imageOf("image").number("SIZE")
		disks := func(more int) pt.Props {
			return pt.Props{"disks": pt.Props{
				"vdb": pt.Props{"size": fmt.Sprint(32+more, "M")},
				"vdc": pt.Props{"image": w.mark + "-image", "size": fmt.Sprint(size+more, "M")},
			}}
		}
		w.upLive(w.booting(disks(8)))
		w.upLive(w.booting(disks(16)))
		vm := w.vm("vm")
		assert.Equal(t, []int{48, size + 16}, []int{vm.disk("vdb").number("SIZE"), vm.disk("vdc").number("SIZE")})
		w.refuses(w.booting(disks(8)), "never shrink")

		w.upLive(w.booting(pt.Props{"removedDisks": "delete"}))
		assert.Equal(t, "vda", w.vm("vm").text("TEMPLATE/DISK/TARGET"))
	})
}

func TestOpenNebulaADroppedDiskIsKeptComesBackAndGoesWithTheVM(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		w.up(pt.Program{"image": w.image()})
		size := w.imageOf("image").number("SIZE")
		declared := func(more int) pt.Program {
			return w.booting(pt.Props{"disks": pt.Props{"vdb": pt.Props{"image": w.mark + "-image", "size": fmt.Sprint(size+more, "M")}}})
		}
		w.up(declared(8))
		w.up(w.booting())
		kept := w.Output("vm", "keptVolumes.vdb")
		assert.Equal(t, "vda", w.vm("vm").text("TEMPLATE/DISK/TARGET"))
		assert.Equal(t, size+8, w.read("imagepool.info", -3, -1, -1).where("IMAGE", "NAME", fmt.Sprint(kept)).number("SIZE"))

		w.upLive(declared(32))
		disk := w.vm("vm").disk("vdb")
		assert.Equal(t, []any{kept, size + 32}, []any{disk.text("IMAGE"), disk.number("SIZE")})
		w.upLive(w.booting())
		assert.Equal(t, kept, w.Output("vm", "keptVolumes.vdb"))
		// On storage that is not shared, the image still claims its former size.
		w.refuses(declared(16), "never shrink")
	})
}

func TestOpenNebulaADiskGrowsAndOutlivesItsVMs(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		w.up(w.withData(nil))
		id := w.Get("data").ID
		grown := pt.Props{"size": "96M"}
		w.upLive(w.withData(grown))
		assert.Equal(t, 96, w.vm("vm").disk("vdb").number("SIZE"))
		w.refuses(w.withData(nil), "never shrink")

		w.upLive(w.withData(grown, pt.Props{"disks": pt.Props{"vdb": nil}}))
		assert.Equal(t, oneImageReady, w.imageOf("data").number("STATE"))
		w.upLive(w.withData(grown))
		assert.Equal(t, id, w.vm("vm").disk("vdb").text("IMAGE_ID"))

		w.up(pt.Program{"data": w.disk(grown)})
		assert.Equal(t, oneImageReady, w.imageOf("data").number("STATE"))
		w.refuses(pt.Program{"data": w.disk(pt.Props{"size": "128M"})}, "only through a VM")
		w.up(pt.Program{"data": w.disk(grown)})
		image := w.imageOf("data")
		assert.Equal(t, []any{id, oneImageReady, "96M"}, []any{image.text("ID"), image.number("STATE"), w.Output("data", "size")})
		assert.Empty(t, w.leftovers("vm"))
	})
}

func TestOpenNebulaADiskMovesToAnotherDatastoreAndKeepsItsID(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		w.needs(w.secondDatastore, "SECOND_DATASTORE")
		w.up(pt.Program{"data": w.disk()})
		id := w.Get("data").ID
		w.byHand("image.chmod", w.Output("data", "imageId"), 1, 1, 0, 1, 0, 0, 0, 0, 0)
		moved := pt.Props{"datastore": w.secondDatastore}
		w.up(pt.Program{"data": w.disk(moved)})
		image := w.imageOf("data")
		assert.Equal(t, []string{id, w.mark + "-data", w.secondDatastore, "1", "1"},
			[]string{w.Get("data").ID, image.text("NAME"), image.text("DATASTORE"), image.text("PERSISTENT"), image.text("PERMISSIONS/GROUP_U")})
		assert.Len(t, w.leftovers("image"), 1)

		w.up(w.withData(moved))
		assert.Equal(t, image.text("ID"), w.vm("vm").disk("vdb").text("IMAGE_ID"))
		w.refuses(w.withData(nil), "cannot move an image while")
	})
}

func TestOpenNebulaAnImageIsRenamedAndReplacedUnderItsName(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		w.up(pt.Program{"image": w.image()})
		id := w.Get("image").ID
		renamed := pt.Props{"name": w.mark + "-renamed"}
		w.up(pt.Program{"image": w.image(renamed)})
		assert.Equal(t, []string{id, w.mark + "-renamed"}, []string{w.Get("image").ID, w.imageOf("image").text("NAME")})

		assert.Equal(t, "replace", w.up(pt.Program{"image": w.image(renamed, pt.Props{"type": "datablock"})}).Ops["image"])
		assert.Equal(t, 2, w.imageOf("image").number("TYPE"))
		require.Len(t, w.leftovers("image"), 1)
	})
}
