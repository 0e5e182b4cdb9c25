package firewall

import (
	"context"
	"net/http"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
)

const (
	groupsPath = clusterPath + "/groups"
	groupToken = "virt:proxmox:SecurityGroup"
)

// Group is the kind of a security group.
var Group = &object.Kind{
	Noun: groupNoun, Token: groupToken, Path: groupsPath, NameInPath: true, NameKey: "group", TextKey: "comment", File: file,
	Parts:  []string{KeyRules},
	Read:   readGroup,
	Users:  usersOf(groupNoun),
	Check:  object.CheckWith(checkRules),
	Plan:   func(plan *object.Plan, change object.Change) { planRules(plan, change, groupPath(change.Name)) },
	Send:   sendAsRename,
	Verify: verifyAccess,
}

func groupPath(name string) string { return groupsPath + api.Pathf("/%s", name) }

func findGroup(ctx context.Context, c *cluster.Cluster, name string) (*object.Object, error) {
	row, err := object.FindRow(ctx, c, groupsPath, "group", name)
	return row.Object("comment"), err
}

func readGroup(ctx context.Context, c *cluster.Cluster, name string) (*object.Object, error) {
	found, err := findGroup(ctx, c, name)
	if found == nil {
		return nil, err
	}
	return withRules(ctx, c, found, groupPath(name))
}

// sendAsRename changes the comment of a group or a set in the only way that there is: by renaming it to its own name.
func sendAsRename(ctx context.Context, j *object.Job, r object.Request) error {
	if r.Method == http.MethodPut {
		r.Method = http.MethodPost
		r.Path = j.Kind.Path
		r.Params[j.Kind.NameKey] = j.Spec.Name
		r.Params["rename"] = j.Spec.Name
	}
	return j.Send(ctx, r)
}
