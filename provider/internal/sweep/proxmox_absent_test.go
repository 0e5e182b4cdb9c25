package sweep

import (
	"net/http"

	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

func absentScenarios() []scenario {
	absent := func(slots ...string) props { return props{"absent": slots} }
	deletes := props{"removedDisks": "delete"}
	system := props{"disks": props{"virtio0": props{"storage": "cephpool", "image": "nas1:import/base.qcow2"}}}
	// addByHand gives the VM more devices, which a refresh then puts in state.
	addByHand := func(config map[string]string) func(world, *pt.Stack) {
		return func(w world, stack *pt.Stack) {
			c := w.(*cluster)
			c.byHand(http.MethodPost, stack.Output("web", "vmId").(int), "/config", config)
			require.NoError(c.t, stack.Refresh().Err())
		}
	}
	devices := addByHand(map[string]string{"scsi3": "local-lvm:1", "net1": "virtio,bridge=vmbr0"})
	return []scenario{{
		name: "absent in a new clone", allowed: ofACreate, starts: "web", after: web(debian, system, absent("scsi0", "ide0", "net0"), deletes),
		want: []string{"web is running on pve1", "web boot: order=virtio0"},
	}, {
		name: "absent kept in a new clone", allowed: ofACreate, starts: "web", after: web(debian, system, absent("scsi0")),
		want: []string{`web unused: \[cephpool raw 4G data of debian-12/scsi0\]`},
	}, {
		name: "absent cloud-init drive", starts: "web", before: []program{web(debian)}, after: web(debian, absent("ide0")),
	}, {
		name: "absent disk deleted", before: []program{web(blank)}, byHand: devices, after: web(blank, absent("scsi3", "net1"), deletes),
	}, {
		name: "absent against a hand", before: []program{web(blank, absent("scsi3", "net1"))}, byHand: devices, after: web(blank, absent("scsi3", "net1")),
		want: []string{`web unused: \[local-lvm@pve1 raw 1G .*\]`},
	}, {
		name: "absent volume detached", before: []program{web(blank)}, byHand: addByHand(map[string]string{"scsi3": "cephpool:vm-500-disk-0"}),
		after: web(blank, absent("scsi3"), deletes), want: []string{`volume cephpool:vm-500-disk-0 \[cephpool raw 4M data of .*\]`},
	}, {
		name: "absent HA", before: []program{web(blank)}, after: web(blank, absent("ha")), want: []string{"web is running on pve1"},
		byHand: func(w world, stack *pt.Stack) {
			c := w.(*cluster)
			_, err := c.Do(http.MethodPost, "/cluster/ha/resources", map[string]string{"sid": "vm:" + stack.Get("web").ID})
			require.NoError(c.t, err)
		},
	}}
}
