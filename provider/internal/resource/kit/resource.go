// Package kit stands between Pulumi and our infer resources, and closes infer's traps once for all.
//
// A resource behind [Wrap] sees plain values only. What was secret, unknown or ignored
// is in its [Call], and the marks are put back on its outputs. One struct tag declares
// each fact about an input:
//
//	doc       its description; every field needs one
//	min, max  the range of a number; max also limits the bytes of a string
//	match     a pattern for a string, or for each string of a list, with hint as the remedy
//	as        "size" or "duration": a string of that kind
//	verbatim  "true": free text. Any other string is trimmed, and an empty one is unset
//	from      on an output: the inputs whose secrecy it inherits, with * for any key
//	copies    on an input that names the resource which this one starts as a copy of: the
//	          output that it names it by. What is secret in that resource is secret in the copy
//	inId      "true": the resource's id holds this input. If it is secret, the id is random
//	          instead, so the resource must find what it needs in its state
package kit

import (
	"context"
	"reflect"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

// inferResource is everything that infer needs of each of our resources.
type inferResource[I, O any] interface {
	infer.Annotated
	infer.CustomCheck[I]
	infer.CustomDiff[I, O]
	infer.CustomCreate[I, O]
	infer.CustomRead[I, O]
	infer.CustomUpdate[I, O]
	infer.CustomDelete[O]
	infer.ExplicitDependencies[I, O]
}

// Resource is an infer resource together with the shapes of its inputs and outputs.
type Resource struct {
	Inferred        infer.InferredResource
	inputs, outputs reflect.Type
	copies          map[string]string
	mirrors         Mirrorer
}

// NewResource registers r, and proves at compile time that it lacks no method.
func NewResource[R inferResource[I, O], I, O any](r R) Resource {
	inferred := quickDiff{infer.Resource[R, I, O](r), infer.Resource(&withoutUpdate[I, O]{r, r})}
	mirrors, _ := any(r).(Mirrorer)
	inputs := reflect.TypeFor[I]()
	return Resource{inferred, inputs, reflect.TypeFor[O](), copiesTags("", inputs), mirrors}
}

// Register puts the shell around a resource.
func Register[R Custom[Conn, Args, State, Record], Conn, Args any, State HasPrivate, Record any](resource R) Resource {
	r := NewResource(&shell[R, Conn, Args, State, Record]{resource})
	r.mirrors, _ = any(resource).(Mirrorer)
	return r
}

// quickDiff sends Diff to a view of the resource that has no Update. For one that
// has, infer builds the whole schema on every Diff, and then makes no use of it.
type quickDiff struct {
	infer.InferredResource
	view infer.InferredResource
}

type withoutUpdate[I, O any] struct {
	infer.CustomCreate[I, O]
	infer.CustomDiff[I, O]
}

func (q quickDiff) Diff(ctx context.Context, req p.DiffRequest) (p.DiffResponse, error) {
	return q.view.Diff(ctx, req)
}

// Base is embedded by every resource.
type Base[I, O any] struct{}

// WireDependencies turns off infer's guess at what is unknown in preview, which could
// replace dependents. See [Call.OutputsUnknown] and [Call.OutputsKnown].
func (Base[I, O]) WireDependencies(f infer.FieldSelector, _ *I, state *O) {
	f.OutputField(state).AlwaysKnown()
}

// Check decodes the inputs, whose shape [Wrap] has checked, and reports what validate finds.
// An unknown or malformed input is unset (zero if required), and listed in [Call.Unknown].
func Check[I any](ctx context.Context, req infer.CheckRequest, validate func(I, *input.Problems)) (infer.CheckResponse[I], error) {
	inputs, failures, err := infer.DefaultCheck[I](ctx, req.NewInputs)
	if err == nil && len(failures) == 0 {
		var problems input.Problems
		validate(inputs, &problems)
		for _, problem := range problems {
			if !CallOf(ctx).Unknown.Covers(problem.Path) {
				failures = append(failures, p.CheckFailure{Property: problem.Path, Reason: problem.Reason})
			}
		}
	}
	return infer.CheckResponse[I]{Inputs: inputs, Failures: failures}, err
}

// Partial turns the failure of a Create or Update into one that keeps the returned state.
// It returns nil for nil.
func Partial(err error) error {
	if err == nil {
		return nil
	}
	return infer.ResourceInitFailedError{Reasons: []string{err.Error()}}
}

// Value returns what v points to, or the zero value.
func Value[T any](v *T) (value T) {
	if v != nil {
		value = *v
	}
	return value
}

// Optional is the reverse of Value: it returns nil for the zero value.
func Optional[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}
