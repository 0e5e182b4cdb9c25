//go:build unix

package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/blang/semver"

	"github.com/pulumivirt/pulumi-virt/internal/sandbox"
)

// oldestPulumi knows the settings that keep a run off the network.
var oldestPulumi = semver.MustParse("3.200.0")

// pulumi is a CLI in a sandbox, with one project.
type pulumi struct {
	path, project, plugins string
	env                    map[string]string
}

// findPulumi returns the CLI on PATH if that can run the demo, and else builds the pinned one.
func findPulumi(ctx context.Context, dir string) (*pulumi, error) {
	bin, err := filepath.Abs("bin")
	if err != nil {
		return nil, err
	}
	if path, err := exec.LookPath("pulumi"); err == nil {
		cli, err := tryPulumi(ctx, path, bin, filepath.Join(dir, "found"))
		if err == nil || ctx.Err() != nil {
			return cli, err
		}
		fmt.Printf("%s cannot run the demo, so the pinned Pulumi will: %v\n", path, err)
	}
	build := command(ctx, "make", "--silent", "bin/pulumi", "bin/pulumi-language-yaml")
	build.Stdout, build.Stderr = os.Stdout, os.Stderr
	if err := build.Run(); err != nil {
		return nil, fmt.Errorf("building Pulumi: %w", err)
	}
	return tryPulumi(ctx, filepath.Join(bin, "pulumi"), bin, filepath.Join(dir, "pinned"))
}

// tryPulumi proves that a CLI runs a YAML program with our plugin.
func tryPulumi(ctx context.Context, path, plugins, dir string) (*pulumi, error) {
	env, err := sandbox.Env(dir)
	if err != nil {
		return nil, err
	}
	// The YAML host may be anywhere on PATH. The project names our plugin, which beats one there.
	delete(env, "PULUMI_IGNORE_AMBIENT_PLUGINS")
	env["PATH"] = filepath.Dir(path) + string(os.PathListSeparator) + env["PATH"]
	env["TMPDIR"] = dir
	cli := &pulumi{path: path, project: dir, plugins: plugins, env: env}

	said, err := cli.quietly(ctx, "version")
	if err != nil {
		return nil, err
	}
	version, err := semver.ParseTolerant(strings.TrimSpace(said))
	if err != nil || version.LT(oldestPulumi) {
		return nil, fmt.Errorf("its version is %q, and the demo needs %s or later", strings.TrimSpace(said), oldestPulumi)
	}
	if err := cli.newStack(ctx, "probe", `resources: {virt: {type: "pulumi:providers:virt"}}`); err != nil {
		return nil, err
	}
	if _, err := cli.quietly(ctx, "preview"); err != nil {
		return nil, err
	}
	fmt.Printf("Using Pulumi %s (%s), with a home and a state of its own.\n", version, path)
	return cli, nil
}

func (p *pulumi) write(program string) error {
	header := fmt.Sprintf("name: demo\nruntime: yaml\nplugins: {providers: [{name: virt, path: %q}]}\n", p.plugins)
	return os.WriteFile(filepath.Join(p.project, "Pulumi.yaml"), []byte(header+program), 0o600)
}

func (p *pulumi) newStack(ctx context.Context, name, program string) error {
	if err := p.write(program); err != nil {
		return err
	}
	_, err := p.quietly(ctx, "stack", "init", name)
	return err
}

// quietly returns a command's standard output. Its error holds all that it printed.
func (p *pulumi) quietly(ctx context.Context, args ...string) (string, error) {
	var stdout, stderr strings.Builder
	if err := p.run(ctx, &stdout, &stderr, args); err != nil {
		return "", fmt.Errorf("%w\n%s%s", err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

func (p *pulumi) run(ctx context.Context, stdout, stderr io.Writer, args []string) error {
	cmd := command(ctx, p.path, append([]string{"--non-interactive", "--color=never"}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.project, sandbox.List(p.env), stdout, stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("pulumi %s: %w", strings.Join(args, " "), err)
	}
	return nil
}

// command makes a child that gets exactly one SIGINT when ctx ends. In our process group it would
// get the terminal's as well, and at a second one Pulumi exits without waiting for its plugins.
func command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
	cmd.WaitDelay = 15 * time.Second
	return cmd
}

// show prints a command, and then its output as that comes.
func (p *pulumi) show(ctx context.Context, args ...string) error {
	fmt.Printf("\n$ pulumi %s\n", strings.Join(args, " "))
	out := &screen{}
	return p.run(ctx, out, out, args)
}

// noise matches what Pulumi prints without a terminal in place of animating its table:
// a heartbeat, the stack's own row, rows with nothing to report, and blank lines.
var noise = regexp.MustCompile(`^(@ .*|.*pulumi:pulumi:Stack demo.*|.{4}virt:\S+ \w+( refresh| \w+ing( \(\w+\))?)?|` +
	`.* update \[diff.*;.*|The resources in the stack have.*|If you want to remove.*|)$`)

// diffNote is repeated on each row of an update.
var diffNote = regexp.MustCompile(`\) \[diff: [^]]*];?`)

// screen prints Pulumi's output, indented and without the noise.
type screen struct{ partial string }

func (s *screen) Write(data []byte) (int, error) {
	lines := strings.Split(s.partial+string(data), "\n")
	s.partial = lines[len(lines)-1]
	for _, line := range lines[:len(lines)-1] {
		line = strings.TrimRight(diffNote.ReplaceAllString(line, ")"), " ")
		if !noise.MatchString(line) {
			fmt.Println("  " + line)
		}
	}
	return len(data), nil
}
