package kit

import (
	"context"

	"github.com/pulumi/pulumi/sdk/v3/go/property"
)

type formerKey struct{}

// withFormerInputs keeps the stored inputs of a Diff or an Update, which infer leaves out, if the program has edited them.
func withFormerInputs(ctx context.Context, former, now property.Map) context.Context {
	if former.Len() == 0 || property.New(former).Equals(property.New(now)) {
		return ctx
	}
	return context.WithValue(ctx, formerKey{}, former)
}

// FormerInputs returns, in a Diff or an Update, the inputs that the program had before. edited is false if it still has just those.
func FormerInputs[I any](ctx context.Context) (former I, edited bool) {
	inputs, edited := ctx.Value(formerKey{}).(property.Map)
	if !edited {
		return former, false
	}
	former, _, err := Decode[I](ctx, inputs)
	return former, err == nil
}
