// Package firewall has the kinds of the cluster's and the nodes' firewalls, security groups, IP sets and aliases.
package firewall

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/rules"
)

const (
	// KeyRules holds a list of [rules.Rule].
	KeyRules = "rules"
	// ClusterName is the name of the one cluster firewall.
	ClusterName = "cluster"

	keyEnable    = "enable"
	clusterPath  = "/cluster/firewall"
	file         = "firewall"
	clusterToken = "virt:proxmox:ClusterFirewall"
)

// Cluster is the kind of the datacenter's firewall.
var Cluster = &object.Kind{
	Noun: "the firewall of the", Token: clusterToken, Path: clusterPath + "/options", File: file, Singleton: true,
	Parts:   []string{KeyRules, keyEnable},
	Read:    readCluster,
	Observe: observing(readCluster),
	Check:   object.CheckWith(checkCluster),
	Plan:    planCluster,
	Begin:   resumeFromNote,
	Prepare: writeNote,
	Verify:  verifyAccess,
	Finish:  dropNote,
}

// Node is the kind of a node's firewall. Its name is the node's.
var Node = &object.Kind{
	Noun: "the firewall of node", Token: "virt:proxmox:NodeFirewall", File: file, Singleton: true,
	Parts:   []string{KeyRules},
	Read:    readNode,
	Observe: observing(readNode),
	Check:   object.CheckWith(checkNode),
	Plan: func(plan *object.Plan, change object.Change) {
		planRules(plan, change, nodePath(change.Name)+"/rules")
	},
	Send: func(ctx context.Context, j *object.Job, r object.Request) error {
		r.Path = nodePath(j.Spec.Name) + "/options"
		return j.Send(ctx, r)
	},
	Begin:   resumeFromNote,
	Prepare: writeNote,
	Verify:  verifyAccess,
	Finish:  dropNote,
}

func nodePath(node string) string { return api.Pathf("/nodes/%s/firewall", node) }

func readCluster(ctx context.Context, c *cluster.Cluster, _ string) (*object.Object, error) {
	found, err := readFirewall(ctx, c, clusterPath)
	if err != nil {
		return nil, err
	}
	// On trial it shows the time when that began, and is off unless somebody confirms it.
	if enable, _ := strconv.Atoi(found.Config[keyEnable]); enable > 1 {
		found.Config[keyEnable] = "0"
	}
	return found, nil
}

func readNode(ctx context.Context, c *cluster.Cluster, node string) (*object.Object, error) {
	inv, err := c.Inventory(ctx)
	if err == nil {
		err = inv.CheckNode(node)
	}
	if err != nil {
		return nil, err
	}
	return readFirewall(ctx, c, nodePath(node))
}

func readFirewall(ctx context.Context, c *cluster.Cluster, path string) (*object.Object, error) {
	var options object.Row
	if err := c.API.Get(ctx, path+"/options", nil, &options); err != nil {
		return nil, err
	}
	delete(options, "digest")
	return withRules(ctx, c, &object.Object{Config: options.Config(input.SortedKeys(options)...)}, path+"/rules")
}

func withRules(ctx context.Context, c *cluster.Cluster, found *object.Object, path string) (*object.Object, error) {
	list, digest, err := rules.Read(ctx, c.API, path)
	if api.Is(err, api.ObjectMissing) {
		return nil, nil // The group has just been deleted.
	}
	if err != nil {
		return nil, err
	}
	found.Config.Set(cluster.Location{Key: KeyRules}, object.Encode(list))
	found.Digest = digest
	return found, nil
}

func rulesIn(config cluster.Config) []rules.Rule {
	return object.Decode[[]rules.Rule](config[KeyRules])
}

// SameRules compares two values of [KeyRules] by meaning.
func SameRules(a, b string) bool {
	return slices.EqualFunc(object.Decode[[]rules.Rule](a), object.Decode[[]rules.Rule](b), func(x, y rules.Rule) bool { return x.Meaning() == y.Meaning() })
}

// planRules puts the rules before the options, so that a stricter policy never stands without its exceptions.
func planRules(plan *object.Plan, change object.Change, path string) {
	for _, step := range slices.Backward(rules.Plan(rulesIn(change.Before), rulesIn(change.After), true)) {
		plan.AddFirst(lifecycle.Wrap(step, func(ctx context.Context, j *object.Job) error {
			return step.Apply(ctx, rules.List{API: j.Cluster.API, Path: path, Digest: change.Digest})
		}))
	}
}

// planCluster turns the firewall off before all else, and on after all else.
func planCluster(plan *object.Plan, change object.Change) {
	planRules(plan, change, clusterPath+"/rules")
	switch was, will := change.Before.IsOn(keyEnable), change.After.IsOn(keyEnable); {
	case will && !was:
		plan.Add(lifecycle.Action[*object.Job]{What: "turn the cluster's firewall on, after a trial", Do: turnOn})
	case was && !will:
		plan.AddFirst(lifecycle.Action[*object.Job]{What: "turn the cluster's firewall off, for every node and guest", Disrupts: true,
			Do: func(ctx context.Context, j *object.Job) error { return setEnable(ctx, j, change.After[keyEnable]) }})
	}
}

func setEnable(ctx context.Context, j *object.Job, value string) error {
	return j.Cluster.API.Send(ctx, http.MethodPut, clusterPath+"/options", cluster.Config{keyEnable: value}.Change(), nil)
}

func checkCluster(ctx context.Context, c *object.Checker) {
	c.Since(ctx, 8, 3, "policy_forward")
	checkTakeover(ctx, c, "pulumi import "+clusterToken+" NAME "+ClusterName)
	checkRules(ctx, c)
}

func checkNode(ctx context.Context, c *object.Checker) {
	checkTakeover(ctx, c, "pulumi import virt:proxmox:NodeFirewall NAME "+c.Name)
	checkRules(ctx, c)
}

// checkTakeover keeps a new resource from deleting somebody's rules. Those that it declares too may be a killed run's.
func checkTakeover(ctx context.Context, c *object.Checker, importCommand string) {
	if !c.Creating {
		return
	}
	var foreign, present []string
	for _, rule := range rulesIn(c.Before) {
		if !slices.ContainsFunc(rulesIn(c.After), rule.IsLike) {
			foreign = append(foreign, fmt.Sprintf("(%s)", rule))
		}
	}
	if len(foreign) > 0 {
		c.Problems.Addf(KeyRules, "the firewall already has rules that would be removed: %s. A list of rules has one owner. "+
			"Declare them too, or adopt the firewall: `%s`", object.Listed(foreign), importCommand)
		return
	}
	for _, setting := range c.Settings {
		if value, isSet := c.Before.Get(setting.Location); isSet && value != setting.Default && !c.Record.HasApplied(setting.Key) {
			present = append(present, setting.Path)
		}
	}
	if len(present) > 0 {
		lifecycle.Warnf(ctx, "the firewall already has a value for %s, and deleting this resource will go back to that. "+
			"If nobody has set it, a killed run may have left it", object.Listed(present))
	}
}
