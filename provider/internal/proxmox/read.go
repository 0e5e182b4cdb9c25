package proxmox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// ReadVM refreshes a VM. The outcome's VM is nil if it is proven to be gone.
func (c *Cluster) ReadVM(ctx context.Context, spec *Spec, record Record) (Outcome, error) {
	j := c.newJob(spec, record)
	j.spec.HandsOff = lifecycle.Paths{"*"} // A refresh drops nothing.
	err := j.look(ctx)
	if errors.As(err, new(strangerError)) {
		lifecycle.Warnf(ctx, "VM %d: %v", record.VMID, err)
	}
	if errors.Is(err, errGone) {
		// Dropping it from state is the last chance to name what it left behind.
		if left, _ := c.leftovers(ctx, j.record); len(left) > 0 && !errors.As(err, new(strangerError)) {
			lifecycle.Warnf(ctx, "VM %d is gone, but these volumes of it are not: %v. `pvesm free VOLUME` removes each", record.VMID, left)
		}
		return Outcome{}, nil
	}
	if err != nil {
		return Outcome{}, err
	}
	untidy, err := j.leftUntidy(ctx, record)
	if err != nil {
		return Outcome{}, err
	}
	j.record.Unfinished = j.record.Unfinished || untidy
	maps.Copy(j.record.Volumes, j.unclaimed) // The next update finds them again, and has the program to judge by.
	return j.observe(ctx)
}

func (j *job) observe(ctx context.Context) (Outcome, error) {
	if err := j.readMemberships(ctx); err != nil {
		return Outcome{}, err
	}
	j.record.Pending = slices.DeleteFunc(j.record.Pending, func(key string) bool { return !j.vm.isPending(key) })
	j.record.Unfinished = j.record.Unfinished || j.vm.RestartTag != ""
	return Outcome{
		VM: j.vm, Record: *j.record, HA: j.ha.declared(), Pool: j.pool, Firewall: j.firewall,
		Static: staticAddresses(j.vm.effective()), Reported: j.reportedAddresses(ctx),
	}, nil
}

// The last two are bpg's and Telmate's spellings.
var importID = regexp.MustCompile(`(?i)^(?:[a-z0-9.-]+/)?(?:qemu/)?(\d{3,9})$`)

// ParseImportID reads "120", "pve1/120" or "pve1/qemu/120". The node is no part of a VM's identity, so it is not used.
func ParseImportID(id string) (vmid int, err error) {
	m := importID.FindStringSubmatch(lifecycle.Trim(id))
	if m != nil {
		vmid, _ = strconv.Atoi(m[1])
	}
	if vmid < MinVMID {
		return 0, fmt.Errorf("%q does not name a VM. Write its VMID, such as 120, pve1/120 or pve1/qemu/120", id)
	}
	return vmid, nil
}

// ImportVM reads a VM that has no record yet. The outcome's VM is nil if there is none.
func (c *Cluster) ImportVM(ctx context.Context, vmid int) (Outcome, error) {
	j := c.newJob(&Spec{HandsOff: lifecycle.Paths{"*"}}, Record{VMID: vmid, Imported: true})
	identity, err := c.Identity(ctx, "")
	if err != nil {
		return Outcome{}, err
	}
	site, err := c.site(ctx)
	if err != nil {
		return Outcome{}, err
	}
	if site.guests[vmid].Container {
		return Outcome{}, fmt.Errorf("VMID %d is a container. Only QEMU VMs can be imported", vmid)
	}
	if j.vm, err = c.locate(ctx, site.guests[vmid].Node, vmid); errors.Is(err, errGone) {
		return Outcome{}, nil
	} else if err != nil {
		return Outcome{}, err
	}
	switch {
	case j.vm.Lock() == "create" || j.vm.Lock() == "clone":
		return Outcome{}, fmt.Errorf("%s is still being made (lock: %s). Import it when that has finished", j.vm, j.vm.Lock())
	case isHolder(j.vm):
		return Outcome{}, fmt.Errorf("%s only holds a standalone disk. Import it as a virt:proxmox:Disk", j.vm)
	}
	if err := c.readStatus(ctx, j.vm); err != nil {
		return Outcome{}, err
	}
	j.record.identify(identity, j.vm)
	j.trackVolumes()
	if j.record.TagCase, err = c.keepsTagCase(ctx); err != nil {
		return Outcome{}, err
	}
	for slot, volume := range j.vm.Volumes() {
		if h, err := c.holderOf(ctx, j.vm, volume); err != nil {
			return Outcome{}, err
		} else if h != nil {
			j.record.Disks[slot] = h.id()
		}
	}
	// What the VM belongs to is part of what is imported, whatever the program will declare.
	j.pool = site.guests[vmid].Pool
	if err := j.importFirewall(ctx); err != nil {
		return Outcome{}, err
	}
	if j.vm.HAManaged {
		if j.ha, err = c.readHA(ctx, vmid); err != nil && !forbidden(err) {
			return Outcome{}, err
		}
	}
	return j.observe(ctx)
}
