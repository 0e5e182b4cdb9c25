package proxmoxsim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/flock"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/identity"
)

const (
	statsInterval = 10 * time.Second
	statsLife     = 5 * time.Minute
)

type node struct {
	NodeSpec
	address   string
	workers   flock.Lock
	down      bool
	downSince time.Time
}

// nodeList holds the cluster's nodes, in the order of the spec.
type nodeList []*node

func (nodes nodeList) find(name string) *node {
	for _, n := range nodes {
		if n.Name == name {
			return n
		}
	}
	return nil
}

func (nodes nodeList) names() (names []string) {
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	return names
}

func (nodes nodeList) get(name string) *node {
	n := nodes.find(name)
	dieIf(n == nil, "no such cluster node '%s'", name)
	return n
}

func (nodes nodeList) quorate() bool {
	up := 0
	for _, n := range nodes {
		up += flag(!n.down)
	}
	// Two nodes are taken to have a third vote, as is advised for them.
	return 2*up > len(nodes) || len(nodes) == 2
}

// statistics is the daemon that samples every VM at an interval. Listings show its samples, so they lag.
type statistics struct {
	cluster    *Cluster
	samples    map[int]sample
	lastSample time.Duration
}

// sample is what the statistics daemon last saw of a VMID, which may since have changed hands.
// It is taken for every VM in every round, so its values are parsed only when they are shown.
type sample struct {
	at                                     time.Duration
	id, uptime                             int
	name, memory, cores, sockets, bootDisk string
	running, template                      bool
}

func (stats *statistics) sampleOf(v *vm) sample {
	s := sample{
		at: stats.lastSample, id: v.id, running: v.running(), template: v.conf.On("template"),
		name: v.conf["name"], memory: v.conf["memory"], cores: v.conf["cores"], sockets: v.conf["sockets"],
		bootDisk: cmp.Or(v.conf["scsi0"], v.conf["virtio0"], v.conf["sata0"]),
	}
	if s.running {
		s.uptime = int(stats.cluster.since(v.process.started).Seconds())
	}
	return s
}

func (stats *statistics) takeSamples() {
	for id, v := range stats.cluster.vms {
		if !v.node.down {
			stats.samples[id] = stats.sampleOf(v)
		}
	}
}

func memorySize(value string) Size {
	return Size(config.ParseAs("memory", value).Number("current", 512)) * MiB
}

func (s sample) cpus() int {
	return int(max(config.ToFloat(s.cores), 1) * max(config.ToFloat(s.sockets), 1))
}

func (s sample) fill(row object) object {
	memory := memorySize(s.memory)
	row["name"], row["status"], row["uptime"] = cmp.Or(s.name, "VM "+strconv.Itoa(s.id)), "stopped", s.uptime
	row["maxmem"], row["maxdisk"] = memory, parseSize(config.ParseAs("scsi", s.bootDisk)["size"])
	row["mem"], row["cpu"], row["disk"], row["netin"], row["netout"] = 0, 0, 0, 0, 0
	if s.running {
		row["status"], row["mem"], row["cpu"] = "running", memory/2, 0.01
	}
	return row
}

func showVersion(r *call) any {
	return object{"release": r.cluster.version.String(), "version": r.cluster.version.String() + ".1", "repoid": config.DigestOf(r.cluster.version)[:8]}
}

func (stats *statistics) memoryInUse(n *node) Size {
	used := min(2*GiB, n.Memory/8)
	for id, v := range stats.cluster.vms {
		if v.node == n && stats.samples[id].running {
			used += memorySize(stats.samples[id].memory)
		}
	}
	return min(used, n.Memory)
}

func (r *call) nodeRow(n *node) object {
	row := object{"id": "node/" + n.Name, "node": n.Name, "type": "node", "status": "offline"}
	if n.down {
		return row
	}
	row["status"], row["level"] = "online", ""
	if r.can("/nodes/"+n.Name, "Sys.Audit") {
		row["maxcpu"], row["cpu"], row["maxmem"], row["mem"] = n.CPUs, 0.02, n.Memory, r.cluster.stats.memoryInUse(n)
		row["maxdisk"], row["disk"], row["uptime"] = 100*GiB, 5*GiB, 86400+int(r.cluster.age().Seconds())
	}
	return row
}

func listNodes(r *call) any {
	var rows []object
	for _, n := range r.cluster.nodes {
		row := r.nodeRow(n)
		row["ssl_fingerprint"] = identity.Fingerprint(r.cluster.identity.Loopback.Raw)
		rows = append(rows, row)
	}
	return rows
}

func nodeStatus(r *call) any {
	used := r.cluster.stats.memoryInUse(r.node)
	return object{
		"uptime": 86400 + int(r.cluster.age().Seconds()), "cpu": 0.02, "loadavg": []string{"0.10", "0.10", "0.10"},
		"pveversion": fmt.Sprintf("pve-manager/%s.1/sim", r.cluster.version),
		"memory":     object{"total": r.node.Memory, "used": used, "free": r.node.Memory - used},
		"cpuinfo":    object{"cpus": r.node.CPUs, "cores": r.node.CPUs, "sockets": 1, "model": "Simulated CPU"},
	}
}

func clusterStatus(r *call) any {
	var rows []object
	if len(r.cluster.nodes) > 1 {
		rows = append(rows, object{"type": "cluster", "id": "cluster", "name": r.cluster.name, "nodes": len(r.cluster.nodes), "quorate": flag(r.cluster.nodes.quorate()), "version": len(r.cluster.nodes)})
	}
	for i, n := range r.cluster.nodes {
		rows = append(rows, object{
			"type": "node", "id": "node/" + n.Name, "name": n.Name, "nodeid": i + 1, "ip": n.address,
			"online": flag(!n.down), "local": flag(n == r.node), "level": "",
		})
	}
	return rows
}

func (stats *statistics) resourceRow(v *vm) object {
	row := object{"id": v.kind() + "/" + strconv.Itoa(v.id), "type": v.kind(), "vmid": v.id, "node": v.node.Name}
	if s, sampled := stats.samples[v.id]; sampled && stats.lastSample-s.at < statsLife {
		s.fill(row)
		row["template"], row["maxcpu"], row["diskread"], row["diskwrite"] = flag(s.template), s.cpus(), 0, 0
	}
	if row["status"] == nil || v.node.down {
		row["status"] = "unknown"
	}
	for key, value := range (config.Settings{"lock": v.conf["lock"], "tags": v.conf["tags"], "pool": stats.cluster.pools.poolOf(v.id), "hastate": stats.cluster.ha.statusOf(v.id)}) {
		if value != "" {
			row[key] = value
		}
	}
	return row
}

func listResources(r *call) any {
	rows := []object{}
	wanted := func(kind string) bool { return cmp.Or(r.args["type"], kind) == kind }
	for _, id := range sortedKeys(r.cluster.vms) {
		if wanted("vm") && r.can(vmPath(id), "VM.Audit") {
			rows = append(rows, r.cluster.stats.resourceRow(r.cluster.vms[id]))
		}
	}
	for _, n := range r.cluster.nodes {
		if wanted("node") {
			rows = append(rows, r.nodeRow(n))
		}
		for _, s := range r.cluster.storages.all {
			if st := s.stores[n.Name]; st != nil && wanted("storage") && r.can(s.aclPath(), "Datastore.Audit") {
				rows = append(rows, st.resourceRow(n))
			}
		}
	}
	return rows
}

func nextID(r *call) any {
	badParamIf(r.cluster.vms[r.vmid] != nil, "vmid", "VM %d already exists", r.vmid)
	id := cmp.Or(r.vmid, 100)
	for r.cluster.vms[id] != nil {
		id++
	}
	return strconv.Itoa(id)
}

func showOptions(r *call) any {
	result := object{"allowed-tags": []string{}}
	if r.can("/", "Sys.Audit") {
		result["keyboard"], result["mac_prefix"] = "en-us", macPrefix
	}
	if r.cluster.tagStyle != "" {
		result["tag-style"] = config.ParseAs("tag-style", r.cluster.tagStyle).Object("case-sensitive")
	}
	return result
}

func setOptions(r *call) any {
	r.cluster.tagStyle = config.Settings{"tag-style": r.cluster.tagStyle}.Updated(r.args)["tag-style"]
	return nil
}

func bridgePath(bridge string) string { return "/sdn/zones/localnetwork/" + bridge }

func listNetwork(r *call) any {
	rows := []object{}
	kind := cmp.Or(r.args["type"], "include_sdn")
	if kind == "eth" || kind == "include_sdn" {
		rows = append(rows, object{"iface": "eno1", "type": "eth", "active": 1, "exists": 1, "method": "manual", "families": []string{"inet"}})
	}
	if !slices.Contains([]string{"bridge", "any_bridge", "any_local_bridge", "include_sdn"}, kind) {
		return rows
	}
	for i, name := range r.node.Bridges {
		row := object{"iface": name, "type": "bridge", "active": 1, "autostart": 1, "method": "manual", "families": []string{"inet"}}
		if i == 0 {
			row["method"], row["address"], row["cidr"], row["bridge_ports"] = "static", r.node.address, r.node.address+"/24", "eno1"
		}
		if r.can(bridgePath(name), "SDN.Audit", "SDN.Use") {
			rows = append(rows, row)
		}
	}
	return rows
}
