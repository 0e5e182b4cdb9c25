package common

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"sync"

	p "github.com/pulumi/pulumi-go-provider"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
)

// DevicePathsOf returns the [Kind.DevicePaths] of a struct of settings.
func DevicePathsOf[Settings any]() func() map[string]input.Paths {
	return sync.OnceValue(func() map[string]input.Paths {
		paths := map[string]input.Paths{guest.SlotHA: {"ha"}}
		for _, f := range kit.Fields(reflect.TypeFor[Settings]()) {
			for _, slot := range attribute.Slots(f.Tag.Get("slots")) {
				path := f.Key
				if f.Type.Kind() == reflect.Map {
					path = input.JoinPath(f.Key, slot)
				}
				paths[slot] = append(paths[slot], path)
			}
		}
		return paths
	})
}

// absentSlots returns the absent input as a sorted set, in the server's spelling.
func (in Inputs) absentSlots() (slots []string) {
	for _, entry := range in.Absent {
		slots = collections.With(slots, strings.ToLower(entry))
	}
	return input.SortSlots(slots)
}

// deviceSlots has the input that stands for each slot that the settings fill.
func (v View) deviceSlots() map[string]string {
	slots := map[string]string{}
	for path, a := range v.All {
		switch {
		case a.IsDevice():
			slots[a.Device] = path
		case a.IsRawKey() && v.Kind.DevicePaths()[a.Slot] != nil:
			slots[a.Slot] = path
		case path == "ha":
			slots[guest.SlotHA] = path
		case path == "cloudInit.slot":
			slots[a.Value.String()] = path
		}
	}
	return slots
}

func (c Checker) absent() {
	if len(c.Absent) == 0 {
		return
	}
	declared := c.deviceSlots()
	for _, slot := range c.absentSlots() {
		for _, path := range c.Kind.DevicePaths()[slot] {
			if c.Given(path) {
				declared[slot] = path
			}
		}
		switch {
		case c.Kind.DevicePaths()[slot] == nil:
			c.Addf(guest.PathAbsent, "there is no slot %q. %s", slot, c.Kind.absentRemedy(slot))
		case declared[slot] != "":
			c.Addf(guest.PathAbsent, "%s is also declared in %s. Drop one of them", slot, declared[slot])
		case slot == cluster.RootFS:
			c.Addf(guest.PathAbsent, "a container cannot do without its rootfs. Drop it from the list")
		case c.All["bootOrder"].Exists() && slices.Contains(attribute.Texts(c.All["bootOrder"].Value), slot):
			c.Addf(guest.PathAbsent, "%s is also in bootOrder. Drop it from one of them", slot)
		}
	}
}

// absentRemedy says what to write in place of an entry that is no slot.
func (k *Kind) absentRemedy(entry string) string {
	for slot, paths := range k.DevicePaths() {
		if slices.ContainsFunc(paths, func(path string) bool { return strings.EqualFold(path, entry) }) {
			return "Write " + slot
		}
	}
	switch {
	case cluster.IsUnused(entry):
		return "An unused disk is no device: it goes with the " + k.Noun + ", or when you remove it in the web interface"
	case entry == "cloudinit" && !k.IsContainer:
		return "Name the slot of the cloud-init drive, such as ide2"
	}
	hint, _, _ := strings.Cut(input.Choices(entry, input.SortedKeys(k.DevicePaths())), "Valid")
	return hint + "List each device by its slot, such as " + k.SlotExamples + ", or list ha"
}

// undeclared lists the devices among a guest's slots that the program does not name.
func (v View) undeclared(slots []string) []string {
	declared, list := v.deviceSlots(), []string{}
	for _, slot := range slots {
		isImplied := slot == cluster.RootFS || (v.WantsCloudInit && slot == v.CloudInitSlot)
		if v.Kind.DevicePaths()[slot] != nil && declared[slot] == "" && !isImplied {
			list = append(list, slot)
		}
	}
	return list
}

// ObserveSlots sets the outputs that compare a guest's devices with the program's.
// The absent output has only what the guest really lacks, so that a refresh shows a device that has come back.
func (s State) ObserveSlots(outcome guest.Outcome, declared View) {
	if outcome.Guest == nil {
		return
	}
	s.Undeclared = declared.undeclared(outcome.Slots)
	s.Absent = slices.DeleteFunc(slices.Clone(declared.Absent), func(entry string) bool {
		return slices.Contains(outcome.Slots, strings.ToLower(entry))
	})
}

// withAbsentDevices adds the devices that go because of absent to the changes of a preview, whose outputs they affect.
func (v View) withAbsentDevices(call *kit.Call, args View, changes kit.Changes) kit.Changes {
	changes = collections.CopyMap(changes)
	for slot, path := range v.deviceSlots() {
		if slices.Contains(args.absentSlots(), slot) && !call.Ignored.Covers(guest.PathAbsent) {
			changes[path] = p.Delete
		}
	}
	return changes
}

// decidesOnDevices reports whether an input can say which devices are declared.
func (k *Kind) decidesOnDevices(path string) bool {
	for _, paths := range k.DevicePaths() {
		if slices.ContainsFunc(paths, input.Paths{path}.Covers) {
			return true
		}
	}
	return slices.Contains([]string{guest.PathAbsent, "extraConfig"}, input.SplitPath(path)[0])
}

// AnnounceNewDevices tells, in a refresh, of the undeclared devices that state did not have. Pulumi shows no change of an output alone.
func (s State) AnnounceNewDevices(ctx context.Context, old Stored) {
	had := old.deviceSlots()
	added := slices.DeleteFunc(slices.Clone(s.Undeclared), func(slot string) bool {
		return had[slot] != "" || slices.Contains(old.Undeclared, slot)
	})
	if len(added) > 0 {
		lifecycle.Infof(ctx, "%s has %s, which the program does not declare. An update removes only what is listed in absent",
			old.Kind.Name(s.VMID), strings.Join(added, ", "))
	}
}
