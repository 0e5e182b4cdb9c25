package opennebula

import (
	"context"
	"fmt"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// changeDevices acts on the VM's devices, which may change the state of images too.
func (o *operation) changeDevices(ctx context.Context, took func(vm) bool, method string, args ...any) error {
	delete(o.catalog.pools, images)
	after, err := o.cloud.vms.sendAndConfirm(ctx, o.vm, took, method, args...)
	if err == nil {
		o.vm = after
	}
	return err
}

// recordDevices records that dropping these inputs is to undo them.
func (o *operation) recordDevices(name string) {
	for _, path := range o.spec.devicePaths() {
		if (input.Paths{name}).Covers(path) && !slices.Contains(o.record.Devices, path) {
			o.record.Devices = append(o.record.Devices, path)
		}
	}
}

type attachDisk struct {
	disk   *element
	source string
}

func (s attachDisk) String() string {
	return fmt.Sprintf("attach %s (%s)", s.disk.text("TARGET"), s.source)
}

func (s attachDisk) Apply(ctx context.Context, o *operation) error {
	target := s.disk.text("TARGET")
	if id := s.disk.number("IMAGE_ID"); id != none {
		image, err := o.cloud.inventory.waitForIdleImage(ctx, id)
		if err != nil {
			return err
		}
		if o.exchanged[id] {
			if err := o.cloud.awaitUnused(ctx, id, o.id, whyBorrow); err != nil {
				return err
			}
		}
		// Kept data is used in place, so that it stays kept when it is dropped again.
		if image.text("NAME") == keptName(o.vm, target) && image.number("PERSISTENT") != 1 {
			if err := o.cloud.client.send(ctx, "image.persistent", id, true); err != nil {
				return err
			}
		}
	}
	o.recordDevices(diskPath(target))
	return o.changeDevices(ctx, func(v vm) bool { return v.disks()[target] != nil }, "vm.attach", document(s.disk))
}

type detachDisk struct {
	lifecycle.Loss
	target string
	// saved is set if the data lives on only as the target's kept image.
	saved bool
}

// Disruptive is true also where the data stays, since the guest loses a disk.
func (detachDisk) Disruptive() bool { return true }

func (s detachDisk) Apply(ctx context.Context, o *operation) error {
	disk := oneDisk{seen: o.vm, target: s.target, leaves: true}
	if s.saved {
		disk.savedAs = o.catalog.keptImage(o.vm, s.target)
		if disk.savedAs == nil {
			return errChanged(o.vm)
		}
	}
	delete(o.catalog.pools, images)
	if err := o.cloud.gate(ctx, s.Loss, disk, "vm.detach", o.id, o.vm.disks()[s.target].number("DISK_ID")); err != nil {
		return err
	}
	_, err := o.cloud.vms.confirm(ctx, o.vm, func(v vm) bool { return v.disks()[s.target] == nil })
	return err
}

type growDisk struct {
	lifecycle.Loss
	target string
	size   input.Size
}

func (s growDisk) Apply(ctx context.Context, o *operation) error {
	return o.cloud.grow(ctx, s.Loss, o.vm, s.target, s.size)
}

func (c *Cloud) grow(ctx context.Context, loss lifecycle.Loss, v vm, target string, size input.Size) error {
	err := c.gate(ctx, loss, oneDisk{seen: v, target: target}, "vm.diskresize", v.id(), v.disks()[target].number("DISK_ID"), mebibytes(size))
	if err != nil {
		return err
	}
	_, err = c.vms.confirm(ctx, v, func(v vm) bool { return v.disks()[target].size("SIZE") >= size })
	return err
}

func saveDisk(target, name string) step {
	return lifecycle.Action[*operation]{
		What: fmt.Sprintf("save the data of %s as image %s", target, name),
		Do: func(ctx context.Context, o *operation) error {
			delete(o.catalog.pools, images)
			disk := o.vm.disks()[target]
			image, err := o.cloud.inventory.copyOnce(ctx, name, "vm.disksaveas", o.id, disk.number("DISK_ID"), name, "", none)
			if err != nil {
				return err
			}
			if image.number("STATE") != imageReady || image.size("SIZE") < disk.size("SIZE") {
				return fmt.Errorf("the copy ended in state %s with %s of %s, so the disk stays attached. "+
					"Check the space on its datastore, then run the command again", imageState(image), image.size("SIZE"), disk.size("SIZE"))
			}
			o.saved[target] = o.vm.historySequence()
			return nil
		},
	}
}

type deleteKept struct {
	lifecycle.Loss
	image *element
}

func (s deleteKept) Apply(ctx context.Context, o *operation) error {
	delete(o.catalog.pools, images)
	return o.cloud.deleteImage(ctx, s.Loss, s.image)
}

type attachNIC struct {
	slot string
	nic  *element
	// formerIP is the address that the slot last had on this network.
	formerIP string
}

func (s attachNIC) String() string { return "attach " + s.slot }

func (s attachNIC) Apply(ctx context.Context, o *operation) error {
	o.recordDevices(nicPath(s.slot))
	attach := func(nic *element) error {
		return o.changeDevices(ctx, func(v vm) bool { return v.nics()[s.slot].text(markDevice) == s.slot }, "vm.attachnic", document(nic))
	}
	if s.formerIP != "" {
		nic := s.nic.clone()
		nic.set("IP", s.formerIP)
		if err := attach(nic); !messageContains(err, "Cannot get IP/MAC lease") {
			return err
		}
		lifecycle.Warnf(ctx, "%s gets a new address, since %s has been given to another NIC", s.slot, s.formerIP)
	}
	return attach(s.nic)
}

type detachNIC struct{ slot string }

func (detachNIC) Disruptive() bool { return true }
func (s detachNIC) String() string { return "detach " + s.slot }

func (s detachNIC) Apply(ctx context.Context, o *operation) error {
	id := o.vm.nics()[s.slot].number("NIC_ID")
	return o.changeDevices(ctx, func(v vm) bool {
		return first(v.all("TEMPLATE/NIC"), func(nic *element) bool { return nic.number("NIC_ID") == id }) == nil
	}, "vm.detachnic", id)
}

// replugNIC makes a change that an attached NIC does not allow.
type replugNIC struct {
	slot string
	// old is what to put back if nic is refused.
	nic, old *element
	// moves is set if the address changes.
	moves bool
}

func (replugNIC) Disruptive() bool { return true }

func (s replugNIC) String() string {
	if s.moves {
		return fmt.Sprintf("unplug %s and plug it in again with a new address", s.slot)
	}
	return fmt.Sprintf("unplug %s and plug it in again, keeping its address", s.slot)
}

func (s replugNIC) Apply(ctx context.Context, o *operation) error {
	if err := (detachNIC{s.slot}).Apply(ctx, o); err != nil {
		return err
	}
	err := attachNIC{slot: s.slot, nic: s.nic}.Apply(ctx, o)
	if err != nil && ctx.Err() == nil && lifecycle.ClassOf(err) == lifecycle.Permanent {
		// A refused address must not leave the VM without the NIC that it had.
		if undo := (attachNIC{slot: s.slot, nic: s.old}).Apply(ctx, o); undo != nil {
			return fmt.Errorf("%w; and the old NIC could not be put back: %w", err, undo)
		}
	}
	return err
}

type setGroup struct {
	slot   string
	group  int
	member bool
}

func (s setGroup) String() string {
	if s.member {
		return fmt.Sprintf("add %s to security group %d", s.slot, s.group)
	}
	return fmt.Sprintf("remove %s from security group %d", s.slot, s.group)
}

func (s setGroup) Apply(ctx context.Context, o *operation) error {
	method := "vm.detachsg"
	if s.member {
		method = "vm.attachsg"
	}
	o.recordDevices(nicPath(s.slot, "securityGroups"))
	return o.changeDevices(ctx, func(v vm) bool {
		return slices.Contains(idList(v.nics()[s.slot].text("SECURITY_GROUPS")), s.group) == s.member
	}, method, o.vm.nics()[s.slot].number("NIC_ID"), s.group)
}
