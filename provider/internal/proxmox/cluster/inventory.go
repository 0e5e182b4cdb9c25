package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// Inventory is the cluster's listing of its nodes, storages and guests. It costs one request
// and touches no storage, so a storage that hangs cannot hold it up. What we may not audit is missing.
type Inventory struct {
	Nodes map[string]Node
	// Storages is keyed by node, then by name.
	Storages map[string]map[string]Storage
	Guests   map[int]ListedGuest
}

// Node is a member of the cluster.
type Node struct {
	Name   string
	Online bool
	CPUs   int
	// Memory and UsedMemory are zero without Sys.Audit.
	Memory, UsedMemory input.Size
}

// Storage is a storage as one node sees it. Its figures are up to 10 s old.
type Storage struct {
	Name, Node, Type string
	Content          []string
	Shared, Active   bool
	Total, Used      input.Size
}

// ListedGuest is a VM or container in the cluster's listing. Its node, lock, tags and pool are current.
// The rest is up to 10 s old, and may be that of an earlier guest with its VMID.
type ListedGuest struct {
	VMID                           int
	Node, Name, Status, Lock, Pool string
	Tags                           []string
	Container, Template            bool
	Memory                         input.Size
	// Uptime is in seconds.
	Uptime int64
}

type resourceRow struct {
	Type, Node, Name, Status, Lock, Pool, Tags, Storage, PluginType, Content api.Text
	VMID, Template, Shared, Mem, MaxMem, MaxCPU, Disk, MaxDisk, Uptime       api.Number
}

func (r resourceRow) guest() ListedGuest {
	return ListedGuest{
		VMID: int(r.VMID), Node: string(r.Node), Name: string(r.Name), Status: string(r.Status), Lock: string(r.Lock),
		Pool: string(r.Pool), Tags: api.SplitList(string(r.Tags)), Container: r.Type == "lxc", Template: r.Template != 0,
		Memory: input.Size(r.MaxMem), Uptime: int64(r.Uptime),
	}
}

func newInventory(rows []resourceRow) *Inventory {
	inv := &Inventory{Nodes: map[string]Node{}, Storages: map[string]map[string]Storage{}, Guests: map[int]ListedGuest{}}
	for _, row := range rows {
		node := string(row.Node)
		switch row.Type {
		case "node":
			// A node whose statistics are late reads "unknown", and may well answer.
			inv.Nodes[node] = Node{node, row.Status != "offline", int(row.MaxCPU), input.Size(row.MaxMem), input.Size(row.Mem)}
		case "storage":
			if inv.Storages[node] == nil {
				inv.Storages[node] = map[string]Storage{}
			}
			inv.Storages[node][string(row.Storage)] = Storage{
				Name: string(row.Storage), Node: node, Type: string(row.PluginType), Content: api.SplitList(string(row.Content)),
				Shared: row.Shared != 0, Active: row.Status == "available",
				Total: input.Size(row.MaxDisk), Used: input.Size(row.Disk),
			}
		case "qemu", "lxc":
			inv.Guests[int(row.VMID)] = row.guest()
		}
	}
	return inv
}

// OnlineNodes lists the nodes that are not known to be down.
func (inv *Inventory) OnlineNodes() []string {
	return slices.DeleteFunc(input.SortedKeys(inv.Nodes), func(name string) bool { return !inv.Nodes[name].Online })
}

// CheckNode fails unless the node exists and is up.
func (inv *Inventory) CheckNode(name string) error {
	node, ok := inv.Nodes[name]
	if !ok {
		return fmt.Errorf("the cluster has no node %q. %s", name, input.Choices(name, input.SortedKeys(inv.Nodes)))
	}
	if !node.Online {
		return fmt.Errorf("node %s is offline. Bring it back, or choose among: %s", name, strings.Join(inv.OnlineNodes(), ", "))
	}
	return nil
}

// StoragesFor lists a node's storages that take a type of content.
func (inv *Inventory) StoragesFor(node, content string) []string {
	return slices.DeleteFunc(input.SortedKeys(inv.Storages[node]), func(name string) bool {
		return !slices.Contains(inv.Storages[node][name].Content, content)
	})
}

// StorageFor returns a node's storage, and fails unless it takes the type of content.
func (inv *Inventory) StorageFor(node, name, content string) (Storage, error) {
	storage, ok := inv.Storages[node][name]
	choices := input.Choices(name, inv.StoragesFor(node, content))
	switch {
	case len(inv.Storages[node]) == 0:
		return storage, fmt.Errorf("no storage of node %s is visible. Grant Datastore.Audit on /storage/%s; a token with "+
			"privilege separation, the default, needs its own permissions", node, name)
	case !ok:
		return storage, fmt.Errorf("node %s has no storage %q (or we lack Datastore.Audit on it). %s", node, name, choices)
	case !slices.Contains(storage.Content, content):
		return storage, fmt.Errorf("storage %s does not take content of type %q. Add that type under Datacenter > Storage, "+
			"or use another. %s", name, content, choices)
	}
	return storage, nil
}

// NodesWith lists the nodes that have a storage.
func (inv *Inventory) NodesWith(storage string) []string {
	return slices.DeleteFunc(input.SortedKeys(inv.Nodes), func(node string) bool { return inv.Storages[node][storage].Name == "" })
}

// SharesFiles reports whether a storage is shared, so that every node sees the same volumes.
func (inv *Inventory) SharesFiles(storage string) bool {
	return slices.ContainsFunc(inv.NodesWith(storage), func(node string) bool { return inv.Storages[node][storage].Shared })
}

// Free is the space that is left.
func (s Storage) Free() input.Size { return max(s.Total-s.Used, 0) }
