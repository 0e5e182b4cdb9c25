package proxmoxsim

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/identity"
)

// sdnManager holds the SDN configuration as it is staged and as it was last applied.
type sdnManager struct {
	staged, running sdnConfig
	// lockToken is set while somebody has the lock, which never expires.
	lockToken string
}

// sdnConfig has the zones, vnets and subnets by id. Their settings are replaced, never changed, so copies may share them.
type sdnConfig struct {
	objects map[string]map[string]config.Settings
	version int
}

func newSDNConfig() sdnConfig {
	return sdnConfig{objects: map[string]map[string]config.Settings{"zones": {}, "vnets": {}, "subnets": {}}}
}

func (s sdnConfig) clone() sdnConfig {
	copied := newSDNConfig()
	for kind, objects := range s.objects {
		maps.Copy(copied.objects[kind], objects)
	}
	return copied
}

func (s sdnConfig) reaches(zone string, n *node) bool {
	conf, exists := s.objects["zones"][zone]
	return exists && (!conf.Has("nodes") || slices.Contains(config.SplitList(conf["nodes"]), n.Name))
}

func (s sdnConfig) vnetsOn(n *node) []string {
	vnets := s.objects["vnets"]
	return slices.DeleteFunc(sortedKeys(vnets), func(name string) bool { return !s.reaches(vnets[name]["zone"], n) })
}

// having lists the objects of a kind that have a value at a key.
func (s sdnConfig) having(kind, key, value string) []string {
	return slices.DeleteFunc(sortedKeys(s.objects[kind]), func(id string) bool { return s.objects[kind][id][key] != value })
}

// changeSDN runs fn unless somebody else has the lock.
func (r *call) changeSDN(failure string, fn func(*sdnManager)) any {
	return r.changeFile(sdnFile, failure, func() {
		sdn := &r.cluster.sdn
		dieIf(sdn.lockToken != "" && sdn.lockToken != r.args["lock-token"], "invalid lock token provided! at /usr/share/perl5/PVE/Network/SDN.pm line 291.")
		fn(sdn)
		if r.args.On("release-lock") && r.args.Has("lock-token") {
			sdn.lockToken = ""
		}
	})
}

func lockSDN(r *call) any {
	r.notImplementedIf(r.cluster.version < 900)
	r.changeSDN("could not acquire lock for SDN config", func(sdn *sdnManager) {
		isPending := !reflect.DeepEqual(sdn.staged.objects, sdn.running.objects)
		dieIf(isPending && !r.args.On("allow-pending"), "configuration has pending changes at /usr/share/perl5/PVE/API2/Network/SDN.pm line 150.")
		sdn.lockToken = identity.NewUUID()
	})
	return r.cluster.sdn.lockToken
}

func unlockSDN(r *call) any {
	r.notImplementedIf(r.cluster.version < 900)
	if r.args.On("force") {
		r.cluster.sdn.lockToken = ""
	}
	return r.changeSDN("could not release lock", func(sdn *sdnManager) { sdn.lockToken = "" })
}

func rollBackSDN(r *call) any {
	r.notImplementedIf(r.cluster.version < 900)
	return r.changeSDN("could not rollback SDN configuration", func(sdn *sdnManager) { sdn.staged = sdn.running.clone() })
}

const (
	// reloadStart is what it takes to start one node's reload, and reloadTime the reload itself.
	reloadStart = time.Second
	reloadTime  = 1500 * time.Millisecond
)

// applySDN applies everybody's staged changes. Its task starts a reload on each node, and neither waits for those nor fails with them.
func applySDN(r *call) any {
	r.changeSDN("could not commit SDN config", func(sdn *sdnManager) {
		version := sdn.running.version + 1
		sdn.running = sdn.staged.clone()
		sdn.running.version = version
	})
	return r.fork("reloadnetworkall", "", func(p *proc) {
		for _, n := range p.cluster.nodes {
			p.log("%s: reloading network config", n.Name)
			p.work(reloadStart)
			if !n.down {
				(&proc{cluster: p.cluster, node: n, user: rootUser, task: p.task, instant: p.instant}).fork("srvreload", "networking", reloadNetwork)
			}
		}
	})
}

func reloadNetwork(p *proc) {
	p.sleep(reloadTime)
	p.node.sdn = p.cluster.sdn.running
	p.node.stagedNetwork = ""
	for _, vnet := range p.node.sdn.vnetsOn(p.node) {
		dieIf(p.node.troubleWith(vnet) != "", "command 'ifreload -a' failed: exit code 1")
	}
}

// troubleWith says why a node could not bring a vnet up, or returns "".
func (n *node) troubleWith(vnet string) string {
	zone := n.sdn.objects["zones"][n.sdn.objects["vnets"][vnet]["zone"]]
	if zone.Has("bridge") && !slices.Contains(n.Bridges, zone["bridge"]) {
		return "missing " + zone["bridge"]
	}
	return ""
}

func (r *call) vnetStatus(vnet string) object {
	switch {
	case r.node.sdn.version < r.cluster.sdn.running.version:
		return object{"vnet": vnet, "status": "pending", "statusmsg": "local sdn network configuration is too old, please reload"}
	case r.node.troubleWith(vnet) != "":
		return object{"vnet": vnet, "status": "error", "statusmsg": r.node.troubleWith(vnet)}
	}
	return object{"vnet": vnet, "status": "available", "statusmsg": nil}
}

func listZonesOnNode(r *call) any {
	running, rows := r.cluster.sdn.running, []object{}
	for _, zone := range sortedKeys(running.objects["zones"]) {
		if !running.reaches(zone, r.node) || !r.can("/sdn/zones/"+zone, "SDN.Audit") {
			continue
		}
		row := object{"zone": zone, "status": "available"}
		if r.node.sdn.version < running.version {
			row["status"] = "pending"
		}
		for _, vnet := range running.having("vnets", "zone", zone) {
			if r.vnetStatus(vnet)["status"] == "error" {
				row["status"] = "error"
			}
		}
		rows = append(rows, row)
	}
	return rows
}

func listVnetsOnNode(r *call) any {
	running, rows := r.cluster.sdn.running, []object{}
	for _, vnet := range running.having("vnets", "zone", r.args["zone"]) {
		if running.reaches(r.args["zone"], r.node) {
			rows = append(rows, r.vnetStatus(vnet))
		}
	}
	return rows
}

// StageNetworkChange leaves an edit of a node's interfaces staged, which the next reload activates. The text is its diff.
func (c *Cluster) StageNetworkChange(node, diff string) error {
	return c.stage(func(*proc) { c.nodes.named(node).stagedNetwork = diff })
}
