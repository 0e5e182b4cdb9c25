package qemu

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/files"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

const (
	emptyCD        = "none,media=cdrom"
	firstBootAgain = "so first-boot setup runs again then, SSH host keys included"
)

// cloudInitSlot finds the drive that cloud-init reads, by name and in any slot, or the place where it was.
func cloudInitSlot(c cluster.Config, spec *Spec, record *Record) string {
	for _, key := range c.Keys(c.IsCD) {
		volume := c.Volume(key)
		if cluster.IsCloudInitVolume(volume) || strings.Contains(volume, ":iso/"+cluster.SeedPrefix) {
			return key
		}
	}
	for _, key := range c.Keys(c.IsCD) {
		volume := c.Volume(key)
		emptied := volume == "none" && cluster.IsCloudInitVolume(record.Baseline.Volume(key))
		isSeed := files.SeedFamily(volume) != "" || volume == spec.CloudInit.Seed
		if _, declared := spec.Devices[key]; !declared && (key == record.CloudInitSlot || emptied || isSeed) {
			return key
		}
	}
	return ""
}

// drive is what the cloud-init slot is to hold.
type drive int

const (
	driveUntouched drive = iota
	driveNone
	driveNative
	driveOwnSeed
	driveStandalone
)

// driveOf tells what a volume in the cloud-init slot is.
func driveOf(volume string) drive {
	switch {
	case cluster.IsCloudInitVolume(volume):
		return driveNative
	case strings.Contains(volume, ":iso/"+cluster.SeedPrefix):
		return driveOwnSeed
	case cluster.StorageOf(volume) != "":
		return driveStandalone
	}
	return driveNone
}

// cloudInitPlanner adds the steps for a VM's cloud-init drive or seed to its plan.
type cloudInitPlanner struct{ *planner }

func (s *planInput) wantedDrive() drive {
	ci := s.spec.CloudInit
	switch {
	case !ci.Wanted && s.driveIsForbidden():
		return driveNone
	case s.unknownDrive():
		return driveUntouched
	case ci.Seed != "":
		return driveStandalone
	case ci.isCustom():
		return driveOwnSeed
	case ci.Wanted, s.record.CloudInitSlot != "" && s.inheritsDrive():
		return driveNative
	case s.record.CloudInitSlot != "":
		return driveNone
	}
	return driveUntouched
}

// inheritsDrive reports whether the VM came with Proxmox's own drive.
func (s *planInput) inheritsDrive() bool {
	baseline := s.spec.WithoutAbsent(s.record.Baseline)
	return len(baseline.Keys(func(key string) bool { return cluster.IsCloudInitVolume(baseline.Volume(key)) })) > 0
}

// unknownDrive reports whether an input that decides on the drive is unknown or ignored.
func (s *planInput) unknownDrive() bool {
	// An address alone calls for a drive, and one that is not known yet has not been dropped.
	if !s.spec.CloudInit.Wanted && slices.ContainsFunc(s.spec.Unmanaged, input.Paths{"nics.*.ipv4", "nics.*.ipv6"}.Touches) {
		return true
	}
	return slices.ContainsFunc([]string{"seed", "userData", "vendorData", "networkConfig", "hostname", "instanceId"},
		func(input string) bool { return s.spec.Unknown.Covers("cloudInit." + input) })
}

// planCloudInitDrive clears away a drive of the wrong kind or in the wrong place. Two would compete,
// and the server refuses a new one even in the request that removes the old.
func (p cloudInitPlanner) planCloudInitDrive() {
	ci, kind := p.spec.CloudInit, p.wantedDrive()
	slot := cloudInitSlot(p.now, p.spec, p.record)
	p.planDefaultAddresses(kind, driveOf(p.now.Volume(slot)))
	if slot == "" {
		return
	}
	forbidden := p.spec.IsAbsent(slot)
	if !forbidden {
		p.plannedApart = append(p.plannedApart, slot)
	}
	if kind == driveUntouched && !forbidden {
		return
	}
	volume := p.now.Volume(slot)
	leaves := forbidden || kind == driveNone || cmp.Or(ci.Slot, slot) != slot
	misplaced := kind != driveNative || cmp.Or(ci.Storage, cluster.StorageOf(volume)) != cluster.StorageOf(volume)
	// Only emptying the drive makes a running VM free its volume; inserting another would orphan it.
	if volume != "none" && (leaves || (cluster.IsCloudInitVolume(volume) && misplaced)) {
		p.Add(ejectCD{slot: slot, cloudInit: true})
		p.now[slot] = emptyCD
		p.noteChanged(slot)
	}
	if leaves {
		p.Add(configure{values: cluster.Config{slot: ""}})
		p.takeOff(slot)
	}
}

// planCloudInitData gives cloud-init its data, once the NICs have their MAC addresses. It never restarts the VM.
func (p cloudInitPlanner) planCloudInitData() {
	ci, kind := p.spec.CloudInit, p.wantedDrive()
	if kind >= driveNative {
		slot := cmp.Or(ci.Slot, cloudInitSlot(p.now, p.spec, p.record), p.freeCloudInitSlot())
		if p.now.Has(slot) && slot != cloudInitSlot(p.now, p.spec, p.record) && (!p.now.IsCD(slot) || p.now.Volume(slot) != "none") {
			p.Problems.Addf("cloudInit.slot", "%s holds another drive. Use a free slot, such as %s", slot, p.freeCloudInitSlot())
		}
		p.plannedApart = append(p.plannedApart, slot)
		if had := driveOf(p.Guest.Live.Volume(cloudInitSlot(p.Guest.Live, p.spec, p.record))); had != driveNone && had != kind && !p.record.Creating {
			p.warnOfOtherDrive(kind)
		}
		switch volume := p.now.Volume(slot); kind {
		case driveNative:
			p.planNativeDrive(slot, volume)
		case driveOwnSeed:
			p.planOwnSeed(slot, volume)
		default:
			if volume != ci.Seed {
				p.Add(insertSeed{slot: slot, volume: ci.Seed})
			}
		}
	}
	if !p.seedsSwept && len(p.record.SeedPlaces) > 0 && kind != driveUntouched {
		p.Add(sweepSeeds{})
	}
	if p.Guest.Marks[cluster.MarkSeed] != "" {
		if !p.seedsSwept && kind == driveUntouched {
			p.Add(sweepSeeds{})
		}
		p.Add(commonStep(guest.ClearMark{Kind: cluster.MarkSeed}))
	}
}

func (p cloudInitPlanner) warnOfOtherDrive(kind drive) {
	const change = "the guest reads another kind of cloud-init drive at its next boot."
	switch {
	case kind != driveOwnSeed:
		p.Warnf("%s That has an instance id of its own, %s", change, firstBootAgain)
	case p.spec.CloudInit.InstanceID == "":
		p.Warnf("%s That has an instance id of its own, %s. To avoid that, set cloudInit.instanceId to what `cloud-init query instance_id` prints in the guest", change, firstBootAgain)
	default:
		p.Warnf("%s Unless cloudInit.instanceId is the one that it has, first-boot setup runs again then, SSH host keys included", change)
	}
}

func (p cloudInitPlanner) planNativeDrive(slot, volume string) {
	edited := p.staleImage || slices.ContainsFunc(p.Steps, func(step lifecycle.Step[*job]) bool {
		write, ok := step.(configure)
		return ok && (write.values.Has("name") || slices.ContainsFunc(input.SortedKeys(write.values), isCloudInitKey))
	})
	if !cluster.IsCloudInitVolume(volume) {
		storage := cmp.Or(p.spec.CloudInit.Storage, p.defaultStorage())
		raw := p.Version9 && p.Inventory.Storages[p.Target][storage].Traits().ChainFormat != ""
		p.Add(addCloudInitDrive{slot: slot, storage: storage, raw: raw})
		p.noteChanged(slot)
	} else if edited && p.runs && p.Guest.Live.Has(slot) {
		p.Add(regenerateCloudInit{})
	}
	if edited && !p.record.Creating {
		p.Warnf("the guest reads its new cloud-init settings at its next boot. Proxmox gives it a new instance id, %s", firstBootAgain)
	}
}

func (p cloudInitPlanner) planOwnSeed(slot, volume string) {
	if p.spec.WantsTemplate() || p.Guest.IsTemplate() {
		p.Problems.Addf("cloudInit", "a template never boots, and its clones would share its seed. Give userData and the like to the clones")
		return
	}
	storage := cmp.Or(p.spec.CloudInit.Storage, p.seedStorage(volume))
	if storage == "" {
		p.Problems.Addf("cloudInit.storage", "custom cloud-init needs a storage for ISO images, and node %s has none. "+
			"Add the content type ISO image to one under Datacenter > Storage", p.Target)
		return
	}
	step := p.ownSeed(slot, storage, volume)
	if step.volume == volume {
		if !p.seedSeen && !p.record.Creating {
			p.Add(restoreSeed{step})
		}
		return
	}
	if place := p.Target + "/" + storage; !slices.Contains(p.record.SeedPlaces, place) && !p.Guest.Predicted {
		p.Add(markSeedPlace{place})
	}
	p.Add(step)
	edited := p.spec.Changed.Touches("cloudInit") || p.spec.Changed.Touches("nics")
	isAnother := files.NameOf(step.volume) != files.NameOf(p.record.Seed)
	if edited && isAnother && !p.spec.Changed.Covers("cloudInit.instanceId") && !p.record.Creating && p.record.Seed != "" {
		p.noteSeedEdit(*step.seed)
	}
	if isAnother && p.spec.Changed.Covers("cloudInit.instanceId") && !p.record.Creating && driveOf(volume) == driveOwnSeed {
		p.Warnf("the guest reads a new instance id at its next boot, %s", firstBootAgain)
	}
}

// ownSeed returns the step that gives the VM its seed, in place of the volume that it has now.
func (p cloudInitPlanner) ownSeed(slot, storage, current string) insertSeed {
	stepFor := func(seed cloudinit.Seed) insertSeed {
		return insertSeed{slot: slot, volume: cluster.FileVolume(storage, cluster.ContentISO, p.record.seedName()+seed.Digest()+".iso"), seed: &seed}
	}
	seed := seedOf(p.want, p.spec, p.record)
	// The first release gave Windows a NoCloud seed, which stays one until its content changes, wherever it moves.
	if seed.ConfigDrive && !p.spec.Changed.Covers("osType") && !p.spec.Changed.Covers("cloudInit.type") {
		earlier := seed
		earlier.ConfigDrive = false
		step := stepFor(earlier)
		if name := files.NameOf(step.volume); name == files.NameOf(current) || name == files.NameOf(p.record.Seed) {
			return step
		}
	}
	return stepFor(seed)
}

func (p cloudInitPlanner) noteSeedEdit(seed cloudinit.Seed) {
	network := "Addresses and DNS apply then."
	switch {
	case isWindows(p.want):
		network = "cloudbase-init sets addresses and DNS only once per instance."
		if seed.ConfigDrive {
			network += " If it could not read the present seed, its first-boot setup runs then."
		}
	case p.record.SeedSize == 0:
		network = "Addresses and DNS apply at the boot after that, because its present seed does not ask for them at every boot."
	}
	p.Notef("the guest reads its new seed at its next boot, and keeps its instance id. %s What is done once per "+
		"instance (users, keys, packages, files, runcmd) runs again only if you also change cloudInit.instanceId", network)
}

// seedStorage prefers the storage that has the seed, then a shared one, from which the VM can start on any node.
func (p cloudInitPlanner) seedStorage(current string) (best string) {
	storages := p.Inventory.Storages[p.Target]
	for _, name := range p.Inventory.StoragesFor(p.Target, cluster.ContentISO) {
		switch storage := storages[name]; {
		case name == cluster.StorageOf(current) || name == cluster.StorageOf(p.record.Seed):
			return name
		case storage.Active && (best == "" || (storage.Shared && !storages[best].Shared)):
			best = name
		}
	}
	return best
}

// freeCloudInitSlot is ide2 where that works. The kernels of cloud images lack the driver
// for q35's SATA controller, which is what its ide slots are, and some miss IDE under UEFI.
func (p cloudInitPlanner) freeCloudInitSlot() string {
	slots := []string{"ide2", "ide0", "ide3", "ide1", "sata5", "sata4", "scsi30", "scsi29", "scsi28"}
	modern := strings.Contains(p.want["machine"], "q35") || p.want["bios"] == "ovmf" || p.want["arch"] == "aarch64"
	if modern && strings.HasPrefix(p.want["scsihw"], "virtio") && !isWindows(p.want) {
		slots = append(slots[6:], slots[:6]...)
	}
	for _, slot := range slots {
		if !p.want.Has(slot) && !p.now.Has(slot) && !p.Guest.Live.Has(slot) && !p.spec.IsAbsent(slot) {
			return slot
		}
	}
	return ""
}
