// Package backup takes, reads, changes and deletes single backups, and lists them.
//
// A backup is known by its volume id, and needs its guest only while it is taken. Proxmox does not
// return that id, so until the create's last step the backup's notes are a marker, by which we find it.
package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Spec is what a program declares for a backup.
type Spec struct {
	// Label has the resource's URN and the notes. A backup has no name of ours.
	cluster.Label
	VMID              int
	Storage           string
	Mode, Compression string
	// Protected is nil if the protection is left as it is.
	Protected *bool
	// Replaces is the volume of the backup whose place this one takes, if that is known.
	Replaces string
}

// Record is what state remembers about a backup. It is stored as JSON. Its Marker is set until the create has ended.
type Record struct {
	Cluster string `json:"cluster,omitempty"`
	VMID    int    `json:"vmid"`
	Storage string `json:"storage"`
	// Node has the backup, or on a shared storage is the first to ask.
	Node string `json:"node,omitempty"`
	// Volume is empty until the backup has been seen.
	Volume   string `json:"volume,omitempty"`
	Imported bool   `json:"imported,omitempty"`
	cluster.LabelRecord
}

// Seen is a backup as it was read at one moment.
type Seen struct {
	cluster.Backup
	// Notes is empty while they are the marker.
	Notes  string
	marked bool
}

// Driver works on the backups of one cluster. It lives for one run.
type Driver struct {
	cluster *cluster.Cluster
	// everyBackup is the run's one search for what killed runs have left.
	everyBackup lifecycle.Shared[[]cluster.Backup]
}

// NewDriver returns the driver for a cluster's backups.
func NewDriver(c *cluster.Cluster) *Driver { return &Driver{cluster: c} }

// NoteKept says that the program has a finished backup. An unfinished resource that it has replaced must then spare it.
func (d *Driver) NoteKept(record Record) {
	if record.Marker == "" {
		d.cluster.Program.MadeObjects.Set(record.Volume, true)
	}
}

// PreviewCreate only warns of what stands in the way, since this run may yet change the guest or the storage.
// If the backup replaces another, that is an error. With a VMID of zero, the guest is not known yet.
func (d *Driver) PreviewCreate(ctx context.Context, spec Spec, replaces bool) error {
	j := d.newJob(&Record{VMID: spec.VMID, Storage: spec.Storage})
	j.preview = true
	err := d.cluster.AskAgainBeforeRefusing(func() error {
		if spec.VMID == 0 || d.cluster.Program.Previewed.VMIDs.Has(spec.VMID) {
			return d.checkStorageExists(ctx, spec.Storage)
		}
		if err := j.inspectToTake(ctx, spec); err != nil {
			return err
		}
		return j.plan(spec).Problems.Err()
	})
	if errors.As(err, new(input.Problems)) && !replaces {
		lifecycle.Warnf(ctx, "%v. Unless this run changes that first, the update will stop here", err)
		return nil
	}
	if err == nil && j.node != "" {
		plan := j.plan(spec)
		plan.Announce(ctx)
	} else if err == nil && interruption(spec.Mode) != "" {
		lifecycle.Warnf(ctx, "take a backup to %s%s", spec.Storage, interruption(spec.Mode))
	}
	return err
}

func (d *Driver) checkStorageExists(ctx context.Context, storage string) error {
	inv, err := d.cluster.Inventory(ctx)
	if err != nil {
		return err
	}
	var problems input.Problems
	_, err = nodesWith(inv, storage)
	problems.Check("storage", err)
	return problems.Err()
}

// Apply takes a backup if the record is empty, and otherwise changes the record's. exists is set if one of ours may exist, whatever the error.
func (d *Driver) Apply(ctx context.Context, spec Spec, record *Record) (_ *Seen, exists bool, err error) {
	j := d.newJob(record)
	j.exists = record.VMID != 0
	if !j.exists {
		*record = Record{VMID: spec.VMID, Storage: spec.Storage}
	}
	if record.Volume == "" {
		release, err := d.cluster.InFlight.TakeGuest(ctx, record.VMID)
		if err != nil {
			return nil, j.exists, err
		}
		defer release()
	}
	if record.Volume == "" || record.Marker != "" {
		spec.Unmanaged = false // Ignored notes still get their first value.
	}
	searched := false
	err = lifecycle.Converge(ctx, j, func(ctx context.Context) (plan, error) {
		if err := j.inspectToApply(ctx, spec); err != nil {
			return plan{}, err
		}
		// By now the task that a killed run had on this node has ended too.
		if j.found != nil && j.found.marked && !searched {
			d.nameLeftovers(ctx, spec, j.found.Backup, j.order(spec))
			searched = true
		}
		return j.plan(spec), nil
	})
	if err == nil {
		record.Marker = ""
		d.NoteKept(*record)
	}
	record.NoteEnd(spec.Label, err)
	return j.found, j.exists, err
}

// Read returns a record's backup, or nil if it is proven to be gone.
func (d *Driver) Read(ctx context.Context, record *Record) (*Seen, error) {
	j := d.newJob(record)
	err := j.inspect(ctx)
	return j.found, err
}

// Delete succeeds once it has confirmed that the record's backup is gone. It does not look at the guest.
func (d *Driver) Delete(ctx context.Context, record Record) error {
	if record.Marker != "" && d.cluster.Program.MadeObjects.Get(record.Volume) {
		lifecycle.Infof(ctx, "%s stays: it was unfinished, and its replacement has finished it", record.Volume)
		return nil
	}
	j := d.newJob(&record)
	return lifecycle.Converge(ctx, j, func(ctx context.Context) (plan, error) {
		if err := j.inspect(ctx); err != nil {
			return plan{}, fmt.Errorf("%w\nTo leave %s where it is, run `pulumi state delete` on the resource", err, cmp.Or(record.Volume, "the backup"))
		}
		return j.planDelete(), nil
	})
}
