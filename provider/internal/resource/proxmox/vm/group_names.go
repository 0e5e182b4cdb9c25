package vm

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// memberName returns the name of a member's VM. Its resource's name never changes, since Pulumi would replace it.
func (g group) memberName(i int) property.Value {
	if g.Args.NamePattern != nil {
		return derive(g, "namePattern", fmt.Sprintf(*g.Args.NamePattern, i+1))
	}
	if g.Unknown.Covers("namePattern") {
		return derive(g, "namePattern", "")
	}
	host, domain, _ := strings.Cut(cmp.Or(kit.Value(g.Args.VM.Name), platform.DNSName(g.URN.Name())), ".")
	return derive(g, "vm.name", strings.TrimSuffix(fmt.Sprintf("%s-%d.%s", host, i+1, domain), "."))
}

func (g group) checkNamePattern(problems *input.Problems) {
	if g.Args.NamePattern == nil {
		return
	}
	if g.Args.VM.Name != nil {
		problems.Addf("namePattern", "cannot be combined with vm.name. Drop one of them")
	}
	last := fmt.Sprintf(*g.Args.NamePattern, max(g.Args.Count, 1))
	if !kit.Allows(attribute.All(Settings{Name: &last}, nil)["name"].Leaf) {
		problems.Addf("namePattern", "gives no DNS name, which is what Proxmox wants: letters, digits, dots and hyphens. Write it like k8s-%%02d")
	}
}

// replacingPaths is the members' replaceOnChanges option. A name that does not come from vm.name replaces none of them.
func (g group) replacingPaths(option []string) (paths []string) {
	if g.Args.VM.Name != nil || g.Unknown.Covers("vm.name") {
		return belowVM(option)
	}
	for _, path := range belowVM(option) {
		switch keys := input.SplitPath(path); {
		case keys[0] == "name":
		case slices.Equal(keys, []string{"*"}):
			paths = append(paths, "initErrors") // By this key Pulumi replaces what has failed.
			for _, f := range kit.Fields(reflect.TypeFor[Args]()) {
				paths = append(paths, f.Key)
			}
		default:
			paths = append(paths, path)
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "name" })
}
