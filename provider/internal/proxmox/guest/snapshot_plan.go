package guest

import (
	"context"
	"net/http"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// snapshotInput is all that the plan for a snapshot is made from.
type snapshotInput struct {
	name   string
	record *SnapshotRecord
	guest  *cluster.Guest
	// found is ours, and namesake is somebody else's with our name.
	found, namesake *Snapshot
	// disksAllow is set if every disk can have snapshots. It is asked only for one that is yet to be taken.
	disksAllow bool
}

type snapshotPlan = lifecycle.Plan[*snapshotJob]

// plan takes the snapshot, or gives it the declared description.
func (in *snapshotInput) plan(spec SnapshotSpec) (plan snapshotPlan) {
	s := in.found
	if s == nil {
		plan.Problems = in.checkNew(spec)
		plan.Add(snapshotStep("take the snapshot "+in.name, func(ctx context.Context, j *snapshotJob) error { return j.take(ctx, spec.Memory) }))
		return in.afterLock(plan)
	}
	switch description := spec.Wanted(s.Description, in.record.LabelRecord); {
	case s.broken && in.record.Marker != "":
		plan.Add(in.deletion("name"))
	case s.marker != "" || s.Description != description:
		plan.Add(snapshotStep("set the description of snapshot "+in.name, func(ctx context.Context, j *snapshotJob) error {
			j.record.TextApplied = j.record.TextApplied || spec.Text != nil
			return j.cluster.API.Send(ctx, http.MethodPut, j.path()+"/config", api.Params{"description": description}, nil)
		}))
	}
	return in.afterLock(plan)
}

// planDelete deletes the snapshot if it is ours.
func (in *snapshotInput) planDelete() (plan snapshotPlan) {
	if in.found == nil {
		return plan
	}
	if in.guest.Lock() == "suspended" {
		plan.Problems.Addf("", "%s is hibernated, and Proxmox lets nothing change it. Resume it, then run the command again", in.guest)
	}
	plan.Add(in.deletion(lifecycle.AskedByDelete))
	return in.afterLock(plan)
}

// checkNew finds what keeps the snapshot from being taken.
func (in *snapshotInput) checkNew(spec SnapshotSpec) input.Problems {
	problems := in.checkGuest(spec)
	if len(problems) > 0 || in.disksAllow {
		return problems
	}
	var disks []string
	for _, slot := range in.guest.Live.Keys(in.guest.Live.IsDisk) {
		disks = append(disks, slot+" is "+in.guest.Live.Volume(slot))
	}
	remedy := "Use qcow2 on a file storage or on LVM with snapshot-as-volume-chain, or use lvmthin, ZFS or Ceph"
	if in.guest.Kind.IsContainer {
		remedy = "Use lvmthin, ZFS, btrfs or Ceph for all of them, and no hostPath"
	}
	problems.Addf("vmId", "not every disk of %s can have snapshots (%s). %s", in.guest, strings.Join(disks, ", "), remedy)
	return problems
}

// checkGuest is the part of checkNew that does not depend on the disks.
func (in *snapshotInput) checkGuest(spec SnapshotSpec) (problems input.Problems) {
	switch guest := in.guest; {
	case in.namesake != nil:
		problems.Addf("name", "%s already has a snapshot %s, which is left alone. Use another name, or adopt it: "+
			"`pulumi import virt:proxmox:Snapshot NAME %d/%s`. %s", guest, in.name, guest.VMID, in.name, cluster.TwinHint)
	case guest.IsTemplate():
		problems.Addf("vmId", "%s is a template, which can have no snapshots. Take one of a clone", guest)
	case guest.Kind.IsContainer && spec.Memory:
		problems.Addf("includeMemory", "%s is a container, whose snapshots hold no memory. Drop includeMemory", guest)
	case guest.Kind.IsContainer && in.name == cluster.BackupTask:
		problems.Addf("name", "Proxmox keeps that name for the backups of a container. Use another")
	case guest.IsHolder():
		problems.Addf("vmId", "%s only holds a standalone Disk. Take a snapshot of the VM that uses it", guest)
	case guest.Lock() == "suspended":
		problems.Addf("vmId", "%s is hibernated, and Proxmox lets nothing change it. Resume it first", guest)
	}
	return problems
}

func (in *snapshotInput) deletion(askedBy string) lifecycle.Step[*snapshotJob] {
	// The digest covers the snapshots, so it also shows that this is still the one that we saw.
	d := cluster.Destruction{Loss: lifecycle.Loss{What: "delete the snapshot " + in.name, AskedBy: askedBy}, Guest: in.guest, NoDigest: true}
	return snapshotStep(d.What, func(ctx context.Context, j *snapshotJob) error { return j.delete(ctx, d) })
}

// afterLock makes a plan wait for a backup, a migration or another snapshot.
func (in *snapshotInput) afterLock(plan snapshotPlan) snapshotPlan {
	if len(plan.Steps) > 0 && in.guest.IsBusy() {
		wait := func(ctx context.Context, j *snapshotJob) error { return j.awaitLock(ctx) }
		plan.AddFirst(lifecycle.Action[*snapshotJob]{What: AwaitLock{in.guest.Lock()}.String(), Do: wait, OnlyWaits: true})
	}
	return plan
}

// snapshotStep makes a step that is tried again if the guest has just migrated.
func snapshotStep(what string, do func(context.Context, *snapshotJob) error) lifecycle.Step[*snapshotJob] {
	return lifecycle.Action[*snapshotJob]{What: what, Do: func(ctx context.Context, j *snapshotJob) error {
		return api.BusyIfMigrated(do(ctx, j))
	}}
}
