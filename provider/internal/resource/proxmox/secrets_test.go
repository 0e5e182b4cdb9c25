package proxmox_test

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func secret(value any) pt.Secret { return pt.Secret{Value: value} }

// exposedBy previews, applies and refreshes a program, and returns all that could be read on the way.
func (w *world) exposedBy(p program) []string {
	preview, up := w.Preview(p), w.Up(p)
	require.NoError(w.t, preview.Err())
	require.NoError(w.t, up.Err())
	exposed := w.Exposed(preview, up)
	exposed = append(exposed, w.Exposed(w.Refresh())...)
	require.Empty(w.t, w.Preview(p).Diffs)
	return exposed
}

// The table of inputs covers the whole schema. Each input with text in it is secret in turn.
func TestNoSecretInputIsExposed(t *testing.T) {
	for _, c := range inputCases(t) {
		value := c.values[0]
		words := pt.SecretTexts(value)
		isAlwaysRefused := c.token == containerToken && c.path == "disks.mp0.diskId" // The next test has that.
		if len(words) == 0 || isAlwaysRefused {
			continue
		}
		t.Run(strings.TrimPrefix(c.token, "virt:proxmox:")+" "+c.path, func(t *testing.T) {
			t.Parallel()
			simulate(t, stocked(c.version), func(w *world) {
				if c.root {
					w.becomeRoot()
				}
				if c.probe == "ha:group" {
					w.byHand("POST", "/cluster/ha/groups", "group", "red", "nodes", "pve1,pve2,pve3")
				}
				p := c.program(secret(value))
				// What the program also gives in the clear is no secret.
				declared := strings.ToLower(strings.Join(pt.SecretTexts(c.program(nil)[subject].Inputs), " "))
				words = slices.DeleteFunc(words, func(word string) bool { return strings.Contains(declared, strings.ToLower(word)) })
				exposed := w.exposedBy(p)
				exposed = append(exposed, w.Exposed(w.Destroy())...)
				// The status is one of three fixed words, which a powerState shares.
				exposed = slices.DeleteFunc(exposed, func(line string) bool { return strings.HasPrefix(line, "it output status: ") })
				assert.Empty(t, pt.Leaks(exposed, words...))
			})
		})
	}
}

func TestASecretIsNotExposedByTheErrorThatRefusesIt(t *testing.T) {
	for _, c := range inputCases(t) {
		var wrong any = "zq7wrong, \"zq8/é\""
		switch c.values[0].(type) {
		case list:
			wrong = list{wrong}
		case props:
			continue
		}
		t.Run(strings.TrimPrefix(c.token, "virt:proxmox:")+" "+c.path, func(t *testing.T) {
			t.Parallel()
			simulate(t, stocked(c.version), func(w *world) {
				assert.Empty(t, pt.Leaks(w.Exposed(w.Preview(c.program(secret(wrong)))), "zq7", "zq8"))
			})
		})
	}
}

func TestASecretInExtraConfigIsSecretInTheTypedOutputs(t *testing.T) {
	extra := props{
		"ciuser": "zqextra", "ipconfig0": "ip=10.77.0.5/24", "searchdomain": "zq",
		"smbios1": "uuid=11111111-2222-3333-4444-555555555555,base64=1,serial=" + base64.StdEncoding.EncodeToString([]byte("zqserial")),
	}
	each := props{}
	for key, value := range extra {
		each[key] = secret(value)
	}
	for _, extraConfig := range []any{each, secret(extra)} {
		simulate(t, sim.Options{}, func(w *world) {
			exposed := w.exposedBy(one(debian, props{"extraConfig": extraConfig}))
			assert.Equal(t, "zqserial", w.Output("vm", "smbios.serial"))
			assert.Empty(t, pt.Leaks(exposed, "zq", "10.77.0.5"))
			assert.False(t, pt.At(w.Get("vm").Outputs, "nics.net0.bridge").Secret())
		})
	}
}

func TestThePendingKeysOfASecretExtraConfigAreSecret(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian))
		w.MustUp(one(debian, props{"restart": "never", "extraConfig": secret(props{"tdf": "1"})}))
		assert.Equal(t, list{"tdf"}, w.Output("vm", "pendingChanges"))
		assert.True(t, w.Get("vm").Outputs.Get("pendingChanges").Secret())
	})
}

func TestACloneKeepsTheSecretsOfItsSource(t *testing.T) {
	for _, by := range []string{"vmId", "name"} {
		simulate(t, sim.Options{}, func(w *world) {
			p := program{"a": vm(blank, props{
				"isTemplate": true, "description": secret("zqinherited\r\n"), "tags": list{secret("ZQtag")}, "extraConfig": props{"ciuser": secret("zq")},
			})}
			if by == "name" {
				w.up(p) // A later run knows the source from its state.
			}
			p["b"] = vm(props{"clone": props{by: pt.Ref{Resource: "a", Output: by}}})
			p["c"] = vm(props{"clone": props{by: pt.Ref{Resource: "a", Output: by}}, "description": "mine"})
			exposed := w.exposedBy(p)

			assert.Contains(t, w.Output("b", "description"), "zqinherited")
			assert.Empty(t, pt.Leaks(exposed, "zq"))
			assert.Contains(t, exposed, "c output description: mine")
			assert.Contains(t, exposed, "b output name: b")
		})
	}
}

func TestTheSecretStorageOfADiskIsSecretInItsVM(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		exposed := w.exposedBy(program{
			"data": {Type: diskToken, Inputs: props{"storage": secret("nas1"), "size": "1G"}},
			"vm":   vm(debian, props{"disks": props{"scsi1": props{"diskId": pt.Ref{Resource: "data", Output: "id"}}}}),
		})
		assert.Empty(t, pt.Leaks(exposed, "nas1"))
	})
}

func TestAPasswordThatIsAlsoAWordMakesNoOutputSecret(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		exposed := w.exposedBy(one(debian, props{"cloudInit": props{"password": secret("pve1")}, "node": nil}))
		assert.NotEmpty(t, pt.Leaks(exposed, "cephpool:"))
		assert.False(t, w.Get("vm").Outputs.Get("currentNode").Secret())
	})
}

func TestNoPartOfASecretURLIsExposed(t *testing.T) {
	const address = "https://zquser:zqpass@" + webHost + "/s/Zq7token/zqname%20x.qcow2?key=zqkey"
	for _, download := range []sim.Download{{}, {Status: 404}} {
		simulate(t, imageDownloads(map[string]sim.Download{address: download}), func(w *world) {
			p := imageProgram(props{"url": secret(address)})
			preview, up := w.Preview(p), w.Up(p)
			assert.Equal(t, download.Status != 0, up.Err() != nil)
			assert.Empty(t, pt.Leaks(w.Exposed(preview, up), "zq", webHost))
			assert.NotContains(t, fmt.Sprint(w.files()), "zq")
		})
	}
}

func TestASecretThatTheServerQuotesInAnyFormIsRedacted(t *testing.T) {
	const long, short = "zqhead middle zqtail/é", "middle"
	const lines = "#cloud-config\nruncmd:\n- echo zqline of a script\n- login --token=zq7token\n"
	for _, quoted := range []string{
		long, strings.ToUpper(long), url.QueryEscape(long), url.PathEscape(long), base64.StdEncoding.EncodeToString([]byte(long)),
		"- echo zqline of a script", "bad token zq7token",
	} {
		simulate(t, sim.Options{}, func(w *world) {
			w.cluster.Intercept(func(r sim.Request) (fault sim.Fault) {
				if route(r) == "POST start" {
					fault.FailTask = "refused <" + quoted + ">"
				}
				return fault
			})
			up := w.Up(one(debian, props{
				"description": secret(long), "cloudInit": props{"user": secret(short), "userData": lines, "storage": "nas1"},
			}))
			require.Error(t, up.Err())
			assert.Regexp(t, `refused <(bad token )?\[secret\]>`, up.Err().Error())
			assert.Empty(t, pt.Leaks(w.Exposed(up), "zq"), "the partial state too")
		})
	}
}

func TestASecretOfOneResourceIsRedactedInTheMessagesOfAnother(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := program{"a": vm(blank, props{"name": secret("zqname"), "vmId": 200})}
		w.up(p)
		p["b"] = pt.Resource{Type: vmToken, Inputs: props{"clone": props{"name": "zqnam"}}, DependsOn: []string{"a"}}
		p["c"] = pt.Resource{Type: vmToken, Inputs: vm(blank, props{"vmId": 200}).Inputs, DependsOn: []string{"a"}}
		up := w.Up(p)
		require.Len(t, up.Errors, 2)
		assert.Empty(t, pt.Leaks(w.Exposed(up), "zqname"))
	})
}

func TestAnIDDoesNotHoldASecretName(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := program{"pool": {Type: "virt:proxmox:Pool", Inputs: props{"name": secret("zqpool")}}}
		assert.Empty(t, pt.Leaks(w.exposedBy(p), "zqpool"))
		w.end(p)
	})
}

func TestAliasesThatMultiplyAreRefusedBeforeAnyChange(t *testing.T) {
	text := "#cloud-config\na: &a " + strings.Repeat("x", 100_000) + "\nusers:\n- name: u\n  groups: [" + strings.Repeat("*a,", 200) + "]\n"
	simulate(t, sim.Options{}, func(w *world) {
		w.refused(one(debian, props{"cloudInit": props{"user": "u", "userData": text}}), "cloudInit.userData: line 4", "more than 4 MiB", "Use fewer aliases")
	})
}

func TestASecretArgumentOfAFunctionIsRedacted(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		_, err := w.Invoke("virt:proxmox:getVm", props{"name": secret("zqname")})
		require.ErrorContains(t, err, "[secret]")
		assert.NotContains(t, err.Error(), "zqname")
	})
}

func TestAnEndpointIsRedactedOnlyIfItselfIsSecret(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		const endpoint, token = "cluster.test", "ci@pve!wrong=00000000-0000-0000-0000-000000000000"
		w.Config = props{"proxmox": secret(props{"endpoint": endpoint, "apiToken": token})}
		w.fails(w.Up(one(blank)), endpoint)

		w.Config = props{"proxmox": props{"endpoint": secret(endpoint), "apiToken": token}}
		up := w.Up(one(blank))
		w.fails(up, "[secret]")
		assert.Empty(t, pt.Leaks(w.Exposed(up), endpoint))
	})
}
