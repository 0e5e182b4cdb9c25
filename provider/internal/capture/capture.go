// Package capture describes a real Proxmox cluster as a cluster file for the simulator. It only reads.
package capture

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"gopkg.in/yaml.v3"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// likeness is a cluster file in the making.
type likeness struct {
	cluster   *cluster.Cluster
	inventory *cluster.Inventory
	// version is the nearest release that the simulator has.
	version string
	spec    sim.Spec
	// gaps say where the file differs from the cluster.
	gaps []string
}

// File reads a cluster, and returns its cluster file.
func File(ctx context.Context, c *cluster.Cluster) ([]byte, error) {
	inventory, err := c.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	for path, privilege := range map[string]string{"/nodes": "Sys.Audit", "/storage": "Datastore.Audit", "/vms": "VM.Audit"} {
		if !c.Holds(ctx, path, privilege) {
			return nil, c.API.ErrHidden("not all of the cluster can be seen. The role PVEAuditor on / shows it", privilege, path)
		}
	}
	l := &likeness{cluster: c, inventory: inventory}
	for _, read := range []func(context.Context) error{l.readVersion, l.readNodes, l.readStorages, l.readFiles, l.readPoolsAndMappings, l.readGuests} {
		if err := read(ctx); err != nil {
			return nil, err
		}
	}
	if err := l.try(l.spec); err != nil {
		return nil, fmt.Errorf("the simulator cannot be this cluster: %w", err)
	}
	return l.text()
}

func (l *likeness) notef(format string, args ...any) {
	l.gaps = append(l.gaps, fmt.Sprintf(format, args...))
}

// try reports whether the simulator takes a spec.
func (l *likeness) try(spec sim.Spec) error {
	trial, err := sim.New(sim.Options{Version: l.version, Spec: &spec})
	if err == nil {
		trial.Close()
	}
	return err
}

func (l *likeness) text() ([]byte, error) {
	var text bytes.Buffer
	fmt.Fprintf(&text, "# Serve this with: virt-sim proxmox --version %s --cluster FILE\n", l.version)
	for _, gap := range l.gaps {
		fmt.Fprintf(&text, "# %s\n", gap)
	}
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := encoder.Encode(l.spec)
	return text.Bytes(), err
}

func (l *likeness) readVersion(ctx context.Context) error {
	for _, release := range [][2]int{{8, 2}, {8, 3}, {8, 4}, {9, 0}, {9, 1}, {9, 2}} {
		reached, err := l.cluster.AtLeast(ctx, release[0], release[1])
		if err != nil {
			return err
		}
		if reached || l.version == "" {
			l.version = fmt.Sprintf("%d.%d", release[0], release[1])
		}
	}
	return nil
}

func (l *likeness) readNodes(ctx context.Context) error {
	for _, name := range input.SortedKeys(l.inventory.Nodes) {
		node := l.inventory.Nodes[name]
		if !node.Online {
			l.notef("Node %s is offline. It is left out, with its guests.", name)
			continue
		}
		bridges, err := l.cluster.Bridges(ctx, name)
		if err != nil {
			return err
		}
		bridges = slices.Sorted(slices.Values(bridges))
		l.spec.Nodes = append(l.spec.Nodes, sim.NodeSpec{Name: name, CPUs: node.CPUs, Memory: inMiB(node.Memory), Bridges: bridges})
	}
	return nil
}

func (l *likeness) readPoolsAndMappings(ctx context.Context) (err error) {
	l.spec.Pools, err = l.cluster.PoolNames(ctx)
	if err != nil {
		return err
	}
	slices.Sort(l.spec.Pools)
	kinds := []string{"pci", "usb"}
	if l.version >= "8.4" {
		kinds = append(kinds, "dir")
	}
	for _, kind := range kinds {
		mapped, err := l.cluster.MappedNodes(ctx, kind)
		if err != nil {
			return err
		}
		for _, name := range input.SortedKeys(mapped) {
			nodes := slices.DeleteFunc(l.inventory.OnlineNodes(), func(node string) bool { return !slices.Contains(mapped[name], node) })
			if len(nodes) > 0 {
				l.spec.Mappings = append(l.spec.Mappings, sim.MappingSpec{Type: kind, Name: name, Nodes: nodes})
			}
		}
	}
	return nil
}

// inMiB rounds a size up, so that the file has it with a unit.
func inMiB(size input.Size) sim.Size { return (sim.Size(size) + sim.MiB - 1) / sim.MiB * sim.MiB }
