package livetest

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/asset"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

const (
	// pveMark is in the name of every VM and pool of the suite. The sweep deletes no other.
	pveMark = "virt-live"
	// pveBootTime outlasts the firmware, before which the guest misses the power button.
	pveBootTime = 8 * time.Second
)

// pve is one test's stack and its share of a cluster.
type pve struct {
	*pt.Stack
	*proxmoxTarget
	t     *testing.T
	fence *vmidFence
	image pt.Resource
	pools []string
}

func newPVE(t *testing.T, target *proxmoxTarget) *pve {
	first := <-target.blocks
	t.Cleanup(func() { target.blocks <- first })
	w := &pve{proxmoxTarget: target, t: t, fence: &vmidFence{next: target.transport, first: first, extra: target.extraVMIDs}}
	require.Empty(t, w.leftovers(), "the VMIDs from %d to %d must be unused", first, w.fence.last())
	w.Stack = w.stack("main", map[string]string{"PROXMOX_VE_API_TOKEN": w.token})
	w.image = pt.Resource{Type: "virt:proxmox:Image", Inputs: pt.Props{"storage": w.fileStorage, "node": w.node, "file": bootDisk(t)}}
	t.Cleanup(w.sweep)
	t.Cleanup(w.finish)
	return w
}

// stack returns a stack whose provider sees only the given credentials.
func (w *pve) stack(name string, env map[string]string) *pt.Stack {
	env["PROXMOX_VE_ENDPOINT"] = w.endpoint
	s := pt.NewStack(w.t, httpclient.Host{Transport: w.fence}, env)
	s.Name = fmt.Sprintf("%s-%d-%s", pveMark, w.fence.first, name)
	s.Config = pt.Props{"proxmox": pt.Props{"vmIdRange": pt.Props{"min": w.fence.first, "max": w.fence.last()}}}
	return s
}

// bootDisk is a guest of one sector. It obeys the power button and lets go of unplugged devices, and otherwise halts.
// A blank disk does neither, so a clean shutdown also shows that the boot disk's data is intact.
func bootDisk(t *testing.T) *asset.Asset {
	disk := make([]byte, 4<<20)
	copy(disk, []byte{
		0xba, 0x02, 0x06, 0xb8, 0x00, 0x01, 0xef, // Enable the power button in PM1_EN.
		0xfb, 0xf4, // idle: Halt until the next timer tick.
		0x66, 0x31, 0xc9, // For each of 8 PCI buses:
		0xba, 0x10, 0xae, 0x66, 0x89, 0xc8, 0x66, 0xef, // select it in QEMU's hotplug registers,
		0xb2, 0x04, 0x66, 0xed, // read the slots that are to go,
		0xb2, 0x08, 0x66, 0xef, // and eject them.
		0x41, 0x80, 0xf9, 0x08, 0x72, 0xea,
		0xba, 0x00, 0x06, 0xed, 0xf6, 0xc4, 0x01, 0x74, 0xdc, // Back to idle unless PM1_STS has the button.
		0xb2, 0x04, 0xb8, 0x00, 0x20, 0xef, 0xeb, 0xd4, // Power off through PM1_CNT.
	})
	copy(disk[510:], []byte{0x55, 0xaa})
	path := filepath.Join(t.TempDir(), pveMark+".raw")
	require.NoError(t, os.WriteFile(path, disk, 0o600))
	file, err := asset.FromPath(path)
	require.NoError(t, err)
	return file
}

// overlaid merges inputs at every depth. Later ones win, and nil drops an input.
func overlaid(layers ...pt.Props) pt.Props {
	merged := pt.Props{}
	for _, layer := range layers {
		for key, value := range layer {
			if inner, ok := value.(pt.Props); ok {
				below, _ := merged[key].(pt.Props)
				value = overlaid(below, inner)
			}
			merged[key] = value
			if value == nil {
				delete(merged, key)
			}
		}
	}
	return merged
}

// vm declares a small VM that has no devices.
func (w *pve) vm(inputs ...pt.Props) pt.Resource {
	base := pt.Props{"name": pveMark, "node": w.node, "memory": "64M", "onBoot": false}
	return pt.Resource{Type: "virt:proxmox:Vm", Inputs: overlaid(base, overlaid(inputs...))}
}

// guest declares a VM that boots from the image, and has a NIC whose cable is pulled.
func (w *pve) guest(inputs ...pt.Props) pt.Resource {
	return w.vm(overlaid(append([]pt.Props{{
		"disks": pt.Props{"scsi0": pt.Props{"storage": w.storage, "image": pt.Ref{Resource: "image", Output: "volume"}}},
		"nics":  pt.Props{"net0": pt.Props{"bridge": w.bridge, "linkDown": true}},
	}}, inputs...)...))
}

// booting is a program of the image and one guest, named vm.
func (w *pve) booting(inputs ...pt.Props) pt.Program {
	return pt.Program{"image": w.image, "vm": w.guest(inputs...)}
}

// pveDisk is the inputs that declare one disk.
func pveDisk(slot string, inputs any) pt.Props { return pt.Props{"disks": pt.Props{slot: inputs}} }

// snapshotFormat is the inputs that let the boot disk have snapshots.
func (w *pve) snapshotFormat() pt.Props {
	if slices.Contains([]string{"dir", "nfs", "cifs", "lvm"}, w.typeOf(w.storage)) {
		return pveDisk("scsi0", pt.Props{"format": "qcow2"})
	}
	return nil
}

func (w *pve) typeOf(storage string) string {
	return w.object(fmt.Sprintf("/nodes/%s/storage/%s/status", w.node, storage)).text("type")
}

// preferStorage makes the first of some storages that is able the test's first storage, or skips the test.
func (w *pve) preferStorage(ability string, able func(storage string) bool, storages ...string) {
	i := slices.IndexFunc(storages, func(storage string) bool { return storage != "" && able(storage) })
	if i < 0 {
		w.t.Skipf("none of the storages %q can hold %s", storages, ability)
	}
	own := *w.proxmoxTarget
	if storages[i] == own.secondStorage {
		own.secondStorage = own.storage
	}
	own.storage = storages[i]
	w.proxmoxTarget = &own
}

// needsLinkedClones puts the test's templates on a storage other than LVM, which has no linked clones.
func (w *pve) needsLinkedClones() {
	w.preferStorage("linked clones", func(storage string) bool { return w.typeOf(storage) != "lvm" }, w.storage, w.secondStorage)
}

// needsSnapshots puts the test's guests on a storage that has snapshots. LVM has them only with volume chains.
func (w *pve) needsSnapshots() {
	w.preferStorage("snapshots", func(storage string) bool {
		return w.typeOf(storage) != "lvm" || w.object("/storage/"+storage).number("snapshot-as-volume-chain") == 1
	}, w.storage, w.chainStorage, w.secondStorage)
}

func (w *pve) id(name string) int { return w.Output(name, "vmId").(int) }

// up applies a program, and requires that nothing is left to do.
func (w *pve) up(p pt.Program) pt.Result {
	w.t.Helper()
	result := w.MustUp(p)
	w.RequireSettled(p)
	return result
}

// awaitBoot returns when a guest that runs can hear the power button.
func (w *pve) awaitBoot(name string) {
	time.Sleep(pveBootTime - time.Duration(w.status(name).number("uptime"))*time.Second)
}

// upWithRestarts is up, and requires that a running VM is restarted just so often.
func (w *pve) upWithRestarts(count int, name string, p pt.Program) pt.Result {
	w.t.Helper()
	if count > 0 {
		w.awaitBoot(name)
	}
	before := w.startTasks(w.id(name))
	result := w.up(p)
	starts := slices.DeleteFunc(w.startTasks(w.id(name)), func(upid string) bool { return slices.Contains(before, upid) })
	require.Len(w.t, starts, count, "restarts")
	status := w.status(name)
	require.Equal(w.t, "running", cmp.Or(status.text("qmpstatus"), status.text("status")))
	return result
}

func (w *pve) leftovers() []string {
	left := slices.Sorted(maps.Keys(w.volumes()))
	for vmid := range w.guests() {
		left = append(left, fmt.Sprint("VM ", vmid))
	}
	return left
}

// destroy requires that one run leaves nothing.
func (w *pve) destroy() pt.Result {
	w.t.Helper()
	result := w.Destroy()
	require.NoError(w.t, result.Err(), "destroy")
	require.Empty(w.t, w.leftovers(), "left by destroy")
	return result
}

// finish is the end of every test.
func (w *pve) finish() {
	defer func() {
		if w.t.Failed() {
			w.t.Log("writes:\n" + strings.Join(w.fence.written(), "\n"))
		}
	}()
	if !w.t.Failed() {
		w.destroy()
	}
}

// sweep removes what a failed test left, without the provider's help.
func (w *pve) sweep() {
	for _, templates := range []bool{false, true} {
		for vmid := range w.guests() {
			w.sweepVM(vmid, templates)
		}
	}
	for volume, node := range w.volumes() {
		// A disk that is still there belongs to a guest that was spared, or to none.
		if w.fence.uploaded(volume) || len(w.guests()) == 0 {
			storage, _, _ := strings.Cut(volume, ":")
			assert.NoError(w.t, w.call(http.MethodDelete, fmt.Sprintf("/nodes/%s/storage/%s/content/%s", node, storage, url.PathEscape(volume))))
		}
	}
	for _, pool := range w.list("/pools") {
		if name := pool.text("poolid"); slices.Contains(w.pools, name) {
			assert.NoError(w.t, w.call(http.MethodDelete, "/pools", "poolid", name))
		}
	}
	assert.Empty(w.t, w.leftovers(), "remove these by hand")
}

func (w *pve) sweepVM(vmid int, templates bool) {
	path := w.path(vmid)
	var config apiRow
	w.await(path+" to be unlocked", func() bool {
		config = w.object(path + "/config")
		return config["lock"] == nil
	})
	if !strings.Contains(config.text("name")+config.text("hostname"), pveMark) || (config.number("template") == 1) != templates {
		return
	}
	if ha, _ := w.object(path + "/status/current")["ha"].(map[string]any); apiRow(ha).number("managed") == 1 {
		assert.NoError(w.t, w.call(http.MethodDelete, fmt.Sprint("/cluster/ha/resources/vm:", vmid)))
	}
	// Only one of these exists, and only if the test has preferred nodes.
	for _, kind := range []string{"groups", "rules"} {
		_ = w.call(http.MethodDelete, fmt.Sprintf("/cluster/ha/%s/pulumi-vm-%d", kind, vmid))
	}
	if w.object(path + "/status/current")["status"] == "running" {
		assert.NoError(w.t, w.call(http.MethodPost, path+"/status/stop", "overrule-shutdown", "1"))
	}
	assert.NoError(w.t, w.call(http.MethodPut, path+"/config", "protection", "0"))
	assert.NoError(w.t, w.call(http.MethodDelete, path, "purge", "1"))
}
