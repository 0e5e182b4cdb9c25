package qemu

import (
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// unallocated stands for the volume of a disk that is yet to be made.
const unallocated = "new"

// deviceDefaults is a new device, before its declared options. The API's own defaults are too old for today's guests.
func deviceDefaults(key string, cd bool) string {
	switch {
	case cd:
		return "none,media=cdrom"
	case key == "efidisk0":
		return unallocated + ",efitype=4m"
	case key == "tpmstate0":
		return unallocated + ",version=v2.0"
	case cluster.IsDrive(key):
		return unallocated
	}
	return map[string]string{
		"net": "virtio", "serial": "socket", "rng": "/dev/urandom", "watchdog": "i6300esb", "audio": "device=ich9-intel-hda",
	}[cluster.BusOf(key)]
}

// blankDefaults is the config of a VM that is not a clone, before its declared settings.
func blankDefaults(spec *Spec) cluster.Config {
	if spec.Holder {
		return cluster.Config{"boot": holderBoot}
	}
	defaults := cluster.Config{"cpu": "x86-64-v2-AES", "scsihw": "virtio-scsi-single", "ostype": "l26", "onboot": "1"}
	if spec.Value("arch", "") == "aarch64" {
		delete(defaults, "cpu")
	}
	for _, device := range spec.Devices {
		// Cloud images name a serial console on their kernel's command line, and Debian's panics without one.
		if device.Image != "" || device.DiskID != "" {
			defaults["serial0"] = "socket"
		}
	}
	return defaults
}

// keepsValueWhenDropped reports whether a location keeps its value when its input is dropped,
// because going back would lose data or change who the VM is.
func keepsValueWhenDropped(l cluster.Location) bool {
	return l.Physical() || l.Key == "name" || slices.Contains([]string{"macaddr", "uuid", "efitype", "pre-enrolled-keys"}, l.Option) ||
		l == cluster.Location{Key: "tpmstate0", Option: "version"}
}

// declaredConfig returns base with the dropped inputs reset and the declared ones set. It leaves
// out what skip accepts, and what takes a step of its own: a volume's storage, format and size.
func declaredConfig(base cluster.Config, spec *Spec, record *Record, skip func(cluster.Setting) bool) cluster.Config {
	want := collections.CopyMap(base)
	order, orderDropped := cluster.Location{Key: "boot", Option: "order"}, false
	for _, l := range spec.DroppedLocations(&record.Record) {
		resetLocation(want, l, record.Baseline)
		orderDropped = orderDropped || l == order
	}
	want = spec.WithoutAbsent(want)
	for key, device := range spec.Devices {
		if !want.Has(key) {
			want.Set(cluster.Location{Key: key}, deviceDefaults(key, device.CD))
		}
	}
	spec.SetDeclared(want, func(s cluster.Setting) bool { return s.Key == keyPassword || (skip != nil && skip(s)) })
	// Without an order or the older bootdisk, the server boots from no disk at all.
	if orderDropped && !want.Has("bootdisk") && !slices.ContainsFunc(bootOrderOf(want), want.IsDisk) {
		want.Set(order, defaultBootOrder(want, spec))
	}
	addRequiredOptions(want, base)
	return want
}

// addRequiredOptions completes the keys that cannot be written with only their declared options.
func addRequiredOptions(want, base cluster.Config) {
	// The server takes no CPU option without a type, and this is the one that a VM without any has.
	if want.Has("cpu") && want.Options("cpu")["cputype"] == "" {
		want.Set(cluster.Location{Key: "cpu", Option: "cputype"}, "kvm64")
	}
	// Writing smbios1 without its UUID would erase it.
	if uuid := base.Options("smbios1")["uuid"]; uuid != "" && want.Options("smbios1")["uuid"] == "" {
		want.Set(cluster.Location{Key: "smbios1", Option: "uuid"}, uuid)
	}
}

// resetLocation gives a location what it would have in a VM made afresh without that input.
func resetLocation(c cluster.Config, l cluster.Location, baseline cluster.Config) {
	value, resets := guest.Inherited(c, l, baseline, deviceDefaults(l.Key, c.IsCD(l.Key)))
	if !resets || keepsValueWhenDropped(l) {
		return
	}
	if l.Key == "boot" {
		value = strings.Join(slices.DeleteFunc(api.SplitList(value), func(key string) bool { return !c.Has(key) }), ";")
	}
	c.Set(l, value)
}

// defaultBootOrder is the order for a new VM: the disk that has an image, or else the first; then CDs; then a NIC.
func defaultBootOrder(c cluster.Config, spec *Spec) string {
	disks := c.Keys(func(key string) bool { return c.IsDisk(key) && !cluster.IsFirmware(key) })
	// A data disk on the ide or sata bus is more common than a system disk there.
	rank := func(key string) int {
		if spec.Devices[key].Image != "" {
			return -1
		}
		return slices.Index([]string{"scsi", "virtio", "sata", "ide"}, cluster.BusOf(key))
	}
	slices.SortStableFunc(disks, func(a, b string) int { return rank(a) - rank(b) })
	cds := c.Keys(func(key string) bool { return spec.Devices[key].CD })
	nics := c.Keys(cluster.IsNIC)
	return strings.Join(slices.Concat(disks[:min(1, len(disks))], cds, nics[:min(1, len(nics))]), ";")
}

// declared returns the config that the program asks for, starting from the one that the VM has now.
func (s *planInput) declared(now cluster.Config) cluster.Config {
	want := s.Wanted(s.withSetAside(now), s.declare)
	if s.needsBootOrder(want) {
		if order := defaultBootOrder(want, s.spec); order != "" {
			want["boot"] = "order=" + order
		}
	}
	return want
}

// declare is the VM's [guest.Declarer].
func (s *planInput) declare(base cluster.Config, skip func(cluster.Setting) bool) cluster.Config {
	spec := *s.spec
	spec.Settings = s.SettingsWithTags()
	return declaredConfig(base, &spec, s.record, skip)
}

// withSetAside returns a config with the values back in it that this operation took off, or that the server added a seed to.
func (s *planInput) withSetAside(now cluster.Config) cluster.Config {
	base := collections.CopyMap(now)
	if boot := s.bootWithoutSeed(); boot != "" {
		base["boot"] = boot
	}
	for key, value := range s.SetAside {
		if base.IsDisk(key) {
			base[key] = guest.WithVolumeOf(base, key, value)
		} else if key == "boot" {
			base[key] = value
		}
	}
	return base
}

// needsBootOrder reports whether a new VM would boot from no disk, and the program leaves the order to us.
func (s *planInput) needsBootOrder(want cluster.Config) bool {
	_, declared := s.spec.Setting("boot", "order")
	leftToUs := !declared && !s.spec.Holder && !s.spec.Unmanaged.Touches("bootOrder")
	if !s.record.Creating || !leftToUs || s.Guest.IsRunning() {
		return false
	}
	// A template with a disk has its own way to boot, which may be the older bootdisk or the network.
	baseline := s.spec.WithoutAbsent(s.record.Baseline)
	inheritsDisk := slices.ContainsFunc(baseline.Keys(baseline.IsDisk), func(key string) bool { return !cluster.IsFirmware(key) })
	return !inheritsDisk && !slices.ContainsFunc(bootOrderOf(want), want.IsDisk)
}

func bootOrderOf(c cluster.Config) []string { return api.SplitList(c.Options("boot")["order"]) }

func setBootOrder(c cluster.Config, order []string) {
	c.Set(cluster.Location{Key: "boot", Option: "order"}, strings.Join(order, ";"))
}
