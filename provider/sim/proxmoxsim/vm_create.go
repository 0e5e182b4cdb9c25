package proxmoxsim

import (
	"fmt"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/identity"
)

func (r *call) checkPool() {
	if r.args.Has("pool") {
		r.cluster.pools.get(r.args["pool"])
	}
}

func (r *call) joinPool(id int) {
	if pool := r.cluster.pools[r.args["pool"]]; pool != nil {
		pool.members[vmPath(id)] = true
	}
}

func createVM(r *call) any {
	r.checkPool()
	r.needOnVM(r.vmid, r.args["pool"], "VM.Allocate")
	if r.args.On("start") && r.cluster.version >= 902 {
		r.needOnVM(r.vmid, r.args["pool"], "VM.PowerMgmt")
	}
	if r.args.On("ha-managed") {
		r.need("/", "Sys.Console")
	}
	values := r.options().values()
	for _, key := range sortedKeys(values) {
		r.needDevice(r.vmid, r.args["pool"], key, values[key])
	}
	if r.args.Has("archive") {
		return restoreVM(r, values)
	}
	var v *vm
	err := try(func() {
		r.lockVMFor(r.vmid, false, 5*time.Second, func() { v = r.claim(r.vmid, config.Settings{"lock": "create"}) })
	})
	dieIf(err != nil, "unable to create VM %d - %s", r.vmid, err)
	return r.fork("qmcreate", v.id, func(p *proc) {
		err := p.volumes().allOrNothing(func(made *[]*volume) {
			p.lockVMFor(v.id, false, time.Second, func() { v.conf = p.newConfig(v, values, r.args.Number("bwlimit", 0), made) })
		})
		if err != nil {
			delete(p.cluster.vms, v.id)
			die("unable to create VM %d - %s", v.id, err)
		}
		r.joinPool(v.id)
		if v.conf.On("template") {
			p.disks().convertToBase(v, "")
		}
		if r.args.On("ha-managed") {
			state := config.Settings{"": "stopped", "0": "stopped", "1": "started"}[r.args["start"]]
			p.cluster.ha.add(v.id, config.Settings{"state": state})
		} else if r.args.On("start") {
			p.log("Execute autostart")
			p.power().forkStart(v.id, false)
		}
	})
}

func (p *proc) newConfig(v *vm, values config.Settings, limit int, made *[]*volume) config.Settings {
	conf := config.Settings{
		"smbios1": "uuid=" + identity.NewUUID(), "vmgenid": identity.NewUUID(),
		"meta": fmt.Sprintf("creation-qemu=%s.0,ctime=%d", p.cluster.version.QEMUVersion(), time.Now().Unix()),
	}
	for _, d := range values.Drives() {
		values[d.Key] = p.disks().provide(v, d, values, limit, made)
	}
	p.work(p.cluster.timings.Create)
	if values.Has("tags") && p.cluster.version >= 902 {
		p.needTags(v.id, "", values["tags"])
		values["tags"] = config.UniqueTags(p.cluster.tagStyle, values["tags"])
	}
	if machine := config.PinnedMachine(p.cluster.version, values["ostype"], values["machine"]); machine != "" {
		p.log("pinning machine type to '%s' for Windows guest OS", machine)
		values["machine"] = machine
	}
	conf["boot"] = config.DefaultBootOrder(values)
	for key, value := range values {
		putOption(conf, key, value)
	}
	return conf
}
