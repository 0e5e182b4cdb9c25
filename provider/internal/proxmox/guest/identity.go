package guest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// TakenOverError says that the VM which we were creating no longer bears our marker.
type TakenOverError struct{ cluster.StrangerError }

func (e TakenOverError) Error() string {
	return fmt.Sprintf("%s on %s no longer bears the mark of the run that began it, and is left alone. Another run with this project "+
		"and stack name has taken it over, or somebody has edited its notes; if no stack has it, delete it by hand", e.Name, e.Node)
}

func (e TakenOverError) Unwrap() error { return e.StrangerError }

// Find reads the VM that a record is about, and fails with ErrGone if it is proven not to exist.
// A VMID alone is not an identity: it is reused the moment it is free.
func (j *Job) Find(ctx context.Context) (*cluster.Guest, error) {
	record := j.record
	identity, err := j.cluster.Identity(ctx, record.Cluster)
	if err != nil {
		return nil, err
	}
	vm, err := j.guests.Locate(ctx, record.Node, record.VMID)
	if errors.Is(err, cluster.ErrGone) && record.Marker != "" {
		err = j.manager.awaitClaim(ctx, record.VMID)
		if err == nil {
			vm, err = j.guests.Locate(ctx, record.Node, record.VMID)
		}
	}
	// A VM in the making shows nothing but its lock. If we have seen ours whole, this is another.
	if err == nil && vm.IsBeingMade() && record.Marker != "" {
		vm, err = j.guests.AwaitUnlocked(ctx, vm)
	} else if err == nil && vm.Lock() == "create" {
		vm, err = j.awaitPlaceholder(ctx, vm)
	}
	if err == nil && vm.Lock() == "destroyed" {
		// The last moment of a destroy, when the config is nothing but this lock.
		if _, err := j.guests.AwaitUnlocked(ctx, vm); err != nil {
			return nil, err
		}
		return j.Find(ctx)
	}
	if err != nil {
		return nil, err
	}
	vm.ReadNotes(j.Spec.Value("description", ""))
	if err := j.recognise(vm); err != nil {
		return nil, err
	}
	if err := record.checkRun(vm); err != nil {
		return nil, err
	}
	if record.UUID != vm.UUID() {
		j.tracker.BeforeNewUUID()
	}
	record.Identify(identity, vm)
	return vm, nil
}

// evidence is what a comparison of a record with a VM shows. Only a value that the
// server generated proves anything: another program can declare the same MAC or UUID.
type evidence struct{ generatedSame, generatedDiffers, declaredSame, declaredDiffers bool }

func (e *evidence) weigh(declared, same bool) {
	e.generatedSame = e.generatedSame || (!declared && same)
	e.generatedDiffers = e.generatedDiffers || (!declared && !same)
	e.declaredSame = e.declaredSame || (declared && same)
	e.declaredDiffers = e.declaredDiffers || (declared && !same)
}

func (s *State) evidence(vm *cluster.Guest) (e evidence) {
	record := s.record
	declared := slices.Concat(record.Declared, s.Spec.declaredIdentity())
	wanted, _ := s.Spec.Setting("smbios1", "uuid")
	switch {
	case record.UUID != vm.UUID() && wanted.Value != "" && wanted.Matches(vm.Live) && (record.Creating || s.Spec.Changed.Covers(wanted.Path)):
		e.declaredSame = true // We have written it ourselves.
	case record.UUID != "" && vm.UUID() != "":
		e.weigh(slices.Contains(declared, identityHash(record.UUID)), record.UUID == vm.UUID())
	}
	if macs := macHashes(vm); len(macs) > 0 {
		for _, mac := range record.MACs {
			e.weigh(slices.Contains(declared, mac), slices.Contains(macs, mac))
		}
	}
	if record.Generation != "" && generationOf(vm) != "" {
		e.weigh(false, record.Generation == generationOf(vm))
	}
	return e
}

// recognise fails unless the VM is the record's.
func (j *Job) recognise(vm *cluster.Guest) error {
	record, e := j.record, j.evidence(vm)
	override := fmt.Sprintf("run `%s=true pulumi refresh` once; if not, `pulumi state delete` the resource", lifecycle.TrustIdentityVariable)
	for _, file := range j.tracker.FileNames() {
		override += ", and delete " + file
	}
	hasOurMark := (record.Marker != "" && record.Marker == vm.Marker) || (record.Run != "" && vm.Unfinished() && vm.Marks[cluster.MarkRun] == record.Run)
	switch {
	case hasOurMark, e.generatedSame, e.declaredSame && vm.Live["name"] == placeholderName:
		return nil
	case record.Marker != "":
		return cluster.ErrStranger(vm)
	case e.declaredSame && (!e.generatedDiffers || j.cluster.TrustIdentity):
		return nil
	case e.declaredSame:
		return fmt.Errorf("cannot tell whether %s on %s is still this resource's VM, so it was not touched. It has the MAC address or UUID "+
			"that the program declares, which another program can declare too, and not what Proxmox generated for ours. If it is ours, %s",
			vm, vm.Node, override)
	case vm.IsBeingMade(), e.generatedDiffers, e.declaredDiffers:
		return cluster.ErrStranger(vm)
	case j.cluster.TrustIdentity:
		return nil
	}
	return fmt.Errorf("cannot tell whether %s on %s is still this resource's VM, because there is no SMBIOS UUID or MAC "+
		"address to compare, so it was not touched. If it is, give it a UUID (Options > SMBIOS settings) and %s", vm, vm.Node, override)
}

// checkRun fails if the VM's marker is no longer the one that the record's create put there.
func (r *Record) checkRun(vm *cluster.Guest) error {
	switch {
	case (r.Run == "" && r.Marker == "") || vm.Live["name"] == placeholderName:
	case vm.Marker == "" && (r.Unmarking || r.Run == ""):
		r.Run, r.Unmarking = "", false
	case vm.Marker == "" || vm.Marks[cluster.MarkRun] != r.Run:
		return TakenOverError{cluster.StrangerError{Name: vm.String(), Node: vm.Node, Guest: vm}}
	}
	return nil
}

// NoteDeclared remembers what of the VM's identity the program chose, since that stays when the input is dropped.
func (r *Record) NoteDeclared(spec *Spec, vm *cluster.Guest) {
	has := append(macHashes(vm), identityHash(vm.UUID()))
	r.Declared = slices.DeleteFunc(r.Declared, func(hash string) bool { return !slices.Contains(has, hash) })
	for _, hash := range spec.declaredIdentity() {
		r.Declared = collections.With(r.Declared, hash)
	}
	r.Generation = ""
	if len(r.Declared) > 0 {
		r.Generation = generationOf(vm)
	}
}

func identityHash(value string) string { return lifecycle.Hash(strings.ToUpper(value)) }

// generationOf returns a hash of the id that Proxmox makes anew for each create, clone and rollback.
func generationOf(v *cluster.Guest) string {
	if id := v.Live["vmgenid"]; len(id) > 1 {
		return identityHash(id)
	}
	return ""
}

// placeholderPatience is ample for the create of a VM without disks.
const placeholderPatience = 3 * time.Second

// awaitPlaceholder gives a VM in the making a moment, since it may be the one with which a killed destroy claimed our VMID again.
func (j *Job) awaitPlaceholder(ctx context.Context, vm *cluster.Guest) (*cluster.Guest, error) {
	brief, cancel := context.WithTimeout(ctx, placeholderPatience)
	defer cancel()
	vm, err := j.guests.AwaitUnlocked(brief, vm)
	if brief.Err() != nil && ctx.Err() == nil {
		return vm, nil
	}
	return vm, err
}

// Identify makes the record one of this VM.
func (r *Record) Identify(cluster string, vm *cluster.Guest) {
	r.Cluster, r.VMID, r.UUID, r.MACs = cluster, vm.VMID, vm.UUID(), macHashes(vm)
	if r.UUID != "" {
		r.Marker = ""
	}
	if r.Generation != "" {
		r.Generation = generationOf(vm)
	}
	if r.Node != vm.Node {
		r.followMigration(vm)
	}
	r.Node = vm.Node
}

// followMigration takes the names that the volumes have on the VM's new node.
func (r *Record) followMigration(vm *cluster.Guest) {
	for slot, kept := range r.Kept {
		if volume := vm.Live.Volume(kept.Key); volume != "" && vm.Live.SlotOf(kept.Volume) != kept.Key {
			r.Kept[slot] = Kept{volume, kept.Key, kept.Leaving}
		}
	}
	for slot, volume := range vm.Volumes() {
		if !cluster.IsUnused(vm.Live.SlotOf(r.Volumes[slot])) {
			r.Volumes[slot] = volume
		}
	}
}

func macHashes(vm *cluster.Guest) (hashes []string) {
	for _, key := range vm.Live.Keys(cluster.IsNIC) {
		if mac := vm.Live.Options(key)["macaddr"]; mac != "" {
			hashes = append(hashes, identityHash(mac))
		}
	}
	return hashes
}

// identifyAs makes a record that has only a VMID one of the guest that has it now.
func (j *Job) identifyAs(ctx context.Context, vmid int) error {
	identity, err := j.cluster.Identity(ctx, "")
	if err != nil {
		return err
	}
	vm, err := j.guests.Locate(ctx, "", vmid)
	if err == nil && vm.IsBeingMade() {
		vm, err = j.guests.AwaitUnlocked(ctx, vm) // It has no identity yet.
	}
	if err == nil {
		j.record.Identify(identity, vm)
	}
	return err
}

// findByRecord reads the guest that a record is about. It returns the record as it is afterwards.
func (m *Manager) findByRecord(ctx context.Context, record Record) (*cluster.Guest, *Record, error) {
	j := m.plainJob(record)
	if record.Cluster == "" {
		if err := j.identifyAs(ctx, record.VMID); err != nil {
			return nil, nil, err
		}
	}
	vm, err := j.Find(ctx)
	return vm, j.record, err
}

// declaredIdentity returns hashes of the MAC addresses and the UUID that the program chooses.
func (s *Spec) declaredIdentity() (hashes []string) {
	for _, setting := range s.Settings {
		if setting.Option == "macaddr" || setting.Location == (cluster.Location{Key: "smbios1", Option: "uuid"}) {
			hashes = collections.With(hashes, identityHash(setting.Value))
		}
	}
	return hashes
}
