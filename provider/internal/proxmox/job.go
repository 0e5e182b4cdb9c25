package proxmox

import (
	"context"
	"errors"
	"fmt"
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
	manager *Manager
	driver  *Driver
	store   *files.Store
	planInput
	// tasksMayRun is set while a task of ours, or of a killed run, may be at work on the VM.
	tasksMayRun bool
	// stale is set when vm was read before our last write.
	stale bool
	// turn is the VM's place in its restart group.
	turn *lifecycle.Turn
	// cloning is how a new VM is cloned, and sent is set while a create or clone of ours may have made one.
	cloning *cloneVM
	sent    bool
	// allocated is set if this operation has made the VM.
	allocated bool
	// replaced is the VM that the new one takes the place of, if there is one.
	replaced *cluster.Guest
	// missing lists the files and templates that the plan needs and the cluster lacks.
	missing input.Problems
	// awaitedAddresses holds the addresses that the guest gave while we waited for it.
	awaitedAddresses lifecycle.Addresses
	poolKnown        bool
	poolChanged      time.Time
}

// planInput is all that a plan is made from.
type planInput struct {
	purpose purpose
	// originMissing is set if the template of a new VM cannot be read yet.
	originMissing bool
	spec          *Spec
	record        *Record
	vm            *cluster.Guest
	inventory     *cluster.Inventory
	// target is the node that the VM is to be on.
	target string
	// rootLogin and version9 say what the server allows.
	rootLogin, version9 bool
	// snapshots maps the volumes that snapshots name to one of them.
	snapshots map[string]string
	// keptSizes has the size of each kept volume whose slot is declared again.
	keptSizes map[string]input.Size
	// holders has the holder of each Disk that is not simply in its place, by the Disk's id.
	holders map[string]*holder
	ha      *haEntry
	pool    string
	firewallWork
	progress
}

// progress is what this operation has done so far, as far as the server cannot tell.
type progress struct {
	// written holds the keys that we have written.
	written map[string]bool
	// setAside holds the values that we took off the VM for a move or a migration, and will put back.
	setAside cluster.Config
	// down is set from our shutdown for a restart until our start.
	down, restarted, started bool
	// staleImage is set while the cloud-init drive lags behind our edits.
	staleImage bool
	// seedSeen is set once the VM's own seed is known to be on its node, and seedsSwept while no earlier one is left.
	seedSeen, seedsSwept bool
	// leftNode is the node that we migrated from, and leftSeed the standalone seed that we ejected there.
	leftNode, leftSeed string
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
	return &job{cluster: q.cluster, manager: q.manager, driver: q, store: q.store, turn: q.manager.groups.Turn(spec.groupKey(), spec.Policy.RestartGroup), planInput: planInput{
		spec: spec, record: record.editable(), rootLogin: q.cluster.API.IsRoot(),
		progress: progress{written: map[string]bool{}, setAside: cluster.Config{}},
	}}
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
	j.tasksMayRun = true
	err = j.inspect(ctx)
	if errors.Is(err, cluster.ErrGone) && record.Marker != "" {
		// The create was interrupted before the server had made anything of it.
		if errors.As(err, new(takenOverError)) {
			lifecycle.Warnf(ctx, "%v", err)
		}
		release()
		return q.CreateVM(ctx, spec)
	}
	if err == nil {
		j.record.noteDeclared(spec, j.vm)
		err = j.place(ctx, j.vm.Node, false, nil)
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
	err := j.inspect(ctx)
	if err == nil {
		j.applyDiskPreviews()
		err = j.place(ctx, j.vm.Node, true, nil)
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

// inspect reads the VM, and brings the record up to date with it.
func (j *job) inspect(ctx context.Context) error {
	formerNode, formerVolumes := j.record.Node, j.record.ownVolumes()
	vm, err := j.find(ctx)
	if err == nil && j.tasksMayRun {
		var waited bool
		waited, err = j.cluster.VMs.AwaitTasks(ctx, vm)
		if waited && err == nil {
			vm, err = j.find(ctx)
		}
		j.tasksMayRun = err != nil
	}
	if err != nil {
		return err
	}
	if j.vm != nil && j.vm.Marker != "" && j.record.Creating && j.vm.Power == lifecycle.Stopped && !j.started && !j.vm.HAManaged {
		vm.Status = j.vm.Status // Nobody else starts a VM that we are still putting together.
	} else if err := j.cluster.VMs.ReadStatus(ctx, vm); err != nil {
		return api.BusyIfMigrated(err)
	}
	j.vm = vm
	if err := j.findMoveSources(ctx); err != nil {
		return err
	}
	j.stale = false
	j.warnOfUnlistedVolumes(ctx)
	if formerNode != vm.Node && !vm.IsBusy() && !j.record.Creating && j.leftNode == "" {
		j.warnOfVolumesLeftOn(ctx, formerNode, slices.Concat(formerVolumes, vm.OwnVolumes()))
	}
	j.trackVolumes()
	j.trackSeed()
	return nil
}

// inspectSurroundings reads what the plan needs besides the VM's config.
func (j *job) inspectSurroundings(ctx context.Context) (err error) {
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
	// Only a VM in the making is sure to have no snapshots. Any other can have some without a parent, after a rollback.
	if inTheMaking := j.vm.Predicted || j.vm.Marker != ""; j.snapshots == nil && (!inTheMaking || j.vm.Live.Has("parent")) {
		j.snapshots, err = j.cluster.VMs.SnapshotVolumes(ctx, j.vm)
		if err != nil {
			return api.BusyIfMigrated(err)
		}
	}
	if err := j.readKeptSizes(ctx); err != nil {
		return err
	}
	if err := j.readHolders(ctx); err != nil {
		return err
	}
	return j.readMemberships(ctx)
}

// converge applies plans until none is left, then waits for the guest.
func (j *job) converge(ctx context.Context) error {
	waitAgain := j.record.Unfinished || j.vm.RestartTag != "" || j.spec.Changed.Touches("waitFor") || j.spec.Changed.Touches("waitPort")
	j.record.Unfinished = true
	err := lifecycle.Converge(ctx, j, func(ctx context.Context) (lifecycle.Plan[*job], error) {
		if j.stale {
			if err := j.inspect(ctx); err != nil {
				return lifecycle.Plan[*job]{}, err
			}
		}
		if err := j.inspectSurroundings(ctx); err != nil {
			return lifecycle.Plan[*job]{}, err
		}
		p := j.plan()
		for _, key := range p.ownPending {
			j.record.Pending = collections.With(j.record.Pending, key)
		}
		if len(p.Steps) > 0 {
			p.Steps[0] = tracked{p.Steps[0]}
		}
		return p.Plan, nil
	})
	if err != nil {
		return err
	}
	if j.vm.Power == lifecycle.Running && (j.started || waitAgain || j.record.Creating) {
		err = lifecycle.WaitReady(ctx, recordingAgent{agent{j.driver, j.vm}, &j.awaitedAddresses}, j.spec.Policy, staticAddresses(j.vm.Effective()))
	}
	return j.noteConverged(ctx, err)
}

// noteConverged notes that all that was declared has been applied, and passes on how the wait for the guest ended.
func (j *job) noteConverged(ctx context.Context, ready error) error {
	j.remember(true)
	j.record.Creating = false
	if pending := j.record.Pending; len(pending) > 0 && j.vm.IsRunning() {
		lifecycle.Infof(ctx, "waiting for the VM's next restart: %s", strings.Join(pending, ", "))
	}
	if ready == nil && j.vm.RestartTag != "" {
		return j.setRestartTag(ctx, "")
	}
	return ready
}

// tracked is a step after which the job looks again, and waits for its task if the step could not.
type tracked struct{ lifecycle.Step[*job] }

func (t tracked) Waiting() bool { return lifecycle.IsWaiting(t.Step) }

func (t tracked) Apply(ctx context.Context, j *job) error {
	j.stale = true
	err := t.Step.Apply(ctx, j)
	j.tasksMayRun = lifecycle.ClassOf(err) == lifecycle.Uncertain
	return api.BusyIfMigrated(err)
}

// finish ends a create or update, however it went: the VM is not left down by us, the
// create's marker goes because Pulumi is about to know the VM, and the outcome is true.
func (j *job) finish(ctx context.Context, err error) (outcome Outcome, _ error) {
	ending := j.ending()
	ending.Recover = func(ctx context.Context, cause error) {
		j.recoverRestart(ctx, cause)
		j.remember(false)
	}
	ending.Conclude = func(ctx context.Context, err error) error {
		outcome, err = j.conclude(ctx, err)
		return err
	}
	err = ending.Run(ctx, err)
	return outcome, err
}

func (j *job) conclude(ctx context.Context, err error) (Outcome, error) {
	outcome := Outcome{HA: j.ha.declared(), Pool: j.pool, Firewall: j.firewall, Allocated: j.allocated, PasswordWritten: j.written[keyPassword]}
	if j.vm != nil {
		if err == nil {
			outcome.Reported = j.reportedAddresses(ctx)
		}
		if j.vm.Marker != "" && !j.stale {
			if unmarkErr := j.unmarkToTheEnd(ctx); err == nil || errors.As(unmarkErr, new(takenOverError)) {
				err = unmarkErr
			}
		}
		j.record.noteDeclared(j.spec, j.vm)
		outcome.VM, outcome.Disks, outcome.Static = j.vm, j.disksInPlace(), staticAddresses(j.vm.Effective())
	}
	j.record.Unfinished = err != nil
	outcome.Record = *j.record
	return outcome, err
}

// remember records which inputs we have applied, and forgets those that we have reset.
func (j *job) remember(complete bool) {
	record, config := j.record, j.vm.Effective()
	record.Pending = slices.DeleteFunc(record.Pending, func(key string) bool { return !j.vm.IsPending(key) })
	ours := func(path string) bool { return record.Creating || j.spec.Changed.Covers(path) || j.written[path] }
	declared := map[string]bool{}
	for _, s := range j.spec.Settings {
		declared[s.Path] = true
		if (complete || s.Matches(config)) && ours(s.Path) && !keepsValueWhenDropped(s.Location) {
			record.Applied[s.Path] = s.String()
		}
	}
	for key, device := range j.spec.Devices {
		declared[device.Path] = true
		if config.Has(key) && !record.Baseline.Has(key) && ours(device.Path) {
			record.Applied[device.Path] = key
		}
	}
	// Memberships are not in the config, so they have no location.
	for _, path := range j.spec.HA.inputs() {
		declared[path] = true
		if j.ha != nil && (ours(path) || j.written[pathHA]) {
			record.Applied[path] = ""
		}
	}
	for path, location := range j.spec.Firewall.inputs() {
		declared[path] = true
		if j.written[path] || (complete && ours(path)) {
			record.Applied[path] = location
		}
	}
	declared[pathPool] = j.spec.Pool != ""
	if declared[pathPool] && j.pool == j.spec.Pool && ours(pathPool) {
		record.Applied[pathPool] = ""
	}
	for path, location := range record.Applied {
		// A dropped disk stays in the record until it is off the VM, so that its volume is accounted for.
		leaving := !strings.Contains(location, ".") && cluster.IsDrive(location) && j.vm.IsPending(location)
		if complete && !declared[path] && !j.spec.Unmanaged.Touches(path) && !leaving {
			delete(record.Applied, path)
		}
	}
	if complete {
		j.closeVolumeRecords()
		slot := cloudInitSlot(config, j.spec, record)
		record.Seed = ""
		if j.spec.CloudInit.Custom() {
			record.Seed = config.Volume(slot)
		}
		if slot == "" || (!j.spec.CloudInit.Wanted && !j.spec.Unmanaged.Touches("cloudInit")) {
			record.CloudInitSlot = ""
		}
	}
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
func (s *planInput) cannotCheck(path string) bool {
	return s.spec.Unmanaged.Touches(path) || (s.originMissing && inheritedInputs.Touches(path))
}
