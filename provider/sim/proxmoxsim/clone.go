package proxmoxsim

import (
	"cmp"
	"fmt"
	"time"
)

// cloning is a clone request that has passed its checks.
type cloning struct {
	*call
	source *vm
	conf   settings
	newID  int
	target *node
	full   bool
}

func (r *call) checkClone() *cloning {
	c := &cloning{call: r, newID: r.args.number("newid", 0), target: r.clusterNode(cmp.Or(r.args["target"], r.node.Name))}
	r.needOnVM(c.newID, r.args["pool"], "VM.Allocate")
	r.checkPool()
	if r.args.has("storage") {
		st := r.imageStoreOn(r.node, r.args["storage"])
		r.storeOn(c.target, st.Name)
		dieIf(c.target != r.node && !st.Shared, "can't clone to non-shared storage '%s'", st.Name)
	}
	c.source = r.locate(r.vmid)
	c.source.checkLock()
	c.conf = c.source.conf
	if r.args.has("snapname") {
		c.conf = c.source.snapshot(r.args["snapname"])
	}
	c.full = r.args.on("full") || (!r.args.has("full") && !c.source.conf.on("template"))
	for _, name := range []string{"storage", "format"} {
		dieIf(!c.full && r.args.has(name), "parameter '%s' not allowed for linked clones", name)
	}
	for _, d := range c.conf.drives() {
		if vol := r.describeOn(r.node, d.file()); vol != nil {
			if !d.isCDROM() {
				r.need("/storage/"+cmp.Or(r.args["storage"], vol.store.Name), "Datastore.AllocateSpace")
			}
			dieIf(c.target != r.node && !vol.store.Shared, "can't clone VM to node '%s' (VM uses local storage)", c.target.Name)
		}
	}
	for _, key := range sortedKeys(c.conf) {
		r.needDevice(c.newID, r.args["pool"], key, c.conf[key])
	}
	r.needBridges(c.conf, "")
	if other := r.vms[c.newID]; other != nil {
		dieIf(other.node == r.node && !other.container, "unable to create VM %d: config file already exists", c.newID)
	}
	for _, d := range c.conf.drives() {
		vol := r.describeOn(r.node, d.file())
		dieIf(vol == nil && !d.isMedium(), "unable to parse volume ID '%s'", d.file())
		dieIf(!d.isMedium() && c.links(d) && !vol.isBase(), "Linked clone feature is not supported for '%s' (%s)", d.file(), d.key)
	}
	return c
}

func (c *cloning) links(d drive) bool { return !c.full && !d.isCloudInit() && d.key != "tpmstate0" }

func cloneVM(r *call) any {
	shared := !r.checkClone().source.running()
	return r.fork("qmclone", r.vmid, func(p *proc) {
		// Until the task has claimed the VMID, other clones to it are accepted too.
		p.sleep(p.timings.Clone / 4)
		p.lockVMFor(r.vmid, shared, time.Second, func() {
			p.lockVMFor(r.args.number("newid", 0), false, time.Second, func() { r.checkClone().run(p) })
		})
	})
}

func (c *cloning) run(p *proc) {
	dieIf(p.vms[c.newID] != nil, "close (rename) atomic file '/etc/pve/nodes/%s/qemu-server/%d.conf' failed: File exists", p.node.Name, c.newID)
	conf, drives := c.inherited()
	v := p.claim(c.newID, settings{"lock": "clone", "description": " qmclone temporary file"})
	v.guest, p.onInterrupt = c.source.guest, "interrupted by signal"
	err := p.allOrNothing(func(made *[]*volume) {
		p.sleep(p.timings.Clone * 3 / 4)
		for _, d := range drives {
			conf[d.key] = c.cloneDrive(p, d, made).String()
			v.conf = conf.updated(settings{"lock": "clone"})
		}
		p.work(0)
	})
	if err != nil {
		p.bestEffort(func() { p.sleep(time.Second) })
		delete(p.vms, v.id)
		die("clone failed: %s", err)
	}
	v.conf, v.node, v.firewall = conf, c.target, c.source.firewall.clone()
	c.joinPool(v.id)
}

// inherited is the new configuration, and apart from it the drives that are yet to be copied.
func (c *cloning) inherited() (conf settings, drives []drive) {
	conf = c.conf.without(append(c.conf.keysOf("unused"), "template", "parent", "snaptime", "vmstate")...)
	for _, key := range sortedKeys(conf) {
		if family(key) == "net" {
			conf[key] = printNIC(parseAs("net", conf[key]).without("macaddr"))
		} else if isDrive(key) && !parseDrive(key, conf[key]).isMedium() {
			drives = append(drives, parseDrive(key, conf[key]))
			delete(conf, key)
		}
	}
	conf["smbios1"] = printProperties("", parseAs("smbios", conf["smbios1"]).updated(settings{"uuid": newUUID()}))
	if conf.has("vmgenid") {
		conf["vmgenid"] = newUUID()
	}
	conf["name"] = cmp.Or(c.args["name"], "Copy-of-VM-"+cmp.Or(conf["name"], fmt.Sprint(c.vmid)))
	if c.args["description"] != "" {
		putOption(conf, "description", c.args["description"])
	}
	return conf, drives
}

func (c *cloning) cloneDrive(p *proc, d drive, made *[]*volume) drive {
	if !c.links(d) {
		to := p.storeOn(p.node, cmp.Or(c.args["storage"], p.describeOn(p.node, d.file()).store.Name))
		vol := p.copyDrive(c.source, d, c.newID, to, c.args, made)
		if source := p.lookUp(p.node, d.file()); source != nil {
			vol.token = cmp.Or(source.snapshots[c.args["snapname"]], vol.token)
		}
		return onVolume(d, vol)
	}
	p.log("create linked clone of drive %s (%s)", d.key, d.file())
	base := p.existing(d.file())
	vol := p.allocate(base.store, c.newID, "", base.store.formatFor("qcow2"), base.size)
	*made = append(*made, vol)
	vol.token = base.token
	if base.store.Type != "lvmthin" {
		vol.base = base
	}
	return onVolume(d, vol)
}

func makeTemplate(r *call) any {
	check := func() *vm {
		v := r.load(r.vmid)
		v.checkLock()
		dieIf(len(v.snapshots) > 0, "unable to create template, because VM contains snapshots")
		dieIf(v.conf.on("template") && !r.args.has("disk"), "you can't convert a template to a template")
		dieIf(v.running(), "you can't convert a VM to template if VM is running")
		return v
	}
	check()
	return r.forkLocked("qmtemplate", r.vmid, func(p *proc) {
		v := check()
		v.conf["template"] = "1"
		p.work(p.timings.Create)
		p.convertToBase(v, r.args["disk"])
	})
}

// convertToBase renames every disk, also one that belongs to another VM.
func (p *proc) convertToBase(v *vm, only string) {
	for _, d := range v.conf.drives() {
		if d.isCDROM() || cmp.Or(only, d.key) != d.key {
			continue
		}
		if vol := p.existing(d.file()); vol != nil && vol.store.Type != "lvm" && !vol.isBase() {
			vol.rename(baseName(vol.name))
			v.conf[d.key] = onVolume(d, vol).String()
		}
	}
}
