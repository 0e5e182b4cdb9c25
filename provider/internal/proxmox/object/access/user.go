// Package access has the kinds of users, groups, roles, grants and API tokens.
package access

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
)

const keyPassword = "password"

// User is the kind of a user.
var User = &object.Kind{
	Noun: "user", Token: "virt:proxmox:User", Path: "/access/users", NameInPath: true, NameKey: "userid", TextKey: "comment",
	File: object.AccessFile, MadeOnce: true,
	Defaults:    cluster.Config{"enable": "1", "expire": "0"},
	Read:        readUser,
	Check:       object.CheckWith(checkUser),
	CheckDelete: checkUserDelete,
	Send:        sendUser,
}

func readUser(ctx context.Context, c *cluster.Cluster, name string) (*object.Object, error) {
	row, err := object.ReadRow(ctx, c, api.Pathf("/access/users/%s", name))
	return row.Object("comment", "email", "enable", "expire", "firstname", "lastname", "groups"), err
}

func realmOf(user string) string { return user[strings.LastIndex(user, "@")+1:] }

func checkUser(ctx context.Context, c *object.Checker) {
	if c.Before == nil {
		checkRealm(ctx, c)
	}
	for _, group := range c.Added("groups") {
		c.Needs(ctx, "groups", Group, group)
	}
	changesPassword := c.Before != nil && !c.Creating && c.NewSecrets.Has(keyPassword)
	if changesPassword && c.Cluster.API.UsesToken() {
		lifecycle.Warnf(ctx, "password is read at creation only, since Proxmox lets no API token change one. %s keeps the password that it has. "+
			"To change it, run `pveum passwd %[1]s` on a node", c.Name)
		changesPassword = false
	}
	if c.Name != userOf(c.Cluster.API.Login) {
		return
	}
	if c.Sets("enable") && !c.After.IsOn("enable") {
		c.Problems.Check("enabled", errOwnAccess(c.Cluster, "disable its user"))
	}
	if changesPassword {
		c.Problems.Check(keyPassword, errOwnAccess(c.Cluster, "change its password"))
	}
	checkOwnExpiry(c)
	if c.Changes("groups") {
		c.Failed(keepsAccess(ctx, c.Cluster, func(m *model) { m.groups = api.SplitList(c.After["groups"]) }))
	}
}

// checkRealm is needed because the server makes a user in any realm, who then cannot log in.
func checkRealm(ctx context.Context, c *object.Checker) {
	var rows []object.Row
	if c.Failed(c.Cluster.API.Get(ctx, "/access/domains", nil, &rows)) {
		return
	}
	var realms []string
	for _, row := range rows {
		realms = append(realms, string(row["realm"]))
	}
	if realm := realmOf(c.Name); !slices.Contains(realms, realm) {
		c.Missing(ctx, "name", "the cluster has no realm "+realm+". "+input.Choices(realm, realms))
	}
}

// longestRun is how long our own login must stay valid.
const longestRun = time.Hour

func checkOwnExpiry(c *object.Checker) {
	expiry, _ := strconv.ParseInt(c.After["expire"], 10, 64)
	if c.Changes("expire") && expiry != 0 && time.Until(time.Unix(expiry, 0)) < longestRun {
		c.Problems.Check("expires", errOwnAccess(c.Cluster, "let it expire"))
	}
}

func checkUserDelete(ctx context.Context, c *cluster.Cluster, d object.Deletion) error {
	if d.Name == userOf(c.API.Login) {
		return errOwnAccess(c, "delete its user")
	}
	if d.Name == rootUser {
		return errors.New("root@pam cannot be deleted. To take it out of the program, give it the option retainOnDelete")
	}
	if d.Replacing {
		return nil
	}
	var user struct{ Tokens map[string]any }
	if err := c.API.Get(ctx, api.Pathf("/access/users/%s", d.Name), nil, &user); err == nil && len(user.Tokens) > 0 {
		lifecycle.Warnf(ctx, "the tokens of %s go with it: %s", d.Name, object.Listed(input.SortedKeys(user.Tokens)))
	}
	warnOfGrants(ctx, c, d.Name)
	return nil
}

func sendUser(ctx context.Context, j *object.Job, r object.Request) error {
	if r.Method != http.MethodPut {
		return j.Send(ctx, r)
	}
	r.ClearWithEmpty()
	password, _ := r.Params[keyPassword].(string)
	delete(r.Params, keyPassword)
	if password != "" && !j.Cluster.API.UsesToken() {
		if err := j.Cluster.API.ChangePassword(ctx, j.Spec.Name, password); err != nil {
			return err
		}
	}
	if len(r.Params) == 0 {
		return nil
	}
	return j.Send(ctx, r)
}
