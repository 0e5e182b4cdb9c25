// Command virt-sim serves a simulated Proxmox VE cluster or OpenNebula cloud.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/pulumivirt/pulumi-virt/internal/version"
	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
)

// settings are the flags that every platform takes.
type settings struct {
	listen, version, clusterFile string
	speed                        float64
	faults                       []string
}

// platform is one simulator.
type platform struct {
	versions string
	faults   []string
	// start begins to serve, and returns the provider's environment and the way to stop.
	start func(settings) (env map[string]string, stop func(), err error)
}

var platforms = map[string]platform{
	"proxmox":    proxmox,
	"opennebula": openNebula,
}

const usage = `virt-sim simulates a cluster, for rehearsing and testing pulumi-virt programs.

Usage:
  virt-sim %s [flags]
  virt-sim capture > cluster.yaml
  virt-sim --help | --version

It prints the provider's environment as export lines, then "# ready", and serves
until it is interrupted. Each start is a new cluster. It never contacts another host.

capture reads the real Proxmox cluster that the PROXMOX_VE_* variables name, and prints
a file of it for --cluster. It writes nothing, and a token with PVEAuditor is enough.

Flags:
  --listen ADDRESS   where to listen (default 127.0.0.1:0, a free port)
  --version RELEASE  the release to simulate
  --speed N          divide every simulated duration by N (default 10)
  --fault NAME       switch a fault on; may be repeated
  --cluster FILE     a YAML description of the cluster, in place of the default one
`

var helpFlags = []string{"--help", "-help", "-h", "help"}

// usageError is a mistake on the command line.
type usageError struct{ error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if _, misused := errors.AsType[usageError](err); misused {
		fmt.Fprintf(os.Stderr, "virt-sim: %v\nRun 'virt-sim --help' for usage.\n", err)
		os.Exit(2)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "virt-sim:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	names := slices.Sorted(maps.Keys(platforms))
	switch {
	case len(args) == 0:
		return usageError{fmt.Errorf("name a platform: %s", strings.Join(names, " or "))}
	case slices.Contains(helpFlags, args[0]):
		return help(out, names)
	case len(args) == 1 && (args[0] == "--version" || args[0] == "version"):
		_, err := fmt.Fprintln(out, "virt-sim", version.Version)
		return err
	case strings.EqualFold(args[0], "capture") && len(args) == 1:
		return printCapture(ctx, httpclient.Host{}, out)
	case strings.EqualFold(args[0], "capture") && slices.Contains(helpFlags, args[1]):
		return help(out, names)
	case strings.EqualFold(args[0], "capture"):
		return usageError{errors.New("capture takes no arguments. Name the cluster with PROXMOX_VE_ENDPOINT and PROXMOX_VE_API_TOKEN")}
	}
	chosen, known := platforms[strings.ToLower(args[0])]
	if !known {
		return usageError{fmt.Errorf("unknown platform %q: the first argument is %s", args[0], strings.Join(names, " or "))}
	}
	s, err := parseFlags(args[1:])
	if errors.Is(err, flag.ErrHelp) {
		return help(out, names)
	} else if err != nil {
		return usageError{err}
	}
	env, stop, err := chosen.start(s)
	if err != nil {
		return err
	}
	defer stop()
	var text string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		text += fmt.Sprintf("export %s='%s'\n", name, strings.ReplaceAll(env[name], "'", `'\''`))
	}
	if _, err := fmt.Fprintln(out, text+"# ready"); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

func help(out io.Writer, names []string) error {
	text := fmt.Sprintf(usage, strings.Join(names, "|"))
	for _, name := range names {
		text += fmt.Sprintf("\n%s\n  releases: %s\n  faults:   %s\n", name, platforms[name].versions, strings.Join(platforms[name].faults, ", "))
	}
	_, err := io.WriteString(out, text)
	return err
}

func parseFlags(args []string) (s settings, err error) {
	flags := flag.NewFlagSet("virt-sim", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&s.listen, "listen", "127.0.0.1:0", "")
	flags.StringVar(&s.version, "version", "", "")
	flags.StringVar(&s.clusterFile, "cluster", "", "")
	flags.Float64Var(&s.speed, "speed", 10, "")
	flags.Func("fault", "", func(name string) error {
		s.faults = append(s.faults, strings.ToLower(strings.TrimSpace(name)))
		return nil
	})
	switch err := flags.Parse(args); {
	case err != nil:
		return s, err
	case flags.NArg() > 0:
		return s, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case s.speed <= 0 || math.IsNaN(s.speed) || math.IsInf(s.speed, 0):
		return s, fmt.Errorf("--speed must be a number above 0, not %v", s.speed)
	}
	return s, nil
}

// readCluster parses the file given with --cluster. Without one it returns nil, for the default.
func readCluster[Spec any](s settings, parse func([]byte) (*Spec, error)) (*Spec, error) {
	if s.clusterFile == "" {
		return nil, nil
	}
	data, err := os.ReadFile(s.clusterFile)
	if err != nil {
		return nil, fmt.Errorf("reading the cluster file: %w", err)
	}
	spec, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.clusterFile, err)
	}
	return spec, nil
}
