package proxmoxsim_test

import (
	"fmt"
	"regexp"
	"slices"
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
	spec.Storages[1].Content = []string{"images", "rootdir"}
	spec.Volumes = append(spec.Volumes, proxmoxsim.VolumeSpec{ID: "local:import/acpi.raw", Size: proxmoxsim.MiB})
	spec.Timings.Backup, spec.Timings.CopyRate = 4*time.Second, 64*proxmoxsim.MiB
	return spec
}

var archiveName = regexp.MustCompile(`vzdump-(?:qemu|lxc)-\d+-[\d_-]+`)

// pairBackups learns the names that the simulator gave to the backups of a listing. Both sort by age.
func (r *replay) pairBackups(recorded, ours any) {
	theirs, mine := archiveName.FindAllString(fmt.Sprint(recorded), -1), archiveName.FindAllString(fmt.Sprint(ours), -1)
	slices.Sort(theirs)
	slices.Sort(mine)
	for i := 0; len(theirs) == len(mine) && i < len(theirs); i++ {
		r.same.Store(theirs[i], mine[i])
	}
}
