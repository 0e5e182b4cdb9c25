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

// Find reads the guest that a record is about, and fails with ErrGone if it is proven not to exist.
// A VMID alone is not an identity: it is reused the moment it is free.
func (j *Job) Find(ctx context.Context) (*cluster.Guest, error) {
	record := j.record
	identity, err := j.cluster.Identity(ctx, record.Cluster)
	if err != nil {
		return nil, err
	}
	guest, err := j.guests.Locate(ctx, record.Node, record.VMID)
	if errors.Is(err, cluster.ErrGone) && record.Marker != "" {
		err = j.manager.awaitClaim(ctx, record.VMID)
		if err == nil {
			guest, err = j.guests.Locate(ctx, record.Node, record.VMID)
		}
	}
	// A guest that is being made has only a lock. It can be ours only if we have not yet read ours with its config.
	if err == nil && guest.IsBeingMade() && record.Marker != "" {
		guest, err = j.guests.AwaitUnlocked(ctx, guest)
	} else if err == nil && guest.Lock() == "create" {
		guest, err = j.awaitPlaceholder(ctx, guest)
	}
	if err == nil && guest.Lock() == "destroyed" {
		// The last moment of a destroy, when the config is nothing but this lock.
		if _, err := j.guests.AwaitUnlocked(ctx, guest); err != nil {
			return nil, err
		}
		return j.Find(ctx)
	}
	if err != nil {
		return nil, err
	}
	guest, isOurStub, err := j.findRestored(ctx, guest)
	if err != nil || isOurStub {
		return guest, err
	}
	guest.ReadNotes(j.Spec.Value("description", ""))
	if err := j.recognise(guest); err != nil {
		return nil, err
	}
	if err := record.checkRun(guest); err != nil {
		return nil, err
	}
	if record.UUID != guest.UUID() {
		j.tracker.BeforeNewUUID()
	}
	record.Identify(identity, guest)
	return guest, nil
}

// evidence is what a comparison of a record with a guest shows. Only a value that the
// server generated proves anything: another program can declare the same MAC or UUID.
type evidence struct{ generatedSame, generatedDiffers, declaredSame, declaredDiffers bool }

func (e *evidence) weigh(declared, same bool) {
	e.generatedSame = e.generatedSame || (!declared && same)
	e.generatedDiffers = e.generatedDiffers || (!declared && !same)
	e.declaredSame = e.declaredSame || (declared && same)
	e.declaredDiffers = e.declaredDiffers || (declared && !same)
}

func (s *State) evidence(guest *cluster.Guest) (e evidence) {
	record := s.record
	declared := slices.Concat(record.Declared, s.Spec.declaredIdentity())
	wanted, _ := s.Spec.Setting("smbios1", "uuid")
	hasWanted := wanted.Value != "" && wanted.Matches(guest.Live)
	mayHaveWritten := record.Creating || s.Spec.Changed.Covers(wanted.Path)
	switch {
	case guest.Kind.IsContainer && guest.UUID() == record.lateID():
		e.generatedSame = true
	case record.UUID != guest.UUID() && hasWanted && mayHaveWritten:
		e.declaredSame = true // We have written it ourselves.
	case record.UUID != "" && guest.UUID() != "":
		e.weigh(slices.Contains(declared, identityHash(record.UUID)), record.UUID == guest.UUID())
	}
	if macs := macHashes(guest); len(macs) > 0 {
		for _, mac := range record.MACs {
			e.weigh(slices.Contains(declared, mac), slices.Contains(macs, mac))
		}
	}
	// A rollback changes the generation too, so by itself another one does not show that our guest is gone.
	sameGeneration := record.Generation == generationOf(guest)
	if record.Generation != "" && generationOf(guest) != "" && (sameGeneration || len(record.Declared) > 0) {
		e.weigh(false, sameGeneration)
	}
	return e
}

// recognise fails unless the guest is the record's.
func (j *Job) recognise(guest *cluster.Guest) error {
	record, e := j.record, j.evidence(guest)
	noun := j.manager.noun()
	override := fmt.Sprintf("run `%s=true pulumi refresh` once; if not, `pulumi state delete` the resource", lifecycle.TrustIdentityVariable)
	for _, file := range j.tracker.FileNames() {
		override += ", and delete " + file
	}
	hasOurMarker := record.Marker != "" && record.Marker == guest.Marker
	namesOurRun := record.Run != "" && guest.Unfinished() && guest.Marks[cluster.MarkRun] == record.Run
	switch {
	case hasOurMarker, namesOurRun:
		return nil
	case record.isOtherContainer(guest):
		return cluster.ErrStranger(guest) // A restore can keep the MAC addresses, and we give it another id.
	case e.generatedSame, e.declaredSame && guest.Live["name"] == placeholderName:
		return nil
	case record.Marker != "":
		return cluster.ErrStranger(guest)
	case e.declaredSame && (!e.generatedDiffers || j.cluster.TrustIdentity):
		return nil
	case e.declaredSame:
		return fmt.Errorf("cannot tell whether %s on %s is still this resource's %s, so it was not touched. It has the MAC address or UUID "+
			"that the program declares, which another program can declare too, and not what Proxmox generated for ours. If it is ours, %s",
			guest, guest.Node, noun, override)
	case guest.IsBeingMade(), e.generatedDiffers, e.declaredDiffers:
		return cluster.ErrStranger(guest)
	case j.cluster.TrustIdentity:
		return nil
	}
	lacking, remedy := "SMBIOS UUID", "a UUID (Options > SMBIOS settings)"
	if guest.Kind.IsContainer {
		lacking, remedy = "id in its notes", "a NIC"
	}
	return fmt.Errorf("cannot tell whether %s on %s is still this resource's %s, because there is no %s or MAC "+
		"address to compare, so it was not touched. If it is, give it %s and %s", guest, guest.Node, noun, lacking, remedy, override)
}

// isOtherContainer reports a container whose id is not one that we gave the record's.
func (r *Record) isOtherContainer(guest *cluster.Guest) bool {
	return guest.Kind.IsContainer && r.UUID != "" && !slices.Contains([]string{"", r.UUID, r.lateID()}, guest.UUID())
}

// TakenOverError says that the guest which we were creating no longer bears our marker.
type TakenOverError struct{ cluster.StrangerError }

func (e TakenOverError) Error() string {
	return fmt.Sprintf("%s on %s no longer bears the mark of the run that began it, and is left alone. Another run with this project "+
		"and stack name has taken it over, or somebody has edited its notes; if no stack has it, delete it by hand", e.Name, e.Node)
}

// Unwrap makes the error match [cluster.StrangerError] and [cluster.ErrGone].
func (e TakenOverError) Unwrap() error { return e.StrangerError }

// checkRun fails if the guest's marker is no longer the one that the record's create put there.
func (r *Record) checkRun(guest *cluster.Guest) error {
	switch {
	case (r.Run == "" && r.Marker == "") || guest.Live["name"] == placeholderName:
	case guest.Marker == "" && (r.Unmarking || r.Run == ""):
		r.Run, r.Unmarking = "", false
	case guest.Marker == "" || guest.Marks[cluster.MarkRun] != r.Run:
		return TakenOverError{cluster.StrangerError{Name: guest.String(), Node: guest.Node, Guest: guest}}
	}
	return nil
}

// NoteDeclared remembers what of the guest's identity the program chose, since that stays when the input is dropped.
func (r *Record) NoteDeclared(spec *Spec, guest *cluster.Guest) {
	has := append(macHashes(guest), identityHash(guest.UUID()))
	r.Declared = slices.DeleteFunc(r.Declared, func(hash string) bool { return !slices.Contains(has, hash) })
	for _, hash := range spec.declaredIdentity() {
		r.Declared = collections.With(r.Declared, hash)
	}
	r.Generation = ""
	if len(r.Declared) > 0 || r.UUID == "" {
		r.Generation = generationOf(guest)
	}
}

// HasIdentity reports whether anything tells a guest from a later one with its VMID.
func HasIdentity(guest *cluster.Guest) bool {
	return guest.UUID() != "" || len(macHashes(guest)) > 0 || generationOf(guest) != ""
}

func identityHash(value string) string { return lifecycle.Hash(strings.ToUpper(value)) }

// generationOf returns a hash of the id that Proxmox makes anew for each create, clone and rollback.
func generationOf(guest *cluster.Guest) string {
	if id := guest.Live["vmgenid"]; len(id) > 1 {
		return identityHash(id)
	}
	return ""
}

// placeholderPatience is ample for the create of a VM without disks.
const placeholderPatience = 3 * time.Second

// awaitPlaceholder waits briefly for a guest that is being made. It may be the placeholder of a killed destroy: see [teardown.reclaim].
func (j *Job) awaitPlaceholder(ctx context.Context, guest *cluster.Guest) (*cluster.Guest, error) {
	brief, cancel := context.WithTimeout(ctx, placeholderPatience)
	defer cancel()
	guest, err := j.guests.AwaitUnlocked(brief, guest)
	if brief.Err() != nil && ctx.Err() == nil {
		return guest, nil
	}
	return guest, err
}

// Identify makes the record one of this guest.
func (r *Record) Identify(cluster string, guest *cluster.Guest) {
	r.Cluster, r.VMID = cluster, guest.VMID
	r.UUID, r.MACs = guest.UUID(), macHashes(guest)
	if r.UUID != "" {
		r.Marker = ""
	}
	if r.Generation != "" || r.UUID == "" {
		r.Generation = generationOf(guest)
	}
	if r.Node != guest.Node {
		r.followMigration(guest)
	}
	r.Node = guest.Node
}

// followMigration takes the names that the volumes have on the guest's new node.
func (r *Record) followMigration(guest *cluster.Guest) {
	for slot, kept := range r.Kept {
		if volume := guest.Live.Volume(kept.Key); volume != "" && guest.Live.SlotOf(kept.Volume) != kept.Key {
			r.Kept[slot] = Kept{volume, kept.Key, kept.Leaving}
		}
	}
	for slot, volume := range guest.Volumes() {
		if !cluster.IsUnused(guest.Live.SlotOf(r.Volumes[slot])) {
			r.Volumes[slot] = volume
		}
	}
}

func macHashes(guest *cluster.Guest) (hashes []string) {
	for _, key := range guest.Live.Keys(cluster.IsNIC) {
		if mac := guest.Live.Options(key)["macaddr"]; mac != "" {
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
	guest, err := j.guests.Locate(ctx, "", vmid)
	if err == nil && guest.IsBeingMade() {
		guest, err = j.guests.AwaitUnlocked(ctx, guest) // It has no identity yet.
	}
	if err == nil {
		j.record.Identify(identity, guest)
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
	guest, err := j.Find(ctx)
	return guest, j.record, err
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
