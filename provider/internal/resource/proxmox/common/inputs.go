// Package common has what a Vm and a Container share: inputs and outputs of the same name and
// meaning, and the code that checks, compares, previews and reads them.
package common

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Inputs are the settings that every kind of guest has. Their docs are a Vm's, which a Container rewords.
type Inputs struct {
	Node         *string           `pulumi:"node,optional" pve:"-" doc:"The node that the VM is pinned to. A change migrates it: live if it can, else with a restart. Default: one of nodes, or any."`
	Nodes        []string          `pulumi:"nodes,optional" pve:"-" doc:"The nodes that the VM may be on. One with room is chosen, and a later move among them is no change. Default: all."`
	Clone        *Clone            `pulumi:"clone,optional" doc:"The template or VM to clone. A later change touches nothing, unless rebuild is auto. Default: a blank VM."`
	Restore      *Restore          `pulumi:"restore,optional" doc:"The backup to make the VM from. It never overwrites a guest. It is read at creation only: a later change touches nothing. Default: none."`
	IsTemplate   *bool             `pulumi:"isTemplate,optional" pve:"-" default:"0" doc:"Make the VM a template. That is for good: it never runs again, and its disks can neither move nor grow. Default: false."`
	Description  *string           `pulumi:"description,optional" pve:"description" codec:"text" verbatim:"true" max:"8192" doc:"The VM's notes, up to 8192 bytes. Default: the template's. Never restarts."`
	Tags         []string          `pulumi:"tags,optional" pve:"tags" codec:"tags" match:"[A-Za-z0-9_][A-Za-z0-9_+.-]*" hint:"A tag has letters, digits and _+.- only; list each by itself" doc:"The VM's tags, as a set. Case counts only if the cluster keeps it. Default: the template's. Never restarts."`
	Pool         *string           `pulumi:"pool,optional" pve:"-" match:"[A-Za-z0-9._/-]+" hint:"A pool's name has letters, digits and ._- only" doc:"The pool that the VM is in. Default: none. Never restarts."`
	HA           *HA               `pulumi:"ha,optional" pve:"-" doc:"Put the VM under the HA manager; {} takes its defaults. Default: not managed. Never restarts."`
	OnBoot       *bool             `pulumi:"onBoot,optional" pve:"onboot" default:"0" doc:"Start the VM when its node boots. Default: true, or the template's. Never restarts."`
	Startup      *Startup          `pulumi:"startup,optional" doc:"The VM's turn when its node boots or shuts down. Default: last to start. Never restarts."`
	Protection   *bool             `pulumi:"protection,optional" pve:"protection" default:"0" doc:"Make a destroy fail before the VM is stopped, and forbid removing its disks. Default: false. Never restarts."`
	Firewall     *Firewall         `pulumi:"firewall,optional" pve:"-" doc:"The VM's firewall: its options and its rules. Default: the template's. Never restarts."`
	ExtraConfig  map[string]string `pulumi:"extraConfig,optional" pve:"*" doc:"Any key of a VM's config that has no input, in Proxmox's spelling. Default: none. A change restarts if Proxmox leaves it pending."`
	SafetyBackup *SafetyBackup     `pulumi:"safetyBackup,optional" doc:"Take a protected backup before a destroy, a replacement, a rebuild or a dropped disk deletes data of this VM. If it fails, nothing is deleted. The backup outlives the stack. Default: none. Never restarts."`
	Absent       []string          `pulumi:"absent,optional" doc:"The slots that the VM must not have, such as net1, ide2 or scsi3, and ha, whether they came from a template, an import or somebody's hand. A disk follows removedDisks; a volume that is not the VM's own is only detached. Default: none. A removal restarts where dropping that device would."`
	kit.Lifecycle[platform.Proxmox]
}

// Outputs are those that every kind of guest has besides its settings.
type Outputs struct {
	VMID           int                 `pulumi:"vmId" doc:"The VMID."`
	CurrentNode    string              `pulumi:"currentNode" from:"node nodes ha.nodes" doc:"The node that the VM is on."`
	Status         string              `pulumi:"status" doc:"running, stopped or paused."`
	IPv4Address    string              `pulumi:"ipv4Address" from:"nics" doc:"The VM's IPv4 address: a static one, or one that its agent reported. It keeps its value while the VM is stopped or the agent silent. Empty if none is known."`
	IPv6Address    string              `pulumi:"ipv6Address" from:"nics" doc:"The VM's IPv6 address, like ipv4Address. Link-local addresses never count."`
	Addresses      lifecycle.Addresses `pulumi:"addresses" from:"nics" doc:"All known IP addresses, by NIC slot."`
	MACAddresses   map[string]string   `pulumi:"macAddresses" from:"nics" doc:"The MAC addresses, by NIC slot."`
	Volumes        map[string]string   `pulumi:"volumes" from:"disks.*.storage disks.*.volume disks.*.hostPath efiDisk.storage tpm.storage cloudInit.storage cloudInit.seed" doc:"The volume of each disk and of the cloud-init drive, by slot."`
	KeptVolumes    map[string]string   `pulumi:"keptVolumes" from:"disks.*.storage" doc:"The volumes of disks that were dropped from the program and kept, by their former slot."`
	PendingChanges []string            `pulumi:"pendingChanges" doc:"The keys of the VM's config whose changes wait for its next restart, whoever made them."`
	Undeclared     []string            `pulumi:"undeclared" doc:"The slots of the devices that the VM has and the program does not declare, and ha likewise, as of the last create, update or refresh."`
}

// Clone names the origin of a guest.
type Clone struct {
	Name   *string `pulumi:"name,optional" copies:"name" doc:"The template's name. Of several, the one on the guest's node is taken. Give this or vmId."`
	VMID   *int    `pulumi:"vmId,optional" min:"100" max:"999999999" copies:"vmId" doc:"The template's VMID. Give this or name."`
	Linked *bool   `pulumi:"linked,optional" default:"0" doc:"Share the template's disks instead of copying them. The clone then stays on that storage. Default: false."`
}

// Annotate names the type.
func (c *Clone) Annotate(a infer.Annotator) {
	kit.Name(a, c, platform.Module, "VmClone", "The template or guest that a guest is cloned from.")
}

// HA is a guest's place under the HA manager.
type HA struct {
	State       *HAState `pulumi:"state,optional" pve:"-" doc:"The state that the HA manager keeps the guest in. Default: started or stopped, as the guest is."`
	MaxRestart  *int     `pulumi:"maxRestart,optional" pve:"-" min:"0" doc:"How often a failed start is tried again on the same node. Default: 1. Never restarts."`
	MaxRelocate *int     `pulumi:"maxRelocate,optional" pve:"-" min:"0" doc:"How many other nodes a failed start is tried on. Default: 1. Never restarts."`
	Nodes       []string `pulumi:"nodes,optional" pve:"-" codec:"set" match:"[A-Za-z0-9.-]+(:\\d+)?" hint:"Write a node's name, or name:priority" doc:"The preferred nodes, each a name or name:priority, higher first. They become a group on Proxmox VE 8 and a rule on 9. Default: any. Never restarts."`
	Strict      *bool    `pulumi:"strict,optional" pve:"-" default:"0" doc:"Run on the preferred nodes only, even if all of them are down. Default: false. Never restarts."`
	Group       *string  `pulumi:"group,optional" pve:"-" doc:"An existing HA group, in place of nodes. Proxmox VE 8 only. Default: none. Never restarts."`
}

// Annotate names the type.
func (h *HA) Annotate(a infer.Annotator) {
	kit.Name(a, h, platform.Module, "VmHa", "A guest's place under the HA manager.")
}

// Startup is a guest's turn when its node boots.
type Startup struct {
	Order     *int    `pulumi:"order,optional" pve:"startup.order" min:"0" doc:"Lower numbers start first and stop last. Default: after all that have one. Never restarts."`
	UpDelay   *string `pulumi:"upDelay,optional" pve:"startup.up" codec:"seconds" as:"duration" doc:"How long the node waits before it starts the next guest, such as 30s. Default: 0s. Never restarts."`
	DownDelay *string `pulumi:"downDelay,optional" pve:"startup.down" codec:"seconds" as:"duration" doc:"How long the node lets the guest take to shut down, such as 3m. Default: 180s. Never restarts."`
}

// Annotate names the type.
func (s *Startup) Annotate(a infer.Annotator) {
	kit.Name(a, s, platform.Module, "VmStartup", "A guest's turn when its node boots or shuts down. It needs Sys.Modify on /.")
}

// Spec translates the input for the driver.
func (c Clone) Spec() *guest.Clone {
	return &guest.Clone{Name: kit.Value(c.Name), VMID: kit.Value(c.VMID), Linked: kit.Value(c.Linked)}
}

func (h *HA) spec() *guest.HA {
	if h == nil {
		return nil
	}
	return &guest.HA{
		State: string(kit.Value(h.State)), MaxRestart: h.MaxRestart, MaxRelocate: h.MaxRelocate,
		Nodes: h.Nodes, Strict: kit.Value(h.Strict), Group: kit.Value(h.Group),
	}
}

func haInputs(h *guest.HA) *HA {
	if h == nil {
		return nil
	}
	return &HA{
		State: kit.Optional(HAState(h.State)), MaxRestart: h.MaxRestart, MaxRelocate: h.MaxRelocate,
		Nodes: h.Nodes, Strict: kit.Optional(h.Strict), Group: kit.Optional(h.Group),
	}
}
