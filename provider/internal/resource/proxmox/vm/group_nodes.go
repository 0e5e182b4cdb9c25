package vm

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// A component has no memory, so each member of a VmGroup with nodes decides where it belongs. It is given two inputs
// that no other Vm may have together: nodes is the group's list, and node the one whose turn it is by the member's number.
// Its record remembers its home, the node that it is pinned to.

func isMember(call *kit.Call) bool { return kit.ParentOf(call.URN) == groupName }

// takesTurns reports a member of a group with nodes, if those are known and not ignored.
func (a Args) takesTurns(call *kit.Call) bool {
	unmanaged := call.Unmanaged()
	return a.Node != nil && len(a.Nodes) > 0 && !slices.ContainsFunc([]string{"node", "nodes"}, unmanaged.Covers)
}

// homeOf returns the node that a member was last pinned to. One that has no home on record has never left it.
func homeOf(record qemu.Record) string {
	if record.Creating {
		return record.Home // It may not have got there yet.
	}
	return cmp.Or(record.Home, record.Node)
}

// belongsOn returns the node for a member that exists, or "" if that has to be chosen. It contacts no server.
func (a Args) belongsOn(ctx context.Context, current string, record qemu.Record) string {
	turn, home := *a.Node, homeOf(record)
	switch {
	case home == "", current == turn && !record.Creating, a.turnIsNew(ctx):
		return turn
	case slices.Contains(a.Nodes, home):
		return home
	case slices.Contains(a.Nodes, current):
		return current
	}
	return ""
}

// turnIsNew reports whether the node whose turn it is has just been added, and none dropped. Those members fill it.
func (a Args) turnIsNew(ctx context.Context) bool {
	former, edited := kit.FormerInputs[Args](ctx)
	if !edited || former.Node == nil {
		return edited // The group had no nodes.
	}
	isDropped := func(node string) bool { return !slices.Contains(a.Nodes, node) }
	return len(former.Nodes) > 0 && !slices.Contains(former.Nodes, *a.Node) && !slices.ContainsFunc(former.Nodes, isDropped)
}

// compared returns the inputs that Diff compares. For a member whose node was dropped, nodes is what differs.
func (a Args) compared(ctx context.Context, old stored) Args {
	if a.takesTurns(kit.CallOf(ctx)) {
		a.Node = kit.Optional(a.belongsOn(ctx, old.State.CurrentNode, old.Record))
	}
	return a
}

// pinned returns a member's inputs with the node that it is to be on. old is the member so far, or the one that it replaces.
func (a Args) pinned(ctx context.Context, pve *proxmox.Drivers, old *stored) (Args, error) {
	call := kit.CallOf(ctx)
	if !a.takesTurns(call) {
		return a, nil
	}
	urn := string(call.URN)
	cut := strings.LastIndex(urn, "-")
	number, _ := strconv.Atoi(urn[cut+1:])
	if number < 1 {
		return a, nil // A transform has renamed it.
	}
	member := guest.Member{Group: urn[:cut], Number: number, Name: kit.Value(a.Name), Nodes: a.Nodes}
	if old != nil {
		if node := a.belongsOn(ctx, old.State.CurrentNode, old.Record); node != "" {
			a.Node = &node
			return a, nil
		}
		member.Name, member.VMID = kit.Value(old.State.Name), old.Record.VMID
	}
	node, err := pve.Guests.NodeFor(ctx, member)
	a.Node = &node
	return a, err
}

// pinnedAnew is pinned for a create. A replacement stays where the member was.
func (a Args) pinnedAnew(ctx context.Context, pve *proxmox.Drivers, replaced *predecessor) (Args, error) {
	if replaced == nil {
		return a.pinned(ctx, pve, nil)
	}
	return a.pinned(ctx, pve, &stored{State: replaced.State, Record: replaced.Record})
}

// noteHome makes the node in a member's inputs its home, once it is there. One that is elsewhere keeps its former home.
func (a Args) noteHome(call *kit.Call, record *qemu.Record, before qemu.Record) {
	isNew := record.Creating && before.Home == ""
	switch {
	case !isMember(call) || a.Node == nil:
		record.Home = ""
	case len(a.Nodes) == 0, a.takesTurns(call) && (record.Node == *a.Node || isNew):
		record.Home = *a.Node
	default:
		record.Home = homeOf(before)
	}
}
