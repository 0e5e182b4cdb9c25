package compat

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

var instanceID = regexp.MustCompile(`instance-id"?: *"?([\w-]+)`)

// watchProxmox looks for marks in all that the cluster has, whenever a request arrives.
func watchProxmox(t *testing.T, cluster *sim.Cluster) *marks {
	m := &marks{}
	addListing := func(what, path, key, text string) {
		rows, err := cluster.Do(http.MethodGet, path, nil)
		if !assert.NoError(t, err) {
			return
		}
		for _, row := range rows.([]any) {
			fields := row.(map[string]any)
			m.addIfOurs(fmt.Sprint(what, " ", fields[key], " ", text), fields[text])
		}
	}
	cluster.Intercept(func(sim.Request) sim.Fault {
		for _, vm := range cluster.VMs() {
			addVMMarks(m, vm)
			if len(vm.Snapshots) > 0 {
				addListing("snapshot", fmt.Sprintf("/nodes/%s/qemu/%d/snapshot", vm.Node, vm.ID), "name", "description")
			}
		}
		for _, volume := range cluster.Volumes() {
			if volume.Owner != 0 {
				continue
			}
			m.add("file %s", volume.ID)
			if id := instanceID.FindSubmatch(volume.Data); id != nil {
				m.add("file %s instance-id: %s", volume.ID, id[1])
			}
		}
		for _, backup := range cluster.Backups() {
			m.addIfOurs(fmt.Sprint("backup of VM ", backup.VMID, " notes"), backup.Notes)
		}
		inventory := cluster.Inventory()
		for _, name := range inventory.HA {
			m.addIfOurs("HA group or rule", name)
		}
		if len(inventory.Pools) > 0 {
			addListing("pool", "/pools", "poolid", "comment")
		}
		addListing("security group", "/cluster/firewall/groups", "group", "comment")
		addListing("user", "/access/users", "userid", "comment")
		return sim.Fault{}
	})
	return m
}

func addVMMarks(m *marks, vm sim.VM) {
	where := fmt.Sprint("VM ", vm.ID)
	for _, key := range []string{"name", "description", "tags"} {
		m.addIfOurs(where+" "+key, vm.Config[key])
	}
	if strings.Contains(vm.Config["description"], "pulumi-virt: disk") {
		m.add("%s name: %s", where, vm.Config["name"])
	}
}

// proxmoxEdits make every mark. The UUIDs are declared, since names are made from them.
func proxmoxEdits() []program {
	const userData = "#cloud-config\npackages: [git]\n"
	web := props{
		"vmId": 200, "node": "pve1", "description": "The shop.", "tags": []string{"shop"},
		"smbios":    props{"uuid": "11111111-2222-3333-4444-555555555555"},
		"disks":     props{"scsi0": drive("cephpool", "1G")},
		"nics":      props{"net0": props{"bridge": "vmbr0", "mac": "BC:24:11:00:00:01", "ipv4": "10.0.0.5/24"}},
		"cloudInit": props{"user": "admin", "userData": userData, "storage": "nas1"},
	}
	db := props{
		"vmId": 201, "node": "pve1", "bootOrder": []string{"scsi1"},
		"smbios": props{"uuid": "66666666-7777-8888-9999-000000000000"},
		"disks":  props{"scsi1": props{"diskId": output("data", "id"), "serial": "data"}},
	}
	data := props{"node": "pve1", "restart": "auto"}
	image := func(inputs props) pt.Resource {
		return declare("proxmox:Image", props{"storage": "nas1", "url": "https://images.test/debian.qcow2"}, inputs)
	}
	clone := props{"vmId": 202, "node": "pve1", "clone": props{"name": "debian-12"}, "ha": props{"nodes": []string{"pve1"}}}
	rules := props{"restartGroup": "back", "shutdownTimeout": "5m", "waitFor": "port", "waitPort": 22, "waitTimeout": "2m", "agent": true}
	shared := image(props{"fileName": "golden.qcow2"})
	shared.Replace = true
	return []program{
		{"data": declare("proxmox:Disk", data, drive("cephpool", "1G"))},
		{"web": declare("proxmox:Vm", web), "db": declare("proxmox:Vm", db)},
		{"web": declare("proxmox:Vm", web, props{"cores": 2})},
		{"web": declare("proxmox:Vm", web, props{"cores": 3, "restartGroup": "front"})},
		{"data": declare("proxmox:Disk", data, drive("nas1", "1G"))},
		{
			"copy": declare("proxmox:Vm", clone),
			"team": declare("proxmox:Pool", props{"comment": "The team's."}),
			"noon": declare("proxmox:Snapshot", props{"vmId": output("web", "vmId"), "description": "At noon."}),
			"seed": declare("proxmox:CloudInit", props{"storage": "nas1", "hostname": "shared", "userData": userData}),
		},
		{
			"by-url":    image(nil),
			"by-query":  image(props{"url": "https://images.test/debian.qcow2?edition=2"}),
			"named":     image(props{"fileName": "golden.qcow2"}),
			"named-iso": image(props{"url": "https://images.test/installer.iso", "fileName": "setup.iso"}),
		},
		{
			"copy":  declare("proxmox:Vm", clone, props{"powerState": "stopped"}),
			"db":    declare("proxmox:Vm", db, rules, props{"powerState": "stopped"}),
			"named": shared,
		},
		{
			"catalogued": declare("proxmox:Image", props{"storage": "nas1", "template": "debian-13-standard"}),
			"box":        declare("proxmox:Container", props{"vmId": 203, "node": "pve1", "image": output("catalogued", "volume"), "description": "The box."}),
		},
		{
			"ci":       declare("proxmox:User", props{"name": "ci@pve", "comment": "The builds."}),
			"http":     declare("proxmox:SecurityGroup", props{"comment": "The shop's."}),
			"firewall": declare("proxmox:NodeFirewall", props{"node": "pve1", "ndp": false, "rules": []any{props{"action": "ACCEPT", "macro": "SSH"}}}),
		},
	}
}

func TestEveryMarkOnProxmoxIsPinned(t *testing.T) {
	// An HA group on 8 is a rule on 9.
	for _, version := range []string{"8.4", "9.1"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				cluster := newCluster(t, version)
				stack := proxmoxStack(t, cluster)
				m := watchProxmox(t, cluster)
				applyEdits(t, stack, proxmoxEdits())
				diskID := stack.Get("data").ID
				adoptCopy(t, cluster, stack)
				restoreNote(t, cluster, stack)
				require.NoError(t, stack.Destroy().Err())
				destroyWhatIsLeft(t, cluster)
				restartWithoutTags(t, cluster)
				rebuildOne(t, cluster)
				safetyIDs := backUpOne(t, cluster)

				require.Regexp(t, `^100-[0-9a-f]{8}$`, diskID)
				checkGolden(t, "marks-proxmox.txt", m.lines(strings.TrimPrefix(diskID, "100-"), "TOKEN", safetyIDs[0], "ROUND1", safetyIDs[1], "ROUND2"))
			})
		})
	}
}

// adoptCopy restores the VM that has the Disk, and makes what it then has the Disk's data.
func adoptCopy(t *testing.T, cluster *sim.Cluster, stack *pt.Stack) {
	require.NoError(t, cluster.Restore(201))
	db := stack.Get("db").Resource
	slot := props{"diskId": output("data", "id"), "serial": "data", "onDiskCopy": "adopt"}
	adopting := declare("proxmox:Vm", db.Inputs, props{"disks": props{"scsi1": slot}})
	require.NoError(t, stack.Up(program{"data": stack.Get("data").Resource, "db": adopting}, "db").Err())
}

// restoreNote overwrites the holder's notes, and puts back the line that the error gives.
func restoreNote(t *testing.T, cluster *sim.Cluster, stack *pt.Stack) {
	holder, _ := cluster.VM(100)
	setNotes := func(text string) {
		_, err := cluster.Do(http.MethodPut, "/nodes/"+holder.Node+"/qemu/100/config", map[string]string{"description": text})
		require.NoError(t, err)
	}
	setNotes("Edited.")
	err := stack.Refresh().Errors["data"]
	require.Error(t, err)
	setNotes(regexp.MustCompile(`pulumi-virt: disk \{.*\}`).FindString(err.Error()))
}

// restartWithoutTags restarts a VM while the server refuses every tag.
func restartWithoutTags(t *testing.T, cluster *sim.Cluster) {
	token, err := cluster.AddToken(sim.Token{ID: sim.AdminUser + "!untagged", Separated: true,
		Grants: []sim.Grant{{Path: "/", Role: "Administrator", Except: []string{"Sys.Modify"}}}})
	require.NoError(t, err)
	require.NoError(t, cluster.SetTagAccess(sim.TagAccess{Allow: "none"}))
	stack := proxmoxStack(t, cluster)
	stack.Config = props{"proxmox": props{"apiToken": token}}
	plain := func(cores int) program {
		return program{"plain": declare("proxmox:Vm", props{"vmId": 301, "node": "pve1", "disks": props{"scsi0": drive("cephpool", "1G")}, "cores": cores})}
	}
	applyEdits(t, stack, []program{plain(3), plain(4)})
}

// rebuildOne rebuilds a VM as a linked clone of its template.
func rebuildOne(t *testing.T, cluster *sim.Cluster) {
	stack := proxmoxStack(t, cluster)
	stack.Config = props{"proxmox": props{"vmIdRange": props{"min": 310, "max": 319}}}
	cloned := func(linked bool) program {
		return program{"rebuilt": declare("proxmox:Vm", props{
			"vmId": 302, "node": "pve1", "powerState": "stopped", "rebuild": "auto", "clone": props{"name": "debian-12", "linked": linked},
		})}
	}
	applyEdits(t, stack, []program{cloned(false), cloned(true)})
}

// backUpOne takes a Backup of a VM, and safety backups before it loses a disk and before it is destroyed.
// It returns the ids that those two must have, which depend on the cluster's identity and the VM's generation.
func backUpOne(t *testing.T, cluster *sim.Cluster) (safetyIDs []string) {
	const uuid = "aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee"
	stack := proxmoxStack(t, cluster)
	inputs := props{
		"vmId": 303, "node": "pve1", "powerState": "stopped", "safetyBackup": props{"storage": "nas1"}, "removedDisks": "delete",
		"smbios": props{"uuid": uuid},
		"disks":  props{"scsi0": drive("cephpool", "1G"), "scsi1": drive("cephpool", "1G")},
	}
	applyEdits(t, stack, []program{
		{"safe": declare("proxmox:Vm", inputs), "nightly": declare("proxmox:Backup", props{"vmId": output("safe", "vmId"), "storage": "nas1"})},
		{"safe": declare("proxmox:Vm", inputs, props{"disks": props{"scsi0": drive("cephpool", "1G")}})},
	})
	vm, _ := cluster.VM(303)
	generation := vm.Config["vmgenid"]
	var stored struct{ Record struct{ Cluster string } }
	require.NoError(t, json.Unmarshal([]byte(stack.Output("safe", "__virt").(string)), &stored))
	require.NoError(t, stack.Destroy().Err())
	for _, round := range []string{"1", "2"} {
		safetyIDs = append(safetyIDs, lifecycle.Hash(stored.Record.Cluster, uuid, lifecycle.Hash(strings.ToUpper(generation)), round))
	}
	return safetyIDs
}

// destroyWhatIsLeft destroys a VM that was deleted by hand while its volumes could not be freed.
// The provider then makes a VM to hold the VMID.
func destroyWhatIsLeft(t *testing.T, cluster *sim.Cluster) {
	stack := proxmoxStack(t, cluster)
	inputs := props{"vmId": 300, "node": "pve1", "powerState": "stopped", "disks": props{"scsi0": drive("cephpool", "1G")}}
	require.NoError(t, stack.Up(program{"old": declare("proxmox:Vm", inputs)}).Err())
	require.NoError(t, cluster.SetFault(sim.FlakyFree, true))
	_, err := cluster.Do(http.MethodDelete, "/nodes/pve1/qemu/300", nil)
	require.NoError(t, err)
	require.NoError(t, cluster.SetFault(sim.FlakyFree, false))
	require.NoError(t, stack.Destroy().Err())
}
