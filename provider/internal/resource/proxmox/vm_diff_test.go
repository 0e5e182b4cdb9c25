package proxmox_test

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestValuesAreComparedByMeaning(t *testing.T) {
	nic := func(p props) props { return props{"nics": props{"net0": p}} }
	disk := func(p props) props { return props{"disks": props{"scsi0": p}} }
	keys := func(entries ...string) props { return props{"cloudInit": props{"sshKeys": entries}} }
	for name, spellings := range map[string][]props{
		"description": {{"description": "one\n\n  two, 100% #ü: =;\n"}, {"description": "one\r\n\r\n  two, 100% #ü: =;  \r\n\r\n"}},
		"SSH keys":    {keys(aliceKey+"\n", bobKey), keys("\ufeff  " + aliceKey + "\r\n\r\n# a comment\r\n" + bobKey + " ")},
		"tags":        {{"tags": []string{"Web", "db"}}, {"tags": []string{"db", " web", "DB"}}},
		"memory":      {{"memory": "1.5G"}, {"memory": "1536M"}, {"memory": " 1536 mib "}, {"memory": "1.5GB"}},
		"size":        {disk(props{"size": "1T"}), disk(props{"size": "1024g"})},
		"defaults":    {disk(props{}), disk(props{"ssd": false, "cache": "none", "mbps": 0, "iopsRead": 0, "backup": true})},
		"MAC":         {nic(props{"mac": "bc:24:11:aa:bb:cc"}), nic(props{"mac": "BC-24-11-AA-BB-CC"})},
		"IPv6":        {nic(props{"ipv6": "2001:DB8:0::5/64"}), nic(props{"ipv6": "2001:db8::5/64"})},
		"enum":        {{"osType": "WIN11"}, {"osType": "win11 "}},
		"duration":    {{"shutdownTimeout": "90s"}, {"shutdownTimeout": "1m 30s"}},
		"extra":       {{"extraConfig": props{"rng0": "source=/dev/urandom,period=500"}}, {"extraConfig": props{"rng0": "period=500,/dev/urandom"}}},
	} {
		for origin, base := range map[string]props{"clone": debian, "blank": blank} {
			if origin == "blank" && (spellings[0]["disks"] != nil || spellings[0]["nics"] != nil) {
				continue
			}
			t.Run(name+" on a "+origin, func(t *testing.T) {
				simulate(t, sim.Options{Version: "8.4"}, func(w *world) {
					w.up(one(base, spellings[0]))
					for _, spelling := range spellings[1:] {
						w.RequireSettled(one(base, spelling))
					}
					w.destroy()
				})
			})
		}
	}
}

func TestTagCaseCountsWhereTheClusterKeepsIt(t *testing.T) {
	spec := sim.DefaultSpec()
	spec.TagStyle = "case-sensitive=1"
	simulate(t, sim.Options{Spec: spec}, func(w *world) {
		w.up(one(debian, props{"tags": []string{"Web"}}))
		assert.Equal(t, "Web", w.vm("vm").Config["tags"])
		p := one(debian, props{"tags": []string{"web"}})
		w.up(p)
		assert.Equal(t, "web", w.vm("vm").Config["tags"])
		w.end(p)
	})
}

// withTemplate adds template 9001, named rich, to the default cluster.
func (w *world) withTemplate(config ...string) props {
	require.NoError(w.t, w.cluster.AddVM(sim.VMSpec{ID: 9001, Template: true, Config: pairs(append([]string{"name", "rich"}, config...)...)}))
	w.keep()
	return props{"clone": props{"name": "rich"}, "node": "pve1"}
}

func TestWhatIsNotDeclaredIsInheritedAndNeverWritten(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		inherited := []string{"machine", "q35", "bios", "ovmf", "keyboard", "en-gb", "cores", "2", "cpu", "host", "tags", "base", "description", "from the template"}
		p := one(w.withTemplate(append(inherited, "scsi0", "cephpool:2")...))
		writes := w.writes(func() { w.up(p) })
		assert.Equal(t, []string{"POST clone", "POST start", "PUT config"}, routes(writes))
		assert.ElementsMatch(t, []string{"description", "digest"}, slices.Collect(maps.Keys(writes[2].Params)))
		assert.Subset(t, w.vm("vm").Config, pairs(inherited...))
		for _, key := range []string{"ide2", "net0", "onboot", "ostype", "scsihw", "serial0"} {
			assert.NotContains(t, w.vm("vm").Config, key)
		}
		w.end(p)
	})
}

func TestOneOptionOfOneDeviceIsWrittenAndTheRestKept(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		rich := w.withTemplate("net0", "e1000,bridge=vmbr0,tag=30,firewall=1", "scsi0", "cephpool:2,serial=abc")
		w.up(one(rich))
		mac := w.Output("vm", "macAddresses.net0").(string)
		p := one(rich, props{"nics": props{"net0": props{"bridge": "V10"}}})
		assert.Equal(t, []string{"nics.net0.bridge"}, w.Preview(p).Paths("vm"))
		assert.Equal(t, []string{"PUT config"}, routes(w.writes(func() { w.up(p) })))
		assert.Equal(t, "e1000="+mac+",bridge=V10,firewall=1,tag=30", w.vm("vm").Config["net0"])
		w.end(p)
	})
}

func TestADroppedInputGoesBackToWhatAFreshCreateWouldGive(t *testing.T) {
	declared := props{"cores": 6, "cpuType": "host", "onBoot": false, "description": "mine", "tags": []string{"a"}, "extraConfig": props{"tdf": "1"},
		"nics": props{"net0": props{"bridge": "V10", "vlan": 7}, "net1": props{"bridge": "vmbr0"}}}
	for name, base := range map[string]props{"clone": debian, "blank": blank} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				fresh := vm(base, props{"name": "same"})
				w.up(program{"vm": vm(fresh.Inputs, declared), "fresh": fresh})
				p := program{"vm": fresh, "fresh": fresh}
				w.up(p)
				got, want := w.vm("vm").Config, w.vm("fresh").Config
				assert.NotContains(t, got["net0"], "tag=")
				assert.Contains(t, got["net0"], "bridge=vmbr0")
				for _, key := range []string{"cores", "cpu", "onboot", "description", "tags", "tdf", "net1", "boot"} {
					assert.Equal(t, want[key], got[key], key)
				}
				w.end(p)
			})
		})
	}
}

func TestDroppingAClonesDiskFromTheProgramLeavesItAttached(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, props{"removedDisks": "delete", "disks": props{"scsi0": props{"size": "8G", "backup": false}}}))
		p := one(debian, props{"removedDisks": "delete"})
		w.up(p)
		assert.Equal(t, "cephpool:vm-100-disk-0,size=8G", w.vm("vm").Config["scsi0"])
		w.end(p)
	})
}

func TestChangesByHandAreUndoneOnlyWhereDeclared(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(debian, props{"description": "mine"})
		w.up(p)
		w.setByHand(100, "description", "theirs", "tags", "theirs", "scsi5", "nas1:1")
		assert.Equal(t, []string{"description"}, w.Refresh().Paths("vm"))
		w.up(p)
		assert.Subset(t, w.vm("vm").Config, pairs("description", "mine", "tags", "theirs"))
		assert.Contains(t, w.vm("vm").Volumes, "scsi5")
		w.end(p)
	})
}

func TestAnIgnoredInputIsNotWrittenByAnotherUpdate(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		declare := func(description string) program {
			r := vm(debian, props{"description": description, "tags": []string{"mine"}, "disks": props{"scsi0": props{"size": "5G"}}})
			r.IgnoreChanges = []string{"tags", "disks.scsi0.size"}
			return program{"vm": r}
		}
		w.up(declare("one"))
		w.setByHand(100, "tags", "theirs")
		w.byHand(http.MethodPut, w.path(100, "/resize"), "disk", "scsi0", "size", "9G")
		w.up(declare("two"))
		assert.Subset(t, w.vm("vm").Config, pairs("description", "two", "tags", "theirs"))
		w.end(declare("two"))
	})
}

func TestOnlyAChangedVMIDReplaces(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, props{"vmId": 100}))
		other := one(props{"clone": props{"vmId": 9000, "linked": true}, "node": "pve1"})
		assert.Empty(t, w.writes(func() {
			result := w.up(other)
			assert.Equal(t, "update", result.Ops["vm"])
			assert.Contains(t, result.Said(), "read at creation only")
		}))
		assert.Equal(t, "update", w.Preview(one(debian, props{"vmId": pt.Unknown{}, "clone": pt.Unknown{}, "node": pt.Unknown{}})).Ops["vm"])
		p := one(debian, props{"vmId": 150})
		assert.Equal(t, "replace", w.up(p).Ops["vm"])
		assert.Equal(t, 150, w.id("vm"))
		w.end(p)
	})
}

func TestAReplacementDeletesFirstWhenTheTwoWouldCollide(t *testing.T) {
	for name, c := range map[string]struct {
		nic   props
		first bool
	}{
		"nothing shared": {props{"ipv4": "dhcp"}, false},
		"address":        {props{"ipv4": "10.0.0.5/24"}, true},
		"MAC":            {props{"mac": "bc:24:11:00:00:01"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				nics := props{"nics": props{"net0": c.nic}}
				w.up(one(debian, nics))
				p := one(debian, nics, props{"vmId": 150})
				assert.Equal(t, c.first, w.up(p).Diffs["vm"].DeleteBeforeReplace)
				w.end(p)
			})
		})
	}
}

func TestAnUnknownDiskListDoesNotReadAsNoDisks(t *testing.T) {
	disks := props{"scsi1": props{"storage": "nas1", "size": "1G"}}
	for name, unknown := range map[string]any{
		"list": pt.Unknown{Value: disks}, "disk": props{"scsi1": pt.Unknown{Value: disks["scsi1"]}},
		"size": props{"scsi1": props{"storage": "nas1", "size": pt.Unknown{Value: "1G"}}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				p := one(debian, props{"disks": unknown, "removedDisks": "delete"})
				require.NoError(t, w.Preview(p).Err())
				require.NoError(t, w.Up(p).Err())
				preview := w.Preview(p)
				require.NoError(t, preview.Err())
				assert.Equal(t, "update", preview.Ops["vm"])
				assert.NotContains(t, preview.Said(), "delete the data")
				assert.Contains(t, preview.Said(), "not known until the update runs")
				assert.True(t, pt.At(preview.Outputs["vm"], "disks.scsi1.size").IsComputed())
				assert.Equal(t, 100, pt.Plain(pt.At(preview.Outputs["vm"], "vmId")))
				assert.Empty(t, w.Up(p).Ops)
				w.destroy()
			})
		})
	}
}

func TestNestedSecretsStaySecretInStateLogsAndErrors(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		declare := func(serial any) program {
			return one(debian, props{
				"cloudInit": props{"user": "admin", "password": "correct horse", "snippets": props{}},
				"nics":      props{"net0": props{"bridge": "vmbr0", "ipv4": pt.Secret{Value: "10.9.8.7/24"}}},
				"disks":     props{"scsi0": props{"serial": serial, "backup": false}},
			})
		}
		w.up(declare("licence-1234"))
		p := declare(pt.Secret{Value: "licence-1234"})
		assert.Equal(t, []string{"disks.scsi0.serial"}, w.up(p).Paths("vm"), "a value that became secret is stored again")
		for _, outputs := range []property.Map{w.Get("vm").Outputs, w.Get("vm").Checked} {
			for path, secret := range map[string]bool{
				"cloudInit.password": true, "nics.net0.ipv4": true, "disks.scsi0.serial": true,
				"cloudInit.user": false, "nics.net0.bridge": false, "disks.scsi0.backup": false,
			} {
				assert.Equal(t, secret, pt.At(outputs, path).Secret(), path)
			}
		}
		assert.True(t, pt.At(w.Get("vm").Outputs, "ipv4Address").Secret())
		assert.NotRegexp(t, `horse|licence|10\.9\.8\.7`, w.Output("vm", "__virt"))

		w.once("PUT config", sim.Fault{Status: 500, Text: "cannot use battery staple"})
		failed := w.Up(one(p["vm"].Inputs, props{"cloudInit": props{"user": "admin", "password": "battery staple"}}))
		w.fails(failed, "cannot use [secret]")
		assert.Equal(t, "correct horse", w.Output("vm", "cloudInit.password"))
		w.fails(w.Up(one(debian, props{"memory": pt.Secret{Value: "hunter22"}})), `"[secret]" is not a size`)
		w.up(p)
		w.end(p)
	})
}

func TestAnExplicitFalseOrZeroIsKept(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(blank, props{"onBoot": false, "balloon": "0", "tablet": false, "hotplug": []string{}})
		w.up(p)
		assert.Subset(t, w.vm("vm").Config, pairs("onboot", "0", "balloon", "0", "tablet", "0", "hotplug", "0"))
		w.end(p)
	})
}

func TestAnEmptyTagListClearsTheTemplatesTags(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(w.withTemplate("tags", "base"), props{"tags": []string{}})
		w.up(p)
		assert.NotContains(t, w.vm("vm").Config, "tags")
		w.end(p)
	})
}

func TestOutputsStayKnownInPreviewUnlessTheChangeAffectsThem(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		base := vm(debian, props{"waitFor": "ipv4", "nics": props{"net0": props{"ipv4": "dhcp"}}}).Inputs
		w.up(one(base))
		for name, c := range map[string]struct {
			change  props
			unknown []string
		}{
			"description": {props{"description": "new"}, nil},
			"cores":       {props{"cores": 8}, nil},
			"move":        {props{"disks": props{"scsi0": props{"storage": "nas1"}}}, []string{"volumes.scsi0"}},
			"VLAN":        {props{"nics": props{"net0": props{"ipv4": "dhcp", "vlan": 5}}}, []string{"ipv4Address"}},
			"static":      {props{"nics": props{"net0": props{"ipv4": "10.0.0.9/24"}}}, []string{"ipv4Address"}}, // The agent has the last word.
			"node":        {props{"node": "pve2"}, nil},
		} {
			outputs := w.Preview(one(base, c.change)).Outputs["vm"]
			for _, output := range []string{"vmId", "currentNode", "status", "ipv4Address", "macAddresses.net0", "volumes.scsi0", "volumes.ide0", "keptVolumes"} {
				assert.Equal(t, slices.Contains(c.unknown, output), pt.At(outputs, output).IsComputed(), "%s after a change of %s", output, name)
			}
		}
		w.end(one(base))
	})
}

func TestACloneKeepsItsTemplatesWayToBoot(t *testing.T) {
	for name, boot := range map[string]map[string]string{
		"the older bootdisk": pairs("boot", "c", "bootdisk", "virtio0"),
		"the network only":   pairs("boot", "order=net0"),
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				config := pairs("name", "old", "virtio0", "cephpool:4", "net0", "virtio,bridge=vmbr0")
				maps.Copy(config, boot)
				require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 8000, Template: true, Config: config}))
				w.keep()
				p := one(props{"clone": props{"vmId": 8000}}, disks(props{"scsi0": data()}))
				w.up(p)
				assert.Subset(t, w.vm("vm").Config, boot)
				w.end(p)
			})
		})
	}
}

func TestCPUFlagsNeedNoCPUTypeBesideThem(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 8000, Template: true, Config: pairs("name", "plain", "scsi0", "cephpool:4")}))
		w.keep()
		flags := props{"clone": props{"vmId": 8000}, "cpuFlags": []string{"+aes"}}
		w.up(one(flags))
		w.up(one(flags, props{"cpuType": "host"}))
		w.up(one(flags))
		assert.Equal(t, "kvm64,flags=+aes", w.vm("vm").Config["cpu"])
		w.end(one(flags))
	})
}

func TestPreviewWarnsThatAnUnknownVMIDMayReplace(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, props{"vmId": 120}))
		assert.Contains(t, w.Preview(one(debian, props{"vmId": pt.Unknown{Value: 121}})).Said(), "If it is not 120, the VM is replaced")
	})
}

func TestASecretStaysOutOfAMessageThatQuotesIt(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		err := w.Preview(one(debian, props{"name": pt.Secret{Value: `hunter2"\x`}})).Err()
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "hunter2")
	})
}

func TestAnUnknownAddressIsNotADroppedOne(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		at := func(address any) program {
			return one(blank, props{"protection": true, "nics": props{"net0": props{"bridge": "vmbr0", "ipv4": address}}})
		}
		w.up(at("10.0.0.5/24"))
		preview := w.Preview(at(pt.Unknown{Value: "10.0.0.6/24"}))
		require.NoError(t, preview.Err())
		assert.NotContains(t, preview.Said(), "ide2")
	})
}

func TestADescriptionThatEndsLikeOneOfOurMarksIsKept(t *testing.T) {
	for _, line := range []string{
		"pulumi-virt: unfinished create 0123456789abcdef-100", "pulumi-virt: unfinished destroy running scsi0", "pulumi-virt: create run 01234567",
	} {
		simulate(t, sim.Options{}, func(w *world) {
			text := "Seen on a VM:\n\n" + line
			p := one(debian, props{"description": text})
			w.up(p)
			assert.Equal(t, text, strings.TrimSpace(w.vm("vm").Config["description"]))
			w.end(p)
		})
	}
}
