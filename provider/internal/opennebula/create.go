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
	o.claim = newClaim()
	o.replacement = replacement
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
		// A request that failed may still have made the VM.
		cleanup, cancel := lifecycle.Cleanup(ctx)
		defer cancel()
		ctx = cleanup
		found, inspectErr := o.findAllocated(ctx)
		if found.element == nil {
			return nil, mayExist("VM", err, inspectErr)
		}
		o.id = found.id()
		o.vm = found
	}
	if err == nil {
		err = o.converge(ctx)
	}
	if err == nil && o.allocations > 1 {
		err = o.removeDuplicate(ctx)
	}
	outcome := o.finish(ctx, Outcome{}, err)
	if outcome != nil {
		c.announced.madeVMs.Add(outcome.ID)
	}
	return outcome, err
}

// mayExist adds to the failure of a create that its object may have been made, if the search for it failed too.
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
		p.Add(warning(text))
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

// removeDuplicate terminates the VM of a request that we took for lost and repeated, and that arrived after all.
func (o *operation) removeDuplicate(ctx context.Context) error {
	return lifecycle.Converge(ctx, o, func(ctx context.Context) (plan, error) {
		duplicate, err := o.findAllocated(ctx)
		return planDuplicateRemoval(duplicate), err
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

// planAllocation inspects what a new VM depends on, and plans its creation.
func (o *operation) planAllocation(ctx context.Context) (*draft, error) {
	kinds := neededPools(o.facts)
	if o.spec.Template != "" {
		kinds = append(kinds, templates)
	}
	if o.checksReplacement() {
		kinds = append(kinds, images, networks, hosts)
	}
	if err := o.cloud.inventory.fill(ctx, o.catalog, kinds...); err != nil {
		return nil, err
	}
	f := o.facts
	// Without its template nothing more can be checked of a VM, so nothing more is read.
	if f.spec.Unknown.Covers("template") {
		return planNewVM(f, createFacts{}), nil
	}
	if f.spec.Template != "" {
		listed, _ := f.catalog.resolve(templates, f.spec.Template)
		if listed == nil {
			return planNewVM(f, createFacts{}), nil
		}
		whole, err := o.cloud.client.get(ctx, "template.info", listed.id())
		if err != nil {
			return nil, err
		}
		f.template = whole.find("TEMPLATE")
	}
	o.leaveOut(f.unfitForOneContext())
	f.spec, f.unsentScripts = o.spec, o.unsentScripts
	found, err := o.cloud.inspectForCreate(ctx, f)
	if err != nil {
		return nil, err
	}
	return planNewVM(f, found), nil
}

// inspectForCreate reads the other VMs that a new one may collide with, and the leases and images that they have.
func (c *Cloud) inspectForCreate(ctx context.Context, f facts) (found createFacts, err error) {
	// An earlier run's VM is in any listing of this run.
	found.candidates, err = c.findCandidates(ctx, f, anyTimeInRun)
	if err != nil {
		return found, err
	}
	if slices.ContainsFunc(found.candidates, func(v vm) bool { return v.mark(markCreating) != "" }) {
		// An unfinished VM may have kept data.
		if err := c.inventory.fill(ctx, f.catalog, images); err != nil {
			return found, err
		}
	}
	if f.checksReplacement() {
		found.old, err = c.inspectOwnVM(ctx, f.replacement.Old)
		if err != nil && !isTakenOver(err) {
			return found, err
		}
	}
	found.networks = map[int]*element{}
	for _, id := range fixedAddressNetworks(f) {
		found.networks[id], err = c.client.get(ctx, "vn.info", id)
		if err != nil {
			return found, err
		}
	}
	found.holders = map[awaitRelease]holderReport{}
	for _, held := range holderQuestions(f, found) {
		found.holders[held] = c.inspectHolder(ctx, held, f.deleteIsNext())
	}
	return found, nil
}

// inspectHolder finds out whether this run takes an image off the VM that has it. With mustBeFree it waits until that is done.
func (c *Cloud) inspectHolder(ctx context.Context, held awaitRelease, mustBeFree bool) holderReport {
	releases := c.announced.willBeReleased(ctx, held.image)
	if releases && mustBeFree {
		releases = c.awaitUnused(ctx, held.image, none, held.why) == nil
	}
	if releases {
		return holderReport{releases: true}
	}
	return holderReport{howToFree: c.howToFree(ctx, held.image, held.user)}
}

// findCandidates lists the VMs that an earlier create of this resource can have made, as of a time after since.
func (c *Cloud) findCandidates(ctx context.Context, f facts, since time.Time) (found []vm, err error) {
	own, err := c.inventory.list(ctx, ownMachines, since)
	// One character that the server cannot send, in any VM, spoils the whole listing.
	broken := hasCode(err, codeFault)
	if err != nil && !broken {
		return nil, err
	}
	candidates := own.objects
	if broken || f.catalog.session.admin {
		// An administrator's create may have given the VM to another user.
		all, err := c.inventory.list(ctx, machines, since)
		if err != nil {
			return nil, err
		}
		candidates = slices.Concat(candidates, all.objects)
	}
	seen := map[int]bool{}
	for _, listed := range candidates {
		marked := vm{listed}.mark(markCreating) == f.spec.Marker
		if seen[listed.id()] || (!marked && !isNamesake(f, vm{listed})) {
			continue
		}
		seen[listed.id()] = true
		v, err := c.vms.inspect(ctx, listed.id())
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
func isNamesake(f facts, v vm) bool {
	named := v.text("NAME") == f.spec.name() || v.text("NAME") == f.spec.DefaultName
	return named && (v.number("UID") == f.catalog.session.user || f.spec.Settings[addressOwner].Value != "")
}

// findAllocated looks for a VM that this operation has made and has not yet seen.
func (o *operation) findAllocated(ctx context.Context) (vm, error) {
	found, err := o.cloud.findCandidates(ctx, o.facts, time.Now())
	for _, v := range found {
		if v.mark(markRun) == o.claim.run && v.id() != o.id {
			return v, nil
		}
	}
	return vm{}, err
}

// resume carries on with an unfinished VM. What the earlier program declared and this one does not counts as dropped.
func resume(v vm) step {
	return lifecycle.Action[*operation]{
		What: fmt.Sprintf("carry on with %s, which an earlier run left unfinished", v),
		Do: func(ctx context.Context, o *operation) error {
			lifecycle.Infof(ctx, "carrying on with %s, which an earlier run left unfinished", v)
			o.id = v.id()
			o.vm = v
			o.claim.takingOver = true
			addresses, devices := v.appliedSoFar()
			for _, address := range addresses {
				if o.record.Applied[address] == nil {
					o.record.Applied[address] = input.Paths{address}
				}
			}
			o.record.Devices = sortedSet(o.record.Devices, devices)
			// The preview of a create has warned of no deletion, so the data of a dropped disk is kept.
			o.spec.Policy.DeleteRemovedDisks = false
			return nil
		},
	}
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
