package common

import (
	"slices"
	"strings"

	p "github.com/pulumi/pulumi-go-provider"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
)

// Changes compares a program with the guest as state has it, by meaning. It contacts no server.
// The caller adds what is particular to its kind, and then applies [kit.Changes.Within].
func (s Stored) Changes(call *kit.Call, args View, vmid *int, record *guest.Record) kit.Changes {
	c := comparison{before: s.All, after: args.All, record: record, origins: s.Kind.Origins}
	rules := kit.Rules{Same: c.same, SkipAdded: c.skipAdded, SkipDropped: c.skipDropped}
	changes := rules.Compare(call, attribute.Leaves(c.before), attribute.Leaves(c.after))
	c.addResets(changes)
	if slices.Equal(s.absentSlots(), args.absentSlots()) {
		delete(changes, guest.PathAbsent)
	}
	for _, path := range placementPaths {
		if a := c.after[path]; a.Exists() && !allowsNode(a, s.CurrentNode) {
			changes[path] = p.Update
		}
	}
	if vmid != nil && *vmid != s.VMID {
		changes["vmId"] = p.UpdateReplace
	}
	return changes
}

// placementPaths are compared with the node that the guest is on, and not with their earlier values.
var placementPaths = []string{"node", "nodes"}

func allowsNode(placement attribute.Attribute, node string) bool {
	allowed := attribute.Texts(placement.Value)
	return len(allowed) == 0 || slices.Contains(allowed, node)
}

// comparison has a guest's [kit.Rules]. State holds all that the guest has, declared or not.
type comparison struct {
	before, after map[string]attribute.Attribute
	record        *guest.Record
	origins       input.Paths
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
	case c.record.Imported && c.origins.Covers(a.Path) && !c.isInNewDisk(a.Path):
		// The server does not say where a guest came from, and an unknown origin is not a different one.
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
	case c.origins.Covers(a.Path) && c.record.Imported:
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

func (c comparison) isInNewDisk(path string) bool {
	return strings.HasPrefix(path, "disks.") && !c.before[kit.Parent(path)].Exists()
}

// Collides reports whether a replacement made from args could not exist beside this guest.
func (s Stored) Collides(call *kit.Call, args View, vmid *int) bool {
	if kit.Value(vmid) == s.VMID || slices.ContainsFunc(call.Unknown, s.Kind.Exclusive.Touches) {
		return true
	}
	if kit.Value(kit.Value(args.Restore).KeepIdentity) {
		return true // The backup may be this guest's.
	}
	held := s.exclusiveValues()
	return slices.ContainsFunc(args.exclusiveValues(), func(value string) bool { return slices.Contains(held, value) })
}

// exclusiveValues lists the addresses, devices and Disks that no other guest can have.
func (v View) exclusiveValues() (values []string) {
	for path, a := range v.All {
		if a.IsObject() || !v.Kind.Exclusive.Covers(path) {
			continue
		}
		setting, _ := a.Setting(false) // Check has refused what does not encode.
		value := strings.ToLower(setting.Value)
		if strings.HasPrefix(path, "nics.") {
			value, _, _ = strings.Cut(value, "/")
		}
		if !slices.Contains([]string{"dhcp", "auto", "manual", "spice"}, value) {
			values = append(values, value)
		}
	}
	return values
}
