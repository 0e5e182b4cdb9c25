package sweep

import (
	"maps"
	"net/http"
	"slices"

	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// declare makes a resource. Later sets of inputs override earlier ones.
func declare(token string, inputs ...props) pt.Resource {
	merged := props{}
	for _, more := range inputs {
		maps.Copy(merged, more)
	}
	return pt.Resource{Type: "virt:" + token, Inputs: merged}
}

func pveVM(inputs ...props) pt.Resource { return declare("proxmox:Vm", inputs...) }
func web(inputs ...props) program       { return program{"web": pveVM(inputs...)} }

func drive(storage, size string) props { return props{"storage": storage, "size": size} }
func userData(edition string) string {
	return "#cloud-config\nruncmd: [echo edition-" + edition + "]\n"
}

var (
	debian  = props{"clone": props{"name": "debian-12"}, "node": "pve1"}
	blank   = props{"node": "pve1", "disks": props{"scsi0": drive("cephpool", "1G")}, "nics": props{"net0": props{"bridge": "vmbr0"}}}
	stopped = props{"powerState": "stopped"}
	onPVE2  = props{"node": "pve2"}
)

func proxmoxScenarios() []scenario {
	all := slices.Concat(vmCreates(), vmUpdates(), vmRefusals(), vmDeletes(), volumeScenarios(), diskScenarios(), fileScenarios(), companionScenarios())
	all = slices.Concat(all, absentScenarios(), rebuildScenarios(), backupScenarios(), restoreScenarios(), backupJobScenarios(), containerScenarios(), configScenarios())
	for i := range all {
		if all[i].world == nil {
			all[i].world = newCluster
		}
	}
	return all
}

func seeded(edition string) props {
	return props{"cloudInit": props{"userData": userData(edition), "storage": "local", "instanceId": "web"}}
}

func vmCreates() []scenario {
	return []scenario{{
		name: "Vm blank", allowed: ofACreate, starts: "web", after: web(blank),
		want: []string{"web is running on pve1", `web scsi0: \[cephpool raw 1G blank\]`},
	}, {
		name: "Vm clone", allowed: ofACreate, starts: "web",
		after: web(debian, onPVE2, props{
			"disks": props{"scsi0": drive("local-lvm", "6G"), "scsi1": drive("nas1", "1G")}, "cloudInit": props{"user": "admin", "password": "hunter22"},
		}),
		want: []string{"web is running on pve2", `web scsi0: \[local-lvm@pve2 raw 6G data of debian-12/scsi0\]`, "web ciuser: admin"},
	}, {
		name: "Vm seed", allowed: ofACreate, starts: "web", after: web(debian, seeded("one")),
		want: []string{"web is running on pve1", `web ide0: \[local@pve1 edition-one\].*`},
	}, {
		name: "Vm template", allowed: ofACreate,
		after: web(blank, props{"isTemplate": true, "disks": props{"scsi0": props{"storage": "cephpool", "image": "nas1:import/base.qcow2"}}}),
		want:  []string{"web template: 1", `web scsi0: \[cephpool raw 1G data of nas1:import/base.qcow2\]`},
	}}
}

func vmUpdates() []scenario {
	disks := func(slots props) props { return props{"disks": slots} }
	one, two := disks(props{"scsi0": drive("cephpool", "1G")}), disks(props{"scsi0": drive("cephpool", "1G"), "scsi1": drive("local-lvm", "1G")})
	local, ha := disks(props{"scsi0": drive("local-lvm", "1G")}), props{"ha": props{"state": "started"}}
	return []scenario{{
		name: "Vm move and restart", starts: "web", before: []program{web(blank)},
		after: web(blank, props{"cores": 2}, disks(props{"scsi0": props{"storage": "nas1", "size": "2G", "discard": true}})),
		want:  []string{"web is running on pve1", "web cores: 2", `web scsi0: \[nas1 raw 2G data of web/scsi0\] discard=on`},
	}, {
		name: "Vm reboot", world: newCluster92, starts: "web", before: []program{web(blank)}, after: web(blank, props{"cores": 2}),
		want: []string{"web is running on pve1", "web cores: 2"},
	}, {
		name: "Vm add a disk", before: []program{web(blank)}, after: web(blank, two, props{"pool": "dev"}),
		want: []string{`web scsi1: \[local-lvm@pve1 raw 1G blank\]`, "web pool: dev"},
	}, {
		name: "Vm keep a disk", before: []program{web(blank, two)}, after: web(blank, one),
		want: []string{`web unused: \[local-lvm@pve1 raw 1G data of web/scsi1\]`},
	}, {
		name: "Vm delete a disk", before: []program{web(blank, two)}, after: web(blank, one, props{"removedDisks": "delete"}),
	}, {
		name: "Vm new seed", before: []program{web(blank, seeded("one"))}, after: web(blank, seeded("two")),
		want: []string{`web ide2: \[local@pve1 edition-two\].*`},
	}, {
		name: "Vm migrate", before: []program{web(blank, local, seeded("one"))}, after: web(blank, local, seeded("one"), onPVE2),
		want: []string{"web is running on pve2", `web scsi0: \[local-lvm@pve2 raw 1G data of web/scsi0\]`, `web ide2: \[local@pve2 edition-one\].*`},
	}, {
		name: "Vm join HA", before: []program{web(blank)}, after: web(blank, ha), want: []string{"web HA: started"},
	}, {
		name: "Vm restart under HA", starts: "web", before: []program{web(blank, ha)}, after: web(blank, ha, props{"cores": 2}),
		want: []string{"web HA: started", "web cores: 2"},
	}, {
		// A TPM's state moves only offline, so the VM steps out of HA to shut down.
		name: "Vm offline work under HA", starts: "web", allowed: []exception{secondRestart},
		before: []program{web(blank, ha, props{"tpm": props{"storage": "cephpool"}})}, after: web(blank, ha, props{"tpm": props{"storage": "nas1"}}),
		want: []string{"web HA: started", "web is running on pve1", `web tpmstate0: \[nas1 raw 4M data of web/tpmstate0\].*`},
	}, {
		name: "Vm to template", before: []program{web(blank)}, after: web(blank, props{"isTemplate": true}),
		want: []string{"web template: 1", `web scsi0: \[cephpool raw 1G data of web/scsi0\]`},
	}}
}

// deleteWithSnapshot is the one destroy that leaves the volumes to the server's task, since none can be removed from the config first.
var deleteWithSnapshot = scenario{
	name: "Vm delete with a snapshot", allowed: []exception{namedVolumes}, world: newCluster, before: []program{web(blank)},
	byHand: func(w world, stack *pt.Stack) {
		w.(*cluster).byHand(http.MethodPost, stack.Output("web", "vmId").(int), "/snapshot", map[string]string{"snapname": "before"})
	},
}

func vmDeletes() []scenario {
	return []scenario{
		deleteWithSnapshot,
		{name: "Vm delete", before: []program{web(debian, seeded("one"), props{"disks": props{"scsi1": drive("local-lvm", "1G")}})}},
		{name: "Vm delete under HA", before: []program{web(blank, props{"ha": props{"state": "started"}})}},
		{name: "Vm delete template", before: []program{web(blank, props{"isTemplate": true})}},
		{name: "Vm delete what is left", allowed: []exception{namedVolumes}, before: []program{web(blank, stopped)}, byHand: destroyCarelessly},
	}
}

// destroyCarelessly destroys the VM by hand at a moment when its volumes cannot be freed.
func destroyCarelessly(w world, stack *pt.Stack) {
	c := w.(*cluster)
	require.NoError(c.t, c.SetFault(sim.FlakyFree, true))
	c.byHand(http.MethodDelete, stack.Output("web", "vmId").(int), "", nil)
	require.NoError(c.t, c.SetFault(sim.FlakyFree, false))
}

func diskScenarios() []scenario {
	data := func(storage, size string) pt.Resource {
		return declare("proxmox:Disk", drive(storage, size), props{"node": "pve1", "restart": "auto"})
	}
	small, local := data("cephpool", "1G"), data("local-lvm", "1G")
	uses := props{"disks": props{"scsi0": drive("cephpool", "1G"), "scsi1": props{"diskId": ref{Resource: "data", Output: "id"}, "serial": "data"}}}
	attached := program{"data": small, "web": pveVM(blank, uses)}
	has := func(vm, volume string) string {
		return vm + ` scsi1: \[` + volume + ` data of disk-data/scsi0\] serial=data \(borrowed\)`
	}
	return []scenario{{
		name: "Disk create", allowed: ofACreate, after: program{"data": small}, want: []string{`disk-data scsi0: \[cephpool raw 1G blank\].*`, "disk-data protection: 1"},
	}, {
		name: "Disk move and grow", before: []program{{"data": small}}, after: program{"data": data("nas1", "2G")},
		want: []string{`disk-data scsi0: \[nas1 raw 2G data of disk-data/scsi0\].*`},
	}, {
		name: "Disk move and grow attached", starts: "web", allowed: []exception{secondRestart},
		before: []program{attached}, after: program{"data": data("nas1", "2G"), "web": attached["web"]},
		want: []string{"web is running on pve1", has("web", "nas1 raw 2G")},
	}, {
		name: "Disk attach", before: []program{{"data": small}, {"data": small, "web": pveVM(blank)}}, after: attached,
		want: []string{has("web", "cephpool raw 1G")},
	}, {
		name: "Disk for a new Vm", allowed: ofACreate, starts: "web", before: []program{{"data": small}}, after: attached, want: []string{has("web", "cephpool raw 1G")},
	}, {
		name:   "Disk hand over",
		before: []program{attached, {"data": small, "web": attached["web"], "db": pveVM(blank)}},
		after:  program{"data": small, "web": pveVM(blank), "db": pveVM(blank, uses)},
		want:   []string{has("db", "cephpool raw 1G")},
	}, {
		name: "Disk follow its Vm", starts: "web", allowed: []exception{secondRestart},
		before: []program{{"data": local, "web": attached["web"]}}, after: program{"data": local, "web": pveVM(blank, uses, onPVE2)},
		want: []string{"web is running on pve2", has("web", "local-lvm@pve2 raw 1G")},
	}, {
		name: "Disk outlive its Vm", before: []program{attached}, after: program{"data": small},
		want: []string{`disk-data scsi0: \[cephpool raw 1G data of disk-data/scsi0\].*`},
	},
		{name: "Disk delete", before: []program{{"data": small}}},
		{name: "Disk and Vm refresh", before: []program{attached}, refresh: true},
	}
}

func fileScenarios() []scenario {
	image := func(nodes ...string) pt.Resource {
		return declare("proxmox:Image", props{"storage": "local", "nodes": nodes, "url": "https://images.test/debian.qcow2"})
	}
	seed := func(edition string) pt.Resource {
		return declare("proxmox:CloudInit", props{"node": "pve1", "storage": "nas1", "userData": userData(edition)})
	}
	user := pveVM(blank, props{"cloudInit": props{"seed": ref{Resource: "seed", Output: "volume"}}})
	files := program{"image": image("pve1"), "seed": seed("one")}
	return []scenario{
		{name: "Image create", allowed: ofACreate, after: program{"image": image("pve1")}, want: []string{`volume local:import/debian.* \[local@pve1 .*`}},
		{
			name: "Image change nodes", before: []program{{"image": image("pve1")}}, after: program{"image": image("pve2")},
			want: []string{`volume local:import/debian.* \[local@pve2 .*`},
		},
		{name: "CloudInit create", allowed: ofACreate, after: program{"seed": seed("one")}, want: []string{`volume nas1:iso/.* \[nas1 edition-one\]`}},
		{
			name: "CloudInit edit", before: []program{{"seed": seed("one"), "web": user}}, after: program{"seed": seed("two"), "web": user},
			want: []string{`web ide2: \[nas1 edition-two\].*`},
		},
		{name: "Image and CloudInit refresh", before: []program{files}, refresh: true},
		{name: "Image and CloudInit delete", before: []program{files}},
	}
}

func companionScenarios() []scenario {
	pool := func(comment string) pt.Resource {
		return declare("proxmox:Pool", props{"name": "team", "comment": comment})
	}
	snapshot := func(description string) pt.Resource {
		return declare("proxmox:Snapshot", props{"vmId": ref{Resource: "web", Output: "vmId"}, "description": description})
	}
	firewall := func(policy string, ports ...string) props {
		var rules []props
		for _, port := range ports {
			rules = append(rules, props{"action": "ACCEPT", "protocol": "tcp", "destinationPort": port})
		}
		return props{
			"nics":     props{"net0": props{"bridge": "vmbr0", "firewall": true}},
			"firewall": props{"enabled": true, "inputPolicy": policy, "rules": rules},
		}
	}
	plain, guarded := pveVM(blank), pveVM(blank, firewall("DROP", "22", "80"))
	all := program{"team": pool("one"), "web": guarded, "daily": snapshot("one")}
	return []scenario{
		{name: "Pool create", allowed: ofACreate, after: program{"team": pool("one")}, want: []string{"pool: team one"}},
		{name: "Pool edit", before: []program{{"team": pool("one")}}, after: program{"team": pool("two")}, want: []string{"pool: team two"}},
		{name: "Pool delete", before: []program{{"team": pool("one")}}},
		{
			name: "Snapshot create", allowed: ofACreate, before: []program{{"web": plain}}, after: program{"web": plain, "daily": snapshot("one")},
			want: []string{"web snapshot: daily.* one"},
		},
		{
			name: "Snapshot edit", before: []program{{"web": plain, "daily": snapshot("one")}}, after: program{"web": plain, "daily": snapshot("two")},
			want: []string{"web snapshot: daily.* two"},
		},
		{name: "Snapshot delete", allowed: []exception{rootsUnlock}, before: []program{{"web": plain, "daily": snapshot("one")}}, after: program{"web": plain}},
		{
			name: "firewall edit", before: []program{{"web": guarded}}, after: web(blank, firewall("REJECT", "443", "22")),
			want: []string{"web rule: 0 ACCEPT 443 1", "web rule: 1 ACCEPT 22 1", "web firewall: 1 REJECT"},
		},
		{name: "Pool Snapshot and firewall refresh", before: []program{all}, refresh: true},
	}
}
