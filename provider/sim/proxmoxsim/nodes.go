package proxmoxsim

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/flock"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/identity"
)

type node struct {
	NodeSpec
	address   string
	workers   flock.Lock
	vzdump    flock.Lock
	down      bool
	downSince time.Time
	firewall  firewall
	// sdn is the SDN configuration that it has last loaded, and stagedNetwork what the next reload would do to its own interfaces.
	sdn           sdnConfig
	stagedNetwork string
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

func showVersion(r *call) any {
	return object{"release": r.cluster.version.String(), "version": r.cluster.version.String() + ".1", "repoid": config.DigestOf(r.cluster.version)[:8]}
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
		"swap":       object{"total": 0, "used": 0, "free": 0},
		"cpuinfo":    object{"cpus": r.node.CPUs, "cores": r.node.CPUs, "sockets": 1, "model": "Simulated CPU"},
	}
}

func clusterStatus(r *call) any {
	var rows []object
	if len(r.cluster.nodes) > 1 {
		rows = append(rows, object{
			"type": "cluster", "id": "cluster", "name": r.cluster.name,
			"nodes": len(r.cluster.nodes), "quorate": flag(r.cluster.nodes.quorate()), "version": len(r.cluster.nodes),
		})
	}
	for i, n := range r.cluster.nodes {
		rows = append(rows, object{
			"type": "node", "id": "node/" + n.Name, "name": n.Name, "nodeid": i + 1, "ip": n.address,
			"online": flag(!n.down), "local": flag(n == r.node), "level": "",
		})
	}
	return rows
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

func (c *Cluster) bridgePath(bridge string) string {
	return "/sdn/zones/" + cmp.Or(c.sdn.running.objects["vnets"][bridge]["zone"], "localnetwork") + "/" + bridge
}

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
		if r.can(r.cluster.bridgePath(name), "SDN.Audit", "SDN.Use") {
			rows = append(rows, row)
		}
	}
	for _, name := range r.cluster.sdn.running.vnetsOn(r.node) {
		if kind != "bridge" && kind != "any_local_bridge" && r.args.Has("type") && r.can(r.cluster.bridgePath(name), "SDN.Audit", "SDN.Use") {
			rows = append(rows, object{"iface": name, "type": "vnet", "active": 1})
		}
	}
	if r.node.stagedNetwork != "" {
		return withChanges{rows, r.node.stagedNetwork}
	}
	return rows
}

func listCertificates(r *call) any {
	row := func(file string, certificate *x509.Certificate) object {
		return object{
			"filename": file, "fingerprint": identity.Fingerprint(certificate.Raw), "pem": identity.AsPEM(certificate),
			"subject": certificate.Subject.String(), "issuer": certificate.Issuer.String(),
			"notbefore": certificate.NotBefore.Unix(), "notafter": certificate.NotAfter.Unix(),
		}
	}
	return []object{row("pve-root-ca.pem", r.cluster.identity.CA), row("pve-ssl.pem", r.cluster.identity.Loopback)}
}
