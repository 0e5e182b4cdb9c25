package object

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A Plan has the steps of an operation on an object.
type Plan = lifecycle.Plan[*Job]

// planApply returns the steps that bring an object closer to its spec. found is nil if ours does not exist.
func planApply(kind *Kind, spec Spec, record Record, found *Object) (p Plan, err error) {
	change := changeOf(kind, spec, record, found)
	switch {
	case found == nil && record.Marker == "":
		return p, fmt.Errorf("%s no longer exists. Run `pulumi up --refresh` to create it anew", kind.Describe(spec.Name))
	case found == nil:
		p.Add(create{kind: kind, name: spec.Name, marker: record.Marker, values: kind.withoutParts(change.After, spec.Secrets)})
		return p, nil
	}
	for _, key := range spec.Fixed {
		if change.Changes(key) {
			return p, fmt.Errorf("the %s of %s is not what state has, and cannot be changed. Run `pulumi up --refresh`", key, kind.Describe(spec.Name))
		}
	}
	if step := planUpdate(kind, change, found); len(step.keys()) > 0 {
		p.Add(step)
	}
	if kind.Plan != nil {
		kind.Plan(&p, change)
	}
	return p, nil
}

func planUpdate(kind *Kind, change Change, found *Object) update {
	step := update{kind: kind, name: change.Name, want: change.After, values: cluster.Config{}}
	if text := change.Wanted(found.Text, change.Record.LabelRecord); text != found.Text || found.Marker != "" {
		step.text = &text
	}
	for key, value := range kind.withoutParts(change.After, change.NewSecrets) {
		_, isSecret := change.NewSecrets[key]
		if value == found.Config[key] && !isSecret {
			continue
		}
		step.values[key] = value
		if other := kind.Requires[key]; change.After.Has(other) {
			step.values[other] = change.After[other]
		}
	}
	for key := range kind.withoutParts(found.Config) {
		if found.Config.Has(key) && !change.After.Has(key) {
			step.values[key] = ""
		}
	}
	return step
}

// withoutParts merges some configs, and leaves out the keys that have steps of their own.
func (k *Kind) withoutParts(configs ...cluster.Config) cluster.Config {
	merged := cluster.Config{}
	for _, config := range configs {
		for key, value := range config {
			if !slices.Contains(k.Parts, key) {
				merged[key] = value
			}
		}
	}
	return merged
}

func changeOf(kind *Kind, spec Spec, record Record, found *Object) Change {
	change := Change{Spec: spec, Record: record, After: wanted(kind, spec, record, found)}
	if found != nil {
		change.Before = collections.CopyMap(found.Config)
		change.Digest = found.Digest
	}
	return change
}

// wanted returns the config that an object is to have. found is nil for a new one.
func wanted(kind *Kind, spec Spec, record Record, found *Object) cluster.Config {
	want := collections.CopyMap(kind.Defaults)
	if found != nil {
		want = collections.CopyMap(found.Config)
	}
	for path, text := range record.Applied {
		location := cluster.ParseLocation(text)
		_, isSet := want.Get(location)
		switch baseline, _ := kind.Defaults.Get(location); {
		case !spec.drops(path):
		case record.Baseline.Has(location.Key) && spec.PathOf(location.Key) == "":
			want[location.Key] = record.Baseline[location.Key]
		case isSet:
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

// planDelete returns the steps that empty and delete an object, unless it is gone or has members.
func planDelete(kind *Kind, name string, found *Object) (p Plan, err error) {
	if found == nil {
		return p, nil
	}
	if len(found.Members) > 0 {
		return p, fmt.Errorf("%s still has %s, so it was not deleted. Take them out of it first", kind.Describe(name), strings.Join(found.Members, ", "))
	}
	if kind.Plan != nil {
		spec := Spec{Label: cluster.Label{Name: name}}
		kind.Plan(&p, Change{Spec: spec, Before: found.Config, After: kind.withoutParts(found.Config), Digest: found.Digest, Deleting: true})
	}
	p.Add(remove{kind: kind, name: name})
	return p, nil
}
