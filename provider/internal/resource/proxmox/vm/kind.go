package vm

import (
	"regexp"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/common"
)

// kind describes a Vm to the code that it shares with a Container.
var kind = &common.Kind{
	Kind:    cluster.QEMU,
	Origins: input.Paths{"clone", "restore", "disks.*.image"},
	Exclusive: input.Paths{
		"nics.*.mac", "nics.*.ipv4", "nics.*.ipv6", "pciDevices.*.mapping", "pciDevices.*.host",
		"usbDevices.*.mapping", "usbDevices.*.host", "disks.*.diskId", "disks.*.volume", "disks.*.hostPath",
	},
	NotExtra: regexp.MustCompile(`^((scsi|virtio|sata|ide|efidisk|tpmstate|unused|net)\d+|cdrom|name|description|tags|template|cipassword|` +
		`sshkeys|vmid|node|pool|delete|revert|digest|force|lock|skiplock|background_delay|vmstate|parent|meta|archive|storage|start|unique)$`),
	SlotExamples: "net1, ide2, scsi3, usb0 or efidisk0",
	DevicePaths:  common.DevicePathsOf[Settings](),
}

// view flattens the settings. A nil list counts as set only if empty lists it.
func (s Settings) view(empty input.Paths) common.View {
	ci := kit.Value(s.CloudInit)
	return common.View{
		Inputs: s.Inputs, Kind: kind, All: attribute.All(s, empty), WantsCloudInit: s.cloudInit().Wanted,
		OwnNetwork: kit.Value(ci.NetworkConfig)+kit.Value(ci.Seed)+kit.Value(kit.Value(ci.Snippets).NetworkConfig) != "",
	}
}

// editable lets the shared code write to the settings.
func (s *Settings) editable() common.State {
	return common.State{Inputs: &s.Inputs, Settings: s, View: func() common.View { return s.view(nil) }}
}

// shared lets it write to the outputs too.
func (s *State) shared() common.State {
	state := s.editable()
	state.Outputs = &s.Outputs
	return state
}

func (s State) stored() common.Stored { return common.Stored{View: s.view(nil), Outputs: s.Outputs} }
