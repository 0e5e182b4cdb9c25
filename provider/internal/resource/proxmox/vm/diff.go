package vm

import (
	p "github.com/pulumi/pulumi-go-provider"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/common"
)

// changes compares a program with the VM as state has it, by meaning. It contacts no server.
func (s State) changes(call *kit.Call, args Args, record qemu.Record) kit.Changes {
	before := common.Stored{View: s.cleaned().view(call.EmptyInState), Outputs: s.Outputs}
	after := args.cleaned().view(call.Empty)
	changes := before.Changes(call, after, args.VMID, &record.Record)
	addAcceptedCopies(changes, before.View, after, record)
	if after.WantsCloudInit && kit.Value(s.CloudInit).Slot == nil && !changes.Has("cloudInit") {
		changes["cloudInit"] = p.Update // The drive is missing.
	}
	if !after.WantsCloudInit && record.CloudInitSlot != "" && !call.AnyUnknown("nics") {
		changes["cloudInit"] = p.Delete
	}
	return changes.Within(call)
}

// addAcceptedCopies adds the slots in which the program now declares the copy that has taken an existing volume's place.
// Nothing differs there, but the record has to learn that the VM may be destroyed with it.
func addAcceptedCopies(changes kit.Changes, before, after common.View, record qemu.Record) {
	for slot := range record.Existing {
		path := input.JoinPath("disks", slot, "volume")
		if after.All[kit.Parent(path)].Exists() && !after.All[path].Exists() && !before.All[path].Exists() {
			changes[path] = p.Delete
		}
	}
}

// cleaned returns the settings with cloud-init's documents as the guest gets them.
func (s Settings) cleaned() Settings {
	if s.CloudInit != nil {
		ci := *s.CloudInit
		for _, text := range []**string{&ci.UserData, &ci.VendorData, &ci.NetworkConfig} {
			*text = kit.Optional(cloudinit.CleanText(kit.Value(*text)))
		}
		s.CloudInit = &ci
	}
	return s
}
