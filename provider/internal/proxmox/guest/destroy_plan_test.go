package guest

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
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

// stoppedVM is the state of an operation on VM 100, which has one disk and declares nothing.
func stoppedVM() *State {
	s := NewState(&Spec{}, new(Record{VMID: 100, Applied: map[string]string{}}))
	s.Guest = &cluster.Guest{
		Kind: cluster.QEMU, VMID: 100, Node: "pve1", Status: cluster.Status{Power: lifecycle.Stopped},
		Live: cluster.Config{"scsi0": "ceph:vm-100-disk-0,size=4G"}, Pending: cluster.Config{}, Marks: map[string]string{},
	}
	return s
}

func TestDestroyPlan(t *testing.T) {
	type in = *destroyInput
	const remove, free = "delete VM 100", "free scsi0"
	task := func(kind string) func(in) {
		return func(d in) { d.tasks = []api.UPID{api.UPID("UPID:pve1:0A:0:0:" + kind + ":100:root@pam:")} }
	}
	start := func() in { return &destroyInput{State: stoppedVM(), marked: true} }
	checkPlans(t, start, in.plan, []planCase[in]{
		{name: "volumes go before the guest", steps: []string{free, remove}},
		{name: "the mark comes first", given: func(d in) { d.marked = false }, steps: []string{"mark VM 100 as being destroyed", remove}},
		{name: "a holder gets no mark", given: func(d in) { d.marked, d.Spec.Holder = false, true }, steps: []string{free, remove}},
		{name: "running", given: func(d in) { d.Guest.Power = lifecycle.Running }, steps: []string{"stop VM 100", remove}},
		{name: "a shutdown is aborted", given: task("qmshutdown"), steps: []string{"abort task qmshutdown 100 on pve1"}},
		{name: "a destroy is followed", given: task("qmdestroy"), steps: []string{"finish task qmdestroy 100 on pve1"}},
		{name: "a move is awaited", given: task("qmmove"), steps: []string{"wait for task qmmove 100 on pve1 (0A)"}},
		{name: "locked", given: func(d in) { d.Guest.Live["lock"] = "backup" }, steps: []string{"wait for the guest's backup lock to clear"}},
		{name: "under HA", given: func(d in) { d.Guest.HAManaged = true }, steps: []string{"take the guest out of HA"}},
		{name: "a loan", given: func(d in) { d.loans = []string{"105-a"} }, steps: []string{"hand Disk 105-a back to its holder", remove}},
		{name: "a borrowed volume stays", given: func(d in) { d.Guest.Live["scsi1"] = "ceph:vm-105-disk-0" }, steps: []string{free, remove}},
		{name: "pending and unused volumes go too", given: func(d in) {
			d.Guest.Pending["scsi1"] = "ceph:vm-100-disk-1"
			d.Guest.Live["unused0"] = "ceph:vm-100-disk-2"
		}, steps: []string{"free scsi0, scsi1, unused0", remove}},
		{name: "the task frees", given: func(d in) { d.taskFrees = true }, steps: []string{remove}},
		{name: "freed volumes are checked", given: func(d in) { clear(d.Guest.Live) }, steps: []string{"see that the volumes are gone", remove}},
		{name: "files go before the guest", given: func(d in) { d.files = "delete files" }, steps: []string{free, "delete files", remove}},
		{name: "a template", given: func(d in) { d.Guest.Live["template"], d.marked = "1", false },
			steps: []string{"see that the template has no linked clones", free, remove}},
		{name: "all gone", given: func(d in) { d.gone, d.volumesGone = true, true }},
		{name: "gone, with much left", given: func(d in) {
			d.gone = true
			d.orphans = []string{"ceph:vm-100-disk-0"}
			d.record.Applied["ha"] = ""
			d.files = "delete files"
		}, steps: []string{"claim VMID 100 again, to free ceph:vm-100-disk-0", "take the guest out of HA", "delete files"}},
	})
}
