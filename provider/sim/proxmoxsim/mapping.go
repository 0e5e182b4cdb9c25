package proxmoxsim

import (
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// mapping is a cluster-wide name for a host resource. The cluster keeps them by ACL path.
type mapping struct {
	conf config.Settings
	// entries are property strings, one for each node that has the resource.
	entries []string
}

func (m *mapping) on(n *node) bool {
	return m != nil && slices.ContainsFunc(m.entries, func(entry string) bool {
		return slices.Contains(strings.Split(entry, ","), "node="+n.Name)
	})
}

func (m *mapping) row() object {
	row := m.conf.WithDigest(config.DigestOf(m.conf, m.entries), "mdev", "live-migration-capable")
	row["map"] = m.entries
	return row
}

func (c *Cluster) addMapping(spec MappingSpec) {
	examples := config.Settings{"pci": "id=10de:2204,iommugroup=1,path=0000:01:00.0", "usb": "id=1d6b:0104", "dir": "path=/srv/" + spec.Name}
	dieIf(!examples.Has(spec.Type), "unknown mapping type %q: use one of %s", spec.Type, choices(examples))
	mustBe("configid", spec.Name)
	if spec.Nodes == nil {
		spec.Nodes = c.nodes.names()
	}
	m := &mapping{conf: config.Settings{"id": spec.Name, "type": spec.Type}}
	if spec.LiveMigration {
		dieIf(spec.Type != "pci", "only a pci mapping can have liveMigration")
		m.conf["live-migration-capable"] = "1"
	}
	for _, name := range spec.Nodes {
		m.entries = append(m.entries, "node="+c.nodes.named(name).Name+","+examples[spec.Type])
	}
	c.mappings["/mapping/"+spec.Type+"/"+spec.Name] = m
}

func (r *call) mappingPath() string {
	kind := r.route.segments[2]
	r.notImplementedIf(kind == "dir" && r.cluster.version < 804)
	return "/mapping/" + kind + "/" + r.args["id"]
}

func listMappings(r *call) any {
	rows, prefix := []object{}, r.mappingPath()
	for _, path := range sortedKeys(r.cluster.mappings) {
		if strings.HasPrefix(path, prefix) && r.can(path, "Mapping.Audit", "Mapping.Use", "Mapping.Modify") {
			rows = append(rows, r.cluster.mappings[path].row())
		}
	}
	return rows
}

func showMapping(r *call) any {
	m := r.cluster.mappings[r.mappingPath()]
	dieIf(m == nil, "mapping '%s' not found", r.args["id"])
	return m.row()
}

func createMapping(r *call) any {
	dieIf(r.cluster.mappings[r.mappingPath()] != nil, "create hardware mapping failed: ID '%s' already defined", r.args["id"])
	r.cluster.mappings[r.mappingPath()] = &mapping{r.args.Without("map").Updated(config.Settings{"type": r.route.segments[2]}), r.params["map"]}
	return nil
}

func deleteMapping(r *call) any {
	delete(r.cluster.mappings, r.mappingPath())
	return nil
}
