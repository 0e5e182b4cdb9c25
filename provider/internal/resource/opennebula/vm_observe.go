package opennebula

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/opennebula"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// observe returns the inputs with the server's value wherever that differs. What is not declared stays so.
func (args VMArgs) observe(spec opennebula.Spec, seen *opennebula.Observed) VMArgs {
	leaves := kit.Leaves(args, nil)
	for at, text := range seen.Drifted {
		for _, path := range spec.Settings[at].Paths {
			var value reflect.Value
			if address(leaves[path]) == at {
				value = fromServer(leaves[path].Field, text)
			}
			kit.SetLeaf(&args, path, value)
		}
	}
	if args.PowerState != nil && string(*args.PowerState) != string(seen.Status) {
		other := map[kit.PowerState[Platform]]kit.PowerState[Platform]{"running": "stopped", "stopped": "running"}
		args.PowerState = new(other[*args.PowerState])
	}
	args.Disks = maps.Clone(args.Disks)
	args.NICs = maps.Clone(args.NICs)
	for target, disk := range args.Disks {
		if now, ok := seen.Disks[target]; ok {
			args.Disks[target] = disk.observe(spec.Disks[target], now)
		} else {
			delete(args.Disks, target)
		}
	}
	for slot, nic := range args.NICs {
		if now, ok := seen.NICs[slot]; ok {
			args.NICs[slot] = nic.observe(spec.NICs[slot], now)
		} else {
			delete(args.NICs, slot)
		}
	}
	return args
}

// with returns the inputs with the server's values at some addresses.
func (args VMArgs) with(values map[string]string) VMArgs {
	for at, text := range values {
		leaf := importable(reflect.TypeFor[VMArgs](), "")[at]
		kit.SetLeaf(&args, leaf.Path, fromServer(leaf.Field, text))
	}
	return args
}

func (d VMDisk) observe(declared, now opennebula.DiskSpec) VMDisk {
	if d.Size != nil && declared.Size != now.Size {
		d.Size = new(now.Size.String())
	}
	d.DiskID = ifDeclared(d.DiskID, now.DiskID)
	return d
}

func (n VMNIC) observe(declared, now opennebula.NICSpec) VMNIC {
	n.Network = ifDeclared(n.Network, now.Network)
	n.IPv4 = ifDeclared(n.IPv4, now.IPv4)
	n.Model = ifDeclared(n.Model, now.Model)
	if declared.SecurityGroups != nil {
		n.SecurityGroups = append([]string{}, now.SecurityGroups...)
	}
	return n
}

func ifDeclared(declared *string, now string) *string {
	if declared == nil {
		return nil
	}
	return kit.Optional(now)
}

// importable lists the inputs that an import reads, by address. It leaves out
// the context, which may hold secrets, and the place, which is not to be pinned.
func importable(t reflect.Type, parent string) map[string]kit.Leaf {
	leaves := map[string]kit.Leaf{}
	for _, field := range kit.Fields(t) {
		leaf := kit.Leaf{Path: input.JoinPath(parent, field.Key), Field: field}
		switch kind := kit.Indirect(field.Type).Kind(); {
		case field.Secret || kind == reflect.Map || slices.Contains([]string{"cloudInit", "host", "systemDatastore"}, leaf.Path):
		case kind == reflect.Struct:
			maps.Copy(leaves, importable(kit.Indirect(field.Type), leaf.Path))
		case address(leaf) != "":
			leaves[address(leaf)] = leaf
		}
	}
	return leaves
}

// imported returns the few inputs that describe a VM, and all the inputs that it has values for,
// so that a program may name any of those and show no difference.
func imported(leaves map[string]kit.Leaf, seen *opennebula.Observed) (few, all VMArgs) {
	for at, text := range seen.Values {
		if leaf, ok := leaves[at]; ok {
			kit.SetLeaf(&all, leaf.Path, fromServer(leaf.Field, text))
		} else {
			kit.SetLeaf(&all, input.JoinPath("tags", strings.TrimPrefix(at, opennebula.Attributes+"/")), reflect.ValueOf(text))
		}
	}
	few = VMArgs{Name: all.Name, CPU: all.CPU, VCPU: all.VCPU, Memory: all.Memory}
	for target, disk := range seen.Disks {
		declared := VMDisk{DiskID: kit.Optional(disk.DiskID)}
		if disk.DiskID == "" && disk.Size > 0 {
			declared.Size = new(disk.Size.String())
		}
		if targetPattern.MatchString(target) {
			kit.SetLeaf(&few, input.JoinPath("disks", target), reflect.ValueOf(declared))
		}
	}
	for slot, nic := range seen.NICs {
		path := input.JoinPath("nics", slot)
		kit.SetLeaf(&few, path, reflect.ValueOf(VMNIC{Network: kit.Optional(nic.Network)}))
		kit.SetLeaf(&all, path, reflect.ValueOf(VMNIC{
			Network: kit.Optional(nic.Network), IPv4: kit.Optional(nic.IPv4), Model: kit.Optional(nic.Model), SecurityGroups: nic.SecurityGroups,
		}))
	}
	all.Disks = few.Disks
	return few, all
}
