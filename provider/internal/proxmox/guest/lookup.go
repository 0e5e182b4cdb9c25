package guest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Query selects guests. What is empty selects all.
type Query struct {
	Name, Node, Pool     string
	Tags                 []string
	Template, Unfinished *bool
}

func (q Query) selects(g cluster.ListedGuest, tagCase bool) bool {
	tags := api.SplitList(cluster.CanonicalTags(strings.Join(g.Tags, ";"), tagCase))
	lacks := func(tag string) bool { return !slices.Contains(tags, tag) }
	switch {
	case q.Name != "" && !strings.EqualFold(q.Name, g.Name),
		q.Node != "" && q.Node != g.Node,
		q.Pool != "" && q.Pool != g.Pool,
		q.Template != nil && *q.Template != g.Template:
		return false
	}
	return !slices.ContainsFunc(api.SplitList(cluster.CanonicalTags(strings.Join(q.Tags, ";"), tagCase)), lacks)
}

// Match is a guest that a query found. One on a node that does not answer has the status "unknown".
type Match struct {
	cluster.ListedGuest
	Unfinished bool
}

const statusUnknown = "unknown"

// listCurrent lists every guest that we may see, with its name and status from its own node, since the cluster's listing lags.
func (m *Manager) listCurrent(ctx context.Context) (*cluster.Inventory, []cluster.ListedGuest, error) {
	now := time.Now()
	inv, err := m.cluster.InventorySince(ctx, now)
	if err != nil {
		return nil, nil, err
	}
	current, err := m.guests.List(ctx, now)
	if err != nil {
		return nil, nil, err
	}
	all := map[int]cluster.ListedGuest{}
	for vmid, entry := range inv.Guests {
		entry.Status = statusUnknown
		if entry.Container == m.guests.Kind.IsContainer {
			all[vmid] = entry
		}
	}
	for _, entry := range current {
		entry.Pool = inv.Guests[entry.VMID].Pool
		all[entry.VMID] = entry
	}
	return inv, slices.SortedFunc(maps.Values(all), func(a, b cluster.ListedGuest) int { return a.VMID - b.VMID }), nil
}

// Find lists the guests that a query selects, by VMID.
func (m *Manager) Find(ctx context.Context, q Query) ([]Match, error) {
	// A guest that is being made has only a lock, so its marker shows only afterwards.
	if q.Unfinished != nil {
		if err := m.awaitAllocations(ctx, func(api.UPID) bool { return true }); err != nil {
			return nil, err
		}
	}
	inv, guests, err := m.listCurrent(ctx)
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
		lifecycle.Warnf(ctx, "no answer from %s about its %ss, so their names and states may be missing or out of date", strings.Join(silent, ", "), m.noun())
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
			guest, err := m.guests.Locate(ctx, match.Node, match.VMID)
			if errors.Is(err, cluster.ErrGone) {
				matches[i] = Match{}
				return nil
			} else if err == nil {
				matches[i].Unfinished = guest.Unfinished()
			}
			return err
		})
	}
	return group.Wait()
}

// VMIDOf returns the VMID of the one guest with a name.
func (m *Manager) VMIDOf(ctx context.Context, name string) (int, error) {
	matches, err := m.Find(ctx, Query{Name: name})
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
		return 0, fmt.Errorf("several %ss are named %q: %s. Give the vmId, or use %s", m.noun(), name, strings.Join(names, ", "), m.guests.Kind.ListFunction)
	}
	guests, err := m.guests.List(ctx, time.Time{})
	for _, entry := range guests {
		names = collections.With(names, entry.Name)
	}
	return 0, errors.Join(err, fmt.Errorf("no %s that we may see on an online node is named %q. %s", m.noun(), name, input.Choices(name, names)))
}

// ErrNoGuest is the problem of a vmId input that names no guest.
func ErrNoGuest(vmid int) error {
	reason := fmt.Sprintf("there is no VM %d, and no such container. Use the vmId output of a Vm or a Container; if that was deleted, run `pulumi up --refresh`", vmid)
	return input.Problems{{Path: "vmId", Reason: reason}}
}

// importID also matches "pve1/120" and "pve1/qemu/120", the spellings of the bpg and Telmate providers.
var importID = regexp.MustCompile(`(?i)^(?:[a-z0-9.-]+/)?(?:qemu/|lxc/)?(\d{3,9})$`)

// ParseImportID reads "120", "pve1/120", "pve1/qemu/120" or "pve1/lxc/120". The node is no part of a guest's identity, so it is not used.
func ParseImportID(kind cluster.Kind, id string) (vmid int, err error) {
	m := importID.FindStringSubmatch(input.Trim(id))
	if m != nil {
		vmid, _ = strconv.Atoi(m[1])
	}
	if vmid < cluster.MinVMID {
		return 0, fmt.Errorf("%q does not name a %s. Write its VMID, such as 120, pve1/120 or pve1/%s/120", id, kind.Noun, kind.Route)
	}
	return vmid, nil
}

// errNoOrigin is a template that is not there, though in a preview this run may still make it.
var errNoOrigin = errors.New("there is no")

// Origin finds the guest to clone for a guest on a node.
func (m *Manager) Origin(ctx context.Context, clone Clone, node string) (guest *cluster.Guest, err error) {
	for _, since := range []time.Time{m.lastTemplateChange(), time.Now()} {
		var guests []cluster.ListedGuest
		guests, err = m.guests.List(ctx, since)
		if err != nil {
			return nil, err
		}
		var entry cluster.ListedGuest
		entry, err = m.pickOrigin(guests, clone, node)
		if errors.Is(err, errNoOrigin) {
			continue
		} else if err != nil {
			return nil, err
		}
		guest, err = m.origins.Since(ctx, fmt.Sprint(entry.VMID), since, func(ctx context.Context) (*cluster.Guest, error) {
			return m.guests.Locate(ctx, entry.Node, entry.VMID)
		})
		if !errors.Is(err, cluster.ErrGone) {
			break
		}
	}
	return guest, err
}

// pickOrigin prefers a template to a guest, and one on the node to one elsewhere.
func (m *Manager) pickOrigin(guests []cluster.ListedGuest, clone Clone, node string) (cluster.ListedGuest, error) {
	path, asked := "clone.name", clone.Name
	if clone.VMID != 0 {
		path, asked = "clone.vmId", fmt.Sprint(clone.VMID)
	}
	var matches []cluster.ListedGuest
	var templates []string
	for _, entry := range guests {
		if entry.VMID == clone.VMID || (clone.VMID == 0 && strings.EqualFold(entry.Name, clone.Name)) {
			matches = append(matches, entry)
		}
		if entry.Template && clone.VMID == 0 {
			templates = append(templates, entry.Name)
		} else if entry.Template {
			templates = append(templates, fmt.Sprint(entry.VMID))
		}
	}
	for _, better := range []func(cluster.ListedGuest) bool{
		func(g cluster.ListedGuest) bool { return g.Template },
		func(g cluster.ListedGuest) bool { return g.Name == clone.Name },
		func(g cluster.ListedGuest) bool { return g.Node == node },
	} {
		if slices.ContainsFunc(matches, better) {
			matches = slices.DeleteFunc(matches, func(g cluster.ListedGuest) bool { return !better(g) })
		}
	}
	switch len(matches) {
	case 1:
		return matches[0], nil
	case 0:
		remedy := input.Choices(asked, templates)
		if len(templates) == 0 {
			remedy = "We cannot see any template. " + m.cluster.API.GrantRemedy("VM.Audit and VM.Clone", "the template")
		}
		return cluster.ListedGuest{}, fmt.Errorf("%w %s or template %q on any online node. %s", errNoOrigin, m.noun(), asked, remedy)
	}
	var ids []string
	for _, entry := range matches {
		ids = append(ids, fmt.Sprintf("%d on %s", entry.VMID, entry.Node))
	}
	return cluster.ListedGuest{}, input.Problems{{Path: path, Reason: fmt.Sprintf(
		"several are named %q: %s. Choose one with clone.vmId", asked, strings.Join(ids, ", "))}}
}

// OriginOrMissing returns the guest to clone, or nil if that cannot be read yet. Unless this run may still make it, it counts as missing.
func (j *Job) OriginOrMissing(ctx context.Context) (*cluster.Guest, error) {
	clone, previewed := *j.Spec.Clone, &j.cluster.Program.Previewed
	if !j.Spec.Unknown.Touches("clone") && !previewed.VMIDs.Has(clone.VMID) {
		source, err := j.manager.Origin(ctx, clone, j.Target)
		if !errors.Is(err, errNoOrigin) {
			return source, err
		}
		if !previewed.Names.Has(strings.ToLower(clone.Name)) {
			j.Missing.Check("clone", err)
		}
	}
	j.originMissing = true
	return nil, nil
}
