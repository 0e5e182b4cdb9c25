package lxc

import (
	"cmp"
	"context"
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
	// runs is whether the container runs after the steps so far, and restarting is set once they take it down in order to start it again.
	runs, restarting bool
	// offline holds the steps that need the container stopped, and restartFor the keys that they are for.
	offline    []lifecycle.Step[*job]
	restartFor []string
	// laterLosses holds the deletions that can only follow the restart.
	laterLosses []lifecycle.Step[*job]
	// ownPending lists the keys at which a change of ours is, or will be, pending. changedSlots lists the slots whose volumes change.
	ownPending, changedSlots []string
	// guarded lists the mounts that the steps write, remove or free, which protection forbids.
	guarded []string
}

// plan leads from the container as observed to the container as declared.
func (s *planInput) plan() *planner {
	p := &planner{planInput: s, now: s.Guest.Effective(), runs: s.Guest.IsRunning()}
	p.want = p.Wanted(p.now, p.declare)
	p.checkFixedAtCreation()
	guest.Include(&p.Plan, p.PlanMarks())
	guest.Include(&p.Plan, p.PlanID(p.want))
	guest.Include(&p.Plan, p.PlanFirewall(p.runs))
	guest.Include(&p.Plan, p.PlanHARules())
	if p.WantedPower() == lifecycle.Stopped && p.runs {
		p.Add(guest.Lift[*job](guest.PowerOff{}))
		p.runs = false
	}
	p.planFrees()
	p.planRemovals()
	p.planStays()
	p.planMigration()
	p.planMounts()
	p.planOptions()
	guest.Include(&p.Plan, p.PlanPool())
	p.planPower()
	p.planProtection()
	guest.Include(&p.Plan, p.PlanHA(p.runs))
	p.planTemplate()
	p.guard()
	return p
}

func (p *planner) losses() guest.LossPlanner[*job] {
	return guest.LossPlanner[*job]{State: p.State, Plan: &p.Plan}
}

func (p *planner) checkFixedAtCreation() {
	if p.now.IsOn(keyUnprivileged) != p.want.IsOn(keyUnprivileged) && !p.OriginMissing() {
		remedy := "To convert it, take a Backup, and restore that as a new Container with this value"
		if p.Guest.Predicted {
			remedy = "A clone gets it from its template, so drop it"
		}
		p.Problems.Addf(keyUnprivileged, "is %t for this container, and is fixed when one is made, since the owner of every file depends on it. %s",
			p.now.IsOn(keyUnprivileged), remedy)
	}
	p.want.Set(cluster.Location{Key: keyUnprivileged}, p.now[keyUnprivileged])
}

// planOptions writes all that needs no step of its own, and only the keys that differ.
func (p *planner) planOptions() {
	values := cluster.Config{}
	for _, key := range cluster.ChangedKeys(p.now, p.want) {
		hasOwnStep := key == keyProtection || (cluster.IsDrive(key) && !p.now.Has(key)) || (key == "description" && p.Guest.Marker != "")
		if !hasOwnStep {
			values[key] = p.want[key]
			p.checkOption(key)
		}
	}
	if len(values) > 0 {
		p.Add(configure{values: values})
	}
}

// checkOption looks at a key that is about to be written.
func (p *planner) checkOption(key string) {
	path, now, want := p.spec.PathOf(key, ""), p.now.Options(key), p.want.Options(key)
	isNIC := cluster.IsNIC(key) && p.want.Has(key)
	switch {
	case cluster.IsDrive(key):
		p.guarded = append(p.guarded, key)
	case isNIC && want["bridge"] == "" && !p.now.Has(key) && !p.CannotCheck(path):
		p.Problems.Addf(path, "a new NIC needs a bridge, such as vmbr0")
	case isNIC && want[optionHostManaged] == "1" && want["ip6"] == "auto":
		p.Problems.Addf(p.spec.PathOf(key, "ip6"), "auto does not work on a NIC that the host sets up, as in an OCI image's container. Use dhcp or a static address")
	case !p.runs:
	case key == "hostname":
		p.Notef("leave the host name inside the container as it is until its next start")
	case isNIC && p.now.Has(key) && (now["mtu"] != want["mtu"] || now["trunks"] != want["trunks"]):
		p.Notef("leave the mtu and trunks of %s as they are until the container's next start", key)
	}
}

// planPower restarts the container if that is ours to do, or else starts it.
func (p *planner) planPower() {
	if p.runs {
		p.ownPending = p.OwnPending(p.want, p.declare, p.needsRestart)
		for _, key := range p.ownPending {
			p.restartFor = collections.With(p.restartFor, key)
		}
		p.planRestart()
	}
	if !p.runs {
		p.Add(p.laterLosses...)
	}
	p.Add(p.offline...)
	if wanted := p.WantedPower(); !p.runs && (wanted == lifecycle.Running || (p.restarting && wanted == "")) {
		p.Add(powerOn(p.restarting || p.Down))
		p.runs = true
	}
}

// planRestart takes a running container down if something needs that and the policy allows it.
func (p *planner) planRestart() {
	switch {
	case len(p.restartFor) == 0:
	case p.mayRestart():
		p.takeDown(p.restartFor...)
	case len(p.offline) > 0:
		p.Problems.Addf("restart", "cannot %s while the container runs, and it may not be restarted now. "+
			"Allow it with restart: auto, or stop the container first", p.offline[0])
	default:
		p.Notef("wait for the container's next restart: %s", strings.Join(p.restartFor, ", "))
	}
}

func (p *planner) mayRestart() bool { return !p.spec.Policy.NeverRestart && !p.Restarted }

// takeDown plans the first half of the one restart. The plans that follow it do their offline work, and start the container.
func (p *planner) takeDown(reasons ...string) {
	fallback := p.fallback()
	p.Add(lifecycle.Action[*job]{What: "restart, for: " + strings.Join(reasons, ", "), Disrupts: true, Do: func(ctx context.Context, j *job) error {
		j.Fallback = fallback
		return j.common.TakeDown(ctx, true)
	}})
	p.runs, p.restarting = false, true
}

// planProtection lifts protection before all other steps, and sets it after those that it would forbid.
func (p *planner) planProtection() {
	on, wanted := p.now.IsOn(keyProtection), p.want.IsOn(keyProtection)
	if on && (!wanted || (p.record.Creating && len(p.guarded) > 0)) {
		on = false
		p.AddFirst(configure{values: cluster.Config{keyProtection: ""}})
	}
	switch {
	case on && len(p.guarded) > 0:
		p.Problems.Addf(keyProtection, "%s cannot be added, changed or removed while the container is protected, and this update has to. "+
			"Set protection: false", strings.Join(slices.Compact(input.SortSlots(p.guarded)), ", "))
	case !on && wanted:
		p.Add(configure{values: cluster.Config{keyProtection: p.want[keyProtection]}})
	}
}

func (p *planner) planTemplate() {
	container := p.Guest
	switch {
	case container.IsTemplate() && p.spec.Template != nil && !*p.spec.Template:
		p.Problems.Addf("isTemplate", "a template cannot become a container again. Clone it instead, or replace the resource")
	case container.IsTemplate() && p.spec.Policy.Power == lifecycle.Running:
		p.Problems.Addf("powerState", "%s is a template, which cannot run. Drop powerState", container)
	case container.IsTemplate() || !p.spec.WantsTemplate():
	case len(p.Snapshots) > 0:
		p.Problems.Addf("isTemplate", "a container with snapshots cannot become a template. Delete them first")
	default:
		for _, slot := range p.want.Keys(cluster.IsDrive) {
			p.checkCanBeBase(slot)
		}
		p.Add(makeTemplate{isNew: p.record.Creating})
	}
}

func (p *planner) checkCanBeBase(slot string) {
	volume := p.want.Volume(slot)
	storage := p.Inventory.Storages[p.Target][cmp.Or(p.spec.Value(slot, cluster.OptionStorage), cluster.StorageOf(p.now.Volume(slot)))]
	switch {
	case isBind(p.want, slot), p.Guest.OwnerOf(volume) != 0 && !p.Guest.Owns(volume):
		p.Problems.Addf("isTemplate", "%s holds %s, which is not this container's own. Take it off first", slot, volume)
	case !storage.Traits().LinkedClones:
		p.Problems.Addf("isTemplate", "%s is on storage %s (%s), which cannot hold a container's template. Use another", slot, storage.Name, storage.Type)
	}
}

// guard refuses a plan that the container's condition makes dangerous, and waits for its lock.
func (p *planner) guard() {
	if len(p.Steps) == 0 {
		return
	}
	// Any stop or start applies all that is pending.
	powers := p.restarting || p.runs != p.Guest.IsRunning()
	for _, key := range p.Guest.StalePending() {
		if powers || slices.Contains(p.changedSlots, key) || slices.Contains(p.guarded, key) {
			p.Problems.Addf(p.spec.PathOf(key, ""), "%s", p.Guest.StaleRemedy(key))
		}
	}
	if p.Guest.IsBusy() {
		p.AddFirst(guest.Lift[*job](guest.AwaitLock{Lock: p.Guest.Lock()}))
	}
}
