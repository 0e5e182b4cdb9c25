package sweep

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// The clock of every trial starts at the same moment, so the backup that it begins with always has this name.
const (
	lostVMID     = 700
	backupOfLost = "nas1:backup/vzdump-qemu-700-2000_01_01-00_00_00.vma"
)

// afterALoss is a cluster with the backup of a VM that is gone, and whose seed is too.
func afterALoss(t *testing.T) world {
	c := newCluster(t).(*cluster)
	require.NoError(t, c.AddVolume(sim.VolumeSpec{ID: "nas1:iso/virt-seed-700-00000000-0.iso"}))
	require.NoError(t, c.AddVM(sim.VMSpec{ID: lostVMID, Config: map[string]string{
		"name": "lost", "scsi0": "cephpool:1", "scsi1": "cephpool:1", "net0": "virtio,bridge=vmbr0", "boot": "order=scsi0",
		"ide2": "nas1:iso/virt-seed-700-00000000-0.iso,media=cdrom", "tags": "pulumi-restarting", "description": "notes\n\npulumi-virt: unfinished destroy running",
	}}))
	for _, slot := range []string{"scsi0", "scsi1"} {
		require.NoError(t, c.Write(lostVMID, slot, tokenPrefix+"lost/"+slot))
	}
	_, err := c.Do(http.MethodPost, "/nodes/pve1/vzdump", map[string]string{"vmid": strconv.Itoa(lostVMID), "storage": "nas1"})
	require.NoError(t, err)
	c.deleteByHand(lostVMID)
	return c
}

func restoreScenarios() []scenario {
	restore := props{"restore": props{"backup": backupOfLost}, "node": "pve1"}
	data := declare("proxmox:Disk", drive("cephpool", "1G"), props{"node": "pve1"})
	return []scenario{{
		name: "Vm restore", world: afterALoss, allowed: ofACreate, starts: "web", after: web(restore, seeded("one")),
		want: []string{`web scsi0: \[cephpool raw 1G data of lost/scsi0\]`, `web ide2: \[local@pve1 edition-one\].*`, "web description: notes"},
	}, {
		name: "Vm restore beside its Disk", world: afterALoss, allowed: ofACreate, starts: "web", before: []program{{"data": data}},
		after: program{"data": data, "web": pveVM(restore, props{"disks": props{"scsi1": props{"diskId": ref{Resource: "data", Output: "id"}, "onDiskCopy": "detach"}}})},
		want:  []string{`web scsi1: \[cephpool raw 1G data of disk-data/scsi0\] \(borrowed\)`, `web unused: \[cephpool raw 1G data of lost/scsi1\]`, `web ide2: \[cephpool .*`},
	}}
}

// backupJobs describes each job, with the names of its guests for their VMIDs. The job of an operator is theirs to delete.
func (c *cluster) backupJobs() (lines []string) {
	for _, id := range c.Inventory().BackupJobs {
		job := c.BackupJob(id)
		var names []string
		for text := range strings.SplitSeq(job["vmid"], ",") {
			vmid, _ := strconv.Atoi(text)
			if vm, exists := c.VM(vmid); exists && vm.Config["name"] != "stranger" {
				names = append(names, vm.Config["name"])
			}
		}
		if id == operatorsJob && len(names) == 0 {
			continue
		}
		job["vmid"] = strings.Join(names, ",")
		for _, key := range slices.Sorted(maps.Keys(job)) {
			lines = append(lines, fmt.Sprintf("job %s %s: %s", id, key, job[key]))
		}
	}
	return lines
}

const operatorsJob = "theirs"

func backupJobScenarios() []scenario {
	job := func(inputs props) program {
		return program{"nightly": declare("proxmox:BackupJob", props{"schedule": "02:00", "storage": "nas1"}, inputs)}
	}
	first, second := job(props{"all": true, "keep": props{"last": 3}, "comment": "ours"}), job(props{"vmIds": []any{9000}, "mode": "stop"})
	replacement := func(deleteFirst bool, cores int) program {
		vm := pveVM(blank, stopped, props{"cores": cores})
		vm.ReplaceOnChanges, vm.DeleteBeforeReplace = []string{"cores"}, deleteFirst
		return program{"web": vm}
	}
	putInJob := func(w world, s *pt.Stack) {
		c := w.(*cluster)
		_, err := c.Do(http.MethodPost, "/cluster/backup", map[string]string{"id": operatorsJob, "schedule": "03:00", "vmid": fmt.Sprint(s.Output("web", "vmId"))})
		require.NoError(c.t, err)
	}
	return []scenario{
		{name: "BackupJob create", allowed: []exception{twin}, after: first, want: []string{"job nightly comment: ours", "job nightly prune-backups: keep-last=3"}},
		{name: "BackupJob update", before: []program{first}, after: second, want: []string{"job nightly vmid: debian-12", "job nightly mode: stop"}},
		{name: "BackupJob delete", before: []program{first}},
		{
			name: "Vm in a job is deleted and replaced", allowed: append(ofACreate, namedVolumes), before: []program{replacement(true, 1)},
			byHand: putInJob, after: replacement(true, 2), want: []string{"job theirs vmid: web", "web cores: 2"},
		},
		{
			name: "Vm in a job is replaced and deleted", allowed: append(ofACreate, namedVolumes), before: []program{replacement(false, 1)},
			endOfCreate: "PUT /nodes/pve1/qemu/102/config #1",
			byHand:      putInJob, after: replacement(false, 2), want: []string{"job theirs vmid: web", "web cores: 2"},
		},
	}
}
