package kit

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

func TestLeavesAreTheInputsThatAreSet(t *testing.T) {
	args := sampleArgs{Name: "web", Tags: []string{"a"}, Boot: &sampleDisk{}, Disks: map[string]sampleDisk{"a": {Size: new("8G")}}}
	leaves := Leaves(args, nil)
	assert.ElementsMatch(t, []string{"name", "tags", "boot", "disks.a", "disks.a.size"}, input.SortedKeys(leaves))
	assert.True(t, leaves["boot"].IsObject())
	assert.Equal(t, "disks", leaves["disks.a"].Field.Key)
	assert.Equal(t, "a", leaves["disks.a.size"].Slot)
	assert.Equal(t, "8G", leaves["disks.a.size"].Value.Interface())

	assert.Contains(t, Leaves(args, input.Paths{"rules"}), "rules", "a list that was given empty is set")
}

func TestSetLeafChangesOneInputOfACopy(t *testing.T) {
	original := func() sampleArgs {
		return sampleArgs{Cores: new(1), Disks: map[string]sampleDisk{"a": {Size: new("8G")}}}
	}
	for name, c := range map[string]struct {
		path   string
		value  any
		change func(*sampleArgs)
	}{
		"a scalar":            {"cores", 2, func(a *sampleArgs) { a.Cores = new(2) }},
		"an enum as a string": {"colour", "red", func(a *sampleArgs) { a.Colour = new(probeColour("red")) }},
		"in a new object":     {"boot.size", "1G", func(a *sampleArgs) { a.Boot = &sampleDisk{Size: new("1G")} }},
		"in a map":            {"disks.a.size", "9G", func(a *sampleArgs) { a.Disks["a"] = sampleDisk{Size: new("9G")} }},
		"unset":               {"cores", nil, func(a *sampleArgs) { a.Cores = nil }},
		"unset a map's key":   {"disks.a", nil, func(a *sampleArgs) { delete(a.Disks, "a") }},
		"unset what is not":   {"boot.size", nil, func(*sampleArgs) {}},
		"unset below no key":  {"disks.b.size", nil, func(*sampleArgs) {}},
	} {
		t.Run(name, func(t *testing.T) {
			before, want := original(), original()
			c.change(&want)
			changed := before
			SetLeaf(&changed, c.path, reflect.ValueOf(c.value))
			assert.Equal(t, want, changed)
			assert.Equal(t, original(), before)
		})
	}
}
