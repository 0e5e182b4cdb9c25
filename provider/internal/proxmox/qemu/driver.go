// Package qemu plans and applies what is particular to virtual machines: their config, disks, cloud-init
// and migration. It also has the standalone Disk, whose volume belongs to a VM of its own, the holder.
package qemu

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/files"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// Driver creates, reads, updates and destroys VMs and Disks. It lives for one run.
type Driver struct {
	cluster *cluster.Cluster
	manager *guest.Manager
	store   *files.Store
	holders *holderClient

	agentCalls lifecycle.Limiter
}

// NewDriver returns the driver for a cluster's VMs.
func NewDriver(c *cluster.Cluster, manager *guest.Manager, store *files.Store) *Driver {
	driver := &Driver{cluster: c, manager: manager, store: store}
	driver.holders = &holderClient{cluster: c, driver: driver}
	return driver
}

// job is one operation on one VM. Steps run on it.
type job struct {
	cluster *cluster.Cluster
	driver  *Driver
	store   *files.Store
	// common does the work that is the same for every kind of guest. It shares the plan input's state.
	common *guest.Job
	planInput

	// cloning is how a new VM is cloned.
	cloning *cloneVM
	// restoring is how it is restored.
	restoring *restoreVM
	// awaitedAddresses holds the addresses that the guest gave while we waited for it.
	awaitedAddresses lifecycle.Addresses
}

// planInput is all that a VM's plan is made from.
type planInput struct {
	*guest.State
	// spec and record are the state's, with what only a VM has.
	spec   *Spec
	record *Record
	// holders has the holder of each Disk that is not simply in its place, by the Disk's id.
	holders  map[string]*holder
	mobility mobility
	// freeVolumes lists the existing volumes that this operation has seen no other VM use.
	freeVolumes []string
	// bootOrderFound is the VM's boot key from before our writes, since the server edits that when a device comes or goes.
	bootOrderFound string
	// existingFound has the existing volumes from before our writes, by slot. returnable lists those that may be attached again.
	existingFound map[string]string
	returnable    []string
	// theirPending lists the keys that were pending before our writes, and not by a change that we know as ours.
	theirPending []string
	rebuild      rebuildProgress
	// lostMedia lists the CD drives of a restored VM whose ISO is gone.
	lostMedia []string
	cloudInitProgress
}

// cloudInitProgress is what this operation has done about cloud-init, as far as the server cannot tell.
type cloudInitProgress struct {
	// staleImage is set while the cloud-init drive lags behind our edits.
	staleImage bool
	// seedSeen is set once the VM's own seed is known to be on its node, and seedsSwept while no earlier one is left.
	seedSeen, seedsSwept bool
	// leftSeed is the standalone seed that we ejected for a migration.
	leftSeed string
	// dhcpRefused is set if the token may not give a new VM's NICs their default addresses.
	dhcpRefused bool
	// seedWarnings holds what has been said about the seed, since each node that is tried finds the same.
	seedWarnings []string
}

func (driver *Driver) newJob(spec *Spec, record Record) *job {
	driver.cluster.Program.InState.Add(record.VMID)
	return driver.jobOn(spec, record)
}

// jobOn is newJob for a VM that need not be in Pulumi's state.
func (driver *Driver) jobOn(spec *Spec, record Record) *job {
	j := &job{cluster: driver.cluster, driver: driver, store: driver.store, planInput: newPlanInput(spec, record)}
	j.common = driver.manager.NewJob(j.State, vmTracker{j})
	return j
}

// newPlanInput begins an operation on a copy of the record.
func newPlanInput(spec *Spec, record Record) planInput {
	own := record.editable()
	return planInput{State: guest.NewState(&spec.Spec, &own.Record), spec: spec, record: own}
}

// Common implements [guest.Operation].
func (j *job) Common() *guest.Job { return j.common }

// commonStep lets a VM's plan have a step that is the same for every kind of guest.
func commonStep(step lifecycle.Step[*guest.Job]) lifecycle.Step[*job] {
	return guest.Lift[*job](step)
}

// inspectSurroundings reads what the plan needs besides the VM's config.
func (j *job) inspectSurroundings(ctx context.Context) error {
	if err := j.common.InspectCluster(ctx); err != nil {
		return err
	}
	j.trackRebuild() // It may have needed the inventory.
	if err := j.common.ReadKeptSizes(ctx); err != nil {
		return err
	}
	if err := j.readLostMedia(ctx, time.Time{}); err != nil {
		return err
	}
	if err := j.readMobility(ctx); err != nil {
		return err
	}
	if err := j.readHolders(ctx); err != nil {
		return err
	}
	if err := j.common.Memberships.Read(ctx); err != nil {
		return err
	}
	if j.spec.Firewall != nil {
		j.common.Memberships.WarnOfIdleFirewall(ctx, declaredConfig(j.Guest.Effective(), j.spec, j.record, nil))
	}
	return nil
}

// vmTracker keeps the part of a record that only a VM has.
type vmTracker struct{ job *job }

// BeforeNewUUID keeps the UUID that the VM's seeds are named for.
func (t vmTracker) BeforeNewUUID() {
	if record := t.job.record; len(record.SeedPlaces) > 0 {
		record.SeedUUID = new(record.seedUUID())
	}
}

func (t vmTracker) FindMoveSources(ctx context.Context) error { return t.job.findMoveSources(ctx) }

func (t vmTracker) Track() {
	t.job.trackDisks()
	t.job.trackExistingVolumes()
	t.job.trackSeed()
	t.job.trackRebuild()
}

func (t vmTracker) FileNames() (names []string) {
	record := t.job.record
	for _, place := range record.SeedPlaces {
		node, storage, _ := strings.Cut(place, "/")
		names = append(names, fmt.Sprintf("its seed %s on %s", cluster.FileVolume(storage, cluster.ContentISO, record.seedName()+"*"), node))
	}
	return names
}

// trackDisks notes the declared Disks that are in their slots, also if a killed run attached them.
func (s *planInput) trackDisks() {
	volumes := s.Guest.Volumes()
	for slot, device := range s.spec.Devices {
		if device.DiskID != "" && s.Guest.OwnerOf(volumes[slot]) == holderVMID(device.DiskID) && s.record.Disks[slot] == "" {
			s.record.Disks[slot] = device.DiskID
		}
	}
}
