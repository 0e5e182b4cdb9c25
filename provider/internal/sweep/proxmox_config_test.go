package sweep

import (
	"maps"
	"net/http"
	"regexp"

	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

// configObject is a resource, the inputs that it needs, and two sets of further ones.
type configObject struct {
	token                string
	beside               program
	least, first, second props
	// made and changed match its line in the picture with the first and with the second inputs.
	made, changed string
}

func configObjects() []configObject {
	rule := func(port string) props { return props{"action": "ACCEPT", "protocol": "tcp", "destinationPort": port} }
	rules := func(ports ...string) (list []any) {
		for _, port := range ports {
			list = append(list, rule(port))
		}
		return list
	}
	ci, ciName := program{"ci": declare("proxmox:User", props{"name": "ci@pve"})}, ref{Resource: "ci", Output: "name"}
	on := func(node string, device props) props { return props{"devices": props{node: device}} }
	member := props{"node": "pve1", "powerState": "stopped", "ha": props{}}
	guests := program{"a": pveVM(member, props{"name": "a", "vmId": 300}), "b": pveVM(member, props{"name": "b", "vmId": 301})}
	return []configObject{{
		token: "User", least: props{"name": "ci@pve", "password": "long enough"}, first: props{"comment": "one"},
		second: props{"enabled": false, "email": "ci@example.com"}, made: "user ci@pve: .*comment:one.*", changed: `user ci@pve: map\[email:ci@example.com enable:0.*`,
	}, {
		token: "Group", first: props{"comment": "one"}, second: props{"comment": "two"}, made: "group it: .*one.*", changed: "group it: .*two.*",
	}, {
		token: "Role", first: props{"privileges": []any{"VM.Audit"}}, second: props{"privileges": []any{"VM.Clone"}},
		made: `role it: \[VM.Audit\]`, changed: `role it: \[VM.Clone\]`,
	}, {
		token: "Acl", beside: ci, least: props{"path": "/vms", "user": ciName, "role": "PVEAuditor"}, second: props{"propagate": false},
		made: "acl /vms.*propagate:1.", changed: "acl /vms.*propagate:0.",
	}, {
		token: "ApiToken", beside: ci, least: props{"user": ciName}, second: props{"comment": "two"},
		made: `token ci@pve!it: map\[expire:0 privsep:1\]`, changed: "token ci@pve!it: .*two.*",
	}, {
		token: "ClusterFirewall", first: props{"enabled": true, "rules": rules("22")}, second: props{"enabled": true, "inputPolicy": "REJECT", "rules": rules("22", "80")},
		made: "firewall cluster: .*enable:1.*dport:22.*", changed: "firewall cluster: .*enable:1 policy_in:REJECT.*dport:22.*dport:80.*",
	}, {
		token: "NodeFirewall", least: props{"node": "pve2"}, first: props{"ndp": false, "rules": rules("22")}, second: props{"rules": rules("80")},
		made: "firewall pve2: .*ndp:0.*dport:22.*", changed: `firewall pve2: map\[\] .*dport:80.*`,
	}, {
		token: "SecurityGroup", first: props{"rules": rules("22", "80")}, second: props{"comment": "two", "rules": rules("80", "443", "22")},
		made: "security group it: .*dport:22.*dport:80.*", changed: "security group it: .*two.*dport:80.*dport:443.*dport:22.*",
	}, {
		token: "IpSet", first: props{"entries": []any{props{"address": "10.0.0.0/24"}}}, second: props{"entries": []any{props{"address": "10.0.0.1"}}},
		made: "ipset it: .*10.0.0.0/24..", changed: `ipset it: map\[\] \[map\[cidr:10.0.0.1\]\]`,
	}, {
		token: "FirewallAlias", least: props{"comment": "kept"}, first: props{"address": "10.0.0.1"}, second: props{"address": "10.0.0.2"},
		made: "alias it: .*10.0.0.1 comment:kept.*", changed: "alias it: .*10.0.0.2 comment:kept.*",
	}, {
		token: "Storage", least: props{"nfs": props{"server": "nas", "export": "/e"}}, second: props{"content": []any{"iso"}},
		made: "storage it: .*content:images .*", changed: "storage it: .*content:iso .*",
	}, {
		token: "SdnZone", least: props{"simple": props{}}, second: props{"mtu": 1400}, made: "running zone it: .*", changed: "running zone it: .*mtu:1400.*",
	}, {
		token: "SdnVnet", beside: program{"zone": declare("proxmox:SdnZone", props{"simple": props{}})}, least: props{"zone": ref{Resource: "zone", Output: "name"}},
		first: props{"subnets": props{"10.0.0.0/24": props{}}}, second: props{"alias": "two", "subnets": props{"10.1.0.0/24": props{}}},
		made: "running subnet zone-10.0.0.0-24: .*", changed: "running subnet zone-10.1.0.0-24: .*",
	}, {
		token: "PciMapping", first: on("pve1", props{"id": "10de:2204"}), second: on("pve2", props{"id": "10de:2204"}),
		made: "mapping pci/it: .*iommugroup=1,node=pve1.*", changed: "mapping pci/it: .*node=pve2.*",
	}, {
		token: "UsbMapping", first: on("pve1", props{"port": "1-2"}), second: on("pve1", props{"id": "1234:5678"}),
		made: "mapping usb/it: .*id=1d6b:0104.*", changed: "mapping usb/it: .*id=1234:5678.*",
	}, {
		token: "DirectoryMapping", first: on("pve1", props{"path": "/a"}), second: on("pve1", props{"path": "/b"}),
		made: "mapping dir/it: .*path=/a.", changed: "mapping dir/it: .*path=/b.",
	}, {
		token: "HaRule", beside: guests, least: props{"vmIds": []any{ref{Resource: "a", Output: "vmId"}, ref{Resource: "b", Output: "vmId"}}},
		first: props{"affinity": "apart"}, second: props{"affinity": "together"}, made: "ha it: .*negative.*", changed: "ha it: .*positive.*",
	}}
}

func (o configObject) with(inputs props) program {
	p := program{"it": declare("proxmox:"+o.token, o.least, inputs)}
	maps.Copy(p, o.beside)
	return p
}

func configScenarios() (all []scenario) {
	for _, o := range configObjects() {
		made := []program{o.with(o.first)}
		create := scenario{name: o.token + " create", allowed: []exception{twin}, after: made[0], want: []string{o.made}}
		if o.beside != nil {
			create.before = []program{o.beside}
		}
		edit := scenario{name: o.token + " edit", before: made, after: o.with(o.second), want: []string{o.changed}}
		if o.token == "ClusterFirewall" {
			edit.allowed = []exception{twin} // It sets an input that it did not have.
		}
		all = append(all, create, edit,
			scenario{name: o.token + " delete", before: made, after: o.beside},
			scenario{name: o.token + " refresh", before: made, refresh: true})
	}
	backupServer := configObject{token: "Storage", least: props{"pbs": props{"server": "pbs", "datastore": "d"}}}
	return append(all, scenario{
		name: "Storage encrypt", before: []program{backupServer.with(nil)},
		after: backupServer.with(props{"pbs": props{"server": "pbs", "datastore": "d", "encrypt": true}}), want: []string{"storage it: .*encryption-key:KEY.*"},
	})
}

var (
	keyFingerprint = regexp.MustCompile(`encryption-key:[0-9a-f:]+`)
	haMembers      = regexp.MustCompile(`(?:vm|ct):\d+|pulumi-vm-\d+`)
)

// configuration is the part of the picture beside the guests, without keys and VMIDs.
func (c *cluster) configuration() (lines []string) {
	for _, line := range c.Configuration() {
		lines = append(lines, haMembers.ReplaceAllString(keyFingerprint.ReplaceAllString(line, "encryption-key:KEY"), "GUEST"))
	}
	return lines
}

// clearFirewalls takes back by hand what a killed run has left, and has the stack start afresh.
func (c *cluster) clearFirewalls(stack *pt.Stack) {
	for path, keys := range map[string]string{"/cluster/firewall": "enable,policy_in", "/nodes/pve2/firewall": "ndp"} {
		_, err := c.Do(http.MethodPut, path+"/options", map[string]string{"delete": keys})
		require.NoError(c.t, err)
		for range c.rows("rule", path+"/rules") {
			_, err := c.Do(http.MethodDelete, path+"/rules/0", nil)
			require.NoError(c.t, err)
		}
	}
	stack.Forget("it")
}
