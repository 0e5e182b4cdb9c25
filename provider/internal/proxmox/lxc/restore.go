package lxc

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// restoreBackup makes a container from a backup. It sends every mount, since the server would put them all on one storage.
type restoreBackup struct {
	// archive's node is where the container lands.
	archive *cluster.Archive
	// config is what the container will have.
	config cluster.Config
}

func (s restoreBackup) String() string { return "restore " + s.archive.ID }
func (s restoreBackup) node() string   { return s.archive.Node }

// restoredBaseline is the config that a restore gives. Only root may have a path of the host mounted again.
func restoredBaseline(archive *cluster.Archive, isRoot bool) cluster.Config {
	c := guest.Inheritance(archive.Guest)
	maps.DeleteFunc(c, func(key, _ string) bool { return strings.HasPrefix(key, "lxc.") || (isBind(c, key) && !isRoot) })
	return c
}

func (j *job) prepareRestore(ctx context.Context) error {
	archive, err := j.common.ArchiveOrMissing(ctx)
	if archive == nil {
		return err
	}
	j.record.Baseline = restoredBaseline(archive, j.RootLogin)
	c := collections.CopyMap(j.record.Baseline)
	for _, slot := range c.Keys(func(key string) bool { return cluster.IsDrive(key) && !isBind(c, key) }) {
		storage := j.spec.Value(slot, cluster.OptionStorage)
		if !slices.Contains(j.Inventory.StoragesFor(archive.Node, cluster.LXC.Content), storage) {
			storage = cluster.StorageOf(c.Volume(slot))
		}
		c.Set(cluster.Location{Key: slot, Option: "file"}, predictedVolume(cmp.Or(j.spec.Restore.Storage, storage), j.Guest.VMID, slot))
	}
	// A restore is the one way to change this.
	if declared := j.spec.Value(keyUnprivileged, ""); declared != "" {
		c[keyUnprivileged] = declared
	}
	c.Set(cluster.Location{Key: "template"}, archive.Guest.Live["template"])
	j.origin = restoreBackup{archive, c}
	j.Guest.Node, j.Guest.Live = archive.Node, collections.CopyMap(c)
	return nil
}

func (s restoreBackup) check(ctx context.Context, c *checker) {
	for _, slot := range s.config.Keys(func(key string) bool { return cluster.IsDrive(key) && !isBind(s.config, key) }) {
		name := cluster.StorageOf(s.config.Volume(slot))
		if _, err := c.Inventory.StorageFor(s.node(), name, cluster.LXC.Content); err != nil && c.spec.Restore.Storage == "" {
			c.Problems.Addf(guest.PathRestoreStorage, "is needed, because %s cannot go back to where it was: %v", slot, err)
			continue
		}
		c.room(ctx, guest.PathRestoreStorage, s.node(), name, s.config.Size(slot), 0)
	}
}

// announce tells of what will not be as it was in the backup. It fails if the container would be the double of another.
func (s restoreBackup) announce(ctx context.Context, j *job) error {
	archived := s.archive.Guest
	if err := j.common.CheckIdentityIsFree(ctx, archived); err != nil {
		return err
	}
	lifecycle.Infof(ctx, "restore %s, the backup of %s from %s", s.archive.Backup, archived, s.archive.Taken.Format(time.RFC3339))
	for _, slot := range archived.Live.Keys(func(key string) bool { return cluster.IsDrive(key) && !j.spec.IsAbsent(key) }) {
		switch {
		case !s.config.Has(slot):
			lifecycle.Warnf(ctx, "%s does not come back, since only root@pam may mount a path of the host (%s)", slot, archived.Live.Volume(slot))
		case guest.IsLeftOutOfBackups(archived.Live, slot) && !isBind(archived.Live, slot):
			lifecycle.Warnf(ctx, "%s comes back empty, since the backup left it out", slot)
		}
	}
	theirs, ours := staticAddresses(archived.Live), staticAddresses(j.plan().want)
	original, isReplaced := j.Inventory.Guests[archived.VMID], j.Replaced != nil && j.Replaced.VMID == archived.VMID
	for _, nic := range input.SortedKeys(ours) {
		if original.Container && original.Status == string(lifecycle.Running) && !isReplaced && slices.Equal(ours[nic], theirs[nic]) {
			lifecycle.Warnf(ctx, "nics.%s: %s runs, and had %s, which this container would get too. Declare another address, or powerState: stopped",
				nic, archived, strings.Join(ours[nic], " and "))
		}
	}
	return j.common.WarnOfOriginalsBackupJobs(ctx, archived.VMID)
}

// begin never sends force, so the server refuses a VMID that any guest has.
func (s restoreBackup) begin(ctx context.Context, j *job) (_ guest.AllocationRequest, end func(), err error) {
	// The notes are always ours, since the archive's may end in marks.
	p := j.common.AllocationParams("vmid", j.record.Baseline["description"])
	p["ostemplate"], p["restore"], p["unique"] = s.archive.ID, 1, api.Flag(!j.spec.Restore.KeepIdentity)
	p[keyUnprivileged] = api.Flag(s.config.IsOn(keyUnprivileged))
	if j.spec.IgnoreUnpackErrors {
		p["ignore-unpack-errors"] = 1
	}
	for _, slot := range s.config.Keys(cluster.IsDrive) {
		mount := addMount{slot: slot, options: s.config.Options(slot), storage: cluster.StorageOf(s.config.Volume(slot)), size: s.config.Size(slot)}
		if isBind(s.config, slot) {
			mount.volume = s.config.Volume(slot)
		}
		p[slot] = mount.value()
	}
	end, err = j.cluster.TakeStorageToUnpack(ctx, s.node(), cluster.StorageOf(s.config.Volume(cluster.RootFS)))
	return guest.AllocationRequest{Path: cluster.LXC.Path(s.node()), Params: p, Watch: quietCopy}, end, err
}
