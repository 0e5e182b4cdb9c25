package kit

import (
	"context"
	"encoding/json"
	"reflect"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
)

// WrapConfig checks a provider's configuration, of type C, and lets no change of it replace
// anything. infer's default would replace every resource for a new token or provider version.
func WrapConfig[C any](inner p.Provider) p.Provider {
	t := reflect.TypeFor[C]()
	outer := inner
	outer.CheckConfig = func(_ context.Context, req p.CheckRequest) (p.CheckResponse, error) {
		checked, problems := shape(ownConfig(req.Inputs, t), t)
		inputs := req.Inputs
		for _, f := range Fields(t) {
			inputs = inputs.Delete(f.Key)
			if !checked.Get(f.Key).IsNull() {
				inputs = inputs.Set(f.Key, checked.Get(f.Key))
			}
		}
		_, found := unmark(ownConfig(req.Inputs, t), t)
		call := Call{secrets: found.leaves}
		for i := range problems {
			problems[i].Reason = call.redact(problems[i].Reason)
		}
		return p.CheckResponse{Inputs: inputs, Failures: failures(problems)}, nil
	}
	outer.DiffConfig = func(_ context.Context, req p.DiffRequest) (p.DiffResponse, error) {
		resp := p.DiffResponse{DetailedDiff: map[string]p.PropertyDiff{}}
		before := req.OldInputs
		if before.Len() == 0 {
			before = req.State
		}
		keys := []string{"version"}
		for _, f := range Fields(t) {
			keys = append(keys, f.Key)
		}
		for _, key := range keys {
			if !before.Get(key).Equals(req.Inputs.Get(key)) {
				resp.HasChanges = true
				resp.DetailedDiff[key] = p.PropertyDiff{Kind: p.Update, InputDiff: true}
			}
		}
		return resp, nil
	}
	outer.Configure = func(ctx context.Context, req p.ConfigureRequest) error {
		own := ownConfig(req.Args, t)
		_, found := unmark(own, t)
		call := Call{secrets: found.leaves}
		checked, problems := shape(own, t)
		if err := problems.Err(); err != nil {
			return call.redactError(err)
		}
		req.Args, _ = unmark(checked, t)
		return call.redactError(inner.Configure(context.WithValue(ctx, configSecretsKey{}, configSecrets(own)), req))
	}
	return outer
}

// configSecretsKey carries the secrets of a configuration to [Wrap], which sees only its plain values.
type configSecretsKey struct{}

// configSecrets returns the settings that were marked secret one by one. A whole object is secret
// whenever it has a token in it, and hiding its endpoint for that would spoil every connection error.
func configSecrets(own property.Map) (texts []string) {
	for _, object := range own.All {
		for key, v := range asMap(object).All {
			// No message quotes a password, and redacting a common word would give it away.
			if key != "password" {
				texts = append(texts, readableTexts(secretsIn(v, false))...)
			}
		}
	}
	return texts
}

// ownConfig picks our keys from among the engine's. Stack configuration and
// the Node.js and Python SDKs send an object as a string of JSON.
func ownConfig(inputs property.Map, t reflect.Type) property.Map {
	own := map[string]property.Value{}
	for _, f := range Fields(t) {
		v := inputs.Get(f.Key)
		var object map[string]any
		if v.IsString() && json.Unmarshal([]byte(v.AsString()), &object) == nil {
			v = resource.FromResourcePropertyValue(resource.NewPropertyValueRepl(object, nil, jsonSecret)).WithSecret(v.Secret())
		}
		own[f.Key] = v
	}
	return property.NewMap(own)
}

// jsonSecret reads a secret that an SDK serialised inside such a string.
func jsonSecret(v any) (resource.PropertyValue, bool) {
	if m, ok := v.(map[string]any); ok && m[resource.SigKey] == resource.SecretSig {
		return resource.MakeSecret(resource.NewPropertyValueRepl(m["value"], nil, jsonSecret)), true
	}
	return resource.PropertyValue{}, false
}
