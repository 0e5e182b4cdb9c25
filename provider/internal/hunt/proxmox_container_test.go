package hunt

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const containerToken = "virt:proxmox:Container"

var (
	macAddress  = regexp.MustCompile(`(?:[0-9A-F]{2}:){5}[0-9A-F]{2}`)
	containerID = regexp.MustCompile(`pulumi-virt: container id \S+`)
	mountSlots  = []string{"mp0", "mp1"}

	movesOnContainers = []operator{moveMountByHand, detachMountByHand, addMountByHand, snapshotByHand, rollBack, deleteByHand, stopByHand, takeNodeDown}
)

// allowContainers lets every storage for disks take containers too.
func allowContainers(spec *sim.Spec) {
	for i, storage := range spec.Storages {
		if len(storage.Content) == 0 && storage.Type != "iscsi" {
			storage.Content = []string{"images"}
		}
		if slices.Contains(storage.Content, "images") && !slices.Contains(storage.Content, "rootdir") {
			spec.Storages[i].Content = append(storage.Content, "rootdir")
		}
	}
}

// editContainers adds a container, or edits one.
func editContainers(u *user, d *dice) string {
	names := named(u.program, "Container")
	if len(names) == 0 || (len(names) == 1 && d.oneIn(6)) {
		name := freeName(u, "ct")
		u.program[name] = pt.Resource{Type: containerToken, Inputs: props{
			"image": "nas1:vztmpl/debian-12-standard.tar.zst", "nics": props{"net0": props{"bridge": "vmbr0"}},
			"disks": props{"rootfs": props{"storage": anyStorage(u, d)}, "mp0": props{"storage": anyStorage(u, d), "size": "1G", "path": "/mp0"}},
		}}
		set(u.inputs(name), "vmId", pick[any](d, nil, 300+int(name[len(name)-1]-'0')))
		return fmt.Sprintf("add %s %v", name, u.inputs(name))
	}
	name := pick(d, names...)
	inputs, slot := u.inputs(name), pick(d, mountSlots...)
	disks := below(inputs, "disks")
	switch roll := d.roll(8); {
	case roll < 2:
		return name + " " + set(disks, slot, props{"storage": anyStorage(u, d), "size": pick(d, "1G", "2G"), "path": "/" + slot, "readOnly": d.oneIn(4)})
	case roll < 4:
		return name + " " + set(disks, slot, nil) + ", " + set(inputs, "removedDisks", pick[any](d, nil, "delete"))
	case roll == 4:
		return name + " rootfs " + set(below(disks, "rootfs"), "storage", anyStorage(u, d))
	}
	choices := map[string][]any{
		"node": {"pve1", "pve2", nil}, "memory": {"256M", "1024M", nil}, "ttys": {1, nil}, "restart": {"never", nil},
		"powerState": {"stopped", "running", nil}, "protection": {true, false},
	}
	key := pick(d, slices.Sorted(maps.Keys(choices))...)
	return name + " " + set(inputs, key, pick(d, choices[key]...))
}

// moveMountByHand stops the container first, as the operator has to.
func moveMountByHand(c *cluster, vm sim.VM, d *dice) (string, error) {
	slot, storage, deleteSource := pick(d, disksOf(vm, false)...), pick(d, c.storages...), pick(d, "0", "1")
	_ = c.do(vm, http.MethodPost, "/status/stop") // It may be stopped already.
	return fmt.Sprintf("stop, and move %s to %s, delete=%s", slot, storage, deleteSource),
		c.do(vm, http.MethodPost, "/move_volume", "volume", slot, "storage", storage, "delete", deleteSource)
}

func detachMountByHand(c *cluster, vm sim.VM, d *dice) (string, error) {
	slot := pick(d, mountSlots...)
	return "detach " + slot, c.do(vm, http.MethodPut, "/config", "delete", slot)
}

func addMountByHand(c *cluster, vm sim.VM, d *dice) (string, error) {
	if vm.Config["mp7"] != "" {
		return "", nil
	}
	return "add mp7", c.do(vm, http.MethodPut, "/config", "mp7", pick(d, c.storages...)+":1,mp=/mp7")
}

func (c *cluster) containerRemedies() []remedy {
	return []remedy{
		when(`disks\.(\w+)\.size: .* can neither shrink .* Set it to (\w+) or more`, func(u *user, name string, m []string) {
			below(u.inputs(name), "disks", m[1])["size"] = m[2]
		}),
		when(`the container in the next|under HA, move the volume first`, func(u *user, name string, _ []string) { delete(u.inputs(name), "node") }),
		when(`pct unlock (\d+); pct destroy`, func(_ *user, _ string, m []string) {
			c.unlockContainer(m[1])
			c.byRemedy("destroy container "+m[1], c.do(c.guest(m[1]), http.MethodDelete, "", "destroy-unreferenced-disks", "1"))
		}),
		when("`pct unlock (\\d+)`", func(_ *user, _ string, m []string) { c.unlockContainer(m[1]) }),
		when(`pct set (\d+) --revert (\w+)`, func(_ *user, _ string, m []string) {
			c.byRemedy("revert "+m[2], c.do(c.guest(m[1]), http.MethodPut, "/config", "revert", m[2]))
		}),
		when(`container (\d+) .* (?:is in the way. Delete that container|so it is not deleted. Save what you need from it, delete it) by hand`, func(_ *user, _ string, m []string) {
			c.byRemedy("delete container "+m[1], c.destroy(c.guest(m[1])))
		}),
		when(`container (\d+) .* has already replaced it, turn Protection off`, func(u *user, name string, m []string) {
			if strings.Contains(name, "replaced") || u.Get(name) == nil {
				c.byRemedy("turn protection off", c.do(c.guest(m[1]), http.MethodPut, "/config", "protection", "0"))
			}
		}),
	}
}

// unlockContainer stands for pct unlock, which the API has no call for.
func (c *cluster) unlockContainer(vmid string) {
	c.byRemedy("unlock container "+vmid, c.HoldLock(c.guest(vmid).ID, "backup", time.Millisecond))
	time.Sleep(time.Second)
}
