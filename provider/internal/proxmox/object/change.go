package object

import (
	"context"
	"fmt"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A Change is what an operation would do to an object's config.
type Change struct {
	Spec
	Record Record
	// Before is nil if the object does not exist yet.
	Before, After cluster.Config
	// Digest is [Object.Digest].
	Digest string
	// Creating is set in the create of a resource, and Deleting while the object is being emptied for its delete.
	Creating, Deleting, Preview bool
}

// A Deletion is an object that is about to be deleted.
type Deletion struct {
	Name  string
	Found *Object
	// Secrets are those that the program declares: for the object's replacement, if Replacing is set.
	Secrets cluster.Config
	// Replacing is set in the preview of a replacement, which may not come about.
	Replacing bool
	// Successor is then the name of the replacement, and SuccessorConfig what that is to have.
	Successor       string
	SuccessorConfig cluster.Config
}

// Changes reports whether one of the keys is set, changed or reset.
func (c Change) Changes(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return c.Before[key] != c.After[key] })
}

// Sets reports whether one of the keys gets a new value.
func (c Change) Sets(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return c.Changes(key) && c.After.Has(key) })
}

// Added lists the elements that the list at a key gains, and Removed those that it loses.
func (c Change) Added(key string) []string { return onlyIn(c.After[key], c.Before[key]) }

// Removed is the reverse of Added.
func (c Change) Removed(key string) []string { return onlyIn(c.Before[key], c.After[key]) }

func onlyIn(list, other string) []string {
	others := api.SplitList(other)
	return slices.DeleteFunc(api.SplitList(list), func(element string) bool { return slices.Contains(others, element) })
}

// A Checker gathers what forbids a change.
type Checker struct {
	Cluster *cluster.Cluster
	Change
	Problems input.Problems
	// Err is the first failure to ask.
	Err error
}

// CheckWith makes a kind's Check of a function that reports to a [Checker].
func CheckWith(check func(context.Context, *Checker)) func(context.Context, *cluster.Cluster, Change) error {
	return func(ctx context.Context, c *cluster.Cluster, change Change) error {
		return c.AskAgainBeforeRefusing(func() error {
			checker := &Checker{Cluster: c, Change: change}
			check(ctx, checker)
			if checker.Err != nil {
				return checker.Err
			}
			return checker.Problems.Err()
		})
	}
}

// Failed notes a failure to ask, and reports whether err is one.
func (c *Checker) Failed(err error) bool {
	if c.Err == nil {
		c.Err = err
	}
	return err != nil
}

// Missing reports something that the cluster lacks. In a preview another provider may yet make it.
func (c *Checker) Missing(ctx context.Context, path, reason string) {
	if c.Preview {
		lifecycle.Warnf(ctx, "%s: %s. Unless this run makes it first, the update will stop here", path, reason)
	} else {
		c.Problems.Addf(path, "%s", reason)
	}
}

// Needs returns the config of another object that an input names, as it is or as the preview would leave it.
// It returns nil for one that is missing, which it reports, and for one that we may not read.
func (c *Checker) Needs(ctx context.Context, path string, kind *Kind, name string) cluster.Config {
	if config, previewed := c.Cluster.Program.Previewed.Objects.Lookup(kind.Describe(name)); previewed {
		return config
	}
	found, err := kind.Read(ctx, c.Cluster, name)
	if api.IsForbidden(err) || c.Failed(err) {
		return nil
	}
	if found == nil {
		c.Missing(ctx, path, fmt.Sprintf("the cluster has no %s. Correct the name, or take it from the output of a %s", kind.Describe(name), kind.Token))
		return nil
	}
	return found.Config
}

// Nodes reports the names that are no nodes of the cluster, which the server would store without a word.
func (c *Checker) Nodes(ctx context.Context, path string, names []string) {
	if len(names) == 0 {
		return
	}
	inv, err := c.Cluster.Inventory(ctx)
	if c.Failed(err) {
		return
	}
	for _, name := range names {
		if _, exists := inv.Nodes[name]; !exists {
			c.Problems.Check(path, inv.CheckNode(name))
		}
	}
}

// Since reports a key that is set on a release that lacks it.
func (c *Checker) Since(ctx context.Context, major, minor int, keys ...string) {
	for _, key := range keys {
		if c.Sets(key) {
			c.Release(ctx, c.PathOf(key), major, minor)
		}
	}
}

// Release reports an input that needs a later release than the cluster's.
func (c *Checker) Release(ctx context.Context, path string, major, minor int) {
	recent, err := c.Cluster.AtLeast(ctx, major, minor)
	if !c.Failed(err) && !recent {
		c.Problems.Addf(path, "needs Proxmox VE %d.%d or later. Upgrade the cluster, or drop it", major, minor)
	}
}
