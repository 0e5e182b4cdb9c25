package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/files"
)

// seedName begins the names of one VM's seeds; a digest of the content follows.
// The UUID keeps them apart from those of a later VM with the same VMID.
func (r *Record) seedName() string { return cluster.SeedPrefix + r.seedOwner() + "-" }

// namesSeed reports whether a volume has the name of one of the VM's seeds.
func (r *Record) namesSeed(volume string) bool { return strings.Contains(volume, ":iso/"+r.seedName()) }

// seedOwner stands for the VM in its seeds' names and its instance id. It outlasts a change of UUID.
func (r *Record) seedOwner() string {
	return fmt.Sprintf("%d-%s", r.VMID, lifecycle.Hash(r.seedUUID())[:8])
}

func (r *Record) seedUUID() string { return *cmp.Or(r.SeedUUID, &r.UUID) }

// seedOf gathers a VM's seed. The plain fields come from its config, so that what a template gave it applies too.
func seedOf(c cluster.Config, spec *Spec, record *Record) cloudinit.Seed {
	ci := spec.CloudInit
	keys, _ := url.PathUnescape(c["sshkeys"])
	seed := cloudinit.Seed{
		InstanceID: cmp.Or(ci.InstanceID, "vm-"+record.seedOwner()),
		Hostname:   cmp.Or(ci.Hostname, c["name"]),
		User:       strings.TrimSpace(c["ciuser"]), Password: spec.CloudInit.Password,
		DNSServers: api.SplitList(c["nameserver"]), SearchDomains: api.SplitList(c["searchdomain"]),
		UserData: ci.UserData, VendorData: ci.VendorData, NetworkConfig: ci.NetworkConfig,
	}
	// Only NoCloud has a place for a network config of cloud-init's.
	seed.ConfigDrive = isWindows(c) && c["citype"] != "nocloud" && ci.NetworkConfig == ""
	for line := range strings.Lines(keys) {
		// A template may have a key that no guest could use, which must not cost the others.
		usable, _ := cloudinit.ParseSSHKeys([]string{line})
		seed.SSHKeys = append(seed.SSHKeys, usable...)
	}
	if ci.UpgradePackages != nil || c.Has("ciupgrade") {
		seed.UpgradePackages = new(c.IsOn("ciupgrade") || !c.Has("ciupgrade"))
	}
	for _, key := range c.Keys(cluster.IsNIC) {
		ip := c.Options(ipConfigKey(key))
		seed.NICs = append(seed.NICs, cloudinit.NIC{
			MAC: c.Options(key)["macaddr"], IPv4: ip["ip"], Gateway4: ip["gw"], IPv6: ip["ip6"], Gateway6: ip["gw6"],
		})
	}
	return seed
}

func isWindows(c cluster.Config) bool { return strings.HasPrefix(c["ostype"], "w") }

func ipConfigKey(nic string) string { return "ipconfig" + strings.TrimPrefix(nic, "net") }

// changeMedium writes a CD drive and keeps the boot order, to which the server appends every CD that it is given.
func (j *job) changeMedium(ctx context.Context, slot, value string) error {
	if c := j.Guest.Effective(); c.Has("boot") && j.SetAside["boot"] == "" {
		j.SetAside["boot"] = c["boot"]
	}
	return j.cluster.VMs.Write(ctx, j.Guest, cluster.Config{slot: value}, nil)
}

// ejectCD empties a drive. That frees the volume of a cloud-init drive.
type ejectCD struct {
	slot      string
	cloudInit bool
}

func (s ejectCD) String() string {
	if s.cloudInit {
		return "empty the cloud-init drive at " + s.slot
	}
	return "eject " + s.slot + " for the migration"
}

func (s ejectCD) Apply(ctx context.Context, j *job) error {
	if s.cloudInit {
		j.record.CloudInitSlot = s.slot
	}
	if volume := j.Guest.Live.Volume(s.slot); files.SeedFamily(volume) != "" {
		j.leftSeed = volume
	}
	return j.changeMedium(ctx, s.slot, emptyCD)
}

// addCloudInitDrive adds Proxmox's own cloud-init drive.
type addCloudInitDrive struct {
	slot, storage string
	// raw is set on LVM. With volume chains the drive would be qcow2, which the server can neither clone nor migrate.
	raw bool
}

func (s addCloudInitDrive) String() string {
	return fmt.Sprintf("add a cloud-init drive on %s at %s", s.storage, s.slot)
}

func (s addCloudInitDrive) Apply(ctx context.Context, j *job) error {
	release, err := j.cluster.TakeStorage(ctx, j.Guest.Node, s.storage)
	if err != nil {
		return err
	}
	defer release()
	j.record.CloudInitSlot, j.record.Seed = s.slot, ""
	drive := s.storage + ":cloudinit,media=cdrom"
	if s.raw {
		// A CD takes no format (parse_drive in Drive.pm). The server makes the drive a CD by itself.
		drive = s.storage + ":cloudinit,format=raw"
	}
	err = j.cluster.VMs.Write(ctx, j.Guest, cluster.Config{s.slot: drive}, nil)
	if !api.Is(err, api.AlreadyExists) {
		return err
	}
	// The name is fixed, so an earlier drive of this VMID is in the way. It holds no data: use it.
	volumes, listErr := j.cluster.VolumesOf(ctx, j.Guest.Node, s.storage, j.Guest.VMID)
	for _, volume := range volumes {
		if cluster.IsCloudInitVolume(volume.ID) && listErr == nil {
			return j.cluster.VMs.Write(ctx, j.Guest, cluster.Config{s.slot: volume.ID + ",media=cdrom"}, nil)
		}
	}
	return err
}

// regenerateCloudInit rebuilds the drive of a running VM, which a reboot from inside the guest would not.
type regenerateCloudInit struct{}

func (regenerateCloudInit) String() string { return "regenerate the cloud-init drive" }

func (regenerateCloudInit) Apply(ctx context.Context, j *job) error {
	err := j.cluster.API.Send(ctx, http.MethodPut, j.Guest.Path("/cloudinit"), nil, nil)
	j.staleImage = err != nil
	return err
}

// insertSeed attaches a seed ISO, after uploading it if it is the VM's own.
// The old one goes only afterwards, because a missing ISO stops a start.
type insertSeed struct {
	slot, volume string
	seed         *cloudinit.Seed
}

func (s insertSeed) String() string {
	if s.seed != nil {
		return fmt.Sprintf("write a cloud-init seed to %s, and attach it at %s", cluster.StorageOf(s.volume), s.slot)
	}
	return fmt.Sprintf("attach the seed %s at %s", s.volume, s.slot)
}

func (s insertSeed) Apply(ctx context.Context, j *job) error {
	old := j.Guest.Effective().Volume(s.slot)
	if s.seed != nil {
		if err := s.upload(ctx, j); err != nil {
			return err
		}
	}
	j.record.CloudInitSlot = s.slot
	if err := j.changeMedium(ctx, s.slot, s.volume+",media=cdrom"); err != nil {
		return err
	}
	j.store.ReleaseSeed(ctx, cmp.Or(j.LeftNode, j.Guest.Node), cmp.Or(j.leftSeed, old), s.volume)
	return nil
}

func (s insertSeed) upload(ctx context.Context, j *job) error {
	storage, _, name := cluster.SplitFileVolume(s.volume)
	j.record.SeedPlaces = collections.With(j.record.SeedPlaces, j.Guest.Node+"/"+storage)
	j.seedsSwept = false
	seed, err := j.withFallback(ctx, *s.seed)
	if err != nil {
		return err
	}
	size, err := j.store.PutSeed(ctx, j.Guest.Node, storage, name, seed)
	j.seedSeen = err == nil
	if err == nil {
		j.record.SeedSize = size
	}
	return err
}

// markSeedPlace notes on the VM where a seed is about to go that state does not know of, so that a destroy after a kill looks there.
type markSeedPlace struct{ place string }

func (s markSeedPlace) String() string { return "note that a seed goes to " + s.place }
func (markSeedPlace) Routine() bool    { return true }

func (s markSeedPlace) Apply(ctx context.Context, j *job) error {
	err := j.cluster.VMs.SetMark(ctx, j.Guest, cluster.MarkSeed, strings.TrimSpace(j.Guest.Marks[cluster.MarkSeed]+" "+s.place))
	if err == nil {
		j.record.SeedPlaces = collections.With(j.record.SeedPlaces, s.place)
	}
	return err
}

// restoreSeed uploads the seed that the VM has, if somebody deleted it or HA took the VM to a node without it.
type restoreSeed struct{ attached insertSeed }

func (restoreSeed) String() string { return "see that the cloud-init seed is there" }
func (restoreSeed) Routine() bool  { return true }

// Apply leaves a whole file as it is, although the same inputs may give other content by now.
func (s restoreSeed) Apply(ctx context.Context, j *job) error {
	listed, err := j.cluster.Files(ctx, j.Guest.Node, cluster.StorageOf(s.attached.volume), cluster.ContentISO)
	if err != nil {
		return err
	}
	j.seedSeen = slices.ContainsFunc(listed, func(file cluster.Volume) bool {
		return file.ID == s.attached.volume && (j.record.SeedSize == 0 || int(file.Size) == j.record.SeedSize)
	})
	if j.seedSeen {
		return nil
	}
	return s.attached.upload(ctx, j)
}

// trackSeed notes where the seed that the VM has is, also if a killed run put it there.
func (s *planInput) trackSeed() {
	for place := range strings.FieldsSeq(s.Guest.Marks[cluster.MarkSeed]) {
		if !s.seedsSwept {
			s.record.SeedPlaces = collections.With(s.record.SeedPlaces, place)
		}
	}
	c := s.Guest.Effective()
	slot := cloudInitSlot(c, s.spec, s.record)
	if volume := c.Volume(slot); s.record.namesSeed(volume) {
		s.record.CloudInitSlot = slot
		s.record.SeedPlaces = collections.With(s.record.SeedPlaces, s.Guest.Node+"/"+cluster.StorageOf(volume))
	}
}

// sweepSeeds deletes the VM's seeds that it no longer uses.
type sweepSeeds struct{}

func (sweepSeeds) String() string { return "delete earlier cloud-init seeds" }
func (sweepSeeds) Routine() bool  { return true }

func (sweepSeeds) Apply(ctx context.Context, j *job) error {
	err := j.deleteSeeds(ctx, "cloudInit", func(node, volume string) bool {
		here := node == j.Guest.Node || j.Inventory.Storages[node][cluster.StorageOf(volume)].Shared
		return here && (j.Guest.Live.SlotOf(volume) != "" || j.Guest.Pending.SlotOf(volume) != "" || cluster.SnapshotOf(j.Snapshots, volume) != "")
	})
	j.seedsSwept = err == nil
	return err
}

// deleteSeeds deletes the VM's seeds in every place that may have one, but for those to keep.
func (j *job) deleteSeeds(ctx context.Context, askedBy string, keep func(node, volume string) bool) error {
	inv, err := j.cluster.Inventory(ctx)
	if err != nil {
		return err
	}
	prefix := ":iso/" + j.record.seedName()
	for _, place := range j.record.SeedPlaces {
		node, storage, _ := strings.Cut(place, "/")
		if inv.Storages[j.record.Node][storage].Shared {
			node = j.record.Node
		}
		if _, exists := inv.Storages[node][storage]; !exists {
			j.record.SeedPlaces = collections.Without(j.record.SeedPlaces, place)
			continue
		}
		if !inv.Nodes[node].Online {
			lifecycle.Warnf(ctx, "node %s is offline, so any file named %s%s* stays on it for now", node, storage, prefix)
			continue
		}
		listed, err := j.cluster.Files(ctx, node, storage, cluster.ContentISO)
		if err != nil {
			return err
		}
		remains := false
		for _, file := range listed {
			if !strings.Contains(file.ID, prefix) {
				continue
			}
			if keep(node, file.ID) {
				remains = true
				continue
			}
			// A clone inherits the seed, and would not start without it.
			err := j.store.Delete(ctx, files.Deletion{Node: node, Volume: file.ID, Size: int64(file.Size), AskedBy: askedBy, Except: j.Guest})
			if kept, isKept := errors.AsType[*cluster.KeptError](err); isKept {
				lifecycle.Warnf(ctx, "the seed %s stays, because %s. It holds this VM's user data: delete it once nothing uses it", file.ID, kept.Reason())
				remains = true
			} else if err != nil {
				return err
			}
		}
		if !remains {
			j.record.SeedPlaces = collections.Without(j.record.SeedPlaces, place)
		}
	}
	return nil
}
