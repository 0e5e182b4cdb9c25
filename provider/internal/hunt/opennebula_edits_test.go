package hunt

import (
	"fmt"
	"maps"
	"slices"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

const (
	machineToken    = "virt:opennebula:Vm"
	persistentToken = "virt:opennebula:Disk"
	downloadToken   = "virt:opennebula:Image"
)

var (
	datastores  = []string{"default", "fast"}
	dataTargets = []string{"vdb", "vdb", "vdc", "hdb"}
	// misspelt maps each mistyped name to the right one.
	misspelt = map[string]string{"debain-12": "debian-12", "ubunut": "ubuntu", "privat": "private", "host9": "host0", "fsat": "fast"}
)

func (c *cloud) start(d *dice) pt.Program {
	c.install(d)
	u := &user{program: pt.Program{}}
	c.addMachine(u, d)
	for range 4 {
		pick(d, c.addDisk, c.addDisk, c.addOwnDisk, c.addOwnDisk, c.addMachine, c.addImage, c.editSetting, c.editSetting)(u, d)
	}
	return u.program
}

func (c *cloud) edit(u *user, d *dice) string {
	return pick(d,
		c.editSetting, c.editSetting, c.editSetting, c.editSetting, c.addOwnDisk, c.addOwnDisk, c.growDisk, c.dropDisk, c.dropDisk, c.dropDisk,
		c.editOrigin, c.editOrigin, c.addDisk, c.moveDisk, c.passDisk, c.addMachine, c.addImage, c.editImage, c.makeTypo,
		(*user).editAnyResource, (*user).editAnyResource,
	)(u, d)
}

func (*cloud) addMachine(u *user, d *dice) string {
	if len(named(u.program, "Vm")) == 3 {
		return ""
	}
	name := freeName(u, "vm")
	inputs := props{"template": "debian-12"}
	if d.oneIn(3) {
		inputs["nics"] = props{"eth0": props{"ipv4": "10.0.1." + name[len("vm"):]}}
	}
	u.program[name] = pt.Resource{Type: machineToken, Inputs: inputs}
	return fmt.Sprintf("add %s %v", name, inputs)
}

var machineSettings = map[string][]any{
	"memory":       {"2048M", "3072M", pt.Unknown{Value: "4096M"}, nil},
	"host":         {"host1", "host0", nil},
	"removedDisks": {"delete", "delete", nil},
	"powerState":   {"stopped", "running", nil},
	"restart":      {"never", nil},
	"restartGroup": {"all"},
	"description":  {"notes", nil},
	"destroyMode":  {"shutdown", "stop"},
}

func (*cloud) editSetting(u *user, d *dice) string {
	name, inputs := anyVM(u, d)
	key := pick(d, append(slices.Sorted(maps.Keys(machineSettings)), "memory", "removedDisks", "removedDisks", "name")...)
	if key == "name" {
		return name + " " + set(inputs, key, name+"-x")
	}
	return name + " " + set(inputs, key, pick(d, machineSettings[key]...))
}

func (*cloud) addOwnDisk(u *user, d *dice) string {
	name, inputs := anyVM(u, d)
	return name + " " + set(below(inputs, "disks"), pick(d, dataTargets...), pick(d, props{"image": "ubuntu"}, props{"image": "ubuntu"}, props{"size": "1G"}))
}

// addDisk puts a new Disk at a target, whatever that held.
func (*cloud) addDisk(u *user, d *dice) string {
	if len(named(u.program, "Disk")) == 3 {
		return ""
	}
	disk := freeName(u, "data")
	u.program[disk] = pt.Resource{Type: persistentToken, Inputs: props{"datastore": pick(d, datastores...), "size": "1G"}}
	if d.oneIn(4) {
		return "add " + disk
	}
	name, inputs := anyVM(u, d)
	return name + " " + set(below(inputs, "disks"), pick(d, dataTargets...), props{"diskId": pt.Ref{Resource: disk, Output: "id"}})
}

// growDisk resizes a disk, a Disk or the system disk.
func (*cloud) growDisk(u *user, d *dice) string {
	name, disks, target := anyDisk(u, d)
	disk := object(disks, target)
	if ref, isDisk := disk["diskId"].(pt.Ref); isDisk {
		name, target, disk = ref.Resource, "", u.inputs(ref.Resource)
	} else if disk == nil {
		target, disk = "vda", below(u.inputs(name), "disks", "vda")
	}
	return name + " " + target + " " + set(disk, "size", pick(d, "5G", "6G"))
}

func (*cloud) moveDisk(u *user, d *dice) string {
	name := pick(d, named(u.program, "Disk")...)
	return name + " " + set(u.inputs(name), "datastore", pick(d, datastores...))
}

// dropDisk drops a target, or declares what it held at another.
func (*cloud) dropDisk(u *user, d *dice) string {
	name, disks, target := anyDisk(u, d)
	if target == "" || target == "vda" {
		return ""
	}
	disk := disks[target]
	delete(disks, target)
	if other := pick(d, dataTargets...); d.oneIn(3) {
		return name + " drop " + target + ", " + set(disks, other, disk)
	}
	return name + " drop " + target
}

// passDisk exchanges what two VMs have at a target.
func (*cloud) passDisk(u *user, d *dice) string {
	from, disks, target := anyDisk(u, d)
	to, inputs := anyVM(u, d)
	if target == "" || target == "vda" || from == to {
		return ""
	}
	other := below(inputs, "disks")
	disk := disks[target]
	set(disks, target, other[target])
	other[target] = disk
	return "exchange " + target + " of " + from + " and " + to
}

func (*cloud) editOrigin(u *user, d *dice) string {
	name, inputs := anyVM(u, d)
	rebuilds := ""
	if !d.oneIn(3) {
		u.option(name, func(r *pt.Resource) { r.ReplaceOnChanges = []string{"template"} })
		rebuilds = " with replaceOnChanges"
	}
	return name + " " + set(inputs, "template", pick(d, "ubuntu", "ubuntu", "debian-12", "debain-12")) + rebuilds
}

func (*cloud) makeTypo(u *user, d *dice) string {
	name, inputs := anyVM(u, d)
	switch d.roll(4) {
	case 0:
		return name + " " + set(below(inputs, "nics", "eth0"), "network", "privat")
	case 1:
		return name + " " + set(inputs, "host", "host9")
	case 2:
		name = pick(d, slices.Concat(named(u.program, "Disk"), named(u.program, "Image"))...)
		return name + " " + set(u.inputs(name), "datastore", "fsat")
	}
	return name + " " + set(below(inputs, "disks"), "vde", props{"image": "ubunut"})
}

// addImage adds an Image, with a name or without, and mostly has a Vm use it.
func (*cloud) addImage(u *user, d *dice) string {
	name := freeName(u, "image")
	inputs, output := props{"datastore": "default", "url": "https://images.example/1.qcow2"}, "id"
	if d.oneIn(2) {
		inputs["name"], output = name+"-x", "name"
	}
	u.program[name] = pt.Resource{Type: downloadToken, Inputs: inputs}
	vm, machine := anyVM(u, d)
	if d.oneIn(3) {
		return fmt.Sprintf("add %s %v", name, inputs)
	}
	below(machine, "disks")["vdd"] = props{"image": pt.Ref{Resource: name, Output: output}}
	return fmt.Sprintf("add %s %v for %s", name, inputs, vm)
}

func (*cloud) editImage(u *user, d *dice) string {
	name := pick(d, named(u.program, "Image")...)
	if d.oneIn(3) {
		return name + " " + set(u.inputs(name), "datastore", pick(d, datastores...))
	}
	return name + " " + set(u.inputs(name), "url", pick(d, "https://images.example/2.qcow2", "https://images.example/1.qcow2", missingURL))
}
