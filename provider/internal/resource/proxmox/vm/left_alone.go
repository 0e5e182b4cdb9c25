package vm

import (
	"context"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
)

// announceLeftAlone tells of the inputs that the program has dropped to no effect.
// Diff calls it, because those are no change, and so there may be no update to preview.
func (s State) announceLeftAlone(ctx context.Context, args Args, changes kit.Changes) {
	former, edited := kit.FormerInputs[Args](ctx)
	if !edited || changes.Replaces() {
		return
	}
	slots, values := s.leftAlone(kit.CallOf(ctx), former, args, changes)
	if len(slots) > 0 {
		list := strings.Join(slots, ", ")
		lifecycle.Infof(ctx, "leave %s on the VM: dropping an input removes only what this program added. To remove more, set absent: [%[1]s]", list)
	}
	if len(values) > 0 {
		lifecycle.Infof(ctx, "leave the value of %s as it is, though the program has dropped it. To change a value, declare it; "+
			"to remove a whole device, list it in absent", strings.Join(values, ", "))
	}
}

// leftAlone returns the slots of the dropped devices that stay, and the paths of the other dropped inputs that keep their values.
func (s State) leftAlone(call *kit.Call, former, args Args, changes kit.Changes) (slots, values []string) {
	before, after, stored := attribute.All(former.Settings, nil), attribute.All(args.Settings, call.Empty), attribute.All(s.Settings, nil)
	// Dropping a node only frees the VM to be anywhere.
	accounted := slices.Concat(call.Unmanaged(), changes.Paths(), placementPaths)
	for _, path := range input.SortedKeys(before) {
		a := stored[path]
		if after[path].Exists() || !a.Exists() || a.IsLocal() || accounted.Covers(path) {
			continue
		}
		switch slot := s.slotOf(a, args); {
		case slot != "":
			accounted = append(accounted, path)
			if !slices.Contains(args.absentSlots(), slot) {
				slots = append(slots, slot)
			}
		case a.IsRawKey():
			values = collections.With(values, "extraConfig") // Its keys may be secret.
		case !a.IsObject() && !a.IsDefault(true):
			values = append(values, call.InputPath(path))
		}
	}
	return input.SortSlots(slots), values
}

// slotOf returns the slot that absent would list to remove a dropped input, or "" if that is only a value.
func (s State) slotOf(dropped attribute.Attribute, args Args) string {
	switch {
	case dropped.IsDevice():
		return dropped.Device
	case dropped.Path == "ha":
		return guest.SlotHA
	case dropped.Path == "cloudInit" && !args.cloudInit().Wanted:
		return kit.Value(s.CloudInit.Slot)
	}
	return ""
}
