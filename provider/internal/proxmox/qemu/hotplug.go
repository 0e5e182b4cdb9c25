package qemu

import (
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

var (
	liveKeys = []string{
		"name", "description", "tags", "onboot", "protection", "startup", "cpulimit", "cpuunits", "shares", "hookscript",
		"vmstatestorage", "migrate_downtime", "migrate_speed",
	}
	cloudInitKeys = []string{
		"ciuser", keyPassword, "sshkeys", "nameserver", "searchdomain", "ciupgrade", "citype", "cicustom", "ipconfig",
	}
	coldDriveOptions = []string{"discard", "ssd", "iothread", "cache", "aio", "queues", "ro", "vendor", "product"}
	replugNICOptions = []string{"model", "macaddr", "queues", "mtu"}
)

const keyPassword = "cipassword"

func isCloudInitKey(key string) bool { return slices.Contains(cloudInitKeys, cluster.BusOf(key)) }

// needsRestart predicts, for preview, whether changing a key of a running VM from
// live to want will stay pending. An update asks the server instead.
func needsRestart(key string, live, want cluster.Config) bool {
	switch {
	case slices.Contains(liveKeys, key) || isCloudInitKey(key):
		return false
	case cluster.IsNIC(key):
		replugs := !live.Has(key) || !want.Has(key) || optionsDiffer(key, live, want, replugNICOptions...)
		return replugs && !plugs(want, "network")
	case cluster.IsDrive(key) && !cluster.IsFirmware(key):
		return driveNeedsRestart(key, live, want)
	case cluster.BusOf(key) == "usb":
		return !plugs(want, "usb") || !slices.Contains([]string{"l26", "win8", "win10", "win11"}, live["ostype"])
	}
	return settingNeedsRestart(key, live, want)
}

func settingNeedsRestart(key string, live, want cluster.Config) bool {
	switch key {
	case "hotplug":
		// Room for more CPUs or memory is made when QEMU starts, and the server lets nothing change beside those two.
		return plugs(want, "cpu") || plugs(want, "memory") || plugs(live, "cpu") || plugs(live, "memory")
	case "balloon":
		return (live[key] == "0") != (want[key] == "0")
	case "memory":
		return !plugs(want, "memory") || !plugs(live, "memory")
	case "vcpus":
		return !plugs(want, "cpu")
	case "tablet":
		return !plugs(want, "usb")
	case "agent":
		return !live.Has(key) || !want.Has(key) || optionsDiffer(key, live, want, "enabled", "type")
	}
	return true
}

func driveNeedsRestart(key string, live, want cluster.Config) bool {
	stays := live.Has(key) && want.Has(key)
	switch {
	case stays && live.IsCD(key):
		return !want.IsCD(key)
	case stays && !optionsDiffer(key, live, want, "file"):
		return want.IsCD(key) || optionsDiffer(key, live, want, coldDriveOptions...)
	case !live.Has(key) && want.Volume(key) == "none":
		return true // The server cannot plug in an empty CD drive: it takes "none" for a volume.
	}
	bus := cluster.BusOf(key)
	inBootOrder := live.Has(key) && slices.Contains(bootOrderOf(live), key)
	return bus == "ide" || bus == "sata" || !plugs(want, "disk") || inBootOrder
}

func optionsDiffer(key string, a, b cluster.Config, names ...string) bool {
	before, after := a.Options(key), b.Options(key)
	return slices.ContainsFunc(names, func(name string) bool { return before[name] != after[name] })
}

// plugs reports whether a config lets a kind of device change while the VM runs.
func plugs(c cluster.Config, feature string) bool {
	return slices.Contains(hotplugFeatures(c), feature)
}

func hotplugFeatures(c cluster.Config) []string {
	if value := strings.TrimSpace(c["hotplug"]); value != "" && value != "1" {
		return api.SplitList(value)
	}
	return []string{"network", "disk", "usb"}
}
