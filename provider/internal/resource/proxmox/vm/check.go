package vm

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/common"
)

// checker finds the mistakes in a Vm's inputs that show without a server.
type checker struct {
	Settings
	common.Checker
}

func (s Settings) validate(call *kit.Call, problems *input.Problems) {
	c := checker{s, s.view(call.Empty).Checked(call, problems)}
	c.template()
	if !isMember(call) {
		c.Excludes("", "node", "nodes")
	}
	c.sizes()
	c.disks()
	c.volumes()
	c.nics()
	c.cloudInitInputs()
	for _, slot := range input.SortedKeys(s.PCIDevices) {
		c.OneOf(input.JoinPath("pciDevices", slot), "mapping", "host")
	}
	for _, slot := range input.SortedKeys(s.USBDevices) {
		c.OneOf(input.JoinPath("usbDevices", slot), "mapping", "host")
	}
}

func (c checker) template() {
	if !kit.Value(c.IsTemplate) {
		return
	}
	for slot := range c.Disks {
		if path := input.JoinPath("disks", slot, "diskId"); c.Given(path) {
			c.Addf(input.JoinPath("disks", slot), "a template cannot have a Disk resource, whose volume it would rename. Give the Disk to a clone")
		}
	}
}

func (c checker) sizes() {
	memory, _ := input.ParseSize(kit.Value(c.Memory))
	if c.Memory != nil && memory < 16*input.MiB {
		c.Addf("memory", "must be at least 16M")
	}
	if balloon, _ := input.ParseSize(kit.Value(c.Balloon)); c.Memory != nil && balloon > memory {
		c.Addf("balloon", "is the least memory that the guest keeps, so it cannot be more than memory (%s)", memory)
	}
	display, _ := input.ParseSize(kit.Value(kit.Value(c.VGA).Memory))
	if c.Given("vga.memory") && (display < 4*input.MiB || display > 512*input.MiB) {
		c.Addf("vga.memory", "must be from 4M to 512M")
	}
	socketsKnown := (c.Sockets != nil || (c.Clone == nil && c.Restore == nil)) && !c.Unknown.Covers("sockets")
	if c.VCPUs != nil && c.Cores != nil && socketsKnown && *c.VCPUs > *c.Cores*max(1, kit.Value(c.Sockets)) {
		c.Addf("vcpus", "cannot be more than cores times sockets")
	}
}

func (c checker) disks() {
	seen := map[string]string{}
	for _, slot := range input.SortedKeys(c.Disks) {
		disk := c.Disks[slot]
		path := input.JoinPath("disks", slot)
		if disk.OnDiskCopy != nil && !c.Given(path+".diskId") {
			c.Addf(path+".onDiskCopy", "has no effect without diskId. Drop it")
		}
		c.Excludes(path, "diskId", "storage", "size", "format", "image", "hostPath")
		c.Excludes(path, "volume", "storage", "size", "format", "image", "hostPath", "diskId")
		c.Excludes(path, "hostPath", "storage", "size", "format", "image")
		if id := kit.Value(disk.DiskID); id != "" {
			c.Check(path+".diskId", qemu.CheckDiskID(id))
			if seen[id] != "" {
				c.Addf(path+".diskId", "is also in slot %s. A Disk goes in one slot", seen[id])
			}
			seen[id] = slot
		}
		if kit.Value(disk.ReadError) == "enospc" {
			c.Addf(path+".readError", "enospc is for writes only. Valid choices: ignore, report, stop")
		}
		for _, unit := range []string{"mbps", "iops"} {
			c.throttles(path, unit)
		}
	}
}

// notADisk matches what the server takes for an order to allocate, and the files that are no disks.
var notADisk = regexp.MustCompile(`^[^:]+:(\d+(\.\d+)?$|(iso|import|vztmpl|backup|snippets)/)`)

// volumes checks the disks that name an existing volume.
func (c checker) volumes() {
	seen := map[string]string{}
	for _, slot := range input.SortedKeys(c.Disks) {
		path := input.JoinPath("disks", slot, "volume")
		volume := kit.Value(c.Disks[slot].Volume)
		switch key := cluster.VolumeKey(volume); {
		case c.Given(path) && kit.Value(c.IsTemplate):
			c.Addf(path, "a template cannot have an existing volume, which it would rename or have every clone copy. Give the volume to a clone")
		case volume == "":
		// The server frees a cloud-init drive when it is detached, whoever owns it.
		case notADisk.MatchString(volume) || cluster.IsCloudInitVolume(volume):
			c.Addf(path, "%s is no disk's volume. For a new disk use storage and size, or image; for an ISO use cdroms", volume)
		case seen[key] != "" && cluster.SameVolume(volume, kit.Value(c.Disks[seen[key]].Volume)):
			c.Addf(path, "is also in slot %s. A volume goes in one slot", seen[key])
		default:
			seen[key] = slot
		}
	}
}

// throttles refuses the limits that QEMU would refuse only when the VM starts.
func (c checker) throttles(path, unit string) {
	limit := func(name string) float64 {
		if a, ok := c.All[path+"."+name]; ok {
			return a.Value.Convert(reflect.TypeFor[float64]()).Float()
		}
		return 0
	}
	for _, kind := range []string{"", "Read", "Write"} {
		name := unit + kind
		if kind != "" && limit(name) > 0 && limit(unit) > 0 {
			c.Addf(path+"."+name, "cannot be combined with %s. Limit reads and writes together, or each by itself", unit)
		}
		if burst := limit(name + "Burst"); burst > 0 && !c.Unknown.Covers(path+"."+name) && (limit(name) == 0 || burst < limit(name)) {
			c.Addf(path+"."+name+"Burst", "needs a %s that is no higher. Set that, or drop the burst", name)
		}
	}
}

func (c checker) nics() {
	for _, slot := range input.SortedKeys(c.NICs) {
		nic := c.NICs[slot]
		path := input.JoinPath("nics", slot)
		for _, other := range []string{"seed", "networkConfig"} {
			if nic.addressed() && c.Given("cloudInit."+other) {
				c.Addf(path, "its address would have no effect, because cloudInit.%s configures the network. Drop one of them", other)
			}
		}
	}
}

func (c checker) cloudInitInputs() {
	ci := kit.Value(c.CloudInit)
	custom := []string{"userData", "vendorData", "networkConfig", "hostname", "instanceId"}
	c.Excludes("cloudInit", "seed", append([]string{
		"user", "password", "sshKeys", "dnsServers", "searchDomains", "upgradePackages", "type", "snippets", "storage"}, custom...)...)
	for _, input := range custom {
		c.Excludes("cloudInit", input, "snippets")
		if kit.Value(ci.Type) != "nocloud" && !c.Unknown.Covers("cloudInit.type") {
			c.Excludes("cloudInit", input, "type")
		}
	}
	for path, text := range map[string]*string{"cloudInit.userData": ci.UserData, "cloudInit.vendorData": ci.VendorData} {
		if cloudinit.CleanText(kit.Value(text)) != "" {
			c.Check(path, cloudinit.CheckUserData(*text))
		}
	}
	if cloudinit.CleanText(kit.Value(ci.NetworkConfig)) != "" {
		c.Check("cloudInit.networkConfig", cloudinit.CheckNetworkConfig(*ci.NetworkConfig))
	}
	if ci.Password != nil && strings.TrimRight(*ci.Password, "\r\n") == "" {
		c.Addf("cloudInit.password", "is empty, which Proxmox would set as the password. Drop it")
	}
	if slots := attribute.Slots("ide0-3 sata0-5 scsi0-30"); ci.Slot != nil && !slices.Contains(slots, *ci.Slot) {
		c.Addf("cloudInit.slot", "there is no slot %q for a CD. %s", *ci.Slot, input.Choices(*ci.Slot, slots))
	} else if ci.Slot != nil && (c.Given("disks."+*ci.Slot) || c.Given("cdroms."+*ci.Slot)) {
		c.Addf("cloudInit.slot", "%s is also declared for a disk or CD drive. Use another", *ci.Slot)
	}
}
