package object

import (
	"fmt"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

type plan = lifecycle.Plan[*job]

// planApply returns the step that brings an object closer to its spec, if any is needed. found is nil if ours does not exist.
func planApply(kind *Kind, spec Spec, record Record, found *Object) (p plan, err error) {
	switch {
	case found == nil && record.Marker == "":
		return p, fmt.Errorf("%s no longer exists. Run `pulumi up --refresh` to create it anew", kind.describe(spec.Name))
	case found == nil:
		p.Add(create{kind: kind, name: spec.Name, marker: record.Marker, settings: spec.Settings})
		return p, nil
	}
	step := update{kind: kind, name: spec.Name}
	if text := spec.Wanted(found.Text, record.LabelRecord); text != found.Text || found.Marker != "" {
		step.text = &text
	}
	for _, setting := range spec.Settings {
		if !setting.Matches(found.Config) {
			step.settings = append(step.settings, setting)
		}
	}
	for _, path := range input.SortedKeys(record.Applied) {
		if key := record.Applied[path]; spec.drops(path) && found.Config.Has(key) {
			step.resets = append(step.resets, key)
		}
	}
	if len(step.keys()) > 0 {
		p.Add(step)
	}
	return p, nil
}

// planDelete returns the step that deletes an object, unless it is gone or has members.
func planDelete(kind *Kind, name string, found *Object) (p plan, err error) {
	if found == nil {
		return p, nil
	}
	if len(found.Members) > 0 {
		return p, fmt.Errorf("%s still has %s, so it was not deleted. Take them out of it first", kind.describe(name), strings.Join(found.Members, ", "))
	}
	p.Add(remove{kind: kind, name: name})
	return p, nil
}
