package proxmox

import (
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// destructive is a step that goes through the gate. Preflight asks the gate's questions before the first write.
type destructive interface {
	destruction(*state) cluster.Destruction
}

// destruction describes a write through the job's VM.
func (j *state) destruction(loss lifecycle.Loss, volumes ...string) cluster.Destruction {
	return cluster.Destruction{Loss: loss, Guest: j.vm, Volumes: volumes, JustMade: j.allocated || j.vm.Predicted}
}
