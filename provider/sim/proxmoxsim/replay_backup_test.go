package proxmoxsim_test

import (
	"regexp"
	"testing"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// TestRecordedBackupOfAVMReplays compares all but the sizes of archives, for which the recording is no evidence.
func TestRecordedBackupOfAVMReplays(t *testing.T) {
	replayAll(t, "recorded-9.2/backup-vm.jsonl", "9.2", recordedBackupCluster, map[string]script{"backup-vm": {strangers: []float64{502}}})
}

func recordedBackupCluster(name string) *proxmoxsim.Spec {
	spec := recordedCluster92(name)
	spec.Storages = append(spec.Storages, proxmoxsim.StorageSpec{Name: "nas1", Type: "dir", Path: "/srv/nas1", Shared: true, Content: []string{"images", "backup"}})
	spec.Volumes = append(spec.Volumes, proxmoxsim.VolumeSpec{ID: "local:import/acpi.raw", Size: proxmoxsim.MiB})
	spec.Timings.Backup, spec.Timings.CopyRate = 4*time.Second, 64*proxmoxsim.MiB
	for i, user := range spec.Users {
		if user.ID == "pooled@pve" {
			spec.Users[i].Grants = []proxmoxsim.Grant{{Path: "/", Privileges: []string{"VM.Allocate", "VM.Audit", "Datastore.AllocateSpace", "Datastore.Audit"}}}
		}
	}
	return spec
}

var archiveName = regexp.MustCompile(`vzdump-qemu-\d+-[\d_-]+`)

// pairBackups learns the name that the simulator gave to the one backup of a listing.
func (r *replay) pairBackups(recorded, ours any) {
	name := func(listing any) string {
		rows, _ := listing.([]any)
		if len(rows) != 1 {
			return ""
		}
		volid, _ := field(rows[0], "volid").(string)
		return archiveName.FindString(volid)
	}
	if name(recorded) != "" {
		r.same.Store(name(recorded), name(ours))
	}
}
