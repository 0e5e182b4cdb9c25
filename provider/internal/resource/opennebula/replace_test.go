package opennebula_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

func rebuildOnChange(r *providertest.Resource) { r.ReplaceOnChanges = []string{"description"} }
func replace(r *providertest.Resource)         { r.Replace = true }
func deleteFirst(r *providertest.Resource)     { r.DeleteBeforeReplace = true }

func TestAReplacementThatIsBoundToFailDeletesNothing(t *testing.T) {
	for reason, mistake := range map[string][]any{
		`no template "debain-12"`: {"template", "debain-12"},
		`no image "debain-12"`:    {"disks", props{"vdc": props{"image": "debain-12"}}},
		`no network "privat"`:     {"nics", props{"eth0": props{"network": "privat"}}},
		`no host has room`:        {"memory", "4T"},
		`would have no disk7`:     {"os", props{"boot": "disk7"}},
	} {
		t.Run(reason, func(t *testing.T) {
			simulate(t, sim.Options{}, func(t *testing.T, w *world) {
				w.settle(withDisk(web()))
				old := w.vm("web").ID
				edited := withDisk(web(append(mistake, "description", "rebuilt")...))
				w.refuses(withOptions(edited, "web", rebuildOnChange), reason, "nothing was deleted")

				// With --replace, only the delete shows that there is an old VM.
				forced := withOptions(withOptions(edited, "web", replace), "web", deleteFirst)
				assert.Empty(t, w.writesDuring(func() { assert.ErrorContains(t, w.Up(forced).Err(), reason) }))
				assert.Equal(t, []any{old, "RUNNING"}, []any{w.vm("web").ID, w.vm("web").State})
			})
		})
	}
}

func TestAnImageIsNotDeletedForAURLThatCannotBeRead(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(imageProgram("name", "base"))
		before := w.cloud.Inventory()
		w.cloud.SetDownload("https://example.com/typo.qcow2", sim.Download{Missing: true})
		require.ErrorContains(t, w.Up(imageProgram("name", "base", "url", "https://example.com/typo.qcow2")).Err(), "nothing was deleted")
		assert.Equal(t, before, w.cloud.Inventory())

		w.cloud.FailNext(sim.StepDownload, "connection reset")
		require.ErrorContains(t, w.Up(imageProgram("name", "base", "url", "https://example.com/b.qcow2")).Err(), "nothing was deleted")
		assert.Equal(t, before, w.cloud.Inventory())
	})
}

func TestACorrectProgramDrawsNoWarning(t *testing.T) {
	for name, image := range map[string]any{"id": ref{Resource: "os", Output: "id"}, "name": ref{Resource: "os", Output: "name"}, "text": "base"} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(t *testing.T, w *world) {
				declare := func(pairs ...any) program {
					nics := props{"eth0": props{"network": "private", "ipv4": "10.0.0.50"}}
					p := withDisk(scratch(append(pairs, "disks", props{"vda": props{"image": image}}, "nics", nics)...))
					p["os"] = imageProgram("name", "base")["os"]
					return withOptions(p, "web", func(r *providertest.Resource) { r.DependsOn = []string{"os"} })
				}
				for _, p := range []program{
					declare(), declare("tags", props{"a": "b"}), withOptions(declare("description", "rebuilt"), "web", rebuildOnChange),
				} {
					for _, result := range []providertest.Result{w.Preview(p), w.Up(p)} {
						require.NoError(t, result.Err())
						assert.Empty(t, result.Warnings)
					}
				}
			})
		})
	}
}

func TestALockedVMGetsNoReplacement(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(web())
		w.byHand("vm.lock", w.vm("web").ID, 1)
		rebuilt := withOptions(web("description", "rebuilt"), "web", rebuildOnChange)
		w.refuses(rebuilt, "onevm unlock 0")
		w.byHand("vm.unlock", w.vm("web").ID)
		assert.Equal(t, "replace", w.settle(rebuilt).Ops["web"])
	})
}

func TestAForcedReplacementThatSharesADiskOrAnAddressNamesDeleteBeforeReplace(t *testing.T) {
	for name, p := range map[string]program{"Disk": withDisk(web()), "address": web("nics", props{"eth0": props{"ipv4": "10.0.0.50"}})} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(t *testing.T, w *world) {
				w.settle(p)
				forced, start := withOptions(p, "web", replace), time.Now()
				assert.Contains(t, w.Preview(forced).Said(), "deleteBeforeReplace")
				assert.Empty(t, w.writesDuring(func() { assert.ErrorContains(t, w.Up(forced).Err(), "deleteBeforeReplace") }))
				assert.Less(t, time.Since(start), 10*time.Second)

				assert.Equal(t, "replace", w.MustUp(withOptions(forced, "web", deleteFirst)).Ops["web"])
				assert.Len(t, w.cloud.Inventory().VMs, 1)
			})
		})
	}
}
