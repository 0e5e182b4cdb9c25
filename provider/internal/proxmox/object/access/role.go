package access

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
)

const keyPrivileges = "privs"

// Role is the kind of a role.
var Role = &object.Kind{
	Noun: "role", Token: "virt:proxmox:Role", Path: "/access/roles", NameInPath: true, NameKey: "roleid", File: object.AccessFile,
	Read:  readRole,
	Check: object.CheckWith(checkRole),
	Users: grantsOfRole,
	Send: func(ctx context.Context, j *object.Job, r object.Request) error {
		r.ClearWithEmpty()
		return j.Send(ctx, r)
	},
}

func readRole(ctx context.Context, c *cluster.Cluster, name string) (*object.Object, error) {
	row, err := object.ReadRow(ctx, c, api.Pathf("/access/roles/%s", name))
	if row == nil {
		return nil, err
	}
	return object.Row{keyPrivileges: api.Text(strings.Join(input.SortedKeys(row), ","))}.Object("", keyPrivileges), nil
}

// successorOf says what stands for a privilege on a release that lacks it, or returns "".
func successorOf(privilege string) string {
	switch {
	case privilege == "VM.Monitor":
		return "Proxmox VE 9 has split it: use VM.GuestAgent.Audit to read addresses, VM.GuestAgent.FileRead, VM.GuestAgent.FileWrite, " +
			"VM.GuestAgent.FileSystemMgmt or VM.GuestAgent.Unrestricted for more of the agent, and Sys.Audit for QEMU's monitor"
	case strings.HasPrefix(privilege, "VM.GuestAgent."):
		return "Before Proxmox VE 9, use VM.Monitor for the guest agent"
	case privilege == "VM.Replicate":
		return "Before Proxmox VE 9, use Datastore.Allocate on /storage"
	}
	return ""
}

func checkRole(ctx context.Context, c *object.Checker) {
	if !c.Changes(keyPrivileges) {
		return
	}
	administrator, err := readRole(ctx, c.Cluster, "Administrator")
	if c.Failed(err) || administrator == nil {
		return
	}
	known := api.SplitList(administrator.Config[keyPrivileges])
	for _, privilege := range c.Added(keyPrivileges) {
		if slices.Contains(known, privilege) {
			continue
		}
		remedy := successorOf(privilege)
		if remedy == "" || (privilege != "VM.Monitor" && !slices.Contains(known, "VM.Monitor")) {
			remedy = input.Choices(privilege, known)
		}
		c.Problems.Addf("privileges", "this release of Proxmox VE has no privilege %q. %s", privilege, remedy)
	}
	if len(c.Removed(keyPrivileges)) > 0 {
		c.Failed(keepsAccess(ctx, c.Cluster, func(m *model) { m.roles[c.Name] = api.SplitList(c.After[keyPrivileges]) }))
	}
}

// grantsOfRole is asked because the server deletes a role that is in use, and its grants with it.
func grantsOfRole(ctx context.Context, c *cluster.Cluster, name string, _ *object.Object, _ time.Time) (users []string, err error) {
	grants, err := allGrants(ctx, c)
	for _, g := range grants {
		if g.Role == name {
			users = append(users, "the grant to "+g.Subject+" on "+g.Path)
		}
	}
	slices.Sort(users)
	return users, err
}
