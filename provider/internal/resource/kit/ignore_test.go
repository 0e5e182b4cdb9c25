package kit

import (
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/assert"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

func TestIgnoreSpellsEachPathInOneWay(t *testing.T) {
	for option, want := range map[string]input.Paths{
		"on_boot":         {"onBoot"},
		`disks["a"].size`: {"disks.a.size"},
		"disks.*.size":    {input.JoinPath("disks", wildcard, "size")},
		"disks.*":         {"disks"},
		"boot.*":          {"boot.size", "boot.storage"},
		"tags[*]":         {"tags"},
		"other":           nil,
		"cores.below":     nil,
	} {
		ignored, _ := ignore([]string{option}, property.Map{}, property.Map{}, sampleType)
		assert.Equal(t, want, ignored, option)
	}
}

func TestAnIgnoredPartOfAListIsTakenFromState(t *testing.T) {
	rule := func(port int, comment string) obj { return obj{"port": port, "comment": comment} }
	for name, c := range map[string]struct {
		key, option            string
		declared, stored, want []any
	}{
		"an element":            {"tags", "tags[1]", []any{"a", "b"}, []any{"a", "x"}, []any{"a", "x"}},
		"of a sorted list":      {"tags", "tags[0]", []any{"z", "b"}, []any{"b", "x"}, []any{"x", "b"}},
		"that the server lacks": {"tags", "tags[1]", []any{"a", "b"}, []any{"a"}, []any{"a"}},
		"that only it has":      {"tags", "tags[1]", []any{"a"}, []any{"a", "x"}, []any{"a", "x"}},
		"a field of each":       {"rules", "rules[*].comment", []any{rule(1, "new")}, []any{rule(2, "old")}, []any{rule(1, "old")}},
		"a field that it lacks": {"rules", "rules[0].comment", []any{rule(1, "new")}, []any{obj{"port": 2}}, []any{obj{"port": 1}}},
	} {
		t.Run(name, func(t *testing.T) {
			ignored, inputs := ignore([]string{c.option}, props(obj{c.key: c.declared}), props(obj{c.key: c.stored}), sampleType)
			assert.Empty(t, ignored)
			assertProps(t, obj{c.key: c.want}, inputs)
		})
	}
}

func TestAListThatStateLacksIsIgnoredIfAllItsElementsAre(t *testing.T) {
	ignored, _ := ignore([]string{"tags[0]", "tags[1]"}, props(obj{"tags": []any{"a", "b"}}), property.Map{}, sampleType)
	assert.Equal(t, input.Paths{"tags"}, ignored)
}
