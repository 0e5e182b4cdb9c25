package opennebula

import (
	"reflect"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// vmChanges compares inputs by meaning.
func vmChanges(call *kit.Call, args VMArgs, old storedVM) kit.Changes {
	record := old.Record
	// State cannot tell an empty list from none, but the record can.
	var empty input.Paths
	for slot := range old.State.NICs {
		path := input.JoinPath("nics", slot, "securityGroups")
		if record.Owns(path) || call.Empty.Covers(path) {
			empty = append(empty, path)
		}
	}
	before := kit.Leaves(old.State.VMArgs, empty)
	after := kit.Leaves(args, call.Empty)
	alignKeys(before, after)
	return kit.Rules{
		Same: sameMeaning,
		SkipAdded: func(leaf kit.Leaf) bool {
			if leaf.Value.Kind() == reflect.Slice && leaf.Value.Len() == 0 {
				return !strings.HasSuffix(leaf.Path, "securityGroups")
			}
			// After an import the origin is unknown, which is no difference.
			return record.Imported && readOnce(leaf)
		},
		SkipDropped: func(leaf kit.Leaf) bool {
			return record.Imported && !record.Owns(leaf.Path) && !isLifecycle(leaf.Path)
		},
	}.Compare(call, before, after)
}

// alignKeys moves each old leaf to the path of the new one whose map key differs only in letter case.
func alignKeys(before, after map[string]kit.Leaf) {
	for path, leaf := range after {
		for oldPath, old := range before {
			if oldPath != path && address(leaf) != "" && address(old) == address(leaf) && old.Field.Key == leaf.Field.Key {
				delete(before, oldPath)
				before[path] = old
			}
		}
	}
}

func isLifecycle(path string) bool {
	return slices.ContainsFunc(kit.Fields(reflect.TypeFor[kit.Lifecycle[Platform]]()), func(f kit.Field) bool { return f.Key == path })
}

func sameMeaning(a, b kit.Leaf) bool {
	if kit.Same(a, b) {
		return true
	}
	if a.Value.Kind() == reflect.String {
		if strings.HasSuffix(a.Path, "Data") {
			return cloudinit.CleanText(a.Value.String()) == cloudinit.CleanText(b.Value.String())
		}
		return strings.ReplaceAll(a.Value.String(), "\r\n", "\n") == strings.ReplaceAll(b.Value.String(), "\r\n", "\n")
	}
	x, _ := a.Value.Interface().([]string)
	y, _ := b.Value.Interface().([]string)
	switch a.Field.Key {
	case "sshKeys":
		x, _ = cloudinit.ParseSSHKeys(x)
		y, _ = cloudinit.ParseSSHKeys(y)
		return slices.Equal(x, y)
	case "securityGroups":
		return slices.Equal(slices.Compact(slices.Sorted(slices.Values(x))), slices.Compact(slices.Sorted(slices.Values(y))))
	}
	return false
}

// collides reports whether a replacement made from args could not exist beside this VM.
// Two VMs can share neither a Disk nor an address.
func (s VMState) collides(args VMArgs) bool {
	for _, leaf := range kit.Leaves(s.VMArgs, nil) {
		if leaf.Field.Key == "diskId" || leaf.Field.Key == "ipv4" {
			return true
		}
	}
	for _, nic := range args.NICs {
		for _, leased := range s.Addresses {
			if slices.Contains(leased, kit.Value(nic.IPv4)) {
				return true
			}
		}
	}
	return false
}
