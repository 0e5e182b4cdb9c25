package access

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
)

const keySeparated = "privsep"

// Token is the kind of an API token. Its name is user@realm!name, and what is issued is that with =secret after it.
var Token = &object.Kind{
	Noun: "API token", Token: "virt:proxmox:ApiToken", TextKey: "comment", File: object.AccessFile, MadeOnce: true,
	Defaults:    cluster.Config{keySeparated: "1", "expire": "0"},
	Read:        readToken,
	Check:       object.CheckWith(checkToken),
	CheckDelete: checkTokenDelete,
	Send:        sendToken,
}

// SplitToken returns the user and the name of a token. For a user the name is empty.
func SplitToken(id string) (user, name string) {
	realm := strings.LastIndex(id, "@") + 1
	_, name, _ = strings.Cut(id[realm:], "!")
	return strings.TrimSuffix(id, "!"+name), name
}

// userOf returns the user that a login is or belongs to.
func userOf(login string) string {
	user, _ := SplitToken(login)
	return user
}

func tokenPath(id string) string {
	user, name := SplitToken(id)
	return api.Pathf("/access/users/%s/token/%s", user, name)
}

func readToken(ctx context.Context, c *cluster.Cluster, id string) (*object.Object, error) {
	row, err := object.ReadRow(ctx, c, tokenPath(id))
	// The server forbids the tokens of a user who does not exist.
	if api.IsForbidden(err) {
		if user, askErr := readUser(ctx, c, userOf(id)); user == nil && askErr == nil {
			return nil, nil
		}
		return nil, api.WithRemedy(err, c.API.GrantRemedy("User.Modify", "/access/groups"))
	}
	return row.Object("comment", keySeparated, "expire"), err
}

func checkToken(ctx context.Context, c *object.Checker) {
	if c.Before == nil {
		c.Needs(ctx, "user", User, userOf(c.Name))
	}
	if c.Name != c.Cluster.API.Login {
		return
	}
	checkOwnExpiry(c)
	if c.Changes(keySeparated) {
		c.Failed(keepsAccess(ctx, c.Cluster, func(m *model) { m.separated = c.After.IsOn(keySeparated) }))
	}
}

func checkTokenDelete(ctx context.Context, c *cluster.Cluster, d object.Deletion) error {
	if d.Name == c.API.Login {
		return errOwnAccess(c, "delete it")
	}
	if !d.Replacing {
		warnOfGrants(ctx, c, d.Name)
	}
	return nil
}

func sendToken(ctx context.Context, j *object.Job, r object.Request) error {
	r.Path = tokenPath(j.Spec.Name)
	if r.Params["comment"] == "" {
		r.Params["comment"] = " " // Before 9.1 an empty comment changes nothing. A space reads back as none.
	}
	if r.Method != http.MethodPost {
		return j.Send(ctx, r)
	}
	var reply struct{ Value string }
	r.Reply = &reply
	if err := j.Send(ctx, r); err != nil {
		return err
	}
	if reply.Value == "" {
		return lifecycle.Classify(lifecycle.Uncertain, errors.New("the reply has no secret"))
	}
	j.Record.Issued = j.Spec.Name + "=" + reply.Value
	return nil
}
