package plain

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
)

// A Whole is a list or a map that has one owner, and is one key for the driver.
type Whole interface {
	// Encode returns its value there, and Decode makes another of its type from such a value.
	Encode() string
	Decode(text string) Whole
	// Same compares a declared value with an observed one.
	Same(declared, observed string) bool
}

// typeKey is the key that says which block an object has.
const typeKey = "type"

// entry is a declared input that the server has a key for.
type entry struct {
	cluster.Setting
	value         reflect.Value
	fixed, secret bool
	// err is set if the server could not take it.
	err error
}

// entries returns those of a struct of inputs or outputs, by path. A nil list counts as set only if empty lists it.
func entries(values any, empty input.Paths) map[string]entry {
	all := map[string]entry{}
	for path, a := range attribute.All(values, empty) {
		e := entry{value: a.Value, fixed: a.Field.Tag.Get("fixed") != "", secret: a.Field.Secret}
		if variant := a.Field.Tag.Get("variant"); variant != "" {
			e.Setting = cluster.Setting{Path: path, Location: cluster.Location{Key: typeKey}, Value: variant}
			e.fixed = true
			all[path] = e
		} else if a.InConfig() {
			e.Setting, e.err = a.Setting(false)
			all[path] = e
		}
	}
	for _, f := range kit.Fields(reflect.TypeOf(values)) {
		value := reflect.ValueOf(values).FieldByIndex(f.Index)
		if whole, isOne := value.Interface().(Whole); isOne && (!value.IsNil() || empty.Covers(f.Key)) {
			setting := cluster.Setting{Path: f.Key, Location: cluster.Location{Key: f.Key}, Value: whole.Encode(), Same: whole.Same}
			all[f.Key] = entry{Setting: setting, value: value}
		}
	}
	return all
}

// convert copies the values that a T has a field for.
func convert[T any](values any) (converted T) {
	keys := map[string]bool{}
	for _, f := range kit.Fields(reflect.TypeFor[T]()) {
		keys[f.Key] = true
	}
	for _, f := range kit.Fields(reflect.TypeOf(values)) {
		if value := reflect.Indirect(reflect.ValueOf(values).FieldByIndex(f.Index)); keys[f.Key] && value.IsValid() {
			kit.SetLeaf(&converted, f.Key, value)
		}
	}
	return converted
}

// textPath returns the input that is the object's free text, or "".
func (r Resource[Args, State]) textPath() string {
	return cmp.Or(attribute.PathsByKey[Args]()[r.Kind.TextKey]...)
}

// dropped lists the inputs that we wrote, and that the program no longer has.
func (r Resource[Args, State]) dropped(call *kit.Call, args Args, old kit.Stored[State, object.Record]) []string {
	applied := input.SortedKeys(old.Record.Applied)
	if old.Record.TextApplied {
		applied = append(applied, r.textPath())
	}
	for path, e := range entries(convert[Args](old.State), nil) {
		if e.secret {
			applied = append(applied, path)
		}
	}
	declared := entries(args, call.Empty)
	return slices.DeleteFunc(applied, func(path string) bool { return declared[path].Path != "" })
}

// edited lists the declared inputs that do not mean what state has.
func edited[Args any](call *kit.Call, args Args, state any) (paths input.Paths) {
	stored := entries(convert[Args](state), call.EmptyInState)
	for path, e := range entries(args, call.Empty) {
		observed := e.Default
		if had, exists := stored[path]; exists {
			observed = had.Value
		}
		if !e.Means(observed) {
			paths = append(paths, path)
		}
	}
	return paths
}

// spec translates checked inputs for the driver.
func (r Resource[Args, State]) spec(call *kit.Call, name string, args Args) object.Spec {
	unmanaged := call.Unmanaged()
	textPath := r.textPath()
	spec := object.Spec{
		Label:          cluster.Label{Owner: string(call.URN), Name: name, Unmanaged: textPath != "" && unmanaged.Covers(textPath)},
		UnmanagedPaths: unmanaged,
		Secrets:        secretsOf(args),
	}
	declared := entries(args, call.Empty)
	for _, path := range input.SortedKeys(declared) {
		e := declared[path]
		_, isWhole := e.value.Interface().(Whole)
		switch {
		case path == textPath:
			spec.Text = &e.Value
		case e.secret, unmanaged.Covers(path), isWhole && call.AnyUnknown(path):
		case e.fixed:
			spec.Fixed = append(spec.Fixed, e.Key)
			spec.Settings = append(spec.Settings, e.Setting)
		default:
			spec.Settings = append(spec.Settings, e.Setting)
		}
	}
	return spec
}

// createSpec is spec for a new object, all of whose secrets are yet to be written.
func (r Resource[Args, State]) createSpec(call *kit.Call, name string, args Args) object.Spec {
	spec := r.spec(call, name, args)
	spec.NewSecrets = spec.Secrets
	return spec
}

// updateSpec is spec with what state has, and the secrets that differ from that.
func (r Resource[Args, State]) updateSpec(call *kit.Call, args Args, old kit.Stored[State, object.Record]) object.Spec {
	spec := r.spec(call, r.nameOf(old.State), args)
	spec.Former = cluster.Config{}
	spec.NewSecrets = collections.CopyMap(spec.Secrets)
	for path, stored := range entries(convert[Args](old.State), nil) {
		switch value, isDeclared := spec.Secrets[stored.Key]; {
		case !stored.secret:
			spec.Former.Set(stored.Location, stored.Value)
		case call.AnyUnknown(path):
		case !isDeclared:
			spec.NewSecrets[stored.Key] = ""
		case value == stored.Value:
			delete(spec.NewSecrets, stored.Key)
		}
	}
	return spec
}

func secretsOf(args any) cluster.Config {
	secrets := cluster.Config{}
	for _, e := range entries(args, nil) {
		if e.secret && e.Value != "" {
			secrets[e.Key] = e.Value
		}
	}
	return secrets
}

// withSecretsOf returns a state that has the secrets of some former inputs in place of those of the given ones.
func withSecretsOf[State, Args any](state State, former, given Args) State {
	for path, e := range entries(given, nil) {
		if e.secret {
			kit.SetLeaf(&state, path, reflect.Value{})
		}
	}
	for path, e := range entries(former, nil) {
		if e.secret {
			kit.SetLeaf(&state, path, e.value)
		}
	}
	return state
}

// observed returns the inputs that a config amounts to, without the name.
func observed[Args any](config cluster.Config) Args {
	args := attribute.Read[Args](config, nil)
	for _, f := range kit.Fields(reflect.TypeFor[Args]()) {
		value := reflect.ValueOf(&args).Elem().FieldByIndex(f.Index)
		whole, isWhole := value.Interface().(Whole)
		switch variant := f.Tag.Get("variant"); {
		case isWhole && config.Has(f.Key):
			value.Set(reflect.ValueOf(whole.Decode(config[f.Key])))
		case variant == "":
		case variant != config[typeKey]:
			value.SetZero()
		case value.IsNil():
			value.Set(reflect.New(f.Type.Elem()))
		}
	}
	return args
}

// after returns the state with the record, and with what was last seen of the object, if anything was.
// It keeps the given secrets, and the given spelling of each value that means the same.
func (r Resource[Args, State]) after(state State, seen *object.Object, given Args, record object.Record) State {
	if seen != nil {
		config := collections.CopyMap(seen.Config)
		config[r.Kind.TextKey] = seen.Text
		next, _ := r.withName(convert[State](observed[Args](config)), r.nameOf(state)) // It has been split before.
		for path, e := range entries(given, nil) {
			if e.Key == r.Kind.TextKey {
				e.Same = nil // The driver compares the text letter for letter.
			}
			if e.err == nil && e.Key != typeKey && (e.secret || e.Matches(config)) {
				kit.SetLeaf(&next, path, e.value)
			}
		}
		state = next
	}
	if path := issuedPath[State](); path != "" && record.Issued != "" {
		kit.SetLeaf(&state, path, reflect.ValueOf(record.Issued))
	}
	return kit.WithRecord(state, record)
}

// issuedPath returns the output for the secret that the server shows once, or "".
func issuedPath[State any]() string {
	for _, f := range kit.Fields(reflect.TypeFor[State]()) {
		if f.Tag.Get("issued") != "" {
			return f.Key
		}
	}
	return ""
}
