package proxmoxsim

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// The firewall filters one thing here: a client's connections to the API.

const (
	apiPort      = 8006
	nodesNetwork = "192.0.2.0/24"
	localClient  = "192.0.2.100"
	trialLength  = time.Minute
	// keepAlive is how long the proxy keeps an idle connection.
	keepAlive = 5 * time.Second
)

// endTrial turns the cluster's firewall off if it was on trial, and the minute is over. Clients count that on their own clocks.
func (c *Cluster) endTrial() {
	if f := &c.firewall; f.options.Number("enable", 0) > 1 && time.Since(f.trialBegan) > trialLength {
		f.options = f.options.Updated(config.Settings{"enable": "0"})
	}
}

// connects reports whether a request gets through to a node. One on an open connection always does,
// and one that asks for its connection to be closed counts as being on a new one.
func (c *Cluster) connects(req *http.Request, n *node) bool {
	c.endTrial()
	f := &c.firewall
	isOpen := !req.Close && time.Since(f.lastReply) < keepAlive
	return isOpen || f.options.Number("enable", 0) == 0 || n.firewall.options["enable"] == "0" || f.admits(n)
}

// admits follows enable_host_firewall in Firewall.pm: the node's rules, the cluster's, the management set, and the policy.
func (f *clusterFirewall) admits(n *node) bool {
	if verdict := f.verdict(slices.Concat(n.firewall.rules, f.rules)); verdict != "" {
		return verdict == "ACCEPT"
	}
	local := cmp.Or(f.aliases["local_network"]["cidr"], nodesNetwork)
	return f.hasClient(local) || f.hasClient("+management") || f.options["policy_in"] == "ACCEPT"
}

func (f *clusterFirewall) verdict(rules []config.Settings) string {
	for _, rule := range rules {
		switch group := f.groups[rule["action"]]; {
		case !rule.On("enable"):
		case rule["type"] == "group" && group != nil && f.verdict(group.rules) != "":
			return f.verdict(group.rules)
		case rule["type"] == "in" && coversAPI(rule) && (!rule.Has("source") || f.hasClient(rule["source"])):
			return rule["action"]
		}
	}
	return ""
}

func coversAPI(rule config.Settings) bool {
	if rule.Has("macro") || cmp.Or(rule["proto"], "tcp") != "tcp" {
		return false
	}
	return !rule.Has("dport") || slices.ContainsFunc(config.SplitList(rule["dport"]), func(ports string) bool {
		first, last, _ := strings.Cut(ports, ":")
		return config.ToFloat(first) <= apiPort && config.ToFloat(cmp.Or(last, first)) >= apiPort
	})
}

// hasClient reports whether the source of a rule covers the client.
func (f *clusterFirewall) hasClient(source string) bool {
	m := namedAddress.FindStringSubmatch(source)
	switch {
	case m == nil:
		return slices.ContainsFunc(config.SplitList(source), func(text string) bool {
			network, _ := netip.ParsePrefix(text)
			return text == f.client.String() || network.Contains(f.client)
		})
	case m[1] == "":
		return f.hasClient(f.aliases[strings.ToLower(m[2])]["cidr"])
	case f.sets[m[2]] == nil:
		return false
	}
	matching := slices.DeleteFunc(slices.Clone(f.sets[m[2]].entries), func(entry config.Settings) bool { return !f.hasClient(entry["cidr"]) })
	return len(matching) > 0 && !slices.ContainsFunc(matching, func(entry config.Settings) bool { return entry.On("nomatch") })
}
