package proxmox_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestClonesOfOneContainerQueueAndConverge(t *testing.T) {
	for _, storage := range []string{"cephpool", "local-lvm"} {
		simulate(t, withContainerTemplate(storage), func(w *world) {
			p := program{"vm": vm(debian)}
			for i := range 4 {
				p[fmt.Sprint("ct", i)] = container(ofBase, mount("mp0", dataMount), props{"node": fmt.Sprint("pve", 1+i%2)})
			}
			require.NoError(t, w.cluster.HoldLock(baseContainer, "disk", 30*time.Second))
			w.up(p)
			ids := map[int]bool{w.id("vm"): true}
			for i := range 4 {
				made := w.vm(fmt.Sprint("ct", i))
				ids[made.ID] = true
				assert.Equal(t, []any{fmt.Sprint("pve", 1+i%2), sim.GiB, 1}, []any{made.Node, made.Volumes["mp0"].Size, made.Boots})
			}
			assert.Len(t, ids, 5)
			w.end(p)
		})
	}
}

func TestAContainersTemplateIsMadeClonedAndDestroyedLast(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := program{
			"base": container(small, props{"isTemplate": true}),
			"ct":   container(props{"clone": props{"vmId": pt.Ref{Resource: "base", Output: "vmId"}, "linked": true}, "node": "pve2"}),
		}
		require.NoError(t, w.Preview(p).Err())
		w.up(p)
		assert.Contains(t, w.vm("ct").Config["rootfs"], "cephpool:base-")
		assert.NotContains(t, w.vm("ct").Config["description"], strings.TrimSpace(w.vm("base").Config["description"]))
		w.end(p)
	})
}

func TestAWarningDoesNotFailAContainersCreate(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := ct(small, props{"features": props{"nesting": false}})
		assert.Contains(t, w.up(p).Said(), "You may need to enable nesting")
		w.end(p)
	})
}

func TestAnOCIContainerKeepsItsImagesEnvironment(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		with := func(variables props) program {
			p := ct(small, props{"image": pt.Ref{Resource: "image", Output: "volume"}, "environment": variables, "waitFor": "ipv4"})
			p["image"] = pt.Resource{Type: "virt:proxmox:Image", Inputs: props{"storage": "nas1", "oci": "example.com/app:1"}}
			return p
		}
		variables := func() []string { return strings.Split(w.vm("ct").Config["env"], "\x00") }
		made := w.up(with(props{"TOKEN": "s3cret-one"}))
		assert.Equal(t, []string{"PATH=/usr/local/bin:/usr/bin:/bin", "TOKEN=s3cret-one"}, variables())
		assert.Equal(t, 1, w.vm("ct").Boots)
		changed := w.up(with(props{"PATH": "/bin", "TOKEN": "s3cret-two"}))
		assert.Equal(t, []string{"PATH=/bin", "TOKEN=s3cret-two"}, variables())
		assert.Empty(t, pt.Leaks(w.Exposed(made, changed), "s3cret"))
		for _, r := range w.cluster.Requests() {
			assert.NotContains(t, r.Params.Get("description"), "s3cret")
		}
		w.setByHand(w.id("ct"), "env", "PATH=/bin\x00TOKEN=theirs")
		w.byHand(http.MethodPost, w.path(w.id("ct"), "/status/reboot"))
		assert.Equal(t, []string{"environment.TOKEN"}, w.Refresh().Paths("ct"))
		w.up(with(nil))
		assert.Equal(t, []string{"PATH=/usr/local/bin:/usr/bin:/bin"}, variables())
		w.end(with(nil))
	})
}

func TestAnImageTakesAContainersTemplate(t *testing.T) {
	const url = "https://images.test/rootfs.tar.xz"
	gzipped := []byte("\x1f\x8b\x08 and the rest")
	simulate(t, imageDownloads(map[string]sim.Download{url: {Size: sim.MiB}}), func(w *world) {
		image := func(key string, source any) program {
			return imageProgram(mergedInputs(props{"url": nil}, props{key: source}))
		}
		for pattern, p := range map[string]program{
			`rootfs-\w+\.tar\.xz`:                           image("url", url),
			`mine-\w+\.tar\.gz`:                             image("file", imageAsset(t, "mine.tgz", gzipped)),
			`debian-13-standard_13.1-2_amd64-\w+\.tar\.zst`: image("template", " Debian-13-Standard"),
		} {
			w.up(p)
			assert.Regexp(t, "^local:vztmpl/"+pattern+"$", w.Output(w.Names()[0], "volume"))
			w.end(p)
		}
		w.refused(image("template", "debain-12-standard"), `has no "debain-12-standard"`, "debian-12-standard")
		w.refused(image("file", imageAsset(t, "mine.tar.zst", gzipped)), "its name says tar.zst, but its content is not")
		w.refused(image("oci", "example.com/app@sha256:0123"), "takes no digest")
	})
}

// crashWhileUnpacking leaves container 300 as a node does that dies between writing the config and setting the password.
func (w *world) crashWhileUnpacking(p program) {
	w.once("POST lxc", sim.Fault{}, func() {
		go func() {
			for made, _ := w.cluster.VM(300); made.Config["rootfs"] == ""; made, _ = w.cluster.VM(300) {
				time.Sleep(5 * time.Millisecond)
			}
			w.Kill()
			assert.NoError(w.t, w.cluster.SetNodeDown("pve1", true))
		}()
	})
	require.Error(w.t, w.Up(p).Err())
	require.NoError(w.t, w.cluster.SetNodeDown("pve1", false))
	time.Sleep(time.Minute)
	require.Empty(w.t, w.guest(300).Login.Password+w.guest(300).Config["lock"], "it looks whole, and is not")
}

func TestAHalfMadeContainerIsMadeAgain(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := ct(small, props{"vmId": 300, "password": "hunter22", "onBoot": false})
		w.crashWhileUnpacking(p)
		assert.Contains(t, w.Preview(p).Said(), "delete container 300 (ct) and begin again")
		assert.Contains(t, w.up(p).Said(), "may lack its password and keys")
		assert.Equal(t, "hunter22", w.vm("ct").Login.Password)
		w.end(p)
	})
}

func TestAHalfMadeContainerThatHasRunIsLeftForTheUserToDelete(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := ct(small, props{"vmId": 300, "password": "hunter22"})
		w.crashWhileUnpacking(p)
		const refusal = "It has been started since, so it is not deleted. Save what you need from it, delete it by hand"
		w.fails(w.Preview(p), refusal) // By its node, for onBoot.
		w.fails(w.Up(p), refusal)
		w.byHand(http.MethodPost, w.path(300, "/status/stop"))
		w.refused(p, refusal)
		assert.Equal(t, 1, w.guest(300).Boots)

		w.byHand(http.MethodDelete, w.path(300, ""))
		w.up(p)
		assert.Equal(t, "hunter22", w.vm("ct").Login.Password)
		w.end(p)
	})
}

func TestADestroyDeletesAHalfMadeContainerThatHasRun(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := ct(small, props{"vmId": 300, "password": "hunter22"})
		w.crashWhileUnpacking(p)
		w.fails(w.Up(p), "It has been started since")
		w.destroy()
	})
}

func TestALaterContainerWithTheSameVMIDIsLeftAlone(t *testing.T) {
	for name, inputs := range map[string]props{"with a NIC": {}, "without": {"nics": nil}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.up(ct(small, inputs))
				vmid := w.id("ct")
				w.byHand(http.MethodDelete, w.path(vmid, ""), "force", "1")
				w.addContainer(vmid, "rootfs", "cephpool:2")
				w.keep()
				w.fails(w.Up(ct(small, inputs, props{"cores": 2})))
				if name == "without" {
					w.fails(w.Destroy(), "cannot tell whether container")
					w.Forget("ct")
				}
				w.destroy()
				assert.Empty(t, w.guest(vmid).Config["cores"])
			})
		})
	}
}

func TestAnImportedContainerPreviewsClean(t *testing.T) {
	for _, id := range []string{"300", "pve1/300", " PVE1/lxc/300"} {
		simulate(t, sim.Options{}, func(w *world) {
			w.addContainer(300, "unprivileged", "0", "features", "nesting=1", "mp0", "cephpool:1,mp=/data", "mp1", "/srv,mp=/srv", "description", "mine")
			var imported pt.Resource
			assert.Empty(t, w.writes(func() {
				var err error
				imported, err = w.Import("ct", containerToken, id)
				require.NoError(t, err)
				w.RequireSettled(program{"ct": imported})
				w.RequireSettled(ct(imported.Inputs, props{"image": debianTemplate, "password": "hunter22", "sshKeys": list{aliceKey}}))
			}))
			assert.Equal(t, false, imported.Inputs["unprivileged"])
			assert.Equal(t, props{"storage": "cephpool", "size": "1G", "path": "/data", "backup": false}, imported.Inputs["disks"].(props)["mp0"])

			// Without its NIC, only the id that it gets first tells it from a later container.
			p := ct(imported.Inputs, props{"nics": nil, "absent": list{"net0"}})
			w.up(p)
			assert.Regexp(t, "^mine\n\npulumi-virt: container id", w.vm("ct").Config["description"])
			assert.Empty(t, w.Refresh().Paths("ct"))
			w.end(p)
			_, err := w.Import("ct", containerToken, "9000")
			assert.ErrorContains(t, err, "Import it as a virt:proxmox:Vm")
		})
	}
}

func TestASafetyBackupRefusesAMountPointThatIsLeftOutByDefault(t *testing.T) {
	simulate(t, withContainerTemplate("cephpool", "mp0", "cephpool:1,mp=/data"), func(w *world) {
		w.up(ct(ofBase, safeIn("nas1")))
		w.fails(w.Destroy(), "no backup would hold mp0", "Set disks.mp0.backup")
		w.refused(ct(ofBase, safeIn("nas1"), deletesDropped, props{"absent": list{"mp0"}}), "no backup would hold mp0")
		w.up(ct(ofBase, safeIn("nas1"), mount("mp0", props{"backup": false})))
		assert.Contains(t, w.destroyButBackups().Said(), "the data of mp0 goes without a safety backup")
	})
}

func TestAContainerIsRestoredWithEachMountWhereItWas(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := ct(small, mount("mp0", dataMount), mount("mp1", dataMount, props{"path": "/cache", "backup": false}))
		w.up(p)
		w.fillMounts("rootfs", "mp0", "mp1")
		p["backup"] = backupOf(pt.Ref{Resource: "ct", Output: "vmId"}, "nas1")
		assert.Contains(t, w.Preview(p).Said(), "leave mp1 out of the backup")
		w.up(p)
		backup := w.Output("backup", "volume").(string)
		p["copy"] = container(from(backup, sameIdentity))
		w.refused(p, "still has the MAC address")
		p["copy"] = container(from(backup), props{"cores": 2})
		assert.Contains(t, w.Preview(p).Said(), "mp1 comes back empty")
		w.up(p)
		original, restored := w.vm("ct"), w.vm("copy")
		for _, slot := range []string{"rootfs", "mp0", "mp1"} {
			assert.Equal(t, original.Volumes[slot].Storage, restored.Volumes[slot].Storage)
			assert.Equal(t, slot != "mp1", restored.Volumes[slot].Token == slot, slot)
		}
		assert.NotEqual(t, w.Output("ct", "macAddresses"), w.Output("copy", "macAddresses"))
		w.end(p)
	})
}

func TestTheOtherResourcesKnowContainers(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		vmid := pt.Ref{Resource: "ct", Output: "vmId"}
		p := ct(small, props{"pool": pt.Ref{Resource: "pool", Output: "name"}, "tags": list{"web"}, "waitFor": "ipv4"})
		p["pool"] = pt.Resource{Type: "virt:proxmox:Pool", Inputs: props{}}
		p["snapshot"] = snapshotOf(vmid)
		p["job"] = pt.Resource{Type: "virt:proxmox:BackupJob", Inputs: props{"schedule": "daily", "storage": "nas1", "vmIds": list{vmid}}}
		w.up(p)
		assert.Equal(t, []any{"pool", 1}, []any{w.vm("ct").Pool, len(w.vm("ct").Snapshots)})
		assert.Empty(t, w.Refresh().Paths("snapshot"))

		found, err := w.Invoke("virt:proxmox:getContainer", props{"name": " CT"})
		require.NoError(t, err)
		assert.Equal(t, []any{w.id("ct"), true, w.Output("ct", "ipv4Address"), ""}, []any{found["vmId"], found["unprivileged"], found["ipv4Address"], found["description"]})
		found, err = w.Invoke("virt:proxmox:getContainers", props{"tags": list{"web"}})
		require.NoError(t, err)
		assert.Equal(t, []string{"ct"}, column(found["containers"], "name"))
		_, err = w.Invoke("virt:proxmox:getVm", props{"vmId": w.id("ct")})
		require.ErrorContains(t, err, "Use getContainer")
		found, err = w.Invoke("virt:proxmox:getOrphanedVolumes", props{})
		require.NoError(t, err)
		assert.Empty(t, found["volumes"])

		p["memory"] = snapshotOf(vmid, props{"includeMemory": true})
		w.fails(w.Up(p), "snapshots hold no memory")
		w.destroy()
	})
}

func TestAContainersDestroyGetsPastAVolumeThatIsGone(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := ct(small, mount("mp0", dataMount, props{"storage": "cephpool"}), props{"powerState": "stopped"})
		w.up(p)
		w.byHand(http.MethodDelete, "/nodes/pve1/storage/cephpool/content/"+w.vm("ct").Volumes["mp0"].ID)
		assert.Contains(t, w.Refresh().Said(), "so the container cannot start")
		w.refused(p, "disks.mp0: ", "is not on its storage")
		w.destroy()
	})
}

func TestAContainersDestroyFreesWhatOnlyASnapshotHasAndSparesAnothersVolume(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.addContainer(500, "mp0", "cephpool:1,mp=/theirs")
		w.keep()
		w.up(ct(small, mount("mp0", dataMount)))
		w.byHand(http.MethodPost, w.path(w.id("ct"), "/snapshot"), "snapname", "before")
		w.up(ct(small))
		w.setByHand(w.id("ct"), "delete", "unused0", "mp5", w.guest(500).Volumes["mp0"].ID+",mp=/theirs")
		w.setByHand(500, "mp1", w.vm("ct").Volumes["rootfs"].ID+",mp=/ours")
		w.fails(w.Destroy(), "in use by container 500")
		w.setByHand(500, "delete", "mp1")
		w.byHand(http.MethodPost, w.path(500, "/status/reboot"))
		w.destroy()
	})
}
