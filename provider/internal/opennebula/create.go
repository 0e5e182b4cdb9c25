package opennebula

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// Create allocates a VM on hold, or resumes the one that a killed run left, and converges it. With preview it only
// checks and announces. replacement is nil unless the VM is known to be one. The outcome is nil if no VM is ours.
func (c *Cloud) Create(ctx context.Context, spec Spec, replacement *Replacement[Outcome], preview bool) (*Outcome, error) {
	o, err := c.newOperation(ctx, spec, Outcome{Record: Record{Unstarted: true, Unready: true, Devices: spec.devicePaths()}}, preview)
	if err != nil {
		return nil, err
	}
	o.claim, o.replacement = newClaim(), replacement
	for address, s := range spec.Settings {
		if !s.AtCreation {
			o.record.Applied[address] = s.Paths
		}
	}
	if preview {
		return nil, o.previewCreate(ctx)
	}
	err = o.obtainVM(ctx)
	if err != nil && o.id == none {
		if o.allocations == 0 {
			return nil, err
		}
		// The request may have arrived all the same.
		cleanup, cancel := lifecycle.Cleanup(ctx)
		defer cancel()
		ctx = cleanup
		found, inspectErr := o.findAllocated(ctx)
		if found.element == nil {
			return nil, mayExist("VM", err, inspectErr)
		}
		o.id, o.vm = found.id(), found
	}
	if err == nil {
		err = o.converge(ctx)
	}
	if err == nil && o.allocations > 1 {
		err = o.removeDuplicate(ctx)
	}
	outcome := o.finish(ctx, Outcome{}, err)
	if outcome != nil {
		c.announced.madeVMs.Store(outcome.ID, true)
	}
	return outcome, err
}

// mayExist adds to the failure of a create that its object may have been made, if the look for that failed too.
func mayExist(noun string, err, inspectErr error) error {
	if inspectErr == nil {
		return err
	}
	return fmt.Errorf("%w. The %s may exist all the same. Run `pulumi up` before destroying the stack, since `pulumi destroy` does not know it", err, noun)
}

func (o *operation) previewCreate(ctx context.Context) error {
	p, err := o.planWithCurrentListings(ctx, o.planAllocation)
	if err != nil {
		return err
	}
	if err := p.Problems.Err(); err != nil {
		return err
	}
	for _, text := range p.warnings {
		p.Add(warning{text})
	}
	p.Notes = append(p.Notes, p.namesakeNotes...)
	p.Announce(ctx)
	return nil
}

// obtainVM ends once the operation has a VM, new or resumed.
func (o *operation) obtainVM(ctx context.Context) error {
	said := map[string]bool{}
	return lifecycle.Converge(ctx, o, func(ctx context.Context) (plan, error) {
		if o.id != none {
			return plan{}, nil
		}
		p, err := o.planWithCurrentListings(ctx, o.planAllocation)
		if err != nil {
			return plan{}, err
		}
		for _, text := range slices.Concat(p.warnings, p.namesakeNotes) {
			if !said[text] {
				said[text] = true
				lifecycle.Warnf(ctx, "%s", text)
			}
		}
		return p.plan, nil
	})
}

// removeDuplicate ends the VM of a request that was given up for lost, and arrived after all.
func (o *operation) removeDuplicate(ctx context.Context) error {
	return lifecycle.Converge(ctx, o, func(ctx context.Context) (p plan, err error) {
		duplicate, err := o.findAllocated(ctx)
		if duplicate.state() == stateHold {
			p.Add(discardUnfinished{duplicate, lifecycle.Loss{
				What: fmt.Sprintf("delete %s, which a repeated request has made", duplicate), AskedBy: "the create", Superseded: true,
			}})
		}
		return p, err
	})
}

// lostReplyPatience is how long a request whose answer was lost gets to show its effect.
const lostReplyPatience = 10 * time.Second

// allocateOnce sends a request that makes an object. None takes a token, so after a lost answer
// found looks for the object, more than once, since the request may still be running.
func allocateOnce(ctx context.Context, send func(context.Context) error, found func(context.Context) (bool, error)) error {
	return lifecycle.Retry(ctx, lifecycle.Attempt{Do: send, Happened: func(ctx context.Context) (bool, error) {
		awaited := lifecycle.Awaited{What: "the outcome of a request whose answer was lost", Timeout: lostReplyPatience, Every: time.Second}
		err := lifecycle.Wait(ctx, awaited, func(ctx context.Context) (seen lifecycle.Seen, err error) {
			seen.Done, err = found(ctx)
			return seen, err
		})
		if lifecycle.TimedOut(err) {
			return false, nil
		}
		return err == nil, err
	}})
}

type allocate struct {
	template int
	body     *element
}

func (s allocate) String() string {
	if s.template == none {
		return "create the VM"
	}
	return fmt.Sprintf("create the VM from template %d", s.template)
}

func (allocate) Routine() bool { return true }

func (s allocate) Apply(ctx context.Context, o *operation) error {
	const onHold = true
	err := allocateOnce(ctx, func(ctx context.Context) (err error) {
		o.allocations++
		if s.template == none {
			o.id, err = o.cloud.client.allocate(ctx, "vm.allocate", s.body, onHold)
		} else {
			o.id, err = o.cloud.client.allocate(ctx, "template.instantiate", s.template, o.spec.name(), onHold, s.body, false)
		}
		return err
	}, func(ctx context.Context) (bool, error) {
		v, err := o.findAllocated(ctx)
		o.id = v.id()
		return o.id != none, err
	})
	if err != nil {
		return err
	}
	delete(o.catalog.pools, images)
	o.vm, err = o.cloud.vms.inspect(ctx, o.id)
	if err == nil {
		for address, setting := range o.spec.Settings {
			if setting.opaque(address) {
				o.noteWritten(changes{address: setting}, o.vm)
			}
		}
	}
	return err
}
