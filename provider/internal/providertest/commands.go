package providertest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"
	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// replaced is the suffix of a resource in state that waits to be deleted after its replacement.
const replaced = " (replaced)"

// Preview is `pulumi preview`.
func (s *Stack) Preview(program Program) Result { return s.begin(true).deploy(program) }

// Up is `pulumi up --skip-preview`.
func (s *Stack) Up(program Program) Result { return s.begin(false).deploy(program) }

// Destroy is `pulumi destroy`.
func (s *Stack) Destroy() Result { return s.Up(nil) }

// Refresh is `pulumi refresh`.
func (s *Stack) Refresh() Result {
	r := s.begin(false)
	r.each(s.Names(), func(string) []string { return nil }, r.refresh)
	return r.result
}

// Import is `pulumi import`. It returns the declaration that Pulumi would generate.
func (s *Stack) Import(name, token, id string) (Resource, error) {
	r := s.begin(false)
	read, err := r.server(name).Read(p.ReadRequest{ID: id, Urn: s.urn(name, token)})
	if err == nil && read.ID == "" {
		err = fmt.Errorf("resource '%s' does not exist", id)
	}
	if err != nil {
		return Resource{}, err
	}
	declared := Resource{Type: token, Inputs: Plain(property.New(read.Inputs)).(Props)}
	r.store(name, &Stored{Resource: declared, ID: read.ID, Checked: read.Inputs, Outputs: read.Properties})
	return declared, nil
}

// Invoke calls a function.
func (s *Stack) Invoke(token string, args Props) (Props, error) {
	resp, err := s.begin(false).server(token).Invoke(p.InvokeRequest{Token: tokens.Type(token), Args: encode(args, false, nil).AsMap()})
	return Plain(property.New(resp.Return)).(Props), errors.Join(err, failed(resp.Failures))
}

func (r *run) deploy(program Program) Result {
	r.each(slices.Collect(maps.Keys(program)), func(name string) []string { return program[name].needs() },
		func(name string) error { return r.register(name, program[name]) })
	if len(r.result.Errors) > 0 || r.killed.Load() {
		return r.result
	}
	doomed := maps.Clone(r.state)
	maps.DeleteFunc(doomed, func(name string, _ *Stored) bool { return program[name].Type != "" })
	r.each(slices.Collect(maps.Keys(doomed)), func(name string) (dependents []string) {
		for other, stored := range doomed {
			if slices.Contains(stored.needs, strings.TrimSuffix(name, replaced)) {
				dependents = append(dependents, other)
			}
		}
		return dependents
	}, func(name string) error {
		if !strings.HasSuffix(name, replaced) {
			r.locked(func() { r.result.Ops[name] = "delete" })
		}
		return r.remove(name)
	})
	return r.result
}

func (r *run) register(name string, declared Resource) error {
	server, urn, old := r.server(name), r.urn(name, declared.Type), r.load(name)
	inputs := encode(declared.Inputs, r.preview, func(ref Ref) property.Value { return r.load(ref.Resource).output(ref.Output) }).AsMap()
	request := p.CheckRequest{Urn: urn, Inputs: inputs}
	if old != nil {
		request.State = old.Checked
		for _, path := range declared.IgnoreChanges {
			request.Inputs = keepOld(request.Inputs, old.Checked, lifecycle.SplitPath(path))
		}
	}
	checked, err := server.Check(request)
	if err = errors.Join(err, failed(checked.Failures)); err != nil {
		return err
	}
	next := &Stored{Resource: declared, Checked: checked.Inputs, needs: declared.needs()}
	if old == nil {
		return r.create(name, "create", next)
	}

	diff, err := server.Diff(p.DiffRequest{
		ID: old.ID, Urn: urn, State: old.Outputs, OldInputs: old.Checked, Inputs: next.Checked, IgnoreChanges: declared.IgnoreChanges,
	})
	if err != nil {
		return err
	}
	if diff.HasChanges {
		r.locked(func() { r.result.Diffs[name] = diff })
	}
	replace := declared.Replace
	for _, change := range diff.DetailedDiff {
		replace = replace || strings.HasSuffix(string(change.Kind), "replace")
	}
	switch {
	case replace && diff.DeleteBeforeReplace && !declared.Replace:
		if err := r.remove(name); err != nil {
			return err
		}
		return r.create(name, "replace", next)
	case replace:
		return r.create(name, "replace", next)
	case diff.HasChanges || old.Failed:
		return r.update(name, old, next)
	}
	next.ID, next.Outputs = old.ID, old.Outputs
	r.store(name, next)
	return nil
}

func (r *run) create(name, op string, next *Stored) error {
	resp, err := r.server(name).Create(p.CreateRequest{
		Urn: r.urn(name, next.Type), Properties: next.Checked, DryRun: r.preview, Timeout: next.Timeout.Seconds(),
	})
	if !r.preview {
		next.ID = resp.ID
	}
	if old := r.load(name); old != nil && (err == nil || resp.PartialState != nil) {
		r.store(name+replaced, old)
	}
	return r.finish(name, op, next, resp.Properties, resp.PartialState, err)
}

func (r *run) update(name string, old, next *Stored) error {
	resp, err := r.server(name).Update(p.UpdateRequest{
		ID: old.ID, Urn: r.urn(name, next.Type), State: old.Outputs, OldInputs: old.Checked, Inputs: next.Checked,
		IgnoreChanges: next.IgnoreChanges, DryRun: r.preview, Timeout: next.Timeout.Seconds(),
	})
	if next.ID = old.ID; err != nil {
		next.Checked = old.Checked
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
		err := r.server(name).Delete(p.DeleteRequest{
			ID: old.ID, Urn: r.urn(name, old.Type), Properties: old.Outputs, OldInputs: old.Checked, Timeout: old.Timeout.Seconds(),
		})
		if err != nil {
			return err
		}
	}
	r.store(name, nil)
	return nil
}

func (r *run) refresh(name string) error {
	server, old := r.server(name), r.load(name)
	urn := r.urn(name, old.Type)
	read, err := server.Read(p.ReadRequest{ID: old.ID, Urn: urn, Properties: old.Outputs, Inputs: old.Checked})
	if err != nil {
		return err
	}
	if read.ID == "" {
		r.locked(func() { r.result.Ops[name] = "delete" })
		r.store(name, nil)
		return nil
	}
	next := *old
	next.ID, next.Checked, next.Outputs, next.Failed = read.ID, read.Inputs, read.Properties, false
	r.store(name, &next)
	// The engine asks what it would take to get from the new state back to the old inputs.
	diff, err := server.Diff(p.DiffRequest{
		ID: next.ID, Urn: urn, State: next.Outputs, OldInputs: next.Checked, Inputs: old.Checked, IgnoreChanges: old.IgnoreChanges,
	})
	if diff.HasChanges {
		r.locked(func() { r.result.Ops[name], r.result.Diffs[name] = "update", diff })
	}
	return err
}
