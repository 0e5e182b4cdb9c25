// Package mapping has the resources PciMapping, UsbMapping and DirectoryMapping.
package mapping

import (
	"context"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
	kinds "github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object/mapping"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

func encode[Device any](all map[string]Device, translate func(Device) kinds.Devices) string {
	byNode := map[string]kinds.Devices{}
	for node, device := range all {
		devices := translate(device)
		devices.ID = strings.ToLower(devices.ID)
		devices.Paths = slices.Compact(slices.Sorted(slices.Values(devices.Paths)))
		byNode[input.Trim(node)] = devices
	}
	return object.Encode(byNode)
}

func decode[Device any](text string, translate func(kinds.Devices) Device) map[string]Device {
	all := map[string]Device{}
	for node, devices := range object.Decode[map[string]kinds.Devices](text) {
		all[node] = translate(devices)
	}
	return all
}

// validateDevices asks for some node, and for one of the inputs that needed names on each.
func validateDevices(ctx context.Context, encoded, needed string, problems *input.Problems) {
	call := kit.CallOf(ctx)
	if encoded == "" && !call.AnyUnknown(kinds.KeyDevices) {
		problems.Addf(kinds.KeyDevices, "names no node. Give at least one")
	}
	byNode := object.Decode[map[string]kinds.Devices](encoded)
	for _, node := range input.SortedKeys(byNode) {
		if path := input.JoinPath(kinds.KeyDevices, node); byNode[node].ID == "" && len(byNode[node].Paths) == 0 && !call.AnyUnknown(path) {
			problems.Addf(path, "needs %s", needed)
		}
	}
}
