package proxmoxsim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// Configuration describes the cluster's users, permissions, storages, firewalls, SDN, mappings and HA rules: one
// sorted line for each object, such as "group ops: map[comment:Operators]". It has no secret.
func (c *Cluster) Configuration() []string {
	c.enter()
	defer c.leave()
	var lines description
	c.access.describe(&lines)
	for _, s := range c.storages.all {
		conf := s.conf.Clone()
		conf["content"] = strings.Join(slices.Sorted(slices.Values(s.Content)), ",")
		lines.add("storage", s.Name, conf)
	}
	c.describeFirewalls(&lines)
	for view, sdn := range map[string]sdnConfig{"staged": c.sdn.staged, "running": c.sdn.running} {
		for kind, objects := range sdn.objects {
			for id, conf := range objects {
				lines.add(view+" "+strings.TrimSuffix(kind, "s"), id, conf)
			}
		}
	}
	if c.sdn.lockToken != "" {
		lines.add("lock", "sdn", "held")
	}
	for path, m := range c.mappings {
		lines.add("mapping", strings.TrimPrefix(path, "/mapping/"), m.conf, m.entries)
	}
	for name, section := range c.ha.sections {
		lines.add("ha", name, section)
	}
	slices.Sort(lines)
	return lines
}

type description []string

func (d *description) add(kind, name string, parts ...any) {
	*d = append(*d, strings.TrimSpace(kind+" "+name+": "+fmt.Sprintln(parts...)))
}

func (ac *accessControl) describe(lines *description) {
	for id, a := range ac.accounts {
		lines.add(accountKind(id), id, a.conf)
	}
	for group, comment := range ac.groups {
		lines.add("group", group, commented(config.Settings{}, comment))
	}
	for role, privileges := range ac.roles {
		lines.add("role", role, privileges)
	}
	for path, entries := range ac.acl {
		for _, e := range entries {
			lines.add("acl", path+"|"+e.subject+"|"+e.role, config.Settings{"propagate": fmt.Sprint(flag(e.propagates))})
		}
	}
}

func (c *Cluster) describeFirewalls(lines *description) {
	c.endTrial()
	all := map[string]firewall{"cluster": c.firewall.firewall}
	if c.firewall.options["enable"] == "0" {
		all["cluster"] = firewall{c.firewall.options.Without("enable"), c.firewall.rules}
	}
	for _, n := range c.nodes {
		all[n.Name] = n.firewall
	}
	for name, f := range all {
		if len(f.options)+len(f.rules) > 0 {
			lines.add("firewall", name, f.options, f.rules)
		}
	}
	for name, group := range c.firewall.groups {
		lines.add("security group", name, commented(config.Settings{}, group.comment), group.rules)
	}
	for name, set := range c.firewall.sets {
		entries := slices.SortedFunc(slices.Values(set.entries), func(a, b config.Settings) int { return strings.Compare(a["cidr"], b["cidr"]) })
		lines.add("ipset", name, commented(config.Settings{}, set.comment), entries)
	}
	for name, alias := range c.firewall.aliases {
		lines.add("alias", name, alias)
	}
}
