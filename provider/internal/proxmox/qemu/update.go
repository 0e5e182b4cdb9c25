package qemu

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// Update converges a VM on its spec. It also finishes a create that did not.
// The outcome is true of the VM whether or not there is an error.
func (driver *Driver) Update(ctx context.Context, spec *Spec, record Record) (Outcome, error) {
	j := driver.newJob(spec, record)
	release, err := driver.cluster.InFlight.TakeGuest(ctx, record.VMID)
	if err != nil {
		return Outcome{Record: record}, err
	}
	defer release()
	err = j.common.InspectAfterTasks(ctx)
	if err == nil && j.Guest.IsRestoreStub() && record.Marker != "" {
		release()
		if err := j.common.DiscardStub(ctx); err != nil {
			return Outcome{Record: record}, err
		}
		err = cluster.ErrGone
	}
	if errors.Is(err, cluster.ErrGone) && record.Marker != "" {
		// The create was interrupted before the server had made anything of it.
		if errors.As(err, new(guest.TakenOverError)) {
			lifecycle.Warnf(ctx, "%v", err)
		}
		release()
		spec.Former = Origins{}
		return driver.Create(ctx, spec)
	}
	if err == nil {
		j.record.NoteDeclared(j.Spec, j.Guest)
		j.tellOfFirstOrigins(ctx)
		j.keepOrigins(record)
		err = j.place(ctx, false)
	}
	if err != nil {
		return Outcome{Record: record}, driver.manager.GoneRemedy(record.VMID, err)
	}
	return j.finish(ctx, j.converge(ctx))
}

// PreviewUpdate checks an update and announces its plan. It writes nothing.
func (driver *Driver) PreviewUpdate(ctx context.Context, spec *Spec, record Record) (*guest.Forecast, error) {
	return api.AgainIfMoved(func() (*guest.Forecast, error) { return driver.forecastUpdate(ctx, spec, record) })
}

func (driver *Driver) forecastUpdate(ctx context.Context, spec *Spec, record Record) (*guest.Forecast, error) {
	if record.Marker != "" {
		lifecycle.Infof(ctx, "finish creating VM %d", record.VMID)
		driver.cluster.Program.Previewed.VMIDs.Add(record.VMID)
		return nil, driver.newJob(spec, record).previewUnfinished(ctx)
	}
	j := driver.newJob(spec, record)
	if err := j.common.Inspect(ctx); err != nil {
		return nil, driver.manager.GoneRemedy(record.VMID, err)
	}
	forecast, err := j.announce(ctx)
	return forecast, driver.manager.GoneRemedy(record.VMID, err)
}

// announce checks the plan for a VM that has been inspected, and tells the user of it.
func (j *job) announce(ctx context.Context) (*guest.Forecast, error) {
	j.applyDiskPreviews()
	if err := j.place(ctx, true); err != nil {
		return nil, err
	}
	if err := j.previewVolumes(ctx); err != nil {
		return nil, err
	}
	p := j.plan()
	p.Announce(ctx)
	p.announceRebuild(ctx)
	j.WarnOfDataAtRisk(ctx)
	appliesPending := (p.restarting || !p.runs) && slices.ContainsFunc(input.SortedKeys(j.Guest.Pending), cluster.IsDrive)
	if len(p.changedSlots) > 0 || appliesPending || j.spec.Unknown.Touches("disks") {
		j.cluster.Program.Previewed.DiskChanges.Add(j.record.VMID)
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
		if storage, moves := j.cluster.Program.Previewed.DiskStorages.Lookup(id); moves && j.Guest.OwnerOf(volume) == holderVMID(id) {
			j.Guest.Live.Set(cluster.Location{Key: slot, Option: "file"}, storage+strings.TrimPrefix(volume, cluster.StorageOf(volume)))
		}
	}
}

// place finds the node for a VM that exists, and checks the whole plan of its update there (see preflight).
func (j *job) place(ctx context.Context, preview bool) error {
	if err := j.recognizePassword(ctx); err != nil {
		return err
	}
	how := j.placement(preview)
	how.Current = j.Guest.Node
	how.Check = func(ctx context.Context) (input.Problems, error) {
		if err := j.readNewTemplate(ctx); err != nil {
			return nil, err
		}
		problems, err := j.checkOnTarget(ctx)
		if err != nil || len(problems) > 0 {
			return problems, err
		}
		return j.checkNewDisks(ctx, preview)
	}
	return j.common.Place(ctx, how)
}

func (j *job) placement(preview bool) guest.Placement {
	return guest.Placement{Preview: preview, Memory: j.memory, Prefer: j.preferred, Check: j.checkOnTarget}
}

func (j *job) checkOnTarget(ctx context.Context) (input.Problems, error) {
	if err := j.inspectSurroundings(ctx); err != nil {
		return nil, err
	}
	return j.preflight(ctx)
}

// preferred narrows the nodes to the one that has a declared Disk on its local storage, which saves copying it.
func (j *job) preferred(ctx context.Context, nodes []cluster.Node) []cluster.Node {
	nodes = j.common.NodesWithBackup(ctx, nodes)
	inv, err := j.cluster.Inventory(ctx)
	for _, slot := range j.spec.Disks() {
		if id := j.spec.Devices[slot].DiskID; id != "" && err == nil && len(nodes) > 1 {
			h, err := j.driver.holders.readHolder(ctx, id)
			if err != nil || inv.Storages[h.Node][cluster.StorageOf(h.volume())].Shared {
				continue // The checks that follow report a Disk that cannot be read.
			}
			if i := slices.IndexFunc(nodes, func(n cluster.Node) bool { return n.Name == h.Node }); i >= 0 {
				return nodes[i : i+1]
			}
		}
	}
	return nodes
}

// memory is what the VM will need of a node, as far as is known.
func (s *planInput) memory() input.Size {
	current := "512"
	if s.Guest != nil {
		current = cmp.Or(s.Guest.Effective().Options("memory")["current"], current)
	}
	mib, _ := strconv.Atoi(cmp.Or(s.Spec.Value("memory", "current"), current))
	return input.Size(mib) * input.MiB
}

// converge applies plans until none is left, then waits for the guest.
func (j *job) converge(ctx context.Context) error {
	waitAgain := j.record.Unfinished || j.Guest.RestartTag != "" || j.spec.Changed.Touches("waitFor") || j.spec.Changed.Touches("waitPort")
	j.record.Unfinished = true
	if err := j.common.JoinBackupJobs(ctx); err != nil {
		return err
	}
	if err := j.convergeOrTakeBack(ctx); err != nil {
		return j.failRebuild(ctx, err, false)
	}
	var notReady error
	if j.Guest.Power == lifecycle.Running && (j.Started || waitAgain || j.record.Creating || j.isOnTrial()) {
		notReady = j.awaitReady(ctx)
	}
	switch {
	case notReady != nil && j.isOnTrial():
		return j.failRebuild(ctx, notReady, true)
	case notReady == nil && (j.isOnTrial() || len(j.outdatedDisks()) > 0):
		return j.finishRebuild(ctx)
	}
	j.rememberAll()
	return j.common.EndRestart(ctx, notReady)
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
	ending := j.common.Ending(keepsValueWhenDropped)
	ending.Conclude = func(ctx context.Context, err error) error {
		reported := j.awaitedAddresses
		if j.Guest != nil && err == nil {
			reported = j.reportedAddresses(ctx)
		}
		err = j.common.Conclude(ctx, err, func() string { return j.FinalDescription(j.declare) })
		outcome = j.outcome(reported)
		return err
	}
	err = ending.Run(ctx, err)
	return outcome, err
}

func (s *planInput) outcome(reported lifecycle.Addresses) Outcome {
	outcome := Outcome{Outcome: s.Outcome(reported), Record: *s.record, PasswordWritten: s.Written[keyPassword]}
	if s.Guest != nil {
		outcome.Disks, outcome.Static = s.disksInPlace(), s.configuredAddresses()
	}
	return outcome
}

// rememberAll brings the record up to date once the VM has all that was declared.
func (s *planInput) rememberAll() {
	s.EndUpdate(keepsValueWhenDropped)
	s.record.RestartRules = s.restartRules().hash(len(s.record.Disks) > 0)

	config := s.Guest.Effective()
	slot := cloudInitSlot(config, s.spec, s.record)
	s.record.Seed = ""
	if s.spec.CloudInit.isCustom() {
		s.record.Seed = config.Volume(slot)
	}
	if slot == "" || (!s.spec.CloudInit.Wanted && !s.spec.Unmanaged.Touches("cloudInit")) {
		s.record.CloudInitSlot = ""
	}
}
