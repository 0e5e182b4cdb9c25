package kit

import (
	"reflect"
	"slices"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer/types"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
)

// Field is a struct field that Pulumi sees.
type Field struct {
	reflect.StructField
	// Key is its name in Pulumi.
	Key      string
	Optional bool
	Secret   bool
}

var fieldCache collections.Table[reflect.Type, []Field]

// Fields lists the fields of a struct type, those of embedded structs included.
func Fields(t reflect.Type) []Field {
	if cached, ok := fieldCache.Lookup(t); ok {
		return cached
	}
	var fields []Field
	for _, f := range reflect.VisibleFields(t) {
		if tag, ok := f.Tag.Lookup("pulumi"); ok {
			parts := strings.Split(tag, ",")
			fields = append(fields, Field{
				StructField: f,
				Key:         parts[0],
				Optional:    slices.Contains(parts[1:], "optional"),
				Secret:      slices.Contains(strings.Split(f.Tag.Get("provider"), ","), "secret"),
			})
		}
	}
	fieldCache.Set(t, fields)
	return fields
}

// Indirect returns the type that t points to, or t.
func Indirect(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// isObject reports whether t is a struct of inputs, as opposed to an asset.
func isObject(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t != reflect.TypeFor[types.AssetOrArchive]()
}

func isPrivate(key string) bool { return strings.HasPrefix(key, "__") }
