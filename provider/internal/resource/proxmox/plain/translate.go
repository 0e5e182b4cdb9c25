package plain

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

const namePath = "name"

// nameOf returns the name in a struct of inputs or outputs, or "".
func nameOf(values any) string {
	if name, ok := kit.Leaves(values, nil)[namePath]; ok {
		return name.Value.String()
	}
	return ""
}

// named returns a state that has nothing but a name.
func named[State any](name string) (state State) {
	kit.SetLeaf(&state, namePath, reflect.ValueOf(name))
	return state
}

// convert copies the values that a T has a field for.
func convert[T any](values any) (converted T) {
	for path, leaf := range kit.Leaves(values, nil) {
		if !leaf.IsObject() {
			kit.SetLeaf(&converted, path, leaf.Value)
		}
	}
	return converted
}

// declared returns the inputs that have a key on the server, in the order of their paths.
func declared(call *kit.Call, args any) (list []attribute.Attribute) {
	all := attribute.All(args, call.Empty)
	for _, path := range input.SortedKeys(all) {
		if all[path].InConfig() {
			list = append(list, all[path])
		}
	}
	return list
}

// newName returns the declared name, or one made from the resource's.
func (r Resource[Args, State]) newName(call *kit.Call, args Args) string {
	return cmp.Or(nameOf(args), platform.SafeName(call.URN.Name(), strings.ReplaceAll(r.Kind.Noun, " ", "-")))
}

// textPath returns the input that is the object's free text.
func (r Resource[Args, State]) textPath() string {
	return attribute.PathsByKey[Args]()[r.Kind.TextKey][0]
}

// dropped lists the inputs that we wrote, and that the program no longer has.
func (r Resource[Args, State]) dropped(call *kit.Call, args Args, record object.Record) []string {
	applied := input.SortedKeys(record.Applied)
	if record.TextApplied {
		applied = append(applied, r.textPath())
	}
	leaves := kit.Leaves(args, call.Empty)
	return slices.DeleteFunc(applied, func(path string) bool { return leaves[path].Value.IsValid() })
}

// spec translates checked inputs for the driver.
func (r Resource[Args, State]) spec(call *kit.Call, name string, args Args) object.Spec {
	unmanaged := call.Unmanaged()
	textPath := r.textPath()
	spec := object.Spec{
		Label:          cluster.Label{Owner: string(call.URN), Name: name, Unmanaged: unmanaged.Covers(textPath)},
		UnmanagedPaths: unmanaged,
	}
	for _, a := range declared(call, args) {
		setting, _ := a.Setting(false) // Validate has refused what does not encode.
		if a.Path == textPath {
			spec.Text = &setting.Value
		} else if !unmanaged.Covers(a.Path) {
			spec.Settings = append(spec.Settings, setting)
		}
	}
	return spec
}

// after returns the state with the record, and with what was last seen of the object, if anything was.
// It keeps the given spelling of each value that means the same.
func (r Resource[Args, State]) after(state State, seen *object.Object, given Args, record object.Record) State {
	if seen == nil {
		return kit.WithRecord(state, record)
	}
	config := collections.CopyMap(seen.Config)
	config[r.Kind.TextKey] = seen.Text
	observed := convert[State](attribute.Read[Args](config, nil))
	kit.SetLeaf(&observed, namePath, reflect.ValueOf(nameOf(state)))
	for _, a := range declared(&kit.Call{}, given) {
		setting, err := a.Setting(false)
		if setting.Key == r.Kind.TextKey {
			setting.Same = nil // The driver compares the text letter for letter.
		}
		if err == nil && setting.Matches(config) {
			kit.SetLeaf(&observed, a.Path, a.Value)
		}
	}
	return kit.WithRecord(observed, record)
}
