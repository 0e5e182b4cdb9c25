package opennebula

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// An operation is one create or update of one VM.
type operation struct {
	cloud *Cloud
	facts
	id int

	templateRead bool
	// began is set once a step has been planned and tried.
	began bool
	// allocations counts the requests that were sent to make the VM.
	allocations int
	pending     []string
	// takenBack is [Outcome.TakenBack].
	takenBack map[string]string
	// releases is set if the plan gives up an image that another VM can take.
	releases bool
	// turn is the VM's place in its restart group.
	turn *lifecycle.Turn
}

func (c *Cloud) newOperation(ctx context.Context, spec Spec, prior Outcome, preview bool) (o *operation, err error) {
	o = &operation{cloud: c, id: none, facts: facts{
		spec: spec, record: prior.Record.clone(), borrowed: prior.Borrowed, claim: c.storedClaim(prior.Record.Run), preview: preview,
		notLive: map[string]bool{}, saved: map[string]int{}, exchanged: map[int]bool{},
		previewed: c.announced.previewed.Has,
	}}
	o.turn = c.restartGroups.Turn(spec.Policy.RestartGroup, spec.Policy.RestartGroup)
	o.catalog, err = c.inventory.sharedCatalog(ctx)
	o.catalog.mustReread = func(image *element) bool {
		return o.spec.namesImage(image) || (o.vm.element != nil && strings.HasPrefix(image.text("NAME"), keptName(o.vm, "")))
	}
	return o, err
}

// planWithCurrentListings plans, and does so again with new listings if the plan has problems.
func (o *operation) planWithCurrentListings(ctx context.Context, plan func(context.Context) (*draft, error)) (*draft, error) {
	p, err := plan(ctx)
	if err == nil && (len(p.Problems) > 0 || p.assumesCreation) && o.catalog.renew() {
		return plan(ctx)
	}
	return p, err
}

// planChanges plans for the VM as it was last seen, and tells the run which images the VM will give up.
func (o *operation) planChanges(ctx context.Context) (*draft, error) {
	p, err := o.planWithCurrentListings(ctx, func(ctx context.Context) (*draft, error) {
		if err := o.inspectSurroundings(ctx); err != nil {
			return nil, err
		}
		return planVM(o.facts), nil
	})
	if err != nil || len(p.Problems) > 0 {
		return p, err
	}
	o.releases = false
	for _, s := range p.Steps {
		if detach, ok := s.(detachDisk); ok && persistent(o.vm.disks()[detach.target]) {
			o.releases = true
			o.cloud.announced.released.Add(o.vm.disks()[detach.target].number("IMAGE_ID"))
		}
	}
	return p, nil
}

// Update brings a VM to spec. With preview it only announces how. The outcome
// is nil if nothing was changed and nothing need be stored.
func (c *Cloud) Update(ctx context.Context, spec Spec, prior Outcome, preview bool) (*Outcome, error) {
	o, err := c.newOperation(ctx, spec, prior, preview)
	if err != nil {
		return nil, err
	}
	o.id = prior.ID
	if !preview {
		release, err := c.lockVM(ctx, o.id)
		if err != nil {
			return nil, err
		}
		defer release()
	}
	o.vm, err = c.inspectOwnVM(ctx, prior)
	if err != nil {
		return nil, err
	}
	if o.vm.gone() {
		return nil, errStuck(o.id, o.vm)
	}
	o.leaveOut(o.unfitForOneContext())
	o.noteChangedInputs()
	if preview {
		return o.previewUpdate(ctx, prior)
	}
	err = o.takeBackIfUnstartable(ctx, o.converge(ctx))
	if err != nil && !o.began {
		o.turn.End(err)
		return nil, err
	}
	return o.finish(ctx, prior, err), err
}

// noteChangedInputs records an input that the program adds or changes as ours, even if the VM
// has that value already: an earlier run may have been killed after writing it.
func (o *operation) noteChangedInputs() {
	for address, s := range o.spec.Settings {
		// A variable for one-context can be called for by another input than its own.
		isNew := s.OneContext && o.record.Applied[address] == nil
		if s.AtCreation || (!isNew && !slices.ContainsFunc(slices.Concat(s.Paths, o.record.Applied[address]), o.spec.Changed.Covers)) {
			continue
		}
		delete(o.record.Written, address)
		// The server expands variables, so we assume that an imported VM's value is the expansion of the declared one.
		if value := o.vm.value(address); o.record.Imported && o.record.Applied[address] == nil && value != "" &&
			sectionOf(address) == Context && strings.Contains(s.Value, "$") {
			o.record.Written[address] = lifecycle.Hash(value)
		}
		o.record.Applied[address] = s.Paths
	}
	for _, path := range o.spec.devicePaths() {
		if o.spec.Changed.Touches(path) && !slices.Contains(o.record.Devices, path) {
			o.record.Devices = append(o.record.Devices, path)
		}
	}
	if o.spec.Changed.Covers("powerState") || o.vm.mark(markRestarting) != "" {
		o.record.Unready = true
	}
}

// neededPools lists the kinds of object that the plan will look names up in.
func neededPools(f facts) (kinds []kind) {
	devices := input.Paths(slices.Concat(f.spec.devicePaths(), f.record.Devices))
	if devices.Touches("disks") || len(f.record.Kept) > 0 || f.spec.Settings[addressFiles].Value != "" {
		kinds = append(kinds, images)
	}
	if devices.Touches("nics") {
		kinds = append(kinds, networks)
	}
	if slices.ContainsFunc(devices, input.Paths{"nics.*.securityGroups"}.Covers) {
		kinds = append(kinds, securityGroups)
	}
	if _, declared := f.spec.Settings[addressHost]; declared {
		kinds = append(kinds, hosts)
	}
	if _, declared := f.spec.Settings[addressDatastore]; declared {
		kinds = append(kinds, datastores)
	}
	if namesAnotherAccount(f, addressOwner) {
		kinds = append(kinds, users)
	}
	if namesAnotherAccount(f, addressGroup) {
		kinds = append(kinds, groups)
	}
	return kinds
}

// namesAnotherAccount reports whether the program gives an owner or a group that the VM lacks, and by name rather than id.
func namesAnotherAccount(f facts, address string) bool {
	s, declared := f.spec.Settings[address]
	_, notAnID := parseID(s.Value)
	return declared && notAnID != nil && !f.vm.holds(address, s, nil)
}

// inspectSurroundings reads the VM's template, and lists the objects that its plan refers to.
func (o *operation) inspectSurroundings(ctx context.Context) error {
	if id := o.vm.number("TEMPLATE/TEMPLATE_ID"); id != none && !o.templateRead {
		// The template only says what a dropped input goes back to, and may be gone by now.
		template, err := o.cloud.client.get(ctx, "template.info", id)
		if err != nil && !hasCode(err, codeMissing) && !hasCode(err, codeAuthorization) {
			return err
		}
		o.template = template.find("TEMPLATE")
		o.templateRead = true
	}
	return o.cloud.inventory.fill(ctx, o.catalog, neededPools(o.facts)...)
}

func (o *operation) converge(ctx context.Context) error {
	return lifecycle.Converge(ctx, o, func(ctx context.Context) (plan, error) {
		if o.vm.mark(markRestarting) != "" {
			if err := o.takeTurn(ctx); err != nil {
				return plan{}, err
			}
		}
		v, err := o.cloud.vms.waitUntilIdle(ctx, o.id)
		if err != nil {
			return plan{}, err
		}
		o.vm = v
		if v.gone() {
			return plan{}, errStuck(o.id, v)
		}
		if v.state() == stateRunning {
			o.record.Unstarted = false
		}
		if o.claim.lost(v.mark(markCreating), v.mark(markRun)) {
			return plan{}, takenOver(v, remedyRunAgain)
		}
		if claiming := planClaim(o.claim, v); len(claiming.Steps) > 0 {
			return claiming, checkUnlocked(v.element, "onevm")
		}
		o.claim.takingOver = false
		p, err := o.planChanges(ctx)
		if err != nil {
			return plan{}, err
		}
		o.pending = p.pending
		o.began = o.began || (len(p.Problems) == 0 && len(p.Steps) > 0)
		return p.plan, nil
	})
}

// finish returns what is true after converge has ended with err, or nil if the VM is not this run's.
func (o *operation) finish(ctx context.Context, prior Outcome, err error) *Outcome {
	if err == nil {
		o.forgetDropped()
	}
	err = lifecycle.Ending{Inspect: o.inspectAfterFailure, Recover: o.recover, Turn: o.turn}.Run(ctx, err)
	if o.claim.takingOver && !isTakenOver(err) {
		lifecycle.Warnf(ctx, "%s is still unfinished. Run `pulumi up` before destroying the stack, since `pulumi destroy` does not know it", o.vm)
	}
	if isTakenOver(err) || o.claim.takingOver || (!o.vm.gone() && o.claim.lost(o.vm.mark(markCreating), o.vm.mark(markRun))) {
		return nil
	}
	o.record.Unfinished = err != nil
	o.record.Run = o.claim.stored()
	outcome := outcomeOf(o.facts, prior)
	// The last inspection may have found no VM.
	outcome.ID = o.id
	outcome.Pending = o.pending
	outcome.TakenBack = o.takenBack
	outcome.Record.Born = cmp.Or(outcome.Record.Born, prior.Record.Born)
	return &outcome
}

// inspectAfterFailure reads the VM again, and reports whether it is still this run's.
func (o *operation) inspectAfterFailure(ctx context.Context) bool {
	v, err := o.cloud.vms.inspect(ctx, o.id)
	if err != nil || v.element == nil {
		return false
	}
	o.vm = v
	if v.mark(markRun) == o.claim.run {
		o.claim.takingOver = false
	}
	return !o.claim.takingOver && !o.claim.lost(v.mark(markCreating), v.mark(markRun))
}

// recover follows a failure. It starts a VM that is down for a restart, and removes the
// create's mark, since Pulumi is about to know the VM. If that fails, the next run repeats it.
func (o *operation) recover(ctx context.Context, _ error) {
	v := o.vm
	if v.mark(markCreating) != "" {
		_ = unmark{createOnly: true}.Apply(ctx, o)
	}
	if v.mark(markRestarting) != "" && v.state() == statePoweroff && o.spec.Policy.Power != lifecycle.Stopped {
		m := o.machine()
		if err := lifecycle.PowerOn(ctx, m); err != nil {
			lifecycle.Warnf(ctx, "%s may still be off; the next `pulumi up` starts it: %v", v, err)
		}
		if m.now.element != nil {
			v = m.now
		}
	}
	o.vm = v
}

// forgetDropped takes what is no longer declared out of the record, now that it has been reset.
func (o *operation) forgetDropped() {
	waits := func(path string) bool { return o.spec.Unmanaged.Covers(path) || input.Paths(o.pending).Covers(path) }
	// A Disk that takes a target may displace the VM's own.
	dropped := slices.DeleteFunc(droppedSlots(o.record, o.spec, "disks", o.spec.Disks), func(target string) bool { return waits(diskPath(target)) })
	// keptVolumes looks through the record's targets, so it first gets all that may have a kept disk.
	o.record.Kept = slices.Concat(o.record.Kept, dropped, input.SortedKeys(o.spec.Disks))
	o.record.Kept = input.SortedKeys(keptVolumes(o.facts))
	maps.DeleteFunc(o.record.Applied, func(address string, paths input.Paths) bool {
		_, declared := o.spec.Settings[address]
		return !declared && !slices.ContainsFunc(paths, waits)
	})
	declared := o.spec.devicePaths()
	o.record.Devices = slices.DeleteFunc(o.record.Devices, func(path string) bool { return !slices.Contains(declared, path) && !waits(path) })
	slices.Sort(o.record.Devices)
	o.record.Unstarted, o.record.Unready = false, false
	o.record.Leases = nil
}

// previewUpdate announces the plan of an update, and says which outputs it cannot know.
func (o *operation) previewUpdate(ctx context.Context, prior Outcome) (*Outcome, error) {
	p, err := o.planChanges(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.Problems.Err(); err != nil {
		return nil, err
	}
	for i, s := range p.Steps {
		if held, ok := s.(awaitRelease); ok {
			held.expected = o.cloud.announced.willBeReleased(ctx, held.image)
			p.Steps[i] = held
		}
	}
	p.Announce(ctx)
	out := outcomeOf(o.facts, prior)
	out.Pending = p.pending
	out.UnknownOutputs = unknownOutputs(o.facts, p, out)
	return &out, nil
}
