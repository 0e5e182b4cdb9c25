package proxmox

import (
	"reflect"
	"sync"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

var _ kit.Mirrorer = (*VM)(nil)

// Mirrors lists the typed outputs that are read from a key of extraConfig.
func (*VM) Mirrors(path string) input.Paths {
	keys := input.SplitPath(path)
	switch {
	case keys[0] != "extraConfig":
		return nil
	case len(keys) == 1:
		return input.Paths{"pendingChanges"} // The keys of a secret map are secret too.
	}
	return outputsByConfigKey()[keys[1]]
}

// outputsByConfigKey lists the settings that [readConfig] reads from each key of a VM's config.
var outputsByConfigKey = sync.OnceValue(func() map[string]input.Paths {
	outputs := map[string]input.Paths{}
	var walk func(path string, t reflect.Type, device string)
	walk = func(path string, t reflect.Type, device string) {
		for _, f := range kit.Fields(t) {
			a := attribute{kit.Leaf{Path: input.JoinPath(path, f.Key), Field: f}, device}
			inner, slots := kit.Indirect(f.Type), slotsOf(f.Tag.Get("slots"))
			switch {
			case len(slots) > 0 && inner.Kind() == reflect.Map:
				for _, slot := range slots {
					walk(input.JoinPath(a.Path, slot), inner.Elem(), slot)
				}
			case inner.Kind() == reflect.Struct:
				walk(a.Path, inner, f.Tag.Get("slots"))
			case a.inConfig():
				key := a.location().Key
				outputs[key] = append(outputs[key], a.Path)
			}
		}
	}
	walk("", reflect.TypeFor[VMSettings](), "")
	return outputs
})
