package hunt

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/property"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// remedies does what the errors say, and no more than a user could who has only the error to go by.
func (c *cluster) remedies() []remedy {
	return append(slices.Concat(c.containerRemedies(), rebuildRemedies(), c.backupRemedies(), restoreRemedies),
		allowSlot,
		when(`"(debain-12|cephpol|vmbr9|pve9)".* Valid choices`, func(u *user, name string, m []string) { correct(u.inputs(name), m[1]) }),
		when(`is offline. Bring it back|Check that the node is up|[Bb]ring (it|that node) back|on any online node`, func(*user, string, []string) {
			c.byRemedy("bring the node back", c.bringNodeBack())
			time.Sleep(bootTime)
		}),
		when(`(?:disks\.(\w+)\.)?size: is \w+, but .* disks never shrink. Set it to (\w+) or more`, func(u *user, name string, m []string) {
			if inputs := u.inputs(name); m[1] == "" {
				inputs["size"] = m[2]
			} else {
				below(inputs, "disks", m[1])["size"] = m[2]
			}
		}),
		when(`disks\.(\w+): a new disk needs a (storage|size)`, func(u *user, name string, m []string) {
			below(u.inputs(name), "disks", m[1])[m[2]] = map[string]string{"storage": "cephpool", "size": "6G"}[m[2]]
		}),
		when(`vmId: .*(Choose|choose) another`, func(u *user, name string, _ []string) {
			c.lastVMID++
			u.inputs(name)["vmId"] = c.lastVMID
		}),
		when(`cloudInit.seed configures the network. Drop one of them`, func(u *user, name string, _ []string) { delete(u.inputs(name), "cloudInit") }),
		when(`(\w+) of VM (\d+) .* no longer holds Disk .* set onDiskCopy: adopt(.*onDiskCopy: detach)?(.*in the web interface)?`, c.resolveCopy),
		when(`(\S+) (?:of VM .* )?is not on its storage.*set onDiskCopy: adopt.*drop the Disk from the program`, c.adoptOrDrop),
		when("`qm unlock (\\d+)`", func(_ *user, _ string, m []string) {
			c.byRemedy("unlock VM "+m[1], c.do(c.guest(m[1]), http.MethodPost, "/config", "delete", "lock", "skiplock", "1"))
		}),
		when(`qm unlock (\d+); qm destroy`, func(_ *user, _ string, m []string) {
			c.byRemedy("unlock and destroy VM "+m[1], c.do(c.guest(m[1]), http.MethodDelete, "", "skiplock", "1", "destroy-unreferenced-disks", "1"))
		}),
		when(`VM (\d+) .* add this to its notes as a line of its own: (.*})`, func(_ *user, _ string, m []string) {
			holder := c.guest(m[1])
			c.byRemedy("put the line back", c.do(holder, http.MethodPut, "/config", "description", holder.Config["description"]+"\n"+m[2]))
		}),
		when(`half (destroyed|deleted).*pulumi destroy`, func(u *user, name string, _ []string) {
			finish := command{destroy: true, target: u.nameInState(name)}
			if len(u.run(finish)) > 0 {
				u.mend(command{destroy: true}, u.run(command{destroy: true}))
			}
		}),
		when(`pulumi state delete`, func(u *user, name string, _ []string) { u.Forget(name) }),
		when(`VM (\d+) .* and is in the way. Delete that VM by hand`, func(_ *user, _ string, m []string) {
			c.byRemedy("delete VM "+m[1], c.destroy(c.guest(m[1])))
		}),
		when(`nics.net0.(\w+): .* which runs.* use another`, func(u *user, name string, m []string) {
			delete(below(u.inputs(name), "nics", "net0"), m[1])
		}),
		when(`VM (\d+) .* has already replaced it, turn Protection off`, func(u *user, name string, m []string) {
			if strings.Contains(name, "replaced") || u.Get(name) == nil {
				c.byRemedy("turn protection off", c.do(c.guest(m[1]), http.MethodPut, "/config", "protection", "0"))
			}
		}),
		when(`disks.(\w+).diskId: .* drop one from its VM in an update of its own`, func(u *user, name string, m []string) {
			delete(below(u.inputs(name), "disks"), m[1])
		}),
		when(`is also attached to VM (\d+) .*\(as (\w+)\). Detach it there`, c.dropFromVM),
		when(`of VM (\d+) .*or detach (\w+) to get a disk of this VM's own`, c.dropFromVM),
		when(`VM (\d+) .* Restart it first`, func(_ *user, _ string, m []string) {
			c.byRemedy("restart", c.do(c.guest(m[1]), http.MethodPost, "/status/reboot"))
			time.Sleep(bootTime)
		}),
		when(`pool (\w+) still has .*Take them out of it`, func(_ *user, _ string, m []string) {
			for _, vm := range c.VMs() {
				if vm.Pool == m[1] {
					c.byRemedy("empty the pool", c.call(http.MethodPut, "/pools", "poolid", m[1], "vms", fmt.Sprint(vm.ID), "delete", "1"))
				}
			}
		}),
		when(`that ha.nodes prefers. Drop node`, func(u *user, name string, _ []string) { delete(u.inputs(name), "node") }),
		when(`Use another name`, func(u *user, name string, _ []string) {
			c.lastVMID++
			u.inputs(name)["name"] = fmt.Sprint("other", c.lastVMID)
		}),
		when(`disks\.(\w+)\S*: .*Move (?:the Disk|it) to a shared storage`, c.moveToShared),
		when(`name a storage that both nodes have for every disk \(([\w, ]+)\)`, shareEveryDisk),
		when(`To do without its data, take (\w+) off VM (\d+)`, func(_ *user, _ string, m []string) { c.detach(c.guest(m[2]), m[1]) }),
		when("Finish that with `pulumi up --refresh` of a program that has the Disk", func(u *user, name string, _ []string) {
			u.heard(u.Refresh())
			c.upAsStored(u, name, nil)
		}),
		when(`(\w+) of VM (\d+) .* or take the LUN off that VM`, func(_ *user, _ string, m []string) { c.detach(c.guest(m[2]), m[1]) }),
		when(`(?:disks\.(\w+)|storage): replication job .* Use a ZFS or a shared storage, or set replicate: false`, func(u *user, name string, m []string) {
			if m[1] == "" {
				u.inputs(name)["storage"] = "cephpool"
			} else {
				below(u.inputs(name), "disks", m[1])["replicate"] = false
			}
		}),
		when("Mend that, and run `pulumi up` again", func(*user, string, []string) {}),
		when(`Set protection: false`, c.unprotect),
		when(`with restart: auto`, func(u *user, name string, _ []string) { u.inputs(name)["restart"] = "auto" }),
		when(`snapshot "([\w-]+)".*[Dd]elete that snapshot`, c.deleteSnapshot),
		when(`disks.(\w+).image: the clone gets .*Use another slot`, func(u *user, name string, m []string) { useAnotherSlot(u, name, m[1]) }),
		when(`Use qcow2 on a file storage`, func(u *user, name string, _ []string) { drop(u.program, name) }),
		when(`(?m)^(?:disks\.)?(\w+): .*Use another slot, or detach that disk`, func(u *user, name string, m []string) {
			if vm, exists := c.guestOf(u, name); exists && vm.Config[m[1]] != "" {
				c.detach(vm, m[1])
				return
			}
			useAnotherSlot(u, name, m[1])
		}),
		when(`in use by VM (\d+) .*\((?:pending, )?as (\w+)\).*Drop (it|the Disk) from that (?:VM|guest)`, c.dropFromVM),
		when(`qm set (\d+) --(revert|delete) (\w+)`, func(_ *user, _ string, m []string) {
			c.byRemedy(m[2]+" "+m[3], c.do(c.guest(m[1]), http.MethodPost, "/config", m[2], m[3]))
		}),
		when(`VM (\d+) .*Shut it down from inside`, func(_ *user, _ string, m []string) {
			c.byRemedy("shut down from inside", c.PowerOff(c.guest(m[1]).ID))
		}),
	)
}

func (c *cluster) guest(vmid string) sim.VM {
	id, _ := strconv.Atoi(vmid)
	vm, _ := c.VM(id)
	return vm
}

// byRemedy notes a change by hand that an error has asked for.
func (c *cluster) byRemedy(what string, err error) {
	c.game.logf("as told: %s (%v)", what, err)
	c.game.drift()
	c.noteStops()
}

func useAnotherSlot(u *user, name, slot string) {
	disks := below(u.inputs(name), "disks")
	disks[fmt.Sprint("virtio", 8+len(disks))] = disks[slot]
	delete(disks, slot)
}

// shareEveryDisk puts the slots that an error lists on a shared storage.
func shareEveryDisk(u *user, name string, m []string) {
	for slot := range strings.SplitSeq(m[1], ", ") {
		below(u.inputs(name), "disks", slot)["storage"] = "cephpool"
	}
}

func correct(inputs props, typo string) {
	for key, value := range inputs {
		if nested, ok := value.(props); ok {
			correct(nested, typo)
		} else if text, ok := value.(string); ok && text == typo {
			inputs[key] = typos[typo]
		}
	}
}

// unprotect sets protection: false and runs up.
func (c *cluster) unprotect(u *user, name string, _ []string) {
	u.inputs(name)["protection"] = false
	c.upAsStored(u, name, props{"protection": false})
}

// upAsStored runs up for one resource, with the inputs that it has in state and some changes.
func (c *cluster) upAsStored(u *user, name string, changes props) {
	stored := u.Get(name)
	if stored == nil || strings.Contains(name, "replaced") {
		return // No program can name a resource that has been replaced.
	}
	inputs := pt.Plain(property.New(stored.Checked)).(props)
	maps.Copy(inputs, changes)
	u.game.logf("as told: up with %v for %s", changes, name)
	program := pt.Program{name: {Type: stored.Type, Inputs: inputs, DependsOn: stored.Needs()}}
	c.before(u, program)
	u.heard(u.Up(program, name))
}

// resolveCopy tries each of the offered remedies in turn. Without the Disk in the program, only the one by hand is left.
func (c *cluster) resolveCopy(u *user, name string, m []string) {
	c.lastVMID++
	disk := object(object(u.inputs(name), "disks"), m[1])
	ways := []string{"adopt"}
	if m[4] != "" {
		ways = append(ways, "")
	}
	if m[3] != "" {
		ways = append(ways, "detach")
	}
	if way := ways[c.lastVMID%len(ways)]; way != "" && disk["diskId"] != nil && disk["onDiskCopy"] == nil {
		u.game.logf("as told: onDiskCopy: %s", way)
		disk["onDiskCopy"] = way
		u.run(command{target: name, withNeeds: true})
		return
	}
	c.detach(c.guest(m[2]), m[1])
}

// adoptOrDrop is for a Disk whose volume is gone. Its VM may have the data.
func (c *cluster) adoptOrDrop(u *user, _ string, m []string) {
	for _, lost := range named(u.program, "Disk") {
		if u.Get(lost) == nil || !isNamedFor(m[1], strings.Split(u.Get(lost).ID, "-")[0]) {
			continue
		}
		if !c.adoptCopyOf(u, lost) {
			u.game.logf("as told: drop %s", lost)
			drop(u.program, lost)
		}
	}
}

func (c *cluster) adoptCopyOf(u *user, lost string) bool {
	for _, name := range named(u.program, "Vm") {
		vm, _ := c.guestOf(u, u.nameInState(name))
		for slot, disk := range object(u.inputs(name), "disks") {
			if refersTo(disk.(props), lost) && vm.ID != 0 && vm.Volumes[slot].Owner == vm.ID && disk.(props)["onDiskCopy"] != "adopt" {
				disk.(props)["onDiskCopy"] = "adopt"
				u.run(command{target: name, withNeeds: true})
				return true
			}
		}
	}
	return false
}

func (c *cluster) deleteSnapshot(u *user, _ string, m []string) {
	for _, vm := range c.VMs() {
		for _, name := range vm.Snapshots {
			if name == m[1] {
				c.byRemedy("delete the snapshot "+name, c.do(vm, http.MethodDelete, "/snapshot/"+name))
			}
		}
	}
	for _, name := range named(u.program, "Snapshot") {
		drop(u.program, name)
	}
}

// detach takes a disk off a guest, which it stops if it must.
func (c *cluster) detach(vm sim.VM, slot string) {
	_ = c.do(vm, http.MethodPut, "/config", "protection", "0")
	c.harmed[uuidOf(vm)] = c.harmed[uuidOf(vm)] || slot == "scsi0"
	err := c.do(vm, http.MethodPost, "/config", "delete", slot)
	if now, _ := c.VM(vm.ID); now.Config[slot] != "" {
		err = c.do(vm, http.MethodPost, "/status/reboot")
		time.Sleep(bootTime)
	}
	c.byRemedy(fmt.Sprintf("detach %s of VM %d", slot, vm.ID), err)
}

func (c *cluster) dropFromVM(_ *user, _ string, m []string) { c.detach(c.guest(m[1]), m[2]) }
