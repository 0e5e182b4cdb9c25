package proxmox_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// fileWorld is a simulated cluster, a stack on it, and the web as the provider sees it.
type fileWorld struct {
	*providertest.Stack
	t   *testing.T
	sim *proxmoxsim.Cluster
	web http.RoundTripper
}

const fileWebHost = "images.example"

func (w *fileWorld) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Host == fileWebHost {
		return w.web.RoundTrip(r)
	}
	return w.sim.Transport().RoundTrip(r)
}

func inFileWorld(t *testing.T, options proxmoxsim.Options, test func(*testing.T, *fileWorld)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		sim, err := proxmoxsim.New(options)
		require.NoError(t, err)
		defer sim.Close()
		w := &fileWorld{t: t, sim: sim}
		w.Stack = providertest.NewStack(t, httpclient.Host{Transport: w},
			map[string]string{"PROXMOX_VE_ENDPOINT": "pve1", "PROXMOX_VE_API_TOKEN": sim.Token()})
		test(t, w)
	})
}

// files lists the ISOs and images as "pve1 local:iso/a.iso", and those of the shared storage without a node.
func (w *fileWorld) files() []string {
	w.t.Helper()
	files := []string{}
	for _, at := range [][3]string{{"pve1", "local", "pve1 "}, {"pve2", "local", "pve2 "}, {"pve3", "local", "pve3 "}, {"pve1", "nas1", ""}} {
		for _, row := range w.list(fmt.Sprintf("/nodes/%s/storage/%s/content", at[0], at[1])) {
			if row["content"] != "images" {
				files = append(files, at[2]+row["volid"].(string))
			}
		}
	}
	return files
}

func (w *fileWorld) list(path string) (rows []map[string]any) {
	w.t.Helper()
	for _, row := range w.do(http.MethodGet, path, nil).([]any) {
		rows = append(rows, row.(map[string]any))
	}
	return rows
}

func (w *fileWorld) do(method, path string, params map[string]string) any {
	w.t.Helper()
	reply, err := w.sim.Do(method, path, params)
	require.NoError(w.t, err)
	return reply
}

func (w *fileWorld) volume(name string) string { return w.Output(name, "volume").(string) }

// sent counts the requests whose path ends so.
func (w *fileWorld) sent(suffix string) (n int) {
	for _, r := range w.sim.Requests() {
		if strings.HasSuffix(r.Path, suffix) {
			n++
		}
	}
	return n
}

// failFirst gives the fault to the first n requests whose path ends so.
func (w *fileWorld) failFirst(n int32, suffix string, fault proxmoxsim.Fault) {
	var seen atomic.Int32
	w.sim.Intercept(func(r proxmoxsim.Request) proxmoxsim.Fault {
		if strings.HasSuffix(r.Path, suffix) && seen.Add(1) <= n {
			return fault
		}
		return proxmoxsim.Fault{}
	})
}

// cutAtEveryWrite runs an up that is killed or interrupted at each request in turn from its first
// write on, and checks what the next up makes of that. Status polls are tried once per task.
func cutAtEveryWrite(t *testing.T, prepare func(*fileWorld) providertest.Program, afterCut, afterUp func(*fileWorld)) {
	t.Helper()
	for name, cut := range map[string]func(*fileWorld){"kill": func(w *fileWorld) { w.Kill() }, "interrupt": func(w *fileWorld) { w.Interrupt() }} {
		for at, reached := int32(1), true; reached; at++ {
			t.Run(fmt.Sprint(name, at), func(t *testing.T) {
				reached = false
				inFileWorld(t, proxmoxsim.Options{}, func(t *testing.T, w *fileWorld) {
					program := prepare(w)
					var (
						count atomic.Int32
						last  atomic.Value
					)
					w.sim.Intercept(func(r proxmoxsim.Request) proxmoxsim.Fault {
						counts := (r.Method != http.MethodGet || count.Load() > 0) && !strings.HasSuffix(r.Path, "/log") && last.Swap(r.Path) != r.Path
						if counts && count.Add(1) == at {
							cut(w)
						}
						return proxmoxsim.Fault{}
					})
					w.Up(program)
					w.sim.Intercept(nil)
					reached = count.Load() >= at
					afterCut(w)

					w.MustUp(program)
					w.RequireSettled(program)
					afterUp(w)
					require.NoError(t, w.Destroy().Err())
					require.Empty(t, w.files())
				})
			})
		}
	}
}
