package lifecycle

import (
	"cmp"
	"context"
	"fmt"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
)

// RestartGroups lets one member of each group be down at a time. The zero value is ready.
type RestartGroups struct {
	turns Limiter
	// failed has, by group, the member that did not come back.
	failed collections.Table[string, string]
	names  collections.Table[string, string]
}

// Turn returns one operation's place in a group. Messages use the name, which may be empty
// if another member gives it when it takes its turn. With an empty key there is no group, and nothing waits.
func (g *RestartGroups) Turn(key, name string) *Turn {
	return &Turn{groups: g, key: key, name: name}
}

// A Turn is the right of one member of a restart group to be down.
type Turn struct {
	groups    *RestartGroups
	key, name string
	// member is set while a failure of the operation must keep the other members from restarting.
	member string
	// release is nil unless the member has the turn.
	release func()
}

// A Straggler is a member that an earlier run took down and that is not back yet. A mark on the server shows that.
type Straggler struct {
	Awaited
	// IsBack asks once whether the mark is gone.
	IsBack func(context.Context) (Seen, error)
	// NeedsNoTurn is set if its own update goes on without the turn. The member that waits for it then
	// keeps the turn, and stops the roll if the wait fails.
	NeedsNoTurn bool
}

// GroupName returns what messages call the group.
func (t *Turn) GroupName() string { return cmp.Or(t.groups.names.Get(t.key), t.key) }

// Take waits until no other member is down, in this run or from an earlier one. findStraggler returns nil if there is none.
func (t *Turn) Take(ctx context.Context, member string, findStraggler func(context.Context) (*Straggler, error)) error {
	if t.name != "" {
		t.groups.names.Set(t.key, t.name)
	}
	for t.key != "" && t.release == nil {
		release, err := t.groups.turns.Queue(ctx, t.key, 1, fmt.Sprintf("its turn in restart group %q", t.GroupName()))
		if err != nil {
			return err
		}
		var straggler *Straggler
		err = t.checkRoll()
		if err == nil {
			straggler, err = findStraggler(ctx)
		}
		if err == nil && straggler == nil {
			t.member, t.release = member, release
			return nil
		}
		if err == nil && straggler.NeedsNoTurn {
			t.member, t.release = member, release
			return t.await(ctx, straggler)
		}
		release() // The straggler's own update may need the turn.
		if err != nil {
			return err
		}
		if err := t.await(ctx, straggler); err != nil {
			return err
		}
	}
	return nil
}

func (t *Turn) await(ctx context.Context, straggler *Straggler) error {
	defer OffTheClock(ctx)()
	return Wait(ctx, straggler.Awaited, func(ctx context.Context) (Seen, error) {
		if err := t.checkRoll(); err != nil {
			return Seen{}, err
		}
		return straggler.IsBack(ctx)
	})
}

// checkRoll fails if the restart of another member has failed, which ends the group's rolling restart.
func (t *Turn) checkRoll() error {
	if member, failed := t.groups.failed.Lookup(t.key); failed {
		return fmt.Errorf("the restart of %s failed, so restart group %q goes no further. "+
			"Mend that VM and run `pulumi up` again", member, t.GroupName())
	}
	return nil
}

// NoteDown says that the member is down though it has not taken the turn, so that its failure stops the roll too.
func (t *Turn) NoteDown(member string) { t.member = member }

// End passes the turn on. A failure of a member that was down stops the roll for all that come after it.
func (t *Turn) End(outcome error) {
	if outcome != nil && t.key != "" && t.member != "" {
		t.groups.failed.Set(t.key, t.member)
	}
	if t.release != nil {
		t.release()
	}
}
