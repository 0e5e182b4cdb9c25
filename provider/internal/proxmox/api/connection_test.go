package api

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
)

func TestEndpointsAreReadAsPeopleTypeThem(t *testing.T) {
	for want, spellings := range map[string][]string{
		"https://pve.lan:8006/api2/json": {
			"pve.lan", "pve.lan/", "PVE.lan:8006", " pve.lan:8006/api2/json/\r\n", "pve.lan/api2/json", "https://pve.lan:8006",
			"HTTPS://pve.lan:8006/#v1:0:18:4:::::::", "\ufeffhttps://pve.lan:8006/api2",
		},
		"https://[2001:db8::1]:8006/api2/json": {"2001:db8::1", "[2001:db8::1]", "[2001:db8::1]:8006/"},
		"https://proxy.lan:443/pve/api2/json":  {"https://proxy.lan/pve/", "proxy.lan:443/pve/api2/json"},
	} {
		for _, spelling := range spellings {
			urls, err := parseEndpoint(spelling)
			require.NoError(t, err, spelling)
			assert.Equal(t, want, urls[0], spelling)
		}
	}
	urls, _ := parseEndpoint("https://pve.lan")
	assert.Equal(t, []string{"https://pve.lan:443/api2/json", "https://pve.lan:8006/api2/json"}, urls)

	for text, want := range map[string]string{
		"http://pve.lan:8006": "must use https", "pve lan": "not a host or URL", "pve.lan:port": "not a host or URL",
		"https://root:hunter22@pve.lan": "must not hold a user or password",
	} {
		_, err := parseEndpoint(text)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter22")
	}
}

func TestTheEnvironmentFillsWhatConfigurationLeavesOpen(t *testing.T) {
	telmate := map[string]string{
		"PM_API_URL": "https://pve.lan:8006/api2/json", "PM_API_TOKEN_ID": "ci@pve!a", "PM_API_TOKEN_SECRET": "s3cret\n", "PM_TLS_INSECURE": "True",
	}
	for name, c := range map[string]struct {
		config, want Connection
		warns        bool
	}{
		"nothing":        {Connection{}, Connection{Endpoint: telmate["PM_API_URL"], APIToken: "ci@pve!a=s3cret", Insecure: new(true)}, false},
		"same endpoint":  {Connection{Endpoint: "PVE.lan"}, Connection{Endpoint: "PVE.lan", APIToken: "ci@pve!a=s3cret", Insecure: new(true)}, false},
		"other endpoint": {Connection{Endpoint: "prod.lan"}, Connection{Endpoint: "prod.lan"}, true},
		"own login and trust": {
			Connection{Username: "a@pam", Password: "p", CACertificate: "ca.pem"},
			Connection{Endpoint: telmate["PM_API_URL"], Username: "a@pam", Password: "p", CACertificate: "ca.pem"}, false,
		},
	} {
		got, warning, err := c.config.WithEnvironment(httpclient.Host{Getenv: func(name string) string { return telmate[name] }})
		require.NoError(t, err, name)
		assert.Equal(t, c.want, got, name)
		assert.Equal(t, c.warns, warning != "", name)
	}
}

func TestTokensAreReadAsPeoplePasteThem(t *testing.T) {
	for _, pasted := range []string{"ci@pve!a=s3cret", " PVEAPIToken=ci@pve!a=s3cret\r\n", "ci@pve!a = s3cret"} {
		user, token, err := Connection{APIToken: pasted}.credentials()
		require.NoError(t, err)
		assert.Equal(t, []string{"ci@pve!a", "ci@pve!a=s3cret"}, []string{user, token})
	}
}

func TestAnyValueOfAReplyMayBeANumberOrAString(t *testing.T) {
	var reply struct {
		Cores, OnBoot, Load Number
		Agent, Memory, None Text
	}
	require.NoError(t, json.Unmarshal([]byte(`{"cores":"4","onboot":true,"load":1.5e3,"agent":1,"memory":"current=2048","none":null}`), &reply))
	assert.Equal(t, []any{Number(4), Number(1), Number(1500), Text("1"), Text("current=2048"), Text("")},
		[]any{reply.Cores, reply.OnBoot, reply.Load, reply.Agent, reply.Memory, reply.None})
}
