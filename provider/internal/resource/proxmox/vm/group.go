package vm

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/disk"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

const groupName = "VmGroup"

// Group is the virt:proxmox:VmGroup component.
type Group struct{}

// Annotate names and documents the component.
func (g *Group) Annotate(a infer.Annotator) {
	kit.Name(a, g, platform.Module, groupName, "Several Vms from one description, named NAME-1, NAME-2 and so on, that restart one at a time.\n\n"+
		"Changing `count` adds or removes the last members and touches no other. It never deletes a data Disk: those have a count of "+
		"their own, and a member that comes back gets its Disk again.\n\n"+
		"The `ignoreChanges` and `replaceOnChanges` options reach the members for paths below `vm`, and `customTimeouts` reaches every child.")
}

// GroupArgs is a VmGroup's inputs.
type GroupArgs struct {
	Count         int             `pulumi:"count" plain:"true" min:"0" max:"1000" doc:"The number of members, up to 1000."`
	VM            GroupVM         `pulumi:"vm" doc:"What every member is like. Its name, by default the group's, is followed by the member's number. Its restartGroup defaults to one for this group."`
	NamePattern   *string         `pulumi:"namePattern,optional" match:"[^%]*%(0[1-9])?d[^%]*" hint:"Put the member's number in once, as %d, or as %02d for two digits: k8s-%02d" doc:"The names of the members' VMs, with %d for the number, or %02d for two digits: k8s-%02d gives k8s-01. A change renames them and replaces nothing. Default: NAME-1, NAME-2 and so on."`
	FirstVMID     *int            `pulumi:"firstVmId,optional" min:"100" max:"999999999" doc:"The VMID of the first member; the others count up from it. A change replaces them all. Default: free ones."`
	Nodes         []string        `pulumi:"nodes,optional" doc:"The nodes that the members are pinned to, in turn. Dropping one migrates only the members that are on it; adding one, only those whose turn falls on it; and a new order, none. Default: each member is placed as vm says, and those made in one run are spread out."`
	IPv4Addresses []string        `pulumi:"ipv4Addresses,optional" doc:"The members' static IPv4 addresses, in order. Each entry is an address such as 10.0.0.11/24, or a range such as 10.0.0.11-10.0.0.19/24. Default: as vm says."`
	IPv6Addresses []string        `pulumi:"ipv6Addresses,optional" doc:"Like ipv4Addresses, such as 2001:db8::11-2001:db8::19/64. Default: as vm says."`
	NIC           *string         `pulumi:"nic,optional" match:"net\\d{1,2}" hint:"Name a NIC's slot, such as net0" doc:"The slot of the NIC that gets those addresses. Its gateway goes in vm.nics. Default: net0."`
	DataDisks     *GroupDataDisks `pulumi:"dataDisks,optional" doc:"A Disk resource for each member, which outlives it. Dropping this deletes them. Default: none."`
}

// Annotate documents the inputs.
func (a *GroupArgs) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// GroupVM describes every member.
type GroupVM struct{ Settings }

// Annotate names the type.
func (v *GroupVM) Annotate(a infer.Annotator) {
	kit.Name(a, v, platform.Module, "VmGroupVm", "What every member of a VmGroup is like: the inputs of a Vm, but for vmId.")
}

// GroupDataDisks describes the members' Disks. A component has no memory of its former count, so only
// a count of their own can keep the Disks of removed members in the program, and so in Pulumi's care.
type GroupDataDisks struct {
	Count   int     `pulumi:"count" min:"0" max:"1000" doc:"The number of Disks, at least the group's count. Those beyond it wait, detached, for their members. Lowering this deletes the last Disks and their data, so do not derive it from the group's count."`
	Slot    *string `pulumi:"slot,optional" doc:"The slot of each member's Disk. Options such as serial go in that slot of vm.disks. Default: scsi1."`
	Protect *bool   `pulumi:"protect,optional" doc:"Pulumi's protect option, for the Disks alone: no run deletes one until an update has turned this off. Default: the group's own option."`
	disk.Args
}

// Annotate names the type.
func (d *GroupDataDisks) Annotate(a infer.Annotator) {
	kit.Name(a, d, platform.Module, "VmGroupDataDisks", "The data Disks of a VmGroup, named NAME-1-data, NAME-2-data and so on.")
}

// GroupState is a VmGroup's outputs.
type GroupState struct {
	pulumi.ResourceState
	VMIDs         pulumi.IntArrayOutput    `pulumi:"vmIds" doc:"The members' VMIDs, in order."`
	Names         pulumi.StringArrayOutput `pulumi:"names" doc:"The members' names, in order."`
	CurrentNodes  pulumi.StringArrayOutput `pulumi:"currentNodes" doc:"The node that each member is on."`
	IPv4Addresses pulumi.StringArrayOutput `pulumi:"ipv4Addresses" doc:"Each member's ipv4Address, without a prefix length. One that is not known is empty."`
	IPv6Addresses pulumi.StringArrayOutput `pulumi:"ipv6Addresses" doc:"Each member's ipv6Address, likewise."`
	DiskIDs       pulumi.StringArrayOutput `pulumi:"diskIds" doc:"The ids of the data Disks, in order, those without a member included."`
}

// Annotate documents the outputs.
func (s *GroupState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

type groupMember struct {
	pulumi.CustomResourceState
	VMID        pulumi.IntOutput    `pulumi:"vmId"`
	Name        pulumi.StringOutput `pulumi:"name"`
	CurrentNode pulumi.StringOutput `pulumi:"currentNode"`
	IPv4Address pulumi.StringOutput `pulumi:"ipv4Address"`
	IPv6Address pulumi.StringOutput `pulumi:"ipv6Address"`
}

// Construct registers the Disks and the members.
func (*Group) Construct(ctx *pulumi.Context, name, token string, _ GroupArgs, opts pulumi.ResourceOption) (*GroupState, error) {
	g := group{kit.GivenTo[GroupArgs](ctx)}
	state := &GroupState{}
	own, err := pulumi.NewResourceOptions(opts)
	if err != nil {
		return nil, err
	}
	if err := ctx.RegisterComponentResource(token, name, state, opts); err != nil {
		return nil, err
	}
	// The Disks come first, and their holders must not take the members' VMIDs.
	platform.IfConnected(ctx.Context(), g.reserveVMIDs)
	module := token[:strings.LastIndex(token, ":")+1]
	child := pulumi.Composite(pulumi.Parent(state), pulumi.DependsOn(own.DependsOn), pulumi.Timeouts(own.CustomTimeouts))

	diskOptions := []pulumi.ResourceOption{child}
	if protect := kit.Value(g.Args.DataDisks).Protect; protect != nil {
		diskOptions = append(diskOptions, pulumi.Protect(*protect))
	}
	diskIDs := pulumi.StringArray{}
	for i := range kit.Value(g.Args.DataDisks).Count {
		disk := &pulumi.CustomResourceState{}
		if err := ctx.RegisterResource(module+"Disk", fmt.Sprintf("%s-%d-data", name, i+1), kit.Inputs(g.disk(i)), disk, diskOptions...); err != nil {
			return nil, err
		}
		diskIDs = append(diskIDs, disk.ID().ToStringOutput())
	}
	state.DiskIDs = diskIDs.ToStringArrayOutput()

	options := []pulumi.ResourceOption{child, pulumi.IgnoreChanges(belowVM(own.IgnoreChanges)), pulumi.ReplaceOnChanges(g.replacingPaths(own.ReplaceOnChanges))}
	if g.Args.DataDisks != nil || own.DeleteBeforeReplace {
		options = append(options, pulumi.DeleteBeforeReplace(true)) // Two VMs cannot have one Disk.
	}
	members := make([]*groupMember, g.Args.Count)
	for i := range members {
		members[i] = &groupMember{}
		if err := ctx.RegisterResource(module+"Vm", fmt.Sprintf("%s-%d", name, i+1), g.memberInputs(i, diskIDs), members[i], options...); err != nil {
			return nil, err
		}
	}
	state.listMembers(members)
	return state, nil
}

func (g group) reserveVMIDs(pve *proxmox.Drivers) {
	if g.Args.FirstVMID == nil {
		return
	}
	for i := range g.Args.Count {
		pve.Cluster.Program.NamedVMIDs.Add(*g.Args.FirstVMID + i)
	}
}

// memberInputs returns a member's inputs with the id of its Disk, unless its disks are unknown as a whole.
func (g group) memberInputs(i int, diskIDs pulumi.StringArray) pulumi.Map {
	inputs := kit.Inputs(g.member(i))
	disks, _ := inputs["disks"].(pulumi.Map)
	if disk, known := disks[g.dataSlot()].(pulumi.Map); known && g.Args.DataDisks != nil {
		disk["diskId"] = diskIDs[i]
	}
	return inputs
}

// listMembers sets the outputs that have an element for each member.
func (s *GroupState) listMembers(members []*groupMember) {
	vmids := pulumi.IntArray{}
	for _, member := range members {
		vmids = append(vmids, member.VMID)
	}
	s.VMIDs = vmids.ToIntArrayOutput()
	list := func(output func(*groupMember) pulumi.StringOutput) pulumi.StringArrayOutput {
		all := pulumi.StringArray{}
		for _, member := range members {
			all = append(all, output(member))
		}
		return all.ToStringArrayOutput()
	}
	s.Names = list(func(m *groupMember) pulumi.StringOutput { return m.Name })
	s.CurrentNodes = list(func(m *groupMember) pulumi.StringOutput { return m.CurrentNode })
	s.IPv4Addresses = list(func(m *groupMember) pulumi.StringOutput { return m.IPv4Address })
	s.IPv6Addresses = list(func(m *groupMember) pulumi.StringOutput { return m.IPv6Address })
}

// leadingVM matches every spelling of a path's first key that stands for vm.
var leadingVM = regexp.MustCompile(`^(vm|\*|\[\*\]|\["(vm|\*)"\])(\.|$|(\[))`)

// belowVM turns the group's paths into a member's.
func belowVM(paths []string) (below []string) {
	for _, path := range paths {
		if leadingVM.MatchString(path) {
			below = append(below, cmp.Or(leadingVM.ReplaceAllString(path, "$4"), "*"))
		}
	}
	return below
}
