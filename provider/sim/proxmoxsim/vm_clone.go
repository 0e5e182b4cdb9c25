package proxmoxsim

import (
	"cmp"
	"fmt"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/identity"
)

// cloning is a clone request that has passed its checks.
type cloning struct {
	*call
	source *vm
	conf   config.Settings
	newID  int
	target *node
	full   bool
}

func (r *call) checkClone() *cloning {
	c := &cloning{call: r, newID: r.args.Number("newid", 0), target: r.cluster.nodes.get(cmp.Or(r.args["target"], r.node.Name))}
	r.needOnVM(c.newID, r.args["pool"], "VM.Allocate")
	r.checkPool()
	if r.args.Has("storage") {
		st := r.cluster.storages.imageStoreOn(r.node, r.args["storage"])
		r.cluster.storages.storeOn(c.target, st.Name)
		dieIf(c.target != r.node && !st.Shared, "can't clone to non-shared storage '%s'", st.Name)
	}
	c.source = r.locate(r.vmid)
	c.source.checkLock()
	c.conf = c.source.conf
	if r.args.Has("snapname") {
		c.conf = c.source.snapshot(r.args["snapname"])
	}
	c.full = r.args.On("full") || (!r.args.Has("full") && !c.source.conf.On("template"))
	for _, name := range []string{"storage", "format"} {
		dieIf(!c.full && r.args.Has(name), "parameter '%s' not allowed for linked clones", name)
	}
	for _, d := range c.conf.Drives() {
		if vol := r.cluster.storages.describeOn(r.node, d.File()); vol != nil {
			if !d.IsCDROM() {
				r.need("/storage/"+cmp.Or(r.args["storage"], vol.store.Name), "Datastore.AllocateSpace")
			}
			dieIf(c.target != r.node && !vol.store.Shared, "can't clone VM to node '%s' (VM uses local storage)", c.target.Name)
		}
	}
	for _, key := range sortedKeys(c.conf) {
		r.needDevice(c.newID, r.args["pool"], key, c.conf[key])
	}
	r.needBridges(c.conf, "")
	if other := r.cluster.vms[c.newID]; other != nil {
		dieIf(other.node == r.node && !other.container, "unable to create VM %d: config file already exists", c.newID)
	}
	for _, d := range c.conf.Drives() {
		if !d.IsMedium() {
			c.checkDrive(d)
		}
	}
	return c
}

func (c *cloning) checkDrive(d config.Drive) {
	vol, ofSnapshot := c.cluster.storages.describeOn(c.node, d.File()), c.args.Has("snapname")
	dieIf(vol == nil, "unable to parse volume ID '%s'", d.File())
	dieIf(d.Key == "tpmstate0" && c.full && c.source.running() && !ofSnapshot, "cannot clone TPM state while VM is running")
	what := fmt.Sprintf("'%s' (%s)", d.File(), d.Key)
	if ofSnapshot {
		what = "a snapshot of " + what
	}
	dieIf(c.links(d) && !vol.canLink(ofSnapshot), "Linked clone feature is not supported for %s", what)
	dieIf(!c.links(d) && !vol.canCopy(ofSnapshot), "Full clone feature is not supported for %s", what)
}

func (c *cloning) links(d config.Drive) bool {
	return !c.full && !d.IsCloudInit() && d.Key != "tpmstate0"
}

func cloneVM(r *call) any {
	shared := !r.checkClone().source.running()
	return r.fork("qmclone", r.vmid, func(p *proc) {
		// Until the task has claimed the VMID, other clones to it are accepted too.
		p.sleep(p.cluster.timings.Clone / 4)
		p.lockVMFor(r.vmid, shared, time.Second, func() {
			p.lockVMFor(r.args.Number("newid", 0), false, time.Second, func() { r.checkClone().run(p) })
		})
	})
}

func (c *cloning) run(p *proc) {
	dieIf(p.cluster.vms[c.newID] != nil, "close (rename) atomic file '/etc/pve/nodes/%s/qemu-server/%d.conf' failed: File exists", p.node.Name, c.newID)
	conf, drives := c.inherited()
	v := p.claim(c.newID, config.Settings{"lock": "clone", "description": " qmclone temporary file"})
	v.guest, p.onInterrupt = c.source.guest, "interrupted by signal"
	err := p.volumes().allOrNothing(func(made *[]*volume) {
		p.sleep(p.cluster.timings.Clone * 3 / 4)
		for _, d := range drives {
			conf[d.Key] = c.cloneDrive(p, d, made).String()
			v.conf = conf.Updated(config.Settings{"lock": "clone"})
			copied := (*made)[len(*made)-1]
			copied.system, v.system.guest = v.system, v.guest
			p.actor.Fill(copied.judged, "")
		}
		p.work(0)
	})
	if err != nil {
		p.bestEffort(func() { p.sleep(time.Second) })
		delete(p.cluster.vms, v.id)
		die("clone failed: %s", err)
	}
	v.conf, v.node, v.firewall = conf, c.target, c.source.firewall.clone()
	c.joinPool(v.id)
}

// inherited returns the clone's configuration without the drives that must be copied, and those drives.
func (c *cloning) inherited() (conf config.Settings, drives []config.Drive) {
	conf = c.conf.Without(append(c.conf.KeysOf("unused"), "template", "parent", "snaptime", "vmstate")...)
	for _, key := range sortedKeys(conf) {
		if config.Family(key) == "net" {
			conf[key] = printNIC(config.ParseAs("net", conf[key]).Without("macaddr"))
		} else if config.IsDrive(key) && !config.ParseDrive(key, conf[key]).IsMedium() {
			drives = append(drives, config.ParseDrive(key, conf[key]))
			delete(conf, key)
		}
	}
	conf["smbios1"] = config.PrintProperties("", config.ParseAs("smbios", conf["smbios1"]).Updated(config.Settings{"uuid": identity.NewUUID()}))
	if conf.Has("vmgenid") {
		conf["vmgenid"] = identity.NewUUID()
	}
	conf["name"] = cmp.Or(c.args["name"], "Copy-of-VM-"+cmp.Or(conf["name"], fmt.Sprint(c.vmid)))
	if c.args["description"] != "" {
		putOption(conf, "description", c.args["description"])
	}
	return conf, drives
}

func (c *cloning) cloneDrive(p *proc, d config.Drive, made *[]*volume) config.Drive {
	if !c.links(d) {
		to := p.cluster.storages.storeOn(p.node, cmp.Or(c.args["storage"], p.cluster.storages.describeOn(p.node, d.File()).store.Name))
		vol := p.disks().copyDrive(c.source, d, c.newID, to, c.args, made)
		if source := p.cluster.storages.lookUp(p.node, d.File()); source != nil {
			vol.token = cmp.Or(source.snapshots[c.args["snapname"]], vol.token)
		}
		return onVolume(d, vol)
	}
	p.log("create linked clone of drive %s (%s)", d.Key, d.File())
	base := p.volumes().existing(d.File())
	vol := p.volumes().allocate(base.store, c.newID, "", base.store.formatFor("qcow2"), base.size)
	*made = append(*made, vol)
	vol.token = cmp.Or(base.snapshots[c.args["snapname"]], base.token)
	if base.isBase() && !base.store.traits.IndependentClones {
		vol.base = base
	}
	return onVolume(d, vol)
}

func makeTemplate(r *call) any {
	check := func() *vm {
		v := r.load(r.vmid)
		v.checkLock()
		dieIf(len(v.snapshots) > 0, "unable to create template, because VM contains snapshots")
		dieIf(v.conf.On("template") && !r.args.Has("disk"), "you can't convert a template to a template")
		dieIf(v.running(), "you can't convert a VM to template if VM is running")
		return v
	}
	check()
	return r.forkLocked("qmtemplate", r.vmid, func(p *proc) {
		v := check()
		v.conf["template"] = "1"
		p.work(p.cluster.timings.Create)
		p.disks().convertToBase(v, r.args["disk"])
	})
}

// convertToBase renames every disk, also one that belongs to another VM.
func (ops diskOps) convertToBase(v *vm, only string) {
	for _, d := range v.conf.Drives() {
		if d.IsCDROM() || cmp.Or(only, d.Key) != d.Key {
			continue
		}
		if vol := ops.proc.volumes().existing(d.File()); vol != nil && !vol.store.traits.NoBaseImages && !vol.isBase() {
			vol.rename(baseName(vol.name))
			v.conf[d.Key] = onVolume(d, vol).String()
		}
	}
}
