package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// List lists the VMs of every node that answers. Unlike the cluster's listing, it has their names as they are now.
func (gs *Guests) List(ctx context.Context, since time.Time) ([]ListedGuest, error) {
	return gs.lists.Since(ctx, "", since, func(ctx context.Context) (guests []ListedGuest, err error) {
		var mu sync.Mutex
		err = gs.cluster.eachNode(ctx, func(ctx context.Context, node string) error {
			var rows []resourceRow
			err := lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
				// The node reads the config of each VM that it has found, and fails if one left in between.
				return api.BusyIfMigrated(gs.cluster.API.Get(ctx, gs.Kind.Path(node), nil, &rows))
			}})
			mu.Lock()
			defer mu.Unlock()
			for _, row := range rows {
				row.Node = api.Text(node)
				guests = append(guests, row.guest())
			}
			return err
		})
		slices.SortFunc(guests, func(a, b ListedGuest) int { return a.VMID - b.VMID })
		return guests, err
	})
}

// eachNode asks all online nodes at once. A node that is down fails only its own VMs, so it is passed over.
func (c *Cluster) eachNode(ctx context.Context, ask func(ctx context.Context, node string) error) error {
	inv, err := c.inventory(ctx)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, node := range inv.onlineNodes() {
		group.Go(func() error {
			if err := ask(ctx, node); !api.IsNodeUnreachable(err) {
				return err
			}
			return nil
		})
	}
	return group.Wait()
}

// errNoOrigin is a template that is not there, which in preview may only be a matter of time.
var errNoOrigin = errors.New("there is no VM or template")

// origin finds the VM to clone for a VM on a node.
func (m *Manager) origin(ctx context.Context, clone Clone, node string) (vm *Guest, err error) {
	for _, since := range []time.Time{m.lastTemplateChange(), time.Now()} {
		var guests []ListedGuest
		guests, err = m.cluster.VMs.List(ctx, since)
		if err != nil {
			return nil, err
		}
		var entry ListedGuest
		entry, err = m.pickOrigin(guests, clone, node)
		if errors.Is(err, errNoOrigin) {
			continue
		} else if err != nil {
			return nil, err
		}
		vm, err = m.origins.Since(ctx, fmt.Sprint(entry.VMID), since, func(ctx context.Context) (*Guest, error) {
			return m.cluster.VMs.locate(ctx, entry.Node, entry.VMID)
		})
		if !errors.Is(err, errGone) {
			break
		}
	}
	return vm, err
}

// pickOrigin prefers a template to a VM, and one on the node to one elsewhere.
func (m *Manager) pickOrigin(guests []ListedGuest, clone Clone, node string) (ListedGuest, error) {
	path, asked := "clone.name", clone.Name
	if clone.VMID != 0 {
		path, asked = "clone.vmId", fmt.Sprint(clone.VMID)
	}
	var matches []ListedGuest
	var templates []string
	for _, entry := range guests {
		if entry.VMID == clone.VMID || (clone.VMID == 0 && strings.EqualFold(entry.Name, clone.Name)) {
			matches = append(matches, entry)
		}
		if entry.Template {
			templates = append(templates, map[bool]string{true: entry.Name, false: fmt.Sprint(entry.VMID)}[clone.VMID == 0])
		}
	}
	for _, better := range []func(ListedGuest) bool{
		func(g ListedGuest) bool { return g.Template }, func(g ListedGuest) bool { return g.Name == clone.Name }, func(g ListedGuest) bool { return g.Node == node },
	} {
		if slices.ContainsFunc(matches, better) {
			matches = slices.DeleteFunc(matches, func(g ListedGuest) bool { return !better(g) })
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
		return ListedGuest{}, fmt.Errorf("%w %q on any online node. %s", errNoOrigin, asked, remedy)
	}
	var ids []string
	for _, entry := range matches {
		ids = append(ids, fmt.Sprintf("%d on %s", entry.VMID, entry.Node))
	}
	return ListedGuest{}, input.Problems{{Path: path, Reason: fmt.Sprintf(
		"several are named %q: %s. Choose one with clone.vmId", asked, strings.Join(ids, ", "))}}
}

// cloneVM makes a VM from another. Whatever the call cannot do, the plans that follow it do.
type cloneVM struct {
	source *Guest
	linked bool
	// node is where the clone lands, and storage and format are those of its volumes, if not the source's.
	node, storage, format string
}

func (s cloneVM) String() string {
	how := map[bool]string{true: "linked", false: "full"}[s.linked]
	return fmt.Sprintf("clone %s (%s)", s.source, how)
}

func (s cloneVM) Apply(ctx context.Context, j *job) error {
	p := j.allocation("newid", j.record.Baseline["description"])
	p["full"] = map[bool]int{false: 1}[s.linked]
	for name, value := range map[string]string{"storage": s.storage, "format": s.format} {
		if value != "" {
			p[name] = value
		}
	}
	if s.node != s.source.Node {
		p["target"] = s.node
	}
	first := s.source.Live.volume(cmp.Or(append(s.source.Live.keys(s.source.Live.IsDisk), "")...))
	w, release, err := j.cluster.TakeStorageToClone(ctx, s.source.Node, cmp.Or(s.storage, storageOf(first)))
	if err != nil {
		return err
	}
	defer release()
	return j.runAllocation(ctx, http.MethodPost, s.source.Path("/clone"), p, w)
}

// planClone decides how to clone source for the job's target, with as few copies as the server allows.
func (j *job) planClone(source *Guest, inv *inventory) (cloneVM, input.Problems) {
	var problems input.Problems
	s := cloneVM{source: source, linked: j.spec.Clone.Linked, node: j.target}
	var storages, formats []string
	shared := true
	for slot, volume := range source.Volumes() {
		home := inv.storages[source.Node][storageOf(volume)]
		_, there := inv.storages[j.target][home.Name]
		shared = shared && home.Shared && there
		storage, format := j.spec.value(slot, OptionStorage), j.spec.value(slot, OptionFormat)
		if s.linked && source.Live.IsDisk(slot) && cmp.Or(storage, home.Name) != home.Name {
			problems.Addf(j.spec.pathOf(slot, OptionStorage), "a linked clone stays on its template's storage, %s. Drop this, or clone.linked", home.Name)
		}
		if s.linked && source.Live.IsDisk(slot) && home.Type == "lvm" {
			problems.Addf("clone.linked", "storage %s (lvm) cannot hold linked clones. Make a full clone", home.Name)
		}
		if source.Live.IsDisk(slot) && !isFirmware(slot) {
			storages, formats = collections.With(storages, storage), collections.With(formats, format)
		}
	}
	if s.linked && !source.IsTemplate() {
		problems.Addf("clone.linked", "%s is not a template, and only those have linked clones. Make a full clone", source)
	}
	if s.linked && !shared && j.target != source.Node {
		problems.Addf("clone.linked", "%s is on local storage of %s, so its linked clones can only be there. "+
			"Set node: %[2]s, or make a full clone", source, source.Node)
	}
	// The server clones to another node only from shared storage to shared storage. Otherwise the clone migrates.
	if !shared {
		s.node = source.Node
	}
	// The call takes one storage for all volumes, so it is used only if the program names that one for every disk.
	if len(storages) == 1 && !s.linked {
		if storage, err := inv.StorageFor(source.Node, storages[0], "images"); err == nil && (s.node == source.Node || storage.Shared) {
			s.storage = storage.Name
			if len(formats) == 1 && slices.Contains(storage.formats(), formats[0]) {
				s.format = formats[0]
			}
		}
	}
	return s, problems
}

// predict returns the config that the clone will have.
func (s cloneVM) predict(vmid int, inv *inventory) Config {
	c := baselineOf(s.source)
	for slot, volume := range s.source.Volumes() {
		storage := inv.storages[s.node][cmp.Or(s.storage, storageOf(volume))]
		name := map[bool]string{true: "cloudinit", false: "disk-" + slot}[isCloudInitVolume(volume)]
		format := cmp.Or(s.format, formatOf(volume))
		if s.linked && slices.Contains(storage.formats(), "qcow2") {
			format = "qcow2"
		}
		if slices.Contains(storage.formats(), format) && format != "raw" {
			name += "." + format
		}
		if c.has(slot) {
			c.set(Location{slot, "file"}, fmt.Sprintf("%s:vm-%d-%s", cmp.Or(s.storage, storageOf(volume)), vmid, name))
		}
	}
	return c
}

// baselineOf is what a clone inherits: its source's config, without what is the source's alone.
func baselineOf(source *Guest) Config {
	c := collections.CopyMap(source.Live)
	for key := range c {
		if isUnused(key) || slices.Contains([]string{"template", "parent", "lock", "meta", "vmgenid", "name", keyPassword}, key) {
			delete(c, key)
		}
		if isNIC(key) {
			c.set(Location{key, "macaddr"}, "")
		}
	}
	c.set(Location{"smbios1", "uuid"}, "")
	return c
}
