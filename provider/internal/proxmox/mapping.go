package proxmox

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// mappingOf returns the kind of resource mapping that a key can name, and the option that names it.
func mappingOf(key string) (kind, option string) {
	switch cluster.BusOf(key) {
	case "hostpci":
		return "pci", "mapping"
	case "usb":
		return "usb", "mapping"
	case "virtiofs":
		return "dir", "dirid"
	}
	return "", ""
}

// mapping checks the resource mapping that a key names, if any. The server finds
// one missing on a node only at the start or the migration, when the VM is down.
func (c *checker) mapping(ctx context.Context, key string, arrives bool) {
	kind, option := mappingOf(key)
	name := c.p.want.Options(key)[option]
	changed := name != c.Guest.Effective().Options(key)[option]
	if kind == "" || name == "" || (!arrives && !changed) {
		return
	}
	path := c.spec.PathOf(key, option)
	all, err := c.cluster.MappedNodes(ctx, kind)
	switch nodes, listed := all[name]; {
	case api.StatusOf(err) == http.StatusNotImplemented:
		c.problems.Addf(path, "this release of Proxmox VE has no %s mappings. Upgrade it to 8.4 or later", kind)
	case err != nil:
		c.err = err
	case !listed && changed:
		c.problems.Addf(path, "the cluster has no %s mapping %q (or we lack Mapping.Use on it). %s", kind, name, input.Choices(name, input.SortedKeys(all)))
	case listed && !slices.Contains(nodes, c.Target) && (c.p.runs || c.Target != c.Guest.Node):
		c.problems.Addf(path, "node %s has no %s mapping %q, which is on %s. Use such a node, or add this one under Datacenter > Resource Mappings",
			c.Target, kind, name, cmp.Or(strings.Join(nodes, ", "), "none"))
	}
}
