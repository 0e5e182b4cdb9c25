// Package kit stands between Pulumi and our resources. A request passes through [WrapReplacements],
// [Wrap], infer and the shell (shell.go), and ends in one method of a [Custom].
//
// A resource sees plain values only. What was secret, unknown or ignored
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
)

// Resource is an infer resource together with the shapes of its inputs and outputs.
type Resource struct {
	Inferred        infer.InferredResource
	inputs, outputs reflect.Type
	copies          map[string]string
	mirrors         Mirrorer
	child           Child
	sharesID        bool
}

// Register puts the shell around a resource, and proves at compile time that it lacks no method.
func Register[R Custom[Conn, Args, State, Record], Conn, Args any, State HasPrivate, Record any](resource R) Resource {
	s := &shell[R, Conn, Args, State, Record]{resource}
	// infer finds these by type assertion, so it would pass over a mistyped one in silence.
	var _ interface {
		infer.Annotated
		infer.CustomCheck[Args]
		infer.CustomRead[Args, State]
		infer.CustomUpdate[Args, State]
		infer.CustomDelete[State]
		infer.ExplicitDependencies[Args, State]
	} = s
	mirrors, _ := any(resource).(Mirrorer)
	child, _ := any(resource).(Child)
	inputs := reflect.TypeFor[Args]()
	return Resource{
		Inferred: quickDiff{infer.Resource(s), infer.Resource(&withoutUpdate[Args, State]{s, s})},
		inputs:   inputs,
		outputs:  reflect.TypeFor[State](),
		copies:   copiesTags("", inputs),
		mirrors:  mirrors,
		child:    child,
		sharesID: resource.About().SharesID,
	}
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
