package proxmoxsim

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// update is a change of configuration. It is not atomic: each key is made pending in turn, and
// only then is anything applied.
type update struct {
	values           settings
	deletes, reverts []string
	force            bool
	// modified holds the keys that a running VM will be offered.
	modified map[string]bool
	order    []string
}

func unlink(r *call) any {
	r.args["delete"] = r.args["idlist"]
	return updateConfig(r)
}

func updateConfig(r *call) any {
	r.rootOnly("skiplock")
	u := r.newUpdate()
	check := func() *vm {
		v := r.load(r.vmid)
		r.checkConfigDigest(v)
		r.unlocked(v)
		if next := v.withPending().updated(u.values); u.values.has("memory") || u.values.has("balloon") {
			dieIf(Size(next.number("balloon", 0))*MiB > memorySize(next["memory"]), "balloon value too large (must be smaller than assigned memory)")
		}
		return v
	}
	run := func(p *proc) {
		v := check()
		p.log("update VM %d:%s", v.id, describeArgs(r.args.without("node", "vmid", "digest", "background_delay")))
		p.work(p.timings.Config)
		u.apply(p, v)
	}
	if r.method == http.MethodPut {
		r.lockVM(r.vmid, func() { run(r.proc) })
		return nil
	}
	if r.version < 902 {
		r.lockVM(r.vmid, func() { check() })
	}
	check()
	t := r.forkLocked("qmconfig", r.vmid, run)
	return r.awaitOrDetach(t, r.args.number("background_delay", 0), fmt.Sprintf("failed to update VM %d: ", r.vmid))
}

func (r *call) checkConfigDigest(v *vm) {
	dieIf(r.args["digest"] != "" && r.args["digest"] != v.digest(), "checksum mismatch (file change by other user?)")
}

func describeArgs(args settings) (text string) {
	for _, key := range sortedKeys(args) {
		if key == "cipassword" {
			args[key] = "<hidden>"
		}
		text += " -" + key + " " + args[key]
	}
	return text
}

func (r *call) newUpdate() *update {
	badParamIf(r.args.has("force") && !r.args.has("delete"), "delete", "missing property - 'force' requires this property")
	u := &update{
		values: r.optionValues(), force: r.args.on("force"),
		deletes: splitList(strings.ReplaceAll(r.args["delete"], "cdrom", "ide2")), reverts: splitList(r.args["revert"]),
	}
	dieIf(len(u.values)+len(u.deletes)+len(u.reverts) == 0, "no options specified")
	for _, key := range u.reverts {
		badParamIf(options[key].kind == "", "revert", "unknown option '%s'", key)
		badParamIf(u.values.has(key), "delete", "you can't use '-%[1]s' and -revert %[1]s' at the same time", key)
	}
	for _, key := range u.deletes {
		badParamIf(u.values.has(key), "delete", "you can't use '-%[1]s' and -delete %[1]s' at the same time", key)
		badParamIf(slices.Contains(u.reverts, key), "revert", "you can't use '-delete %[1]s' and -revert %[1]s' at the same time", key)
		badParamIf(options[key].kind == "", "delete", "unknown option '%s'", key)
		r.needOption(key)
	}
	return u
}

func (u *update) apply(p *proc, v *vm) {
	defer v.tidy()
	u.modified, u.order = map[string]bool{}, bootOrder(v.conf["boot"])
	for _, key := range u.reverts {
		if v.conf.has(key) {
			u.values[key] = v.conf[key]
		} else if v.pending.has(key) {
			u.deletes = append(u.deletes, key)
		}
	}
	for _, key := range u.deletes {
		u.delete(p, v, key)
	}
	// The server takes the keys in no particular order, so any fixed one will do.
	keys := sortedKeys(u.values)
	slices.SortStableFunc(keys, func(a, b string) int {
		return cmp.Compare(uint(slices.Index(driveKeys, a)), uint(slices.Index(driveKeys, b)))
	})
	for _, key := range keys {
		u.modified[key] = true
		if value := u.values[key]; !v.pending.has(key) || v.pending[key] != value {
			u.set(p, v, key, value)
			delete(v.deletes, key)
			v.tidy()
		}
	}
	v.dropSettled()
	if v.running() {
		badParams(p.hotplug(v, u.modified))
	} else {
		badParams(p.applyPending(v))
	}
}

func (u *update) setOrder(v *vm, order []string) {
	u.order, u.modified["boot"], v.pending["boot"] = order, true, printBootOrder(order)
}

func (u *update) delete(p *proc, v *vm, key string) {
	value, wasPending := cmp.Or(v.conf[key], v.pending[key]), v.pending.has(key)
	if value == "" {
		p.log("cannot delete '%s' - not set in current configuration!", key)
		return
	}
	d := drive{}
	switch {
	case family(key) == "unused":
		d = parseDrive(key, value)
		v.checkProtection(fmt.Sprintf("can't remove unused disk '%s'", d.file()))
		p.deallocate(v, d)
		delete(v.conf, key)
		return
	case key == "tags":
		delete(v.conf, key)
	case isDrive(key):
		d = parseDrive(key, value)
		v.checkProtection(fmt.Sprintf("can't remove drive '%s'", key))
		p.needDrive(v, d)
	default:
		p.needDevice(v.id, "", key, value)
		p.needBridges(v.conf, key)
	}
	delete(v.pending, key)
	if wasPending && isDrive(key) {
		p.setAside(v, d)
	}
	if slices.Contains(u.order, key) {
		u.setOrder(v, slices.DeleteFunc(u.order, func(device string) bool { return device == key }))
	}
	u.modified[key], v.deletes[key] = true, u.force
}

var passwordHash = regexp.MustCompile(`^\$(?:[156]|2[ay])(\$.+){2}`)

func (u *update) set(p *proc, v *vm, key, value string) {
	if v.conf.has(key) {
		p.needDevice(v.id, "", key, v.conf[key])
		p.needBridges(v.conf, key)
	}
	p.needDevice(v.id, "", key, value)
	switch {
	case isDrive(key):
		value = u.setDrive(p, v, parseDrive(key, value))
	case key == "sshkeys" && value == "":
		return
	case key == "description" && strings.TrimSpace(value) == "":
		delete(v.conf, key)
	case key == "tags":
		value = uniqueTags(p.tagStyle, value)
	case key == "cipassword":
		if !passwordHash.MatchString(value) && !strings.HasPrefix(v.conf["ostype"], "w") {
			salt := rand.Text()[:8]
			value = "$5$" + salt + "$" + digestOf(salt, value)
		}
		putOption(v.conf, key, value)
		return
	case key == "ostype" && !u.values.has("machine") && !v.pending.has("machine") && !u.modified["machine"]:
		if machine := pinnedMachine(p.version, value, v.conf["machine"]); machine != "" {
			v.pending["machine"] = machine
		}
	case key == "boot" && len(bootOrder(value)) > 0:
		for _, device := range bootOrder(value) {
			exists := v.conf.has(device) || v.pending.has(device) || u.values.has(device)
			dieIf(!exists || slices.Contains(u.deletes, device), "invalid bootorder: device '%s' does not exist'", device)
		}
		value = printBootOrder(bootOrder(value))
	}
	putOption(v.pending, key, value)
}

func (u *update) setDrive(p *proc, v *vm, d drive) (value string) {
	if v.conf.has(d.key) {
		old := parseDrive(d.key, v.conf[d.key])
		p.needDrive(v, old)
		dieIf(d.key == "tpmstate0" && old.file() == d.file() && cmp.Or(old.settings["version"], "v1.2") != cmp.Or(d.settings["version"], "v1.2"),
			"cannot change TPM state version after creation")
	}
	p.needDrive(v, d)
	if v.pending.has(d.key) {
		p.setAside(v, parseDrive(d.key, v.pending[d.key]))
	}
	if err := p.allOrNothing(func(made *[]*volume) { value = p.realize(v, d, nil, 0, made) }); err != nil {
		panic(err)
	}
	if len(u.order) > 0 && d.isMedium() && !slices.Contains(u.order, d.key) {
		u.setOrder(v, append(u.order, d.key))
	}
	return value
}
