package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// newestSearched bounds the VMs that are read, besides those with the right name or VMID, in case
// the program has changed the name since a create was killed. They are those up for the shortest time.
const newestSearched = 32

// origin stands for what the VM's disks are made from, which no later step can change.
func (s *Spec) origin() string {
	parts := []string{"blank"}
	if s.Clone != nil {
		parts = []string{strings.ToLower(s.Clone.Name), fmt.Sprint(s.Clone.VMID, s.Clone.Linked)}
	}
	for _, slot := range s.disks() {
		if image := s.Devices[slot].Image; image != "" {
			parts = append(parts, slot, image)
		}
	}
	return lifecycle.Hash(parts...)[:8]
}

// findUnfinished looks for a VM with this resource's marker that can still become what is declared, and tells of the
// others that an earlier run may have left. It never takes a finished one, since a replacement shares its URN with the VM that it replaces.
func (j *job) findUnfinished(ctx context.Context, preview bool) (*cluster.Guest, error) {
	candidates, err := j.candidatesToResume(ctx, preview)
	if err != nil {
		return nil, err
	}
	var (
		unfinished *cluster.Guest
		twins      []string
		problems   input.Problems
	)
	inherited := cluster.Config{}
	if j.spec.Clone != nil && len(candidates) > 0 {
		inherited = nil
		if source, err := j.manager.origin(ctx, *j.spec.Clone, j.spec.Node); err == nil {
			inherited = source.Live
		}
	}
	for _, vm := range candidates {
		isOurs := vm.Marker == cluster.MarkerFor(j.spec.Owner, vm.VMID)
		hasOurName := vm.Live["name"] == j.name() && vm.IsTemplate() == j.spec.wantsTemplate()
		path, shared := j.spec.sharedWith(vm, inherited)
		switch {
		case isOurs && unfinished == nil && j.canResume(vm):
			unfinished = vm
		case isOurs && (shared != "" || vm.VMID == j.spec.VMID):
			problems.Addf(cmp.Or(path, "vmId"), "%s, and is in the way. Delete that VM by hand, or declare it as it was", j.spec.describeAbandoned(vm))
		case isOurs:
			lifecycle.Warnf(ctx, "%s. It is left alone: delete it by hand", j.spec.describeAbandoned(vm))
		case vm.VMID == j.spec.VMID:
		case shared != "" && hasOurName:
			problems.Addf(path, "%s is taken by %s on %s, which runs. If that is the VM that `pulumi up --replace` is to replace, "+
				"set the deleteBeforeReplace option. Otherwise use another, or stop that VM. %s", shared, vm, vm.Node, cluster.TwinHint)
		case shared != "":
			lifecycle.Warnf(ctx, "%s: %s on %s runs with %s too. If this resource was renamed, give it an alias", path, vm, vm.Node, shared)
		case hasOurName:
			twins = append(twins, strings.TrimSpace(fmt.Sprintf("%d on %s %s", vm.VMID, vm.Node, j.spec.seedsOf(vm))))
		}
	}
	if twins != nil && !preview {
		lifecycle.Warnf(ctx, "another VM is named %s (%s), and this create leaves it alone. If it is being replaced, Pulumi deletes it next. "+
			"%s: delete it by hand", j.name(), strings.Join(twins, ", "), cluster.TwinHint)
	}
	if preview && j.spec.Replaces == nil && len(problems) > 0 {
		lifecycle.Warnf(ctx, "%v. Until then, the update will stop here", problems)
		return unfinished, nil
	}
	return unfinished, problems.Err()
}

func (s *Spec) describeAbandoned(vm *cluster.Guest) string {
	what := fmt.Sprintf("%s on %s", vm, vm.Node)
	if seeds := s.seedsOf(vm); seeds != "" {
		what += " (" + seeds + ")"
	}
	return what + " was left unfinished by an earlier run that declared another vmId, clone or image"
}

// seedsOf names the seeds of a VM that the user is to delete by hand, which would leave those files behind.
func (s *Spec) seedsOf(vm *cluster.Guest) string {
	for _, slot := range vm.Live.Keys(vm.Live.IsCD) {
		if volume := vm.Live.Volume(slot); strings.Contains(volume, fmt.Sprintf(":iso/%s%d-", cluster.SeedPrefix, vm.VMID)) {
			return "with its seed " + volume
		}
	}
	if vm.Marks[cluster.MarkSeed] != "" || s.CloudInit.Custom() {
		return "with any ISO named " + (&Record{VMID: vm.VMID, UUID: vm.UUID()}).seedName() + "*"
	}
	return ""
}

// canResume reports whether an unfinished VM was begun as the program has it now. A marker of 0.1.0 does not say.
func (j *job) canResume(vm *cluster.Guest) bool {
	sameOrigin := cmp.Or(vm.Marks[cluster.MarkOrigin], j.spec.origin()) == j.spec.origin() ||
		j.spec.Unknown.Touches("clone") || slices.ContainsFunc(j.spec.Unknown, input.Paths{"disks.*.image"}.Touches)
	return sameOrigin && cmp.Or(j.spec.VMID, vm.VMID) == vm.VMID && vm.Marks[cluster.MarkDestroy] == ""
}

// sharedWith returns a declared MAC or static address that a running VM has on the same network, and its input.
// inherited is what the new VM gets from its template. If that is nil, an undeclared bridge or VLAN may be any.
func (s *Spec) sharedWith(vm *cluster.Guest, inherited cluster.Config) (path, value string) {
	if !vm.IsRunning() || s.Policy.Power == lifecycle.Stopped || s.wantsTemplate() {
		return "", ""
	}
	for _, setting := range s.Settings {
		bus, number := input.SplitSlot(setting.Key)
		nic := fmt.Sprint("net", number)
		address, _, isStatic := strings.Cut(setting.Value, "/")
		for _, theirs := range vm.Live.Keys(cluster.IsNIC) {
			o := vm.Live.Options(theirs)
			same := func(option string) bool {
				ours := cmp.Or(s.value(nic, option), inherited.Options(nic)[option])
				return ours == o[option] || (ours == "" && inherited == nil)
			}
			sameNetwork := same("bridge") && same("tag")
			sameMAC := setting.Option == "macaddr" && strings.EqualFold(setting.Value, o["macaddr"])
			sameAddress := bus == "ipconfig" && isStatic && slices.Contains(staticAddresses(vm.Live)[theirs], address)
			if sameNetwork && (sameMAC || sameAddress) {
				return setting.Path, address
			}
		}
	}
	return "", ""
}

// candidatesToResume reads the VMs that an earlier create of this resource may have left, by VMID.
func (j *job) candidatesToResume(ctx context.Context, preview bool) ([]*cluster.Guest, error) {
	guests, err := j.guestsBeforeThisRun(ctx, preview)
	if err != nil {
		return nil, err
	}
	newest, err := j.manager.newest.Once(ctx, "", func(ctx context.Context) ([]*cluster.Guest, error) { return j.manager.readNewest(ctx, guests) })
	if err != nil {
		return nil, err
	}
	var candidates []*cluster.Guest
	for _, entry := range guests {
		i := slices.IndexFunc(newest, func(vm *cluster.Guest) bool { return vm.VMID == entry.VMID })
		isCandidate := entry.Name == j.name() || entry.VMID == j.spec.VMID
		if i >= 0 {
			_, shared := j.spec.sharedWith(newest[i], nil)
			isCandidate = isCandidate || shared != "" || newest[i].Marker == cluster.MarkerFor(j.spec.Owner, entry.VMID)
		}
		if !isCandidate || j.cluster.Program.InState.Has(entry.VMID) {
			continue
		}
		vm, err := j.cluster.VMs.ReadListed(ctx, entry)
		if err != nil {
			return nil, err
		} else if vm != nil {
			candidates = append(candidates, vm)
		}
	}
	return candidates, nil
}

func (m *Manager) readNewest(ctx context.Context, guests []cluster.ListedGuest) ([]*cluster.Guest, error) {
	guests = slices.DeleteFunc(slices.Clone(guests), func(g cluster.ListedGuest) bool { return g.Template || m.cluster.Program.InState.Has(g.VMID) })
	slices.SortFunc(guests, func(a, b cluster.ListedGuest) int { return cmp.Or(cmp.Compare(a.Uptime, b.Uptime), b.VMID-a.VMID) })
	vms := make([]*cluster.Guest, min(len(guests), newestSearched))
	group, ctx := errgroup.WithContext(ctx)
	for i := range vms {
		group.Go(func() (err error) {
			vms[i], err = m.cluster.VMs.ReadListed(ctx, guests[i])
			if api.IsOutOfReach(err) {
				return nil
			}
			return err
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(vms, func(vm *cluster.Guest) bool { return vm == nil }), err
}

// guestsBeforeThisRun lists the VMs that this run has not made, once those that an earlier create of this resource may have begun are there.
func (j *job) guestsBeforeThisRun(ctx context.Context, preview bool) ([]cluster.ListedGuest, error) {
	running, err := j.manager.earlierAllocations(ctx)
	if err != nil {
		return nil, err
	}
	guests, err := j.manager.firstList.Once(ctx, "", func(ctx context.Context) ([]cluster.ListedGuest, error) { return j.cluster.VMs.List(ctx, time.Now()) })
	if err != nil {
		return nil, err
	}
	if err := j.warnOfUnasked(ctx, guests); err != nil {
		return nil, err
	}
	if preview {
		return guests, nil
	}
	if len(running) > 0 {
		if err := j.awaitOwnAllocation(ctx, running, guests); err != nil {
			return nil, err
		}
		guests, err = j.cluster.VMs.List(ctx, time.Now())
		if err != nil {
			return nil, err
		}
	}
	for _, entry := range j.manager.othersInTheMaking(guests) {
		lifecycle.Infof(ctx, "VM %d on %s is locked by a %s that is not waited for. If a killed run began that, delete the VM by hand",
			entry.VMID, entry.Node, entry.Lock)
	}
	return guests, nil
}

// awaitOwnAllocation waits for the running creates and clones that an earlier create of this resource can have begun.
func (j *job) awaitOwnAllocation(ctx context.Context, running []api.UPID, guests []cluster.ListedGuest) error {
	if vmid := j.spec.VMID; vmid != 0 {
		if err := j.manager.awaitClaim(ctx, vmid); err != nil {
			return err
		}
		vm, err := j.cluster.VMs.Locate(ctx, "", vmid)
		if err == nil && vm.IsBeingMade() {
			_, err = j.cluster.VMs.AwaitUnlocked(ctx, vm)
		}
		if errors.Is(err, cluster.ErrGone) || api.IsOutOfReach(err) || api.IsForbidden(err) {
			return nil // The check of the VMID has more to say.
		}
		return err
	}
	mayBeOurs := func(task api.UPID) bool {
		if j.spec.Clone == nil {
			return j.manager.guests.Kind.Does(task, "create")
		}
		return j.manager.guests.Kind.Does(task, "clone") && slices.ContainsFunc(guests, func(g cluster.ListedGuest) bool {
			return task.About(g.VMID) && (g.VMID == j.spec.Clone.VMID || strings.EqualFold(g.Name, j.spec.Clone.Name))
		})
	}
	if err := j.manager.awaitAllocations(ctx, mayBeOurs); err != nil || !slices.ContainsFunc(running, func(task api.UPID) bool { return !mayBeOurs(task) }) {
		return err
	}
	return j.manager.awaitClaims(ctx)
}

// warnOfUnasked names the VMs on nodes that do not answer which may be an earlier create's.
func (j *job) warnOfUnasked(ctx context.Context, answered []cluster.ListedGuest) error {
	inv, err := j.cluster.Inventory(ctx)
	if err != nil {
		return err
	}
	var unasked []string
	for _, vmid := range slices.Sorted(maps.Keys(inv.Guests)) {
		entry := inv.Guests[vmid]
		// The cluster forgets the names of the guests on a node that has been down for long.
		mayBeOurs := entry.Name == j.name() || (entry.Name == "" && entry.Status == statusUnknown && !inv.Nodes[entry.Node].Online)
		if !mayBeOurs || entry.Container || j.spec.VMID != 0 || j.cluster.Program.InState.Has(vmid) {
			continue
		}
		if !slices.ContainsFunc(answered, func(g cluster.ListedGuest) bool { return g.Node == entry.Node }) {
			unasked = append(unasked, fmt.Sprintf("%d on %s", vmid, entry.Node))
		}
	}
	if unasked != nil {
		lifecycle.Warnf(ctx, "cannot ask whether VM %s was left by a killed create of this resource, since its node does not answer. "+
			"A new VM is made. Once the node is back, getVms lists an unfinished one: delete that by hand", strings.Join(unasked, ", "))
	}
	return nil
}

// resume takes up a VM that a killed run left unfinished. It first names this run in the marker,
// so that a run which is still at work on the VM lets go of it.
func (j *job) resume(ctx context.Context, vm *cluster.Guest) error {
	lifecycle.Infof(ctx, "taking up %s on %s, which an earlier run left unfinished", vm, vm.Node)
	if err := j.takeOver(ctx, vm); err != nil {
		return err
	}
	j.cluster.Program.InState.Add(vm.VMID)
	j.record.Baseline = blankDefaults(j.spec)
	if j.spec.Clone != nil {
		source, err := j.manager.origin(ctx, *j.spec.Clone, vm.Node)
		if err != nil {
			source = vm // What it has is then all that we know it inherited.
		}
		j.record.Baseline = baselineOf(source)
	}
	if err := j.inspect(ctx); err != nil {
		return err
	}
	if err := j.inspectEarlierCreate(ctx); err != nil {
		return err
	}
	return j.place(ctx, j.vm.Node, false, nil)
}

// takeOver rewrites the marker under the config's digest. The record gets the VMID once the marker may name this run.
func (j *job) takeOver(ctx context.Context, vm *cluster.Guest) error {
	marker := vm.Marker
	return lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		if _, err := j.cluster.VMs.AwaitTasks(ctx, vm); err != nil {
			return err
		}
		now, err := j.cluster.VMs.Locate(ctx, vm.Node, vm.VMID)
		if err == nil && now.IsBusy() {
			now, err = j.cluster.VMs.AwaitUnlocked(ctx, now)
		}
		switch {
		case errors.Is(err, cluster.ErrGone) || (err == nil && now.Marker != marker):
			j.record.VMID = 0
			return takenOverError{cluster.StrangerError{Name: vm.String(), Node: vm.Node, Guest: vm}}
		case err != nil:
			return err
		}
		if now.Marks[cluster.MarkRun] != j.record.Run {
			now.Marks[cluster.MarkRun], now.Marks[cluster.MarkOrigin] = j.record.Run, j.spec.origin()
			err = j.cluster.VMs.Write(ctx, now, cluster.Config{"description": now.Live["description"]}, nil)
		}
		if err == nil {
			j.record.VMID, j.record.Node, j.record.Marker = now.VMID, now.Node, marker
		}
		return api.BusyIfMigrated(err)
	}})
}

// inspectEarlierCreate finds what the killed run had yet to tidy, and what it added that the program no longer declares.
func (j *job) inspectEarlierCreate(ctx context.Context) error {
	// Only the task log tells the source of our move from a disk that somebody has detached since.
	for _, key := range j.vm.Live.Keys(cluster.IsUnused) {
		for _, slot := range j.spec.disks() {
			if volume := j.vm.Live.Volume(key); j.vm.Owns(volume) && j.vm.Live.IsDisk(slot) {
				if err := j.findMoveSource(ctx, slot, volume); err != nil {
					return err
				}
			}
		}
	}
	// The killed run may have freed the cloud-init drive to no effect that we can see.
	for slot, value := range j.record.Baseline {
		if volume := (cluster.Config{slot: value}).Volume(slot); cluster.IsCloudInitVolume(volume) {
			for _, name := range j.cloudInitVolumesOn(cluster.StorageOf(volume)) {
				j.record.Left[name] = slot
			}
		}
	}
	j.trackVolumes()
	for _, slot := range j.vm.Live.Keys(j.vm.Live.IsDisk) {
		if _, declared := j.spec.Devices[slot]; declared || j.record.Baseline.Has(slot) {
			continue
		}
		lifecycle.Warnf(ctx, "%s has %s (%s), which the program does not declare. It is left attached", j.vm, slot, j.vm.Live.Volume(slot))
	}
	return nil
}
