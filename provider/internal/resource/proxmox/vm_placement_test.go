package proxmox_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestAChangedNodeMigratesLiveWithLocalDisksAndSeed(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		require.NoError(t, w.cluster.AddVolume(sim.VolumeSpec{ID: "local:iso/tools.iso", Node: "pve1"}))
		require.NoError(t, w.cluster.AddVolume(sim.VolumeSpec{ID: "local:iso/tools.iso", Node: "pve2"}))
		w.keep()
		local := props{"storage": "local-lvm"}
		on := func(node string, slots props) program {
			return one(debian, disks(slots), props{"node": node, "cdroms": props{"ide3": props{"iso": "local:iso/tools.iso"}},
				"cloudInit": props{"storage": "local", "userData": "#cloud-config\npackages: [git]\n"}})
		}
		w.up(on("pve1", props{"scsi0": local, "scsi1": data(local), "scsi2": data(local)}))
		tokens := w.tokens("vm")
		w.up(on("pve1", props{"scsi0": local, "scsi2": data(local)}))

		w.fails(w.Up(on("pve3", props{"scsi0": local, "scsi2": data(local)})), "local:iso/tools.iso is not on node pve3")
		result := w.up(on("pve2", props{"scsi0": local, "scsi2": data(local)}))
		assert.Equal(t, []string{"node"}, result.Paths("vm"))
		assert.Contains(t, result.Said(), "migrate from pve1 to pve2 (live, with its local disks)")
		got := w.vm("vm")
		assert.Equal(t, 1, got.Boots)
		assert.Empty(t, got.Pending)
		assert.Contains(t, got.Config["ide3"], "tools.iso")
		assert.Contains(t, got.Volumes["ide0"].ID, "virt-seed-100-")
		for _, volume := range w.cluster.Volumes() {
			assert.True(t, volume.Node != "pve1" || volume.ID == "local:iso/tools.iso", "%s stayed behind", volume.ID)
		}

		p := on("pve2", props{"scsi0": local, "scsi1": data(local), "scsi2": data(local)})
		w.up(p)
		assert.Equal(t, tokens, w.tokens("vm"), "the kept volume came along")
		w.end(p)
	})
}

func TestAVMWithAGPUMigratesOfflineIfItMayRestart(t *testing.T) {
	spec := sim.DefaultSpec()
	spec.Mappings = []sim.MappingSpec{{Type: "pci", Name: "gpu"}}
	simulate(t, sim.Options{Spec: spec}, func(w *world) {
		gpu := props{"pciDevices": props{"hostpci0": props{"mapping": "gpu"}}}
		w.up(one(debian, gpu))
		w.refused(one(debian, gpu, props{"node": "pve2", "restart": "never"}), "cannot migrate live, because of hostpci0")
		p := one(debian, gpu, props{"node": "pve2", "cores": 4})
		assert.Contains(t, w.up(p).Said(), "restart, for: node (hostpci0 cannot migrate live)")
		got := w.vm("vm")
		assert.Equal(t, []any{"pve2", "running", 2, "4"}, []any{got.Node, got.Status, got.Boots, got.Config["cores"]})
		w.end(p)
	})
}

// unevenCluster has three nodes that differ in their bridges, storages and memory.
func unevenCluster() sim.Options {
	return sim.Options{Spec: &sim.Spec{
		Nodes: []sim.NodeSpec{{Name: "a", Bridges: []string{"vmbr0"}}, {Name: "b", Memory: 8 * sim.GiB}, {Name: "c"}},
		Storages: []sim.StorageSpec{
			{Name: "local", Type: "lvmthin"}, {Name: "fast", Type: "zfspool", Nodes: []string{"a", "b"}}, {Name: "slow", Type: "dir", Nodes: []string{"c"}},
		},
	}}
}

func TestANodeIsChosenWhereEverythingExistsAndThereIsRoom(t *testing.T) {
	simulate(t, unevenCluster(), func(w *world) {
		needs := func(storage, bridge, memory string) pt.Resource {
			return vm(disks(props{"scsi0": data(props{"storage": storage})}), props{"memory": memory, "nics": props{"net0": props{"bridge": bridge}}})
		}
		p := program{"b": needs("fast", "V10", "1G"), "c": needs("local", "V10", "64G"), "a": needs("fast", "vmbr0", "64G")}
		w.up(p)
		for name := range p {
			assert.Equal(t, name, w.vm(name).Node)
		}
		p["nowhere"] = vm(needs("slow", "V10", "1G").Inputs, props{"nodes": []string{"a", "b"}})
		w.refused(p, `has no storage "slow"`)
		delete(p, "nowhere")
		w.end(p)
	})
}

func TestAMigrationTakesDisksToAStorageThatOnlyTheTargetHas(t *testing.T) {
	simulate(t, unevenCluster(), func(w *world) {
		at := func(node, storage string) program {
			return one(props{"node": node}, disks(props{"scsi0": data(props{"storage": storage})}))
		}
		w.up(at("a", "fast"))
		tokens := w.tokens("vm")
		w.refused(at("c", "fast"), "which node c does not have", "Valid choices: local, slow")
		w.up(at("c", "slow"))
		assert.Equal(t, tokens, w.tokens("vm"))
		assert.Equal(t, 1, w.vm("vm").Boots)
		w.end(at("c", "slow"))
	})
}

func TestOneRunsVMsAreSpreadAndLaterMovesAreNoDiff(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := fleet(6, props{"clone": props{"vmId": 9000}})
		p["listed"] = vm(props{"clone": props{"vmId": 9000}, "nodes": []string{"pve2", "pve3"}, "vmId": 200})
		p["pinned"] = vm(debian, props{"vmId": 201})
		w.up(p)
		perNode := map[string]int{}
		for name := range p {
			perNode[w.vm(name).Node]++
		}
		assert.GreaterOrEqual(t, min(perNode["pve1"], perNode["pve2"], perNode["pve3"]), 2)

		other := map[string]string{"pve1": "pve2", "pve2": "pve3", "pve3": "pve2"}
		for _, id := range []int{w.id("vm00"), 200} {
			require.NoError(t, w.cluster.FailOver(id, other[w.guest(id).Node]))
		}
		w.RequireSettled(p)
		assert.Equal(t, w.guest(200).Node, w.Output("listed", "currentNode"))

		require.NoError(t, w.cluster.FailOver(200, "pve1"))
		require.NoError(t, w.cluster.FailOver(201, "pve2"))
		require.NoError(t, w.Refresh().Err())
		assert.Equal(t, map[string]string{"listed": "update", "pinned": "update"}, w.up(p).Ops)
		assert.NotEqual(t, "pve1", w.guest(200).Node)
		assert.Equal(t, "pve1", w.guest(201).Node)
		w.end(p)
	})
}

func TestANodeThatIsDownHoldsUpNoOtherVM(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		require.NoError(t, w.cluster.SetNodeDown("pve3", true))
		p := fleet(4, props{"clone": props{"vmId": 9000}})
		w.up(p)
		time.Sleep(time.Minute)
		w.refused(program{"vm00": vm(debian, props{"node": "pve3"})}, "node pve3 is offline")
		w.end(p)
	})
}

func TestOfNamesakeTemplatesTheOneOnTheTargetNodeIsCloned(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		for id, node := range map[int]string{9001: "pve1", 9002: "pve2"} {
			require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: id, Node: node, Template: true, Config: pairs("name", "vm-template", "scsi0", "local-lvm:4")}))
		}
		w.keep()
		named := props{"clone": props{"name": "vm-template"}}
		w.refused(one(named, props{"node": "pve3"}), "9001 on pve1, 9002 on pve2", "clone.vmId")
		p := program{
			"vm":  vm(named, props{"node": "pve2"}, disks(props{"scsi0": props{"storage": "local-lvm", "size": "250G"}})),
			"far": vm(props{"clone": props{"vmId": 9001}, "node": "pve3"}),
		}
		w.up(p)
		assert.Equal(t, w.guest(9002).Volumes["scsi0"].Token, w.tokens("vm")["scsi0"])
		assert.Equal(t, w.guest(9001).Volumes["scsi0"].Token, w.tokens("far")["scsi0"])
		assert.Equal(t, "pve3", w.vm("far").Node)
		w.end(p)
	})
}

func TestHAUsesGroupsOn8AndRulesOn9(t *testing.T) {
	for _, version := range []string{"8.2", "8.4", "9.0", "9.1"} {
		t.Run(version, func(t *testing.T) {
			simulate(t, sim.Options{Version: version}, func(w *world) {
				ha := func(inputs any) program { return one(debian, props{"node": nil, "ha": inputs}) }
				w.up(ha(props{"nodes": []string{"pve2"}, "maxRestart": 3}))
				assert.Equal(t, []string{"vm:100", "pulumi-vm-100"}, w.cluster.Inventory().HA)
				assert.Equal(t, "pve2", w.vm("vm").Node)
				assert.Equal(t, "started", w.vm("vm").HAState)
				w.up(ha(props{"nodes": []string{"pve3", "pve2:2"}, "strict": true, "maxRelocate": 0}))
				assert.Equal(t, props{"state": "started", "maxRestart": 1, "maxRelocate": 0, "strict": true, "nodes": []any{"pve3", "pve2:2"}}, w.Output("vm", "ha"))
				w.up(ha(props{}))
				assert.Equal(t, []string{"vm:100"}, w.cluster.Inventory().HA)
				w.up(ha(props{"state": "stopped"}))
				assert.Equal(t, "stopped", w.vm("vm").Status)
				w.up(ha(props{"state": "started", "nodes": []string{"pve2"}}))
				w.up(ha(nil))
				assert.Empty(t, w.cluster.Inventory().HA)
				assert.Equal(t, "running", w.vm("vm").Status)
				w.up(ha(props{"nodes": []string{"pve2"}}))
				if version[0] == '9' {
					w.refused(ha(props{"group": "old"}), "rules in place of groups")
				}
				w.end(ha(props{"nodes": []string{"pve2"}}))
			})
		})
	}
}

func TestPowerAndMigrationWorkUnderHAEvenFromTheErrorState(t *testing.T) {
	for _, how := range []string{"declared", "by hand", "in error"} {
		for name, c := range map[string]struct {
			change       props
			node, status string
			boots        int
		}{
			"migrate": {props{"node": "pve2"}, "pve2", "running", 1},
			"restart": {props{"cores": 4}, "pve1", "running", 2},
			"stop":    {props{"powerState": "stopped"}, "pve1", "stopped", 1},
		} {
			t.Run(how+" "+name, func(t *testing.T) {
				simulate(t, sim.Options{Faults: []string{sim.SlowRestart}}, func(w *world) {
					base := vm(debian, props{"powerState": "running"}).Inputs
					if how == "declared" {
						base["ha"] = props{}
					}
					w.up(one(base))
					if how != "declared" {
						w.byHand(http.MethodPost, "/cluster/ha/resources", "sid", "vm:100", "max_restart", "5")
						time.Sleep(time.Minute)
					}
					if how == "in error" {
						require.NoError(t, w.cluster.SetHAError(100))
					}
					p := one(base, c.change)
					assert.NotContains(t, routes(w.writes(func() { w.MustUp(p) })), "POST start", "no start ever follows a reboot")
					for range 2 {
						got := w.vm("vm")
						assert.Equal(t, []any{c.node, c.status, c.boots, ""}, []any{got.Node, got.Status, got.Boots, got.Config["lock"]})
						time.Sleep(2 * time.Minute)
					}
					assert.Equal(t, map[string]string{"running": "started", "stopped": "stopped"}[c.status], w.vm("vm").HAState)
					w.end(p)
				})
			})
		}
	}
}

func TestAStoppedVMInTheHAErrorStateIsStarted(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(debian, props{"ha": props{}, "powerState": "running"})
		w.up(p)
		require.NoError(t, w.cluster.SetHAError(100))
		require.NoError(t, w.cluster.PowerOff(100))
		require.NoError(t, w.Refresh().Err())
		w.up(p)
		assert.Equal(t, "running", w.vm("vm").Status)
		w.end(p)
	})
}

func TestAnHAVMIsDestroyedWithoutHAPrivileges(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian))
		w.byHand(http.MethodPost, "/cluster/ha/resources", "sid", "vm:100")
		time.Sleep(time.Minute)
		w.setEnv("PROXMOX_VE_API_TOKEN", w.token(sim.Grant{Path: "/", Role: "Administrator", Except: []string{"Sys.Console", "Sys.Audit"}}))
		w.end(one(debian))
	})
}

func TestAnIgnoredHASettingIsLeftAloneAndTheOthersAreNot(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		ignoring := func(restarts int) program {
			declared := vm(debian, props{"ha": props{"state": "started", "maxRestart": restarts}})
			declared.IgnoreChanges = []string{"ha.state"}
			return program{"vm": declared}
		}
		w.up(ignoring(2))
		w.byHand(http.MethodPut, "/cluster/ha/resources/vm:100", "state", "stopped")
		time.Sleep(2 * time.Minute)
		w.up(ignoring(3))
		assert.Equal(t, 3, w.Output("vm", "ha.maxRestart"))
		assert.Equal(t, "stopped", w.vm("vm").Status)
		w.end(ignoring(3))
	})
}

func TestAStoragesNameDoesNotMakeALinkedClone(t *testing.T) {
	spec := sim.DefaultSpec()
	spec.Storages = append(spec.Storages, sim.StorageSpec{Name: "database-ssd", Type: "zfspool"})
	simulate(t, sim.Options{Spec: spec}, func(w *world) {
		local := disks(props{"scsi0": data(props{"storage": "database-ssd"})})
		w.up(one(blank, local))
		p := one(blank, local, props{"node": "pve2"})
		w.up(p)
		assert.Equal(t, "pve2", w.vm("vm").Node)
		w.end(p)
	})
}

func TestAVMGoesOnlyToANodeThatHasItsMappedDevices(t *testing.T) {
	spec := sim.DefaultSpec()
	spec.Mappings = []sim.MappingSpec{{Type: "pci", Name: "gpu", Nodes: []string{"pve3"}}, {Type: "usb", Name: "key", Nodes: []string{"pve1"}}}
	simulate(t, sim.Options{Spec: spec}, func(w *world) {
		gpu := props{"node": nil, "pciDevices": props{"hostpci0": props{"mapping": "gpu"}}}
		w.up(one(blank, gpu))
		assert.Equal(t, "pve3", w.vm("vm").Node)
		w.refused(one(blank, gpu, props{"node": "pve2"}), `pciDevices.hostpci0.mapping: node pve2 has no pci mapping "gpu"`)
		w.refused(one(blank, gpu, props{"usbDevices": props{"usb0": props{"mapping": "key"}}}), `node pve3 has no usb mapping "key"`)
		w.refused(one(blank, gpu, props{"pciDevices": props{"hostpci0": props{"mapping": "gpv"}}}), `Did you mean "gpu"?`)
		w.end(one(blank, gpu))
	})
}

func TestAFailedLiveMigrationIsReportedWithItsCauseAndNotRepeated(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian))
		p := one(debian, props{"node": "pve2"})
		w.once("POST migrate", sim.Fault{FailTask: "the target's QEMU has exited"})
		sent := routes(w.writes(func() { w.fails(w.Up(p), "online migrate failure - the target's QEMU has exited") }))
		assert.Equal(t, []string{"POST migrate"}, sent)
		assert.Equal(t, []any{"pve1", "running"}, []any{w.vm("vm").Node, w.vm("vm").Status})
		w.up(p)
		w.end(p)
	})
}

func TestAnHAMigrationThatKeepsFailingIsGivenUp(t *testing.T) {
	spec := sim.DefaultSpec()
	spec.Nodes[0].Bridges = []string{"vmbr0", "only1"}
	simulate(t, sim.Options{Spec: spec}, func(w *world) {
		on := func(node string) program {
			return one(debian, props{"node": node, "ha": props{"nodes": []string{node}}})
		}
		w.up(on("pve1"))
		// The manager's migration trips over a bridge that the target lacks, and its rule makes it try again and again.
		w.once("POST migrate", sim.Fault{}, func() { go w.setByHand(100, "net5", "virtio,bridge=only1") })
		assert.Less(t, timed(func() { w.fails(w.Up(on("pve2")), "the HA manager did not move") }), 5*time.Minute)
		w.destroy()
	})
}

func TestAVMIsNotTakenDownForAMigrationThatItsSnapshotsRuleOut(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		local := disks(props{"scsi0": data(props{"storage": "local-lvm"})})
		w.up(one(blank, local))
		w.byHand(http.MethodPost, w.path(w.id("vm"), "/snapshot"), "snapname", "base")
		w.refused(one(blank, local, props{"node": "pve2"}), `node: snapshot "base" uses local-lvm:`, "Delete that snapshot first")
	})
}
