package opennebula

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// A claim is one create's hold on its VM or image. Any run with the same URN may resume an unfinished
// create, also one of another backend. So the object is marked with the run that works on it, and any other run stops.
// The zero value is that of a create which has finished.
type claim struct {
	// run is the value of markRun.
	run string
	// takingOver is set while the object that this run resumes still has the mark of an earlier run.
	takingOver bool
	// unmarking is set once the marks may have been removed.
	unmarking bool
}

func newClaim() claim { return claim{run: lifecycle.Hash(rand.Text())} }

// storedClaim returns the claim that state remembers. There is none if the user has told us to trust the object's identity.
func (c *Cloud) storedClaim(run string) claim {
	if c.trustIdentity {
		return claim{}
	}
	return claim{run: run}
}

// lost reports whether an object with these marks is another run's.
func (c claim) lost(creating, run string) bool {
	switch {
	case c.run == "":
		return false
	case creating == "":
		return !c.unmarking
	}
	return run != c.run && !c.takingOver
}

// stored returns the run for state to remember, or "" once the marks may have been removed.
func (c claim) stored() string {
	if c.unmarking {
		return ""
	}
	return c.run
}

var errTakenOver = errors.New("another run has taken over its unfinished create, or its marks were removed, so this stack has let go of it")

func takenOver(what any, remedy string) error {
	return fmt.Errorf("%s: %w. %s", what, errTakenOver, remedy)
}

func isTakenOver(err error) bool { return errors.Is(err, errTakenOver) }

const (
	remedyRunAgain = "If a stack of the same name in another backend is at work, let it finish. Then run the command again"
	remedyRefresh  = "Run `pulumi refresh`, and the next `pulumi up` creates another. If it is this stack's after all, " +
		"run `" + lifecycle.TrustIdentityVariable + "=true pulumi refresh` once"
)

// takeoverPause lets a write of the run that had the object arrive, so that the next inspection shows whose mark stands.
// The server has no conditional write.
const takeoverPause = 2 * time.Second

// vmMarks lists the attributes that we leave on a VM while there is work to finish.
var vmMarks = []string{markCreating, markRun, markApplied, markRestarting, markFallback, markVM}

// mark returns one of our attributes. Those that a copy has inherited from another VM do not count.
func (v vm) mark(name string) string {
	if id := v.number(Attributes + "/" + markVM); id != none && id != v.id() {
		return ""
	}
	return v.text(Attributes + "/" + name)
}

// setMarks writes attributes of ours. An empty value removes one.
func (c vmClient) setMarks(ctx context.Context, v vm, values map[string]string) error {
	marks := map[string]string{}
	for _, name := range vmMarks {
		marks[name] = v.mark(name)
	}
	maps.Copy(marks, values)
	marks[markVM] = ""
	if marks[markRestarting] == "" {
		marks[markFallback] = ""
	}
	if marks[markCreating]+marks[markRestarting] != "" {
		marks[markVM] = strconv.Itoa(v.id())
	}
	edits := changes{}
	for name, value := range marks {
		if value != v.text(Attributes+"/"+name) {
			edits[name] = Setting{Value: value}
		}
	}
	if len(edits) == 0 {
		return nil
	}
	template, mode := editAttributes(v.find(Attributes), edits)
	return c.client.send(ctx, "vm.update", v.id(), template, mode)
}

// applied is the value of markApplied: all that a create has written, for a run that resumes it with another program.
func (r Record) applied() string {
	return strings.Join(sortedSet(input.SortedKeys(r.Applied), r.Devices), ",")
}

// planClaim has an unfinished VM marked as this run's, unless it is. That comes before any other change.
func planClaim(c claim, v vm) (p plan) {
	if c.run == "" || v.mark(markCreating) == "" {
		return p
	}
	if v.mark(markRun) != c.run || v.mark(markVM) != v.text("ID") {
		p.Add(claimVM())
	}
	return p
}

// claimVM makes the VM name this run and itself.
func claimVM() step {
	return lifecycle.Action[*operation]{
		What:   "mark the VM as this run's",
		Hidden: true,
		Do: func(ctx context.Context, o *operation) error {
			if err := o.cloud.vms.setMarks(ctx, o.vm, map[string]string{markRun: o.claim.run, markApplied: o.record.applied()}); err != nil {
				return err
			}
			if o.claim.takingOver {
				o.claim.takingOver = false
				lifecycle.Sleep(ctx, takeoverPause)
			}
			return nil
		},
	}
}

// unmark removes the marks of a create and, unless told otherwise, of a restart.
type unmark struct{ createOnly bool }

func (unmark) Routine() bool  { return true }
func (unmark) String() string { return "remove the marks of unfinished work" }

func (s unmark) Apply(ctx context.Context, o *operation) error {
	marks := map[string]string{markCreating: "", markRun: "", markApplied: ""}
	if !s.createOnly {
		marks[markRestarting] = ""
	}
	o.claim.unmarking = true
	return o.cloud.vms.setMarks(ctx, o.vm, marks)
}
