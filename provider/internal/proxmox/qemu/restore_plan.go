package qemu

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/files"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// A backup has a VM's config as it was, with the lines of its seed and its ISOs but not their data,
// and with the data of its Disks as if they were its own. This file plans what makes a working VM of that.

// restoredCopyOf returns the Disk that is declared in a slot where a restore has put a volume of the VM's own, or "".
func (s *planInput) restoredCopyOf(slot string) string {
	if !s.IsRestoring() || !s.holdsOwn(slot) {
		return ""
	}
	return s.spec.Devices[slot].DiskID
}

// slotsOfDisks lists the slots in which a copy can stand in the place of a Disk.
func (s *planInput) slotsOfDisks() []string {
	restored := slices.DeleteFunc(s.spec.Disks(), func(slot string) bool { return s.restoredCopyOf(slot) == "" || s.record.Disks[slot] != "" })
	return append(input.SortedKeys(s.record.Disks), restored...)
}

func describeRestoredCopy(slot string) string {
	return fmt.Sprintf("the backup has data for %s, which comes back as a copy and is not the Disk. Say which counts, beside that diskId: "+
		"onDiskCopy: detach attaches the Disk as it is now, and onDiskCopy: adopt makes the backup's data the Disk's. Neither deletes the other", slot)
}

// readLostMedia finds the ISOs that a restored VM names and that are not on its node, in listings made since some time.
// The program sees to those that it declares.
func (j *job) readLostMedia(ctx context.Context, since time.Time) error {
	if !j.IsRestoring() || j.Started || j.Guest.IsRunning() {
		return nil
	}
	j.lostMedia = nil
	live := j.Guest.Live
	for _, slot := range live.Keys(live.IsCD) {
		volume := live.Volume(slot)
		if driveOf(volume) != driveStandalone || j.spec.Value(slot, "file") != "" || volume == j.spec.CloudInit.Seed {
			continue
		}
		var listed []cluster.Volume
		if storage := cluster.StorageOf(volume); slices.Contains(j.Inventory.StoragesFor(j.Target, cluster.ContentISO), storage) {
			var err error
			listed, err = j.common.FilesSince(ctx, storage, cluster.ContentISO, since)
			if err != nil {
				return err
			}
		}
		if !slices.ContainsFunc(listed, func(file cluster.Volume) bool { return cluster.SameVolume(file.ID, volume) }) {
			j.lostMedia = append(j.lostMedia, slot)
		}
	}
	return nil
}

// failedForLostMedia reports a restored VM that did not start since an ISO has gone meanwhile, and lets the next plan see to that.
// Its original may get a new seed in the same run, and until the restore ends nothing shows that it names the old one.
func (j *job) failedForLostMedia(ctx context.Context, err error) bool {
	if !j.IsRestoring() || !errors.As(err, new(guest.StartError)) || j.common.Inspect(ctx) != nil {
		return false
	}
	j.Started = false
	return j.readLostMedia(ctx, time.Now()) == nil && len(j.lostMedia) > 0
}

// planRestored comes before all else that is written to a restored VM.
func (p *planner) planRestored() {
	if !p.IsRestoring() || p.runs || p.Started || p.Down {
		return
	}
	if p.Guest.RestartTag != "" || hasHolderTag(p.Guest) {
		p.Add(dropOurTags{})
	}
	for _, slot := range p.now.Keys(p.now.IsCD) {
		volume := p.now.Volume(slot)
		isOriginals := driveOf(volume) == driveOwnSeed && !p.isOwnSeed(volume)
		isLost := slices.Contains(p.lostMedia, slot)
		switch {
		case !isOriginals && !isLost, p.spec.IsAbsent(slot):
			continue
		case (isOriginals || files.SeedFamily(volume) != "") && !p.spec.CloudInit.Wanted:
			p.planDriveForSeed(slot)
			continue
		case isOriginals || files.SeedFamily(volume) != "":
			p.Add(dropSeed{slot})
		default:
			p.Add(ejectLost{slot: slot, volume: volume})
		}
		p.now[slot] = emptyCD
	}
}

// keepRestoredBootOrder takes out the CD drives that the server has appended as we emptied or filled them, also for a killed run.
func (p *planner) keepRestoredBootOrder() {
	baseline := p.record.Baseline
	if _, declared := p.spec.Setting("boot", "order"); declared || !p.IsRestoring() || p.runs || len(bootOrderOf(baseline)) == 0 {
		return
	}
	setBootOrder(p.want, slices.DeleteFunc(bootOrderOf(p.want), func(slot string) bool {
		return baseline.IsCD(slot) && !slices.Contains(bootOrderOf(baseline), slot)
	}))
}

// isOwnSeed reports whether we gave the VM a seed. With the original's VMID and UUID, the name does not tell.
func (s *planInput) isOwnSeed(volume string) bool {
	return s.spec.CloudInit.isCustom() && s.seedSeen && s.record.namesSeed(volume)
}

// planDriveForSeed gives Proxmox's own drive to a VM whose program has no cloud-init inputs. It has the users, keys and addresses of the config.
func (p *planner) planDriveForSeed(slot string) {
	p.want = p.now
	storage := p.defaultStorage()
	raw := p.Version9 && p.Inventory.Storages[p.Target][storage].Traits().ChainFormat != ""
	p.Add(driveForSeed{addCloudInitDrive{slot: slot, storage: storage, raw: raw}})
	p.now[slot] = fmt.Sprintf("%s:vm-%d-cloudinit,media=cdrom", storage, p.Guest.VMID)
}

// dropOurTags takes off the tags that the original had while it restarted, or as the holder of a Disk.
type dropOurTags struct{}

func (dropOurTags) String() string { return "remove the tags of ours that the backup had" }
func (dropOurTags) Routine() bool  { return true }

func (dropOurTags) Apply(ctx context.Context, j *job) error {
	untagged := *j.Guest
	untagged.RestartTag = ""
	return j.cluster.VMs.Write(ctx, &untagged, cluster.Config{"tags": withoutHolderTag(untagged.Live["tags"])}, nil)
}

// dropSeed empties the drive that names the original's seed, and leaves the file alone. The VM gets its own later.
type dropSeed struct{ slot string }

func (s dropSeed) String() string { return "take the original's seed out of " + s.slot }
func (dropSeed) Routine() bool    { return true }

func (s dropSeed) Apply(ctx context.Context, j *job) error {
	j.record.CloudInitSlot = s.slot
	return j.changeMedium(ctx, s.slot, emptyCD)
}

// driveForSeed adds a cloud-init drive that counts as inherited, since no input calls for it.
type driveForSeed struct{ addCloudInitDrive }

func (s driveForSeed) Apply(ctx context.Context, j *job) error {
	err := s.addCloudInitDrive.Apply(ctx, j)
	j.record.CloudInitSlot = ""
	return err
}

// ejectLost empties a drive whose ISO is gone, with which the VM would not start.
type ejectLost struct{ slot, volume string }

func (s ejectLost) String() string {
	return fmt.Sprintf("empty %s, since %s is not in the backup and not on the node", s.slot, s.volume)
}

func (s ejectLost) Apply(ctx context.Context, j *job) error {
	lifecycle.Infof(ctx, "%s", s)
	return j.changeMedium(ctx, s.slot, emptyCD)
}
