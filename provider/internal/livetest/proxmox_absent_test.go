package livetest

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

func TestProxmoxAbsentTakesOffATemplatesDevicesAndThoseAddedByHand(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		small := pt.Props{"storage": w.storage, "size": "8M"}
		p := w.booting(pveDisk("scsi2", small), pveDisk("scsi3", small), pt.Props{
			"isTemplate": true, "cloudInit": pt.Props{"slot": "ide2", "storage": w.storage},
			"nics": pt.Props{"net1": pt.Props{"bridge": w.bridge, "linkDown": true}},
		})
		clone := func(more pt.Props) pt.Resource {
			return pt.Resource{Type: p["vm"].Type, Inputs: overlaid(pt.Props{
				"name": "virt-live-clone", "node": w.node, "clone": pt.Props{"vmId": pt.Ref{Resource: "vm", Output: "vmId"}}, "removedDisks": "delete",
			}, more)}
		}
		p["clone"] = clone(pt.Props{"absent": []string{"ide2", "net1", "scsi3", "serial1"}})
		w.up(p)
		for _, key := range []string{"ide2", "net1", "scsi3", "unused0"} {
			assert.NotContains(t, w.config("clone"), key)
		}
		assert.Contains(t, w.Output("clone", "undeclared"), "scsi2")
		volumes := len(w.volumes())

		w.byHand(http.MethodPost, w.id("clone"), "/config", "serial1", "socket")
		require.Equal(t, []string{"absent"}, w.Refresh().Paths("clone"))
		w.upWithRestarts(0, "clone", p)
		assert.Empty(t, w.pending("clone"))

		// The guest has no operating system to let go of a disk, so that may take the restart.
		w.awaitBoot("clone")
		p["clone"] = clone(pt.Props{"absent": []string{"ide2", "net1", "scsi2", "scsi3", "serial1"}})
		assert.Contains(t, w.up(p).Said(), "delete the data of scsi2")
		assert.NotContains(t, w.config("clone"), "scsi2")
		assert.Len(t, w.volumes(), volumes-1)
		assert.Equal(t, "running", w.status("clone")["status"])
	})
}
