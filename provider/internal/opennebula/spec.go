package opennebula

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// An address names one value of a VM: an attribute of its template, such as MEMORY or OS/ARCH,
// one below [Attributes], or one of the properties below. Addresses are stored in state.
const (
	// Context is the section that the guest reads at boot.
	Context = "CONTEXT"
	// Attributes is the section of free attributes.
	Attributes = "USER_TEMPLATE"

	addressName        = "NAME"
	addressOwner       = "OWNER"
	addressGroup       = "GROUP"
	addressPermissions = "PERMISSIONS"
	addressHost        = "HOST"
	addressDatastore   = "SYSTEM_DATASTORE"
	addressCPU         = "CPU"
	addressVCPU        = "VCPU"
	addressMemory      = "MEMORY"
)

// Attributes that we leave on the server.
const (
	// markDevice is on each disk and NIC that we added.
	markDevice = "PULUMI_VIRT"
	// markCreating is on an object until its create has finished.
	markCreating = "PULUMI_VIRT_CREATING"
	// markRun names the run that is at work on that create.
	markRun = "PULUMI_VIRT_RUN"
	// markApplied lists what that create has written to a VM.
	markApplied = "PULUMI_VIRT_APPLIED"
	// markVM is the id of the VM that the other attributes were written to, so that they do not count on a copy.
	markVM = "PULUMI_VIRT_VM"
	// markRestarting is on a VM from before we shut it down until it is ready again.
	markRestarting = "PULUMI_VIRT_RESTARTING"
	// markFallback goes with markRestarting. It has the capacity that the restart replaces.
	markFallback = "PULUMI_VIRT_FALLBACK"
	// markDisk is on the image that a Disk has moved to.
	markDisk = "PULUMI_VIRT_DISK"
)

// A Setting is the declared value of one address, which names an attribute of a VM: MEMORY, or CONTEXT/PASSWORD.
type Setting struct {
	Value string
	// Paths are the inputs that it is made from.
	Paths input.Paths
	// Salted marks a value that differs each time that it is made from the same inputs.
	Salted bool
	// AtCreation marks a value that only a create can write.
	AtCreation bool
	// Earlier is what release 0.1.0 made of the same inputs. A VM that has it needs no write.
	Earlier string
	// OneContext marks a variable that repeats a part of cloudInit for one-context. Not every VM gets it.
	OneContext bool
}

// DiskSpec is one declared disk of a VM. Zero values are unset.
type DiskSpec struct {
	Image, DiskID string
	Size          input.Size
}

// NICSpec is one declared NIC. Zero values are unset; an empty list of groups is set.
type NICSpec struct {
	Network, IPv4, Model string
	SecurityGroups       []string
}

// Spec is a declared VM.
type Spec struct {
	// DefaultName names a new VM that has no NAME setting.
	DefaultName string
	Template    string
	Settings    map[string]Setting
	Disks       map[string]DiskSpec
	NICs        map[string]NICSpec
	CloudInit   bool
	OneContext  OneContextSpec
	Policy      lifecycle.Policy

	// Marker stands for the resource, and Stack for its stack.
	Marker, Stack string
	// Changed lists the inputs that differ from the last run's. Unmanaged lists those
	// to be neither written nor reset, of which Unknown have no value yet.
	Changed, Unmanaged, Unknown input.Paths
}

func (s Spec) name() string {
	if name, ok := s.Settings[addressName]; ok {
		return name.Value
	}
	return s.DefaultName
}

// leavesAlone reports whether all of the inputs are to be left as they are on the server.
func (s Spec) leavesAlone(paths ...string) bool {
	return !slices.ContainsFunc(paths, func(path string) bool { return !s.Unmanaged.Covers(path) })
}

// devicePaths lists the declared inputs of devices whose dropping has an effect.
func (s Spec) devicePaths() (paths []string) {
	for target := range s.Disks {
		paths = append(paths, diskPath(target))
	}
	for slot, nic := range s.NICs {
		paths = append(paths, nicPath(slot))
		if nic.Network != "" {
			paths = append(paths, nicPath(slot, "network"))
		}
		if nic.Model != "" {
			paths = append(paths, nicPath(slot, "model"))
		}
		if nic.SecurityGroups != nil {
			paths = append(paths, nicPath(slot, "securityGroups"))
		}
	}
	return paths
}

func diskPath(keys ...string) string { return input.JoinPath("disks", keys...) }
func nicPath(keys ...string) string  { return input.JoinPath("nics", keys...) }

// namesImage reports whether a declared disk refers to the image.
func (s Spec) namesImage(image *element) bool {
	for _, disk := range s.Disks {
		if isImage(disk.Image, image) || isImage(disk.DiskID, image) {
			return true
		}
	}
	return false
}

// Record is what state remembers about a VM beside its inputs and outputs.
type Record struct {
	Identity
	Imported bool `json:"imported,omitempty"`
	// Run is set if a failed create could not remove its marks. The VM is ours only while they name that run.
	Run string `json:"run,omitempty"`
	// Unfinished is set while the last create or update has not succeeded.
	Unfinished bool `json:"unfinished,omitempty"`
	// Unstarted is set until a new VM has run or its create has finished, and Unready until a started one has been waited for.
	Unstarted bool `json:"unstarted,omitempty"`
	Unready   bool `json:"unready,omitempty"`
	// Applied holds the addresses that a create or update of ours applied, with their inputs.
	Applied map[string]input.Paths `json:"applied,omitempty"`
	// Devices is the same for the inputs of disks and NICs.
	Devices []string `json:"devices,omitempty"`
	// Written holds a hash of what the server made of each value that it expands or encrypts, or that we salt.
	Written map[string]string `json:"written,omitempty"`
	// Leases holds each NIC's address, for when it must be plugged in again.
	Leases map[string]Lease `json:"leases,omitempty"`
	// Kept lists the targets of dropped disks whose data was kept.
	Kept []string `json:"kept,omitempty"`
	// KeptSizes holds, by target, the size that kept data was last seen to have while attached.
	// On storage that is not shared, its image does not learn of a resize.
	KeptSizes map[string]ImageSize `json:"keptSizes,omitempty"`
}

// An ImageSize is how large the data of an image is.
type ImageSize struct {
	Image int        `json:"image"`
	Size  input.Size `json:"size"`
}

// A Lease is an address on a network.
type Lease struct {
	Network int    `json:"network"`
	IP      string `json:"ip"`
}

// Owns reports whether dropping the input resets anything.
func (r Record) Owns(path string) bool {
	for _, paths := range r.Applied {
		if paths.Touches(path) {
			return true
		}
	}
	return slices.Contains(r.Devices, path)
}

func (r Record) clone() Record {
	r.Applied = collections.CopyMap(r.Applied)
	r.Written = collections.CopyMap(r.Written)
	r.Devices = slices.Clone(r.Devices)
	r.Kept = slices.Clone(r.Kept)
	return r
}

// droppedSlots lists the slots below an input, disks or nics, that we applied and that are declared no more.
func droppedSlots[V any](r Record, spec Spec, name string, declared map[string]V) (slots []string) {
	for _, path := range r.Devices {
		keys := input.SplitPath(path)
		if _, ok := declared[keys[len(keys)-1]]; !ok && len(keys) == 2 && keys[0] == name && !spec.leavesAlone(path) {
			slots = append(slots, keys[1])
		}
	}
	return input.SortSlots(slots)
}

func sectionOf(address string) string {
	section, _, _ := strings.Cut(address, "/")
	return section
}

// opaque reports a setting whose stored form we cannot predict.
func (s Setting) opaque(address string) bool {
	return s.Salted || address == Context+"/PASSWORD" || (sectionOf(address) == Context && strings.Contains(s.Value, "$"))
}

// holds reports whether the VM has the setting, by meaning.
func (v vm) holds(address string, s Setting, written map[string]string) bool {
	have := v.value(address)
	want := storedText(s.Value)
	switch address {
	case addressOwner:
		return refersTo(want, v.text("UID"), have)
	case addressGroup:
		return refersTo(want, v.text("GID"), have)
	case addressHost:
		return refersTo(want, v.history().text("HID"), have)
	case addressCPU:
		a, _ := strconv.ParseFloat(have, 64)
		b, _ := strconv.ParseFloat(want, 64)
		return math.Abs(a-b) <= b*1e-5 // The server keeps six digits.
	case "GRAPHICS/TYPE", "FEATURES/GUEST_AGENT":
		return strings.EqualFold(have, want)
	}
	if !s.opaque(address) {
		return have == want || (have != "" && have == s.Earlier)
	}
	want = variablePattern.ReplaceAllStringFunc(want, func(variable string) string {
		switch strings.ToUpper(variable) {
		case "$NAME":
			return v.text("NAME")
		case "$VMID":
			return v.text("ID")
		}
		return variable
	})
	return have == want || written[address] == lifecycle.Hash(have)
}
