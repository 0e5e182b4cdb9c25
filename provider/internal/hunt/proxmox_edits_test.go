package hunt

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

const (
	vmToken       = "virt:proxmox:Vm"
	diskToken     = "virt:proxmox:Disk"
	imageToken    = "virt:proxmox:Image"
	seedToken     = "virt:proxmox:CloudInit"
	poolToken     = "virt:proxmox:Pool"
	snapshotToken = "virt:proxmox:Snapshot"
)

var (
	dataSlots = []string{"scsi1", "scsi2", "virtio3", "sata1"}
	// typos maps each mistyped name to the right one.
	typos = map[string]string{"debain-12": "debian-12", "cephpol": "cephpool", "vmbr9": "vmbr0", "pve9": "pve1"}
)

func (c *cluster) start(d *dice) pt.Program {
	u := &user{game: c.game, program: pt.Program{}}
	addVM(u, d)
	for range 4 {
		pick(d, nothing, addDisk, addDisk, addOwnDisk, addOwnDisk, addVM, addAnother, editSetting, editSetting, editBackups, editContainers, editContainers)(u, d)
	}
	return u.program
}

func nothing(*user, *dice) string { return "" }

func (c *cluster) edit(u *user, d *dice) string {
	return pick(d,
		editSetting, editSetting, editSetting, editSetting, addOwnDisk, editDisk, editDisk, dropDisk, dropDisk, editOrigin, editOrigin,
		addDisk, moveDisks, moveDisks, passDisk, addVM, addAnother, editFile, makeTypo, (*user).editAnyResource, (*user).editAnyResource,
		editAbsent, editAbsent, editRebuild, editRebuild, editRebuild, editBackups, editBackups,
		c.addRestored, editBackupJob, editContainers, editContainers, editContainers, editContainers, editContainers, editContainers,
	)(u, d)
}

// freeName returns the first name with that stem which the program does not have. It may be one that it had before.
func freeName(u *user, stem string) string {
	for n := 1; ; n++ {
		name := fmt.Sprint(stem, n)
		if _, taken := u.program[name]; !taken {
			for other, r := range u.program {
				r.Aliases = slices.DeleteFunc(r.Aliases, func(alias string) bool { return alias == name })
				u.program[other] = r
			}
			return name
		}
	}
}

func anyVM(u *user, d *dice) (name string, inputs props) {
	name = pick(d, named(u.program, "Vm")...)
	return name, u.inputs(name)
}

func addVM(u *user, d *dice) string {
	if len(named(u.program, "Vm")) == 3 {
		return ""
	}
	name := freeName(u, "vm")
	number := int(name[len(name)-1] - '0')
	inputs := props{"clone": props{"name": "debian-12"}}
	set(inputs, "node", pick[any](d, "pve1", "pve1", "pve2", nil))
	switch other, _ := anyVM(u, d); d.roll(8) {
	case 1, 2, 3:
		inputs["vmId"] = 200 + number
	case 4:
		inputs["vmId"], inputs["nics"] = 200+number, props{"net0": props{"mac": fmt.Sprint("BC:24:11:00:00:0", number)}}
	case 5:
		inputs["nics"] = props{"net0": props{"ipv4": fmt.Sprintf("10.0.0.%d/24", number)}}
	case 6:
		if other != "" {
			inputs["clone"] = props{"vmId": pt.Ref{Resource: other, Output: "vmId"}}
		}
	}
	u.program[name] = pt.Resource{Type: vmToken, Inputs: inputs}
	return fmt.Sprintf("add %s %v", name, inputs)
}

var settings = map[string][]any{
	"memory":       {"1024M", "3072M", nil},
	"node":         {"pve2", "pve1"},
	"removedDisks": {"delete", "delete", nil},
	"cloudInit":    {props{"userData": "#!/bin/sh\necho 1\n"}, props{"userData": "#!/bin/sh\necho 2\n"}, props{"user": "admin"}, nil},
	"protection":   {true, false},
	"powerState":   {"stopped", "running", nil},
	"restart":      {"never", nil},
	"restartGroup": {"all"},
	"waitFor":      {"agent"},
	"ha":           {props{}, props{"nodes": []string{"pve1", "pve2"}}, nil},
	"description":  {"notes", nil},
}

func editSetting(u *user, d *dice) string {
	name, inputs := anyVM(u, d)
	key := pick(d, append(slices.Sorted(maps.Keys(settings)), "memory", "removedDisks", "removedDisks", "cloudInit", "cloudInit", "name")...)
	if key == "name" {
		return name + " " + set(inputs, key, name+"-x")
	}
	return name + " " + set(inputs, key, cloneValue(pick(d, settings[key]...)))
}

func addOwnDisk(u *user, d *dice) string {
	name, inputs := anyVM(u, d)
	return name + " " + set(below(inputs, "disks"), pick(d, dataSlots...), props{"storage": anyStorage(u, d), "size": "1G"})
}

// addDisk puts a new Disk in a slot, whatever that held.
func addDisk(u *user, d *dice) string {
	if len(named(u.program, "Disk")) == 3 {
		return ""
	}
	disk := freeName(u, "data")
	u.program[disk] = pt.Resource{Type: diskToken, Inputs: props{"storage": anyStorage(u, d), "size": "1G", "node": "pve1", "restart": "auto"}}
	name, inputs := anyVM(u, d)
	return name + " " + set(below(inputs, "disks"), pick(d, dataSlots...), props{"diskId": pt.Ref{Resource: disk, Output: "id"}})
}

func anyDisk(u *user, d *dice) (name string, disks props, slot string) {
	name, inputs := anyVM(u, d)
	disks = object(inputs, "disks")
	return name, disks, pick(d, slices.Sorted(maps.Keys(disks))...)
}

// editDisk moves or grows a disk, a Disk or the system disk.
func editDisk(u *user, d *dice) string {
	name, disks, slot := anyDisk(u, d)
	disk := object(disks, slot)
	if ref, isDisk := disk["diskId"].(pt.Ref); isDisk {
		name, slot, disk = ref.Resource, "", u.inputs(ref.Resource)
	} else if disk == nil {
		slot, disk = "scsi0", below(u.inputs(name), "disks", "scsi0")
	}
	if d.oneIn(3) {
		return name + " " + slot + " " + set(disk, "size", pick(d, "5G", "6G"))
	}
	return name + " " + slot + " " + set(disk, "storage", anyStorage(u, d))
}

func moveDisks(u *user, d *dice) string {
	storage := anyStorage(u, d)
	for _, name := range named(u.program, "Disk") {
		u.inputs(name)["storage"] = storage
	}
	return "every Disk to " + storage
}

// dropDisk drops a slot, or declares what it held in another.
func dropDisk(u *user, d *dice) string {
	name, disks, slot := anyDisk(u, d)
	if slot == "" || slot == "scsi0" {
		return ""
	}
	disk := disks[slot]
	delete(disks, slot)
	if other := pick(d, dataSlots...); d.oneIn(3) {
		return name + " drop " + slot + ", " + set(disks, other, disk)
	}
	return name + " drop " + slot
}

// passDisk exchanges what two VMs have in a slot.
func passDisk(u *user, d *dice) string {
	from, disks, slot := anyDisk(u, d)
	to, inputs := anyVM(u, d)
	if slot == "" || slot == "scsi0" || from == to || refersTo(inputs, from) || refersTo(u.inputs(from), to) {
		return ""
	}
	other := below(inputs, "disks")
	disk := disks[slot]
	set(disks, slot, other[slot])
	other[slot] = disk
	return "exchange " + slot + " of " + from + " and " + to
}

func editOrigin(u *user, d *dice) string {
	name, inputs := anyVM(u, d)
	if d.oneIn(4) {
		return name + " " + set(inputs, "vmId", 210+d.roll(3))
	}
	rebuilds := ""
	if !d.oneIn(3) {
		u.option(name, func(r *pt.Resource) { r.ReplaceOnChanges = []string{"clone"} })
		rebuilds = " with replaceOnChanges"
	}
	return name + " " + set(inputs, "clone", props{"name": pick(d, "ubuntu", "ubuntu", "debian-12", "debain-12")}) + rebuilds
}

func makeTypo(u *user, d *dice) string {
	name, inputs := anyVM(u, d)
	switch d.roll(3) {
	case 0:
		return name + " " + set(below(inputs, "nics", "net0"), "bridge", "vmbr9")
	case 1:
		return name + " " + set(inputs, "node", "pve9")
	}
	return name + " " + set(below(inputs, "disks"), "scsi4", props{"storage": "cephpol", "size": "1G"})
}

// addAnother adds an Image, a CloudInit, a Pool or a Snapshot, and has a Vm use it.
func addAnother(u *user, d *dice) string {
	vm, inputs := anyVM(u, d)
	if vm == "" {
		return ""
	}
	name := freeName(u, pick(d, "snapshot", "snapshot", "image", "seed", "pool"))
	switch volume := (pt.Ref{Resource: name, Output: "volume"}); strings.TrimRight(name, "0123456789") {
	case "snapshot":
		u.program[name] = pt.Resource{Type: snapshotToken, Inputs: props{"vmId": pt.Ref{Resource: vm, Output: "vmId"}}}
	case "image":
		u.program[name] = pt.Resource{Type: imageToken, Inputs: props{"storage": "nas1", "url": "https://images.example/1.qcow2"}}
		below(inputs, "disks")["scsi3"] = props{"storage": "cephpool", "image": volume}
	case "seed":
		u.program[name] = pt.Resource{Type: seedToken, Inputs: props{"storage": "nas1", "userData": "#!/bin/sh\necho 1\n"}}
		inputs["cloudInit"] = props{"seed": volume}
	default:
		u.program[name] = pt.Resource{Type: poolToken, Inputs: props{}}
		inputs["pool"] = pt.Ref{Resource: name, Output: "name"}
	}
	return "add " + name + " for " + vm
}

func editFile(u *user, d *dice) string {
	name := pick(d, slices.Concat(named(u.program, "Image"), named(u.program, "CloudInit"))...)
	switch cmp.Or(u.program[name].Type, "none") {
	case imageToken:
		return name + " " + set(u.inputs(name), "url", fmt.Sprintf("https://images.example/%d.qcow2", 1+d.roll(3)))
	case seedToken:
		return name + " " + set(u.inputs(name), "userData", fmt.Sprintf("#!/bin/sh\necho %d\n", 1+d.roll(3)))
	}
	return ""
}
