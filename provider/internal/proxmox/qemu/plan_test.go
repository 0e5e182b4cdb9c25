package qemu

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// A planCase changes the input that its table starts from, and gives the texts of the steps or a part of the refusal.
type planCase[I any] struct {
	name    string
	given   func(I)
	steps   []string
	refused string
}

// checkPlans runs a table. It also checks that planning leaves its input as it was.
func checkPlans[I, E any](t *testing.T, start func() I, plan func(I) lifecycle.Plan[E], cases []planCase[I]) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			in, untouched := start(), start()
			if c.given != nil {
				c.given(in)
				c.given(untouched)
			}
			got := plan(in)
			assert.Equal(t, untouched, in, "planning has changed its input")
			if c.refused != "" {
				assert.ErrorContains(t, got.Problems.Err(), c.refused)
				return
			}
			assert.Empty(t, got.Problems)
			assert.Equal(t, c.steps, got.Texts())
		})
	}
}

func runningVM(config cluster.Config) *cluster.Guest {
	return &cluster.Guest{
		Kind: cluster.QEMU, VMID: 100, Node: "pve1", Status: cluster.Status{Power: lifecycle.Running},
		Live: config, Pending: cluster.Config{}, Marks: map[string]string{},
	}
}

// vmInput is an update of VM 100, which runs on pve1 and has the two disks that it declares.
func vmInput() *planInput {
	spec := &Spec{Spec: guest.Spec{Devices: map[string]guest.Device{"scsi0": {Path: "disks.scsi0"}, "scsi1": {Path: "disks.scsi1"}}}}
	in := newPlanInput(spec, Record{Record: guest.Record{VMID: 100, Applied: map[string]string{"disks.scsi1": "scsi1"}}})
	in.Guest = runningVM(cluster.Config{"scsi0": "ceph:vm-100-disk-0,size=4G", "scsi1": "ceph:vm-100-disk-1,size=4G"})
	storages := map[string]cluster.Storage{
		"ceph":  {Name: "ceph", Type: "rbd", Shared: true, Active: true, Content: []string{"images"}},
		"nas":   {Name: "nas", Type: "nfs", Shared: true, Active: true, Content: []string{"images", "iso"}},
		"thick": {Name: "thick", Type: "lvm", Active: true, Content: []string{"images"}},
	}
	in.Inventory = &cluster.Inventory{Storages: map[string]map[string]cluster.Storage{"pve1": storages, "pve2": storages}}
	in.Target = "pve1"
	return &in
}

func checkVMPlans(t *testing.T, cases []planCase[*planInput]) {
	checkPlans(t, vmInput, func(in *planInput) lifecycle.Plan[*job] { return in.plan().Plan }, cases)
}

// all makes one change of several.
func all[I any](changes ...func(I)) func(I) {
	return func(in I) {
		for _, change := range changes {
			change(in)
		}
	}
}

func declare(location, value string) func(*planInput) {
	return func(in *planInput) {
		in.spec.Settings = append(in.spec.Settings, cluster.Setting{Path: location, Location: cluster.ParseLocation(location), Value: value})
	}
}

func has(key, value string) func(*planInput) {
	return func(in *planInput) { in.Guest.Live[key] = value }
}

func stopped(in *planInput)      { in.Guest.Power = lifecycle.Stopped }
func neverRestart(in *planInput) { in.spec.Policy.NeverRestart = true }
func inSnapshot(in *planInput)   { in.Snapshots = map[string]string{in.Guest.Live.Volume("scsi1"): "s1"} }

func TestPlanOfDisks(t *testing.T) {
	toNAS, grow := declare("scsi1.@storage", "nas"), declare("scsi1.size", "8G")
	drop := func(in *planInput) { delete(in.spec.Devices, "scsi1") }
	deleteData := func(in *planInput) { in.spec.Policy.DeleteRemovedDisks = true }
	missing := func(in *planInput) { delete(in.Guest.Live, "scsi1") }
	checkVMPlans(t, []planCase[*planInput]{
		{name: "as declared", given: all(declare("scsi1.@storage", "ceph"), declare("scsi1.size", "4G"))},
		{name: "move, then grow", given: all(toNAS, grow), steps: []string{"move scsi1 from ceph to nas (live, 4G)", "grow scsi1 from 4G to 8G"}},
		{name: "move while stopped", given: all(toNAS, stopped), steps: []string{"move scsi1 from ceph to nas (offline, 4G)"}},
		{name: "a move that cannot be live", given: declare("scsi1.@storage", "thick"),
			steps: []string{"restart, for: scsi1", "move scsi1 from ceph to thick (offline, 4G)", "start"}},
		{name: "that move without a restart", given: all(declare("scsi1.@storage", "thick"), neverRestart), refused: "restart: cannot move scsi1"},
		{name: "move out of a snapshot", given: all(toNAS, inSnapshot), refused: `snapshot "s1" uses it`},
		{name: "grow a borrowed volume", given: all(grow, has("scsi1", "ceph:vm-105-disk-0,size=4G")), refused: "belongs to VMID 105"},
		{name: "shrink", given: declare("scsi1.size", "2G"), refused: "disks never shrink"},
		{name: "add", given: all(missing, toNAS, grow), steps: []string{"add scsi1 on nas (8G)"}},
		{name: "add without a size", given: all(missing, toNAS), refused: "needs a size"},
		{name: "drop and keep", given: all(drop, stopped), steps: []string{"detach scsi1, and keep its data in ceph:vm-100-disk-1"}},
		{name: "drop and delete", given: all(drop, stopped, deleteData), steps: []string{"delete the data of scsi1 (ceph:vm-100-disk-1)"}},
		{name: "delete out of a snapshot", given: all(drop, deleteData, inSnapshot), refused: "cannot be deleted"},
		{name: "drop while protected", given: all(drop, has("protection", "1")), refused: "protection: scsi1 cannot be removed"},
		{name: "drop what we did not add", given: func(in *planInput) { delete(in.spec.Devices, "scsi0") }},
		{name: "an unknown disk is not dropped", given: all(drop, func(in *planInput) { in.spec.Unmanaged = input.Paths{"disks"} })},
	})
}

func TestPlanOfRestarts(t *testing.T) {
	cores := declare("cores", "4")
	checkVMPlans(t, []planCase[*planInput]{
		{name: "a live setting", given: declare("onboot", "1"), steps: []string{"set onboot"}},
		{name: "one restart for all", given: all(cores, declare("bios", "ovmf")), steps: []string{"set bios, cores", "restart, for: bios, cores", "start"}},
		{name: "not allowed", given: all(cores, neverRestart), steps: []string{"set cores"}},
		{name: "stopped", given: all(cores, stopped), steps: []string{"set cores"}},
		{name: "memory with hotplug", given: all(declare("memory.current", "2048"), has("hotplug", "memory")), steps: []string{"set memory"}},
		{name: "memory without", given: declare("memory.current", "2048"), steps: []string{"set memory", "restart, for: memory", "start"}},
		{name: "somebody else's pending change", given: func(in *planInput) { in.Guest.Pending["cores"] = "8" }},
		{name: "shut down first", given: all(cores, func(in *planInput) { in.spec.Policy.Power = lifecycle.Stopped }), steps: []string{"shut down", "set cores"}},
		{name: "left down by a killed run", given: all(stopped, func(in *planInput) { in.Guest.RestartTag = cluster.RestartTag }), steps: []string{"start"}},
		{name: "locked", given: all(declare("onboot", "1"), has("lock", "backup")), steps: []string{"wait for the guest's backup lock to clear", "set onboot"}},
	})
}

func TestPlanOfMigration(t *testing.T) {
	away := func(in *planInput) { in.Target = "pve2" }
	local, mapped := has("scsi1", "thick:vm-100-disk-1,size=4G"), has("hostpci0", "mapping=gpu")
	checkVMPlans(t, []planCase[*planInput]{
		{name: "live", given: away, steps: []string{"migrate from pve1 to pve2 (live)"}},
		{name: "stopped", given: all(away, stopped), steps: []string{"migrate from pve1 to pve2 (offline)"}},
		{name: "local disks", given: all(away, local), steps: []string{"migrate from pve1 to pve2 (live, with its local disks)"}},
		{name: "a mapped device", given: all(away, mapped),
			steps: []string{"restart, for: node (hostpci0 cannot migrate live)", "migrate from pve1 to pve2 (offline)", "start"}},
		{name: "that without a restart", given: all(away, mapped, neverRestart), refused: "node: the VM cannot migrate live"},
		{name: "a device of the host", given: all(away, has("hostpci0", "0000:01:00")), refused: "Use a resource mapping"},
		{name: "a local ISO", given: all(away, has("ide2", "local:iso/a.iso,media=cdrom")), refused: "which is only on pve1"},
		{name: "a local snapshot", given: all(away, local, inSnapshot), refused: "cannot send snapshots"},
	})
}

func TestPlanOfCloudInit(t *testing.T) {
	with := func(ci CloudInit) func(*planInput) { return func(in *planInput) { in.spec.CloudInit = ci } }
	wanted, native := with(CloudInit{Wanted: true}), has("ide2", "ceph:vm-100-cloudinit,media=cdrom")
	ours := all(native, func(in *planInput) { in.record.CloudInitSlot = "ide2" })
	const empty = "empty the cloud-init drive at ide2"
	checkVMPlans(t, []planCase[*planInput]{
		{name: "as declared", given: all(wanted, native)},
		{name: "a drive that is not ours", given: native},
		{name: "a new drive", given: wanted, steps: []string{"add a cloud-init drive on ceph at ide2"}},
		{name: "an edit", given: all(wanted, native, declare("ciuser", "ops")), steps: []string{"set ciuser", "regenerate the cloud-init drive"}},
		{name: "another storage", given: all(ours, with(CloudInit{Wanted: true, Storage: "nas"})),
			steps: []string{empty, "add a cloud-init drive on nas at ide2"}},
		{name: "user data", given: all(ours, with(CloudInit{Wanted: true, UserData: "#cloud-config"})),
			steps: []string{empty, "note that a seed goes to pve1/nas", "write a cloud-init seed to nas, and attach it at ide2"}},
		{name: "a standalone seed", given: with(CloudInit{Wanted: true, Seed: "nas:iso/s.iso"}), steps: []string{"attach the seed nas:iso/s.iso at ide2"}},
		{name: "dropped", given: all(ours, stopped), steps: []string{empty, "remove ide2"}},
		{name: "a slot in use", given: with(CloudInit{Wanted: true, Slot: "scsi1"}), refused: "cloudInit.slot: scsi1 holds another drive"},
	})
}
