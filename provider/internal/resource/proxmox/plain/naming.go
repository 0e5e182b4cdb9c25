package plain

import (
	"cmp"
	"reflect"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

const namePath = "name"

// Naming says how the inputs with the tag inId make up an object's name. The zero value is for a single input called name.
type Naming struct {
	// Join returns the name for some inputs. Split is its reverse, and may add outputs that follow from the name.
	Join  func(parts map[string]string) string
	Split func(name string) (parts map[string]string, err error)
	// LowerCase is set if the server knows the name only so.
	LowerCase bool
}

func (n Naming) join(parts map[string]string) string {
	if n.Join != nil {
		return n.Join(parts)
	}
	return parts[namePath]
}

func (n Naming) split(name string) (map[string]string, error) {
	if n.Split != nil {
		return n.Split(name)
	}
	return map[string]string{namePath: n.folded(name)}, nil
}

func (n Naming) folded(name string) string {
	if n.LowerCase {
		return strings.ToLower(name)
	}
	return name
}

// namePaths lists the inputs that make up the name.
func namePaths[Args any]() (paths []string) {
	for _, f := range kit.Fields(reflect.TypeFor[Args]()) {
		if f.Tag.Get("inId") != "" {
			paths = append(paths, f.Key)
		}
	}
	return paths
}

// nameParts returns those inputs from a struct of inputs or outputs, with "" for an unset one.
func nameParts[Args any](values any) map[string]string {
	leaves, parts := kit.Leaves(values, nil), map[string]string{}
	for _, path := range namePaths[Args]() {
		parts[path] = ""
		if leaf, isSet := leaves[path]; isSet {
			parts[path] = leaf.Value.String()
		}
	}
	return parts
}

func (r Resource[Args, State]) nameOf(state State) string {
	return r.Naming.join(nameParts[Args](state))
}

// named returns a state that has nothing but what follows from a name.
func (r Resource[Args, State]) named(name string) (empty State, _ error) {
	return r.withName(empty, name)
}

func (r Resource[Args, State]) withName(state State, name string) (State, error) {
	parts, err := r.Naming.split(name)
	for path, part := range parts {
		if part != "" {
			kit.SetLeaf(&state, path, reflect.ValueOf(part))
		}
	}
	return state, err
}

func (r Resource[Args, State]) defaultName(call *kit.Call) string {
	return r.Naming.folded(platform.SafeName(call.URN.Name(), strings.ReplaceAll(r.Kind.Noun, " ", "-")))
}

// newName returns the declared name, in which the input called name may be made from the resource's.
func (r Resource[Args, State]) newName(call *kit.Call, args Args) string {
	parts := nameParts[Args](args)
	if given, isInput := parts[namePath]; isInput {
		parts[namePath] = cmp.Or(given, r.defaultName(call))
	}
	return r.Naming.join(parts)
}

// checkDefaultName fails if an object would get a name that the server does not take.
func (r Resource[Args, State]) checkDefaultName(call *kit.Call, args Args) error {
	var problems input.Problems
	if given, isInput := nameParts[Args](args)[namePath]; isInput && given == "" {
		kit.SetLeaf(&args, namePath, reflect.ValueOf(r.defaultName(call)))
		if leaf := kit.Leaves(args, nil)[namePath]; !kit.Allows(leaf) {
			problems.Addf(namePath, "is needed, since the resource's own name will not do. %s", leaf.Field.Tag.Get("hint"))
		}
	}
	return problems.Err()
}

// renamed lists the inputs whose change gives the object another name. One that is unknown or ignored does not, nor does a dropped name.
func (r Resource[Args, State]) renamed(call *kit.Call, args Args, state State) (paths []string) {
	before, after := nameParts[Args](state), nameParts[Args](args)
	for path, part := range after {
		if call.Unmanaged().Covers(path) || (path == namePath && part == "") {
			after[path] = before[path]
		} else if part != before[path] {
			paths = append(paths, path)
		}
	}
	if r.Naming.join(before) == r.Naming.join(after) {
		return nil
	}
	return paths
}
