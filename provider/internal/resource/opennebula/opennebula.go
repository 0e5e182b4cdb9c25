// Package opennebula holds the Pulumi resources of OpenNebula: their inputs, their
// documentation, and thin operations over the driver.
package opennebula

import (
	"context"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/opennebula"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/config"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

const module = "opennebula"

// Platform puts the shared enums in this module.
type Platform struct{}

// Module is the middle part of this platform's tokens.
func (Platform) Module() string { return module }

// Resources lists the custom resources.
func Resources() []kit.Resource {
	return []kit.Resource{kit.Register(VM{}), kit.Register(Disk{}), kit.Register(Image{})}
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

// onCloud is embedded by every resource.
type onCloud struct{}

// Connect returns the provider's cloud.
func (onCloud) Connect(ctx context.Context) (*opennebula.Cloud, error) { return config.Cloud(ctx) }

// replacementOf describes the resource that a create replaces to the driver. It returns nil for nil.
func replacementOf[State, Record, T any](replaced *kit.Replaced[State, Record], outcome func(State, Record) T) *opennebula.Replacement[T] {
	if replaced == nil {
		return nil
	}
	return &opennebula.Replacement[T]{
		Old:          outcome(replaced.State, replaced.Record),
		Rehearsal:    replaced.Rehearsal,
		DeleteIsNext: replaced.DeleteIsNext,
	}
}
