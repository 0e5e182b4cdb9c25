package capture

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

var (
	// harmlessKey matches all that is taken from a guest's config. Any other key may hold a secret, as notes,
	// passwords, keys, QEMU's arguments, SMBIOS strings and a container's environment do.
	harmlessKey = regexp.MustCompile(`^(name|hostname|tags|arch|ostype|cores|sockets|vcpus|cpu|numa|memory|balloon|swap|` +
		`bios|machine|agent|scsihw|boot|onboot|protection|hotplug|vga|unprivileged|features|ciuser|nameserver|searchdomain|` +
		`rootfs|(net|ipconfig|serial|hostpci|usb|virtiofs|ide|sata|scsi|virtio|efidisk|tpmstate|mp)\d+)$`)
	volumeKey = regexp.MustCompile(`^(rootfs|(ide|sata|scsi|virtio|efidisk|tpmstate|mp)\d+)$`)
	// linkedBase matches the part of a linked clone's volume that names its base.
	linkedBase = regexp.MustCompile(`:(\d+/)?base(vol)?-[^/]+/`)
	// ownName undoes what making a template did to a volume's name. The simulator does that again.
	ownName = strings.NewReplacer(":base-", ":vm-", "/base-", "/vm-", ":basevol-", ":subvol-", "/basevol-", "/subvol-")
)

// guestCopy is a guest, and the volume that each of its keys needs.
type guestCopy struct {
	sim.VMSpec
	volumes map[string]sim.VolumeSpec
}

func (l *likeness) readGuests(ctx context.Context) error {
	for _, vmid := range slices.Sorted(maps.Keys(l.inventory.Guests)) {
		entry := l.inventory.Guests[vmid]
		if !l.inventory.Nodes[entry.Node].Online {
			continue
		}
		guest, err := l.cluster.Guests(cluster.KindOf(entry.Container)).ReadListed(ctx, entry)
		if errors.Is(err, cluster.ErrGone) {
			continue
		}
		if err != nil {
			return err
		}
		l.addGuest(l.copyOf(entry, guest.Effective()))
	}
	return nil
}

func (l *likeness) copyOf(entry cluster.ListedGuest, config cluster.Config) guestCopy {
	guest := guestCopy{volumes: map[string]sim.VolumeSpec{}, VMSpec: sim.VMSpec{
		ID: entry.VMID, Node: entry.Node, Template: entry.Template, Container: entry.Container, Running: entry.Status == "running",
		Config: map[string]string{},
	}}
	if slices.Contains(l.spec.Pools, entry.Pool) {
		guest.Pool = entry.Pool
	}
	for _, key := range config.Keys(harmlessKey.MatchString) {
		guest.Config[key] = config[key]
		volume := config.Volume(key)
		switch {
		case !volumeKey.MatchString(key) || cluster.StorageOf(volume) == "":
		case cluster.IsCloudInitVolume(volume):
			guest.Config[key] = cluster.StorageOf(volume) + ":cloudinit"
		case config.IsCD(key):
			guest.volumes[key] = l.volumeOn(entry.Node, volume, 0)
		default:
			own := ownName.Replace(linkedBase.ReplaceAllString(volume, ":"))
			guest.Config[key] = strings.Replace(config[key], volume, own, 1)
			guest.volumes[key] = l.volumeOn(entry.Node, own, sim.Size(config.Size(key)))
		}
	}
	return guest
}

// addGuest leaves out the keys that the simulator does not take, and has a guest stopped that it cannot start.
func (l *likeness) addGuest(guest guestCopy) {
	if l.tryGuest(guest) != nil {
		l.dropRefusedKeys(guest)
	}
	if guest.Running && l.tryGuest(guest) != nil {
		guest.Running = false
		l.notef("Guest %d cannot start in the simulator. It is stopped.", guest.ID)
	}
	if l.tryGuest(guest) != nil {
		l.notef("Guest %d cannot be simulated. It is left out.", guest.ID)
		return
	}
	l.spec.VMs = append(l.spec.VMs, guest.VMSpec)
	l.spec.Volumes = guest.withVolumes(l.spec.Volumes)
}

func (l *likeness) dropRefusedKeys(guest guestCopy) {
	// The boot order and the plugged-in CPUs depend on other keys, so they come last.
	late := []string{"balloon", "vcpus", "boot"}
	keys := slices.DeleteFunc(input.SortedKeys(guest.Config), func(key string) bool { return slices.Contains(late, key) })
	trial := guest
	trial.Running = false
	trial.Config = map[string]string{}
	for _, key := range append(keys, late...) {
		value, has := guest.Config[key]
		if !has {
			continue
		}
		trial.Config[key] = value
		if l.tryGuest(trial) != nil {
			delete(trial.Config, key)
			delete(guest.Config, key)
			l.notef("Guest %d is without its %s, which the simulator does not take.", guest.ID, key)
		}
	}
}

func (l *likeness) tryGuest(guest guestCopy) error {
	spec := l.bareWith(guest.withVolumes(nil)...)
	spec.VMs = []sim.VMSpec{guest.VMSpec}
	return l.try(spec)
}

// withVolumes adds the guest's volumes to a list, unless that has them.
func (g guestCopy) withVolumes(list []sim.VolumeSpec) []sim.VolumeSpec {
	for _, key := range input.SortedKeys(g.Config) {
		volume, has := g.volumes[key]
		isListed := slices.ContainsFunc(list, func(v sim.VolumeSpec) bool { return v.ID == volume.ID && v.Node == volume.Node })
		if has && !isListed {
			list = append(list, volume)
		}
	}
	return list
}
