package proxmox_test

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const (
	standaloneSeedToken = "virt:proxmox:CloudInit"
	firstUserData       = "#cloud-config\npassword: hunter2\n"
	editedUserData      = "#cloud-config\npassword: hunter3\n"
)

// standaloneSeed declares one CloudInit on pve2, which is not the node that serves the API. A nil input is left out.
func standaloneSeed(inputs providertest.Props) providertest.Program {
	all := providertest.Props{"storage": "local", "node": "pve2", "userData": firstUserData}
	maps.Copy(all, inputs)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	return providertest.Program{"seed": {Type: standaloneSeedToken, Inputs: all}}
}

func (w *world) attachSeed(vmid int, node string, running bool) {
	require.NoError(w.t, w.cluster.AddVM(proxmoxsim.VMSpec{
		ID: vmid, Node: node, Running: running,
		Config: map[string]string{"ide2": w.volume("seed") + ",media=cdrom", "scsi0": "cephpool:1", "boot": "order=scsi0"},
	}))
}

func (w *world) seedIn(vmid int) string {
	vm, ok := w.cluster.VM(vmid)
	require.True(w.t, ok)
	volume, _, _ := strings.Cut(vm.Config["ide2"], ",")
	return volume
}

func (w *world) seedText() string {
	volume, ok := w.cluster.Volume("pve2", w.volume("seed"))
	require.True(w.t, ok)
	return string(volume.Data)
}

func TestAStandaloneSeedIsUploadedAndStaysSecret(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		program := standaloneSeed(providertest.Props{"hostname": "web-1", "networkConfig": "version: 2\n"})
		preview := w.Preview(program)
		w.MustUp(program)

		// The name must never change: it is how a later version finds this file.
		assert.Equal(t, "local:iso/virt-cloudinit-65d81a121c852aaa-bf4311e1f655a72c.iso", w.volume("seed"))
		assert.Equal(t, w.volume("seed"), providertest.Plain(preview.Outputs["seed"].Get("volume")))
		assert.Equal(t, []string{"pve2 " + w.volume("seed")}, w.files())
		for _, text := range []string{firstUserData, `local-hostname: "web-1"`, "version: 2\n"} {
			assert.True(t, strings.Contains(w.seedText(), text), text)
		}
		for key, value := range w.Get("seed").Outputs.All {
			assert.Equal(t, key == "userData" || key == "networkConfig" || key == "__virt", value.Secret(), key)
			assert.Equal(t, key == "userData", strings.Contains(fmt.Sprint(providertest.Plain(value)), "hunter2"), key)
		}
		w.RequireSettled(program)

		program["seed"].Inputs["userData"] = "\ufeff" + strings.ReplaceAll(firstUserData, "\n", "\r\n")
		assert.Empty(t, w.Preview(program).Ops)
	})
}

func TestABrokenStandaloneSeedIsRefusedWithItsLine(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		err := w.Preview(standaloneSeed(providertest.Props{"userData": "#cloud-config\na: b: hunter2\n", "networkConfig": "a: b", "hostname": "a_b"})).Err()
		for _, want := range []string{"userData", "line 2", "networkConfig", "hostname"} {
			assert.ErrorContains(t, err, want)
		}
		assert.NotContains(t, err.Error(), "hunter2")
		assert.ErrorContains(t, w.Preview(standaloneSeed(providertest.Props{"storage": "cephpool"})).Err(), `content of type "iso"`)
	})
}

func TestAnEditedSeedIsSwappedIntoItsVMsAndKeepsItsInstanceID(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		w.MustUp(standaloneSeed(providertest.Props{"storage": "nas1", "instanceId": "first"}))
		w.attachSeed(100, "pve2", true)
		w.attachSeed(101, "pve3", false)
		before, _ := w.cluster.VM(100)

		edited := standaloneSeed(providertest.Props{"storage": "nas1", "userData": editedUserData})
		up := w.MustUp(edited)
		assert.Equal(t, "update", up.Ops["seed"])
		assert.Contains(t, up.Said(), "swap the seed in ide2 of VM 101")
		assert.Contains(t, up.Said(), "set a new instanceId")
		assert.Equal(t, []string{w.volume("seed")}, w.files())
		assert.Equal(t, []string{w.volume("seed"), w.volume("seed")}, []string{w.seedIn(100), w.seedIn(101)})
		assert.True(t, strings.Contains(w.seedText(), editedUserData) && strings.Contains(w.seedText(), `instance-id: "first"`))
		after, _ := w.cluster.VM(100)
		assert.Equal(t, before.PID, after.PID)
		assert.Empty(t, after.Pending)
		stopped, _ := w.cluster.VM(101)
		assert.Equal(t, "order=scsi0", stopped.Config["boot"])
		w.RequireSettled(edited)

		edited["seed"].Inputs["instanceId"] = "second"
		assert.Contains(t, w.MustUp(edited).Said(), "new SSH host keys")
	})
}

func TestASeedThatMovesStaysForAVMThatDoesNot(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		w.MustUp(standaloneSeed(nil))
		w.attachSeed(100, "pve2", true)
		old, moved := w.volume("seed"), standaloneSeed(providertest.Props{"node": "pve3"})

		assert.Contains(t, w.MustUp(moved).Said(), "stays for as long as VM 100 has it")
		assert.Equal(t, old, w.seedIn(100))
		assert.Equal(t, []string{"pve2 " + old, "pve3 " + w.volume("seed")}, w.files())
		w.RequireSettled(moved)

		w.setByHand(100, "ide2", "none,media=cdrom")
		require.NoError(t, w.Destroy().Err())
		assert.Empty(t, w.files())
	})
}

func TestAnOldSeedStaysWhileAVMCannotBeAsked(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		w.MustUp(standaloneSeed(providertest.Props{"storage": "nas1"}))
		w.attachSeed(100, "pve3", false)
		require.NoError(t, w.cluster.SetNodeDown("pve3", true))
		assert.Contains(t, w.MustUp(standaloneSeed(providertest.Props{"storage": "nas1", "userData": editedUserData})).Said(), "node pve3 does not answer, and a guest there may use it")

		require.NoError(t, w.cluster.SetNodeDown("pve3", false))
		assert.Contains(t, w.files(), w.seedIn(100))
		w.MustUp(standaloneSeed(providertest.Props{"storage": "nas1", "hostname": "web"}))
		assert.Equal(t, []string{w.seedIn(100)}, w.files())
	})
}

func TestAReplacedSeedSparesItsSuccessorsFile(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		program := standaloneSeed(nil)
		program["vm"] = vm(blank, props{"node": "pve2", "cloudInit": props{"seed": providertest.Ref{Resource: "seed", Output: "volume"}, "slot": "ide2"}})
		w.MustUp(program)
		program["seed"] = forcedReplacement(program)["seed"]
		w.MustUp(program)
		assert.Equal(t, w.volume("seed"), w.seedIn(w.id("vm")))
		assert.Equal(t, []string{"pve2 " + w.volume("seed")}, w.files())
	})
}

func TestASeedThatAKilledRunLeftIsDeletedThoughTheProgramHasChanged(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		w.cluster.Intercept(func(r proxmoxsim.Request) proxmoxsim.Fault {
			if strings.HasSuffix(r.Path, "/status") && w.sentTo("/upload") == 2 { // The marker, then the seed.
				w.Kill()
			}
			return proxmoxsim.Fault{}
		})
		w.Up(standaloneSeed(nil))
		w.cluster.Intercept(nil)
		require.Empty(t, w.Names())

		w.MustUp(standaloneSeed(providertest.Props{"userData": editedUserData}))
		assert.Equal(t, 4, w.sentTo("/upload"))
		assert.Equal(t, []string{"pve2 " + w.volume("seed")}, w.files())
	})
}

func TestASeedUploadToAnotherNodeIsRetriedButNotForEver(t *testing.T) {
	lost := proxmoxsim.Fault{FailTask: "import failed: scp: /var/tmp/pveupload-1: No such file or directory"}
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		w.failFirst(100, "/upload", lost)
		assert.ErrorContains(t, w.Up(standaloneSeed(nil)).Err(), "pve1 can reach it by SSH")
		assert.Equal(t, 5, w.sentTo("/upload"))

		w.failFirst(2, "/upload", lost)
		w.MustUp(standaloneSeed(nil))
		assert.Equal(t, []string{"pve2 " + w.volume("seed")}, w.files())
	})
}

func TestAMissingSeedComesBackUnderItsName(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		program := standaloneSeed(providertest.Props{"node": nil})
		w.MustUp(program)
		files := w.files()
		require.Len(t, files, 3)
		w.do(http.MethodDelete, "/nodes/pve2/storage/local/content/"+w.volume("seed"), nil)

		require.NoError(t, w.Refresh().Err())
		w.MustUp(program)
		assert.Equal(t, files, w.files())
	})
}

func TestAnImportedSeedStaysUntilContentIsDeclared(t *testing.T) {
	const volume = "local:iso/by-hand.iso"
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		require.NoError(t, w.cluster.AddVolume(proxmoxsim.VolumeSpec{ID: volume, Node: "pve2"}))
		imported, err := w.Import("seed", standaloneSeedToken, volume)
		require.NoError(t, err)
		w.attachSeed(100, "pve2", true)
		w.RequireSettled(providertest.Program{"seed": imported})
		assert.ErrorContains(t, w.Preview(standaloneSeed(providertest.Props{"node": "pve3", "userData": nil})).Err(), "cannot be read")

		assert.Contains(t, w.MustUp(standaloneSeed(nil)).Said(), "the imported seed is written anew")
		assert.NotEqual(t, volume, w.seedIn(100))
		assert.Equal(t, []string{"pve2 " + w.seedIn(100)}, w.files())
	})
}

func TestASeedEditCanBeCutShortAnywhereWithoutTakingTheISOFromItsVM(t *testing.T) {
	cutAtEveryWrite(t, func(w *world) providertest.Program {
		w.MustUp(standaloneSeed(nil))
		w.attachSeed(100, "pve2", true)
		return standaloneSeed(providertest.Props{"userData": editedUserData})
	}, func(w *world) {
		assert.Contains(w.t, w.files(), "pve2 "+w.seedIn(100))
	}, func(w *world) {
		assert.Equal(w.t, w.volume("seed"), w.seedIn(100))
		assert.Equal(w.t, []string{"pve2 " + w.volume("seed")}, w.files())
		w.setByHand(100, "ide2", "none,media=cdrom")
	})
}
