package proxmoxsim_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/internal/testkit/apischema"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestProxmoxerDrivesAWholeLifeOverHTTPS(t *testing.T) {
	const python = "../../../.cache/venv/bin/python"
	if _, err := os.Stat(python); err != nil {
		t.Skip("proxmoxer is not installed: run tools/testdeps.sh, as make test does")
	}
	for _, version := range []string{"8.2", "9.1"} {
		t.Run(version, func(t *testing.T) {
			cluster, err := proxmoxsim.New(proxmoxsim.Options{Version: version, Speed: 100})
			require.NoError(t, err)
			defer cluster.Close()
			endpoint, err := cluster.Listen("")
			require.NoError(t, err)
			found := cluster.Inventory()
			ca, iso := filepath.Join(t.TempDir(), "ca.pem"), filepath.Join(t.TempDir(), "tools.iso")
			require.NoError(t, os.WriteFile(ca, []byte(cluster.CACertificate()), 0o600))
			require.NoError(t, os.WriteFile(iso, make([]byte, 4096), 0o600))

			script := exec.CommandContext(t.Context(), python, "testdata/life.py", ca, iso)
			script.Env = []string{"PASSWORD=" + cluster.Password()}
			for name, value := range endpoint.Env {
				script.Env = append(script.Env, name+"="+value)
			}
			output, err := script.CombinedOutput()
			require.NoError(t, err, "%s", output)
			assert.Equal(t, `web 4 db;web nas1:100/vm-100-disk-0.qcow2,size=8G running
['lo', 'eth0']
500 Configuration file 'nodes/pve2/qemu-server/100.conf' does not exist
`, string(output))
			assert.Equal(t, found, cluster.Inventory())
			apischema.Check(t, cluster.Requests())
		})
	}
}

// send makes an HTTP request in memory with the given headers, or else the administrator's token.
func (w world) send(ctx context.Context, line, form string, headers ...string) (status, body string, err error) {
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(ctx, method, "https://cluster/api2/json"+path, strings.NewReader(form))
	require.NoError(w.t, err)
	if headers == nil {
		headers = []string{"Authorization", "PVEAPIToken=" + w.Token()}
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := w.Transport().RoundTrip(request)
	if err != nil {
		return "", "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.Status, string(text), err
}

func (w world) status(line, form string, headers ...string) string {
	status, _, err := w.send(w.t.Context(), line, form, headers...)
	require.NoError(w.t, err)
	return status
}

func TestTheCallsOfOtherProvidersAreServed(t *testing.T) {
	var requests []proxmoxsim.Request
	simulate(t, proxmoxsim.Options{}, func(t *testing.T, w world) {
		require.NoError(t, w.AddVM(proxmoxsim.VMSpec{ID: 100, Config: params{"scsi0": "cephpool:1"}}))
		assert.Equal(t, "500 no such resource 'vm:100'", w.status("GET /cluster/ha/resources/100", ""))
		for _, call := range [][2]string{
			{"GET /access/users?full=1"}, {"GET /access/permissions?userid=pulumi@pve&path=/"}, {"GET /access/permissions"},
			{"POST /cluster/ha/resources", "sid=100&state=stopped"}, {"PUT /cluster/ha/resources/vm:100", "max_restart=2"},
			{"POST /cluster/ha/resources/vm:100/migrate", "node=pve2"}, {"DELETE /cluster/ha/resources/100"},
			{"POST /pools", "poolid=dev"}, {"PUT /pools?poolid=dev", "vms=100"}, {"PUT /pools/dev", "vms=100&delete=1"},
			{"GET /pools"}, {"GET /pools?poolid=dev"}, {"GET /storage/local"}, {"GET /nodes/pve1/network"},
			{"GET /nodes/pve1/storage/cephpool/status"}, {"GET /nodes/pve1/storage/cephpool/content/cephpool:vm-100-disk-0"},
			{"GET /nodes/pve1/query-url-metadata?url=https://example.com/a.img"}, {"PUT " + vm100 + "/cloudinit"},
			{"DELETE " + vm100 + "/?destroy-unreferenced-disks=1&purge=1"},
		} {
			assert.Equal(t, "200 OK", w.status(call[0], call[1]), call[0])
		}
		requests = w.Requests()
	})
	apischema.Subtest(t, requests)
}

func TestTicketsNeedTheirCSRFTokenAndLastTwoHours(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(t *testing.T, w world) {
		_, body, err := w.send(t.Context(), "POST /access/ticket", "username="+proxmoxsim.AdminUser+"&password="+w.Password())
		require.NoError(t, err)
		var login struct {
			Data struct{ Ticket, CSRFPreventionToken string }
		}
		require.NoError(t, json.Unmarshal([]byte(body), &login))
		cookie := "PVEAuthCookie=" + login.Data.Ticket
		assert.Equal(t, "401 Permission denied - invalid csrf token", w.status("POST /pools", "poolid=a", "Cookie", cookie))
		assert.Equal(t, "200 OK", w.status("POST /pools", "poolid=a", "Cookie", cookie, "CSRFPreventionToken", login.Data.CSRFPreventionToken))
		time.Sleep(2 * time.Hour)
		assert.Equal(t, "401 permission denied - invalid PVE ticket", w.status("GET /version", "", "Cookie", cookie))
	})
}

func TestOldServersPutTheErrorOnlyInTheStatusLine(t *testing.T) {
	for version, want := range (params{"8.2": `{"data":null}`, "8.4": `{"data":null,"message":"storage 'x1' does not exist\n"}`}) {
		simulate(t, proxmoxsim.Options{Version: version}, func(t *testing.T, w world) {
			status, body, err := w.send(t.Context(), "GET /storage/x1", "")
			require.NoError(t, err)
			assert.Equal(t, "500 storage 'x1' does not exist", status)
			assert.JSONEq(t, want, body)
		})
	}
}

func TestInterceptedRequestsApplyOrNotAsTheirFaultSays(t *testing.T) {
	for name, c := range map[string]struct {
		fault   proxmoxsim.Fault
		outcome string
		applied bool
	}{
		"refused":      {proxmoxsim.Fault{Refuse: true}, "dial", false},
		"lost":         {proxmoxsim.Fault{LoseReply: true}, "read", true},
		"503":          {proxmoxsim.Fault{Status: 503}, "503 Service Unavailable", false},
		"596":          {proxmoxsim.Fault{Status: 596, Apply: true}, "596 Connection timed out", true},
		"hang":         {proxmoxsim.Fault{Hang: true}, "context deadline exceeded", false},
		"applied hang": {proxmoxsim.Fault{Hang: true, Apply: true}, "context deadline exceeded", true},
		"lock":         {proxmoxsim.Fault{LockTimeout: true}, "500 can't lock file '/var/lock/qemu-server/lock-100.conf' - got timeout", false},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, proxmoxsim.Options{}, func(t *testing.T, w world) {
				w.running(nil)
				w.Intercept(func(proxmoxsim.Request) proxmoxsim.Fault { return c.fault })
				ctx, cancel := context.WithTimeout(t.Context(), 30*time.Minute)
				defer cancel()
				outcome, _, err := w.send(ctx, "PUT "+vm100+"/config", "name=new")
				if broken, ok := errors.AsType[*net.OpError](err); ok {
					outcome = broken.Op
				} else if err != nil {
					outcome = err.Error()
				}
				assert.Equal(t, c.outcome, outcome)
				assert.Equal(t, c.applied, w.vm(100).Config["name"] == "new")
			})
		})
	}
}

func TestAFailedTaskCleansUpAndAKilledOneDoesNot(t *testing.T) {
	for exit, c := range map[string]struct {
		fault   proxmoxsim.Fault
		volumes int
		lock    string
	}{
		"failed: disk on fire": {proxmoxsim.Fault{FailTask: "disk on fire"}, 0, ""},
		"unexpected status":    {proxmoxsim.Fault{KillTask: true}, 2, "clone"},
		"WARNINGS: 1":          {proxmoxsim.Fault{WarnTask: "smoke"}, 2, ""},
	} {
		simulate(t, proxmoxsim.Options{}, func(t *testing.T, w world) {
			found := len(w.Volumes())
			w.Intercept(func(proxmoxsim.Request) proxmoxsim.Fault { return c.fault })
			w.status("POST /nodes/pve1/qemu/9000/clone", "newid=100&full=1")
			time.Sleep(time.Minute)
			assert.Contains(t, w.Tasks()[0].ExitStatus, exit)
			assert.Len(t, w.Volumes(), found+c.volumes, exit)
			vm, _ := w.VM(100)
			assert.Equal(t, c.lock, vm.Config["lock"], exit)
		})
	}
}

func TestAWriteIsAppliedAfterItsProxyTimedOut(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(t *testing.T, w world) {
		w.running(nil)
		require.NoError(t, w.SetStorage("", "nas1", proxmoxsim.StorageState{Stalled: true}))
		for range 3 {
			assert.Equal(t, "596 Connection timed out", w.status("GET /nodes/pve1/storage/nas1/content", ""))
		}
		assert.Equal(t, "596 Connection timed out", w.status("PUT "+vm100+"/config", "name=late"))
		assert.Equal(t, "200 OK", w.status("GET "+vm100+"/config", ""))
		assert.Equal(t, "200 OK", w.status("GET /nodes/pve2/qemu", ""))
		assert.Empty(t, w.vm(100).Config["name"])
		require.NoError(t, w.SetStorage("", "nas1", proxmoxsim.StorageState{}))
		time.Sleep(time.Second)
		assert.Equal(t, "late", w.vm(100).Config["name"])
	})
}

// The schema lists every option, so one that the simulator lacks would be refused as unknown.
func TestEveryOptionOfTheSchemaIsKnown(t *testing.T) {
	data, err := os.ReadFile("../../../../shared/proxmox/api-schema.json")
	if err != nil {
		t.Skip("../shared/proxmox/api-schema.json is absent")
	}
	var endpoints map[string]struct {
		Parameters struct {
			Properties map[string]struct{ Format any }
		}
	}
	require.NoError(t, json.Unmarshal(data, &endpoints))
	options := endpoints["POST /nodes/{node}/qemu/{vmid}/config"].Parameters.Properties
	require.Contains(t, options, "scsi[n]")
	simulate(t, proxmoxsim.Options{}, func(t *testing.T, w world) {
		for name, option := range options {
			values := []string{"1"}
			keys, _ := option.Format.(map[string]any)
			for key := range keys {
				values = append(values, key+"=1")
			}
			for _, value := range values {
				_, err := w.Do("POST", vm100+"/config", params{strings.Replace(name, "[n]", "0", 1): value})
				require.Error(t, err, "VM 100 does not exist")
				assert.NotContains(t, err.Error(), "not defined in schema")
			}
		}
	})
}
