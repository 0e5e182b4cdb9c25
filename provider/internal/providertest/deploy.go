package providertest

import (
	"errors"
	"maps"
	"slices"
	"strings"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
)

// replaced is the suffix of a resource in state that waits to be deleted after its replacement.
const replaced = " (replaced)"

// declaredName returns the name that a resource in state has, or had, in the program.
func declaredName(name string) string { return strings.ReplaceAll(name, replaced, "") }

// deploy follows Pulumi's step generator: it registers the program's resources, then deletes what is left.
func (r *run) deploy(program Program, targets []string) Result {
	r.locked(func() { r.program, r.targets = maps.Clone(program), targets })
	r.followAliases()
	names := slices.DeleteFunc(slices.Collect(maps.Keys(program)), func(name string) bool { return !r.targeted(name) })
	r.each(names, func(name string) []string { return program[name].needs() },
		func(name string) error { return r.register(name, program[name]) })
	if len(r.result.Errors) > 0 || r.killed.Load() {
		return r.result
	}
	doomed := maps.Clone(r.state)
	maps.DeleteFunc(doomed, func(name string, _ *Stored) bool { return !r.deletes(name) })
	r.each(slices.Collect(maps.Keys(doomed)), func(name string) (dependents []string) {
		for other, stored := range doomed {
			if slices.Contains(stored.needs, declaredName(name)) {
				dependents = append(dependents, other)
			}
		}
		return dependents
	}, func(name string) error {
		if name == declaredName(name) {
			r.locked(func() { r.result.Ops[name] = "delete" })
		}
		return r.remove(name)
	})
	return r.result
}

func (r *run) targeted(name string) bool {
	return len(r.targets) == 0 || slices.Contains(r.targets, declaredName(name))
}

// deletes reports whether a resource in state is to go: the program lacks it, and it is a target or depends on one that goes.
func (r *run) deletes(name string) bool {
	if r.program[name].Type != "" || r.state[name] == nil {
		return false
	}
	return r.targeted(name) || slices.ContainsFunc(r.state[name].needs, r.deletes)
}

// followAliases renames the resources in state that the program knows by another name now.
func (r *run) followAliases() {
	for _, name := range slices.Sorted(maps.Keys(r.program)) {
		for _, alias := range r.program[name].Aliases {
			if r.load(name) != nil || r.load(alias) == nil || !r.targeted(name) {
				continue
			}
			r.rename(alias, name)
			for other, stored := range r.state {
				if i := slices.Index(stored.needs, alias); i >= 0 {
					renamed := *stored
					renamed.needs = slices.Replace(slices.Clone(stored.needs), i, i+1, name)
					r.locked(func() { r.state[other] = &renamed })
				}
			}
		}
	}
}

func (r *run) register(name string, declared Resource) error {
	old := r.load(name)
	for _, need := range declared.needs() {
		if r.load(need) == nil && !r.targeted(need) {
			return errors.New("it depends on " + need + ", which was not specified in the --target list")
		}
	}
	inputs := encode(declared.Inputs, r.preview, func(ref Ref) property.Value { return r.load(ref.Resource).output(ref.Output) }).AsMap()
	next := &Stored{Resource: declared, needs: declared.needs()}
	// With --replace, the provider is asked neither about the old inputs nor for a diff.
	if old == nil || declared.Replace {
		if err := r.check(name, next, inputs, property.Map{}); err != nil {
			return err
		}
		if old == nil {
			return r.create(name, "create", next)
		}
		return r.replace(name, next, declared.DeleteBeforeReplace)
	}
	kept := inputs
	for _, path := range declared.IgnoreChanges {
		kept = keepOld(kept, old.Checked, input.SplitPath(path))
	}
	if err := r.check(name, next, kept, old.Checked); err != nil {
		return err
	}
	diff, err := r.server(name).Diff(p.DiffRequest{
		ID: old.ID, Urn: r.urn(name, declared.Type), State: old.Outputs, OldInputs: old.Checked, Inputs: next.Checked,
		IgnoreChanges: declared.IgnoreChanges,
	})
	if err != nil {
		return err
	}
	if diff.HasChanges {
		r.locked(func() { r.result.Diffs[name] = diff })
	}
	if declared.replacedBy(diff) {
		// The inputs are checked once more, as those of a new resource, before anything is deleted.
		if err := r.check(name, next, kept, property.Map{}); err != nil {
			return err
		}
		return r.replace(name, next, diff.DeleteBeforeReplace || declared.DeleteBeforeReplace)
	}
	next.ID, next.judged = old.ID, r.judged(name, old)
	if diff.HasChanges || old.Failed {
		return r.update(name, old, next)
	}
	next.Outputs = old.Outputs
	r.store(name, next)
	return nil
}

func (r *run) check(name string, next *Stored, inputs, old property.Map) error {
	checked, err := r.server(name).Check(p.CheckRequest{Urn: r.urn(name, next.Type), Inputs: inputs, State: old})
	next.Checked = checked.Inputs
	return errors.Join(err, failed(checked.Failures))
}

func (d Resource) replacedBy(diff p.DiffResponse) bool {
	for path, change := range diff.DetailedDiff {
		if strings.HasSuffix(string(change.Kind), "replace") || input.Paths(d.ReplaceOnChanges).Covers(path) {
			return true
		}
	}
	return false
}

func (r *run) replace(name string, next *Stored, deleteFirst bool) error {
	if !deleteFirst {
		return r.create(name, "replace", next)
	}
	if err := r.remove(name); err != nil {
		return err
	}
	err := r.create(name, "replace", next)
	if err != nil && !r.preview {
		r.locked(func() { r.result.Lost = append(r.result.Lost, name) })
	}
	return err
}

func (r *run) create(name, op string, next *Stored) error {
	urn := r.urn(name, next.Type)
	next.judged = &referee.Resource{Type: kindOf(next.Type), URN: string(urn)}
	call := r.operation(referee.Create, name, next)
	resp, err := r.serverFor(call).Create(p.CreateRequest{
		Urn: urn, Properties: next.Checked, DryRun: r.preview, Timeout: next.Timeout.Seconds(),
	})
	if !r.preview {
		next.ID = resp.ID
	}
	if err == nil && !r.killed.Load() {
		call.Succeeded()
	}
	if r.load(name) != nil && (err == nil || resp.PartialState != nil) {
		waiting := name + replaced
		for r.load(waiting) != nil {
			waiting += replaced
		}
		r.rename(name, waiting)
	}
	return r.finish(name, op, next, resp.Properties, resp.PartialState, err)
}

func (r *run) update(name string, old, next *Stored) error {
	op := r.operation(referee.Update, name, next)
	resp, err := r.serverFor(op).Update(p.UpdateRequest{
		ID: old.ID, Urn: r.urn(name, next.Type), State: old.Outputs, OldInputs: old.Checked, Inputs: next.Checked,
		IgnoreChanges: next.IgnoreChanges, DryRun: r.preview, Timeout: next.Timeout.Seconds(),
	})
	if err != nil {
		next.Checked = old.Checked
	} else if !r.killed.Load() {
		op.Succeeded()
	}
	return r.finish(name, "update", next, resp.Properties, resp.PartialState, err)
}

func (r *run) finish(name, op string, next *Stored, outputs property.Map, partial *p.InitializationFailed, err error) error {
	r.locked(func() { r.result.Ops[name], r.result.Outputs[name] = op, outputs })
	if err == nil || partial != nil {
		next.Outputs, next.Failed = outputs, partial != nil
		r.store(name, next)
	}
	if partial != nil {
		return errors.New(strings.Join(partial.Reasons, "\n")) // Only the reasons reach the user.
	}
	return err
}

func (r *run) remove(name string) error {
	if old := r.load(name); !r.preview {
		err := r.serverFor(r.operation(referee.Delete, name, old)).Delete(p.DeleteRequest{
			ID: old.ID, Urn: r.urn(name, old.Type), Properties: old.Outputs, OldInputs: old.Checked, Timeout: old.Timeout.Seconds(),
		})
		if err != nil {
			return err
		}
	}
	r.store(name, nil)
	return nil
}
