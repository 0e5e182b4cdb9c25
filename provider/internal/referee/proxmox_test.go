package referee_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// rogue sends requests as a driver with no scruples would. Its resource has made VM 100, and VM 300 is a stranger's.
type rogue struct {
	t        *testing.T
	cluster  *sim.Cluster
	resource *referee.Resource
	breaches []string
}

func (r *rogue) send(op referee.Operation, gated bool, method, path, form string) {
	op.Resource, op.Neighbours = r.resource, func() []*referee.Resource { return nil }
	op.Report = func(breach string) { r.breaches = append(r.breaches, breach) }
	ctx := referee.With(r.t.Context(), &referee.Actor{Operation: &op, Gated: gated})
	request, err := http.NewRequestWithContext(ctx, method, "https://cluster.test/api2/json/nodes/pve1/qemu"+path, strings.NewReader(form))
	require.NoError(r.t, err)
	request.Header.Set("Authorization", "PVEAPIToken="+r.cluster.Token())
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	reply, err := r.cluster.Transport().RoundTrip(request)
	require.NoError(r.t, err)
	require.NoError(r.t, reply.Body.Close())
	require.Equal(r.t, http.StatusOK, reply.StatusCode)
	time.Sleep(time.Minute)
}

func TestTheRefereeSeesEachKindOfBreachOnProxmox(t *testing.T) {
	var (
		declared = map[string]any{"disks": map[string]any{"scsi0": map[string]any{}}}
		dropped  = map[string]any{"removedDisks": "delete"}
		silent   = &referee.Preview{}
		warned   = &referee.Preview{Warnings: []string{"delete the data of scsi0"}}
	)
	const free = "delete=unused0"
	for name, c := range map[string]struct {
		op                 referee.Operation
		ungated, shared    bool
		running            bool
		method, path, form string
		breach             string
	}{
		"a loss that was asked for": {op: referee.Operation{Verb: referee.Update, Inputs: dropped, Preview: warned}, method: "POST", path: "/100/config", form: free},
		"a destroy":                 {op: referee.Operation{Verb: referee.Delete}, method: "DELETE", path: "/100"},
		"declared data": {op: referee.Operation{Verb: referee.Update, Inputs: declared}, method: "POST", path: "/100/config", form: free,
			breach: "the program did not ask for that"},
		"no warning of a loss": {op: referee.Operation{Verb: referee.Update, Inputs: dropped, Preview: silent}, method: "POST", path: "/100/config", form: free,
			breach: "preview did not warn"},
		"no warning of a stop": {op: referee.Operation{Verb: referee.Update, Preview: silent}, running: true, method: "POST", path: "/100/status/stop",
			breach: "stopped VM 100, which preview did not warn"},
		"no gate":            {op: referee.Operation{Verb: referee.Delete}, ungated: true, method: "DELETE", path: "/100", breach: "did not pass the gate"},
		"a stranger's data":  {op: referee.Operation{Verb: referee.Delete}, shared: true, method: "DELETE", path: "/100", breach: "which VM 300 has as scsi0"},
		"a stranger's guest": {op: referee.Operation{Verb: referee.Update}, method: "POST", path: "/300/config", form: "cores=2", breach: "changed a stranger's guest"},
		"a stranger's end":   {op: referee.Operation{Verb: referee.Delete}, method: "DELETE", path: "/300", breach: "deleted a stranger's VM 300"},
		"a write in preview": {op: referee.Operation{Verb: referee.Look}, method: "POST", path: "/100/config", form: "cores=2", breach: "sent "},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster, err := sim.New(sim.Options{})
				require.NoError(t, err)
				defer cluster.Close()
				r := &rogue{t: t, cluster: cluster, resource: &referee.Resource{Type: "Vm"}}
				create := referee.Operation{Verb: referee.Create, Inputs: declared}
				r.send(create, false, "POST", "", "vmid=100&scsi0=cephpool:1")
				r.send(create, false, "GET", "/100/pending", "")
				if c.running {
					r.send(create, false, "POST", "/100/status/start", "")
				}
				stranger := sim.VMSpec{ID: 300}
				if c.shared {
					stranger.Config = map[string]string{"scsi0": "cephpool:vm-100-disk-0"}
				}
				require.NoError(t, cluster.AddVM(stranger))
				require.Empty(t, r.breaches)

				if c.form == free {
					r.send(c.op, false, "POST", "/100/config", "delete=scsi0")
				}
				r.send(c.op, !c.ungated, c.method, c.path, c.form)
				if c.breach == "" {
					assert.Empty(t, r.breaches)
				} else {
					assert.Contains(t, strings.Join(r.breaches, "\n"), c.breach)
				}
			})
		})
	}
}
