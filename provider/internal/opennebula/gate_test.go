package opennebula

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// countingTransport answers nothing, and counts what it was asked to send.
type countingTransport struct{ sent int }

func (c *countingTransport) RoundTrip(*http.Request) (*http.Response, error) {
	c.sent++
	return nil, errors.New("no server")
}

func offlineCloud(t *testing.T) (*Cloud, *countingTransport) {
	transport := &countingTransport{}
	c, err := newClient(Connection{Endpoint: "cloud.test", Username: "user", Password: "password"}, httpclient.Host{Transport: transport})
	require.NoError(t, err)
	return &Cloud{client: c}, transport
}

func TestADestructiveRequestFromOutsideTheGateIsNotSent(t *testing.T) {
	const recoverDelete = 3
	c, transport := offlineCloud(t)
	for _, request := range [][]any{
		{"vm.action", "terminate", 1}, {"vm.action", "terminate-hard", 1}, {"vm.recover", 1, recoverDelete},
		{"vm.detach", 1, 2}, {"vm.diskresize", 1, 2, "4096"}, {"vm.migrate", 1, 2}, {"vm.disksnapshotrevert", 1, 2, 3},
		{"image.delete", 1}, {"image.snapshotflatten", 1, 2}, {"template.delete", 1}, {"vm.methodofalaterrelease", 1},
	} {
		method, args := request[0].(string), request[1:]
		require.ErrorIs(t, c.client.send(t.Context(), method, args...), errUngated, request)
		_, err := c.client.allocate(t.Context(), method, args...)
		require.ErrorIs(t, err, errUngated, request)
		_, err = c.client.get(t.Context(), method, args...)
		require.ErrorIs(t, err, errUngated, request)
	}
	assert.Zero(t, transport.sent)
}

// verdict is a subject whose check has a fixed result.
type verdict struct{ err error }

func (v verdict) verify(context.Context, *Cloud) error { return v.err }

func TestTheGateSendsOnlyWhatIsAskedForAndVerified(t *testing.T) {
	c, transport := offlineCloud(t)
	asked, inUse := lifecycle.Loss{What: "delete image 1", AskedBy: "removedDisks"}, errors.New("in use")

	require.ErrorIs(t, c.gate(t.Context(), lifecycle.Loss{What: "delete image 1"}, verdict{}, "image.delete", 1), errUngated)
	require.ErrorIs(t, c.gate(t.Context(), asked, verdict{inUse}, "image.delete", 1), inUse)
	assert.Zero(t, transport.sent)

	require.Error(t, c.gate(t.Context(), asked, verdict{}, "image.delete", 1))
	assert.Equal(t, 1, transport.sent)
}

func TestOnlyTheGateGivesPermits(t *testing.T) {
	files, err := filepath.Glob("*.go")
	require.NoError(t, err)
	var callers []string
	for _, file := range files {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		if strings.HasSuffix(file, "_test.go") {
			continue
		}
		for range strings.Count(string(source), "lifecycle.Permit(") {
			callers = append(callers, file)
		}
	}
	assert.Equal(t, []string{"gate.go"}, callers)
}
