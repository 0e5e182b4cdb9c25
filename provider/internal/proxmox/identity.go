package proxmox

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// strangerError says that our VM is gone and that its VMID now holds another.
type strangerError struct{ guest, node string }

func stranger(vm *VM) error { return strangerError{vm.String(), vm.Node} }

func (e strangerError) Error() string {
	return fmt.Sprintf("%v: its VMID now belongs to another guest, %s on %s, which is left alone", errGone, e.guest, e.node)
}

func (strangerError) Unwrap() error { return errGone }

// find reads the VM that a record is about, and fails with errGone if it is proven not to exist.
// A VMID alone is not an identity: it is reused the moment it is free.
func (j *job) find(ctx context.Context) (*VM, error) {
	record := j.record
	identity, err := j.Identity(ctx, record.Cluster)
	if err != nil {
		return nil, err
	}
	if record.Marker != "" {
		// A clone claims its VMID some time after the server has accepted it.
		if err := j.settleAllocations(ctx, time.Time{}); err != nil {
			return nil, err
		}
	}
	vm, err := j.locate(ctx, record.Node, record.VMID)
	// A VM in the making shows nothing but its lock. If we have seen ours whole, this is another.
	if err == nil && (vm.Lock() == "create" || vm.Lock() == "clone") && record.Marker != "" {
		vm, err = j.awaitUnlocked(ctx, vm)
	} else if err == nil && vm.Lock() == "create" {
		vm, err = j.awaitPlaceholder(ctx, vm)
	}
	if err != nil {
		return nil, err
	}
	macs := macHashes(vm)
	declared, _ := j.spec.setting("smbios1", "uuid")
	switch {
	case record.UUID != "" && record.UUID == vm.uuid():
	case record.Marker != "" && record.Marker == vm.Marker:
	case (record.Creating || j.spec.Fresh.Covers(declared.Path)) && declared.Value != "" && declared.Matches(vm.Live):
	case slices.ContainsFunc(macs, func(mac string) bool { return slices.Contains(record.MACs, mac) }):
	case vm.Lock() == "destroyed":
		// The last moment of a destroy, when the config is nothing but this lock.
		if _, err := j.awaitUnlocked(ctx, vm); err != nil {
			return nil, err
		}
		return j.find(ctx)
	case record.Marker != "", vm.Lock() == "create", vm.Lock() == "clone",
		record.UUID != "" && vm.uuid() != "", len(record.MACs) > 0 && len(macs) > 0:
		return nil, stranger(vm)
	case !j.trustIdentity:
		return nil, fmt.Errorf("cannot tell whether %s on %s is still this resource's VM, because there is no SMBIOS UUID or MAC "+
			"address to compare, so it was not touched. If it is, give it a UUID (Options > SMBIOS settings) and run "+
			"`%s=true pulumi refresh` once; if not, `pulumi state delete` the resource", vm, vm.Node, lifecycle.TrustIdentityVariable)
	}
	record.identify(identity, vm)
	return vm, nil
}

// placeholderPatience is ample for the create of a VM without disks.
const placeholderPatience = 3 * time.Second

// awaitPlaceholder gives a VM in the making a moment, since it may be the one with which a killed destroy claimed our VMID again.
func (j *job) awaitPlaceholder(ctx context.Context, vm *VM) (*VM, error) {
	brief, cancel := context.WithTimeout(ctx, placeholderPatience)
	defer cancel()
	vm, err := j.awaitUnlocked(brief, vm)
	if brief.Err() != nil && ctx.Err() == nil {
		return vm, nil
	}
	return vm, err
}

// identify makes the record one of this VM.
func (r *Record) identify(cluster string, vm *VM) {
	if r.UUID != vm.uuid() && len(r.SeedPlaces) > 0 {
		r.SeedUUID = new(r.seedUUID())
	}
	r.Cluster, r.VMID, r.UUID, r.MACs = cluster, vm.VMID, vm.uuid(), macHashes(vm)
	if r.UUID != "" {
		r.Marker = ""
	}
	if r.Node != vm.Node {
		r.followMigration(vm)
	}
	r.Node = vm.Node
}

// followMigration takes the names that the volumes have on the VM's new node.
func (r *Record) followMigration(vm *VM) {
	for slot, kept := range r.Kept {
		if volume := vm.Live.volume(kept.Key); volume != "" && vm.Live.slotOf(kept.Volume) != kept.Key {
			r.Kept[slot] = Kept{volume, kept.Key}
		}
	}
	for slot, volume := range vm.Volumes() {
		if !isUnused(vm.Live.slotOf(r.Volumes[slot])) {
			r.Volumes[slot] = volume
		}
	}
}

func macHashes(vm *VM) (hashes []string) {
	for _, key := range vm.Live.keys(isNIC) {
		if mac := vm.Live.options(key)["macaddr"]; mac != "" {
			hashes = append(hashes, lifecycle.Hash(strings.ToUpper(mac)))
		}
	}
	return hashes
}
