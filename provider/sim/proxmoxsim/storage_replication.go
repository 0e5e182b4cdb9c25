package proxmoxsim

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// replicationJob keeps copies of a VM's ZFS volumes on another node. No schedule is simulated: a job
// runs when it is made, when it is asked to, and in a migration to its target.
type replicationJob struct {
	id             string
	guest, number  int
	source, target *node
	options        config.Settings
	lastSync       int64
	failure        *Error
}

func addReplicationRoutes() {
	open("GET /cluster/replication", "", "", listReplication)
	open("GET /cluster/replication/{id}", "", "", showReplication)
	protected("POST /cluster/replication", "", "!id:str !target:node !type:(local) comment:str<4096 disable:bool rate:str schedule:str<128", createReplication)
	protected("DELETE /cluster/replication/{id}", "", "force:bool keep:bool", deleteReplication)
	protected("GET NODE/replication", "", "guest:vmid", replicationStatus)
	protected("POST NODE/replication/{id}/schedule_now", "", "", scheduleReplication)
}

func (c *Cluster) jobsOf(id int) []*replicationJob {
	return slices.DeleteFunc(sortedValues(c.replication), func(job *replicationJob) bool { return job.guest != id })
}

// redirectJobs has a VM's jobs follow it to its node. One whose target it has reached now points back.
func (c *Cluster) redirectJobs(v *vm) {
	for _, job := range c.jobsOf(v.id) {
		if job.target == v.node {
			job.target = job.source
		}
		job.source = v.node
	}
}

func (c *Cluster) jobTo(id int, target *node) *replicationJob {
	for _, job := range c.jobsOf(id) {
		if job.target == target {
			return job
		}
	}
	return nil
}

// dropJobs forgets a VM's jobs and nothing else, so its replicas stay (remove_vmid_jobs in ReplicationConfig.pm).
func (c *Cluster) dropJobs(id int) {
	maps.DeleteFunc(c.replication, func(_ string, job *replicationJob) bool { return job.guest == id })
}

func (job *replicationJob) row() object {
	row := object{"id": job.id, "type": "local", "guest": job.guest, "jobnum": job.number, "source": job.source.Name, "target": job.target.Name}
	for key, value := range job.options {
		row[key] = value
	}
	if job.options.Has("disable") {
		row["disable"] = flag(job.options.On("disable"))
	}
	return row
}

func (r *call) visibleJobs() (jobs []*replicationJob) {
	for _, id := range sortedKeys(r.cluster.vms) {
		if r.can(vmPath(id), "VM.Audit") {
			jobs = append(jobs, r.cluster.jobsOf(id)...)
		}
	}
	return jobs
}

func listReplication(r *call) any {
	rows := []object{}
	for _, job := range r.visibleJobs() {
		rows = append(rows, job.row())
	}
	return rows
}

func replicationStatus(r *call) any {
	rows := []object{}
	for _, job := range r.visibleJobs() {
		if job.source != r.node || r.args.Number("guest", job.guest) != job.guest {
			continue
		}
		row := job.row()
		row["vmtype"], row["last_sync"], row["fail_count"] = "qemu", job.lastSync, flag(job.failure != nil)
		if job.failure != nil {
			row["error"] = job.failure.Message
		}
		rows = append(rows, row)
	}
	return rows
}

func (r *call) namedJob() *replicationJob {
	job := r.cluster.replication[r.args["id"]]
	dieIf(job == nil, "no such replication job '%s'", r.args["id"])
	return job
}

func showReplication(r *call) any {
	job := r.namedJob()
	r.need(vmPath(job.guest), "VM.Audit")
	return job.row()
}

func (r *call) needReplicate(id int) {
	if r.cluster.version >= 900 {
		r.need(vmPath(id), "VM.Replicate")
	} else {
		r.need("/storage", "Datastore.Allocate")
	}
}

var jobID = regexp.MustCompile(`^([1-9]\d{2,8})-(\d{1,9})$`)

func createReplication(r *call) any {
	m := jobID.FindStringSubmatch(r.args["id"])
	badParamIf(m == nil, "id", "invalid format - invalid replication job id '%s'", r.args["id"])
	job := &replicationJob{id: m[0], target: r.cluster.nodes.find(r.args["target"]), options: r.args.Without("id", "type", "target")}
	job.guest, _ = strconv.Atoi(m[1])
	job.number, _ = strconv.Atoi(m[2])
	r.needReplicate(job.guest)
	v := r.cluster.vms[job.guest]
	dieIf(v == nil, "Guest '%d' does not exist.", job.guest)
	dieIf(job.target == nil, "Target '%s' does not exist.", r.args["target"])
	dieIf(job.target == v.node, "Source and target must not be identical")
	dieIf(len(r.cluster.replicable(v, true)) == 0, "No replicatable volumes found")
	dieIf(r.cluster.replication[job.id] != nil, "replication job '%s' already exists", job.id)
	dieIf(r.cluster.jobTo(v.id, job.target) != nil, "replication job for guest '%d' to target 'local/%s' already exists", v.id, job.target.Name)
	job.source, r.cluster.replication[job.id] = v.node, job
	if !job.options.On("disable") {
		job.failure = try(func() { r.replicate(job) })
	}
	return nil
}

func scheduleReplication(r *call) any {
	job := r.namedJob()
	r.needReplicate(job.guest)
	job.failure = try(func() { r.replicate(job) })
	return ""
}

func deleteReplication(r *call) any {
	job := r.namedJob()
	r.needReplicate(job.guest)
	badParamIf(r.args.On("force") && r.args.On("keep"), "keep", "conflicts with parameter 'force'")
	delete(r.cluster.replication, job.id)
	if !r.args.On("force") && !r.args.On("keep") {
		r.cluster.dropReplicas(job, nil)
	}
	return nil
}

// replicable lists the volumes that a job copies: the VM's own on local storage, unless they have
// replicate=0 (get_replicatable_volumes in QemuConfig.pm). Strictly, one that cannot be copied is an error.
func (c *Cluster) replicable(v *vm, strictly bool) (found []*volume) {
	for _, use := range v.volumeUses() {
		if use.IsCDROM() || !use.replicate {
			continue
		}
		dieIf(strictly && strings.HasPrefix(use.File(), "/"), "unable to replicate local file/device '%s'", use.File())
		vol := c.storages.lookUp(v.node, use.File())
		if vol == nil || vol.store.Shared || vol.owner != v.id {
			continue
		}
		dieIf(strictly && !vol.store.traits.Replicates, "missing replicate feature on volume '%s'", use.File())
		if vol.store.traits.Replicates {
			found = append(found, vol)
		}
	}
	return found
}

// replicate runs a job.
func (p *proc) replicate(job *replicationJob) {
	dieIf(job.target.down, "command 'ssh root@%s pvesr prepare-local-job %s' failed: exit code 255", job.target.address, job.id)
	sources := p.cluster.replicable(p.cluster.vms[job.guest], true)
	p.cluster.dropReplicas(job, sources)
	for _, source := range sources {
		to := p.cluster.storages.storeOn(job.target, source.store.Name)
		source.lineage = cmp.Or(source.lineage, source)
		replica := to.volumes[source.name]
		if replica == nil {
			replica = to.describe(source.name)
			replica.grow(source.size)
			to.add(replica, nil)
			replica.lineage, replica.judged = source.lineage, p.actor.MakeData(referee.Scratch)
		}
		dieIf(replica.lineage != source.lineage, "No common base snapshot on volume(s) %s", source.id())
		replica.size, replica.snapshots = source.size, source.snapshots.Clone()
		replica.receive(source)
	}
	job.lastSync = p.cluster.born.Add(p.cluster.age()).Unix()
}

// dropReplicas frees a job's replicas, except those named like the volumes given.
func (c *Cluster) dropReplicas(job *replicationJob, except []*volume) {
	for _, s := range c.storages.all {
		if st := s.stores[job.target.Name]; st != nil && !s.Shared {
			maps.DeleteFunc(st.volumes, func(_ string, vol *volume) bool {
				return vol.owner == job.guest && vol.lineage != nil &&
					!slices.ContainsFunc(except, func(source *volume) bool { return source.id() == vol.id() })
			})
		}
	}
}

// checkReplicable refuses drives that would make the jobs of a replicated VM fail.
func (r *call) checkReplicable(values config.Settings) {
	if len(r.cluster.jobsOf(r.vmid)) == 0 {
		return
	}
	for _, d := range values.Drives() {
		if d.IsCDROM() || d.IsCloudInit() || !wantsReplication(d) {
			continue
		}
		dieIf(strings.HasPrefix(d.File(), "/"), "cannot add non-managed/pass-through volume to a replicated VM")
		id, _, _ := strings.Cut(d.File(), ":")
		s := r.cluster.storages.get(id)
		dieIf(!s.traits.Replicates && !s.Shared, "cannot add non-replicatable volume to a replicated VM")
	}
}

func wantsReplication(d config.Drive) bool { return !d.Has("replicate") || d.On("replicate") }

// addJobs gives a staged VM a job for each of some nodes.
func (p *proc) addJobs(id int, targets []string) {
	for i, target := range targets {
		name := fmt.Sprintf("%d-%d", id, i)
		p.invoke("POST", "/cluster/replication", config.Settings{"id": name, "type": "local", "target": target})
		if failure := p.cluster.replication[name].failure; failure != nil {
			panic(failure)
		}
	}
}
