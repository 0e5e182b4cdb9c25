package proxmoxsim

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
)

// dropSettled forgets pending changes that would change nothing.
func (v *vm) dropSettled() {
	maps.DeleteFunc(v.pending, func(key, value string) bool { return v.conf[key] == value })
	maps.DeleteFunc(v.deletes, func(key string, _ bool) bool { return !v.conf.has(key) })
}

// setAside lists a drive that has left its slot as unused. The cloud-init drive is freed instead,
// and a failure to do so is swallowed.
func (p *proc) setAside(v *vm, d drive) {
	if d.isCloudInit() {
		p.bestEffort(func() { p.free(p.describeOn(p.node, d.file())) })
		v.seeded = nil
	} else if !d.isCDROM() && p.owned(v, d) != nil {
		v.addUnused(d.file())
	}
}

// deallocate frees a drive's volume, unless it belongs to another VMID.
func (p *proc) deallocate(v *vm, d drive) {
	if vol := p.owned(v, d); vol != nil {
		p.need(vol.store.aclPath(), "Datastore.AllocateSpace")
		dieIf(v.usesElsewhere(d), "unable to delete '%s' - volume is still in use (snapshot?)", d.file())
		p.free(vol)
	}
}

func (p *proc) commitDelete(v *vm, key string) {
	if isDrive(key) && v.deletes[key] {
		p.need(vmPath(v.id), "VM.Config.Disk")
		p.deallocate(v, parseDrive(key, v.conf[key]))
	} else if isDrive(key) {
		p.setAside(v, parseDrive(key, v.conf[key]))
	}
	delete(v.conf, key)
	delete(v.deletes, key)
}

func (v *vm) commit(key string) {
	v.conf[key] = v.pending[key]
	delete(v.pending, key)
}

// applyPending applies everything to a stopped VM. What fails stays pending.
func (p *proc) applyPending(v *vm) map[string]string {
	defer v.tidy()
	problems := map[string]string{}
	attempt := func(key string, fn func()) {
		if err := try(fn); err != nil {
			problems[key] = "unable to apply pending change " + key + " : " + err.Error() + "\n"
			p.log("%s", strings.TrimSpace(problems[key]))
		}
	}
	for _, key := range sortedKeys(v.deletes) {
		attempt(key, func() { p.commitDelete(v, key) })
	}
	v.dropSettled()
	_, reseed := v.pending.cloudInitDrive()
	for _, key := range sortedKeys(v.pending) {
		attempt(key, func() {
			if isDrive(key) && v.conf.has(key) {
				p.setAside(v, parseDrive(key, v.conf[key]))
			}
			v.commit(key)
		})
	}
	if reseed {
		p.buildSeed(v, v.conf)
	}
	return problems
}

func (v *vm) hotplugs(feature string) bool {
	features := cmp.Or(v.conf["hotplug"], "1")
	if features == "1" {
		features = "network,disk,usb"
	}
	return slices.Contains(splitList(features), feature)
}

// hotplug offers a running VM the modified keys, and no older pending ones.
func (p *proc) hotplug(v *vm, modified map[string]bool) map[string]string {
	problems := map[string]string{}
	attempt := func(key string, fn func()) {
		if !modified[key] {
			return
		}
		if err := try(fn); err != nil {
			problems[key] = "hotplug problem - " + err.Error() + "\n"
		}
	}
	for key := range v.pending {
		if takesEffectAtOnce(key) {
			v.commit(key)
		}
	}
	for _, key := range sortedKeys(v.deletes) {
		attempt(key, func() {
			if p.changeLive(v, key, "") {
				p.commitDelete(v, key)
			}
		})
	}
	for _, key := range sortedKeys(v.pending) {
		attempt(key, func() {
			if p.changeLive(v, key, v.pending[key]) {
				v.commit(key)
			}
		})
	}
	if v.hotplugs("cloudinit") {
		p.buildSeed(v, v.conf)
	}
	return problems
}

// changeLive reports whether the running VM took a new value, of which none means a removal.
func (p *proc) changeLive(v *vm, key, value string) bool {
	old := v.conf[key]
	switch {
	case takesEffectAtOnce(key), key == "cpulimit", key == "cpuunits":
		return true
	case key == "hotplug":
		return !strings.Contains(old+value, "memory") && !strings.Contains(old+value, "cpu")
	case key == "tablet":
		return v.hotplugs("usb")
	case family(key) == "usb":
		return v.hotplugs("usb") && slices.Contains([]string{"l26", "win8", "win10", "win11"}, v.conf["ostype"])
	case key == "vcpus" && v.hotplugs("cpu"):
		dieIf(int(toFloat(value)) > p.sampleOf(v).cpus(), "you can't add more vcpus than maxcpus")
		return true
	case key == "memory" && v.hotplugs("memory"):
		checkPluggable(memorySize(value))
		return true
	case key == "balloon":
		return (old == "0") == (value == "0")
	case key == "agent":
		return old != "" && value != "" && maps.Equal(parseAs(key, old).without("fstrim_cloned_disks"), parseAs(key, value).without("fstrim_cloned_disks"))
	case family(key) == "net":
		return p.changeNIC(v, key, value)
	case isDrive(key) && key != "efidisk0" && key != "tpmstate0":
		return p.changeDrive(v, parseDrive(key, old), parseDrive(key, value))
	}
	return false
}

// checkPluggable insists on a fixed first GiB, and on whole modules above it.
func checkPluggable(memory Size) {
	dieIf(memory < GiB, "minimum memory must be 1024MB")
	dieIf(memory%(512*MiB) != 0, "memory size (%d) must be aligned to 512 for hotplugging", memory/MiB)
}

func differ(a, b settings, keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return a[key] != b[key] })
}

func (p *proc) changeNIC(v *vm, key, value string) bool {
	old, next := parseAs("net", v.conf[key]), parseAs("net", value)
	if differ(old, next, "model", "macaddr", "queues", "mtu") || old.has("bridge") != next.has("bridge") {
		if !v.hotplugs("network") {
			return false
		}
		if v.conf.has(key) {
			p.unplug(v, key)
		}
	}
	p.node.checkBridge(next)
	return true
}

func (n *node) checkBridge(nic settings) {
	dieIf(nic.has("bridge") && !slices.Contains(n.Bridges, nic["bridge"]), "bridge '%s' does not exist", nic["bridge"])
}

func (p *proc) changeDrive(v *vm, old, next drive) bool {
	pluggable := v.hotplugs("disk") && (family(old.key) == "scsi" || family(old.key) == "virtio")
	if next.isCloudInit() {
		p.buildSeed(v, v.conf.updated(settings{next.key: next.String()}))
	}
	switch {
	case old.file() == "":
		dieIf(pluggable && next.file() == "none", "unable to parse volume ID 'none'")
		return pluggable
	case next.file() == "":
		if pluggable {
			p.unplug(v, old.key)
		}
		return pluggable
	case old.isCDROM() != next.isCDROM():
		die("unable to change media type")
	case old.isCDROM():
		if next.file() == "none" && old.isCloudInit() {
			p.setAside(v, old)
		}
		return true
	case old.file() == next.file():
		return !differ(old.settings, next.settings, "aio", "discard", "iothread", "queues", "product", "cache", "ssd", "vendor", "ro")
	case pluggable:
		p.unplug(v, old.key)
		p.setAside(v, old)
	}
	return pluggable
}

func (p *proc) unplug(v *vm, key string) {
	dieIf(isDrive(key) && slices.Contains(bootOrder(v.conf["boot"]), key), "can't unplug bootdisk '%s'", key)
	if v.guest.RefusesUnplug {
		p.sleep(5 * time.Second)
		die("error on hot-unplugging device '%s' - still busy in guest?", key)
	}
	p.sleep(time.Second)
}
