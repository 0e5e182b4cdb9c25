package pulumitest

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	ps "github.com/mitchellh/go-ps"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/internal/sandbox"
)

// patience bounds each wait, so that a hang fails one test with its output. It is no measure of speed.
const patience = 15 * time.Minute

// Result is a command that has ended.
type Result struct {
	// Output holds standard output and standard error together.
	Output string
	Stdout string
	Err    error

	t       testing.TB
	command string
}

// Must fails the test unless the command succeeded.
func (r Result) Must() Result {
	r.t.Helper()
	require.NoError(r.t, r.Err, "%s\n%s", r.command, r.Output)
	return r
}

// MustFail fails the test unless the command failed and said each of the texts.
func (r Result) MustFail(texts ...string) Result {
	r.t.Helper()
	require.Error(r.t, r.Err, "%s\n%s", r.command, r.Output)
	return r.Says(texts...)
}

// Says fails the test unless the output holds each of the texts, however it wrapped them.
func (r Result) Says(texts ...string) Result {
	r.t.Helper()
	oneLine := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for _, text := range texts {
		require.True(r.t, strings.Contains(oneLine(r.Output), oneLine(text)), "%s did not say %q:\n%s", r.command, text, r.Output)
	}
	return r
}

// Run runs a pulumi command, and fails the test if that fails.
func (s *Stack) Run(args ...string) Result {
	s.t.Helper()
	return s.Try(args...).Must()
}

// Try runs a pulumi command.
func (s *Stack) Try(args ...string) Result {
	s.t.Helper()
	return s.Start(args...).Wait()
}

// Start starts a pulumi command, such as "up", "--yes", "--skip-preview", in the background.
func (s *Stack) Start(args ...string) *Process {
	s.t.Helper()
	if !s.initialized {
		s.initialized = true
		s.Run("stack", "init", s.Name)
	}
	if s.client != "" && (args[0] == "up" || args[0] == "preview") {
		args = append(slices.Clip(args), "--client", s.client)
	}
	return s.StartProgram(s.Tool("pulumi"), append([]string{"--non-interactive", "--color=never"}, args...)...)
}

// Exec runs any program in the stack's directory and environment, and fails the test if that fails.
func (s *Stack) Exec(program string, args ...string) Result {
	s.t.Helper()
	return s.StartProgram(program, args...).Wait().Must()
}

// Unlock removes the lock that a killed command left on the stack, as its user would.
func (s *Stack) Unlock() {
	s.t.Helper()
	s.Run("cancel", "--yes")
}

// Process is a running command. It is killed when its test ends.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	output, stdout lockedBuffer
	done           chan struct{}
	err            error
}

// StartProgram starts any program in the stack's directory and environment.
func (s *Stack) StartProgram(program string, args ...string) *Process {
	s.t.Helper()
	p := &Process{t: s.t, cmd: exec.Command(program, args...), done: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env = s.Dir, sandbox.List(s.Env)
	p.cmd.Stdout, p.cmd.Stderr = io.MultiWriter(&p.stdout, &p.output), &p.output
	// As under a shell, the command leads a process group.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.cmd.WaitDelay = 10 * time.Second
	require.NoError(s.t, p.cmd.Start())
	go func() {
		p.err = p.cmd.Wait()
		close(p.done)
	}()
	s.t.Cleanup(func() { p.Kill() })
	return p
}

// Wait returns once the command has ended.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		require.FailNow(p.t, "the command hangs", "%s\n%s", p.cmd, p.Output())
	}
	return Result{Output: p.Output(), Stdout: p.stdout.String(), Err: p.err, t: p.t, command: p.cmd.String()}
}

// Output returns what the command has printed so far.
func (p *Process) Output() string { return p.output.String() }

// Until returns once condition holds. It fails the test if the command ends first.
func (p *Process) Until(condition func() bool) {
	p.t.Helper()
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		over := p.ended() || time.Since(start) > patience
		if condition() {
			return
		}
		require.False(p.t, over, "what the test waited for did not happen: %s\n%s", p.cmd, p.Output())
	}
}

// UntilSays returns once the command has printed text.
func (p *Process) UntilSays(text string) {
	p.t.Helper()
	p.Until(func() bool { return strings.Contains(p.Output(), text) })
}

// Interrupt is Ctrl-C: it sends SIGINT to the command's process group, and waits for the command.
func (p *Process) Interrupt() Result {
	p.t.Helper()
	require.False(p.t, p.ended(), "the command ended before its interruption: %s\n%s", p.cmd, p.Output())
	require.NoError(p.t, syscall.Kill(-p.cmd.Process.Pid, syscall.SIGINT))
	return p.Wait()
}

// Kill sends SIGKILL to the command and to all that it started, such as the plugin.
// The stack stays locked: see [Stack.Unlock].
func (p *Process) Kill() Result {
	p.t.Helper()
	if !p.ended() {
		// All are frozen first, so that none reacts to the death of another. Any may have ended meanwhile.
		_ = p.cmd.Process.Signal(syscall.SIGSTOP)
		family := p.Descendants()
		for _, signal := range []os.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
			for _, member := range family {
				_ = member.Signal(signal)
			}
		}
		_ = p.cmd.Process.Kill()
	}
	return p.Wait()
}

// Descendants returns the running processes that the command started, directly or not.
func (p *Process) Descendants() (found []*os.Process) {
	p.t.Helper()
	all, err := ps.Processes()
	require.NoError(p.t, err)
	for parents := []int{p.cmd.Process.Pid}; len(parents) > 0; parents = parents[1:] {
		for _, child := range all {
			if child.PPid() == parents[0] {
				process, err := os.FindProcess(child.Pid())
				require.NoError(p.t, err)
				found, parents = append(found, process), append(parents, child.Pid())
			}
		}
	}
	return found
}

func (p *Process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
