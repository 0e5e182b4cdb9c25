package providertest

import (
	"errors"
	"fmt"
	"reflect"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"
	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
)

// Preview is `pulumi preview`, with --target if any names are given.
func (s *Stack) Preview(program Program, targets ...string) Result {
	r := s.begin(true)
	result := r.deploy(program, targets)
	if result.Err() == nil {
		r.locked(func() { s.previewed = r })
	}
	return result
}

// Up is `pulumi up --skip-preview`, with --target if any names are given.
// Right after a Preview of the same program, the referee holds it to that preview.
func (s *Stack) Up(program Program, targets ...string) Result {
	s.mu.Lock()
	previewed := s.previewed
	s.mu.Unlock()
	r := s.begin(false)
	if previewed != nil && reflect.DeepEqual(previewed.program, program) && reflect.DeepEqual(previewed.targets, targets) {
		r.shown = &previewed.result
	}
	return r.deploy(program, targets)
}

// Destroy is `pulumi destroy`.
func (s *Stack) Destroy() Result { return s.Up(nil) }

// DestroyTargets is `pulumi destroy --target-dependents` with a --target for each name.
func (s *Stack) DestroyTargets(names ...string) Result { return s.Up(nil, names...) }

// Refresh is `pulumi refresh`.
func (s *Stack) Refresh() Result {
	r := s.begin(false)
	r.each(s.Names(), func(string) []string { return nil }, r.refresh)
	return r.result
}

// Forget is `pulumi state delete`.
func (s *Stack) Forget(name string) { s.begin(false).store(name, nil) }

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

func (r *run) refresh(name string) error {
	old := r.load(name)
	server := r.serverFor(r.operation(referee.Look, name, old))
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
