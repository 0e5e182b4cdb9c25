package object

import (
	"context"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Driver creates, reads, updates and deletes the objects of one cluster.
type Driver struct{ cluster *cluster.Cluster }

// NewDriver returns the driver for a cluster's objects.
func NewDriver(c *cluster.Cluster) *Driver { return &Driver{cluster: c} }

// job is what the steps of one operation work with.
type job struct {
	cluster *cluster.Cluster
	spec    Spec
	record  *Record
	// exists is set once an object of ours may exist, and deleted once the server has accepted its delete.
	exists, deleted bool
	// checked is set once the kind's check has passed.
	checked bool
}

// Read returns a record's object, or nil if it is proven to be gone. With an empty record it imports.
func (d *Driver) Read(ctx context.Context, kind *Kind, name string, record *Record) (*Object, error) {
	identity, err := d.cluster.Identity(ctx, record.Cluster)
	if err != nil {
		return nil, err
	}
	record.Cluster = identity
	found, err := kind.Read(ctx, d.cluster, name)
	if found == nil || (record.Marker != "" && found.Marker != record.Marker) {
		return nil, err
	}
	record.Marker = ""
	record.Unfinished = record.Unfinished || found.Marker != ""
	return found, nil
}

// PreviewCreate only warns of a name that is taken, since this run may yet free it.
// If the object replaces the one named replaced, that is an error.
func (d *Driver) PreviewCreate(ctx context.Context, kind *Kind, spec Spec, replaced string) error {
	found, err := kind.Read(ctx, d.cluster, spec.Name)
	if err != nil {
		return err
	}
	if found == nil || found.Marker == spec.Marker() || replaced == spec.Name {
		return d.check(ctx, kind, spec, Record{}, nil, true)
	}
	if replaced != "" {
		return kind.errTaken(spec.Name)
	}
	lifecycle.Warnf(ctx, "%v. Unless this run deletes it first, the update will stop here", kind.errTaken(spec.Name))
	return nil
}

// PreviewUpdate has the kind check an update. For a kind without a check it sends nothing.
func (d *Driver) PreviewUpdate(ctx context.Context, kind *Kind, spec Spec, record Record) error {
	if kind.Check == nil {
		return nil
	}
	found, err := d.Read(ctx, kind, spec.Name, &record)
	if err != nil {
		return err
	}
	if _, err := planApply(kind, spec, record, found); err != nil {
		return err
	}
	return d.check(ctx, kind, spec, record, found, true)
}

func (d *Driver) check(ctx context.Context, kind *Kind, spec Spec, record Record, found *Object, preview bool) error {
	if kind.Check == nil {
		return nil
	}
	change := Change{Spec: spec, After: wanted(kind, spec, record, found), Preview: preview}
	if found != nil {
		change.Before = collections.CopyMap(found.Config)
	}
	return kind.Check(ctx, d.cluster, change)
}

// Create makes an object, or finishes the one that a killed run began. It returns what it last saw
// of the object, if anything. The record is nil if no object of ours can exist, and set even with an error otherwise.
func (d *Driver) Create(ctx context.Context, kind *Kind, spec Spec) (*Object, *Record, error) {
	record := &Record{}
	record.Marker = spec.Marker()
	record.TextApplied = spec.Text != nil
	record.noteApplied(spec.Settings)
	j := &job{cluster: d.cluster, spec: spec, record: record}
	found, err := d.converge(ctx, kind, j)
	d.cluster.Program.MadeObjects.Set(kind.describe(spec.Name), j.exists)
	if !j.exists {
		return nil, nil, err
	}
	return found, record, err
}

// Update changes a record's object, and finishes a create that did not. It returns what it last saw of the object, if anything.
func (d *Driver) Update(ctx context.Context, kind *Kind, spec Spec, record *Record) (*Object, error) {
	return d.converge(ctx, kind, &job{cluster: d.cluster, spec: spec, record: record})
}

func (d *Driver) converge(ctx context.Context, kind *Kind, j *job) (found *Object, err error) {
	err = lifecycle.Converge(ctx, j, func(ctx context.Context) (p plan, err error) {
		found, err = d.Read(ctx, kind, j.spec.Name, j.record)
		if err != nil {
			return p, err
		}
		j.exists = j.exists || found != nil
		if found != nil && found.Marker != "" {
			j.spec.Unmanaged = false // An ignored text still gets its first value.
		}
		p, err = planApply(kind, j.spec, *j.record, found)
		if len(p.Steps) > 0 && !j.checked {
			err = d.check(ctx, kind, j.spec, *j.record, found, false)
			j.checked = err == nil
		}
		return p, err
	})
	j.record.noteEnd(j.spec, err)
	return found, err
}

// Delete deletes a record's object, unless it has members.
func (d *Driver) Delete(ctx context.Context, kind *Kind, name string, record Record) error {
	if d.cluster.Program.MadeObjects.Get(kind.describe(name)) {
		return nil // The replacement has taken this object over.
	}
	j := &job{cluster: d.cluster}
	return lifecycle.Converge(ctx, j, func(ctx context.Context) (plan, error) {
		found, err := d.Read(ctx, kind, name, &record)
		if j.deleted && api.IsForbidden(err) {
			return plan{}, nil // Our permissions on the object went with it.
		}
		if err != nil {
			return plan{}, err
		}
		if found != nil && kind.Children != nil {
			children, err := kind.Children(ctx, d.cluster, name)
			if err != nil {
				return plan{}, err
			}
			found.Members = append(found.Members, children...)
		}
		return planDelete(kind, name, found)
	})
}
