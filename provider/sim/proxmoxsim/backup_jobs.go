package proxmoxsim

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// Backup jobs follow API2/Backup.pm. They are stored and purged, and never run.

type backupJob struct {
	id   string
	conf config.Settings
}

// backupJobs is in the order of creation, as jobs.cfg is.
type backupJobs []*backupJob

// jobOptions are those that an update can delete.
const jobOptions = `vmid:vmids exclude:vmids all:bool pool:str node:node storage:storage mode:(snapshot|suspend|stop)
	compress:(0|1|gzip|lzo|zstd) pigz:int zstd:int quiet:bool stdexcludes:bool exclude-path:list stop:bool
	mailto:mailto mailnotification:(always|failure) notification-mode:(auto|legacy-sendmail|notification-system)
	tmpdir:str dumpdir:str script:str bwlimit:int[0..] ionice:int[0..8] performance:performance fleecing:fleecing
	lockwait:int[0..] stopwait:int[0..] prune-backups:prune-backups remove:bool notes-template:str<1024 protected:bool
	pbs-change-detection-mode@8.3:(legacy|data|metadata) comment:str<512 repeat-missed:bool`

var jobSchema = config.ParseSchema(jobOptions)

func addBackupJobRoutes() {
	const params = jobOptions + " schedule:calendar-event starttime:str dow:str enabled:bool"
	open("GET /cluster/backup", "/ Sys.Audit", "", listBackupJobs)
	open("GET /cluster/backup/{id}", "/ Sys.Audit", "", showBackupJob)
	protected("GET /cluster/backup/{id}/included_volumes", "/ Sys.Audit", "", listIncludedVolumes)
	protected("GET /cluster/backup-info/not-backed-up", "/ Sys.Audit", "", listNotBackedUp)
	protected("POST /cluster/backup", "/ Sys.Modify", params+" id:configid", createBackupJob)
	protected("PUT /cluster/backup/{id}", "/ Sys.Modify", params+" delete:str", updateBackupJob)
	protected("DELETE /cluster/backup/{id}", "/ Sys.Modify", "", deleteBackupJob)
	protected("GET STORE/prunebackups", "/storage/{storage} Datastore.Audit Datastore.AllocateSpace", "prune-backups:prune-backups type:(qemu|lxc) vmid:vmid", previewPruning)
	open("GET /cluster/jobs/schedule-analyze", "", "!schedule:calendar-event starttime:int iterations:int[1..100]", analyzeSchedule)
}

// BackupJob returns the keys of a job, or nil if there is none with that id.
func (c *Cluster) BackupJob(id string) map[string]string {
	c.enter()
	defer c.leave()
	if job := c.backupJobs.find(id); job != nil {
		return job.conf.Clone()
	}
	return nil
}

func (jobs backupJobs) find(id string) *backupJob {
	if i := slices.IndexFunc(jobs, func(job *backupJob) bool { return job.id == id }); i >= 0 {
		return jobs[i]
	}
	return nil
}

// purge takes a VMID out of every job, and deletes a job that it leaves with none (VZDump/Plugin.pm).
func (jobs *backupJobs) purge(vmid int) {
	*jobs = slices.DeleteFunc(*jobs, func(job *backupJob) bool {
		key := "exclude"
		if job.conf.Has("vmid") {
			key = "vmid"
		}
		rest := slices.DeleteFunc(config.SplitList(job.conf[key]), func(id string) bool { return id == strconv.Itoa(vmid) })
		job.conf[key] = strings.Join(rest, ",")
		if len(rest) == 0 {
			delete(job.conf, key)
		}
		return key == "vmid" && len(rest) == 0
	})
}

func (job *backupJob) row() object {
	row := object{"id": job.id, "type": "vzdump"}
	for key, value := range job.conf {
		switch kind := jobSchema[key].Kind; {
		case key == "enabled", kind == "bool", strings.HasPrefix(kind, "int"):
			row[key] = int(config.ToFloat(value))
		case kind == "list":
			row[key] = strings.Split(value, "\n")
		case key == "prune-backups", key == "performance", key == "fleecing":
			row[key] = propertyObject(key, value)
		default:
			row[key] = value
		}
	}
	return row
}

// propertyObject is a parsed property string. Only its booleans become numbers.
func propertyObject(format, text string) object {
	parsed := object{}
	for key, value := range config.ParseAs(format, text) {
		parsed[key] = value
		if key == "enabled" || key == "keep-all" {
			parsed[key] = int(config.ToFloat(value))
		}
	}
	return parsed
}

// nextRun is made up, since no job runs.
func nextRun() time.Time { return time.Now().Add(24 * time.Hour) }

func analyzeSchedule(*call) any {
	return []object{{"timestamp": nextRun().Unix(), "utc": nextRun().UTC().Format(time.ANSIC)}}
}

func listBackupJobs(r *call) any {
	rows := []object{}
	for _, job := range r.cluster.backupJobs {
		row := job.row()
		row["next-run"] = nextRun().Unix()
		rows = append(rows, row)
	}
	return rows
}

func showBackupJob(r *call) any {
	job := r.cluster.backupJobs.find(r.args["id"])
	badParamIf(job == nil, "id", "No such job '%s'", r.args["id"])
	return job.row()
}

// underJobsLock runs fn as cfs_lock_file does, which turns a 400 into the text of a 500.
func underJobsLock(fn func()) any {
	err := try(fn)
	if err == nil {
		return nil
	}
	text := err.Message
	if err.Status != http.StatusInternalServerError {
		text = fmt.Sprintf("%d %s", err.Status, err.Message)
	}
	for _, name := range sortedKeys(err.Params) {
		text += "\n" + name + ": " + err.Params[name]
	}
	panic(&Error{Status: http.StatusInternalServerError, Message: text})
}

// jobParams checks what a create and an update have in common, and returns the keys to store.
func (r *call) jobParams() config.Settings {
	params := r.args.Clone()
	for _, key := range []string{"notes-template", "protected"} {
		badParamIf(params.Has(key) && !params.Has("storage"), "storage", "missing property required by '%s'", key)
	}
	for _, key := range []string{"tmpdir", "dumpdir", "script"} {
		badParamIf(params.Has(key) && r.user != rootUser, key, "Only root may set this option.")
	}
	if pool := params["pool"]; pool != "" {
		if r.cluster.pools[pool] == nil {
			panic(&Error{Status: http.StatusForbidden, Message: "Permission check failed (pool '" + pool + "' does not exist)"})
		}
		r.need("/pool/"+pool, "VM.Backup")
	}
	if params.Has("starttime") {
		badParamIf(params.Has("schedule"), "starttime", "'starttime' and 'schedule' cannot both be set")
		params["schedule"] = strings.TrimSpace(params["dow"] + " " + params["starttime"])
	}
	if params.Has("exclude-path") {
		params["exclude-path"] = strings.Join(r.params["exclude-path"], "\n")
	}
	if params.Has("prune-backups") {
		params["prune-backups"] = config.PrintProperties("", config.Retention(params["prune-backups"]))
	}
	for _, key := range []string{"id", "delete", "starttime", "dow"} {
		delete(params, key)
	}
	return params
}

func (r *call) needJobStorage(conf config.Settings) {
	r.need("/storage/"+cmp.Or(conf["storage"], "local"), "Datastore.Allocate")
}

// verifyJob is verify_vzdump_parameters.
func verifyJob(conf config.Settings, whole bool) {
	if conf["vmid"] != "" {
		badParamIf(conf.On("all"), "all", "option conflicts with option 'vmid'")
		badParamIf(conf["exclude"] != "", "exclude", "option conflicts with option 'vmid'")
		badParamIf(conf["pool"] != "", "pool", "option conflicts with option 'vmid'")
	}
	checkNotesTemplate(conf["notes-template"])
	for key, value := range conf {
		dieIf(key != "exclude-path" && strings.ContainsAny(value, "\r\n"), "property contains a line feed")
	}
	if conf.Has("exclude") && conf["pool"] == "" {
		conf["all"] = "1"
	}
	badParamIf(whole && !conf.On("all") && !conf.On("stop") && conf["pool"]+conf["vmid"] == "", "vmid", "property is missing")
}

// asStored is what jobs.cfg gives back.
func asStored(conf config.Settings) config.Settings {
	for key, value := range conf {
		conf[key] = strings.TrimSpace(value)
		if conf[key] == "" {
			delete(conf, key)
		}
	}
	return conf
}

func createBackupJob(r *call) any {
	r.needJobStorage(r.args)
	conf := r.jobParams()
	badParamIf(!conf.Has("schedule"), "schedule", "neither 'starttime' nor 'schedule' were set")
	conf["enabled"] = cmp.Or(conf["enabled"], "1")
	id := cmp.Or(r.args["id"], uuid.NewString())
	return underJobsLock(func() {
		dieIf(r.cluster.backupJobs.find(id) != nil, "Job '%s' already exists", id)
		verifyJob(conf, true)
		r.cluster.backupJobs = append(r.cluster.backupJobs, &backupJob{id, asStored(conf)})
	})
}

func updateBackupJob(r *call) any {
	deletes := config.SplitList(r.args["delete"])
	if r.args.Has("storage") || slices.Contains(deletes, "storage") {
		r.needJobStorage(r.args)
	}
	params := r.jobParams()
	return underJobsLock(func() {
		dieIf(len(params)+len(deletes) == 0, "no options specified")
		verifyJob(params, false)
		job := r.cluster.backupJobs.find(r.args["id"])
		dieIf(job == nil, "no such vzdump job")
		dieIf(job.conf.Has("dumpdir") && r.user != rootUser, "only root@pam may edit jobs with a 'dumpdir' option.")
		if !job.conf.Has("dumpdir") {
			r.needJobStorage(job.conf)
		}
		conf := job.conf.Clone()
		for _, key := range deletes {
			badParamIf(jobSchema[key].Kind == "", "delete", "unknown option '%s'", key)
			delete(conf, key)
		}
		maps.Copy(conf, params)
		dropOtherSelections(conf, params)
		verifyJob(conf, true)
		job.conf = asStored(conf)
	})
}

func dropOtherSelections(conf, params config.Settings) {
	if conf.Has("exclude") && !conf.Has("pool") {
		conf["all"] = "1"
	}
	var others []string
	switch {
	case params.Has("vmid"):
		others = []string{"all", "exclude", "pool"}
	case params.On("all"):
		others = []string{"vmid", "pool"}
	case conf["pool"] != "":
		others = []string{"vmid", "all", "exclude"}
	}
	for _, key := range others {
		delete(conf, key)
	}
}

func deleteBackupJob(r *call) any {
	return underJobsLock(func() {
		job := r.cluster.backupJobs.find(r.args["id"])
		badParamIf(job == nil, "id", "No such job '%s'", r.args["id"])
		r.cluster.backupJobs = slices.DeleteFunc(r.cluster.backupJobs, func(other *backupJob) bool { return other == job })
	})
}

// previewPruning is the dry run of a retention (API2/Storage/PruneBackups.pm).
func previewPruning(r *call) any {
	st := r.cluster.storages.storeOn(r.node, r.args["storage"])
	r.volumes().activate(st)
	keep := retention(config.ParseAs("prune-backups", cmp.Or(r.args["prune-backups"], st.PruneBackups)))
	rows := []object{}
	for _, vol := range st.matching(func(vol *volume) bool { return vol.archive != nil }) {
		kind, mark := vol.archive.kind, "keep"
		if cmp.Or(r.vmid, vol.owner) != vol.owner || cmp.Or(r.args["type"], kind) != kind {
			continue
		}
		if vol.archive.protected {
			mark = "protected"
		} else if slices.Contains(keep.surplus(st.backupsOf(kind, vol.owner)), vol) {
			mark = "remove"
		}
		rows = append(rows, object{"volid": vol.id(), "ctime": vol.takenAt().Unix(), "type": kind, "vmid": vol.owner, "mark": mark})
	}
	return rows
}
