package hunt

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

type props = pt.Props

func cloneProgram(program pt.Program) pt.Program {
	copied := pt.Program{}
	for name, r := range program {
		r.Inputs = cloneValue(r.Inputs).(props)
		r.Aliases = slices.Clone(r.Aliases)
		copied[name] = r
	}
	return copied
}

func cloneValue(v any) any {
	object, ok := v.(props)
	if !ok {
		return v
	}
	copied := props{}
	for key, value := range object {
		copied[key] = cloneValue(value)
	}
	return copied
}

// named lists a program's resources of one type, such as "Vm", or with "" all.
func named(program pt.Program, kind string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(program)), func(name string) bool {
		return kind != "" && !strings.HasSuffix(program[name].Type, ":"+kind)
	})
}

// below returns the object at a path of inputs, and makes it if need be.
func below(inputs props, keys ...string) props {
	for _, key := range keys {
		if _, ok := inputs[key].(props); !ok {
			inputs[key] = props{}
		}
		inputs = inputs[key].(props)
	}
	return inputs
}

// object returns the object at a key, or nil.
func object(inputs props, key string) props {
	found, _ := inputs[key].(props)
	return found
}

// set gives an input a value, or with nil drops it.
func set(inputs props, key string, value any) string {
	if value == nil {
		delete(inputs, key)
		return "drop " + key
	}
	inputs[key] = value
	return fmt.Sprintf("%s: %v", key, value)
}

// eachRef calls visit for every input that is the output of a resource.
func eachRef(inputs props, visit func(parent props, key string, ref pt.Ref)) {
	for key, value := range inputs {
		switch value := value.(type) {
		case pt.Ref:
			visit(inputs, key, value)
		case props:
			eachRef(value, visit)
		}
	}
}

func refersTo(inputs props, name string) (found bool) {
	eachRef(inputs, func(_ props, _ string, ref pt.Ref) { found = found || ref.Resource == name })
	return found
}

// drop takes a resource out of a program, with the inputs and resources that cannot do without it.
func drop(program pt.Program, name string) {
	delete(program, name)
	for other, r := range program {
		for key, value := range r.Inputs {
			nested, _ := value.(props)
			switch {
			case !refersTo(props{key: value}, name):
			case key == "vmId" || key == "clone":
				drop(program, other)
			case key == "disks":
				maps.DeleteFunc(nested, func(_ string, disk any) bool { return refersTo(disk.(props), name) })
			default:
				delete(r.Inputs, key)
			}
		}
	}
}

// rename gives a resource a name that the program does not have, and returns that.
func (u *user) rename(name string, withAlias bool) string {
	r := u.program[name]
	u.renames++
	renamed := fmt.Sprintf("%s%d", strings.TrimRight(name, "0123456789"), 10+u.renames)
	if withAlias {
		r.Aliases = append(r.Aliases, name)
	} else {
		r.Aliases = nil
	}
	delete(u.program, name)
	u.program[renamed] = r
	for _, other := range u.program {
		eachRef(other.Inputs, func(parent props, key string, ref pt.Ref) {
			if ref.Resource == name {
				parent[key] = pt.Ref{Resource: renamed, Output: ref.Output}
			}
		})
	}
	return renamed
}

// editAnyResource makes one of the edits that mean the same on every platform.
func (u *user) editAnyResource(d *dice) string {
	name := pick(d, named(u.program, "")...)
	if name == "" {
		return ""
	}
	switch d.roll(4) {
	case 0:
		return "rename " + name + " with an alias to " + u.rename(name, true)
	case 1:
		return "rename " + name + " to " + u.rename(name, false)
	case 2:
		u.option(name, func(r *pt.Resource) { r.DeleteBeforeReplace = true })
		return name + ": deleteBeforeReplace"
	}
	drop(u.program, name)
	return "drop " + name
}

// option changes a resource's options, if the program has it.
func (u *user) option(name string, change func(*pt.Resource)) {
	if r, declared := u.program[name]; declared {
		change(&r)
		u.program[name] = r
	}
}

// inputs returns a resource's inputs. For a resource that the program lacks, changing them has no effect.
func (u *user) inputs(name string) props {
	if r, declared := u.program[name]; declared {
		return r.Inputs
	}
	return props{}
}
