package livetest

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

func TestProxmoxANewNICGetsDHCPAndASeedReadsTheDrivesDocuments(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		with := func(nic, cloudInit pt.Props) pt.Program {
			return pt.Program{"vm": w.vm(pt.Props{
				"powerState": "stopped", "cloudInit": cloudInit,
				"nics": pt.Props{"net0": overlaid(pt.Props{"bridge": w.bridge, "linkDown": true}, nic)},
			})}
		}
		w.up(with(nil, pt.Props{"user": "admin", "storage": w.storage}))
		var network string
		require.NoError(t, w.send(&network, http.MethodGet, w.path(w.id("vm"))+"/cloudinit/dump", "type", "network"))
		assert.Contains(t, network, "type: dhcp4")

		// The server writes these documents also for a VM that no longer has its drive.
		w.byHand(http.MethodPut, w.id("vm"), "/config", "cipassword", "set by hand")
		result := w.up(with(pt.Props{"ipv4": "192.0.2.5/24"}, pt.Props{"hostname": "web", "storage": w.fileStorage}))
		assert.NotContains(t, result.Said(), "lacks the password")
		assert.True(t, w.fence.uploaded(pveVolumeOf(w.config("vm").text("ide2"))))
	})
}
