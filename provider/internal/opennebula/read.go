package opennebula

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// Outcome is what is known about a VM after an operation.
type Outcome struct {
	ID          int
	Status      lifecycle.Power
	Host        string
	Addresses   lifecycle.Addresses
	MACs        map[string]string
	KeptVolumes map[string]string
	Pending     []string
	IPv4, IPv6  string
	Record      Record
	// Borrowed holds, by target, the diskId that state has. Only an operation's prior outcome has it.
	Borrowed map[string]string
	// TakenBack holds, by address, the values that the VM has in place of those that it would not start with.
	TakenBack map[string]string
	// UnknownOutputs lists the outputs that a preview cannot know.
	UnknownOutputs []string
}

// outcomeOf describes the VM for state. What the VM does not show comes from prior.
func outcomeOf(f facts, prior Outcome) Outcome {
	out := Outcome{
		ID: f.vm.id(), Status: f.vm.state().status(), Host: f.vm.value(addressHost), Addresses: f.vm.addresses(prior.Addresses),
		MACs: map[string]string{}, KeptVolumes: prior.KeptVolumes, Record: f.record,
	}
	out.IPv4 = out.Addresses.Primary(false, prior.IPv4)
	out.IPv6 = out.Addresses.Primary(true, prior.IPv6)
	if _, listed := f.catalog.pools[images]; listed {
		// An interrupted run may have kept data without recording it.
		f.record.Kept = slices.Concat(f.record.Kept, detachedImages(f))
		f.record.Kept = slices.Compact(input.SortSlots(f.record.Kept))
		out.KeptVolumes = keptVolumes(f)
		out.Record.Kept = f.record.Kept
	}
	out.Record.Identity = Identity{Cloud: f.catalog.session.identity, Born: f.vm.text("STIME")}
	out.Record.Leases = collections.CopyMap(f.record.Leases)
	for slot, nic := range f.vm.nics() {
		out.MACs[slot] = nic.text("MAC")
		out.Record.Leases[slot] = Lease{nic.number("NETWORK_ID"), nic.text("IP")}
	}
	out.Record.KeptSizes = collections.CopyMap(f.record.KeptSizes)
	for target, disk := range f.vm.disks() {
		// A resize shows its new size while it may still fail.
		if id := disk.number("IMAGE_ID"); disk.text("IMAGE") == keptName(f.vm, target) && !f.vm.state().transient() {
			out.Record.KeptSizes[target] = ImageSize{id, f.trueSize(target, id, disk.size("SIZE"))}
		}
	}
	return out
}

// detachedImages lists the targets whose kept image has taken the place of a disk.
func detachedImages(f facts) (targets []string) {
	for target := range f.catalog.keptImages(f.vm) {
		if f.vm.disks()[target].text(markDevice) != ownDisk {
			targets = append(targets, target)
		}
	}
	return targets
}

// keptOnVM stands in keptVolumes for a disk that stays attached.
const keptOnVM = "attached"

// keptVolumes says where the data of each dropped disk is: in an image, or still on the VM.
func keptVolumes(f facts) map[string]string {
	kept := map[string]string{}
	for _, target := range f.record.Kept {
		disk := f.vm.disks()[target]
		image := f.catalog.keptImage(f.vm, target)
		_, declared := f.spec.Disks[target]
		if image != nil && disk.number("IMAGE_ID") != image.id() {
			kept[target] = image.text("NAME")
		} else if !declared && disk.text(markDevice) == ownDisk && disk.text("IMAGE_ID") == "" {
			kept[target] = keptOnVM
		}
	}
	return kept
}

// Observed is a VM in the terms of a [Spec]. What is absent on the server is absent here.
type Observed struct {
	Outcome
	// Drifted holds, by address, the server's value for each setting that it does not have.
	// The value is empty if there is none, or if it cannot be told what was declared.
	Drifted map[string]string
	// Values is what an import has instead: the value at each address that it asked for, and every tag.
	Values map[string]string
	Disks  map[string]DiskSpec
	NICs   map[string]NICSpec
}

// Read inspects a VM, and repeats the spec's own spelling wherever the VM agrees with it.
// It never waits. It returns nil for a VM that is gone.
func (c *Cloud) Read(ctx context.Context, spec Spec, prior Outcome) (*Observed, error) {
	o, err := c.newOperation(ctx, spec, prior, false)
	if err != nil {
		return nil, err
	}
	o.vm, err = c.inspectOwnVM(ctx, prior)
	switch {
	case isTakenOver(err):
		lifecycle.Warnf(ctx, "VM %d: %v", prior.ID, errTakenOver)
		return nil, nil
	case err != nil:
		return nil, err
	case o.vm.gone():
		return nil, o.warnOfKeptImages(ctx, prior)
	}
	o.leaveOut(o.unfitForOneContext())
	if err := o.inspectSurroundings(ctx); err != nil {
		return nil, err
	}
	if o.record.Unfinished {
		clear(o.record.Written) // The hashes are of inputs that Pulumi has not stored.
	}
	o.record.Unfinished = o.record.Unfinished || o.vm.mark(markRestarting) != "" || o.vm.state().ending()
	o.record.Run = o.claim.stored()
	for _, note := range o.orphanedDevices() {
		lifecycle.Warnf(ctx, "%s", note)
	}
	return observe(o.facts, prior), nil
}

// observe puts the VM in the terms of the spec. An input that waits for a restart reads as declared.
func observe(f facts, prior Outcome) *Observed {
	seen := &Observed{Outcome: outcomeOf(f, prior), Disks: observeDisks(f), NICs: observeNICs(f)}
	seen.Pending = stillPending(f, prior.Pending)
	seen.Drifted = drift(f, seen.Pending)
	for _, path := range seen.Pending {
		if keys := input.SplitPath(path); keys[0] == "disks" && f.spec.Disks[keys[1]] != (DiskSpec{}) {
			seen.Disks[keys[1]] = f.spec.Disks[keys[1]]
		}
	}
	return seen
}

// stillPending returns those of the inputs that were waiting for a restart which the VM still lacks.
func stillPending(f facts, pending input.Paths) []string {
	// An input that has had to wait could not be changed live.
	f.notLive = map[string]bool{}
	for address, s := range f.spec.Settings {
		f.notLive[address] = slices.ContainsFunc(s.Paths, pending.Covers)
	}
	outstanding := planVM(f).restartFor
	return slices.DeleteFunc(slices.Clone(pending), func(path string) bool { return !slices.Contains(outstanding, path) })
}

// drift returns the value of [Observed.Drifted].
func drift(f facts, pending input.Paths) map[string]string {
	drifted := map[string]string{}
	for address, s := range f.spec.Settings {
		value := f.vm.value(address)
		switch {
		case s.AtCreation, slices.ContainsFunc(s.Paths, pending.Covers), f.vm.holds(address, s, f.record.Written):
		case (address == addressHost || address == addressDatastore) && value == "":
		case address == addressDatastore && refersTo(s.Value, value, f.catalog.byID(datastores, f.vm.history().number("DS_ID")).text("NAME")):
		case s.opaque(address):
			drifted[address] = ""
		default:
			drifted[address] = value
		}
	}
	return drifted
}

// warnOfKeptImages names what a VM that somebody else terminated leaves behind, since a refresh deletes nothing.
func (o *operation) warnOfKeptImages(ctx context.Context, prior Outcome) error {
	o.vm = prior.terminated()
	if err := o.cloud.inventory.fill(ctx, o.catalog, images); err != nil {
		return err
	}
	kept := o.catalog.keptImages(o.vm)
	for _, target := range input.SortedKeys(kept) {
		lifecycle.Warnf(ctx, "VM %d is gone, and the kept data of its %s remains. To delete it, run `oneimage delete %s`", prior.ID, target, kept[target].text("NAME"))
	}
	return nil
}

// terminated stands for a VM whose record may have been purged. Kept data is still named for it.
func (o Outcome) terminated() vm {
	return vm{newElement("VM", "ID", strconv.Itoa(o.ID), "STIME", o.Record.Born, "STATE", "6")}
}

func observeDisks(f facts) map[string]DiskSpec {
	disks := map[string]DiskSpec{}
	for target, disk := range f.vm.disks() {
		want := f.spec.Disks[target]
		seen := DiskSpec{Size: disk.size("SIZE")}
		switch {
		case f.isDisk(want.DiskID, disk):
			seen.DiskID = want.DiskID
		case want.DiskID != "" && disk.text(markDevice) != ownDisk && !f.isBorrowed(disk):
			// Any diskId keeps this a Disk's target in state. The image's real id would let an update treat it as that Disk.
			seen.DiskID = "another disk, attached by hand"
		case persistent(disk) && disk.text("IMAGE") != keptName(f.vm, target):
			seen.DiskID = disk.text("IMAGE_ID")
		}
		disks[target] = seen
	}
	return disks
}

func observeNICs(f facts) map[string]NICSpec {
	nics := map[string]NICSpec{}
	for slot, nic := range f.vm.nics() {
		want := f.spec.NICs[slot]
		seen := NICSpec{Network: f.catalog.referenceTo(networks, nic.number("NETWORK_ID"), want.Network), IPv4: nic.text("IP"), Model: nic.text("MODEL")}
		others := idList(nic.text("SECURITY_GROUPS"))
		for _, ref := range want.SecurityGroups {
			if group, _ := f.catalog.resolve(securityGroups, ref); slices.Contains(idList(nic.text("SECURITY_GROUPS")), group.id()) {
				seen.SecurityGroups = append(seen.SecurityGroups, ref)
				others = without(others, []int{group.id()})
			}
		}
		for _, id := range without(others, networkGroups(f.catalog.networkOf(nic), nic)) {
			seen.SecurityGroups = append(seen.SecurityGroups, f.catalog.referenceTo(securityGroups, id, ""))
		}
		nics[slot] = seen
	}
	return nics
}

// referenceTo refers to an object: as preferred does if that leads to it, else by its name if that does, else by its id.
func (c catalog) referenceTo(k kind, id int, preferred string) string {
	if id == none {
		return preferred
	}
	for _, ref := range []string{preferred, c.byID(k, id).text("NAME")} {
		if found, _ := c.resolve(k, ref); found.id() == id {
			return ref
		}
	}
	return strconv.Itoa(id)
}

// Import finds a VM by id or name. It reads the given addresses. It returns nil for a VM that is gone.
func (c *Cloud) Import(ctx context.Context, ref string, addresses []string) (*Observed, error) {
	o, err := c.newOperation(ctx, Spec{}, Outcome{Record: Record{Imported: true}}, false)
	if err != nil {
		return nil, err
	}
	o.catalog.renew()
	o.vm, err = c.findVM(ctx, o.catalog, ref)
	if err != nil || o.vm.gone() {
		return nil, err
	}
	if err := c.inventory.fill(ctx, o.catalog, networks, securityGroups); err != nil {
		return nil, err
	}
	seen := &Observed{Outcome: outcomeOf(o.facts, Outcome{}), Values: map[string]string{}, Disks: observeDisks(o.facts), NICs: observeNICs(o.facts)}
	for _, address := range addresses {
		seen.Values[address] = o.vm.value(address)
	}
	for key, value := range o.vm.tags() {
		seen.Values[Attributes+"/"+key] = value
	}
	return seen, nil
}

func (c *Cloud) findVM(ctx context.Context, cat catalog, ref string) (vm, error) {
	id, err := parseID(ref)
	if err != nil {
		if err := c.inventory.fill(ctx, cat, machines); err != nil {
			return vm{}, err
		}
		found, err := cat.resolve(machines, input.Trim(ref))
		if err != nil {
			return vm{}, err
		}
		id = found.id()
	}
	return c.vms.inspect(ctx, id)
}

// tags returns the free attributes that could be declared as tags.
func (v vm) tags() map[string]string {
	tags := map[string]string{}
	for _, attribute := range v.find(Attributes).children() {
		if len(attribute.Children) == 0 && strings.TrimSpace(attribute.Text) != "" && CheckKey(Attributes, attribute.tag) == nil {
			tags[attribute.tag] = storedText(attribute.Text)
		}
	}
	return tags
}

// Found is an object that was looked up. Which fields are set depends on its kind.
type Found struct {
	ID          int
	Name, Owner string

	// Type, of an image or a datastore, and State, of an image, are the server's names in lower case.
	Type, State string
	Datastore   string
	Persistent  bool
	// Size is an image's, a datastore's capacity, or the memory of a template or VM.
	Size, Free input.Size

	CPU  float64
	VCPU int

	Bridge, Gateway string
	UsedLeases      int

	VM   Outcome
	Tags map[string]string
	// Unfinished marks a VM whose create was killed.
	Unfinished bool
}

func (c *Cloud) find(ctx context.Context, k kind, ref string) (*element, Found, error) {
	cat, err := c.inventory.newCatalog(ctx, k)
	if err != nil {
		return nil, Found{}, err
	}
	e, err := cat.resolve(k, input.Trim(ref))
	return e, describe(e), err
}

func describe(e *element) Found {
	found := Found{ID: e.id(), Name: e.text("NAME"), Owner: e.text("UNAME"), Size: e.size("TEMPLATE/MEMORY"), VCPU: max(e.number("TEMPLATE/VCPU"), 1)}
	_, _ = fmt.Sscan(e.text("TEMPLATE/CPU"), &found.CPU) // Without one it stays zero.
	return found
}

// FindVM looks a VM up by name or id.
func (c *Cloud) FindVM(ctx context.Context, ref string) (Found, error) {
	cat, err := c.inventory.newCatalog(ctx)
	if err != nil {
		return Found{}, err
	}
	v, err := c.findVM(ctx, cat, ref)
	if err == nil && v.gone() {
		err = fmt.Errorf("there is no VM %s, or it has been terminated", ref)
	}
	found := describe(v.element)
	found.VM = outcomeOf(facts{vm: v, catalog: cat}, Outcome{})
	found.Tags = v.tags()
	found.Unfinished = v.mark(markCreating) != ""
	return found, err
}

// FindTemplate looks a template up by name or id.
func (c *Cloud) FindTemplate(ctx context.Context, ref string) (Found, error) {
	_, found, err := c.find(ctx, templates, ref)
	return found, err
}

// FindImage looks an image up by name or id.
func (c *Cloud) FindImage(ctx context.Context, ref string) (Found, error) {
	e, found, err := c.find(ctx, images, ref)
	found.Type = strings.ToLower(nameOf(imageTypeNames, "TYPE", e.number("TYPE")))
	found.State = strings.ToLower(nameOf(imageStateNames, "STATE", e.number("STATE")))
	found.Datastore = e.text("DATASTORE")
	found.Persistent = e.number("PERSISTENT") == 1
	found.Size = e.size("SIZE")
	return found, err
}

// FindNetwork looks a virtual network up by name or id.
func (c *Cloud) FindNetwork(ctx context.Context, ref string) (Found, error) {
	e, found, err := c.find(ctx, networks, ref)
	found.Bridge = e.text("BRIDGE")
	found.Gateway = e.text("TEMPLATE/GATEWAY")
	found.UsedLeases = max(e.number("USED_LEASES"), 0)
	return found, err
}

// FindDatastore looks a datastore up by name or id.
func (c *Cloud) FindDatastore(ctx context.Context, ref string) (Found, error) {
	e, found, err := c.find(ctx, datastores, ref)
	found.Type = nameOf([]string{"image", "system", "file", "backup"}, "type", e.number("TYPE"))
	found.Size = e.size("TOTAL_MB")
	found.Free = e.size("FREE_MB")
	return found, err
}
