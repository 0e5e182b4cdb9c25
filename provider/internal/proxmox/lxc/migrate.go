package lxc

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// This file follows LXC/Migrate.pm. The server finds most of these obstacles only in its task, when the container is down.

// migrate moves a stopped container to another node.
type migrate struct {
	from, to string
	// storages maps the local storages that the target lacks to ones that it has.
	storages map[string]string
	// local lists the keys whose volumes are copied.
	local []string
}

func (s migrate) String() string {
	if len(s.local) > 0 {
		return fmt.Sprintf("migrate from %s to %s (offline, with its local volumes)", s.from, s.to)
	}
	return fmt.Sprintf("migrate from %s to %s (offline)", s.from, s.to)
}

// Destruction covers the local volumes, which are freed once they are copied.
func (s migrate) Destruction(state *guest.State) cluster.Destruction {
	d := state.Destruction(lifecycle.Loss{What: s.String(), AskedBy: "node", Superseded: true}, guest.LocalVolumes(state.Guest, state.Inventory)...)
	d.NoDigest = true
	return d
}

func (s migrate) Apply(ctx context.Context, j *job) error {
	j.LeftNode = s.from
	if err := j.driver.manager.HA.ClearError(ctx, j.Guest); err != nil {
		return err
	}
	return j.driver.manager.Relocate(ctx, guest.Relocation{Destruction: s.Destruction(j.State), To: s.to, Storages: s.storages})
}

// planMigration does the shutdown and the start itself, and not with the server's restart, so that all else shares that one restart.
func (p *planner) planMigration() {
	if p.Target == p.Guest.Node {
		return
	}
	m := &migrate{from: p.Guest.Node, to: p.Target, storages: map[string]string{}}
	live := p.Guest.Live
	for _, key := range live.Keys(func(key string) bool { return live.Volume(key) != "" }) {
		switch {
		case !isBind(live, key):
			p.migrateVolume(m, key)
		case p.now.Has(key) && !cluster.Config(p.now.Options(key)).IsOn("shared"):
			p.Problems.Addf(p.PathOfDisk(key), "%s is a path of node %s, so the container cannot leave it. "+
				"If every node has that path, set shared: true in an update of its own", key, m.from)
		}
	}
	p.migrateSnapshots(m)
	if devices := p.want.Keys(func(key string) bool { return cluster.BusOf(key) == "dev" }); len(devices) > 0 {
		p.Notef("count on node %s having the devices of %s, which the API cannot tell. Without them the container does not start there", m.to, strings.Join(devices, ", "))
	}
	if p.runs {
		if !p.mayRestart() {
			p.Problems.Addf("node", "a container cannot migrate live, and it may not be restarted now. Allow that with restart: auto, or stop it first")
		}
		p.takeDown("node (a container cannot migrate live)")
	}
	p.Add(*m)
}

func (p *planner) migrateVolume(m *migrate, key string) {
	volume, path := p.Guest.Live.Volume(key), cmp.Or(p.spec.Devices[key].Path, "node")
	source := cluster.StorageOf(volume)
	home := p.Inventory.Storages[m.from][source]
	_, lacks := p.Inventory.StorageFor(m.to, source, cluster.LXC.Content)
	switch {
	case home.Shared && lacks == nil:
	case home.Shared:
		p.Problems.Addf(path, "%s cannot follow the container: %v. Move it in one update, and the container in the next", key, lacks)
	case !p.Guest.Owns(volume):
		p.Problems.Addf(path, "%s (%s) is not the container's own and is only on %s, so the container cannot leave. "+
			"Put it on a shared storage, or take it out of the config", key, volume, m.from)
	case cluster.NamesBase(volume) && !p.Guest.IsTemplate():
		p.Problems.Addf(path, "%s is a linked clone on local storage, which cannot leave its template's node. "+
			"Move it to another storage in one update, and the container in the next", key)
	case lacks == nil || p.mapStorage(m, key):
		m.local = append(m.local, key)
		p.noteChanged(key)
		p.checkStream(path, key, home, p.Inventory.Storages[m.to][cmp.Or(m.storages[source], source)])
	}
}

// mapStorage chooses the target's storage for a volume whose own it lacks, and reports whether there is one.
// The server maps storages, not volumes. What ends up on the wrong one is moved afterwards.
func (p *planner) mapStorage(m *migrate, key string) bool {
	volume := p.Guest.Live.Volume(key)
	source := cluster.StorageOf(volume)
	for _, slot := range p.spec.Disks() {
		if declared := p.spec.Value(slot, cluster.OptionStorage); cluster.StorageOf(p.Guest.Live.Volume(slot)) == source && declared != source {
			m.storages[source] = cmp.Or(m.storages[source], declared)
		}
	}
	if m.storages[source] == "" || p.Guest.HAManaged {
		p.Problems.Addf(cmp.Or(p.spec.Devices[key].Path, "node"), "%s is on storage %s, which node %s does not have for containers. Name one that it has; "+
			"under HA, move the volume first. %s", key, source, m.to, input.Choices(source, p.Inventory.StoragesFor(m.to, cluster.LXC.Content)))
		return false
	}
	for _, config := range []cluster.Config{p.now, p.want} {
		if config.Volume(key) == volume {
			config.Set(cluster.Location{Key: key, Option: "file"}, m.storages[source]+strings.TrimPrefix(volume, source))
		}
	}
	return true
}

// checkStream refuses a volume that the server cannot send. A directory goes as an archive, which only another file storage takes.
func (p *planner) checkStream(path, key string, from, to cluster.Storage) {
	a, b := from.Traits(), to.Traits()
	isDirectory := cluster.IsSubvolume(p.Guest.Live.Volume(key))
	if a.Known && b.Known && (!a.Migrates || !a.CanStream(b, "raw") || (isDirectory && !b.Subvolumes)) {
		p.Problems.Addf(path, "%s cannot be sent from %s (%s) to %s (%s) on another node. "+
			"Move it to a shared storage in one update, and the container in the next", key, from.Name, from.Type, to.Name, to.Type)
	}
}

// migrateSnapshots looks at the volumes that snapshots name, whether or not the container still has them.
func (p *planner) migrateSnapshots(m *migrate) {
	for _, volume := range input.SortedKeys(p.Snapshots) {
		home := p.Inventory.Storages[m.from][cluster.StorageOf(volume)]
		target, there := p.Inventory.Storages[m.to][cmp.Or(m.storages[home.Name], home.Name)]
		if !there || (!home.Shared && (!p.Guest.Owns(volume) || !home.Traits().SendsSnapshotsTo(target.Traits(), "raw"))) {
			p.Problems.Addf("node", "snapshot %q uses %s, which cannot take it to node %s. Delete that snapshot first", p.Snapshots[volume], volume, m.to)
		}
	}
}
