package qemu

import (
	"context"
	"fmt"
)

// explainFailedMigration adds a remedy if the VM's node lacks one of its local volumes, declared or not.
func (j *job) explainFailedMigration(ctx context.Context, local []string, cause error) error {
	vm := j.Guest
	missing := j.cluster.VMs.MissingVolumes(ctx, vm, local...)
	if len(missing) == 0 {
		return cause
	}
	return fmt.Errorf("%w. %s, as after HA has recovered the VM without its local disks. "+
		"To take the VM back to the node that has it, move /etc/pve/nodes/%s/qemu-server/%d.conf to that node's folder, as root. "+
		"To do without its data, take %s off VM %[4]d in the web interface",
		cause, j.DescribeMissing(missing[0]), vm.Node, vm.VMID, vm.Live.SlotOf(missing[0]))
}
