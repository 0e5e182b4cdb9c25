package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

func traits(name string) StorageType { return Storage{Type: name}.Traits() }

func TestOfflineCopiesNeedACommonStream(t *testing.T) {
	for _, c := range []struct {
		from, to, format string
		want             bool
	}{
		{"lvmthin", "lvmthin", "raw", true},
		{"lvmthin", "dir", "raw", true},
		{"dir", "rbd", "raw", true},
		{"dir", "dir", "qcow2", true},
		{"zfspool", "zfspool", "raw", true},
		{"lvmthin", "zfspool", "raw", false},
		{"zfspool", "dir", "raw", false},
		{"dir", "lvmthin", "qcow2", false},
		{"lvm", "lvm", "qcow2", false},
		{"lvm", "dir", "qcow2", false},
		{"lvm", "iscsi", "raw", false},
		{"lvmthin", "drbd", "raw", true},
	} {
		assert.Equal(t, c.want, traits(c.from).CanStream(traits(c.to), c.format), "%+v", c)
	}
}

func TestSizesAreRoundedAsTheStorageDoes(t *testing.T) {
	for name, want := range map[string]input.Size{"lvm": 12, "lvmthin": 12, "rbd": 9, "zfspool": 9, "dir": 9, "drbd": 12} {
		assert.Equal(t, want*input.MiB, traits(name).RoundUp(9*input.MiB), name)
	}
	for name := range storageTypes {
		assert.Zero(t, CoarsestSizeStep%traits(name).SizeStep, name)
	}
}
