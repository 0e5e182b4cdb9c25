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
	before, after := live.Options(key), want.Options(key)
	differs := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return before[name] != after[name] })
	}
	plugs := func(feature string) bool { return slices.Contains(hotplugFeatures(want), feature) }
	bus := cluster.BusOf(key)
	switch {
	case slices.Contains(liveKeys, key) || isCloudInitKey(key):
		return false
	case key == "hotplug":
		// Room for more CPUs or memory is made when QEMU starts, and the server lets nothing change beside those two.
		return slices.ContainsFunc([]string{"cpu", "memory"}, func(feature string) bool {
			return plugs(feature) || slices.Contains(hotplugFeatures(live), feature)
		})
	case key == "balloon":
		return (live[key] == "0") != (want[key] == "0")
	case key == "memory":
		return !plugs("memory") || !slices.Contains(hotplugFeatures(live), "memory")
	case key == "vcpus":
		return !plugs("cpu")
	case key == "tablet":
		return !plugs("usb")
	case bus == "usb":
		return !plugs("usb") || !slices.Contains([]string{"l26", "win8", "win10", "win11"}, live["ostype"])
	case key == "agent":
		return !live.Has(key) || !want.Has(key) || differs("enabled", "type")
	case bus == "net":
		return (!live.Has(key) || !want.Has(key) || differs(replugNICOptions...)) && !plugs("network")
	case !cluster.IsDrive(key) || cluster.IsFirmware(key):
		return true
	case live.Has(key) && want.Has(key) && (live.IsCD(key) || !differs("file")):
		return live.IsCD(key) != want.IsCD(key) || (!live.IsCD(key) && differs(coldDriveOptions...))
	case !live.Has(key) && want.Volume(key) == "none":
		return true // The server cannot plug in an empty CD drive: it takes "none" for a volume.
	}
	booted := live.Has(key) && slices.Contains(api.SplitList(live.Options("boot")["order"]), key)
	return bus == "ide" || bus == "sata" || !plugs("disk") || booted
}

func hotplugFeatures(c cluster.Config) []string {
	if value := strings.TrimSpace(c["hotplug"]); value != "" && value != "1" {
		return api.SplitList(value)
	}
	return []string{"network", "disk", "usb"}
}
