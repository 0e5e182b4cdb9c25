package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// CreateVM allocates a VM, or finds the one that a killed run left unfinished, and converges it.
// If the outcome's record has a VMID, something may exist and belongs in state, whatever the error.
func (c *Cluster) CreateVM(ctx context.Context, spec *Spec) (Outcome, error) {
	j := c.newJob(spec, Record{Creating: true})
	var err error
	if j.record.Cluster, err = c.Identity(ctx, ""); err != nil {
		return Outcome{}, err
	}
	unfinished, err := j.findUnfinished(ctx)
	if err != nil {
		return Outcome{}, err
	}
	if unfinished != nil {
		err = j.resume(ctx, unfinished)
	} else if err = j.prepareCreate(ctx, false); err == nil {
		err = j.allocate(ctx)
	}
	if j.record.VMID == 0 {
		return Outcome{}, err
	}
	if err == nil {
		err = j.converge(ctx)
	}
	return j.finish(ctx, err)
}

// PreviewCreate checks a new VM against the cluster. It writes nothing.
func (c *Cluster) PreviewCreate(ctx context.Context, spec *Spec) error {
	return c.newJob(spec, Record{Creating: true}).prepareCreate(ctx, true)
}

// prepareCreate checks the plan for the VM as it will be once allocated.
func (j *job) prepareCreate(ctx context.Context, preview bool) error {
	handsOff := j.spec.HandsOff
	err := j.place(ctx, "", preview, func(node string) (err error) {
		j.spec.HandsOff, j.cloning = handsOff, nil
		j.vm = &VM{VMID: cmp.Or(j.spec.VMID, MaxVMID), Node: node, Pending: Config{}, Status: Status{Power: lifecycle.Stopped}}
		j.record.Baseline = blankDefaults(j.spec)
		if j.spec.Clone != nil {
			err = j.aimClone(ctx)
		}
		if j.vm.Live == nil {
			j.vm.Live = cloned(j.record.Baseline)
		}
		j.pool, j.poolKnown = j.spec.Pool, true
		return err
	})
	if err == nil && j.spec.VMID != 0 {
		err = j.checkFixedVMID(ctx, preview)
	}
	if err == nil && !preview {
		err = j.awaitDisks(ctx)
	}
	return err
}

func (j *job) aimClone(ctx context.Context) error {
	source, err := (*VM)(nil), errNoOrigin
	if !j.spec.Unknown.Touches("clone") {
		source, err = j.origin(ctx, *j.spec.Clone, j.target)
	}
	if errors.Is(err, errNoOrigin) {
		if !j.spec.Unknown.Touches("clone") {
			j.missing.Addf("clone", "%v", err)
		}
		// What the template would have had cannot be missed.
		j.spec.HandsOff, j.record.Baseline = append(slices.Clip(j.spec.HandsOff), "disks", "nics", "agent"), Config{}
		return nil
	}
	if err != nil {
		return err
	}
	site, err := j.site(ctx)
	if err != nil {
		return err
	}
	step, problems := j.planClone(source, site)
	j.cloning, j.record.Baseline = &step, baselineOf(source)
	j.vm.Node, j.vm.Live = step.node, step.predict(j.vm.VMID, site)
	return problems.Err()
}

// settleAllocations lets the creates and clones that began before this run come to their end. Until then
// a VM shows nothing but its lock, and one of them may be ours, from a run that was killed.
func (c *Cluster) settleAllocations(ctx context.Context, since time.Time) error {
	defer lifecycle.OffTheClock(ctx)()
	_, err := c.facts.Since(ctx, "settled", since, func(ctx context.Context) (string, error) {
		ctx, cancel := lifecycle.WithDeadline(ctx, 0, lifecycle.DefaultWriteDeadline)
		defer cancel()
		return "", c.eachNode(ctx, func(ctx context.Context, node string) error {
			tasks, err := c.activeTasks(ctx, node, time.Now())
			for _, task := range tasks {
				if task.kind() == "qmcreate" || task.kind() == "qmclone" {
					if _, err := c.await(ctx, task, watch{progress: true}); err != nil {
						return err
					}
				}
			}
			return err
		})
	})
	return err
}

// findUnfinished looks for a VM with this resource's marker. It never takes a
// finished one, since a replacement shares its URN with the VM that it replaces.
func (j *job) findUnfinished(ctx context.Context) (*VM, error) {
	if err := j.settleAllocations(ctx, time.Time{}); err != nil {
		return nil, err
	}
	guests, err := j.firstRoster.Once(ctx, "", func(ctx context.Context) ([]Guest, error) { return j.roster(ctx, time.Now()) })
	if err != nil {
		return nil, err
	}
	var twins []string
	for _, guest := range guests {
		if (guest.Name != j.name() && guest.VMID != j.spec.VMID) || j.ledger.isKnown(guest.VMID) {
			continue
		}
		vm, err := j.locate(ctx, guest.Node, guest.VMID)
		switch {
		case errors.Is(err, errGone):
		case err != nil:
			return nil, err
		case vm.Marker == markerFor(j.spec.Owner, vm.VMID) && cmp.Or(j.spec.VMID, vm.VMID) == vm.VMID:
			return vm, nil
		case vm.VMID != j.spec.VMID && vm.IsTemplate() == j.spec.wantsTemplate():
			twins = append(twins, fmt.Sprintf("%d on %s", vm.VMID, vm.Node))
		}
	}
	if twins != nil {
		lifecycle.Warnf(ctx, "another VM is named %s (%s), and is left alone. %s: delete it by hand", j.name(), strings.Join(twins, ", "), twinHint)
	}
	return nil, nil
}

func (j *job) name() string { return cmp.Or(j.spec.value("name", ""), j.spec.DefaultName) }

// resume takes up a VM that a killed run left unfinished.
func (j *job) resume(ctx context.Context, vm *VM) error {
	lifecycle.Infof(ctx, "taking up %s on %s, which an earlier run left unfinished", vm, vm.Node)
	j.record.VMID, j.record.Node, j.record.Marker, j.unsettled = vm.VMID, vm.Node, vm.Marker, true
	j.Known(vm.VMID)
	if j.record.Baseline = blankDefaults(j.spec); j.spec.Clone != nil {
		source, err := j.origin(ctx, *j.spec.Clone, vm.Node)
		if err != nil {
			source = vm // What it has is then all that we know it inherited.
		}
		j.record.Baseline = baselineOf(source)
	}
	if err := j.look(ctx); err != nil {
		return err
	}
	// A volume that the killed run had moved from is among the unused ones: a clone starts with none.
	if len(j.record.Baseline.keys(isDrive)) > 0 && !slices.ContainsFunc(j.spec.disks(), func(slot string) bool { return j.spec.Devices[slot].DiskID != "" }) {
		for _, key := range j.vm.Live.keys(isUnused) {
			if volume := j.vm.Live.volume(key); j.vm.owns(volume) {
				j.record.Garbage = with(j.record.Garbage, volume)
			}
		}
	}
	// The killed run may have freed the cloud-init drive, or uploaded a seed, to no effect that we can see.
	for slot, value := range j.record.Baseline {
		if volume := (Config{slot: value}).volume(slot); isCloudInitVolume(volume) {
			j.record.Garbage = append(j.record.Garbage, j.cloudInitVolumesOn(storageOf(volume))...)
		}
	}
	j.trackVolumes()
	return j.place(ctx, j.vm.Node, false, nil)
}

// cloudInitVolumesOn lists the names that the VM's cloud-init drive can have on a storage.
func (j *job) cloudInitVolumesOn(storage string) []string {
	id := j.record.VMID
	return []string{
		fmt.Sprintf("%s:vm-%d-cloudinit", storage, id),
		fmt.Sprintf("%s:%d/vm-%[2]d-cloudinit.qcow2", storage, id), fmt.Sprintf("%s:%d/vm-%[2]d-cloudinit.raw", storage, id),
	}
}

// allocation returns the parameters that both a create and a clone take: all that can mark the VM as ours.
func (j *job) allocation(idParameter, inheritedDescription string) params {
	description := inheritedDescription
	if declared, ok := j.spec.setting("description", ""); ok {
		description = declared.Value
	}
	p := params{idParameter: j.record.VMID, "name": j.name(), "description": markedDescription(description, j.record.Marker)}
	if j.spec.Pool != "" {
		p["pool"] = j.spec.Pool
	}
	return p
}

// runAllocation sends a create or clone. Its task is left to run on if we are interrupted: the marker finds its VM.
func (j *job) runAllocation(ctx context.Context, method, path string, p params, w watch) error {
	j.sent = true
	return j.run(ctx, method, path, p, w)
}

// createBlank makes a VM that is no clone, with all of its config that the create call can take.
type createBlank struct{ values Config }

func (createBlank) String() string { return "create the VM" }

func (j *job) planBlank() createBlank {
	p := j.plan()
	values := Config{}
	for key, value := range p.want {
		if p.want.volume(key) != unallocated {
			values[key] = value
		}
	}
	for _, step := range p.Steps {
		if add, ok := step.(addDisk); ok && add.diskID == "" {
			values[add.slot] = add.value()
		}
	}
	// A Disk is attached once the VM exists to claim it, and the order is set again then.
	order := slices.DeleteFunc(SplitList(values.options("boot")["order"]), func(key string) bool { return !values.has(key) })
	values.set(Location{"boot", "order"}, strings.Join(order, ";"))
	return createBlank{values}
}

// Apply leaves the password to a later write, because the create call would store it in the clear.
func (s createBlank) Apply(ctx context.Context, j *job) error {
	p := j.allocation("vmid", "")
	for key, value := range s.values {
		if _, taken := p[key]; !taken {
			p[key] = value
		}
	}
	release, err := j.onStorage(ctx, j.target, storageOf(s.values.volume(cmp.Or(append(s.values.keys(s.values.IsDisk), "")...))))
	if err != nil {
		return err
	}
	defer release()
	return j.runAllocation(ctx, http.MethodPost, pathf("/nodes/%s/qemu", j.target), p, watch{progress: true})
}
