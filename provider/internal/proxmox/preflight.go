package proxmox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// rootOnlyKeys have no privilege that a role could grant.
var rootOnlyKeys = []string{
	"args", "hookscript", "affinity", "arch", "hugepages", "keephugepages", "vmgenid", "amd-sev", "intel-tdx", "spice_enhancements",
}

// checker holds a plan against what the cluster has.
type checker struct {
	*planInput
	cluster *cluster.Cluster
	driver  *Driver
	p       *planner
	// cloning is how a new VM is cloned.
	cloning  *cloneVM
	storages *storageCheck
	// problems forbid the plan. missing lists the files that the same run may yet make.
	problems, missing *input.Problems
	// err is set if something could not be asked.
	err error
}

// storageCheck adds up what a plan needs of storages, and notes where that cannot be had.
type storageCheck struct {
	cluster   *cluster.Cluster
	inventory *cluster.Inventory
	version9  bool
	problems  *input.Problems
	// needed is the space that the plan takes, by node/storage.
	needed map[string]input.Size
}

func newStorageCheck(c *cluster.Cluster, inv *cluster.Inventory, version9 bool, problems *input.Problems) *storageCheck {
	return &storageCheck{cluster: c, inventory: inv, version9: version9, problems: problems, needed: map[string]input.Size{}}
}

// preflight checks all that can be checked before the first write. What is
// missing but may yet be made by the same run goes to the job's missing list.
func (j *job) preflight(ctx context.Context) (input.Problems, error) {
	p := j.plan()
	c := &checker{planInput: &j.planInput, cluster: j.cluster, driver: j.driver, p: p, cloning: j.cloning, problems: &p.Problems, missing: &j.common.Missing}
	c.storages = newStorageCheck(j.cluster, j.Inventory, j.Version9, c.problems)
	c.creditReplaced()
	c.clone(ctx)
	for _, step := range p.Steps {
		c.step(ctx, step)
		c.gate(ctx, step)
	}
	c.swaps()
	before := j.Guest.Effective()
	c.rootOnly(before)
	for _, key := range input.SortedKeys(p.want) {
		c.references(ctx, key, before)
	}
	c.readiness()
	c.replacementStarts()
	return p.Problems, c.err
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
	arrives := c.record.Creating || c.Target != c.Guest.Node
	c.mapping(ctx, key, arrives)
	switch o := c.p.want.Options(key); {
	case cluster.IsNIC(key) && o["bridge"] != "" && (arrives || o["bridge"] != before.Options(key)["bridge"]):
		c.bridge(ctx, c.spec.PathOf(key, "bridge"), o["bridge"])
	case c.spec.Devices[key].CD && cluster.StorageOf(o["file"]) != "" && (arrives || o["file"] != before.Volume(key)):
		c.file(ctx, c.spec.PathOf(key, "file"), o["file"], cluster.ContentISO)
	case c.p.restarting && c.needsISO(key):
		// A VM runs on after its ISO was deleted, but would not start again.
		c.file(ctx, c.spec.PathOf(key, "file"), o["file"], cluster.ContentISO)
	case key == "cicustom" && (arrives || c.p.want[key] != before[key]):
		for _, part := range input.SortedKeys(o) {
			c.file(ctx, c.spec.PathOf(key, part), o[part], "snippets")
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
	s, destroys := step.(destructive)
	if !destroys || (frees && free.AskedBy != pathRemovedDisks) {
		return
	}
	d := s.destruction(c.State)
	d.Volumes = slices.DeleteFunc(d.Volumes, func(volume string) bool { return !c.Guest.Owns(volume) })
	err := c.cluster.Gate.CheckUnused(ctx, d)
	if kept, isKept := errors.AsType[*cluster.KeptError](err); isKept {
		c.problems.Check(d.AskedBy, kept)
	} else if err != nil {
		c.err = err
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
	return content == cluster.ContentISO && !slices.Contains(c.p.plannedApart, key) && slices.Contains(c.Inventory.StoragesFor(c.Target, cluster.ContentISO), storage)
}

// clone checks the storage that a clone's disks are copied to.
func (c *checker) clone(ctx context.Context) {
	if c.cloning == nil || c.cloning.storage == "" {
		return
	}
	source := c.cloning.source.Live
	for _, slot := range source.Keys(source.IsDisk) {
		c.storages.volume(ctx, c.spec.PathOf(slot, cluster.OptionStorage), c.cloning.node, c.cloning.storage, source.Size(slot), 0)
	}
}

// step checks the storages and files that one step needs.
func (c *checker) step(ctx context.Context, step lifecycle.Step[*job]) {
	switch s := step.(type) {
	case addDisk:
		if s.storage != "" && s.volume == "" {
			c.storages.volume(ctx, c.spec.PathOf(s.slot, cluster.OptionStorage), c.Target, s.storage, s.size, 0)
			c.storages.format(ctx, c.spec.PathOf(s.slot, cluster.OptionFormat), c.Target, s.storage, s.format)
		}
		if s.image != "" && s.volume == "" {
			c.image(ctx, s)
		}
	case moveDisk:
		c.storages.volume(ctx, c.spec.PathOf(s.slot, cluster.OptionStorage), c.Target, s.to, s.size, c.cluster.UsedSpace(ctx, c.Guest, s.slot))
		c.storages.format(ctx, c.spec.PathOf(s.slot, cluster.OptionFormat), c.Target, s.to, s.format)
	case growDisk:
		c.storages.volume(ctx, c.spec.PathOf(s.slot, cluster.OptionSize), c.Target, s.storage, s.to-s.from, 0)
	case migrate:
		c.migration(ctx, s)
	case addCloudInitDrive:
		if !c.CannotCheck("disks") && (c.spec.CloudInit.Storage != "" || len(*c.problems) == 0) {
			c.storages.volume(ctx, "cloudInit.storage", c.Target, s.storage, 0, 0)
		}
	case insertSeed:
		c.seed(ctx, s)
	}
}

// migration checks that the target has room for the local disks.
func (c *checker) migration(ctx context.Context, s migrate) {
	for _, slot := range c.Guest.Live.Keys(c.Guest.Live.IsDisk) {
		source := cluster.StorageOf(c.Guest.Live.Volume(slot))
		if source == "" || c.Inventory.Storages[s.from][source].Shared {
			continue
		}
		if _, onTarget := c.Inventory.Storages[s.to][source]; onTarget || s.storages[source] != "" {
			c.storages.volume(ctx, c.spec.PathOf(slot, cluster.OptionStorage), s.to, cmp.Or(s.storages[source], source),
				c.Guest.Live.Size(slot), c.cluster.UsedSpace(ctx, c.Guest, slot))
		}
	}
}

func (c *checker) seed(ctx context.Context, s insertSeed) {
	if s.seed == nil {
		c.file(ctx, "cloudInit.seed", s.volume, cluster.ContentISO)
		return
	}
	c.storages.storage(ctx, "cloudInit.storage", c.Target, cluster.StorageOf(s.volume), cluster.ContentISO, 0)
	// An unknown user, or one that a missing template would give, may yet make the password valid.
	if !c.spec.Unknown.Touches("cloudInit") && (c.spec.Clone == nil || c.cloning != nil || !c.record.Creating) {
		c.problems.Check("cloudInit.password", s.seed.CheckPassword())
	}
}

// storage checks that a storage takes a type of content and has so much space left. Before
// it says no, it asks the node itself, because the cluster's listing is up to 10 s old.
func (c *storageCheck) storage(ctx context.Context, path, node, name, content string, space input.Size) bool {
	storage, err := c.inventory.StorageFor(node, name, content)
	if err != nil {
		c.problems.Check(path, err)
		return false
	}
	c.needed[node+"/"+name] += space
	space = c.needed[node+"/"+name]
	if storage.Active && (space <= storage.Free() || storage.Total == 0) {
		return true
	}
	var now struct{ Active, Avail api.Number }
	switch err := c.cluster.API.Get(ctx, api.Pathf("/nodes/%s/storage/%s/status", node, name), nil, &now); {
	case err != nil:
		c.problems.Addf(path, "storage %s on %s is not available: %v", name, node, err)
	case now.Active == 0:
		c.problems.Addf(path, "storage %s on %s is not active. Bring it back, or use another", name, node)
	case space > input.Size(now.Avail):
		c.problems.Addf(path, "storage %s on %s has %s free, and this needs %s. Make room, or use another",
			name, node, input.Size(now.Avail).Rounded(), space.Rounded())
	default:
		return true
	}
	return false
}

// volume checks a storage for a volume of some size, of which data bytes will be written at once.
func (c *storageCheck) volume(ctx context.Context, path, node, name string, size, data input.Size) {
	if c.inventory.Storages[node][name].Thick() {
		data = size
	}
	c.storage(ctx, path, node, name, "images", data)
}

// format refuses a format that the storage lacks, which the server would silently replace with another.
func (c *storageCheck) format(ctx context.Context, path, node, name, format string) {
	storage := c.inventory.Storages[node][name]
	if format == "" || storage.Formats() == nil || slices.Contains(storage.Formats(), format) {
		return
	}
	if storage.Type == "lvm" && format == "qcow2" && c.version9 {
		// It depends on the storage's snapshot-as-volume-chain. The reply has the formats in a pair, beside the default.
		var reply json.RawMessage
		err := c.cluster.API.Get(ctx, api.Pathf("/nodes/%s/storage", node), api.Params{"storage": name, "format": 1}, &reply)
		if err == nil && strings.Contains(string(reply), format) {
			return
		}
	}
	c.problems.Addf(path, "storage %s (%s) cannot hold the format %s. %s",
		name, storage.Type, format, input.Choices("", storage.Formats()))
}

func (c *checker) bridge(ctx context.Context, path, name string) {
	bridges, err := c.cluster.Bridges(ctx, c.Target)
	switch {
	case api.IsForbidden(err) || slices.Contains(bridges, name):
	case err != nil:
		c.err = err
	default:
		c.problems.Addf(path, "node %s has no bridge %q (or we lack SDN.Use on it). %s", c.Target, name, input.Choices(name, bridges))
	}
}

// file looks for a file on the target, and returns it if it is there.
func (c *checker) file(ctx context.Context, path, volid, content string) (cluster.Volume, bool) {
	if !c.storages.storage(ctx, path, c.Target, cluster.StorageOf(volid), content, 0) {
		return cluster.Volume{}, false
	}
	var names []string
	for _, since := range []time.Time{{}, time.Now()} {
		files, err := c.driver.listings.Since(ctx, c.Target+"/"+cluster.StorageOf(volid)+"/"+content, since, func(ctx context.Context) ([]cluster.Volume, error) {
			return c.cluster.Files(ctx, c.Target, cluster.StorageOf(volid), content)
		})
		if err != nil {
			c.err = err
			return cluster.Volume{}, false
		}
		names = nil
		for _, file := range files {
			names = append(names, file.ID)
			if cluster.SameVolume(file.ID, volid) {
				return file, true
			}
		}
	}
	if c.cluster.Program.Previewed.Files.Has(volid) {
		return cluster.Volume{}, false
	}
	c.missing.Addf(path, "%s is not on node %s. %s. If an Image or a CloudInit is to put it there, run `pulumi up --refresh`",
		volid, c.Target, input.Choices(volid, names))
	return cluster.Volume{}, false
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
	file, found := c.file(ctx, path, s.image, content)
	var info struct{ Size api.Number }
	if found && s.size > 0 && c.cluster.API.Get(ctx, api.Pathf("/nodes/%s/storage/%s/content/%s", c.Target, cluster.StorageOf(s.image), s.image), nil, &info) == nil {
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
