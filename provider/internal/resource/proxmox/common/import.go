package common

import (
	"reflect"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
)

// DropObvious takes out of an imported program what it need not, or could not, declare. chosenByServer lists the kind's own inputs of that sort.
func (s State) DropObvious(chosenByServer func(attribute.Attribute) bool) {
	for path, a := range s.View().All {
		isDefault := !a.IsObject() && a.Field.Tag.Get("default") != "" && a.IsDefault(true)
		isDefaultLimit := strings.HasPrefix(path, "ha.max") && a.Value.Int() == 1
		if isDefault || isDefaultLimit || chosenByServer(a) || !kit.Allows(a.Leaf) {
			s.Drop(path)
		}
	}
	if s.HA != nil {
		s.Drop("node") // The HA manager decides.
	}
}

// DropInvalid drops what Proxmox accepts and validate would not, such as an SSH key that no guest could use, and then the objects that are left empty.
func (s State) DropInvalid(validate func(*kit.Call, *input.Problems)) {
	var problems input.Problems
	validate(&kit.Call{}, &problems)
	for _, problem := range problems {
		if strings.HasPrefix(problem.Path, guest.PathFirewallRules) {
			problem.Path = guest.PathFirewallRules // The list is managed whole or not at all.
		}
		s.Drop(problem.Path)
	}
	for path, a := range s.View().All {
		if a.IsObject() && !a.IsDevice() && path != "ha" && a.Value.IsZero() {
			s.Drop(path)
		}
	}
}

// Drop unsets an input.
func (s State) Drop(path string) { kit.SetLeaf(s.Settings, path, reflect.Value{}) }
