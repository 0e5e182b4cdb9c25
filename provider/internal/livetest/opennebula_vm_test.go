package livetest

import (
	"encoding/base64"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

const oneSSHKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl ops@example.com"

func TestOpenNebulaEverySettingIsCreatedDroppedAndAddedAgain(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		settings := pt.Props{
			"description": "a test", "vcpu": 2, "cpuType": "host-passthrough", "agent": true, "permissions": "640",
			"graphics": pt.Props{"type": "vnc", "listen": "127.0.0.1", "keymap": "fr", "password": "secret12"},
			"os":       pt.Props{"arch": "x86_64", "machine": "pc", "boot": "disk0", "firmware": "BIOS"},
			"tags":     pt.Props{"team": "web"}, "context": pt.Props{"role": "front", "password": "hidden"},
			"schedRequirements": "ID > -1", "schedDsRequirements": "ID > -1",
		}
		stored := map[string]string{
			"USER_TEMPLATE/DESCRIPTION": "a test", "TEMPLATE/VCPU": "2", "TEMPLATE/CPU_MODEL/MODEL": "host-passthrough",
			"TEMPLATE/FEATURES/GUEST_AGENT": "YES", "PERMISSIONS/GROUP_U": "1", "TEMPLATE/GRAPHICS/KEYMAP": "fr",
			"TEMPLATE/GRAPHICS/PASSWD": "secret12", "TEMPLATE/OS/MACHINE": "pc", "TEMPLATE/OS/BOOT": "disk0",
			"USER_TEMPLATE/TEAM": "web", "TEMPLATE/CONTEXT/ROLE": "front", "USER_TEMPLATE/SCHED_REQUIREMENTS": "ID > -1",
		}
		uuid := ""
		for round, declared := range []bool{true, false, true} {
			if declared {
				w.up(w.booting(settings))
			} else {
				w.up(w.booting())
			}
			vm := w.vm("vm")
			for path, value := range stored {
				assert.Equal(t, declared, vm.text(path) == value, "round %d: %s is %q", round, path, vm.text(path))
			}
			if round == 0 {
				uuid = vm.text("TEMPLATE/OS/UUID")
			}
			assert.Equal(t, uuid, vm.text("TEMPLATE/OS/UUID"))
			assert.Equal(t, oneRunning, vm.state())
			assert.Equal(t, vm.nic(w.network).text("IP"), w.Output("vm", "ipv4Address"))
			assert.Equal(t, vm.nic(w.network).text("MAC"), vm.text("TEMPLATE/CONTEXT/ETH0_MAC"))
			assert.Equal(t, vm.place().text("HOSTNAME"), w.Output("vm", "currentHost"))
		}
	})
}

func TestOpenNebulaATemplatesDevicesAndAttributesAreInherited(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		template := w.template(`VCPU=2 TEAM=ops CONTEXT=[NETWORK=YES,ROLE=base,WHO="$NAME"] GRAPHICS=[TYPE=VNC,LISTEN=127.0.0.1]`)
		size := w.imageOf("image").number("SIZE") + 64
		paths := []string{"TEMPLATE/VCPU", "USER_TEMPLATE/TEAM", "TEMPLATE/CONTEXT/ROLE", "TEMPLATE/CONTEXT/WHO", "TEMPLATE/GRAPHICS/LISTEN",
			"TEMPLATE/DISK/TARGET", "TEMPLATE/DISK/SIZE", "TEMPLATE/NIC/NETWORK"}
		seen := func() (values []string) {
			for _, path := range paths {
				values = append(values, w.vm("vm").text(path))
			}
			return values
		}
		w.up(w.fromTemplate(template, pt.Props{
			"vcpu": 1, "tags": pt.Props{"team": "web"}, "context": pt.Props{"role": "front"}, "graphics": pt.Props{"keymap": "de"},
			"disks": pt.Props{"vda": pt.Props{"size": fmt.Sprint(size, "M")}}, "nics": pt.Props{"eth0": pt.Props{"model": "virtio"}},
		}))
		assert.Equal(t, []string{"1", "web", "front", w.mark, "127.0.0.1", "vda", fmt.Sprint(size), w.network}, seen())
		address := w.Output("vm", "ipv4Address")

		w.up(w.fromTemplate(template, nil))
		assert.Equal(t, []string{"2", "ops", "base", w.mark, "127.0.0.1", "vda", fmt.Sprint(size), w.network}, seen())
		assert.Equal(t, address, w.vm("vm").nic(w.network).text("IP"))
	})
}

func TestOpenNebulaANICThatIsPluggedInAnewKeepsItsOtherOptions(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		template := w.template(`OS=[BOOT="disk0,nic0"]`, "METRIC=7", "DNS=192.0.2.53", "INBOUND_AVG_BW=1000")
		w.up(w.fromTemplate(template, nil))
		before := w.vm("vm").nic(w.network)
		w.upLive(w.fromTemplate(template, pt.Props{"nics": pt.Props{"eth0": pt.Props{"model": "e1000"}}}))
		after := w.vm("vm").nic(w.network)
		assert.Equal(t, "e1000", after.text("MODEL"))
		for _, option := range before.Children {
			assert.Equal(t, option.Text, after.text(option.XMLName.Local), option.XMLName.Local)
		}
	})
}

func TestOpenNebulaABootOrderIsCheckedAgainstTheDevicesThatTheVMWillHave(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		boot := func(order string) pt.Props { return pt.Props{"os": pt.Props{"boot": order}} }
		more := pt.Props{"disks": pt.Props{"vdb": pt.Props{"size": "32M"}}, "nics": pt.Props{"eth1": pt.Props{"network": w.network}}}
		w.up(w.booting())
		// The context's CD has number 1.
		w.refuses(w.booting(more, boot("disk1")), "disk0 (vda), disk2 (vdb), nic0 (eth0), nic1 (eth1)")
		w.up(w.booting(more, boot("disk0,disk2,nic1")))
		assert.Equal(t, "2", w.vm("vm").disk("vdb").text("ORDER"))

		assert.Contains(t, w.upLive(w.booting(boot("disk0,disk2,nic1"))).Said(), "the boot order will name nic1")
		_, err := w.call("vm.updateconf", w.id("vm"), "CONTEXT=[A=b]", 1)
		require.ErrorContains(t, err, "Wrong OS/BOOT value")
		context := pt.Props{"context": pt.Props{"a": "b"}}
		w.refuses(w.booting(boot("disk0,disk2,nic1"), context), "First set os.boot")
		w.up(w.booting(boot("disk0")))
		w.upLive(w.booting(boot("disk0"), context))
	})
}

func TestOpenNebulaCapacityGrowsLiveWithinItsMaximumAndShrinksWithARestart(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		limits := pt.Props{"vcpuMax": 2, "memoryMax": "1G"}
		capacity := func() []string {
			vm := w.vm("vm")
			return []string{vm.text("TEMPLATE/VCPU"), vm.text("TEMPLATE/MEMORY")}
		}
		w.up(w.booting(limits))
		w.upLive(w.booting(limits, pt.Props{"vcpu": 2, "memory": "512M", "cpu": 1.0 / 3}))
		assert.Equal(t, []string{"2", "512"}, capacity())

		w.upLive(w.booting(limits, pt.Props{"restart": "never"}))
		assert.Equal(t, []any{"memory", "vcpu"}, w.Output("vm", "pendingChanges"))
		assert.Contains(t, w.up(w.booting(limits)).Said(), "restart the VM, once")
		assert.Equal(t, []string{"1", "256"}, capacity())
		assert.Equal(t, oneRunning, w.vm("vm").state())
	})
}

func TestOpenNebulaAVMCreatedStoppedIsChangedStartedAndStopped(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		stopped := pt.Props{"powerState": "stopped"}
		w.up(w.booting(stopped))
		w.up(w.booting(stopped, pt.Props{"memory": "384M", "context": pt.Props{"a": "b"}}))
		assert.Equal(t, oneHold, w.vm("vm").state())
		w.up(w.booting(pt.Props{"powerState": "running"}))
		assert.Equal(t, oneRunning, w.vm("vm").state())

		w.up(w.booting(stopped, pt.Props{"disks": pt.Props{"vdb": pt.Props{"size": "32M"}}, "nics": pt.Props{"eth1": pt.Props{"network": w.network}}}))
		vm := w.vm("vm")
		assert.Equal(t, []int{onePoweroff, 32, 2}, []int{vm.state(), vm.disk("vdb").number("SIZE"), len(vm.all("TEMPLATE/NIC"))})

		w.act(w.id("vm"), "undeploy", oneUndeployed)
		w.up(w.booting(pt.Props{"powerState": "running", "vcpu": 2}))
		vm = w.vm("vm")
		assert.Equal(t, []int{oneRunning, 2, 1}, []int{vm.state(), vm.number("TEMPLATE/VCPU"), len(vm.all("TEMPLATE/NIC"))})
	})
}

func TestOpenNebulaNICsAndSecurityGroupsChangeWithoutLosingAddresses(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		w.needs(w.secondNetwork, "SECOND_NETWORK")
		w.needs(w.securityGroup, "SECURITY_GROUP")
		group := w.read("secgrouppool.info", -2, -1, -1).where("SECURITY_GROUP", "NAME", w.securityGroup).text("ID")
		groups := func() []string { return strings.Split(w.vm("vm").nic(w.network).text("SECURITY_GROUPS"), ",") }
		nics := func(eth0 pt.Props, eth1 any) pt.Program {
			return w.booting(pt.Props{"nics": pt.Props{"eth0": eth0, "eth1": eth1}})
		}
		second := pt.Props{"network": w.secondNetwork}
		w.up(w.booting())
		lease := []any{w.Output("vm", "ipv4Address"), w.Output("vm", "macAddresses.eth0")}

		w.upLive(nics(pt.Props{"securityGroups": []string{w.securityGroup}}, second))
		assert.Contains(t, groups(), group)
		assert.Equal(t, []any{w.vm("vm").nic(w.secondNetwork).text("IP")}, w.Output("vm", "addresses.eth1"))
		w.upLive(nics(pt.Props{"model": "e1000"}, second))
		assert.NotContains(t, groups(), group)
		assert.Equal(t, "e1000", w.vm("vm").nic(w.network).text("MODEL"))
		w.upLive(nics(pt.Props{"model": "e1000", "ipv4": lease[0]}, nil))
		vm := w.vm("vm")
		assert.Equal(t, lease, []any{vm.text("TEMPLATE/NIC/IP"), vm.text("TEMPLATE/NIC/MAC")})

		w.refuses(nics(pt.Props{"ipv4": "203.0.113.255"}, nil), "cannot lease")
		w.upLive(nics(second, nil))
		assert.Equal(t, w.secondNetwork, w.vm("vm").text("TEMPLATE/NIC/NETWORK"))
		assert.NotEqual(t, netip.MustParseAddr(lease[0].(string)), netip.MustParseAddr(w.Output("vm", "ipv4Address").(string)))
	})
}

func TestOpenNebulaTextRoundTripsOrIsRefusedBeforeAnyWrite(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		texts := []string{
			`say "hi" & <b>'bye'</b>`, `C:\dir\`, `a\"b`, "two\nlines\twith a tab", "naïve 日本語 \u00a0\u2028.", "# not=a, comment [x]", "&amp; &#65; %s", "]]", "0",
		}
		declare := func(shift int) pt.Program {
			values := pt.Props{}
			for i := range texts {
				values[fmt.Sprint("text", i)] = texts[(i+shift)%len(texts)]
			}
			// Dropping a key sends all the others back to the server.
			values[fmt.Sprint("only", shift)] = "here"
			userData := fmt.Sprintf("#!/bin/sh\necho \"$HOME ${X} $(id) ]]> @^_^@ 😀 %d\"\n", shift)
			return w.booting(pt.Props{"context": values, "tags": overlaid(values, pt.Props{"price": "5$ ${X}"}), "cloudInit": pt.Props{"userData": userData}})
		}
		for shift := range 2 {
			w.up(declare(shift))
			vm := w.vm("vm")
			for i := range texts {
				assert.Equal(t, texts[(i+shift)%len(texts)], vm.text(fmt.Sprint("USER_TEMPLATE/TEXT", i)))
				assert.Equal(t, texts[(i+shift)%len(texts)], vm.text(fmt.Sprint("TEMPLATE/CONTEXT/TEXT", i)))
			}
			assert.Equal(t, "5$ ${X}", vm.text("USER_TEMPLATE/PRICE"))
			assert.Empty(t, vm.text(fmt.Sprint("USER_TEMPLATE/ONLY", 1-shift))+vm.text(fmt.Sprint("TEMPLATE/CONTEXT/ONLY", 1-shift)))
			userData, err := base64.StdEncoding.DecodeString(vm.text("TEMPLATE/CONTEXT/USER_DATA"))
			require.NoError(t, err)
			assert.Equal(t, declare(shift)["vm"].Inputs["cloudInit"].(pt.Props)["userData"], string(userData))
		}
		w.refuses(w.booting(pt.Props{"tags": pt.Props{"a": "]]>"}}), "silently drops")
		w.refuses(w.booting(pt.Props{"tags": pt.Props{"a": "😀"}}), "emoji")
		w.refuses(w.booting(pt.Props{"context": pt.Props{"a": "$6$salt"}}), "no escape")
	})
}

func TestOpenNebulaCloudInitAndContextChangeLive(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		context := pt.Props{"context": pt.Props{"who": "$NAME on $NIC[IP]", "password": "hidden"}}
		cloudInit := pt.Props{"user": "admin", "password": "first", "sshKeys": []string{oneSSHKey}, "dnsServers": []string{"192.0.2.53"}}
		w.up(w.booting(context, pt.Props{"cloudInit": cloudInit}))
		before := w.vm("vm").all("TEMPLATE/CONTEXT")[0]
		assert.Equal(t, []string{oneSSHKey, "192.0.2.53", w.mark}, []string{before.text("SSH_PUBLIC_KEY"), before.text("DNS"), before.text("SET_HOSTNAME")})
		assert.Equal(t, fmt.Sprint(w.mark, " on ", w.Output("vm", "ipv4Address")), before.text("WHO"))

		w.upLive(w.booting(context, pt.Props{"cloudInit": overlaid(cloudInit, pt.Props{"password": "second", "hostname": "other", "sshKeys": nil})}))
		after := w.read("vm.info", w.id("vm"), true).all("TEMPLATE/CONTEXT")[0]
		assert.NotEqual(t, before.text("USER_DATA"), after.text("USER_DATA"))
		assert.Equal(t, []string{"", "other", "hidden"}, []string{after.text("SSH_PUBLIC_KEY"), after.text("SET_HOSTNAME"), after.text("PASSWORD")})

		w.upLive(w.booting())
		after = w.vm("vm").all("TEMPLATE/CONTEXT")[0]
		assert.Empty(t, after.text("USER_DATA")+after.text("PASSWORD")+after.text("WHO"))
		for _, key := range []string{"ETH0_IP", "ETH0_MAC", "ETH0_DNS", "DISK_ID", "TARGET"} {
			assert.Equal(t, before.text(key), after.text(key), key)
		}
	})
}

func TestOpenNebulaChangesByHandAreSeenAndOnlyDeclaredOnesUndone(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		p := w.booting(pt.Props{"tags": pt.Props{"team": "web"}, "permissions": "600"})
		w.up(p)
		w.byHand("vm.update", w.id("vm"), "TEAM=other NOTE=theirs LIST=[A=1,B=2]", 1)
		w.byHand("vm.rename", w.id("vm"), w.mark+"-renamed")
		w.byHand("vm.chmod", w.id("vm"), 1, 1, 0, 1, 0, 0, 0, 0, 0)
		require.NoError(t, w.Refresh().Err())
		assert.Equal(t, []string{"name", "permissions", "tags.team"}, w.Preview(p).Paths("vm"))

		w.byHand("vm.lock", w.id("vm"), 2)
		w.refuses(p, "is locked")
		w.byHand("vm.unlock", w.id("vm"))
		w.upLive(p)
		w.upLive(w.booting())
		vm := w.vm("vm")
		assert.Equal(t, []string{w.mark, "", "theirs", "2"},
			[]string{vm.text("NAME"), vm.text("USER_TEMPLATE/TEAM"), vm.text("USER_TEMPLATE/NOTE"), vm.text("USER_TEMPLATE/LIST/B")})
	})
}

func TestOpenNebulaAVMMigratesBetweenHostsAndSystemDatastores(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		w.needs(w.host, "HOST")
		w.needs(w.secondHost, "SECOND_HOST")
		w.needs(w.systemDatastore, "SYSTEM_DATASTORE")
		w.needs(w.secondSystemDatastore, "SECOND_SYSTEM_DATASTORE")
		for _, place := range []struct {
			host, datastore, power string
			state                  int
		}{
			{w.host, w.systemDatastore, "running", oneRunning},
			{w.secondHost, w.systemDatastore, "running", oneRunning},
			{w.host, w.secondSystemDatastore, "running", oneRunning},
			{w.secondHost, w.systemDatastore, "stopped", onePoweroff},
		} {
			w.up(w.booting(pt.Props{"host": place.host, "systemDatastore": place.datastore, "powerState": place.power}))
			vm := w.vm("vm")
			datastore := w.read("datastore.info", vm.place().number("DS_ID")).text("NAME")
			assert.Equal(t, []any{place.host, place.datastore, place.state}, []any{vm.place().text("HOSTNAME"), datastore, vm.state()})
			assert.Equal(t, place.host, w.Output("vm", "currentHost"))
		}
	})
}
