//go:build unix

package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// inVirtualTime runs a test on a cluster, with the provider in process.
func inVirtualTime(t *testing.T, options sim.Options, test func(*testing.T, *sim.Cluster, stack)) {
	synctest.Test(t, func(t *testing.T) {
		cluster, err := sim.New(options)
		require.NoError(t, err)
		defer cluster.Close()
		test(t, cluster, inProcess(httpclient.Host{Transport: cluster.Transport()},
			map[string]string{"PROXMOX_VE_ENDPOINT": "cluster.test", "PROXMOX_VE_API_TOKEN": cluster.Token()}))
	})
}

// runRight runs a row, and requires the right outcome of every command, with no failed task unless the row has a fault.
func runRight(t *testing.T, r row) []result {
	h := &heat{row: r, speed: 1}
	inVirtualTime(t, r.options, func(t *testing.T, cluster *sim.Cluster, s stack) {
		require.NoError(t, h.runCommands(t.Context(), cluster, s))
		for _, task := range cluster.Tasks() {
			assert.False(t, task.Failed() && r.options.Faults == nil, "%s: %s", task.UPID, task.ExitStatus)
		}
	})
	require.NotEmpty(t, h.results)
	for _, got := range h.results {
		require.Equal(t, "right", got.outcome(), "%s: %v", got.label, got.err)
	}
	return h.results
}

func TestEveryRaceEndsRight(t *testing.T) {
	for _, r := range rows() {
		if !r.oursOnly {
			t.Run(r.name, func(t *testing.T) { runRight(t, r) })
		}
	}
}

func TestOnlyAChangedOptionRestartsAMovedVM(t *testing.T) {
	results := runRight(t, moveRow())
	assert.Zero(t, results[0].restarts)
	assert.Equal(t, 1, results[1].restarts)
}

func TestALargeImageTakesLongerButKeepsTheVMDownNoLonger(t *testing.T) {
	results := runRight(t, imageRow())
	small, large := results[0], results[1]
	assert.Equal(t, []int{1, 1}, []int{small.restarts, large.restarts})
	assert.Greater(t, large.span, small.span+copyTime(largeImageGiB)/2)
	assert.Positive(t, small.downtime)
	assert.InDelta(t, small.downtime, large.downtime, float64(time.Second/4))
}

func TestAReplacedVMIsDownFromItsStopToTheStartOfTheNext(t *testing.T) {
	inVirtualTime(t, sim.Options{}, func(t *testing.T, cluster *sim.Cluster, _ stack) {
		call := func(method string, vmid int, below string, params map[string]string) {
			_, err := cluster.Do(method, fmt.Sprintf("/nodes/%s/qemu/%d%s", node, vmid, below), params)
			require.NoError(t, err)
		}
		create := func() {
			call(http.MethodPost, templateID, "/clone", map[string]string{"newid": fmt.Sprint(firstVMID), "full": "1"})
			call(http.MethodPost, firstVMID, "/status/start", nil)
		}
		create()
		for _, pause := range []time.Duration{time.Minute, time.Second} {
			var down time.Duration
			replace := func(context.Context, command) (cost, error) {
				call(http.MethodPost, firstVMID, "/status/stop", nil)
				stopped := time.Now()
				call(http.MethodDelete, firstVMID, "", nil)
				time.Sleep(pause)
				create()
				down = time.Since(stopped)
				return cost{}, nil
			}
			got := (&heat{row: imageRow()}).measure(t.Context(), cluster, replace, command{}, sim.Inventory{})
			assert.Equal(t, down, got.downtime)
			assert.Equal(t, 1, got.restarts)
		}
	})
}

func TestFiftyVMsKeepToTheirRequests(t *testing.T) {
	results := runRight(t, scaleRow(50))
	assert.LessOrEqual(t, float64(results[0].requests)/50, 30.0, "up")
	assert.LessOrEqual(t, float64(results[1].requests)/50, 3.5, "refresh")
}

func TestManyClonesNeverTimeOutOnASlowStorageLock(t *testing.T) {
	r := cloneRow(30)
	r.options.Spec = &sim.Spec{Timings: sim.Timings{Allocate: 1100 * time.Millisecond, Free: 1100 * time.Millisecond}}
	runRight(t, r)
}

// The limits are sums of the simulator's timings, so they must be what its tasks take in simulated time.
func TestLimitsAreWhatAPerfectClientAttains(t *testing.T) {
	for _, vms := range []int{1, 20} {
		inVirtualTime(t, sim.Options{}, func(t *testing.T, cluster *sim.Cluster, _ stack) {
			call := func(method string, vmid int, below string, params map[string]string) {
				time.Sleep(sim.DefaultTimings().Request) // Do leaves it out.
				_, err := cluster.Do(method, fmt.Sprintf("/nodes/%s/qemu/%d%s", node, vmid, below), params)
				assert.NoError(t, err)
			}
			attains := func(limit time.Duration, vms int, work func(vmid int)) {
				start := time.Now()
				var group sync.WaitGroup
				for i := range vms {
					group.Go(func() { work(firstVMID + i) })
				}
				group.Wait()
				assert.InDelta(t, limit, time.Since(start), float64(time.Millisecond), "%d VMs", vms)
			}
			attains(createLimit(vms), vms, func(vmid int) {
				call(http.MethodPost, templateID, "/clone", map[string]string{"newid": fmt.Sprint(vmid), "full": "1"})
				call(http.MethodPut, vmid, "/config", map[string]string{"cores": "4"})
				call(http.MethodPut, vmid, "/resize", map[string]string{"disk": "scsi0", "size": fmt.Sprintf("%dG", dataGiB)})
				call(http.MethodPost, vmid, "/status/start", nil)
			})
			attains(moveLimit(), 1, func(vmid int) {
				call(http.MethodPost, vmid, "/move_disk", map[string]string{"disk": "scsi0", "storage": "nas1", "delete": "1"})
			})
			call(http.MethodPost, firstVMID, "/move_disk", map[string]string{"disk": "scsi0", "storage": "cephpool", "delete": "1"})
			attains(destroyLimit(vms), vms, func(vmid int) {
				call(http.MethodPost, vmid, "/status/stop", nil)
				call(http.MethodDelete, vmid, "", nil)
			})

			onContainers := func(method, below string, params map[string]string) {
				time.Sleep(sim.DefaultTimings().Request)
				_, err := cluster.Do(method, fmt.Sprintf("/nodes/%s/lxc%s", node, below), params)
				assert.NoError(t, err)
			}
			attains(containerCreateLimit(vms), vms, func(vmid int) {
				onContainers(http.MethodPost, "", map[string]string{"vmid": fmt.Sprint(vmid), "ostemplate": archive, "rootfs": "cephpool:8", "features": "nesting=1", "unprivileged": "1"})
				onContainers(http.MethodPost, fmt.Sprintf("/%d/status/start", vmid), nil)
			})
			attains(containerDestroyLimit(vms), vms, func(vmid int) {
				onContainers(http.MethodPost, fmt.Sprintf("/%d/status/stop", vmid), nil)
				onContainers(http.MethodDelete, fmt.Sprint("/", vmid), nil)
			})
		})
	}
}

func TestJudgeSeesWorkThatWasNotDone(t *testing.T) {
	inVirtualTime(t, sim.Options{}, func(t *testing.T, cluster *sim.Cluster, s stack) {
		found, made := cluster.Inventory(), command{verb: up, fleet: withData("nas1", "raw", true)}
		assert.ErrorContains(t, judge(cluster, made, found, nil), "VM 100 is missing")
		_, err := s(t.Context(), made)
		require.NoError(t, err)

		assert.ErrorContains(t, judge(cluster, command{verb: up, fleet: withData("nas1", "raw", false)}, found, nil), "has scsi1 as")
		assert.ErrorContains(t, judge(cluster, command{verb: destroy}, found, nil), "left behind: VMs 1, volumes 3")
		before := cluster.VMs()
		require.NoError(t, cluster.Write(firstVMID, "scsi1", "other data"))
		assert.ErrorContains(t, judge(cluster, made, found, before), "lost the data")
		require.NoError(t, cluster.Write(firstVMID, "scsi0", "another system"))
		assert.ErrorContains(t, judge(cluster, made, found, nil), "does not have the system of template 9000")
	})
}

func TestARowRunsThroughPulumi(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	bin := filepath.Join("..", "..", "..", "bin")
	for _, name := range []string{"pulumi", "pulumi-language-yaml", "pulumi-resource-virt"} {
		if _, err := os.Stat(filepath.Join(bin, name)); err != nil {
			t.Skipf("bin/%s is missing: `make build tools` builds it", name)
		}
	}
	var out strings.Builder
	require.NoError(t, run(t.Context(), []string{"-bin", bin, "-rows", " Clone-1, ", "-speed", "50"}, &out))
	assert.Regexp(t, `clone-1 +up +alone .* right`, out.String())
	assert.Regexp(t, `clone-1 +destroy +pulumi .* right`, out.String())
}

func TestBadArgumentsAreRefusedWithARemedy(t *testing.T) {
	for args, remedy := range map[string]string{
		"-rows clone-2":   "Choose among clone-1, clone-20",
		"-contenders bpg": "Choose among alone, pulumi",
		"-bpg .":          "-tofu",
		"-speed 0":        "above 0",
		"clone-1":         "-rows",
	} {
		assert.ErrorContains(t, run(t.Context(), strings.Fields("-bin . "+args), nil), remedy, args)
	}
}
