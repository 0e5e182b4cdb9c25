package config

import (
	"cmp"
	"slices"
	"strings"
)

// MappingOf returns the ACL path of the mapping that a device names, or nothing.
func MappingOf(key, value string) string {
	kind := Settings{"hostpci": "pci", "usb": "usb", "virtiofs": "dir"}[Family(key)]
	if kind == "" {
		return ""
	}
	device := ParseAs(Family(key), value)
	if id := cmp.Or(device["mapping"], device["dirid"]); id != "" {
		return "/mapping/" + kind + "/" + id
	}
	return ""
}

// IsRawDevice reports whether a value names hardware of one particular host.
func IsRawDevice(key, value string) bool {
	switch Family(key) {
	case "serial", "parallel":
		return value != "socket"
	case "usb", "hostpci":
		host := ParseAs(Family(key), value)["host"]
		return host != "" && !strings.EqualFold(host, "spice")
	}
	return false
}

// BootOrder lists the devices in a value of the boot option.
func BootOrder(value string) []string { return SplitList(ParseAs("boot", value)["order"]) }

// PrintBootOrder is the reverse of [BootOrder].
func PrintBootOrder(devices []string) string {
	if len(devices) == 0 {
		return " "
	}
	return "order=" + strings.Join(devices, ";")
}

// DefaultBootOrder is the first disk, the first CD drive and the first NIC.
func DefaultBootOrder(conf Settings) string {
	var order []string
	drives := conf.Without("efidisk0", "tpmstate0").Drives()
	for _, cdrom := range []bool{false, true} {
		if i := slices.IndexFunc(drives, func(d Drive) bool { return d.IsCDROM() == cdrom }); i >= 0 {
			order = append(order, drives[i].Key)
		}
	}
	nics := conf.KeysOf("net")
	return PrintBootOrder(append(order, nics[:min(len(nics), 1)]...))
}
