package api

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

func TestTheClientSendsNoDestructiveRequestFromOutsideTheGate(t *testing.T) {
	const vm = " /nodes/pve1/qemu/100"
	for request, p := range map[string]Params{
		"DELETE" + vm: nil, "DELETE" + vm + "/snapshot/base": nil, "POST" + vm + "/snapshot/base/rollback": nil,
		"POST" + vm + "/move_disk": nil, "PUT" + vm + "/resize": nil, "PUT" + vm + "/unlink": nil,
		"POST /nodes/pve1/vzdump": {"vmid": 100},
		"POST" + vm + "/migrate":  nil, "POST" + vm + "/template": nil,
		"POST" + vm + "/config": {"delete": "net0,unused3"}, "PUT" + vm + "/config": {"delete": "scsi1", "force": 1},
		"DELETE /nodes/pve1/storage/local/content/local:iso%2Fa.iso": nil, "POST /nodes/pve1/storage/local/upload": nil,
	} {
		method, path, _ := strings.Cut(request, " ")
		// This client has no connection, so it could not send anything.
		require.ErrorContains(t, new(Client).Send(t.Context(), method, path, p, nil), "from outside the gate", request)
		permitted := lifecycle.Permit(t.Context(), lifecycle.Loss{AskedBy: "a test"})
		assert.NoError(t, refuseUngated(permitted, method, path, p), request)
	}
	_, _, err := new(Client).SendFile(t.Context(), Upload{Node: "pve1", Storage: "local"})
	require.ErrorContains(t, err, "from outside the gate")
	assert.NoError(t, refuseUngated(t.Context(), http.MethodPost, "/nodes/pve1/qemu/100/config", Params{"delete": "scsi1"}))
}
