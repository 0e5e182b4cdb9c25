package proxmox_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// withStorages is the default cluster with more storages.
func withStorages(more ...sim.StorageSpec) sim.Options {
	spec := sim.DefaultSpec()
	spec.Storages = append(spec.Storages, more...)
	return sim.Options{Spec: spec}
}

// onStorage is a VM on pve1 with one disk.
func onStorage(storage, size string) props {
	return props{"node": "pve1", "disks": props{"scsi0": props{"storage": storage, "size": size}}}
}

var (
	zfsTank = sim.StorageSpec{Name: "tank", Type: "zfspool"}
	toPVE2  = props{"node": "pve2"}
)

func (w *world) replicate(target string) {
	w.byHand(http.MethodPost, "/cluster/replication", "id", "100-0", "type", "local", "target", target)
}

func TestVolumesOnLINSTORAreDroppedMovedAndHeld(t *testing.T) {
	simulate(t, withStorages(sim.StorageSpec{Name: "drbd", Type: "drbd"}), func(w *world) {
		deletes := props{"removedDisks": "delete"}
		both := props{"disks": props{"scsi0": props{"storage": "drbd", "size": "8G"}, "scsi1": props{"storage": "drbd", "size": "1G"}}}
		w.up(one(onStorage("drbd", "8G"), both, deletes))
		dropped, data := w.vm("vm").Volumes["scsi1"].ID, w.vm("vm").Volumes["scsi0"].Token
		require.Regexp(t, `^drbd:pm-`, dropped)
		assert.Equal(t, dropped, w.Output("vm", "volumes.scsi1"))

		w.up(one(onStorage("drbd", "8G"), deletes))
		_, exists := w.cluster.Volume("pve1", dropped)
		assert.False(t, exists)

		w.up(one(onStorage("local-lvm", "8G"), deletes))
		p := one(onStorage("drbd", "8G"), deletes)
		p["data"] = pt.Resource{Type: diskToken, Inputs: props{"storage": "drbd", "size": "1G"}}
		w.up(p)
		assert.Equal(t, data, w.vm("vm").Volumes["scsi0"].Token)
		w.end(p)
	})
}

func TestASnippetNamedLikeADiskDoesNotBlockItsVMID(t *testing.T) {
	options := withStorages(sim.StorageSpec{Name: "files", Type: "dir", Content: []string{"images", "snippets"}})
	options.Spec.Volumes = []sim.VolumeSpec{{ID: "files:snippets/vm-200-user.yaml"}}
	simulate(t, options, func(w *world) {
		p := one(onStorage("files", "1G"), props{"vmId": 200})
		w.up(p)
		w.end(p)
	})
}

func TestASpaceCheckThatCannotKnowWarnsAndGoesOn(t *testing.T) {
	options := withStorages(
		sim.StorageSpec{Name: "small", Type: "rbd", Capacity: 400 * sim.GiB},
		sim.StorageSpec{Name: "reserving", Type: "zfspool", Capacity: 400 * sim.GiB},
	)
	simulate(t, options, func(w *world) {
		w.up(one(onStorage("local-lvm", "500G")))
		w.refused(one(onStorage("reserving", "500G")), "this needs 500.0G")
		assert.Empty(t, w.Preview(one(onStorage("cephpool", "500G"))).Warnings)

		p := one(onStorage("small", "500G"))
		assert.Contains(t, strings.Join(w.Preview(p).Warnings["vm"], "\n"), "takes up to 500.0G")
		w.up(p)
		assert.Equal(t, "small", w.vm("vm").Volumes["scsi0"].Storage)
		w.end(p)
	})
}

func TestAReplicatedVMMigratesLiveWithItsSnapshotsAndNeedsNoMoreRoom(t *testing.T) {
	simulate(t, withStorages(sim.StorageSpec{Name: "tank", Type: "zfspool", Capacity: 100 * sim.GiB}), func(w *world) {
		w.up(one(onStorage("tank", "80G")))
		w.byHand(http.MethodPost, w.path(100, "/snapshot"), "snapname", "first")
		w.replicate("pve2")
		w.refused(one(onStorage("tank", "80G"), props{"node": "pve3", "restart": "never"}), "does not go to pve3")

		p := one(onStorage("tank", "80G"), toPVE2)
		assert.Empty(t, w.Preview(p).Warnings)
		w.up(p)
		assert.Equal(t, []any{"pve2", 1}, []any{w.vm("vm").Node, w.vm("vm").Boots})
		w.RequireSettled(p)
		assert.Empty(t, w.destroy().Warnings)
	})
}

func TestReplicasThatDestroyCannotRemoveAreNamed(t *testing.T) {
	for name, hinder := range map[string]func(*world){
		"that node is offline": func(w *world) { require.NoError(w.t, w.cluster.SetNodeDown("pve2", true)) },
		"VM.Replicate": func(w *world) {
			w.once("DELETE {id}", sim.Fault{Status: http.StatusForbidden, Text: "Permission check failed (/vms/100, VM.Replicate)"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, withStorages(zfsTank), func(w *world) {
				w.up(one(onStorage("tank", "1G")))
				w.replicate("pve2")
				hinder(w)
				result := w.Destroy()
				require.NoError(t, result.Err())
				assert.Regexp(t, "stay on pve2.*"+name+".*pvesm free tank:vm-100-disk-0", strings.Join(result.Warnings["vm"], "\n"))
			})
		})
	}
}

func TestACloneThatCouldNotReachItsNodeIsNotMade(t *testing.T) {
	options := withStorages(
		sim.StorageSpec{Name: "thin", Type: "lvmthin", Nodes: []string{"pve1"}},
		sim.StorageSpec{Name: "tank", Type: "zfspool", Nodes: []string{"pve2"}},
		sim.StorageSpec{Name: "files", Type: "dir", Nodes: []string{"pve2"}},
	)
	options.Spec.VMs = []sim.VMSpec{{ID: 9001, Template: true, Config: pairs("scsi0", "thin:4", "ide2", "thin:cloudinit")}}
	simulate(t, options, func(w *world) {
		clone := props{"clone": props{"vmId": 9001}, "node": "pve2"}
		w.refused(one(onStorage("tank", "4G"), clone), "cannot be sent to node pve2", "Clone a template that is on that node")
		p := one(onStorage("files", "4G"), clone)
		w.up(p)
		w.end(p)
	})
}

func TestACloneThatCouldNotReachItsNodeNamesEveryDiskToDeclare(t *testing.T) {
	options := withStorages(sim.StorageSpec{Name: "chain", Type: "lvm", SnapshotAsVolumeChain: true})
	options.Spec.VMs = []sim.VMSpec{{ID: 9001, Config: pairs("scsi0", "cephpool:1", "scsi1", "cephpool:1", "scsi2", "chain:1,format=qcow2")}}
	simulate(t, options, func(w *world) {
		clone, shared := props{"clone": props{"vmId": 9001}, "node": "pve2"}, props{"storage": "cephpool"}
		w.refused(one(clone, disks(props{"scsi2": shared})), "for every disk (scsi0, scsi1, scsi2)")
		p := one(clone, disks(props{"scsi0": shared, "scsi1": shared, "scsi2": shared}))
		w.up(p)
		w.end(p)
	})
}

func TestASharedTemplateWithALocalISOIsClonedForAnotherNode(t *testing.T) {
	options := withStorages()
	options.Spec.Volumes = []sim.VolumeSpec{{ID: "local:iso/tools.iso", Node: "pve1"}}
	options.Spec.VMs[0].Config["ide3"] = "local:iso/tools.iso,media=cdrom"
	simulate(t, options, func(w *world) {
		w.refused(one(debian, toPVE2), "ide3 holds local:iso/tools.iso")
		ejected := props{"cdroms": props{"ide3": props{"iso": "none"}}}
		p := program{
			"full":   vm(debian, toPVE2, ejected),
			"linked": vm(debian, toPVE2, ejected, props{"clone": props{"name": "debian-12", "linked": true}}),
		}
		w.up(p)
		assert.Equal(t, []string{"pve2", "pve2"}, []string{w.vm("full").Node, w.vm("linked").Node})
		w.end(p)
	})
}

func TestAPendingLocalDiskMigratesWithItsVM(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		never, disk := props{"restart": "never"}, props{"disks": props{"sata1": props{"storage": "local-lvm", "size": "1G"}}}
		w.up(one(debian, never))
		w.up(one(debian, never, disk))
		require.Contains(t, w.vm("vm").Pending, "sata1")
		p := one(debian, never, disk, toPVE2)
		assert.Empty(t, w.up(p).Warnings)
		assert.Equal(t, []any{"pve2", 1}, []any{w.vm("vm").Node, w.vm("vm").Boots})
		w.end(p)
	})
}

func TestAVMMigratesLiveWhereverTheServerCan(t *testing.T) {
	gpu := func(name string) props { return props{"pciDevices": props{"hostpci0": props{"mapping": name}}} }
	clipboard := func(machine string) props {
		return props{"machine": machine, "extraConfig": props{"vga": "std,clipboard=vnc"}}
	}
	for name, c := range map[string]struct {
		inputs props
		boots  int
	}{
		"a mapping that can":    {gpu("vgpu"), 1},
		"one that cannot":       {gpu("gpu"), 2},
		"a clipboard from 10.1": {clipboard("pc-i440fx-10.1"), 1},
		"one before":            {clipboard("pc-i440fx-10.0"), 2},
	} {
		t.Run(name, func(t *testing.T) {
			options := withStorages()
			options.Version = "9.2"
			options.Spec.Mappings = []sim.MappingSpec{{Type: "pci", Name: "gpu"}, {Type: "pci", Name: "vgpu", LiveMigration: true}}
			simulate(t, options, func(w *world) {
				w.up(one(blank, c.inputs))
				p := one(blank, c.inputs, toPVE2)
				w.up(p)
				assert.Equal(t, []any{"pve2", c.boots}, []any{w.vm("vm").Node, w.vm("vm").Boots})
				w.end(p)
			})
		})
	}
}

func TestALiveMigrationTakesTheFirewallsConnectionsAlongFrom9(t *testing.T) {
	for version, want := range map[string]string{"8.4": "", "9.2": "1"} {
		simulate(t, sim.Options{Version: version}, func(w *world) {
			nic := props{"nics": props{"net0": props{"bridge": "vmbr0", "firewall": true}}}
			w.up(one(blank, nic))
			writes := w.writes(func() { w.up(one(blank, nic, toPVE2)) })
			i := slices.Index(routes(writes), "POST migrate")
			require.NotEqual(t, -1, i)
			assert.Equal(t, want, writes[i].Params.Get("with-conntrack-state"), version)
			w.destroy()
		})
	}
}

func TestAReplicatedVMGetsNoLocalDiskThatItsJobCouldNotCopy(t *testing.T) {
	simulate(t, withStorages(zfsTank), func(w *world) {
		with := func(disk props) program {
			return one(props{"node": "pve1"}, disks(props{"scsi0": props{"storage": "tank", "size": "1G"}, "scsi1": disk}))
		}
		w.up(one(onStorage("tank", "1G")))
		w.replicate("pve2")
		w.refused(with(props{"storage": "local-lvm", "size": "1G"}), "disks.scsi1", "replicate: false")
		w.up(with(props{"storage": "local-lvm", "size": "1G", "replicate": false}))
		w.destroy()
	})
}

func TestAVMThatHAHasRecoveredWithoutItsLocalDiskIsToldHowToGetBack(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(debian, props{"node": "pve1", "ha": props{}})
		w.up(p)
		w.setByHand(w.id("vm"), "scsi1", "local-lvm:1")
		require.NoError(t, w.cluster.SetNodeDown("pve1", true))
		time.Sleep(10 * time.Minute)
		require.NoError(t, w.cluster.SetNodeDown("pve1", false))
		time.Sleep(booted)
		node := w.vm("vm").Node
		require.NotEqual(t, "pve1", node)

		require.NoError(t, w.Refresh().Err())
		w.fails(w.Up(p), "take scsi1 off VM 100", "/etc/pve/nodes/"+node+"/qemu-server/")
	})
}

func TestARefusedCloneNamesNoVolumeThatDoesNotExist(t *testing.T) {
	spec := sim.DefaultSpec()
	spec.Storages = append(spec.Storages, sim.StorageSpec{Name: "chain", Type: "lvm", SnapshotAsVolumeChain: true})
	simulate(t, sim.Options{Spec: spec}, func(w *world) {
		source := vm(debian, props{"node": "pve2"}, disks(props{"scsi1": data(props{"storage": "chain"})}))
		w.up(program{"source": source})
		clone := vm(props{"node": "pve1", "clone": props{"vmId": w.id("source")}})
		w.refused(program{"source": source, "vm": clone}, "scsi1 cannot be sent to node pve1")
	})
}

func TestAReplicatedVMIsNotStoppedForADiskThatItCouldNotGetBack(t *testing.T) {
	with := func(disk, node props) program {
		slots := props{"scsi0": props{"storage": "tank", "size": "1G"}, "scsi1": props{"diskId": pt.Ref{Resource: "data", Output: "id"}}}
		return program{
			"data": standalone(disk, props{"node": "pve1", "restart": "auto"}),
			"vm":   vm(props{"vmId": 200, "node": "pve1"}, node, disks(slots)),
		}
	}
	onLVM, onZFS := props{"storage": "local-lvm"}, props{"storage": "tank"}
	for name, c := range map[string]struct{ before, after program }{
		"a migration":        {with(onLVM, nil), with(onLVM, toPVE2)},
		"a move of the Disk": {with(onZFS, nil), with(onLVM, nil)},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, withStorages(zfsTank), func(w *world) {
				w.up(c.before)
				w.byHand(http.MethodPost, "/cluster/replication", "id", "200-0", "type", "local", "target", "pve2")
				w.refused(c.after, "replication job 200-0 cannot copy", "replicate: false")
				assert.Equal(t, 1, w.vm("vm").Boots)
			})
		})
	}
}
