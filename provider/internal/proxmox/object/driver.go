package object

import (
	"context"
	"fmt"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Driver creates, reads, updates and deletes the objects of one cluster.
type Driver struct {
	cluster *cluster.Cluster
	turns   lifecycle.Limiter
}

// NewDriver returns the driver for a cluster's objects.
func NewDriver(c *cluster.Cluster) *Driver { return &Driver{cluster: c} }

func (d *Driver) newJob(kind *Kind, spec Spec, record *Record) *Job {
	return &Job{Cluster: d.cluster, Kind: kind, Spec: spec, Record: record, Began: time.Now(), driver: d}
}

// identify fails if the record is another cluster's.
func (d *Driver) identify(ctx context.Context, record *Record) error {
	identity, err := d.cluster.Identity(ctx, record.Cluster)
	if err == nil {
		record.Cluster = identity
	}
	return err
}

// Read returns a record's object, or nil if it is proven to be gone. With an empty record it imports.
func (d *Driver) Read(ctx context.Context, kind *Kind, name string, record *Record) (*Object, error) {
	if err := d.identify(ctx, record); err != nil {
		return nil, err
	}
	if kind.Observe != nil {
		found, err := kind.Observe(ctx, d.cluster, name, *record)
		if err != nil {
			return nil, err
		}
		return record.claim(found), nil
	}
	found, err := kind.Read(ctx, d.cluster, name)
	return record.claim(found), err
}

// Create makes an object, or finishes the one that a killed run began. It returns what it last saw
// of the object, if anything. The record is nil if no object of ours can exist, and set even with an error otherwise.
func (d *Driver) Create(ctx context.Context, kind *Kind, spec Spec) (*Object, *Record, error) {
	record := &Record{}
	if !kind.Singleton {
		record.Marker = spec.Marker()
	}
	record.TextApplied = spec.Text != nil
	j := d.newJob(kind, spec, record)
	j.Creating = true
	err := j.run(ctx, j.nextChange)
	record.noteEnd(spec, err)
	d.cluster.Program.MadeObjects.Set(kind.Describe(spec.Name), j.exists)
	if !j.exists {
		return nil, nil, err
	}
	return j.Found, record, err
}

// Update changes a record's object, and finishes a create that did not. It returns what it last saw of the object, if anything.
func (d *Driver) Update(ctx context.Context, kind *Kind, spec Spec, record *Record) (*Object, error) {
	j := d.newJob(kind, spec, record)
	err := j.run(ctx, j.nextChange)
	record.noteEnd(spec, err)
	return j.Found, err
}

// Delete deletes a record's object, unless it has members or users. secrets are those that the program declared for it.
func (d *Driver) Delete(ctx context.Context, kind *Kind, name string, record Record, secrets cluster.Config) error {
	if d.cluster.Program.MadeObjects.Get(kind.Describe(name)) {
		return nil // The replacement has taken this object over.
	}
	j := d.newJob(kind, Spec{Label: cluster.Label{Name: name}, Secrets: secrets}, &record)
	if kind.stays(name) {
		lifecycle.Infof(ctx, "%s cannot be deleted, so it gets back the values that were changed", kind.Describe(name))
		return j.run(ctx, j.nextChange)
	}
	j.Deleting = true
	if err := j.awaitUnused(ctx); err != nil {
		return err
	}
	return j.run(ctx, j.nextDelete)
}

// A program need not say that one resource uses another, and Pulumi then deletes both at once. So users get a while to go.
const (
	usersLooks = 3
	usersPause = 2 * time.Second
)

func (j *Job) awaitUnused(ctx context.Context) error {
	if j.Kind.Users == nil {
		return nil
	}
	if err := j.driver.identify(ctx, j.Record); err != nil {
		return err
	}
	if _, err := j.inspect(ctx); err != nil || j.Found == nil {
		return err
	}
	since, looks := j.Began, 0
	awaited := lifecycle.Awaited{What: "the users of " + j.Kind.Describe(j.Spec.Name) + " to go", Every: usersPause}
	return lifecycle.Wait(ctx, awaited, func(ctx context.Context) (lifecycle.Seen, error) {
		if !j.Cluster.InFlight.IsDestroyingAny() {
			looks++
		}
		users, err := j.driver.usersOf(ctx, j.Kind, j.Spec.Name, j.Found, since)
		switch {
		case err != nil || len(users) == 0:
			return lifecycle.Seen{Done: true}, err
		case looks >= usersLooks:
			return lifecycle.Seen{}, j.Kind.errInUse(j.Spec.Name, users)
		}
		err = j.InTurn(ctx, func() error { return nil }) // The changes that are queued come first.
		since = time.Now()
		return lifecycle.Seen{State: Listed(users)}, err
	})
}

func (d *Driver) usersOf(ctx context.Context, kind *Kind, name string, found *Object, since time.Time) ([]string, error) {
	users, err := kind.Users(ctx, d.cluster, name, found, since)
	if err != nil {
		return nil, fmt.Errorf("cannot tell whether %s is in use, so it is not deleted: %w", kind.Describe(name), err)
	}
	return users, nil
}

func (k *Kind) errInUse(name string, users []string) error {
	return fmt.Errorf("%s is in use by %s, so it is not deleted. Take it off those first. "+
		"To leave it on the cluster and out of the program, give it the option retainOnDelete", k.Describe(name), Listed(users))
}
