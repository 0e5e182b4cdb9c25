package access

import (
	"context"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
)

// Group is the kind of a group of users.
var Group = &object.Kind{
	Noun: "group", Token: "virt:proxmox:Group", Path: "/access/groups", NameInPath: true, NameKey: "groupid", TextKey: "comment",
	File:        object.AccessFile,
	Read:        readGroup,
	CheckDelete: checkGroupDelete,
}

func readGroup(ctx context.Context, c *cluster.Cluster, name string) (*object.Object, error) {
	row, err := object.ReadRow(ctx, c, api.Pathf("/access/groups/%s", name))
	return row.Object("comment", "members"), err
}

func checkGroupDelete(ctx context.Context, c *cluster.Cluster, d object.Deletion) error {
	if d.Replacing {
		return nil
	}
	members := api.SplitList(d.Found.Config["members"])
	if slices.Contains(members, userOf(c.API.Login)) {
		if err := keepsAccess(ctx, c, func(m *model) { m.groups = collections.Without(m.groups, d.Name) }); err != nil {
			return err
		}
	}
	if len(members) > 0 {
		lifecycle.Warnf(ctx, "group %s still has members, who lose what it gave them: %s", d.Name, object.Listed(members))
	}
	warnOfGrants(ctx, c, d.Name)
	return nil
}
