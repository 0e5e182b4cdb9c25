package proxmoxsim

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// firewall is a VM's firewall file. Its settings are replaced, never changed, so copies may share them.
type firewall struct {
	options config.Settings
	rules   []config.Settings
}

func (f firewall) clone() firewall { return firewall{f.options, slices.Clone(f.rules)} }

// firewall is found by VMID alone. A VM that does not exist reads as having an empty one.
func (r *call) firewall() *firewall {
	if v := r.cluster.vms[r.vmid]; v != nil {
		return &v.firewall
	}
	return &firewall{}
}

func showFirewallOptions(r *call) any {
	options := r.firewall().options
	return options.WithDigest(config.DigestOf(options), "enable", "dhcp", "ipfilter", "macfilter", "ndp", "radv")
}

func setFirewallOptions(r *call) any {
	f := r.firewall()
	checkDigest(r.args["digest"], config.DigestOf(f.options))
	for _, key := range config.SplitList(r.args["delete"]) {
		badParamIf(r.route.params[key].Kind == "", "delete", "no such option '%s'", key)
	}
	f.options = f.options.Updated(r.args.Without("node", "vmid"))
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
	rule := old.Updated(r.args.Without("node", "vmid", "pos"))
	for key, value := range rule {
		rule[key] = strings.TrimSpace(value)
		if rule[key] == "" {
			delete(rule, key)
		}
	}
	rule["enable"] = cmp.Or(rule["enable"], "0")
	badParamIf(rule["type"] == "forward", "type", "invalid rule type 'forward' for rule_env 'vm'")
	badParamIf(rule["type"] != "group" && !slices.Contains([]string{"ACCEPT", "REJECT", "DROP"}, rule["action"]), "action", "unknown action '%s'", rule["action"])
	badParamIf(rule.Has("iface") && config.Family(rule["iface"]) != "net", "iface", "value does not match the regex pattern 'net\\d+'")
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
