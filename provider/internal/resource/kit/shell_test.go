package kit_test

import (
	"context"
	"errors"
	"testing"

	"github.com/blang/semver"
	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/pulumi/pulumi-go-provider/integration"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// A board is the server of the memo resource. It lists the methods that the shell calls.
type board struct {
	calls []string
	// unreachable fails Connect, and failure every operation. With written, a failed write has had an effect.
	unreachable, failure error
	written, gone        bool
	replaced             *replacedMemo
}

type memoArgs struct {
	Title string  `pulumi:"title" doc:"A change replaces."`
	Text  *string `pulumi:"text,optional" doc:"A change updates."`
}

type memoState struct {
	Title string  `pulumi:"title"`
	Text  *string `pulumi:"text,optional"`
	kit.Private
}

type memoRecord struct {
	Edits      int  `json:"edits"`
	Unfinished bool `json:"unfinished,omitempty"`
}

type (
	storedMemo   = kit.Stored[memoState, memoRecord]
	replacedMemo = kit.Replaced[memoState, memoRecord]
	foundMemo    = kit.Found[memoArgs, memoState]
)

func (a memoArgs) state(record memoRecord) memoState {
	return memoState{Title: a.Title, Text: a.Text, Private: kit.Remember(record)}
}

type memo struct{ board *board }

func (memo) About() kit.About { return kit.About{Module: "office", Name: "Memo", Doc: "A memo."} }

func (m memo) Connect(context.Context) (*board, error) { return m.board, m.board.unreachable }

func (memo) Validate(_ context.Context, args memoArgs, problems *input.Problems) {
	if len(args.Title) < 2 {
		problems.Addf("title", "is too short")
	}
}

func (memo) Diff(ctx context.Context, args memoArgs, old storedMemo) kit.Diff {
	call := kit.CallOf(ctx)
	changes := kit.CompareInputs(call, memoArgs{old.State.Title, old.State.Text}, args)
	changes.Replace(call, "title")
	return kit.Diff{Changes: changes, UpdateAnyway: old.Record.Unfinished, DeleteFirst: changes.Replaces()}
}

func (b *board) called(method string) error {
	b.calls = append(b.calls, method)
	return b.failure
}

func (memo) PreviewCreate(_ context.Context, b *board, args memoArgs, replaced *replacedMemo) (memoState, error) {
	b.replaced = replaced
	return args.state(memoRecord{}), b.called("PreviewCreate")
}

func (memo) Create(_ context.Context, b *board, args memoArgs, replaced *replacedMemo) (string, memoState, error) {
	b.replaced = replaced
	err := b.called("Create")
	if err != nil && !b.written {
		return "", memoState{}, err
	}
	return "1", args.state(memoRecord{Edits: 1, Unfinished: err != nil}), err
}

func (memo) PreviewUpdate(_ context.Context, b *board, args memoArgs, old storedMemo) (memoState, error) {
	return args.state(old.Record), b.called("PreviewUpdate")
}

func (memo) Update(_ context.Context, b *board, args memoArgs, old storedMemo) (*memoState, error) {
	err := b.called("Update")
	if err != nil && !b.written {
		return nil, err
	}
	return new(args.state(memoRecord{Edits: old.Record.Edits + 1, Unfinished: err != nil})), err
}

func (memo) Import(_ context.Context, b *board, _ memoArgs, given storedMemo) (*foundMemo, error) {
	args := memoArgs{Title: given.ID}
	return &foundMemo{ID: "1", Inputs: args, State: args.state(memoRecord{})}, b.called("Import")
}

func (memo) Refresh(_ context.Context, b *board, args memoArgs, old storedMemo) (*foundMemo, error) {
	err := b.called("Refresh")
	if b.gone {
		return nil, err
	}
	return &foundMemo{ID: old.ID, Inputs: args, State: old.State}, err
}

func (memo) Delete(_ context.Context, b *board, _ storedMemo) error { return b.called("Delete") }

const memoURN = resource.URN("urn:pulumi:dev::test::virt:office:Memo::memo")

var errBoardFull = errors.New("the board is full")

func serveMemos(t *testing.T, b *board) integration.Server {
	r := kit.Register(memo{b})
	inferred := infer.Provider(infer.Options{Resources: []infer.InferredResource{r.Inferred}})
	provider := kit.WrapReplacements(kit.Wrap(inferred, []kit.Resource{r}))
	server, err := integration.NewServer(t.Context(), "virt", semver.Version{Major: 1}, integration.WithProvider(provider))
	require.NoError(t, err)
	return server
}

func memoTitled(title string) property.Map {
	return property.NewMap(map[string]property.Value{"title": property.New(title)})
}

func memoWithRecord(record memoRecord) property.Map {
	return memoTitled("old").Set("__virt", property.New(kit.Remember(record).Record))
}

func recordOfMemo(t *testing.T, state property.Map) memoRecord {
	record, err := kit.Recall[memoRecord](kit.Private{Record: state.Get("__virt").AsString()})
	require.NoError(t, err)
	return record
}

// memoOperations are the requests that need a connection. All but the creates are about the given state.
func memoOperations(s integration.Server, state property.Map) map[string]func() error {
	create := func(dryRun bool) error {
		_, err := s.Create(p.CreateRequest{Urn: memoURN, Properties: memoTitled("new"), DryRun: dryRun})
		return err
	}
	update := func(dryRun bool) error {
		_, err := s.Update(p.UpdateRequest{ID: "1", Urn: memoURN, State: state, Inputs: memoTitled("old"), DryRun: dryRun})
		return err
	}
	read := func(state property.Map) error {
		_, err := s.Read(p.ReadRequest{ID: "1", Urn: memoURN, Properties: state})
		return err
	}
	return map[string]func() error{
		"PreviewCreate": func() error { return create(true) },
		"Create":        func() error { return create(false) },
		"PreviewUpdate": func() error { return update(true) },
		"Update":        func() error { return update(false) },
		"Import":        func() error { return read(property.Map{}) },
		"Refresh":       func() error { return read(state) },
		"Delete":        func() error { return s.Delete(p.DeleteRequest{ID: "1", Urn: memoURN, Properties: state}) },
	}
}

func TestEachRequestReachesOneMethodAndReturnsItsError(t *testing.T) {
	b := &board{}
	for method, request := range memoOperations(serveMemos(t, b), memoWithRecord(memoRecord{})) {
		*b = board{}
		require.NoError(t, request(), method)
		assert.Equal(t, []string{method}, b.calls)

		*b = board{failure: errBoardFull}
		assert.ErrorIs(t, request(), errBoardFull, method)
	}
}

func TestNoOperationRunsWithoutAConnection(t *testing.T) {
	b := &board{unreachable: errors.New("no endpoint")}
	for method, request := range memoOperations(serveMemos(t, b), memoWithRecord(memoRecord{})) {
		assert.ErrorIs(t, request(), b.unreachable, method)
	}
	assert.Empty(t, b.calls)
}

func TestNoOperationRunsOnADamagedRecord(t *testing.T) {
	b := &board{}
	s := serveMemos(t, b)
	damaged := memoTitled("old").Set("__virt", property.New("{"))
	requests := memoOperations(s, damaged)
	for _, method := range []string{"PreviewUpdate", "Update", "Refresh", "Delete"} {
		assert.ErrorContains(t, requests[method](), "is damaged", method)
	}
	_, err := s.Diff(p.DiffRequest{ID: "1", Urn: memoURN, State: damaged, Inputs: memoTitled("old")})
	assert.ErrorContains(t, err, "is damaged")
	assert.Empty(t, b.calls)
}

func TestTheSchemaHasWhatAResourceSaysAboutItself(t *testing.T) {
	resp, err := serveMemos(t, &board{}).GetSchema(p.GetSchemaRequest{})
	require.NoError(t, err)
	assert.Contains(t, resp.Schema, `"virt:office:Memo":{"description":"A memo."`)
}

func TestCheckReportsOnlyTheProblemsOfKnownInputs(t *testing.T) {
	s := serveMemos(t, &board{unreachable: errBoardFull})
	resp, err := s.Check(p.CheckRequest{Urn: memoURN, Inputs: memoTitled("x")})
	require.NoError(t, err)
	assert.Equal(t, []p.CheckFailure{{Reason: "title: is too short"}}, resp.Failures)

	resp, err = s.Check(p.CheckRequest{Urn: memoURN, Inputs: memoTitled("").Set("title", property.New(property.Computed))})
	require.NoError(t, err)
	assert.Empty(t, resp.Failures)
}

func TestDiffNeedsNoConnection(t *testing.T) {
	s := serveMemos(t, &board{unreachable: errBoardFull})
	diff := func(title string, record memoRecord) p.DiffResponse {
		resp, err := s.Diff(p.DiffRequest{ID: "1", Urn: memoURN, State: memoWithRecord(record), Inputs: memoTitled(title)})
		require.NoError(t, err)
		return resp
	}
	assert.False(t, diff("old", memoRecord{}).HasChanges)
	assert.True(t, diff("old", memoRecord{Unfinished: true}).HasChanges)
	assert.Equal(t, p.DiffResponse{
		HasChanges: true, DeleteBeforeReplace: true, DetailedDiff: map[string]p.PropertyDiff{"title": {Kind: p.UpdateReplace}},
	}, diff("new", memoRecord{}))
}

func TestAFailedCreateLeavesStateOnlyIfSomethingExists(t *testing.T) {
	b := &board{failure: errBoardFull}
	s := serveMemos(t, b)
	req := p.CreateRequest{Urn: memoURN, Properties: memoTitled("new")}
	resp, err := s.Create(req)
	require.Error(t, err)
	assert.Nil(t, resp.PartialState)

	b.written = true
	resp, err = s.Create(req)
	require.Error(t, err)
	assert.Equal(t, &p.InitializationFailed{Reasons: []string{errBoardFull.Error()}}, resp.PartialState)
	assert.Equal(t, "1", resp.ID)
	assert.Equal(t, memoRecord{Edits: 1, Unfinished: true}, recordOfMemo(t, resp.Properties))
}

func TestAFailedUpdateChangesStateOnlyIfItReturnsOne(t *testing.T) {
	b := &board{failure: errBoardFull}
	s := serveMemos(t, b)
	req := p.UpdateRequest{ID: "1", Urn: memoURN, State: memoWithRecord(memoRecord{Edits: 4}), Inputs: memoTitled("old")}
	resp, err := s.Update(req)
	require.Error(t, err)
	assert.Nil(t, resp.PartialState)

	b.written = true
	resp, err = s.Update(req)
	require.Error(t, err)
	assert.NotNil(t, resp.PartialState)
	assert.Equal(t, memoRecord{Edits: 5, Unfinished: true}, recordOfMemo(t, resp.Properties))
}

func TestAnImportReturnsTheResourcesOwnIDAndInputs(t *testing.T) {
	resp, err := serveMemos(t, &board{}).Read(p.ReadRequest{ID: "typed", Urn: memoURN})
	require.NoError(t, err)
	assert.Equal(t, "1", resp.ID)
	assert.Equal(t, "typed", resp.Inputs.Get("title").AsString())
}

func TestARefreshThatFindsNothingReturnsNoID(t *testing.T) {
	resp, err := serveMemos(t, &board{gone: true}).Read(p.ReadRequest{ID: "1", Urn: memoURN, Properties: memoWithRecord(memoRecord{})})
	require.NoError(t, err)
	assert.Empty(t, resp.ID)
}

func TestAReplacementSeesTheResourceThatItReplaces(t *testing.T) {
	b := &board{}
	s := serveMemos(t, b)
	old, inputs := memoWithRecord(memoRecord{Edits: 4}), memoTitled("new")
	_, err := s.Check(p.CheckRequest{Urn: memoURN, State: memoTitled("old"), Inputs: inputs})
	require.NoError(t, err)
	_, err = s.Diff(p.DiffRequest{ID: "1", Urn: memoURN, State: old, Inputs: inputs})
	require.NoError(t, err)

	_, err = s.Check(p.CheckRequest{Urn: memoURN, Inputs: inputs})
	require.NoError(t, err)
	assert.True(t, b.replaced.IsRehearsal())
	assert.False(t, b.replaced.DeleteIsNext)

	require.NoError(t, s.Delete(p.DeleteRequest{ID: "1", Urn: memoURN, Properties: old}))
	assert.True(t, b.replaced.DeleteIsNext)

	_, err = s.Create(p.CreateRequest{Urn: memoURN, Properties: inputs})
	require.NoError(t, err)
	assert.False(t, b.replaced.IsRehearsal())
	assert.Equal(t, "old", b.replaced.State.Title)
	assert.Equal(t, memoRecord{Edits: 4}, b.replaced.Record)
	assert.Equal(t, []string{"PreviewCreate", "PreviewCreate", "Delete", "Create"}, b.calls)

	_, err = s.Create(p.CreateRequest{Urn: memoURN, Properties: inputs})
	require.NoError(t, err)
	assert.Nil(t, b.replaced)
}
