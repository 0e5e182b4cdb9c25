package hunt

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const backupJobToken = "virt:proxmox:BackupJob"

// addRestored backs a VM up by hand, in whatever state it is, and declares another from that backup.
func (c *cluster) addRestored(u *user, d *dice) string {
	original, _ := anyVM(u, d)
	vm, exists := c.guestOf(u, original)
	if !exists || len(named(u.program, "Vm")) == 3 || vm.Config["lock"] != "" || c.down != "" {
		return ""
	}
	before := c.Backups()
	_ = c.call(http.MethodPost, "/nodes/"+vm.Node+"/vzdump", "vmid", strconv.Itoa(vm.ID), "storage", "nas1") // A failure leaves no backup.
	for _, backup := range c.Backups() {
		if slices.ContainsFunc(before, func(old sim.Backup) bool { return old.ID == backup.ID }) {
			continue
		}
		c.theirs[backup.ID+" "] = true
		name := freeName(u, "vm")
		u.program[name] = pt.Resource{Type: vmToken, Inputs: props{"restore": props{"backup": backup.ID, "storage": "nas1"}}}
		return fmt.Sprintf("add %s from a backup of %s", name, original)
	}
	return ""
}

var restoreRemedies = []remedy{
	when(`restore: cannot be combined with clone`, func(u *user, name string, _ []string) { delete(u.inputs(name), "restore") }),
	when(`disks\.(\w+): the backup has data for`, func(u *user, name string, m []string) { below(u.inputs(name), "disks", m[1])["onDiskCopy"] = "detach" }),
	when(`disks\.(\w+)(?:\.image)?: the VM gets \w+ from its backup`, func(u *user, name string, m []string) { useAnotherSlot(u, name, m[1]) }),
	when(`the backup has a copy of this Disk at (\w+)`, func(u *user, name string, m []string) {
		u.inputs(name)["absent"] = append(slices.Clone(absentOf(u.inputs(name))), m[1])
	}),
}

// compareRestored checks that a new VM has the data of its backup in each slot that the program leaves to that.
func (c *cluster) compareRestored(vm sim.VM, inputs props, differ func(string, ...any)) {
	for _, backup := range c.Backups() {
		if backup.ID != object(inputs, "restore")["backup"] {
			continue
		}
		for slot, disk := range backup.Disks {
			isLeft := object(inputs, "disks")[slot] == nil && !slices.Contains(absentOf(inputs), slot)
			if isLeft && !c.harmed[uuidOf(vm)] && vm.Volumes[slot].ID != "" && vm.Volumes[slot].Token != disk.Token {
				differ("does not have the backup's data at %s", slot)
			}
		}
	}
}

func editBackupJob(u *user, d *dice) string {
	name := "job1"
	inputs := props{"name": fmt.Sprint("job-", strings.Fields(u.label)[0], d.roll(2)), "schedule": "02:00", "storage": "nas1", "keep": pick(d, props{"all": true}, props{"last": 9})}
	if d.oneIn(2) {
		inputs["all"] = true
	} else {
		inputs["vmIds"] = []any{9000, 9001}
	}
	u.program[name] = pt.Resource{Type: backupJobToken, Inputs: inputs}
	return fmt.Sprintf("%s %v", name, inputs)
}

func (c *cluster) compareBackupJob(u *user, name string, differ func(string, ...any)) {
	job := c.BackupJob(u.Output(name, "name").(string))
	if isOfAll := u.inputs(name)["all"] == true; job == nil || isOfAll != (job["all"] == "1") || isOfAll == (job["vmid"] == "9000,9001") {
		differ("is %v", job)
	}
}

// putInBackupJob gives a guest a job of its own, which a purge would delete.
func putInBackupJob(c *cluster, vm sim.VM, _ *dice) (string, error) {
	return "put in a backup job", c.call(http.MethodPost, "/cluster/backup", "id", fmt.Sprint("theirs-", vm.ID), "schedule", "03:00", "vmid", strconv.Itoa(vm.ID))
}

// operatorsJobsOf lists the operator's jobs that back a VMID up.
func (c *cluster) operatorsJobsOf(vmid int) []string {
	return slices.DeleteFunc(c.Inventory().BackupJobs, func(id string) bool {
		return !strings.HasPrefix(id, "theirs-") || !slices.Contains(strings.Split(c.BackupJob(id)["vmid"], ","), strconv.Itoa(vmid))
	})
}

// compareJobs checks that a VM is in the jobs that it was in before this command, replaced or not.
func (c *cluster) compareJobs(vm sim.VM, name string, differ func(string, ...any)) {
	for _, id := range c.jobsBefore[name] {
		if !slices.Contains(c.operatorsJobsOf(vm.ID), id) {
			differ("is no longer in backup job %s", id)
		}
	}
}
