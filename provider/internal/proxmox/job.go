package proxmox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/files"
)

// job is one operation on one VM. Steps run on it.
type job struct {
	cluster *cluster.Cluster
	driver  *Driver
	store   *files.Store
	// common does the work that is the same for every kind of guest. It shares the plan input's state.
	common *guestJob
	planInput

	// cloning is how a new VM is cloned.
	cloning *cloneVM
	// awaitedAddresses holds the addresses that the guest gave while we waited for it.
	awaitedAddresses lifecycle.Addresses
}

// planInput is all that a VM's plan is made from.
type planInput struct {
	*state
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

// state is what a plan is made from, as far as it is the same for every kind of guest. It is plain data.
type state struct {
	purpose purpose
	spec    *GuestSpec
	record  *GuestRecord
	// vm is the guest as it was last read. It is nil until then.
	vm *cluster.Guest
	// replaced is the guest that a new one takes the place of, if there is one.
	replaced *cluster.Guest
	// originMissing is set if the template of a new guest cannot be read yet.
	originMissing bool

	inventory *cluster.Inventory
	// target is the node that the guest is to be on.
	target string
	// rootLogin and version9 say what the server allows.
	rootLogin, version9 bool
	// snapshots maps the volumes that snapshots name to one of them.
	snapshots map[string]string

	// These are read only if the program has them, or had. Otherwise they are empty.
	ha       *haEntry
	pool     string
	firewall *Firewall

	progress
}

// newState begins an operation on a record, which it writes to.
func newState(spec *GuestSpec, record *GuestRecord) *state {
	return &state{spec: spec, record: record, progress: progress{written: map[string]bool{}, setAside: cluster.Config{}}}
}

// guestJob is the part of an operation on one guest that is the same for every kind.
type guestJob struct {
	*state
	cluster *cluster.Cluster
	guests  *cluster.Guests
	manager *Manager
	tracker tracker
	// turn is the guest's place in its restart group.
	turn *lifecycle.Turn

	// missing lists the files, templates and pools that the plan needs and the cluster lacks.
	missing input.Problems
	// tasksMayRun is set while a task of ours, or of a killed run, may be at work on the guest.
	tasksMayRun bool
	// stale is set when the guest was read before our last write.
	stale bool
	// poolKnown and firewallKnown are set while those need not be read again.
	poolKnown, firewallKnown bool
	poolChanged              time.Time
	firewallWarned           bool
}

// A tracker keeps the part of a record that only one kind of guest has.
type tracker interface {
	// BeforeNewUUID is called when the guest is found with another UUID than the record still has.
	BeforeNewUUID()
	// FindMoveSources is called with each new reading of the guest, while the record still has the volumes of the last.
	FindMoveSources(ctx context.Context) error
	// Track is called once the rest of the record is up to date with that reading.
	Track()
	// FileNames describes the guest's files outside its config, for a user who is to delete them.
	FileNames() []string
}

// noTracker serves an operation that needs no more than the common record.
type noTracker struct{}

func (noTracker) BeforeNewUUID()                        {}
func (noTracker) FindMoveSources(context.Context) error { return nil }
func (noTracker) Track()                                {}
func (noTracker) FileNames() []string                   { return nil }

// newGuestJob begins an operation.
func (m *Manager) newGuestJob(s *state, t tracker) *guestJob {
	s.rootLogin = m.cluster.API.IsRoot()
	turn := m.groups.Turn(s.spec.groupKey(), s.spec.Policy.RestartGroup)
	return &guestJob{state: s, cluster: m.cluster, guests: m.guests, manager: m, tracker: t, turn: turn}
}

// plainJob begins an operation that no program has a say in. It writes to a copy of the record.
func (m *Manager) plainJob(record GuestRecord) *guestJob {
	return m.newGuestJob(newState(&GuestSpec{}, new(record.clone())), noTracker{})
}

// progress is what this operation has done so far, as far as the server cannot tell.
type progress struct {
	// allocated is set if it has made the guest.
	allocated bool
	// written holds the keys of the config, and the inputs, that it has written.
	written map[string]bool
	// setAside holds the values that it took off the guest for a move or a migration, and will put back.
	setAside cluster.Config
	// down is set from its shutdown for a restart until its start.
	down, restarted, started bool
	// leftNode is the node that it has migrated the guest from.
	leftNode string
}

// Outcome is a VM as an operation left it.
type Outcome struct {
	// VM is nil if it could not be read, which happens only with an error.
	VM     *cluster.Guest
	Record Record
	HA     *HA
	Pool   string
	// Firewall is nil unless it has been declared or imported.
	Firewall *Firewall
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
	j.common = q.manager.newGuestJob(j.state, vmTracker{j})
	return j
}

// newPlanInput begins an operation on a copy of the record.
func newPlanInput(spec *Spec, record Record) planInput {
	own := record.editable()
	return planInput{state: newState(&spec.GuestSpec, &own.GuestRecord), spec: spec, record: own}
}

// commonStep lets a VM's plan have a step that is the same for every kind of guest.
func commonStep(step lifecycle.Step[*guestJob]) lifecycle.Step[*job] {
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
	err = j.common.inspectAfterTasks(ctx)
	if errors.Is(err, cluster.ErrGone) && record.Marker != "" {
		// The create was interrupted before the server had made anything of it.
		if errors.As(err, new(takenOverError)) {
			lifecycle.Warnf(ctx, "%v", err)
		}
		release()
		return q.CreateVM(ctx, spec)
	}
	if err == nil {
		j.record.noteDeclared(j.state.spec, j.vm)
		err = j.place(ctx, false)
	}
	if err != nil {
		return Outcome{Record: record}, goneRemedy(record.VMID, err)
	}
	return j.finish(ctx, j.converge(ctx))
}

func goneRemedy(vmid int, err error) error {
	if errors.Is(err, cluster.ErrGone) {
		return fmt.Errorf("VM %d: %w. Run `pulumi up --refresh` to create it anew", vmid, err)
	}
	return err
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
	err := j.common.inspect(ctx)
	if err == nil {
		j.applyDiskPreviews()
		err = j.place(ctx, true)
	}
	if err != nil {
		return nil, goneRemedy(record.VMID, err)
	}
	p := j.plan()
	p.Announce(ctx)
	for _, slot := range j.slotsAtRisk() {
		lifecycle.Warnf(ctx, "the data of %s (%s) may be deleted, depending on a value that is not known until the update runs", slot, j.vm.Live.Volume(slot))
	}
	if len(p.changedSlots) > 0 || spec.Unknown.Touches("disks") {
		q.cluster.Program.Previewed.DiskChanges.Add(record.VMID)
	}
	return p.forecast(), nil
}

// applyDiskPreviews makes the VM of a preview what the updates of its Disks, which come first, will leave.
func (j *job) applyDiskPreviews() {
	if j.cluster.Program.Previewed.Starts.Has(j.vm.VMID) {
		j.vm.Power = lifecycle.Running
	}
	for slot, id := range j.record.Disks {
		volume := j.vm.Live.Volume(slot)
		if storage, moves := j.cluster.Program.Previewed.DiskStorages.Lookup(id); moves && cluster.OwnerOf(volume) == holderVMID(id) {
			j.vm.Live.Set(cluster.Location{Key: slot, Option: "file"}, storage+strings.TrimPrefix(volume, cluster.StorageOf(volume)))
		}
	}
}

// inspect reads the guest, and brings the record up to date with it.
func (j *guestJob) inspect(ctx context.Context) error {
	formerNode, formerVolumes := j.record.Node, j.record.ownVolumes()
	vm, err := j.findAtRest(ctx)
	if err != nil {
		return err
	}
	if j.isStillAssembling() {
		vm.Status = j.vm.Status
	} else if err := j.guests.ReadStatus(ctx, vm); err != nil {
		return api.BusyIfMigrated(err)
	}
	j.vm = vm
	if err := j.tracker.FindMoveSources(ctx); err != nil {
		return err
	}
	j.stale = false
	j.warnOfUnlistedVolumes(ctx)
	if formerNode != vm.Node && !vm.IsBusy() && !j.record.Creating && j.leftNode == "" {
		j.warnOfVolumesLeftOn(ctx, formerNode, slices.Concat(formerVolumes, vm.OwnVolumes()))
	}
	j.trackVolumes()
	j.tracker.Track()
	return nil
}

// markStale says that the guest may have changed since it was read.
func (j *guestJob) markStale() { j.stale = true }

// inspectAfterTasks is [guestJob.inspect] once the tasks that are at work on the guest have ended.
func (j *guestJob) inspectAfterTasks(ctx context.Context) error {
	j.tasksMayRun = true
	return j.inspect(ctx)
}

// inspectAtOnce is [guestJob.inspect] without a wait for tasks, for when there is little time.
func (j *guestJob) inspectAtOnce(ctx context.Context) error {
	j.tasksMayRun = false
	return j.inspect(ctx)
}

// findAtRest finds the guest, after waiting for its tasks if there may be any.
func (j *guestJob) findAtRest(ctx context.Context) (*cluster.Guest, error) {
	vm, err := j.find(ctx)
	if err != nil || !j.tasksMayRun {
		return vm, err
	}
	waited, err := j.guests.AwaitTasks(ctx, vm)
	if waited && err == nil {
		vm, err = j.find(ctx)
	}
	j.tasksMayRun = err != nil
	return vm, err
}

// isStillAssembling reports a new guest that we have not started yet. Nobody else starts that, so its status need not be read again.
func (s *state) isStillAssembling() bool {
	return s.vm != nil && s.vm.Marker != "" && s.record.Creating && s.vm.Power == lifecycle.Stopped && !s.started && !s.vm.HAManaged
}

// inspectCluster reads what the plan of any guest needs to know of the cluster, and the guest's snapshots.
func (j *guestJob) inspectCluster(ctx context.Context) (err error) {
	j.inventory, err = j.cluster.Inventory(ctx)
	if err != nil {
		return err
	}
	j.version9, err = j.cluster.AtLeast(ctx, 9, 0)
	if err != nil {
		return err
	}
	if _, declared := j.spec.setting("tags", ""); declared {
		j.record.TagCase, err = j.cluster.KeepsTagCase(ctx)
		if err != nil {
			return err
		}
	}
	// Only a new guest is sure to have no snapshots. Any other can have some without a parent, after a rollback.
	isNew := j.vm.Predicted || j.vm.Marker != ""
	if j.snapshots == nil && (!isNew || j.vm.Live.Has("parent")) {
		j.snapshots, err = j.guests.SnapshotVolumes(ctx, j.vm)
	}
	return api.BusyIfMigrated(err)
}

// inspectSurroundings reads what the plan needs besides the VM's config.
func (j *job) inspectSurroundings(ctx context.Context) error {
	if err := j.common.inspectCluster(ctx); err != nil {
		return err
	}
	if err := j.readKeptSizes(ctx); err != nil {
		return err
	}
	if err := j.readHolders(ctx); err != nil {
		return err
	}
	if err := j.common.readMemberships(ctx); err != nil {
		return err
	}
	if j.spec.Firewall != nil {
		j.common.warnOfIdleFirewall(ctx, declaredConfig(j.vm.Effective(), j.spec, j.record, nil))
	}
	return nil
}

// converge applies plans until none is left, then waits for the guest.
func (j *job) converge(ctx context.Context) error {
	waitAgain := j.record.Unfinished || j.vm.RestartTag != "" || j.spec.Changed.Touches("waitFor") || j.spec.Changed.Touches("waitPort")
	j.record.Unfinished = true
	if err := convergeGuest(ctx, j.common, j, j.nextPlan); err != nil {
		return err
	}
	var notReady error
	if j.vm.Power == lifecycle.Running && (j.started || waitAgain || j.record.Creating) {
		asked := recordingAgent{agent{j.driver, j.vm}, &j.awaitedAddresses}
		notReady = lifecycle.WaitReady(ctx, asked, j.spec.Policy, staticAddresses(j.vm.Effective()))
	}
	j.rememberAll()
	if pending := j.record.Pending; len(pending) > 0 && j.vm.IsRunning() {
		lifecycle.Infof(ctx, "waiting for the VM's next restart: %s", strings.Join(pending, ", "))
	}
	if notReady == nil && j.vm.RestartTag != "" {
		return j.common.setRestartTag(ctx, "")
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

// convergeGuest is [lifecycle.Converge] for a guest. It reads the guest again after each step,
// and first waits for the step's task if the step could not.
func convergeGuest[E any](ctx context.Context, j *guestJob, env E, next func(context.Context) (lifecycle.Plan[E], error)) error {
	return lifecycle.Converge(ctx, env, func(ctx context.Context) (lifecycle.Plan[E], error) {
		if j.stale {
			if err := j.inspect(ctx); err != nil {
				return lifecycle.Plan[E]{}, err
			}
		}
		plan, err := next(ctx)
		if err != nil || len(plan.Steps) == 0 {
			return plan, err
		}
		step := plan.Steps[0]
		plan.Steps[0] = lifecycle.Wrap(step, func(ctx context.Context, env E) error {
			j.stale = true
			err := step.Apply(ctx, env)
			j.tasksMayRun = lifecycle.ClassOf(err) == lifecycle.Uncertain
			return api.BusyIfMigrated(err)
		})
		return plan, nil
	})
}

// finish ends a create or update, however it went. The outcome is true whatever the error.
func (j *job) finish(ctx context.Context, err error) (outcome Outcome, _ error) {
	ending := j.common.ending()
	ending.Recover = func(ctx context.Context, cause error) {
		j.common.recoverRestart(ctx, cause)
		j.rememberApplied(false, keepsValueWhenDropped)
	}
	ending.Conclude = func(ctx context.Context, err error) error {
		var reported lifecycle.Addresses
		if j.vm != nil && err == nil {
			reported = j.reportedAddresses(ctx)
		}
		err = j.common.conclude(ctx, err, j.finalDescription)
		outcome = j.outcome(reported)
		return err
	}
	err = ending.Run(ctx, err)
	return outcome, err
}

// finalDescription is what the VM's notes are to be once the marker of its create is gone.
func (s *planInput) finalDescription() string {
	description := declaredConfig(s.vm.Live, s.spec, s.record, nil)["description"]
	if _, declared := s.spec.setting("description", ""); !declared && description == "" {
		return s.record.Baseline["description"] // It may have left no room for the marker.
	}
	return description
}

func (s *planInput) outcome(reported lifecycle.Addresses) Outcome {
	outcome := Outcome{
		VM: s.vm, Record: *s.record, HA: s.ha.declared(), Pool: s.pool, Firewall: s.firewall,
		Reported: reported, Allocated: s.allocated, PasswordWritten: s.written[keyPassword],
	}
	if s.vm != nil {
		outcome.Disks, outcome.Static = s.disksInPlace(), staticAddresses(s.vm.Effective())
	}
	return outcome
}

// conclude is the last of a create or update that has ended with err. Pulumi is about to
// know the guest, so the marker of its create makes way for the given description.
func (j *guestJob) conclude(ctx context.Context, err error, description func() string) error {
	if j.vm != nil && j.vm.Marker != "" && !j.stale {
		unmarkErr := j.unmarkToTheEnd(ctx, description())
		if err == nil || errors.As(unmarkErr, new(takenOverError)) {
			err = unmarkErr
		}
	}
	if j.vm != nil {
		j.record.noteDeclared(j.spec, j.vm)
	}
	j.record.Unfinished = err != nil
	return err
}

// rememberAll brings the record up to date once the VM has all that was declared.
func (s *planInput) rememberAll() {
	s.rememberApplied(true, keepsValueWhenDropped)
	s.forgetDropped()
	s.closeVolumeRecords()
	s.record.Creating = false
	s.record.RestartRules = s.restartRules().hash(len(s.record.Disks) > 0)

	config := s.vm.Effective()
	slot := cloudInitSlot(config, s.spec, s.record)
	s.record.Seed = ""
	if s.spec.CloudInit.Custom() {
		s.record.Seed = config.Volume(slot)
	}
	if slot == "" || (!s.spec.CloudInit.Wanted && !s.spec.Unmanaged.Touches("cloudInit")) {
		s.record.CloudInitSlot = ""
	}
}

// rememberApplied records which inputs we have applied. complete is set if the guest has all that was
// declared. An input whose location keeps its value when it is dropped needs no record.
func (s *state) rememberApplied(complete bool, keepsValue func(cluster.Location) bool) {
	s.forgetEndedPending()
	applied, config := s.record.Applied, s.vm.Effective()
	for _, setting := range s.spec.Settings {
		if (complete || setting.Matches(config)) && s.isOurs(setting.Path) && !keepsValue(setting.Location) {
			applied[setting.Path] = setting.String()
		}
	}
	for key, device := range s.spec.Devices {
		if config.Has(key) && !s.record.Baseline.Has(key) && s.isOurs(device.Path) {
			applied[device.Path] = key
		}
	}
	s.rememberMemberships(complete)
}

// rememberMemberships records the inputs that are not in the config, and so have no key there.
func (s *state) rememberMemberships(complete bool) {
	applied := s.record.Applied
	for _, path := range s.spec.HA.inputs() {
		if s.ha != nil && (s.isOurs(path) || s.written[pathHA]) {
			applied[path] = ""
		}
	}
	for path, location := range s.spec.Firewall.inputs() {
		if s.written[path] || (complete && s.isOurs(path)) {
			applied[path] = location
		}
	}
	if s.spec.Pool != "" && s.pool == s.spec.Pool && s.isOurs(pathPool) {
		applied[pathPool] = ""
	}
}

// isOurs reports whether this operation is what gives an input its value, as opposed to finding it there.
func (s *state) isOurs(path string) bool {
	return s.record.Creating || s.spec.Changed.Covers(path) || s.written[path]
}

// forgetEndedPending drops the changes of ours that no longer wait for a restart.
func (s *state) forgetEndedPending() {
	s.record.Pending = slices.DeleteFunc(s.record.Pending, func(key string) bool { return !s.vm.IsPending(key) })
}

// forgetDropped takes the inputs out of the record that the program has dropped, now that they have been reset.
func (s *state) forgetDropped() {
	declared := s.spec.inputs()
	maps.DeleteFunc(s.record.Applied, func(path, location string) bool {
		// A dropped disk stays in the record until it is off the guest, so that its volume is accounted for.
		leaving := !strings.Contains(location, ".") && cluster.IsDrive(location) && s.vm.IsPending(location)
		return !slices.Contains(declared, path) && !s.spec.Unmanaged.Touches(path) && !leaving
	})
}

// inputs lists the paths of all that is declared.
func (s *GuestSpec) inputs() []string {
	paths := slices.Concat(s.HA.inputs(), input.SortedKeys(s.Firewall.inputs()))
	for _, setting := range s.Settings {
		paths = append(paths, setting.Path)
	}
	for _, device := range s.Devices {
		paths = append(paths, device.Path)
	}
	if s.Pool != "" {
		paths = append(paths, pathPool)
	}
	return paths
}

// purpose is what an operation is for.
type purpose int

const (
	// toChange creates or updates. Only then does the program ask for anything.
	toChange purpose = iota
	// toRead refreshes or imports.
	toRead
	toDestroy
)

// inheritedInputs are those whose checks need to know what a template has.
var inheritedInputs = input.Paths{"disks", "nics", "agent"}

// cannotCheck reports whether an input may get a value that the plan does not know.
func (s *state) cannotCheck(path string) bool {
	return s.spec.Unmanaged.Touches(path) || (s.originMissing && inheritedInputs.Touches(path))
}
