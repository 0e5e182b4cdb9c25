package kit

import (
	"testing"

	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

func TestUnmarkReturnsPlainValuesAndWhereTheMarksWere(t *testing.T) {
	for name, c := range map[string]struct {
		given, plain obj
		want         marks
	}{
		"a secret": {
			obj{"name": secretValue("web")}, obj{"name": "web"},
			marks{secret: input.Paths{"name"}, leaves: []secretLeaf{{path: "name", text: "web"}}},
		},
		"a field that is tagged secret": {
			obj{"name": "web", "password": "hunter2"}, obj{"name": "web", "password": "hunter2"},
			marks{secret: input.Paths{"password"}, leaves: []secretLeaf{{path: "password", text: "hunter2", writeOnly: true}}},
		},
		"a secret object": {
			obj{"name": "web", "boot": secretValue(obj{"size": "8G"})}, obj{"name": "web", "boot": obj{"size": "8G"}},
			marks{secret: input.Paths{"boot"}, leaves: []secretLeaf{{path: "boot.size", text: "8G"}}},
		},
		"a secret in a list marks the list": {
			obj{"name": "web", "rules": []any{obj{"port": secretValue(22)}}}, obj{"name": "web", "rules": []any{obj{"port": 22}}},
			marks{secret: input.Paths{"rules"}, leaves: []secretLeaf{{path: "rules", text: "22"}}},
		},
		"an unknown is unset": {
			obj{"name": "web", "disks": obj{"a": obj{"size": unknownValue}}}, obj{"name": "web", "disks": obj{"a": obj{}}},
			marks{unknown: input.Paths{"disks.a.size"}},
		},
		"a required unknown is zero":          {obj{"name": unknownValue}, obj{"name": ""}, marks{unknown: input.Paths{"name"}}},
		"an unknown in a list marks the list": {obj{"name": "web", "tags": []any{"a", unknownValue}}, obj{"name": "web"}, marks{unknown: input.Paths{"tags"}}},
		"an empty list":                       {obj{"name": "web", "tags": []any{}}, obj{"name": "web", "tags": []any{}}, marks{empty: input.Paths{"tags"}}},
		"an undeclared key is dropped":        {obj{"name": "web", "other": 1}, obj{"name": "web"}, marks{}},
	} {
		t.Run(name, func(t *testing.T) {
			plain, found := unmark(props(c.given), sampleType)
			assertProps(t, c.plain, plain)
			assert.Equal(t, c.want, found)
			_, failures, err := infer.DefaultCheck[sampleArgs](t.Context(), plain)
			require.NoError(t, err)
			assert.Empty(t, failures, "the result always decodes")
		})
	}
}

func TestOnlyOutputsAreMadeUnknownAndASecretStaysOne(t *testing.T) {
	outputs := makeUnknown(props(obj{"name": secretValue("web"), "cores": 2}), sampleType, input.Paths{"name", "boot.size", "other"})
	assertProps(t, obj{"name": secretValue(unknownValue), "cores": 2, "boot": obj{"size": unknownValue}}, outputs)
}

func TestAMarkedValueInheritsTheMarksAboveIt(t *testing.T) {
	m := props(obj{"boot": secretValue(obj{"size": "8G"}), "disks": unknownValue})
	assert.Equal(t, secretValue("8G"), Marked(m, "boot.size"))
	assert.True(t, Marked(m, "disks.a.size").IsComputed())
	assert.True(t, Marked(m, "name").IsNull())

	m = WithMarked(m, "disks.a.size", property.New("1G"))
	m = WithMarked(m, "boot.storage", property.New("fast"))
	m = WithMarked(m, "boot.size", property.Value{})
	assertProps(t, obj{"boot": secretValue(obj{"size": "8G", "storage": "fast"}), "disks": unknownValue}, m)
}
