package resource_test

import (
	"io"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

// endless answers every request with spaces that never end.
type endless struct{ sent int }

func (e *endless) RoundTrip(r *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Status: "200 OK", Header: http.Header{}, Body: io.NopCloser(e), Request: r}, nil
}

func (e *endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = ' '
	}
	e.sent += len(p)
	return len(p), nil
}

func TestAReplyThatNeverEndsIsCutOffOnce(t *testing.T) {
	for token, env := range map[string]map[string]string{
		"virt:proxmox:Vm":    {"PROXMOX_VE_ENDPOINT": "cluster.test", "PROXMOX_VE_API_TOKEN": "a@pve!b=c"},
		"virt:opennebula:Vm": {"OPENNEBULA_ENDPOINT": "http://cloud.test:2633/RPC2", "OPENNEBULA_USERNAME": "a", "OPENNEBULA_PASSWORD": "b"},
	} {
		synctest.Test(t, func(t *testing.T) {
			server := &endless{}
			result := pt.NewStack(t, httpclient.Host{Transport: server}, env).Up(pt.Program{"vm": {Type: token, Inputs: pt.Props{"memory": "1G"}}})
			assert.ErrorContains(t, result.Err(), "past the limit of 64 MiB", token)
			assert.Equal(t, httpclient.MaxReply+1, server.sent, token)
		})
	}
}
