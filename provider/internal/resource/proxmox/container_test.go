package proxmox_test

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const (
	containerToken         = "virt:proxmox:Container"
	debianTemplate         = "nas1:vztmpl/debian-12-standard.tar.zst"
	otherTemplate          = "nas1:vztmpl/other.tar.zst"
	stockedContainerBackup = "nas1:backup/vzdump-lxc-710-2000_01_01-00_00_00.tar.zst"
	baseContainer          = 9200
)

// small is a container with a root volume and one NIC.
var small = props{
	"node": "pve1", "image": debianTemplate,
	"disks": props{"rootfs": props{"storage": "cephpool", "size": "2G"}}, "nics": props{"net0": props{"bridge": "vmbr0"}},
}

var dataMount = props{"storage": "local-lvm", "size": "1G", "path": "/data"}

// container declares a Container. Later inputs override earlier ones at every depth, and nil drops one.
func container(inputs ...props) pt.Resource {
	merged := props{}
	for _, more := range inputs {
		merged = mergedInputs(merged, more)
	}
	return pt.Resource{Type: containerToken, Inputs: merged}
}

func ct(inputs ...props) program { return program{"ct": container(inputs...)} }

func mount(slot string, inputs ...props) props {
	return props{"disks": props{slot: container(inputs...).Inputs}}
}

// containerTemplate is a template named base.
func containerTemplate(vmid int, storage string, config ...string) sim.VMSpec {
	config = append([]string{
		"hostname", "base", "ostemplate", debianTemplate, "rootfs", storage + ":2", "unprivileged", "1", "features", "nesting=1", "net0", "name=eth0,bridge=vmbr0,ip=dhcp",
	}, config...)
	return sim.VMSpec{ID: vmid, Container: true, Template: true, Config: pairs(config...)}
}

func withContainerTemplate(storage string, config ...string) sim.Options {
	spec := sim.DefaultSpec()
	spec.VMs = append(spec.VMs, containerTemplate(baseContainer, storage, config...))
	return sim.Options{Spec: spec}
}

var ofBase = props{"clone": props{"name": "base"}, "node": "pve1"}

// addContainer stages a running container that no program has made.
func (w *world) addContainer(vmid int, config ...string) {
	spec := containerTemplate(vmid, "local-lvm", config...)
	spec.Template, spec.Running, spec.Config["hostname"] = false, true, "handmade"
	require.NoError(w.t, w.cluster.AddVM(spec))
	time.Sleep(booted)
}

// fillMounts writes each slot's name into its volume.
func (w *world) fillMounts(slots ...string) {
	for _, slot := range slots {
		require.NoError(w.t, w.cluster.Write(w.id("ct"), slot, slot))
	}
}

func TestAContainerIsMadeWithOnlyWhatIsDeclared(t *testing.T) {
	for _, version := range []string{"8.2", "9.2"} {
		simulate(t, sim.Options{Version: version}, func(w *world) {
			p := ct(props{"image": debianTemplate, "password": "hunter22\n", "sshKeys": list{"\ufeff" + aliceKey + "\r\n"}, "features": props{"keyctl": false}})
			assert.Empty(t, w.Preview(p).Warnings)
			sent := w.writes(func() { assert.Empty(t, w.up(p).Warnings) })
			assert.Equal(t, []string{"POST lxc", "POST start", "PUT config"}, routes(sent))
			assert.ElementsMatch(t, []string{
				"vmid", "hostname", "description", "ostemplate", "password", "ssh-public-keys", "rootfs", "unprivileged", "features", "onboot", "memory",
			}, slices.Collect(maps.Keys(sent[0].Params)))
			made := w.vm("ct")
			assert.Equal(t, sim.Login{Password: "hunter22", SSHKeys: aliceKey + "\n"}, made.Login)
			assert.Equal(t, []string{"running", "ct", "1", "nesting=1"}, []string{made.Status, made.Hostname, made.Config["unprivileged"], made.Config["features"]})
			assert.Regexp(t, "^local-lvm:.*size=4G$", made.Config["rootfs"])
			assert.Empty(t, w.Output("ct", "description"))
			assert.Empty(t, w.Refresh().Paths("ct"))
			w.end(p)
		})
	}
}

func TestMountPointsAreAddedAndGrownLive(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(ct(small, mount("mp0", dataMount)))
		w.fillMounts("rootfs", "mp0")
		p := ct(small, mount("mp0", dataMount, props{"size": "2G"}), mount("mp7", dataMount, props{"path": "/more"}))
		said := w.Preview(p).Said()
		assert.Contains(t, said, "grow mp0 from 1G to 2G")
		assert.Contains(t, said, "add mp7 on local-lvm (1G)")
		assert.Equal(t, "update", w.up(p).Ops["ct"])
		now := w.vm("ct")
		assert.Equal(t, []any{1, "rootfs", "mp0", 2 * sim.GiB}, []any{now.Boots, now.Volumes["rootfs"].Token, now.Volumes["mp0"].Token, now.Volumes["mp0"].Size})
		assert.Contains(t, now.Config["mp7"], "backup=1")
		w.refused(ct(small, mount("mp0", dataMount)), "disks.mp0.size: is 1G, but mp0 already has 2G")
		w.end(p)
	})
}

func TestAFileSystemThatDidNotGrowFailsTheUpdate(t *testing.T) {
	simulate(t, sim.Options{Faults: []string{sim.StuckFileSystem}}, func(w *world) {
		w.up(ct(small))
		w.fails(w.Up(ct(small, mount("rootfs", props{"size": "3G"}))), "but its file system has not", "pct fsck")
		w.destroy()
	})
}

func TestADroppedMountPointIsKeptAndComesBack(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		later := mount("mp1", dataMount, props{"path": "/later"})
		both, first := ct(small, mount("mp0", dataMount), later), ct(small, mount("mp0", dataMount))
		w.up(both)
		w.fillMounts("mp0", "mp1")
		assert.Regexp(t, "(?s)detach mp1, and keep its data.*restart, for: mp1", w.Preview(first).Said())
		w.up(first)
		now := w.vm("ct")
		assert.Equal(t, []any{2, "mp0", "mp1"}, []any{now.Boots, now.Volumes["mp0"].Token, now.Volumes["unused0"].Token})
		assert.Equal(t, now.Volumes["unused0"].ID, w.Output("ct", "keptVolumes.mp1"))
		w.up(both)
		assert.Equal(t, []any{2, "mp1"}, []any{w.vm("ct").Boots, w.vm("ct").Volumes["mp1"].Token})

		deleted := ct(small, mount("mp0", dataMount), deletesDropped, safeIn("nas1"))
		assert.Contains(t, strings.Join(w.Preview(deleted).Warnings["ct"], "\n"), "delete the data of mp1")
		w.up(deleted)
		assert.Len(t, w.vm("ct").Volumes, 2)
		assert.Equal(t, []string{"mp1"}, w.tokensBackedUp("mp1"))
		w.destroyButBackups()
		assert.Equal(t, []string{"mp0", "mp0"}, w.tokensBackedUp("mp0"))
	})
}

func TestWithoutARestartAMountPointWaitsAndCanStay(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		never := props{"restart": "never", "removedDisks": "delete"}
		w.up(ct(small, never, mount("mp0", dataMount)))
		w.fillMounts("mp0")
		w.up(ct(small, never))
		assert.Equal(t, list{"mp0"}, w.Output("ct", "pendingChanges"))
		w.up(ct(small, never, mount("mp0", dataMount)))
		assert.Equal(t, []any{1, "mp0", 0}, []any{w.vm("ct").Boots, w.vm("ct").Volumes["mp0"].Token, len(w.vm("ct").Pending)})
		w.refused(ct(small, never, mount("mp0", dataMount, props{"storage": "cephpool"})), "restart: cannot move mp0")
		w.refused(ct(small, never, mount("mp0", dataMount), props{"node": "pve2"}), "cannot migrate live")
		w.destroy()
	})
}

func TestAMountPointThatSomebodyHasDetachedStaysThroughAMigration(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(ct(small, mount("mp0", dataMount)))
		w.fillMounts("mp0")
		w.setByHand(w.id("ct"), "delete", "mp0")
		p := ct(small, mount("mp0", dataMount), props{"node": "pve2"})
		require.NoError(t, w.Preview(p).Err())
		w.up(p)
		now := w.vm("ct")
		assert.Equal(t, []any{2, "pve2", "mp0", 2}, []any{now.Boots, now.Node, now.Volumes["mp0"].Token, len(now.Volumes)})
		w.end(p)
	})
}

func TestAllOfflineWorkOnAContainerSharesOneRestart(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(ct(small, mount("mp0", dataMount), mount("mp1", dataMount, props{"path": "/b"})))
		w.fillMounts("rootfs", "mp0", "mp1")
		p := ct(small, props{"node": "pve2", "ttys": 1}, mount("rootfs", props{"storage": "local-lvm"}), mount("mp0", dataMount, props{"size": "3G", "readOnly": true}))
		assert.Equal(t, 1, strings.Count(w.Preview(p).Said(), "restart, for"))
		w.up(p)
		now := w.vm("ct")
		assert.Equal(t, []any{2, "pve2", "running", "local-lvm"}, []any{now.Boots, now.Node, now.Status, now.Volumes["rootfs"].Storage})
		assert.Equal(t, []string{"rootfs", "mp0", "mp1"}, []string{now.Volumes["rootfs"].Token, now.Volumes["mp0"].Token, now.Volumes["unused0"].Token})
		assert.Equal(t, now.Volumes["unused0"].ID, w.Output("ct", "keptVolumes.mp1"))
		w.end(p)
	})
}

func TestWhatWouldFailAContainersMigrationIsRefusedBeforeItsShutdown(t *testing.T) {
	elsewhere := props{"node": "pve2"}
	simulate(t, sim.Options{}, func(w *world) {
		w.up(ct(small, mount("mp0", dataMount)))
		w.byHand(http.MethodPost, w.path(w.id("ct"), "/snapshot"), "snapname", "before")
		w.refused(ct(small, mount("mp0", dataMount), elsewhere), `snapshot "before" uses`)
		w.refused(ct(small, mount("mp0", dataMount, props{"storage": "cephpool"})), `snapshot "before" uses it`)
		w.refused(ct(small, deletesDropped), `snapshot "before" uses it`)
		w.destroy()

		w.up(ct(small))
		_, err := w.cluster.DoAs("root@pam", http.MethodPut, w.path(w.id("ct"), "/config"), pairs("mp3", "/srv/share,mp=/share"))
		require.NoError(t, err)
		w.refused(ct(small, elsewhere), "mp3 is a path of node pve1")
		w.up(ct(small, elsewhere, props{"absent": list{"mp3"}}))
		assert.Equal(t, 2, w.vm("ct").Boots)
		w.destroy()
	})
	simulate(t, withContainerTemplate("local-lvm"), func(w *world) {
		w.refused(ct(ofBase, elsewhere, props{"clone": props{"linked": true}}), "its linked clones can only be there")
	})
}

func TestAContainerThatHAHasMovedIsFound(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		free := props{"node": nil, "ha": props{}}
		w.up(ct(small, free))
		require.NoError(t, w.cluster.FailOver(w.id("ct"), "pve3"))
		time.Sleep(time.Minute)
		require.NoError(t, w.Refresh().Err())
		assert.Equal(t, "pve3", w.Output("ct", "currentNode"))
		w.RequireSettled(ct(small, free))
		boots, p := w.vm("ct").Boots, ct(small, free, props{"node": "pve2"})
		assert.Contains(t, w.Preview(p).Said(), "restart, for: node")
		w.up(p)
		assert.Equal(t, []any{"pve2", boots + 1, "started"}, []any{w.vm("ct").Node, w.vm("ct").Boots, w.vm("ct").HAState})
		w.end(p)
	})
}

func TestAContainerThatWillNotStartGetsItsFormerValuesBack(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(ct(small, mount("mp0", dataMount)))
		w.fillMounts("mp0")
		require.NoError(t, w.cluster.SetGuest(w.id("ct"), sim.Guest{MissingProgram: "/nope"}))
		w.fails(w.Up(ct(small, props{"entrypoint": "/nope"})), "unable to get PID", "runs again without our changes to entrypoint, mp0")
		now := w.vm("ct")
		assert.Equal(t, []string{"running", "", "mp0"}, []string{now.Status, now.Config["entrypoint"], now.Volumes["mp0"].Token})
		w.up(ct(small, mount("mp0", dataMount)))
		w.destroy()
	})
}

func TestAContainerThatIgnoresTheShutdownIsLeftRunning(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(ct(small))
		require.NoError(t, w.cluster.SetGuest(w.id("ct"), sim.Guest{IgnoresACPI: true}))
		assert.Less(t, timed(func() { w.fails(w.Up(ct(small, props{"ttys": 1, "shutdownTimeout": "30s"})), "forceStop") }), 45*time.Second)
		assert.Equal(t, 1, w.vm("ct").Boots)
		w.up(ct(small, props{"ttys": 1, "shutdownTimeout": "30s", "forceStop": true}))
		assert.Equal(t, 2, w.vm("ct").Boots)
		w.destroy()
	})
}

func TestWhatOnlyRootMayDoIsRefusedInPreviewWithTheWayRound(t *testing.T) {
	simulate(t, withContainerTemplate("cephpool", "features", "keyctl=1,nesting=1", "dev0", "/dev/net/tun", "lxc", "lxc.idmap: u 0 100000 65536\n"), func(w *world) {
		w.refused(ct(small, mount("mp0", props{"hostPath": "/srv", "path": "/srv"})), "disks.mp0: ", "only to root@pam", "use a volume")
		w.refused(ct(small, props{"features": props{"keyctl": true}}), "features.keyctl: ", "have root prepare a template")
		w.refused(ct(small, props{"unprivileged": false, "features": props{"nesting": true}}), "any feature of a privileged container")
		// The template passes all that on, and its raw lines are nobody's drift.
		p := ct(ofBase, props{"features": props{"keyctl": true}, "devices": props{"dev0": props{"path": "/dev/net/tun"}}, "cores": 2})
		w.up(p)
		assert.Empty(t, w.Refresh().Paths("ct"))
		assert.Contains(t, w.vm("ct").Config["lxc"], "lxc.idmap")
		w.end(p)
	})
}

func TestAContainersInputsAreChecked(t *testing.T) {
	simulate(t, sim.Options{Version: "8.4"}, func(w *world) {
		for phrase, inputs := range map[string]props{
			"image: a new container needs one of":       {"image": nil},
			"clone: cannot be combined with image":      ofBase,
			"password: Proxmox sets it only in":         {"image": nil, "clone": props{"name": "base"}, "password": "hunter22"},
			"password: must have at least 5":            {"password": "abc"},
			"password: is a yescrypt hash":              {"password": "$y$j9T$salt$hash"},
			"sshKeys: Proxmox writes nothing":           {"osType": "unmanaged", "sshKeys": list{aliceKey}},
			"waitFor: a container has no guest agent":   {"waitFor": "agent"},
			"extraConfig.lock: cannot be set this way":  {"extraConfig": props{"lock": "backup"}},
			"cannot do without its rootfs":              {"disks": nil, "absent": list{"rootfs"}},
			"entrypoint: needs Proxmox VE 9.1":          {"entrypoint": "/bin/app"},
			"disks.mp0: a new mount point needs a path": mount("mp0", dataMount, props{"path": nil}),
			"disks.mp0: a new mount point needs a size": mount("mp0", dataMount, props{"size": nil}),
			"cannot hold a volume without a size":       mount("mp0", dataMount, props{"size": "0"}),
			`does not take content of type "rootdir"`:   mount("mp0", dataMount, props{"storage": "nas1"}),
			"does not start with quotas":                mount("mp0", dataMount, props{"quota": true}),
			"disks.mp1.path: is also that of mp0":       {"disks": props{"mp0": dataMount, "mp1": dataMount}},
			"disks.rootfs.path: is only for mount":      mount("rootfs", props{"path": "/x"}),
			`there is no slot "scsi0"`:                  mount("scsi0", dataMount),
			"eth0 is also the name of net0":             {"nics": props{"net1": props{"bridge": "vmbr0", "name": "eth0"}}},
			`has no bridge "vmbr9"`:                     {"nics": props{"net0": props{"bridge": "vmbr9"}}},
			"is the backup of a VM":                     {"image": nil, "restore": props{"backup": w.backedUpBystander("nas1")}},
		} {
			w.refused(ct(small, inputs), phrase)
		}
	})
}

func TestAContainersWaitEndsOnAUsableAddress(t *testing.T) {
	for _, version := range []string{"8.2", "9.2"} {
		spec := sim.DefaultSpec()
		spec.Volumes = append(spec.Volumes, sim.VolumeSpec{ID: otherTemplate, Guest: &sim.Guest{DHCP4: 40 * time.Second}})
		simulate(t, sim.Options{Version: version, Spec: spec}, func(w *world) {
			p := ct(small, props{"image": otherTemplate, "waitFor": "ipv4"})
			assert.Greater(t, timed(func() { w.MustUp(p) }), 40*time.Second)
			assert.Regexp(t, `^\d+\.`, w.Output("ct", "ipv4Address"))
			assert.Empty(t, w.Output("ct", "ipv6Address"))
			p = ct(p["ct"].Inputs, props{"nics": props{"net0": props{"ipv4": "10.9.0.5/24"}}})
			w.up(p)
			assert.Equal(t, "10.9.0.5", w.Output("ct", "ipv4Address"))
			w.end(p)
		})
	}
}

func TestProtectionGuardsAContainersMountPoints(t *testing.T) {
	simulate(t, withContainerTemplate("cephpool", "protection", "1"), func(w *world) {
		p := ct(ofBase, mount("mp0", dataMount))
		w.up(p)
		assert.Equal(t, "1", w.vm("ct").Config["protection"])
		w.refused(ct(ofBase), "protection: mp0 cannot be added, changed or removed")
		w.fails(w.Destroy(), "is protected")
		assert.Equal(t, "running", w.vm("ct").Status)
		w.up(ct(ofBase, props{"protection": false}))
		w.destroy()
	})
}
