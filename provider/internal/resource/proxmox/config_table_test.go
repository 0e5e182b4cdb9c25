package proxmox_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// configure is simulate for a test that must leave the cluster's configuration as it found it.
func configure(t *testing.T, options sim.Options, test func(*world)) {
	t.Helper()
	simulate(t, options, func(w *world) {
		w.configuration = w.cluster.Configuration()
		test(w)
	})
}

func declare(name string, inputs ...props) pt.Resource {
	return pt.Resource{Type: "virt:proxmox:" + name, Inputs: vm(inputs...).Inputs}
}

func output(resource, name string) pt.Ref { return pt.Ref{Resource: resource, Output: name} }

// configured returns the lines of the cluster's configuration that begin with some text.
func (w *world) configured(prefix string) string {
	return strings.Join(slices.DeleteFunc(w.cluster.Configuration(), func(line string) bool { return !strings.HasPrefix(line, prefix) }), "\n")
}

// A configCase has a resource with only what it needs, and two values for each of its other inputs.
type configCase struct {
	token, id, line string
	// beside is the rest of the program.
	beside               program
	least, first, second props
	// has is a part of the simulator's line with the second values.
	has []string
}

var (
	ssh   = props{"action": "ACCEPT", "protocol": "tcp", "destinationPort": "22"}
	https = props{"action": "ACCEPT", "protocol": "tcp", "destinationPort": "443", "comment": "a, b: é"}
	// ping and wideRule have the fields that ssh and https lack.
	ping      = props{"action": "ACCEPT", "protocol": "icmp", "icmpType": "echo-request", "enabled": false, "logLevel": "info"}
	wideRule  = props{"direction": "out", "action": "DROP", "protocol": "udp", "source": "10.0.0.0/8", "sourcePort": "53", "destination": "10.1.0.0/16"}
	macroRule = props{"action": "ACCEPT", "macro": "DNS", "comment": "names"}
	webGroup  = program{"web": declare("SecurityGroup")}
	groupRule = props{"securityGroup": output("web", "name"), "nic": "vmbr0"}
	someKey   = `{"kdf":null,"data":"c2VjcmV0IGtleQ==","fingerprint":"aa:bb"}`
	ciUser    = declare("User", props{"name": "ci@pve"})
	plainZone = declare("SdnZone", props{"name": "lab", "simple": props{}})
	underHA   = props{"ha": props{}, "node": nil}
)

func storageCase(block string, least, first, second props, has ...string) configCase {
	return configCase{
		token: "Storage", id: "it", line: "storage it", has: has,
		least: props{block: least}, first: props{block: mergedInputs(least, first)}, second: props{block: mergedInputs(least, second)},
	}
}

var configCases = map[string]configCase{
	"user": {
		token: "User", id: "ci@pve", line: "user ci@pve", beside: program{"ops": declare("Group"), "dev": declare("Group")},
		least: props{"name": "ci@pve", "password": "first secret"},
		first: props{"groups": list{output("ops", "name")}, "enabled": true, "expires": "2030-01-31", "email": "a@example.com",
			"firstName": "Änn", "lastName": "O:Neil", "comment": "two\r\nlines "},
		second: props{"groups": list{output("ops", "name"), output("dev", "name")}, "enabled": false, "expires": "2031-01-31T13:00:00+01:00",
			"email": "b@example.com", "firstName": "A", "lastName": "B", "comment": "100%"},
		has: []string{"comment:100%", "email:b@example.com", "enable:0", "expire:1927627200", "firstname:A", "groups:dev,ops", "lastname:B"},
	},
	"group": {token: "Group", id: "it", line: "group it", first: props{"name": "it", "comment": "a"}, second: props{"comment": "b"}, has: []string{"comment:b"}},
	"role": {
		token: "Role", id: "it", line: "role it", first: props{"name": "it", "privileges": list{"VM.Audit"}},
		second: props{"privileges": list{"VM.Clone", " Sys.Audit", "VM.Clone"}}, has: []string{"[Sys.Audit VM.Clone]"},
	},
	"grant": {
		token: "Acl", id: " /vms/ | ci@pve | PVEAuditor", line: "acl /vms|", beside: program{"ci": ciUser},
		least: props{"path": "/vms/", "user": output("ci", "name"), "role": "PVEAuditor"},
		first: props{"propagate": true}, second: props{"propagate": false}, has: []string{"/vms|ci@pve|PVEAuditor", "propagate:0"},
	},
	"grant to a group": {
		token: "Acl", id: "/|ops|PVEAuditor", line: "acl /|ops", beside: program{"ops": declare("Group")},
		least: props{"path": "/", "group": output("ops", "name"), "role": "PVEAuditor"}, has: []string{"/|ops|PVEAuditor"},
	},
	"grant to a token": {
		token: "Acl", id: "/|ci@pve!deploy|PVEAuditor", line: "acl /|ci",
		beside: program{"ci": ciUser, "deploy": declare("ApiToken", props{"user": output("ci", "name")})},
		least:  props{"path": "/", "token": output("deploy", "tokenId"), "role": "PVEAuditor"}, has: []string{"/|ci@pve!deploy|PVEAuditor"},
	},
	"retention": {
		token: "Storage", id: "it", line: "storage it", least: props{"directory": props{"path": "/srv/it"}},
		second: props{"keep": props{"hourly": 1, "daily": 2, "weekly": 3, "monthly": 4, "yearly": 5}},
		has:    []string{"keep-hourly=1", "keep-daily=2", "keep-weekly=3", "keep-monthly=4", "keep-yearly=5"},
	},
	"pbs with a key": storageCase("pbs", props{"server": "pbs", "datastore": "d", "encryptionKey": someKey}, nil, nil, "encryption-key:aa:bb"),
	"token": {
		token: "ApiToken", id: "ci@pve!it", line: "token ci@pve!it", beside: program{"ci": ciUser}, least: props{"user": output("ci", "name")},
		first:  props{"name": "it", "comment": "a", "expires": "2030-01-31", "privilegeSeparation": true},
		second: props{"comment": "b", "expires": "2031-01-31", "privilegeSeparation": false}, has: []string{"comment:b", "privsep:0", "expire:1927584000"},
	},
	"cluster firewall": {
		token: "ClusterFirewall", id: "cluster", line: "firewall cluster", beside: webGroup,
		first: props{"enabled": false, "inputPolicy": "ACCEPT", "outputPolicy": "REJECT", "forwardPolicy": "ACCEPT", "ebtables": true,
			"rules": list{ssh, ping, wideRule, macroRule, groupRule}},
		second: props{"enabled": true, "inputPolicy": "reject", "outputPolicy": "DROP", "forwardPolicy": "DROP", "ebtables": false,
			"rules": list{https, ssh, props{"direction": "forward", "action": "DROP", "nic": "vmbr0"}}},
		has: []string{"ebtables:0 enable:1 policy_forward:DROP policy_in:REJECT policy_out:DROP", "dport:443", "iface:vmbr0 type:forward"},
	},
	"node firewall": {
		token: "NodeFirewall", id: "pve2", line: "firewall pve2", least: props{"node": "pve2"}, beside: webGroup,
		first: props{"enabled": true, "inputLogLevel": "info", "outputLogLevel": "info", "ndp": true, "smurfFilter": true, "tcpFlagsFilter": false,
			"synFloodProtection": false, "maxConnections": 40000, "nftables": false, "rules": list{ssh, ping, wideRule, macroRule, groupRule}},
		second: props{"enabled": false, "inputLogLevel": "err", "outputLogLevel": "debug", "ndp": false, "smurfFilter": false, "tcpFlagsFilter": true,
			"synFloodProtection": true, "maxConnections": 50000, "nftables": true, "rules": list{https}},
		has: []string{"enable:0 log_level_in:err log_level_out:debug ndp:0 nf_conntrack_max:50000 nftables:1 nosmurfs:0 protection_synflood:1 tcpflags:1", "dport:443"},
	},
	"security group": {
		token: "SecurityGroup", id: "IT", line: "security group it", first: props{"name": "it", "comment": "a", "rules": list{ssh, ping, wideRule, macroRule}},
		second: props{"comment": "b", "rules": list{https, ssh}}, has: []string{"comment:b", "comment:a, b: é"},
	},
	"IP set": {
		token: "IpSet", id: "it", line: "ipset it", beside: program{"office": declare("FirewallAlias", props{"name": "Office", "address": "10.1.0.0/16"})},
		first: props{"name": "it", "comment": "a", "entries": list{props{"address": "10.0.0.0/24"}, props{"address": "10.0.0.5/32", "comment": "x"}}},
		second: props{"comment": "b", "entries": list{props{"address": output("office", "name")}, props{"address": "10.0.0.5", "excluded": true},
			props{"address": "2001:DB8:0::/64"}}},
		has: []string{"comment:b", "cidr:10.0.0.5 nomatch:1", "cidr:2001:DB8:0::/64", "cidr:Office"},
	},
	"alias": {
		token: "FirewallAlias", id: "it", line: "alias it", least: props{"address": "10.0.0.1/32"}, first: props{"name": "it", "comment": "a"},
		second: props{"comment": "a", "address": "10.0.0.0/8"}, has: []string{"cidr:10.0.0.0/8 comment:a"},
	},
	"storage": {
		token: "Storage", id: "it", line: "storage it", least: props{"directory": props{"path": "/srv/it/"}},
		first:  props{"name": "it", "content": list{"iso"}, "nodes": list{"pve1"}, "enabled": true, "keep": props{"all": true}, "maxProtectedBackups": 3},
		second: props{"content": list{"Backup", "import"}, "nodes": list{"pve3", "pve2"}, "enabled": false, "keep": props{"last": 2}, "maxProtectedBackups": -1},
		has:    []string{"content:backup,import disable:1 max-protected-backups:-1 nodes:pve2,pve3 path:/srv/it prune-backups:keep-last=2"},
	},
	"directory": storageCase("directory", props{"path": "/mnt/it", "volumeChains": true}, props{"shared": false, "isMountPoint": false},
		props{"shared": true, "isMountPoint": true}, "is_mountpoint:1", "shared:1", "snapshot-as-volume-chain:1"),
	"nfs": storageCase("nfs", props{"server": "nas", "export": "/e", "volumeChains": true}, props{"options": "vers=3"}, props{"options": "vers=4.2,soft"}, "options:vers=4.2,soft"),
	"cifs": storageCase("cifs", props{"server": "nas", "share": "s", "subdirectory": "/pve", "volumeChains": true}, props{"username": "a", "password": "first secret", "domain": "x"},
		props{"username": "b", "password": "second secret", "domain": "y"}, "domain:y", "username:b", "subdir:/pve"),
	"lvm": storageCase("lvm", props{"volumeGroup": "vg"}, props{"shared": false, "wipeRemoved": false, "volumeChains": false},
		props{"shared": true, "wipeRemoved": true, "volumeChains": true}, "saferemove:1 shared:1 snapshot-as-volume-chain:1"),
	"lvmThin": storageCase("lvmThin", props{"volumeGroup": "vg", "thinPool": "thin"}, nil, nil, "thinpool:thin type:lvmthin vgname:vg"),
	"zfs":     storageCase("zfs", props{"pool": "tank/vms"}, props{"sparse": false, "blockSize": "8k"}, props{"sparse": true, "blockSize": "16K"}, "blocksize:16K", "sparse:1"),
	"rbd": storageCase("rbd", props{"pool": "vms", "namespace": "n"}, props{"monitors": list{"10.0.0.1"}, "username": "a", "keyring": "first secret", "krbd": false},
		props{"monitors": list{"10.0.0.2", "10.0.0.1"}, "username": "b", "keyring": "second secret", "krbd": true}, "krbd:1 monhost:10.0.0.1,10.0.0.2 namespace:n"),
	"cephfs": storageCase("cephfs", props{"fileSystem": "fs", "subdirectory": "/pve"}, props{"monitors": list{"10.0.0.1"}, "username": "a", "secret": "first secret"},
		props{"monitors": list{"10.0.0.2"}, "username": "b", "secret": "second secret"}, "fs-name:fs monhost:10.0.0.2"),
	"iscsi": storageCase("iscsi", props{"portal": "san", "target": "iqn.2026-01.com.example:a"}, nil, nil, "portal:san"),
	"pbs": storageCase("pbs", props{"server": "pbs", "datastore": "d"}, props{"namespace": "a", "port": 1, "username": "a@pbs", "password": "first secret", "encrypt": false},
		props{"namespace": "b", "port": 2, "username": "b@pbs", "password": "second secret", "fingerprint": strings.Repeat("AB:", 31) + "AB"}, "namespace:b port:2", "fingerprint:AB:"),
	"simple zone": {
		token: "SdnZone", id: "it", line: "running zone it", least: props{"simple": props{}}, first: props{"name": "it", "nodes": list{"pve1"}, "mtu": 1400},
		second: props{"nodes": list{"pve2", "pve1"}, "mtu": 1300, "ipam": "pve", "simple": props{"dhcp": true}}, has: []string{"dhcp:dnsmasq ipam:pve mtu:1300 nodes:pve1,pve2"},
	},
	"vlan zone": {
		token: "SdnZone", id: "it", line: "running zone it", least: props{"vlan": props{"bridge": "vmbr0"}},
		second: props{"vlan": props{"bridge": "V10"}}, has: []string{"bridge:V10 type:vlan"},
	},
	"qinq zone": {
		token: "SdnZone", id: "it", line: "running zone it", least: props{"qinq": props{"bridge": "vmbr0", "tag": 5}},
		second: props{"qinq": props{"bridge": "vmbr0", "tag": 6, "protocol": "802.1ad"}}, has: []string{"tag:6 type:qinq vlan-protocol:802.1ad"},
	},
	"vxlan zone": {
		token: "SdnZone", id: "it", line: "running zone it", least: props{"vxlan": props{"peers": list{"10.0.0.1"}}},
		second: props{"vxlan": props{"peers": list{"10.0.0.2", "10.0.0.1"}, "port": 4790}}, has: []string{"peers:10.0.0.1,10.0.0.2 type:vxlan vxlan-port:4790"},
	},
	"VNet with subnets": {
		token: "SdnVnet", id: "it", line: "running ", beside: program{"zone": plainZone}, least: props{"zone": output("zone", "name")},
		first: props{"name": "it", "alias": "a", "isolatePorts": false, "subnets": props{"10.0.0.0/24": props{"gateway": "10.0.0.1", "dhcpRanges": list{"10.0.0.5-10.0.0.9"}}, "10.1.0.0/24": props{}}},
		second: props{"alias": "Web (b)", "isolatePorts": true, "subnets": props{
			"10.0.0.0/24": props{"snat": true, "dnsServer": "10.0.0.2"}, "FD00:0::/64": props{"dhcpRanges": list{"fd00::10 - fd00::20", "fd00::1-fd00::2"}},
		}},
		has: []string{"alias:Web (b) isolate-ports:1", "lab-10.0.0.0-24: map[dhcp-dns-server:10.0.0.2 snat:1 type", "start-address=fd00::10,end-address=fd00::20"},
	},
	"VNet with a tag": {
		token: "SdnVnet", id: "it", line: "running vnet", beside: program{"zone": declare("SdnZone", props{"vlan": props{"bridge": "vmbr0"}})},
		least: props{"zone": output("zone", "name"), "tag": 5}, first: props{"subnets": props{"10.0.0.0/24": props{}}},
		second: props{"tag": 6, "vlanAware": true, "subnets": props{}}, has: []string{"tag:6 type:vnet vlanaware:1"},
	},
	"PCI mapping": {
		token: "PciMapping", id: "it", line: "mapping pci/it", least: props{"devices": props{"pve1": props{"id": "10DE:2204"}}},
		first:  props{"name": "it", "description": "a", "liveMigration": false},
		second: props{"description": "b", "liveMigration": true, "devices": props{"pve2": props{"paths": list{"01:00"}}, "pve3": props{"paths": list{"0000:01:00.1"}}}},
		has:    []string{"description:b", "live-migration-capable:1", "id=10de:2204,iommugroup=1,node=pve2,path=0000:01:00,subsystem-id=1458:403b", "id=10de:1aef"},
	},
	"USB mapping": {
		token: "UsbMapping", id: "it", line: "mapping usb/it", least: props{"devices": props{"pve1": props{"id": "1234:5678"}}},
		first: props{"name": "it", "description": "a"}, second: props{"devices": props{"pve1": props{"port": "1-2"}}}, has: []string{"[id=1d6b:0104,node=pve1,path=1-2]"},
	},
	"directory mapping": {
		token: "DirectoryMapping", id: "it", line: "mapping dir/it", least: props{"devices": props{"pve1": props{"path": "/srv/a"}}},
		first: props{"name": "it", "description": "a"}, second: props{"devices": props{"pve1": props{"path": "/srv/b c"}}}, has: []string{"node=pve1,path=/srv/b c"},
	},
	"HA rule": {
		token: "HaRule", id: "it", line: "ha it", beside: program{"a": vm(debian, underHA), "b": vm(debian, underHA), "c": container(small, underHA)},
		least: props{"vmIds": list{output("a", "vmId"), output("b", "vmId")}, "affinity": "apart"}, first: props{"name": "it", "enabled": false, "comment": "a"},
		second: props{"vmIds": list{output("a", "vmId"), output("c", "vmId")}, "affinity": "together", "enabled": true, "comment": "b"},
		has:    []string{"affinity:positive comment:b resources:", "ct:"},
	},
}

// declaredPaths lists the paths in a value, each with a dot after it, and without the keys of its maps.
func declaredPaths(prefix string, value any) []string {
	paths := []string{prefix}
	switch value := value.(type) {
	case list:
		for _, element := range value {
			paths = append(paths, declaredPaths(prefix, element)...)
		}
	case props:
		for key, element := range value {
			path := prefix + key + "."
			if strings.HasSuffix(prefix, " devices.") || strings.HasSuffix(prefix, " subnets.") {
				path = strings.TrimSuffix(prefix, ".") + "*"
			}
			paths = append(paths, declaredPaths(path, element)...)
		}
	}
	for i, path := range paths {
		paths[i] = strings.ReplaceAll(path, "*", ".")
	}
	return paths
}

func (c configCase) with(inputs props) program {
	p := program{"it": declare(c.token, c.least, inputs)}
	maps.Copy(p, c.beside)
	return p
}

func TestEveryInputOfAConfigurationObjectIsSetChangedAndDropped(t *testing.T) {
	for name, c := range configCases {
		t.Run(name, func(t *testing.T) {
			configure(t, sim.Options{}, func(w *world) {
				preview := w.Preview(c.with(nil))
				require.NoError(t, preview.Err())
				assert.Empty(t, preview.Warnings)
				w.up(c.with(nil))
				least := w.configured(c.line)
				w.up(c.with(c.first))
				results := []pt.Result{w.Preview(c.with(c.second)), w.up(c.with(c.second))}
				require.NoError(t, results[0].Err())
				for _, text := range c.has {
					assert.Contains(t, w.configured(c.line), text)
				}
				assert.Empty(t, pt.Leaks(w.Exposed(results...), "second secret"))
				w.up(c.with(nil))
				assert.Equal(t, least, w.configured(c.line))
				w.end(c.with(nil))
			})
		})
	}
}

func TestAConfigurationObjectIsMadeWholeImportedCleanAndNeverAdopted(t *testing.T) {
	for name, c := range configCases {
		t.Run(name, func(t *testing.T) {
			configure(t, sim.Options{}, func(w *world) {
				w.up(c.with(c.second))
				for _, text := range c.has {
					assert.Contains(t, w.configured(c.line), text)
				}
				other := w.stack("other", w.cluster.Token())
				assert.Empty(t, routes(w.writes(func() {
					imported, err := other.Import("it", "virt:proxmox:"+c.token, c.id)
					require.NoError(t, err)
					other.RequireSettled(program{"it": imported})

					if strings.HasSuffix(c.token, "Firewall") {
						imported.Inputs["rules"] = list{}
					}
					w.fails(w.stack("third", w.cluster.Token()).Up(program{"it": imported}), "already", "pulumi import virt:proxmox:"+c.token)
				})))
				w.end(c.with(c.second))
			})
		})
	}
}

func TestFortyConfigurationObjectsInOneRunNeverMeetALockOrADigest(t *testing.T) {
	spec := sim.DefaultSpec()
	spec.Timings.Config = 4 * time.Second // Three that queue for one lock would pass its 10 s.
	configure(t, sim.Options{Spec: spec}, func(w *world) {
		p := program{"zone": plainZone, "ci": ciUser}
		for i := range 8 {
			p[fmt.Sprint("grant", i)] = declare("Acl", props{"path": fmt.Sprint("/vms/", 100+i), "user": output("ci", "name"), "role": "PVEAuditor"})
			p[fmt.Sprint("token", i)] = declare("ApiToken", props{"user": output("ci", "name")})
			p[fmt.Sprint("group", i)] = declare("SecurityGroup", props{"rules": list{ssh, https}})
			p[fmt.Sprint("store", i)] = declare("Storage", props{"directory": props{"path": fmt.Sprint("/srv/", i)}})
			p[fmt.Sprint("net", i)] = declare("SdnVnet", props{"zone": output("zone", "name")})
		}
		written := w.writes(func() {
			w.up(p)
			w.destroy()
		})
		for _, r := range written {
			assert.Equal(t, http.StatusOK, r.Status, "%s %s", r.Method, r.Path)
		}
	})
}

func TestMistakesInConfigurationObjectsAreRefusedBeforeAnyWrite(t *testing.T) {
	directory, subnet := props{"path": "/srv/a"}, func(s props) props { return props{"zone": "lab", "subnets": s} }
	for want, resource := range map[string]pt.Resource{
		"such as ci@pve":                           declare("User", props{"name": "ci"}),
		"must have 8 to 64":                        declare("User", props{"name": "ci@pve", "password": "short"}),
		"would change a Unix account":              declare("User", props{"name": "ci@pam", "password": "long enough"}),
		"like 2030-01-31":                          declare("User", props{"name": "ci@pve", "expires": "31.1.2030"}),
		"VM.GuestAgent.Audit":                      declare("Role", props{"privileges": list{"VM.Monitor"}}),
		`Did you mean "VM.Audit"`:                  declare("Role", props{"privileges": list{"vm.audit"}}),
		"Proxmox's own roles":                      declare("Role", props{"name": "pveMine"}),
		"exactly one of user, group and token":     declare("Acl", props{"path": "/", "role": "PVEAuditor"}),
		"such as /vms/100":                         declare("Acl", props{"path": "/vms/web", "role": "PVEAuditor", "group": "g"}),
		"stores no grant":                          declare("Acl", props{"path": "/", "role": "PVEAuditor", "user": "root@pam"}),
		"in lower case":                            declare("SecurityGroup", props{"name": "Web"}),
		"cannot take in another":                   declare("SecurityGroup", props{"rules": list{props{"securityGroup": "web"}}}),
		"rules[0].nic":                             declare("SecurityGroup", props{"rules": list{props{"action": "ACCEPT", "nic": "vmbr0"}}}),
		"rules[0].destinationPort":                 declare("ClusterFirewall", props{"rules": list{props{"action": "ACCEPT", "destinationPort": "22"}}}),
		"Valid choices: pve1, pve2, pve3":          declare("NodeFirewall", props{"node": "pve9"}),
		"listed twice":                             declare("IpSet", props{"entries": list{props{"address": "10.0.0.1"}, props{"address": "10.0.0.1/32"}}}),
		"two halves":                               declare("IpSet", props{"entries": list{props{"address": "0.0.0.0/0"}}}),
		"not an address or a network":              declare("FirewallAlias", props{"address": "office"}),
		"needs one of directory":                   declare("Storage"),
		"Keep one of directory and zfs":            declare("Storage", props{"directory": directory, "zfs": props{"pool": "p"}}),
		"cannot hold iso":                          declare("Storage", props{"zfs": props{"pool": "p"}, "content": list{"iso", "images"}}),
		`has no node "pve9"`:                       declare("Storage", props{"directory": directory, "nodes": list{"pve9"}}),
		"not the text of a key file":               declare("Storage", props{"pbs": props{"server": "s", "datastore": "d", "encryptionKey": "hunter22"}}),
		`has no bridge "vmbr7"`:                    declare("SdnZone", props{"name": "z1", "vlan": props{"bridge": "vmbr7"}}),
		"the resource's own name will not do":      declare("SdnZone", props{"simple": props{}}),
		"Write 10.0.0.0/24":                        declare("SdnVnet", subnet(props{"10.0.0.1/24": props{}})),
		"overlaps":                                 declare("SdnVnet", subnet(props{"10.0.0.0/24": props{}, "10.0.0.0/25": props{}})),
		"is not an address in 10.0.0.0/24":         declare("SdnVnet", subnet(props{"10.0.0.0/24": props{"gateway": "10.1.0.1"}})),
		"0000:01:00.0 (10de:2204)":                 declare("PciMapping", props{"devices": props{"pve1": props{"id": "8086:0001"}}}),
		"needs id or port":                         declare("UsbMapping", props{"devices": props{"pve1": props{}}}),
		"one line of ASCII":                        declare("HaRule", props{"vmIds": list{100, 101}, "affinity": "apart", "comment": "café"}),
		"at least two guests":                      declare("HaRule", props{"vmIds": list{100, 100}, "affinity": "apart"}),
		"4 guests cannot be kept apart on 3 nodes": declare("HaRule", props{"vmIds": list{100, 101, 102, 103}, "affinity": "apart"}),
	} {
		t.Run(want, func(t *testing.T) {
			configure(t, sim.Options{}, func(w *world) { w.refused(program{"the-resource": resource}, want) })
		})
	}
}

func TestWhatAnEarlierReleaseLacksIsRefusedAndTheRestWorksThere(t *testing.T) {
	configure(t, sim.Options{Version: "8.2"}, func(w *world) {
		w.refused(program{"it": declare("HaRule", props{"vmIds": list{100, 101}, "affinity": "apart"})}, "need Proxmox VE 9")
		w.refused(configCases["directory mapping"].with(nil), "8.4 or later")
		w.refused(program{"it": declare("Role", props{"privileges": list{"VM.GuestAgent.Audit"}})}, "use VM.Monitor")
		w.refused(program{"it": declare("ClusterFirewall", props{"forwardPolicy": "DROP"})}, "forwardPolicy: needs Proxmox VE 8.3")
		w.refused(configCases["nfs"].with(nil), "nfs.volumeChains: needs Proxmox VE 9.0")
		nfs := storageCase("nfs", props{"server": "nas", "export": "/e"}, nil, props{"options": "vers=4.2,soft"})
		for _, c := range []configCase{configCases["token"], configCases["vlan zone"], nfs, configCases["IP set"]} {
			w.up(c.with(c.second))
			w.up(c.with(nil))
			w.destroy()
		}
	})
}
