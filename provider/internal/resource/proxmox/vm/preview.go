package vm

import (
	"context"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// previewCreate returns what is known of a VM before it exists.
func previewCreate(call *kit.Call, args Args, spec *qemu.Spec) State {
	state := State{Settings: args.Settings}
	// These gain what the template and the server add to them.
	call.OutputsUnknown("disks", "nics", "cloudInit", "efiDisk", "tpm", "ha", "smbios")
	state.shared().PreviewCreate(call, &spec.Spec)
	return state
}

// previewUpdate tells of what the plan cannot know, and returns the outputs after an update.
func previewUpdate(ctx context.Context, old State, args Args, changes kit.Changes, forecast *guest.Forecast) State {
	call, state := kit.CallOf(ctx), old
	old.stored().AnnounceInputs(ctx, changes, "cloudInit")
	state.shared().PreviewUpdate(call, old.stored(), args.view(call.Empty), changes, forecast)
	mayAddDrive := input.Paths{"cloudInit", "nics.*.ipv4", "nics.*.ipv6"}
	if !args.cloudInit().Wanted && slices.ContainsFunc(call.Unknown, mayAddDrive.Touches) {
		call.OutputsUnknown("undeclared")
	}
	return state
}
