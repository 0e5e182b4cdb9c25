package proxmoxsim

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// clusterFirewall is cluster.fw. Groups, sets and aliases are kept by their names in lower case.
type clusterFirewall struct {
	firewall
	groups  map[string]*securityGroup
	sets    map[string]*ipSet
	aliases map[string]config.Settings
	// trialBegan is when the firewall was last turned on for a minute.
	trialBegan time.Time
	// client is the address that every request comes from, and lastReply when its connection was last used.
	client    netip.Addr
	lastReply time.Time
}

type securityGroup struct {
	firewall
	comment string
}

type ipSet struct {
	comment string
	entries []config.Settings
}

func addClusterFirewallRoutes() {
	const (
		base, read, write = "/cluster/firewall", "/ Sys.Audit", "/ Sys.Modify"
		entry             = " comment:str nomatch:bool"
	)
	addFirewallRoutes(base, read, write, "enable:int[0..] ebtables:bool policy_forward@8.3:(ACCEPT|DROP)"+policies)
	addFirewallRoutes("NODE/firewall", "/nodes/{node} Sys.Audit", "/nodes/{node} Sys.Modify", `enable:bool ndp:bool nosmurfs:bool tcpflags:bool
		nftables:bool nf_conntrack_max:int[32768..] protection_synflood:bool log_level_forward@8.3`+logLevel+logLevels)

	open("GET "+base+"/groups", "", "", listSecurityGroups)
	protected("POST "+base+"/groups", write, "!group:group-name rename:group-name comment:str digest:str<64", saveSecurityGroup)
	protected("DELETE "+base+"/groups/{group}", write, "", deleteSecurityGroup)
	addRuleRoutes(base+"/groups/{group}", read, write)

	open("GET "+base+"/ipset", read, "", listIPSets)
	protected("POST "+base+"/ipset", write, "!name:set-name rename:set-name comment:str digest:str<64", saveIPSet)
	protected("DELETE "+base+"/ipset/{name}", write, "force:bool", deleteIPSet)
	open("GET "+base+"/ipset/{name}", read, "", listSetEntries)
	protected("POST "+base+"/ipset/{name}", write, "!cidr:str"+entry, addSetEntry)
	protected("PUT "+base+"/ipset/{name}/{cidr}", write, "digest:str<64"+entry, updateSetEntry)
	protected("DELETE "+base+"/ipset/{name}/{cidr}", write, "digest:str<64", deleteSetEntry)

	open("GET "+base+"/aliases", read, "", listAliases)
	protected("POST "+base+"/aliases", write, "!name:set-name !cidr:str comment:str", createAlias)
	protected("PUT "+base+"/aliases/{name}", write, "!cidr:str comment:str digest:str<64", updateAlias)
	protected("DELETE "+base+"/aliases/{name}", write, "digest:str<64", deleteAlias)
}

func (f *clusterFirewall) group(name string) *securityGroup {
	dieIf(f.groups[name] == nil, "no such security group '%s'", name)
	return f.groups[name]
}

func (f *clusterFirewall) set(name string) *ipSet {
	dieIf(f.sets[name] == nil, "no such IPSet '%s'", name)
	return f.sets[name]
}

var namedAddress = regexp.MustCompile(`^(\+?)(?:dc/|guest/)?([A-Za-z][\w-]+)$`)

// checkNames refuses a rule that names a missing set or alias. A missing security group is accepted.
func (f *clusterFirewall) checkNames(rule config.Settings) {
	for _, key := range []string{"source", "dest"} {
		if m := namedAddress.FindStringSubmatch(rule[key]); m != nil {
			badParamIf(m[1] == "+" && f.sets[m[2]] == nil, key, "no such ipset '%s'", m[2])
			badParamIf(m[1] == "" && f.aliases[strings.ToLower(m[2])] == nil, key, "no such alias '%s'", m[0])
		}
	}
}

func commented(row config.Settings, comment string) config.Settings {
	if storedText(comment) != "" {
		row["comment"] = storedText(comment)
	}
	return row
}

func rowsWithDigest(list []config.Settings) []object {
	rows := []object{}
	for _, row := range list {
		rows = append(rows, row.WithDigest(config.DigestOf(list), "nomatch", "ipversion"))
	}
	return rows
}

func listSecurityGroups(r *call) any {
	var list []config.Settings
	for _, name := range sortedKeys(r.cluster.firewall.groups) {
		list = append(list, commented(config.Settings{"group": name}, r.cluster.firewall.groups[name].comment))
	}
	return rowsWithDigest(list)
}

// saveSecurityGroup makes a group or, with its own name for rename, changes its comment.
func saveSecurityGroup(r *call) any {
	groups, name := r.cluster.firewall.groups, r.args["group"]
	r.notImplementedIf(r.args.Has("rename") && r.args["rename"] != name)
	return r.changeFile(firewallFile, "", func() {
		badParamIf(r.args.Has("rename") && groups[name] == nil, "group", "Security group '%s' does not exist", name)
		badParamIf(!r.args.Has("rename") && groups[name] != nil, "group", "Security group '%s' already exists", name)
		name = strings.ToLower(name)
		if groups[name] == nil {
			groups[name] = &securityGroup{}
		}
		if r.args.Has("comment") {
			groups[name].comment = r.args["comment"]
		}
	})
}

func deleteSecurityGroup(r *call) any {
	return r.changeFile(firewallFile, "", func() {
		dieIf(len(r.firewall().rules) > 0, "Security group '%s' is not empty", r.args["group"])
		delete(r.cluster.firewall.groups, r.args["group"])
	})
}

func listIPSets(r *call) any {
	var list []config.Settings
	for _, name := range sortedKeys(r.cluster.firewall.sets) {
		list = append(list, commented(config.Settings{"name": name}, r.cluster.firewall.sets[name].comment))
	}
	return rowsWithDigest(list)
}

// saveIPSet is like saveSecurityGroup.
func saveIPSet(r *call) any {
	sets, name := r.cluster.firewall.sets, r.args["name"]
	r.notImplementedIf(r.args.Has("rename") && r.args["rename"] != name)
	return r.changeFile(firewallFile, "", func() {
		badParamIf(r.args.Has("rename") && sets[name] == nil, "name", "IPSet '%s' does not exist", name)
		badParamIf(!r.args.Has("rename") && sets[name] != nil, "name", "IPSet '%s' already exists", name)
		name = strings.ToLower(name)
		if sets[name] == nil {
			sets[name] = &ipSet{}
		}
		if r.args.Has("comment") {
			sets[name].comment = r.args["comment"]
		}
	})
}

func (r *call) changeSet(fn func(*ipSet)) any {
	return r.changeFile(firewallFile, "", func() { fn(r.cluster.firewall.set(r.args["name"])) })
}

func deleteIPSet(r *call) any {
	return r.changeSet(func(set *ipSet) {
		dieIf(len(set.entries) > 0 && !r.args.On("force"), "IPSet '%s' is not empty", r.args["name"])
		delete(r.cluster.firewall.sets, r.args["name"])
	})
}

func listSetEntries(r *call) any {
	return rowsWithDigest(r.cluster.firewall.set(r.args["name"]).entries)
}

// storedAddress drops the prefix of a single address, as the server does.
func storedAddress(text string) string {
	prefix, err := netip.ParsePrefix(text)
	_, notAddress := netip.ParseAddr(text)
	badParamIf(err != nil && notAddress != nil, "cidr", "invalid format - value does not look like a valid IP address or CIDR network\n")
	if err == nil && prefix.IsSingleIP() {
		text, _, _ = strings.Cut(text, "/")
	}
	return text
}

func (r *call) setEntry(address string) config.Settings {
	entry := commented(config.Settings{"cidr": address}, r.args["comment"])
	if r.args.On("nomatch") {
		entry["nomatch"] = "1"
	}
	return entry
}

func (set *ipSet) indexOf(address string) int {
	return slices.IndexFunc(set.entries, func(entry config.Settings) bool { return entry["cidr"] == address })
}

func addSetEntry(r *call) any {
	return r.changeSet(func(set *ipSet) {
		address := r.args["cidr"]
		if m := namedAddress.FindStringSubmatch(address); m != nil && m[1] == "" {
			dieIf(r.cluster.firewall.aliases[strings.ToLower(m[2])] == nil, "no such alias '%s'", m[2])
		} else {
			address = storedAddress(address)
		}
		badParamIf(set.indexOf(address) >= 0, "cidr", "address '%s' already exists", address)
		badParamIf(strings.HasSuffix(address, "/0"), "cidr", "a zero prefix is not allowed in ipset entries")
		set.entries = slices.Insert(set.entries, 0, r.setEntry(address))
	})
}

func updateSetEntry(r *call) any {
	return r.changeSet(func(set *ipSet) {
		at := set.indexOf(r.args["cidr"])
		badParamIf(at < 0, "cidr", "no such IP/Network")
		set.entries[at] = r.setEntry(r.args["cidr"])
	})
}

func deleteSetEntry(r *call) any {
	return r.changeSet(func(set *ipSet) {
		if at := set.indexOf(r.args["cidr"]); at >= 0 {
			set.entries = slices.Delete(set.entries, at, at+1)
		}
	})
}

func listAliases(r *call) any { return rowsWithDigest(sortedValues(r.cluster.firewall.aliases)) }

func (r *call) storeAlias() {
	alias := config.Settings{"name": r.args["name"], "cidr": storedAddress(r.args["cidr"]), "ipversion": "4"}
	if strings.Contains(alias["cidr"], ":") {
		alias["ipversion"] = "6"
	}
	r.cluster.firewall.aliases[strings.ToLower(r.args["name"])] = commented(alias, r.args["comment"])
}

func (r *call) hasAlias() bool {
	return r.cluster.firewall.aliases[strings.ToLower(r.args["name"])] != nil
}

func createAlias(r *call) any {
	return r.changeFile(firewallFile, "", func() {
		badParamIf(r.hasAlias(), "name", "alias '%s' already exists", r.args["name"])
		r.storeAlias()
	})
}

func updateAlias(r *call) any {
	return r.changeFile(firewallFile, "", func() {
		badParamIf(!r.hasAlias(), "name", "no such alias")
		r.storeAlias()
	})
}

func deleteAlias(r *call) any {
	return r.changeFile(firewallFile, "", func() { delete(r.cluster.firewall.aliases, strings.ToLower(r.args["name"])) })
}
