// Package providertest drives the provider as Pulumi's engine does, but in process.
// With a simulator's transport it runs under testing/synctest, where a long wait costs nothing.
package providertest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	p "github.com/pulumi/pulumi-go-provider"
	presource "github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
)

// Props are inputs or outputs. Among inputs, [Secret], [Unknown] and [Ref] may stand anywhere.
type Props = map[string]any

// Secret is an input that is marked secret.
type Secret struct{ Value any }

// Unknown is an input that has no value in preview. In an up it has Value.
type Unknown struct{ Value any }

// Ref is another resource's output, such as {"data", "id"} or {"web", "volumes.scsi0"}.
type Ref struct{ Resource, Output string }

// Resource is one declaration of a program.
type Resource struct {
	// Type is the token, such as "virt:proxmox:Vm".
	Type          string
	Inputs        Props
	IgnoreChanges []string
	DependsOn     []string
	// Timeout is the customTimeouts option, for every operation.
	Timeout time.Duration
	// Replace is `pulumi up --replace`.
	Replace bool
	// ReplaceOnChanges and DeleteBeforeReplace are the options of those names.
	ReplaceOnChanges    []string
	DeleteBeforeReplace bool
	// Aliases lists the resource's former names.
	Aliases []string
}

// Program declares resources by name.
type Program map[string]Resource

// Stored is a resource in a stack's state.
type Stored struct {
	Resource
	ID               string
	Checked, Outputs property.Map
	// Failed is set by a create or update that returned partial state.
	Failed bool
	needs  []string
	// judged is the resource as the referee knows it.
	judged *referee.Resource
}

// Needs lists the resources that it depends on.
func (s *Stored) Needs() []string { return s.needs }

// Stack is the state of one stack, and the settings of its runs.
// Every run gets a new provider instance, as with the real CLI.
type Stack struct {
	Name   string
	Host   httpclient.Host
	Config Props
	// Context, if set, is the parent of every request.
	Context context.Context
	// Parallel bounds the resources that are worked on at once. Zero is no bound.
	Parallel int

	t         require.TestingT
	mu        sync.Mutex
	resources map[string]*Stored
	current   *run
	// previewed is the last run, if that was a preview which passed.
	previewed *run
}

// NewStack returns an empty stack whose provider sees only env and reaches only host's transport.
func NewStack(t require.TestingT, host httpclient.Host, env map[string]string) *Stack {
	host.Getenv = func(name string) string { return env[name] }
	return &Stack{Name: "test", Host: host, t: t, resources: map[string]*Stored{}}
}

// Result is what a run did, or what a preview would do.
type Result struct {
	// Ops holds create, update, replace or delete by resource. An unchanged resource is absent.
	Ops map[string]string
	// Diffs holds the detailed diff of each resource that has one.
	Diffs map[string]p.DiffResponse
	// Outputs holds what each created or updated resource returned, unknowns included.
	Outputs map[string]property.Map
	// Messages holds the notes and warnings, and Statuses the progress lines, as "name: text".
	Messages, Statuses []string
	// Warnings holds the warnings alone, by resource.
	Warnings map[string][]string
	Errors   map[string]error
	// Lost lists the resources that were deleted for a replacement which then failed.
	Lost []string
}

// Err joins the failures of all resources.
func (r Result) Err() error {
	var all []error
	for _, name := range slices.Sorted(maps.Keys(r.Errors)) {
		all = append(all, fmt.Errorf("%s: %w", name, r.Errors[name]))
	}
	return errors.Join(all...)
}

// Said returns all notes and warnings as one text.
func (r Result) Said() string { return strings.Join(r.Messages, "\n") }

// Paths lists the paths of a resource's detailed diff, sorted.
func (r Result) Paths(name string) []string {
	return slices.Sorted(maps.Keys(r.Diffs[name].DetailedDiff))
}

// Get returns a resource's state, or nil.
func (s *Stack) Get(name string) *Stored {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.resources[name]
}

// Names lists the resources in state.
func (s *Stack) Names() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.resources))
}

// Output returns an output as a plain Go value, with whole numbers as int. It is nil if absent.
func (s *Stack) Output(name, path string) any {
	stored := s.Get(name)
	require.NotNil(s.t, stored, "%s is not in state", name)
	return Plain(stored.output(path))
}

// MustUp previews and applies a program, and fails the test if either fails.
// It returns the up, with the preview's messages before its own.
func (s *Stack) MustUp(program Program) Result {
	preview := s.Preview(program)
	require.NoError(s.t, preview.Err(), "preview")
	up := s.Up(program)
	require.NoError(s.t, up.Err(), "up")
	up.Messages = append(preview.Messages, up.Messages...)
	return up
}

// RequireSettled fails the test unless preview and refresh show nothing, before and after each other.
func (s *Stack) RequireSettled(program Program) {
	for i, result := range []Result{s.Preview(program), s.Refresh(), s.Preview(program)} {
		step := []string{"preview", "refresh", "preview after refresh"}[i]
		require.NoError(s.t, result.Err(), step)
		require.Empty(s.t, result.Ops, "%s shows changes: %v", step, result.Diffs)
	}
}

// Interrupt is Ctrl-C: the run under way is cancelled, and what it returns is stored.
func (s *Stack) Interrupt() { s.stop(false) }

// Kill is kill -9: the run under way sends no further request, and nothing that it returns is stored.
func (s *Stack) Kill() { s.stop(true) }

func (s *Stack) stop(kill bool) {
	s.mu.Lock()
	r := s.current
	s.mu.Unlock()
	if r != nil {
		r.stopped.Store(true)
		r.killed.Store(kill)
		_ = r.provider.Cancel(context.Background()) // It fails only for a provider without Cancel.
	}
}

func (s *Stack) urn(name, token string) presource.URN {
	return presource.URN(fmt.Sprintf("urn:pulumi:%s::project::%s::%s", s.Name, token, declaredName(name)))
}
