package opennebulasim

import (
	"fmt"
	"maps"
	"math"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/xmldoc"
)

type host struct {
	object
	spec HostSpec
	down bool
}

func hundredths(cpu string) int { return int(math.Round(tmpl.Decimal(cpu) * 100)) }

func (h *host) attributes() tmpl.Vector {
	v := tmpl.Vector{"HOSTNAME": h.name, "HYPERVISOR": h.spec.Hypervisor, "IM_MAD": h.spec.Hypervisor, "VM_MAD": h.spec.Hypervisor, "ARCH": "x86_64"}
	maps.Copy(v, h.spec.Attributes)
	return v
}

func (h *host) xml(c *Cloud, _ view) string {
	const monitored, inError = 2, 3
	state := pick(h.down, inError, monitored)
	vms, cpu, memory := c.placement.usage(h)
	totalCPU, totalMemory := h.spec.CPUs*100, h.spec.Memory.mib()*1024
	return xmldoc.Element("HOST",
		xmldoc.Fields("ID", h.id, "NAME", h.name, "STATE", state, "PREV_STATE", state,
			"IM_MAD", h.spec.Hypervisor, "VM_MAD", h.spec.Hypervisor, "CLUSTER_ID", 0, "CLUSTER", "default"),
		xmldoc.Element("HOST_SHARE",
			xmldoc.Fields("MEM_USAGE", memory, "CPU_USAGE", cpu, "TOTAL_MEM", totalMemory, "TOTAL_CPU", totalCPU,
				"MAX_MEM", totalMemory, "MAX_CPU", totalCPU, "RUNNING_VMS", len(vms), "VMS_THREAD", 1),
			xmldoc.Element("DATASTORES", xmldoc.Fields("DISK_USAGE", 0, "FREE_DISK", 0, "MAX_DISK", 0, "USED_DISK", 0)),
			xmldoc.Fields("PCI_DEVICES", "", "NUMA_NODES", "")),
		xmldoc.IDList("VMS", vms...), h.attributes().XML("TEMPLATE"), xmldoc.Element("MONITORING"))
}

// A transferDriver is how a datastore's disks reach a host.
type transferDriver struct {
	datastoreDriver string
	// linkTarget is NONE where a VM writes to a persistent image itself, and SYSTEM where to a copy.
	linkTarget, cloneTarget string
	// format, if set, overrides the one that an image asks for.
	format   string
	migrates bool
}

var transferDrivers = map[string]transferDriver{
	"shared": {"fs", "NONE", "SYSTEM", "", true},
	"qcow2":  {"fs", "NONE", "SYSTEM", "qcow2", true},
	"ssh":    {"fs", "SYSTEM", "SYSTEM", "", true},
	"local":  {"fs", "SYSTEM", "SYSTEM", "", true},
	"ceph":   {"ceph", "NONE", "SELF", "raw", false},
	"dummy":  {"dummy", "NONE", "SYSTEM", "", true},
}

var datastoreTypes = map[string]int{"image": 0, "system": 1, "file": 2}

type datastore struct {
	object
	spec DatastoreSpec
}

func (d *datastore) driver() transferDriver { return transferDrivers[d.spec.Driver] }

func (d *datastore) attributes() tmpl.Vector {
	v := tmpl.Vector{"TM_MAD": d.spec.Driver, "TYPE": []string{"IMAGE_DS", "SYSTEM_DS", "FILE_DS"}[datastoreTypes[d.spec.Type]]}
	driver := d.driver()
	if d.spec.Type == "system" {
		v.Fill(tmpl.Vector{"DS_MIGRATE": pick(driver.migrates, "YES", "NO"), "SHARED": pick(driver.linkTarget == "NONE", "YES", "NO")})
	} else {
		v.Fill(tmpl.Vector{"DS_MAD": driver.datastoreDriver, "LN_TARGET": driver.linkTarget, "CLONE_TARGET": driver.cloneTarget, "DRIVER": driver.format})
	}
	return v
}

func (d *datastore) xml(c *Cloud, _ view) string {
	images, used := c.placement.contents(d)
	return xmldoc.Element("DATASTORE", d.headerXML(c), d.permissionsXML(),
		xmldoc.CDATA("DS_MAD", pick(d.spec.Type == "system", "-", d.driver().datastoreDriver)), xmldoc.CDATA("TM_MAD", d.spec.Driver),
		xmldoc.CDATA("BASE_PATH", fmt.Sprintf("/var/lib/one//datastores/%d", d.id)),
		xmldoc.Fields("TYPE", datastoreTypes[d.spec.Type], "DISK_TYPE", 0, "STATE", 0), xmldoc.IDList("CLUSTERS", 0),
		xmldoc.Fields("TOTAL_MB", d.spec.Capacity.mib(), "FREE_MB", max(d.spec.Capacity.mib()-used, 0), "USED_MB", used),
		xmldoc.IDList("IMAGES", images...), d.attributes().XML("TEMPLATE"))
}

type securityGroup struct{ object }

func (g *securityGroup) rules() []tmpl.Vector {
	return []tmpl.Vector{{"PROTOCOL": "ALL", "RULE_TYPE": "OUTBOUND"}, {"PROTOCOL": "ALL", "RULE_TYPE": "INBOUND"}}
}

func (g *securityGroup) xml(c *Cloud, _ view) string {
	var members []int
	for _, v := range c.vms {
		if v.state != "DONE" && v.template.Find("SECURITY_GROUP_RULE", "SECURITY_GROUP_ID", g.id) != nil {
			members = append(members, v.id)
		}
	}
	var t tmpl.Template
	for _, rule := range g.rules() {
		t.Add("RULE", rule)
	}
	return xmldoc.Element("SECURITY_GROUP", g.headerXML(c), g.permissionsXML(), xmldoc.IDList("UPDATED_VMS", members...),
		xmldoc.IDList("OUTDATED_VMS"), xmldoc.IDList("UPDATING_VMS"), xmldoc.IDList("ERROR_VMS"), t.XML("TEMPLATE"))
}
