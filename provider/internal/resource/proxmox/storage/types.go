package storage

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Directory is a directory on each node.
type Directory struct {
	Path         string `pulumi:"path" pve:"path" fixed:"true" codec:"directory" match:"/[^;()]*" hint:"Give an absolute path" doc:"The directory, which Proxmox makes if need be. A change replaces the storage."`
	Shared       *bool  `pulumi:"shared,optional" pve:"shared" default:"0" doc:"Tell Proxmox that every node sees the same data here. It does nothing to make that so. Default: false."`
	IsMountPoint *bool  `pulumi:"isMountPoint,optional" pve:"is_mountpoint" default:"0" doc:"Count the storage as down while nothing is mounted there. Default: false."`
	VolumeChains *bool  `pulumi:"volumeChains,optional" pve:"snapshot-as-volume-chain" default:"0" fixed:"true" doc:"Keep snapshots as chains of qcow2 volumes, on Proxmox VE 9. A change replaces the storage. Default: false."`
}

// Annotate names the type.
func (b *Directory) Annotate(a infer.Annotator) {
	kit.Name(a, b, platform.Module, "StorageDirectory", "A directory on each node.")
}

// NFS is an NFS export.
type NFS struct {
	Server       string  `pulumi:"server" pve:"server" fixed:"true" doc:"The server's name or address. A change replaces the storage."`
	Export       string  `pulumi:"export" pve:"export" fixed:"true" match:"/[^;()]*" hint:"Give an absolute path" doc:"The path of the export. A change replaces the storage."`
	Options      *string `pulumi:"options,optional" pve:"options" doc:"Mount options, such as vers=4.2. Default: none."`
	VolumeChains *bool   `pulumi:"volumeChains,optional" pve:"snapshot-as-volume-chain" default:"0" fixed:"true" doc:"Keep snapshots as chains of qcow2 volumes, on Proxmox VE 9. A change replaces the storage. Default: false."`
}

// Annotate names the type.
func (b *NFS) Annotate(a infer.Annotator) {
	kit.Name(a, b, platform.Module, "StorageNfs", "An NFS export.")
}

// CIFS is an SMB share.
type CIFS struct {
	Server       string  `pulumi:"server" pve:"server" fixed:"true" doc:"The server's name or address. A change replaces the storage."`
	Share        string  `pulumi:"share" pve:"share" fixed:"true" doc:"The name of the share. A change replaces the storage."`
	Subdirectory *string `pulumi:"subdirectory,optional" pve:"subdir" fixed:"true" match:"/[^;()]*" hint:"Give an absolute path" doc:"A directory in the share, such as /pve. A change replaces the storage."`
	Username     *string `pulumi:"username,optional" pve:"username" doc:"The user. Default: a guest login."`
	Password     *string `pulumi:"password,optional" provider:"secret" pve:"password" codec:"secret" doc:"The user's password. Default: none."`
	Domain       *string `pulumi:"domain,optional" pve:"domain" doc:"The user's domain. Default: none."`
	VolumeChains *bool   `pulumi:"volumeChains,optional" pve:"snapshot-as-volume-chain" default:"0" fixed:"true" doc:"Keep snapshots as chains of qcow2 volumes, on Proxmox VE 9. A change replaces the storage. Default: false."`
}

// Annotate names the type.
func (b *CIFS) Annotate(a infer.Annotator) {
	kit.Name(a, b, platform.Module, "StorageCifs", "An SMB share.")
}

// LVM is an LVM volume group.
type LVM struct {
	VolumeGroup  string `pulumi:"volumeGroup" pve:"vgname" fixed:"true" doc:"The volume group, which must exist. A change replaces the storage."`
	Shared       *bool  `pulumi:"shared,optional" pve:"shared" default:"0" doc:"Tell Proxmox that every node sees the same data here. It does nothing to make that so. Default: false."`
	WipeRemoved  *bool  `pulumi:"wipeRemoved,optional" pve:"saferemove" default:"0" doc:"Overwrite a volume when it is freed. Default: false."`
	VolumeChains *bool  `pulumi:"volumeChains,optional" pve:"snapshot-as-volume-chain" default:"0" doc:"Keep snapshots as chains of qcow2 volumes, on Proxmox VE 9. Default: false."`
}

// Annotate names the type.
func (b *LVM) Annotate(a infer.Annotator) {
	kit.Name(a, b, platform.Module, "StorageLvm", "An LVM volume group.")
}

// LVMThin is an LVM thin pool.
type LVMThin struct {
	VolumeGroup string `pulumi:"volumeGroup" pve:"vgname" fixed:"true" doc:"The volume group. A change replaces the storage."`
	ThinPool    string `pulumi:"thinPool" pve:"thinpool" fixed:"true" doc:"The thin pool, which must exist. A change replaces the storage."`
}

// Annotate names the type.
func (b *LVMThin) Annotate(a infer.Annotator) {
	kit.Name(a, b, platform.Module, "StorageLvmThin", "An LVM thin pool.")
}

// ZFS is a ZFS pool or dataset on each node.
type ZFS struct {
	Pool      string  `pulumi:"pool" pve:"pool" fixed:"true" doc:"The pool or dataset, which must exist. A change replaces the storage."`
	Sparse    *bool   `pulumi:"sparse,optional" pve:"sparse" default:"0" doc:"Reserve no space for new volumes. Default: false."`
	BlockSize *string `pulumi:"blockSize,optional" pve:"blocksize" codec:"caseless" match:"[0-9]+[kKmM]?" hint:"Write it like 16k" doc:"The block size of new volumes, such as 16k. Default: that of ZFS."`
}

// Annotate names the type.
func (b *ZFS) Annotate(a infer.Annotator) {
	kit.Name(a, b, platform.Module, "StorageZfs", "A ZFS pool or dataset on each node.")
}

// RBD is a Ceph pool.
type RBD struct {
	Pool      string   `pulumi:"pool" pve:"pool" fixed:"true" default:"rbd" doc:"The pool, which must exist. A change replaces the storage."`
	Namespace *string  `pulumi:"namespace,optional" pve:"namespace" fixed:"true" doc:"A namespace in the pool. A change replaces the storage."`
	Monitors  []string `pulumi:"monitors,optional" pve:"monhost" codec:"commas" doc:"The monitors of another Ceph cluster. Default: the cluster's own Ceph."`
	Username  *string  `pulumi:"username,optional" pve:"username" default:"admin" doc:"The Ceph user. Default: admin."`
	Keyring   *string  `pulumi:"keyring,optional" provider:"secret" pve:"keyring" codec:"secret" doc:"The text of the user's keyring, for another Ceph cluster. Default: none."`
	KRBD      *bool    `pulumi:"krbd,optional" pve:"krbd" default:"0" doc:"Use the kernel's client for VMs too. Default: false."`
}

// Annotate names the type.
func (b *RBD) Annotate(a infer.Annotator) {
	kit.Name(a, b, platform.Module, "StorageRbd", "A Ceph pool.")
}

// CephFS is a Ceph file system.
type CephFS struct {
	FileSystem   *string  `pulumi:"fileSystem,optional" pve:"fs-name" fixed:"true" doc:"Its name, if Ceph has several. A change replaces the storage."`
	Subdirectory *string  `pulumi:"subdirectory,optional" pve:"subdir" fixed:"true" match:"/[^;()]*" hint:"Give an absolute path" doc:"A directory in it, such as /pve. A change replaces the storage."`
	Monitors     []string `pulumi:"monitors,optional" pve:"monhost" codec:"commas" doc:"The monitors of another Ceph cluster. Default: the cluster's own Ceph."`
	Username     *string  `pulumi:"username,optional" pve:"username" default:"admin" doc:"The Ceph user. Default: admin."`
	Secret       *string  `pulumi:"secret,optional" provider:"secret" pve:"keyring" codec:"secret" doc:"The user's secret, for another Ceph cluster. Default: none."`
}

// Annotate names the type.
func (b *CephFS) Annotate(a infer.Annotator) {
	kit.Name(a, b, platform.Module, "StorageCephfs", "A Ceph file system.")
}

// ISCSI is an iSCSI target.
type ISCSI struct {
	Portal string `pulumi:"portal" pve:"portal" fixed:"true" doc:"The portal's name or address, with a port if need be. A change replaces the storage."`
	Target string `pulumi:"target" pve:"target" fixed:"true" doc:"The target's name. A change replaces the storage."`
}

// Annotate names the type.
func (b *ISCSI) Annotate(a infer.Annotator) {
	kit.Name(a, b, platform.Module, "StorageIscsi", "An iSCSI target.")
}

// PBS is a datastore of a Proxmox Backup Server.
type PBS struct {
	Server        string  `pulumi:"server" pve:"server" fixed:"true" doc:"The server's name or address. A change replaces the storage."`
	Datastore     string  `pulumi:"datastore" pve:"datastore" fixed:"true" doc:"The datastore. A change replaces the storage."`
	Namespace     *string `pulumi:"namespace,optional" pve:"namespace" doc:"A namespace in the datastore. Default: its root."`
	Port          *int    `pulumi:"port,optional" pve:"port" default:"8007" min:"1" max:"65535" doc:"The server's port. Default: 8007."`
	Username      *string `pulumi:"username,optional" pve:"username" default:"root@pam" doc:"A user or a token of the server, such as pve@pbs!backup. Default: root@pam."`
	Password      *string `pulumi:"password,optional" provider:"secret" pve:"password" codec:"secret" doc:"The user's password, or the token's secret."`
	Fingerprint   *string `pulumi:"fingerprint,optional" pve:"fingerprint" codec:"caseless" match:"([0-9A-Fa-f]{2}:){31}[0-9A-Fa-f]{2}" hint:"Copy it from the server's dashboard: 32 pairs of hex digits with colons" doc:"The SHA-256 fingerprint of the server's certificate. Default: the certificate must be trusted."`
	Encrypt       *bool   `pulumi:"encrypt,optional" pve:"encrypted" default:"0" doc:"Encrypt new backups. Without encryptionKey a key is made, and is in the output encryptionKey. A key is never changed or removed. Default: false."`
	EncryptionKey *string `pulumi:"encryptionKey,optional" provider:"secret" pve:"encryption-key" codec:"secret" doc:"The text of a key file, to encrypt with. Default: none."`
}

// Annotate names the type.
func (b *PBS) Annotate(a infer.Annotator) {
	kit.Name(a, b, platform.Module, "StoragePbs", "A datastore of a Proxmox Backup Server.")
}
