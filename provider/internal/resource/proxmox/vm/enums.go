package vm

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// The enums of a Vm. Each has the two methods that infer looks for: its values, and its name.
type (
	Architecture   string
	Hugepages      string
	VIOMMU         string
	BIOS           string
	OSType         string
	SCSIController string
	Hotplug        string
	Keyboard       string
	AgentType      string
	CloudInitType  string
	DiskCache      string
	DiskAIO        string
	DiskOnError    string
	EFIType        string
	TPMVersion     string
	NICModel       string
	NUMAPolicy     string
	VirtioFSCache  string
	VGAType        string
	VGAClipboard   string
	AudioDevice    string
	AudioDriver    string
	RNGSource      string
	WatchdogModel  string
	WatchdogAction string
	AMDSEVType     string
)

func (Architecture) Values() []infer.EnumValue[Architecture] {
	return kit.Enum[Architecture]("X8664=x86_64", "aarch64")
}

func (e *Architecture) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmArchitecture", "A CPU architecture.")
}

func (Hugepages) Values() []infer.EnumValue[Hugepages] {
	return kit.Enum[Hugepages]("AnySize=any", "Size2M=2", "Size1G=1024")
}

func (e *Hugepages) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmHugepages", "A size of huge page.")
}

func (VIOMMU) Values() []infer.EnumValue[VIOMMU] {
	return kit.Enum[VIOMMU]("intel", "virtio")
}

func (e *VIOMMU) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmViommu", "A kind of virtual IOMMU.")
}

func (BIOS) Values() []infer.EnumValue[BIOS] {
	return kit.Enum[BIOS]("seabios: Legacy BIOS.", "ovmf: UEFI.")
}

func (e *BIOS) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmBios", "A firmware.")
}

func (OSType) Values() []infer.EnumValue[OSType] {
	return kit.Enum[OSType]("l26: Linux 2.6 and later.", "l24", "win11: Windows 11, 2022 and 2025.",
		"win10: Windows 10, 2016 and 2019.", "win8", "win7", "wvista", "w2k8", "w2k3", "w2k", "wxp", "solaris",
		"other")
}

func (e *OSType) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmOsType", "A guest operating system.")
}

func (SCSIController) Values() []infer.EnumValue[SCSIController] {
	return kit.Enum[SCSIController]("VirtioScsiSingle=virtio-scsi-single", "VirtioScsiPci=virtio-scsi-pci", "lsi", "lsi53c810", "megasas",
		"pvscsi")
}

func (e *SCSIController) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmScsiController", "A SCSI controller.")
}

func (Hotplug) Values() []infer.EnumValue[Hotplug] {
	return kit.Enum[Hotplug]("network", "disk", "usb", "cpu", "memory", "cloudinit")
}

func (e *Hotplug) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmHotplug", "Something that may be changed while a VM runs.")
}

func (Keyboard) Values() []infer.EnumValue[Keyboard] {
	return kit.Enum[Keyboard]("da", "de", "DeCh=de-ch", "EnGb=en-gb", "EnUs=en-us", "es", "fi", "fr", "FrBe=fr-be", "FrCa=fr-ca",
		"FrCh=fr-ch", "hu", "is", "it", "ja", "lt", "mk", "nl", "no", "pl", "pt", "PtBr=pt-br", "sl", "sv",
		"tr")
}

func (e *Keyboard) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmKeyboard", "A keyboard layout.")
}

func (AgentType) Values() []infer.EnumValue[AgentType] {
	return kit.Enum[AgentType]("virtio", "isa")
}

func (e *AgentType) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmAgentType", "A kind of channel to the guest agent.")
}

func (CloudInitType) Values() []infer.EnumValue[CloudInitType] {
	return kit.Enum[CloudInitType]("nocloud", "configdrive2", "opennebula")
}

func (e *CloudInitType) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmCloudInitType", "A format of Proxmox's cloud-init drive.")
}

func (DiskCache) Values() []infer.EnumValue[DiskCache] {
	return kit.Enum[DiskCache]("NoCache=none", "directsync", "writethrough", "writeback", "unsafe")
}

func (e *DiskCache) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmDiskCache", "A mode of the host's disk cache.")
}

func (DiskAIO) Values() []infer.EnumValue[DiskAIO] {
	return kit.Enum[DiskAIO]("IoUring=io_uring", "native", "threads")
}

func (e *DiskAIO) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmDiskAio", "A kind of asynchronous I/O.")
}

func (DiskOnError) Values() []infer.EnumValue[DiskOnError] {
	return kit.Enum[DiskOnError]("report: Tell the guest.", "ignore", "stop: Pause the VM.",
		"enospc: Pause the VM if the storage is full, else tell the guest.")
}

func (e *DiskOnError) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmDiskOnError", "What a failed read or write does.")
}

func (EFIType) Values() []infer.EnumValue[EFIType] {
	return kit.Enum[EFIType]("Size4M=4m: Needed for Secure Boot.", "Size2M=2m")
}

func (e *EFIType) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmEfiDiskType", "A size of OVMF's variable store.")
}

func (TPMVersion) Values() []infer.EnumValue[TPMVersion] {
	return kit.Enum[TPMVersion]("V2=v2.0", "V1=v1.2")
}

func (e *TPMVersion) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmTpmVersion", "A TPM version.")
}

func (NICModel) Values() []infer.EnumValue[NICModel] {
	return kit.Enum[NICModel]("virtio", "e1000", "e1000e", "E100082540em=e1000-82540em", "E100082544gc=e1000-82544gc",
		"E100082545em=e1000-82545em", "i82551", "i82557b", "i82559er", "Ne2kIsa=ne2k_isa", "Ne2kPci=ne2k_pci",
		"pcnet", "rtl8139", "vmxnet3")
}

func (e *NICModel) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmNicModel", "An emulated network card.")
}

func (NUMAPolicy) Values() []infer.EnumValue[NUMAPolicy] {
	return kit.Enum[NUMAPolicy]("preferred", "bind", "interleave")
}

func (e *NUMAPolicy) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmNumaNodePolicy", "How strictly a NUMA node keeps to its host nodes.")
}

func (VirtioFSCache) Values() []infer.EnumValue[VirtioFSCache] {
	return kit.Enum[VirtioFSCache]("auto", "always", "metadata", "never")
}

func (e *VirtioFSCache) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmVirtiofsCache", "A mode of the guest's cache for a shared directory.")
}

func (VGAType) Values() []infer.EnumValue[VGAType] {
	return kit.Enum[VGAType]("std", "cirrus", "vmware", "qxl", "qxl2", "qxl3", "qxl4", "virtio", "VirtioGl=virtio-gl", "serial0",
		"serial1", "serial2", "serial3", "NoDisplay=none")
}

func (e *VGAType) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmVgaType", "A kind of display.")
}

func (VGAClipboard) Values() []infer.EnumValue[VGAClipboard] {
	return kit.Enum[VGAClipboard]("vnc")
}

func (e *VGAClipboard) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmVgaClipboard", "A way to share the clipboard.")
}

func (AudioDevice) Values() []infer.EnumValue[AudioDevice] {
	return kit.Enum[AudioDevice]("Ich9IntelHda=ich9-intel-hda", "IntelHda=intel-hda", "Ac97=AC97")
}

func (e *AudioDevice) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmAudioDevice", "An emulated sound card.")
}

func (AudioDriver) Values() []infer.EnumValue[AudioDriver] {
	return kit.Enum[AudioDriver]("spice", "Nowhere=none")
}

func (e *AudioDriver) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmAudioDriver", "Where a guest's sound goes.")
}

func (RNGSource) Values() []infer.EnumValue[RNGSource] {
	return kit.Enum[RNGSource]("Urandom=/dev/urandom", "Random=/dev/random", "Hwrng=/dev/hwrng")
}

func (e *RNGSource) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmRngSource", "A source of entropy on the host.")
}

func (WatchdogModel) Values() []infer.EnumValue[WatchdogModel] {
	return kit.Enum[WatchdogModel]("i6300esb", "ib700")
}

func (e *WatchdogModel) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmWatchdogModel", "An emulated watchdog chip.")
}

func (WatchdogAction) Values() []infer.EnumValue[WatchdogAction] {
	return kit.Enum[WatchdogAction]("reset", "shutdown", "poweroff", "pause", "debug", "Nothing=none")
}

func (e *WatchdogAction) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmWatchdogAction", "What a watchdog does when it fires.")
}

func (AMDSEVType) Values() []infer.EnumValue[AMDSEVType] {
	return kit.Enum[AMDSEVType]("std", "es", "snp")
}

func (e *AMDSEVType) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmAmdSevType", "A kind of AMD SEV.")
}

// DiskOnDiskCopy is a disk's onDiskCopy input.
type DiskOnDiskCopy string

// Values lists the choices.
func (DiskOnDiskCopy) Values() []infer.EnumValue[DiskOnDiskCopy] {
	return kit.Enum[DiskOnDiskCopy]("refuse: Neither update nor destroy the VM.",
		"adopt: Make the copy the Disk's data, with one restart. The Disk's earlier data stays on its holder until the Disk is deleted.",
		"detach: Detach the copy, and attach the Disk again. The copy stays until the VM is destroyed.")
}

// Annotate names the enum.
func (e *DiskOnDiskCopy) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmDiskOnDiskCopy", "What happens to a copy that has taken the place of a Disk.")
}
