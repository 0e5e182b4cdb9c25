// Package storage has the kind of a storage's definition.
package storage

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
)

const (
	keyContent   = "content"
	keyNodes     = "nodes"
	keyDisable   = "disable"
	keyRetention = "prune-backups"
	stock        = "local"
)

// Kind is the kind of a storage.
var Kind = &object.Kind{
	Noun: "storage", Token: "virt:proxmox:Storage", Path: "/storage", NameInPath: true, NameKey: "storage", File: "storages", Stays: stock,
	Parts:       []string{keyEncrypted, keyKey},
	Read:        read,
	Users:       users,
	Expect:      expect,
	Reconcile:   reconcile,
	Check:       object.CheckWith(check),
	CheckDelete: checkKeySurvives,
	Plan:        planKey,
}

// traits is what the plugin of a type allows. The server drops other content without a word.
type traits struct {
	content, usual string
	shared         bool
}

const (
	diskContent = "images,rootdir"
	fileContent = "backup,import,iso,snippets,vztmpl"
)

var types = map[string]traits{
	"dir":     {content: diskContent + "," + fileContent + ",none", usual: diskContent},
	"btrfs":   {content: diskContent + "," + fileContent + ",none", usual: diskContent},
	"nfs":     {content: diskContent + "," + fileContent, usual: "images", shared: true},
	"cifs":    {content: diskContent + "," + fileContent, usual: "images", shared: true},
	"lvm":     {content: diskContent, usual: "images"},
	"lvmthin": {content: diskContent, usual: diskContent},
	"zfspool": {content: diskContent, usual: diskContent},
	"rbd":     {content: diskContent, usual: "images", shared: true},
	"cephfs":  {content: fileContent, usual: "backup", shared: true},
	"iscsi":   {content: "images,none", usual: "images", shared: true},
	"pbs":     {content: "backup,none", usual: "backup", shared: true},
}

func read(ctx context.Context, c *cluster.Cluster, name string) (*object.Object, error) {
	row, err := object.ReadRow(ctx, c, api.Pathf("/storage/%s", name))
	if row == nil {
		return nil, err
	}
	delete(row, "digest")
	row[keyContent] = api.Text(strings.Join(slices.Sorted(strings.SplitSeq(string(row[keyContent]), ",")), ","))
	if row[keyKey] != "" {
		row[keyEncrypted] = "1"
	}
	return row.Object("", input.SortedKeys(row)...), nil
}

// reconcile spells out the content that the server would fill in.
func reconcile(want cluster.Config, spec object.Spec) {
	object.ReconcileRetention(want, spec)
	if !want.Has(keyContent) && !spec.UnmanagedPaths.Covers(keyContent) {
		want.Set(cluster.Location{Key: keyContent}, types[want["type"]].usual)
	}
}

func contentOf(config cluster.Config) []string {
	return api.SplitList(cmp.Or(config[keyContent], types[config["type"]].usual))
}

func expect(program *cluster.Program, change object.Change) {
	after := change.After
	if after.IsOn(keyDisable) {
		return
	}
	shared := types[after["type"]].shared || after.IsOn("shared")
	program.Previewed.Storages.Set(change.Name, cluster.PreviewedStorage{
		Storage: cluster.Storage{Name: change.Name, Type: after["type"], Content: contentOf(after), Shared: shared, Active: true},
		Nodes:   api.SplitList(after[keyNodes]),
	})
}

func check(ctx context.Context, c *object.Checker) {
	kind, isKnown := types[c.After["type"]]
	if !c.After.Has("type") && len(c.UnmanagedPaths) == 0 {
		c.Problems.Addf("", "a new storage needs one of directory, nfs, cifs, lvm, lvmThin, zfs, rbd, cephfs, iscsi and pbs")
	}
	for _, content := range c.Added(keyContent) {
		if allowed := api.SplitList(kind.content); isKnown && !slices.Contains(allowed, content) {
			c.Problems.Addf(keyContent, "a storage of type %s cannot hold %s. %s", c.After["type"], content, input.Choices("", allowed))
		} else if content == "import" {
			c.Release(ctx, keyContent, 8, 3)
		}
	}
	if c.Name == stock && c.Sets(keyNodes) {
		c.Problems.Addf(keyNodes, "Proxmox has the storage local on every node, whatever this says. Drop it")
	}
	c.Nodes(ctx, keyNodes, c.Added(keyNodes))
	c.Since(ctx, 9, 0, "snapshot-as-volume-chain")
	checkKey(ctx, c)
	if c.Before != nil {
		checkWithdrawal(ctx, c)
		warnOfJobs(ctx, c)
	}
}

// warnOfJobs tells what a change does to the backup jobs that write to the storage. What cannot be asked is passed over.
func warnOfJobs(ctx context.Context, c *object.Checker) {
	if !holdsBackups(c.Before) || c.Before.IsOn(keyDisable) {
		return
	}
	leavesNodes := c.Sets(keyNodes) && (!c.Before.Has(keyNodes) || len(c.Removed(keyNodes)) > 0)
	isWithdrawn := c.After.IsOn(keyDisable) || !holdsBackups(c.After) || leavesNodes
	if !isWithdrawn && !c.Sets(keyRetention) {
		return
	}
	jobs, _ := c.Cluster.BackupJobs(ctx)
	for _, job := range jobs {
		switch {
		case job.Storage() != c.Name:
		case isWithdrawn:
			lifecycle.Warnf(ctx, "%s writes to storage %s, and fails wherever that no longer takes backups", job, c.Name)
		case !job.Config.Has(keyRetention):
			job.Config = maps.Clone(job.Config)
			job.Config[keyRetention] = c.After[keyRetention]
			object.WarnOfDoomedBackups(ctx, c.Cluster, job)
		}
	}
}

// checkWithdrawal refuses to take from a guest a storage that it uses, since it would then not start.
func checkWithdrawal(ctx context.Context, c *object.Checker) {
	path := c.PathOf(keyDisable)
	lostContent := slices.DeleteFunc(contentOf(c.Before), func(content string) bool { return slices.Contains(contentOf(c.After), content) })
	nodes := api.SplitList(c.After[keyNodes])
	switch {
	case c.Before.IsOn(keyDisable):
		return
	case c.After.IsOn(keyDisable):
	case c.Sets(keyNodes):
		path = keyNodes
	case slices.ContainsFunc(lostContent, func(content string) bool { return content == "images" || content == "rootdir" || content == "iso" }):
		path = keyContent
	default:
		return
	}
	guests, err := guestsOn(ctx, c.Cluster, c.Name, c.Before, time.Now(), func(guest *cluster.Guest, volume string) bool {
		content := guest.Kind.Content
		if strings.Contains(volume, ":iso/") {
			content = cluster.ContentISO
		}
		return c.After.IsOn(keyDisable) || slices.Contains(lostContent, content) || (len(nodes) > 0 && !slices.Contains(nodes, guest.Node))
	})
	if err != nil {
		c.Failed(fmt.Errorf("cannot tell whether a guest would lose storage %s: %w", c.Name, err))
	} else if len(guests) > 0 {
		c.Problems.Addf(path, "this would take storage %s from %s, which could then not start. Move their volumes first", c.Name, object.Listed(guests))
	}
}

// users is asked because the server deletes a storage whoever uses it.
func users(ctx context.Context, c *cluster.Cluster, name string, found *object.Object, since time.Time) ([]string, error) {
	users, err := guestsOn(ctx, c, name, found.Config, since, func(*cluster.Guest, string) bool { return true })
	if err != nil {
		return nil, err
	}
	jobs, err := c.BackupJobs(ctx)
	for _, job := range jobs {
		if job.Storage() == name {
			users = append(users, job.String())
		}
	}
	return users, err
}

// guestsOn names the guests whose config, pending changes or snapshots have a volume on a storage that counts.
func guestsOn(ctx context.Context, c *cluster.Cluster, name string, config cluster.Config, since time.Time,
	counts func(guest *cluster.Guest, volume string) bool,
) ([]string, error) {
	return object.GuestsThat(ctx, c, since, api.SplitList(config[keyNodes]), func(ctx context.Context, entry cluster.ListedGuest) (bool, error) {
		guest, err := object.ReadGuest(ctx, c, entry, since)
		if err != nil {
			return false, err
		}
		snapshots, err := cluster.Ask(ctx, c, fmt.Sprint("snapshots of ", guest.VMID), since, func(ctx context.Context) (map[string]string, error) {
			return c.Guests(guest.Kind).SnapshotVolumes(ctx, guest)
		})
		volumes := input.SortedKeys(snapshots)
		for _, config := range []cluster.Config{guest.Live, guest.Pending} {
			for key := range config {
				volumes = append(volumes, config.Volume(key))
			}
		}
		volumes = append(volumes, guest.Live["hookscript"])
		volumes = slices.AppendSeq(volumes, maps.Values(guest.Live.Options("cicustom")))
		return slices.ContainsFunc(volumes, func(volume string) bool { return cluster.StorageOf(volume) == name && counts(guest, volume) }), err
	})
}
