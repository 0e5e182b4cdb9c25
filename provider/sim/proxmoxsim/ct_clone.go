package proxmoxsim

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// containerClone is a clone request that has passed its checks.
type containerClone struct {
	*call
	source, clone *vm
	mounts        []config.Drive
	target        *node
	full          bool
}

// cloneContainer locks its source for the whole task, and writes the clone's configuration before it answers.
func cloneContainer(r *call) any {
	newID := r.args.Number("newid", 0)
	r.needOnVM(newID, r.args["pool"], "VM.Allocate")
	r.checkPool()
	c := &containerClone{call: r, target: r.cluster.nodes.get(cmp.Or(r.args["target"], r.node.Name))}
	if r.args.Has("storage") {
		st := r.cluster.storages.storeOn(r.node, r.args["storage"])
		r.cluster.storages.storeOn(c.target, st.Name)
		dieIf(c.target != r.node && !st.Shared, "can't clone to non-shared storage '%s'", st.Name)
	}
	r.lockVM(r.vmid, func() {
		c.source = r.load(r.vmid)
		c.source.checkLock()
	})
	r.cluster.checkUnused(newID)
	c.clone = r.claim(newID, c.inherited())
	c.clone.guest, c.clone.login, c.clone.firewall = c.source.guest, c.source.login, c.source.firewall.clone()
	c.source.conf["lock"] = "disk"

	return r.fork("vzclone", r.vmid, func(p *proc) {
		p.onInterrupt = "interrupted by signal"
		p.log("creating a clone of container %d with ID %d", r.vmid, newID)
		err := p.volumes().allOrNothing(func(made *[]*volume) { c.copyMounts(p, made) })
		delete(c.source.conf, "lock")
		if err != nil {
			p.cluster.forgetVM(newID)
			die("clone failed: %s", err)
		}
		delete(c.clone.conf, "lock")
		c.clone.node = c.target
	})
}

// inherited checks the source's mounts, and returns the clone's configuration without them.
func (c *containerClone) inherited() config.Settings {
	conf := c.source.conf
	c.full = c.args.On("full") || (!c.args.Has("full") && !conf.On("template"))
	dieIf(!c.full && c.args.Has("storage"), "parameter 'storage' not allowed for linked clones")
	if c.args.Has("snapname") {
		conf = c.source.snapshot(c.args["snapname"])
	}
	c.mounts = conf.Drives()
	conf = withNewMACs(conf).Without(append(conf.KeysOf("unused", "mp"), "rootfs", "template", "parent", "snaptime")...)
	for _, d := range slices.SortedFunc(slices.Values(c.mounts), func(a, b config.Drive) int { return strings.Compare(a.Key, b.Key) }) {
		c.checkMount(d)
	}
	c.needBridges(conf, "")
	conf["lock"] = "create"
	for _, key := range []string{"hostname", "description"} {
		if c.args[key] != "" {
			c.put(conf, key, c.args[key])
		}
	}
	return conf
}

func (c *containerClone) checkMount(d config.Drive) {
	dieIf(d.IsBind(), "unable to clone mountpoint '%s' (type %s)", d.Key, d.MountType())
	vol, ofSnapshot := c.cluster.storages.describeOn(c.node, d.File()), c.args.Has("snapname")
	st := c.cluster.storages.storeOn(c.node, cmp.Or(c.args["storage"], vol.store.Name))
	c.need(st.aclPath(), "Datastore.AllocateSpace")
	dieIf(c.full && c.source.running() && !ofSnapshot, "Full clone of a running container is only possible from a snapshot")
	// The linked clone of a file would be a qcow2 image, which a container cannot mount.
	links := vol.canLink(ofSnapshot) && (!st.traits.Files || st.traits.ClonesAnyVolume)
	dieIf(!c.full && !links, "Linked clone feature for '%s' is not available", d.File())
	dieIf(c.target != c.node && !st.Shared, "can't clone CT to node '%s' (CT uses local storage)", c.target.Name)
}

func (c *containerClone) copyMounts(p *proc, made *[]*volume) {
	for _, d := range c.mounts {
		source := p.volumes().existing(d.File())
		var vol *volume
		if c.full {
			p.log("create full clone of mountpoint %s (%s)", d.Key, d.File())
			vol = p.containers().copyMount(d, c.clone.id, cmp.Or(c.args["storage"], source.store.Name), made)
		} else {
			p.log("create linked clone of mount point %s (%s)", d.Key, d.File())
			vol = p.volumes().allocate(source.store, c.clone.id, "", source.format, source.size)
			*made = append(*made, vol)
			if source.isBase() && !source.store.traits.IndependentClones {
				vol.base = source
			}
		}
		vol.token = cmp.Or(source.snapshots[c.args["snapname"]], source.token)
		p.actor.Fill(vol.judged, "")
		c.clone.conf[d.Key] = onCopy(d, vol).String()
	}
	c.joinPool(c.clone.id)
	p.work(p.cluster.timings.Clone)
}

// makeContainerTemplate answers null, though a task does the work.
func makeContainerTemplate(r *call) any {
	r.lockVM(r.vmid, func() {
		v := r.load(r.vmid)
		v.checkLock()
		dieIf(len(v.snapshots) > 0, "unable to create template, because CT contains snapshots")
		dieIf(v.conf.On("template"), "you can't convert a template to a template")
		dieIf(v.running(), "you can't convert a CT to template if the CT is running")
		r.fork("vztemplate", v.id, func(p *proc) {
			p.work(p.cluster.timings.Create)
			p.containers().convertToTemplate(v)
		})
	})
	return nil
}

func (ops containerOps) convertToTemplate(v *vm) {
	for _, d := range v.conf.Drives() {
		vol := ops.proc.volumes().existing(d.File())
		dieIf(vol == nil || vol.store.traits.NoBaseImages || (vol.format == "subvol" && vol.store.traits.Files && !vol.store.traits.Snapshots),
			"Template feature is not available for '%s'", d.File())
	}
	for _, d := range v.conf.Drives() {
		vol := ops.proc.volumes().existing(d.File())
		vol.rename(baseName(vol.name))
		v.conf[d.Key] = onCopy(d, vol).String()
	}
	v.conf["template"] = "1"
}
