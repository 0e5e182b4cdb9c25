package proxmox_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func (w *world) exists(node, volume string) bool {
	_, found := w.cluster.Volume(node, volume)
	return found
}

// addUserOf makes a stranger's running VM that has a volume attached.
func (w *world) addUserOf(vmid int, node, volume string) {
	require.NoError(w.t, w.cluster.AddVM(sim.VMSpec{ID: vmid, Node: node, Running: true, Config: pairs("name", "stranger", "scsi0", volume)}))
}

// restoreWithDisk leaves a VM with a copy in the place of its Disk, and other data in each.
func (w *world) restoreWithDisk() (p program, diskData string) {
	p = program{"data": standalone(props{"node": "pve1"}), "vm": user("scsi1")}
	w.up(p)
	require.NoError(w.t, w.cluster.Restore(w.id("vm")))
	require.NoError(w.t, w.cluster.Write(w.id("vm"), "scsi1", "since the restore"))
	return p, w.content()
}

func withCopyChoice(choice string) program {
	slot := props{"diskId": pt.Ref{Resource: "data", Output: "id"}, "serial": "data", "discard": true, "onDiskCopy": choice}
	return program{"data": standalone(props{"node": "pve1", "restart": "auto"}), "vm": vm(debian, disks(props{"scsi1": slot}))}
}

func TestACopyInThePlaceOfADiskIsReportedAndNeverFreed(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p, diskData := w.restoreWithDisk()
		assert.Contains(t, strings.Join(w.Refresh().Warnings["vm"], " "), "scsi1 of VM")
		w.refused(p, "onDiskCopy: adopt", "onDiskCopy: detach")
		w.fails(w.DestroyTargets("vm"), "Both were kept")
		assert.Equal(t, "since the restore", w.tokens("vm")["scsi1"])
		assert.Equal(t, diskData, w.content())
	})
}

func TestACopyCanBecomeTheDisksData(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		_, diskData := w.restoreWithDisk()
		w.MustUp(withCopyChoice("adopt"))
		require.NoError(t, w.Refresh().Err())
		assert.Equal(t, "since the restore", w.content())
		assert.Equal(t, w.Output("data", "volume"), w.vm("vm").Volumes["scsi1"].ID)
		assert.Equal(t, diskData, w.holder().Volumes["unused0"].Token)
		w.end(withCopyChoice("adopt"))
	})
}

func TestAVMCanGoBackFromACopyToItsDisk(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		_, diskData := w.restoreWithDisk()
		w.up(withCopyChoice("detach"))
		assert.Equal(t, diskData, w.tokens("vm")["scsi1"])
		assert.Equal(t, "since the restore", w.vm("vm").Volumes["unused0"].Token)
		w.end(withCopyChoice("detach"))
	})
}

func TestAVolumeThatWasKeptEarlierOutlastsRemovedDisksDelete(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(program{"data": standalone(), "vm": vm(debian, disks(props{"scsi1": data()}))})
		w.up(program{"data": standalone(), "vm": user("scsi1")})
		kept := w.Output("vm", "keptVolumes.scsi1").(string)

		p := program{"data": standalone(), "vm": user("scsi1", props{"removedDisks": "delete"})}
		w.up(p)
		assert.True(t, w.exists("pve1", kept))
		w.end(p)
	})
}

func TestDestroyKeepsAVolumeThatAStrangerUses(t *testing.T) {
	for name, later := range map[string]props{"kept": {}, "attached": disks(props{"scsi1": data()})} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.up(one(debian, disks(props{"scsi1": data()})))
				volume := w.vm("vm").Volumes["scsi1"].ID
				w.up(one(debian, later))
				w.addUserOf(300, "pve2", volume)

				assert.Empty(t, w.writes(func() { w.fails(w.Destroy(), volume, "in use by VM 300 (stranger) on pve2 (as scsi0)") }))
				w.destroyByHand(300)
				w.destroy()
			})
		})
	}
}

func TestAVolumeThatAStrangerUsesIsNeitherFreedMovedNorGrown(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, disks(props{"scsi1": data()})))
		w.addUserOf(300, "pve2", w.vm("vm").Volumes["scsi1"].ID)
		w.refused(one(debian, props{"removedDisks": "delete"}), "removedDisks: ", "in use by VM 300")
		w.refused(one(debian, disks(props{"scsi1": data(props{"storage": "nas1"})})), "in use by VM 300")
		w.refused(one(debian, disks(props{"scsi1": data(props{"size": "3G"})})), "in use by VM 300")
	})
}

func TestAKeptVolumeStaysWhileANodeThatMayUseItIsDown(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 300, Node: "pve3"}))
		w.keep()
		w.up(one(debian, disks(props{"scsi1": data()})))
		w.up(one(debian))
		require.NoError(t, w.cluster.SetNodeDown("pve3", true))
		w.fails(w.Destroy(), "node pve3 does not answer", "Bring that node back")
		require.NoError(t, w.cluster.SetNodeDown("pve3", false))
		w.destroy()
	})
}

func TestClonesKeepTheSeedThatTheyInherited(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		installing := func(name string) program {
			return program{
				"vm":    vm(debian, props{"vmId": 200}, cloudInit(props{"userData": fmt.Sprintf("#cloud-config\npackages: [%s]\n", name)})),
				"clone": vm(props{"vmId": 201, "clone": props{"vmId": outputOf("vm", "vmId")}, "node": "pve1", "powerState": "stopped"}),
			}
		}
		w.up(installing("git"))
		w.byHand(http.MethodPost, w.path(200, "/clone"), "newid", "300", "full", "1")
		assert.Contains(t, w.MustUp(installing("curl")).Said(), "stays, because it is in use by VM")
		for _, vmid := range []int{201, 300} {
			w.byHand(http.MethodPost, w.path(vmid, "/status/start"))
			assert.Equal(t, "running", w.guest(vmid).Status)
		}
	})
}

var holderLine = regexp.MustCompile(`pulumi-virt: disk \{.*\}`)

func TestTheErrorGivesTheLineThatAHolderHasLost(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(program{"data": standalone()})
		w.setByHand(w.holder().ID, "description", "the database's volume")
		err := w.Destroy().Err()
		require.Error(t, err)
		line := holderLine.FindString(err.Error())
		w.setByHand(w.holder().ID, "description", "the database's volume\n"+line)
		w.destroy()
	})
}

func TestOneSearchOfTheClusterServesEveryDelete(t *testing.T) {
	const strangers = 50
	simulate(t, sim.Options{}, func(w *world) {
		for i := range strangers {
			require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 1000 + i}))
		}
		w.keep()
		p := program{"iso": cloudImage(props{"url": installerURL})}
		for i := range 4 {
			p[fmt.Sprint("disk", i)] = standalone()
			p[fmt.Sprint("seed", i)] = standaloneSeed(props{"storage": "nas1", "node": nil})["seed"]
		}
		w.up(p)

		before, reads := len(w.cluster.Requests()), 0
		w.Parallel = 1
		w.destroy()
		stranger := regexp.MustCompile(`/qemu/1\d{3}/`)
		for _, r := range w.cluster.Requests()[before:] {
			if stranger.MatchString(r.Path) {
				reads++
			}
		}
		assert.Equal(t, 2*strangers, reads, "each one's config and its list of snapshots")
	})
}

func TestASilentNodeDoesNotBlockADiskOnAnothersLocalStorage(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 300, Node: "pve3"}))
		w.keep()
		w.up(program{"data": standalone(props{"storage": "local-lvm", "node": "pve1"})})
		w.cluster.Intercept(func(r sim.Request) sim.Fault {
			if strings.HasPrefix(r.Path, "/nodes/pve3/") {
				return sim.Fault{Status: 595}
			}
			return sim.Fault{}
		})
		w.destroy()
	})
}

func TestPreviewWarnsOfALossThatDependsOnAnUnknownValue(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, disks(props{"scsi1": data()})))
		want := "the data of scsi1 (" + w.vm("vm").Volumes["scsi1"].ID + ") may be deleted"
		takenByANewDisk := program{"data": standalone(), "vm": user("scsi1", props{"removedDisks": "delete"})}
		assert.Contains(t, w.Preview(takenByANewDisk).Said(), want)
		assert.Contains(t, w.Preview(one(debian, props{"removedDisks": pt.Unknown{Value: "delete"}})).Said(), want)
		assert.NotContains(t, w.Preview(program{"data": standalone(), "vm": user("scsi1")}).Said(), "delete")
	})
}

func TestACopyIsKeptThoughTheHolderHasLostItsClaim(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.restoreWithDisk()
		w.setByHand(w.holder().ID, "description", "ask Bob")
		w.setByHand(w.holder().ID, "description", holderLine.FindString(w.Destroy().Err().Error()))
		w.fails(w.Destroy(), "no longer holds Disk")
		assert.Equal(t, "since the restore", w.tokens("vm")["scsi1"])
	})
}

func TestTheOnlyCopyOfADiskIsNotDetachedForAVolumeThatIsGone(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(withCopyChoice("refuse"))
		content := w.content()
		w.byHand(http.MethodPost, w.path(w.id("vm"), "/move_disk"), "disk", "scsi1", "storage", "nas1", "delete", "1")
		refresh := w.Refresh()
		assert.Contains(t, refresh.Said(), "That is the only copy")

		assert.Empty(t, w.writes(func() { w.fails(w.Up(withCopyChoice("detach"), "vm"), "is not on its storage", "onDiskCopy: adopt") }))
		require.NoError(t, w.Up(withCopyChoice("adopt"), "vm").Err())
		w.MustUp(withCopyChoice("adopt"))
		assert.Equal(t, content, w.content())
	})
}

func TestADiskThatIsDetachedByHandJustBeforeItsMoveIsNotFreed(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, disks(props{"scsi1": data()})))
		vmid, content := w.id("vm"), w.tokens("vm")["scsi1"]
		w.once("POST move_disk", sim.Fault{Delay: 20 * time.Second}, after(time.Second, func() { w.setByHand(vmid, "delete", "scsi1") }))
		w.MustUp(one(debian, disks(props{"scsi1": data(props{"storage": "nas1"})})))
		assert.Equal(t, content, w.tokens("vm")["scsi1"])
	})
}

func TestACreateReadsFewOtherGuestsAndADisksDestroyReadsEachTwice(t *testing.T) {
	const others = 100
	simulate(t, sim.Options{}, func(w *world) {
		for i := range others {
			require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 2000 + i, Config: map[string]string{"scsi0": "cephpool:1"}}))
		}
		w.keep()
		asked := func(command func()) (count int) {
			before := len(w.cluster.Requests())
			command()
			for _, r := range w.cluster.Requests()[before:] {
				if strings.Contains(r.Path, "/qemu/20") {
					count++
				}
			}
			return count
		}
		p := program{
			"data": standalone(props{"storage": "cephpool"}),
			"db":   vm(debian, disks(props{"scsi0": props{"size": "8G"}, "scsi1": props{"diskId": output("data", "id")}})),
		}
		assert.LessOrEqual(t, asked(func() { require.NoError(t, w.Up(p).Err()) }), 32, "the newest, which a killed run may have left")
		assert.LessOrEqual(t, asked(func() { require.NoError(t, w.Destroy().Err()) }), 2*others)
	})
}
