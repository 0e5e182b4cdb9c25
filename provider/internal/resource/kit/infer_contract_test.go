package kit

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/blang/semver"
	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/pulumi/pulumi-go-provider/integration"
	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Each test here states one thing that this package assumes of infer, and asserts it against infer with none of our
// wrappers. If one fails after an upgrade of pulumi-go-provider, its comment names the code to look at.

// probe is a resource that keeps what infer passes it, and answers as the test has set.
type probe[I, O any] struct {
	inputs I
	state  O
	// during runs inside each Create, Update and Delete.
	during func(context.Context)

	output O
	diff   p.DiffResponse
	err    error
}

const probeURN = resource.URN("urn:pulumi:stack::project::virt:test:Probe::name")

func (*probe[I, O]) Annotate(a infer.Annotator) { a.SetToken("test", "Probe") }

func (r *probe[I, O]) run(ctx context.Context) error {
	if r.during != nil {
		r.during(ctx)
	}
	return r.err
}

func (r *probe[I, O]) Diff(_ context.Context, req infer.DiffRequest[I, O]) (p.DiffResponse, error) {
	r.inputs, r.state = req.Inputs, req.State
	return r.diff, nil
}

func (r *probe[I, O]) Create(ctx context.Context, req infer.CreateRequest[I]) (infer.CreateResponse[O], error) {
	r.inputs = req.Inputs
	return infer.CreateResponse[O]{ID: "id", Output: r.output}, r.run(ctx)
}

func (r *probe[I, O]) Update(ctx context.Context, req infer.UpdateRequest[I, O]) (infer.UpdateResponse[O], error) {
	r.inputs, r.state = req.Inputs, req.State
	return infer.UpdateResponse[O]{Output: r.output}, r.run(ctx)
}

func (r *probe[I, O]) Delete(ctx context.Context, _ infer.DeleteRequest[O]) (infer.DeleteResponse, error) {
	return infer.DeleteResponse{}, r.run(ctx)
}

func (r *probe[I, O]) provider() p.Provider {
	return infer.Provider(infer.Options{Resources: []infer.InferredResource{infer.Resource[*probe[I, O], I, O](r)}})
}

func serveBare(t *testing.T, provider p.Provider) integration.Server {
	server, err := integration.NewServer(t.Context(), "virt", semver.Version{Major: 1}, integration.WithProvider(provider))
	require.NoError(t, err)
	return server
}

func schemaOf(t *testing.T, provider p.Provider) (spec schema.PackageSpec) {
	resp, err := serveBare(t, provider).GetSchema(p.GetSchemaRequest{})
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal([]byte(resp.Schema), &spec))
	return spec
}

type probeColour string

func (probeColour) Values() []infer.EnumValue[probeColour] {
	return []infer.EnumValue[probeColour]{{Value: "red"}, {Value: "blue"}}
}

func (c *probeColour) Annotate(a infer.Annotator) { Name(a, c, "test", "Colour", "A colour.") }

type probeArgs struct {
	Name     *string           `pulumi:"name,optional" doc:"Its name."`
	Count    *int              `pulumi:"count,optional"`
	Colour   *probeColour      `pulumi:"colour,optional"`
	Password *string           `pulumi:"password,optional" provider:"secret"`
	Tags     []string          `pulumi:"tags,optional"`
	Labels   map[string]string `pulumi:"labels,optional"`
}

func (args *probeArgs) Annotate(a infer.Annotator) { Describe(a, args) }

type probeState struct {
	probeArgs
	Private
	Address string `pulumi:"address,optional"`
}

type plainProbe = probe[probeArgs, probeState]

// annotatorSpy keeps the annotator that infer passes it.
type annotatorSpy struct {
	plainProbe
	annotator infer.Annotator
}

func (s *annotatorSpy) Annotate(a infer.Annotator) { s.annotator = a }

// [Describe] reaches that field by reflection.
func TestInferAnnotatorIsAPointerToAStructWithAMapOfDescriptions(t *testing.T) {
	spy := &annotatorSpy{}
	_, err := infer.Resource[*annotatorSpy, probeArgs, probeState](spy).GetToken()
	require.NoError(t, err)

	annotator := reflect.ValueOf(spy.annotator)
	require.Equal(t, reflect.Pointer, annotator.Kind())
	require.Equal(t, reflect.Struct, annotator.Elem().Kind())
	field := annotator.Elem().FieldByName("Descriptions")
	require.True(t, field.IsValid(), "the annotator has no field Descriptions")
	require.Equal(t, reflect.TypeFor[map[string]string](), field.Type())
	assert.False(t, field.IsNil(), "Describe writes to the map without making it")
}

// [Describe] keys its descriptions so.
func TestInferTakesDescriptionsByThePulumiNameOfAField(t *testing.T) {
	spec := schemaOf(t, new(plainProbe).provider()).Resources["virt:test:Probe"]
	assert.Equal(t, "Its name.", spec.InputProperties["name"].Description)
	assert.Equal(t, "Its name.", spec.Properties["name"].Description, "also through an embedded struct")
}

// [finishSchema] adds them.
func TestInferLeavesTheDescriptionOfAnEnumOutOfTheSchema(t *testing.T) {
	enum, listed := schemaOf(t, new(plainProbe).provider()).Types["virt:test:Colour"]
	require.True(t, listed, "finishSchema finds an enum by the token that Name gives it")
	assert.Empty(t, enum.Description)
}

// [EnumValues] reads them by reflection.
func TestInferAndKitFindTheSameValuesOfAnEnum(t *testing.T) {
	var values []string
	for _, value := range schemaOf(t, new(plainProbe).provider()).Types["virt:test:Colour"].Enum {
		values = append(values, value.Value.(string))
	}
	assert.Equal(t, []string{"red", "blue"}, values)
	assert.Equal(t, values, EnumValues(reflect.TypeFor[probeColour]()))
}

// [Fields] reads the tags itself, and [finishSchema] takes the private record out.
func TestInferAndKitReadTheSameFieldsFromTags(t *testing.T) {
	type state struct {
		probeState
		Required string `pulumi:"required"`
		Untagged string
	}
	spec := schemaOf(t, new(probe[probeArgs, state]).provider()).Resources["virt:test:Probe"]
	fields := Fields(reflect.TypeFor[state]())
	require.Len(t, spec.Properties, len(fields))
	assert.Contains(t, spec.Properties, "__virt")
	for _, f := range fields {
		require.Contains(t, spec.Properties, f.Key)
		assert.Equal(t, f.Secret, spec.Properties[f.Key].Secret, f.Key)
		assert.Equal(t, f.Optional, !slices.Contains(spec.Required, f.Key), f.Key)
	}
}

// countedArgs counts how often infer annotates it, which it does to build a schema.
type countedArgs struct {
	Name string `pulumi:"name"`
}

var annotations atomic.Int64

func (*countedArgs) Annotate(infer.Annotator) { annotations.Add(1) }

// [quickDiff] exists for the first half, and is right only because of the second.
func TestInferBuildsASchemaOnEveryDiffUnlessAResourceHasNoUpdate(t *testing.T) {
	type counted = probe[countedArgs, countedArgs]
	answer := p.DiffResponse{HasChanges: true, DetailedDiff: map[string]p.PropertyDiff{"name": {Kind: p.Update}}}
	r := &counted{diff: answer}
	req := p.DiffRequest{Urn: probeURN, State: props(obj{"name": "old"}), Inputs: props(obj{"name": "new"})}

	before := annotations.Load()
	_, err := infer.Resource[*counted, countedArgs, countedArgs](r).Diff(t.Context(), req)
	require.NoError(t, err)
	assert.Greater(t, annotations.Load(), before)

	before = annotations.Load()
	resp, err := infer.Resource(&withoutUpdate[countedArgs, countedArgs]{r, r}).Diff(t.Context(), req)
	require.NoError(t, err)
	assert.Equal(t, before, annotations.Load())
	assert.Equal(t, answer, resp, "the lack of Update must not turn a custom diff into a replacement")
}

// So [unmark] removes unknowns, and lists them in [Call.Unknown].
func TestInferDecodesAnUnknownAsAZeroValue(t *testing.T) {
	args, failures, err := infer.DefaultCheck[probeArgs](t.Context(), props(obj{"name": unknownValue, "count": unknownValue}))
	require.NoError(t, err)
	require.Empty(t, failures)
	assert.Equal(t, probeArgs{Name: new(""), Count: new(0)}, args)
}

// So [Call.Empty] lists them.
func TestInferDecodesAnEmptyListLikeNoList(t *testing.T) {
	args, _, err := infer.DefaultCheck[probeArgs](t.Context(), props(obj{"tags": []any{}}))
	require.NoError(t, err)
	assert.Nil(t, args.Tags)
}

// So [unmark] fills in the one and drops the other.
func TestInferDecodesNothingThatLacksARequiredFieldOrHasAnUndeclaredOne(t *testing.T) {
	for _, inputs := range []obj{{}, {"name": "a", "other": "b"}} {
		_, err := new(probe[countedArgs, countedArgs]).provider().Create(t.Context(), p.CreateRequest{Urn: probeURN, Properties: props(inputs)})
		assert.ErrorContains(t, err, "invalid inputs", inputs)
	}
}

// So infer never sees a mark: [unmark] takes them off, and [exchange.protect] puts them back.
func TestInferMovesASecretMarkThatIsFourLevelsDeepToAnotherField(t *testing.T) {
	type leaf struct {
		Password string `pulumi:"password"`
		User     string `pulumi:"user"`
	}
	type deep struct {
		A map[string]map[string]leaf `pulumi:"a"`
	}
	inputs := props(obj{"a": obj{"b": obj{"c": obj{"password": secretValue("hunter2"), "user": "me"}}}})
	resp, err := new(probe[deep, deep]).provider().Check(t.Context(), p.CheckRequest{Urn: probeURN, Inputs: inputs})
	require.NoError(t, err)
	assert.Equal(t, []string{"a.b.c.user"}, secretPaths(resp.Inputs))
}

// So [shape] checks enums.
func TestInferAcceptsAnyStringForAnEnum(t *testing.T) {
	args, failures, err := infer.DefaultCheck[probeArgs](t.Context(), props(obj{"colour": "loud"}))
	require.NoError(t, err)
	assert.Empty(t, failures)
	assert.Equal(t, new(probeColour("loud")), args.Colour)
}

// So [shape] checks integers.
func TestInferAcceptsAFractionForAnInteger(t *testing.T) {
	args, failures, err := infer.DefaultCheck[probeArgs](t.Context(), props(obj{"count": 1.5}))
	require.NoError(t, err)
	assert.Empty(t, failures)
	assert.Equal(t, new(1), args.Count)
}

// So [Wrap] applies the option itself, with [ignore], and passes none on.
func TestInferAppliesIgnoreChangesFromTheOutputsAndOnlyAtTheTopLevel(t *testing.T) {
	state := props(obj{"name": "output", "labels": obj{"a": "output"}})
	old := props(obj{"name": "old", "labels": obj{"a": "old"}})
	inputs := props(obj{"name": "new", "labels": obj{"a": "new"}})
	option := []string{"name", "labels.a"}
	want := probeArgs{Name: new("output"), Labels: map[string]string{"a": "new"}}

	r := &plainProbe{}
	_, err := r.provider().Diff(t.Context(), p.DiffRequest{Urn: probeURN, State: state, OldInputs: old, Inputs: inputs, IgnoreChanges: option})
	require.NoError(t, err)
	assert.Equal(t, want, r.inputs, "in Diff")

	r = &plainProbe{}
	_, err = r.provider().Update(t.Context(), p.UpdateRequest{Urn: probeURN, State: state, OldInputs: old, Inputs: inputs, IgnoreChanges: option})
	require.NoError(t, err)
	assert.Equal(t, want, r.inputs, "in Update")
}

// So [WrapReplacements] carries them in the context.
func TestInferShowsADeleteNoInputs(t *testing.T) {
	var names []string
	for field := range reflect.TypeFor[infer.DeleteRequest[probeState]]().Fields() {
		names = append(names, field.Name)
	}
	assert.Equal(t, []string{"ID", "State"}, names)
}

// wiredProbe declares all its outputs as known, as each of our resources does.
type wiredProbe struct{ plainProbe }

func (*wiredProbe) WireDependencies(f infer.FieldSelector, _ *probeArgs, state *probeState) {
	f.OutputField(state).AlwaysKnown()
}

// WireDependencies exists for the first half. [Wrap] relies on the second, and makes outputs unknown itself.
func TestInferMakesOutputsUnknownInAPreviewUnlessTheyAreWiredAsKnown(t *testing.T) {
	r := plainProbe{output: probeState{Address: "10.0.0.1"}}
	addresses := func(inferred infer.InferredResource) []property.Value {
		inputs := props(obj{"name": "new"})
		created, err := inferred.Create(t.Context(), p.CreateRequest{Urn: probeURN, Properties: inputs, DryRun: true})
		require.NoError(t, err)
		state := props(obj{"name": "old", "address": "10.0.0.1"})
		updated, err := inferred.Update(t.Context(), p.UpdateRequest{Urn: probeURN, State: state, Inputs: inputs, DryRun: true})
		require.NoError(t, err)
		return []property.Value{created.Properties.Get("address"), updated.Properties.Get("address")}
	}
	for _, address := range addresses(infer.Resource[*plainProbe, probeArgs, probeState](&r)) {
		assert.True(t, address.IsComputed())
	}
	for _, address := range addresses(infer.Resource[*wiredProbe, probeArgs, probeState](&wiredProbe{r})) {
		assert.Equal(t, property.New("10.0.0.1"), address)
	}
}

// A failed Create or Update keeps its state through that error. [Wrap] tells it by PartialState.
func TestInferKeepsTheStateOfAFailureOnlyWithResourceInitFailedError(t *testing.T) {
	r := &plainProbe{output: probeState{Address: "10.0.0.1"}, err: infer.ResourceInitFailedError{Reasons: []string{"no room"}}}
	partial := &p.InitializationFailed{Reasons: []string{"no room"}}

	created, err := r.provider().Create(t.Context(), p.CreateRequest{Urn: probeURN})
	require.Error(t, err)
	assert.Equal(t, "id", created.ID)
	assert.Equal(t, property.New("10.0.0.1"), created.Properties.Get("address"))
	assert.Equal(t, partial, created.PartialState)
	updated, err := r.provider().Update(t.Context(), p.UpdateRequest{Urn: probeURN})
	require.Error(t, err)
	assert.Equal(t, property.New("10.0.0.1"), updated.Properties.Get("address"))
	assert.Equal(t, partial, updated.PartialState)

	r.err = errors.New("no room")
	created, err = r.provider().Create(t.Context(), p.CreateRequest{Urn: probeURN})
	require.ErrorIs(t, err, r.err)
	assert.Zero(t, created)
	updated, err = r.provider().Update(t.Context(), p.UpdateRequest{Urn: probeURN})
	require.ErrorIs(t, err, r.err)
	assert.Zero(t, updated)
}

// So [WrapConfig] has a DiffConfig of its own.
func TestInferReplacesAProviderWhoseConfigurationChanges(t *testing.T) {
	server := serveBare(t, infer.Provider(infer.Options{Config: infer.Config(&probeArgs{})}))
	old := props(obj{"password": "old"})
	resp, err := server.DiffConfig(p.DiffRequest{State: old, OldInputs: old, Inputs: props(obj{"password": "new"})})
	require.NoError(t, err)
	assert.Equal(t, p.UpdateReplace, resp.DetailedDiff["password"].Kind)
}

// [CallOf], the reporter and the replacement all travel in the context.
func TestInferPassesTheValuesOfAContextOn(t *testing.T) {
	call := &Call{URN: probeURN}
	var seen *Call
	r := &plainProbe{during: func(ctx context.Context) { seen = CallOf(ctx) }}
	_, err := r.provider().Create(context.WithValue(t.Context(), callKey{}, call), p.CreateRequest{Urn: probeURN})
	require.NoError(t, err)
	assert.Same(t, call, seen)
}

// So [Wrap] cancels the context above the deadline, which cleanup listens to.
func TestInferCancelsOnlyItsOwnContextsOnCtrlC(t *testing.T) {
	r := &plainProbe{}
	provider := r.provider()
	var inside error
	r.during = func(ctx context.Context) {
		assert.NoError(t, provider.Cancel(t.Context()))
		inside = ctx.Err()
	}
	above := t.Context()
	_, err := provider.Create(above, p.CreateRequest{Urn: probeURN})
	require.NoError(t, err)
	assert.ErrorIs(t, inside, context.Canceled)
	assert.NoError(t, above.Err())
}

// So [deadline] takes the timeout over, and sets the request's to zero.
func TestInferMakesADeadlineOfATimeoutUnlessItIsZero(t *testing.T) {
	for seconds, want := range map[float64]bool{0: false, 60: true} {
		var limited []bool
		provider := (&plainProbe{during: func(ctx context.Context) {
			_, has := ctx.Deadline()
			limited = append(limited, has)
		}}).provider()
		_, err := provider.Create(t.Context(), p.CreateRequest{Urn: probeURN, Timeout: seconds})
		require.NoError(t, err)
		_, err = provider.Update(t.Context(), p.UpdateRequest{Urn: probeURN, Timeout: seconds})
		require.NoError(t, err)
		require.NoError(t, provider.Delete(t.Context(), p.DeleteRequest{Urn: probeURN, Timeout: seconds}))
		assert.Equal(t, []bool{want, want, want}, limited, "a timeout of %v", seconds)
	}
}

// [route] finds a resource by module and name, and leaves any other type to infer.
func TestInferRoutesByModuleAndNameAndRefusesAnUnknownType(t *testing.T) {
	r := &plainProbe{}
	token, err := infer.Resource[*plainProbe, probeArgs, probeState](r).GetToken()
	require.NoError(t, err)
	assert.Equal(t, "test:Probe", token.Module().Name().String()+":"+token.Name().String())

	_, err = r.provider().Create(t.Context(), p.CreateRequest{Urn: "urn:pulumi:stack::project::virt:test:Other::name"})
	assert.ErrorContains(t, err, "not found")
}

type (
	groupArgs struct {
		Name  string   `pulumi:"name"`
		Names []string `pulumi:"names,optional"`
	}
	groupState struct{ pulumi.ResourceState }
	// groupProbe is a component that keeps what its Construct was given.
	groupProbe struct {
		args groupArgs
		call *Call
	}
)

func (*groupProbe) Annotate(a infer.Annotator) { a.SetToken("test", "Group") }

func (g *groupProbe) Construct(ctx *pulumi.Context, name, typ string, args groupArgs, opts pulumi.ResourceOption) (*groupState, error) {
	g.args, g.call = args, CallOf(ctx.Context())
	state := &groupState{}
	return state, ctx.RegisterComponentResource(typ, name, state, opts)
}

func (g *groupProbe) provider() p.Provider {
	return infer.Provider(infer.Options{Components: []infer.InferredComponent{infer.Component[*groupProbe, groupArgs, *groupState](g)}})
}

// So [component.GetSchema] takes that back.
func TestInferCallsAComponentsInputPlainUnlessItHasAnInputType(t *testing.T) {
	inputs := schemaOf(t, new(groupProbe).provider()).Resources["virt:test:Group"].InputProperties
	assert.True(t, inputs["name"].Plain)
	assert.True(t, inputs["names"].Items.Plain)
}

// [component.Construct] passes no inputs on, and [GivenTo] finds them in the context.
func TestInferConstructsAComponentWithoutItsRequiredInputsAndWithTheValuesOfTheContext(t *testing.T) {
	g, call := &groupProbe{}, &Call{}
	inner := g.provider()
	outer := inner
	outer.Construct = func(ctx context.Context, req p.ConstructRequest) (p.ConstructResponse, error) {
		return inner.Construct(context.WithValue(ctx, callKey{}, call), req)
	}
	_, err := serveBare(t, outer).Construct(p.ConstructRequest{Urn: "urn:pulumi:stack::project::virt:test:Group::name"})
	require.NoError(t, err)
	assert.Zero(t, g.args)
	assert.Same(t, call, g.call)
}
