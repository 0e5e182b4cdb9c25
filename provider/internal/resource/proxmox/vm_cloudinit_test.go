package proxmox_test

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func cloudInit(inputs props) props { return props{"cloudInit": inputs} }

// seeds lists the seed ISOs on every storage.
func (w *world) seeds() (seeds []sim.Volume) {
	for _, volume := range w.cluster.Volumes() {
		if strings.Contains(volume.ID, ":iso/virt-") {
			seeds = append(seeds, volume)
		}
	}
	return seeds
}

func TestTheTemplatesCloudInitDriveStaysInItsSlotUntilMoved(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, cloudInit(props{"user": "admin"})))
		assert.Contains(t, w.vm("vm").Config["ide0"], "cephpool:vm-100-cloudinit")
		assert.NotContains(t, w.vm("vm").Config, "ide2")

		p := one(debian, cloudInit(props{"user": "admin", "slot": "scsi9"}))
		w.up(p)
		assert.Contains(t, w.vm("vm").Config["scsi9"], "vm-100-cloudinit")
		assert.Equal(t, 1, w.vm("vm").Boots, "cloud-init edits never restart")
		assert.Equal(t, []any{"ide0"}, w.Output("vm", "pendingChanges"))
		w.end(p)
	})
}

func TestANICAddressAddsADriveWhereTheTemplateHasNone(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		bare := w.withTemplate("scsi0", "cephpool:2", "net0", "virtio,bridge=vmbr0")
		w.up(one(bare, props{"nics": props{"net0": props{"ipv4": "10.0.0.5/24"}}}))
		assert.Contains(t, w.vm("vm").Config["ide2"], "cephpool:vm-100-cloudinit")
		w.up(one(bare))
		assert.NotContains(t, w.vm("vm").Config, "ipconfig0")
		assert.NotContains(t, w.vm("vm").Volumes, "ide2")
		assert.Equal(t, 1, w.vm("vm").Boots)
		w.end(one(bare))
	})
}

func TestCloudInitEditsAreWrittenInPlaceAndLeaveTheDriveAlone(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		settings := props{"user": "admin", "password": "correct horse", "sshKeys": []string{aliceKey}}
		w.up(one(debian, cloudInit(settings)))
		for input, c := range map[string]struct {
			value any
			key   string
		}{
			"dnsServers": {[]string{"10.0.0.1", "2001:db8::1"}, "nameserver"},
			"password":   {"battery staple", "cipassword"},
			"sshKeys":    {[]string{bobKey}, "sshkeys"},
		} {
			before := w.vm("vm").Config[c.key]
			settings[input] = c.value
			writes := w.writes(func() { assert.Contains(t, w.up(one(debian, cloudInit(settings))).Said(), "at its next boot") })
			require.Equal(t, []string{"PUT config", "PUT cloudinit"}, routes(writes))
			assert.ElementsMatch(t, []string{c.key, "digest"}, slices.Collect(maps.Keys(writes[0].Params)))
			assert.NotEqual(t, before, w.vm("vm").Config[c.key])
		}
		assert.Contains(t, w.vm("vm").Config["sshkeys"], "%20cardno%3A000000000001")
		assert.Equal(t, 1, w.vm("vm").Boots)
		w.end(one(debian, cloudInit(settings)))
	})
}

func TestCustomUserDataIsEditedAndDroppedInPlace(t *testing.T) {
	simulate(t, sim.Options{Faults: []string{sim.FlakyFree}}, func(w *world) {
		with := func(userData any) program {
			return one(debian, props{"node": "pve2", "nics": props{"net0": props{"ipv4": "10.0.0.5/24"}}},
				cloudInit(props{"user": "admin", "sshKeys": []string{aliceKey}, "userData": userData}))
		}
		instanceID := regexp.MustCompile(`instance-id: \S+`)
		w.up(with("#cloud-config\npackages: [git]\n"))
		first, tokens := w.vm("vm").Volumes["ide0"], w.tokens("vm")
		require.Equal(t, []sim.Volume{first}, w.seeds())
		for _, text := range []string{"packages: [git]", aliceKey, "admin", "10.0.0.5"} {
			assert.Contains(t, string(first.Data), text)
		}
		assert.Len(t, w.cluster.Volumes(), len(w.found.Volumes)+2, "the inherited drive is gone")
		w.RequireSettled(with("\ufeff#cloud-config\r\npackages: [git]\r\n"))

		result := w.up(with("#!/bin/sh\necho hello\n"))
		assert.Equal(t, []string{"cloudInit.userData"}, result.Paths("vm"))
		assert.Contains(t, result.Said(), "only if you also change cloudInit.instanceId")
		second := w.vm("vm").Volumes["ide0"]
		require.Equal(t, []sim.Volume{second}, w.seeds())
		assert.Contains(t, string(second.Data), "echo hello")
		assert.Equal(t, instanceID.Find(first.Data), instanceID.Find(second.Data))

		w.up(with(nil))
		assert.Contains(t, w.vm("vm").Config["ide0"], "vm-100-cloudinit")
		assert.Empty(t, w.seeds())
		w.up(with("#cloud-config\n{}\n"))
		p := one(debian, props{"node": "pve2"})
		w.up(p)
		got := w.vm("vm")
		assert.Contains(t, got.Config["ide0"], "vm-100-cloudinit", "the template's drive is back")
		assert.Equal(t, []any{1, "order=scsi0", tokens}, []any{got.Boots, got.Config["boot"], w.tokens("vm")})
		assert.Empty(t, got.Pending)
		w.end(p)
	})
}

func TestBrokenUserDataIsReportedByLineWithoutItsContent(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		result := w.Preview(one(debian, cloudInit(props{"userData": "#cloud-config\npassword: hunter22\n  oops: [\n"})))
		w.fails(result, "cloudInit.userData", "line 3")
		assert.NotContains(t, result.Err().Error(), "hunter22")
	})
}

func TestASeedThatWasSwappedByHandIsPutBack(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(debian, cloudInit(props{"hostname": "web"}))
		w.up(p)
		seed := w.vm("vm").Volumes["ide0"].ID
		w.setByHand(100, "ide0", "none,media=cdrom")
		assert.Equal(t, "update", w.Refresh().Ops["vm"])
		w.up(p)
		assert.Equal(t, seed, w.vm("vm").Volumes["ide0"].ID)
		w.destroyByHand(100)
		w.destroy()
	})
}

func TestAStandaloneSeedIsEditedAndMigratesWithItsVM(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		at := func(node, text string) program {
			return program{
				"seed": {Type: "virt:proxmox:CloudInit", Inputs: props{"storage": "local", "node": node, "userData": "#!/bin/sh\necho " + text + "\n"}},
				"vm":   vm(debian, props{"node": node}, cloudInit(props{"seed": pt.Ref{Resource: "seed", Output: "volume"}})),
			}
		}
		for _, step := range [][2]string{{"pve1", "one"}, {"pve1", "two"}, {"pve2", "two"}, {"pve3", "three"}} {
			assert.NotEqual(t, "replace", w.up(at(step[0], step[1])).Ops["vm"])
			got := w.vm("vm")
			assert.Equal(t, []any{step[0], 1}, []any{got.Node, got.Boots})
			assert.Contains(t, string(got.Volumes["ide0"].Data), "echo "+step[1])
			assert.Len(t, w.seeds(), 1)
		}
		w.end(at("pve3", "three"))
	})
}

// guests gives the default template's clones a behaviour.
func (w *world) guests(guest sim.Guest) { require.NoError(w.t, w.cluster.SetGuest(9000, guest)) }

func TestAMissingAgentStallsNothingUnlessWaitedFor(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.guests(sim.Guest{NoAgent: true})
		assert.Less(t, timed(func() { w.MustUp(one(debian)); w.RequireSettled(one(debian)) }), 12*time.Second)
		assert.Empty(t, w.Output("vm", "ipv4Address"))
		p := one(debian, props{"nics": props{"net0": props{"ipv4": "10.0.0.5/24", "ipv6": "2001:db8::5/64"}}})
		w.up(p)
		assert.Equal(t, props{"net0": []any{"10.0.0.5", "2001:db8::5"}}, w.Output("vm", "addresses"))
		assert.Less(t, timed(func() { w.end(p) }), 6*time.Second, "only the refresh asks the agent, once")
	})
}

func TestAWaitThatTimesOutKeepsTheVMAndTheNextUpWaitsAgain(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.guests(sim.Guest{NoAgent: true})
		p := one(debian, props{"waitFor": "ipv4", "waitTimeout": "30s", "nics": props{"net0": props{"ipv4": "10.0.0.5/24"}}})
		for range 2 {
			assert.InDelta(t, 36, timed(func() { w.fails(w.Up(p), "to be ready (waitFor: ipv4)", "agent is not running", "waitTimeout") }).Seconds(), 6)
			require.NoError(t, w.Refresh().Err())
		}
		assert.NotContains(t, w.vm("vm").Config, "description")
		require.NoError(t, w.cluster.SetGuest(100, sim.Guest{}))
		w.up(p)
		assert.Len(t, w.cluster.VMs(), 2)
		w.end(p)
	})
}

func TestOnlyTheNICsOwnAddressOfTheAskedFamilyCounts(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.guests(sim.Guest{DHCP6: time.Second, DHCP4: 11 * time.Second, Interfaces: []sim.Interface{
			{Name: "docker0", MAC: "02:42:00:00:00:01", Addresses: []string{"172.17.0.1/16"}}, {Name: "veth1", MAC: "02:42:00:00:00:02"},
		}})
		p := program{"four": vm(debian, props{"waitFor": "ipv4"}), "six": vm(debian, props{"waitFor": "ipv6"})}
		require.NoError(t, w.Up(p).Err())
		assert.Equal(t, props{"net0": []any{w.Output("four", "ipv4Address"), w.Output("four", "ipv6Address")}}, w.Output("four", "addresses"))
		assert.NotEqual(t, "172.17.0.1", w.Output("four", "ipv4Address"))
		assert.Empty(t, w.Output("six", "ipv4Address"))
		assert.NotContains(t, w.Output("six", "ipv6Address"), "fe80")
		assert.NotEmpty(t, w.Output("six", "ipv6Address"))
		w.end(p)
	})
}

func TestTheAddressKeepsItsValueAndDoesNotJump(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(debian, props{"waitFor": "ipv4"})
		w.up(p)
		address := w.Output("vm", "ipv4Address")
		require.NotEmpty(t, address)
		floating := sim.Interface{Name: "eth0", MAC: w.Output("vm", "macAddresses.net0").(string), Addresses: []string{"10.0.0.1/32"}}
		for _, stage := range []func(){
			func() { require.NoError(t, w.cluster.SetGuest(100, sim.Guest{Interfaces: []sim.Interface{floating}})) },
			func() { require.NoError(t, w.cluster.SetGuest(100, sim.Guest{NoAgent: true})) },
			func() { w.byHand(http.MethodPost, w.path(100, "/status/stop")) },
		} {
			stage()
			w.RequireSettled(p)
			assert.Equal(t, address, w.Output("vm", "ipv4Address"))
			assert.Contains(t, w.Output("vm", "addresses.net0"), "10.0.0.1")
		}
		w.end(p)
	})
}

func TestAMissingAgentPrivilegeEndsTheWaitAtOnce(t *testing.T) {
	for waitFor, privilege := range map[string]string{"ipv4": "VM.GuestAgent.Audit", "cloudInit": "VM.GuestAgent.FileRead"} {
		t.Run(waitFor, func(t *testing.T) {
			simulate(t, sim.Options{Version: "9.0"}, func(w *world) {
				w.setEnv("PROXMOX_VE_API_TOKEN", w.token(sim.Grant{Path: "/", Role: "Administrator", Except: []string{privilege, "VM.GuestAgent.Unrestricted"}}))
				assert.Less(t, timed(func() { w.fails(w.Up(one(debian, props{"waitFor": waitFor})), "a role with "+privilege) }), 10*time.Second)
				w.destroy()
			})
		})
	}
}

func TestWaitingForCloudInitReportsItsErrors(t *testing.T) {
	for name, c := range map[string]struct {
		guest sim.Guest
		want  string
	}{
		"finishes":  {sim.Guest{CloudInit: 2 * time.Minute}, ""},
		"fails":     {sim.Guest{CloudInitError: "package foo not found"}, "package foo not found"},
		"forbidden": {sim.Guest{NoExec: true}, "may not read"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.guests(c.guest)
				p := one(debian, props{"waitFor": "cloudInit"})
				if c.want == "" {
					assert.Greater(t, timed(func() { w.MustUp(p) }), 2*time.Minute)
					assert.NotEmpty(t, w.Output("vm", "ipv4Address"))
					w.RequireSettled(p)
				} else {
					assert.Less(t, timed(func() { w.fails(w.Up(p), c.want) }), 30*time.Second)
				}
				w.destroy()
			})
		})
	}
}

func TestWaitingForAPortTriesTheStaticAddressWithoutAnAgent(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		opens := time.Now().Add(time.Minute)
		w.Context = lifecycle.WithDialer(context.Background(), func(_ context.Context, _, address string) (net.Conn, error) {
			assert.Equal(t, "10.0.0.5:22", address)
			if time.Now().Before(opens) {
				return nil, errors.New("connection refused")
			}
			ours, _ := net.Pipe()
			return ours, nil
		})
		p := one(debian, props{"agent": false, "waitFor": "port", "waitPort": 22, "nics": props{"net0": props{"ipv4": "10.0.0.5/24"}}})
		assert.InDelta(t, 60, timed(func() { w.MustUp(p) }).Seconds(), 2)
		w.end(p)
	})
}

func TestAPasswordThatNoSeedCanHoldFailsBeforeTheVMIsMade(t *testing.T) {
	for password, complaint := range map[string]string{
		"$y$j9T$" + strings.Repeat("a", 22) + "$" + strings.Repeat("b", 43): "only for a named user",
		strings.Repeat("a", 512): "longer than 511 bytes",
	} {
		simulate(t, sim.Options{}, func(w *world) {
			w.refused(one(blank, cloudInit(props{"hostname": "web", "password": password})), "cloudInit.password: ", complaint)
		})
	}
}
