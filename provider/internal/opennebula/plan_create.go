package opennebula

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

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

// newVM describes a new VM. A section that is sent replaces the template's
// whole, so each one that the program touches starts as a copy of that.
func (p *planner) newVM() *element {
	body := newElement("TEMPLATE", addressName, p.spec.name(), markCreating, p.spec.Marker, markRun, p.claim.run, markApplied, p.record.applied())
	if p.template.find(markVM) != nil {
		body.set(markVM, "none") // The template was saved from a VM that had our marks.
	}
	set := func(address, value string) {
		address = strings.TrimPrefix(address, Attributes+"/")
		if section := sectionOf(address); section != address && body.find(section) == nil {
			body.add(p.template.find(section).clone())
		}
		body.set(address, storedText(value))
	}
	// A context cannot be added later, and a VCPU that is absent is not rolled back when a resize fails.
	for _, address := range []string{addressCPU, addressVCPU, addressMemory, Context + "/NETWORK", Context + "/SET_HOSTNAME"} {
		if p.template.text(address) == "" && p.defaultAt(address) != "" {
			set(address, p.defaultAt(address))
		}
	}
	if datastore, ok := p.spec.Settings[addressDatastore]; ok && p.spec.Settings[addressHost].Value == "" {
		set("SCHED_DS_REQUIREMENTS", "ID = "+p.lookUp("systemDatastore", datastores, datastore.Value).text("ID"))
	}
	for _, address := range input.SortedKeys(p.spec.Settings) {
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
	for _, target := range input.SortedKeys(p.spec.Disks) {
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
		disk.remove(markDevice)
		disk.set("TARGET", cmp.Or(disk.text("TARGET"), f.catalog.imageOf(disk).text("TEMPLATE/TARGET")))
		disks, used[disk.text("TARGET")] = append(disks, disk), true
	}
	const osImage = 0
	system := first(disks, func(disk *element) bool { return f.catalog.imageOf(disk).number("TYPE") == osImage })
	for _, disk := range append([]*element{system}, disks...) {
		prefix := cmp.Or(disk.text("DEV_PREFIX"), f.catalog.imageOf(disk).text("TEMPLATE/DEV_PREFIX"), "sd")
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
	for _, slot := range input.SortedKeys(all) {
		nics = append(nics, all[slot])
	}
	return nics
}
