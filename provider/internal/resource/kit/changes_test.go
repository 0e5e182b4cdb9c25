package kit_test

import (
	"testing"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/stretchr/testify/assert"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

type comparedDisk struct {
	Size *string `pulumi:"size,optional" as:"size"`
}

type comparedArgs struct {
	Name  *string                 `pulumi:"name,optional"`
	Disks map[string]comparedDisk `pulumi:"disks,optional"`
}

func diskOfSize(size string) comparedArgs {
	return comparedArgs{Disks: map[string]comparedDisk{"a": {Size: &size}}}
}

func TestInputsAreComparedByMeaning(t *testing.T) {
	named := comparedArgs{Name: new("web")}
	name := input.Paths{"name"}
	for title, c := range map[string]struct {
		before, after    comparedArgs
		unknown, ignored input.Paths
		want             kit.Changes
	}{
		"added":               {after: named, want: kit.Changes{"name": p.Add}},
		"dropped":             {before: named, want: kit.Changes{"name": p.Delete}},
		"changed":             {before: diskOfSize("1G"), after: diskOfSize("2G"), want: kit.Changes{"disks.a.size": p.Update}},
		"spelled otherwise":   {before: diskOfSize("1G"), after: diskOfSize("1024M"), want: kit.Changes{}},
		"unknown":             {before: named, unknown: name, want: kit.Changes{"name": p.Update}},
		"ignored":             {before: named, ignored: name, want: kit.Changes{}},
		"unknown and ignored": {before: named, unknown: name, ignored: name, want: kit.Changes{}},
	} {
		call := &kit.Call{Unknown: c.unknown, Ignored: c.ignored}
		assert.Equal(t, c.want, kit.CompareInputs(call, c.before, c.after), title)
	}
}

func TestRulesDecideWhatIsAChange(t *testing.T) {
	always := func(kit.Leaf) bool { return true }
	before := kit.Leaves(diskOfSize("1G"), nil)
	grown := kit.Leaves(diskOfSize("2G"), nil)
	call := &kit.Call{}
	assert.Empty(t, kit.Rules{Same: func(_, _ kit.Leaf) bool { return true }}.Compare(call, before, grown))
	assert.Empty(t, kit.Rules{SkipAdded: always}.Compare(call, nil, before))
	assert.Empty(t, kit.Rules{SkipDropped: always}.Compare(call, before, nil))
	assert.Len(t, kit.Rules{SkipAdded: always, SkipDropped: always}.Compare(call, before, grown), 1)
}

func TestAnUnknownInputIsNeitherDismissedNorReplaces(t *testing.T) {
	call := &kit.Call{Unknown: input.Paths{"unknown"}}
	changes := kit.Changes{"unknown": p.Update, "same": p.Update, "new": p.Add}
	changes.Dismiss(call, "unknown")
	changes.Dismiss(call, "same")
	changes.Replace(call, "unknown", "absent")
	assert.False(t, changes.Replaces())

	changes.Replace(call, "new")
	assert.True(t, changes.Replaces())
	assert.Equal(t, kit.Changes{"unknown": p.Update, "new": p.AddReplace}, changes)
}

func TestANewObjectStandsForItsFieldsInTheResponse(t *testing.T) {
	changes := kit.CompareInputs(&kit.Call{}, comparedArgs{}, diskOfSize("1G"))
	assert.Equal(t, map[string]p.PropertyDiff{"disks.a": {Kind: p.Add}}, changes.Response().DetailedDiff)
}
