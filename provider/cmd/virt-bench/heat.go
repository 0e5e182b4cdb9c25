//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// bootTime outlasts a simulated guest's boot and its DHCP lease.
const bootTime = 9 * time.Second

// contender is a provider, and the program that drives it.
type contender struct {
	name string
	peer bool
	// prepare sets up an empty stack in dir.
	prepare func(ctx context.Context, dir string, endpoint sim.Endpoint) (stack, error)
}

func (c contender) String() string { return c.name }

// stack runs a command, and returns what it cost as far as that is known.
type stack func(context.Context, command) (cost, error)

// cost is what the processes of a command used.
type cost struct {
	providerCPU, engineCPU time.Duration
	providerPeakKiB        int
}

// result is one measured command.
type result struct {
	command
	cost
	// whole is the command's time, and span that from its first request to its last reply.
	whole, span time.Duration
	requests    int
	downtime    time.Duration
	restarts    int
	// err is the command's failure, and wrong is how the cluster differs from what was declared.
	err, wrong error
}

// heat is one contender's run of one row.
type heat struct {
	row       row
	contender contender
	speed     float64

	results []result
	// err is set if the heat did not get as far as its measured commands.
	err error
}

func (h *heat) run(ctx context.Context) {
	h.err = ctx.Err()
	if h.err != nil {
		return
	}
	fmt.Fprintf(os.Stderr, "running %s with %s%s\n", h.row, h.contender, loadAverage())
	h.err = h.onNewCluster(ctx)
}

func (h *heat) onNewCluster(ctx context.Context) error {
	options := h.row.options
	options.Speed = h.speed
	cluster, err := sim.New(options)
	if err != nil {
		return err
	}
	defer cluster.Close()
	endpoint, err := cluster.Listen("")
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "virt-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s, err := h.contender.prepare(ctx, dir, endpoint)
	if err != nil {
		return err
	}
	return h.runCommands(ctx, cluster, s)
}

func (h *heat) runCommands(ctx context.Context, cluster *sim.Cluster, s stack) error {
	found := cluster.Inventory()
	for _, c := range h.row.commands {
		if c.booted {
			time.Sleep(h.scaled(bootTime))
		}
		c.limit = h.scaled(c.limit)
		r := h.measure(ctx, cluster, s, c, found)
		if c.label != "" {
			h.results = append(h.results, r)
		} else if err := errors.Join(r.err, r.wrong); err != nil {
			return fmt.Errorf("the first %s: %w", c.verb, err)
		}
		if r.err != nil && r.wrong != nil {
			break
		}
	}
	return nil //nolint:nilerr // A failed command is a result.
}

func (h *heat) scaled(d time.Duration) time.Duration { return time.Duration(float64(d) / h.speed) }

var errCapped = errors.New("capped")

func (h *heat) measure(ctx context.Context, cluster *sim.Cluster, s stack, c command, found sim.Inventory) result {
	ctx, cancel := context.WithTimeoutCause(ctx, h.row.patience, errCapped)
	defer cancel()
	r, before, earlier, start := result{command: c}, cluster.VMs(), len(cluster.Requests()), time.Now()
	r.cost, r.err = s(ctx, c)
	r.whole = min(time.Since(start), h.row.patience)
	if ctx.Err() != nil {
		r.err = context.Cause(ctx)
	}

	requests := cluster.Requests()[earlier:]
	r.requests = len(requests)
	for _, request := range requests {
		r.span = max(r.span, min(request.Time.Add(request.Duration).Sub(requests[0].Time), r.whole))
	}
	for _, old := range before {
		now, exists := cluster.VM(old.ID)
		switch {
		case !exists || old.Boots == 0:
		case now.Config["smbios1"] != old.Config["smbios1"]:
			r.downtime += replacementGap(cluster.Tasks(), old.ID) + now.Downtime
			r.restarts += now.Boots
		default:
			r.downtime += now.Downtime - old.Downtime
			r.restarts += now.Boots - old.Boots
		}
	}
	r.wrong = judge(cluster, c, found, before)
	return r
}

// replacementGap is the time from the stop of the last destroyed VM of a VMID to the first start of the next.
func replacementGap(tasks []sim.Task, vmid int) (gap time.Duration) {
	var stopped time.Time
	destroyed := false
	for _, task := range tasks {
		switch {
		case task.ID != strconv.Itoa(vmid) || task.Failed():
		case task.Type == "qmdestroy":
			destroyed = true
		case !destroyed && (task.Type == "qmstop" || task.Type == "qmshutdown"):
			stopped = task.End
		case destroyed && task.Type == "qmstart":
			gap, destroyed = task.End.Sub(stopped), false
		}
	}
	return gap
}

// loadAverage tells how busy the machine is, where it says so.
func loadAverage() string {
	text, err := os.ReadFile("/proc/loadavg")
	if err != nil {
		return ""
	}
	load, _, _ := strings.Cut(string(text), " ")
	return ", at a load average of " + load
}
