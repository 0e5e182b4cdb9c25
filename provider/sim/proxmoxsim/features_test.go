package proxmoxsim_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestHAOnlyFilesRequestsAndActsLater(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(t *testing.T, w world) {
		w.running(params{"scsi0": "cephpool:1"})
		w.must("POST", "/cluster/ha/resources", params{"sid": "vm:100"})
		w.must("POST", vm100+"/migrate", params{"target": "pve2", "online": "1"})
		time.Sleep(time.Minute)
		assert.Equal(t, "pve1", w.vm(100).Node, "a request is dropped while the manager takes the VM on")

		w.must("POST", vm100+"/migrate", params{"target": "pve2", "online": "1"})
		assert.Equal(t, "pve1", w.vm(100).Node)
		time.Sleep(time.Minute)
		assert.Equal(t, "pve2", w.vm(100).Node)

		require.NoError(t, w.PowerOff(100))
		time.Sleep(time.Minute)
		assert.Equal(t, "running", w.vm(100).Status)

		w.must("POST", "/nodes/pve2/qemu/100/status/stop", nil)
		assert.Equal(t, "running", w.vm(100).Status)
		time.Sleep(time.Minute)
		assert.Equal(t, "stopped", w.vm(100).Status)

		require.NoError(t, w.SetHAError(100))
		w.fails("command 'ha-manager crm-command stop vm:100 0' failed: exit code 255", "POST", "/nodes/pve2/qemu/100/status/stop", nil)
		w.fails("purge parameter not set", "DELETE", "/nodes/pve2/qemu/100", nil)
		w.must("DELETE", "/nodes/pve2/qemu/100", params{"purge": "1"})
		assert.Empty(t, w.Inventory().HA)
	})
}

func TestHARecoversFromADeadNodeAndReturnsToThePreferredOne(t *testing.T) {
	for _, version := range []string{"8.4", "9.1"} {
		simulate(t, proxmoxsim.Options{Version: version}, func(t *testing.T, w world) {
			w.running(params{"scsi0": "cephpool:1"})
			group := params{"group": "web", "nodes": "pve1:2,pve3:1"}
			rule := params{"rule": "web", "type": "node-affinity", "nodes": "pve1:2,pve3:1", "resources": "vm:100"}
			if version == "8.4" {
				w.fails("not implemented", "POST", "/cluster/ha/rules", rule)
				w.must("POST", "/cluster/ha/groups", group)
				w.must("POST", "/cluster/ha/resources", params{"sid": "vm:100", "group": "web"})
			} else {
				w.fails("migrated to rules", "POST", "/cluster/ha/groups", group)
				w.must("POST", "/cluster/ha/resources", params{"sid": "vm:100"})
				w.must("POST", "/cluster/ha/rules", rule)
			}
			require.NoError(t, w.SetNodeDown("pve1", true))
			assert.Equal(t, "595 No route to host", w.status("GET "+vm100+"/config", ""))
			time.Sleep(3 * time.Minute)
			assert.Equal(t, "pve3", w.vm(100).Node)
			assert.Equal(t, "running", w.vm(100).Status)
			require.NoError(t, w.SetNodeDown("pve1", false))
			time.Sleep(time.Minute)
			assert.Equal(t, "pve1", w.vm(100).Node)
		})
	}
}

func TestMigrationGivesItsReasonOnlyInTheLog(t *testing.T) {
	spec := proxmoxsim.DefaultSpec()
	spec.Mappings = []proxmoxsim.MappingSpec{{Type: "pci", Name: "gpu"}}
	spec.Volumes = []proxmoxsim.VolumeSpec{{ID: "local:iso/a.iso"}, {ID: "local-lvm:vm-900-disk-0"}}
	for cause, config := range map[string]params{
		"local cdrom image":                  {"ide2": "local:iso/a.iso,media=cdrom"},
		"owned by other VM":                  {"scsi1": "local-lvm:vm-900-disk-0"},
		"without with-local-disks option":    {"scsi0": "local-lvm:1"},
		"following mapped devices: hostpci0": {"hostpci0": "mapping=gpu"},
	} {
		simulate(t, proxmoxsim.Options{Spec: spec}, func(t *testing.T, w world) {
			w.running(config)
			args := params{"target": "pve2", "online": "1"}
			if !strings.Contains(cause, "with-local-disks") {
				args["with-local-disks"] = "1"
			}
			w.fails("migration aborted", "POST", vm100+"/migrate", args)
			assert.Contains(t, strings.Join(w.Tasks()[0].Log, "\n"), cause)
			assert.NotContains(t, w.vm(100).Config, "lock")
		})
	}
}

func TestPrivilegesDependOnTheTokenAndTheRelease(t *testing.T) {
	for version, privilege := range (params{"8.4": "VM.Monitor", "9.0": "VM.GuestAgent.Audit"}) {
		simulate(t, proxmoxsim.Options{Version: version}, func(t *testing.T, w world) {
			w.running(params{"agent": "1"})
			token := proxmoxsim.Token{ID: proxmoxsim.AdminUser + "!ci", Separated: true}
			_, err := w.AddToken(token)
			require.NoError(t, err)
			visible, err := w.DoAs(token.ID, "GET", "/cluster/resources", params{"type": "vm"})
			require.NoError(t, err)
			assert.Empty(t, visible)
			_, err = w.DoAs(token.ID, "POST", vm100+"/agent/ping", nil)
			require.ErrorContains(t, err, "Permission check failed (/vms/100, "+privilege)

			token.Grants = []proxmoxsim.Grant{{Path: "/vms", Privileges: []string{privilege}}}
			_, err = w.AddToken(token)
			require.NoError(t, err)
			_, err = w.DoAs(token.ID, "POST", vm100+"/agent/ping", nil)
			require.NoError(t, err)

			w.fails("only root can set 'args' config", "PUT", vm100+"/config", params{"args": "-x"})
			_, err = w.DoAs("root@pam", "PUT", vm100+"/config", params{"args": "-x"})
			require.NoError(t, err)
		})
	}
}

func TestAGuestGetsItsAddressesAndFinishesCloudInitInTime(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(t *testing.T, w world) {
		require.NoError(t, w.SetGuest(9000, proxmoxsim.Guest{
			Boot: 10 * time.Second, DHCP6: time.Second, DHCP4: 20 * time.Second, CloudInit: 30 * time.Second, CloudInitError: "no network",
			Interfaces: []proxmoxsim.Interface{{Name: "docker0", MAC: "02:42:00:00:00:01", Addresses: []string{"172.17.0.1/16"}}},
		}))
		w.must("POST", "/nodes/pve1/qemu/9000/clone", params{"newid": "100"})
		w.must("PUT", vm100+"/config", params{"ipconfig0": "ip=dhcp"})
		w.must("POST", vm100+"/status/start", nil)
		w.fails("QEMU guest agent is not running", "GET", vm100+"/agent/network-get-interfaces", nil)
		time.Sleep(10 * time.Second)
		addresses := func() string { return fmt.Sprint(w.must("GET", vm100+"/agent/network-get-interfaces", nil)) }
		assert.Regexp(t, "172.17.0.1.*2001:db8::", addresses())
		assert.NotContains(t, addresses(), "198.18.")
		pid := params{"pid": fmt.Sprint(field(w.must("POST", vm100+"/agent/exec", params{"command": "cloud-init status --wait"}), "pid"))}
		assert.EqualValues(t, 0, field(w.must("GET", vm100+"/agent/exec-status", pid), "exited"))

		time.Sleep(time.Minute)
		assert.Contains(t, addresses(), "198.18.")
		assert.EqualValues(t, 1, field(w.must("GET", vm100+"/agent/exec-status", pid), "exitcode"))
		assert.Contains(t, field(w.must("GET", vm100+"/agent/file-read", params{"file": "/run/cloud-init/result.json"}), "content"), "no network")
	})
}

func TestTheDriveLeavesANICWithoutAnAddressDown(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(t *testing.T, w world) {
		w.must("POST", "/nodes/pve1/qemu/9000/clone", params{"newid": "100"})
		w.must("POST", vm100+"/status/start", nil)
		time.Sleep(time.Minute)
		assert.NotRegexp(t, "198.18.|fe80:", fmt.Sprint(w.must("GET", vm100+"/agent/network-get-interfaces", nil)))
	})
}

func TestRollbackBringsBackTheDataAndTheConfiguration(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(t *testing.T, w world) {
		w.running(params{"scsi0": "cephpool:1", "name": "old"})
		require.NoError(t, w.Write(100, "scsi0", "first"))
		w.must("POST", vm100+"/snapshot", params{"snapname": "s1", "vmstate": "1"})
		require.NoError(t, w.Write(100, "scsi0", "second"))
		w.must("POST", vm100+"/config", params{"name": "new", "scsi1": "nas1:1"})
		w.fails("snapshot feature is not available", "POST", vm100+"/snapshot", params{"snapname": "s2"})

		w.must("POST", vm100+"/snapshot/s1/rollback", nil)
		vm := w.vm(100)
		assert.Equal(t, []string{"first", "old", "running"}, []string{vm.Volumes["scsi0"].Token, vm.Config["name"], vm.Status})
		assert.Equal(t, "nas1:100/vm-100-disk-0.raw", vm.Config["unused0"])
		w.must("DELETE", vm100+"/snapshot/s1", nil)
		assert.NotContains(t, w.Inventory().Volumes, "cephpool:vm-100-state-s1")
	})
}

func TestFirewallRulesGoInFirstAndMoveBeforeTheirTarget(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(t *testing.T, w world) {
		w.running(nil)
		for _, name := range []string{"a", "b", "c"} {
			w.must("POST", vm100+"/firewall/rules", params{"type": "in", "action": "ACCEPT", "comment": name, "pos": "9"})
		}
		w.must("PUT", vm100+"/firewall/rules/0", params{"moveto": "2"})
		w.fails("detected modified configuration", "DELETE", vm100+"/firewall/rules/0", params{"digest": "stale"})
		assert.Equal(t, []string{`pos=0 comment="b" `, `pos=1 comment="c" `, `pos=2 comment="a" `},
			rows(w.must("GET", vm100+"/firewall/rules", nil), nil, "pos", "comment"))
	})
}

func TestImportsNeedARecentRelease(t *testing.T) {
	request := params{"url": "https://example.com/a.qcow2", "content": "import", "filename": "a.qcow2"}
	for version, complaint := range (params{"8.2": "enumeration 'iso, vztmpl'", "8.3": "wrong extension"}) {
		simulate(t, proxmoxsim.Options{Version: version}, func(_ *testing.T, w world) {
			w.fails(complaint, "POST", "/nodes/pve1/storage/local/download-url", request)
		})
	}
}

func TestTheDocumentedClusterFileWorksAsPeopleSaveIt(t *testing.T) {
	page, err := os.ReadFile("../../../docs/simulator.md")
	require.NoError(t, err)
	_, rest, _ := strings.Cut(string(page), "```yaml\n")
	file, _, _ := strings.Cut(rest, "```")
	spec, err := proxmoxsim.ParseSpec([]byte(file))
	require.NoError(t, err)
	fromWindows, err := proxmoxsim.ParseSpec([]byte("\ufeff" + strings.ReplaceAll(file, "\n", "\r\n")))
	require.NoError(t, err)
	assert.Equal(t, spec, fromWindows)
	simulate(t, proxmoxsim.Options{Spec: spec}, func(t *testing.T, w world) {
		assert.Equal(t, []string{"lxc/100 on alpha", "qemu/101 on alpha", "qemu/8000 on alpha"}, w.Inventory().Guests)
		assert.Equal(t, 10*proxmoxsim.GiB, w.vm(8000).Volumes["scsi0"].Size)
		w.fails("CT 100 already exists on node 'alpha'", "POST", "/nodes/beta/qemu", params{"vmid": "100"})
	})
}

func TestAClusterWithGuestsOfItsOwnHasNoStockFiles(t *testing.T) {
	cluster, err := proxmoxsim.New(proxmoxsim.Options{Spec: &proxmoxsim.Spec{VMs: []proxmoxsim.VMSpec{{ID: 100}}}})
	require.NoError(t, err)
	defer cluster.Close()
	assert.Empty(t, cluster.Volumes())
}

func TestMistakesInAClusterFileNameTheirLine(t *testing.T) {
	for file, complaint := range (params{
		"name: a\nnodez: []":                                          `line 2: unknown key "nodez"`,
		"nodes:\n- {name: a, memory: 64}":                             `line 2: "64" is not a size`,
		"nodes:\n- {name: a}\n- {name: a}":                            `line 3: nodes: node "a" is listed twice`,
		"nodes: []":                                                   "line 1: nodes: a cluster needs at least one node",
		"storages:\n- {name: s1, type: ext4}":                         `line 2: storages: unknown storage type "ext4": use one of btrfs`,
		"vms:\n- {id: 100}\n- {id: 101, config: {scsi0: \"tank:8\"}}": "line 3: vms: storage 'tank' does not exist",
		"users:\n- {id: a@pve, grants: [{path: /, role: Boss}]}":      `line 2: users: unknown role "Boss"`,
		"timings: {start: -1s}":                                       "line 1: timings: start must not be negative",
	}) {
		_, err := proxmoxsim.ParseSpec([]byte(file))
		assert.ErrorContains(t, err, complaint)
	}
}

func TestAFileStoragesListingFailsWhileAnImageIsFreed(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(t *testing.T, w world) {
		const content = "/nodes/pve1/storage/nas1/content"
		require.NoError(t, w.AddVolume(proxmoxsim.VolumeSpec{ID: "nas1:100/vm-100-disk-0.raw"}))
		w.must("DELETE", content+"/100/vm-100-disk-0.raw", nil)
		w.must("GET", content, params{"vmid": "101"})
		w.fails("No such file or directory", "GET", content, nil)
		time.Sleep(time.Second)
		assert.Empty(t, w.must("GET", content, params{"content": "images"}))
	})
}
