package proxmoxsim

import (
	"fmt"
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

var (
	defaultPCI = []DeviceSpec{
		{Path: "0000:01:00.0", ID: "10de:2204", SubsystemID: "1458:403b", IOMMUGroup: 1},
		{Path: "0000:01:00.1", ID: "10de:1aef", SubsystemID: "1458:403b", IOMMUGroup: 1},
	}
	defaultUSB = []DeviceSpec{{Path: "1-2", ID: "1d6b:0104"}}
)

func addMappingRoutes() {
	for kind, extra := range map[string]string{"pci": " mdev:bool live-migration-capable@8.4:bool", "usb": "", "dir": ""} {
		base, acl := "/cluster/mapping/"+kind, "/mapping/"+kind
		open("GET "+base, "", "check-node:node", listMappings)
		protected("GET "+base+"/{id}", acl+"/{id} Mapping.Use Mapping.Modify Mapping.Audit", "", showMapping)
		protected("POST "+base, acl+" Mapping.Modify", "!id:configid !map:list description:str<4096"+extra, createMapping)
		protected("PUT "+base+"/{id}", acl+"/{id} Mapping.Modify", "!map:list description:str<4096 delete:str digest:str<64"+extra, updateMapping)
		protected("DELETE "+base+"/{id}", acl+" Mapping.Modify", "", deleteMapping)
	}
	protected("GET NODE/hardware/pci", "/ Sys.Audit Sys.Modify", "pci-class-blacklist:str verbose:bool", listPCI)
	protected("GET NODE/hardware/usb", "/ Sys.Modify", "", listUSB)
}

func listPCI(r *call) any {
	rows := []object{}
	for _, d := range r.node.PCI {
		vendor, device, _ := strings.Cut(d.ID, ":")
		row := object{"id": d.Path, "vendor": "0x" + vendor, "device": "0x" + device, "iommugroup": d.IOMMUGroup, "class": "0x030000"}
		if vendor, device, has := strings.Cut(d.SubsystemID, ":"); has {
			row["subsystem_vendor"], row["subsystem_device"] = "0x"+vendor, "0x"+device
		}
		if d.Mediated {
			row["mdev"] = 1
		}
		rows = append(rows, row)
	}
	return rows
}

func listUSB(r *call) any {
	rows := []object{}
	for _, d := range r.node.USB {
		vendor, product, _ := strings.Cut(d.ID, ":")
		bus, port, _ := strings.Cut(d.Path, "-")
		rows = append(rows, object{"vendid": vendor, "prodid": product, "busnum": int(config.ToFloat(bus)), "usbpath": port, "class": 0, "speed": "480"})
	}
	return rows
}

// checkPCI is the test of a VM's start, which is the first to compare a PCI mapping with the hardware (assert_valid in Mapping/PCI.pm).
func (m *mapping) checkPCI(n *node) {
	for _, text := range m.entries {
		entry := config.ParseAs("pci-map", text)
		if m.conf["type"] != "pci" || entry["node"] != n.Name {
			continue
		}
		path, _, _ := strings.Cut(entry["path"], ";")
		at := slices.IndexFunc(n.PCI, func(d DeviceSpec) bool { return d.Path == path || d.Path == path+".0" })
		dieIf(at < 0, "PCI device mapping invalid (hardware probably changed): pci device '%s' not found", path)
		d := n.PCI[at]
		expected := config.Settings{"id": d.ID, "subsystem-id": d.SubsystemID, "mdev": fmt.Sprint(flag(d.Mediated))}
		if d.IOMMUGroup >= 0 {
			expected["iommugroup"] = fmt.Sprint(d.IOMMUGroup)
		}
		entry["mdev"] = fmt.Sprint(flag(m.conf.On("mdev")))
		for _, key := range []string{"id", "iommugroup", "mdev", "subsystem-id"} {
			dieIf(entry[key] != expected[key], "PCI device mapping invalid (hardware probably changed): '%s' does not match for '%s' (%s != %s)",
				key, m.conf["id"], expected[key], entry[key])
		}
	}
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
	examples := config.Settings{"pci": "id=10de:2204,iommugroup=1,path=0000:01:00.0,subsystem-id=1458:403b", "usb": "id=1d6b:0104", "dir": "path=/srv/" + spec.Name}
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
	kind := r.route.segments[2]
	dieIf(r.cluster.mappings[r.mappingPath()] != nil, "create hardware mapping failed: %s ID '%s' already defined", kind, r.args["id"])
	r.storeMapping(config.Settings{"type": kind})
	return nil
}

func updateMapping(r *call) any {
	m := r.cluster.mappings[r.mappingPath()]
	dieIf(m == nil, "update hardware mapping failed: %s ID '%s' does not exist", r.route.segments[2], r.args["id"])
	r.storeMapping(m.conf)
	return nil
}

func (r *call) storeMapping(conf config.Settings) {
	for i, entry := range r.params["map"] {
		err := config.Formats[conf["type"]+"-map"](entry)
		badParamIf(err != nil, fmt.Sprintf("map[%d]", i), "invalid format - %v", err)
	}
	r.cluster.mappings[r.mappingPath()] = &mapping{conf.Updated(r.args.Without("map")), r.params["map"]}
}

func deleteMapping(r *call) any {
	delete(r.cluster.mappings, r.mappingPath())
	return nil
}
