package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// BackupJobsPath takes the requests that list and create backup jobs.
const BackupJobsPath = "/cluster/backup"

// MaxJobComment is the server's limit, in characters.
const MaxJobComment = 512

// A BackupJob is a scheduled backup, whoever made it.
type BackupJob struct {
	ID string
	// Config has its keys as a request spells them. A list has a line for each element.
	Config Config
	// Comment is without our mark. Awaited has the entries of that: the guests whose replacements are yet to take their place.
	Comment string
	Awaited []string
}

// awaitedMark ends the comment of a job from the delete of a guest until the create of its replacement.
var awaitedMark = regexp.MustCompile(` ?\[pulumi-virt: replacing((?: [0-9a-f]{8}-\d+)+)\]$`)

// MarkedComment is the comment as it is to be stored.
func (j BackupJob) MarkedComment() string {
	if len(j.Awaited) == 0 {
		return j.Comment
	}
	return strings.TrimSpace(j.Comment + " [pulumi-virt: replacing " + strings.Join(j.Awaited, " ") + "]")
}

func (j BackupJob) String() string { return "backup job " + j.ID }

// Storage is where the job writes, unless a node's vzdump.conf names another default.
func (j BackupJob) Storage() string { return cmp.Or(j.Config["storage"], "local") }

// IsEnabled reports whether the job runs.
func (j BackupJob) IsEnabled() bool { return !j.Config.Has("enabled") || j.Config.IsOn("enabled") }

// List returns the key in which the job names guests, which is vmid or exclude, and their VMIDs.
// A job of a pool names none (get_included_guests in VZDump.pm).
func (j BackupJob) List() (key string, vmids []int) {
	key = "exclude"
	if j.Config.Has("vmid") {
		key = "vmid"
	}
	for _, text := range api.SplitList(j.Config[key]) {
		if vmid, err := strconv.Atoi(text); err == nil && !j.Config.Has("pool") {
			vmids = append(vmids, vmid)
		}
	}
	return key, vmids
}

// Names reports whether the job has a VMID in its list, to back it up or to leave it out.
func (j BackupJob) Names(vmid int) bool {
	_, vmids := j.List()
	return slices.Contains(vmids, vmid)
}

// Covers reports whether the job backs a guest up.
func (j BackupJob) Covers(guest ListedGuest) bool {
	switch {
	case !j.IsEnabled(), cmp.Or(j.Config["node"], guest.Node) != guest.Node:
		return false
	case j.Config.Has("pool"):
		return guest.Pool == j.Config["pool"]
	case j.Config.Has("vmid"):
		return j.Names(guest.VMID)
	}
	return j.Config.IsOn("all") && !j.Names(guest.VMID)
}

// BackupJobs lists the jobs as they are now. That needs Sys.Audit.
func (c *Cluster) BackupJobs(ctx context.Context) (jobs []BackupJob, err error) {
	var rows []map[string]jobValue
	err = c.API.Get(ctx, BackupJobsPath, nil, &rows)
	for _, row := range rows {
		job := BackupJob{ID: string(row["id"]), Comment: string(row["comment"]), Config: Config{}}
		for key, value := range row {
			if !slices.Contains([]string{"id", "type", "comment", "next-run"}, key) {
				job.Config[key] = string(value)
			}
		}
		if m := awaitedMark.FindStringSubmatch(job.Comment); m != nil {
			job.Comment, job.Awaited = strings.TrimSuffix(job.Comment, m[0]), strings.Fields(m[1])
		}
		jobs = append(jobs, job)
	}
	return jobs, err
}

// jobValue is the value of a key. The server takes a property string, and sends it back as an object.
type jobValue string

// UnmarshalJSON takes any JSON value.
func (v *jobValue) UnmarshalJSON(data []byte) (err error) {
	switch data[0] {
	case '{':
		var object map[string]api.Text
		err = json.Unmarshal(data, &object)
		options := Options{}
		for name, value := range object {
			options[name] = string(value)
		}
		*v = jobValue(options.Print(""))
	case '[':
		var list []string
		err = json.Unmarshal(data, &list)
		*v = jobValue(strings.Join(list, "\n"))
	default:
		var text api.Text
		err = json.Unmarshal(data, &text)
		*v = jobValue(text)
	}
	return err
}
