package opennebula_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

func secret(value any) providertest.Secret { return providertest.Secret{Value: value} }

// exposedBy previews, applies, refreshes and destroys a program, and returns all that could be read on the way.
func (w *world) exposedBy(p program) []string {
	preview, up := w.Preview(p), w.Up(p)
	require.NoError(w.t, preview.Err())
	require.NoError(w.t, up.Err())
	exposed := w.Exposed(preview, up)
	exposed = append(exposed, w.Exposed(w.Refresh())...)
	require.Empty(w.t, w.Preview(p).Ops)
	return append(exposed, w.Exposed(w.Destroy())...)
}

// The table of inputs covers all those of a Vm. Each one with text in it is secret in turn.
func TestNoSecretInputOfAVMIsExposed(t *testing.T) {
	for path, c := range inputCases() {
		words := providertest.SecretTexts(c.values[0])
		if len(words) == 0 {
			continue
		}
		t.Run(path, func(t *testing.T) {
			simulate(t, sim.Options{}, func(t *testing.T, w *world) {
				inputs := web()["web"].Inputs
				if path == "disks.vda.image" {
					inputs = scratch()["web"].Inputs
				}
				exposed := w.exposedBy(program{"web": {Type: vmType, Inputs: nest(inputs, path, secret(c.values[0]))}})
				// The status is one of three fixed words, which a powerState shares.
				exposed = slices.DeleteFunc(exposed, func(line string) bool { return strings.HasPrefix(line, "web output status: ") })
				assert.Empty(t, providertest.Leaks(exposed, words...))

				var wrong any = "zq7wrong, \"zq8/é\" $"
				if _, isList := c.values[0].([]string); isList {
					wrong = []any{wrong}
				}
				preview := w.Preview(program{"web": {Type: vmType, Inputs: nest(inputs, path, secret(wrong))}})
				assert.Empty(t, providertest.Leaks(w.Exposed(preview), "zq7", "zq8"))
			})
		})
	}
}

func TestNoSecretInputOfAnImageOrDiskIsExposed(t *testing.T) {
	for token, inputs := range map[string]props{
		imageType: {"name": "zqname", "datastore": "fast", "url": "https://images.test/s/zqtoken/a.qcow2", "type": "datablock"},
		diskType:  {"name": "zqname", "datastore": "fast", "size": "1234M"},
	} {
		for key, value := range inputs {
			t.Run(token+" "+key, func(t *testing.T) {
				simulate(t, sim.Options{}, func(t *testing.T, w *world) {
					exposed := w.exposedBy(program{"it": {Type: token, Inputs: with(inputs, key, secret(value))}})
					word := strings.TrimSuffix(strings.TrimPrefix(value.(string), "https://images.test/s/"), "/a.qcow2")
					assert.Empty(t, providertest.Leaks(exposed, word))
				})
			})
		}
	}
}

func TestASecretThatDriftCopiesIntoAnotherInputStaysSecret(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(web("context", props{"TOKEN": secret("zqtoken")}, "tags", props{"note": "plain"}))
		w.byHand("vm.update", w.Output("web", "vmId"), `NOTE="has zqtoken"`, 1)
		refresh := w.Refresh()
		assert.Equal(t, "has zqtoken", w.Output("web", "tags.note"))
		assert.Empty(t, providertest.Leaks(w.Exposed(refresh), "zqtoken"))
	})
}

func TestASecretURLThatTheServerQuotesIsNotPrinted(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		const url = "https://images.test/s/zqtoken/a.qcow2"
		w.settle(imageProgram("name", "base"))
		w.cloud.SetDownload(url, sim.Download{Missing: true})
		for _, name := range []string{"base", "other"} {
			up := w.Up(imageProgram("name", name, "url", secret(url)))
			require.ErrorContains(t, up.Err(), "Check the url")
			assert.Empty(t, providertest.Leaks(w.Exposed(up), "zqtoken"))
		}
	})
}
