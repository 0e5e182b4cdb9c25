package vm

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Rebuild is a Vm's rebuild input.
type Rebuild string

// Values lists the choices.
func (Rebuild) Values() []infer.EnumValue[Rebuild] {
	return kit.Enum[Rebuild]("never: Leave the disks as they are.",
		"auto: Swap the disks that came from it for fresh copies, with one restart. Their data is deleted once the new system is ready.")
}

// Annotate names the enum.
func (e *Rebuild) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmRebuild", "What a changed clone or image does to a VM that exists.")
}

func (s Settings) rebuilds() bool { return kit.Value(s.Rebuild) == "auto" }

// origins returns what the settings say that the VM's disks are made from.
func (s Settings) origins() qemu.Origins {
	origins := qemu.Origins{Images: map[string]string{}}
	if s.Clone != nil {
		origins.Clone = s.Clone.Spec()
	}
	for slot, disk := range s.Disks {
		origins.Images[slot] = kit.Value(disk.Image)
	}
	return origins
}
