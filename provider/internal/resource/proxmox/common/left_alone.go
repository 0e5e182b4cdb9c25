package common

import (
	"context"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
)

// AnnounceLeftAlone tells of the inputs that the program has dropped to no effect. former is the program as it was.
// Diff calls it, because those are no change, and so there may be no update to preview.
func (v View) AnnounceLeftAlone(ctx context.Context, former, args View, changes kit.Changes) {
	if changes.Replaces() {
		return
	}
	slots, values := v.leftAlone(kit.CallOf(ctx), former, args, changes)
	if len(slots) > 0 {
		list := strings.Join(slots, ", ")
		lifecycle.Infof(ctx, "leave %s on the %s: dropping an input removes only what this program added. To remove more, set absent: [%[1]s]", list, v.Kind.Noun)
	}
	if len(values) > 0 {
		lifecycle.Infof(ctx, "leave the value of %s as it is, though the program has dropped it. To change a value, declare it; "+
			"to remove a whole device, list it in absent", strings.Join(values, ", "))
	}
}

// leftAlone returns the slots of the dropped devices that stay, and the paths of the other dropped inputs that keep their values.
func (v View) leftAlone(call *kit.Call, former, args View, changes kit.Changes) (slots, values []string) {
	before, after, stored := former.All, args.All, v.All
	// Dropping a node only frees the guest to be anywhere.
	accounted := slices.Concat(call.Unmanaged(), changes.Paths(), placementPaths)
	for _, path := range input.SortedKeys(before) {
		a := stored[path]
		if after[path].Exists() || !a.Exists() || a.IsLocal() || accounted.Covers(path) {
			continue
		}
		switch slot := v.slotOf(a, args); {
		case slot != "":
			accounted = append(accounted, path)
			if !slices.Contains(args.absentSlots(), slot) {
				slots = append(slots, slot)
			}
		case a.IsMapEntry():
			values = collections.With(values, input.SplitPath(path)[0]) // Its keys may be secret.
		case !a.IsObject() && !a.IsDefault(true):
			values = append(values, call.InputPath(path))
		}
	}
	return input.SortSlots(slots), values
}

// slotOf returns the slot that absent would list to remove a dropped input, or "" if that is only a value.
func (v View) slotOf(dropped attribute.Attribute, args View) string {
	switch {
	case dropped.IsDevice() && dropped.Device != cluster.RootFS:
		return dropped.Device
	case dropped.Path == "ha":
		return guest.SlotHA
	case dropped.Path == "cloudInit" && !args.WantsCloudInit:
		return v.text("cloudInit", "slot")
	}
	return ""
}
