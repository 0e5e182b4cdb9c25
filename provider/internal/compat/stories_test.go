package compat

import (
	"testing"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

// story is a series of ups by a release. The last one is the operation that a later release must finish.
type story struct {
	name   string
	server func(*testing.T) server
	steps  []step
	// interruptAt is the write of the operation at which the release got Ctrl-C, if it did.
	interruptAt int
	// starts is how often the operation starts a VM.
	starts int
	// want is the picture of the server once the operation is finished.
	want []string
}

// step is an up that creates or changes one resource.
type step struct {
	name     string
	resource pt.Resource
}

// programAfter returns the program of the first n steps.
func (s story) programAfter(n int) program {
	p := program{}
	for _, step := range s.steps[:n] {
		p[step.name] = step.resource
	}
	return p
}

// interrupted is the same story, in which the release stored the partial state that Ctrl-C leaves.
func (s story) interrupted(write int) story {
	s.name, s.interruptAt = s.name+"-interrupted", write
	return s
}

func stories() map[string]story {
	all := map[string]story{}
	add := func(platform string, newServer func(*testing.T) server, list []story) {
		for _, s := range list {
			s.server = newServer
			all[platform+"-"+s.name] = s
		}
	}
	add("proxmox", newProxmox, proxmoxStories())
	add("opennebula", newOpenNebula, openNebulaStories())
	return all
}

func proxmoxStories() []story {
	vm := func(inputs ...props) pt.Resource { return declare("proxmox:Vm", inputs...) }
	disk := func(storage string) pt.Resource {
		return declare("proxmox:Disk", drive(storage, "1G"), props{"node": "pve1", "restart": "auto"})
	}
	disks := func(slots props) props { return props{"disks": slots} }
	blank := props{"node": "pve1", "disks": props{"scsi0": drive("cephpool", "1G")}, "nics": props{"net0": props{"bridge": "vmbr0"}}}
	seeded := props{"cloudInit": props{"user": "admin", "password": "for-tests", "userData": "#cloud-config\npackages: [git]\n", "storage": "nas1"}}
	usesDisk := disks(props{"scsi0": drive("cephpool", "1G"), "scsi1": props{"diskId": output("data", "id"), "serial": "data"}})
	guarded := props{
		"pool": output("team", "name"), "ha": props{"nodes": []string{"pve1"}}, "tags": []string{"shop"},
		"firewall":  props{"enabled": true, "rules": []props{{"action": "ACCEPT", "protocol": "tcp", "destinationPort": "22"}}},
		"cloudInit": props{"seed": output("seed", "volume")},
	}

	create := story{
		name: "create", starts: 1,
		steps: []step{{"web", vm(props{"node": "pve1", "clone": props{"name": "debian-12"}, "cores": 4}, seeded,
			disks(props{"scsi0": drive("local-lvm", "6G"), "scsi1": drive("nas1", "1G")}))}},
		want: []string{"web is running with 4 cores", "web scsi0: local-lvm 6G data of debian-12/scsi0", "web scsi1: nas1 1G blank", "web ide0: nas1 iso"},
	}
	move := story{
		name:  "move",
		steps: []step{{"web", vm(blank)}, {"web", vm(blank, disks(props{"scsi0": drive("nas1", "2G")}))}},
		want:  []string{"web is running with 1 cores", "web scsi0: nas1 2G data of web/scsi0"},
	}
	loan := story{
		name: "loan", starts: 1,
		steps: []step{{"data", disk("cephpool")}, {"web", vm(blank, usesDisk)}, {"data", disk("nas1")}},
		want: []string{
			"disk-data is stopped with 1 cores", "disk-data holds: nas1 1G data of disk-data/scsi0",
			"web is running with 1 cores", "web scsi0: cephpool 1G data of web/scsi0", "web scsi1: nas1 1G data of disk-data/scsi0 (borrowed)",
		},
	}
	restart := story{
		name: "restart", starts: 1,
		steps: []step{{"web", vm(blank, seeded)}, {"web", vm(blank, seeded, props{"cores": 2, "restartGroup": "front"})}},
		want:  []string{"web is running with 2 cores", "web scsi0: cephpool 1G data of web/scsi0", "web ide2: nas1 iso"},
	}
	return []story{create, move, loan, restart, create.interrupted(2), move.interrupted(1), loan.interrupted(2), restart.interrupted(3), {
		name:  "create-disk",
		steps: []step{{"data", disk("cephpool")}},
		want:  []string{"disk-data is stopped with 1 cores", "disk-data holds: cephpool 1G blank"},
	}, {
		name: "everything",
		steps: []step{
			{"team", declare("proxmox:Pool", props{"comment": "The team's."})},
			{"image", declare("proxmox:Image", props{"storage": "nas1", "url": "https://images.test/debian.qcow2"})},
			{"seed", declare("proxmox:CloudInit", props{"storage": "nas1", "userData": "#cloud-config\npackages: [git]\n"})},
			{"web", vm(blank, guarded, disks(props{"scsi0": drive("cephpool", "1G"), "scsi1": drive("cephpool", "2G")}))},
			{"web", vm(blank, guarded)},
			{"noon", declare("proxmox:Snapshot", props{"vmId": output("web", "vmId"), "description": "At noon."})},
		},
		want: []string{
			"web is running with 1 cores", "web scsi0: cephpool 1G data of web/scsi0", "web unused0: cephpool 2G data of web/unused0",
			"web ide2: nas1 iso", "web has the snapshot noon", "loose: nas1 qcow2",
		},
	}}
}

func openNebulaStories() []story {
	vm := func(inputs ...props) pt.Resource {
		return declare("opennebula:Vm", append([]props{{"template": "debian-12"}}, inputs...)...)
	}
	disk := func(datastore string) pt.Resource {
		return declare("opennebula:Disk", props{"name": "data", "datastore": datastore, "size": "1G"})
	}
	borrowed := props{"diskId": output("data", "id")}
	usesDisk := props{"disks": props{"vdb": borrowed}}

	create := story{
		name: "create", starts: 1,
		steps: []step{
			{"data", disk("default")},
			{"app", vm(usesDisk, props{"vcpu": 2, "cloudInit": props{"user": "admin", "userData": "#cloud-config\npackages: [git]\n"}})},
		},
		want: []string{
			"app is RUNNING on system with 2 VCPU", "app vda: 2048M data of debian-12", "app vdb: 1024M data of data",
			"image data: default 1024M data of data",
		},
	}
	moveDisk := story{
		name:  "move-disk",
		steps: []step{{"data", disk("default")}, {"data", disk("fast")}},
		want:  []string{"image data: fast 1024M data of data"},
	}
	restart := story{
		name: "restart", starts: 1,
		steps: []step{{"app", vm()}, {"app", vm(props{"vcpu": 2, "restartGroup": "front"})}},
		want:  []string{"app is RUNNING on system with 2 VCPU", "app vda: 2048M data of app/vda"},
	}
	return []story{create, moveDisk, restart, create.interrupted(1), moveDisk.interrupted(1), restart.interrupted(2), {
		name: "move",
		steps: []step{
			{"app", vm(props{"systemDatastore": "system"})},
			{"app", vm(props{"systemDatastore": "system2", "disks": props{"vda": props{"size": "3G"}}})},
		},
		want: []string{"app is RUNNING on system2 with 1 VCPU", "app vda: 3072M data of app/vda"},
	}, {
		name: "everything", starts: 1,
		steps: []step{
			{"base", declare("opennebula:Image", props{"name": "base", "datastore": "default", "url": "https://images.test/base.qcow2"})},
			{"app", vm(props{"disks": props{"vdb": props{"image": "debian-12"}}, "nics": props{"eth1": props{"network": "private"}}})},
			{"app", vm(props{"nics": props{"eth1": props{"network": "private"}}})},
		},
		want: []string{
			"app is RUNNING on system with 1 VCPU", "app vda: 2048M data of app/vda",
			"image base: default 2048M data of base", "image kept-vdb: default 2048M data of app/vdb",
		},
	}}
}
