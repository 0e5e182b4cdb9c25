package qemu

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// This file follows scan_local_volumes in the server's QemuMigrate.pm. The server finds
// most of these obstacles only in its task, when the VM is down or other disks have been copied.

// A transfer is a local volume that a migration copies.
type transfer struct {
	// key is where the config has the volume, or "" if only a snapshot does.
	key, volume string
	size        input.Size
	// from and to are the storages.
	from, to cluster.Storage
	// mirrored is set if a running VM copies it. Any other volume is sent as a stream, even in a live migration.
	mirrored bool
}

// savedMemory matches the volume that holds a snapshot's memory. It has no snapshots of its own.
var savedMemory = regexp.MustCompile(`[:/]vm-\d+-state-[^/]+$`)

func (p *planner) migrateVolume(m *migration, config cluster.Config, key string) {
	volume, path := config.Volume(key), p.spec.PathOf(key, "")
	source := cluster.StorageOf(volume)
	shared, _ := input.ParseBool(config.Options(key)["shared"])
	home := p.Inventory.Storages[m.from][source]
	target, there := p.Inventory.Storages[m.to][source]
	switch {
	// The server honours the shared option only on a path. A volume on a local storage is copied all the same.
	case (shared && source == "") || (home.Shared && there):
	case home.Shared:
		p.Problems.Addf(path, "%s is on storage %s, which node %s does not have. Move the disk in one update, and the VM in the next", key, source, m.to)
	case p.record.Disks[key] != "" && !p.Guest.Owns(volume) && there:
		// The server migrates only a VM's own volumes, so this one travels with its holder.
		m.offlineFor = append(m.offlineFor, key)
		m.detach = append(m.detach, removeDisk{slot: key, volume: volume, carry: true})
		p.noteChanged(key)
		p.checkTransfer(m, transfer{key: key, volume: volume, from: home, to: target})
	case !p.Guest.Owns(volume) && cluster.IsUnused(key):
		p.Problems.Addf("node", "the VM lists %s as an unused disk, which is not its own and is only on %s, so the VM cannot leave. "+
			"Remove that entry with `qm set %d --delete %s`, which leaves the volume alone", volume, m.from, p.Guest.VMID, key)
	case !p.Guest.Owns(volume):
		p.Problems.Addf(path, "%s (%s) is not the VM's own and is only on %s, so the VM cannot leave. "+
			"Put it on a shared storage, or detach it", key, volume, m.from)
	case cluster.NamesBase(volume) && !p.Guest.IsTemplate():
		p.Problems.Addf(path, "%s is a linked clone on local storage, which cannot leave its template's node. "+
			"Move it to another storage in one update, and the VM in the next", key)
	default:
		p.migrateLocalVolume(m, config, key)
	}
}

func (p *planner) migrateLocalVolume(m *migration, config cluster.Config, key string) {
	volume := config.Volume(key)
	source := cluster.StorageOf(volume)
	m.localDisks = true
	p.noteChanged(key)
	if p.Guest.Live.IsDisk(key) && p.Guest.Pending.IsDisk(key) {
		m.before = append(m.before, holdPending{slots: []string{key}}) // The volume may get another name.
	}
	if _, there := p.Inventory.Storages[m.to][source]; !there && !p.mapStorage(m, key, volume) {
		return
	}
	t := transfer{
		key: key, volume: volume, size: config.Size(key),
		from: p.Inventory.Storages[m.from][source], to: p.Inventory.Storages[m.to][cmp.Or(m.storages[source], source)],
		mirrored: p.Guest.Live.IsDisk(key) && key != "tpmstate0",
	}
	// A mirror needs a target of the very same size.
	to := t.to.Traits()
	if t.mirrored && to.Known && !cluster.IsFirmware(key) && t.from.Type != t.to.Type && to.RoundUp(t.size) != t.size {
		m.offlineFor = append(m.offlineFor, fmt.Sprintf("the size of %s, which %s rounds up", key, t.to.Name))
	}
	m.transfers = append(m.transfers, t)
}

// mapStorage chooses the target's storage for a volume whose own it lacks, and reports whether there is one.
// The server maps storages, not volumes. What ends up on the wrong one is moved afterwards.
func (p *planner) mapStorage(m *migration, key, volume string) bool {
	source := cluster.StorageOf(volume)
	for _, slot := range p.spec.Disks() {
		if cluster.StorageOf(p.Guest.Volumes()[slot]) == source && m.storages[source] == "" && p.spec.Value(slot, cluster.OptionStorage) != source {
			m.storages[source] = p.spec.Value(slot, cluster.OptionStorage)
		}
	}
	if m.storages[source] == "" || p.Guest.HAManaged {
		p.Problems.Addf(p.spec.PathOf(key, ""), "%s is on storage %s, which node %s does not have. Name one that it has; under HA, "+
			"move the disk first. %s", key, source, m.to, input.Choices(source, p.Inventory.StoragesFor(m.to, "images")))
		return false
	}
	for _, config := range []cluster.Config{p.now, p.want} {
		if config.Volume(key) == volume {
			config.Set(cluster.Location{Key: key, Option: "file"}, m.storages[source]+strings.TrimPrefix(volume, source))
		}
	}
	return true
}

// migratePending looks at the drives that the VM gets only at its next start. The server takes their volumes along too.
func (p *planner) migratePending(m *migration) {
	pending := p.Guest.Pending
	for _, key := range pending.Keys(cluster.IsDrive) {
		switch volume := pending.Volume(key); {
		case cluster.StorageOf(volume) == "" || p.Guest.Live.SlotOf(volume) != "" || p.Guest.Live.IsDisk(key):
		case !pending.IsCD(key) || cluster.IsCloudInitVolume(volume):
			p.migrateVolume(m, pending, key)
		case !p.Inventory.Storages[m.from][cluster.StorageOf(volume)].Shared:
			p.Problems.Addf("node", "%s gets %s at the VM's next start, which is only on %s. Restart the VM first, or revert that change", key, volume, m.from)
		}
	}
}

// migrateSnapshots looks at the local volumes that snapshots name, whether or not the VM still has them.
func (p *planner) migrateSnapshots(m *migration) {
	for _, volume := range input.SortedKeys(p.Snapshots) {
		home := p.Inventory.Storages[m.from][cluster.StorageOf(volume)]
		target, there := p.Inventory.Storages[m.to][cmp.Or(m.storages[home.Name], cluster.StorageOf(volume))]
		refuse := func(why string) {
			p.Problems.Addf("node", "snapshot %q %s, so the VM cannot leave %s. Delete that snapshot first", p.Snapshots[volume], why, m.from)
		}
		switch {
		case home.Shared && !there:
			refuse(fmt.Sprintf("uses %s, whose storage node %s does not have", volume, m.to))
		case home.Shared || cluster.IsCloudInitVolume(volume):
		case !p.Guest.Owns(volume):
			refuse(fmt.Sprintf("names %s, which is on a local storage and not the VM's own", volume))
		case !there:
			refuse(fmt.Sprintf("uses %s, whose storage node %s does not have", volume, m.to))
		case savedMemory.MatchString(volume):
			m.localDisks = true
			m.transfers = append(m.transfers, transfer{volume: volume, from: home, to: target})
		case !p.sendsSnapshots(home, volume):
			refuse(fmt.Sprintf("uses %s, whose storage cannot send snapshots to another node", volume))
		case target.Traits().Known && !home.Traits().SendsSnapshotsTo(target.Traits(), cluster.FormatOf(volume)):
			refuse(fmt.Sprintf("uses %s, whose snapshots storage %s (%s) cannot receive", volume, target.Name, target.Type))
		case !p.isReplicated(volume, m.to):
			m.offlineFor = collections.With(m.offlineFor, "its snapshots")
		}
	}
}

func (p *planner) sendsSnapshots(home cluster.Storage, volume string) bool {
	return home.Traits().SendsSnapshots(cluster.FormatOf(volume)) && !p.mobility.storages[home.Name].VolumeChains
}

// isReplicated reports whether a job copies a volume of the config to a node. The migration then sends only what has changed.
func (s *planInput) isReplicated(volume, node string) bool {
	_, hasJob := s.mobility.replicationTo(node)
	key := s.Guest.Live.SlotOf(volume)
	if !hasJob || key == "" || s.Guest.Live.IsCD(key) || len(s.Inventory.ReplicableVolumes(s.Guest.Node, []string{volume})) == 0 {
		return false
	}
	replicate, _ := input.ParseBool(cmp.Or(s.Guest.Live.Options(key)["replicate"], "1"))
	return replicate
}

// migrateReplications looks at the VM's replication jobs.
func (p *planner) migrateReplications(m *migration) {
	job, toTarget := p.mobility.replicationTo(m.to)
	if job.Removing {
		p.Problems.Addf("node", "replication job %s is being removed, and the VM cannot migrate until that is done. Try again in a minute", job.ID)
	}
	if !toTarget && len(p.mobility.replications) > 0 {
		m.offlineFor = append(m.offlineFor, "its replication, which does not go to "+m.to)
	}
}

// checkTransfer refuses a volume that the server cannot copy to the target.
func (p *planner) checkTransfer(m *migration, t transfer) {
	path, name := "node", t.volume
	switch {
	case p.Guest.Predicted && t.key != "":
		path, name = cmp.Or(p.spec.PathOf(t.key, ""), path), t.key // The volume has no name yet.
	case t.key != "":
		path, name = cmp.Or(p.spec.PathOf(t.key, ""), path), fmt.Sprintf("%s (%s)", t.key, t.volume)
	}
	format := cluster.FormatOf(t.volume)
	switch {
	case t.from.Type != "" && !t.from.Traits().Migrates:
		p.Problems.Addf(path, "%s is on storage %s (%s), which is not shared, and from which Proxmox sends nothing to another node. %s",
			name, t.from.Name, t.from.Type, p.transferRemedy(t))
	case t.mirrored && m.live, t.from.Traits().CanStream(t.to.Traits(), format):
	default:
		p.Problems.Addf(path, "%s cannot be sent to node %s: Proxmox copies a %s volume from %s to %s (%s) only for a disk of a running VM. %s",
			name, m.to, format, t.from.Type, t.to.Name, t.to.Type, p.transferRemedy(t))
	}
}

func (p *planner) transferRemedy(t transfer) string {
	switch {
	case p.Guest.Predicted:
		slots := p.Guest.Live.Keys(func(key string) bool { return p.Guest.Live.IsDisk(key) && !cluster.IsFirmware(key) })
		return "Clone a template that is on that node or on a shared storage, " +
			"or name a storage that both nodes have for every disk (" + strings.Join(slots, ", ") + ")"
	case t.key == "":
		return "Delete the snapshot that has it first"
	case cluster.IsUnused(t.key):
		return "Free it, or move it to a shared storage, first"
	}
	return "Move it to a shared storage in one update, and the VM in the next"
}
