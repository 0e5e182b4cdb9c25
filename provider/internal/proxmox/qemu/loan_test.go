package qemu

import (
	"testing"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// lentDisk is VM 100 just after Disk 105-a was copied through it. The functions below are the stages that follow.
func lentDisk() *planInput {
	in, h := vmInput(), diskHolder()
	in.Guest.Live = cluster.Config{"scsi1": "nas:vm-100-disk-1", "unused0": originalVolume}
	h.note.User, h.note.Loan = claimOf(in.Guest), &loan{Slot: "scsi1", Drive: originalVolume, Start: true}
	in.holders = map[string]*holder{"105-a": h}
	return in
}

func handedBack(in *planInput) {
	stopped(in)
	delete(in.Guest.Live, "scsi1")
	in.holders["105-a"].Live["scsi1"] = "nas:vm-105-disk-1"
}

func attachedAgain(in *planInput) {
	handedBack(in)
	in.Guest.Live["scsi1"] = "nas:vm-105-disk-1"
}

func originalTakenOff(in *planInput) {
	attachedAgain(in)
	delete(in.Guest.Live, "unused0")
}

func neverCopied(in *planInput) { in.Guest.Live = cluster.Config{"scsi1": originalVolume} }
func userGone(in *planInput)    { in.Guest = nil }

func TestPlanReturn(t *testing.T) {
	checkPlans(t, lentDisk, func(in *planInput) loanPlan { return planReturn(in.holders["105-a"], in.Guest) }, []planCase[*planInput]{
		{name: "lent", steps: []string{"hand the moved Disk back to its holder"}},
		{name: "handed back", given: handedBack, steps: []string{"attach the moved Disk again as scsi1"}},
		{name: "attached again", given: attachedAgain},
		{name: "attached elsewhere", given: all(handedBack, has("scsi2", "nas:vm-105-disk-1"))},
		{name: "never copied", given: neverCopied},
		{name: "the VM is gone", given: userGone},
	})
}

func TestPlanLoanEnd(t *testing.T) {
	const closeLoan = "close the move of Disk 105-a"
	holderLacks := func(key string) func(*planInput) {
		return func(in *planInput) { delete(in.holders["105-a"].Live, key) }
	}
	checkPlans(t, lentDisk, func(in *planInput) loanPlan { return planLoanEnd(in.holders["105-a"], in.Guest) }, []planCase[*planInput]{
		{name: "lent", steps: []string{"hand the moved Disk back to its holder"}},
		{name: "attached again", given: attachedAgain, steps: []string{"take the original off VM 100"}},
		{name: "a protected VM keeps its entry", given: all(attachedAgain, has("protection", "1")), steps: []string{"unprotect the holder"}},
		{name: "taken off", given: originalTakenOff, steps: []string{"unprotect the holder"}},
		{name: "unprotected", given: all(originalTakenOff, holderLacks("protection")), steps: []string{"let go of " + originalVolume}},
		{name: "freed", given: all(originalTakenOff, holderLacks("scsi0")), steps: []string{closeLoan}},
		{name: "never copied, so the original stays", given: neverCopied, steps: []string{closeLoan}},
		{name: "the VM is gone, so the original stays", given: userGone, steps: []string{closeLoan}},
	})
}

func TestPlanRestartForDisks(t *testing.T) {
	const handBack = "hand Disk 105-a back to its holder"
	neverRan := func(in *planInput) { in.holders["105-a"].note.Loan.Start = false }
	checkPlans(t, lentDisk, (*planInput).planRestartForDisks, []planCase[*planInput]{
		{name: "running", steps: []string{"restart, for: scsi1", handBack}},
		{name: "taken down", given: stopped, steps: []string{handBack, "start"}},
		{name: "never ran", given: all(stopped, neverRan), steps: []string{handBack}},
		{name: "attached again", given: attachedAgain, steps: []string{"start"}},
		{name: "running again", given: all(attachedAgain, func(in *planInput) { in.Guest.Power = lifecycle.Running })},
		{name: "locked", given: all(attachedAgain, has("lock", "backup")), steps: []string{"wait for the guest's backup lock to clear", "start"}},
		{name: "the copy is in a snapshot", given: inSnapshot, refused: "cannot go back to its holder"},
		{name: "a pending change names the original", given: func(in *planInput) { in.Guest.Pending["scsi1"] = originalVolume }, refused: "Revert that first"},
	})
}
