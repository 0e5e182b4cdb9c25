package qemu

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// DiskSpec is what a program declares for a standalone Disk. What is empty is not managed.
type DiskSpec struct {
	Owner, Name            string
	Storage, Format, Image string
	Size                   input.Size
	// Node is where the Disk is first placed.
	Node string
	// MayRestart allows the restart that ends the move of a Disk whose VM runs.
	MayRestart bool
	Unknown    input.Paths
	// Replaces is set if an option of the program has the Disk take the place of another.
	Replaces *Replacement
}

// DiskOutcome is a Disk as an operation left it. ID is empty if there is none.
type DiskOutcome struct {
	ID                            string
	Volume, Node, Storage, Format string
	Size                          input.Size
	// Record is that of the holder.
	Record Record
}

// holderSpec declares a Disk's holder, so that it is made, resumed and destroyed like any other VM.
func (d DiskSpec) holderSpec(token string) *Spec {
	const slot = "scsi0"
	spec := &Spec{Spec: guest.Spec{
		Owner: d.Owner, DefaultName: holderNamePrefix + d.Name, Node: d.Node, Policy: lifecycle.Policy{Power: lifecycle.Stopped},
		Devices: map[string]guest.Device{slot: {Path: "disk", Image: d.Image}}, Holder: true,
	}}
	if len(d.Unknown) > 0 {
		spec.Unmanaged = input.Paths{"disk"}
	}
	size := ""
	if d.Size > 0 {
		size = d.Size.String()
	}
	for _, s := range []cluster.Setting{
		{Path: "storage", Location: cluster.Location{Key: slot, Option: cluster.OptionStorage}, Value: d.Storage},
		{Path: "format", Location: cluster.Location{Key: slot, Option: cluster.OptionFormat}, Value: d.Format},
		{Path: "size", Location: cluster.Location{Key: slot, Option: cluster.OptionSize}, Value: size},
		// Backing the holder up would open the volume beside the VM that uses it, whose own backup has it.
		{Path: "backup", Location: cluster.Location{Key: slot, Option: "backup"}, Value: "0", Default: "1"},
		{Path: "memory", Location: cluster.Location{Key: "memory"}, Value: holderMemory},
		{Path: "protection", Location: cluster.Location{Key: "protection"}, Value: "1"},
		{Path: "note", Location: cluster.Location{Key: "description"}, Value: note{Version: noteVersion, Token: token, Slot: slot}.String()},
	} {
		if s.Value != "" {
			spec.Settings = append(spec.Settings, s)
		}
	}
	return spec
}

// PreviewCreateDisk checks a new Disk against the cluster. It writes nothing.
func (driver *Driver) PreviewCreateDisk(ctx context.Context, d DiskSpec) error {
	return driver.PreviewCreate(ctx, d.holderSpec(""), d.Replaces)
}

// CreateDisk makes a Disk and its holder.
func (driver *Driver) CreateDisk(ctx context.Context, d DiskSpec) (DiskOutcome, error) {
	token := lifecycle.Hash(rand.Text())[:8]
	outcome, err := driver.Create(ctx, d.holderSpec(token))
	if err != nil && outcome.Guest == nil && outcome.Record.VMID != 0 {
		// The id holds the VMID for good, so state must not get one that the request never took.
		cleanup, cancel := lifecycle.Cleanup(ctx)
		defer cancel()
		if driver.neverMade(cleanup, outcome.Record) {
			return DiskOutcome{}, err
		}
	}
	disk := madeDisk(outcome, token)
	if outcome.Allocated {
		driver.holders.made.Add(disk.ID)
	}
	return disk, err
}

// neverMade reports that a create whose answer did not come has had time to claim its VMID, and has not.
func (driver *Driver) neverMade(ctx context.Context, record Record) bool {
	j := driver.newJob(&Spec{}, record)
	err := lifecycle.Wait(ctx, lifecycle.Awaited{What: "the holder to appear", Timeout: time.Second, Every: 250 * time.Millisecond},
		func(ctx context.Context) (lifecycle.Seen, error) {
			_, err := j.common.Find(ctx)
			return lifecycle.Seen{Done: !errors.Is(err, cluster.ErrGone)}, nil
		})
	return lifecycle.TimedOut(err)
}

func madeDisk(outcome Outcome, token string) DiskOutcome {
	if outcome.Record.VMID == 0 {
		return DiskOutcome{}
	}
	disk := DiskOutcome{ID: fmt.Sprintf("%d-%s", outcome.Record.VMID, token), Record: outcome.Record}
	if vm := outcome.Guest; vm != nil && vm.Live.Has("scsi0") {
		disk.describe(vm.Live.Volume("scsi0"), vm.Node, vm.Live.Size("scsi0"))
	}
	// Nothing of a holder is ever reset.
	disk.Record.Applied, disk.Record.Baseline = nil, nil
	return disk
}

func (d *DiskOutcome) describe(volume, node string, size input.Size) {
	d.Volume, d.Node, d.Size = volume, node, size
	d.Storage, d.Format = cluster.StorageOf(volume), cluster.FormatOf(volume)
}

// ReadDisk refreshes a Disk.
func (driver *Driver) ReadDisk(ctx context.Context, id string, record Record) (DiskOutcome, error) {
	if record.Creating {
		outcome, err := driver.Refresh(ctx, &Spec{Spec: guest.Spec{Holder: true}}, record)
		return madeDisk(outcome, tokenOf(id)), err
	}
	j := driver.newDiskJob(id, DiskSpec{}, record)
	switch err := j.inspect(ctx, false); {
	case errors.Is(err, cluster.ErrGone):
		return DiskOutcome{}, nil
	case errors.Is(err, errHalfDeleted):
		// The Disk stays in state, so that the next delete removes the holder.
		lifecycle.Warnf(ctx, "%v", err)
	case errors.Is(err, errNoVolume) && j.claimedBy != nil:
		// A move by hand may have deleted it. The VM has the data then, and its update can give that back.
		lifecycle.Warnf(ctx, "%v", err)
	case err != nil:
		return DiskOutcome{}, err
	}
	left := len(j.record.ToFree)+len(j.record.Left) > 0
	j.record.Unfinished = j.record.Unfinished || left || !j.holder.Live.IsOn("protection")
	return j.outcome(), nil
}

func tokenOf(id string) string { return id[strings.LastIndex(id, "-")+1:] }

// ImportDisk finds a Disk by its id, its volume or its holder's VMID.
func (driver *Driver) ImportDisk(ctx context.Context, id string) (DiskOutcome, error) {
	id = input.Trim(id)
	vmid, err := cluster.OwnerOf(id), error(nil)
	if CheckDiskID(id) == nil {
		vmid = holderVMID(id)
	} else if vmid == 0 {
		vmid, err = guest.ParseImportID(cluster.QEMU, id)
		if err != nil {
			return DiskOutcome{}, fmt.Errorf("%q does not name a Disk. Write its id (105-1a2b3c4d), its volume or its holder's VMID", id)
		}
	}
	identity, err := driver.cluster.Identity(ctx, "")
	if err != nil {
		return DiskOutcome{}, err
	}
	vm, err := driver.cluster.VMs.Locate(ctx, "", vmid)
	if errors.Is(err, cluster.ErrGone) && cluster.OwnerOf(id) == 0 {
		return DiskOutcome{}, nil
	}
	if errors.Is(err, cluster.ErrGone) || (err == nil && !vm.IsHolder()) {
		return DiskOutcome{}, fmt.Errorf("%s is not a standalone Disk, since no holder VM owns it. Import a VM's own disks with that VM; "+
			"to make a Disk of this one, create a Disk with image: VOLUME, which copies it", id)
	}
	if err != nil {
		return DiskOutcome{}, err
	}
	record := Record{Record: guest.Record{Imported: true}}.editable()
	record.Identify(identity, vm)
	disk, err := driver.ReadDisk(ctx, id, *record)
	otherID := CheckDiskID(id) == nil && disk.ID != id
	otherVolume := cluster.OwnerOf(id) != 0 && !cluster.SameVolume(id, disk.Volume)
	if err == nil && (otherID || otherVolume) {
		return DiskOutcome{}, nil
	}
	return disk, err
}

// PreviewUpdateDisk checks an update and announces its plan. It writes nothing.
func (driver *Driver) PreviewUpdateDisk(ctx context.Context, id string, d DiskSpec, record Record) error {
	if record.Creating {
		lifecycle.Infof(ctx, "finish creating the Disk")
		driver.cluster.Program.Previewed.FinishedDisks.Add(id)
		return nil
	}
	j := driver.newDiskJob(id, d, record)
	plan, err := j.next(ctx, func(ctx context.Context) error { return j.inspect(ctx, true) })
	err = cmp.Or(err, plan.Problems.Err())
	if err == nil {
		plan.Announce(ctx)
	}
	if j.user != nil && len(plan.Steps) > 0 {
		driver.cluster.Program.Previewed.DiskChanges.Add(j.user.VMID)
		if d.Storage != "" {
			driver.cluster.Program.Previewed.DiskStorages.Set(id, d.Storage)
		}
		if j.holder.note.Loan != nil && (j.holder.owesStart(j.user) || j.user.RestartTag != "") {
			driver.cluster.Program.Previewed.Starts.Add(j.user.VMID)
		}
	}
	return err
}

// UpdateDisk moves and grows a Disk, attached or not. If the outcome has an ID, it is true whatever the error.
func (driver *Driver) UpdateDisk(ctx context.Context, id string, d DiskSpec, record Record) (DiskOutcome, error) {
	if record.Creating {
		spec := d.holderSpec(tokenOf(id))
		spec.VMID = record.VMID // The id has it.
		outcome, err := driver.Update(ctx, spec, record)
		if taken, _ := errors.AsType[input.Problems](err); len(taken) > 0 && taken[0].Path == "vmId" {
			err = fmt.Errorf("the Disk was never made, and VMID %d, which its id holds, is no longer free. "+
				"Run `pulumi up --refresh` to create it anew", record.VMID)
		}
		return madeDisk(outcome, tokenOf(id)), err
	}
	j := driver.newDiskJob(id, d, record)
	err := lifecycle.Converge(ctx, j, func(ctx context.Context) (diskPlan, error) { return j.next(ctx, j.inspectInTurn) })
	j.endTurn()
	j.record.Unfinished = err != nil
	if err != nil {
		cleanup, cancel := lifecycle.Cleanup(ctx)
		defer cancel()
		if j.inspect(cleanup, false) != nil {
			return DiskOutcome{}, driver.manager.GoneRemedy(record.VMID, err)
		}
	}
	return j.outcome(), err
}

// DeleteDisk destroys a Disk, unless a VM uses it.
func (driver *Driver) DeleteDisk(ctx context.Context, id string, record Record, leaving guest.Leaving) error {
	if driver.manager.WentToReplacement(ctx, &record.Record) {
		return nil
	}
	j, begun := driver.newDiskJob(id, DiskSpec{}, record), time.Now()
	err := lifecycle.Converge(ctx, j, func(ctx context.Context) (diskPlan, error) { return j.nextToDelete(ctx, begun) })
	if err != nil {
		return err
	}
	return driver.Destroy(ctx, &Spec{Spec: guest.Spec{Holder: true, Leaving: &leaving}}, *j.record)
}
