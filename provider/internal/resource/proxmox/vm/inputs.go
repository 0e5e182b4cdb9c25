package vm

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/common"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/disk"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Settings is what a Vm's inputs and outputs have in common. An attribute is one field
// here or in a device; see package attribute for the tags that tie it to the VM's config.
type Settings struct {
	Name    *string  `pulumi:"name,optional" pve:"name" match:"[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?(\\.[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?)*" hint:"Proxmox wants a DNS name: letters, digits, dots and hyphens" max:"253" doc:"The VM's name, a DNS name. Default, at creation only: the resource's name, made DNS-safe. Never restarts."`
	Rebuild *Rebuild `pulumi:"rebuild,optional" default:"never" doc:"What a changed clone or disk image does. With auto, the VM gets fresh copies of the disks that came from it, keeps all else, and gets its old disks back if it is not ready by waitFor. Default: never. Never restarts by itself."`

	Cores        *int                `pulumi:"cores,optional" pve:"cores" default:"1" min:"1" max:"4096" doc:"Cores per socket. Default: 1. A change restarts."`
	Sockets      *int                `pulumi:"sockets,optional" pve:"sockets" default:"1" min:"1" max:"256" doc:"CPU sockets. Default: 1. A change restarts."`
	VCPUs        *int                `pulumi:"vcpus,optional" pve:"vcpus" min:"1" doc:"How many of the cores are plugged in. Default: all. A change restarts, unless hotplug has cpu."`
	CPUType      *string             `pulumi:"cpuType,optional" pve:"cpu.cputype" default:"kvm64" doc:"The emulated CPU model, such as host. Default: x86-64-v2-AES, or the template's. A change restarts."`
	CPUFlags     []string            `pulumi:"cpuFlags,optional" pve:"cpu.flags" codec:"set" match:"[+-][A-Za-z0-9_.-]+" hint:"Write +flag or -flag" doc:"CPU flags to turn on (+aes) or off (-pcid). Default: none. A change restarts."`
	CPUHidden    *bool               `pulumi:"cpuHidden,optional" pve:"cpu.hidden" default:"0" doc:"Hide the hypervisor from the guest. Default: false. A change restarts."`
	CPULimit     *float64            `pulumi:"cpuLimit,optional" pve:"cpulimit" default:"0" min:"0" max:"128" doc:"The most CPU time that the VM gets, in host cores. Default: 0, no limit. Never restarts."`
	CPUUnits     *int                `pulumi:"cpuUnits,optional" pve:"cpuunits" default:"100" min:"1" max:"10000" doc:"The VM's CPU weight against other VMs. Default: 100. Never restarts."`
	CPUAffinity  *string             `pulumi:"cpuAffinity,optional" pve:"affinity" match:"\\d+(-\\d+)?(,\\d+(-\\d+)?)*" hint:"List host cores as 0-3,8" doc:"The host cores to run on, such as 0-3,8. Needs root@pam. Default: any. A change restarts."`
	Architecture *Architecture       `pulumi:"architecture,optional" pve:"arch" doc:"The CPU architecture. Needs root@pam. Default: the node's. A change restarts."`
	NUMA         *bool               `pulumi:"numa,optional" pve:"numa" default:"0" doc:"Give the guest a NUMA topology, which memory hotplug needs. Default: false. A change restarts."`
	NUMANodes    map[string]NUMANode `pulumi:"numaNodes,optional" slots:"numa0-7" doc:"NUMA nodes by slot, numa0 to numa7. Default: one per socket. A change restarts."`

	Memory        *string    `pulumi:"memory,optional" pve:"memory.current" codec:"mib" as:"size" default:"512" doc:"Memory, as a size such as 4G. Default: 512M, or the template's. A change restarts, unless hotplug has memory."`
	Balloon       *string    `pulumi:"balloon,optional" pve:"balloon" codec:"mib" as:"size" doc:"The least memory that ballooning leaves the guest, as a size; 0 removes the balloon device. Default: all of memory. A change restarts only to or from 0."`
	BalloonShares *int       `pulumi:"balloonShares,optional" pve:"shares" default:"1000" min:"0" max:"50000" doc:"The VM's weight when ballooning shares out memory. Default: 1000. Never restarts."`
	Hugepages     *Hugepages `pulumi:"hugepages,optional" pve:"hugepages" doc:"Back memory with huge pages of this size in MiB. Needs root@pam and numa. Default: off. A change restarts."`
	KeepHugepages *bool      `pulumi:"keepHugepages,optional" pve:"keephugepages" default:"0" doc:"Keep the huge pages allocated while the VM is stopped. Needs root@pam. Default: false. A change restarts."`
	SharedMemory  *string    `pulumi:"sharedMemory,optional" pve:"ivshmem.size" codec:"mib" as:"size" doc:"The size of an ivshmem device, shared with the host. Needs root@pam. Default: none. A change restarts."`

	Machine        *string         `pulumi:"machine,optional" pve:"machine.type" codec:"machine" default:"pc" match:"pc|q35|virt|(pc|pc-i440fx|pc-q35|virt)-\\d+(\\.\\d+)+(\\+pve\\d+)?(\\.pxe)?" hint:"Write pc (i440fx), q35, or a version such as pc-q35-9.0" doc:"The machine type: pc, q35, or a version such as pc-q35-9.0. Proxmox pins a Windows guest's version, which is no change. Default: pc. A change restarts."`
	VIOMMU         *VIOMMU         `pulumi:"viommu,optional" pve:"machine.viommu" doc:"Give the guest an IOMMU. Default: none. A change restarts."`
	BIOS           *BIOS           `pulumi:"bios,optional" pve:"bios" default:"seabios" doc:"The firmware. ovmf wants an efiDisk. Default: seabios. A change restarts."`
	OSType         *OSType         `pulumi:"osType,optional" pve:"ostype" default:"other" doc:"The guest's operating system, which tunes the virtual hardware. Default: l26, or the template's. A change restarts."`
	SCSIController *SCSIController `pulumi:"scsiController,optional" pve:"scsihw" default:"lsi" doc:"The SCSI controller. Default: virtio-scsi-single, or the template's. A change restarts."`
	BootOrder      []string        `pulumi:"bootOrder,optional" pve:"boot.order" codec:"list" doc:"The slots to boot from, in order. Default: the disk with an image or the first disk, then the CD drives, then the first NIC. A change restarts."`
	Hotplug        []Hotplug       `pulumi:"hotplug,optional" pve:"hotplug" codec:"hotplug" default:"1" doc:"What may be changed while the VM runs; [] is nothing. Default: network, disk and usb. A change restarts if the old or the new list has cpu or memory."`
	ACPI           *bool           `pulumi:"acpi,optional" pve:"acpi" default:"1" doc:"Give the guest ACPI, and with it a power button. Default: true. A change restarts."`
	KVM            *bool           `pulumi:"kvm,optional" pve:"kvm" default:"1" doc:"Use hardware virtualisation. Default: true. A change restarts."`
	KVMArguments   *string         `pulumi:"kvmArguments,optional" pve:"args" doc:"More arguments for QEMU. Needs root@pam. Default: none. A change restarts."`
	HookScript     *string         `pulumi:"hookScript,optional" pve:"hookscript" doc:"The volume of a script that runs when the VM starts and stops. Needs root@pam. Default: none. Never restarts."`
	Tablet         *bool           `pulumi:"tablet,optional" pve:"tablet" default:"1" doc:"Give the console a USB tablet for its pointer. Default: true. Never restarts, if hotplug has usb."`
	Keyboard       *Keyboard       `pulumi:"keyboard,optional" pve:"keyboard" doc:"The console's keyboard layout. Default: the datacenter's. A change restarts."`
	LocalTime      *bool           `pulumi:"localTime,optional" pve:"localtime" doc:"Keep the hardware clock in local time. Default: true for Windows only. A change restarts."`

	Agent     *bool      `pulumi:"agent,optional" pve:"agent.enabled" default:"0" doc:"Give the VM a channel to the QEMU guest agent, which reports its addresses. Default: false, or the template's. A change restarts."`
	AgentTrim *bool      `pulumi:"agentTrim,optional" pve:"agent.fstrim_cloned_disks" default:"0" doc:"Have the agent trim the disks after a move or migration. Default: false. Never restarts, if agent is on."`
	AgentType *AgentType `pulumi:"agentType,optional" pve:"agent.type" default:"virtio" doc:"The kind of channel to the agent. Default: virtio. A change restarts."`

	Disks       map[string]Disk       `pulumi:"disks,optional" slots:"scsi0-30 virtio0-15 sata0-5 ide0-3" doc:"Disks by slot, such as scsi0. A slot that is not listed is left alone. Adding or removing one restarts only on sata and ide, or for a disk in the boot order."`
	CDROMs      map[string]CDROM      `pulumi:"cdroms,optional" slots:"ide0-3 sata0-5 scsi0-30" doc:"CD drives by slot, such as ide3. Default: none. Adding or removing one restarts, except on scsi for adding one that has an ISO, or removing one that is not in the boot order."`
	NICs        map[string]NIC        `pulumi:"nics,optional" slots:"net0-31" doc:"Network interfaces by slot, such as net0. A slot that is not listed is left alone. Never restarts, if hotplug has network."`
	EFIDisk     *EFIDisk              `pulumi:"efiDisk,optional" slots:"efidisk0" doc:"The disk that keeps OVMF's variables. Default: none. Adding or removing it restarts."`
	TPM         *TPM                  `pulumi:"tpm,optional" slots:"tpmstate0" doc:"A TPM and the disk for its state. Default: none. Any change restarts."`
	PCIDevices  map[string]PCIDevice  `pulumi:"pciDevices,optional" slots:"hostpci0-15" doc:"PCI devices of the host by slot, hostpci0 to hostpci15. A VM with one migrates offline. Default: none. A change restarts."`
	USBDevices  map[string]USBDevice  `pulumi:"usbDevices,optional" slots:"usb0-13" doc:"USB devices of the host by slot, usb0 to usb13. Default: none. Never restarts, if hotplug has usb and osType is l26, or win8 or later."`
	SerialPorts map[string]SerialPort `pulumi:"serialPorts,optional" slots:"serial0-3" doc:"Serial ports by slot, serial0 to serial3. Default: serial0 on a new VM with an image or a Disk, else none. A change restarts."`
	VirtioFS    map[string]VirtioFS   `pulumi:"virtiofs,optional" slots:"virtiofs0-9" doc:"Directories of the host shared with the guest, by slot, virtiofs0 to virtiofs9. Needs Proxmox VE 8.4. Default: none. A change restarts."`
	VGA         *VGA                  `pulumi:"vga,optional" doc:"The display. Default: std. A change restarts."`
	Audio       *Audio                `pulumi:"audio,optional" slots:"audio0" doc:"A sound card. Default: none. A change restarts."`
	RNG         *RNG                  `pulumi:"rng,optional" slots:"rng0" doc:"A source of entropy for the guest. Default: none. A change restarts."`
	Watchdog    *Watchdog             `pulumi:"watchdog,optional" slots:"watchdog" doc:"A hardware watchdog. Default: none. A change restarts."`
	SMBIOS      *SMBIOS               `pulumi:"smbios,optional" doc:"What the guest reads as its system information. Default: a random UUID only. A change restarts."`
	AMDSEV      *AMDSEV               `pulumi:"amdSev,optional" slots:"amd-sev" doc:"Encrypt the guest's memory with AMD SEV. Needs root@pam. Default: off. A change restarts."`

	CloudInit *CloudInit `pulumi:"cloudInit,optional" doc:"What cloud-init sets up in the guest. A NIC address implies it. Default: the template's. Never restarts."`

	common.Inputs
}

// Args is a Vm's inputs.
type Args struct {
	VMID *int `pulumi:"vmId,optional" min:"100" max:"999999999" doc:"The VMID. A change replaces the VM, and is the only one that does. Default: a free one."`
	Settings
}

// Annotate documents the inputs.
func (a *Args) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// State is a Vm's outputs. Its settings are the VM's as last seen, declared
// or not, in the program's spelling wherever that means the same.
type State struct {
	Settings
	common.Outputs
	kit.Private
}

// Annotate documents the outputs.
func (s *State) Annotate(a infer.Annotator) { kit.Describe(a, s) }

// CloudInit is what cloud-init sets up.
type CloudInit struct {
	User            *string        `pulumi:"user,optional" pve:"ciuser" doc:"The user that gets the password and keys. Default: the image's default user."`
	Password        *string        `pulumi:"password,optional" provider:"secret" pve:"cipassword" max:"1024" doc:"That user's password, in the clear or as a crypt hash. Default: none."`
	SSHKeys         []string       `pulumi:"sshKeys,optional" pve:"sshkeys" codec:"sshkeys" doc:"That user's public SSH keys. An entry may be a whole .pub or authorized_keys file. Default: none."`
	DNSServers      []string       `pulumi:"dnsServers,optional" pve:"nameserver" codec:"addresses" doc:"The IP addresses of the DNS servers. Default: the node's."`
	SearchDomains   []string       `pulumi:"searchDomains,optional" pve:"searchdomain" codec:"words" match:"[A-Za-z0-9_.-]+" hint:"List each domain by itself" doc:"The DNS search domains. Default: the node's."`
	UpgradePackages *bool          `pulumi:"upgradePackages,optional" pve:"ciupgrade" doc:"Upgrade the guest's packages at first boot. Default: true with Proxmox's own drive, false with userData and the like."`
	Type            *CloudInitType `pulumi:"type,optional" pve:"citype" doc:"The format of Proxmox's own drive. Beside userData and the like it can only be nocloud, for a Windows guest that reads that. Default: configdrive2 for Windows, else nocloud."`
	Snippets        *Snippets      `pulumi:"snippets,optional" doc:"Snippet files that already exist, in place of parts of Proxmox's own drive. Default: none."`

	UserData      *string `pulumi:"userData,optional" provider:"secret" doc:"Custom user data: cloud-config, a script, multipart MIME, Jinja, a Talos or Ignition config, or a script for cloudbase-init. It wins where it overlaps the other fields. The VM gets a seed ISO in place of Proxmox's drive. Default: none."`
	VendorData    *string `pulumi:"vendorData,optional" provider:"secret" doc:"Custom vendor data, which userData overrides. The VM gets a seed ISO. Default: none."`
	NetworkConfig *string `pulumi:"networkConfig,optional" provider:"secret" doc:"A custom network config, in place of the NICs' addresses. The VM gets a seed ISO. Default: none."`
	Hostname      *string `pulumi:"hostname,optional" match:"[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?" hint:"A host name has letters, digits, dots and hyphens" max:"253" doc:"The guest's host name. The VM gets a seed ISO. Default: the VM's name."`
	InstanceID    *string `pulumi:"instanceId,optional" match:"[A-Za-z0-9_.:-]+" hint:"Use letters, digits and _.:- only" max:"128" doc:"A new value makes the guest run first-boot setup again at its next boot. The VM gets a seed ISO. Default: one that stays the same for the VM's life."`
	Seed          *string `pulumi:"seed,optional" match:"[^:,\\s]+:iso/[^,]+" hint:"Use the volume output of a virt:proxmox:CloudInit" doc:"The volume of a CloudInit resource, in place of all the other fields but slot. Default: none."`

	Storage *string `pulumi:"storage,optional" pve:"-" doc:"Where the drive or seed ISO goes. Default: the template's drive stays; a new one goes beside the first disk, and a seed to a storage for ISOs, shared if there is one."`
	Slot    *string `pulumi:"slot,optional" pve:"-" doc:"The drive's slot. Default: the template's; else ide2, or scsi30 with q35 or ovmf."`
}

// Annotate names the type.
func (c *CloudInit) Annotate(a infer.Annotator) {
	kit.Name(a, c, platform.Module, "VmCloudInit", "What cloud-init sets up in a guest. No change restarts the VM: the guest reads it at its next boot.")
}

// Snippets names existing snippet files.
type Snippets struct {
	UserData      *string `pulumi:"userData,optional" pve:"cicustom.user" doc:"The volume of the user data, such as local:snippets/user.yaml. Default: generated."`
	VendorData    *string `pulumi:"vendorData,optional" pve:"cicustom.vendor" doc:"The volume of the vendor data. Default: none."`
	NetworkConfig *string `pulumi:"networkConfig,optional" pve:"cicustom.network" doc:"The volume of the network config. Default: generated."`
	MetaData      *string `pulumi:"metaData,optional" pve:"cicustom.meta" doc:"The volume of the meta data. Default: generated."`
}

// Annotate names the type.
func (s *Snippets) Annotate(a infer.Annotator) {
	kit.Name(a, s, platform.Module, "VmCloudInitSnippets", "Snippet files that replace parts of Proxmox's own cloud-init drive. The API cannot write them.")
}

// Disk is a disk in a slot.
type Disk struct {
	Storage    *string         `pulumi:"storage,optional" pve:".@storage" doc:"The storage. A new disk needs one; a clone's defaults to the template's. A change moves the disk, live."`
	Size       *string         `pulumi:"size,optional" pve:".size" codec:"disksize" as:"size" doc:"The size, such as 40G. It grows live, and never shrinks. Default: the template's or the image's."`
	Format     *disk.Format    `pulumi:"format,optional" pve:".@format" doc:"The image format. Default: the storage's. A change converts the disk, live."`
	Image      *string         `pulumi:"image,optional" match:"[^:,\\s/]+:[^,\\s]+" hint:"Use the volume output of a virt:proxmox:Image, such as local:import/debian.qcow2" doc:"The volume to fill a new disk from, such as an Image's. A later change touches nothing, unless rebuild is auto. Default: blank."`
	DiskID     *string         `pulumi:"diskId,optional" pve:"-" doc:"The id of a Disk resource, whose data outlives the VM, in place of storage, size, format and image. Default: none."`
	OnDiskCopy *DiskOnDiskCopy `pulumi:"onDiskCopy,optional" doc:"With diskId: what to do if the slot holds a volume of the VM's own in the Disk's place, as after a restore or a move by hand. Neither volume is deleted. Default: refuse."`
	Volume     *string         `pulumi:"volume,optional" pve:"-" match:"[^:,=\\s/]+:[^,=\\s]+" hint:"Name a volume with its storage, such as san:0.0.1.scsi-36001405f" doc:"An existing volume, such as an iSCSI LUN, in place of storage, size, format and image. It is attached, and never grown, moved or freed. A change swaps it. Default: none."`
	HostPath   *string         `pulumi:"hostPath,optional" pve:".file" codec:"path" match:"/dev/\\S+" hint:"Name a block device, such as /dev/disk/by-id/ata-..." doc:"A block device of the host, in place of storage, size, format and image. Needs root@pam. Default: none."`

	Discard      *bool        `pulumi:"discard,optional" pve:".discard" codec:"discard" default:"ignore" doc:"Pass the guest's trims on to the storage. Default: false. A change restarts."`
	SSD          *bool        `pulumi:"ssd,optional" pve:".ssd" default:"0" bus:"scsi sata ide" doc:"Show the disk to the guest as an SSD. Not on virtio. Default: false. A change restarts."`
	IOThread     *bool        `pulumi:"iothread,optional" pve:".iothread" default:"0" bus:"scsi virtio" doc:"Give the disk a thread of its own. On virtio, or scsi with virtio-scsi-single. Default: false. A change restarts."`
	Cache        *DiskCache   `pulumi:"cache,optional" pve:".cache" default:"none" doc:"The host's caching. Default: none. A change restarts."`
	AIO          *DiskAIO     `pulumi:"aio,optional" pve:".aio" doc:"The host's asynchronous I/O. Default: io_uring where the storage allows. A change restarts."`
	Queues       *int         `pulumi:"queues,optional" pve:".queues" min:"2" bus:"scsi" doc:"The number of SCSI queues. Default: 1. A change restarts."`
	ReadOnly     *bool        `pulumi:"readOnly,optional" pve:".ro" default:"0" bus:"scsi virtio" doc:"Forbid writes. On scsi and virtio. Default: false. A change restarts."`
	Vendor       *string      `pulumi:"vendor,optional" pve:".vendor" bus:"scsi" match:"[A-Za-z0-9_ -]{1,8}" hint:"Use up to 8 letters, digits, spaces and _-" doc:"The vendor that a SCSI disk reports. Default: QEMU. A change restarts."`
	Product      *string      `pulumi:"product,optional" pve:".product" bus:"scsi" match:"[A-Za-z0-9_ -]{1,16}" hint:"Use up to 16 letters, digits, spaces and _-" doc:"The product that a SCSI disk reports. Default: QEMU HARDDISK. A change restarts."`
	Backup       *bool        `pulumi:"backup,optional" pve:".backup" default:"1" doc:"Include the disk in backups. Default: true. Never restarts."`
	Replicate    *bool        `pulumi:"replicate,optional" pve:".replicate" default:"1" doc:"Include the disk in storage replication. Default: true. Never restarts."`
	Shared       *bool        `pulumi:"shared,optional" pve:".shared" default:"0" doc:"Tell Proxmox that the volume or hostPath is the same on every node. Default: false. Never restarts."`
	Serial       *string      `pulumi:"serial,optional" pve:".serial" codec:"url" max:"20" doc:"The serial number, up to 20 bytes. Default: none. Never restarts; the guest sees it after its next start."`
	WWN          *string      `pulumi:"wwn,optional" pve:".wwn" codec:"caseless" bus:"scsi sata ide" match:"0x[0-9a-fA-F]{16}" hint:"Write 0x and 16 hex digits" doc:"The World Wide Name. Not on virtio. Default: none. Never restarts; the guest sees it after its next start."`
	Model        *string      `pulumi:"model,optional" pve:".model" codec:"url" bus:"ide" max:"40" doc:"The model that an IDE disk reports. Default: QEMU HARDDISK. Never restarts; the guest sees it after its next start."`
	DetectZeroes *bool        `pulumi:"detectZeroes,optional" pve:".detect_zeroes" default:"1" doc:"Turn writes of zeroes into holes. Default: true. Never restarts; it applies from the next start."`
	ReadError    *DiskOnError `pulumi:"readError,optional" pve:".rerror" doc:"What a failed read does; not enospc. Default: report. Never restarts; it applies from the next start."`
	WriteError   *DiskOnError `pulumi:"writeError,optional" pve:".werror" doc:"What a failed write does. Default: enospc. Never restarts; it applies from the next start."`
	Ephemeral    *bool        `pulumi:"ephemeral,optional" pve:".snapshot" default:"0" doc:"Throw the guest's writes away when the VM stops (Proxmox's snapshot option). Default: false. Never restarts; it applies from the next start."`
	SCSIBlock    *bool        `pulumi:"scsiBlock,optional" pve:".scsiblock" default:"0" bus:"scsi" doc:"Pass SCSI commands through to a hostPath. Default: false. Never restarts; it applies from the next start."`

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
func (d *Disk) Annotate(a infer.Annotator) {
	kit.Name(a, d, platform.Module, "VmDisk", "A disk of a VM. Unless it is a Disk resource or an existing volume, it lives and dies with the VM.")
}
