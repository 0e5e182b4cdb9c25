//go:build unix

// Command virt-bench times the provider on the Proxmox simulator, and races it against its peers.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// settings are the command line.
type settings struct {
	rows, contenders        string
	bin, tofu, bpg, telmate string
	speed                   float64
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "virt-bench:", err)
		os.Exit(1)
	}
}

func parse(args []string) (s settings, err error) {
	flags := flag.NewFlagSet("virt-bench", flag.ContinueOnError)
	flags.StringVar(&s.rows, "rows", "", "run only these, with commas: "+strings.Join(names(rows()), ", "))
	flags.StringVar(&s.contenders, "contenders", "", "run only these, with commas: alone, pulumi, bpg, telmate")
	flags.StringVar(&s.bin, "bin", "bin", "the directory of pulumi, pulumi-language-yaml and pulumi-resource-virt")
	flags.StringVar(&s.tofu, "tofu", "", "the path of OpenTofu, which drives the peers")
	flags.StringVar(&s.bpg, "bpg", "", "the path of bpg's provider binary")
	flags.StringVar(&s.telmate, "telmate", "", "the path of Telmate's provider binary")
	flags.Float64Var(&s.speed, "speed", 1, "divide the simulator's durations by this, for a trial run")
	if err := flags.Parse(args); err != nil {
		return s, err
	}
	switch {
	case flags.NArg() > 0:
		return s, fmt.Errorf("unexpected argument %q. Choose rows with -rows", flags.Arg(0))
	case s.speed <= 0:
		return s, errors.New("-speed must be above 0")
	case s.tofu == "" && s.bpg+s.telmate != "":
		return s, errors.New("the peers run through OpenTofu. Give its path with -tofu")
	}
	for _, path := range []*string{&s.bin, &s.tofu, &s.bpg, &s.telmate} {
		if *path == "" {
			continue
		}
		*path, err = filepath.Abs(*path)
		if err == nil {
			_, err = os.Stat(*path)
		}
		if err != nil {
			return s, err
		}
	}
	return s, nil
}

func (s settings) available() []contender {
	list := []contender{alone(), throughPulumi(s.bin)}
	if s.bpg != "" {
		list = append(list, throughTofu(s.tofu, s.bpg, bpg))
	}
	if s.telmate != "" {
		list = append(list, throughTofu(s.tofu, s.telmate, telmate))
	}
	return list
}

func run(ctx context.Context, args []string, out io.Writer) error {
	s, err := parse(args)
	if err != nil {
		return err
	}
	chosenRows, rowErr := choose(rows(), s.rows, "-rows")
	contenders, contenderErr := choose(s.available(), s.contenders, "-contenders")
	if err := errors.Join(rowErr, contenderErr); err != nil {
		return err
	}
	var heats []*heat
	for _, r := range chosenRows {
		for _, c := range contenders {
			if !c.peer || !r.oursOnly {
				heats = append(heats, &heat{row: r, contender: c, speed: s.speed})
			}
		}
	}
	runAll(ctx, heats)
	return errors.Join(report(out, heats), ctx.Err())
}

// runAll runs the heats that are about speed one at a time, and then those that mostly wait side by side.
func runAll(ctx context.Context, heats []*heat) {
	var idle []*heat
	for _, h := range heats {
		if h.row.idle {
			idle = append(idle, h)
		} else {
			h.run(ctx)
		}
	}
	var group sync.WaitGroup
	for _, h := range idle {
		group.Go(func() { h.run(ctx) })
	}
	group.Wait()
}

func names[T fmt.Stringer](all []T) (list []string) {
	for _, item := range all {
		list = append(list, item.String())
	}
	return list
}

// choose picks the items that a list with commas names. An empty list means all.
func choose[T fmt.Stringer](all []T, list, option string) (chosen []T, err error) {
	for _, name := range strings.Fields(strings.ToLower(strings.ReplaceAll(list, ",", " "))) {
		i := slices.Index(names(all), name)
		if i < 0 {
			return nil, fmt.Errorf("%s: there is no %q. Choose among %s", option, name, strings.Join(names(all), ", "))
		}
		chosen = append(chosen, all[i])
	}
	if chosen == nil {
		return all, nil
	}
	return chosen, nil
}
