package kit

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestShapeTidiesWhatItAccepts(t *testing.T) {
	for name, c := range map[string]struct{ given, want obj }{
		"another spelling of a key": {obj{"on_boot": true}, obj{"onBoot": true}},
		"scalars as text":           {obj{"cores": " 2 ", "onBoot": "true"}, obj{"cores": 2, "onBoot": true}},
		"a number for a string":     {obj{"boot": obj{"storage": 7}}, obj{"boot": obj{"storage": "7"}}},
		"an enum in another case":   {obj{"colour": "RED"}, obj{"colour": "red"}},
		"blank strings are unset":   {obj{"timeout": " ", "tags": []any{" a ", ""}}, obj{"tags": []any{"a"}}},
		"free text stays":           {obj{"notes": " a\n"}, obj{"notes": " a\n"}},
		"a tagged secret is marked": {obj{"password": " a "}, obj{"password": secretValue(" a ")}},
		"marks stay":                {obj{"cores": secretValue("2"), "boot": unknownValue}, obj{"cores": secretValue(2), "boot": unknownValue}},
		"the engine's own keys go":  {obj{"__defaults": []any{}}, obj{}},
	} {
		t.Run(name, func(t *testing.T) {
			c.given["name"], c.want["name"] = "web", "web"
			tidy, problems := shape(props(c.given), sampleType)
			assert.Empty(t, problems)
			assertProps(t, c.want, tidy)
		})
	}
}

func TestShapeNamesEachMistakeByItsPath(t *testing.T) {
	for _, c := range []struct {
		given        obj
		path, reason string
	}{
		{obj{"name": ""}, "name", "is required. Its name."},
		{obj{"name": "far too long"}, "name", "past the limit of 8"},
		{obj{"core": 1}, "core", "there is no such input"},
		{obj{"onBoot": true, "on-boot": true}, "onBoot", "is given twice"},
		{obj{"cores": 1.5}, "cores", "must be a whole number"},
		{obj{"cores": "many"}, "cores", "must be a number"},
		{obj{"cores": 0}, "cores", "must be at least 1"},
		{obj{"cores": 9}, "cores", "must be at most 8"},
		{obj{"colour": "loud"}, "colour", `"loud" is not allowed`},
		{obj{"timeout": "soon"}, "timeout", "soon"},
		{obj{"tags": "a"}, "tags", "must be a list"},
		{obj{"tags": []any{"a", "b1"}}, "tags[1]", "Use letters"},
		{obj{"notes": obj{}}, "notes", "must be a string"},
		{obj{"boot": "8G"}, "boot", "must be an object"},
		{obj{"disks": []any{}}, "disks", "must be a map"},
		{obj{"disks": obj{"a": obj{"size": "big"}}}, "disks.a.size", "big"},
	} {
		t.Run(c.path+" "+c.reason, func(t *testing.T) {
			given := obj{"name": "web"}
			maps.Copy(given, c.given)
			_, problems := shape(props(given), sampleType)
			require.Len(t, problems, 1)
			assert.Equal(t, c.path, problems[0].Path)
			assert.Contains(t, problems[0].Reason, c.reason)
		})
	}
}

func TestShapeReportsAllMistakesAndMakesThoseValuesUnknown(t *testing.T) {
	tidy, problems := shape(props(obj{"cores": secretValue(0), "colour": "loud", "onBoot": true}), sampleType)
	assert.Len(t, problems, 3)
	assertProps(t, obj{"name": unknownValue, "cores": secretValue(unknownValue), "colour": unknownValue, "onBoot": true}, tidy)
}

func TestAllowsAgreesWithTheTags(t *testing.T) {
	for _, c := range []struct {
		path string
		args sampleArgs
		want bool
	}{
		{"cores", sampleArgs{Cores: new(8)}, true},
		{"cores", sampleArgs{Cores: new(9)}, false},
		{"tags", sampleArgs{Tags: []string{"a"}}, true},
		{"tags", sampleArgs{Tags: []string{"a", "b1"}}, false},
		{"rules", sampleArgs{Rules: []sampleRule{{Port: new(22)}}}, true},
		{"rules", sampleArgs{Rules: []sampleRule{{Port: new(70000)}}}, false},
		{"boot", sampleArgs{Boot: &sampleDisk{Size: new("big")}}, true},
		{"boot.size", sampleArgs{Boot: &sampleDisk{Size: new("big")}}, false},
	} {
		assert.Equal(t, c.want, Allows(Leaves(c.args, nil)[c.path]), "%s of %+v", c.path, c.args)
	}
}
