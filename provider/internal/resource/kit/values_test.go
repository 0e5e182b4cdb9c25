package kit

import (
	"reflect"
	"slices"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/assert"
)

// obj is how the tests write Pulumi values. It may hold Go scalars, []any, obj and property values.
type obj map[string]any

var unknownValue = property.New(property.Computed)

func secretValue(v any) property.Value { return valueOf(v).WithSecret(true) }

func props(o obj) property.Map { return valueOf(o).AsMap() }

func valueOf(v any) property.Value {
	switch v := v.(type) {
	case property.Value:
		return v
	case int:
		return property.New(float64(v))
	case obj:
		fields := map[string]property.Value{}
		for key, field := range v {
			fields[key] = valueOf(field)
		}
		return property.New(fields)
	case []any:
		elements := []property.Value{}
		for _, element := range v {
			elements = append(elements, valueOf(element))
		}
		return property.New(elements)
	}
	value, err := property.Any(v)
	if err != nil {
		panic(err)
	}
	return value
}

func assertProps(t *testing.T, want obj, got property.Map) {
	t.Helper()
	assert.True(t, property.New(got).Equals(valueOf(want)), "want %#v\n got %#v", props(want), got)
}

// secretPaths lists, in order, the scalars and lists that are marked secret.
func secretPaths(m property.Map) (paths []string) {
	eachLeaf("", property.New(m), func(path string, v property.Value) {
		if v.Secret() {
			paths = append(paths, path)
		}
	})
	slices.Sort(paths)
	return paths
}

// sampleArgs has an input of each kind, and each tag that shape reads.
type sampleArgs struct {
	Name     string                `pulumi:"name" max:"8" doc:"Its name."`
	Cores    *int                  `pulumi:"cores,optional" min:"1" max:"8"`
	OnBoot   *bool                 `pulumi:"onBoot,optional"`
	Colour   *probeColour          `pulumi:"colour,optional"`
	Notes    *string               `pulumi:"notes,optional" verbatim:"true"`
	Timeout  *string               `pulumi:"timeout,optional" as:"duration"`
	Password *string               `pulumi:"password,optional" provider:"secret"`
	Tags     []string              `pulumi:"tags,optional" match:"[a-z]+" hint:"Use letters"`
	Boot     *sampleDisk           `pulumi:"boot,optional"`
	Disks    map[string]sampleDisk `pulumi:"disks,optional"`
	Rules    []sampleRule          `pulumi:"rules,optional"`
}

type sampleDisk struct {
	Size    *string `pulumi:"size,optional" as:"size"`
	Storage *string `pulumi:"storage,optional"`
}

type sampleRule struct {
	Port    *int    `pulumi:"port,optional" max:"65535"`
	Comment *string `pulumi:"comment,optional"`
}

var sampleType = reflect.TypeFor[sampleArgs]()
