package livetest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// container declares a small container that is stopped.
func (w *pve) container(inputs ...pt.Props) pt.Resource {
	w.needs(w.containerTemplate, "CONTAINER_TEMPLATE")
	base := pt.Props{
		"name": pveMark, "node": w.node, "image": w.containerTemplate, "memory": "128M", "onBoot": false, "powerState": "stopped",
		"disks": pt.Props{"rootfs": pt.Props{"storage": w.storage, "size": "1G"}},
		"nics":  pt.Props{"net0": pt.Props{"bridge": w.bridge, "linkDown": true, "ipv4": "manual"}},
	}
	return pt.Resource{Type: "virt:proxmox:Container", Inputs: overlaid(append([]pt.Props{base}, inputs...)...)}
}

func (w *pve) needsEnvironments() {
	if w.object("/version").text("version") < "9.1" {
		w.t.Skip("containers have an environment and an entrypoint since Proxmox VE 9.1")
	}
}

func mountPoint(slot, storage, size string) pt.Props {
	return pveDisk(slot, pt.Props{"storage": storage, "size": size, "path": "/srv/" + slot})
}

func TestProxmoxContainerIsChangedInPlaceAndImported(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		with := func(inputs ...pt.Props) pt.Program { return pt.Program{"ct": w.container(inputs...)} }
		w.up(with(pt.Props{"password": "correct horse", "description": "a, b=c\r\nd: é", "tags": []any{"b", "a"}}))
		vmid := w.id("ct")
		assert.Equal(t, "nesting=1", w.config("ct")["features"])

		options := pt.Props{
			"cores": 1, "cpuLimit": 0.5, "swap": "0", "ttys": 1, "consoleMode": "shell", "timeZone": "host",
			"dnsServers": []any{"192.0.2.2", "192.0.2.1"}, "searchDomains": []any{"b.test", "a.test"}, "startup": pt.Props{"order": 2},
			"nics": pt.Props{"net1": pt.Props{"bridge": w.bridge, "linkDown": true, "ipv4": "192.0.2.5/24", "gateway4": "192.0.2.1", "mtu": 1400}},
		}
		w.up(with(options, mountPoint("mp0", w.storage, "64M"), mountPoint("mp1", w.storage, "64M")))
		assert.Equal(t, "192.0.2.2 192.0.2.1", w.config("ct")["nameserver"])
		assert.Empty(t, w.Refresh().Paths("ct"))

		w.up(with(options, mountPoint("mp0", w.secondStorage, "96M"), pveDisk("mp0", pt.Props{"readOnly": true, "backup": false})))
		assert.Regexp(t, "^"+w.secondStorage+":.*size=96M", w.config("ct")["mp0"])
		assert.Contains(t, w.config("ct"), "unused0", "mp1 keeps its data")
		assert.Len(t, w.volumes(), 3)

		w.up(with(pt.Props{"removedDisks": "delete"}))
		assert.NotContains(t, w.config("ct"), "net1")
		assert.Len(t, w.volumes(), 2)
		assert.Equal(t, vmid, w.id("ct"))

		w.Forget("ct")
		imported, err := w.Import("ct", "virt:proxmox:Container", fmt.Sprintf("%s/%d", w.node, vmid))
		require.NoError(t, err)
		w.RequireSettled(pt.Program{"ct": imported})
	})
}

func TestProxmoxContainerKeepsItsEnvironment(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.needsEnvironments()
		w.up(pt.Program{"ct": w.container(pt.Props{"entrypoint": "/bin/sh -c a=1,2", "environment": pt.Props{"A": "x=1, y", "EMPTY": ""}})})
		assert.Equal(t, "A=x=1, y\x00EMPTY=", w.config("ct")["env"])
		assert.Empty(t, w.Refresh().Paths("ct"))
		w.up(pt.Program{"ct": w.container()})
		assert.NotContains(t, w.config("ct"), "env")
	})
}

func TestProxmoxContainersAreClonedFromOneSourceAtOnce(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		p := pt.Program{"base": w.container(mountPoint("mp0", w.storage, "64M"), pt.Props{"isTemplate": true, "powerState": nil})}
		for i := range 3 {
			p[fmt.Sprint("ct", i)] = w.container(pt.Props{"image": nil, "clone": pt.Props{"vmId": pt.Ref{Resource: "base", Output: "vmId"}}})
		}
		w.up(p)
		assert.Len(t, w.volumes(), 8)
		assert.NotEqual(t, w.config("ct0")["net0"], w.config("ct1")["net0"])
	})
}

func TestProxmoxContainerIsRestoredFromItsBackup(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		backups := w.watchBackups()
		p := pt.Program{
			"ct":     w.container(mountPoint("mp0", w.storage, "64M"), pt.Props{"ttys": 1}),
			"backup": {Type: "virt:proxmox:Backup", Inputs: pt.Props{"vmId": pt.Ref{Resource: "ct", Output: "vmId"}, "storage": w.fileStorage}},
		}
		p["copy"] = w.container(pt.Props{"image": nil, "disks": nil, "restore": pt.Props{"backup": pt.Ref{Resource: "backup", Output: "volume"}, "storage": w.secondStorage}})
		w.up(p)
		assert.Len(t, backups(), 1)
		assert.Regexp(t, "^"+w.secondStorage+":.*mp=/srv/mp0", w.config("copy")["mp0"])
		assert.Equal(t, 1, w.config("copy").number("tty"))
		assert.NotEqual(t, w.config("ct")["net0"], w.config("copy")["net0"])
	})
}

func TestProxmoxKilledContainerCreateIsResumed(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		p := pt.Program{"ct": w.container(pt.Props{"nics": nil, "swap": "64M"})}
		w.fence.after("/lxc", w.Kill)
		require.Error(t, w.Up(p).Err())
		w.up(p)
		assert.Len(t, w.guests(), 1)
		assert.Equal(t, 64, w.config("ct").number("swap"))
	})
}

// runningContainer is a program of one container that runs, named ct.
func (w *pve) runningContainer(inputs ...pt.Props) pt.Program {
	return pt.Program{"ct": w.container(pt.Props{"powerState": "running"}, overlaid(inputs...))}
}

func TestProxmoxRunningContainerRestartsOnlyWhenItMust(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.up(w.runningContainer())
		secondNIC := pt.Props{"memory": "256M", "nics": pt.Props{"net1": pt.Props{"bridge": w.bridge, "linkDown": true, "ipv4": "manual"}}}
		w.upWithRestarts(0, "ct", w.runningContainer(secondNIC, mountPoint("mp0", w.storage, "64M"), mountPoint("mp1", w.storage, "64M")))
		w.upWithRestarts(1, "ct", w.runningContainer(mountPoint("mp0", w.secondStorage, "96M"), pt.Props{"ttys": 1}))
		assert.Empty(t, w.pending("ct"))
		assert.Regexp(t, "^"+w.secondStorage+":.*size=96M", w.config("ct")["mp0"])
		assert.Len(t, w.volumes(), 3, "mp1 keeps its data")

		w.upWithRestarts(1, "ct", w.runningContainer(pt.Props{"removedDisks": "delete", "ttys": 1}))
		assert.Len(t, w.volumes(), 2)
	})
}

func TestProxmoxRunningContainerGrowsAMountPoint(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.up(w.runningContainer(mountPoint("mp0", w.storage, "64M")))
		w.upWithRestarts(0, "ct", w.runningContainer(mountPoint("mp0", w.storage, "96M")))
		assert.Contains(t, w.config("ct")["mp0"], "size=96M")
	})
}

func TestProxmoxRunningContainerIsBackedUpBeforeItsDestroy(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		backups := w.watchBackups()
		w.up(w.runningContainer(pt.Props{"safetyBackup": pt.Props{"storage": w.fileStorage}}))
		w.awaitBoot("ct")
		said := w.destroy().Said()
		require.Len(t, backups(), 1)
		assert.Contains(t, said, backups()[0])
	})
}

func TestProxmoxRunningContainerThatWillNotStartAgainGetsItsValuesBack(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.needsEnvironments()
		const missing = "/no/such/program"
		w.up(w.runningContainer())
		if w.simulator != nil {
			require.NoError(t, w.simulator.SetGuest(w.id("ct"), proxmoxsim.Guest{MissingProgram: missing}))
		}
		w.awaitBoot("ct")
		require.ErrorContains(t, w.Up(w.runningContainer(pt.Props{"entrypoint": missing})).Err(), "runs again without our changes")
		assert.Equal(t, "running", w.status("ct")["status"])
		assert.NotContains(t, w.config("ct"), "entrypoint")
	})
}

func TestProxmoxRunningContainerReportsItsAddress(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.needsEnvironments() // A NIC that the host sets up is as new, and needs nothing of the template.
		nic := pt.Props{"ipv4": "192.0.2.5/24", "hostManaged": true, "linkDown": false}
		w.up(w.runningContainer(pt.Props{"nics": pt.Props{"net0": nic}, "waitFor": "ipv4", "waitTimeout": "30s"}))
		assert.Equal(t, "192.0.2.5", w.Output("ct", "ipv4Address"))
	})
}
