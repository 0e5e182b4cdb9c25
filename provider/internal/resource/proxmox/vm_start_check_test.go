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

// smallNodeAndSnippets has a small second node, a storage for snippets, and a token that may not audit nodes or list snippets.
func smallNodeAndSnippets() sim.Options {
	spec := sim.DefaultSpec()
	spec.Nodes[1].CPUs, spec.Nodes[1].Memory = 2, 8*sim.GiB
	spec.Storages = append(spec.Storages, sim.StorageSpec{Name: "scripts", Type: "nfs", Content: []string{"snippets"}})
	spec.Volumes = append(spec.Volumes, sim.VolumeSpec{ID: "scripts:snippets/file"})
	spec.Mappings = []sim.MappingSpec{{Type: "pci", Name: "gpu"}}
	return sim.Options{Spec: spec}
}

func (w *world) setAsRoot(vmid int, parameters ...string) {
	_, err := w.cluster.DoAs("root@pam", http.MethodPost, w.path(vmid, "/config"), pairs(parameters...))
	require.NoError(w.t, err)
}

func TestAVMIsNotTakenDownForWhatItsNodeCannotStart(t *testing.T) {
	for says, change := range map[string]props{
		"would have 128 CPUs, and node pve1 starts none with more than 64": {"cores": 128},
		"would have 66 CPUs":                      {"cores": 33, "sockets": 2},
		"is 2T, and node pve1 has only":           {"memory": "2T"},
		"node pve2 starts none with more than 2":  {"node": "pve2"},
		"is 16G, and node pve2 has only":          {"node": "pve2", "cores": 2, "memory": "16G"},
		"memory hotplug needs numa":               {"hotplug": []string{"memory"}},
		"memory hotplug needs a multiple of 512M": {"hotplug": []string{"memory"}, "numa": true, "memory": "1100M"},
	} {
		t.Run(says, func(t *testing.T) {
			simulate(t, smallNodeAndSnippets(), func(w *world) {
				p := one(debian, props{"cores": 4})
				w.up(p)
				w.refused(one(debian, props{"cores": 4}, change), says)
				assert.Equal(t, 1, w.vm("vm").Boots)
				w.end(p)
			})
		})
	}
}

func TestAVMIsNotTakenDownOnceSomethingThatItNeedsHasGone(t *testing.T) {
	const file = "/nodes/pve1/storage/scripts/content/scripts:snippets/file"
	for name, c := range map[string]struct {
		has     []string
		removed string
		says    string
	}{
		"hook script": {[]string{"hookscript", "scripts:snippets/file"}, file, "scripts:snippets/file is not on node pve1"},
		"snippet":     {[]string{"cicustom", "vendor=scripts:snippets/file"}, file, "scripts:snippets/file is not on node pve1"},
		"mapping":     {[]string{"hostpci0", "mapping=gpu"}, "/cluster/mapping/pci/gpu", `node pve1 has no pci mapping "gpu"`},
		"bridge":      {[]string{"hotplug", "0", "net1", "virtio,bridge=gone"}, "", `node pve1 has no bridge "gone"`},
		"their cores": {[]string{"sockets", "4", "cores", "32"}, "", "would have 128 CPUs"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, smallNodeAndSnippets(), func(w *world) {
				w.up(one(debian))
				for i := 0; i < len(c.has); i += 2 {
					w.setAsRoot(100, c.has[i:i+2]...)
				}
				if c.removed != "" {
					w.up(one(debian, props{"memory": "3G"}))
					w.byHand(http.MethodDelete, c.removed)
				}
				w.refused(one(debian, props{"memory": "5G"}), c.says)
				w.up(one(debian, props{"memory": "5G", "restart": "never"}))
				assert.Equal(t, "running", w.vm("vm").Status)
			})
		})
	}
}

func TestADisksMoveIsRefusedIfItsVMWouldNotStartAgain(t *testing.T) {
	on := func(storage string) program {
		return program{
			"data": {Type: diskToken, Inputs: props{"storage": storage, "size": "1G", "node": "pve1", "restart": "auto"}},
			"vm":   vm(debian, disks(props{"scsi1": props{"diskId": pt.Ref{Resource: "data", Output: "id"}}})),
		}
	}
	simulate(t, sim.Options{}, func(w *world) {
		w.up(on("cephpool"))
		w.setByHand(w.id("vm"), "cores", "128")
		w.refused(on("nas1"), "would have 128 CPUs")
		w.destroy()
	})
}

func TestATokenThatMayNotAskStillRestartsItsVM(t *testing.T) {
	options := smallNodeAndSnippets()
	options.Spec.Tokens = append(options.Spec.Tokens, sim.Token{ID: "root@pam!narrow", Secret: "narrow", Separated: true, Grants: []sim.Grant{
		{Path: "/vms", Role: "PVEVMAdmin"}, {Path: "/storage/scripts", Role: "PVEDatastoreUser"},
	}})
	simulate(t, options, func(w *world) {
		w.up(one(debian))
		w.setAsRoot(100, "hookscript", "scripts:snippets/file", "cicustom", "vendor=scripts:snippets/file", "hostpci0", "mapping=gpu")
		w.setEnv("PROXMOX_VE_API_TOKEN", "root@pam!narrow=narrow")
		result := w.Up(one(debian, props{"memory": "3G"}))
		require.NoError(t, result.Err())
		assert.Equal(t, 2, w.vm("vm").Boots)
	})
}

func TestAVMIsNotTakenDownForFewerCoresThanItHasPluggedIn(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, props{"cores": 4}))
		w.setByHand(100, "vcpus", "3")
		w.refused(one(debian, props{"cores": 2}), "3 of them plugged in")
	})
}

func TestAVMDoesNotLeaveForANodeOnWhichItsStorageIsNotActive(t *testing.T) {
	for name, device := range map[string]props{"live": {}, "offline": {"pciDevices": props{"hostpci0": props{"mapping": "gpu"}}}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, smallNodeAndSnippets(), func(w *world) {
				w.up(one(blank, device))
				require.NoError(t, w.cluster.SetStorage("pve2", "cephpool", sim.StorageState{Inactive: true}))
				time.Sleep(time.Minute)
				w.refused(one(blank, device, toPVE2), "storage cephpool is not active on node pve2")
			})
		})
	}
}

func TestAVMDoesNotMigrateLiveToANodeWithoutItsHookScript(t *testing.T) {
	options := withStorages(sim.StorageSpec{Name: "scripts", Type: "dir", Content: []string{"snippets"}})
	options.Spec.Volumes = []sim.VolumeSpec{{ID: "scripts:snippets/hook", Node: "pve1"}}
	simulate(t, options, func(w *world) {
		w.up(one(blank))
		w.setAsRoot(100, "hookscript", "scripts:snippets/hook")
		w.refused(one(blank, toPVE2), "scripts:snippets/hook is not on node pve2")
	})
}
