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
			spec.VMs = append(spec.VMs, proxmoxsim.VMSpec{ID: id, Config: params{"name": "bk", "scsi0": "sa:0.0625", "scsi1": "sa:0.0625,backup=0"}})
		}
		spec.Volumes = append(spec.Volumes, proxmoxsim.VolumeSpec{ID: "nas1:backup/vzdump-qemu-550-2026_12_25-15_58_45.vma.zst"})
		return spec
	}
	replayAll(t, "recorded-9.2/backup-jobs.jsonl", "9.2", cluster, map[string]script{"backup-jobs": {
		strangers: []float64{100, 500, 501, 551, 9000},
		before: map[int]staging{3: func(r *replay, e *exchange) {
			e.Path = "/cluster/backup/" + r.Inventory().BackupJobs[0]
		}},
	}})
}
