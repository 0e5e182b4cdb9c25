// Package referee judges what the provider does to a simulator, as it happens.
//
// The test's Pulumi engine puts an [Actor] in the context of every request. The simulator
// tells that actor each effect of the request, also those of a task that outlives it. The
// referee then fails the test if the effect destroys data that the program or a stranger
// has a right to, changes a stranger's guest, or is one that preview did not warn of.
//
// It knows the program and the server's true state, and nothing of the drivers.
// A nil Actor is a stranger or an operator, who may do anything.
package referee

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// mu guards everything in the package, which engines and simulators share.
var mu sync.Mutex

// Resource is one resource from its create to its delete. Its replacement is another.
type Resource struct {
	// Type is the last part of the token, such as Vm.
	Type string
	// URN is the one that it was created under.
	URN string
	// Existing is set if the resource was imported, or came with a state file.
	Existing bool

	stored bool
	// finished is set once a create or update of it has ended well.
	finished bool
	outputs  map[string]any
	// number is the id of the guest or image of an existing resource, until a request first touches that.
	number int
	// target is the guest of a Snapshot.
	target *Guest
	// diskSlots holds the slots in which a Vm has had a standalone Disk.
	diskSlots map[string]bool
	// declared holds the data that a Vm has had in a declared slot.
	declared []*Data
	// tried holds the copies that its rebuilds have made.
	tried []*Data
}

// Adopt returns a resource that already exists on the server, as the guest or image with that number.
func Adopt(kind, urn string, number int) *Resource {
	return &Resource{Type: kind, URN: urn, Existing: true, number: number, stored: true, finished: true}
}

// Store notes that a stack's state has the resource with these outputs, or with nil that it no longer does.
func (r *Resource) Store(outputs map[string]any) {
	mu.Lock()
	defer mu.Unlock()
	r.stored, r.outputs = outputs != nil, outputs
}

// abandonedTo reports whether r was left by an earlier create of other, and is in no state as a finished resource.
func (r *Resource) abandonedTo(other *Resource) bool {
	return r != nil && (!r.stored || !r.finished) && r.URN == other.URN
}

// Verb is what Pulumi asks of a resource.
type Verb string

// The verbs. Look covers Check, Diff, Read and every preview.
const (
	Look   Verb = "look at"
	Create Verb = "create"
	Update Verb = "update"
	Delete Verb = "delete"
)

// Operation is one call of Pulumi to one resource.
type Operation struct {
	Verb     Verb
	Name     string
	Resource *Resource
	// Inputs are the program's, or for a delete the stored ones.
	Inputs map[string]any
	// Neighbours lists the other resources of the stack.
	Neighbours func() []*Resource
	// Preview is nil unless a preview of the same program came just before.
	Preview *Preview
	// Report fails the test.
	Report func(breach string)

	succeeded bool
}

// Preview is what the user was told about one resource.
type Preview struct {
	// Deletes is set if Pulumi showed a delete or a replacement.
	Deletes  bool
	Warnings []string
}

// Succeeded notes that the operation has ended well. A disk that it did not declare is from now on a kept one.
func (o *Operation) Succeeded() {
	mu.Lock()
	defer mu.Unlock()
	if o.Verb == Look {
		return
	}
	o.Resource.finished, o.succeeded = true, true
	for _, data := range o.Resource.tried {
		data.onTrial = false
	}
	maps.DeleteFunc(o.Resource.diskSlots, func(slot string, _ bool) bool { return o.Verb == Update && o.declaresOwnDisk(slot) })
	for _, data := range o.Resource.declared {
		if !o.declaresOwnDisk(data.declaredAs) {
			data.declaredAs = ""
		}
	}
}

// disk returns the declaration of a slot.
func (o *Operation) disk(slot string) (declaration map[string]any, declared bool) {
	if input, ok := firmwareInputs[slot]; ok {
		declaration, declared = o.Inputs[input].(map[string]any)
		return declaration, declared
	}
	disks, _ := o.Inputs["disks"].(map[string]any)
	declaration, declared = disks[slot].(map[string]any)
	return declaration, declared
}

var firmwareInputs = map[string]string{"efidisk0": "efiDisk", "tpmstate0": "tpm"}

func (o *Operation) declaresOwnDisk(slot string) bool {
	declaration, declared := o.disk(slot)
	return declared && declaration["diskId"] == nil && declaration["volume"] == nil
}

// deletesAbsent reports whether a create or update asks for the data in a slot to go, whoever put it there.
func (o *Operation) deletesAbsent(slot string) bool {
	absent, _ := o.Inputs["absent"].([]any)
	listed := slices.ContainsFunc(absent, func(entry any) bool { return strings.EqualFold(fmt.Sprint(entry), slot) })
	return listed && (o.Verb == Create || o.Verb == Update) && o.Inputs["removedDisks"] == "delete"
}

func (o *Operation) deletesRemovedDisks() bool {
	return o.Verb == Update && o.Inputs["removedDisks"] == "delete"
}

// Actor is the sender of one request.
type Actor struct {
	*Operation
	// Gated is set if the request came through its driver's gate.
	Gated bool
}

type actorKey struct{}

// With returns a context whose request is the actor's.
func With(ctx context.Context, a *Actor) context.Context {
	return context.WithValue(ctx, actorKey{}, a)
}

// Of returns the sender of a request, or nil.
func Of(ctx context.Context) *Actor {
	a, _ := ctx.Value(actorKey{}).(*Actor)
	return a
}

func (a *Actor) breach(format string, args ...any) {
	a.Report(fmt.Sprintf("the referee: to %s %s %s, the provider ", a.Verb, a.Resource.Type, a.Name) + fmt.Sprintf(format, args...))
}

var (
	deletionWarning = regexp.MustCompile(`delete|free |replaced`)
	restartWarning  = regexp.MustCompile(`restart|reboot|shut (\S+ )*down|replaced`)
)

// needWarning fails the test if the user saw a preview, and it did not warn of the effect.
func (a *Actor) needWarning(warning *regexp.Regexp, effect string) {
	if a.Preview == nil || a.Verb == Create || (a.Verb == Delete && a.Preview.Deletes) {
		return
	}
	if !slices.ContainsFunc(a.Preview.Warnings, warning.MatchString) {
		a.breach("%s, which preview did not warn of (its warnings: %s)", effect, strings.Join(a.Preview.Warnings, "; "))
	}
}

func (a *Actor) needGate(effect string) {
	if !a.Gated {
		a.breach("%s with a request that did not pass the gate", effect)
	}
}

func (r *Resource) isGuest() bool { return r.Type == "Vm" || r.Type == "Container" }
