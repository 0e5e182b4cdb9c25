package object

import (
	"context"
	"fmt"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// Replaced is the object whose place a create takes.
type Replaced struct {
	Name string
	// Rehearsal is set in a dry run that must leave no trace in the run.
	Rehearsal bool
}

// PreviewCreate only warns of a name that is taken, since this run may yet free it. For a replacement that is an error.
func (d *Driver) PreviewCreate(ctx context.Context, kind *Kind, spec Spec, replaced Replaced) error {
	if err := d.checkReplaced(ctx, kind, spec, replaced); err != nil {
		return err
	}
	found, err := kind.Read(ctx, d.cluster, spec.Name)
	if err != nil {
		return err
	}
	isTaken := found != nil && found.Marker != spec.Marker() && replaced.Name != spec.Name && !kind.Singleton
	if isTaken && replaced.Name != "" {
		return kind.errTaken(spec.Name)
	}
	if !kind.Singleton {
		found = nil
	}
	change := changeOf(kind, spec, Record{}, found)
	change.Creating = true
	if !replaced.Rehearsal {
		defer d.expect(kind, change)
	}
	if isTaken {
		lifecycle.Warnf(ctx, "%v. Unless this run deletes it first, the update will stop here", kind.errTaken(spec.Name))
		return nil
	}
	return d.preview(ctx, kind, change, found)
}

// checkReplaced fails if the object that is to be replaced may not be deleted. Its users have time to move only if the name changes.
func (d *Driver) checkReplaced(ctx context.Context, kind *Kind, spec Spec, replaced Replaced) error {
	if replaced.Name == "" || (kind.Users == nil && kind.CheckDelete == nil) {
		return nil
	}
	found, err := kind.Read(ctx, d.cluster, replaced.Name)
	if found == nil {
		return err
	}
	if replaced.Name == spec.Name && kind.stays(spec.Name) {
		return fmt.Errorf("%s cannot be deleted, and so not replaced. Take the change back", kind.Describe(spec.Name))
	}
	if replaced.Name == spec.Name && kind.Users != nil {
		users, err := d.usersOf(ctx, kind, spec.Name, found, time.Now())
		if err != nil {
			return err
		}
		if len(users) > 0 {
			return fmt.Errorf("this change replaces %s, which is in use by %s. Take the change back, or make a second one and move them to that",
				kind.Describe(spec.Name), Listed(users))
		}
	}
	if kind.CheckDelete == nil {
		return nil
	}
	return kind.CheckDelete(ctx, d.cluster, Deletion{
		Name: replaced.Name, Found: found, Secrets: spec.Secrets,
		Replacing: true, Successor: spec.Name, SuccessorConfig: changeOf(kind, spec, Record{}, nil).After,
	})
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
	change := changeOf(kind, spec, record, found)
	defer d.expect(kind, change)
	return d.preview(ctx, kind, change, found)
}

// preview checks a change, and says what it does to the parts of an object that exists.
func (d *Driver) preview(ctx context.Context, kind *Kind, change Change, found *Object) error {
	change.Preview = true
	if kind.Check != nil {
		if err := kind.Check(ctx, d.cluster, change); err != nil {
			return err
		}
	}
	if found != nil && kind.Plan != nil {
		var parts Plan
		kind.Plan(&parts, change)
		parts.Announce(ctx)
	}
	return nil
}

func (d *Driver) expect(kind *Kind, change Change) {
	d.cluster.Program.Previewed.Objects.Set(kind.Describe(change.Name), change.After)
	if kind.Expect != nil {
		kind.Expect(&d.cluster.Program, change)
		d.cluster.Invalidate()
	}
}
