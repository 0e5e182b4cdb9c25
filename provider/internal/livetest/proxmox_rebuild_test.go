package livetest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

// withTwoTemplates has two templates whose disks differ in size, and a VM that is cloned from the one named.
func (w *pve) withTwoTemplates(from string, linked bool, inputs ...pt.Props) pt.Program {
	p := w.withTemplate()
	p["newer"] = w.guest(pt.Props{"isTemplate": true, "name": "virt-live-newer"}, pveDisk("scsi0", pt.Props{"size": "24M"}))
	clone := pt.Props{"vmId": pt.Ref{Resource: from, Output: "vmId"}, "linked": linked}
	p["vm"] = w.vm(pt.Props{"clone": clone, "rebuild": "auto"}, pveDisk("scsi1", pt.Props{"storage": w.storage, "size": "4M"}), overlaid(inputs...))
	return p
}

func withoutSystemDisk(config apiRow) apiRow {
	delete(config, "scsi0")
	delete(config, "digest")
	return config
}

func TestProxmoxACloneIsRebuiltInPlace(t *testing.T) {
	for name, linked := range map[string]bool{"full": false, "linked": true} {
		t.Run(name, func(t *testing.T) {
			onProxmox(t, func(t *testing.T, w *pve) {
				if linked {
					w.needsLinkedClones()
				}
				w.up(w.withTwoTemplates("template", linked))
				before, volumes, guests := w.config("vm"), len(w.volumes()), w.guests()

				p := w.withTwoTemplates("newer", linked)
				assert.Contains(t, w.Preview(p).Said(), "delete the data of scsi0")
				w.upWithRestarts(1, "vm", p)
				assert.True(t, strings.HasSuffix(w.config("vm").text("scsi0"), "size=24M"), w.config("vm")["scsi0"])
				assert.Equal(t, withoutSystemDisk(before), withoutSystemDisk(w.config("vm")))
				assert.Len(t, w.volumes(), volumes)
				assert.Equal(t, guests, w.guests())

				// The new system hears the power button only if it has booted from its disk.
				w.awaitBoot("vm")
				w.up(w.withTwoTemplates("newer", linked, pt.Props{"powerState": "stopped"}))
			})
		})
	}
}

func TestProxmoxTheOldDisksGoBackIfTheNewSystemIsNotReady(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.up(w.withTwoTemplates("template", false, pt.Props{"agent": true}))
		w.awaitBoot("vm")
		before, volumes := w.config("vm")["scsi0"], len(w.volumes())

		// The guest has no agent, so it is never ready.
		unready := pt.Props{"agent": true, "waitFor": "agent", "waitTimeout": "5s"}
		require.ErrorContains(t, w.Up(w.withTwoTemplates("newer", false, unready)).Err(), "The old disks are back")
		assert.Equal(t, before, w.config("vm")["scsi0"])
		assert.Equal(t, "running", w.status("vm")["qmpstatus"])
		assert.Len(t, w.volumes(), volumes)
		w.upWithRestarts(0, "vm", w.withTwoTemplates("template", false, pt.Props{"agent": true}))
	})
}
