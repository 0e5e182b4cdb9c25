package opennebula

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// An operation is one create or update of one VM.
type operation struct {
	*Cloud
	facts
	id int

	templateRead bool
	// began is set once a step has been planned and tried.
	began bool
	// allocations counts the requests that were sent to make the VM.
	allocations int
	pending     []string
	// leave ends the VM's turn in its restart group. It is nil while the VM has none.
	leave func(error)
}

func (c *Cloud) newOperation(ctx context.Context, spec Spec, record Record, preview bool) (o *operation, err error) {
	o = &operation{Cloud: c, id: none, facts: facts{
		spec: spec, record: record.clone(), preview: preview, notLive: map[string]bool{}, saved: map[string]bool{},
	}}
	o.catalog, err = c.newCatalog(ctx)
	return o, err
}

// Update brings a VM to spec. With preview it only announces how. The outcome
// is nil if nothing was changed and nothing need be stored.
func (c *Cloud) Update(ctx context.Context, spec Spec, prior Outcome, preview bool) (*Outcome, error) {
	o, err := c.newOperation(ctx, spec, prior.Record, preview)
	if err != nil {
		return nil, err
	}
	o.id = prior.ID
	if o.vm, err = c.ourVM(ctx, o.id, prior.Record.Identity); err != nil {
		return nil, err
	}
	if o.vm.gone() {
		return nil, errStuck(o.id, o.vm)
	}
	o.noteChangedInputs()
	if preview {
		return o.forecast(ctx, prior)
	}
	if err = o.converge(ctx); err != nil && !o.began {
		o.endTurn(err)
		return nil, err
	}
	return o.finish(ctx, prior, err), err
}

// noteChangedInputs records an input that the program adds or changes as ours, even if the VM
// has that value already: an earlier run may have been killed after writing it.
func (o *operation) noteChangedInputs() {
	for address, s := range o.spec.Settings {
		if s.AtCreation || !slices.ContainsFunc(slices.Concat(s.Paths, o.record.Applied[address]), o.spec.Changed.Covers) {
			continue
		}
		delete(o.record.Written, address)
		// What an imported VM has made of a variable is taken for that variable's value.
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

// neededPools lists what the plan will look names up in.
func (f facts) neededPools() (kinds []kind) {
	devices := lifecycle.Paths(slices.Concat(f.spec.devicePaths(), f.record.Devices))
	need := map[kind]bool{
		images:         devices.Touches("disks") || len(f.record.Kept) > 0,
		networks:       devices.Touches("nics"),
		securityGroups: slices.ContainsFunc(devices, lifecycle.Paths{"nics.*.securityGroups"}.Covers),
	}
	for address, k := range map[string]kind{addressHost: hosts, addressDatastore: datastores, addressOwner: users, addressGroup: groups} {
		s, declared := f.spec.Settings[address]
		_, notAnID := parseID(s.Value)
		need[k] = declared && (k == hosts || k == datastores || (notAnID != nil && !f.vm.holds(address, s, nil)))
	}
	for k, needed := range need {
		if needed {
			kinds = append(kinds, k)
		}
	}
	return kinds
}

// gather completes the facts about the rest of the cloud.
func (o *operation) gather(ctx context.Context) error {
	if id := o.vm.number("TEMPLATE/TEMPLATE_ID"); id != none && !o.templateRead {
		// The template only says what a dropped input goes back to, and may be gone by now.
		template, err := o.get(ctx, "template.info", id)
		if err != nil && !hasCode(err, codeMissing) && !hasCode(err, codeAuthorization) {
			return err
		}
		o.template, o.templateRead = template.find("TEMPLATE"), true
	}
	return o.fill(ctx, o.catalog, o.neededPools()...)
}

func (o *operation) converge(ctx context.Context) error {
	return lifecycle.Converge(ctx, o, func(ctx context.Context) (plan, error) {
		if o.vm.mark(markRestarting) != "" {
			if err := o.takeTurn(ctx); err != nil {
				return plan{}, err
			}
		}
		v, err := o.settledVM(ctx, o.id)
		if err != nil {
			return plan{}, err
		}
		if o.vm = v; v.gone() {
			return plan{}, errStuck(o.id, v)
		}
		if v.state() == stateRunning {
			o.record.Unstarted = false
		}
		if err := o.gather(ctx); err != nil {
			return plan{}, err
		}
		p := planVM(o.facts)
		o.pending, o.began = p.pending, o.began || (len(p.Problems) == 0 && len(p.Steps) > 0)
		return p.plan, nil
	})
}

// finish returns what is true after converge has ended with err.
func (o *operation) finish(ctx context.Context, prior Outcome, err error) *Outcome {
	if err != nil {
		o.tidy(ctx)
	} else {
		o.forgetDropped()
	}
	o.endTurn(err)
	o.record.Unfinished = err != nil
	outcome := o.outcome(prior)
	// The last look may have found nothing.
	outcome.ID, outcome.Pending, outcome.Record.Born = o.id, o.pending, cmp.Or(outcome.Record.Born, prior.Record.Born)
	return &outcome
}

// tidy follows a failure. It starts a VM that is down for a restart, and removes the
// create's mark, since Pulumi is about to know the VM. Whatever fails here, the next run does.
func (o *operation) tidy(failed context.Context) {
	ctx, cancel := lifecycle.Cleanup(failed)
	defer cancel()
	v, err := o.lookAtVM(ctx, o.id)
	if err != nil || v.element == nil {
		return
	}
	if v.mark(markCreating) != "" {
		_ = o.setMark(ctx, v, markCreating, "")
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

// forgetDropped ends our claim on what is no longer declared, now that it has been reset.
func (o *operation) forgetDropped() {
	waits := func(path string) bool { return o.spec.HandsOff.Covers(path) || lifecycle.Paths(o.pending).Covers(path) }
	// A Disk that takes a target may displace the VM's own.
	dropped := slices.DeleteFunc(droppedSlots(o.record, o.spec, "disks", o.spec.Disks), func(target string) bool { return waits(diskPath(target)) })
	o.record.Kept = slices.Concat(o.record.Kept, dropped, lifecycle.Slots(o.spec.Disks))
	o.record.Kept = lifecycle.Slots(o.keptVolumes())
	maps.DeleteFunc(o.record.Applied, func(address string, paths lifecycle.Paths) bool {
		_, declared := o.spec.Settings[address]
		return !declared && !slices.ContainsFunc(paths, waits)
	})
	declared := o.spec.devicePaths()
	o.record.Devices = slices.DeleteFunc(o.record.Devices, func(path string) bool { return !slices.Contains(declared, path) && !waits(path) })
	slices.Sort(o.record.Devices)
	o.record.Unstarted, o.record.Unready = false, false
	o.record.Leases = nil
}
