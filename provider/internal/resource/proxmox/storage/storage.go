// Package storage is the virt:proxmox:Storage resource.
package storage

import (
	"context"
	"slices"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
	kinds "github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object/storage"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/backupjob"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/plain"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Resource is the virt:proxmox:Storage resource.
type Resource struct{ plain.Resource[Args, State] }

// New returns the resource.
func New() Resource {
	return Resource{plain.Resource[Args, State]{Kind: kinds.Kind, HidesNewName: true}}
}

// About names and documents the resource.
func (Resource) About() kit.About {
	return kit.About{Module: platform.Module, Name: "Storage", Doc: "The definition of a storage. It makes no pool, volume group or share, and deleting it deletes no data. It is not deleted while a guest or a backup job uses it.\n\n" +
		"One that already exists is never adopted. Import it by its name. Deleting an imported `local` puts back the values that were changed."}
}

// Args is a Storage's inputs.
type Args struct {
	Name *string `pulumi:"name,optional" inId:"true" match:"[A-Za-z][A-Za-z0-9._-]*[A-Za-z0-9]" hint:"A storage's name has letters, digits and ._-, starts with a letter, and ends with a letter or a digit" doc:"The storage's name. A change replaces it. Default, at creation only: the resource's name, made safe."`
	Settings
}

// Annotate documents the inputs.
func (a *Args) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// State is a Storage's outputs.
type State struct {
	Name          string  `pulumi:"name" doc:"The storage's name."`
	EncryptionKey *string `pulumi:"encryptionKey,optional" provider:"secret" issued:"true" doc:"The key that was given to, or made for, a backup server's storage. Keep a copy: its backups cannot be read without it."`
	Settings
	kit.Private
}

// Annotate documents the outputs.
func (s *State) Annotate(a infer.Annotator) { kit.Describe(a, s) }

// Settings are the inputs that are outputs too.
type Settings struct {
	Content             []Content       `pulumi:"content,optional" pve:"content" codec:"commas" doc:"All that it may hold. Default: images, with rootdir on a directory, LVM-thin and ZFS; backup on CephFS and a backup server."`
	Nodes               []string        `pulumi:"nodes,optional" pve:"nodes" codec:"commas" doc:"The nodes that have it. Default: all."`
	Enabled             *bool           `pulumi:"enabled,optional" pve:"disable" codec:"not" default:"0" doc:"Whether the nodes use it. Default: true."`
	Keep                *backupjob.Keep `pulumi:"keep,optional" doc:"Which backups survive a job that has no retention of its own. Default: all."`
	MaxProtectedBackups *int            `pulumi:"maxProtectedBackups,optional" pve:"max-protected-backups" min:"-1" doc:"How many protected backups one guest may have, or -1 for any number. Default: 5, or any number for who has Datastore.Allocate."`
	Directory           *Directory      `pulumi:"directory,optional" variant:"dir" doc:"A directory on each node. A new storage needs exactly one of the blocks, and another block replaces it."`
	NFS                 *NFS            `pulumi:"nfs,optional" variant:"nfs" doc:"An NFS export."`
	CIFS                *CIFS           `pulumi:"cifs,optional" variant:"cifs" doc:"An SMB share."`
	LVM                 *LVM            `pulumi:"lvm,optional" variant:"lvm" doc:"An LVM volume group."`
	LVMThin             *LVMThin        `pulumi:"lvmThin,optional" variant:"lvmthin" doc:"An LVM thin pool."`
	ZFS                 *ZFS            `pulumi:"zfs,optional" variant:"zfspool" doc:"A ZFS pool or dataset on each node."`
	RBD                 *RBD            `pulumi:"rbd,optional" variant:"rbd" doc:"A Ceph pool."`
	CephFS              *CephFS         `pulumi:"cephfs,optional" variant:"cephfs" doc:"A Ceph file system."`
	ISCSI               *ISCSI          `pulumi:"iscsi,optional" variant:"iscsi" doc:"An iSCSI target."`
	PBS                 *PBS            `pulumi:"pbs,optional" variant:"pbs" doc:"A datastore of a Proxmox Backup Server."`
}

// Content is a type of content of a storage.
type Content string

// Values lists the choices.
func (Content) Values() []infer.EnumValue[Content] {
	return kit.Enum[Content]("images: The disks of VMs.", "rootdir: The volumes of containers.", "iso: CD images and cloud-init seeds.", "import: Disk images, from 8.3.", "vztmpl: Templates for containers.", "backup", "snippets", "none")
}

// Annotate names the enum.
func (e *Content) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "StorageContent", "A type of content of a storage.")
}

// Validate refuses what the server would take and then ignore, as well as what it would refuse.
func (r Resource) Validate(ctx context.Context, args Args, problems *input.Problems) {
	r.Resource.Validate(ctx, args, problems)
	call := kit.CallOf(ctx)
	args.Keep.Validate(call, problems)
	if call.Empty.Covers("content") || (len(args.Content) > 1 && slices.Contains(args.Content, "none")) {
		problems.Addf("content", "list the types of content, or only none")
	}
	if args.LVM != nil || args.LVMThin != nil || args.ZFS != nil || args.RBD != nil || args.ISCSI != nil {
		if args.Keep != nil || args.MaxProtectedBackups != nil {
			problems.Addf("keep", "this type of storage holds no backups. Drop keep and maxProtectedBackups")
		}
	}
	if cifs := kit.Value(args.CIFS); cifs.Password != nil && cifs.Username == nil && !call.AnyUnknown("cifs.username") {
		problems.Addf("cifs.password", "Proxmox ignores it without a user. Add cifs.username")
	}
	if pbs := kit.Value(args.PBS); pbs.EncryptionKey != nil {
		_, err := kinds.ParseKey(*pbs.EncryptionKey)
		problems.Check("pbs.encryptionKey", err)
		if pbs.Encrypt != nil && !*pbs.Encrypt {
			problems.Addf("pbs.encrypt", "is false beside an encryptionKey. Drop one or the other")
		}
	}
}

// PreviewUpdate leaves the key unknown if the update is to set one.
func (r Resource) PreviewUpdate(ctx context.Context, pve *proxmox.Drivers, args Args, old kit.Stored[State, object.Record]) (State, error) {
	pbs := kit.Value(args.PBS)
	if old.State.EncryptionKey == nil && (kit.Value(pbs.Encrypt) || pbs.EncryptionKey != nil) && !kit.Value(kit.Value(old.State.PBS).Encrypt) {
		kit.CallOf(ctx).OutputsUnknown("encryptionKey")
	}
	return r.Resource.PreviewUpdate(ctx, pve, args, old)
}

// Update tells of a key that a killed run has had made, which only the cluster has.
func (r Resource) Update(ctx context.Context, pve *proxmox.Drivers, args Args, old kit.Stored[State, object.Record]) (*State, error) {
	state, err := r.Resource.Update(ctx, pve, args, old)
	isNewlyEncrypted := kit.Value(kit.Value(state.PBS).Encrypt) && !kit.Value(kit.Value(old.State.PBS).Encrypt)
	if err == nil && isNewlyEncrypted && state.EncryptionKey == nil && kit.Value(args.PBS).EncryptionKey == nil {
		kinds.WarnOfUnseenKey(ctx, state.Name)
	}
	return state, err
}

// Refresh says when it drops a key that the program does not have.
func (r Resource) Refresh(ctx context.Context, pve *proxmox.Drivers, args Args, old kit.Stored[State, object.Record]) (*kit.Found[Args, State], error) {
	found, err := r.Resource.Refresh(ctx, pve, args, old)
	if found == nil && err == nil && old.State.EncryptionKey != nil && kit.Value(args.PBS).EncryptionKey == nil {
		lifecycle.Warnf(ctx, "storage %s is gone, so state may have the last copy of its encryption key, which a refresh drops. If backups need it, "+
			"take it from `pulumi stack export --show-secrets` first, or from an earlier state, and declare it as pbs.encryptionKey", old.State.Name)
	}
	return found, err
}
