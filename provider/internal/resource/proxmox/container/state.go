package container

import (
	"reflect"
	"regexp"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/lxc"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/common"
)

// kind describes a Container to the code that it shares with a Vm.
var kind = &common.Kind{
	Kind:      cluster.LXC,
	Origins:   input.Paths{"image", "clone", "restore", "password", "sshKeys", "ignoreUnpackErrors"},
	Exclusive: input.Paths{"nics.*.mac", "nics.*.ipv4", "nics.*.ipv6", "disks.*.hostPath"},
	NotExtra: regexp.MustCompile(`^((mp|unused|net)\d+|rootfs|hostname|description|tags|template|unprivileged|env|lxc|lock|parent|password|ssh-public-keys|` +
		`ostemplate|restore|force|storage|start|unique|vmid|node|pool|delete|revert|digest|bwlimit|ignore-unpack-errors|ha-managed)$`),
	SlotExamples: "net1, mp0 or dev0",
	DevicePaths:  common.DevicePathsOf[Settings](),
}

// view flattens the settings. A nil list counts as set only if empty lists it.
func (s Settings) view(empty input.Paths) common.View {
	return common.View{Inputs: s.Inputs, Kind: kind, All: attribute.All(s, empty)}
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

// Observe describes a container that no program declares.
func Observe(outcome lxc.Outcome) State { return newState(outcome, Settings{}, Settings{}, State{}) }

// newState turns an outcome into outputs. given has the spellings to keep and what only state knows, and declared is the program.
func newState(outcome lxc.Outcome, given, declared Settings, previous State) State {
	record, state := &outcome.Record.Record, previous
	state.Private = kit.Remember(outcome.Record)
	if outcome.Guest == nil {
		state.shared().ObserveNothing(record, given.Inputs)
		return state
	}
	given.editable().AddMapKeys(declared.view(nil))
	state.Settings = attribute.Read[Settings](common.ConfigInState(outcome.Guest, record), func(_, _ string) bool { return true })
	for slot, disk := range state.Disks {
		if disk.HostPath != nil {
			disk.Size = nil
			state.Disks[slot] = disk
		}
	}
	state.shared().ObserveSettings(outcome.Outcome, record, given.view(nil))
	state.shared().ObserveOutputs(outcome.Outcome, record, previous.stored())
	state.shared().ObserveSlots(outcome.Outcome, declared.view(nil))
	return state
}

// importedInputs is the least program that describes an imported container, and with an image would make it again.
func (s State) importedInputs() Args {
	args := Args{VMID: &s.VMID, Settings: s.Settings}
	program := args.editable()
	program.DropObvious(func(a attribute.Attribute) bool {
		isUsualName := a.Path == "nics."+a.Slot+".name" && a.Value.String() == strings.Replace(a.Slot, "net", "eth", 1)
		return isUsualName || a.Path == "architecture" || (a.Path == "osType" && a.Value.String() != "unmanaged")
	})
	// A new container gets other values than Proxmox's defaults for these.
	off := []string{"unprivileged", "onBoot"}
	if kit.Value(s.Unprivileged) {
		off = append(off, "features.nesting")
	}
	for slot, disk := range s.Disks {
		if slot != cluster.RootFS && disk.HostPath == nil {
			off = append(off, input.JoinPath("disks", slot, "backup"))
		}
	}
	has := program.View().All
	for _, path := range off {
		if !has[path].Exists() {
			kit.SetLeaf(&args, path, reflect.ValueOf(false))
		}
	}
	program.DropInvalid(args.validate)
	return args
}
