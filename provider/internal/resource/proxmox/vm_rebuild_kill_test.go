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

// rebuildKills has a request in each stage of a rebuild: the copy, the hand-over, the shutdown and the start on the new disk.
var rebuildKills = []string{"POST clone", "POST move_disk", "POST shutdown", "POST start"}

func TestAKilledRebuildEndsAsTheEditedProgramSays(t *testing.T) {
	for _, at := range rebuildKills {
		for next, want := range map[string]string{"debian-12": "used", "debian-13": "debian-13", "debian-14": "debian-14"} {
			t.Run(at+", then "+next, func(t *testing.T) {
				withOrigins(t, func(w *world) {
					w.upUsed(one(clonedFrom("debian-12"), rebuilds))
					w.killAt(at, one(clonedFrom("debian-13"), rebuilds))
					require.NoError(t, w.Refresh().Err())
					p := one(clonedFrom(next), rebuilds)
					w.up(p)
					w.requireRunsOn(want)
					w.end(p)
				})
			})
		}
	}
}

func TestADestroyTakesAllThatAKilledRebuildHasLeft(t *testing.T) {
	for _, at := range rebuildKills {
		t.Run(at, func(t *testing.T) {
			withOrigins(t, func(w *world) {
				w.up(one(clonedFrom("debian-12"), rebuilds))
				w.killAt(at, one(clonedFrom("debian-13"), rebuilds))
				w.destroy()
			})
		})
	}
}

func TestTheOldDisksGoBackAlsoInTheRunAfterAKill(t *testing.T) {
	withOrigins(t, func(w *world) {
		w.upUsed(one(clonedFrom("debian-12"), rebuilds))
		bad := one(clonedFrom("broken"), rebuilds, props{"memory": "8G"})
		w.killAt("POST start", bad)
		assert.Contains(t, w.Preview(bad).Said(), "delete the new ones with what was written to them")
		w.fails(w.Up(bad), "The old disks are back")
		w.requireRunsOn("used")
		assert.Equal(t, "2048", w.vm("vm").Config["memory"])
		w.destroy()
	})
}

func TestARebuildFreesNothingThatSomebodyHasChangedSinceAKill(t *testing.T) {
	withOrigins(t, func(w *world) {
		w.upUsed(one(clonedFrom("debian-12"), rebuilds))
		old := w.vm("vm").Volumes["scsi0"].ID
		p := one(clonedFrom("debian-13"), rebuilds)
		w.killAt("POST start", p)
		w.byHand(http.MethodPost, w.path(100, "/move_disk"), "disk", "scsi0", "storage", "nas1", "delete", "1")
		assert.Contains(t, w.up(p).Said(), "leave "+old+" as an unused disk")
		assert.Equal(t, map[string]string{"scsi0": "debian-13", "unused0": "used"}, w.tokens("vm"))
		w.end(p)
	})
}

func TestTheNoteOfARebuildCannotFreeAKeptDisk(t *testing.T) {
	withOrigins(t, func(w *world) {
		w.up(one(clonedFrom("debian-12"), rebuilds, disks(props{"scsi1": data()})))
		require.NoError(t, w.cluster.Write(100, "scsi1", "kept"))
		p := one(clonedFrom("debian-12"), rebuilds)
		w.up(p)
		note := strings.NewReplacer("OLD", w.vm("vm").Volumes["scsi0"].ID, "NEW", w.Output("vm", "keptVolumes.scsi1").(string)).
			Replace(`{"vmid":100,"node":"pve1","disks":{"scsi0":{"origin":"clone-0","key":"unused0","old":"OLD","new":"NEW"}}}`)
		w.setByHand(100, "description", "pulumi-virt: unfinished rebuild "+note)
		require.NoError(t, w.Refresh().Err())
		w.up(p)
		assert.Equal(t, "kept", w.tokens("vm")["unused0"])
		assert.NotContains(t, w.vm("vm").Config, "description")
		w.end(p)
	})
}

func TestAStagingVMThatNoNoteTellsOfIsNamed(t *testing.T) {
	for name, lose := range map[string]func(*world){
		"the VM is deleted":         func(w *world) { w.loseByHand(100) },
		"its notes are overwritten": func(w *world) { w.setByHand(100, "description", "mine") },
	} {
		t.Run(name, func(t *testing.T) {
			for _, command := range []func(*world) pt.Result{
				func(w *world) pt.Result { return w.Refresh() }, func(w *world) pt.Result { return w.Destroy() },
			} {
				withOrigins(t, func(w *world) {
					w.up(one(clonedFrom("debian-12"), rebuilds))
					w.killAt("POST clone", one(clonedFrom("debian-13"), rebuilds))
					time.Sleep(time.Minute)
					lose(w)
					assert.Contains(t, fmt.Sprint(command(w).Warnings), "VM 101 (pulumi-rebuild-100)")
				})
			}
		})
	}
}

func TestACreateThatWasInterruptedInItsFirstTaskKnowsItsOrigin(t *testing.T) {
	for route, origin := range map[string]func(string) props{"POST clone": clonedFrom, "POST qemu": filledFrom} {
		t.Run(route, func(t *testing.T) {
			withOrigins(t, func(w *world) {
				w.once(route, sim.Fault{}, after(100*time.Millisecond, w.Interrupt))
				require.Error(t, w.Up(one(origin("debian-13"), rebuilds)).Err())
				time.Sleep(time.Minute)
				p := one(origin("debian-14"), rebuilds)
				w.up(p)
				w.requireRunsOn("debian-14")
				w.end(p)
			})
		})
	}
}
