package lookup

import (
	"context"
	"fmt"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/backup"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// GetBackups is the function virt:proxmox:getBackups.
type GetBackups struct{}

// Annotate names the function.
func (g *GetBackups) Annotate(a infer.Annotator) {
	kit.Name(a, g, platform.Module, "getBackups", "Lists the backups that the provider's user may see, the newest first. Their guests need not exist.")
}

// GetBackupsArgs are the arguments of getBackups.
type GetBackupsArgs struct {
	VMID    *int    `pulumi:"vmId,optional" doc:"Only those of this VMID. They can be of earlier guests that had it."`
	Storage *string `pulumi:"storage,optional" doc:"Only those in this storage. Default: every storage with the content type backup."`
}

// Annotate documents the arguments.
func (args *GetBackupsArgs) Annotate(a infer.Annotator) { kit.Describe(a, args) }

// BackupSummary describes a backup.
type BackupSummary struct {
	Volume      string `pulumi:"volume" doc:"Its volume id, which a Vm's restore takes."`
	VMID        int    `pulumi:"vmId" doc:"The VMID that its guest had."`
	IsContainer bool   `pulumi:"isContainer" doc:"Whether that was a container."`
	Storage     string `pulumi:"storage" doc:"Its storage."`
	Node        string `pulumi:"node" doc:"The node that has it. Empty on a shared storage."`
	Size        string `pulumi:"size" doc:"The size of the file, rounded up to whole MiB. On a Proxmox Backup Server it is that of the disks."`
	CreatedAt   string `pulumi:"createdAt" doc:"When it began, as in 2026-01-31T12:00:00Z."`
	Protected   bool   `pulumi:"protected" doc:"Whether it is safe from pruning."`
	Notes       string `pulumi:"notes" doc:"The first line of its notes."`
}

// Annotate names the type.
func (s *BackupSummary) Annotate(a infer.Annotator) {
	kit.Name(a, s, platform.Module, "BackupSummary", "A backup of a VM or a container.")
}

// GetBackupsResult is what getBackups returns.
type GetBackupsResult struct {
	Backups []BackupSummary `pulumi:"backups" doc:"The matches, the newest first. One that is still being taken is left out."`
}

// Annotate documents the result.
func (r *GetBackupsResult) Annotate(a infer.Annotator) { kit.Describe(a, r) }

// Invoke lists them.
func (*GetBackups) Invoke(ctx context.Context, req infer.FunctionRequest[GetBackupsArgs]) (infer.FunctionResponse[GetBackupsResult], error) {
	return answer(ctx, func(pve *proxmox.Drivers) (GetBackupsResult, error) {
		vmid := kit.Value(req.Input.VMID)
		if req.Input.VMID != nil && (vmid < cluster.MinVMID || vmid > cluster.MaxVMID) {
			return GetBackupsResult{}, fmt.Errorf("vmId: %d is no VMID. Give one from %d to %d", vmid, cluster.MinVMID, cluster.MaxVMID)
		}
		backups, err := pve.Backups.List(ctx, vmid, trimmed(req.Input.Storage))
		return GetBackupsResult{describeAll(backups, func(b cluster.Backup) BackupSummary {
			s := backup.Describe(b)
			return BackupSummary{
				Volume: s.Volume, VMID: s.VMID, IsContainer: b.Container, Storage: s.Storage, Node: s.Node,
				Size: s.Size, CreatedAt: s.CreatedAt, Protected: s.Protected, Notes: b.FirstLine,
			}
		})}, err
	})
}
