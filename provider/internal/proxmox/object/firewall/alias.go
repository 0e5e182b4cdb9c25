package firewall

import (
	"context"
	"net/http"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
)

const (
	aliasesPath = clusterPath + "/aliases"
	aliasToken  = "virt:proxmox:FirewallAlias"
)

// Alias is the kind of a name for an address or a network.
var Alias = &object.Kind{
	Noun: aliasNoun, Token: aliasToken, Path: aliasesPath, NameInPath: true, NameKey: "name", TextKey: "comment", File: file,
	Read:   readAlias,
	Users:  usersOf(aliasNoun),
	Send:   sendAlias,
	Verify: verifyAccess,
}

func readAlias(ctx context.Context, c *cluster.Cluster, name string) (*object.Object, error) {
	row, err := object.FindRow(ctx, c, aliasesPath, "name", name)
	return row.Object("comment", "cidr"), err
}

// sendAlias sends all of an alias in an update, which clears what it is not given.
func sendAlias(ctx context.Context, j *object.Job, r object.Request) error {
	if r.Method == http.MethodPut {
		r.Params["cidr"] = r.Want["cidr"]
		if _, changes := r.Params["comment"]; !changes {
			r.Params["comment"] = j.Found.Text
		}
	}
	return j.Send(ctx, r)
}
