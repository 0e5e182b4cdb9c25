//go:build unix

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/pulumivirt/pulumi-virt/internal/sandbox"
)

const (
	// interruptGrace is how long a capped command gets to stop its plugins.
	interruptGrace = 5 * time.Second
	quotedOutput   = 1200
	sampleEvery    = 50 * time.Millisecond
	// clockTick is the unit of times in /proc.
	clockTick = 10 * time.Millisecond
)

// tool is a command-line program with its surroundings.
type tool struct {
	path, dir string
	env       map[string]string
}

// run returns the CPU time of the program and of the children that it waited for.
func (t tool) run(ctx context.Context, args ...string) (time.Duration, error) {
	cmd := exec.CommandContext(ctx, t.path, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = t.dir, sandbox.List(t.env), &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, interruptGrace
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		return 0, err
	}
	if ctx.Err() != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // A plugin may have ignored the interrupt.
	}
	if err != nil {
		err = fmt.Errorf("%w:\n%s", err, strings.TrimSpace(string(output[max(0, len(output)-quotedOutput):])))
	}
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), err
}

// watchProcesses samples the processes whose ids a file lists, until stop is called. They are
// not our children, so nothing can be learnt of them once they have ended. It needs Linux's /proc.
func watchProcesses(list string) (stop func() cost) {
	stopped, total := make(chan struct{}), make(chan cost)
	go func() {
		latest := map[string]cost{}
		ticker := time.NewTicker(sampleEvery)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				pids, _ := os.ReadFile(list) // Without it there is nothing to report.
				for _, pid := range strings.Fields(string(pids)) {
					if used, alive := sample(pid); alive {
						latest[pid] = used
					}
				}
			case <-stopped:
				var sum cost
				for _, used := range latest {
					sum.providerCPU += used.providerCPU
					sum.providerPeakKiB = max(sum.providerPeakKiB, used.providerPeakKiB)
				}
				total <- sum
				return
			}
		}
	}()
	return func() cost {
		close(stopped)
		return <-total
	}
}

var (
	// The user and system times are the twelfth and thirteenth fields after the name.
	cpuTicks = regexp.MustCompile(`\) (?:\S+ ){11}(\d+) (\d+) `)
	peakKiB  = regexp.MustCompile(`VmHWM:\s*(\d+)`)
)

func sample(pid string) (used cost, alive bool) {
	read := func(file string, pattern *regexp.Regexp) (sum int, found bool) {
		text, _ := os.ReadFile("/proc/" + pid + "/" + file) // A process that has ended matches nothing.
		match := pattern.FindStringSubmatch(string(text))
		for i := 1; i < len(match); i++ {
			n, _ := strconv.Atoi(match[i])
			sum += n
		}
		return sum, match != nil
	}
	ticks, hasTimes := read("stat", cpuTicks)
	peak, hasMemory := read("status", peakKiB)
	return cost{providerCPU: time.Duration(ticks) * clockTick, providerPeakKiB: peak}, hasTimes && hasMemory
}
