package opennebula_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

func TestEverySpellingOfAnIgnoredPathLeavesTheCloudAlone(t *testing.T) {
	for _, paths := range [][]string{
		{"tags[*]", "nics.eth0.securityGroups[*]"},
		{"tags.*", "nics[*].securityGroups[0]"},
		{`["tags"]["role"]`, "nics.*.securityGroups.*"},
	} {
		simulate(t, sim.Options{}, func(t *testing.T, w *world) {
			declare := func(pairs ...any) program {
				r := web(append(pairs, "tags", props{"role": "ours"}, "nics", props{"eth0": props{"securityGroups": []string{"web"}}})...)["web"]
				r.IgnoreChanges = paths
				return program{"web": r}
			}
			w.settle(declare())
			id := w.Output("web", "vmId")
			w.byHand("vm.update", id, `ROLE="theirs"`, 1)
			w.byHand("vm.attachsg", id, 0, 101)
			w.byHand("vm.detachsg", id, 0, 100)
			require.NoError(t, w.Refresh().Err())
			assert.Empty(t, w.Preview(declare()).Ops, paths)

			w.MustUp(declare("description", "edited"))
			assert.Equal(t, "theirs", attribute("ROLE")(w), paths)
			assert.Equal(t, []int{0, 101}, onlyNIC(w.vm("web")).SecurityGroups, paths)
		})
	}
}
