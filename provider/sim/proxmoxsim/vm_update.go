package proxmoxsim

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/GehirnInc/crypt/sha256_crypt"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// update is a change of configuration. It is not atomic: each key is made pending in turn, and
// only then is anything applied.
type update struct {
	values           config.Settings
	deletes, reverts []string
	force            bool
	// modified holds the keys to try to hotplug.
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
	r.checkReplicable(u.values)
	check := func() *vm {
		v := r.load(r.vmid)
		r.checkConfigDigest(v)
		r.unlocked(v)
		if next := v.withPending().Updated(u.values); u.values.Has("memory") || u.values.Has("balloon") {
			dieIf(Size(next.Number("balloon", 0))*MiB > memorySize(next["memory"]), "balloon value too large (must be smaller than assigned memory)")
		}
		return v
	}
	run := func(p *proc) {
		v := check()
		p.log("update VM %d:%s", v.id, describeArgs(r.args.Without("node", "vmid", "digest", "background_delay")))
		p.work(p.cluster.timings.Config)
		u.apply(p, v)
	}
	if r.method == http.MethodPut {
		r.lockVM(r.vmid, func() { run(r.proc) })
		return nil
	}
	if r.cluster.version < 902 {
		r.lockVM(r.vmid, func() { check() })
	}
	check()
	t := r.forkLocked("qmconfig", r.vmid, run)
	return r.awaitOrDetach(t, r.args.Number("background_delay", 0), fmt.Sprintf("failed to update VM %d: ", r.vmid))
}

func (r *call) checkConfigDigest(v *vm) {
	dieIf(r.args["digest"] != "" && r.args["digest"] != v.digest(), "checksum mismatch (file change by other user?)")
}

func describeArgs(args config.Settings) (text string) {
	for _, key := range sortedKeys(args) {
		if key == "cipassword" {
			args[key] = "<hidden>"
		}
		text += " -" + key + " " + args[key]
	}
	return text
}

func (r *call) newUpdate() *update {
	badParamIf(r.args.Has("force") && !r.args.Has("delete"), "delete", "missing property - 'force' requires this property")
	u := &update{
		values: r.options().values(), force: r.args.On("force"),
		deletes: config.SplitList(strings.ReplaceAll(r.args["delete"], "cdrom", "ide2")), reverts: config.SplitList(r.args["revert"]),
	}
	dieIf(len(u.values)+len(u.deletes)+len(u.reverts) == 0, "no options specified")
	for _, key := range u.reverts {
		badParamIf(config.Options[key].Kind == "", "revert", "unknown option '%s'", key)
		badParamIf(u.values.Has(key), "delete", "you can't use '-%[1]s' and -revert %[1]s' at the same time", key)
	}
	for _, key := range u.deletes {
		badParamIf(u.values.Has(key), "delete", "you can't use '-%[1]s' and -delete %[1]s' at the same time", key)
		badParamIf(slices.Contains(u.reverts, key), "revert", "you can't use '-delete %[1]s' and -revert %[1]s' at the same time", key)
		badParamIf(config.Options[key].Kind == "", "delete", "unknown option '%s'", key)
		r.options().needOption(key)
	}
	return u
}

func (u *update) apply(p *proc, v *vm) {
	defer v.tidy()
	u.modified, u.order = map[string]bool{}, config.BootOrder(v.conf["boot"])
	for _, key := range u.reverts {
		if v.conf.Has(key) {
			u.values[key] = v.conf[key]
		} else if v.pending.Has(key) {
			u.deletes = append(u.deletes, key)
		}
	}
	for _, key := range u.deletes {
		u.delete(p, v, key)
	}
	// The server takes the keys in no particular order, so any fixed one will do.
	keys := sortedKeys(u.values)
	slices.SortStableFunc(keys, func(a, b string) int {
		return cmp.Compare(uint(slices.Index(config.DriveKeys, a)), uint(slices.Index(config.DriveKeys, b)))
	})
	for _, key := range keys {
		u.modified[key] = true
		if value := u.values[key]; !v.pending.Has(key) || v.pending[key] != value {
			u.set(p, v, key, value)
			delete(v.deletes, key)
			v.tidy()
		}
	}
	v.dropNoOps()
	if v.running() {
		badParams(p.pending().hotplug(v, u.modified))
	} else {
		badParams(p.pending().apply(v))
	}
}

func (u *update) setOrder(v *vm, order []string) {
	u.order, u.modified["boot"], v.pending["boot"] = order, true, config.PrintBootOrder(order)
}

func (u *update) delete(p *proc, v *vm, key string) {
	value, wasPending := cmp.Or(v.conf[key], v.pending[key]), v.pending.Has(key)
	if value == "" {
		p.log("cannot delete '%s' - not set in current configuration!", key)
		return
	}
	d := config.Drive{}
	switch {
	case config.Family(key) == "unused":
		d = config.ParseDrive(key, value)
		v.checkProtection(fmt.Sprintf("can't remove unused disk '%s'", d.File()))
		p.disks().deallocate(v, d)
		delete(v.conf, key)
		return
	case key == "tags":
		p.needTags(v.id, value, "")
		delete(v.conf, key)
	case config.IsDrive(key):
		d = config.ParseDrive(key, value)
		v.checkProtection(fmt.Sprintf("can't remove drive '%s'", key))
		p.needDrive(v, d)
	default:
		p.needDevice(v.id, "", key, value)
		p.needBridges(v.conf, key)
	}
	delete(v.pending, key)
	if wasPending && config.IsDrive(key) {
		p.disks().setAside(v, d)
	}
	if slices.Contains(u.order, key) {
		u.setOrder(v, slices.DeleteFunc(u.order, func(device string) bool { return device == key }))
	}
	u.modified[key], v.deletes[key] = true, u.force
}

var passwordHash = regexp.MustCompile(`^\$(?:[156]|2[ay])(\$.+){2}`)

func (u *update) set(p *proc, v *vm, key, value string) {
	if v.conf.Has(key) {
		p.needDevice(v.id, "", key, v.conf[key])
		p.needBridges(v.conf, key)
	}
	p.needDevice(v.id, "", key, value)
	switch {
	case config.IsDrive(key):
		value = u.setDrive(p, v, config.ParseDrive(key, value))
	case key == "sshkeys" && value == "":
		return
	case key == "description" && strings.TrimSpace(value) == "":
		delete(v.conf, key)
	case key == "tags":
		p.needTags(v.id, v.conf[key], value)
		value = config.UniqueTags(p.cluster.tagStyle, value)
	case key == "cipassword":
		if !passwordHash.MatchString(value) && !strings.HasPrefix(v.conf["ostype"], "w") {
			hash, err := sha256_crypt.New().Generate([]byte(value), []byte("$5$"+rand.Text()[:8]))
			dieIf(err != nil, "Failed to hash password!")
			value = hash
		}
		putOption(v.conf, key, value)
		return
	case key == "ostype" && !u.values.Has("machine") && !v.pending.Has("machine") && !u.modified["machine"]:
		if machine := config.PinnedMachine(p.cluster.version, value, v.conf["machine"]); machine != "" {
			v.pending["machine"] = machine
		}
	case key == "boot" && len(config.BootOrder(value)) > 0:
		u.checkBootOrder(v, config.BootOrder(value))
		value = config.PrintBootOrder(config.BootOrder(value))
	}
	putOption(v.pending, key, value)
}

// checkBootOrder fails on a device that will not exist after the update.
func (u *update) checkBootOrder(v *vm, order []string) {
	for _, device := range order {
		exists := v.conf.Has(device) || v.pending.Has(device) || u.values.Has(device)
		dieIf(!exists || slices.Contains(u.deletes, device), "invalid bootorder: device '%s' does not exist'", device)
	}
}

func (u *update) setDrive(p *proc, v *vm, d config.Drive) (value string) {
	if v.conf.Has(d.Key) {
		old := config.ParseDrive(d.Key, v.conf[d.Key])
		p.needDrive(v, old)
		dieIf(d.Key == "tpmstate0" && old.File() == d.File() && cmp.Or(old.Settings["version"], "v1.2") != cmp.Or(d.Settings["version"], "v1.2"),
			"cannot change TPM state version after creation")
	}
	p.needDrive(v, d)
	if v.pending.Has(d.Key) {
		p.disks().setAside(v, config.ParseDrive(d.Key, v.pending[d.Key]))
	}
	if err := p.volumes().allOrNothing(func(made *[]*volume) { value = p.disks().provide(v, d, nil, 0, made) }); err != nil {
		panic(err)
	}
	if len(u.order) > 0 && d.IsMedium() && !slices.Contains(u.order, d.Key) {
		u.setOrder(v, append(u.order, d.Key))
	}
	return value
}
