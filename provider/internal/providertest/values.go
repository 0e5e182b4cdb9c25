package providertest

import (
	"fmt"
	"math"
	"reflect"

	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

// At returns the value at a path of map keys, such as "disks.scsi0.size". An unknown hides what is below it.
func At(m property.Map, path string) property.Value {
	v := property.New(m)
	for _, key := range input.SplitPath(path) {
		if !v.IsMap() {
			return v
		}
		next := v.AsMap().Get(key)
		v = next.WithSecret(next.Secret() || v.Secret())
	}
	return v
}

func (s *Stored) output(path string) property.Value {
	if path != "id" {
		return At(s.Outputs, path)
	}
	if s.ID == "" {
		return property.New(property.Computed)
	}
	return property.New(s.ID)
}

// Plain converts a value to Go's own types, with whole numbers as int and secrets opened.
func Plain(v property.Value) any {
	switch {
	case v.IsComputed():
		return Unknown{}
	case v.IsString():
		return v.AsString()
	case v.IsBool():
		return v.AsBool()
	case v.IsNumber() && v.AsNumber() == math.Trunc(v.AsNumber()):
		return int(v.AsNumber())
	case v.IsNumber():
		return v.AsNumber()
	case v.IsAsset():
		return v
	case v.IsArray():
		list := []any{}
		for _, element := range v.AsArray().All {
			list = append(list, Plain(element))
		}
		return list
	case v.IsMap():
		props := Props{}
		for key, element := range v.AsMap().All {
			props[key] = Plain(element)
		}
		return props
	}
	return nil
}

// encode converts inputs for the wire. resolve gives the value of a Ref.
func encode(input any, preview bool, resolve func(Ref) property.Value) property.Value {
	switch input := input.(type) {
	case nil:
		return property.Value{}
	case property.Value:
		return input
	case Secret:
		return encode(input.Value, preview, resolve).WithSecret(true)
	case Ref:
		return resolve(input)
	case Unknown:
		if preview {
			return property.New(property.Computed)
		}
		return encode(input.Value, preview, resolve)
	case int:
		return property.New(float64(input))
	}
	switch v := reflect.ValueOf(input); v.Kind() {
	case reflect.Slice:
		list := []property.Value{}
		for _, element := range v.Seq2() {
			list = append(list, encode(element.Interface(), preview, resolve))
		}
		return property.New(list)
	case reflect.Map:
		m := map[string]property.Value{}
		for key, element := range v.Seq2() {
			m[key.String()] = encode(element.Interface(), preview, resolve)
		}
		return property.New(m)
	}
	v, err := property.Any(input)
	if err != nil {
		panic(fmt.Sprintf("%#v cannot be an input: %v", input, err))
	}
	return v
}

// needs lists the resources that r depends on.
func (r Resource) needs() []string {
	names := append([]string{}, r.DependsOn...)
	encode(r.Inputs, false, func(ref Ref) property.Value {
		names = append(names, ref.Resource)
		return property.Value{}
	})
	return names
}

// keepOld is the engine's ignoreChanges: the path keeps its value from the old inputs.
func keepOld(inputs, old property.Map, keys []string) property.Map {
	v := old.Get(keys[0])
	if len(keys) > 1 && v.IsMap() && inputs.Get(keys[0]).IsMap() {
		v = property.New(keepOld(inputs.Get(keys[0]).AsMap(), v.AsMap(), keys[1:]))
	} else if len(keys) > 1 {
		return inputs
	}
	if v.IsNull() {
		return inputs.Delete(keys[0])
	}
	return inputs.Set(keys[0], v)
}
