package access

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
)

const keyPropagate = "propagate"

// ACL is the kind of one grant. Its name is a [Grant] as a text.
var ACL = &object.Kind{
	Noun: "grant", Token: "virt:proxmox:Acl", Path: "/access/acl", File: object.AccessFile,
	Defaults:    cluster.Config{keyPropagate: "1"},
	Read:        readGrant,
	Check:       object.CheckWith(checkGrant),
	CheckDelete: checkGrantDelete,
	Send:        sendGrant,
}

// A Grant gives a user, a group or a token a role on a path.
type Grant struct{ Path, Subject, Role string }

// ParseGrant is the reverse of [Grant.String].
func ParseGrant(text string) (Grant, error) {
	path, rest, _ := strings.Cut(text, "|")
	last := strings.LastIndex(rest, "|")
	if last < 1 || last == len(rest)-1 {
		return Grant{}, fmt.Errorf("%q names no grant. Write it like /vms|ci@pve|PVEAuditor, with a group or a token in the user's place", text)
	}
	return Grant{Path: NormalPath(strings.TrimSpace(path)), Subject: strings.TrimSpace(rest[:last]), Role: strings.TrimSpace(rest[last+1:])}, nil
}

// NormalPath spells a path as the server stores it.
func NormalPath(path string) string {
	return "/" + strings.Join(strings.FieldsFunc(path, func(r rune) bool { return r == '/' }), "/")
}

func (g Grant) String() string { return g.Path + "|" + g.Subject + "|" + g.Role }

// SubjectKind returns user, group or token.
func (g Grant) SubjectKind() string {
	switch {
	case !strings.Contains(g.Subject, "@"):
		return "group"
	case userOf(g.Subject) != g.Subject:
		return "token"
	}
	return "user"
}

// heldGrant is a grant that the cluster has.
type heldGrant struct {
	Grant
	propagates bool
}

// visibleGrants lists those on the paths where we may change grants or, with Sys.Audit on /access, all.
func visibleGrants(ctx context.Context, c *cluster.Cluster) (grants []heldGrant, err error) {
	var rows []object.Row
	err = c.API.Get(ctx, "/access/acl", nil, &rows)
	for _, row := range rows {
		grants = append(grants, heldGrant{Grant{string(row["path"]), string(row["ugid"]), string(row["roleid"])}, row[keyPropagate] != "0"})
	}
	return grants, err
}

func checkSeesGrants(ctx context.Context, c *cluster.Cluster) error {
	if c.Holds(ctx, "/access", "Sys.Audit") {
		return nil
	}
	return c.API.ErrHidden("not all of the cluster's permissions can be seen", "Sys.Audit", "/access")
}

func allGrants(ctx context.Context, c *cluster.Cluster) ([]heldGrant, error) {
	if err := checkSeesGrants(ctx, c); err != nil {
		return nil, err
	}
	return visibleGrants(ctx, c)
}

func readGrant(ctx context.Context, c *cluster.Cluster, name string) (*object.Object, error) {
	grants, err := visibleGrants(ctx, c)
	if err != nil {
		return nil, err
	}
	for _, g := range grants {
		if g.String() == name {
			return &object.Object{Config: cluster.Config{keyPropagate: fmt.Sprint(api.Flag(g.propagates))}}, nil
		}
	}
	return nil, checkSeesGrants(ctx, c)
}

// mayBeOurs reports whether a grant can bear on our own login.
func (g Grant) mayBeOurs(c *cluster.Cluster) bool {
	return g.SubjectKind() == "group" || g.Subject == c.API.Login || g.Subject == userOf(c.API.Login)
}

func checkGrant(ctx context.Context, c *object.Checker) {
	g, err := ParseGrant(c.Name)
	if c.Failed(err) {
		return
	}
	if g.Subject == rootUser {
		c.Problems.Addf("user", "root@pam may do everything, and Proxmox stores no grant for it. Drop this one")
	}
	role := c.Needs(ctx, "role", Role, g.Role)
	kinds := map[string]*object.Kind{"user": User, "group": Group, "token": Token}
	c.Needs(ctx, g.SubjectKind(), kinds[g.SubjectKind()], g.Subject)
	if role != nil && g.mayBeOurs(c.Cluster) {
		c.Failed(keepsAccess(ctx, c.Cluster, func(m *model) {
			m.roles[g.Role] = api.SplitList(role[keyPrivileges])
			m.revoke(g)
			m.grants = append(m.grants, heldGrant{g, c.After.IsOn(keyPropagate)})
		}))
	}
}

func checkGrantDelete(ctx context.Context, c *cluster.Cluster, d object.Deletion) error {
	g, err := ParseGrant(d.Name)
	if err != nil || !g.mayBeOurs(c) {
		return err
	}
	if !d.Replacing {
		return keepsAccess(ctx, c, func(m *model) { m.revoke(g) })
	}
	successor, err := ParseGrant(d.Successor)
	if err != nil {
		return err
	}
	return keepsAccess(ctx, c, func(m *model) {
		// A role that this run has yet to make may give anything. The delete itself asks again.
		if _, exists := m.roles[successor.Role]; exists {
			m.revoke(g)
			m.grants = append(m.grants, heldGrant{successor, d.SuccessorConfig[keyPropagate] != "0"})
		}
	})
}

// sendGrant uses the one request that adds, changes and removes a grant.
func sendGrant(ctx context.Context, j *object.Job, r object.Request) error {
	g, err := ParseGrant(j.Spec.Name)
	if err != nil {
		return err
	}
	p := api.Params{"path": g.Path, "roles": g.Role, g.SubjectKind() + "s": g.Subject}
	if r.Method == http.MethodDelete {
		p["delete"] = 1
	} else {
		p[keyPropagate] = r.Want[keyPropagate]
	}
	return j.Send(ctx, object.Request{Method: http.MethodPut, Path: r.Path, Params: p})
}

// warnOfGrants names the grants that the server deletes with their subject.
func warnOfGrants(ctx context.Context, c *cluster.Cluster, subject string) {
	grants, _ := visibleGrants(ctx, c) // This is advice.
	var names []string
	for _, g := range grants {
		switch subject {
		case g.Subject:
			names = append(names, g.Role+" on "+g.Path)
		case userOf(g.Subject):
			names = append(names, g.Role+" on "+g.Path+" for "+g.Subject)
		}
	}
	if len(names) > 0 {
		slices.Sort(names)
		lifecycle.Warnf(ctx, "the grants of %s go with it: %s. If the program declares them, run `pulumi up --refresh` afterwards", subject, object.Listed(names))
	}
}
