package compat

import pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"

func vmStories() []story {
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
			"web ide2: nas1 iso", "web has the snapshot noon", "loose: nas1 qcow2", "ha pulumi-vm-100",
		},
	}}
}

func containerStories() []story {
	template := step{"system", declare("proxmox:Image", props{"storage": "nas1", "template": "debian-13-standard"})}
	box := func(data props) step {
		return step{"box", declare("proxmox:Container", props{
			"node": "pve1", "image": output("system", "volume"), "nics": props{"net0": props{"bridge": "vmbr0"}},
			"disks": props{"rootfs": drive("cephpool", "2G"), "mp0": data},
		})}
	}
	mount := func(storage string) props { return props{"storage": storage, "size": "1G", "path": "/srv"} }

	create := story{
		name: "container-create", starts: 1,
		steps: []step{template, box(mount("cephpool"))},
		want:  []string{"box is running with 1 cores", "box rootfs: cephpool 2G blank", "box mp0: cephpool 1G blank", "loose: nas1 tzst"},
	}
	move := story{
		name: "container-move", starts: 1,
		steps: []step{template, box(mount("cephpool")), box(mount("local-lvm"))},
		want: []string{
			"box is running with 1 cores", "box rootfs: cephpool 2G data of box/rootfs", "box mp0: local-lvm 1G data of box/mp0", "loose: nas1 tzst",
		},
	}
	return []story{create, move, create.interrupted(1), move.interrupted(2)}
}

func rebuildAndBackupStories() []story {
	image := func(name string) step {
		return step{name, declare("proxmox:Image", props{"storage": "nas1", "url": "https://images.test/" + name + ".qcow2"})}
	}
	web := func(image string) step {
		return step{"web", declare("proxmox:Vm", props{
			"node": "pve1", "rebuild": "auto",
			"disks": props{"scsi0": props{"storage": "cephpool", "size": "4G", "image": output(image, "volume")}, "scsi1": drive("cephpool", "1G")},
		})}
	}
	job := func(schedule string) step {
		return step{"nightly", declare("proxmox:BackupJob", props{"schedule": schedule, "storage": "nas1", "vmIds": []any{output("web", "vmId")}})}
	}

	rebuild := story{
		name: "rebuild", starts: 1, rebuilds: true,
		steps: []step{image("old"), image("new"), web("old"), web("new")},
		want: []string{
			"web is running with 1 cores", "web scsi0: cephpool 4G blank", "web scsi1: cephpool 1G data of web/scsi1",
			"loose: nas1 qcow2", "loose: nas1 qcow2",
		},
	}
	backup := story{
		name: "backup",
		steps: []step{
			image("old"), web("old"),
			{"before", declare("proxmox:Backup", props{"vmId": output("web", "vmId"), "storage": "nas1"})},
			job("02:00"), job("03:00"),
		},
		want: []string{
			"web is running with 1 cores", "web scsi0: cephpool 4G data of web/scsi0", "web scsi1: cephpool 1G data of web/scsi1",
			"loose: nas1 qcow2", "a backup of web", "a backup job at 03:00",
		},
	}
	return []story{rebuild, backup, rebuild.interrupted(2)}
}

func configurationStory() story {
	object := func(name, token string, inputs props) step { return step{name, declare("proxmox:"+token, inputs)} }
	onFirstNode := func(device props) props { return props{"devices": props{"pve1": device}} }
	ssh := []props{{"action": "ACCEPT", "macro": "SSH"}}
	member := props{"node": "pve1", "powerState": "stopped", "ha": props{}}
	network := func(subnet string) step {
		return object("apps", "SdnVnet", props{"zone": output("lab", "name"), "subnets": props{subnet: props{}}})
	}
	return story{
		name: "configuration",
		steps: []step{
			object("ops", "Group", props{"comment": "Operators."}),
			object("ci", "User", props{"name": "ci@pve", "password": "only for tests", "groups": []any{output("ops", "name")}}),
			object("reader", "Role", props{"privileges": []string{"VM.Audit"}}),
			object("deploy", "ApiToken", props{"user": output("ci", "name")}),
			object("grant", "Acl", props{"path": "/vms", "token": output("deploy", "tokenId"), "role": output("reader", "name")}),
			object("office", "FirewallAlias", props{"address": "10.1.0.0/16"}),
			object("admins", "IpSet", props{"entries": []props{{"address": output("office", "name")}}}),
			object("login", "SecurityGroup", props{"rules": ssh}),
			object("firewall", "ClusterFirewall", props{"enabled": true, "rules": ssh}),
			object("first-node", "NodeFirewall", props{"node": "pve1", "ndp": false, "rules": ssh}),
			object("archive", "Storage", props{"pbs": props{"server": "pbs", "datastore": "main", "username": "a@pbs", "password": "only for tests"}}),
			object("gpu", "PciMapping", onFirstNode(props{"id": "10de:2204"})),
			object("stick", "UsbMapping", onFirstNode(props{"port": "1-2"})),
			object("media", "DirectoryMapping", onFirstNode(props{"path": "/srv/media"})),
			object("left", "Vm", member),
			object("right", "Vm", member),
			object("together", "HaRule", props{"vmIds": []any{output("left", "vmId"), output("right", "vmId")}, "affinity": "together"}),
			object("lab", "SdnZone", props{"simple": props{}}),
			network("10.0.0.0/24"),
			network("10.2.0.0/24"),
		},
		want: []string{
			"group ops", "user ci@pve", "role reader", "token ci@pve!deploy", "acl /vms|ci@pve!deploy|reader",
			"alias office", "ipset admins", "security group login", "firewall cluster", "firewall pve1",
			"storage archive", "mapping pci/gpu", "mapping usb/stick", "mapping dir/media",
			"left is stopped with 1 cores", "right is stopped with 1 cores", "ha together",
			"staged zone lab", "staged vnet apps", "staged subnet lab-10.2.0.0-24",
			"running zone lab", "running vnet apps", "running subnet lab-10.2.0.0-24",
		},
	}
}
