package proxmoxsim

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// containerUpdate is one write of a container's configuration.
type containerUpdate struct {
	values           config.Settings
	deletes, reverts []string
}

// updateContainer is synchronous, whatever it allocates or frees. If any key fails, nothing is saved, and a volume that was made is left.
func updateContainer(r *call) any {
	u := containerUpdate{values: r.containerValues(), deletes: config.SplitList(r.args["delete"]), reverts: config.SplitList(r.args["revert"])}
	dieIf(len(u.values)+len(u.deletes)+len(u.reverts) == 0, "no options specified")
	r.lockVM(r.vmid, func() {
		v := r.load(r.vmid)
		v.checkLock()
		checkDigest(r.args["digest"], v.digest())
		u.check(r, v)
		r.sleep(r.cluster.timings.Config)
		draft := *v
		draft.conf, draft.pending, draft.deletes = v.conf.Clone(), v.pending.Clone(), maps.Clone(v.deletes)
		u.apply(r.containers(), &draft)
		v.conf, v.pending, v.deletes = draft.conf, draft.pending, draft.deletes
		dieIf(!v.conf.Has("arch"), "missing 'arch' - internal error at /usr/share/perl5/PVE/LXC.pm line 729.")
	})
	return nil
}

func (u containerUpdate) check(r *call, v *vm) {
	for _, key := range slices.Concat(u.deletes, u.reverts) {
		r.needContainerKey(key, v.conf, nil)
	}
	for name, keys := range map[string][]string{"delete": u.deletes, "revert": u.reverts} {
		for _, key := range keys {
			badParamIf(config.ContainerOptions[key].Kind == "", name, "unknown option '%s'", key)
			badParamIf(u.values.Has(key), name, "you can't use '-%[1]s' and -%s %[1]s' at the same time", key, name)
		}
	}
	for _, key := range sortedKeys(u.values) {
		r.needContainerKey(key, v.conf, u.values)
	}
	r.checkReplicable(u.values)
}

func (u containerUpdate) apply(ops containerOps, v *vm) {
	modified := map[string]bool{}
	for _, key := range u.reverts {
		delete(v.pending, key)
		delete(v.deletes, key)
	}
	for _, key := range u.deletes {
		if !v.conf.Has(key) && !v.pending.Has(key) {
			continue
		}
		dieIf(key == "memory" || key == "rootfs" || key == "ostype", "unable to delete required option '%s'", key)
		dieIf(key == "unprivileged", "unable to delete read-only option: '%s'", key)
		if config.IsMount(key) || config.Family(key) == "unused" {
			v.checkProtection(fmt.Sprintf("can't remove CT %d drive '%s'", v.id, key))
		}
		delete(v.pending, key)
		modified[key], v.deletes[key] = true, false
	}
	for _, key := range sortedKeys(u.values) {
		value := ops.tidyValue(v, key, u.values[key])
		delete(v.deletes, key)
		modified[key] = true
		ops.proc.put(v.pending, key, value)
		if key == "description" && !v.pending.Has(key) {
			delete(v.conf, key)
		}
	}
	v.dropNoOps()
	badParams(ops.applyPending(v, modified))
}

// applyPending applies the modified keys, or all with nil. A running container takes only some of them.
func (ops containerOps) applyPending(v *vm, modified map[string]bool) map[string]string {
	defer v.tidy()
	problems, failure := map[string]string{}, "unable to apply pending change %s : %s\n"
	if v.running() {
		failure = "unable to hotplug %s: %s\n"
	}
	attempt := func(key string, isLive bool, fn func(*vm, string)) {
		if (modified != nil && !modified[key]) || (v.running() && !isLive) {
			return
		}
		if err := try(func() { fn(v, key) }); err != nil {
			problems[key] = fmt.Sprintf(failure, key, err)
		}
	}
	for _, key := range sortedKeys(v.deletes) {
		attempt(key, goesAtOnce(key), ops.commitDelete)
	}
	for _, key := range sortedKeys(v.pending) {
		attempt(key, ops.appliesAtOnce(v, key), ops.commit)
	}
	return problems
}

var liveContainerKeys = []string{"description", "onboot", "startup", "protection", "hostname", "hookscript", "cores", "tags", "lock", "swap", "cpulimit", "cpuunits"}

// goesAtOnce reports whether a running container lets go of a key. Of its NICs, only those with one digit do.
func goesAtOnce(key string) bool {
	family := config.Family(key)
	return slices.Contains(liveContainerKeys, key) || family == "unused" || (family == "net" && len(key) == len("net0"))
}

func (ops containerOps) appliesAtOnce(v *vm, key string) bool {
	switch config.Family(key) {
	case "net", "memory":
		return true
	case "mp":
		return !v.conf.Has(key)
	case "dev":
		return !v.conf.Has(key) && ops.cluster.version >= 900
	}
	return slices.Contains(liveContainerKeys, key)
}

// commitDelete lists a mount point's volume as unused, whoever owns it. Of an unused volume that a snapshot has, only the key goes.
func (ops containerOps) commitDelete(v *vm, key string) {
	switch config.Family(key) {
	case "mp":
		if d := v.drive(key); !d.IsBind() {
			v.addUnused(d.File())
		}
	case "unused":
		if d := v.drive(key); !v.usesElsewhere(d) && !v.pending.Attaches(d.File(), "") {
			ops.freeIfOwned(v, d)
		}
	}
	delete(v.conf, key)
	delete(v.deletes, key)
}

// commit takes the text of rootfs as it is, so its old volume is listed nowhere.
func (ops containerOps) commit(v *vm, key string) {
	switch config.Family(key) {
	case "net":
		v.pending[key] = printContainerNIC(config.ParseAs("ct-net", v.pending[key]))
	case "mp":
		v.pending[key] = ops.provide(v, config.ParseDrive(key, v.pending[key]), new([]*volume)).String()
		if old := config.ParseDrive(key, v.conf[key]); v.conf.Has(key) && !old.IsBind() {
			v.addUnused(old.File())
		}
	}
	v.commit(key)
}
