package providertest

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/blang/semver"
	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/integration"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource"
)

// run is one CLI command, with its own provider instance.
type run struct {
	*Stack
	provider p.Provider
	preview  bool
	state    map[string]*Stored
	program  Program
	// targets is the --target flag. Without any, all resources are.
	targets []string
	// shown is the preview of this run's program, if the user has just seen one.
	shown           *Result
	result          Result
	stopped, killed atomic.Bool
}

func (s *Stack) begin(preview bool) *run {
	r := &run{Stack: s, preview: preview, result: Result{
		Ops: map[string]string{}, Diffs: map[string]p.DiffResponse{}, Outputs: map[string]property.Map{}, Errors: map[string]error{},
		Warnings: map[string][]string{},
	}}
	host := s.Host
	if host.Transport != nil {
		host.Transport = mortal{r}
	}
	r.provider = resource.Provider(host)
	s.mu.Lock()
	s.current, s.previewed, r.state = r, nil, s.resources
	if preview {
		r.state = maps.Clone(s.resources)
	}
	s.mu.Unlock()

	server := r.server("provider")
	checked, err := server.CheckConfig(p.CheckRequest{Inputs: encode(s.Config, false, nil).AsMap()})
	err = errors.Join(err, failed(checked.Failures))
	if err == nil {
		err = server.Configure(p.ConfigureRequest{Args: checked.Inputs})
	}
	if err != nil {
		r.result.Errors["provider"] = err
		r.stopped.Store(true)
	}
	return r
}

// mortal is the network of a provider that can be killed.
type mortal struct{ *run }

func (m mortal) RoundTrip(req *http.Request) (*http.Response, error) {
	if m.killed.Load() {
		return nil, errors.New("the provider was killed")
	}
	return m.Host.Transport.RoundTrip(withActor(req))
}

// server returns the provider with its messages credited to one resource.
func (r *run) server(name string) integration.Server {
	return r.serverFor(r.operation(referee.Look, name, &Stored{judged: &referee.Resource{}}))
}

// serverFor is server for one operation, whose requests the referee judges.
func (r *run) serverFor(op *referee.Operation) integration.Server {
	name, ctx := op.Name, r.Context
	if ctx == nil {
		ctx = context.Background()
	}
	ctx = context.WithValue(ctx, operationKey{}, op)
	ctx = lifecycle.WithReporter(ctx, func(level lifecycle.Level, message string) {
		r.locked(func() {
			if level == lifecycle.LevelWarning {
				r.result.Warnings[name] = append(r.result.Warnings[name], message)
			}
			if level == lifecycle.LevelStatus {
				r.result.Statuses = append(r.result.Statuses, name+": "+message)
			} else {
				r.result.Messages = append(r.result.Messages, name+": "+message)
			}
		})
	})
	server, err := integration.NewServer(ctx, resource.Name, semver.Version{Minor: 1}, integration.WithProvider(r.provider))
	require.NoError(r.t, err)
	return server
}

func (r *run) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *run) load(name string) (stored *Stored) {
	r.locked(func() { stored = r.state[name] })
	return stored
}

// store is a checkpoint. Nil removes the resource.
func (r *run) store(name string, stored *Stored) {
	if r.killed.Load() {
		return
	}
	old := r.load(name)
	r.locked(func() {
		if stored == nil {
			delete(r.state, name)
		} else {
			r.state[name] = stored
		}
	})
	switch {
	case r.preview:
	case stored != nil:
		r.judged(name, stored).Store(plainMap(stored.Outputs))
	case old != nil:
		r.judged(name, old).Store(nil)
	}
}

// rename gives a resource in state another name.
func (r *run) rename(from, to string) {
	r.locked(func() {
		if !r.killed.Load() {
			r.state[to] = r.state[from]
			delete(r.state, from)
		}
	})
}

// each calls work for all names at once, each after those that it waits for have succeeded.
func (r *run) each(names []string, waitsFor func(string) []string, work func(string) error) {
	type outcome struct {
		done chan struct{}
		ok   bool
	}
	outcomes := map[string]*outcome{}
	for _, name := range names {
		outcomes[name] = &outcome{done: make(chan struct{})}
	}
	slots := make(chan struct{}, len(names))
	if r.Parallel > 0 {
		slots = make(chan struct{}, r.Parallel)
	}
	var group sync.WaitGroup
	for _, name := range slices.Sorted(slices.Values(names)) {
		group.Go(func() {
			defer close(outcomes[name].done)
			for _, other := range waitsFor(name) {
				if o := outcomes[other]; o != nil {
					<-o.done
					if !o.ok {
						return
					}
				}
			}
			slots <- struct{}{}
			defer func() { <-slots }()
			err := lifecycle.ErrInterrupted
			if !r.stopped.Load() {
				err = work(name)
			}
			outcomes[name].ok = err == nil
			if err != nil {
				r.locked(func() { r.result.Errors[name] = err })
			}
		})
	}
	group.Wait()
}

func failed(failures []p.CheckFailure) error {
	var problems input.Problems
	for _, failure := range failures {
		problems.Addf(failure.Property, "%s", failure.Reason)
	}
	return problems.Err()
}
