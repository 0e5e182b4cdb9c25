package proxmox

import (
	"context"
	"errors"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/files"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// job is one operation on one VM. Steps run on it.
type job struct {
	cluster *cluster.Cluster
	driver  *Driver
	store   *files.Store
	// common does the work that is the same for every kind of guest. It shares the plan input's state.
	common *guest.Job
	planInput

	// cloning is how a new VM is cloned.
	cloning *cloneVM
	// awaitedAddresses holds the addresses that the guest gave while we waited for it.
	awaitedAddresses lifecycle.Addresses
}

// planInput is all that a VM's plan is made from.
type planInput struct {
	*guest.State
	// spec and record are the state's, with what only a VM has.
	spec   *Spec
	record *Record
	// keptSizes has the size of each kept volume whose slot is declared again.
	keptSizes map[string]input.Size
	// holders has the holder of each Disk that is not simply in its place, by the Disk's id.
	holders map[string]*holder
	cloudInitProgress
}

// cloudInitProgress is what this operation has done about cloud-init, as far as the server cannot tell.
type cloudInitProgress struct {
	// staleImage is set while the cloud-init drive lags behind our edits.
	staleImage bool
	// seedSeen is set once the VM's own seed is known to be on its node, and seedsSwept while no earlier one is left.
	seedSeen, seedsSwept bool
	// leftSeed is the standalone seed that we ejected for a migration.
	leftSeed string
}

// Outcome is a VM as an operation left it.
type Outcome struct {
	// VM is nil if it could not be read, which happens only with an error.
	VM     *cluster.Guest
	Record Record
	HA     *guest.HA
	Pool   string
	// Firewall is nil unless it has been declared or imported.
	Firewall *guest.Firewall
	// Disks holds the ids of the Disks that are really in their slots.
	Disks map[string]string
	// Static holds the addresses in the cloud-init settings, and Reported those that the guest gave, if it answered.
	Static, Reported lifecycle.Addresses
	// Allocated is set if the operation made the VM, and did not take up an earlier run's.
	Allocated bool
	// PasswordWritten is set if the declared password was written.
	PasswordWritten bool
}

func (q *Driver) newJob(spec *Spec, record Record) *job {
	q.cluster.Program.InState.Add(record.VMID)
	return q.jobOn(spec, record)
}

// jobOn is newJob for a VM that need not be in Pulumi's state.
func (q *Driver) jobOn(spec *Spec, record Record) *job {
	j := &job{cluster: q.cluster, driver: q, store: q.store, planInput: newPlanInput(spec, record)}
	j.common = q.manager.NewJob(j.State, vmTracker{j})
	return j
}

// newPlanInput begins an operation on a copy of the record.
func newPlanInput(spec *Spec, record Record) planInput {
	own := record.editable()
	return planInput{State: guest.NewState(&spec.Spec, &own.Record), spec: spec, record: own}
}

// commonStep lets a VM's plan have a step that is the same for every kind of guest.
func commonStep(step lifecycle.Step[*guest.Job]) lifecycle.Step[*job] {
	return lifecycle.Wrap(step, func(ctx context.Context, j *job) error { return step.Apply(ctx, j.common) })
}

// UpdateVM converges a VM on its spec. It also finishes a create that did not.
// The outcome is true of the VM whether or not there is an error.
func (q *Driver) UpdateVM(ctx context.Context, spec *Spec, record Record) (Outcome, error) {
	j := q.newJob(spec, record)
	release, err := q.cluster.InFlight.TakeGuest(ctx, record.VMID)
	if err != nil {
		return Outcome{Record: record}, err
	}
	defer release()
	err = j.common.InspectAfterTasks(ctx)
	if errors.Is(err, cluster.ErrGone) && record.Marker != "" {
		// The create was interrupted before the server had made anything of it.
		if errors.As(err, new(guest.TakenOverError)) {
			lifecycle.Warnf(ctx, "%v", err)
		}
		release()
		return q.CreateVM(ctx, spec)
	}
	if err == nil {
		j.record.NoteDeclared(j.State.Spec, j.Guest)
		err = j.place(ctx, false)
	}
	if err != nil {
		return Outcome{Record: record}, guest.GoneRemedy(record.VMID, err)
	}
	return j.finish(ctx, j.converge(ctx))
}

// Forecast is what preview knows of an update.
type Forecast struct {
	// Node is where the VM will be, or "" if that is open.
	Node string
	// Power is what the VM's status will be.
	Power lifecycle.Power
	// Changed lists the slots whose volume or MAC address will come, go or change.
	Changed []string
	// Starts is set if the guest will boot, and PendingChanges if what is pending may change.
	Starts, PendingChanges bool
}

// PreviewUpdate checks an update and announces its plan. It writes nothing.
func (q *Driver) PreviewUpdate(ctx context.Context, spec *Spec, record Record) (*Forecast, error) {
	return api.AgainIfMoved(func() (*Forecast, error) { return q.forecastUpdate(ctx, spec, record) })
}

func (q *Driver) forecastUpdate(ctx context.Context, spec *Spec, record Record) (*Forecast, error) {
	if record.Marker != "" {
		lifecycle.Infof(ctx, "finish creating VM %d", record.VMID)
		q.cluster.Program.Previewed.VMIDs.Add(record.VMID)
		return nil, nil
	}
	j := q.newJob(spec, record)
	err := j.common.Inspect(ctx)
	if err == nil {
		j.applyDiskPreviews()
		err = j.place(ctx, true)
	}
	if err != nil {
		return nil, guest.GoneRemedy(record.VMID, err)
	}
	p := j.plan()
	p.Announce(ctx)
	for _, slot := range j.slotsAtRisk() {
		lifecycle.Warnf(ctx, "the data of %s (%s) may be deleted, depending on a value that is not known until the update runs", slot, j.Guest.Live.Volume(slot))
	}
	if len(p.changedSlots) > 0 || spec.Unknown.Touches("disks") {
		q.cluster.Program.Previewed.DiskChanges.Add(record.VMID)
	}
	return p.forecast(), nil
}

// applyDiskPreviews makes the VM of a preview what the updates of its Disks, which come first, will leave.
func (j *job) applyDiskPreviews() {
	if j.cluster.Program.Previewed.Starts.Has(j.Guest.VMID) {
		j.Guest.Power = lifecycle.Running
	}
	for slot, id := range j.record.Disks {
		volume := j.Guest.Live.Volume(slot)
		if storage, moves := j.cluster.Program.Previewed.DiskStorages.Lookup(id); moves && cluster.OwnerOf(volume) == holderVMID(id) {
			j.Guest.Live.Set(cluster.Location{Key: slot, Option: "file"}, storage+strings.TrimPrefix(volume, cluster.StorageOf(volume)))
		}
	}
}

// inspectSurroundings reads what the plan needs besides the VM's config.
func (j *job) inspectSurroundings(ctx context.Context) error {
	if err := j.common.InspectCluster(ctx); err != nil {
		return err
	}
	if err := j.readKeptSizes(ctx); err != nil {
		return err
	}
	if err := j.readHolders(ctx); err != nil {
		return err
	}
	if err := j.common.ReadMemberships(ctx); err != nil {
		return err
	}
	if j.spec.Firewall != nil {
		j.common.WarnOfIdleFirewall(ctx, declaredConfig(j.Guest.Effective(), j.spec, j.record, nil))
	}
	return nil
}

// converge applies plans until none is left, then waits for the guest.
func (j *job) converge(ctx context.Context) error {
	waitAgain := j.record.Unfinished || j.Guest.RestartTag != "" || j.spec.Changed.Touches("waitFor") || j.spec.Changed.Touches("waitPort")
	j.record.Unfinished = true
	if err := guest.Converge(ctx, j.common, j, j.nextPlan); err != nil {
		return err
	}
	var notReady error
	if j.Guest.Power == lifecycle.Running && (j.Started || waitAgain || j.record.Creating) {
		asked := recordingAgent{agent{j.driver, j.Guest}, &j.awaitedAddresses}
		notReady = lifecycle.WaitReady(ctx, asked, j.spec.Policy, staticAddresses(j.Guest.Effective()))
	}
	j.rememberAll()
	if pending := j.record.Pending; len(pending) > 0 && j.Guest.IsRunning() {
		lifecycle.Infof(ctx, "waiting for the VM's next restart: %s", strings.Join(pending, ", "))
	}
	if notReady == nil && j.Guest.RestartTag != "" {
		return j.common.SetRestartTag(ctx, "")
	}
	return notReady
}

// nextPlan plans for the VM as it has just been read.
func (j *job) nextPlan(ctx context.Context) (lifecycle.Plan[*job], error) {
	if err := j.inspectSurroundings(ctx); err != nil {
		return lifecycle.Plan[*job]{}, err
	}
	p := j.plan()
	for _, key := range p.ownPending {
		j.record.Pending = collections.With(j.record.Pending, key)
	}
	return p.Plan, nil
}

// finish ends a create or update, however it went. The outcome is true whatever the error.
func (j *job) finish(ctx context.Context, err error) (outcome Outcome, _ error) {
	ending := j.common.Ending()
	ending.Recover = func(ctx context.Context, cause error) {
		j.common.RecoverRestart(ctx, cause)
		j.RememberApplied(false, keepsValueWhenDropped)
	}
	ending.Conclude = func(ctx context.Context, err error) error {
		var reported lifecycle.Addresses
		if j.Guest != nil && err == nil {
			reported = j.reportedAddresses(ctx)
		}
		err = j.common.Conclude(ctx, err, j.finalDescription)
		outcome = j.outcome(reported)
		return err
	}
	err = ending.Run(ctx, err)
	return outcome, err
}

// finalDescription is what the VM's notes are to be once the marker of its create is gone.
func (s *planInput) finalDescription() string {
	description := declaredConfig(s.Guest.Live, s.spec, s.record, nil)["description"]
	if _, declared := s.spec.Setting("description", ""); !declared && description == "" {
		return s.record.Baseline["description"] // It may have left no room for the marker.
	}
	return description
}

func (s *planInput) outcome(reported lifecycle.Addresses) Outcome {
	outcome := Outcome{
		VM: s.Guest, Record: *s.record, HA: s.HA.Declared(), Pool: s.Pool, Firewall: s.Firewall,
		Reported: reported, Allocated: s.Allocated, PasswordWritten: s.Written[keyPassword],
	}
	if s.Guest != nil {
		outcome.Disks, outcome.Static = s.disksInPlace(), staticAddresses(s.Guest.Effective())
	}
	return outcome
}

// rememberAll brings the record up to date once the VM has all that was declared.
func (s *planInput) rememberAll() {
	s.RememberApplied(true, keepsValueWhenDropped)
	s.ForgetDropped()
	s.CloseVolumeRecords()
	s.record.Creating = false
	s.record.RestartRules = s.restartRules().hash(len(s.record.Disks) > 0)

	config := s.Guest.Effective()
	slot := cloudInitSlot(config, s.spec, s.record)
	s.record.Seed = ""
	if s.spec.CloudInit.Custom() {
		s.record.Seed = config.Volume(slot)
	}
	if slot == "" || (!s.spec.CloudInit.Wanted && !s.spec.Unmanaged.Touches("cloudInit")) {
		s.record.CloudInitSlot = ""
	}
}
