package kit

import (
	"context"
	"reflect"
	"slices"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"
	schemaware "github.com/pulumi/pulumi-go-provider/middleware/schema"
	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/urn"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

// Given is a component's inputs, whose shape has been checked.
type Given[I any] struct {
	// Args has the plain values. What is unknown is unset, and listed in the [Call].
	Args I
	// Marked has the same values with their secrets and unknowns, to pass on to children.
	Marked property.Map
	*Call
}

// Component is a component whose inputs are declared like those of a custom resource.
type Component[I any, O pulumi.ComponentResource] interface {
	infer.ComponentResource[I, O]
	// Validate reports the mistakes in the inputs, before any child is registered.
	Validate(ctx context.Context, given Given[I], problems *input.Problems)
}

// NewComponent registers c. infer would need an Input type for each value that may be unknown or secret, and so
// a second declaration of every input. Here c's Construct gets no arguments from infer, and calls [GivenTo] for them.
// Only a field with the tag plain:"true" must be known.
func NewComponent[C Component[I, O], I any, O pulumi.ComponentResource](c C) infer.InferredComponent {
	return component[I]{infer.Component[C, I, O](c), c.Validate}
}

type component[I any] struct {
	infer.InferredComponent
	validate func(context.Context, Given[I], *input.Problems)
}

type givenKey struct{}

// GivenTo returns the inputs of the component that ctx constructs.
func GivenTo[I any](ctx *pulumi.Context) Given[I] { return ctx.Context().Value(givenKey{}).(Given[I]) }

// GetSchema lets the inputs be outputs of other resources. infer calls a field plain unless it has an Input type.
func (c component[I]) GetSchema(register schemaware.RegisterDerivativeType) (schema.ResourceSpec, error) {
	spec, err := c.InferredComponent.GetSchema(register)
	for _, f := range Fields(reflect.TypeFor[I]()) {
		if declared, ok := spec.InputProperties[f.Key]; ok {
			for t := declared.Items; t != nil; t = t.Items {
				t.Plain = false
			}
			declared.Plain = f.Tag.Get("plain") != ""
			spec.InputProperties[f.Key] = declared
		}
	}
	return spec, err
}

func (c component[I]) Construct(ctx context.Context, req p.ConstructRequest) (p.ConstructResponse, error) {
	t := reflect.TypeFor[I]()
	_, raw := unmark(req.Inputs, t)
	given := Given[I]{Call: &Call{URN: req.Urn, secrets: raw.leaves}}
	var problems input.Problems
	given.Marked, problems = shape(req.Inputs, t)
	plain, found := unmark(given.Marked, t)
	given.Unknown = found.unknown
	given.Empty = found.empty
	args, failed, err := infer.DefaultCheck[I](ctx, plain)
	if err != nil {
		return p.ConstructResponse{}, given.redactError(err)
	}
	for _, failure := range failed {
		problems.Addf(failure.Property, "%s", failure.Reason)
	}
	given.Args = args
	if len(problems) == 0 {
		c.validate(ctx, given, &problems)
	}
	if err := problems.Err(); err != nil {
		return p.ConstructResponse{}, given.redactError(err)
	}
	// infer gets no inputs, so their dependencies become those of the component itself.
	all := append(dependencies(property.New(req.Inputs)), req.Dependencies...)
	slices.Sort(all)
	req.Dependencies = slices.Compact(all)
	req.Inputs = property.Map{}
	return c.InferredComponent.Construct(context.WithValue(ctx, givenKey{}, given), req)
}

func dependencies(v property.Value) []urn.URN {
	all := slices.Clone(v.Dependencies())
	for _, element := range elementsOf(v) {
		all = append(all, dependencies(element)...)
	}
	return all
}

// Decode returns the plain values of marked inputs, and the call that a custom resource's Check would have for them.
func Decode[I any](ctx context.Context, marked property.Map) (I, *Call, error) {
	plain, found := unmark(marked, reflect.TypeFor[I]())
	args, _, err := infer.DefaultCheck[I](ctx, plain)
	return args, &Call{Unknown: found.unknown, Empty: found.empty}, err
}

// Marked returns the value at a path. It is secret or unknown if anything above it is.
func Marked(m property.Map, path string) property.Value {
	v := property.New(m)
	secret := false
	for _, key := range input.SplitPath(path) {
		if !v.IsComputed() {
			v = asMap(v).Get(key)
		}
		secret = secret || v.Secret()
	}
	return v.WithSecret(secret)
}

// WithMarked returns m with a value at a path. Null changes nothing, and what is unknown above the path stays so.
func WithMarked(m property.Map, path string, v property.Value) property.Map {
	return edit(m, input.SplitPath(path), func(property.Value) property.Value { return v })
}

// Inputs turns marked values into a child's inputs. Secrecy moves down to the scalars,
// because an SDK makes a secret with one unknown part unknown as a whole.
func Inputs(m property.Map) pulumi.Map { return asInput(property.New(m), false).(pulumi.Map) }

func asInput(v property.Value, secret bool) (in pulumi.Input) {
	secret = secret || v.Secret()
	switch {
	case v.IsMap():
		object := pulumi.Map{}
		for key, element := range v.AsMap().All {
			if !element.IsNull() {
				object[key] = asInput(element, secret)
			}
		}
		return object
	case v.IsArray():
		list := pulumi.Array{}
		for _, element := range v.AsArray().All {
			list = append(list, asInput(element, secret))
		}
		return list
	case v.IsString():
		in = pulumi.String(v.AsString())
	case v.IsNumber():
		in = pulumi.Float64(v.AsNumber())
	case v.IsBool():
		in = pulumi.Bool(v.AsBool())
	default:
		in = pulumi.UnsafeUnknownOutput(nil)
	}
	if secret {
		return pulumi.ToSecret(in)
	}
	return in
}
