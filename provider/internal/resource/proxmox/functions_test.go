package proxmox_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// invoke calls a function, which must not write.
func (w *world) invoke(name string, args props) (result props) {
	require.Empty(w.t, w.writes(func() {
		var err error
		result, err = w.Invoke("virt:proxmox:"+name, args)
		require.NoError(w.t, err)
	}))
	return result
}

func (w *world) invokeFails(name string, args props, want string) {
	_, err := w.Invoke("virt:proxmox:"+name, args)
	require.ErrorContains(w.t, err, want)
}

// column returns one field of each object in a list.
func column(list any, field string) []string {
	values := []string{}
	for _, row := range list.([]any) {
		values = append(values, fmt.Sprint(row.(props)[field]))
	}
	return values
}

func TestVMsAreFoundTheMomentTheyExist(t *testing.T) {
	simulate(t, sim.Options{Spec: &sim.Spec{Pools: []string{"dev"}}}, func(w *world) {
		w.MustUp(program{
			"web": vm(debian, props{"vmId": 101, "tags": []string{"web", "prod"}, "pool": "dev", "cores": 3, "nics": props{"net0": props{"ipv4": "10.0.0.5/24"}}}),
			"db":  vm(debian, props{"vmId": 102, "tags": []string{"prod"}, "node": "pve2"}),
		})
		assert.Subset(t, w.invoke("getVm", props{"name": " WEB\n"}), props{
			"vmId": 101, "currentNode": "pve1", "status": "running", "pool": "dev", "cores": 3, "ipv4Address": "10.0.0.5", "tags": []any{"prod", "web"},
		})
		assert.Subset(t, w.invoke("getVm", props{"vmId": 9000}), props{"name": "debian-12", "isTemplate": true})
		for want, args := range map[string]props{
			"[101 102 9000]": nil, "[101 102]": {"tags": []string{"PROD"}}, "[101]": {"pool": "dev", "tags": []string{"prod", "web"}},
			"[9000]": {"isTemplate": true}, "[102]": {"node": "pve2", "name": "db"}, "[]": {"unfinished": true},
		} {
			assert.Equal(t, want, fmt.Sprint(column(w.invoke("getVms", args)["vms"], "vmId")), args)
		}
		w.invokeFails("getVm", props{"name": "wbe"}, `"wbe"`)
		w.invokeFails("getVm", props{"vmId": 555}, "there is no VM 555")
		w.invokeFails("getVm", nil, "either vmId or name")
		w.invokeFails("getVms", props{"node": "pve9"}, "Valid choices: pve1, pve2, pve3")
		w.setByHand(102, "name", "web")
		w.invokeFails("getVm", props{"name": "web"}, "101 on pve1, 102 on pve2")

		require.NoError(t, w.cluster.SetNodeDown("pve2", true))
		assert.Equal(t, []string{"running", "unknown", "stopped"}, column(w.invoke("getVms", nil)["vms"], "status"))
	})
}

func TestTheVMOfAKilledCreateIsListedAsUnfinished(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.once("POST clone", sim.Fault{}, w.Kill)
		w.Up(one(debian))
		assert.Equal(t, []string{"vm"}, column(w.invoke("getVms", props{"unfinished": true})["vms"], "name"))
		w.up(one(debian))
		assert.Empty(t, w.invoke("getVms", props{"unfinished": true})["vms"])
	})
}

func TestNodesStoragesAndTheVersionAreListed(t *testing.T) {
	simulate(t, sim.Options{Version: "8.4"}, func(w *world) {
		assert.Subset(t, w.invoke("getVersion", nil), props{"major": 8, "minor": 4})
		storages := w.invoke("getStorages", props{"node": "pve2", "content": "ISO"})["storages"]
		assert.Equal(t, []string{"local", "nas1"}, column(storages, "name"))
		assert.Equal(t, []string{"false", "true"}, column(storages, "shared"))
		assert.Equal(t, []string{"64T", "64T"}, column(storages, "size"))
		w.invokeFails("getStorages", props{"content": "image"}, `Did you mean "images"`)

		require.NoError(t, w.cluster.SetNodeDown("pve3", true))
		nodes := w.invoke("getNodes", nil)
		assert.Equal(t, []any{"pve1", "pve2", "pve3"}, nodes["names"])
		assert.Equal(t, []string{"true", "true", "false"}, column(nodes["nodes"], "online"))
		assert.Equal(t, "1T", column(nodes["nodes"], "memory")[0])
	})
}

func TestOnlyVolumesThatNothingRefersToAreOrphans(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(program{
			"spare":  pt.Resource{Type: diskToken, Inputs: props{"storage": "cephpool", "size": "1G"}},
			"linked": vm(props{"clone": props{"vmId": 9000, "linked": true}, "cloudInit": props{"hostname": "seeded"}}),
		})
		orphans := []string{"cephpool:vm-200-disk-9", "local-lvm:vm-300-disk-0", "nas1:300/vm-300-disk-0.qcow2", "local:iso/virt-seed-300-0123abcd-0123456789abcdef.iso"}
		for _, id := range append([]string{
			"local:iso/debian.iso", "cephpool:vm-400-disk-0", "cephpool:vm-401-disk-0", "cephpool:vm-402-disk-0", "cephpool:vm-500-disk-0",
		}, orphans...) {
			require.NoError(t, w.cluster.AddVolume(sim.VolumeSpec{ID: id}))
		}
		require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 500, Container: true, Config: pairs("rootfs", "cephpool:vm-500-disk-0,size=4M")}))
		w.addBystander("scsi1", "cephpool:vm-400-disk-0", "scsi2", "cephpool:vm-401-disk-0", "scsi3", "cephpool:1")
		w.byHand(http.MethodPost, w.path(bystander, "/snapshot"), "snapname", "base", "vmstate", "1")
		w.setByHand(bystander, "delete", "scsi2,scsi3", "sata0", "cephpool:vm-402-disk-0", "sata1", "cephpool:1")

		assert.ElementsMatch(t, orphans, column(w.invoke("getOrphanedVolumes", nil)["volumes"], "volume"))
		assert.Equal(t, []any{props{"volume": orphans[1], "storage": "local-lvm", "node": "pve1", "content": "images", "size": "4M", "vmId": 300}},
			w.invoke("getOrphanedVolumes", props{"storage": "local-lvm"})["volumes"])
		w.invokeFails("getOrphanedVolumes", props{"storage": "ceph"}, "cephpool")
	})
}

func TestNoVolumeIsAnOrphanWhileAGuestIsBusyOrOutOfSight(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.addBystander()
		move, err := w.cluster.Submit(http.MethodPost, w.path(bystander, "/move_disk"), pairs("disk", "scsi0", "storage", "nas1"))
		require.NoError(t, err)
		time.Sleep(time.Second)
		require.Len(t, w.cluster.Inventory().Volumes, len(w.found.Volumes)+1, "the copy is under way")
		assert.Empty(t, w.invoke("getOrphanedVolumes", nil)["volumes"])
		require.NoError(t, w.cluster.Wait(move))

		token, err := w.cluster.AddToken(sim.Token{ID: sim.AdminUser + "!narrow", Separated: true, Grants: []sim.Grant{{Path: "/storage", Role: "Administrator"}}})
		require.NoError(t, err)
		_, err = w.stack("narrow", token).Invoke("virt:proxmox:getOrphanedVolumes", nil)
		require.ErrorContains(t, err, "VM.Audit on /vms")

		require.NoError(t, w.cluster.SetNodeDown("pve1", true))
		w.invokeFails("getOrphanedVolumes", nil, "node pve1 is offline")
	})
}
