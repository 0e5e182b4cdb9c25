// Package opennebula holds the Pulumi resources of OpenNebula: their inputs, their
// documentation, and thin operations over the driver.
package opennebula

import (
	"context"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/opennebula"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

const module = "opennebula"

// Platform puts the shared enums in this module.
type Platform struct{}

// Module is the middle part of this platform's tokens.
func (Platform) Module() string { return module }

// Resources lists the custom resources.
func Resources() []kit.Resource {
	return []kit.Resource{kit.NewResource(&VM{}), kit.NewResource(&Disk{}), kit.NewResource(&Image{})}
}

// Functions lists the look-ups.
func Functions() []infer.InferredFunction {
	return []infer.InferredFunction{
		infer.Function(&GetVM{}), infer.Function(&GetTemplate{}), infer.Function(&GetImage{}),
		infer.Function(&GetNetwork{}), infer.Function(&GetDatastore{}),
	}
}

// marker is what an unfinished object carries on the server, so that the next run finds it.
func marker(ctx context.Context) string { return lifecycle.Hash(string(kit.CallOf(ctx).URN)) }

// replacementOf describes the resource that a Create replaces. It returns nil if none is known.
func replacementOf[State, T any](ctx context.Context, outcome func(State) (T, error)) (*opennebula.Replacement[T], error) {
	state, replacement, err := kit.ReplacedBy[State](ctx)
	if err != nil || replacement == nil {
		return nil, err
	}
	old, err := outcome(state)
	return &opennebula.Replacement[T]{Old: old, Rehearsal: replacement.Rehearsal, DeleteIsNext: replacement.DeleteIsNext}, err
}
