package vm

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/disk"
)

// group derives the inputs of a VmGroup's children. Those of a child depend on its number, and never on a count.
type group struct{ kit.Given[GroupArgs] }

func (g group) dataSlot() string { return cmp.Or(kit.Value(kit.Value(g.Args.DataDisks).Slot), "scsi1") }
func (g group) nicPath() string  { return "nics." + cmp.Or(kit.Value(g.Args.NIC), "net0") }

// derive returns a value that is as unknown and as secret as the input that it comes from.
func derive[T property.GoValue](g group, from string, value T) property.Value {
	source := kit.Marked(g.Marked, from)
	v := property.New(value)
	if source.HasComputed() {
		v = property.New(property.Computed)
	}
	return v.WithSecret(source.HasSecrets())
}

// fieldsOf copies the inputs that a type declares from an object of the group's.
func fieldsOf[T any](g group, object string) (inputs property.Map) {
	for _, f := range kit.Fields(reflect.TypeFor[T]()) {
		inputs = kit.WithMarked(inputs, f.Key, kit.Marked(g.Marked, object+"."+f.Key))
	}
	return inputs
}

// pin gives the child of a member the node whose turn it is.
func (g group) pin(inputs property.Map, i int) property.Map {
	switch nodes := g.Args.Nodes; {
	case len(nodes) > 0:
		return inputs.Set("node", derive(g, "nodes", nodes[i%len(nodes)]))
	case g.Unknown.Covers("nodes"):
		return inputs.Set("node", derive(g, "nodes", ""))
	}
	return inputs
}

func (g group) disk(i int) property.Map {
	inputs := fieldsOf[disk.Args](g, "dataDisks")
	if !inputs.Get("node").IsNull() {
		return inputs
	}
	return g.pin(kit.WithMarked(inputs, "node", kit.Marked(g.Marked, "vm.node")), i)
}

// member returns a member's inputs, with an unknown for the id of its Disk.
func (g group) member(i int) property.Map {
	inputs := g.pin(fieldsOf[Settings](g, "vm"), i)
	if len(g.Args.Nodes) > 0 || g.Unknown.Covers("nodes") {
		inputs = inputs.Set("nodes", kit.Marked(g.Marked, "nodes")) // See group_nodes.go.
	}
	inputs = inputs.Set("name", g.memberName(i))
	if inputs.Get("restartGroup").IsNull() {
		inputs = inputs.Set("restartGroup", property.New(g.URN.Name()))
	}
	if g.Args.FirstVMID != nil || g.Unknown.Covers("firstVmId") {
		inputs = inputs.Set("vmId", derive(g, "firstVmId", float64(kit.Value(g.Args.FirstVMID)+i)))
	}
	for family, entries := range g.addressLists() {
		if addresses, _ := expandAddresses(entries, family == "ipv6", i+1); len(addresses) > i {
			inputs = kit.WithMarked(inputs, g.nicPath()+"."+family, derive(g, family+"Addresses", addresses[i]))
		} else if g.Unknown.Covers(family + "Addresses") {
			inputs = kit.WithMarked(inputs, g.nicPath()+"."+family, derive(g, family+"Addresses", ""))
		}
	}
	if g.Args.DataDisks != nil {
		inputs = kit.WithMarked(inputs, input.JoinPath("disks", g.dataSlot(), "diskId"), property.New(property.Computed))
	}
	return inputs
}

func (g group) addressLists() map[string][]string {
	return map[string][]string{"ipv4": g.Args.IPv4Addresses, "ipv6": g.Args.IPv6Addresses}
}

// expandAddresses checks every entry, and returns the first addresses that they stand for, up to a limit.
func expandAddresses(entries []string, ipv6 bool, limit int) (addresses []string, err error) {
	example := "10.0.0.11/24 or 10.0.0.11-10.0.0.19/24"
	if ipv6 {
		example = "2001:db8::11/64 or 2001:db8::11-2001:db8::19/64"
	}
	seen := map[netip.Addr]bool{}
	for _, entry := range entries {
		span, bits, _ := strings.Cut(strings.ReplaceAll(entry, " ", ""), "/")
		from, to, _ := strings.Cut(span, "-")
		first, err := netip.ParsePrefix(from + "/" + bits)
		last, badLast := netip.ParseAddr(cmp.Or(to, from))
		if err != nil || badLast != nil || first.Addr().Is6() != ipv6 {
			return nil, fmt.Errorf("%q is not an address or a range with its prefix length. Write it like %s", entry, example)
		}
		if !first.Contains(last) || last.Less(first.Addr()) {
			return nil, fmt.Errorf("the range %q must count upwards, within one network", entry)
		}
		for ip := first.Addr(); ip.IsValid() && !last.Less(ip) && len(addresses) < limit; ip = ip.Next() {
			if seen[ip] {
				return nil, fmt.Errorf("%s is listed twice. Give each member its own address", ip)
			}
			addresses = append(addresses, netip.PrefixFrom(ip, first.Bits()).String())
			seen[ip] = true
		}
	}
	return addresses, nil
}

// Validate reports each mistake once, before any child is registered.
func (*Group) Validate(ctx context.Context, given kit.Given[GroupArgs], problems *input.Problems) {
	g := group{given}
	for _, path := range []string{"count", "nic", "dataDisks.count", "dataDisks.slot", "dataDisks.protect"} {
		if g.Unknown.Covers(path) {
			problems.Addf(path, "must be known in preview, since it decides what the group has. Do not take it from another resource's output")
			return
		}
	}
	g.checkCounts(problems)
	g.checkShared(problems)
	g.checkNamePattern(problems)
	if len(*problems) > 0 {
		return
	}
	// node and nodes may stand together only if they are the group's, and only then does a message name that input.
	inputs, named := g.member(0), g.member(0).Delete("nodes")
	if len(g.Args.Nodes) > 0 {
		inputs, named = named, inputs
	}
	inGroup := kit.Renamer{Inputs: reflect.TypeFor[Args](), Path: func(path string) string { return Resource{}.PathInParent(groupName, named, path) }}
	member, call, err := kit.Decode[Args](ctx, inputs)
	problems.Check("vm", err)
	var found input.Problems
	member.validate(call, &found)
	for _, problem := range found {
		if g.Args.Count > 0 && !call.Unknown.Covers(problem.Path) {
			problem = inGroup.Problem(problem)
			problems.Addf(problem.Path, "%s", problem.Reason)
		}
	}
}

func (g group) checkCounts(problems *input.Problems) {
	count := g.Args.Count
	if disks := g.Args.DataDisks; disks != nil {
		if disks.Count < count {
			problems.Addf("dataDisks.count", "is %d, but each of the %d members needs a Disk. Raise it", disks.Count, count)
		}
		if slots := attribute.Slots("scsi0-30 virtio0-15 sata0-5 ide0-3"); !slices.Contains(slots, g.dataSlot()) {
			problems.Addf("dataDisks.slot", "there is no slot %q. Write it like scsi1 or virtio1", g.dataSlot())
		}
		if disks.Size == nil && disks.Image == nil && !g.Unknown.Covers("dataDisks.size") && !g.Unknown.Covers("dataDisks.image") {
			problems.Addf("dataDisks.size", "is required without an image. Write it like 100G")
		}
	}
	if first := kit.Value(g.Args.FirstVMID); first+count-1 > cluster.MaxVMID {
		problems.Addf("firstVmId", "leaves no room for %d members. Lower it", count)
	}
	for _, family := range []string{"ipv4", "ipv6"} {
		entries := g.addressLists()[family]
		addresses, err := expandAddresses(entries, family == "ipv6", count)
		problems.Check(family+"Addresses", err)
		if err == nil && len(entries) > 0 && len(addresses) < count {
			problems.Addf(family+"Addresses", "has %d addresses for %d members. Add more", len(addresses), count)
		}
	}
}

// checkShared refuses what members cannot have in common, whatever their count is today, and what the group sets itself.
func (g group) checkShared(problems *input.Problems) {
	single := input.Paths{"nics.*.mac", "smbios.uuid", "disks.*.diskId", "disks.*.volume", "cloudInit.hostname"}
	all := attribute.All(g.Args.VM.Settings, nil)
	paths := input.SortedKeys(all)
	for _, path := range g.Unknown {
		if rest, ok := strings.CutPrefix(path, "vm."); ok {
			paths = append(paths, rest)
		}
	}
	for _, path := range paths {
		keys := input.SplitPath(path)
		family := keys[len(keys)-1]
		listed := len(g.addressLists()[family]) > 0 || g.Unknown.Covers(family+"Addresses")
		switch a, known := all[path]; {
		case single.Covers(path), path == "restore.keepIdentity" && (!known || a.Value.Bool()):
			problems.Addf("vm."+path, "would be the same in every member, and must not be. Drop it, or use Vm resources")
		case path == g.nicPath()+"."+family && listed:
			problems.Addf("vm."+path, "cannot be combined with %sAddresses. Drop one of them", family)
		case known && input.Paths{"nics.*.ipv4", "nics.*.ipv6"}.Covers(path) && strings.Contains(a.Value.String(), "/"):
			problems.Addf("vm."+path, "would give every member the same address. List one for each in %sAddresses", family)
		case (path == "node" || path == "nodes") && (len(g.Args.Nodes) > 0 || g.Unknown.Covers("nodes")):
			problems.Addf("vm."+path, "cannot be combined with the group's nodes. Drop one of them")
		}
	}
}
