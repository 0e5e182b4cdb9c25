package lxc

import (
	"cmp"
	"context"
	"fmt"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// checker checks a plan against what the cluster has.
type checker struct {
	*guest.Checker
	cluster *cluster.Cluster
	spec    *Spec
	p       *planner
}

// checkOnTarget checks all that can be checked before the first write.
func (j *job) checkOnTarget(ctx context.Context) (input.Problems, error) {
	if err := j.inspectSurroundings(ctx); err != nil {
		return nil, err
	}
	p := j.plan()
	c := &checker{Checker: j.common.NewChecker(&p.Problems), cluster: j.cluster, spec: j.spec, p: p}
	if j.origin != nil && j.Guest.Predicted {
		j.origin.check(ctx, c)
	}
	for _, step := range p.Steps {
		c.step(ctx, step)
	}
	before := j.Guest.Effective()
	for _, key := range cluster.ChangedKeys(before, p.want) {
		c.allowed(ctx, key, before)
	}
	for _, key := range input.SortedKeys(p.want) {
		c.starts(ctx, key, before)
	}
	if lost := j.lostToDestroy(ctx); len(lost) > 0 {
		p.Problems.Addf("", "%s", guest.HalfDestroyed(j.Guest, lost))
	} else {
		j.common.RefuseMissingDisks(ctx, &p.Problems)
	}
	err := p.losses().CheckSafety(ctx, j.common)
	return p.Problems, cmp.Or(c.Err, err)
}

// lostToDestroy lists the slots whose volumes a destroy that failed has freed. The config still names those.
func (j *job) lostToDestroy(ctx context.Context) []string {
	if j.Guest.Marks[cluster.MarkDestroy] == "" {
		return nil
	}
	return j.common.MissingDisks(ctx)
}

// step checks the storages that one step needs, and that nobody else has what it destroys.
func (c *checker) step(ctx context.Context, step lifecycle.Step[*job]) {
	switch s := step.(type) {
	case addMount:
		if s.storage != "" {
			c.room(ctx, c.spec.PathOf(s.slot, cluster.OptionStorage), c.Target, s.storage, s.size, 0)
			c.Replicable(ctx, s.slot, s.storage, s.options)
		}
	case moveMount:
		c.room(ctx, c.spec.PathOf(s.slot, cluster.OptionStorage), c.Target, s.to, s.size, min(s.size, c.cluster.UsedSpace(ctx, c.Guest, s.slot)))
	case growMount:
		c.Storages.Volume(ctx, c.spec.PathOf(s.slot, cluster.OptionSize), c.Target, s.storage, s.to-s.from, 0)
	case migrate:
		for _, key := range s.local {
			storage, size := cluster.StorageOf(c.Guest.Live.Volume(key)), c.Guest.Live.Size(key)
			c.Storages.Volume(ctx, "node", s.to, cmp.Or(s.storages[storage], storage), size, min(size, c.cluster.UsedSpace(ctx, c.Guest, key)))
		}
	case guest.FreeVolume[*job]:
		if s.AskedBy != guest.PathRemovedDisks {
			return // A volume that is only left over is kept with a warning, and stops nothing.
		}
	}
	if s, destroys := step.(guest.Destructive); destroys {
		c.Gate(ctx, s)
	}
}

// room checks a storage for a new volume, whose size is zero if it has no limit.
func (c *checker) room(ctx context.Context, path, node, name string, size, data input.Size) {
	if storage := c.Inventory.Storages[node][name]; size == 0 && !storage.Traits().Subvolumes {
		c.Problems.Addf(path, "storage %s (%s) cannot hold a volume without a size. Use ZFS, btrfs or a file storage", name, storage.Type)
	}
	c.Storages.Volume(ctx, path, node, name, size, data)
}

// newerOptions has the release of Proxmox VE that a key, or a family's option, came with.
var newerOptions = map[cluster.Location][2]int{
	{Key: cluster.Environment}: {9, 1}, {Key: keyEntrypoint}: {9, 1}, {Key: "net", Option: optionHostManaged}: {9, 1},
	{Key: "mp", Option: "keepattrs"}: {9, 1}, {Key: "dev", Option: "deny-write"}: {8, 3},
}

// allowed refuses a change that our login or this release cannot make.
func (c *checker) allowed(ctx context.Context, key string, before cluster.Config) {
	want := c.p.want
	if c.OriginMissing() {
		return // The origin may have it already.
	}
	if what := rootOnly(key, before, want); what != "" && !c.RootLogin {
		remedy := "Or have root prepare a template with it, and use clone: a token's clone inherits features, devices and the hook script"
		if cluster.IsDrive(key) {
			remedy = fmt.Sprintf("Or use a volume, with storage and size. Or have root run `pct set VMID -%s …` afterwards, and leave %[1]s undeclared", key)
		}
		c.Problems.Addf(c.pathOf(key, before), "Proxmox allows %s only to root@pam with a password, never to a token. Log in so. %s", what, remedy)
	}
	for l, release := range newerOptions {
		if _, has := want.Get(cluster.Location{Key: key, Option: l.Option}); !has || cluster.BusOf(key) != l.Key {
			continue
		}
		if known, err := c.cluster.AtLeast(ctx, release[0], release[1]); err == nil && !known {
			c.Problems.Addf(c.pathOf(key, before), "needs Proxmox VE %d.%d or later. Upgrade the cluster, or drop it", release[0], release[1])
		}
	}
}

// pathOf names an input that changes a key.
func (c *checker) pathOf(key string, before cluster.Config) string {
	if _, isDevice := c.spec.Devices[key]; !isDevice {
		for _, setting := range c.spec.Settings {
			if setting.Key == key && setting.Option != "nesting" && !setting.Matches(before) {
				return setting.Path
			}
		}
	}
	return c.spec.PathOf(key, "")
}

// starts checks what the server finds only at a start, if the key changes or the container is about to be started on the target.
func (c *checker) starts(ctx context.Context, key string, before cluster.Config) {
	want := c.p.want
	if c.Target == c.Guest.Node && !c.Guest.Predicted && !c.p.restarting && want[key] == before[key] {
		return
	}
	switch o := cluster.Config(want.Options(key)); {
	case cluster.IsNIC(key) && o["bridge"] != "":
		c.Bridge(ctx, c.spec.PathOf(key, "bridge"), o["bridge"])
	case key == "hookscript":
		c.File(ctx, c.spec.PathOf(key, ""), want[key], "snippets")
	case cluster.IsDrive(key) && o.IsOn("quota") && want.IsOn(keyUnprivileged):
		c.Problems.Addf(c.spec.PathOf(key, "quota"), "an unprivileged container does not start with quotas. Drop it")
	}
}
