package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAVolumesOwnerIsReadFromItsName(t *testing.T) {
	for volid, want := range map[string]int{
		"local-lvm:vm-100-disk-0": 100, "ceph:base-9000-disk-0/vm-101-disk-0": 101, "nas:102/anything.qcow2": 102,
		"nas:9000/base-9000-disk-0.raw/103/vm-103-disk-0.qcow2": 103, "ceph:vm-104-cloudinit": 104,
		"local:iso/vm-105-disk-0.iso": 0, "local:import/vm-106-disk-0.raw": 0, "/dev/pve/vm-107-disk-0": 0, "none": 0,
	} {
		assert.Equal(t, want, OwnerOf(volid), volid)
	}
}
