package storage

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
)

// The backups on a backup server cannot be read without the key that they were encrypted with. The cluster shows
// a key once, and deletes it with the storage. So a key is only ever given to a storage that has none.
const (
	// keyKey takes a key, and shows its fingerprint, or 1 if it has none.
	keyKey = "encryption-key"
	// keyEncrypted is ours. It is 1 if the storage has a key.
	keyEncrypted = "encrypted"
)

func keyFile(name string) string { return "/etc/pve/priv/storage/" + name + ".enc" }

// ParseKey returns the fingerprint of a key file's text, which an old one lacks.
func ParseKey(text string) (fingerprint string, err error) {
	var key struct {
		Data, Fingerprint string
		KDF               any
	}
	if json.Unmarshal([]byte(text), &key) != nil || key.Data == "" {
		return "", errors.New("is not the text of a key file. Make one with `proxmox-backup-client key create FILE --kdf none`")
	}
	if key.KDF != nil {
		return "", errors.New("is protected by a passphrase, which Proxmox VE cannot use. Take that off with `proxmox-backup-client key change-passphrase FILE --kdf none`")
	}
	return key.Fingerprint, nil
}

// isKeyOf reports whether a key is known to be the one that a storage has.
func isKeyOf(key string, config cluster.Config) bool {
	fingerprint, _ := ParseKey(key)
	return fingerprint != "" && strings.EqualFold(fingerprint, config[keyKey])
}

func checkKey(ctx context.Context, c *object.Checker) {
	if !c.Before.Has(keyKey) {
		return
	}
	const remedy = "Its backups could not be read without that. For another key or none, declare a second Storage"
	if given := c.Secrets[keyKey]; given != "" && given != c.Record.Issued && !isKeyOf(given, c.Before) {
		c.Problems.Addf("pbs.encryptionKey", "storage %s has another key (%s). %s", c.Name, c.Before[keyKey], remedy)
	}
	if c.After[keyEncrypted] == "0" {
		c.Problems.Addf("pbs.encrypt", "storage %s has an encryption key. %s", c.Name, remedy)
	}
	// A delete goes by the backups that the storage lists.
	hides := c.Changes("namespace") || (holdsBackups(c.Before) && !holdsBackups(c.After))
	if !hides || isKeyOf(c.Secrets[keyKey], c.Before) {
		return
	}
	path := keyContent
	if c.Changes("namespace") {
		path = "pbs.namespace"
	}
	used, err := hasBackupsWithKey(ctx, c.Cluster, c.Name, c.Before)
	if used || err != nil {
		c.Problems.Addf(path, "this would hide backups that may need the encryption key of storage %s, which a delete would then lose. %s", c.Name, saveKeyRemedy(c.Name))
	}
}

func holdsBackups(config cluster.Config) bool {
	return slices.Contains(contentOf(config), cluster.ContentBackup)
}

func saveKeyRemedy(name string) string {
	return fmt.Sprintf("Save the key, which is in the output encryptionKey and in %s on a node. "+
		"Then declare it as pbs.encryptionKey, and run `pulumi up`", keyFile(name))
}

func planKey(plan *object.Plan, change object.Change) {
	given := change.Secrets[keyKey]
	wanted := given != "" || change.After.IsOn(keyEncrypted)
	switch {
	case change.Deleting:
	case wanted && !change.Before.Has(keyKey):
		// A key that was removed by hand comes back as it was.
		key := cmp.Or(given, change.Record.Issued)
		plan.Add(lifecycle.Action[*object.Job]{What: "give storage " + change.Name + " its encryption key",
			Do: func(ctx context.Context, j *object.Job) error { return setKey(ctx, j, key) }})
	case change.Before.Has(keyKey) && change.Record.IssueOrdered:
		plan.Add(lifecycle.Action[*object.Job]{What: "make a key in place of the one whose reply was lost", Hidden: true, Do: replaceLostKey})
	}
}

// setKey has the server make a key if it is given none.
func setKey(ctx context.Context, j *object.Job, key string) error {
	j.Record.IssueOrdered = key == ""
	j.Record.Issued = key
	var reply struct{ Config map[string]string }
	err := j.Cluster.API.Send(ctx, http.MethodPut, api.Pathf("/storage/%s", j.Spec.Name), api.Params{keyKey: cmp.Or(key, "autogen")}, &reply)
	if made := reply.Config[keyKey]; key == "" && made != "" {
		j.Record.IssueOrdered = false
		j.Record.Issued = made
	}
	return err
}

// replaceLostKey does so only while no backup has been made with the lost one.
func replaceLostKey(ctx context.Context, j *object.Job) error {
	used, err := hasBackupsWithKey(ctx, j.Cluster, j.Spec.Name, j.Found.Config)
	if err != nil {
		return err
	}
	if !used {
		return setKey(ctx, j, j.Spec.Secrets[keyKey])
	}
	j.Record.IssueOrdered = false
	WarnOfUnseenKey(ctx, j.Spec.Name)
	return nil
}

// WarnOfUnseenKey says how to get at a key that the server will not show again.
func WarnOfUnseenKey(ctx context.Context, name string) {
	lifecycle.Warnf(ctx, "storage %s has an encryption key that this stack has never seen, as after a lost reply, and backups may use it. "+
		"So the output encryptionKey stays empty. Copy %s from a node, and declare it as pbs.encryptionKey", name, keyFile(name))
}

func hasBackupsWithKey(ctx context.Context, c *cluster.Cluster, name string, config cluster.Config) (bool, error) {
	inv, err := c.Inventory(ctx)
	if err != nil {
		return false, err
	}
	node := cmp.Or(slices.DeleteFunc(inv.OnlineNodes(), func(node string) bool {
		return config.Has(keyNodes) && !slices.Contains(api.SplitList(config[keyNodes]), node)
	})...)
	if node == "" {
		return false, errors.New("none of its nodes is online")
	}
	var rows []object.Row
	err = c.API.Get(ctx, api.Pathf("/nodes/%s/storage/%s/content", node, name), nil, &rows)
	return slices.ContainsFunc(rows, func(row object.Row) bool {
		// A backup or a key without a fingerprint shows 1.
		with := string(row["encrypted"])
		return with != "" && (with == "1" || config[keyKey] == "1" || strings.EqualFold(with, config[keyKey]))
	}), err
}

// checkKeySurvives lets a key go only if the program has it too, or if no backup needs it.
func checkKeySurvives(ctx context.Context, c *cluster.Cluster, d object.Deletion) error {
	if !d.Found.Config.Has(keyKey) || isKeyOf(d.Secrets[keyKey], d.Found.Config) {
		return nil
	}
	remedy := saveKeyRemedy(d.Name)
	if d.Replacing {
		return fmt.Errorf("this change replaces storage %s, and Proxmox would delete its encryption key. Take the change back. Or: %s", d.Name, remedy)
	}
	used, err := hasBackupsWithKey(ctx, c, d.Name, d.Found.Config)
	if !holdsBackups(d.Found.Config) {
		err = errors.New("it lacks the content type backup")
	}
	switch {
	case err != nil:
		return fmt.Errorf("storage %s is not deleted, since its encryption key would go with it, and its backups cannot be listed: %w. %s", d.Name, err, remedy)
	case used:
		return fmt.Errorf("storage %s is not deleted, since its backups cannot be read without the encryption key that would go with it. %s", d.Name, remedy)
	}
	return nil
}
