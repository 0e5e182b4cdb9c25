package vm

import (
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
)

// checker finds the mistakes in a Vm's inputs that show without a server.
type checker struct {
	Settings
	*input.Problems
	unknown input.Paths
	all     map[string]attribute.Attribute
}

func (s Settings) validate(call *kit.Call, problems *input.Problems) {
	c := checker{s, problems, call.Unknown, attribute.All(s, call.Empty)}
	s.Validate(call, problems)
	c.attributes()
	c.origin()
	if !isMember(call) {
		c.excludes("", "node", "nodes")
	}
	c.sizes()
	c.disks()
	c.volumes()
	c.nics()
	c.cloudInitInputs()
	c.ha()
	c.firewall()
	c.absent()
	for _, slot := range input.SortedKeys(s.PCIDevices) {
		c.oneOf(input.JoinPath("pciDevices", slot), "mapping", "host")
	}
	for _, slot := range input.SortedKeys(s.USBDevices) {
		c.oneOf(input.JoinPath("usbDevices", slot), "mapping", "host")
	}
}

// given reports whether the program has an input, even one that is not known yet.
func (c checker) given(path string) bool {
	_, ok := c.all[path]
	return ok || slices.Contains(c.unknown, path)
}

func (c checker) oneOf(parent, a, b string) {
	if c.given(input.JoinPath(parent, a)) == c.given(input.JoinPath(parent, b)) {
		c.Addf(parent, "needs either %s or %s", a, b)
	}
}

// excludes refuses the others beside an input that takes their place.
func (c checker) excludes(parent, name string, others ...string) {
	for _, other := range others {
		if c.given(input.JoinPath(parent, name)) && c.given(input.JoinPath(parent, other)) {
			c.Addf(input.JoinPath(parent, other), "cannot be combined with %s. Drop one of them", name)
		}
	}
}

// attributes checks what the tags say.
func (c checker) attributes() {
	// These have the input that declares each slot, and each other key of the config.
	slots := map[string]string{}
	keys := map[string]string{}
	for _, path := range input.SortedKeys(c.all) {
		a := c.all[path]
		if a.IsDevice() {
			c.slot(a, slots)
		}
		if !a.InConfig() {
			continue
		}
		setting, err := a.Setting(false)
		c.Check(path, err)
		bus, _ := input.SplitSlot(a.Device)
		buses := strings.Fields(a.Field.Tag.Get("bus"))
		if len(buses) > 0 && !slices.Contains(buses, bus) && setting.Value != setting.Default {
			c.Addf(path, "is only for disks on %s. Drop it, or use another slot", strings.Join(buses, ", "))
		}
		if !a.IsRawKey() {
			keys[setting.Key] = path
		}
	}
	for key := range c.ExtraConfig {
		c.extra(key, slots[key]+keys[key])
	}
	for _, tag := range c.Tags {
		if strings.HasPrefix(strings.ToLower(tag), "pulumi-restarting") {
			c.Addf("tags", "%s is the provider's own mark on a VM that is restarting. Use another tag", tag)
		}
	}
}

var slotRange = regexp.MustCompile(`([a-z]+)0-(\d+)`)

// slot checks that a device's slot exists and is free, and notes it as taken.
func (c checker) slot(device attribute.Attribute, taken map[string]string) {
	tag := device.Field.Tag.Get("slots")
	switch slot := device.Device; {
	case !slices.Contains(attribute.Slots(tag), slot):
		hint, _, _ := strings.Cut(input.Choices(slot, attribute.Slots(tag)), "Valid")
		ranges := slotRange.ReplaceAllString(strings.ReplaceAll(tag, " ", ", "), "${1}0 to ${1}${2}")
		c.Addf(device.Path, "there is no slot %q. %sValid choices: %s", slot, hint, ranges)
	case taken[slot] != "":
		c.Addf(device.Path, "slot %s is also declared in %s. Use another", slot, taken[slot])
	default:
		taken[slot] = device.Path
	}
}

var (
	configKey = regexp.MustCompile(`^[a-z][a-z0-9_-]*$`)
	// These allocate, delete or are hidden, so they cannot be written as plain text and compared.
	notExtra = regexp.MustCompile(`^((scsi|virtio|sata|ide|efidisk|tpmstate|unused|net)\d+|cdrom|name|description|tags|template|cipassword|` +
		`sshkeys|vmid|node|pool|delete|revert|digest|force|lock|skiplock|background_delay|vmstate|parent|meta|archive|storage|start|unique)$`)
)

func (c checker) extra(key, declaredBy string) {
	switch path := input.JoinPath("extraConfig", key); {
	case !configKey.MatchString(key):
		c.Addf(path, "is not a key of a VM's config, which are in lower case, as `qm config` shows them")
	case notExtra.MatchString(key):
		c.Addf(path, "cannot be set this way. Use the input for it, if there is one")
	case declaredBy != "":
		c.Addf(path, "sets the same key as %s. Keep one of them", declaredBy)
	}
}

func (c checker) origin() {
	if c.Clone != nil {
		c.oneOf("clone", "name", "vmId")
	}
	c.excludes("", "clone", "restore")
	if !kit.Value(c.IsTemplate) {
		return
	}
	if kit.Value(c.PowerState) == "running" {
		c.Addf("powerState", "a template cannot run. Drop powerState")
	}
	if c.HA != nil {
		c.Addf("ha", "a template cannot be under HA. Drop ha")
	}
	for slot := range c.Disks {
		if path := input.JoinPath("disks", slot, "diskId"); c.given(path) {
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
	if c.given("vga.memory") && (display < 4*input.MiB || display > 512*input.MiB) {
		c.Addf("vga.memory", "must be from 4M to 512M")
	}
	socketsKnown := (c.Sockets != nil || (c.Clone == nil && c.Restore == nil)) && !c.unknown.Covers("sockets")
	if c.VCPUs != nil && c.Cores != nil && socketsKnown && *c.VCPUs > *c.Cores*max(1, kit.Value(c.Sockets)) {
		c.Addf("vcpus", "cannot be more than cores times sockets")
	}
}

func (c checker) disks() {
	seen := map[string]string{}
	for _, slot := range input.SortedKeys(c.Disks) {
		disk := c.Disks[slot]
		path := input.JoinPath("disks", slot)
		if disk.OnDiskCopy != nil && !c.given(path+".diskId") {
			c.Addf(path+".onDiskCopy", "has no effect without diskId. Drop it")
		}
		c.excludes(path, "diskId", "storage", "size", "format", "image", "hostPath")
		c.excludes(path, "volume", "storage", "size", "format", "image", "hostPath", "diskId")
		c.excludes(path, "hostPath", "storage", "size", "format", "image")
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
		case c.given(path) && kit.Value(c.IsTemplate):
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
		if a, ok := c.all[path+"."+name]; ok {
			return a.Value.Convert(reflect.TypeFor[float64]()).Float()
		}
		return 0
	}
	for _, kind := range []string{"", "Read", "Write"} {
		name := unit + kind
		if kind != "" && limit(name) > 0 && limit(unit) > 0 {
			c.Addf(path+"."+name, "cannot be combined with %s. Limit reads and writes together, or each by itself", unit)
		}
		if burst := limit(name + "Burst"); burst > 0 && !c.unknown.Covers(path+"."+name) && (limit(name) == 0 || burst < limit(name)) {
			c.Addf(path+"."+name+"Burst", "needs a %s that is no higher. Set that, or drop the burst", name)
		}
	}
}

func (c checker) nics() {
	for _, slot := range input.SortedKeys(c.NICs) {
		nic := c.NICs[slot]
		path := input.JoinPath("nics", slot)
		for gateway, address := range map[string]string{"gateway4": "ipv4", "gateway6": "ipv6"} {
			a, declared := c.all[path+"."+address]
			static := c.unknown.Covers(path + "." + address)
			if declared {
				_, err := netip.ParsePrefix(strings.ReplaceAll(a.Value.String(), " ", ""))
				static = err == nil || !slices.Contains([]string{"dhcp", "auto"}, strings.ToLower(a.Value.String()))
			}
			if c.given(path+"."+gateway) && !static {
				c.Addf(path+"."+gateway, "needs a static %s beside it. Set that, or drop the gateway", address)
			}
		}
		for _, other := range []string{"seed", "networkConfig"} {
			if nic.addressed() && c.given("cloudInit."+other) {
				c.Addf(path, "its address would have no effect, because cloudInit.%s configures the network. Drop one of them", other)
			}
		}
	}
}

func (c checker) cloudInitInputs() {
	ci := kit.Value(c.CloudInit)
	custom := []string{"userData", "vendorData", "networkConfig", "hostname", "instanceId"}
	c.excludes("cloudInit", "seed", append([]string{
		"user", "password", "sshKeys", "dnsServers", "searchDomains", "upgradePackages", "type", "snippets", "storage"}, custom...)...)
	for _, input := range custom {
		c.excludes("cloudInit", input, "snippets")
		if kit.Value(ci.Type) != "nocloud" && !c.unknown.Covers("cloudInit.type") {
			c.excludes("cloudInit", input, "type")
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
	} else if ci.Slot != nil && (c.given("disks."+*ci.Slot) || c.given("cdroms."+*ci.Slot)) {
		c.Addf("cloudInit.slot", "%s is also declared for a disk or CD drive. Use another", *ci.Slot)
	}
}

func (c checker) ha() {
	ha := kit.Value(c.HA)
	c.excludes("ha", "nodes", "group")
	if kit.Value(ha.Strict) && !c.given("ha.nodes") {
		c.Addf("ha.strict", "needs ha.nodes")
	}
	state := kit.Value(ha.State)
	power := kit.Value(c.PowerState)
	if power != "" && state != "" && state != "ignored" && (state == "started") != (power == "running") {
		c.Addf("ha.state", "%s contradicts powerState: %s. Drop one of them", state, power)
	}
	// The HA manager moves a VM back to its most preferred nodes, so being pinned elsewhere would never end.
	priorities := map[string]int{}
	highest := 0
	for _, entry := range ha.Nodes {
		name, text, _ := strings.Cut(entry, ":")
		priorities[name], _ = strconv.Atoi(text)
		highest = max(highest, priorities[name])
	}
	if priority, listed := priorities[kit.Value(c.Node)]; c.Node != nil && len(ha.Nodes) > 0 && (!listed || priority < highest) {
		c.Addf("node", "the HA manager would move the VM away from %s, to a node that ha.nodes prefers. Drop node, or prefer it", *c.Node)
	}
}
