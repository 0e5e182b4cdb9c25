package cluster

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// Config is a guest's configuration as the server spells it. It is kept as
// text, so that keys and options that we do not know survive our writes.
type Config map[string]string

// Location is a key of a [Config], or one option in the property string at a key.
type Location struct{ Key, Option string }

// Options of a drive that only an allocation, a move or a resize can change.
const (
	OptionStorage = "@storage"
	OptionFormat  = "@format"
	OptionSize    = "size"
)

// ParseLocation reads "cores" or "net0.tag".
func ParseLocation(text string) Location {
	key, option, _ := strings.Cut(text, ".")
	return Location{key, option}
}

func (l Location) String() string { return strings.TrimSuffix(l.Key+"."+l.Option, ".") }

// Physical reports whether the location is a volume's storage, format or size, which a write of the config cannot change.
func (l Location) Physical() bool {
	return IsDrive(l.Key) && (l.Option == OptionStorage || l.Option == OptionFormat || l.Option == OptionSize)
}

// Get returns the value at a location. A key that was cleared with an empty value reads as one space, and counts as unset.
func (c Config) Get(l Location) (value string, ok bool) {
	switch volume := c.Volume(l.Key); {
	case l.Option == "":
		value = c[l.Key]
	case l.Option == OptionStorage:
		value = StorageOf(volume)
	case l.Option == OptionFormat && StorageOf(volume) != "":
		value = FormatOf(volume)
	default:
		value = c.Options(l.Key)[l.Option]
	}
	return value, strings.TrimSpace(value) != ""
}

// Set stores a value. An empty one removes it, and the key with its last option.
func (c Config) Set(l Location, value string) {
	if l.Option != "" {
		o := c.Options(l.Key)
		o[l.Option] = value
		value = o.Print(l.Key)
	}
	c[l.Key] = value
	if value == "" {
		delete(c, l.Key)
	}
}

// Has reports whether a key has a value.
func (c Config) Has(key string) bool {
	_, ok := c.Get(Location{Key: key})
	return ok
}

// IsOn reports whether a key is set to true.
func (c Config) IsOn(key string) bool {
	on, _ := input.ParseBool(c[key])
	return on
}

// Options parses the property string at a key.
func (c Config) Options(key string) Options { return ParseOptions(key, c[key]) }

// Volume returns the volume or path of a drive, or "" for any other key.
func (c Config) Volume(key string) string {
	if bus := BusOf(key); !IsDrive(key) && bus != "unused" && bus != "vmstate" {
		return ""
	}
	return c.Options(key)["file"]
}

// Size returns the size of the drive at a key.
func (c Config) Size(key string) input.Size { return ParseDriveSize(c.Options(key)[OptionSize]) }

// ParseDriveSize reads a drive's size option, in which a bare number is bytes.
func ParseDriveSize(text string) input.Size {
	digits := strings.TrimRight(text, "KMGT")
	n, _ := strconv.ParseFloat(digits, 64)
	unit := map[string]input.Size{"": 1, "K": input.KiB, "M": input.MiB, "G": input.GiB, "T": input.TiB}
	return input.Size(n * float64(unit[text[len(digits):]]))
}

// Keys lists the keys that keep accepts, in slot order.
func (c Config) Keys(keep func(key string) bool) []string {
	return slices.DeleteFunc(input.SortedKeys(c), func(key string) bool { return !keep(key) })
}

// IsCD reports whether a key holds a CD drive, a cloud-init drive included.
func (c Config) IsCD(key string) bool {
	return IsDrive(key) && (c.Options(key)["media"] == "cdrom" || IsCloudInitVolume(c.Volume(key)))
}

// IsDisk reports whether a key holds a disk, an EFI disk and a TPM's state included.
func (c Config) IsDisk(key string) bool { return IsDrive(key) && c.Has(key) && !c.IsCD(key) }

// SlotOf returns the key that names a volume, or "".
func (c Config) SlotOf(volid string) string {
	for _, key := range input.SortedKeys(c) {
		if volume := c.Volume(key); volume != "" && SameVolume(volume, volid) {
			return key
		}
	}
	return ""
}

// DriveOf is SlotOf without the unused disks.
func (c Config) DriveOf(volid string) string {
	for _, key := range c.Keys(IsDrive) {
		if volume := c.Volume(key); volume != "" && SameVolume(volume, volid) {
			return key
		}
	}
	return ""
}

// AgentEnabled reports whether the VM has a channel to a guest agent.
func (c Config) AgentEnabled() bool {
	on, _ := input.ParseBool(c.Options("agent")["enabled"])
	return on
}

// BusOf returns a key without its number: "scsi" for "scsi1".
func BusOf(key string) string {
	bus, _ := input.SplitSlot(key)
	return bus
}

// IsDrive reports whether a key is the slot of a disk, of a CD drive, or of a container's root volume or mount point.
func IsDrive(key string) bool {
	return key == RootFS || (key != BusOf(key) && slices.Contains([]string{"ide", "sata", "scsi", "virtio", "efidisk", "tpmstate", "mp"}, BusOf(key)))
}

// The keys of a container's config that code for any guest has to know.
const (
	RootFS = "rootfs"
	// Environment has the variables of its first process. Each is an option, whose value begins with "=" so that it can be empty.
	Environment = "env"
)

// IsFirmware reports whether a key is the slot of an EFI disk or a TPM's state.
func IsFirmware(key string) bool { return key == "efidisk0" || key == "tpmstate0" }

// IsUnused reports whether a key lists a detached volume.
func IsUnused(key string) bool { return BusOf(key) == "unused" }

// IsNIC reports whether a key is the slot of a network interface.
func IsNIC(key string) bool { return BusOf(key) == "net" }

// ChangedKeys lists the keys at which two configs differ by meaning.
func ChangedKeys(a, b Config) []string {
	all := collections.CopyMap(a)
	maps.Copy(all, b)
	return all.Keys(func(key string) bool { return !SameValue(key, a[key], b[key]) })
}

// Change returns the parameters that set the values and delete the empty ones.
func (c Config) Change() api.Params {
	p, removed := api.Params{}, []string{}
	for _, key := range input.SortedKeys(c) {
		if c[key] == "" {
			removed = append(removed, key)
		} else {
			p[key] = c[key]
		}
	}
	if len(removed) > 0 {
		p["delete"] = strings.Join(removed, ",")
	}
	return p
}

// DescribeChange says what a write of these values does. An empty one removes its key.
func (c Config) DescribeChange() string {
	var parts []string
	if set := c.Keys(func(key string) bool { return c[key] != "" }); len(set) > 0 {
		parts = append(parts, "set "+strings.Join(set, ", "))
	}
	if removed := c.Keys(func(key string) bool { return c[key] == "" }); len(removed) > 0 {
		parts = append(parts, "remove "+strings.Join(removed, ", "))
	}
	return strings.Join(parts, "; ")
}
