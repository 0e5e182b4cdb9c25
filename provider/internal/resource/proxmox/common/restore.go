package common

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Restore names the backup that a guest is made from.
type Restore struct {
	Backup       string  `pulumi:"backup" copies:"volume" match:"[A-Za-z][A-Za-z0-9_.-]*:backup/\\S+" hint:"Write the backup's volume id, such as nas1:backup/vzdump-qemu-100-2026_01_31-02_00_00.vma.zst. getBackups lists them" doc:"The backup's volume id, as a Backup or getBackups gives it."`
	Storage      *string `pulumi:"storage,optional" doc:"The storage that takes all its disks. Default: the one that the program names for every disk, or else each goes where it was."`
	KeepIdentity *bool   `pulumi:"keepIdentity,optional" default:"0" doc:"Keep the original's MAC addresses, and a VM's SMBIOS UUID. That is refused while another guest has one of them. Default: false."`
}

func (r *Restore) Annotate(a infer.Annotator) {
	kit.Name(a, r, platform.Module, "VmRestore", "The backup that a guest is restored from.")
}

// spec returns nil unless the guest is, or may be, restored.
func (r *Restore) spec(call *kit.Call) *guest.Restore {
	if r == nil && !call.Unknown.Covers("restore") {
		return nil
	}
	given := kit.Value(r)
	return &guest.Restore{Backup: given.Backup, Storage: kit.Value(given.Storage), KeepIdentity: kit.Value(given.KeepIdentity)}
}
