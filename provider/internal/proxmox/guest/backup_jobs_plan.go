package guest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Leaving is what the program says about the end of a guest. Without it, a destroy leaves the backup jobs as they are.
type Leaving struct {
	// Owner is the resource's URN.
	Owner string
	// ChoseVMID is set if the program declared the VMID, which can therefore come back.
	ChoseVMID bool
	// CreateIsNext is set if a replacement is made after this delete. NextVMID is the one that it declares, or zero.
	CreateIsNext bool
	NextVMID     int
}

// A jobEditor returns a backup job as it is to be. It must not write to the job that it gets.
type jobEditor func(cluster.BackupJob) cluster.BackupJob

// departure is what becomes of a destroyed guest's place in the backup jobs.
type departure struct {
	vmid int
	// successor is the replacement that exists, and awaited the mark for one that is yet to be made.
	successor int
	awaited   string
	// keepsVMID is set if the VMID can come back.
	keepsVMID bool
}

// handsOver reports whether a replacement is to get the guest's place.
func (d departure) handsOver() bool { return d.successor != 0 || d.awaited != "" }

// edit is the [jobEditor] for a job that the program does not declare.
func (d departure) edit(job cluster.BackupJob) cluster.BackupJob {
	key, vmids := job.List()
	switch {
	case !job.Names(d.vmid):
	case d.successor != 0:
		return withList(job, collections.With(without(vmids, d.vmid), d.successor))
	case d.awaited != "":
		marked := job
		marked.Awaited = collections.With(slices.Clone(job.Awaited), d.awaited)
		if utf8.RuneCountInString(marked.MarkedComment()) <= cluster.MaxJobComment {
			return marked
		}
	case !d.keepsVMID && (key == "exclude" || len(without(vmids, d.vmid)) > 0):
		return withList(job, without(vmids, d.vmid))
	}
	return job
}

// awaitedPrefix begins the entry of a job's mark that waits for a resource's next guest. The former VMID follows it.
func awaitedPrefix(owner string) string { return lifecycle.Hash(owner)[:8] + "-" }

// arrival is a new guest's claim to the places of the one before it.
type arrival struct {
	vmid   int
	prefix string
	// former has, by job, the VMID of the guest that this run has deleted for it. A job's comment may have had no room to say so.
	former map[string]int
	// reused holds the former VMIDs that other guests have by now.
	reused map[int]bool
}

// formerIn returns the VMID whose place in a job the guest takes, or zero.
func (a arrival) formerIn(job cluster.BackupJob) int {
	for _, entry := range job.Awaited {
		if text, isOurs := strings.CutPrefix(entry, a.prefix); isOurs {
			vmid, _ := strconv.Atoi(text) // The mark's pattern allows only digits.
			return vmid
		}
	}
	return a.former[job.ID]
}

// unmark is the [jobEditor] for a job that the program declares.
func (a arrival) unmark(job cluster.BackupJob) cluster.BackupJob {
	job.Awaited = slices.DeleteFunc(slices.Clone(job.Awaited), func(entry string) bool { return strings.HasPrefix(entry, a.prefix) })
	return job
}

// edit is the [jobEditor] for any other. In doubt about a former VMID, its new guest is backed up.
func (a arrival) edit(job cluster.BackupJob) cluster.BackupJob {
	former := a.formerIn(job)
	key, vmids := job.List()
	job = a.unmark(job)
	if former == 0 || former == a.vmid || len(vmids) == 0 {
		return job
	}
	if key == "exclude" || !a.reused[former] {
		vmids = without(vmids, former)
	}
	return withList(job, collections.With(vmids, a.vmid))
}

func without(vmids []int, vmid int) []int {
	return slices.DeleteFunc(slices.Clone(vmids), func(other int) bool { return other == vmid })
}

func withList(job cluster.BackupJob, vmids []int) cluster.BackupJob {
	key, _ := job.List()
	job.Config = collections.CopyMap(job.Config)
	job.Config[key] = joinVMIDs(vmids)
	return job
}

func joinVMIDs(vmids []int) string {
	texts := make([]string, len(vmids))
	for i, vmid := range vmids {
		texts[i] = strconv.Itoa(vmid)
	}
	return strings.Join(texts, ",")
}

// jobChange returns the parameters that turn one job into another. They are empty if the two are alike.
func jobChange(from, to cluster.BackupJob) api.Params {
	params := api.Params{}
	key, before := from.List()
	switch _, after := to.List(); {
	case slices.Equal(before, after):
	case len(after) == 0:
		params["delete"] = key
	default:
		params[key] = joinVMIDs(after)
	}
	if from.MarkedComment() != to.MarkedComment() {
		params["comment"] = to.MarkedComment()
	}
	return params
}

// describeLeftover says what comes of a VMID that stays in a job without its guest.
func describeLeftover(job cluster.BackupJob, vmid int) string {
	if key, _ := job.List(); key == "exclude" {
		return fmt.Sprintf("%s still excludes %d, so it will not back up the next guest with that VMID", job, vmid)
	}
	return fmt.Sprintf("%s still names %d. Its runs report an error until a guest has that VMID, and then prune this one's backups", job, vmid)
}
