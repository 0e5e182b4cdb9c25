package qemu

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

func FuzzImportIDs(f *testing.F) {
	for _, id := range []string{"120", " pve1/120\r\n", "PVE1/qemu/120", "99", "pve1/lxc/120", "105-1a2b3c4d", "cephpool:vm-105-disk-0"} {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		if vmid, err := guest.ParseImportID(cluster.QEMU, id); err == nil {
			require.True(t, vmid >= cluster.MinVMID && vmid <= cluster.MaxVMID, vmid)
			require.True(t, strings.HasSuffix(input.Trim(id), strconv.Itoa(vmid)))
		}
		if CheckDiskID(id) == nil {
			require.Contains(t, id, strconv.Itoa(holderVMID(id))+"-"+tokenOf(id))
		}
		if owner := cluster.OwnerOf(id); owner != 0 {
			require.NotEmpty(t, cluster.StorageOf(id))
		}
	})
}

func FuzzHolderNotes(f *testing.F) {
	f.Add(note{Version: noteVersion, Token: "1a2b3c4d", Slot: "scsi0"}.String())
	f.Add(cluster.HolderNotePrefix + `{"version":"1","loan":[]}`)
	f.Fuzz(func(t *testing.T, description string) {
		h, err := asHolder(&cluster.Guest{Kind: cluster.QEMU, VMID: 105, Live: cluster.Config{"description": description}})
		if err == nil {
			require.True(t, h.IsHolder())
			require.LessOrEqual(t, h.note.Version, noteVersion)
		}
	})
}
