package hunt

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const backupToken = "virt:proxmox:Backup"

var backupResource = regexp.MustCompile("^backup")

// editBackups gives a Vm safety backups or a Backup, or edits a Backup. The referee judges what is then deleted.
func editBackups(u *user, d *dice) string {
	vm, inputs := anyVM(u, d)
	storage, backup := pick(d, "nas1", "local"), pick(d, named(u.program, "Backup")...)
	switch roll := d.roll(5); {
	case vm == "":
		return ""
	case roll < 3:
		return vm + " " + set(inputs, "safetyBackup", props{"storage": storage})
	case roll == 3 || backup == "":
		name := freeName(u, "backup")
		u.program[name] = pt.Resource{Type: backupToken, Inputs: props{"vmId": pt.Ref{Resource: vm, Output: "vmId"}, "storage": storage}}
		return "add " + name + " of " + vm + " on " + storage
	}
	key := pick(d, "storage", "notes", "protected")
	return backup + " " + set(u.inputs(backup), key, props{"storage": storage, "notes": "on " + storage, "protected": d.oneIn(2)}[key])
}

func (c *cluster) backupRemedies() []remedy {
	return []remedy{
		when(`VM (\d+) .*would take (\S+) with it, which is detached.*remove that unused disk`, func(_ *user, _ string, m []string) {
			c.removeUnused(c.guest(m[1]), m[2])
		}),
		when(`To go on without a backup, drop safetyBackup(?:.* already replaced VM (\d+))?|only if it could start, and VM (\d+)`, c.doWithoutBackup),
		when(`or drop this Backup`, func(u *user, name string, _ []string) { drop(u.program, name) }),
	}
}

// removeUnused deletes a volume that is detached, or will be at the next restart.
func (c *cluster) removeUnused(vm sim.VM, volume string) {
	_ = c.do(vm, http.MethodPut, "/config", "protection", "0")
	for _, name := range vm.Snapshots {
		c.byRemedy("delete the snapshot "+name, c.do(vm, http.MethodDelete, "/snapshot/"+name))
	}
	if len(vm.Pending) > 0 && vm.Status == "running" {
		_ = c.do(vm, http.MethodPost, "/status/reboot")
		time.Sleep(bootTime)
		vm, _ = c.VM(vm.ID)
	}
	for key, listed := range vm.Config {
		if strings.HasPrefix(key, "unused") && listed == volume {
			c.byRemedy("remove "+volume, c.do(vm, http.MethodPost, "/config", "delete", key))
		}
	}
}

// doWithoutBackup drops the input. A VM that no program can name any more is deleted by hand.
func (c *cluster) doWithoutBackup(u *user, name string, m []string) {
	delete(u.inputs(name), "safetyBackup")
	if strings.Contains(name, "replaced") {
		c.byRemedy("delete the replaced VM", c.destroy(c.guest(m[1]+m[2])))
		return
	}
	c.upAsStored(u, name, props{"safetyBackup": nil})
}

func (c *cluster) compareBackup(u *user, name string, differ func(string, ...any)) {
	inputs, all := u.inputs(name), c.Backups()
	i := slices.IndexFunc(all, func(b sim.Backup) bool { return b.ID == u.Output(name, "volume") })
	if i < 0 {
		differ("has no backup")
		return
	}
	notes, _ := inputs["notes"].(string)
	if b := all[i]; b.Notes != notes || b.Protected != (inputs["protected"] != false) || !strings.HasPrefix(b.ID, fmt.Sprint(inputs["storage"], ":")) {
		differ("is %s, with the notes %q and protected %t", b.ID, b.Notes, b.Protected)
	}
}

// isSafetyBackup reports a backup that is meant to outlive the stacks.
func (c *cluster) isSafetyBackup(volume sim.Volume) bool {
	return slices.ContainsFunc(c.Backups(), func(b sim.Backup) bool {
		return b.ID == volume.ID && strings.HasPrefix(b.Notes, "pulumi-virt: safety backup")
	})
}
