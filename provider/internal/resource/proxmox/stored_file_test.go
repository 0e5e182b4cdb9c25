package proxmox_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// files lists the ISOs and images as "pve1 local:iso/a.iso", and those of the shared storage without a node.
func (w *world) files() []string {
	files := []string{}
	for _, at := range [][3]string{{"pve1", "local", "pve1 "}, {"pve2", "local", "pve2 "}, {"pve3", "local", "pve3 "}, {"pve1", "nas1", ""}} {
		for _, row := range w.list(fmt.Sprintf("/nodes/%s/storage/%s/content", at[0], at[1])) {
			if row["content"] != "images" && row["volid"] != debianTemplate {
				files = append(files, at[2]+row["volid"].(string))
			}
		}
	}
	return files
}

func (w *world) list(path string) (rows []map[string]any) {
	for _, row := range w.do(http.MethodGet, path, nil).([]any) {
		rows = append(rows, row.(map[string]any))
	}
	return rows
}

func (w *world) do(method, path string, params map[string]string) any {
	reply, err := w.cluster.Do(method, path, params)
	require.NoError(w.t, err)
	return reply
}

func (w *world) volume(name string) string { return w.Output(name, "volume").(string) }

// sentTo counts the requests whose path ends so.
func (w *world) sentTo(suffix string) (n int) {
	for _, r := range w.cluster.Requests() {
		if strings.HasSuffix(r.Path, suffix) {
			n++
		}
	}
	return n
}

// failFirst gives the fault to the first n requests whose path ends so.
func (w *world) failFirst(n int32, suffix string, fault proxmoxsim.Fault) {
	var seen atomic.Int32
	w.cluster.Intercept(func(r proxmoxsim.Request) proxmoxsim.Fault {
		if strings.HasSuffix(r.Path, suffix) && seen.Add(1) <= n {
			return fault
		}
		return proxmoxsim.Fault{}
	})
}

// removedEveryMarker reports whether a create that is not in state got as far as its very last write.
func (w *world) removedEveryMarker() bool {
	balance := 0
	for _, r := range w.cluster.Requests() {
		if strings.HasPrefix(r.Params.Get("filename"), "virt-pending-") {
			balance++
		} else if r.Method == http.MethodDelete && strings.Contains(r.Path, "virt-pending-") {
			balance--
		}
	}
	return balance == 0 && len(w.files()) > 0
}

// cutAtEveryWrite runs an up that is killed or interrupted at each request in turn from its first
// write on, and checks what the next up makes of that. Status polls are tried once per task.
func cutAtEveryWrite(t *testing.T, prepare func(*world) providertest.Program, afterCut, afterUp func(*world)) {
	t.Helper()
	for name, cut := range map[string]func(*world){"kill": func(w *world) { w.Kill() }, "interrupt": func(w *world) { w.Interrupt() }} {
		for at, reached := int32(1), true; reached; at++ {
			t.Run(fmt.Sprint(name, at), func(t *testing.T) {
				reached = false
				simulate(t, proxmoxsim.Options{}, func(w *world) {
					program := prepare(w)
					var (
						count atomic.Int32
						last  atomic.Value
					)
					w.cluster.Intercept(func(r proxmoxsim.Request) proxmoxsim.Fault {
						counts := (r.Method != http.MethodGet || count.Load() > 0) && !strings.HasSuffix(r.Path, "/log") && last.Swap(r.Path) != r.Path
						if counts && count.Add(1) == at {
							cut(w)
						}
						return proxmoxsim.Fault{}
					})
					w.Up(program)
					w.cluster.Intercept(nil)
					reached = count.Load() >= at
					afterCut(w)
					finished := len(w.Names()) == 0 && w.removedEveryMarker()

					said := w.MustUp(program).Said()
					w.RequireSettled(program)
					if finished {
						// The server is as a stack in another backend would have left it, so the files must stay, and be named.
						require.NoError(t, w.Destroy().Err())
						require.NotEmpty(t, w.files())
						for _, file := range w.files() {
							node, volume, _ := strings.Cut(file, " ")
							require.Contains(t, said, volume+" on "+node)
						}
						require.Contains(t, said, "a killed run may have left it")
						return
					}
					afterUp(w)
					require.NoError(t, w.Destroy().Err())
					require.Empty(t, w.files())
				})
			})
		}
	}
}
