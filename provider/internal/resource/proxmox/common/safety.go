package common

import (
	"cmp"
	"context"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// SafetyBackup says where a guest is backed up before its data is deleted.
type SafetyBackup struct {
	Storage string `pulumi:"storage" match:"[A-Za-z][A-Za-z0-9_.-]*[A-Za-z0-9]" hint:"Name a storage, such as nas1" doc:"A storage of the guest's node with the content type backup: a file storage or a Proxmox Backup Server. Never restarts."`
}

// Annotate names the type.
func (s *SafetyBackup) Annotate(a infer.Annotator) {
	kit.Name(a, s, platform.Module, "VmSafetyBackup", "Where a guest is backed up before its data is deleted.")
}

func (in Inputs) safetyStorage() string { return kit.Value(in.SafetyBackup).Storage }

// noteSafetyStorage lets the program's storage count for the guest that this run replaces, whose state may have none.
func (in Inputs) noteSafetyStorage(ctx context.Context, pve *proxmox.Drivers) {
	pve.Cluster.Program.SafetyStorages.Set(string(kit.CallOf(ctx).URN), in.safetyStorage())
}

// safetyStorageToDestroy is where the guest is backed up before it is destroyed, or "".
func (in Inputs) safetyStorageToDestroy(ctx context.Context) (storage string) {
	platform.IfConnected(ctx, func(pve *proxmox.Drivers) {
		storage = pve.Cluster.Program.SafetyStorages.Get(string(kit.CallOf(ctx).URN))
	})
	return cmp.Or(storage, in.safetyStorage())
}
