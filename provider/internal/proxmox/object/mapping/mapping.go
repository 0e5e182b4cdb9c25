// Package mapping has the kinds of PCI, USB and directory mappings.
package mapping

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
)

// KeyDevices holds a map of [Devices] by node.
const KeyDevices = "devices"

// Devices is what a mapping has on one node. A program may give only the id or only the paths.
type Devices struct {
	ID string `json:"id,omitempty"`
	// Paths are PCI addresses, a USB port or a directory, in order.
	Paths []string `json:"paths,omitempty"`
	// Entries are the server's property strings for them.
	Entries []string `json:"entries,omitempty"`
}

func (d Devices) isMetBy(observed Devices) bool {
	return (d.ID == "" || d.ID == observed.ID) && (len(d.Paths) == 0 || slices.Equal(d.Paths, observed.Paths))
}

// SameDevices reports whether an observed value of [KeyDevices] has what a declared one says.
func SameDevices(declared, observed string) bool {
	return maps.EqualFunc(object.Decode[map[string]Devices](declared), object.Decode[map[string]Devices](observed), Devices.isMetBy)
}

func devicesIn(config cluster.Config) map[string]Devices {
	return object.Decode[map[string]Devices](config[KeyDevices])
}

// A family is one type of mapping.
type family struct {
	// name is the server's. A guest's device on bus names a mapping with option.
	name, bus, option string
	// fill returns the entries for the devices of a node, from its hardware.
	fill func(ctx context.Context, c *cluster.Cluster, node string, devices Devices) (filled, error)
}

type filled struct {
	entries []cluster.Options
	// mediated is set for PCI devices that can be split.
	mediated bool
}

// The kinds.
var (
	PCI       = family{"pci", "hostpci", "mapping", fillPCI}.kind("PCI mapping", "virt:proxmox:PciMapping")
	USB       = family{"usb", "usb", "mapping", fillUSB}.kind("USB mapping", "virt:proxmox:UsbMapping")
	Directory = family{"dir", "virtiofs", "dirid", fillDirectory}.kind("directory mapping", "virt:proxmox:DirectoryMapping")
)

func (f family) path() string { return "/cluster/mapping/" + f.name }

func (f family) kind(noun, token string) *object.Kind {
	return &object.Kind{
		Noun: noun, Token: token, Path: f.path(), NameInPath: true, NameKey: "id", TextKey: "description", File: noun + "s",
		Read:  f.read,
		Check: object.CheckWith(f.check),
		Send:  f.send,
		Users: func(ctx context.Context, c *cluster.Cluster, name string, _ *object.Object, since time.Time) ([]string, error) {
			return object.GuestsWithDevice(ctx, c, since, nil, f.bus, f.option, name)
		},
		Expect: func(program *cluster.Program, change object.Change) {
			program.Previewed.Mappings.Set(f.name+"/"+change.Name, input.SortedKeys(devicesIn(change.After)))
		},
	}
}

// read leaves out the devices of a node whose PCI entries no longer fit its hardware, as after a change of its IOMMU groups. No VM would start with them.
func (f family) read(ctx context.Context, c *cluster.Cluster, name string) (*object.Object, error) {
	if f.name == "dir" {
		if err := object.RequireRelease(ctx, c, "directory mappings", 8, 4); err != nil {
			return nil, err
		}
	}
	row, err := object.ReadRow(ctx, c, f.path()+api.Pathf("/%s", name))
	if row == nil {
		return nil, err
	}
	byNode := map[string]Devices{}
	for _, text := range object.Decode[[]string](string(row["map"])) {
		entry := cluster.ParseOptions("", text)
		devices := byNode[entry["node"]]
		devices.ID = strings.ToLower(entry["id"])
		devices.Entries = append(devices.Entries, text)
		if entry["path"] != "" {
			devices.Paths = append(devices.Paths, entry["path"])
			slices.Sort(devices.Paths)
		}
		byNode[entry["node"]] = devices
	}
	for node, devices := range byNode {
		if f.name == "pci" && isStale(ctx, c, node, devices) {
			byNode[node] = Devices{Entries: devices.Entries}
		}
	}
	found := row.Object("description", "live-migration-capable", "mdev")
	found.Config.Set(cluster.Location{Key: KeyDevices}, object.Encode(byNode))
	return found, nil
}

// entries returns all of a mapping's. Those of a node that has what is wanted stay as they are, so that node need not be up.
func (f family) entries(ctx context.Context, c *cluster.Cluster, before, after cluster.Config, problems *input.Problems) (all []string, mediated *bool) {
	had, want := devicesIn(before), devicesIn(after)
	for _, node := range input.SortedKeys(want) {
		if old, exists := had[node]; exists && want[node].isMetBy(old) {
			all = append(all, old.Entries...)
			continue
		}
		made, err := f.fill(ctx, c, node, want[node])
		problems.Check(input.JoinPath(KeyDevices, node), err)
		mediated = &made.mediated
		for _, entry := range made.entries {
			entry["node"] = node
			all = append(all, entry.Print(""))
		}
	}
	return all, mediated
}

func (f family) check(ctx context.Context, c *object.Checker) {
	c.Since(ctx, 8, 4, "live-migration-capable")
	if !c.Changes(KeyDevices) {
		return
	}
	had, want := devicesIn(c.Before), devicesIn(c.After)
	c.Nodes(ctx, KeyDevices, input.SortedKeys(want))
	if len(c.Problems) == 0 {
		f.entries(ctx, c.Cluster, c.Before, c.After, &c.Problems)
	}
	left := slices.DeleteFunc(input.SortedKeys(had), func(node string) bool { return slices.Contains(input.SortedKeys(want), node) })
	if len(left) == 0 {
		return
	}
	guests, err := object.GuestsWithDevice(ctx, c.Cluster, time.Now(), left, f.bus, f.option, c.Name)
	if !c.Failed(err) && len(guests) > 0 {
		c.Problems.Addf(KeyDevices, "this would take the mapping from %s, which could then not start. Move them first", object.Listed(guests))
	}
}

// send has all entries in every write, as the server demands.
func (f family) send(ctx context.Context, j *object.Job, r object.Request) error {
	if r.Method == http.MethodDelete {
		return j.Send(ctx, r)
	}
	var problems input.Problems
	entries, mediated := f.entries(ctx, j.Cluster, cmp.Or(j.Found, &object.Object{}).Config, r.Want, &problems)
	if err := problems.Err(); err != nil {
		return err
	}
	delete(r.Params, KeyDevices)
	r.Params["map"] = entries
	if mediated != nil && *mediated != r.Want.IsOn("mdev") {
		r.Params["mdev"] = api.Flag(*mediated)
	}
	r.ClearWithDelete("description")
	return j.Send(ctx, r)
}
