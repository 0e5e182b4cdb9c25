package proxmox

import (
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

// Config is a VM's configuration as the server spells it. It is kept as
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

func (l Location) physical() bool {
	return isDrive(l.Key) && (l.Option == OptionStorage || l.Option == OptionFormat || l.Option == OptionSize)
}

// Get returns the value at a location. A key that was cleared with an empty value reads as one space, and counts as unset.
func (c Config) Get(l Location) (value string, ok bool) {
	switch volume := c.volume(l.Key); {
	case l.Option == "":
		value = c[l.Key]
	case l.Option == OptionStorage:
		value = storageOf(volume)
	case l.Option == OptionFormat && storageOf(volume) != "":
		value = formatOf(volume)
	default:
		value = c.options(l.Key)[l.Option]
	}
	return value, strings.TrimSpace(value) != ""
}

// set stores a value. An empty one removes it, and the key with its last option.
func (c Config) set(l Location, value string) {
	if l.Option != "" {
		o := c.options(l.Key)
		o[l.Option] = value
		value = o.print(l.Key)
	}
	c[l.Key] = value
	if value == "" {
		delete(c, l.Key)
	}
}

func (c Config) has(key string) bool {
	_, ok := c.Get(Location{Key: key})
	return ok
}

func (c Config) IsOn(key string) bool {
	on, _ := input.ParseBool(c[key])
	return on
}

func (c Config) options(key string) options { return parseOptions(key, c[key]) }

// volume returns the volume or path of a drive, or "" for any other key.
func (c Config) volume(key string) string {
	if bus := busOf(key); !isDrive(key) && bus != "unused" && bus != "vmstate" {
		return ""
	}
	return c.options(key)["file"]
}

func (c Config) size(key string) input.Size { return ParseDriveSize(c.options(key)[OptionSize]) }

// ParseDriveSize reads a drive's size option, in which a bare number is bytes.
func ParseDriveSize(text string) input.Size {
	digits := strings.TrimRight(text, "KMGT")
	n, _ := strconv.ParseFloat(digits, 64)
	unit := map[string]input.Size{"": 1, "K": input.KiB, "M": input.MiB, "G": input.GiB, "T": input.TiB}
	return input.Size(n * float64(unit[text[len(digits):]]))
}

// keys lists the keys that keep accepts, in slot order.
func (c Config) keys(keep func(key string) bool) []string {
	return slices.DeleteFunc(input.SortedKeys(c), func(key string) bool { return !keep(key) })
}

// IsCD reports whether a key holds a CD drive, a cloud-init drive included.
func (c Config) IsCD(key string) bool {
	return isDrive(key) && (c.options(key)["media"] == "cdrom" || isCloudInitVolume(c.volume(key)))
}

// IsDisk reports whether a key holds a disk, an EFI disk and a TPM's state included.
func (c Config) IsDisk(key string) bool { return isDrive(key) && c.has(key) && !c.IsCD(key) }

// slotOf returns the key that names a volume, or "".
func (c Config) slotOf(volid string) string {
	for _, key := range input.SortedKeys(c) {
		if volume := c.volume(key); volume != "" && sameVolume(volume, volid) {
			return key
		}
	}
	return ""
}

// driveOf is slotOf without the unused disks.
func (c Config) driveOf(volid string) string {
	for _, key := range c.keys(isDrive) {
		if volume := c.volume(key); volume != "" && sameVolume(volume, volid) {
			return key
		}
	}
	return ""
}

// agentEnabled reports whether the VM has a channel to a guest agent.
func (c Config) agentEnabled() bool {
	on, _ := input.ParseBool(c.options("agent")["enabled"])
	return on
}

func busOf(key string) string {
	bus, _ := input.SplitSlot(key)
	return bus
}

func isDrive(key string) bool {
	return key != busOf(key) && slices.Contains([]string{"ide", "sata", "scsi", "virtio", "efidisk", "tpmstate"}, busOf(key))
}

func isFirmware(key string) bool { return key == "efidisk0" || key == "tpmstate0" }
func isUnused(key string) bool   { return busOf(key) == "unused" }
func isNIC(key string) bool      { return busOf(key) == "net" }

// options is a parsed property string: comma-separated key=value, with at most one bare value.
type options map[string]string

// bareOption names the option that the bare value of a key's property string belongs to.
func bareOption(key string) string {
	if isDrive(key) {
		return "file"
	}
	return map[string]string{
		"unused": "file", "vmstate": "file", "net": "model", "cpu": "cputype", "agent": "enabled", "memory": "current",
		"machine": "type", "vga": "type", "amd-sev": "type", "hostpci": "host", "usb": "host", "rng": "source",
		"watchdog": "model", "virtiofs": "dirid", "startup": "order", "boot": "legacy", "serial": "device",
	}[busOf(key)]
}

var (
	macAddress = regexp.MustCompile(`^[0-9A-Fa-f]{2}(:[0-9A-Fa-f]{2}){5}$`)
	smbiosText = []string{"family", "manufacturer", "product", "serial", "sku", "version"}
)

func parseOptions(key, value string) options {
	o := options{}
	for part := range strings.SplitSeq(value, ",") {
		name, v, named := strings.Cut(strings.TrimSpace(part), "=")
		switch {
		case name == "":
		case !named:
			o[bareOption(key)] = name
		case isNIC(key) && name != "macaddr" && macAddress.MatchString(v):
			o["model"], o["macaddr"] = name, v
		case name == "volume":
			o["file"] = v
		default:
			o[name] = v
		}
	}
	if encoded, _ := input.ParseBool(o["base64"]); key == "smbios1" {
		delete(o, "base64")
		for _, name := range smbiosText {
			if plain, err := base64.StdEncoding.DecodeString(o[name]); encoded && err == nil && len(plain) > 0 {
				o[name] = string(plain)
			}
		}
	}
	return o
}

func (o options) print(key string) string {
	o = maps.Clone(o)
	maps.DeleteFunc(o, func(_, value string) bool { return value == "" })
	var parts []string
	bare := bareOption(key)
	switch {
	case isNIC(key) && o["model"] != "" && o["macaddr"] != "":
		parts = append(parts, o["model"]+"="+o["macaddr"])
		delete(o, "model")
		delete(o, "macaddr")
	case key == "agent" && len(o) > 0 && o[bare] == "":
		parts = append(parts, "0") // The server insists on it.
	case key != "startup" && o[bare] != "" && !strings.Contains(o[bare], "="):
		parts = append(parts, o[bare])
		delete(o, bare)
	case key == "smbios1":
		for _, name := range smbiosText {
			if o[name] != "" {
				o[name], o["base64"] = base64.StdEncoding.EncodeToString([]byte(o[name])), "1"
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(o)) {
		parts = append(parts, name+"="+o[name])
	}
	return strings.Join(parts, ",")
}

// SameValue compares two values of a key, whatever the order of their options and the spelling of their booleans.
func SameValue(key, a, b string) bool {
	if a == b {
		return true
	}
	if !strings.Contains(a+b, "=") || key == "description" || key == "args" {
		return strings.TrimSpace(a) == strings.TrimSpace(b)
	}
	return maps.EqualFunc(parseOptions(key, a), parseOptions(key, b), func(x, y string) bool {
		p, errX := input.ParseBool(x)
		q, errY := input.ParseBool(y)
		return x == y || (errX == nil && errY == nil && p == q)
	})
}
