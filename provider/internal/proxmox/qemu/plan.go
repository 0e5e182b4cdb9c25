package qemu

import (
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// planner makes one plan. It contacts no server, and changes nothing in its input.
type planner struct {
	*planInput
	lifecycle.Plan[*job]
	// now is the effective config, as the steps so far will leave it. want is the declared one.
	now, want cluster.Config
	// runs is whether the VM runs after the steps so far.
	runs bool
	// offline holds the steps that need the VM stopped, and restartFor the keys that they are for.
	offline    []lifecycle.Step[*job]
	restartFor []string
	// restarting is set once the plan takes the VM down in order to start it again.
	restarting bool
	// ownPending lists the keys at which a change of ours is, or will be, pending.
	ownPending []string
	// plannedApart lists keys that never cause a restart, and changedSlots the slots whose volumes change.
	plannedApart, changedSlots []string
	// laterLosses holds the deletions that can only follow the restart.
	laterLosses []lifecycle.Step[*job]
	// rebuilding lists the slots whose disks a rebuild swaps. onceReady holds, for a preview, what follows the wait for the new system.
	rebuilding []string
	onceReady  []lifecycle.Step[*job]
}

func (s *planInput) newPlanner() *planner {
	return &planner{planInput: s, now: s.Guest.Effective(), runs: s.Guest.IsRunning()}
}

// plan leads from the VM as observed to the VM as declared. The order matters: a change
// that is pending names a volume, so options are written only after that volume has moved and grown.
func (s *planInput) plan() *planner {
	p := s.newPlanner()
	drives, cloudInit, rebuild := drivePlanner{p}, cloudInitPlanner{p}, p.rebuilder()
	p.include(p.PlanMarks())
	p.planVolumeWaits()
	p.planClaims()
	p.planLoans()
	p.planRestored()
	p.want = p.declared(p.now)
	p.keepRestoredBootOrder()
	p.Problems = append(p.Problems, p.CheckAbsent()...)
	p.include(p.PlanFirewall(p.runs))
	p.include(p.PlanHARules())
	if p.WantedPower() == lifecycle.Stopped && p.runs {
		p.Add(commonStep(guest.PowerOff{}))
		p.runs = false
	}
	p.planUnprotect()
	rebuild.planCopies()
	p.planMigration()
	rebuild.planSwap()
	drives.planFrees()
	drives.planRemovals()
	drives.planDisks()
	cloudInit.planCloudInitDrive()
	p.planOptions()
	p.planHolderTag()
	cloudInit.planCloudInitData()
	p.include(p.PlanPool())
	p.planPower()
	p.planProtect()
	p.include(p.PlanHA(p.runs))
	p.planTemplate()
	p.guard()
	return p
}

func (p *planner) include(part lifecycle.Plan[*guest.Job]) { guest.Include(&p.Plan, part) }

// planUnprotect lifts protection before the steps that it would block.
func (p *planner) planUnprotect() {
	if p.now.IsOn("protection") && !p.want.IsOn("protection") {
		p.Add(configure{values: cluster.Config{"protection": p.want["protection"]}})
		p.now.Set(cluster.Location{Key: "protection"}, p.want["protection"])
	}
}

// protectsLater reports that protection has to wait, because it would forbid freeing a disk that is on its way out.
func (p *planner) protectsLater() bool {
	return p.want.IsOn("protection") && !p.now.IsOn("protection") && (len(p.offline)+len(p.rebuilding) > 0 ||
		slices.ContainsFunc(p.Guest.Live.Keys(p.Guest.Live.IsDisk), func(slot string) bool { return !p.now.Has(slot) }))
}

func (p *planner) planProtect() {
	if p.protectsLater() && len(p.rebuilding) == 0 {
		p.Add(configure{values: cluster.Config{"protection": p.want["protection"]}})
	}
}

// planOptions writes all that needs no step of its own, and only the keys that differ.
func (p *planner) planOptions() {
	if p.want["boot"] != p.now["boot"] {
		p.trimBootOrder()
	}
	values := cluster.Config{}
	for _, key := range cluster.ChangedKeys(p.now, p.want) {
		if p.hasOwnStep(key) {
			continue
		}
		values[key] = p.want[key]
		path := p.spec.PathOf(key, "")
		if cluster.IsNIC(key) && !p.now.Has(key) && p.want.Options(key)["bridge"] == "" && !p.CannotCheck(path) {
			p.Problems.Addf(path, "a new NIC needs a bridge, such as vmbr0")
		}
	}
	// The server never shows a password, so it is written when the program's has changed.
	if password, declared := p.spec.Setting(keyPassword, ""); declared && !p.Written[keyPassword] {
		if !p.now.Has(keyPassword) || p.record.Creating || p.spec.Changed.Covers(password.Path) {
			values[keyPassword] = password.Value
		}
	}
	if len(values) > 0 {
		p.Add(configure{values: values})
	}
}

// hasOwnStep reports whether another step, or the end of the create, writes a key.
func (p *planner) hasOwnStep(key string) bool {
	switch {
	case p.want.Volume(key) == unallocated, slices.Contains(p.plannedApart, key):
		return true
	case key == "description":
		return p.Guest.Marker != ""
	}
	return key == "protection" && p.protectsLater()
}

// trimBootOrder leaves only the devices that the VM has at this point of the plan. The server refuses any other.
func (p *planner) trimBootOrder() {
	order := bootOrderOf(p.want)
	if _, declared := p.spec.Setting("boot", "order"); declared && !p.CannotCheck("disks") && !p.CannotCheck("nics") {
		devices := p.want.Keys(func(key string) bool { return cluster.IsDrive(key) || cluster.IsNIC(key) })
		for _, key := range order {
			if !p.want.Has(key) {
				p.Problems.Addf("bootOrder", "the VM has no device %q. %s", key, input.Choices(key, devices))
			}
		}
	}
	setBootOrder(p.want, slices.DeleteFunc(order, func(key string) bool {
		return !p.want.Has(key) || (cluster.IsDrive(key) && !p.now.Has(key) && !p.want.IsCD(key))
	}))
}

// planPower restarts the VM if that is ours to do, or else starts it.
func (p *planner) planPower() {
	if p.runs {
		p.findOwnPending()
		p.planRestart()
	}
	if !p.runs {
		p.Add(p.laterLosses...)
	}
	p.Add(p.offline...)
	wanted := p.WantedPower()
	comesBack := p.restarting && wanted != lifecycle.Stopped
	if comesBack || (wanted == lifecycle.Running && (!p.runs || p.Guest.Power == lifecycle.Paused)) {
		p.Add(powerOn{afterRestart: p.restarting || p.Down})
		p.runs = true
	}
}

func (p *planner) findOwnPending() {
	for _, key := range p.OwnPending(p.want, p.declare, needsRestart) {
		if !slices.Contains(p.plannedApart, key) {
			p.ownPending = append(p.ownPending, key)
			p.restartFor = collections.With(p.restartFor, key)
		}
	}
}

// planRestart takes a running VM down if something needs that and the policy allows it.
func (p *planner) planRestart() {
	mayRestart := !p.spec.Policy.NeverRestart && !p.Restarted && p.Guest.Power != lifecycle.Paused
	switch {
	case len(p.restartFor) == 0:
	case mayRestart:
		p.takeDown(p.restartFor, len(p.offline) > 0)
	case len(p.offline) > 0:
		p.Problems.Addf("restart", "cannot %s while the VM runs, and it may not be restarted now. "+
			"Allow it with restart: auto, or stop the VM first", p.offline[0])
	default:
		p.Notef("wait for the VM's next restart: %s", strings.Join(p.restartFor, ", "))
	}
}

// addOffline keeps steps for the time when the VM is down, and asks for a restart on a slot's behalf.
func (p *planner) addOffline(slot string, steps ...lifecycle.Step[*job]) {
	p.offline = append(p.offline, steps...)
	p.restartFor = collections.With(p.restartFor, slot)
}

// takeDown plans the first half of the one restart.
func (p *planner) takeDown(reasons []string, offlineWork bool) {
	p.Add(restart{reasons: slices.Clone(reasons), offlineWork: offlineWork})
	p.runs, p.restarting = false, true
}

func (p *planner) planTemplate() {
	switch {
	case p.Guest.IsTemplate() && p.spec.Template != nil && !*p.spec.Template:
		p.Problems.Addf("isTemplate", "a template cannot become a VM again. Clone it instead, or replace the resource")
	case p.Guest.IsTemplate() && p.spec.Policy.Power == lifecycle.Running:
		p.Problems.Addf("powerState", "%s is a template, which cannot run. Drop powerState", p.Guest)
	case p.Guest.IsTemplate() || !p.spec.WantsTemplate():
	case len(p.Snapshots) > 0:
		p.Problems.Addf("isTemplate", "a VM with snapshots cannot become a template. Delete them first")
	default:
		for _, key := range p.now.Keys(p.now.IsDisk) {
			if volume := p.now.Volume(key); p.Guest.OwnerOf(volume) != 0 && !p.Guest.Owns(volume) {
				p.Problems.Addf("isTemplate", "%s holds %s, which is not this VM's and would be renamed. Detach it first", key, volume)
			}
		}
		p.Add(makeTemplate{isNew: p.record.Creating})
	}
}

// guard refuses a plan that the VM's condition makes dangerous or hopeless.
func (p *planner) guard() {
	if len(p.Steps) == 0 {
		return
	}
	if p.now.IsOn("protection") {
		p.guardDrives()
	}
	// Any write to a stopped VM, and any stop or start, applies all that is pending.
	applies := !p.Guest.IsRunning() || p.restarting || !p.runs
	for _, key := range p.Guest.StalePending() {
		if applies || slices.Contains(p.changedSlots, key) || p.want[key] != p.now[key] {
			p.Problems.Addf(p.spec.PathOf(key, ""), "%s", p.Guest.StaleRemedy(key))
		}
	}
	if _, resumes := p.Steps[0].(powerOn); p.Guest.Lock() == "suspended" && !resumes {
		if p.WantedPower() != lifecycle.Running {
			p.Problems.Addf("", "%s is hibernated, and Proxmox lets nothing change it. Resume it, or set powerState: running", p.Guest)
		}
		p.AddFirst(powerOn{})
	}
	if p.Guest.IsBusy() {
		p.AddFirst(commonStep(guest.AwaitLock{Lock: p.Guest.Lock()}))
	}
}

// guardDrives refuses the steps that take a drive off a protected VM, if only a CD drive or for a migration.
func (p *planner) guardDrives() {
	for _, step := range p.Steps {
		var slots []string
		switch s := step.(type) {
		case removeDisk:
			slots = []string{s.slot}
		case configure:
			slots = s.values.Keys(func(key string) bool { return cluster.IsDrive(key) && s.values[key] == "" })
		case freeVolume:
			if p.Guest.Live.SlotOf(s.Volume) != "" {
				slots = []string{s.Volume}
			}
		}
		for _, slot := range slots {
			p.Problems.Addf("protection", "%s cannot be removed while the VM is protected, and this update has to. Set protection: false", slot)
		}
	}
}

// leavesPending reports whether the steps may leave something pending on a running VM,
// if only the boot order, which the server edits when a device comes or goes.
func (p *planner) leavesPending() bool {
	return len(p.ownPending) > 0 || slices.ContainsFunc(p.Steps, func(step lifecycle.Step[*job]) bool {
		switch s := step.(type) {
		case configure:
			return slices.ContainsFunc(input.SortedKeys(s.values), func(key string) bool { return cluster.IsDrive(key) || (cluster.IsNIC(key) && s.values[key] == "") })
		case addCloudInitDrive:
			return !p.Guest.Live.Has(s.slot)
		case insertSeed:
			return !p.Guest.Live.Has(s.slot)
		}
		return false
	})
}

func (p *planner) forecast() *guest.Forecast {
	f := p.Forecast(p.want, p.changedSlots, p.runs, p.restarting)
	f.Slots, f.CloudInitSlot = p.slotsAfter()
	keepsRunning := p.runs && p.Guest.IsRunning() && !p.restarting
	f.PendingChanges = len(p.Steps) > 0 && (len(p.Guest.Pending) > 0 || (keepsRunning && p.leavesPending()))
	return f
}
