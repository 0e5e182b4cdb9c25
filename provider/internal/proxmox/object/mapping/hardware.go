package mapping

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
)

// hardware lists a node's devices on a bus, once in a run.
func hardware(ctx context.Context, c *cluster.Cluster, node, bus string, query api.Params) ([]object.Row, error) {
	inv, err := c.Inventory(ctx)
	if err == nil {
		err = inv.CheckNode(node)
	}
	if err != nil {
		return nil, err
	}
	path := api.Pathf("/nodes/%s/hardware/%s", node, bus)
	return cluster.Ask(ctx, c, path, time.Time{}, func(ctx context.Context) (rows []object.Row, err error) {
		err = c.API.Get(ctx, path, query, &rows)
		return rows, err
	})
}

// pair spells two hexadecimal numbers as an id: 10de:2204.
func pair(first, second api.Text) string {
	if first == "" || second == "" {
		return ""
	}
	return strings.ToLower(strings.TrimPrefix(string(first), "0x") + ":" + strings.TrimPrefix(string(second), "0x"))
}

// pciEntry returns what the start of a VM compares with the hardware (assert_valid in Mapping/PCI.pm).
func pciEntry(row object.Row, path string) cluster.Options {
	entry := cluster.Options{"path": path, "id": pair(row["vendor"], row["device"]), "subsystem-id": pair(row["subsystem_vendor"], row["subsystem_device"])}
	if row["iommugroup"] != "-1" {
		entry["iommugroup"] = string(row["iommugroup"])
	}
	return entry
}

// findPCI returns the device at a path. One without a function stands for all, and is known by the first.
func findPCI(rows []object.Row, path string) object.Row {
	first, _, _ := strings.Cut(path, ";")
	for _, row := range rows {
		if id := string(row["id"]); id == first || id == first+".0" {
			return row
		}
	}
	return nil
}

func pciDevices(ctx context.Context, c *cluster.Cluster, node string) ([]object.Row, error) {
	return hardware(ctx, c, node, "pci", api.Params{"pci-class-blacklist": ""})
}

func fillPCI(ctx context.Context, c *cluster.Cluster, node string, devices Devices) (made filled, err error) {
	rows, err := pciDevices(ctx, c, node)
	if err != nil {
		return made, err
	}
	paths := devices.Paths
	var known []string
	for _, row := range rows {
		id := pair(row["vendor"], row["device"])
		known = append(known, fmt.Sprintf("%s (%s)", row["id"], id))
		if len(devices.Paths) == 0 && id == devices.ID {
			paths = append(paths, string(row["id"]))
		}
	}
	if len(paths) == 0 {
		return made, fmt.Errorf("node %s has no PCI device %s. %s", node, devices.ID, input.Choices("", known))
	}
	for _, path := range paths {
		row := findPCI(rows, path)
		if row == nil {
			return made, fmt.Errorf("node %s has no PCI device at %s. %s", node, path, input.Choices("", known))
		}
		entry := pciEntry(row, path)
		if devices.ID != "" && entry["id"] != devices.ID {
			return made, fmt.Errorf("the device at %s is %s, not %s. Correct the one or the other", path, entry["id"], devices.ID)
		}
		made.entries = append(made.entries, entry)
		made.mediated = made.mediated || row["mdev"] == "1"
	}
	return made, nil
}

// isStale reports whether a node's entries are known to differ from its hardware.
func isStale(ctx context.Context, c *cluster.Cluster, node string, devices Devices) bool {
	rows, err := pciDevices(ctx, c, node)
	return err == nil && slices.ContainsFunc(devices.Entries, func(text string) bool {
		entry := cluster.ParseOptions("", text)
		fresh := pciEntry(findPCI(rows, entry["path"]), entry["path"])
		return slices.ContainsFunc([]string{"id", "subsystem-id", "iommugroup"}, func(key string) bool { return !strings.EqualFold(entry[key], fresh[key]) })
	})
}

// fillUSB asks the node only for the id of what is at a port. A device that is named by its id need not be plugged in.
func fillUSB(ctx context.Context, c *cluster.Cluster, node string, devices Devices) (filled, error) {
	entry := cluster.Options{"id": devices.ID, "path": strings.Join(devices.Paths, "")}
	made := filled{entries: []cluster.Options{entry}}
	if devices.ID != "" {
		return made, nil
	}
	rows, err := hardware(ctx, c, node, "usb", nil)
	if err != nil {
		return made, err
	}
	var known []string
	for _, row := range rows {
		port := fmt.Sprintf("%s-%s", row["busnum"], row["usbpath"])
		if port == entry["path"] {
			entry["id"] = pair(row["vendid"], row["prodid"])
			return made, nil
		}
		if row["usbpath"] != "" {
			known = append(known, port)
		}
	}
	return made, fmt.Errorf("node %s has no USB device at port %s. Plug it in, or give its id too. %s", node, entry["path"], input.Choices("", known))
}

func fillDirectory(_ context.Context, _ *cluster.Cluster, _ string, devices Devices) (filled, error) {
	return filled{entries: []cluster.Options{{"path": strings.Join(devices.Paths, "")}}}, nil
}
