package livetest

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

const openNebulaPrefix = "VIRT_LIVE_OPENNEBULA_"

type oneAccount struct{ name, password string }

// openNebulaTarget is the cloud under test, and what the tests may use of it.
type openNebulaTarget struct {
	endpoint                     string
	trust                        httpclient.Trust
	admin                        oneAccount
	datastore, network, imageURL string
	// The tests that need one of these are skipped without it.
	secondDatastore, secondNetwork, securityGroup string
	host, secondHost                              string
	systemDatastore, secondSystemDatastore        string
	ordinary                                      oneAccount

	transport http.RoundTripper
}

// readOpenNebulaTarget returns nil unless the environment names an endpoint for these tests.
func readOpenNebulaTarget(getenv func(string) string) (*openNebulaTarget, error) {
	optional := func(name string) string { return strings.TrimSpace(getenv(openNebulaPrefix + name)) }
	if optional("ENDPOINT") == "" {
		return nil, nil
	}
	var problems []error
	for _, name := range []string{"USERNAME", "PASSWORD", "DATASTORE", "NETWORK", "IMAGE_URL"} {
		if optional(name) == "" {
			problems = append(problems, fmt.Errorf("%s%s is not set. See docs/testing.md", openNebulaPrefix, name))
		}
	}
	if !strings.HasPrefix(optional("ENDPOINT"), "http") || !strings.HasSuffix(optional("ENDPOINT"), "/RPC2") {
		problems = append(problems, fmt.Errorf("%sENDPOINT must be a URL, such as http://one.example.com:2633/RPC2", openNebulaPrefix))
	}
	return &openNebulaTarget{
		endpoint: optional("ENDPOINT"), trust: httpclient.Trust{CACertificate: optional("CA_CERTIFICATE")},
		admin:     oneAccount{optional("USERNAME"), optional("PASSWORD")},
		ordinary:  oneAccount{optional("ORDINARY_USERNAME"), optional("ORDINARY_PASSWORD")},
		datastore: optional("DATASTORE"), secondDatastore: optional("SECOND_DATASTORE"), imageURL: optional("IMAGE_URL"),
		network: optional("NETWORK"), secondNetwork: optional("SECOND_NETWORK"), securityGroup: optional("SECURITY_GROUP"),
		host: optional("HOST"), secondHost: optional("SECOND_HOST"),
		systemDatastore: optional("SYSTEM_DATASTORE"), secondSystemDatastore: optional("SECOND_SYSTEM_DATASTORE"),
	}, errors.Join(problems...)
}

var realOpenNebula = sync.OnceValues(func() (*openNebulaTarget, error) {
	target, err := readOpenNebulaTarget(os.Getenv)
	if target == nil || err != nil {
		return nil, err
	}
	client, err := httpclient.New(httpclient.Host{}, target.trust)
	if err != nil {
		return nil, err
	}
	target.transport = client.Transport
	return target, nil
})

// simulatedOpenNebula has shared storage on release 6, and on 7 storage from which a persistent disk is copied back.
func simulatedOpenNebula(t *testing.T, version string) *openNebulaTarget {
	spec := opennebulasim.DefaultSpec()
	spec.Networks = append(spec.Networks, opennebulasim.NetworkSpec{Name: "public", FirstIP: "198.51.100.10"})
	spec.Users = append(spec.Users, opennebulasim.User{Name: "alice", Password: "wonderland"})
	if strings.HasPrefix(version, "7") {
		for i := range spec.Datastores {
			spec.Datastores[i].Driver = "local"
		}
	}
	// Simulated time is free, but polls are not.
	cloud, err := opennebulasim.New(opennebulasim.Options{Version: version, Spec: spec, Speed: 20})
	require.NoError(t, err)
	t.Cleanup(cloud.Close)
	target := &openNebulaTarget{
		endpoint: opennebulasim.TransportURL, transport: cloud.Transport(), ordinary: oneAccount{"alice", "wonderland"},
		datastore: "default", secondDatastore: "fast", imageURL: "https://example.com/guest.qcow2",
		network: "private", secondNetwork: "public", securityGroup: "web",
		host: "host0", secondHost: "host1", systemDatastore: "system", secondSystemDatastore: "system2",
	}
	target.admin.name, target.admin.password = cloud.Credentials()
	return target
}

// onOpenNebula runs a test on the real cloud if one is named, and else on simulated ones, in virtual time.
func onOpenNebula(t *testing.T, test func(*testing.T, *one)) {
	t.Parallel()
	target, err := realOpenNebula()
	require.NoError(t, err)
	if target != nil {
		test(t, newOne(t, target))
		return
	}
	for _, version := range []string{"6.10", opennebulasim.DefaultVersion} {
		t.Run("simulated "+version, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, newOne(t, simulatedOpenNebula(t, version))) })
		})
	}
}

// needs skips a test for which an optional variable is not set.
func (w *one) needs(value, variable string) {
	if value == "" {
		w.t.Skipf("%s%s is not set", openNebulaPrefix, variable)
	}
}

func TestOnlyItsOwnVariablesPointTheSuiteAtACloud(t *testing.T) {
	env := map[string]string{"OPENNEBULA_ENDPOINT": "http://one.invalid:2633/RPC2", "ONE_XMLRPC": "http://one.invalid:2633/RPC2", "OPENNEBULA_PASSWORD": "a"}
	getenv := func(name string) string { return env[name] }
	target, err := readOpenNebulaTarget(getenv)
	require.NoError(t, err)
	assert.Nil(t, target)

	env[openNebulaPrefix+"ENDPOINT"] = "one.invalid"
	_, err = readOpenNebulaTarget(getenv)
	require.ErrorContains(t, err, openNebulaPrefix+"PASSWORD is not set")
	require.ErrorContains(t, err, "must be a URL")
}
