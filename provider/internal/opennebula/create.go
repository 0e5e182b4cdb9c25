package opennebula

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// Create allocates a VM on hold, or takes up the one that a killed run left, and converges it.
// With preview it only checks and announces. The outcome is nil if no VM is known to exist.
func (c *Cloud) Create(ctx context.Context, spec Spec, preview bool) (*Outcome, error) {
	o, err := c.newOperation(ctx, spec, Record{Unstarted: true, Unready: true, Devices: spec.devicePaths()}, preview)
	if err != nil {
		return nil, err
	}
	for address, s := range spec.Settings {
		if !s.AtCreation {
			o.record.Applied[address] = s.Paths
		}
	}
	// An earlier run's VM is in any listing of this run.
	if o.vm, err = o.findUnfinished(ctx, time.Time{}); err != nil {
		return nil, err
	}
	if o.id = o.vm.id(); o.id != none {
		lifecycle.Infof(ctx, "carrying on with %s, which an earlier run left unfinished", o.vm)
	}
	if preview {
		p, err := o.planAllocation(ctx)
		if err = cmp.Or(err, p.Problems.Err()); err == nil {
			p.Announce(ctx)
		}
		return nil, err
	}
	err = lifecycle.Converge(ctx, o, o.planAllocation)
	if err != nil && o.id == none {
		if !o.began {
			return nil, err
		}
		// The request may have arrived all the same.
		cleanup, cancel := lifecycle.Cleanup(ctx)
		defer cancel()
		ctx = cleanup
		if o.vm, _ = o.findUnfinished(ctx, time.Now()); o.vm.element == nil {
			return nil, err
		}
		o.id = o.vm.id()
	}
	if err == nil {
		err = o.converge(ctx)
	}
	if err == nil && o.allocations > 1 {
		err = o.removeTwin(ctx)
	}
	return o.finish(ctx, Outcome{}, err), err
}

// removeTwin ends the VM of a request that was given up for lost, and arrived after all.
// Ours has lost its mark by now, and the twin is still on hold.
func (o *operation) removeTwin(ctx context.Context) error {
	twin, err := o.findUnfinished(ctx, time.Now())
	if err != nil || twin.state() != stateHold {
		return err
	}
	return o.Destroy(ctx, Outcome{ID: twin.id()}, lifecycle.Policy{})
}

// findUnfinished looks for a VM with our mark. The listing leaves attributes out, so it goes by the name first.
func (o *operation) findUnfinished(ctx context.Context, since time.Time) (vm, error) {
	all, err := o.list(ctx, machines, since)
	if err != nil {
		return vm{}, err
	}
	for _, listed := range all {
		if listed.text("NAME") != o.spec.name() || (listed.number("UID") != o.user && o.spec.Settings[addressOwner].Value == "") {
			continue
		}
		v, err := o.lookAtVM(ctx, listed.id())
		if err != nil || (!v.gone() && v.mark(markCreating) == o.spec.Marker) {
			return v, err
		}
		if since.IsZero() && !v.gone() {
			lifecycle.Warnf(ctx, "%s is named %q too. Unless this run replaces it, or it belongs elsewhere, a killed run may have left it", v, o.spec.name())
		}
	}
	return vm{}, nil
}

// planAllocation checks everything that can be checked, and plans the one request that makes the VM.
func (o *operation) planAllocation(ctx context.Context) (plan, error) {
	if o.id != none {
		return plan{}, nil
	}
	kinds := o.neededPools()
	if o.spec.Template != "" {
		kinds = append(kinds, templates)
	}
	if err := o.fill(ctx, o.catalog, kinds...); err != nil {
		return plan{}, err
	}
	p := &planner{facts: o.facts}
	s := allocate{template: none}
	if o.spec.Template != "" || o.spec.Unknown.Covers("template") {
		var found *element
		if o.spec.Template != "" {
			found = p.lookUp("template", templates, o.spec.Template)
		}
		if found == nil {
			return p.plan, nil // The devices cannot be checked without it.
		}
		whole, err := o.get(ctx, "template.info", found.id())
		if err != nil {
			return plan{}, err
		}
		s.template, p.template = found.id(), whole.find("TEMPLATE")
	}
	s.body = p.newVM()
	p.Add(append(p.first, s)...)
	return p.plan, nil
}

// newVM describes a new VM. A section that is sent replaces the template's
// whole, so each one that the program touches starts as a copy of that.
func (p *planner) newVM() *element {
	body := newElement("TEMPLATE", addressName, p.spec.name(), markCreating, p.spec.Marker)
	set := func(address, value string) {
		address = strings.TrimPrefix(address, Attributes+"/")
		if section := sectionOf(address); section != address && body.find(section) == nil {
			body.add(p.template.find(section).clone())
		}
		body.set(address, storedText(value))
	}
	// A context cannot be added later, and a VCPU that is absent is not rolled back when a resize fails.
	for _, address := range []string{addressCPU, addressVCPU, addressMemory, Context + "/NETWORK", Context + "/SET_HOSTNAME"} {
		if p.template.text(address) == "" && p.fresh(address) != "" {
			set(address, p.fresh(address))
		}
	}
	if datastore, ok := p.spec.Settings[addressDatastore]; ok && p.spec.Settings[addressHost].Value == "" {
		set("SCHED_DS_REQUIREMENTS", "ID = "+p.lookUp("systemDatastore", datastores, datastore.Value).text("ID"))
	}
	for _, address := range lifecycle.Slots(p.spec.Settings) {
		if !slices.Contains([]string{addressOwner, addressGroup, addressPermissions, addressHost, addressDatastore}, address) {
			set(address, p.spec.Settings[address].Value)
		}
	}
	p.account(p.spec.Settings, addressOwner, users)
	p.account(p.spec.Settings, addressGroup, groups)
	p.planPlacement()
	p.checkGraphics()
	p.checkReadiness()
	return body.add(slices.Concat(p.newDisks(), p.newNICs())...)
}

func (p *planner) newDisks() (disks []*element) {
	if len(p.spec.Disks) == 0 {
		return nil
	}
	disks = p.inheritedDisks()
	for _, target := range lifecycle.Slots(p.spec.Disks) {
		i := slices.IndexFunc(disks, func(disk *element) bool { return disk.text("TARGET") == target })
		if i < 0 {
			i, disks = len(disks), append(disks, nil)
		}
		disks[i], _ = p.newDisk(target, p.spec.Disks[target], disks[i])
	}
	return disks
}

// inheritedDisks returns the template's disks, each with the target that the server would give it.
func (f facts) inheritedDisks() (disks []*element) {
	used := map[string]bool{f.template.text(Context + "/TARGET"): true}
	for _, disk := range f.template.all("DISK") {
		disk = disk.clone()
		disk.set("TARGET", cmp.Or(disk.text("TARGET"), f.imageOf(disk).text("TEMPLATE/TARGET")))
		disks, used[disk.text("TARGET")] = append(disks, disk), true
	}
	const osImage = 0
	system := first(disks, func(disk *element) bool { return f.imageOf(disk).number("TYPE") == osImage })
	for _, disk := range append([]*element{system}, disks...) {
		prefix := cmp.Or(disk.text("DEV_PREFIX"), f.imageOf(disk).text("TEMPLATE/DEV_PREFIX"), "sd")
		for letter := 'a'; disk != nil && disk.text("TARGET") == "" && letter <= 'z'; letter++ {
			if target := prefix + string(letter); !used[target] {
				disk.set("TARGET", target)
				used[target] = true
			}
		}
	}
	return disks
}

func (p *planner) newNICs() (nics []*element) {
	if len(p.spec.NICs) == 0 {
		return nil
	}
	all := p.inheritedNICs()
	for slot, spec := range p.spec.NICs {
		nic := p.newNIC(slot, p.wantNIC(slot, spec, false), all[slot])
		if all[slot] != nil {
			nic.remove(markDevice) // It is the template's, and stays when it is dropped.
		}
		all[slot] = nic
	}
	for _, slot := range lifecycle.Slots(all) {
		nics = append(nics, all[slot])
	}
	return nics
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
	o.began = true
	err := allocateOnce(ctx, func(ctx context.Context) (err error) {
		if o.allocations++; s.template == none {
			o.id, err = o.allocate(ctx, "vm.allocate", s.body, onHold)
		} else {
			o.id, err = o.allocate(ctx, "template.instantiate", s.template, o.spec.name(), onHold, s.body, false)
		}
		return err
	}, func(ctx context.Context) (bool, error) {
		v, err := o.findUnfinished(ctx, time.Now())
		o.id = v.id()
		return o.id != none, err
	})
	if err != nil {
		return err
	}
	delete(o.pools, images)
	if o.vm, err = o.lookAtVM(ctx, o.id); err == nil {
		for address, setting := range o.spec.Settings {
			if setting.opaque(address) {
				o.noteWritten(changes{address: setting}, o.vm)
			}
		}
	}
	return err
}
