// Package harule has the kind of an HA rule that keeps guests together or apart.
package harule

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
)

const (
	rulesPath = "/cluster/ha/rules"
	ruleType  = "resource-affinity"
	// keyMembers has VMIDs for us, and ids such as vm:100 for the server.
	keyMembers = "resources"
	pathVMIDs  = "vmIds"
)

// Kind is the kind of a resource affinity rule.
var Kind = &object.Kind{
	Noun: "HA rule", Token: "virt:proxmox:HaRule", Path: rulesPath, NameInPath: true, NameKey: "rule", TextKey: "comment", File: "HA rules",
	Read:  read,
	Check: object.CheckWith(check),
	Send:  send,
}

func vmidOf(id string) string { return id[strings.Index(id, ":")+1:] }

func read(ctx context.Context, c *cluster.Cluster, name string) (*object.Object, error) {
	if err := object.RequireRelease(ctx, c, "HA rules", 9, 0); err != nil {
		return nil, err
	}
	row, err := object.ReadRow(ctx, c, rulesPath+api.Pathf("/%s", name))
	if row == nil {
		return nil, err
	}
	if row["type"] != ruleType {
		return nil, fmt.Errorf("HA rule %s places guests on nodes, which a guest's ha.nodes does here. An HaRule keeps guests together or apart: use another name", name)
	}
	found := row.Object("comment", "affinity", "disable")
	var vmids []string
	for _, id := range api.SplitList(string(row[keyMembers])) {
		vmids = append(vmids, vmidOf(id))
	}
	slices.Sort(vmids)
	found.Config.Set(cluster.Location{Key: keyMembers}, strings.Join(vmids, ","))
	return found, nil
}

// managed returns the id of each HA resource by its VMID.
func managed(ctx context.Context, c *cluster.Cluster) (map[string]string, error) {
	var rows []object.Row
	err := c.API.Get(ctx, "/cluster/ha/resources", nil, &rows)
	ids := map[string]string{}
	for _, row := range rows {
		ids[vmidOf(string(row["sid"]))] = string(row["sid"])
	}
	return ids, err
}

func check(ctx context.Context, c *object.Checker) {
	if !c.Changes(keyMembers, "affinity", "disable") {
		return
	}
	ids, err := managed(ctx, c.Cluster)
	if c.Failed(err) {
		return
	}
	inv, err := c.Cluster.InventorySince(ctx, time.Now())
	if c.Failed(err) {
		return
	}
	members := api.SplitList(c.After[keyMembers])
	var nodes []string
	placed := 0
	for _, member := range members {
		vmid, _ := strconv.Atoi(member)
		guest, exists := inv.Guests[vmid]
		// A preview cannot know whether the run puts a guest under HA.
		mayJoin := c.Preview && (exists || c.Cluster.Program.Previewed.VMIDs.Has(vmid))
		if ids[member] == "" && !mayJoin {
			c.Missing(ctx, pathVMIDs, fmt.Sprintf("guest %d is not under HA. Give it the input ha", vmid))
		}
		if exists {
			placed++
			nodes = collections.With(nodes, guest.Node)
		}
	}
	apart := c.After["affinity"] == "negative"
	switch {
	case apart && len(members) > len(inv.Nodes):
		c.Problems.Addf(pathVMIDs, "%d guests cannot be kept apart on %d nodes. List fewer", len(members), len(inv.Nodes))
	case c.After.IsOn("disable") || !c.After.Has("affinity"):
	case (apart && len(nodes) < placed) || (!apart && len(nodes) > 1):
		lifecycle.Warnf(ctx, "the guests are not yet placed so, and the HA manager will migrate some of them. That restarts a container")
	}
}

func send(ctx context.Context, j *object.Job, r object.Request) error {
	if r.Method == http.MethodDelete {
		return j.Send(ctx, r)
	}
	r.Params["type"] = ruleType
	if _, changes := r.Params[keyMembers]; changes {
		ids, err := managed(ctx, j.Cluster)
		if err != nil {
			return err
		}
		members := api.SplitList(r.Want[keyMembers])
		for i, vmid := range members {
			members[i] = cmp.Or(ids[vmid], "vm:"+vmid)
		}
		r.Params[keyMembers] = strings.Join(members, ",")
	}
	// The server ignores disable=0.
	if r.Params["disable"] == "0" && r.Method == http.MethodPut {
		r.Params["disable"] = ""
		r.ClearWithDelete("disable")
	}
	r.ClearWithDelete("comment")
	return j.Send(ctx, r)
}
