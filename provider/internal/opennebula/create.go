package opennebula

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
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

// planAllocation checks everything that can be checked, and plans the one request that makes the VM, or its resumption.
func (o *operation) planAllocation(ctx context.Context) (*planner, error) {
	kinds := o.neededPools()
	if o.spec.Template != "" {
		kinds = append(kinds, templates)
	}
	if o.checksReplacement() {
		kinds = append(kinds, images, networks, hosts)
	}
	if err := o.cloud.inventory.fill(ctx, o.catalog, kinds...); err != nil {
		return nil, err
	}
	p := newPlanner(o.facts)
	if o.spec.Unknown.Covers("template") {
		return p, nil // The devices cannot be checked without it.
	}
	s := allocate{template: none}
	if o.spec.Template != "" {
		found := p.lookUp("template", templates, o.spec.Template)
		if found == nil {
			return p, nil
		}
		whole, err := o.cloud.client.get(ctx, "template.info", found.id())
		if err != nil {
			return nil, err
		}
		s.template, p.template = found.id(), whole.find("TEMPLATE")
	}
	s.body = p.newVM()
	// An earlier run's VM is in any listing of this run.
	found, err := o.search(ctx, time.Time{})
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(found, func(v vm) bool { return v.mark(markCreating) != "" }) {
		// An unfinished VM may have kept data.
		if err := o.cloud.inventory.fill(ctx, o.catalog, images); err != nil {
			return nil, err
		}
	}
	resumed := p.planOrphans(found, s.template, s.body)
	if o.checksReplacement() {
		if err := o.checkReplacement(ctx, p, s.body); err != nil {
			return nil, err
		}
	}
	if err := o.checkAddresses(ctx, p, s.body); err != nil {
		return nil, err
	}
	o.checkHeldImages(ctx, p)
	p.Add(p.first...)
	if resumed.element != nil {
		p.Add(resume{resumed})
	} else {
		p.Add(s)
	}
	return p, nil
}

// search lists the VMs that an earlier create of this resource can have made, as of a time after since.
func (o *operation) search(ctx context.Context, since time.Time) (found []vm, err error) {
	own, err := o.cloud.inventory.list(ctx, ownMachines, since)
	// One character that the server cannot send, in any VM, spoils the whole listing.
	broken := hasCode(err, codeFault)
	if err != nil && !broken {
		return nil, err
	}
	candidates := own.objects
	if broken || o.catalog.session.admin {
		// An administrator's create may have given the VM to another user.
		all, err := o.cloud.inventory.list(ctx, machines, since)
		if err != nil {
			return nil, err
		}
		candidates = slices.Concat(candidates, all.objects)
	}
	seen := map[int]bool{}
	for _, listed := range candidates {
		marked := vm{listed}.mark(markCreating) == o.spec.Marker
		if seen[listed.id()] || (!marked && !o.isNamesake(vm{listed})) {
			continue
		}
		seen[listed.id()] = true
		v, err := o.cloud.vms.inspect(ctx, listed.id())
		if err != nil {
			return nil, err
		}
		if !v.gone() {
			found = append(found, v)
		}
	}
	return found, nil
}

// isNamesake reports whether a VM has the name and the owner that ours would have.
func (f facts) isNamesake(v vm) bool {
	named := v.text("NAME") == f.spec.name() || v.text("NAME") == f.spec.DefaultName
	return named && (v.number("UID") == f.catalog.session.user || f.spec.Settings[addressOwner].Value != "")
}

// findAllocated looks for a VM that this operation has made and has not yet seen.
func (o *operation) findAllocated(ctx context.Context) (vm, error) {
	found, err := o.search(ctx, time.Now())
	for _, v := range found {
		if v.mark(markRun) == o.claim.run && v.id() != o.id {
			return v, nil
		}
	}
	return vm{}, err
}

// resume carries on with an unfinished VM. What the earlier program declared and this one does not counts as dropped.
type resume struct{ vm vm }

func (s resume) String() string {
	return fmt.Sprintf("carry on with %s, which an earlier run left unfinished", s.vm)
}

func (s resume) Apply(ctx context.Context, o *operation) error {
	lifecycle.Infof(ctx, "carrying on with %s, which an earlier run left unfinished", s.vm)
	o.id, o.vm, o.claim.takingOver = s.vm.id(), s.vm, true
	addresses, devices := s.vm.appliedSoFar()
	for _, address := range addresses {
		if o.record.Applied[address] == nil {
			o.record.Applied[address] = input.Paths{address}
		}
	}
	o.record.Devices = slices.Compact(slices.Sorted(slices.Values(slices.Concat(o.record.Devices, devices))))
	// The preview of a create has announced no loss.
	o.spec.Policy.DeleteRemovedDisks = false
	return nil
}

// discardUnfinished terminates a VM that has never been on a host, and so has no data.
type discardUnfinished struct {
	vm vm
	lifecycle.Loss
}

func (s discardUnfinished) Apply(ctx context.Context, o *operation) error {
	delete(o.catalog.pools, images)
	if err := o.cloud.gate(ctx, s.Loss, endingVM{whole: wholeVM{s.vm}, unused: true}, "vm.action", "terminate-hard", s.vm.id()); err != nil {
		return err
	}
	_, err := o.cloud.vms.waitUntilIdle(ctx, s.vm.id())
	return err
}
