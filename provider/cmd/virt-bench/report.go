//go:build unix

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

const none = "-"

// report prints the results, and fails if this provider did. A peer's failure is a result.
func report(out io.Writer, heats []*heat) error {
	times, costs := table(out), table(out)
	fmt.Fprintln(times, "row\tcommand\tcontender\twhole\tfirst to last\tlimit\tratio\trequests\tdowntime\trestarts\toutcome")
	fmt.Fprintln(costs, "\nrow\tcommand\tVMs\trequests per VM\tprovider CPU\tper VM\tprovider peak\tPulumi's CPU")
	var notes []string
	var failures []error
	for _, h := range heats {
		problems := []error{h.err}
		for _, r := range h.results {
			writeTimes(times, h, r)
			if r.providerPeakKiB > 0 {
				writeCosts(costs, h, r)
			}
			problems = append(problems, r.err, r.wrong)
		}
		if err := errors.Join(problems...); err != nil && h.contender.peer {
			notes = append(notes, fmt.Sprintf("\n%s with %s: %v\n", h.row, h.contender, err))
		} else if err != nil {
			failures = append(failures, fmt.Errorf("%s with %s: %w", h.row, h.contender, err))
		}
	}
	failures = append(failures, times.Flush(), costs.Flush())
	_, err := io.WriteString(out, strings.Join(notes, ""))
	return errors.Join(slices.Concat(failures, []error{err})...)
}

func table(out io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(out, 0, 0, 2, ' ', 0) }

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }

func writeTimes(w io.Writer, h *heat, r result) {
	limit, ratio := none, none
	if r.limit > 0 {
		limit, ratio = seconds(r.limit), fmt.Sprintf("%.2f", float64(r.span)/float64(r.limit))
	}
	fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%d\t%s\t%d\t%s\n", h.row, r.label, h.contender,
		seconds(r.whole), seconds(r.span), limit, ratio, r.requests, seconds(r.downtime), r.restarts, r.outcome())
}

func writeCosts(w io.Writer, h *heat, r result) {
	vms := float64(r.fleet.size)
	fmt.Fprintf(w, "%s\t%s\t%d\t%.1f\t%s\t%.1f ms\t%d MiB\t%s\n", h.row, r.label, r.fleet.size, float64(r.requests)/vms,
		seconds(r.providerCPU), 1000*r.providerCPU.Seconds()/vms, r.providerPeakKiB>>10, seconds(r.engineCPU))
}

func (r result) outcome() string {
	var parts []string
	if errors.Is(r.err, errCapped) {
		parts = append(parts, "capped")
	} else if r.err != nil {
		parts = append(parts, "failed")
	}
	if r.wrong != nil {
		parts = append(parts, r.wrong.Error())
	}
	return cmp.Or(strings.Join(parts, "; "), "right")
}
