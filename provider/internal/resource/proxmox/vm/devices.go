package vm

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/disk"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// CDROM is a CD drive.
type CDROM struct {
	ISO *string `pulumi:"iso,optional" pve:".file" default:"none" match:"none|cdrom|[^:,\\s/]+:iso/[^,]+" hint:"Name an ISO's volume, such as local:iso/debian.iso" doc:"The ISO's volume, such as an Image's; or cdrom for the host's drive. Default: none, an empty drive. Never restarts."`
}

// Annotate names the type.
func (c *CDROM) Annotate(a infer.Annotator) {
	kit.Name(a, c, platform.Module, "VmCdrom", "A CD drive.")
}

// EFIDisk is the disk for OVMF's variables.
type EFIDisk struct {
	Storage         *string      `pulumi:"storage,optional" pve:".@storage" doc:"The storage. Default: the first disk's. A change moves it: live, but with a restart to a block storage below machine version 10."`
	Format          *disk.Format `pulumi:"format,optional" pve:".@format" doc:"The image format. Default: the storage's. A change converts it, live."`
	Type            *EFIType     `pulumi:"type,optional" pve:".efitype" default:"2m" doc:"The size of the variable store, fixed at creation. Default: 4m."`
	PreEnrolledKeys *bool        `pulumi:"preEnrolledKeys,optional" pve:".pre-enrolled-keys" default:"0" doc:"Start with the Microsoft and distribution keys, and Secure Boot on. Fixed at creation. Default: false."`
}

// Annotate names the type.
func (d *EFIDisk) Annotate(a infer.Annotator) {
	kit.Name(a, d, platform.Module, "VmEfiDisk", "The disk that keeps OVMF's variables.")
}

// TPM is a TPM.
type TPM struct {
	Storage *string     `pulumi:"storage,optional" pve:".@storage" doc:"The storage of its state. Default: the first disk's. A change moves it, and restarts."`
	Version *TPMVersion `pulumi:"version,optional" pve:".version" default:"v1.2" doc:"The TPM's version, fixed at creation. Default: v2.0."`
}

// Annotate names the type.
func (t *TPM) Annotate(a infer.Annotator) {
	kit.Name(a, t, platform.Module, "VmTpm", "A TPM and the disk for its state.")
}

// NIC is a network interface.
type NIC struct {
	Bridge    *string   `pulumi:"bridge,optional" pve:".bridge" doc:"The bridge or SDN network. A new NIC needs one; a clone's defaults to the template's. Never restarts."`
	Model     *NICModel `pulumi:"model,optional" pve:".model" doc:"The emulated card. Default: virtio. A change replugs the NIC."`
	MAC       *string   `pulumi:"mac,optional" pve:".macaddr" codec:"mac" doc:"The MAC address. Default: a random one, which then stays. A change replugs the NIC."`
	VLAN      *int      `pulumi:"vlan,optional" pve:".tag" default:"0" min:"0" max:"4094" doc:"The VLAN tag; 0 is untagged. Default: untagged, or the template's. Never restarts."`
	Trunks    []string  `pulumi:"trunks,optional" pve:".trunks" codec:"set" match:"\\d{1,4}(-\\d{1,4})?" hint:"Write a VLAN or a range, such as 10 or 20-29" doc:"The VLANs to pass through tagged, each a number or a range such as 20-29. Default: all. Never restarts."`
	Firewall  *bool     `pulumi:"firewall,optional" pve:".firewall" default:"0" doc:"Filter this NIC by the VM's firewall. Default: false. Never restarts."`
	LinkDown  *bool     `pulumi:"linkDown,optional" pve:".link_down" default:"0" doc:"Pull the cable. Default: false. Never restarts."`
	MTU       *int      `pulumi:"mtu,optional" pve:".mtu" min:"1" max:"65520" doc:"The MTU in bytes, on virtio; 1 is the bridge's. Default: 1500 on Proxmox VE 8, the bridge's on 9. A change replugs the NIC."`
	Queues    *int      `pulumi:"queues,optional" pve:".queues" default:"0" min:"0" max:"64" doc:"The number of packet queues, on virtio. Default: 0, a single one. A change replugs the NIC."`
	RateLimit *float64  `pulumi:"rateLimit,optional" pve:".rate" default:"0" min:"0" doc:"The limit on traffic, in MB/s. Default: 0, none. Never restarts."`
	IPv4      *string   `pulumi:"ipv4,optional" pve:"ipconfig#.ip" codec:"ipv4" doc:"The address that cloud-init sets, such as 10.0.0.5/24, or dhcp. Default: the template's; else dhcp, for a new VM's NIC that has no ipv6. Never restarts."`
	Gateway4  *string   `pulumi:"gateway4,optional" pve:"ipconfig#.gw" codec:"gateway4" doc:"The IPv4 gateway, with a static ipv4. Default: none. Never restarts."`
	IPv6      *string   `pulumi:"ipv6,optional" pve:"ipconfig#.ip6" codec:"ipv6" doc:"The address that cloud-init sets, such as 2001:db8::5/64, or auto (SLAAC) or dhcp. Default: none. Never restarts."`
	Gateway6  *string   `pulumi:"gateway6,optional" pve:"ipconfig#.gw6" codec:"gateway6" doc:"The IPv6 gateway, with a static ipv6. Default: none. Never restarts."`
}

// Annotate names the type.
func (n *NIC) Annotate(a infer.Annotator) {
	kit.Name(a, n, platform.Module, "VmNic", "A network interface.")
}

// NUMANode is a NUMA node of the guest.
type NUMANode struct {
	CPUs      string      `pulumi:"cpus" pve:".cpus" codec:"ranges" doc:"The guest's cores in this node, such as 0-3. Required."`
	HostNodes *string     `pulumi:"hostNodes,optional" pve:".hostnodes" codec:"ranges" doc:"The host's NUMA nodes to take memory from, such as 0 or 0-1. Default: any."`
	Memory    *string     `pulumi:"memory,optional" pve:".memory" codec:"mib" as:"size" doc:"The node's memory, as a size such as 4G. No default: the nodes must add up to the VM's memory."`
	Policy    *NUMAPolicy `pulumi:"policy,optional" pve:".policy" doc:"How strictly hostNodes is kept to. No default: hostNodes needs one."`
}

// Annotate names the type.
func (n *NUMANode) Annotate(a infer.Annotator) {
	kit.Name(a, n, platform.Module, "VmNumaNode", "A NUMA node of the guest. Any change restarts.")
}

// PCIDevice is a PCI device of the host.
type PCIDevice struct {
	Mapping     *string `pulumi:"mapping,optional" pve:".mapping" doc:"The name of a resource mapping, which works with a token and on several nodes. Give this or host."`
	Host        *string `pulumi:"host,optional" pve:".host" codec:"caseless" doc:"The device's address, such as 0000:01:00.0. Needs root@pam. Give this or mapping."`
	MDev        *string `pulumi:"mdev,optional" pve:".mdev" doc:"The type of mediated device (vGPU) to make, such as nvidia-63. Default: the whole device."`
	PCIe        *bool   `pulumi:"pcie,optional" pve:".pcie" default:"0" doc:"Attach it by PCI Express, which needs machine: q35. Default: false."`
	PrimaryGPU  *bool   `pulumi:"primaryGpu,optional" pve:".x-vga" default:"0" doc:"Make it the guest's display. Default: false."`
	LegacyIGD   *bool   `pulumi:"legacyIgd,optional" pve:".legacy-igd" default:"0" doc:"Pass an Intel GPU through in legacy mode. Default: false."`
	ROMBar      *bool   `pulumi:"romBar,optional" pve:".rombar" default:"1" doc:"Show the device's ROM to the guest. Default: true."`
	ROMFile     *string `pulumi:"romFile,optional" pve:".romfile" doc:"A ROM file under /usr/share/kvm to use. Needs root@pam. Default: the device's own."`
	VendorID    *string `pulumi:"vendorId,optional" pve:".vendor-id" codec:"caseless" match:"0x[0-9a-fA-F]{4}" hint:"Write 0x and 4 hex digits" doc:"The vendor id that the guest sees, such as 0x10de. Default: the device's."`
	DeviceID    *string `pulumi:"deviceId,optional" pve:".device-id" codec:"caseless" match:"0x[0-9a-fA-F]{4}" hint:"Write 0x and 4 hex digits" doc:"The device id that the guest sees. Default: the device's."`
	SubVendorID *string `pulumi:"subVendorId,optional" pve:".sub-vendor-id" codec:"caseless" match:"0x[0-9a-fA-F]{4}" hint:"Write 0x and 4 hex digits" doc:"The subsystem vendor id that the guest sees. Default: the device's."`
	SubDeviceID *string `pulumi:"subDeviceId,optional" pve:".sub-device-id" codec:"caseless" match:"0x[0-9a-fA-F]{4}" hint:"Write 0x and 4 hex digits" doc:"The subsystem device id that the guest sees. Default: the device's."`
}

// Annotate names the type.
func (d *PCIDevice) Annotate(a infer.Annotator) {
	kit.Name(a, d, platform.Module, "VmPciDevice", "A PCI device of the host. Any change restarts.")
}

// USBDevice is a USB device of the host.
type USBDevice struct {
	Mapping *string `pulumi:"mapping,optional" pve:".mapping" doc:"The name of a resource mapping, which works with a token. Give this or host."`
	Host    *string `pulumi:"host,optional" pve:".host" codec:"caseless" doc:"vendor:product, a port such as 1-2.3, or spice. All but spice need root@pam. Give this or mapping."`
	USB3    *bool   `pulumi:"usb3,optional" pve:".usb3" default:"0" doc:"Use a USB 3 port on an old machine version. Default: false."`
}

// Annotate names the type.
func (d *USBDevice) Annotate(a infer.Annotator) {
	kit.Name(a, d, platform.Module, "VmUsbDevice", "A USB device of the host. A change replugs it, if hotplug has usb.")
}

// SerialPort is a serial port.
type SerialPort struct {
	Device *string `pulumi:"device,optional" pve:".device" match:"socket|/dev/\\S+" hint:"Write socket, or a device such as /dev/ttyS0" doc:"socket, for the console, or a device of the host, which needs root@pam. Default: socket."`
}

// Annotate names the type.
func (p *SerialPort) Annotate(a infer.Annotator) {
	kit.Name(a, p, platform.Module, "VmSerialPort", "A serial port. Any change restarts.")
}

// VirtioFS is a shared directory.
type VirtioFS struct {
	Mapping     string         `pulumi:"mapping" pve:".dirid" doc:"The name of a directory mapping, which is also the guest's mount tag. Required."`
	Cache       *VirtioFSCache `pulumi:"cache,optional" pve:".cache" default:"auto" doc:"The guest's caching. Default: auto."`
	DirectIO    *bool          `pulumi:"directIo,optional" pve:".direct-io" default:"0" doc:"Honour the guest's O_DIRECT. Default: false."`
	ExposeACL   *bool          `pulumi:"exposeAcl,optional" pve:".expose-acl" default:"0" doc:"Support POSIX ACLs. Default: false."`
	ExposeXattr *bool          `pulumi:"exposeXattr,optional" pve:".expose-xattr" default:"0" doc:"Support extended attributes. Default: false."`
}

// Annotate names the type.
func (d *VirtioFS) Annotate(a infer.Annotator) {
	kit.Name(a, d, platform.Module, "VmVirtiofs", "A directory of the host, shared with the guest. Any change restarts.")
}

// VGA is the display.
type VGA struct {
	Type      *VGAType      `pulumi:"type,optional" pve:"vga.type" doc:"The graphics card, or a serial port as the console. Default: std."`
	Memory    *string       `pulumi:"memory,optional" pve:"vga.memory" codec:"mib" as:"size" doc:"Its memory, as a size from 4M to 512M. Default: the card's."`
	Clipboard *VGAClipboard `pulumi:"clipboard,optional" pve:"vga.clipboard" doc:"Share the clipboard over VNC. Default: over SPICE only."`
}

// Annotate names the type.
func (d *VGA) Annotate(a infer.Annotator) {
	kit.Name(a, d, platform.Module, "VmVga", "A VM's display. Any change restarts.")
}

// Audio is a sound card.
type Audio struct {
	Device *AudioDevice `pulumi:"device,optional" pve:".device" doc:"The emulated card. Default: ich9-intel-hda."`
	Driver *AudioDriver `pulumi:"driver,optional" pve:".driver" default:"spice" doc:"Where the sound goes. Default: spice."`
}

// Annotate names the type.
func (d *Audio) Annotate(a infer.Annotator) {
	kit.Name(a, d, platform.Module, "VmAudio", "A sound card. Any change restarts.")
}

// RNG is a source of entropy.
type RNG struct {
	Source   *RNGSource `pulumi:"source,optional" pve:".source" doc:"The host's source. Default: /dev/urandom."`
	MaxBytes *int       `pulumi:"maxBytes,optional" pve:".max_bytes" default:"1024" min:"0" doc:"The most bytes that the guest gets in each period; 0 is no limit. Default: 1024."`
	Period   *string    `pulumi:"period,optional" pve:".period" codec:"milliseconds" as:"duration" default:"1000" doc:"That period, such as 500ms. Default: 1s."`
}

// Annotate names the type.
func (d *RNG) Annotate(a infer.Annotator) {
	kit.Name(a, d, platform.Module, "VmRng", "A VirtIO source of entropy. Any change restarts.")
}

// Watchdog is a hardware watchdog.
type Watchdog struct {
	Model  *WatchdogModel  `pulumi:"model,optional" pve:".model" default:"i6300esb" doc:"The emulated chip. Default: i6300esb."`
	Action *WatchdogAction `pulumi:"action,optional" pve:".action" doc:"What happens when the guest stops feeding it. Default: reset."`
}

// Annotate names the type.
func (d *Watchdog) Annotate(a infer.Annotator) {
	kit.Name(a, d, platform.Module, "VmWatchdog", "A hardware watchdog. Any change restarts.")
}

// SMBIOS is the system information.
type SMBIOS struct {
	UUID         *string `pulumi:"uuid,optional" pve:"smbios1.uuid" codec:"caseless" match:"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}" hint:"Write a UUID, with its hyphens" doc:"The system UUID, by which the provider also knows the VM, so it must be unique. Default: a random one, which then stays."`
	Manufacturer *string `pulumi:"manufacturer,optional" pve:"smbios1.manufacturer" codec:"free" doc:"The manufacturer. Default: QEMU."`
	Product      *string `pulumi:"product,optional" pve:"smbios1.product" codec:"free" doc:"The product name. Default: the machine type's."`
	Version      *string `pulumi:"version,optional" pve:"smbios1.version" codec:"free" doc:"The product's version. Default: the machine type's."`
	Serial       *string `pulumi:"serial,optional" pve:"smbios1.serial" codec:"free" doc:"The serial number. Default: none."`
	SKU          *string `pulumi:"sku,optional" pve:"smbios1.sku" codec:"free" doc:"The SKU. Default: none."`
	Family       *string `pulumi:"family,optional" pve:"smbios1.family" codec:"free" doc:"The product family. Default: none."`
}

// Annotate names the type.
func (s *SMBIOS) Annotate(a infer.Annotator) {
	kit.Name(a, s, platform.Module, "VmSmbios", "What the guest reads as its system information (SMBIOS type 1). Any change restarts.")
}

// AMDSEV is memory encryption.
type AMDSEV struct {
	Type         AMDSEVType `pulumi:"type" pve:".type" doc:"The kind of SEV. Required."`
	AllowSMT     *bool      `pulumi:"allowSmt,optional" pve:".allow-smt" default:"1" doc:"Allow a host with SMT, under snp. Default: true."`
	KernelHashes *bool      `pulumi:"kernelHashes,optional" pve:".kernel-hashes" default:"0" doc:"Measure a directly booted kernel. Default: false."`
	NoDebug      *bool      `pulumi:"noDebug,optional" pve:".no-debug" default:"0" doc:"Forbid debugging the guest. Default: false."`
	NoKeySharing *bool      `pulumi:"noKeySharing,optional" pve:".no-key-sharing" default:"0" doc:"Forbid sharing keys with other guests. Default: false."`
}

// Annotate names the type.
func (s *AMDSEV) Annotate(a infer.Annotator) {
	kit.Name(a, s, platform.Module, "VmAmdSev", "Encryption of a guest's memory with AMD SEV. Any change restarts.")
}
