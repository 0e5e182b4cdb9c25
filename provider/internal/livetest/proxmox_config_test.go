package livetest

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

// wholeCluster lets one test at a time change what a cluster has only one of.
var wholeCluster sync.Mutex

// needsWholeCluster skips a test that changes the configuration of a real cluster, unless that is allowed.
func (w *pve) needsWholeCluster() {
	if w.simulator != nil {
		return
	}
	w.needs(os.Getenv(proxmoxPrefix+"CONFIGURATION"), "CONFIGURATION")
	wholeCluster.Lock()
	w.t.Cleanup(wholeCluster.Unlock)
}

// ownName is the name of the test's own objects. SDN allows no longer one.
func (w *pve) ownName() string { return fmt.Sprint("vl", w.fence.first%1000000) }

func configured(kind string, inputs ...pt.Props) pt.Resource {
	return pt.Resource{Type: "virt:proxmox:" + kind, Inputs: overlaid(inputs...)}
}

func nameOf(resource string) pt.Ref { return pt.Ref{Resource: resource, Output: "name"} }

// life takes some resources through their first inputs, their second and their least, and imports each at the second.
// It ends with the listings at the paths as they were.
func (w *pve) life(least, first, second map[string]pt.Resource, paths ...string) {
	listings := func() (all []string) {
		for _, path := range paths {
			for _, row := range w.list(path) {
				delete(row, "digest")
				delete(row, "content") // It comes in no order.
				all = append(all, fmt.Sprint(path, row))
			}
		}
		return all
	}
	found := listings()
	with := func(more map[string]pt.Resource) pt.Program {
		p := pt.Program{}
		for name, resource := range least {
			resource.Inputs = overlaid(resource.Inputs, more[name].Inputs)
			p[name] = resource
		}
		return p
	}
	preview := w.Preview(with(first))
	require.NoError(w.t, preview.Err())
	assert.Empty(w.t, preview.Warnings)
	w.up(with(first))
	w.up(with(second))
	other := w.stack("import", map[string]string{"PROXMOX_VE_API_TOKEN": w.token})
	imported := pt.Program{}
	for name, resource := range least {
		var err error
		imported[name], err = other.Import(name, resource.Type, w.Get(name).ID)
		require.NoError(w.t, err, name)
	}
	other.RequireSettled(imported)
	w.up(with(nil))
	w.destroy()
	assert.ElementsMatch(w.t, found, listings())
}

type resources = map[string]pt.Resource

func more(inputs pt.Props) pt.Resource { return pt.Resource{Inputs: inputs} }

func TestProxmoxUsersGroupsRolesGrantsAndTokens(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.needsWholeCluster()
		name := pt.Props{"name": w.ownName()}
		w.life(resources{
			"group": configured("Group", name), "role": configured("Role", name),
			"user":  configured("User", pt.Props{"name": w.ownName() + "@pve"}),
			"token": configured("ApiToken", name, pt.Props{"user": nameOf("user")}),
			"grant": configured("Acl", pt.Props{"path": fmt.Sprint("/vms/", w.fence.first), "role": nameOf("role"), "token": pt.Ref{Resource: "token", Output: "tokenId"}}),
		}, resources{
			"role": more(pt.Props{"privileges": []any{"VM.Audit"}}),
			"user": more(pt.Props{"password": "Only-a-test-1", "enabled": false, "expires": "2090-01-31", "firstName": "Änn", "comment": "a: b\nc"}),
		}, resources{
			"group": more(pt.Props{"comment": "a: b, é 100%"}), "role": more(pt.Props{"privileges": []any{"VM.Clone", "VM.Audit"}}),
			"user":  more(pt.Props{"groups": []any{nameOf("group")}, "email": "ci@example.com", "lastName": "O:Neil"}),
			"token": more(pt.Props{"comment": "a: b é", "privilegeSeparation": false, "expires": "2090-01-31"}), "grant": more(pt.Props{"propagate": false}),
		}, "/access/users", "/access/groups", "/access/roles", "/access/acl")
	})
}

func TestProxmoxATokenWorksAfterAKilledCreateAndKeepsItsOwnAccess(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.needsWholeCluster()
		p := pt.Program{
			"user":  configured("User", pt.Props{"name": w.ownName() + "@pve"}),
			"grant": configured("Acl", pt.Props{"path": "/", "role": "Administrator", "user": nameOf("user")}),
		}
		w.up(p)
		p["token"] = configured("ApiToken", pt.Props{"user": nameOf("user"), "privilegeSeparation": false})
		w.fence.after("/token/token", w.Kill)
		require.Error(t, w.Up(p).Err())
		w.up(p)

		own := w.stack("own", map[string]string{"PROXMOX_VE_API_TOKEN": w.Output("token", "token").(string)})
		smaller := pt.Program{"grant": configured("Acl", pt.Props{"path": "/vms", "role": "PVEAuditor", "user": w.ownName() + "@pve"})}
		assert.ErrorContains(t, own.Up(smaller).Err(), "this would take away its")
	})
}

func TestProxmoxAPasswordChangesUnderALogin(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.needsWholeCluster()
		w.needs(w.password, "PASSWORD")
		w.Stack = w.stack("login", map[string]string{"PROXMOX_VE_USERNAME": w.username, "PROXMOX_VE_PASSWORD": w.password})
		for _, password := range []string{"Only-a-test-1", "Only-a-test-2"} {
			w.up(pt.Program{"user": configured("User", pt.Props{"name": w.ownName() + "@pve", "password": password})})
			theirs := w.stack("theirs", map[string]string{"PROXMOX_VE_USERNAME": w.ownName() + "@pve", "PROXMOX_VE_PASSWORD": password})
			_, err := theirs.Invoke("virt:proxmox:getVersion", pt.Props{})
			assert.NoError(t, err)
		}
	})
}

func TestProxmoxFirewallObjects(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.needsWholeCluster()
		name := pt.Props{"name": w.ownName()}
		accept := func(more pt.Props) pt.Props { return overlaid(pt.Props{"action": "ACCEPT"}, more) }
		ssh, fromAlias := accept(pt.Props{"macro": "ssh", "comment": "a: b, é #1"}), accept(pt.Props{"source": nameOf("alias"), "enabled": false})
		ports := accept(pt.Props{"protocol": "tcp", "destinationPort": "8000-8099,80", "source": "+" + w.ownName(), "logLevel": "info"})
		group := configured("SecurityGroup", name)
		group.DependsOn = []string{"set"}
		w.life(resources{
			"alias": configured("FirewallAlias", pt.Props{"name": strings.ToUpper(w.ownName()), "address": "10.0.0.1/32"}),
			"set":   configured("IpSet", name), "group": group,
			"cluster": configured("ClusterFirewall"), "node": configured("NodeFirewall", pt.Props{"node": w.node}),
		}, resources{
			"alias": more(pt.Props{"comment": "é"}), "group": more(pt.Props{"rules": []any{ssh, fromAlias}}),
			"set":     more(pt.Props{"entries": []any{pt.Props{"address": "10.0.0.0/24", "comment": "é"}, pt.Props{"address": "2001:DB8:0::1/128"}}}),
			"cluster": more(pt.Props{"inputPolicy": "ACCEPT", "rules": []any{ssh}}), "node": more(pt.Props{"ndp": false, "maxConnections": 40000}),
		}, resources{
			"alias": more(pt.Props{"comment": "é", "address": "2001:DB8::/64"}), "group": more(pt.Props{"comment": "é", "rules": []any{fromAlias, ports, ssh}}),
			"set": more(pt.Props{"comment": "é", "entries": []any{pt.Props{"address": "10.0.0.0/24", "excluded": true}, pt.Props{"address": nameOf("alias")}}}),
			"cluster": more(pt.Props{"inputPolicy": "ACCEPT", "forwardPolicy": "ACCEPT", "ebtables": false, "rules": []any{
				pt.Props{"securityGroup": nameOf("group"), "nic": w.bridge}, ssh, accept(pt.Props{"direction": "forward"}),
			}}),
			"node": more(pt.Props{"enabled": false, "inputLogLevel": "info", "outputLogLevel": "info", "smurfFilter": false, "tcpFlagsFilter": true,
				"synFloodProtection": true, "rules": []any{ssh}}),
		}, "/cluster/firewall/aliases", "/cluster/firewall/ipset", "/cluster/firewall/groups", "/cluster/firewall/rules", "/nodes/"+w.node+"/firewall/rules")
	})
}

func TestProxmoxTheFirewallIsTurnedOnAfterATrialAndKeepsWhatARuleNames(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.needsWholeCluster()
		p := pt.Program{
			"cluster": configured("ClusterFirewall", pt.Props{"enabled": true, "inputPolicy": "ACCEPT"}),
			"group":   configured("SecurityGroup", pt.Props{"name": w.ownName()}),
			"vm":      w.vm(pt.Props{"powerState": "stopped"}),
		}
		w.up(p)
		assert.Equal(t, 1, w.object("/cluster/firewall/options").number("enable"))
		w.byHand(http.MethodPost, w.id("vm"), "/firewall/rules", "type", "group", "action", w.ownName())
		assert.ErrorContains(t, w.DestroyTargets("group").Err(), fmt.Sprint("in use by a rule of VM ", w.id("vm")))
		w.destroy()
		assert.Zero(t, w.object("/cluster/firewall/options").number("enable"))
	})
}

func TestProxmoxStorageDefinitions(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.needsWholeCluster()
		least, second := resources{}, resources{}
		// These are disabled, so that the node contacts nothing.
		for block, inputs := range map[string][2]pt.Props{
			"nfs":     {{"server": "127.0.0.1", "export": "/e"}, {"options": "vers=4.2"}},
			"cifs":    {{"server": "127.0.0.1", "share": "s", "subdirectory": "/d"}, {"username": "u", "password": "Only-a-test-1", "domain": "d"}},
			"lvm":     {{"volumeGroup": "none"}, {"shared": true, "wipeRemoved": true}},
			"lvmThin": {{"volumeGroup": "none", "thinPool": "none"}, {}},
			"rbd":     {{"pool": "p", "namespace": "n", "monitors": []any{"127.0.0.1"}, "keyring": "[client.u]\nkey = AAAA"}, {"username": "u", "krbd": true}},
			"cephfs":  {{"fileSystem": "fs", "monitors": []any{"127.0.0.1"}, "secret": "AAAA"}, {"username": "u"}},
			"iscsi":   {{"portal": "127.0.0.1", "target": "iqn.2026-01.com.example:t"}, {}},
			"pbs": {{"server": "127.0.0.1", "datastore": "d", "username": "u@pbs", "password": "Only-a-test-1",
				"encryptionKey": `{"kdf":null,"data":"AAAA","fingerprint":"aa:bb"}`}, {"namespace": "n", "port": 8008, "fingerprint": strings.Repeat("AB:", 31) + "AB"}},
		} {
			least[block] = configured("Storage", pt.Props{"name": w.ownName() + block, "enabled": false, block: inputs[0]})
			second[block] = more(pt.Props{block: inputs[1]})
		}
		least["directory"] = configured("Storage", pt.Props{"name": w.ownName(), "directory": pt.Props{"path": "/var/tmp/" + pveMark + "/"}})
		second["directory"] = more(pt.Props{"content": []any{"iso", "backup"}, "nodes": []any{w.node}, "keep": pt.Props{"last": 2, "weekly": 1},
			"maxProtectedBackups": -1, "directory": pt.Props{"shared": true}})
		w.life(least, resources{"directory": more(pt.Props{"keep": pt.Props{"all": true}, "enabled": false})}, second, "/storage")
	})
}

func TestProxmoxAGuestOnANewStorageAndVNetKeepsThem(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.needsWholeCluster()
		name := pt.Props{"name": w.ownName()}
		p := pt.Program{
			"storage": configured("Storage", name, pt.Props{"directory": pt.Props{"path": "/var/tmp/" + pveMark}}),
			"zone":    configured("SdnZone", name, pt.Props{"simple": pt.Props{}}),
			"net":     configured("SdnVnet", name, pt.Props{"zone": nameOf("zone")}),
			"vm": w.vm(pveDisk("scsi0", pt.Props{"storage": nameOf("storage"), "size": "4M"}),
				pt.Props{"destroyMode": "stop", "nics": pt.Props{"net0": pt.Props{"bridge": nameOf("net")}}}),
		}
		w.up(p)
		assert.Equal(t, "running", w.status("vm").text("status"))
		other := w.stack("other", map[string]string{"PROXMOX_VE_API_TOKEN": w.token})
		for _, used := range []string{"storage", "net"} {
			_, err := other.Import(used, p[used].Type, w.ownName())
			require.NoError(t, err)
			assert.ErrorContains(t, other.DestroyTargets(used).Err(), fmt.Sprint("in use by VM ", w.id("vm")))
		}
	})
}

func TestProxmoxZonesAndVNets(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.needsWholeCluster()
		zone := func(letter string, inputs pt.Props) pt.Resource {
			return configured("SdnZone", pt.Props{"name": letter + w.ownName()[1:]}, inputs)
		}
		w.life(resources{
			"simple": zone("s", pt.Props{"simple": pt.Props{}, "ipam": "pve"}), "vlan": zone("v", pt.Props{"vlan": pt.Props{"bridge": w.bridge}}),
			"qinq":  zone("q", pt.Props{"qinq": pt.Props{"bridge": w.bridge, "tag": 4000}}),
			"vxlan": zone("x", pt.Props{"vxlan": pt.Props{"peers": []any{"127.0.0.1"}}}),
			"net":   configured("SdnVnet", pt.Props{"name": "n" + w.ownName()[1:], "zone": nameOf("simple")}),
			"tag":   configured("SdnVnet", pt.Props{"name": "t" + w.ownName()[1:], "zone": nameOf("vlan"), "tag": 4001}),
		}, resources{
			"net": more(pt.Props{"subnets": pt.Props{"192.0.2.0/24": pt.Props{"gateway": "192.0.2.1", "dhcpRanges": []any{"192.0.2.10-192.0.2.20"}}}}),
		}, resources{
			"simple": more(pt.Props{"mtu": 1400, "nodes": []any{w.node}}), "qinq": more(pt.Props{"qinq": pt.Props{"protocol": "802.1ad"}}),
			"vxlan": more(pt.Props{"vxlan": pt.Props{"port": 4790, "peers": []any{"127.0.0.2", "127.0.0.1"}}}),
			"net": more(pt.Props{"alias": "Web (1)", "isolatePorts": true, "subnets": pt.Props{
				"192.0.2.0/24":  pt.Props{"gateway": "192.0.2.2", "dnsServer": "192.0.2.3"},
				"2001:DB8::/64": pt.Props{"dhcpRanges": []any{"2001:db8::20-2001:db8::2f", "2001:db8::10-2001:db8::1f"}},
			}}),
			"tag": more(pt.Props{"tag": 4002, "vlanAware": true}),
		}, "/cluster/sdn/zones", "/cluster/sdn/vnets")
	})
}

func TestProxmoxAStrangersStagedChangesStopAnApply(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.needsWholeCluster()
		p := pt.Program{"zone": configured("SdnZone", pt.Props{"name": w.ownName(), "simple": pt.Props{}})}
		theirs := "o" + w.ownName()[1:]
		require.NoError(t, w.call(http.MethodPost, "/cluster/sdn/zones", "zone", theirs, "type", "simple"))
		assert.ErrorContains(t, w.Up(p).Err(), "staged changes to SDN zone "+theirs)
		require.NoError(t, w.call(http.MethodDelete, "/cluster/sdn/zones/"+theirs))
		if w.simulator == nil {
			interfaces := "/nodes/" + w.node + "/network"
			require.NoError(t, w.call(http.MethodPost, interfaces, "iface", "vmbr4000", "type", "bridge"))
			assert.ErrorContains(t, w.Up(p).Err(), "staged changes to the interfaces of node "+w.node)
			require.NoError(t, w.call(http.MethodDelete, interfaces))
		}
		w.fence.after("/sdn/zones", w.Kill)
		require.Error(t, w.Up(p).Err())
		time.Sleep(time.Second)
		assert.Contains(t, w.up(p).Said(), "It is taken over")
	})
}

func TestProxmoxMappings(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.needsWholeCluster()
		name := pt.Props{"name": w.ownName()}
		on := func(device pt.Props) pt.Props { return pt.Props{"devices": pt.Props{w.node: device}} }
		device := w.list("/nodes/" + w.node + "/hardware/pci")[0]
		described := pt.Props{"description": "a: b, é"}
		least := resources{
			"pci":       configured("PciMapping", name, on(pt.Props{"paths": []any{device.text("id")}})),
			"usb":       configured("UsbMapping", name, on(pt.Props{"id": "1234:ABCD"})),
			"directory": configured("DirectoryMapping", name, on(pt.Props{"path": "/var/tmp"})),
		}
		w.up(pt.Program{"pci": least["pci"]})
		checked := w.list("/cluster/mapping/pci", "check-node", w.node)
		assert.Empty(t, checked[len(checked)-1]["checks"], "what the server finds wrong with the entry")
		w.destroy()
		w.life(least, nil, resources{
			"pci": more(overlaid(described, pt.Props{"liveMigration": true})), "usb": more(overlaid(described, on(pt.Props{"port": "1-2.3"}))),
			"directory": more(overlaid(described, on(pt.Props{"path": "/tmp"}))),
		}, "/cluster/mapping/pci", "/cluster/mapping/usb", "/cluster/mapping/dir")
	})
}

// The guests are made HA resources by hand, and ignored by the manager, so that this needs none to run.
func TestProxmoxHARules(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.needsWholeCluster()
		if strings.HasPrefix(w.object("/version").text("version"), "8") {
			t.Skip("Proxmox VE 8 has no HA rules")
		}
		var vmids []any
		for vmid := w.fence.first; vmid < w.fence.first+3; vmid++ {
			require.NoError(t, w.call(http.MethodPost, "/nodes/"+w.node+"/qemu", "vmid", fmt.Sprint(vmid), "name", pveMark))
			require.NoError(t, w.call(http.MethodPost, "/cluster/ha/resources", "sid", fmt.Sprint("vm:", vmid), "state", "ignored"))
			vmids = append(vmids, vmid)
		}
		rule := pt.Props{"name": w.ownName(), "affinity": "together", "vmIds": vmids[:2]}
		for _, inputs := range []pt.Props{{"enabled": false}, {"enabled": true, "vmIds": vmids, "comment": "a: b, c"}, {}} {
			w.up(pt.Program{"rule": configured("HaRule", rule, inputs)})
		}
		require.NoError(t, w.Destroy().Err())
		for _, vmid := range vmids {
			require.NoError(t, w.call(http.MethodDelete, fmt.Sprint("/cluster/ha/resources/vm:", vmid)))
			require.NoError(t, w.call(http.MethodDelete, w.path(vmid.(int))))
		}
	})
}
