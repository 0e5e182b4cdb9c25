package kit

import (
	"context"
	"errors"
	"reflect"
	"testing"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type (
	guardedArgs struct {
		Name     string  `pulumi:"name,optional" inId:"true"`
		Notes    string  `pulumi:"notes,optional"`
		Source   string  `pulumi:"source,optional" copies:"name"`
		Password *string `pulumi:"password,optional" provider:"secret"`
	}
	guardedState struct {
		guardedArgs
		Private
		Digest string `pulumi:"digest,optional" from:"notes"`
		Volume string `pulumi:"volume,optional"`
	}
)

// guarded is a wrapped provider whose one resource answers each call with outputs, and with err.
type guarded struct {
	p.Provider
	outputs obj
	err     error
}

func newGuarded() *guarded {
	g := &guarded{}
	inner := p.Provider{
		Create: func(context.Context, p.CreateRequest) (p.CreateResponse, error) {
			return p.CreateResponse{ID: "id", Properties: props(g.outputs)}, g.err
		},
		Update: func(context.Context, p.UpdateRequest) (p.UpdateResponse, error) {
			return p.UpdateResponse{Properties: props(g.outputs)}, g.err
		},
		Diff: func(context.Context, p.DiffRequest) (p.DiffResponse, error) { return p.DiffResponse{}, nil },
	}
	inputs := reflect.TypeFor[guardedArgs]()
	g.Provider = Wrap(inner, []Resource{{
		Inferred: infer.Resource[*plainProbe, probeArgs, probeState](&plainProbe{}),
		inputs:   inputs, outputs: reflect.TypeFor[guardedState](), copies: copiesTags("", inputs),
	}})
	return g
}

func (g *guarded) create(t *testing.T, inputs, outputs obj) p.CreateResponse {
	g.outputs = outputs
	resp, err := g.Create(t.Context(), p.CreateRequest{Urn: probeURN, Properties: props(inputs)})
	require.NoError(t, err)
	return resp
}

func TestOutputsAreSecretIfTheyHoldOrDeriveFromASecret(t *testing.T) {
	for name, c := range map[string]struct {
		inputs, outputs obj
		want            []string
	}{
		"nothing secret":       {obj{"notes": "plans"}, obj{"notes": "plans", "digest": "1"}, nil},
		"a from tag":           {obj{"notes": secretValue("plans")}, obj{"notes": "plans", "digest": "1"}, []string{"digest", "notes"}},
		"a secret tag":         {obj{}, obj{"password": "hunter2"}, []string{"password"}},
		"the private record":   {obj{}, obj{"__virt": "{}"}, []string{"__virt"}},
		"a quote in any case":  {obj{"notes": secretValue("Plans")}, obj{"volume": "disk-PLANS-0"}, []string{"volume"}},
		"a quote of a number":  {obj{"notes": secretValue("1000")}, obj{"volume": "vm-1000-disk"}, nil},
		"a quote in the clear": {obj{"notes": secretValue("plans"), "name": "my-plans"}, obj{"name": "my-plans"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, c.want, secretPaths(newGuarded().create(t, c.inputs, c.outputs).Properties))
		})
	}
}

func TestACopyInheritsTheSecretsOfItsSourceUnlessItDeclaresItsOwn(t *testing.T) {
	g := newGuarded()
	g.create(t, obj{"name": "base", "notes": secretValue("abc")}, obj{"name": "base", "notes": "abc"})

	inherits := g.create(t, obj{"source": "base"}, obj{"name": "copy", "notes": "abc"})
	assert.Equal(t, []string{"notes"}, secretPaths(inherits.Properties))
	declares := g.create(t, obj{"source": "base", "notes": "own"}, obj{"name": "copy", "notes": "own"})
	assert.Empty(t, secretPaths(declares.Properties))
}

func TestAnIDThatWouldHoldASecretIsRandom(t *testing.T) {
	assert.Equal(t, "id", newGuarded().create(t, obj{"name": "web"}, obj{}).ID)
	assert.Regexp(t, "^"+hiddenIDPrefix, newGuarded().create(t, obj{"name": secretValue("web")}, obj{}).ID)
}

func TestAStoredSecretStaysOneUntilTheProgramGivesItInTheClear(t *testing.T) {
	g := newGuarded()
	g.outputs = obj{"name": "web", "notes": "abc"}
	state := props(obj{"name": secretValue("web"), "notes": secretValue("abc")})
	resp, err := g.Update(t.Context(), p.UpdateRequest{Urn: probeURN, State: state, Inputs: props(obj{"name": "web"})})
	require.NoError(t, err)
	assert.Equal(t, []string{"notes"}, secretPaths(resp.Properties))
}

func TestAnInputThatBecomesSecretIsAChange(t *testing.T) {
	req := p.DiffRequest{Urn: probeURN, State: props(obj{"notes": "abc"}), Inputs: props(obj{"notes": secretValue("abc")})}
	resp, err := newGuarded().Diff(t.Context(), req)
	require.NoError(t, err)
	assert.Equal(t, p.DiffResponse{HasChanges: true, DetailedDiff: map[string]p.PropertyDiff{"notes": {Kind: p.Update}}}, resp)
}

func TestAnErrorLosesTheSecretsOfItsCallAndOfEarlierOnes(t *testing.T) {
	g := newGuarded()
	g.create(t, obj{"notes": secretValue("earlier")}, obj{})
	g.err = errors.New("refused HUNTER2 and earlier")
	_, err := g.Create(t.Context(), p.CreateRequest{Urn: probeURN, Properties: props(obj{"password": "hunter2"})})
	assert.EqualError(t, err, "refused [secret] and [secret]")
}
