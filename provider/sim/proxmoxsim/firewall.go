package proxmoxsim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// firewall is the options and rules of a guest, a node, the cluster or a security group. Its settings are replaced, never changed, so copies may share them.
type firewall struct {
	options config.Settings
	rules   []config.Settings
}

func (f firewall) clone() firewall { return firewall{f.options, slices.Clone(f.rules)} }

const (
	logLevel  = ":(emerg|alert|crit|err|warning|notice|info|debug|nolog)"
	logLevels = " log_level_in" + logLevel + " log_level_out" + logLevel
	policies  = " policy_in:(ACCEPT|REJECT|DROP) policy_out:(ACCEPT|REJECT|DROP)"
)

func addFirewallRoutes(base, read, write, options string) {
	open("GET "+base+"/options", read, "", showFirewallOptions)
	protected("PUT "+base+"/options", write, "delete:str digest:str<64 "+options, setFirewallOptions)
	addRuleRoutes(base+"/rules", read, write)
}

func addRuleRoutes(list, read, write string) {
	const rule = ` comment:str dest:str<512 digest:str<64 dport:ports enable:int[0..] icmp-type:str iface:str<20
		macro:str<128 proto:str source:str<512 sport:ports log` + logLevel
	open("GET "+list, read, "", listRules)
	open("GET "+list+"/{pos}", read, "", showRule)
	protected("POST "+list, write, "!action:configid !type:(in|out|forward|group) pos:int[0..]"+rule, createRule)
	protected("PUT "+list+"/{pos}", write, "action:configid type:(in|out|forward|group) moveto:int[0..] delete:str"+rule, updateRule)
	protected("DELETE "+list+"/{pos}", write, "digest:str<64", deleteRule)
}

// firewall returns the one that the call's path names. A guest's is found by VMID alone, and is empty if there is no such guest.
func (r *call) firewall() *firewall {
	switch {
	case r.args.Has("group"):
		return &r.cluster.firewall.group(r.args["group"]).firewall
	case r.route.segments[0] == "cluster":
		r.cluster.endTrial()
		return &r.cluster.firewall.firewall
	case r.vmid == 0:
		return &r.node.firewall
	}
	if v := r.cluster.vms[r.vmid]; v != nil {
		return &v.firewall
	}
	return &firewall{}
}

func showFirewallOptions(r *call) any {
	options := r.firewall().options
	return options.WithDigest(config.DigestOf(options), "enable", "dhcp", "ipfilter", "macfilter", "ndp", "radv", "ebtables", "nosmurfs", "tcpflags", "nftables")
}

func setFirewallOptions(r *call) any {
	f := r.firewall()
	checkDigest(r.args["digest"], config.DigestOf(f.options))
	for _, key := range config.SplitList(r.args["delete"]) {
		badParamIf(r.route.params[key].Kind == "", "delete", "no such option '%s'", key)
	}
	f.options = f.options.Updated(r.args.Without("node", "vmid"))
	if r.args.Number("enable", 0) > 1 {
		f.options["enable"], r.cluster.firewall.trialBegan = fmt.Sprint(time.Now().Unix()), time.Now()
	}
	return nil
}

func (f *firewall) row(pos int) object {
	row := f.rules[pos].WithDigest(config.DigestOf(f.rules), "enable")
	row["pos"] = pos
	return row
}

func listRules(r *call) any {
	f, rows := r.firewall(), []object{}
	for pos := range f.rules {
		rows = append(rows, f.row(pos))
	}
	return rows
}

func (r *call) rulePosition() (*firewall, int) {
	f, pos := r.firewall(), r.args.Number("pos", -1)
	checkDigest(r.args["digest"], config.DigestOf(f.rules))
	dieIf(pos < 0 || pos >= len(f.rules), "no rule at position %s", r.args["pos"])
	return f, pos
}

func showRule(r *call) any {
	f, pos := r.rulePosition()
	return f.row(pos)
}

// editedRule applies the request to a rule, where an empty value clears its key.
func (r *call) editedRule(old config.Settings) config.Settings {
	rule := old.Updated(r.args.Without("node", "vmid", "pos", "group"))
	for key, value := range rule {
		rule[key] = strings.TrimSpace(value)
		if rule[key] == "" {
			delete(rule, key)
		}
	}
	rule["enable"] = cmp.Or(rule["enable"], "0")
	inGroup := r.args.Has("group")
	badParamIf(rule["type"] == "group" && inGroup, "type", "invalid rule type 'group' for rule_env 'group'")
	badParamIf(rule.Has("iface") && inGroup, "type", "parameter -i not allowed for this rule type")
	badParamIf(rule["type"] == "forward" && rule["action"] == "REJECT", "action", "cannot define REJECT rules on forward chain")
	r.cluster.firewall.checkNames(rule)
	badParamIf(rule["type"] == "forward" && (r.vmid != 0 || r.cluster.version < 803), "type", "invalid rule type 'forward' for rule_env 'vm'")
	badParamIf(rule["type"] != "group" && !slices.Contains([]string{"ACCEPT", "REJECT", "DROP"}, rule["action"]), "action", "unknown action '%s'", rule["action"])
	badParamIf(r.vmid != 0 && rule.Has("iface") && config.Family(rule["iface"]) != "net", "iface", "value does not match the regex pattern 'net\\d+'")
	for _, port := range []string{"dport", "sport"} {
		badParamIf(rule.Has(port) && !rule.Has("proto") && !rule.Has("macro"), "proto", "missing property - '%s' requires this property", port)
	}
	return rule
}

// createRule puts the rule first: the server accepts pos and digest here, and ignores both.
func createRule(r *call) any {
	f := r.firewall()
	f.rules = slices.Insert(f.rules, 0, r.editedRule(nil))
	return nil
}

// updateRule with moveto puts the rule before the one now at that position, and changes nothing else.
func updateRule(r *call) any {
	f, pos := r.rulePosition()
	to, rule := r.args.Number("moveto", pos), f.rules[pos]
	if to == pos {
		f.rules[pos] = r.editedRule(rule).Without("moveto")
		return nil
	}
	f.rules = slices.Delete(f.rules, pos, pos+1)
	f.rules = slices.Insert(f.rules, min(to-flag(to > pos), len(f.rules)), rule)
	return nil
}

func deleteRule(r *call) any {
	f, pos := r.rulePosition()
	f.rules = slices.Delete(f.rules, pos, pos+1)
	return nil
}
