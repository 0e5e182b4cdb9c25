package proxmoxsim

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// pendingOps is how a process applies a VM's pending changes, by hotplug or while the VM is stopped.
type pendingOps struct {
	proc    *proc
	cluster *Cluster
}

func (p *proc) pending() pendingOps { return pendingOps{p, p.cluster} }

// dropNoOps forgets pending changes that would change nothing.
func (v *vm) dropNoOps() {
	maps.DeleteFunc(v.pending, func(key, value string) bool { return v.conf[key] == value })
	maps.DeleteFunc(v.deletes, func(key string, _ bool) bool { return !v.conf.Has(key) })
}

func (ops pendingOps) commitDelete(v *vm, key string) {
	if config.IsDrive(key) && v.deletes[key] {
		ops.proc.need(vmPath(v.id), "VM.Config.Disk")
		ops.proc.disks().deallocate(v, config.ParseDrive(key, v.conf[key]))
	} else if config.IsDrive(key) {
		ops.proc.disks().setAside(v, config.ParseDrive(key, v.conf[key]))
	}
	delete(v.conf, key)
	delete(v.deletes, key)
}

func (v *vm) commit(key string) {
	v.conf[key] = v.pending[key]
	delete(v.pending, key)
}

// apply applies everything to a stopped VM. What fails stays pending.
func (ops pendingOps) apply(v *vm) map[string]string {
	defer v.tidy()
	problems := map[string]string{}
	attempt := func(key string, fn func()) {
		if err := try(fn); err != nil {
			problems[key] = "unable to apply pending change " + key + " : " + err.Error() + "\n"
			ops.proc.log("%s", strings.TrimSpace(problems[key]))
		}
	}
	for _, key := range sortedKeys(v.deletes) {
		attempt(key, func() { ops.commitDelete(v, key) })
	}
	v.dropNoOps()
	_, reseed := v.pending.CloudInitDrive()
	for _, key := range sortedKeys(v.pending) {
		attempt(key, func() {
			if config.IsDrive(key) && v.conf.Has(key) {
				ops.proc.disks().setAside(v, config.ParseDrive(key, v.conf[key]))
			}
			v.commit(key)
		})
	}
	if reseed {
		ops.proc.disks().buildSeed(v, v.conf)
	}
	return problems
}

func (v *vm) hotplugs(feature string) bool {
	features := cmp.Or(v.conf["hotplug"], "1")
	if features == "1" {
		features = "network,disk,usb"
	}
	return slices.Contains(config.SplitList(features), feature)
}

// hotplug tries to apply the modified keys to a running VM. Older pending changes are not tried again.
func (ops pendingOps) hotplug(v *vm, modified map[string]bool) map[string]string {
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
		if config.TakesEffectAtOnce(key) {
			v.commit(key)
		}
	}
	for _, key := range sortedKeys(v.deletes) {
		attempt(key, func() {
			if ops.changeLive(v, key, "") {
				ops.commitDelete(v, key)
			}
		})
	}
	for _, key := range sortedKeys(v.pending) {
		attempt(key, func() {
			if ops.changeLive(v, key, v.pending[key]) {
				v.commit(key)
			}
		})
	}
	if v.hotplugs("cloudinit") {
		ops.proc.disks().buildSeed(v, v.conf)
	}
	return problems
}

// changeLive reports whether the running VM accepted a new value. An empty value removes the key.
func (ops pendingOps) changeLive(v *vm, key, value string) bool {
	old := v.conf[key]
	switch {
	case config.TakesEffectAtOnce(key), key == "cpulimit", key == "cpuunits":
		return true
	case key == "hotplug":
		return !strings.Contains(old+value, "memory") && !strings.Contains(old+value, "cpu")
	case key == "tablet":
		return v.hotplugs("usb")
	case config.Family(key) == "usb":
		return v.hotplugs("usb") && slices.Contains([]string{"l26", "win8", "win10", "win11"}, v.conf["ostype"])
	case key == "vcpus" && v.hotplugs("cpu"):
		dieIf(int(config.ToFloat(value)) > ops.cluster.stats.sampleOf(v).cpus(), "you can't add more vcpus than maxcpus")
		return true
	case key == "memory" && v.hotplugs("memory"):
		checkPluggable(memorySize(value))
		return true
	case key == "balloon":
		return (old == "0") == (value == "0")
	case key == "agent":
		return old != "" && value != "" && maps.Equal(config.ParseAs(key, old).Without("fstrim_cloned_disks"), config.ParseAs(key, value).Without("fstrim_cloned_disks"))
	case config.Family(key) == "net":
		return ops.changeNIC(v, key, value)
	case config.IsDrive(key) && key != "efidisk0" && key != "tpmstate0":
		return ops.changeDrive(v, config.ParseDrive(key, old), config.ParseDrive(key, value))
	}
	return false
}

// checkPluggable insists on a fixed first GiB, and on whole modules above it.
func checkPluggable(memory Size) {
	dieIf(memory < GiB, "minimum memory must be 1024MB")
	dieIf(memory%(512*MiB) != 0, "memory size (%d) must be aligned to 512 for hotplugging", memory/MiB)
}

func (ops pendingOps) changeNIC(v *vm, key, value string) bool {
	old, next := config.ParseAs("net", v.conf[key]), config.ParseAs("net", value)
	if config.Differ(old, next, "model", "macaddr", "queues", "mtu") || old.Has("bridge") != next.Has("bridge") {
		if !v.hotplugs("network") {
			return false
		}
		if v.conf.Has(key) {
			ops.unplug(v, key)
		}
	}
	ops.proc.node.checkBridge(next)
	return true
}

func (n *node) checkBridge(nic config.Settings) {
	exists := slices.Contains(n.Bridges, nic["bridge"]) || slices.Contains(n.sdn.vnetsOn(n), nic["bridge"])
	dieIf(nic.Has("bridge") && !exists, "bridge '%s' does not exist", nic["bridge"])
}

func (ops pendingOps) changeDrive(v *vm, old, next config.Drive) bool {
	pluggable := v.hotplugs("disk") && (config.Family(old.Key) == "scsi" || config.Family(old.Key) == "virtio")
	if next.IsCloudInit() {
		ops.proc.disks().buildSeed(v, v.conf.Updated(config.Settings{next.Key: next.String()}))
	}
	switch {
	case old.File() == "":
		dieIf(pluggable && next.File() == "none", "unable to parse volume ID 'none'")
		return pluggable
	case next.File() == "":
		if pluggable {
			ops.unplug(v, old.Key)
		}
		return pluggable
	case old.IsCDROM() != next.IsCDROM():
		die("unable to change media type")
	case old.IsCDROM():
		if next.File() == "none" && old.IsCloudInit() {
			ops.proc.disks().setAside(v, old)
		}
		return true
	case old.File() == next.File():
		return !config.Differ(old.Settings, next.Settings, "aio", "discard", "iothread", "queues", "product", "cache", "ssd", "vendor", "ro")
	case pluggable:
		ops.unplug(v, old.Key)
		ops.proc.disks().setAside(v, old)
	}
	return pluggable
}

func (ops pendingOps) unplug(v *vm, key string) {
	dieIf(config.IsDrive(key) && slices.Contains(config.BootOrder(v.conf["boot"]), key), "can't unplug bootdisk '%s'", key)
	if v.guest.RefusesUnplug {
		ops.proc.sleep(5 * time.Second)
		die("error on hot-unplugging device '%s' - still busy in guest?", key)
	}
	ops.proc.sleep(time.Second)
}
