package access

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
)

const (
	rootUser = "root@pam"
	noAccess = "NoAccess"
)

func errOwnAccess(c *cluster.Cluster, what string) error {
	return fmt.Errorf("this run is logged in as %s, and this would %s. Make the change with another login. "+
		"To take a resource out of the program and leave it on the cluster, give it the option retainOnDelete", c.API.Login, what)
}

// model is what decides the privileges of our own login (roles in AccessControl.pm).
type model struct {
	login string
	// separated is set for a token that needs grants of its own, and groups are those of its user.
	separated bool
	groups    []string
	grants    []heldGrant
	roles     map[string][]string
}

func readModel(ctx context.Context, c *cluster.Cluster) (m model, err error) {
	m = model{login: c.API.Login, roles: map[string][]string{}}
	m.grants, err = allGrants(ctx, c)
	if err != nil {
		return m, err
	}
	var roles []object.Row
	if err := c.API.Get(ctx, "/access/roles", nil, &roles); err != nil {
		return m, err
	}
	for _, role := range roles {
		m.roles[string(role["roleid"])] = api.SplitList(string(role[keyPrivileges]))
	}
	var reply struct {
		Groups []string
		Tokens map[string]object.Row
	}
	user, token := SplitToken(m.login)
	err = c.API.Get(ctx, api.Pathf("/access/users/%s", user), nil, &reply)
	m.groups = reply.Groups
	m.separated = reply.Tokens[token][keySeparated] == "1"
	return m, err
}

// keepsAccess fails if an edit would take any privilege from our own login.
func keepsAccess(ctx context.Context, c *cluster.Cluster, edit func(*model)) error {
	if c.API.IsRoot() {
		return nil
	}
	before, err := readModel(ctx, c)
	if err != nil {
		return fmt.Errorf("cannot tell whether this would take away the access that this run is using: %w", err)
	}
	after := before
	after.grants = slices.Clone(before.grants)
	after.roles = maps.Clone(before.roles)
	edit(&after)
	if loss := lossBetween(before, after); loss != "" {
		return errOwnAccess(c, "take away "+loss)
	}
	return nil
}

// lossBetween describes the first privileges that one model has and another lacks, or returns "".
func lossBetween(before, after model) string {
	paths := []string{"/"}
	for _, g := range slices.Concat(before.grants, after.grants) {
		paths = append(paths, g.Path)
	}
	slices.Sort(paths)
	for _, granted := range slices.Compact(paths) {
		for _, at := range []string{granted, path.Join(granted, "*")} {
			kept := after.privilegesAt(at)
			lost := slices.DeleteFunc(before.privilegesAt(at), func(privilege string) bool { return slices.Contains(kept, privilege) })
			if len(lost) > 0 {
				return fmt.Sprintf("its %s on %s", object.Listed(lost), at)
			}
			// That role also overrules what a guest or a storage has through its pool.
			if after.isBarredAt(at) && !before.isBarredAt(at) {
				return "all its access to " + at
			}
		}
	}
	return ""
}

func (m *model) revoke(g Grant) {
	m.grants = slices.DeleteFunc(m.grants, func(held heldGrant) bool { return held.Grant == g })
}

func (m *model) privilegesAt(at string) []string {
	ofUser := m.privilegesOf(m.userRolesAt(at))
	if !m.separated {
		return ofUser
	}
	ofToken := m.privilegesOf(m.rolesAt(at, m.login, nil))
	return slices.DeleteFunc(ofUser, func(privilege string) bool { return !slices.Contains(ofToken, privilege) })
}

func (m *model) isBarredAt(at string) bool {
	return slices.Contains(m.userRolesAt(at), noAccess) || (m.separated && slices.Contains(m.rolesAt(at, m.login, nil), noAccess))
}

func (m *model) userRolesAt(at string) []string {
	if userOf(m.login) == rootUser {
		return []string{"Administrator"}
	}
	return m.rolesAt(at, userOf(m.login), m.groups)
}

func (m *model) privilegesOf(roles []string) (privileges []string) {
	if slices.Contains(roles, noAccess) {
		return nil
	}
	for _, role := range roles {
		privileges = append(privileges, m.roles[role]...)
	}
	slices.Sort(privileges)
	return slices.Compact(privileges)
}

// rolesAt returns those of the nearest path at or above one that has any. There, a subject's own hide those of its groups.
func (m *model) rolesAt(at, subject string, groups []string) []string {
	for above := at; ; above = path.Dir(above) {
		var own, ofGroups []string
		for _, g := range m.grants {
			switch {
			case g.Path != above || (above != at && !g.propagates):
			case g.Subject == subject:
				own = append(own, g.Role)
			case slices.Contains(groups, g.Subject):
				ofGroups = append(ofGroups, g.Role)
			}
		}
		if len(own) > 0 {
			return own
		}
		if len(ofGroups) > 0 || above == "/" {
			return ofGroups
		}
	}
}
