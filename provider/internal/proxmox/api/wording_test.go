package api

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The sentences are the server's, as the simulator and the recorded replies have them.
func TestTheServersSentencesAreRecognised(t *testing.T) {
	const missingConfig = "Configuration file 'nodes/pve1/qemu-server/100.conf' does not exist"
	for _, c := range []struct {
		sentence string
		is       Reason
		isNot    []Reason
	}{
		{"pool 'dev' already exists", AlreadyExists, []Reason{AlreadyRunning, HAResourceExists}},
		{"Disk 'scsi1' for VM '100' does not exist", DoesNotExist, []Reason{configMissing, StorageMissing, PoolMissing}},
		{"unexpected status", WorkerKilled, nil},
		{"Permission check failed (/vms/100, VM.Audit)", permissionDenied, []Reason{AgentMayNotRead}},
		{"Only root can pass arbitrary filesystem paths.", onlyRoot, nil},
		{missingConfig, configMissing, []Reason{StorageMissing, PoolMissing}},
		{"unable to find configuration file for VM 100 on node 'pve1'", configMissing, nil},
		{"can't lock file '/var/lock/qemu-server/lock-100.conf' - got timeout", locked, nil},
		{"cfs-lock 'storage-nas1' error: got lock request timeout", locked, nil},
		{"VM is locked (backup)", locked, []Reason{TimedOut}},
		{"checksum mismatch (file change by other user?)", locked, nil},
		{"cluster not ready - no quorum?", noQuorum, nil},
		{"error:0A000086:SSL routines::certificate verify failed", nodesDistrust, nil},
		{"got no worker upid - start worker failed", outcomeLost, nil},
		{"user name not set", outcomeLost, nil},
		{"VM 100 already running", AlreadyRunning, []Reason{RunningAtDestroy}},
		{"VM 100 is running - destroy failed", RunningAtDestroy, []Reason{AlreadyRunning}},
		{"VM quit/powerdown failed", ShutdownIgnored, nil},
		{"received interrupt", TaskInterrupted, nil},
		{"scsi1: hotplug problem - error on hot-unplugging device 'virtioscsi1'", HotplugFailed, []Reason{TimedOut}},
		{"VM 100 qmp command 'guest-shutdown' failed - got timeout", TimedOut, []Reason{locked}},
		{"migration problems", MigrationProblems, nil},
		{"snapshot name 'before' already used", SnapshotNameUsed, []Reason{AlreadyExists}},
		{"VM 100 is already a pool member", MembershipUnchanged, nil},
		{"VM 100 is not a pool member", MembershipUnchanged, nil},
		{"pool 'dev' does not exist", PoolMissing, []Reason{configMissing}},
		{"no such resource 'vm:100'", HAResourceMissing, []Reason{AgentFileMissing}},
		{"create resource failed: resource ID 'vm:100' already defined", HAResourceExists, nil},
		{"cannot delete service 'vm:100', not HA managed!", NotUnderHA, nil},
		{"No QEMU guest agent configured", AgentNotConfigured, nil},
		{"Agent error: Command guest-file-open has been disabled", AgentMayNotRead, []Reason{AgentFileMissing}},
		{"storage 'nas9' does not exist", StorageMissing, []Reason{configMissing}},
		{"storage 'nas1' is not available on node 'pve2'", StorageNotOnNode, []Reason{StorageMissing}},
		{"qemu-img: Could not open '/a.raw': Could not open '/a.raw': No such file or directory", VolumeVanished, []Reason{NotQCOW2}},
		{"qemu-img: Could not open '/a.tmp': Image is not in qcow2 format", NotQCOW2, []Reason{VolumeVanished}},
		{"unable to delete 'nas1:100/vm-100-disk-0.qcow2' - volume is still in use (snapshot?)", VolumeInSnapshot, nil},
		{"target storage is known to cause issues with aio=io_uring (used by current drive)", NeedsOtherAIO, nil},
		{"refusing to override existing file '/a.iso'", FileInTheWay, nil},
		{"download failed: exit code 8", DownloadFailed, []Reason{NetworkFailed}},
		{"invalid server response: '404 Not Found'", URLDead, nil},
		{"invalid server response: '500 Can't connect to images.test:443 (Connection refused)'", URLDead, nil},
		{"bad request", badRequest, nil},
		{"import failed: scp: /var/tmp/pveupload-1: No such file or directory", fileNotCopied, []Reason{VolumeVanished}},
	} {
		err := fmt.Errorf("could not do it: %w", &Error{message: c.sentence})
		assert.True(t, Is(err, c.is), c.sentence)
		assert.False(t, Is(err, c.isNot...), c.sentence)
		assert.False(t, Is(errors.New(c.sentence), c.is), "only the server's errors count: %s", c.sentence)
	}
}

func TestATaskLogTellsWhichVolumeWasMoved(t *testing.T) {
	log := TaskLog{"create full clone of drive scsi10 (a:vm-100-disk-1)", "transferred 1.0 GiB of 4.0 GiB (25.00%)"}
	assert.Equal(t, "a:vm-100-disk-1", log.MovedFrom("scsi10"))
	assert.Empty(t, log.MovedFrom("scsi1"))
	assert.False(t, showsCopying(log[0]))
	assert.True(t, showsCopying(log[1]))
}
