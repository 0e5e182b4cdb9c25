package proxmox

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// mappingOf returns the kind of resource mapping that a key can name, and the option that names it.
func mappingOf(key string) (kind, option string) {
	switch busOf(key) {
	case "hostpci":
		return "pci", "mapping"
	case "usb":
		return "usb", "mapping"
	case "virtiofs":
		return "dir", "dirid"
	}
	return "", ""
}

// mappedNodes lists the nodes of each resource mapping of a kind that we may use.
func (c *Cluster) mappedNodes(ctx context.Context, kind string) (map[string][]string, error) {
	return c.mappings.Once(ctx, kind, func(ctx context.Context) (map[string][]string, error) {
		var rows []struct {
			ID  api.Text
			Map []api.Text
		}
		err := c.API.Get(ctx, api.Pathf("/cluster/mapping/%s", kind), nil, &rows)
		nodes := map[string][]string{}
		for _, row := range rows {
			nodes[string(row.ID)] = nil
			for _, entry := range row.Map {
				nodes[string(row.ID)] = collections.With(nodes[string(row.ID)], parseOptions("", string(entry))["node"])
			}
		}
		return nodes, err
	})
}

// mapping checks the resource mapping that a key names, if any. The server finds
// one missing on a node only at the start or the migration, when the VM is down.
func (c *checker) mapping(ctx context.Context, key string, arrives bool) {
	kind, option := mappingOf(key)
	name := c.p.want.options(key)[option]
	changed := name != c.vm.effective().options(key)[option]
	if kind == "" || name == "" || (!arrives && !changed) {
		return
	}
	path := c.spec.pathOf(key, option)
	all, err := c.cluster.mappedNodes(ctx, kind)
	switch nodes, listed := all[name]; {
	case api.StatusOf(err) == http.StatusNotImplemented:
		c.problems.Addf(path, "this release of Proxmox VE has no %s mappings. Upgrade it to 8.4 or later", kind)
	case err != nil:
		c.err = err
	case !listed && changed:
		c.problems.Addf(path, "the cluster has no %s mapping %q (or we lack Mapping.Use on it). %s", kind, name, input.Choices(name, input.SortedKeys(all)))
	case listed && !slices.Contains(nodes, c.target) && (c.p.runs || c.target != c.vm.Node):
		c.problems.Addf(path, "node %s has no %s mapping %q, which is on %s. Use such a node, or add this one under Datacenter > Resource Mappings",
			c.target, kind, name, cmp.Or(strings.Join(nodes, ", "), "none"))
	}
}
