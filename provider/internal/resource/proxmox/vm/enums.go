package vm

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// The enums of a Vm. Each has the two methods that infer looks for: its values, and its name.
type (
	VMHAState        string
	VMArchitecture   string
	VMHugepages      string
	VMVIOMMU         string
	VMBIOS           string
	VMOSType         string
	VMSCSIController string
	VMHotplug        string
	VMKeyboard       string
	VMAgentType      string
	VMCloudInitType  string
	VMDiskCache      string
	VMDiskAIO        string
	VMDiskOnError    string
	VMEFIType        string
	VMTPMVersion     string
	VMNICModel       string
	VMNUMAPolicy     string
	VMVirtioFSCache  string
	VMVGAType        string
	VMVGAClipboard   string
	VMAudioDevice    string
	VMAudioDriver    string
	VMRNGSource      string
	VMWatchdogModel  string
	VMWatchdogAction string
	VMAMDSEVType     string

	VMFirewallAction    string
	VMFirewallDirection string
	VMFirewallLogLevel  string
)

func (VMHAState) Values() []infer.EnumValue[VMHAState] {
	return kit.Enum[VMHAState]("started: Keep it running.", "stopped: Keep it stopped, and move it off a node that fails.",
		"disabled: Keep it stopped, where it is.", "ignored: Leave it alone.")
}

func (e *VMHAState) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmHaState", "The state that the HA manager keeps a VM in.")
}

func (VMArchitecture) Values() []infer.EnumValue[VMArchitecture] {
	return kit.Enum[VMArchitecture]("X8664=x86_64", "aarch64")
}

func (e *VMArchitecture) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmArchitecture", "A CPU architecture.")
}

func (VMHugepages) Values() []infer.EnumValue[VMHugepages] {
	return kit.Enum[VMHugepages]("AnySize=any", "Size2M=2", "Size1G=1024")
}

func (e *VMHugepages) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmHugepages", "A size of huge page.")
}

func (VMVIOMMU) Values() []infer.EnumValue[VMVIOMMU] {
	return kit.Enum[VMVIOMMU]("intel", "virtio")
}

func (e *VMVIOMMU) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmViommu", "A kind of virtual IOMMU.")
}

func (VMBIOS) Values() []infer.EnumValue[VMBIOS] {
	return kit.Enum[VMBIOS]("seabios: Legacy BIOS.", "ovmf: UEFI.")
}

func (e *VMBIOS) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmBios", "A firmware.")
}

func (VMOSType) Values() []infer.EnumValue[VMOSType] {
	return kit.Enum[VMOSType]("l26: Linux 2.6 and later.", "l24", "win11: Windows 11, 2022 and 2025.",
		"win10: Windows 10, 2016 and 2019.", "win8", "win7", "wvista", "w2k8", "w2k3", "w2k", "wxp", "solaris",
		"other")
}

func (e *VMOSType) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmOsType", "A guest operating system.")
}

func (VMSCSIController) Values() []infer.EnumValue[VMSCSIController] {
	return kit.Enum[VMSCSIController]("VirtioScsiSingle=virtio-scsi-single", "VirtioScsiPci=virtio-scsi-pci", "lsi", "lsi53c810", "megasas",
		"pvscsi")
}

func (e *VMSCSIController) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmScsiController", "A SCSI controller.")
}

func (VMHotplug) Values() []infer.EnumValue[VMHotplug] {
	return kit.Enum[VMHotplug]("network", "disk", "usb", "cpu", "memory", "cloudinit")
}

func (e *VMHotplug) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmHotplug", "Something that may be changed while a VM runs.")
}

func (VMKeyboard) Values() []infer.EnumValue[VMKeyboard] {
	return kit.Enum[VMKeyboard]("da", "de", "DeCh=de-ch", "EnGb=en-gb", "EnUs=en-us", "es", "fi", "fr", "FrBe=fr-be", "FrCa=fr-ca",
		"FrCh=fr-ch", "hu", "is", "it", "ja", "lt", "mk", "nl", "no", "pl", "pt", "PtBr=pt-br", "sl", "sv",
		"tr")
}

func (e *VMKeyboard) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmKeyboard", "A keyboard layout.")
}

func (VMAgentType) Values() []infer.EnumValue[VMAgentType] {
	return kit.Enum[VMAgentType]("virtio", "isa")
}

func (e *VMAgentType) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmAgentType", "A kind of channel to the guest agent.")
}

func (VMCloudInitType) Values() []infer.EnumValue[VMCloudInitType] {
	return kit.Enum[VMCloudInitType]("nocloud", "configdrive2", "opennebula")
}

func (e *VMCloudInitType) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmCloudInitType", "A format of Proxmox's cloud-init drive.")
}

func (VMDiskCache) Values() []infer.EnumValue[VMDiskCache] {
	return kit.Enum[VMDiskCache]("NoCache=none", "directsync", "writethrough", "writeback", "unsafe")
}

func (e *VMDiskCache) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmDiskCache", "A mode of the host's disk cache.")
}

func (VMDiskAIO) Values() []infer.EnumValue[VMDiskAIO] {
	return kit.Enum[VMDiskAIO]("IoUring=io_uring", "native", "threads")
}

func (e *VMDiskAIO) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmDiskAio", "A kind of asynchronous I/O.")
}

func (VMDiskOnError) Values() []infer.EnumValue[VMDiskOnError] {
	return kit.Enum[VMDiskOnError]("report: Tell the guest.", "ignore", "stop: Pause the VM.",
		"enospc: Pause the VM if the storage is full, else tell the guest.")
}

func (e *VMDiskOnError) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmDiskOnError", "What a failed read or write does.")
}

func (VMEFIType) Values() []infer.EnumValue[VMEFIType] {
	return kit.Enum[VMEFIType]("Size4M=4m: Needed for Secure Boot.", "Size2M=2m")
}

func (e *VMEFIType) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmEfiDiskType", "A size of OVMF's variable store.")
}

func (VMTPMVersion) Values() []infer.EnumValue[VMTPMVersion] {
	return kit.Enum[VMTPMVersion]("V2=v2.0", "V1=v1.2")
}

func (e *VMTPMVersion) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmTpmVersion", "A TPM version.")
}

func (VMNICModel) Values() []infer.EnumValue[VMNICModel] {
	return kit.Enum[VMNICModel]("virtio", "e1000", "e1000e", "E100082540em=e1000-82540em", "E100082544gc=e1000-82544gc",
		"E100082545em=e1000-82545em", "i82551", "i82557b", "i82559er", "Ne2kIsa=ne2k_isa", "Ne2kPci=ne2k_pci",
		"pcnet", "rtl8139", "vmxnet3")
}

func (e *VMNICModel) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmNicModel", "An emulated network card.")
}

func (VMNUMAPolicy) Values() []infer.EnumValue[VMNUMAPolicy] {
	return kit.Enum[VMNUMAPolicy]("preferred", "bind", "interleave")
}

func (e *VMNUMAPolicy) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmNumaNodePolicy", "How strictly a NUMA node keeps to its host nodes.")
}

func (VMVirtioFSCache) Values() []infer.EnumValue[VMVirtioFSCache] {
	return kit.Enum[VMVirtioFSCache]("auto", "always", "metadata", "never")
}

func (e *VMVirtioFSCache) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmVirtiofsCache", "A mode of the guest's cache for a shared directory.")
}

func (VMVGAType) Values() []infer.EnumValue[VMVGAType] {
	return kit.Enum[VMVGAType]("std", "cirrus", "vmware", "qxl", "qxl2", "qxl3", "qxl4", "virtio", "VirtioGl=virtio-gl", "serial0",
		"serial1", "serial2", "serial3", "NoDisplay=none")
}

func (e *VMVGAType) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmVgaType", "A kind of display.")
}

func (VMVGAClipboard) Values() []infer.EnumValue[VMVGAClipboard] {
	return kit.Enum[VMVGAClipboard]("vnc")
}

func (e *VMVGAClipboard) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmVgaClipboard", "A way to share the clipboard.")
}

func (VMAudioDevice) Values() []infer.EnumValue[VMAudioDevice] {
	return kit.Enum[VMAudioDevice]("Ich9IntelHda=ich9-intel-hda", "IntelHda=intel-hda", "Ac97=AC97")
}

func (e *VMAudioDevice) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmAudioDevice", "An emulated sound card.")
}

func (VMAudioDriver) Values() []infer.EnumValue[VMAudioDriver] {
	return kit.Enum[VMAudioDriver]("spice", "Nowhere=none")
}

func (e *VMAudioDriver) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmAudioDriver", "Where a guest's sound goes.")
}

func (VMRNGSource) Values() []infer.EnumValue[VMRNGSource] {
	return kit.Enum[VMRNGSource]("Urandom=/dev/urandom", "Random=/dev/random", "Hwrng=/dev/hwrng")
}

func (e *VMRNGSource) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmRngSource", "A source of entropy on the host.")
}

func (VMWatchdogModel) Values() []infer.EnumValue[VMWatchdogModel] {
	return kit.Enum[VMWatchdogModel]("i6300esb", "ib700")
}

func (e *VMWatchdogModel) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmWatchdogModel", "An emulated watchdog chip.")
}

func (VMWatchdogAction) Values() []infer.EnumValue[VMWatchdogAction] {
	return kit.Enum[VMWatchdogAction]("reset", "shutdown", "poweroff", "pause", "debug", "Nothing=none")
}

func (e *VMWatchdogAction) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmWatchdogAction", "What a watchdog does when it fires.")
}

func (VMAMDSEVType) Values() []infer.EnumValue[VMAMDSEVType] {
	return kit.Enum[VMAMDSEVType]("std", "es", "snp")
}

func (e *VMAMDSEVType) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmAmdSevType", "A kind of AMD SEV.")
}

func (VMFirewallAction) Values() []infer.EnumValue[VMFirewallAction] {
	return kit.Enum[VMFirewallAction]("Accept=ACCEPT: Let it through.", "Drop=DROP: Discard it.", "Reject=REJECT: Discard it, and tell the sender.")
}

func (e *VMFirewallAction) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmFirewallAction", "What a firewall does with a packet.")
}

func (VMFirewallDirection) Values() []infer.EnumValue[VMFirewallDirection] {
	return kit.Enum[VMFirewallDirection]("Inbound=in: To the VM.", "Outbound=out: From the VM.")
}

func (e *VMFirewallDirection) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmFirewallDirection", "The direction of a packet.")
}

func (VMFirewallLogLevel) Values() []infer.EnumValue[VMFirewallLogLevel] {
	return kit.Enum[VMFirewallLogLevel]("nolog", "emerg", "alert", "crit", "err", "warning", "notice", "info", "debug")
}

func (e *VMFirewallLogLevel) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmFirewallLogLevel", "The level at which a firewall logs a packet.")
}

// VMDiskOnDiskCopy is a disk's onDiskCopy input.
type VMDiskOnDiskCopy string

// Values lists the choices.
func (VMDiskOnDiskCopy) Values() []infer.EnumValue[VMDiskOnDiskCopy] {
	return kit.Enum[VMDiskOnDiskCopy]("refuse: Neither update nor destroy the VM.",
		"adopt: Make the copy the Disk's data, with one restart. The Disk's earlier data stays on its holder until the Disk is deleted.",
		"detach: Detach the copy, and attach the Disk again. The copy stays until the VM is destroyed.")
}

// Annotate names the enum.
func (e *VMDiskOnDiskCopy) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmDiskOnDiskCopy", "What happens to a copy that has taken the place of a Disk.")
}
