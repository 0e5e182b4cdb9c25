package proxmoxsim_test

import (
	"testing"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestRecordedBackupJobsReplay(t *testing.T) {
	cluster := func(name string) *proxmoxsim.Spec {
		spec := recordedCluster92(name)
		spec.Storages = append(spec.Storages, proxmoxsim.StorageSpec{Name: "nas1", Type: "dir", Content: []string{"backup"}})
		for _, id := range []int{550, 552, 553} {
			spec.VMs = append(spec.VMs, proxmoxsim.VMSpec{ID: id, Config: params{"scsi0": "sa:0.0625"}})
		}
		return spec
	}
	skip := because("the simulator has no reports of what jobs cover", 7, 8)
	skip[60] = "the archive is that of another recording"
	replayAll(t, "recorded-9.2/backup-jobs.jsonl", "9.2", cluster, map[string]script{"backup-jobs": {
		skip: skip,
		before: map[int]staging{3: func(r *replay, e *exchange) {
			e.Path = "/cluster/backup/" + r.Inventory().BackupJobs[0]
		}},
	}})
}
