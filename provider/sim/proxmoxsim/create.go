package proxmoxsim

import (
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
		"meta": fmt.Sprintf("creation-qemu=%s.0,ctime=%d", p.version.qemuVersion(), time.Now().Unix()),
	}
	for _, d := range values.drives() {
		values[d.key] = p.realize(v, d, values, limit, made)
	}
	p.work(p.timings.Create)
	if values.has("tags") && p.version >= 902 {
		values["tags"] = uniqueTags(p.tagStyle, values["tags"])
	}
	if machine := pinnedMachine(p.version, values["ostype"], values["machine"]); machine != "" {
		p.log("pinning machine type to '%s' for Windows guest OS", machine)
		values["machine"] = machine
	}
	conf["boot"] = defaultBootOrder(values)
	for key, value := range values {
		putOption(conf, key, value)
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
