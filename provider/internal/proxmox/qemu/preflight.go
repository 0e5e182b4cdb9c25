package qemu

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// rootOnlyKeys have no privilege that a role could grant.
var rootOnlyKeys = []string{
	"args", "hookscript", "affinity", "arch", "hugepages", "keephugepages", "vmgenid", "amd-sev", "intel-tdx", "spice_enhancements",
}

// checker checks a plan against what the cluster has.
type checker struct {
	*planInput
	cluster *cluster.Cluster
	driver  *Driver
	p       *planner
	// cloning is how a new VM is cloned.
	cloning *cloneVM
	// common has the checks for any guest, and what all have found.
	common            *guest.Checker
	storages          *cluster.StorageCheck
	problems, missing *input.Problems
}

// preflight checks all that can be checked before the first write. What is
// missing but may yet be made by the same run goes to the job's missing list.
func (j *job) preflight(ctx context.Context) (input.Problems, error) {
	p := j.plan()
	c := &checker{planInput: &j.planInput, cluster: j.cluster, driver: j.driver, p: p, cloning: j.cloning, problems: &p.Problems, missing: &j.common.Missing}
	c.common = j.common.NewChecker(c.problems)
	c.storages = c.common.Storages
	c.clone(ctx)
	c.restore(ctx, j.restoring)
	for _, step := range p.Steps {
		c.step(ctx, step)
		c.gate(ctx, step)
	}
	c.swaps()
	c.existingVolumes(ctx)
	before := j.Guest.Effective()
	c.rootOnly(before)
	for _, key := range input.SortedKeys(p.want) {
		c.references(ctx, key, before)
	}
	c.readiness()
	c.warnOfOverriddenAddresses(ctx)
	c.starts(ctx)
	j.common.RefuseMissingDisks(ctx, &p.Problems)
	err := p.losses().CheckSafety(ctx, j.common)
	return p.Problems, cmp.Or(c.common.Err, err)
}

// rootOnly refuses the changes that only root@pam may make, unless we are root.
func (c *checker) rootOnly(before cluster.Config) {
	for _, key := range cluster.ChangedKeys(before, c.p.want) {
		if !c.RootLogin && (slices.Contains(rootOnlyKeys, key) || namesHostDevice(c.p.want, key) || namesHostDevice(before, key)) {
			c.problems.Addf(c.spec.PathOf(key, ""), "%s needs root@pam. %s", key, api.RootRemedy)
		}
	}
}

// references checks the mapping, bridge or file that a key names, if the key changes or the VM is new to its node.
func (c *checker) references(ctx context.Context, key string, before cluster.Config) {
	if c.spec.Staging {
		return
	}
	arrives := c.record.Creating || c.Target != c.Guest.Node
	c.mapping(ctx, key, arrives)
	switch o := c.p.want.Options(key); {
	case cluster.IsNIC(key) && o["bridge"] != "" && (arrives || o["bridge"] != before.Options(key)["bridge"]):
		c.common.Bridge(ctx, c.spec.PathOf(key, "bridge"), o["bridge"])
	case c.spec.Devices[key].CD && cluster.StorageOf(o["file"]) != "" && (arrives || o["file"] != before.Volume(key)):
		c.common.File(ctx, c.spec.PathOf(key, "file"), o["file"], cluster.ContentISO)
	case c.p.restarting && c.needsISO(key):
		// A VM runs on after its ISO was deleted, but would not start again.
		c.common.File(ctx, c.spec.PathOf(key, "file"), o["file"], cluster.ContentISO)
	case key == "cicustom" && (arrives || c.p.want[key] != before[key]):
		for _, part := range input.SortedKeys(o) {
			c.common.File(ctx, c.spec.PathOf(key, part), o[part], "snippets")
		}
	}
}

// gate asks whether another guest uses what a step will destroy.
func (c *checker) gate(ctx context.Context, step lifecycle.Step[*job]) {
	if removal, ok := step.(removeDisk); ok && removal.then != nil {
		step = *removal.then
	}
	// A volume that is only left over is kept with a warning, and stops nothing.
	free, frees := step.(freeVolume)
	if s, destroys := step.(guest.Destructive); destroys && (!frees || free.AskedBy == guest.PathRemovedDisks) {
		c.common.Gate(ctx, s)
	}
}

// swaps refuses to wait for a Disk whose VM is waiting, in the end, for one of ours.
func (c *checker) swaps() {
	for _, slot := range c.spec.Disks() {
		h := c.holders[c.spec.Devices[slot].DiskID]
		if h == nil || h.note.User == nil || h.note.User.VMID == c.Guest.VMID {
			continue
		}
		c.cluster.InFlight.NoteWait(c.Guest.VMID, h.note.User.VMID)
		c.problems.Check(c.spec.PathOf(slot, "")+".diskId", c.driver.holders.checkNoSwap(h, c.Guest.VMID))
	}
}

// needsISO reports whether a drive keeps an ISO on a storage that we can list. The plan itself sees to a seed.
func (c *checker) needsISO(key string) bool {
	storage, content, _ := cluster.SplitFileVolume(c.p.want.Volume(key))
	canList := slices.Contains(c.Inventory.StoragesFor(c.Target, cluster.ContentISO), storage)
	return content == cluster.ContentISO && canList && !slices.Contains(c.p.plannedApart, key)
}

// clone checks the storage that a clone's disks are copied to.
func (c *checker) clone(ctx context.Context) {
	if c.cloning == nil || c.cloning.storage == "" {
		return
	}
	source := c.cloning.source.Live
	for _, slot := range source.Keys(source.IsDisk) {
		c.storages.Volume(ctx, c.spec.PathOf(slot, cluster.OptionStorage), c.cloning.node, c.cloning.storage, source.Size(slot), 0)
	}
}

// step checks the storages and files that one step needs.
func (c *checker) step(ctx context.Context, step lifecycle.Step[*job]) {
	switch s := step.(type) {
	case addDisk:
		if s.storage != "" && s.volume == "" {
			c.storages.Volume(ctx, c.spec.PathOf(s.slot, cluster.OptionStorage), c.Target, s.storage, s.size, 0)
			c.storages.Format(ctx, c.spec.PathOf(s.slot, cluster.OptionFormat), c.Target, s.storage, s.format)
		}
		if s.image != "" && s.volume == "" {
			c.image(ctx, s)
		}
		c.common.Replicable(ctx, s.slot, c.storageOf(s), s.options)
	case removeDisk:
		if s.carry {
			c.common.Replicable(ctx, s.slot, cluster.StorageOf(s.volume), c.p.want.Options(s.slot))
		}
	case moveDisk:
		c.storages.Volume(ctx, c.spec.PathOf(s.slot, cluster.OptionStorage), c.Target, s.to, s.size, c.cluster.UsedSpace(ctx, c.Guest, s.slot))
		c.storages.Format(ctx, c.spec.PathOf(s.slot, cluster.OptionFormat), c.Target, s.to, s.format)
	case growDisk:
		c.storages.Volume(ctx, c.spec.PathOf(s.slot, cluster.OptionSize), c.Target, s.storage, s.to-s.from, 0)
	case migrate:
		c.migration(ctx, s)
	case addCloudInitDrive:
		if !c.CannotCheck("disks") && (c.spec.CloudInit.Storage != "" || len(*c.problems) == 0) {
			c.storages.Volume(ctx, "cloudInit.storage", c.Target, s.storage, 0, 0)
		}
	case insertSeed:
		c.seed(ctx, s)
	}
}

// storageOf returns the storage of the volume that a step attaches or makes.
func (c *checker) storageOf(s addDisk) string {
	volume := s.volume
	if h := c.holders[s.diskID]; h != nil {
		volume = h.volume()
	}
	return cmp.Or(cluster.StorageOf(volume), s.storage)
}

// migration checks that the target has room for the local volumes.
func (c *checker) migration(ctx context.Context, s migrate) {
	for _, t := range s.transfers {
		path := cmp.Or(c.spec.PathOf(t.key, cluster.OptionStorage), "node")
		size, data := t.size, input.Size(0)
		if c.isReplicated(t.volume, s.to) {
			// A replica takes only what has changed since the last sync.
			if replica, found, _ := c.cluster.FindVolume(ctx, s.to, c.Guest.VMID, t.volume); found {
				size = max(size-replica.Size, 0)
			}
		}
		if size > 0 {
			data = min(size, c.cluster.UsedSpace(ctx, c.Guest, t.key))
		}
		c.storages.Volume(ctx, path, s.to, cmp.Or(s.storages[t.from.Name], t.from.Name), size, data)
	}
}

func (c *checker) seed(ctx context.Context, s insertSeed) {
	c.warnOfSeed(ctx, s)
	if s.seed == nil {
		c.common.File(ctx, "cloudInit.seed", s.volume, cluster.ContentISO)
		return
	}
	c.storages.Storage(ctx, "cloudInit.storage", c.Target, cluster.StorageOf(s.volume), cluster.ContentISO, 0)
	// An unknown user, or one that a missing template would give, may yet make the password valid.
	if !c.spec.Unknown.Touches("cloudInit") && (c.spec.Clone == nil || c.cloning != nil || !c.record.Creating) && !c.OriginMissing() {
		c.problems.Check("cloudInit.password", s.seed.CheckPassword())
	}
}

func (c *checker) image(ctx context.Context, s addDisk) {
	path, content := input.JoinPath(c.spec.PathOf(s.slot, ""), "image"), "images"
	switch {
	case strings.Contains(s.image, ":iso/"):
		c.problems.Addf(path, "%s is stored as an ISO, from which Proxmox fills no disk. Attach an installer under cdroms; "+
			"get a cloud image with a virt:proxmox:Image", s.image)
		return
	case strings.Contains(s.image, ":import/"):
		content = cluster.ContentImport
	}
	file, found := c.common.File(ctx, path, s.image, content)
	var info struct{ Size api.Number }
	route := api.Pathf("/nodes/%s/storage/%s/content/%s", c.Target, cluster.StorageOf(s.image), s.image)
	if found && s.size > 0 && c.cluster.API.Get(ctx, route, nil, &info) == nil {
		file.Size = input.Size(info.Size) // The listing has the size of the file, and this that of the disk in it.
	}
	if s.size > 0 && file.Size >= s.size+sizeStep {
		c.problems.Addf(c.spec.PathOf(s.slot, cluster.OptionSize), "is %s, but the image has %s, and disks never shrink. Set it to that or more",
			s.size, file.Size)
	}
}

// readiness refuses a wait that could only time out.
func (c *checker) readiness() {
	policy, want := c.spec.Policy, c.p.want
	if !policy.Waits() || want.AgentEnabled() || c.CannotCheck("agent") || c.WantedPower() == lifecycle.Stopped {
		return
	}
	if policy.WaitFor != lifecycle.ReadyPort || (len(staticAddresses(want)) == 0 && !c.CannotCheck("nics")) {
		c.problems.Addf("waitFor", "%s is the guest agent's answer, and the VM has none. Set agent: true, "+
			"or use waitFor: port with a static address", policy.WaitFor)
	}
}

// mappingOf returns the kind of resource mapping that a key can name, and the option that names it.
func mappingOf(key string) (kind, option string) {
	switch cluster.BusOf(key) {
	case "hostpci":
		return "pci", "mapping"
	case "usb":
		return "usb", "mapping"
	case "virtiofs":
		return "dir", "dirid"
	}
	return "", ""
}

// mapping checks the resource mapping that a key names, if any. The server finds
// one missing on a node only at the start or the migration, when the VM is down.
func (c *checker) mapping(ctx context.Context, key string, arrives bool) {
	kind, option := mappingOf(key)
	name := c.p.want.Options(key)[option]
	changed := name != c.Guest.Effective().Options(key)[option]
	if kind == "" || name == "" || (!arrives && !changed) {
		return
	}
	path := c.spec.PathOf(key, option)
	all, err := c.cluster.MappedNodes(ctx, kind)
	switch nodes, listed := all[name]; {
	case api.StatusOf(err) == http.StatusNotImplemented:
		c.problems.Addf(path, "this release of Proxmox VE has no %s mappings. Upgrade it to 8.4 or later", kind)
	case err != nil:
		c.common.Err = err
	case !listed && changed:
		c.problems.Addf(path, "the cluster has no %s mapping %q (or we lack Mapping.Use on it). %s", kind, name, input.Choices(name, input.SortedKeys(all)))
	case listed && !slices.Contains(nodes, c.Target) && (c.p.runs || c.Target != c.Guest.Node):
		c.problems.Addf(path, "node %s has no %s mapping %q, which is on %s. Use such a node, or add this one under Datacenter > Resource Mappings",
			c.Target, kind, name, cmp.Or(strings.Join(nodes, ", "), "none"))
	}
}
