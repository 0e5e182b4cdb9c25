package sdn

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
)

const (
	// gatherTime lets the operations that Pulumi starts together queue for their writes before the first asks for an apply.
	gatherTime = 500 * time.Millisecond
	// nodePatience bounds the wait for a node to load what was applied.
	nodePatience = 2 * time.Minute

	statusAvailable = "available"
	statusError     = "error"
)

// finish applies what the job has staged, and sees that the nodes have it.
func (s subject) finish(ctx context.Context, j *object.Job) error {
	name := s.describe(j.Spec.Name)
	if !j.Cluster.Program.StagedSDN.Get(name) {
		return nil
	}
	staged, running, err := s.readBoth(ctx, j.Cluster, j.Spec.Name)
	if err != nil {
		return err
	}
	if j.Wrote || j.Record.Unfinished || !isApplied(staged, running) {
		j.Wrote = true
		if err := s.applyAndVerify(ctx, j, staged); err != nil {
			return fmt.Errorf("the change of %s is not in effect: %w", name, err)
		}
	}
	j.Cluster.Program.StagedSDN.Set(name, false)
	return nil
}

func (s subject) applyAndVerify(ctx context.Context, j *object.Job, staged *object.Object) error {
	if !lifecycle.Sleep(ctx, gatherTime) {
		return lifecycle.Ended(ctx)
	}
	var failures map[string]string
	err := j.InTurn(ctx, func() (err error) {
		failures, err = cluster.Ask(ctx, j.Cluster, "SDN apply", j.TurnBegan, func(ctx context.Context) (map[string]string, error) { return apply(ctx, j) })
		return err
	})
	if err == nil && staged != nil {
		err = s.verify(ctx, j.Cluster, j.Spec.Name, staged.Config, failures)
	}
	// A reload fails for any interface of its node, so that alone does not say that ours has.
	for _, node := range input.SortedKeys(failures) {
		if err == nil {
			lifecycle.Warnf(ctx, "the reload of node %s ended with: %s", node, failures[node])
		}
	}
	return err
}

// apply has every node reload its network, and returns the failed reloads by node. Its own task succeeds whatever they do.
func apply(ctx context.Context, j *object.Job) (failures map[string]string, err error) {
	c := j.Cluster
	failures = map[string]string{}
	var task api.UPID
	err = lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		if err := awaitNoStrangers(ctx, c, time.Now()); err != nil {
			return err
		}
		lifecycle.Statusf(ctx, "apply the SDN configuration")
		if err := send(ctx, j, object.Request{Method: http.MethodPut, Path: "/cluster/sdn", Reply: &task}); err != nil {
			return err
		}
		return c.API.Follow(ctx, task, api.Watch{})
	}})
	if err != nil {
		return nil, fmt.Errorf("could not apply it: %w", err)
	}
	nodes, _, err := nodesOf(ctx, c, nil)
	for _, node := range nodes {
		exit, err := awaitReload(ctx, c, node, task.StartTime())
		if err != nil {
			return nil, err
		}
		if exit != "OK" {
			failures[node] = exit
		}
	}
	return failures, err
}

// awaitReload returns how a node's last reload since a time has ended. Without Sys.Audit on the node none shows, which counts as OK.
func awaitReload(ctx context.Context, c *cluster.Cluster, node string, since int64) (exit string, err error) {
	var rows []struct{ UPID api.UPID }
	query := api.Params{"typefilter": "srvreload", "source": "all", "since": since, "limit": 1}
	if err := c.API.Get(ctx, api.Pathf("/nodes/%s/tasks", node), query, &rows); err != nil || len(rows) == 0 {
		return "OK", err
	}
	return c.API.Await(ctx, rows[0].UPID, api.Watch{})
}

// nodesOf returns those of a zone, or of the cluster for nil.
func nodesOf(ctx context.Context, c *cluster.Cluster, zone cluster.Config) (online, offline []string, err error) {
	inv, err := c.Inventory(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, node := range input.SortedKeys(inv.Nodes) {
		switch {
		case zone.Has("nodes") && !slices.Contains(api.SplitList(zone["nodes"]), node):
		case inv.Nodes[node].Online:
			online = append(online, node)
		default:
			offline = append(offline, node)
		}
	}
	return online, offline, nil
}

// verify asks each node of the zone whether it has the object up.
func (s subject) verify(ctx context.Context, c *cluster.Cluster, name string, config cluster.Config, failures map[string]string) error {
	zone := config
	if s.noun == vnetNoun {
		row, err := object.ReadRow(ctx, c, zonesPath+api.Pathf("/%s", config["zone"]))
		if err != nil {
			return err
		}
		zone = row.Config("nodes")
	}
	nodes, offline, err := nodesOf(ctx, c, zone)
	if len(offline) > 0 {
		lifecycle.Warnf(ctx, "%s is offline, and may lack %s. Apply the SDN configuration again when it is back", object.Listed(offline), s.describe(name))
	}
	for _, node := range nodes {
		awaited := lifecycle.Awaited{What: s.describe(name) + " on node " + node, Timeout: nodePatience, Every: time.Second / 2,
			Remedy: "Look at that node's last srvreload task, and at whether its /etc/network/interfaces has `source /etc/network/interfaces.d/*`"}
		err := lifecycle.Wait(ctx, awaited, func(ctx context.Context) (lifecycle.Seen, error) {
			status, reason, err := s.onNode(ctx, c, node, name, config)
			if err == nil && status != statusAvailable && failures[node] != "" {
				return lifecycle.Seen{}, fmt.Errorf("node %s could not bring it up: %s. Its reload ended with: %s. Mend that, and run the command again",
					node, strings.TrimSuffix(cmp.Or(reason, status), "."), strings.TrimSuffix(failures[node], "."))
			}
			if status == statusError && !isReloading(ctx, c, node) {
				return lifecycle.Seen{}, fmt.Errorf("node %s could not bring it up: %s. Mend that, and run the command again", node, strings.TrimSuffix(reason, "."))
			}
			return lifecycle.Seen{Done: status == statusAvailable, State: strings.TrimSpace(cmp.Or(status, "not listed") + " " + reason)}, err
		})
		if err != nil {
			return err
		}
	}
	return err
}

// isReloading is asked because a node reports an error from when it has written its configuration until it has loaded that.
func isReloading(ctx context.Context, c *cluster.Cluster, node string) bool {
	tasks, _ := c.API.ActiveTasks(ctx, node, time.Now())
	return slices.ContainsFunc(tasks, func(task api.UPID) bool { return task.Kind() == "srvreload" })
}
