package opennebula

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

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

// planOrphans decides about the VMs that earlier runs may have left. One that is unfinished is resumed if it came
// from the same origin, and terminated if it never held data. Any other is named. It returns the VM to resume, if any.
func (p *planner) planOrphans(found []vm, template int, body *element) (resumed vm) {
	for _, v := range found {
		unfinished := v.mark(markCreating) == p.spec.Marker && !v.state().ending()
		switch {
		case p.replaces(v.id()):
		case !unfinished:
			p.namesakes = append(p.namesakes, v.id())
			p.namesakeNotes = append(p.namesakeNotes, fmt.Sprintf("%s is named %q too. If this run replaces it, Pulumi deletes it. "+
				"If not, it belongs elsewhere, or a killed run may have left it", v, v.text("NAME")))
		case resumed.element == nil && p.fits(v, template, body):
			resumed = v
			p.yielding = append(p.yielding, v.id())
			p.Problems.Check("", checkUnlocked(v.element, "onevm"))
		case !v.hasRun() && checkUnlocked(v.element, "onevm") == nil:
			p.yielding = append(p.yielding, v.id())
			p.first = append(p.first, discardUnfinished{v, lifecycle.Loss{
				What: fmt.Sprintf("delete %s, which an earlier run made for another program and never started", v), AskedBy: "the edited program", Superseded: true,
			}})
		default:
			p.warnings = append(p.warnings, fmt.Sprintf("an earlier run made %s for another program. It may hold data, so it stays. %s", v, p.catalog.removeByHand(v)))
		}
	}
	return resumed
}

// fits reports whether an unfinished VM can become the one that body describes.
func (p *planner) fits(v vm, template int, body *element) bool {
	if v.number("TEMPLATE/TEMPLATE_ID") != template {
		return false
	}
	for address, s := range p.spec.Settings {
		if s.AtCreation && !v.holds(address, s, nil) && v.text(Attributes+"/"+address) != s.Value {
			return false
		}
	}
	for _, want := range body.all("DISK") {
		target := want.text("TARGET")
		have := v.disks()[target]
		if _, declared := p.spec.Disks[target]; !declared || p.spec.Unknown.Touches(diskPath(target)) {
			continue
		}
		sameData := have != nil && (p.catalog.imageOf(want).id() == have.number("IMAGE_ID") || have.text("IMAGE") == keptName(v, target))
		// A Disk can be attached, and a disk added, to a VM on a host.
		changeable := v.hasRun() && (have == nil || persistent(have) || want.text(markDevice) == borrowedDisk)
		if !sameData && !changeable {
			return false
		}
		if size := want.size("SIZE"); !v.hasRun() && size > 0 && size != have.size("SIZE") {
			return false
		}
	}
	// The devices of a VM that is on no host cannot change.
	_, devices := v.appliedSoFar()
	return v.hasRun() || v.mark(markApplied) == "" || slices.Equal(devices, slices.Sorted(slices.Values(p.spec.devicePaths())))
}

// appliedSoFar reads markApplied.
func (v vm) appliedSoFar() (addresses, devices []string) {
	for entry := range strings.SplitSeq(v.mark(markApplied), ",") {
		if (input.Paths{"disks", "nics"}).Covers(entry) {
			devices = append(devices, entry)
		} else if entry != "" {
			addresses = append(addresses, entry)
		}
	}
	return addresses, devices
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
