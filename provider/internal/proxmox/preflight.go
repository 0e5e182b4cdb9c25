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
	*job
	p        *planner
	problems input.Problems
	// needed is the space that the plan takes on each storage.
	needed map[string]input.Size
	err    error
}

// preflight checks all that can be checked before the first write. What is
// missing but may yet be made by the same run goes to the job's missing list.
func (j *job) preflight(ctx context.Context) (input.Problems, error) {
	p := j.plan()
	c := &checker{job: j, p: p, problems: p.Problems, needed: map[string]input.Size{}}
	c.creditReplaced()
	if j.cloning != nil {
		c.step(ctx, *j.cloning)
	}
	for _, step := range p.Steps {
		c.step(ctx, step)
		c.gate(ctx, step)
	}
	c.swaps()
	before := j.vm.Effective()
	arrives := j.record.Creating || j.target != j.vm.Node
	for _, key := range cluster.ChangedKeys(before, p.want) {
		if !j.rootLogin && (slices.Contains(rootOnlyKeys, key) || namesHostDevice(p.want, key) || namesHostDevice(before, key)) {
			c.problems.Addf(j.spec.pathOf(key, ""), "%s needs root@pam. %s", key, api.RootRemedy)
		}
	}
	for _, key := range input.SortedKeys(p.want) {
		c.mapping(ctx, key, arrives)
		switch o := p.want.Options(key); {
		case cluster.IsNIC(key) && o["bridge"] != "" && (arrives || o["bridge"] != before.Options(key)["bridge"]):
			c.bridge(ctx, j.spec.pathOf(key, "bridge"), o["bridge"])
		case j.spec.Devices[key].CD && cluster.StorageOf(o["file"]) != "" && (arrives || o["file"] != before.Volume(key)):
			c.file(ctx, j.spec.pathOf(key, "file"), o["file"], cluster.ContentISO)
		case p.restarting && c.needsISO(key):
			// A running VM does not miss an ISO that was deleted, but it would not start again.
			c.file(ctx, j.spec.pathOf(key, "file"), o["file"], cluster.ContentISO)
		case key == "cicustom" && (arrives || p.want[key] != before[key]):
			for _, part := range input.SortedKeys(o) {
				c.file(ctx, j.spec.pathOf(key, part), o[part], "snippets")
			}
		}
	}
	c.readiness()
	c.replacementStarts()
	return c.problems, c.err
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
	d := s.destruction(c.job)
	d.Volumes = slices.DeleteFunc(d.Volumes, func(volume string) bool { return !c.vm.Owns(volume) })
	err := c.cluster.Gate.CheckUnused(ctx, d)
	if kept, isKept := errors.AsType[*cluster.KeptError](err); isKept {
		c.problems.Check(d.AskedBy, kept)
	} else if err != nil {
		c.err = err
	}
}

// swaps refuses to wait for a Disk whose VM is waiting, in the end, for one of ours.
func (c *checker) swaps() {
	for _, slot := range c.spec.disks() {
		h := c.holders[c.spec.Devices[slot].DiskID]
		if h == nil || h.note.User == nil || h.note.User.VMID == c.vm.VMID {
			continue
		}
		c.cluster.InFlight.NoteWait(c.vm.VMID, h.note.User.VMID)
		c.problems.Check(c.spec.pathOf(slot, "")+".diskId", c.driver.holders.checkNoSwap(h, c.vm.VMID))
	}
}

// needsISO reports whether a drive keeps an ISO on a storage that we can list. The plan itself sees to a seed.
func (c *checker) needsISO(key string) bool {
	storage, content, _ := cluster.SplitFileVolume(c.p.want.Volume(key))
	return content == cluster.ContentISO && !slices.Contains(c.p.plannedApart, key) && slices.Contains(c.inventory.StoragesFor(c.target, cluster.ContentISO), storage)
}

func (c *checker) step(ctx context.Context, step lifecycle.Step[*job]) {
	switch s := step.(type) {
	case cloneVM:
		for _, slot := range s.source.Live.Keys(s.source.Live.IsDisk) {
			if s.storage != "" {
				c.volume(ctx, c.spec.pathOf(slot, cluster.OptionStorage), s.node, s.storage, s.source.Live.Size(slot), 0)
			}
		}
	case addDisk:
		if s.storage != "" && s.volume == "" {
			c.volume(ctx, c.spec.pathOf(s.slot, cluster.OptionStorage), c.target, s.storage, s.size, 0)
			c.format(ctx, s.slot, s.storage, s.format)
		}
		if s.image != "" && s.volume == "" {
			c.image(ctx, s)
		}
	case moveDisk:
		c.volume(ctx, c.spec.pathOf(s.slot, cluster.OptionStorage), c.target, s.to, s.size, c.cluster.UsedSpace(ctx, c.vm, s.slot))
		c.format(ctx, s.slot, s.to, s.format)
	case growDisk:
		c.volume(ctx, c.spec.pathOf(s.slot, cluster.OptionSize), c.target, s.storage, s.to-s.from, 0)
	case migrate:
		for _, slot := range c.vm.Live.Keys(c.vm.Live.IsDisk) {
			if source := cluster.StorageOf(c.vm.Live.Volume(slot)); source != "" && !c.inventory.Storages[s.from][source].Shared {
				if _, there := c.inventory.Storages[s.to][source]; there || s.storages[source] != "" {
					c.volume(ctx, c.spec.pathOf(slot, cluster.OptionStorage), s.to, cmp.Or(s.storages[source], source),
						c.vm.Live.Size(slot), c.cluster.UsedSpace(ctx, c.vm, slot))
				}
			}
		}
	case addCloudInitDrive:
		if !c.cannotCheck("disks") && (c.spec.CloudInit.Storage != "" || len(c.problems) == 0) {
			c.volume(ctx, "cloudInit.storage", c.target, s.storage, 0, 0)
		}
	case insertSeed:
		if s.seed == nil {
			c.file(ctx, "cloudInit.seed", s.volume, cluster.ContentISO)
		} else {
			c.storage(ctx, "cloudInit.storage", c.target, cluster.StorageOf(s.volume), cluster.ContentISO, 0)
			// An unknown user, or one that a missing template would give, may yet make the password valid.
			if !c.spec.Unknown.Touches("cloudInit") && (c.spec.Clone == nil || c.cloning != nil || !c.record.Creating) {
				c.problems.Check("cloudInit.password", s.seed.CheckPassword())
			}
		}
	}
}

// storage checks that a storage takes a type of content and has so much space left. Before
// it says no, it asks the node itself, because the cluster's listing is up to 10 s old.
func (c *checker) storage(ctx context.Context, path, node, name, content string, space input.Size) bool {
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
func (c *checker) volume(ctx context.Context, path, node, name string, size, data input.Size) {
	if c.inventory.Storages[node][name].Thick() {
		data = size
	}
	c.storage(ctx, path, node, name, "images", data)
}

// format refuses a format that the storage lacks, which the server would silently replace with another.
func (c *checker) format(ctx context.Context, slot, name, format string) {
	storage := c.inventory.Storages[c.target][name]
	if format == "" || storage.Formats() == nil || slices.Contains(storage.Formats(), format) {
		return
	}
	if storage.Type == "lvm" && format == "qcow2" && c.version9 {
		var reply json.RawMessage // It depends on the storage's snapshot-as-volume-chain.
		if c.cluster.API.Get(ctx, api.Pathf("/nodes/%s/storage", c.target), api.Params{"storage": name, "format": 1}, &reply) == nil &&
			strings.Contains(string(reply), format) {
			return
		}
	}
	c.problems.Addf(c.spec.pathOf(slot, cluster.OptionFormat), "storage %s (%s) cannot hold the format %s. %s",
		name, storage.Type, format, input.Choices("", storage.Formats()))
}

func (c *checker) bridge(ctx context.Context, path, name string) {
	bridges, err := c.cluster.Bridges(ctx, c.target)
	switch {
	case api.IsForbidden(err) || slices.Contains(bridges, name):
	case err != nil:
		c.err = err
	default:
		c.problems.Addf(path, "node %s has no bridge %q (or we lack SDN.Use on it). %s", c.target, name, input.Choices(name, bridges))
	}
}

// file looks for a file on the target, and returns it if it is there.
func (c *checker) file(ctx context.Context, path, volid, content string) (cluster.Volume, bool) {
	if !c.storage(ctx, path, c.target, cluster.StorageOf(volid), content, 0) {
		return cluster.Volume{}, false
	}
	var names []string
	for _, since := range []time.Time{{}, time.Now()} {
		files, err := c.driver.listings.Since(ctx, c.target+"/"+cluster.StorageOf(volid)+"/"+content, since, func(ctx context.Context) ([]cluster.Volume, error) {
			return c.cluster.Files(ctx, c.target, cluster.StorageOf(volid), content)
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
		volid, c.target, input.Choices(volid, names))
	return cluster.Volume{}, false
}

func (c *checker) image(ctx context.Context, s addDisk) {
	path, content := input.JoinPath(c.spec.pathOf(s.slot, ""), "image"), "images"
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
	if found && s.size > 0 && c.cluster.API.Get(ctx, api.Pathf("/nodes/%s/storage/%s/content/%s", c.target, cluster.StorageOf(s.image), s.image), nil, &info) == nil {
		file.Size = input.Size(info.Size) // The listing has the size of the file, and this that of the disk in it.
	}
	if s.size > 0 && file.Size >= s.size+sizeStep {
		c.problems.Addf(c.spec.pathOf(s.slot, cluster.OptionSize), "is %s, but the image has %s, and disks never shrink. Set it to that or more",
			s.size, file.Size)
	}
}

// readiness refuses a wait that could only time out.
func (c *checker) readiness() {
	policy, want := c.spec.Policy, c.p.want
	if !policy.Waits() || want.AgentEnabled() || c.cannotCheck("agent") || c.wantedPower() == lifecycle.Stopped {
		return
	}
	if policy.WaitFor != lifecycle.ReadyPort || (len(staticAddresses(want)) == 0 && !c.cannotCheck("nics")) {
		c.problems.Addf("waitFor", "%s is the guest agent's answer, and the VM has none. Set agent: true, "+
			"or use waitFor: port with a static address", policy.WaitFor)
	}
}
