package kit

import (
	"context"
	"fmt"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

// Custom is what a custom resource says for itself. The shell around it does the rest: it connects,
// reads the private record, and tells a preview from an update and an import from a refresh.
//
// Conn is the connection to the platform, Args are the inputs, State the outputs, and Record is what
// the resource keeps in [Private]. About must work on the resource's zero value, on which infer calls it.
type Custom[Conn, Args any, State HasPrivate, Record any] interface {
	// About names and documents the resource.
	About() About
	// Connect returns the connection of the provider instance that serves ctx.
	Connect(ctx context.Context) (Conn, error)

	// Validate reports the mistakes that show without a server, beyond those that the tags find.
	// An unknown or malformed input is unset (zero if required), and listed in [Call.Unknown].
	Validate(ctx context.Context, args Args, problems *input.Problems)
	// Diff compares the program with the state. It never contacts the server.
	Diff(ctx context.Context, args Args, old Stored[State, Record]) Diff

	// PreviewCreate checks a create and writes nothing. See [Call.OutputsKnown] for what counts of its result.
	// replaced is nil unless the resource is known to take the place of another.
	PreviewCreate(ctx context.Context, conn Conn, args Args, replaced *Replaced[State, Record]) (State, error)
	// Create makes the resource. It returns an id as soon as anything may exist, even with an error,
	// and Pulumi then keeps the state. With no id, the state is not used.
	Create(ctx context.Context, conn Conn, args Args, replaced *Replaced[State, Record]) (id string, _ State, _ error)

	// PreviewUpdate checks an update and writes nothing. See [Call.OutputsUnknown] for what counts of its result.
	PreviewUpdate(ctx context.Context, conn Conn, args Args, old Stored[State, Record]) (State, error)
	// Update changes the resource. Pulumi keeps the returned state, even with an error. With nil it keeps the old one.
	Update(ctx context.Context, conn Conn, args Args, old Stored[State, Record]) (*State, error)

	// Import reads a resource that has no record yet, by the id that the user typed.
	// Beside that id, args and given are empty unless the program passed some values along.
	Import(ctx context.Context, conn Conn, args Args, given Stored[State, Record]) (*Found[Args, State], error)
	// Refresh reads the resource again. It returns nil only if the resource is proven to be gone.
	Refresh(ctx context.Context, conn Conn, args Args, old Stored[State, Record]) (*Found[Args, State], error)

	// Delete succeeds once the resource is gone. [StoredInputs] gives its inputs.
	Delete(ctx context.Context, conn Conn, old Stored[State, Record]) error
}

// About is a resource's token, virt:Module:Name, and its description.
type About struct {
	Module, Name, Doc string
	// SharesID is set if several resources may have one id, and Delete itself knows when the last of them goes.
	SharesID bool
}

// Stored is a resource as Pulumi's state has it.
type Stored[State, Record any] struct {
	ID     string
	State  State
	Record Record
}

// Replaced is the resource whose place a create takes. Pulumi does not tell its id.
type Replaced[State, Record any] struct {
	State  State
	Record Record
	// Rehearsal is set in the dry run that [WrapReplacements] adds. It must leave no trace in the run.
	Rehearsal bool
	// DeleteIsNext is set in a rehearsal after which the old resource is deleted at once. That never happens in a preview.
	DeleteIsNext bool
}

// IsRehearsal is Rehearsal, for a create that may replace nothing.
func (r *Replaced[State, Record]) IsRehearsal() bool { return r != nil && r.Rehearsal }

// Found is what an import or a refresh has read.
type Found[Args, State any] struct {
	ID     string
	Inputs Args
	State  State
}

// Diff is how a program differs from the state.
type Diff struct {
	Changes Changes
	// UpdateAnyway asks for an update even if no input has changed, as when an earlier run left work undone.
	UpdateAnyway bool
	// DeleteFirst is set if a replacement could not exist beside the resource.
	DeleteFirst bool
}

// shell is the infer resource around a [Custom].
type shell[R Custom[Conn, Args, State, Record], Conn, Args any, State HasPrivate, Record any] struct {
	resource R
}

func (s *shell[R, Conn, Args, State, Record]) Annotate(a infer.Annotator) {
	about := s.resource.About()
	Name(a, s, about.Module, about.Name, about.Doc)
}

// WireDependencies turns off infer's guess at what is unknown in preview, which could
// replace dependents. See [Call.OutputsUnknown] and [Call.OutputsKnown].
func (s *shell[R, Conn, Args, State, Record]) WireDependencies(f infer.FieldSelector, _ *Args, state *State) {
	f.OutputField(state).AlwaysKnown()
}

// Check decodes the inputs, whose shape [Wrap] has checked, and reports the problems of those that are known.
func (s *shell[R, Conn, Args, State, Record]) Check(ctx context.Context, req infer.CheckRequest) (infer.CheckResponse[Args], error) {
	args, failed, err := infer.DefaultCheck[Args](ctx, req.NewInputs)
	resp := infer.CheckResponse[Args]{Inputs: args, Failures: failed}
	if err != nil || len(failed) > 0 {
		return resp, err
	}
	var problems input.Problems
	s.resource.Validate(ctx, args, &problems)
	for _, problem := range problems {
		if !CallOf(ctx).Unknown.Covers(problem.Path) {
			resp.Failures = append(resp.Failures, p.CheckFailure{Property: problem.Path, Reason: problem.Reason})
		}
	}
	return resp, nil
}

func (s *shell[R, Conn, Args, State, Record]) Diff(ctx context.Context, req infer.DiffRequest[Args, State]) (p.DiffResponse, error) {
	old, err := s.recall(req.ID, req.State)
	if err != nil {
		return p.DiffResponse{}, err
	}
	diff := s.resource.Diff(ctx, req.Inputs, old)
	resp := diff.Changes.Response()
	resp.HasChanges = resp.HasChanges || diff.UpdateAnyway
	resp.DeleteBeforeReplace = diff.DeleteFirst
	return resp, nil
}

func (s *shell[R, Conn, Args, State, Record]) Create(ctx context.Context, req infer.CreateRequest[Args]) (resp infer.CreateResponse[State], err error) {
	conn, err := s.resource.Connect(ctx)
	if err != nil {
		return resp, err
	}
	replaced, err := replacedBy[State, Record](ctx)
	if err != nil {
		return resp, err
	}
	if req.DryRun {
		resp.Output, err = s.resource.PreviewCreate(ctx, conn, req.Inputs, replaced)
		return resp, err
	}
	resp.ID, resp.Output, err = s.resource.Create(ctx, conn, req.Inputs, replaced)
	if resp.ID == "" {
		return resp, err
	}
	return resp, partial(err)
}

func (s *shell[R, Conn, Args, State, Record]) Update(ctx context.Context, req infer.UpdateRequest[Args, State]) (resp infer.UpdateResponse[State], err error) {
	conn, old, err := s.open(ctx, req.ID, req.State)
	if err != nil {
		return resp, err
	}
	if req.DryRun {
		resp.Output, err = s.resource.PreviewUpdate(ctx, conn, req.Inputs, old)
		return resp, err
	}
	state, err := s.resource.Update(ctx, conn, req.Inputs, old)
	if state == nil {
		resp.Output = req.State
		return resp, err
	}
	resp.Output = *state
	return resp, partial(err)
}

func (s *shell[R, Conn, Args, State, Record]) Read(ctx context.Context, req infer.ReadRequest[Args, State]) (resp infer.ReadResponse[Args, State], err error) {
	conn, old, err := s.open(ctx, req.ID, req.State)
	if err != nil {
		return resp, err
	}
	read := s.resource.Refresh
	importing := req.State.private().Record == ""
	if importing {
		read = s.resource.Import
	}
	found, err := read(ctx, conn, req.Inputs, old)
	// Pulumi would take the empty answer that tells a refresh of a deleted resource, and import that.
	if err == nil && found == nil && importing {
		return resp, fmt.Errorf("%s %q does not exist, or this login may not see it. Check the id", s.resource.About().Name, req.ID)
	}
	if err != nil || found == nil {
		return resp, err
	}
	return infer.ReadResponse[Args, State]{ID: found.ID, Inputs: found.Inputs, State: found.State}, nil
}

func (s *shell[R, Conn, Args, State, Record]) Delete(ctx context.Context, req infer.DeleteRequest[State]) (resp infer.DeleteResponse, err error) {
	conn, old, err := s.open(ctx, req.ID, req.State)
	if err != nil {
		return resp, err
	}
	return resp, s.resource.Delete(ctx, conn, old)
}

func (s *shell[R, Conn, Args, State, Record]) recall(id string, state State) (Stored[State, Record], error) {
	record, err := Recall[Record](state.private())
	return Stored[State, Record]{ID: id, State: state, Record: record}, err
}

// open reads the record, and connects.
func (s *shell[R, Conn, Args, State, Record]) open(ctx context.Context, id string, state State) (conn Conn, old Stored[State, Record], err error) {
	old, err = s.recall(id, state)
	if err != nil {
		return conn, old, err
	}
	conn, err = s.resource.Connect(ctx)
	return conn, old, err
}

// partial turns the failure of a Create or Update into one that keeps the returned state. It returns nil for nil.
func partial(err error) error {
	if err == nil {
		return nil
	}
	return infer.ResourceInitFailedError{Reasons: []string{err.Error()}}
}
