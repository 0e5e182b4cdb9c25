package object

import (
	"fmt"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

type plan = lifecycle.Plan[*job]

// planApply returns the step that brings an object closer to its spec, if any is needed. found is nil if ours does not exist.
func planApply(kind *Kind, spec Spec, record Record, found *Object) (p plan, err error) {
	switch {
	case found == nil && record.Marker == "":
		return p, fmt.Errorf("%s no longer exists. Run `pulumi up --refresh` to create it anew", kind.describe(spec.Name))
	case found == nil:
		p.Add(create{kind: kind, name: spec.Name, marker: record.Marker, values: wanted(kind, spec, record, nil)})
		return p, nil
	}
	step := update{kind: kind, name: spec.Name, values: cluster.Config{}}
	if text := spec.Wanted(found.Text, record.LabelRecord); text != found.Text || found.Marker != "" {
		step.text = &text
	}
	for _, setting := range spec.Settings {
		if !setting.Matches(found.Config) {
			step.settings = append(step.settings, setting)
		}
	}
	want := wanted(kind, spec, record, found)
	for key, value := range want {
		if value == found.Config[key] {
			continue
		}
		step.values[key] = value
		if other := kind.Requires[key]; want.Has(other) {
			step.values[other] = want[other]
		}
	}
	step.resets = found.Config.Keys(func(key string) bool { return found.Config.Has(key) && !want.Has(key) })
	if len(step.keys()) > 0 {
		p.Add(step)
	}
	return p, nil
}

// wanted returns the config that an object is to have. found is nil for a new one.
func wanted(kind *Kind, spec Spec, record Record, found *Object) cluster.Config {
	want := collections.CopyMap(kind.Defaults)
	if found != nil {
		want = collections.CopyMap(found.Config)
	}
	for path, text := range record.Applied {
		location := cluster.ParseLocation(text)
		if _, isSet := want.Get(location); isSet && spec.drops(path) {
			baseline, _ := kind.Defaults.Get(location)
			want.Set(location, baseline)
		}
	}
	for _, setting := range spec.Settings {
		if found == nil || !setting.Matches(want) {
			want.Set(setting.Location, setting.Value)
		}
	}
	if kind.Reconcile != nil {
		kind.Reconcile(want, spec)
	}
	return want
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
