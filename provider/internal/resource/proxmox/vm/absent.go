package vm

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
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
)

// devicePaths has every slot that absent may list, with the inputs that can declare it.
var devicePaths = sync.OnceValue(func() map[string]input.Paths {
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

// absentSlots returns the absent input as a sorted set, in the server's spelling.
func (s Settings) absentSlots() (slots []string) {
	for _, entry := range s.Absent {
		slots = collections.With(slots, strings.ToLower(entry))
	}
	return input.SortSlots(slots)
}

// deviceSlots has the input that stands for each slot that the settings fill.
func (s Settings) deviceSlots() map[string]string {
	slots := map[string]string{}
	for path, a := range attribute.All(s, nil) {
		switch {
		case a.IsDevice():
			slots[a.Device] = path
		case a.IsRawKey() && devicePaths()[a.Slot] != nil:
			slots[a.Slot] = path
		case path == "ha":
			slots[guest.SlotHA] = path
		case path == "cloudInit.slot":
			slots[a.Value.String()] = path
		}
	}
	return slots
}

func (c checker) absent() {
	if len(c.Absent) == 0 {
		return
	}
	declared := c.deviceSlots()
	for _, slot := range c.absentSlots() {
		for _, path := range devicePaths()[slot] {
			if c.given(path) {
				declared[slot] = path
			}
		}
		switch {
		case devicePaths()[slot] == nil:
			c.Addf(guest.PathAbsent, "there is no slot %q. %s", slot, absentRemedy(slot))
		case declared[slot] != "":
			c.Addf(guest.PathAbsent, "%s is also declared in %s. Drop one of them", slot, declared[slot])
		case slices.Contains(c.BootOrder, slot):
			c.Addf(guest.PathAbsent, "%s is also in bootOrder. Drop it from one of them", slot)
		}
	}
}

// absentRemedy says what to write in place of an entry that is no slot.
func absentRemedy(entry string) string {
	for slot, paths := range devicePaths() {
		if slices.ContainsFunc(paths, func(path string) bool { return strings.EqualFold(path, entry) }) {
			return "Write " + slot
		}
	}
	switch {
	case cluster.IsUnused(entry):
		return "An unused disk is no device: it goes with the VM, or when you remove it in the web interface"
	case entry == "cloudinit":
		return "Name the slot of the cloud-init drive, such as ide2"
	}
	hint, _, _ := strings.Cut(input.Choices(entry, input.SortedKeys(devicePaths())), "Valid")
	return hint + "List each device by its slot, such as net1, ide2, scsi3, usb0 or efidisk0, or list ha"
}

// undeclared lists the devices among a VM's slots that the program does not name. driveSlot is that of its cloud-init drive.
func (s Settings) undeclared(slots []string, driveSlot string) []string {
	declared := s.deviceSlots()
	if s.cloudInit().Wanted {
		declared[driveSlot] = "cloudInit"
	}
	list := []string{}
	for _, slot := range slots {
		if devicePaths()[slot] != nil && declared[slot] == "" {
			list = append(list, slot)
		}
	}
	return list
}

// observeSlots sets the outputs that compare a VM's devices with the program's.
// The absent output has only what the VM really lacks, so that a refresh shows a device that has come back.
func (s *State) observeSlots(outcome qemu.Outcome, declared Settings) {
	if outcome.VM == nil {
		return
	}
	s.Undeclared = declared.undeclared(outcome.Slots, kit.Value(kit.Value(s.CloudInit).Slot))
	s.Absent = slices.DeleteFunc(slices.Clone(declared.Absent), func(entry string) bool {
		return slices.Contains(outcome.Slots, strings.ToLower(entry))
	})
}

// compareAbsent compares that input as a set.
func (s State) compareAbsent(changes kit.Changes, args Args) {
	if slices.Equal(s.absentSlots(), args.absentSlots()) {
		delete(changes, guest.PathAbsent)
	}
}

// withAbsentDevices adds the devices that go because of absent to the changes of a preview, whose outputs they affect.
func (s State) withAbsentDevices(call *kit.Call, args Args, changes kit.Changes) kit.Changes {
	changes = collections.CopyMap(changes)
	for slot, path := range s.deviceSlots() {
		if slices.Contains(args.absentSlots(), slot) && !call.Ignored.Covers(guest.PathAbsent) {
			changes[path] = p.Delete
		}
	}
	return changes
}

// previewUndeclared keeps that output known, unless an unknown input decides what is in it.
func (s *State) previewUndeclared(call *kit.Call, args Args, forecast *qemu.Forecast) {
	decides := func(path string) bool {
		keys := input.SplitPath(path)
		isDevice := slices.ContainsFunc(input.SortedKeys(devicePaths()), func(slot string) bool {
			return slices.ContainsFunc(devicePaths()[slot], input.Paths{path}.Covers)
		})
		mayAddDrive := !args.cloudInit().Wanted && input.Paths{"cloudInit", "nics.*.ipv4", "nics.*.ipv6"}.Touches(path)
		return isDevice || mayAddDrive || keys[0] == guest.PathAbsent || keys[0] == "extraConfig"
	}
	if forecast == nil || slices.ContainsFunc(call.Unknown, decides) {
		call.OutputsUnknown("undeclared")
		return
	}
	s.Undeclared = args.undeclared(forecast.Slots, forecast.CloudInitSlot)
}

// announceNewDevices tells, in a refresh, of the undeclared devices that state did not have. Pulumi shows no change of an output alone.
func (s State) announceNewDevices(ctx context.Context, old State) {
	had := old.deviceSlots()
	added := slices.DeleteFunc(slices.Clone(s.Undeclared), func(slot string) bool {
		return had[slot] != "" || slices.Contains(old.Undeclared, slot)
	})
	if len(added) > 0 {
		lifecycle.Infof(ctx, "VM %d has %s, which the program does not declare. An update removes only what is listed in absent",
			s.VMID, strings.Join(added, ", "))
	}
}
