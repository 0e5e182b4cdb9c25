package vm

import (
	"slices"
	"strings"

	p "github.com/pulumi/pulumi-go-provider"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
)

// changes compares a program with the VM as state has it, by meaning. It contacts no server.
func (s State) changes(call *kit.Call, args Args, record qemu.Record) kit.Changes {
	c := comparison{
		before: attribute.All(s.cleaned(), call.EmptyInState),
		after:  attribute.All(args.cleaned(), call.Empty),
		record: record,
	}
	rules := kit.Rules{Same: c.same, SkipAdded: c.skipAdded, SkipDropped: c.skipDropped}
	changes := rules.Compare(call, attribute.Leaves(c.before), attribute.Leaves(c.after))
	c.addResets(changes)
	c.addAcceptedCopies(changes)
	s.compareAbsent(changes, args)
	for _, path := range placementPaths {
		if a := c.after[path]; a.Exists() && !allowsNode(a, s.CurrentNode) {
			changes[path] = p.Update
		}
	}
	wantsDrive := args.cloudInit().Wanted
	if wantsDrive && kit.Value(s.CloudInit).Slot == nil && !changes.Has("cloudInit") {
		changes["cloudInit"] = p.Update // The drive is missing.
	}
	if !wantsDrive && record.CloudInitSlot != "" && !call.AnyUnknown("nics") {
		changes["cloudInit"] = p.Delete
	}
	if args.VMID != nil && *args.VMID != s.VMID {
		changes["vmId"] = p.UpdateReplace
	}
	return changes.Within(call)
}

// placementPaths are compared with the node that the VM is on, and not with their earlier values.
var placementPaths = []string{"node", "nodes"}

func allowsNode(placement attribute.Attribute, node string) bool {
	allowed := attribute.Texts(placement.Value)
	return len(allowed) == 0 || slices.Contains(allowed, node)
}

// comparison has a Vm's [kit.Rules]. State holds all that the VM has, declared or not.
type comparison struct {
	before, after map[string]attribute.Attribute
	record        qemu.Record
}

func (c comparison) same(_, leaf kit.Leaf) bool {
	if leaf.IsObject() || slices.Contains(placementPaths, leaf.Path) {
		return true
	}
	return c.after[leaf.Path].SameAs(c.before[leaf.Path], c.record.TagCase)
}

func (c comparison) skipAdded(leaf kit.Leaf) bool {
	a := c.after[leaf.Path]
	switch {
	case slices.Contains(placementPaths, a.Path):
		return true
	case c.record.Imported && isOrigin(a.Path) && !c.isInNewDisk(a.Path):
		// The server does not say where a VM came from, and an unknown origin is not a different one.
		return true
	case a.IsObject():
		// Any other object only groups its fields.
		return !a.IsDevice() && !slices.Contains([]string{"clone", "restore", "ha", "cloudInit", "firewall", "safetyBackup"}, a.Path)
	}
	return a.IsDefault(c.record.TagCase)
}

// skipDropped lets through only what the record's Applied does not list: the inputs that only state knows, and a Disk's id.
func (c comparison) skipDropped(leaf kit.Leaf) bool {
	a := c.before[leaf.Path]
	parent := kit.Parent(leaf.Path)
	parentKept := c.after[parent].Exists()
	switch {
	case isOrigin(a.Path) && c.record.Imported:
		return true
	case a.Path == "clone", a.Path == "restore", a.Path == "safetyBackup":
		return false
	case a.IsLocal():
		goesWithItsDisk := !parentKept && strings.HasPrefix(a.Path, "disks.")
		return goesWithItsDisk || a.IsDefault(false)
	case strings.HasSuffix(a.Path, ".diskId"):
		return !parentKept || (c.record.Imported && c.record.Applied[parent] == "")
	}
	return true
}

// addResets adds what we have written and the program no longer has.
func (c comparison) addResets(changes kit.Changes) {
	for path, location := range c.record.Applied {
		// A disk whose removal waits for a restart has been dealt with.
		removalPending := slices.Contains(c.record.Pending, location) && !c.before[path].Exists()
		if !c.after[path].Exists() && !removalPending {
			changes[path] = p.Delete
		}
	}
}

// addAcceptedCopies adds the slots in which the program now declares the copy that has taken an existing volume's place.
// Nothing differs there, but the record has to learn that the VM may be destroyed with it.
func (c comparison) addAcceptedCopies(changes kit.Changes) {
	for slot := range c.record.Existing {
		path := input.JoinPath("disks", slot, "volume")
		if c.after[kit.Parent(path)].Exists() && !c.after[path].Exists() && !c.before[path].Exists() {
			changes[path] = p.Delete
		}
	}
}

func (c comparison) isInNewDisk(path string) bool {
	return strings.HasPrefix(path, "disks.") && !c.before[kit.Parent(path)].Exists()
}

// isOrigin reports an input that is read at creation only.
func isOrigin(path string) bool { return input.Paths{"clone", "restore", "disks.*.image"}.Covers(path) }

// cleaned returns the settings with cloud-init's documents as the guest gets them.
func (s Settings) cleaned() Settings {
	if s.CloudInit != nil {
		ci := *s.CloudInit
		for _, text := range []**string{&ci.UserData, &ci.VendorData, &ci.NetworkConfig} {
			*text = kit.Optional(cloudinit.CleanText(kit.Value(*text)))
		}
		s.CloudInit = &ci
	}
	return s
}

// exclusivePaths are the inputs whose value two VMs cannot share.
var exclusivePaths = input.Paths{
	"nics.*.mac", "nics.*.ipv4", "nics.*.ipv6", "pciDevices.*.mapping", "pciDevices.*.host",
	"usbDevices.*.mapping", "usbDevices.*.host", "disks.*.diskId", "disks.*.volume", "disks.*.hostPath",
}

// collides reports whether a replacement made from args could not exist beside this VM.
func (s State) collides(call *kit.Call, args Args) bool {
	if kit.Value(args.VMID) == s.VMID || slices.ContainsFunc(call.Unknown, exclusivePaths.Touches) {
		return true
	}
	if kit.Value(kit.Value(args.Restore).KeepIdentity) {
		return true // The backup may be this VM's.
	}
	held := s.exclusiveValues()
	return slices.ContainsFunc(args.exclusiveValues(), func(value string) bool { return slices.Contains(held, value) })
}

// exclusiveValues lists the addresses, devices and Disks that no other VM can have.
func (s Settings) exclusiveValues() (values []string) {
	for path, a := range attribute.All(s, nil) {
		if a.IsObject() || !exclusivePaths.Covers(path) {
			continue
		}
		setting, _ := a.Setting(false) // Check has refused what does not encode.
		value := strings.ToLower(setting.Value)
		if strings.HasPrefix(path, "nics.") {
			value, _, _ = strings.Cut(value, "/")
		}
		if !slices.Contains([]string{"dhcp", "auto", "spice"}, value) {
			values = append(values, value)
		}
	}
	return values
}
