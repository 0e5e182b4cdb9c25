package proxmox_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestAVolumeThatSomebodyElseTookOutOfItsSlotIsNotFreed(t *testing.T) {
	for name, byHand := range map[string]func(*world){
		"swapped": func(w *world) { w.setByHand(100, "scsi1", "nas1:2") },
		"moved and kept": func(w *world) {
			_, err := w.cluster.DoAs("root@pam", http.MethodPost, w.path(100, "/move_disk"), pairs("disk", "scsi1", "storage", "nas1"))
			require.NoError(w.t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.up(one(debian, disks(props{"scsi1": data()})))
				require.NoError(t, w.cluster.Write(100, "scsi1", "orders"))
				byHand(w)
				p := one(debian, disks(props{"scsi1": data(props{"storage": "nas1"})}))
				w.up(p)
				assert.Equal(t, "orders", w.tokens("vm")["unused0"])
				w.end(p)
			})
		})
	}
}

func TestTheSourceOfAKilledMoveIsFreedUnderAPasswordLogin(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.loginAs(sim.AdminUser)
		w.up(one(debian, disks(props{"scsi1": data()})))
		p := one(debian, disks(props{"scsi1": data(props{"storage": "nas1"})}))
		w.once("POST move_disk", sim.Fault{}, w.Kill)
		require.Error(t, w.Up(p).Err())
		w.up(p)
		assert.Equal(t, "nas1", w.Output("vm", "disks.scsi1.storage"))
		assert.NotContains(t, w.vm("vm").Config, "unused0")
		w.end(p)
	})
}

func TestCtrlCReturnsInTimeThoughTheServerStopsAnswering(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, disks(props{"scsi0": props{"size": "100G"}})))
		var deaf atomic.Bool
		w.cluster.Intercept(func(sim.Request) sim.Fault { return sim.Fault{Hang: deaf.Load()} })
		time.AfterFunc(5*time.Second, func() {
			deaf.Store(true)
			w.Interrupt()
		})
		p := one(debian, disks(props{"scsi0": props{"size": "100G", "storage": "nas1"}}))
		assert.Less(t, timed(func() { w.fails(w.Up(p), "interrupted") }), 10*time.Second)
		deaf.Store(false)
		w.up(p)
		w.end(p)
	})
}

func TestTheRemedyForAnotherKindOfEFIDiskWorks(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		efi := func(kind string) program { return one(blank, props{"bios": "ovmf", "efiDisk": props{"type": kind}}) }
		w.up(efi("2m"))
		require.NoError(t, w.cluster.Write(100, "efidisk0", "old variables"))
		w.refused(efi("4m"), "is fixed when efidisk0 is made", "with removedDisks: delete")
		w.up(one(blank, props{"bios": "ovmf", "removedDisks": "delete"}))
		w.up(efi("4m"))
		assert.Contains(t, w.vm("vm").Config["efidisk0"], "efitype=4m")
		assert.NotEqual(t, "old variables", w.tokens("vm")["efidisk0"])
		w.end(efi("4m"))
	})
}

func TestACopyKeptByAScriptWithOurTokenSurvivesRefreshes(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian))
		w.byHand(http.MethodPost, w.path(100, "/move_disk"), "disk", "scsi0", "storage", "nas1")
		for range 2 {
			require.NoError(t, w.Refresh().Err())
		}
		w.up(one(debian))
		assert.Contains(t, w.vm("vm").Volumes, "unused0")
		w.end(one(debian))
	})
}
