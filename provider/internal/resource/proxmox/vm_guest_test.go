package proxmox_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const someUserData = "#cloud-config\npackages: [git]\n"

var seedInstanceID = regexp.MustCompile(`instance-id: \S+`)

func net0(options props) props { return props{"nics": props{"net0": options}} }

func (w *world) onlySeed() string {
	require.Len(w.t, w.seeds(), 1)
	return string(w.seeds()[0].Data)
}

// cloudTemplate has what a template for cloud-init needs, and more.
func (w *world) cloudTemplate(config ...string) props {
	return w.withTemplate(append([]string{"agent", "1", "scsi0", "cephpool:2", "ide2", "cephpool:cloudinit", "net0", "virtio,bridge=vmbr0"}, config...)...)
}

func TestASeedHasWhatTheDriveWouldTakeFromTheTemplateAndTheNode(t *testing.T) {
	const hash = "$5$abcdefgh$0123456789012345678901234567890123456789012"
	for _, format := range []string{"nocloud", "configdrive2"} {
		simulate(t, sim.Options{}, func(w *world) {
			template := w.cloudTemplate("citype", format, "ciuser", "inherited", "cipassword", hash, "ipconfig0", "ip=10.0.0.5/24")
			p := one(template, cloudInit(props{"userData": someUserData}))
			said := w.up(p).Said()
			for _, text := range []string{"inherited", hash, "10.0.0.5/24", "192.0.2.53", "sim.test", `fqdn: "vm"`, "manage_etc_hosts: true"} {
				assert.Contains(t, w.onlySeed(), text)
			}
			assert.NotContains(t, said, hash)
			assert.Equal(t, format != "nocloud", regexp.MustCompile("cloudInit.type: nocloud").MatchString(said), said)
			w.end(p)
		})
	}
}

func TestPreviewWarnsOfATemplatesSnippetThatASeedDrops(t *testing.T) {
	simulate(t, stocked("9.1"), func(w *world) {
		p := one(w.cloudTemplate("cicustom", "vendor=nas1:snippets/one.yaml"), cloudInit(props{"userData": someUserData}))
		assert.Contains(t, w.Preview(p).Said(), "the snippet nas1:snippets/one.yaml")
		w.up(p)
		assert.NotContains(t, w.Output("vm", "cloudInit"), "snippets")
		w.end(p)
	})
}

func TestAnEditedAddressAndMACReachTheGuestAtItsNextBoot(t *testing.T) {
	for name, inputs := range map[string]props{
		"drive":       {"user": "admin"},
		"seed":        {"userData": someUserData},
		"vendor data": {"userData": someUserData, "vendorData": "#!/bin/sh\ntrue\n"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				with := func(cores int, nic props) program {
					return one(debian, cloudInit(inputs), net0(nic), props{"cores": cores, "waitFor": "ipv4"})
				}
				ids := func() (found []string) {
					for _, seed := range w.seeds() {
						found = append(found, seedInstanceID.FindString(string(seed.Data)))
					}
					return found
				}
				w.up(with(1, props{"ipv4": "10.0.0.5/24"}))
				before := ids()

				w.up(with(1, props{"ipv4": "10.0.0.6/24"}))
				assert.Equal(t, props{"net0": []any{"10.0.0.5"}}, w.Output("vm", "addresses"), "the guest has not booted since")
				w.up(with(2, props{"ipv4": "10.0.0.6/24"}))
				assert.Equal(t, "10.0.0.6", w.Output("vm", "ipv4Address"))

				replugged := props{"ipv4": "10.0.0.6/24", "mac": "02:00:00:00:00:07"}
				w.up(with(2, replugged))
				assert.Empty(t, w.Output("vm", "ipv4Address"), "the guest does not know the new NIC")
				w.byHand(http.MethodPost, w.path(100, "/status/stop"))
				p := one(debian, cloudInit(inputs), net0(replugged), props{"cores": 2, "waitFor": "ipv4", "powerState": "running"})
				require.NoError(t, w.Refresh().Err())
				w.up(p)
				assert.Equal(t, "10.0.0.6", w.Output("vm", "ipv4Address"))
				assert.Equal(t, before, ids())
				w.end(p)
			})
		})
	}
}

func TestAWaitIsForTheDeclaredAddress(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		with := func(cores int, address string) program {
			return one(debian, net0(props{"ipv4": address}), props{"cores": cores, "waitFor": "ipv4", "waitTimeout": "30s"},
				cloudInit(props{"userData": "#cloud-config\nupdates: {network: {when: [boot-new-instance]}}\n"}))
		}
		w.up(with(1, "10.0.0.5/24"))
		w.fails(w.Up(with(2, "10.0.0.6/24")), "does not have 10.0.0.6", "eth0 (10.0.0.5)", "restart")
		assert.Equal(t, "10.0.0.5", w.Output("vm", "ipv4Address"))
		w.destroy()
	})
}

func TestAnAddressOnABridgeInTheGuestCountsButNotAContainerBridges(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		interfaces := []sim.Interface{
			{Name: "docker0", MAC: "02:42:00:00:00:01", Addresses: []string{"172.17.0.1/16"}},
			{Name: "br-0123456789ab", MAC: "02:42:00:00:00:02", Addresses: []string{"172.18.0.1/16"}},
		}
		w.guests(sim.Guest{NoDHCP4: true, Interfaces: interfaces})
		p := one(debian, props{"waitFor": "ipv4", "waitTimeout": "20s"})
		w.fails(w.Up(p), "docker0 (172.17.0.1)", "eth0 (no address)")

		interfaces = append(interfaces, sim.Interface{Name: "vlan20", MAC: "5a:00:00:00:00:09", Addresses: []string{"192.0.2.20/24"}})
		require.NoError(t, w.cluster.SetGuest(100, sim.Guest{NoDHCP4: true, Interfaces: interfaces}))
		w.up(p)
		assert.Equal(t, props{"net0": []any{"192.0.2.20"}}, w.Output("vm", "addresses"))
		w.end(p)
	})
}

func TestMendedUserDataAsksForARestartInPlaceOfTheOldError(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.guests(sim.Guest{CloudInitError: "no such package", CloudInitErrorIf: "gti"})
		w.fails(w.Up(one(debian, props{"waitFor": "cloudInit"}, cloudInit(props{"userData": "#cloud-config\npackages: [gti]\n"}))),
			"no such package", "cloudInit.instanceId", "restart")

		p := one(debian, props{"waitFor": "cloudInit"}, cloudInit(props{"userData": someUserData, "instanceId": "second"}))
		result := w.Up(p)
		w.fails(result, "has not booted with its new seed", "Restart")
		assert.NotContains(t, result.Err().Error(), "no such package")

		w.byHand(http.MethodPost, w.path(100, "/status/reset"))
		w.up(p)
		w.end(p)
	})
}

func TestANewVMsNICsWithoutAnAddressGetDHCP(t *testing.T) {
	for name, inputs := range map[string]props{"drive": {}, "seed": cloudInit(props{"hostname": "web"})} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				with := func(nics props) program { return one(debian, inputs, props{"waitFor": "ipv4", "nics": nics}) }
				w.up(with(props{"net0": props{"ipv4": "10.0.0.5/24"}, "net1": props{"bridge": "V10"}}))
				assert.Equal(t, "ip=dhcp", w.vm("vm").Config["ipconfig1"])
				assert.Equal(t, "ip=10.0.0.5/24", w.vm("vm").Config["ipconfig0"])

				p := with(props{"net0": props{"bridge": "vmbr0"}})
				w.up(p)
				assert.Equal(t, "ip=dhcp", w.vm("vm").Config["ipconfig0"], "a dropped address goes back to that")
				assert.NotContains(t, w.vm("vm").Config, "ipconfig1")
				w.end(p)
			})
		})
	}
}

func TestACloneThatDeclaresNoNetworkNeedsNoPrivilegeForDHCP(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.setEnv("PROXMOX_VE_API_TOKEN", w.token(sim.Grant{Path: "/", Role: "Administrator", Except: []string{"VM.Config.Network", "VM.Config.Cloudinit"}}))
		assert.Contains(t, w.MustUp(one(debian)).Said(), "may have no network")
		w.end(one(debian))
	})
}

func TestWindowsGetsAConfigDriveOrAWarning(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		template := w.cloudTemplate("ostype", "win11")
		account := props{"user": "Administrator", "password": "Only-a-test-1", "userData": "<powershell>Get-Date</powershell>"}
		p := one(template, cloudInit(account), net0(props{"ipv4": "10.0.0.5/24"}), props{"waitFor": "ipv4"})
		assert.Contains(t, w.Preview(p).Said(), "password in the clear")
		w.up(p)
		assert.Equal(t, "10.0.0.5", w.Output("vm", "ipv4Address"))
		for _, text := range []string{`"admin_pass":"Only-a-test-1"`, `"admin_username":"Administrator"`, "192.0.2.53"} {
			assert.Contains(t, w.onlySeed(), text)
		}

		account["type"] = "nocloud"
		p = one(template, cloudInit(account), net0(props{"ipv4": "10.0.0.5/24"}))
		assert.Contains(t, w.up(p).Said(), "does not read cloudInit.user, cloudInit.password")
		assert.NotContains(t, w.onlySeed(), "Only-a-test-1")
		w.end(p)
	})
}

func TestAnIgnitionGuestGetsAllFourFilesAndAWarningOfWhatItIgnores(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(debian, cloudInit(props{"userData": `{"ignition": {"version": "3.4.0"}}`, "sshKeys": []string{aliceKey}}))
		assert.Contains(t, w.up(p).Said(), "does not read cloudInit.sshKeys")
		for _, name := range []string{"user-data", "meta-data", "vendor-data", "network-config"} {
			assert.Contains(t, w.onlySeed(), name)
		}
		w.end(p)
	})
}

// withoutAddresses leaves the VM as the first release made it, with no default for net0.
func (w *world) withoutAddresses() {
	w.setByHand(w.id("vm"), "delete", "ipconfig0")
	require.NoError(w.t, w.Refresh().Err())
}

func TestAMoveOfTheDriveAddsNoAddressAndSoKeepsTheInstanceID(t *testing.T) {
	for name, move := range map[string]props{"storage": {"user": "admin", "storage": "nas1"}, "slot": {"user": "admin", "slot": "ide3"}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.up(one(debian, cloudInit(props{"user": "admin"})))
				w.withoutAddresses()
				p := one(debian, cloudInit(move))
				w.up(p)
				assert.NotContains(t, w.vm("vm").Config, "ipconfig0")
				w.end(p)
			})
		})
	}
}

func TestAnEditDoesNotTakeAwayTheLeaseThatASeedWithoutAddressesGave(t *testing.T) {
	second := props{"nics": props{"net1": props{"bridge": "V10", "ipv4": "10.0.0.5/24"}, "net2": props{"bridge": "V10"}}}
	for name, p := range map[string]program{
		"an address on another NIC": one(debian, cloudInit(props{"hostname": "web"}), second),
		"the drive":                 one(debian, cloudInit(props{"user": "admin"})),
		"the drive in another slot": one(debian, cloudInit(props{"user": "admin", "slot": "ide3"})),
		"the drive, and an address": one(debian, cloudInit(props{"user": "admin"}), second),
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.up(one(debian, cloudInit(props{"hostname": "web"})))
				w.withoutAddresses()
				w.up(one(debian, cloudInit(props{"hostname": "web"}), props{"description": "no address comes with this"}))
				require.NotContains(t, w.vm("vm").Config, "ipconfig0")

				w.up(p)
				assert.Equal(t, "ip=dhcp", w.vm("vm").Config["ipconfig0"])
				assert.NotContains(t, w.vm("vm").Config, "ipconfig2")
				w.end(p)
			})
		})
	}
}

func TestANoCloudSeedOfAWindowsVMStaysOneWhenItMoves(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		at := func(node, storage, hostname string) program {
			return one(debian, props{"node": node}, cloudInit(props{"hostname": hostname, "password": "Only-a-test-1", "storage": storage}))
		}
		w.up(at("pve1", "local", "web"))
		w.setByHand(w.id("vm"), "ostype", "win11") // The first release gave Windows a seed like this one.
		for _, p := range []program{at("pve2", "local", "web"), at("pve2", "nas1", "web")} {
			w.MustUp(p)
			assert.False(t, strings.Contains(w.onlySeed(), "Only-a-test-1"), "the seed has become a config drive")
		}
		assert.Contains(t, w.MustUp(at("pve2", "nas1", "edited")).Said(), "first-boot setup runs")
		assert.True(t, strings.Contains(w.onlySeed(), "Only-a-test-1"))
		w.destroy()
	})
}

func TestASnippetThatTheProgramHasReplacedDrawsNoWarning(t *testing.T) {
	simulate(t, stocked("9.1"), func(w *world) {
		template := w.cloudTemplate("cicustom", "vendor=nas1:snippets/one.yaml,meta=nas1:snippets/one.yaml")
		own := w.Preview(one(template, cloudInit(props{"vendorData": someUserData, "hostname": "web", "instanceId": "one"})))
		require.NoError(t, own.Err())
		assert.Empty(t, own.Warnings["vm"])

		p := program{
			"seed": {Type: "virt:proxmox:CloudInit", Inputs: props{"storage": "nas1", "vendorData": someUserData, "hostname": "web"}},
			"vm":   vm(template, cloudInit(props{"seed": pt.Ref{Resource: "seed", Output: "volume"}})),
		}
		standalone := w.up(p)
		assert.Empty(t, standalone.Warnings["vm"])
		assert.Contains(t, standalone.Said(), "the snippet nas1:snippets/one.yaml")
		w.end(p)
	})
}

func TestPreviewNamesAllThatWindowsWillNotRead(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		template := w.cloudTemplate("ostype", "win11", "searchdomain", "lan", "nameserver", "10.0.0.1", "ciupgrade", "1")
		assert.Empty(t, w.Preview(one(template, cloudInit(props{"hostname": "web"}))).Warnings["vm"], "what is inherited is not declared")

		declared := cloudInit(props{"hostname": "web", "searchDomains": []string{"lan"}, "dnsServers": []string{"10.0.0.1"}, "upgradePackages": true})
		assert.Contains(t, w.Preview(one(template, declared)).Said(), "read cloudInit.dnsServers, cloudInit.searchDomains, cloudInit.upgradePackages.")
		assert.Contains(t, w.Preview(one(template, declared, net0(props{"ipv4": "10.0.0.5/24"}))).Said(), "read cloudInit.searchDomains, ")

		p := program{
			"seed": {Type: "virt:proxmox:CloudInit", Inputs: props{"storage": "nas1", "userData": "#ps1\nGet-Date\n"}},
			"vm":   vm(template, cloudInit(props{"seed": pt.Ref{Resource: "seed", Output: "volume"}})),
		}
		assert.Contains(t, w.up(p).Said(), "only if it is set up for NoCloud")
		w.end(p)
	})
}

func TestPreviewDoesNotExpectAnInheritedAddressThatANetworkConfigOverrides(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		template := w.cloudTemplate("ipconfig0", "ip=10.0.0.5/24")
		network := cloudInit(props{"networkConfig": "version: 2\nethernets:\n  eth0: {dhcp4: true}\n"})
		w.up(one(template, network, props{"waitFor": "ipv4"}))
		require.NotEqual(t, "10.0.0.5", w.Output("vm", "ipv4Address"))

		p := one(template, network, props{"waitFor": "ipv4", "description": "unrelated"})
		assert.False(t, w.Preview(p).Outputs["vm"].Get("ipv4Address").IsComputed())
		w.up(p)
		w.end(p)
	})
}

func TestPreviewWarnsOfAnAddressThatAnInheritedSnippetOverrides(t *testing.T) {
	simulate(t, stocked("9.1"), func(w *world) {
		template := w.cloudTemplate("cicustom", "network=nas1:snippets/one.yaml")
		assert.Empty(t, w.Preview(one(template, cloudInit(props{"user": "admin"}))).Warnings["vm"])
		p := one(template, net0(props{"ipv4": "10.0.0.5/24"}))
		assert.Contains(t, strings.Join(w.Preview(p).Warnings["vm"], ""), "nics.net0.ipv4 does not reach the guest")
		w.up(p)
		assert.Empty(t, w.Preview(one(template, net0(props{"ipv4": "10.0.0.5/24"}), props{"description": "unrelated"})).Warnings["vm"])
		w.end(p)
	})
}
