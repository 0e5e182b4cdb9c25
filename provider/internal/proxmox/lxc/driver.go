// Package lxc plans and applies what is particular to containers: how they are made, their config, mount points and migration.
package lxc

import (
	"context"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// Driver creates, reads, updates and destroys containers. It lives for one run.
type Driver struct {
	cluster *cluster.Cluster
	manager *guest.Manager
	// clones lets each container have one clone at a time, since a clone locks its source.
	clones lifecycle.Limiter
}

// NewDriver returns the driver for a cluster's containers.
func NewDriver(c *cluster.Cluster, manager *guest.Manager) *Driver {
	return &Driver{cluster: c, manager: manager}
}

// Spec is what a program declares for a container. What it leaves out is not managed.
type Spec struct {
	guest.Spec
	// Image is the volume of the template archive. It and the rest are read at creation only.
	Image, Password    string
	SSHKeys            []string
	IgnoreUnpackErrors bool
}

// Record is what we remember about a container between runs. It is stored as JSON in the resource's state, as a secret.
type Record struct {
	guest.Record
	// Unpacking is set until a container that is made from an image is known to be whole.
	Unpacking bool `json:"unpacking,omitempty"`
}

// Outcome is a container as an operation left it.
type Outcome struct {
	guest.Outcome
	Record Record
}

// job is one operation on one container. Steps run on it.
type job struct {
	cluster *cluster.Cluster
	driver  *Driver
	// common does the work that is the same for every kind of guest. It shares the plan input's state.
	common *guest.Job
	planInput
	// origin is how a new container is made. It is nil while that cannot be read.
	origin origin
	// awaitedAddresses holds the addresses that the container had while we waited for it.
	awaitedAddresses lifecycle.Addresses
}

// planInput is all that a container's plan is made from.
type planInput struct {
	*guest.State
	// spec and record are the state's, with what only a container has.
	spec   *Spec
	record *Record
}

// Common implements [guest.Operation].
func (j *job) Common() *guest.Job { return j.common }

func (d *Driver) newJob(spec *Spec, record Record) *job {
	d.cluster.Program.InState.Add(record.VMID)
	return d.jobOn(spec, record)
}

// jobOn is newJob for a container that need not be in Pulumi's state. The job writes to a copy of the record.
func (d *Driver) jobOn(spec *Spec, record Record) *job {
	record.Record = record.Clone()
	j := &job{cluster: d.cluster, driver: d, planInput: planInput{State: guest.NewState(&spec.Spec, &record.Record), spec: spec, record: &record}}
	j.common = d.manager.NewJob(j.State, guest.NoTracker{})
	return j
}

// inspectSurroundings reads what the plan needs besides the container's config.
func (j *job) inspectSurroundings(ctx context.Context) error {
	if err := j.common.InspectCluster(ctx); err != nil {
		return err
	}
	if err := j.common.ReadKeptSizes(ctx); err != nil {
		return err
	}
	if err := j.common.Memberships.Read(ctx); err != nil {
		return err
	}
	if j.spec.Firewall != nil {
		j.common.Memberships.WarnOfIdleFirewall(ctx, j.declare(j.Guest.Effective(), nil))
	}
	return nil
}

func (s *planInput) outcome(reported lifecycle.Addresses) Outcome {
	outcome := Outcome{Outcome: s.Outcome(reported), Record: *s.record}
	if s.Guest != nil {
		outcome.Static = staticAddresses(s.Guest.Effective())
	}
	return outcome
}

// Destroy removes a container from any state, and succeeds only after confirming that it and its volumes are gone.
func (d *Driver) Destroy(ctx context.Context, spec *Spec, record Record) error {
	return d.newJob(spec, record).common.Destroy(ctx, guest.NoExtras{})
}
