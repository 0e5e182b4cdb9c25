package kit

import (
	"context"
	"errors"
	"fmt"
	"testing"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type sampleConfig struct {
	Cloud *struct {
		Endpoint *string `pulumi:"endpoint,optional"`
		Port     *int    `pulumi:"port,optional"`
		Password *string `pulumi:"password,optional" provider:"secret"`
	} `pulumi:"cloud,optional"`
}

func checkSampleConfig(t *testing.T, inputs obj) p.CheckResponse {
	resp, err := WrapConfig[sampleConfig](p.Provider{}).CheckConfig(t.Context(), p.CheckRequest{Inputs: props(inputs)})
	require.NoError(t, err)
	return resp
}

func TestAConfigurationIsReadFromAnObjectOrFromJSON(t *testing.T) {
	secretInJSON := fmt.Sprintf(`{"port": {%q: %q, "value": 80}}`, resource.SigKey, resource.SecretSig)
	for name, c := range map[string]struct{ given, want any }{
		"an object":        {obj{"port": "80", "password": "a"}, obj{"port": 80, "password": secretValue("a")}},
		"JSON":             {`{"port": 80}`, obj{"port": 80}},
		"secret JSON":      {secretValue(`{"port": 80}`), secretValue(obj{"port": 80})},
		"a secret in JSON": {secretInJSON, obj{"port": secretValue(80)}},
	} {
		t.Run(name, func(t *testing.T) {
			resp := checkSampleConfig(t, obj{"version": "1.0.0", "cloud": c.given})
			assert.Empty(t, resp.Failures)
			assertProps(t, obj{"version": "1.0.0", "cloud": c.want}, resp.Inputs)
		})
	}
}

func TestAMistakeInAConfigurationQuotesNoSecret(t *testing.T) {
	inputs := obj{"cloud": obj{"port": secretValue("hunter2")}}
	assert.Equal(t, []p.CheckFailure{{Property: "cloud.port", Reason: `must be a number, not "[secret]"`}}, checkSampleConfig(t, inputs).Failures)

	err := WrapConfig[sampleConfig](p.Provider{}).Configure(t.Context(), p.ConfigureRequest{Args: props(inputs)})
	assert.ErrorContains(t, err, `must be a number, not "[secret]"`)
}

func TestNoChangeOfAConfigurationReplacesAnything(t *testing.T) {
	old := props(obj{"version": "1.0.0", "cloud": obj{"password": "old"}})
	diff := func(inputs property.Map) p.DiffResponse {
		resp, err := WrapConfig[sampleConfig](p.Provider{}).DiffConfig(t.Context(), p.DiffRequest{OldInputs: old, Inputs: inputs})
		require.NoError(t, err)
		return resp
	}
	assert.False(t, diff(old).HasChanges)
	update := p.PropertyDiff{Kind: p.Update, InputDiff: true}
	assert.Equal(t, p.DiffResponse{HasChanges: true, DetailedDiff: map[string]p.PropertyDiff{"version": update, "cloud": update}},
		diff(props(obj{"version": "2.0.0", "cloud": obj{"password": "new"}})))
}

func TestConfigurePassesOnPlainValuesAndTheSecretsThatMessagesMustLose(t *testing.T) {
	inner := p.Provider{Configure: func(ctx context.Context, req p.ConfigureRequest) error {
		assertProps(t, obj{"cloud": obj{"endpoint": "cloud.test", "password": "hunter2"}}, req.Args)
		assert.Equal(t, []string{"cloud.test"}, ctx.Value(configSecretsKey{}))
		return errors.New("cloud.test refused hunter2")
	}}
	args := props(obj{"version": "1.0.0", "cloud": obj{"endpoint": secretValue("cloud.test"), "password": secretValue("hunter2")}})
	assert.EqualError(t, WrapConfig[sampleConfig](inner).Configure(t.Context(), p.ConfigureRequest{Args: args}), "[secret] refused [secret]")
}
