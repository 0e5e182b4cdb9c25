package opennebula

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// VMArgs are a Vm's inputs. The tag "one" gives an input's address on the server, which is all
// that it takes to write, compare, reset and import it; for a map that is the section of its keys.
// The tag "once" marks an input that is read at creation only.
type VMArgs struct {
	Name        *string `pulumi:"name,optional" one:"NAME" doc:"The VM's name, which need not be unique. Default, at creation only: the resource's name. Never restarts."`
	Template    *string `pulumi:"template,optional" once:"true" doc:"The name or id of the template to start from. Its disks, NICs and attributes are inherited and left alone. Read at creation only. Default: none."`
	Description *string `pulumi:"description,optional" one:"USER_TEMPLATE/DESCRIPTION" doc:"Free text. Default: the template's. Never restarts."`

	CPU       *float64 `pulumi:"cpu,optional" one:"CPU" min:"0.01" max:"4096" doc:"The share of host CPUs that is reserved, in CPUs, such as 0.5. Default: the template's, else 1. From OpenNebula 6.0 on it changes live, and the host weighs the VM by it from the next power-on; before that a change restarts."`
	VCPU      *int     `pulumi:"vcpu,optional" one:"VCPU" min:"1" max:"4096" doc:"The number of CPUs that the guest sees. Default: the template's, else 1. Grows live up to vcpuMax; any other change restarts."`
	VCPUMax   *int     `pulumi:"vcpuMax,optional" one:"VCPU_MAX" once:"true" min:"1" max:"4096" doc:"The most that vcpu can ever be, and what lets it grow live. Read at creation only. Default: the template's, else none."`
	Memory    *string  `pulumi:"memory,optional" one:"MEMORY" as:"size" doc:"The memory, such as 2G or 512M. Default: the template's, else 1G. Grows live up to memoryMax; any other change restarts."`
	MemoryMax *string  `pulumi:"memoryMax,optional" one:"MEMORY_MAX" once:"true" as:"size" doc:"The most that memory can ever be, such as 16G, and what lets it grow live. Read at creation only. Default: the template's, else none."`
	CPUType   *string  `pulumi:"cpuType,optional" one:"CPU_MODEL/MODEL" doc:"The CPU model, such as host-passthrough. Default: the template's, else the host driver's. A change restarts."`
	Agent     *bool    `pulumi:"agent,optional" one:"FEATURES/GUEST_AGENT" doc:"Whether the VM has a channel for the QEMU guest agent. Default: the template's, else the host driver's. A change restarts."`

	Disks     map[string]VMDisk `pulumi:"disks,optional" doc:"The disks, keyed by target: vda, vdb, sda, hdb and so on. Default: the template's. Attaching, growing and detaching are live, except on IDE (hd); keeping the data of a dropped disk that came from an image restarts."`
	NICs      map[string]VMNIC  `pulumi:"nics,optional" doc:"The network interfaces, keyed eth0, eth1 and so on. Default: the template's. Never restarts."`
	CloudInit *VMCloudInit      `pulumi:"cloudInit,optional" doc:"What cloud-init or one-context sets up in the guest, carried in the VM's context. Default: the template's context. Never restarts."`
	Context   map[string]string `pulumi:"context,optional" one:"CONTEXT" doc:"Context variables, added to the template's. The server upper-cases keys and expands variables such as $NAME. Default without a template: NETWORK=YES. Never restarts."`
	Graphics  *VMGraphics       `pulumi:"graphics,optional" doc:"The remote console. Default: the template's, else none. A change restarts."`
	OS        *VMOS             `pulumi:"os,optional" doc:"How the VM boots. Default: the template's, else the host driver's. A change restarts."`
	Tags      map[string]string `pulumi:"tags,optional" one:"USER_TEMPLATE" doc:"Free attributes, added to the template's. The server upper-cases keys. Default: none. Never restarts."`

	Owner       *string `pulumi:"owner,optional" one:"OWNER" doc:"The name or id of the user who owns the VM. Setting it takes an administrator. Default: the provider's user. Never restarts."`
	Group       *string `pulumi:"group,optional" one:"GROUP" doc:"The name or id of the VM's group. Default: that of the provider's user. Never restarts."`
	Permissions *string `pulumi:"permissions,optional" one:"PERMISSIONS" match:"[67][0-7][0-7]" hint:"Write three octal digits that leave the owner use and manage rights, such as 640" doc:"The rights of owner, group and others as three octal digits (use 4, manage 2, admin 1), such as 640. Default: by the user's umask; dropping it gives 600. Never restarts."`

	Host                *string `pulumi:"host,optional" one:"HOST" doc:"The name or id of the host to run on. Setting it takes an administrator. Default: the scheduler's choice. A change migrates live."`
	SystemDatastore     *string `pulumi:"systemDatastore,optional" one:"SYSTEM_DATASTORE" doc:"The name or id of the system datastore that holds the VM's own disks. Default: the scheduler's choice. A change takes an administrator, and moves them live if the driver can, else restarts."`
	SchedRequirements   *string `pulumi:"schedRequirements,optional" one:"USER_TEMPLATE/SCHED_REQUIREMENTS" doc:"The scheduler's condition on hosts, such as CLUSTER_ID = 100. Default: the template's. A change counts from the next placement on, and never restarts."`
	SchedDSRequirements *string `pulumi:"schedDsRequirements,optional" one:"USER_TEMPLATE/SCHED_DS_REQUIREMENTS" doc:"The scheduler's condition on system datastores, such as ID = 101. Default: the template's. A change counts from the next placement on, and never restarts."`

	kit.Lifecycle[Platform]
}

// Annotate documents the inputs.
func (args *VMArgs) Annotate(a infer.Annotator) { kit.Describe(a, args) }

// VMDisk is one disk of a Vm.
type VMDisk struct {
	Image  *string `pulumi:"image,optional" once:"true" doc:"The name or id of the image that the disk starts as a copy of. Read at the disk's creation only. Default: the template's disk at this target, else a blank disk."`
	Size   *string `pulumi:"size,optional" as:"size" doc:"The size, such as 40G. It grows live and never shrinks. Default: the image's."`
	DiskID *string `pulumi:"diskId,optional" doc:"The id of a Disk, or the name or id of any persistent image, in place of image and size. Its data outlives the VM. Default: none. Never restarts."`
}

// Annotate names the type.
func (d *VMDisk) Annotate(a infer.Annotator) { kit.Name(a, d, module, "VmDisk", "One disk of a VM.") }

// VMNIC is one network interface of a Vm.
type VMNIC struct {
	Network        *string  `pulumi:"network,optional" doc:"The name or id of the virtual network. Default: that of the template's NIC in this slot. A change plugs the NIC in anew, live, with a new address."`
	SecurityGroups []string `pulumi:"securityGroups,optional" doc:"The names or ids of security groups, besides those that the network gives every NIC. Default: the template's. A change is live and keeps the address; before OpenNebula 6.4 it plugs the NIC in anew."`
	IPv4           *string  `pulumi:"ipv4,optional" doc:"The address to lease from the network, such as 10.0.0.5. Default: the next free one. A change plugs the NIC in anew, live."`
	Model          *string  `pulumi:"model,optional" match:"[a-z0-9_-]+" hint:"Write a model such as virtio or e1000" doc:"The emulated hardware, such as virtio or e1000. Default: the template's, else the host driver's. A change plugs the NIC in anew, live, and keeps the address."`
}

// Annotate names the type.
func (n *VMNIC) Annotate(a infer.Annotator) {
	kit.Name(a, n, module, "VmNic", "One network interface of a VM.")
}

// VMCloudInit is what cloud-init sets up in the guest.
type VMCloudInit struct {
	User            *string  `pulumi:"user,optional" doc:"The name of the default user. A guest that runs one-context needs oneContext to get it. Default: the image's, which under one-context is root. Never restarts."`
	Password        *string  `pulumi:"password,optional" provider:"secret" doc:"That user's password, as clear text or a crypt hash. A guest that runs one-context needs oneContext to get it. Only a hash reaches the server, where anybody who may see the VM can read it. Windows cannot take a hash. Default: none. Never restarts."`
	SSHKeys         []string `pulumi:"sshKeys,optional" doc:"The public keys that may log in. Default: the template's SSH_PUBLIC_KEY. Never restarts."`
	DNSServers      []string `pulumi:"dnsServers,optional" doc:"The addresses of DNS servers, after those of the virtual network. Default: none. Never restarts."`
	SearchDomains   []string `pulumi:"searchDomains,optional" doc:"Refused on OpenNebula, where the guest takes them from the virtual network's SEARCH_DOMAIN."`
	UserData        *string  `pulumi:"userData,optional" provider:"secret" doc:"A cloud-config or a script. It wins where it overlaps the other fields. Of a cloud-config, one-context applies only write_files and runcmd; a script reaches it only with oneContext. Anybody who may see the VM can read it. Default: the template's USER_DATA. Never restarts."`
	VendorData      *string  `pulumi:"vendorData,optional" provider:"secret" doc:"A cloud-config or a script that the other fields and userData win over, key by key. It travels in the user data. Default: none. Never restarts."`
	NetworkConfig   *string  `pulumi:"networkConfig,optional" provider:"secret" doc:"Refused on OpenNebula, where the guest's network is configured from its leases."`
	Hostname        *string  `pulumi:"hostname,optional" one:"CONTEXT/SET_HOSTNAME" match:"[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?" max:"253" hint:"Use letters, digits, hyphens and dots" doc:"The guest's host name. Default, at creation only: the template's, else the VM's name. Never restarts."`
	InstanceID      *string  `pulumi:"instanceId,optional" doc:"Refused on OpenNebula, where cloud-init gives every VM the same instance id."`
	UpgradePackages *bool    `pulumi:"upgradePackages,optional" doc:"Whether the first boot upgrades the guest's packages. Default: the image's choice. Never restarts."`
	OneContext      *bool    `pulumi:"oneContext,optional" doc:"Set it for a guest that runs one-context, as OpenNebula's own images do. It then gets user, password and scripts in one-context's variables too, and preview warns of what it ignores. On Windows, give context.PASSWORD beside user. Default: false. Never restarts."`
}

// Annotate names the type.
func (c *VMCloudInit) Annotate(a infer.Annotator) {
	kit.Name(a, c, module, "VmCloudInit", "What cloud-init sets up in the guest.")
}

// VMGraphics is the remote console.
type VMGraphics struct {
	Type     *VMGraphicsType `pulumi:"type,optional" one:"GRAPHICS/TYPE" doc:"The protocol. Default: the template's. A change restarts."`
	Listen   *string         `pulumi:"listen,optional" one:"GRAPHICS/LISTEN" doc:"The host's address to listen on, such as 0.0.0.0. Default: the template's, else the host driver's. A change restarts."`
	Keymap   *string         `pulumi:"keymap,optional" one:"GRAPHICS/KEYMAP" doc:"The keyboard layout, such as en-us. Default: the template's. A change restarts."`
	Password *string         `pulumi:"password,optional" one:"GRAPHICS/PASSWD" provider:"secret" max:"8" doc:"The console's password, of up to 8 bytes. Default: the template's, else none. A change restarts."`
}

// Annotate names the type.
func (g *VMGraphics) Annotate(a infer.Annotator) {
	kit.Name(a, g, module, "VmGraphics", "A VM's remote console.")
}

// VMGraphicsType is the console's protocol.
type VMGraphicsType string

// Values lists the choices.
func (VMGraphicsType) Values() []infer.EnumValue[VMGraphicsType] {
	return kit.Enum[VMGraphicsType]("vnc: VNC.", "spice: SPICE.", "sdl: A window on the host.")
}

// Annotate names the enum.
func (t *VMGraphicsType) Annotate(a infer.Annotator) {
	kit.Name(a, t, module, "VmGraphicsType", "The protocol of a VM's console.")
}

// VMOS is how a Vm boots.
type VMOS struct {
	Arch     *string `pulumi:"arch,optional" one:"OS/ARCH" doc:"The architecture, such as x86_64 or aarch64. Default: the template's, else the host driver's. A change restarts."`
	Machine  *string `pulumi:"machine,optional" one:"OS/MACHINE" doc:"The machine type, such as q35. Default: the template's, else the host driver's. A change restarts."`
	Boot     *string `pulumi:"boot,optional" one:"OS/BOOT" match:"(disk|nic)[0-9]+(,(disk|nic)[0-9]+)*" hint:"Write devices by their number, such as disk0 or disk1,nic0" doc:"The boot order, such as disk0,nic0. A new VM numbers the template's disks first, then the declared ones by target. Default: the template's. A change restarts."`
	Firmware *string `pulumi:"firmware,optional" one:"OS/FIRMWARE" doc:"BIOS, or the path of a UEFI firmware on the host, from OpenNebula 6.2 on. Default: the template's, else BIOS. A change restarts."`
}

// Annotate names the type.
func (o *VMOS) Annotate(a infer.Annotator) { kit.Name(a, o, module, "VmOs", "How a VM boots.") }

// VMState is a Vm's inputs and outputs.
type VMState struct {
	VMArgs
	VMID           int                 `pulumi:"vmId" doc:"The VM's id."`
	Status         string              `pulumi:"status" doc:"running, stopped or paused."`
	CurrentHost    string              `pulumi:"currentHost" from:"host" doc:"The name of the host that the VM is on, or empty."`
	IPv4Address    string              `pulumi:"ipv4Address" from:"nics" doc:"The VM's first IPv4 address, or empty. It stays the same for as long as the VM has it."`
	IPv6Address    string              `pulumi:"ipv6Address" from:"nics.*.ipv4" doc:"The VM's first IPv6 address, or empty. It stays the same for as long as the VM has it."`
	Addresses      map[string][]string `pulumi:"addresses" from:"nics" doc:"The leased addresses by NIC. A NIC without a lease lists what the guest agent reports."`
	MACAddresses   map[string]string   `pulumi:"macAddresses" from:"nics.*.ipv4" doc:"The MAC addresses by NIC."`
	KeptVolumes    map[string]string   `pulumi:"keptVolumes" doc:"By target, where the data of a dropped disk is kept: the name of an image, or \"attached\" for a blank disk, which stays on the VM."`
	PendingChanges []string            `pulumi:"pendingChanges" doc:"The inputs that wait for a restart, under restart: never."`
	kit.Private
}

// Annotate documents the outputs.
func (s *VMState) Annotate(a infer.Annotator) { kit.Describe(a, s) }
