package kit

import (
	"context"
	"slices"
	"strings"
	"time"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// Wrap gives the resources of an infer provider plain values, a [Call], a reporter and a deadline.
func Wrap(inner p.Provider, resources []Resource) p.Provider {
	w := wrapper{inner: inner, resources: map[string]Resource{}, secrets: newRunSecrets(), declared: newDeclared()}
	// infer cancels its own contexts on Ctrl-C, but cleanup listens to the one above the deadline.
	var interrupt context.CancelFunc
	w.interrupted, interrupt = context.WithCancel(context.Background())
	for _, r := range resources {
		token, err := r.Inferred.GetToken()
		if err != nil {
			panic(err)
		}
		w.resources[token.Module().Name().String()+":"+token.Name().String()] = r
	}
	outer := inner
	outer.GetSchema = finishSchema(inner.GetSchema)
	outer.Check = route(w, inner.Check, w.check, func(r p.CheckRequest) resource.URN { return r.Urn })
	outer.Diff = route(w, inner.Diff, w.diff, func(r p.DiffRequest) resource.URN { return r.Urn })
	outer.Create = route(w, inner.Create, w.create, func(r p.CreateRequest) resource.URN { return r.Urn })
	outer.Read = route(w, inner.Read, w.read, func(r p.ReadRequest) resource.URN { return r.Urn })
	outer.Update = route(w, inner.Update, w.update, func(r p.UpdateRequest) resource.URN { return r.Urn })
	outer.Delete = func(ctx context.Context, req p.DeleteRequest) error {
		unknownType := func(ctx context.Context, req p.DeleteRequest) (any, error) { return nil, inner.Delete(ctx, req) }
		_, err := route(w, unknownType, w.delete, func(r p.DeleteRequest) resource.URN { return r.Urn })(ctx, req)
		return err
	}
	outer.Invoke = func(ctx context.Context, req p.InvokeRequest) (p.InvokeResponse, error) {
		call := &Call{secrets: secretsIn(property.New(req.Args), false), run: w.secrets}
		ctx, cancel := lifecycle.WithDeadline(call.attach(ctx), 0, lifecycle.DefaultReadDeadline)
		defer cancel()
		resp, err := inner.Invoke(ctx, req)
		call.redactFailures(resp.Failures)
		return resp, call.redactError(err)
	}
	outer.Configure = func(ctx context.Context, req p.ConfigureRequest) error {
		texts, _ := ctx.Value(configSecretsKey{}).([]string)
		w.secrets.hide(texts)
		return inner.Configure(ctx, req)
	}
	outer.Cancel = func(ctx context.Context) error {
		interrupt()
		return inner.Cancel(ctx)
	}
	return outer
}

type wrapper struct {
	inner       p.Provider
	resources   map[string]Resource
	interrupted context.Context
	secrets     *runSecrets
	declared    *declared
}

// exchange is one request to one resource.
type exchange struct {
	Resource
	*Call
	// given holds the plain inputs, and givenSecrets what was secret in them.
	given        property.Map
	givenSecrets []secretLeaf
}

// route serves a request for one of our resources with ours, and leaves any other to infer to refuse.
func route[Req, Resp any](
	w wrapper, other func(context.Context, Req) (Resp, error),
	ours func(context.Context, *exchange, Req) (Resp, error), urnOf func(Req) resource.URN,
) func(context.Context, Req) (Resp, error) {
	return func(ctx context.Context, req Req) (Resp, error) {
		urn := urnOf(req)
		r, ok := w.resources[urn.Type().Module().Name().String()+":"+urn.Type().Name().String()]
		if !ok {
			return other(ctx, req)
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(w.interrupted, cancel)()
		call := &Call{URN: urn, run: w.secrets}
		ctx = call.attach(ctx)
		x := &exchange{Resource: r, Call: call}
		call.renamer = x.childRenamer()
		resp, err := ours(ctx, x, req)
		if call.progressed.Load() {
			lifecycle.Statusf(ctx, "") // Pulumi would keep the last progress line beside the finished resource.
		}
		return resp, call.redactError(err)
	}
}

// openInputs returns plain inputs and their secret paths, and notes their other marks in the call.
func (x *exchange) openInputs(inputs property.Map) (property.Map, input.Paths) {
	plain, found := unmark(inputs, x.inputs)
	x.Unknown = found.unknown
	x.Empty = found.empty
	x.Secret = found.secret
	x.given = plain
	x.givenSecrets = found.leaves
	x.hide(found.leaves)
	x.run.hide(readableTexts(found.leaves))
	return plain, found.secret
}

func (x *exchange) openState(state property.Map) (property.Map, input.Paths) {
	plain, found := unmark(state, x.outputs)
	x.EmptyInState = found.empty
	// Other outputs are secret only for holding one of these, and messages must still be able to name a volume.
	x.hide(slices.DeleteFunc(found.leaves, func(leaf secretLeaf) bool {
		key := input.SplitPath(leaf.path)[0]
		return !slices.ContainsFunc(Fields(x.inputs), func(f Field) bool { return f.Key == key })
	}))
	return plain, found.secret
}

func (w wrapper) check(ctx context.Context, x *exchange, req p.CheckRequest) (p.CheckResponse, error) {
	w.declared.checked(req.Urn)
	x.openInputs(req.Inputs) // The secrets of malformed inputs must stay out of the failures too.
	checked, problems := shape(req.Inputs, x.inputs)
	req.Inputs, _ = x.openInputs(checked)
	req.State, _ = unmark(req.State, x.inputs)
	resp, err := w.inner.Check(ctx, req)
	resp.Inputs = checked
	resp.Failures = append(failures(problems), resp.Failures...)
	x.redactFailures(resp.Failures)
	return resp, err
}

func failures(problems input.Problems) (list []p.CheckFailure) {
	for _, problem := range problems {
		list = append(list, p.CheckFailure{Property: problem.Path, Reason: problem.Reason})
	}
	return list
}

func (w wrapper) diff(ctx context.Context, x *exchange, req p.DiffRequest) (p.DiffResponse, error) {
	ctx = withFormerInputs(ctx, req.OldInputs, req.Inputs)
	w.declared.diffed(req.Urn, req.ID)
	stored := req.State
	var secret input.Paths
	req.Inputs, secret = x.openInputs(req.Inputs)
	req.State, _ = x.openState(req.State)
	x.publish(req.ID, stored)
	x.Ignored, req.Inputs = ignore(req.IgnoreChanges, req.Inputs, req.State, x.inputs)
	req.IgnoreChanges = nil // infer would apply it again, from the outputs.
	resp, err := w.inner.Diff(ctx, req)
	// A value that became secret must be stored again, or it stays readable in state.
	for _, path := range secret {
		v, wasSecret := at(stored, path)
		if v.IsNull() || wasSecret || x.Ignored.Covers(path) || resp.DetailedDiff[path].Kind != "" {
			continue
		}
		resp.HasChanges = true
		resp.DetailedDiff = collections.CopyMap(resp.DetailedDiff)
		resp.DetailedDiff[path] = p.PropertyDiff{Kind: p.Update}
	}
	return resp, err
}

// deadline takes over the request's timeout, so that a missed deadline can be told from Ctrl-C.
func deadline(ctx context.Context, seconds *float64, fallback time.Duration, dryRun bool) (context.Context, context.CancelFunc) {
	user := time.Duration(*seconds * float64(time.Second))
	*seconds = 0
	if dryRun {
		user = 0
		fallback = lifecycle.DefaultReadDeadline
	}
	return lifecycle.WithDeadline(ctx, user, fallback)
}

func (w wrapper) create(ctx context.Context, x *exchange, req p.CreateRequest) (p.CreateResponse, error) {
	ctx, cancel := deadline(ctx, &req.Timeout, lifecycle.DefaultWriteDeadline, req.DryRun)
	defer cancel()
	inputs := req.Properties
	var secret input.Paths
	req.Properties, secret = x.openInputs(inputs)
	resp, err := w.inner.Create(ctx, req)
	x.redactPartial(resp.PartialState)
	if err != nil && resp.PartialState == nil {
		return resp, err
	}
	resp.ID = x.publicID(resp.ID)
	resp.Properties = x.protect(resp.Properties, x.outputs, secret)
	x.publish(resp.ID, resp.Properties)
	if req.DryRun {
		for _, f := range Fields(x.outputs) {
			if given, ok := inputs.GetOk(f.Key); ok {
				resp.Properties = resp.Properties.Set(f.Key, given)
			} else if !slices.Contains(x.knownOutputs, f.Key) && !isPrivate(f.Key) {
				x.OutputsUnknown(f.Key)
			}
		}
		resp.Properties = makeUnknown(resp.Properties, x.outputs, x.unknownOutputs)
	}
	return resp, err
}

func (w wrapper) read(ctx context.Context, x *exchange, req p.ReadRequest) (p.ReadResponse, error) {
	ctx, cancel := lifecycle.WithDeadline(ctx, 0, lifecycle.DefaultReadDeadline)
	defer cancel()
	var secretInputs, secretState input.Paths
	req.Inputs, secretInputs = x.openInputs(req.Inputs)
	req.Properties, secretState = x.openState(req.Properties)
	resp, err := w.inner.Read(ctx, req)
	if err != nil || resp.ID == "" {
		return p.ReadResponse{}, err
	}
	if strings.HasPrefix(req.ID, hiddenIDPrefix) {
		resp.ID = req.ID
	}
	resp.Inputs = x.protect(resp.Inputs, x.inputs, secretInputs)
	resp.Properties = x.protect(resp.Properties, x.outputs, slices.Concat(secretInputs, secretState))
	x.publish(resp.ID, resp.Properties)
	return resp, nil
}

func (w wrapper) update(ctx context.Context, x *exchange, req p.UpdateRequest) (p.UpdateResponse, error) {
	ctx, cancel := deadline(ctx, &req.Timeout, lifecycle.DefaultWriteDeadline, req.DryRun)
	defer cancel()
	ctx = withFormerInputs(ctx, req.OldInputs, req.Inputs)
	var secret, secretState input.Paths
	req.Inputs, secret = x.openInputs(req.Inputs)
	req.State, secretState = x.openState(req.State)
	x.Ignored, req.Inputs = ignore(req.IgnoreChanges, req.Inputs, req.State, x.inputs)
	req.IgnoreChanges = nil
	resp, err := w.inner.Update(ctx, req)
	x.redactPartial(resp.PartialState)
	if err != nil && resp.PartialState == nil {
		return resp, err
	}
	// A stored secret stays one, unless the program now gives that input in the clear.
	for _, path := range secretState {
		if given, _ := at(req.Inputs, path); given.IsNull() || err != nil {
			secret = append(secret, path)
		}
	}
	resp.Properties = x.protect(resp.Properties, x.outputs, secret)
	x.publish(req.ID, resp.Properties)
	if req.DryRun {
		resp.Properties = makeUnknown(resp.Properties, x.outputs, slices.Concat(x.Unknown, x.unknownOutputs))
	}
	return resp, err
}

func (w wrapper) delete(ctx context.Context, x *exchange, req p.DeleteRequest) (any, error) {
	ctx, cancel := deadline(ctx, &req.Timeout, lifecycle.DefaultDeleteDeadline, false)
	defer cancel()
	req.Properties, _ = x.openState(req.Properties)
	if other, kept := w.declared.keeper(req.Urn, req.ID); kept && !x.sharesID {
		lifecycle.Warnf(ctx, "the resource %s has the same id, so this one is only taken out of state", other.Name())
		return nil, nil
	}
	return nil, w.inner.Delete(ctx, req)
}
