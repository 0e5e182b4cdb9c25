package livetest

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

func TestProxmoxHotChangesNeedNoRestartAndColdOnesShareOne(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.up(w.booting())
		w.awaitBoot("vm") // A device that is plugged in while the firmware runs can hang it.
		hot := overlaid(pt.Props{
			"name": pveMark + "-renamed", "tags": []string{"a"}, "description": "hot", "cpuLimit": 0.5, "cpuUnits": 50, "tablet": false,
			"balloon": "48M", "balloonShares": 5, "startup": pt.Props{"order": 1}, "hotplug": []string{"disk", "network", "usb", "cloudinit"},
			"nics": pt.Props{"net0": pt.Props{"rateLimit": 1}, "net1": pt.Props{"bridge": w.bridge, "linkDown": true}},
		}, pveDisk("scsi0", pt.Props{"size": "8M", "backup": false, "mbps": 50, "serial": "boot"}), pveDisk("virtio1", pt.Props{"storage": w.storage, "size": "4M"}))
		w.upWithRestarts(0, "vm", w.booting(hot))
		assert.Empty(t, w.pending("vm"))

		cold := overlaid(hot, pt.Props{"cores": 2, "memory": "96M", "vga": pt.Props{"type": "cirrus"}},
			pveDisk("scsi0", pt.Props{"discard": true}), pveDisk("sata0", pt.Props{"storage": w.storage, "size": "4M"}))
		assert.Contains(t, w.Preview(w.booting(cold)).Said(), "restart")
		w.upWithRestarts(1, "vm", w.booting(cold))
		assert.Empty(t, w.pending("vm"))
		assert.Equal(t, 2, w.status("vm").number("cpus"))

		w.awaitBoot("vm")
		w.upWithRestarts(0, "vm", w.booting(cold, pt.Props{"nics": pt.Props{"net1": nil, "net0": pt.Props{"model": "e1000"}}}))
		assert.NotContains(t, w.config("vm"), "net1")
	})
}

// Preview promises a restart or none from its own rules, which only the server can confirm.
func TestProxmoxPreviewForetellsWhatTheServerLeavesPending(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		base := pt.Props{"restart": "never", "agent": true, "cdroms": pt.Props{"ide3": pt.Props{}}, "cores": 2}
		w.up(w.booting(base))
		w.awaitBoot("vm")
		changes := []pt.Props{
			{"agentTrim": true}, {"agentType": "isa"}, {"vcpus": 1}, {"balloon": "48M"}, {"balloon": "0"}, {"balloonShares": 1}, {"tablet": false},
			{"cpuLimit": 1}, {"cpuUnits": 20}, {"numa": true}, {"keyboard": "de"}, {"localTime": true}, {"osType": "l24"}, {"protection": true},
			{"hotplug": []string{"disk"}}, {"hotplug": []string{"disk", "network", "usb", "cpu"}}, {"bootOrder": []string{"scsi0"}},
			{"smbios": pt.Props{"sku": "a"}}, {"rng": pt.Props{}}, {"serialPorts": pt.Props{"serial1": pt.Props{}}},
			{"cdroms": pt.Props{"sata1": pt.Props{}}}, {"cdroms": pt.Props{"scsi5": pt.Props{}}},
			{"nics": pt.Props{"net0": pt.Props{"mtu": 1400}}}, {"nics": pt.Props{"net0": pt.Props{"queues": 2}}},
		}
		for option, value := range (pt.Props{
			"discard": true, "ssd": true, "iothread": true, "cache": "writeback", "aio": "threads", "queues": 2, "readOnly": true, "vendor": "a",
			"product": "b", "replicate": false, "wwn": "0x5000c500a1b2c3d4", "detectZeroes": false, "writeError": "stop", "iops": 500,
		}) {
			changes = append(changes, pveDisk("scsi0", pt.Props{option: value}))
		}
		for _, change := range changes {
			p := w.booting(base, change, pt.Props{"restart": "auto"})
			foretold := pveSaysRestart.MatchString(w.Preview(p).Said())
			require.NoError(t, w.Up(w.booting(base, change)).Err(), change)
			assert.Equal(t, foretold, len(w.pending("vm")) > 0, "%v: a restart is foretold, and something is pending", change)
			require.NoError(t, w.Up(w.booting(base)).Err(), "undoing %v", change)
			require.Empty(t, w.pending("vm"), "after undoing %v", change)
		}
	})
}

func TestProxmoxRestartNeverLeavesChangesPendingUntilItIsAllowed(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.up(w.booting())
		cold := pt.Props{"cores": 2, "memory": "96M"}
		w.upWithRestarts(0, "vm", w.booting(cold, pt.Props{"restart": "never"}))
		assert.ElementsMatch(t, []string{"cores", "memory"}, w.Output("vm", "pendingChanges"))
		assert.ElementsMatch(t, []string{"cores", "memory"}, w.pending("vm"))

		w.upWithRestarts(1, "vm", w.booting(cold))
		assert.Empty(t, w.pending("vm"))

		w.byHand(http.MethodPut, w.id("vm"), "/config", "keyboard", "de")
		w.upWithRestarts(0, "vm", w.booting(cold, pt.Props{"description": "the pending change is somebody else's"}))
		assert.Equal(t, []string{"keyboard"}, w.pending("vm"))
	})
}

func TestProxmoxAGuestThatIgnoresTheButtonIsStoppedOnlyIfThatIsAllowed(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.upDeaf()
		pid, inputs := w.status("vm")["pid"], pt.Props{"cores": 2, "shutdownTimeout": "2s"}
		assert.ErrorContains(t, w.Up(pt.Program{"vm": w.vm(inputs)}).Err(), "forceStop")
		assert.Equal(t, pid, w.status("vm")["pid"])

		w.upWithRestarts(1, "vm", pt.Program{"vm": w.vm(inputs, pt.Props{"forceStop": true})})
		assert.Equal(t, 2, w.status("vm").number("cpus"))
	})
}

func TestProxmoxPowerStateIsKept(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		running := w.booting(pt.Props{"powerState": "running"})
		w.up(running)
		for _, action := range []string{"suspend", "stop"} {
			w.byHand(http.MethodPost, w.id("vm"), "/status/"+action)
			require.NoError(t, w.Refresh().Err())
			w.up(running)
			assert.Equal(t, "running", w.status("vm")["qmpstatus"], action)
		}
		w.awaitBoot("vm")
		w.byHand(http.MethodPost, w.id("vm"), "/status/suspend")
		w.up(w.booting(pt.Props{"powerState": "stopped"}))
		assert.Equal(t, "stopped", w.status("vm")["status"])
	})
}

func TestProxmoxCloudInitEditsAndMovesNeverRestart(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		first := pt.Props{"cloudInit": pt.Props{"user": "first", "password": "in the clear", "sshKeys": []string{pveFirstKey}}}
		w.up(w.booting(first))

		second := overlaid(first, pt.Props{
			"cloudInit": pt.Props{"user": "second", "sshKeys": []string{pveSecondKey}}, "nics": pt.Props{"net0": pt.Props{"ipv4": "192.0.2.5/24"}},
		})
		w.upWithRestarts(0, "vm", w.booting(second))
		var userData string
		require.NoError(t, w.send(&userData, http.MethodGet, w.path(w.id("vm"))+"/cloudinit/dump", "type", "user"))
		assert.Contains(t, userData, "user: second")
		assert.NotContains(t, userData, "in the clear")
		for _, row := range w.list(w.path(w.id("vm")) + "/cloudinit") {
			assert.Nil(t, row["pending"], "the drive lacks the new %s", row["key"])
		}
		assert.Equal(t, "192.0.2.5", w.Output("vm", "ipv4Address"))

		for _, storage := range []string{w.secondStorage, w.storage} {
			w.upWithRestarts(0, "vm", w.booting(second, pt.Props{"cloudInit": pt.Props{"storage": storage}}))
			assert.Regexp(t, "^"+storage+":.*cloudinit", w.config("vm")["ide2"])
			assert.Len(t, w.volumes(), 3)
		}
		w.upWithRestarts(1, "vm", w.booting(second, pt.Props{"cores": 2, "cloudInit": pt.Props{"slot": "sata2"}}))
		assert.Contains(t, w.config("vm")["sata2"], "cloudinit")
		w.upWithRestarts(0, "vm", w.booting(pt.Props{"cores": 2}))
		assert.NotContains(t, w.config("vm"), "ciuser")
	})
}

func TestProxmoxACustomSeedReplacesTheDriveAndIsSwappedLive(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		p := w.withTemplate()
		var seeds []string
		for i, text := range []string{"#cloud-config\npackages: [a]\n", "#cloud-config\npackages: [b]\n"} {
			p["vm"] = w.clone(false, pt.Props{"cloudInit": pt.Props{"userData": text, "storage": w.fileStorage}})
			if i == 0 {
				w.up(p)
			} else {
				w.upWithRestarts(0, "vm", p)
			}
			seeds = append(seeds, pveVolumeOf(w.config("vm").text("ide2")))
			assert.True(t, w.fence.uploaded(seeds[i]), seeds[i])
			assert.Len(t, w.volumes(), 5)
		}
		assert.NotContains(t, w.volumes(), seeds[0])

		for _, hostname := range []string{"one", "two"} {
			p["seed"] = pt.Resource{Type: "virt:proxmox:CloudInit", Inputs: pt.Props{"storage": w.fileStorage, "node": w.node, "hostname": hostname}}
			p["vm"] = w.clone(false, pt.Props{"cloudInit": pt.Props{"seed": pt.Ref{Resource: "seed", Output: "volume"}}})
			w.upWithRestarts(0, "vm", p)
			assert.Equal(t, w.Output("seed", "volume"), pveVolumeOf(w.config("vm").text("ide2")))
			assert.Len(t, w.volumes(), 5)
		}

		delete(p, "seed")
		p["vm"] = w.clone(false, pt.Props{"cloudInit": pt.Props{"user": "plain"}})
		w.upWithRestarts(0, "vm", p)
		assert.Regexp(t, `vm-\d+-cloudinit`, w.config("vm")["ide2"])
	})
}
