package proxmoxsim

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

func (r *call) checkPool() {
	if r.args.has("pool") {
		r.pool(r.args["pool"])
	}
}

func (r *call) joinPool(id int) {
	if pool := r.pools[r.args["pool"]]; pool != nil {
		pool.members[vmPath(id)] = true
	}
}

func createVM(r *call) any {
	r.checkPool()
	r.needOnVM(r.vmid, r.args["pool"], "VM.Allocate")
	if r.args.on("start") && r.version >= 902 {
		r.needOnVM(r.vmid, r.args["pool"], "VM.PowerMgmt")
	}
	if r.args.on("ha-managed") {
		r.need("/", "Sys.Console")
	}
	values := r.optionValues()
	for _, key := range sortedKeys(values) {
		r.needDevice(r.vmid, r.args["pool"], key, values[key])
	}
	var v *vm
	err := try(func() {
		r.lockVMFor(r.vmid, false, 5*time.Second, func() { v = r.claim(r.vmid, settings{"lock": "create"}) })
	})
	dieIf(err != nil, "unable to create VM %d - %s", r.vmid, err)
	return r.fork("qmcreate", v.id, func(p *proc) {
		err := p.allOrNothing(func(made *[]*volume) {
			p.lockVMFor(v.id, false, time.Second, func() { v.conf = p.newConfig(v, values, r.args.number("bwlimit", 0), made) })
		})
		if err != nil {
			delete(p.vms, v.id)
			die("unable to create VM %d - %s", v.id, err)
		}
		r.joinPool(v.id)
		if v.conf.on("template") {
			p.convertToBase(v, "")
		}
		if r.args.on("ha-managed") {
			state := settings{"": "stopped", "0": "stopped", "1": "started"}[r.args["start"]]
			p.addHAResource(v.id, settings{"state": state})
		} else if r.args.on("start") {
			p.log("Execute autostart")
			p.forkStart(v.id, false)
		}
	})
}

func (p *proc) newConfig(v *vm, values settings, limit int, made *[]*volume) settings {
	conf := settings{
		"smbios1": "uuid=" + newUUID(), "vmgenid": newUUID(),
		"meta": fmt.Sprintf("creation-qemu=%s.0,ctime=%d", p.qemuVersion(), time.Now().Unix()),
	}
	for _, d := range values.drives() {
		values[d.key] = p.realize(v, d, values, limit, made)
	}
	p.work(p.timings.Create)
	if values.has("tags") && p.version >= 902 {
		values["tags"] = p.uniqueTags(values["tags"])
	}
	if machine := p.pinnedMachine(values["ostype"], values["machine"]); machine != "" {
		p.log("pinning machine type to '%s' for Windows guest OS", machine)
		values["machine"] = machine
	}
	conf["boot"] = defaultBootOrder(values)
	for key, value := range values {
		conf.put(key, value)
	}
	return conf
}

// defaultBootOrder is the first disk, the first CD drive and the first NIC.
func defaultBootOrder(conf settings) string {
	var order []string
	drives := conf.without("efidisk0", "tpmstate0").drives()
	for _, cdrom := range []bool{false, true} {
		if i := slices.IndexFunc(drives, func(d drive) bool { return d.isCDROM() == cdrom }); i >= 0 {
			order = append(order, drives[i].key)
		}
	}
	nics := conf.keysOf("net")
	return printBootOrder(append(order, nics[:min(len(nics), 1)]...))
}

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
	if c.conf = c.source.conf; r.args.has("snapname") {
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
		for _, d := range drives {
			conf[d.key] = c.cloneDrive(p, d, made).String()
			v.conf = conf.updated(settings{"lock": "clone"})
		}
		p.work(p.timings.Clone)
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
		conf.put("description", c.args["description"])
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
		return d.on(vol)
	}
	p.log("create linked clone of drive %s (%s)", d.key, d.file())
	base := p.existing(d.file())
	vol := p.allocate(base.store, c.newID, "", base.store.formatFor("qcow2"), base.size)
	*made = append(*made, vol)
	if vol.token = base.token; base.store.Type != "lvmthin" {
		vol.base = base
	}
	return d.on(vol)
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
			v.conf[d.key] = d.on(vol).String()
		}
	}
}

func (r *call) checkDestroy() *vm {
	v := r.load(r.vmid)
	v.checkProtection(fmt.Sprintf("can't remove VM %d", v.id))
	dieIf(r.ha.resources[v.id] != nil && !r.args.on("purge"), "unable to remove VM %d - used in HA resources and purge parameter not set.", v.id)
	dieIf(v.running(), "VM %d is running - destroy failed", v.id)
	return v
}

func destroyVM(r *call) any {
	r.rootOnly("skiplock")
	r.checkDestroy()
	return r.forkLocked("qmdestroy", r.vmid, func(p *proc) {
		v := r.checkDestroy()
		if v.conf["lock"] != "suspended" {
			r.unlocked(v)
		}
		for _, d := range v.conf.volumes() {
			vol := p.lookUp(p.node, d.file())
			dieIf(v.conf.on("template") && vol != nil && vol.hasLinkedClones(), "base volume '%s' is still in use by linked cloned", d.file())
		}
		p.freeOwned(v)
		if !v.destroyTried && p.faults[StalledDestroy] {
			v.destroyTried = true
			p.stall(nil)
		}
		if r.args.on("destroy-unreferenced-disks") {
			p.freeUnreferenced(v)
		}
		p.work(p.timings.Destroy)
		p.forgetVM(v.id)
		if r.args.on("purge") {
			p.log("purging VM %d from related configurations..", v.id)
			p.ha.remove(v.id, true)
		}
	})
}

// freeOwned swallows every failure, so the task can end well and leave orphans.
func (p *proc) freeOwned(v *vm) {
	drives := v.conf.volumes()
	for _, name := range sortedKeys(v.snapshots) {
		if state := v.snapshots[name]["vmstate"]; state != "" {
			drives = append(drives, parseDrive("vmstate", state))
		}
	}
	seen := map[string]bool{}
	for _, d := range append(drives, v.pending.drives()...) {
		vol := p.owned(v, d)
		if vol == nil || seen[d.file()] {
			continue
		}
		seen[d.file()] = true
		if err := try(func() { p.free(vol) }); err != nil && p.version >= 902 {
			p.warn("Could not remove disk '%s', check manually: %s", d.file(), err)
		} else if err != nil {
			p.log("Could not remove disk '%s', check manually: %s", d.file(), err)
		}
	}
}

func (p *proc) freeUnreferenced(v *vm) {
	var found []*volume
	for _, s := range p.storages {
		if st := s.stores[p.node.Name]; st != nil && s.holds("images") {
			// On files the scan probes each one, and skips one whose probe is interrupted.
			if st.files && st.state.Stalled {
				p.bestEffort(func() { p.activate(st) })
				continue
			}
			p.activate(st)
			found = append(found, st.matching(func(vol *volume) bool { return vol.owner == v.id })...)
		}
	}
	for _, vol := range found {
		p.bestEffort(func() { p.free(vol) })
	}
}

func (c *Cluster) forgetVM(id int) {
	delete(c.vms, id)
	for _, a := range c.accounts {
		delete(a.acl, vmPath(id))
	}
	for _, pool := range c.pools {
		delete(pool.members, vmPath(id))
	}
}
