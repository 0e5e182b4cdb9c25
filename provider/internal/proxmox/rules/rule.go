// Package rules reads a list of firewall rules, and leads from one list to another. The list may be
// that of a guest, a node, the cluster or a security group.
package rules

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// Rule is a rule in the server's spelling.
type Rule map[string]string

// ruleKeys are the keys of a rule, in the order in which it is described.
var ruleKeys = []string{"type", "action", "macro", "proto", "icmp-type", "source", "sport", "dest", "dport", "iface", "log", "comment", "enable"}

// Tidy returns the rule without the values that the server takes for none.
func (r Rule) Tidy() Rule {
	tidy := Rule{"enable": "0"}
	for key, value := range r {
		isZero := value == "0" && key != "icmp-type"
		isOff := isZero || (value == "nolog" && key == "log")
		if value != "" && value != "-" && !isOff {
			tidy[key] = value
		}
	}
	return tidy
}

// Meaning is the same text for rules that mean the same.
func (r Rule) Meaning() string { return r.content() + r["enable"] }

// content is the meaning of the rule, whether it is on or off.
func (r Rule) content() string {
	var values []string
	for _, key := range collections.Without(ruleKeys, "enable") {
		values = append(values, r.comparable(key))
	}
	return lifecycle.Hash(values...)
}

// comparable folds the case of a macro, which the server corrects.
func (r Rule) comparable(key string) string {
	if key == "macro" {
		return strings.ToLower(r[key])
	}
	return r[key]
}

// String describes the rule: "in ACCEPT tcp from 10.0.0.0/8 to port 22".
func (r Rule) String() string {
	leads := map[string]string{"source": "from ", "sport": "from port ", "dest": "to ", "dport": "to port ", "iface": "on "}
	var words []string
	for _, key := range ruleKeys[:slices.Index(ruleKeys, "log")] {
		if r[key] != "" {
			words = append(words, leads[key]+r[key])
		}
	}
	return strings.Join(words, " ")
}

// IsLike reports whether two rules mean the same, but for being on or off.
func (r Rule) IsLike(other Rule) bool { return r.content() == other.content() }

// A List says where some rules are. Its digest is the one that they had when they were read.
type List struct {
	API          *api.Client
	Path, Digest string
}

// Read returns the rules at a path, and their digest.
func Read(ctx context.Context, client *api.Client, path string) (list []Rule, digest string, err error) {
	var rows []map[string]api.Text
	err = client.Get(ctx, path, nil, &rows)
	for _, row := range rows {
		rule := Rule{}
		for _, key := range ruleKeys {
			rule[key] = string(row[key])
		}
		list = append(list, rule.Tidy())
		digest = string(row["digest"])
	}
	return list, digest, err
}

// write changes the rule at a position, unless the list has changed since it was read.
func (l List) write(ctx context.Context, method string, at int, p api.Params) error {
	p["digest"] = l.Digest
	return l.API.Send(ctx, method, fmt.Sprintf("%s/%d", l.Path, at), p, nil)
}
