package proxmox_test

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// backUpAgainAndAgain locks a VM anew whenever the provider, having seen it unlocked, looks once more.
func (w *world) backUpAgainAndAgain(vmid, times int) {
	var mu sync.Mutex
	seenUnlocked := false
	backUp := func() {
		assert.NoError(w.t, w.cluster.HoldLock(vmid, "backup", 3*time.Second))
		times--
		seenUnlocked = false
	}
	backUp()
	w.cluster.Intercept(func(r sim.Request) sim.Fault {
		mu.Lock()
		defer mu.Unlock()
		if route(r) != "GET pending" || times == 0 || w.guest(vmid).Config["lock"] != "" {
			return sim.Fault{}
		}
		if seenUnlocked {
			backUp()
		} else {
			seenUnlocked = true
		}
		return sim.Fault{}
	})
}

func TestOneBackupAfterAnotherIsWaitedFor(t *testing.T) {
	snapshot := pt.Resource{Type: "virt:proxmox:Snapshot", Inputs: props{"vmId": pt.Ref{Resource: "vm", Output: "vmId"}}}
	for name, p := range map[string]program{
		"update":   one(blank, props{"description": "edited"}),
		"snapshot": {"vm": vm(blank), "snapshot": snapshot},
		"destroy":  nil,
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.up(one(blank))
				w.backUpAgainAndAgain(w.id("vm"), 8)
				up := w.Up(p)
				require.NoError(t, up.Err())
				assert.Greater(t, strings.Count(strings.Join(up.Statuses, "\n"), "wait for the guest's backup lock"), 3)
			})
		})
	}
}

func TestTheMoveOfADiskWaitsForTheBackupOfItsVM(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(program{"data": standalone(), "vm": user("scsi1")})
		require.NoError(t, w.cluster.Write(w.id("vm"), "scsi1", "orders"))
		require.NoError(t, w.cluster.HoldLock(w.id("vm"), "backup", 10*time.Minute))
		p := program{"data": standalone(props{"storage": "nas1", "restart": "auto"}), "vm": user("scsi1")}
		time.AfterFunc(9*time.Minute, func() { assert.NotContains(t, w.holder().Config["description"], "loan") })
		written := routes(w.writes(func() { w.up(p) }))
		assert.Less(t, len(written), 20, "%v", written)
		assert.Equal(t, []string{"orders", "nas1"}, []string{w.content(), w.vm("vm").Volumes["scsi1"].Storage})
		w.end(p)
	})
}

func TestTheMoveOfADiskOutlastsOneLockTimeoutAfterAnother(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(program{"data": standalone(), "vm": user("scsi1")})
		var moves atomic.Int32
		w.cluster.Intercept(func(r sim.Request) sim.Fault {
			if route(r) == "POST move_disk" && moves.Add(1) <= 5 {
				return sim.Fault{FailTask: "can't lock file '/var/lock/qemu-server/lock-101.conf' - got timeout"}
			}
			return sim.Fault{}
		})
		p := program{"data": standalone(props{"storage": "nas1", "restart": "auto"}), "vm": user("scsi1")}
		w.up(p)
		assert.Equal(t, "nas1", w.vm("vm").Volumes["scsi1"].Storage)
		w.end(p)
	})
}

func TestARefusalNamesTheLockThatIsInTheWayOfItsRemedy(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(program{"data": standalone(), "vm": user("scsi1")})
		w.byHand(http.MethodPost, w.path(w.id("vm"), "/snapshot"), "snapname", "before")
		require.NoError(t, w.cluster.HoldLock(w.id("vm"), "snapshot-delete", time.Hour))
		phrases := []string{"Delete that snapshot first", "is locked (snapshot-delete)", "`qm unlock 101`"}
		w.refused(program{"data": standalone(props{"storage": "nas1", "restart": "auto"}), "vm": user("scsi1")}, phrases...)
		moved := user("scsi1")
		moved.Inputs["disks"].(props)["scsi0"] = props{"storage": "nas1"}
		w.refused(program{"data": standalone(), "vm": moved}, phrases...)
	})
}
