package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// errNoOrigin is a template that is not there, which in preview may only be a matter of time.
var errNoOrigin = errors.New("there is no VM or template")

// origin finds the VM to clone for a VM on a node.
func (m *Manager) origin(ctx context.Context, clone Clone, node string) (vm *cluster.Guest, err error) {
	for _, since := range []time.Time{m.lastTemplateChange(), time.Now()} {
		var guests []cluster.ListedGuest
		guests, err = m.cluster.VMs.List(ctx, since)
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
		vm, err = m.origins.Since(ctx, fmt.Sprint(entry.VMID), since, func(ctx context.Context) (*cluster.Guest, error) {
			return m.cluster.VMs.Locate(ctx, entry.Node, entry.VMID)
		})
		if !errors.Is(err, cluster.ErrGone) {
			break
		}
	}
	return vm, err
}

// pickOrigin prefers a template to a VM, and one on the node to one elsewhere.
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
		func(g cluster.ListedGuest) bool { return g.Template }, func(g cluster.ListedGuest) bool { return g.Name == clone.Name }, func(g cluster.ListedGuest) bool { return g.Node == node },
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
		return cluster.ListedGuest{}, fmt.Errorf("%w %q on any online node. %s", errNoOrigin, asked, remedy)
	}
	var ids []string
	for _, entry := range matches {
		ids = append(ids, fmt.Sprintf("%d on %s", entry.VMID, entry.Node))
	}
	return cluster.ListedGuest{}, input.Problems{{Path: path, Reason: fmt.Sprintf(
		"several are named %q: %s. Choose one with clone.vmId", asked, strings.Join(ids, ", "))}}
}

// cloneVM makes a VM from another. Whatever the call cannot do, the plans that follow it do.
type cloneVM struct {
	source *cluster.Guest
	linked bool
	// node is where the clone lands, and storage and format are those of its volumes, if not the source's.
	node, storage, format string
}

func (s cloneVM) String() string {
	if s.linked {
		return fmt.Sprintf("clone %s (linked)", s.source)
	}
	return fmt.Sprintf("clone %s (full)", s.source)
}

func (s cloneVM) begin(ctx context.Context, j *job) (_ allocationRequest, end func(), err error) {
	p := j.common.allocationParams("newid", j.record.Baseline["description"])
	p["full"] = api.Flag(!s.linked)
	if s.storage != "" {
		p["storage"] = s.storage
	}
	if s.format != "" {
		p["format"] = s.format
	}
	if s.node != s.source.Node {
		p["target"] = s.node
	}
	w, end, err := j.cluster.TakeStorageToClone(ctx, s.source.Node, cmp.Or(s.storage, cluster.StorageOf(firstDisk(s.source.Live))))
	return allocationRequest{Path: s.source.Path("/clone"), Params: p, Watch: w}, end, err
}

// planClone decides how to clone source for the job's target, with as few copies as the server allows.
func (s *planInput) planClone(source *cluster.Guest, inv *cluster.Inventory) (cloneVM, input.Problems) {
	clone := cloneVM{source: source, linked: s.spec.Clone.Linked, node: s.target}
	var storages, formats []string
	shared := true
	for slot, volume := range source.Volumes() {
		home := inv.Storages[source.Node][cluster.StorageOf(volume)]
		_, onTarget := inv.Storages[s.target][home.Name]
		shared = shared && home.Shared && onTarget
		if source.Live.IsDisk(slot) && !cluster.IsFirmware(slot) {
			storages = collections.With(storages, s.spec.value(slot, cluster.OptionStorage))
			formats = collections.With(formats, s.spec.value(slot, cluster.OptionFormat))
		}
	}
	// The server clones to another node only from shared storage to shared storage. Otherwise the clone migrates.
	if !shared {
		clone.node = source.Node
	}
	if clone.linked {
		return clone, s.checkLinkedClone(clone, inv)
	}
	// The call takes one storage for all volumes, so it is used only if the program names that one for every disk.
	if len(storages) != 1 {
		return clone, nil
	}
	storage, err := inv.StorageFor(source.Node, storages[0], "images")
	if err == nil && (clone.node == source.Node || storage.Shared) {
		clone.storage = storage.Name
		if len(formats) == 1 && slices.Contains(storage.Formats(), formats[0]) {
			clone.format = formats[0]
		}
	}
	return clone, nil
}

func (s *planInput) checkLinkedClone(clone cloneVM, inv *cluster.Inventory) (problems input.Problems) {
	source := clone.source
	for slot, volume := range source.Volumes() {
		if !source.Live.IsDisk(slot) {
			continue
		}
		home := inv.Storages[source.Node][cluster.StorageOf(volume)]
		if cmp.Or(s.spec.value(slot, cluster.OptionStorage), home.Name) != home.Name {
			problems.Addf(s.spec.pathOf(slot, cluster.OptionStorage), "a linked clone stays on its template's storage, %s. Drop this, or clone.linked", home.Name)
		}
		if home.Type == "lvm" {
			problems.Addf("clone.linked", "storage %s (lvm) cannot hold linked clones. Make a full clone", home.Name)
		}
	}
	if !source.IsTemplate() {
		problems.Addf("clone.linked", "%s is not a template, and only those have linked clones. Make a full clone", source)
	}
	if clone.node != s.target {
		problems.Addf("clone.linked", "%s is on local storage of %s, so its linked clones can only be there. "+
			"Set node: %[2]s, or make a full clone", source, source.Node)
	}
	return problems
}

// predict returns the config that the clone will have.
func (s cloneVM) predict(vmid int, inv *cluster.Inventory) cluster.Config {
	c := baselineOf(s.source)
	for slot, volume := range s.source.Volumes() {
		storage := inv.Storages[s.node][cmp.Or(s.storage, cluster.StorageOf(volume))]
		name := "disk-" + slot
		if cluster.IsCloudInitVolume(volume) {
			name = "cloudinit"
		}
		format := cmp.Or(s.format, cluster.FormatOf(volume))
		if s.linked && slices.Contains(storage.Formats(), "qcow2") {
			format = "qcow2"
		}
		if slices.Contains(storage.Formats(), format) && format != "raw" {
			name += "." + format
		}
		if c.Has(slot) {
			c.Set(cluster.Location{Key: slot, Option: "file"}, fmt.Sprintf("%s:vm-%d-%s", cmp.Or(s.storage, cluster.StorageOf(volume)), vmid, name))
		}
	}
	return c
}

// baselineOf is what a clone inherits: its source's config, without what is the source's alone.
func baselineOf(source *cluster.Guest) cluster.Config {
	c := collections.CopyMap(source.Live)
	for key := range c {
		if cluster.IsUnused(key) || slices.Contains([]string{"template", "parent", "lock", "meta", "vmgenid", "name", keyPassword}, key) {
			delete(c, key)
		}
		if cluster.IsNIC(key) {
			c.Set(cluster.Location{Key: key, Option: "macaddr"}, "")
		}
	}
	c.Set(cluster.Location{Key: "smbios1", Option: "uuid"}, "")
	return c
}
