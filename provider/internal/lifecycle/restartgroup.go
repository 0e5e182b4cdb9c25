package lifecycle

import (
	"context"
	"fmt"
	"sync"
)

// RestartGroups lets one member of each group be down at a time. The zero value is ready.
type RestartGroups struct {
	turns Limiter

	mu     sync.Mutex
	failed map[string]string
	names  sync.Map
}

// SetName gives messages a name for a group that is entered by another key, such as a hash.
func (g *RestartGroups) SetName(group, name string) { g.names.Store(group, name) }

// Name returns what messages call a group.
func (g *RestartGroups) Name(group string) string {
	if name, known := g.names.Load(group); known {
		return name.(string)
	}
	return group
}

// Enter waits for the member's turn. The member calls leave with its outcome once it
// is ready again; a failure stops the roll for every member that comes after it.
// An empty group never waits.
func (g *RestartGroups) Enter(ctx context.Context, group, member string) (leave func(error), err error) {
	if group == "" {
		return func(error) {}, nil
	}
	release, err := g.turns.Queue(ctx, group, 1, fmt.Sprintf("its turn in restart group %q", g.Name(group)))
	if err != nil {
		return nil, err
	}
	if err := g.Halted(group); err != nil {
		release()
		return nil, err
	}
	return func(outcome error) {
		if outcome != nil {
			g.Halt(group, member)
		}
		release()
	}, nil
}

// Halt stops the roll of a group, because member did not come back.
func (g *RestartGroups) Halt(group, member string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.failed == nil {
		g.failed = map[string]string{}
	}
	g.failed[group] = member
}

// Halted returns an error if the roll of a group has been stopped.
func (g *RestartGroups) Halted(group string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if member, ok := g.failed[group]; ok {
		return fmt.Errorf("the restart of %s failed, so restart group %q goes no further. "+
			"Mend that VM and run `pulumi up` again", member, g.Name(group))
	}
	return nil
}
