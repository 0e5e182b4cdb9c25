// Package object is the one loop for configuration objects, such as pools, users and storages: those that
// have a name and some keys. A [Kind] says what is particular to each, and the packages below this one have most kinds.
//
// An object has no identity but its name and its cluster. So a create first puts a marker of ours
// in the object's free text, and takes it out last. A namesake without that marker is never adopted.
// An object with no free text is ours only if we saw its name free and then sent its create.
package object

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A Kind describes one sort of object. Of its functions only Read is required.
type Kind struct {
	// Noun is its name in messages, and Token its Pulumi type.
	Noun, Token string
	// Path takes the requests that create, change and delete one. With NameInPath, the last two go to Path/name.
	Path       string
	NameInPath bool
	// NameKey is the parameter that names it, and TextKey that of its free text, if it has one.
	NameKey, TextKey string
	// File names the server's file for it. The operations on one file take turns, since each that waits for its lock blocks a worker.
	File string
	// Defaults has the values that a new object gets unless it declares others, and that a dropped input goes back to.
	Defaults cluster.Config
	// Requires has, by key, another that the server wants in every request that sets the first.
	Requires map[string]string
	// Parts lists the keys that no create or update request takes, such as a list of rules. Plan has the steps for them.
	Parts []string
	// Singleton is set if the cluster always has the object, so that a create only changes it.
	Singleton bool
	// Stays names an object that the server would bring back. Deleting it, like a singleton, puts back the values that we changed.
	Stays string
	// MadeOnce is set if only the create request takes or shows its secret. An unfinished one is then deleted and made again.
	MadeOnce bool

	// Read returns nil if the cluster has no such object.
	Read func(ctx context.Context, c *cluster.Cluster, name string) (*Object, error)
	// Observe takes its place in a refresh, an import or the preview of an update.
	Observe func(ctx context.Context, c *cluster.Cluster, name string, record Record) (*Object, error)
	// Children lists the members that Read does not show. Only a delete asks.
	Children func(ctx context.Context, c *cluster.Cluster, name string) ([]string, error)
	// Users lists what would break without the object, as of some time after since. While there is any, it is not deleted.
	Users func(ctx context.Context, c *cluster.Cluster, name string, found *Object, since time.Time) ([]string, error)
	// Expect tells the later previews of a run what the object would be.
	Expect func(program *cluster.Program, change Change)
	// Reconcile takes out of the wanted config what cannot stand beside the declared settings.
	Reconcile func(want cluster.Config, spec Spec)
	// Check is asked about a change in its preview and before its first write. It may warn, and writes nothing.
	Check func(ctx context.Context, c *cluster.Cluster, change Change) error
	// CheckDelete is the same for a delete, and for the preview of a replacement.
	CheckDelete func(ctx context.Context, c *cluster.Cluster, deletion Deletion) error
	// Plan adds the steps for Parts to a plan that has those for the rest. The object exists.
	Plan func(plan *Plan, change Change)
	// Send takes the place of [Job.Send] for a create, update or delete request that differs from the usual one.
	Send func(ctx context.Context, j *Job, request Request) error
	// Begin runs before an operation's turn, Verify at its end, and Finish after it. Prepare runs before the first step of a create or update.
	Begin, Prepare, Verify, Finish func(ctx context.Context, j *Job) error
}

// pathOf returns where the requests go that change or delete an object, and the parameters that name it there.
func (k *Kind) pathOf(name string) (string, api.Params) {
	switch {
	case k.NameInPath:
		return k.Path + api.Pathf("/%s", name), api.Params{}
	case k.NameKey == "":
		return k.Path, api.Params{}
	}
	return k.Path, api.Params{k.NameKey: name}
}

// Describe names an object in messages: "pool dev".
func (k *Kind) Describe(name string) string { return k.Noun + " " + name }

// stays reports whether an object cannot be deleted, only reset.
func (k *Kind) stays(name string) bool { return k.Singleton || name == k.Stays }

func (k *Kind) errTaken(name string) error {
	return fmt.Errorf("%s already exists, and is left alone. Use another name, or adopt it: `%s`. %s. %s",
		k.Describe(name), k.ImportCommand(name), cluster.RenameHint, cluster.TwinHint)
}

var plainWord = regexp.MustCompile(`^[\w./@:-]+$`)

// ImportCommand returns the command that imports an object.
func (k *Kind) ImportCommand(name string) string {
	if !plainWord.MatchString(name) {
		name = "'" + name + "'"
	}
	return fmt.Sprintf("pulumi import %s NAME %s", k.Token, name)
}
