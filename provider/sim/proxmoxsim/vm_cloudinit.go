package proxmoxsim

import (
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// buildSeed writes the cloud-init image, and makes its volume again if that is missing.
func (ops diskOps) buildSeed(v *vm, conf config.Settings) {
	d, found := conf.CloudInitDrive()
	if !found {
		return
	}
	for _, snippet := range config.ParseAs("cicustom", conf["cicustom"]) {
		ops.proc.volumes().existing(snippet)
	}
	if named := ops.cluster.storages.describeOn(ops.proc.node, d.File()); named.actual() == nil {
		ops.proc.volumes().allocate(named.store, named.owner, named.name, named.format, 4*MiB)
	}
	ops.proc.log("generating cloud-init ISO")
	v.seeded = conf.Clone()
}

func regenerateCloudInit(r *call) any {
	r.lockVM(r.vmid, func() {
		v := r.load(r.vmid)
		v.checkLock()
		r.disks().buildSeed(v, v.conf)
	})
	return nil
}

func showCloudInit(r *call) any {
	v := r.load(r.vmid)
	old, rows := v.seeded, []object{}
	if old == nil || !v.running() {
		old = v.conf
	}
	for _, key := range sortedKeys(old.Updated(v.conf)) {
		changed := old[key] != v.conf[key]
		if !config.IsCloudInitOption(key) || (config.Family(key) == "ipconfig" && !changed) {
			continue
		}
		row := object{"key": key}
		if old.Has(key) {
			row["value"] = config.OptionValue(key, old[key])
		}
		if changed && v.conf.Has(key) {
			row["pending"] = config.OptionValue(key, v.conf[key])
		} else if changed {
			row["delete"] = 1
		}
		rows = append(rows, row)
	}
	return rows
}

func dumpCloudInit(r *call) any {
	v := r.load(r.vmid)
	switch r.args["type"] {
	case "user":
		if v.conf.Has("cipassword") && !r.can(vmPath(v.id), "VM.Config.Cloudinit") {
			return cloudinit.UserData(v.id, v.conf.Updated(config.Settings{"cipassword": "**********"}))
		}
		return cloudinit.UserData(v.id, v.conf)
	case "network":
		return cloudinit.NetworkData(v.conf)
	}
	return "instance-id: " + cloudinit.InstanceID(v.id, v.conf) + "\n"
}

// seedNetwork boots a guest's cloud-init, and returns how the NICs are set up then. That is nil if it finds no drive or seed.
func (g *guestSystems) seedNetwork(v *vm) map[string]cloudinit.Addressing {
	for _, d := range v.conf.Drives() {
		var source *cloudinit.Source
		if d.IsCloudInit() {
			source = cloudinit.ReadDrive(v.id, v.conf)
		} else if vol := g.cluster.storages.lookUp(v.node, d.File()); vol != nil && d.IsCDROM() {
			source = cloudinit.ReadSeed(vol.data, v.conf)
		}
		if source != nil {
			return v.cloudInit.Boot(*source, v.conf)
		}
	}
	return nil
}
