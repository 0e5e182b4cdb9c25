package qemu

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

func TestMarksThatEarlierReleasesLeftAreStillRead(t *testing.T) {
	vm := &cluster.Guest{Kind: cluster.QEMU, VMID: 100, Live: cluster.Config{
		"description": "two\nlines\n\npulumi-virt: unfinished create e9dbe1717235ee1d-100\n",
		"tags":        "db;pulumi-restarting.0123abcd;web",
	}}
	vm.TakeMarks()
	assert.Equal(t, cluster.MarkerFor("urn:pulumi:test::project::virt:proxmox:Vm::vm", 100), vm.Marker)
	assert.Equal(t, "pulumi-restarting.0123abcd", vm.RestartTag)
	assert.Equal(t, cluster.Config{"description": "two\nlines", "tags": "db;web"}, vm.Live)

	h, err := asHolder(&cluster.Guest{Kind: cluster.QEMU, VMID: 105, Live: cluster.Config{"description": "Anything.\n\n" + `pulumi-virt: disk {"version":1,"token":"1a2b3c4d","slot":"scsi1",` +
		`"user":{"vmid":100,"uuid":"u"},"loan":{"slot":"virtio2","drive":"a:vm-105-disk-0,serial=x","boot":"order=virtio2","start":true}}` + "\n"}})
	require.NoError(t, err)
	assert.Equal(t, note{Version: 1, Token: "1a2b3c4d", Slot: "scsi1", User: &claim{VMID: 100, UUID: "u"},
		Loan: &loan{Slot: "virtio2", Drive: "a:vm-105-disk-0,serial=x", Boot: "order=virtio2", Start: true}}, h.note)
}
