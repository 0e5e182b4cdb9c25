package cluster

import (
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// Options is a parsed property string: comma-separated key=value, with at most one bare value.
type Options map[string]string

// Print writes the property string for a key of the config. It leaves out empty options.
func (o Options) Print(key string) string {
	o = maps.Clone(o)
	maps.DeleteFunc(o, func(_, value string) bool { return value == "" })
	var parts []string
	bare := BareOption(key)
	switch {
	case key == Environment:
		for _, name := range slices.Sorted(maps.Keys(o)) {
			parts = append(parts, name+o[name])
		}
		return strings.Join(parts, "\x00")
	case IsNIC(key) && o["name"] != "" && o["macaddr"] != "":
		o["hwaddr"] = o["macaddr"] // Only a container's NIC has a name.
		delete(o, "macaddr")
	case IsNIC(key) && o["model"] != "" && o["macaddr"] != "":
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

// BareOption names the option that the bare value of a key's property string belongs to.
func BareOption(key string) string {
	if IsDrive(key) {
		return "file"
	}
	return map[string]string{
		"unused": "file", "vmstate": "file", "net": "model", "cpu": "cputype", "agent": "enabled", "memory": "current",
		"machine": "type", "vga": "type", "amd-sev": "type", "hostpci": "host", "usb": "host", "rng": "source",
		"watchdog": "model", "virtiofs": "dirid", "startup": "order", "boot": "legacy", "serial": "device", "dev": "path",
	}[BusOf(key)]
}

var (
	macAddress = regexp.MustCompile(`^[0-9A-Fa-f]{2}(:[0-9A-Fa-f]{2}){5}$`)
	smbiosText = []string{"family", "manufacturer", "product", "serial", "sku", "version"}
)

// ParseOptions reads the property string at a key of the config.
func ParseOptions(key, value string) Options {
	if key == Environment {
		return parseEnvironment(value)
	}
	o := Options{}
	for part := range strings.SplitSeq(value, ",") {
		name, v, named := strings.Cut(strings.TrimSpace(part), "=")
		switch {
		case name == "":
		case !named:
			o[BareOption(key)] = name
		case IsNIC(key) && name == "hwaddr":
			o["macaddr"] = v
		case IsNIC(key) && name != "macaddr" && macAddress.MatchString(v):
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

func parseEnvironment(value string) Options {
	o := Options{}
	for variable := range strings.SplitSeq(value, "\x00") {
		if name, text, _ := strings.Cut(variable, "="); name != "" {
			o[name] = "=" + text
		}
	}
	return o
}

// SameValue compares two values of a key, whatever the order of their options and the spelling of their booleans.
func SameValue(key, a, b string) bool {
	if a == b {
		return true
	}
	if !strings.Contains(a+b, "=") || key == "description" || key == "args" || key == "entrypoint" {
		return strings.TrimSpace(a) == strings.TrimSpace(b)
	}
	return maps.EqualFunc(ParseOptions(key, a), ParseOptions(key, b), func(x, y string) bool {
		p, errX := input.ParseBool(x)
		q, errY := input.ParseBool(y)
		return x == y || (errX == nil && errY == nil && p == q)
	})
}

// CanonicalTags writes a list of tags as a set.
func CanonicalTags(list string, keepCase bool) string {
	if !keepCase {
		list = strings.ToLower(list)
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(api.SplitList(list)))), ";")
}
