package proxmoxsim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// The reports of what jobs cover follow API2/Backup.pm and API2/Cluster/BackupInfo.pm.

// selected lists the VMIDs that a job or a vzdump call chooses. One that it names need not exist.
func (c *Cluster) selected(choice config.Settings) (ids []int) {
	for _, id := range config.SplitList(choice["vmid"]) {
		ids = append(ids, int(config.ToFloat(id)))
	}
	all := choice.On("all") || choice.Has("exclude")
	for id := range c.vms {
		inPool := choice["pool"] != "" && c.pools.poolOf(id) == choice["pool"]
		if inPool || (all && !slices.Contains(config.SplitList(choice["exclude"]), strconv.Itoa(id))) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// whyLeftOut returns why a backup has no data of a disk, or "" (get_backup_volumes in QemuConfig.pm).
func (v *vm) whyLeftOut(d config.Drive) string {
	switch {
	case v.container && d.IsBind():
		return "not a volume"
	case v.container && d.Key != "rootfs" && !d.On("backup"):
		return "disabled"
	case d.Settings["backup"] == "0":
		return "backup=no"
	case d.Key == "efidisk0" && v.conf["bios"] != "ovmf":
		return "efidisk but no OVMF BIOS"
	}
	return ""
}

func (v *vm) reportRow(idKey string) object {
	row := object{idKey: v.id, "type": v.kind()}
	if name := cmp.Or(v.conf["name"], v.conf["hostname"]); name != "" {
		row["name"] = name
	}
	return row
}

func listIncludedVolumes(r *call) any {
	job := r.cluster.backupJobs.find(r.args["id"])
	badParamIf(job == nil, "id", "No such job '%s'", r.args["id"])
	guests := []object{}
	for _, id := range r.cluster.selected(job.conf) {
		v := r.cluster.vms[id]
		if v == nil {
			guests = append(guests, object{"id": id, "type": "unknown", "leaf": 1})
		} else if r.can(vmPath(id), "VM.Audit") {
			guests = append(guests, v.includedVolumes())
		}
	}
	return object{"children": guests}
}

func (v *vm) includedVolumes() object {
	disks := []object{}
	for _, d := range slices.DeleteFunc(v.conf.Drives(), config.Drive.IsCDROM) {
		disk := object{"id": fmt.Sprintf("%d:%s", v.id, d.Key), "name": d.File(), "leaf": 1, "included": 1, "reason": "backup=yes"}
		if reason := v.whyLeftOut(d); reason != "" {
			disk["included"], disk["reason"] = 0, reason
		}
		disks = append(disks, disk)
	}
	row := v.reportRow("id")
	row["children"], row["leaf"] = disks, 0
	if len(disks) == 0 {
		row["leaf"] = 1
	}
	return row
}

func listNotBackedUp(r *call) any {
	var covered []int
	for _, job := range r.cluster.backupJobs {
		covered = append(covered, r.cluster.selected(job.conf)...)
	}
	rows := []object{}
	for _, id := range sortedKeys(r.cluster.vms) {
		if !slices.Contains(covered, id) && r.can(vmPath(id), "VM.Audit") {
			rows = append(rows, r.cluster.vms[id].reportRow("vmid"))
		}
	}
	return rows
}
