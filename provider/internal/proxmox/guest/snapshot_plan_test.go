package guest

import (
	"testing"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

func takenSnapshot() *snapshotInput {
	return &snapshotInput{name: "s1", record: &SnapshotRecord{}, guest: stoppedVM().Guest, found: &Snapshot{Description: "text"}}
}

func TestSnapshotPlan(t *testing.T) {
	type in = *snapshotInput
	const take, describe = "take the snapshot s1", "set the description of snapshot s1"
	isNew := func(key, value string) func(in) {
		return func(s in) {
			s.found, s.disksAllow = nil, true
			s.guest.Live[key] = value
		}
	}
	plan := func(s in) snapshotPlan { return s.plan(SnapshotSpec{Label: cluster.Label{Text: new("text")}}) }
	checkPlans(t, takenSnapshot, plan, []planCase[in]{
		{name: "as declared"},
		{name: "locked, with nothing to do", given: func(s in) { s.guest.Live["lock"] = "backup" }},
		{name: "new", given: isNew("lock", ""), steps: []string{take}},
		{name: "new and locked", given: isNew("lock", "backup"), steps: []string{"wait for the guest's backup lock to clear", take}},
		{name: "another description", given: func(s in) { s.found.Description = "old" }, steps: []string{describe}},
		{name: "still marked", given: func(s in) { s.found.marker = "m" }, steps: []string{describe}},
		{name: "half taken", given: func(s in) { s.found.broken, s.record.Marker = true, "m" }, steps: []string{"delete the snapshot s1"}},
		{name: "broken later", given: func(s in) { s.found.broken = true }},
		{name: "name taken", given: func(s in) { s.found, s.namesake = nil, s.found }, refused: "name: VM 100 already has a snapshot s1"},
		{name: "raw disks", given: func(s in) { s.found = nil }, refused: "scsi0 is ceph:vm-100-disk-0"},
		{name: "template", given: isNew("template", "1"), refused: "is a template"},
		{name: "hibernated", given: isNew("lock", "suspended"), refused: "is hibernated"},
		{name: "holder", given: isNew("description", cluster.HolderNotePrefix+"{}"), refused: "only holds a standalone Disk"},
	})
}

func TestSnapshotDeletePlan(t *testing.T) {
	type in = *snapshotInput
	checkPlans(t, takenSnapshot, in.planDelete, []planCase[in]{
		{name: "ours", steps: []string{"delete the snapshot s1"}},
		{name: "running", given: func(s in) { s.guest.Power = lifecycle.Running }, steps: []string{"delete the snapshot s1"}},
		{name: "somebody else's", given: func(s in) { s.found, s.namesake = nil, s.found }},
		{name: "hibernated", given: func(s in) { s.guest.Live["lock"] = "suspended" }, refused: "is hibernated"},
	})
}
