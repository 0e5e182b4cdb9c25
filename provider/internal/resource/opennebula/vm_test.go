package opennebula_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

func TestAVMsWholeLifeOnEveryVersion(t *testing.T) {
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			simulate(t, sim.Options{Version: version}, func(t *testing.T, w *world) {
				w.actAsAlice()
				first := scratch("cpu", 1, "vcpu", 2, "memory", "2048M",
					"context", props{"NETWORK": "YES", "SET_HOSTNAME": "$NAME", "ROLE": "web"},
					"graphics", props{"type": "vnc", "listen": "0.0.0.0", "keymap": "fr"},
					"os", props{"arch": "x86_64", "boot": "disk0"}, "tags", props{"team": "a", "tier": "1"})
				w.settle(first)
				before := w.vm("web")
				assert.Equal(t, "RUNNING", before.State)
				assert.Equal(t, before.NICs[0].IP, w.Output("web", "ipv4Address"))

				w.settle(program{"web": {Type: vmType, Inputs: with(first["web"].Inputs, "memory", "4G",
					"context", props{"NETWORK": "YES", "SET_HOSTNAME": "$NAME"}, "tags", props{"team": "b"},
					"os", props{"arch": "x86_64", "boot": "disk0", "machine": "q35"},
					"disks", props{"vda": props{"image": "debian-12", "size": "10G"}, "vdb": props{"size": "1G"}},
					"nics", props{"eth0": props{"network": "private", "securityGroups": []string{"web"}}, "eth1": props{"network": "public"}})}})
				after := w.vm("web")
				assert.Equal(t, before.Boots+1, after.Boots)
				assert.Equal(t, 4096, after.MemoryMiB)
				assert.Equal(t, map[string]string{"TEAM": "b"}, after.UserTemplate)
				assert.Equal(t, "web", after.GuestContext["SET_HOSTNAME"])
				assert.NotContains(t, after.GuestContext, "ROLE")
				assert.Equal(t, "fr", after.Sections["GRAPHICS"]["KEYMAP"])
				assert.Equal(t, before.Sections["OS"]["UUID"], after.Sections["OS"]["UUID"])
				assert.Equal(t, before.Disks["vda"].Content, after.Disks["vda"].Content)
				assert.Equal(t, 10240, after.Disks["vda"].SizeMiB)
				assert.Equal(t, before.NICs[0].IP, w.Output("web", "ipv4Address"))
				assert.Len(t, after.NICs, 2)
			})
		})
	}
}

func TestManyVMsAreCreatedThroughEveryPassingStateOnFewConnections(t *testing.T) {
	simulate(t, sim.Options{Speed: 10}, func(t *testing.T, w *world) {
		p := program{}
		for i := range 20 {
			p[fmt.Sprint("vm", i)] = web()["web"]
		}
		w.settle(p)
		assert.LessOrEqual(t, w.cloud.PeakConnections(), 6)

		require.NoError(t, w.cloud.SetState(w.vm("vm0").ID, "FUTURE"))
		p["vm0"] = web("memory", "2G")["web"]
		w.settle(p)
	})
}

func TestWhatATemplateGivesIsLeftAlone(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		p := web("nics", props{"eth1": props{"network": "public"}}, "context", props{"A": "1"}, "os", props{"machine": "q35"})
		w.settle(p)
		assert.Empty(t, w.writesDuring(func() { w.MustUp(p) }))
		before := w.vm("web")
		assert.Equal(t, []string{"vda"}, slices.Collect(maps.Keys(before.Disks)))
		assert.Len(t, before.NICs, 2)
		assert.Equal(t, "x86_64", before.Sections["OS"]["ARCH"])
		assert.Equal(t, "YES", before.Context["NETWORK"])

		w.settle(web("disks", props{"vda": props{"size": "5G"}}, "nics", props{"eth0": props{}}))
		w.settle(web())
		after := w.vm("web")
		assert.Equal(t, before.Disks["vda"].Content, after.Disks["vda"].Content)
		assert.Equal(t, map[int]sim.NIC{0: before.NICs[0]}, after.NICs)
		assert.Equal(t, "images/logos/debian.png", after.UserTemplate["LOGO"])
	})
}

func TestAnOrdinaryUserAddsToATemplateThatHasRestrictedAttributes(t *testing.T) {
	spec := cloudSpec()
	spec.Templates = []sim.TemplateSpec{{Name: "debian-12", Body: `CPU=1
MEMORY=512
DISK=[TYPE=swap,SIZE=64,DEV_PREFIX=vd]
DISK=[IMAGE_ID=0,TOTAL_IOPS_SEC=500]
NIC=[NETWORK_ID=0,INBOUND_AVG_BW=1000]
RAW=[TYPE=kvm,DATA="<x/>"]
CONTEXT=[NETWORK=YES,PASSWORD="inherited"]`}}
	for _, version := range []string{"5.12", "7.4"} {
		simulate(t, sim.Options{Spec: spec, Version: version}, func(t *testing.T, w *world) {
			w.actAsAlice()
			p := web("disks", props{"vda": props{"size": "3G"}, "vdc": props{"size": "1G"}}, "nics", props{"eth1": props{"network": "public"}},
				"context", props{"A": "1"})
			p["plain"] = web()["web"]
			w.settle(p)
			delete(p["web"].Inputs, "context")
			w.settle(p)
			vm := w.vm("web")
			assert.Equal(t, w.vm("plain").Disks["vda"].ImageID, vm.Disks["vda"].ImageID, "targets are those that the server gives")
			assert.Equal(t, []any{3, 3072, "500", "inherited", "<x/>"}, []any{len(vm.Disks), vm.Disks["vda"].SizeMiB,
				vm.Disks["vda"].Attributes["TOTAL_IOPS_SEC"], vm.GuestContext["PASSWORD"], vm.Sections["RAW"]["DATA"]})
		})
	}
}

func TestDroppingOneOfTwoEqualNICsKeepsTheOther(t *testing.T) {
	for _, kept := range []string{"eth0", "eth1"} {
		simulate(t, sim.Options{}, func(t *testing.T, w *world) {
			nic := props{"network": 0}
			w.settle(scratch("nics", props{"eth0": nic, "eth1": nic}))
			mac, addresses := w.Output("web", "macAddresses."+kept), w.Output("web", "addresses."+kept)
			for _, nics := range []props{{kept: nic}, {"eth0": nic, "eth1": nic}} {
				w.settle(scratch("nics", nics))
				assert.Len(t, w.vm("web").NICs, len(nics))
				assert.Equal(t, mac, w.Output("web", "macAddresses."+kept))
				assert.Equal(t, addresses, w.Output("web", "addresses."+kept))
			}
		})
	}
}

func TestChangingSecurityGroupsKeepsEveryAddress(t *testing.T) {
	for _, version := range []string{"5.12", "7.4"} {
		simulate(t, sim.Options{Version: version}, func(t *testing.T, w *world) {
			fleet := func(groups ...string) program {
				vm := web("nics", props{"eth0": props{"securityGroups": groups}})["web"]
				return program{"a": vm, "b": vm, "c": vm}
			}
			w.settle(fleet("web"))
			leases := w.cloud.Inventory().Leases
			assert.False(t, providertest.At(w.Preview(fleet("ssh")).Outputs["a"], "ipv4Address").IsComputed())
			writes := w.writesDuring(func() { w.settle(fleet("ssh")) })
			assert.Equal(t, version == "5.12", slices.Contains(writes, "one.vm.detachnic"))
			assert.ElementsMatch(t, []int{0, 101}, onlyNIC(w.vm("b")).SecurityGroups)
			w.settle(fleet())
			assert.Equal(t, []int{0}, onlyNIC(w.vm("b")).SecurityGroups)
			assert.Equal(t, leases, w.cloud.Inventory().Leases)
		})
	}
}

func onlyNIC(vm sim.VM) sim.NIC { return slices.Collect(maps.Values(vm.NICs))[0] }

func TestARefusedAddressLeavesTheOldNICInPlace(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		beside := func(address any) program {
			p := web("nics", props{"eth0": with(nil, "ipv4", address)})
			p["other"] = web("nics", props{"eth0": props{"ipv4": "10.0.0.99"}})["web"]
			return p
		}
		w.settle(beside(nil))
		before := onlyNIC(w.vm("web"))
		w.refuses(beside("203.0.113.9"), "nics.eth0.ipv4", "1000 addresses from 10.0.0.10")
		require.ErrorContains(t, w.Up(beside("10.0.0.99")).Err(), "lease")
		assert.Equal(t, before.IP, onlyNIC(w.vm("web")).IP)
		w.settle(beside(nil))
	})
}

func TestResizeIsLiveWithinTheMaximaAndFallsBackToOneRestart(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		sized := func(vcpu int, memory string) program {
			return web("vcpuMax", 8, "memoryMax", "8G", "vcpu", vcpu, "memory", memory)
		}
		w.settle(sized(1, "1G"))
		w.settle(sized(2, "2G"))
		assert.Equal(t, 1, w.vm("web").Boots)

		w.cloud.FailNext(sim.StepResize, "no balloon")
		assert.Contains(t, w.settle(sized(4, "4G")).Said(), "no balloon")
		assert.Equal(t, []int{2, 4, 4096}, []int{w.vm("web").Boots, w.vm("web").VCPU, w.vm("web").MemoryMiB})
		w.refuses(web("memory", "9G"), "memory", "above the maximum")
	})
}

func TestRestartNeverLeavesChangesPendingUntilTheVMIsOff(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(web())
		p := web("restart", "never", "memory", "2G", "os", props{"machine": "q35"}, "tags", props{"a": "b"})
		w.settle(p)
		assert.Equal(t, []any{"memory", "os.machine"}, w.Output("web", "pendingChanges"))
		assert.Equal(t, []any{1, 1024, "b"}, []any{w.vm("web").Boots, w.vm("web").MemoryMiB, w.vm("web").UserTemplate["A"]})

		w.byHand("vm.action", "poweroff", w.vm("web").ID)
		require.NoError(t, w.Refresh().Err())
		w.settle(p)
		assert.Empty(t, w.Output("web", "pendingChanges"))
		assert.Equal(t, []any{"POWEROFF", 2048}, []any{w.vm("web").State, w.vm("web").MemoryMiB})
	})
}

func TestALiveResizeThatFailsWaitsUnderRestartNever(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(web("memoryMax", "8G", "cpu", 1.0/3))
		w.cloud.FailNext(sim.StepResize, "")
		w.settle(web("memoryMax", "8G", "cpu", 1.0/3, "memory", "2G", "restart", "never"))
		assert.Equal(t, []any{"memory"}, w.Output("web", "pendingChanges"))

		w.settle(web("memoryMax", "8G", "cpu", 2.0/3, "memory", "2G"))
		assert.Equal(t, 2048, w.vm("web").MemoryMiB)
	})
}

func TestAnUpdatePullsThePlugOnlyIfAllowed(t *testing.T) {
	for _, version := range []string{"5.12", "7.4"} {
		simulate(t, sim.Options{Version: version, Speed: 1}, func(t *testing.T, w *world) {
			w.cloud.SetGuest("*", sim.Guest{IgnoresACPI: true})
			w.settle(web())
			result := w.Up(web("memory", "2G"))
			require.ErrorContains(t, result.Err(), "forceStop")
			assert.Contains(t, result.Said(), "cannot withdraw a shutdown")
			for _, r := range w.cloud.Requests() {
				assert.NotContains(t, r.Params, "poweroff-hard")
			}
			w.settle(web("memory", "2G", "forceStop", true))
			assert.Equal(t, []any{"RUNNING", 2048}, []any{w.vm("web").State, w.vm("web").MemoryMiB})
		})
	}
}

func TestAVMComesBackWhenItsColdChangeIsRefused(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(web())
		require.ErrorContains(t, w.Up(web("memory", "100T")).Err(), "Not enough memory")
		assert.Equal(t, "RUNNING", w.vm("web").State)
		w.settle(web())
		assert.NotContains(t, w.vm("web").UserTemplate, "PULUMI_VIRT_RESTARTING")
	})
}

func TestAStepThatFailsSilentlyFailsTheUpdateAndTheNextOneFinishesIt(t *testing.T) {
	for step, p := range map[sim.Step]program{
		sim.StepAttachDisk: web("disks", props{"vdb": props{"size": "1G"}}),
		sim.StepResizeDisk: web("disks", props{"vda": props{"size": "9G"}}),
		sim.StepAttachNIC:  web("nics", props{"eth1": props{"network": "public"}}),
		sim.StepMigrate:    web("host", "host1"),
	} {
		t.Run(string(step), func(t *testing.T) {
			simulate(t, sim.Options{}, func(t *testing.T, w *world) {
				w.settle(web("host", "host0"))
				w.cloud.FailNext(step, "driver says no")
				require.ErrorContains(t, w.Up(p).Err(), "driver says no")
				w.cloud.FailNext(step, "")
				require.ErrorContains(t, w.Up(p).Err(), "did not carry it out")
				w.settle(p)
			})
		})
	}
}

func TestAFailedBootKeepsTheVMAndTheNextUpRetriesIt(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.cloud.FailNext(sim.StepBoot, "no KVM")
		require.ErrorContains(t, w.Up(web()).Err(), "no KVM")
		id := w.vm("web").ID
		w.settle(web("os", props{"machine": "q35"}))
		assert.Equal(t, []any{id, "RUNNING", 1}, []any{w.vm("web").ID, w.vm("web").State, w.vm("web").Boots})
	})
}

func TestAVMThatIsNeverScheduledSaysWhyAndCanBeMended(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		err := w.Up(web("schedRequirements", "ID = 77")).Err()
		require.ErrorContains(t, err, "30m0s")
		require.ErrorContains(t, err, w.vm("web").UserTemplate["SCHED_MESSAGE"][30:50])
		w.settle(web())
		assert.Equal(t, "RUNNING", w.vm("web").State)
	})
}

func TestAVMThatIsCreatedStoppedNeverBoots(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(web("powerState", "stopped"))
		w.settle(web("powerState", "stopped", "memory", "2G"))
		assert.Equal(t, []any{"HOLD", 0, "stopped"}, []any{w.vm("web").State, w.vm("web").Boots, w.Output("web", "status")})
		w.settle(web("memory", "2G"))
		assert.Equal(t, "HOLD", w.vm("web").State)

		disks := props{"vdb": props{"size": "1G"}}
		w.refuses(web("powerState", "stopped", "disks", disks), "attach vdb", "powerState: running")
		w.settle(web("powerState", "running", "disks", disks))
		assert.Equal(t, 1, w.vm("web").Boots)
	})
}

func TestPowerStateIsReachedFromEveryRestingState(t *testing.T) {
	for _, state := range []string{"RUNNING", "POWEROFF", "SUSPENDED", "STOPPED", "UNDEPLOYED"} {
		for _, power := range []string{"running", "stopped"} {
			t.Run(state+" to "+power, func(t *testing.T) {
				simulate(t, sim.Options{}, func(t *testing.T, w *world) {
					w.settle(web())
					require.NoError(t, w.cloud.SetState(w.vm("web").ID, state))
					w.settle(web("powerState", power))
					assert.Equal(t, power, w.Output("web", "status"))
				})
			})
		}
	}
}

func TestRefreshShowsDriftInWhatIsDeclaredOnly(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		p := web("name", "web-1", "powerState", "running", "memory", "2G", "tags", props{"team": "a"}, "disks", props{"vdb": props{"size": "1G"}},
			"cloudInit", props{"password": "hunter2hunter2"})
		w.settle(p)
		vm := w.vm("web")
		w.byHand("vm.rename", vm.ID, "other")
		w.byHand("vm.update", vm.ID, "TEAM=b\nMINE=yes", 1)
		w.byHand("vm.updateconf", vm.ID, `CONTEXT=[USER_DATA="eA=="]`, 1)
		w.byHand("vm.detach", vm.ID, vm.Disks["vdb"].ID)
		w.byHand("vm.action", "poweroff", vm.ID)
		w.byHand("vm.resize", vm.ID, "MEMORY=512\nVCPU=3", false)
		assert.Equal(t, []string{"cloudInit.password", "disks.vdb", "memory", "name", "powerState", "tags.team"}, w.Refresh().Paths("web"))

		w.settle(p)
		vm = w.vm("web")
		assert.Equal(t, []any{"web-1", "RUNNING", 2048, 3, "a", "yes"},
			[]any{vm.Name, vm.State, vm.MemoryMiB, vm.VCPU, vm.UserTemplate["TEAM"], vm.UserTemplate["MINE"]})
		assert.Contains(t, userData(t, vm), "$6$")
	})
}

func TestOtherSpellingsAreNoChange(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(web("memory", "2G", "tags", props{"team": "a\nb"}, "nics", props{"eth0": props{"securityGroups": []string{"web", "ssh"}}},
			"cloudInit", props{"sshKeys": []string{sshKey}, "userData": "#cloud-config\nruncmd: [ls]\n"}))
		assert.Empty(t, w.Preview(web("memory", "2048 MiB", "tags", props{"TEAM": " a\r\nb\n"},
			"nics", props{"eth0": props{"securityGroups": []string{"ssh", "web"}}},
			"cloudInit", props{"sshKeys": []string{"  " + sshKey + "\r\n"}, "userData": "\ufeff#cloud-config\r\nruncmd: [ls]\r\n"})).Ops)
	})
}

func TestIgnoredAndUnknownInputsAreNeitherWrittenNorDropped(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		disks := props{"vdb": props{"size": "1G"}}
		w.settle(web("tags", props{"team": "a"}, "memory", "2G", "disks", disks))
		w.byHand("vm.update", w.vm("web").ID, "TEAM=theirs", 1)
		vm := web("memory", providertest.Unknown{Value: "2G"}, "disks", providertest.Unknown{Value: disks}, "description", "new")["web"]
		vm.IgnoreChanges = []string{"tags"}
		preview := w.Preview(program{"web": vm})
		assert.Equal(t, "web: update description\nweb: the update may restart the VM, once, for disks.vdb, memory", preview.Said())
		assert.Equal(t, w.Output("web", "ipv4Address"), providertest.Plain(providertest.At(preview.Outputs["web"], "ipv4Address")))
		w.MustUp(program{"web": vm})
		assert.Equal(t, []any{"theirs", 1}, []any{w.vm("web").UserTemplate["TEAM"], w.vm("web").Boots})
	})
}

func TestPreviewKnowsTheAddressUnlessItsNICChanges(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(web())
		unknown := func(p program) bool { return providertest.At(w.Preview(p).Outputs["web"], "ipv4Address").IsComputed() }
		assert.False(t, unknown(web("memory", "2G", "powerState", "stopped", "nics", props{"eth1": props{"network": "public"}})))
		assert.True(t, unknown(web("nics", props{"eth0": props{"network": "public"}})))
		assert.True(t, unknown(web("nics", providertest.Unknown{})))
	})
}

func TestMistakesAreRefusedBeforeAnyWrite(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.refuses(web("template", "debian12", "nics", props{"eth0": props{"ipv4": "10.0.0.5/24"}}, "memory", "4"), "ipv4", "no unit")
		w.refuses(web("nics", props{"eth0": props{"network": "privat", "securityGroups": []string{"www"}}}), `Did you mean "private"`, "securityGroups")
		w.refuses(web("disks", props{"vda": props{"size": "1G"}, "vdb": props{}}), "never shrink", "no such disk to inherit")
		w.refuses(web("disks", props{"scsi0": props{}}, "nics", props{"net0": props{}}, "name", "a/b"), "disks.scsi0", "nics.net0", "name")
		w.refuses(web("waitFor", "cloudInit"), "waitFor: port")
		w.refuses(scratch("graphics", props{"keymap": "fr"}, "host", "host9"), "graphics.type", "host0, host1")
		w.refuses(web("tags", props{"memory": "1", "a-b": "1", "x": "1", "X": "2"}), "tags.memory", `tags["a-b"]`, "Keep one")
		w.refuses(web("cloudInit", props{"searchDomains": []string{"lan"}, "networkConfig": "version: 2", "instanceId": "a"}),
			"SEARCH_DOMAIN", "cloudInit.networkConfig", "cloudInit.instanceId")

		missing := web("template", "debian12")
		assert.Contains(t, w.Preview(missing).Said(), "unless this run creates it first")
		assert.Empty(t, w.writesDuring(func() { assert.ErrorContains(t, w.Up(missing).Err(), `Did you mean "debian-12"`) }))

		w.settle(web())
		w.refuses(web("tags", props{"a": "b"}, "disks", props{"vda": props{"size": "1G"}}), "never shrink")
		w.byHand("vm.lock", w.vm("web").ID, 1)
		w.refuses(web("tags", props{"a": "b"}), "onevm unlock")
		require.ErrorContains(t, w.Destroy().Err(), "onevm unlock")
		w.byHand("vm.unlock", w.vm("web").ID)
	})
}

func TestWaitForEndsOnTheGuestsAnswer(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.cloud.SetGuest("*", sim.Guest{NoAgent: true})
		p := web("waitFor", "ipv4", "waitTimeout", "2m")
		require.ErrorContains(t, w.Up(p).Err(), "guestagent.conf")
		require.NoError(t, w.Refresh().Err())
		require.ErrorContains(t, w.Up(p).Err(), "2m0s", "a refresh must not forget the wait")
		w.cloud.SetGuest("*", sim.Guest{})
		w.settle(p)
	})
	simulate(t, sim.Options{Version: "6.10"}, func(t *testing.T, w *world) {
		w.refuses(web("waitFor", "agent"), "from 7.4 on")
		var tried []string
		w.Context = lifecycle.WithDialer(t.Context(), func(_ context.Context, _, address string) (net.Conn, error) {
			tried = append(tried, address)
			if len(tried) < 3 {
				return nil, errors.New("connection refused")
			}
			conn, _ := net.Pipe()
			return conn, nil
		})
		w.settle(web("waitFor", "port", "waitPort", 22))
		assert.Equal(t, slices.Repeat([]string{w.vm("web").NICs[0].IP + ":22"}, 3), tried)
	})
}

func TestANICWithoutALeaseKeepsTheGuestsAddressWhileTheVMIsOff(t *testing.T) {
	spec := cloudSpec()
	spec.Networks = append(spec.Networks, sim.NetworkSpec{Name: "bridged"})
	simulate(t, sim.Options{Spec: spec}, func(t *testing.T, w *world) {
		w.cloud.SetGuest("*", sim.Guest{Addresses: []string{"fe80::1", "192.0.2.7"}})
		for _, power := range []string{"running", "stopped"} {
			w.settle(scratch("nics", props{"eth0": props{"network": "bridged"}}, "waitFor", "ipv4", "powerState", power))
			assert.Equal(t, "192.0.2.7", w.Output("web", "ipv4Address"))
			assert.Empty(t, w.Output("web", "ipv6Address"))
		}
	})
}

func TestImportGivesFewInputsAndTheNextUpWritesNothing(t *testing.T) {
	for _, by := range []string{"legacy", "0"} {
		simulate(t, sim.Options{}, func(t *testing.T, w *world) {
			id := w.byHand("template.instantiate", 0, "legacy", false, "TEAM=a\nCONTEXT=[NETWORK=YES,WHO=\"$UNAME\",TOKEN_X=s3cret]", false).(int)
			generated, err := w.Import("web", vmType, by)
			require.NoError(t, err)
			assert.Equal(t, props{"name": "legacy", "cpu": 1, "vcpu": 1, "memory": "1G",
				"disks": props{"vda": props{"size": "2G"}}, "nics": props{"eth0": props{"network": "private"}}}, generated.Inputs)
			assert.NotContains(t, fmt.Sprint(providertest.Plain(w.Get("web").Outputs.Get("context"))), "s3cret")

			assert.Empty(t, w.writesDuring(func() {
				assert.Empty(t, w.Preview(program{"web": generated}).Ops)
				few := web("tags", props{"team": "a"}, "os", props{"arch": "x86_64"}, "disks", props{"vda": props{"image": "debian-12"}})
				assert.Empty(t, w.MustUp(few).Ops)
				w.RequireSettled(few)
				w.settle(web("context", props{"WHO": "$UNAME"}))
			}))
			assert.Equal(t, id, w.vm("web").ID)
		})
	}
}

func TestLookUpsFindObjectsByNameOrID(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(web("tags", props{"team": "a"}))
		for function, c := range map[string]struct {
			name string
			want props
		}{
			"getVm":        {"web", props{"vmId": 0, "status": "running", "ipv4Address": "10.0.0.10", "memory": "1G", "unfinished": false}},
			"getTemplate":  {"debian-12", props{"templateId": 0, "cpu": 1, "memory": "1G"}},
			"getImage":     {"0", props{"name": "debian-12", "size": "2G", "type": "os", "state": "used", "datastore": "default"}},
			"getNetwork":   {"private", props{"networkId": 0, "gateway": "10.0.0.1", "usedLeases": 1}},
			"getDatastore": {" fast ", props{"datastoreId": 100, "type": "image"}},
		} {
			got, err := w.Invoke("virt:opennebula:"+function, props{"name": c.name})
			require.NoError(t, err, function)
			assert.Subset(t, got, c.want, function)
			_, err = w.Invoke("virt:opennebula:"+function, props{"name": "nothing"})
			assert.ErrorContains(t, err, "Valid choices", function)
		}
	})
}

func TestAnUnknownAddressPlansNoRemoval(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		declare := func(address any) program {
			return web("cloudInit", props{"user": "admin"}, "nics", props{"eth0": props{"ipv4": address}})
		}
		w.settle(declare("10.0.0.50"))
		preview := w.Preview(declare(providertest.Unknown{Value: "10.0.0.50"}))
		require.NoError(t, preview.Err())
		assert.Empty(t, preview.Said())
	})
}
