package firewall

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/rules"
)

// The nouns of what a rule can name.
const (
	groupNoun = "security group"
	setNoun   = "IP set"
	aliasNoun = "firewall alias"
)

// A reference names a security group, an IP set or an alias of the cluster.
type reference struct{ noun, name string }

func (r reference) is(other reference) bool {
	return r.noun == other.noun && strings.EqualFold(r.name, other.name)
}

var namedAddress = regexp.MustCompile(`^(\+?)(?:dc/)?([A-Za-z][\w-]+)$`)

// addressReference returns the set or the alias that an address names, if any.
func addressReference(address string) (reference, bool) {
	m := namedAddress.FindStringSubmatch(address)
	switch {
	case m == nil:
		return reference{}, false
	case m[1] == "+":
		return reference{setNoun, m[2]}, true
	}
	return reference{aliasNoun, m[2]}, true
}

func referencesOf(rule rules.Rule) (references []reference) {
	if rule["type"] == "group" {
		references = append(references, reference{groupNoun, rule["action"]})
	}
	for _, key := range []string{"source", "dest"} {
		if named, isOne := addressReference(rule[key]); isOne {
			references = append(references, named)
		}
	}
	return references
}

// kind returns enough of a kind to look for what a reference names.
func (r reference) kind() *object.Kind {
	switch r.noun {
	case groupNoun:
		return &object.Kind{Noun: groupNoun, Token: groupToken, Read: findGroup}
	case setNoun:
		return &object.Kind{Noun: setNoun, Token: setToken, Read: findSet}
	}
	return &object.Kind{Noun: aliasNoun, Token: aliasToken, Read: readAlias}
}

// checkRules finds the names in new rules that the cluster lacks. The server ignores a rule whose security group is missing.
func checkRules(ctx context.Context, c *object.Checker) {
	before := rulesIn(c.Before)
	for i, rule := range rulesIn(c.After) {
		if slices.ContainsFunc(before, rule.IsLike) {
			continue
		}
		path := fmt.Sprintf("%s[%d]", KeyRules, i)
		for _, named := range referencesOf(rule) {
			if named.noun != aliasNoun && named.name != strings.ToLower(named.name) {
				c.Problems.Addf(path, "Proxmox knows a %s only by its name in lower case. Write %s", named.noun, strings.ToLower(named.name))
			} else {
				c.Needs(ctx, path, named.kind(), named.name)
			}
		}
		if rule["type"] == "forward" {
			c.Release(ctx, path+".direction", 8, 3)
		}
	}
}

// usersOf returns a kind's Users. No delete of the server's looks for them, and a rule whose name is gone no longer applies.
func usersOf(noun string) func(context.Context, *cluster.Cluster, string, *object.Object, time.Time) ([]string, error) {
	return func(ctx context.Context, c *cluster.Cluster, name string, _ *object.Object, since time.Time) ([]string, error) {
		target := reference{noun, name}
		users, err := usersAboveGuests(ctx, c, target, since)
		if err != nil {
			return nil, err
		}
		guests, err := object.GuestsThat(ctx, c, since, nil, func(ctx context.Context, guest cluster.ListedGuest) (bool, error) {
			return listNames(ctx, c, fmt.Sprintf("%s/%d/firewall/rules", cluster.KindOf(guest.Container).Path(guest.Node), guest.VMID), target, since)
		})
		for _, guest := range guests {
			users = append(users, "a rule of "+guest)
		}
		return users, err
	}
}

// listNames reports whether a rule at a path names the target.
func listNames(ctx context.Context, c *cluster.Cluster, path string, target reference, since time.Time) (bool, error) {
	list, err := cluster.Ask(ctx, c, path, since, func(ctx context.Context) ([]rules.Rule, error) {
		list, _, err := rules.Read(ctx, c.API, path)
		return list, err
	})
	if api.Is(err, api.ObjectMissing) {
		return false, nil
	}
	return slices.ContainsFunc(list, func(rule rules.Rule) bool { return slices.ContainsFunc(referencesOf(rule), target.is) }), err
}

func sharedRows(ctx context.Context, c *cluster.Cluster, path string, since time.Time) ([]object.Row, error) {
	return cluster.Ask(ctx, c, path, since, func(ctx context.Context) (rows []object.Row, err error) {
		err = c.API.Get(ctx, path, nil, &rows)
		return rows, err
	})
}

// usersAboveGuests looks through the rules of the cluster, the nodes and the security groups, and through the IP sets.
func usersAboveGuests(ctx context.Context, c *cluster.Cluster, target reference, since time.Time) (users []string, err error) {
	lists := map[string]string{"the cluster": clusterPath + "/rules"}
	inv, err := c.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	for node := range inv.Nodes {
		lists["node "+node] = nodePath(node) + "/rules"
	}
	if target.noun != groupNoun {
		groups, err := sharedRows(ctx, c, groupsPath, since)
		if err != nil {
			return nil, err
		}
		for _, group := range groups {
			lists[groupNoun+" "+string(group["group"])] = groupPath(string(group["group"]))
		}
	}
	for _, owner := range input.SortedKeys(lists) {
		names, err := listNames(ctx, c, lists[owner], target, since)
		if err != nil {
			return nil, err
		}
		if names {
			users = append(users, "a rule of "+owner)
		}
	}
	sets, err := setsWith(ctx, c, target, since)
	return append(users, sets...), err
}

// setsWith lists the IP sets that have an alias as an entry.
func setsWith(ctx context.Context, c *cluster.Cluster, target reference, since time.Time) (users []string, err error) {
	if target.noun != aliasNoun {
		return nil, nil
	}
	sets, err := sharedRows(ctx, c, setsPath, since)
	for _, set := range sets {
		entries, err := sharedRows(ctx, c, setPath(string(set["name"])), since)
		if err != nil && !api.Is(err, api.ObjectMissing) {
			return nil, err
		}
		for _, entry := range entries {
			if named, _ := addressReference(string(entry["cidr"])); named.is(target) {
				users = append(users, setNoun+" "+string(set["name"]))
			}
		}
	}
	return users, err
}
