package proxmox

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// VMDisk is a disk in a slot.
type VMDisk struct {
	Storage    *string           `pulumi:"storage,optional" pve:".@storage" doc:"The storage. A new disk needs one; a clone's defaults to the template's. A change moves the disk, live."`
	Size       *string           `pulumi:"size,optional" pve:".size" codec:"disksize" as:"size" doc:"The size, such as 40G. It grows live, and never shrinks. Default: the template's or the image's."`
	Format     *DiskFormat       `pulumi:"format,optional" pve:".@format" doc:"The image format. Default: the storage's. A change converts the disk, live."`
	Image      *string           `pulumi:"image,optional" match:"[^:,\\s/]+:[^,\\s]+" hint:"Use the volume output of a virt:proxmox:Image, such as local:import/debian.qcow2" doc:"The volume to fill a new disk from, such as an Image's. It is read only when the disk is created. Default: blank."`
	DiskID     *string           `pulumi:"diskId,optional" pve:"-" doc:"The id of a Disk resource, whose data outlives the VM, in place of storage, size, format and image. Default: none."`
	OnDiskCopy *VMDiskOnDiskCopy `pulumi:"onDiskCopy,optional" doc:"With diskId: what to do if the slot holds a volume of the VM's own in the Disk's place, as after a restore or a move by hand. Neither volume is deleted. Default: refuse."`
	HostPath   *string           `pulumi:"hostPath,optional" pve:".file" codec:"path" match:"/dev/\\S+" hint:"Name a block device, such as /dev/disk/by-id/ata-..." doc:"A block device of the host, in place of storage, size, format and image. Needs root@pam. Default: none."`

	Discard      *bool          `pulumi:"discard,optional" pve:".discard" codec:"discard" default:"ignore" doc:"Pass the guest's trims on to the storage. Default: false. A change restarts."`
	SSD          *bool          `pulumi:"ssd,optional" pve:".ssd" default:"0" bus:"scsi sata ide" doc:"Show the disk to the guest as an SSD. Not on virtio. Default: false. A change restarts."`
	IOThread     *bool          `pulumi:"iothread,optional" pve:".iothread" default:"0" bus:"scsi virtio" doc:"Give the disk a thread of its own. On virtio, or scsi with virtio-scsi-single. Default: false. A change restarts."`
	Cache        *VMDiskCache   `pulumi:"cache,optional" pve:".cache" default:"none" doc:"The host's caching. Default: none. A change restarts."`
	AIO          *VMDiskAIO     `pulumi:"aio,optional" pve:".aio" doc:"The host's asynchronous I/O. Default: io_uring where the storage allows. A change restarts."`
	Queues       *int           `pulumi:"queues,optional" pve:".queues" min:"2" bus:"scsi" doc:"The number of SCSI queues. Default: 1. A change restarts."`
	ReadOnly     *bool          `pulumi:"readOnly,optional" pve:".ro" default:"0" bus:"scsi virtio" doc:"Forbid writes. On scsi and virtio. Default: false. A change restarts."`
	Vendor       *string        `pulumi:"vendor,optional" pve:".vendor" bus:"scsi" match:"[A-Za-z0-9_ -]{1,8}" hint:"Use up to 8 letters, digits, spaces and _-" doc:"The vendor that a SCSI disk reports. Default: QEMU. A change restarts."`
	Product      *string        `pulumi:"product,optional" pve:".product" bus:"scsi" match:"[A-Za-z0-9_ -]{1,16}" hint:"Use up to 16 letters, digits, spaces and _-" doc:"The product that a SCSI disk reports. Default: QEMU HARDDISK. A change restarts."`
	Backup       *bool          `pulumi:"backup,optional" pve:".backup" default:"1" doc:"Include the disk in backups. Default: true. Never restarts."`
	Replicate    *bool          `pulumi:"replicate,optional" pve:".replicate" default:"1" doc:"Include the disk in storage replication. Default: true. Never restarts."`
	Shared       *bool          `pulumi:"shared,optional" pve:".shared" default:"0" doc:"Tell Proxmox that the volume or hostPath is the same on every node. Default: false. Never restarts."`
	Serial       *string        `pulumi:"serial,optional" pve:".serial" codec:"url" max:"20" doc:"The serial number, up to 20 bytes. Default: none. Never restarts; the guest sees it after its next start."`
	WWN          *string        `pulumi:"wwn,optional" pve:".wwn" codec:"caseless" bus:"scsi sata ide" match:"0x[0-9a-fA-F]{16}" hint:"Write 0x and 16 hex digits" doc:"The World Wide Name. Not on virtio. Default: none. Never restarts; the guest sees it after its next start."`
	Model        *string        `pulumi:"model,optional" pve:".model" codec:"url" bus:"ide" max:"40" doc:"The model that an IDE disk reports. Default: QEMU HARDDISK. Never restarts; the guest sees it after its next start."`
	DetectZeroes *bool          `pulumi:"detectZeroes,optional" pve:".detect_zeroes" default:"1" doc:"Turn writes of zeroes into holes. Default: true. Never restarts; it applies from the next start."`
	ReadError    *VMDiskOnError `pulumi:"readError,optional" pve:".rerror" doc:"What a failed read does; not enospc. Default: report. Never restarts; it applies from the next start."`
	WriteError   *VMDiskOnError `pulumi:"writeError,optional" pve:".werror" doc:"What a failed write does. Default: enospc. Never restarts; it applies from the next start."`
	Ephemeral    *bool          `pulumi:"ephemeral,optional" pve:".snapshot" default:"0" doc:"Throw the guest's writes away when the VM stops (Proxmox's snapshot option). Default: false. Never restarts; it applies from the next start."`
	SCSIBlock    *bool          `pulumi:"scsiBlock,optional" pve:".scsiblock" default:"0" bus:"scsi" doc:"Pass SCSI commands through to a hostPath. Default: false. Never restarts; it applies from the next start."`

	MBps               *float64 `pulumi:"mbps,optional" pve:".mbps" default:"0" min:"0" doc:"The limit on reads and writes together, in MiB/s. Default: 0, none. Never restarts."`
	MBpsRead           *float64 `pulumi:"mbpsRead,optional" pve:".mbps_rd" default:"0" min:"0" doc:"The limit on reads, in MiB/s. Default: 0, none. Never restarts."`
	MBpsWrite          *float64 `pulumi:"mbpsWrite,optional" pve:".mbps_wr" default:"0" min:"0" doc:"The limit on writes, in MiB/s. Default: 0, none. Never restarts."`
	MBpsBurst          *float64 `pulumi:"mbpsBurst,optional" pve:".mbps_max" default:"0" min:"0" doc:"What a burst may exceed mbps up to, in MiB/s. Default: 0, no bursts. Never restarts."`
	MBpsReadBurst      *float64 `pulumi:"mbpsReadBurst,optional" pve:".mbps_rd_max" default:"0" min:"0" doc:"What a burst may exceed mbpsRead up to, in MiB/s. Default: 0, no bursts. Never restarts."`
	MBpsWriteBurst     *float64 `pulumi:"mbpsWriteBurst,optional" pve:".mbps_wr_max" default:"0" min:"0" doc:"What a burst may exceed mbpsWrite up to, in MiB/s. Default: 0, no bursts. Never restarts."`
	MBpsBurstTime      *string  `pulumi:"mbpsBurstTime,optional" pve:".bps_max_length" codec:"seconds" as:"duration" default:"1" doc:"How long mbpsBurst may last, such as 10s. Default: 1s. Never restarts."`
	MBpsReadBurstTime  *string  `pulumi:"mbpsReadBurstTime,optional" pve:".bps_rd_max_length" codec:"seconds" as:"duration" default:"1" doc:"How long mbpsReadBurst may last, such as 10s. Default: 1s. Never restarts."`
	MBpsWriteBurstTime *string  `pulumi:"mbpsWriteBurstTime,optional" pve:".bps_wr_max_length" codec:"seconds" as:"duration" default:"1" doc:"How long mbpsWriteBurst may last, such as 10s. Default: 1s. Never restarts."`
	IOPS               *int     `pulumi:"iops,optional" pve:".iops" default:"0" min:"0" doc:"The limit on reads and writes together, in operations a second. Default: 0, none. Never restarts."`
	IOPSRead           *int     `pulumi:"iopsRead,optional" pve:".iops_rd" default:"0" min:"0" doc:"The limit on reads, in operations a second. Default: 0, none. Never restarts."`
	IOPSWrite          *int     `pulumi:"iopsWrite,optional" pve:".iops_wr" default:"0" min:"0" doc:"The limit on writes, in operations a second. Default: 0, none. Never restarts."`
	IOPSBurst          *int     `pulumi:"iopsBurst,optional" pve:".iops_max" default:"0" min:"0" doc:"What a burst may exceed iops up to, in operations a second. Default: 0, no bursts. Never restarts."`
	IOPSReadBurst      *int     `pulumi:"iopsReadBurst,optional" pve:".iops_rd_max" default:"0" min:"0" doc:"What a burst may exceed iopsRead up to, in operations a second. Default: 0, no bursts. Never restarts."`
	IOPSWriteBurst     *int     `pulumi:"iopsWriteBurst,optional" pve:".iops_wr_max" default:"0" min:"0" doc:"What a burst may exceed iopsWrite up to, in operations a second. Default: 0, no bursts. Never restarts."`
	IOPSBurstTime      *string  `pulumi:"iopsBurstTime,optional" pve:".iops_max_length" codec:"seconds" as:"duration" default:"1" doc:"How long iopsBurst may last, such as 10s. Default: 1s. Never restarts."`
	IOPSReadBurstTime  *string  `pulumi:"iopsReadBurstTime,optional" pve:".iops_rd_max_length" codec:"seconds" as:"duration" default:"1" doc:"How long iopsReadBurst may last, such as 10s. Default: 1s. Never restarts."`
	IOPSWriteBurstTime *string  `pulumi:"iopsWriteBurstTime,optional" pve:".iops_wr_max_length" codec:"seconds" as:"duration" default:"1" doc:"How long iopsWriteBurst may last, such as 10s. Default: 1s. Never restarts."`
}

// Annotate names the type.
func (d *VMDisk) Annotate(a infer.Annotator) {
	kit.Name(a, d, platform.Module, "VmDisk", "A disk of a VM. Unless it is a Disk resource, it lives and dies with the VM.")
}

// VMCDROM is a CD drive.
type VMCDROM struct {
	ISO *string `pulumi:"iso,optional" pve:".file" default:"none" match:"none|cdrom|[^:,\\s/]+:iso/[^,]+" hint:"Name an ISO's volume, such as local:iso/debian.iso" doc:"The ISO's volume, such as an Image's; or cdrom for the host's drive. Default: none, an empty drive. Never restarts."`
}

// Annotate names the type.
func (c *VMCDROM) Annotate(a infer.Annotator) {
	kit.Name(a, c, platform.Module, "VmCdrom", "A CD drive.")
}

// VMEFIDisk is the disk for OVMF's variables.
type VMEFIDisk struct {
	Storage         *string     `pulumi:"storage,optional" pve:".@storage" doc:"The storage. Default: the first disk's. A change moves it, live."`
	Format          *DiskFormat `pulumi:"format,optional" pve:".@format" doc:"The image format. Default: the storage's. A change converts it, live."`
	Type            *VMEFIType  `pulumi:"type,optional" pve:".efitype" default:"2m" doc:"The size of the variable store, fixed at creation. Default: 4m."`
	PreEnrolledKeys *bool       `pulumi:"preEnrolledKeys,optional" pve:".pre-enrolled-keys" default:"0" doc:"Start with the Microsoft and distribution keys, and Secure Boot on. Fixed at creation. Default: false."`
}

// Annotate names the type.
func (d *VMEFIDisk) Annotate(a infer.Annotator) {
	kit.Name(a, d, platform.Module, "VmEfiDisk", "The disk that keeps OVMF's variables.")
}

// VMTPM is a TPM.
type VMTPM struct {
	Storage *string       `pulumi:"storage,optional" pve:".@storage" doc:"The storage of its state. Default: the first disk's. A change moves it, and restarts."`
	Version *VMTPMVersion `pulumi:"version,optional" pve:".version" default:"v1.2" doc:"The TPM's version, fixed at creation. Default: v2.0."`
}

// Annotate names the type.
func (t *VMTPM) Annotate(a infer.Annotator) {
	kit.Name(a, t, platform.Module, "VmTpm", "A TPM and the disk for its state.")
}
