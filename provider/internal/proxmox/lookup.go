package proxmox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Query selects VMs. What is empty selects all.
type Query struct {
	Name, Node, Pool     string
	Tags                 []string
	Template, Unfinished *bool
}

// Match is a VM that a query found. One on a node that does not answer has the status "unknown".
type Match struct {
	cluster.ListedGuest
	Unfinished bool
}

const statusUnknown = "unknown"

// currentVMs lists every VM that we may see, with its name and status from its own node, since the cluster's lag.
func (m *Manager) currentVMs(ctx context.Context) (*cluster.Inventory, []cluster.ListedGuest, error) {
	now := time.Now()
	inv, err := m.cluster.InventorySince(ctx, now)
	if err != nil {
		return nil, nil, err
	}
	current, err := m.cluster.VMs.List(ctx, now)
	if err != nil {
		return nil, nil, err
	}
	all := map[int]cluster.ListedGuest{}
	for vmid, entry := range inv.Guests {
		entry.Status = statusUnknown
		if !entry.Container {
			all[vmid] = entry
		}
	}
	for _, entry := range current {
		entry.Pool = inv.Guests[entry.VMID].Pool
		all[entry.VMID] = entry
	}
	return inv, slices.SortedFunc(maps.Values(all), func(a, b cluster.ListedGuest) int { return a.VMID - b.VMID }), nil
}

func (q Query) selects(g cluster.ListedGuest, tagCase bool) bool {
	tags := api.SplitList(cluster.CanonicalTags(strings.Join(g.Tags, ";"), tagCase))
	lacks := func(tag string) bool { return !slices.Contains(tags, tag) }
	return (q.Name == "" || strings.EqualFold(q.Name, g.Name)) && (q.Node == "" || q.Node == g.Node) && (q.Pool == "" || q.Pool == g.Pool) &&
		(q.Template == nil || *q.Template == g.Template) && !slices.ContainsFunc(api.SplitList(cluster.CanonicalTags(strings.Join(q.Tags, ";"), tagCase)), lacks)
}

// FindVMs lists the VMs that a query selects, by VMID.
func (m *Manager) FindVMs(ctx context.Context, q Query) ([]Match, error) {
	// A VM in the making shows nothing but its lock.
	if q.Unfinished != nil {
		if err := m.awaitAllocations(ctx, func(api.UPID) bool { return true }); err != nil {
			return nil, err
		}
	}
	inv, guests, err := m.currentVMs(ctx)
	if err != nil {
		return nil, err
	}
	if _, ok := inv.Nodes[q.Node]; q.Node != "" && !ok {
		return nil, fmt.Errorf("node: %w", inv.CheckNode(q.Node))
	}
	tagCase, err := m.cluster.KeepsTagCase(ctx)
	if err != nil {
		return nil, err
	}
	var matches []Match
	var silent []string
	for _, entry := range guests {
		if entry.Status == statusUnknown {
			silent = collections.With(silent, entry.Node)
		}
		if q.selects(entry, tagCase) {
			entry.Tags = slices.DeleteFunc(slices.Clone(entry.Tags), cluster.IsRestartTag)
			matches = append(matches, Match{ListedGuest: entry})
		}
	}
	if silent != nil {
		lifecycle.Warnf(ctx, "no answer from %s about its VMs, so their names and states may be missing or out of date", strings.Join(silent, ", "))
	}
	if err := m.readMarks(ctx, matches); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(matches, func(match Match) bool {
		return match.VMID == 0 || (q.Unfinished != nil && *q.Unfinished != match.Unfinished)
	}), nil
}

// readMarks finds the unfinished among the matches, and zeroes those that have gone since they were listed.
func (m *Manager) readMarks(ctx context.Context, matches []Match) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(cluster.ParallelReads)
	for i, match := range matches {
		if match.Status == statusUnknown {
			continue
		}
		group.Go(func() error {
			vm, err := m.cluster.VMs.Locate(ctx, match.Node, match.VMID)
			if errors.Is(err, cluster.ErrGone) {
				matches[i] = Match{}
				return nil
			} else if err == nil {
				matches[i].Unfinished = vm.Unfinished()
			}
			return err
		})
	}
	return group.Wait()
}

// VMIDOf returns the VMID of the one VM with a name.
func (m *Manager) VMIDOf(ctx context.Context, name string) (int, error) {
	matches, err := m.FindVMs(ctx, Query{Name: name})
	if err != nil {
		return 0, err
	}
	if len(matches) == 1 {
		return matches[0].VMID, nil
	}
	var names []string
	for _, match := range matches {
		names = append(names, fmt.Sprintf("%d on %s", match.VMID, match.Node))
	}
	if names != nil {
		return 0, fmt.Errorf("several VMs are named %q: %s. Give the vmId, or use getVms", name, strings.Join(names, ", "))
	}
	guests, err := m.cluster.VMs.List(ctx, time.Time{})
	for _, entry := range guests {
		names = collections.With(names, entry.Name)
	}
	return 0, errors.Join(err, fmt.Errorf("no VM that we may see on an online node is named %q. %s", name, input.Choices(name, names)))
}

// InspectVM reads any VM as it is now. Its outcome has no record.
func (q *Driver) InspectVM(ctx context.Context, vmid int) (Outcome, error) {
	inv, err := q.cluster.InventorySince(ctx, time.Now())
	if err != nil {
		return Outcome{}, err
	}
	j := q.jobOn(&Spec{}, Record{})
	j.pool = inv.Guests[vmid].Pool
	j.vm, err = q.cluster.VMs.Locate(ctx, inv.Guests[vmid].Node, vmid)
	if errors.Is(err, cluster.ErrGone) {
		return Outcome{}, errNoGuest(vmid)
	} else if err != nil {
		return Outcome{}, err
	}
	if err := q.cluster.VMs.ReadStatus(ctx, j.vm); err != nil {
		return Outcome{}, err
	}
	return j.observe(ctx)
}
