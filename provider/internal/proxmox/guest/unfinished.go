package guest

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

// newestSearched bounds the guests that are read, besides those with the right name or VMID, in case
// the program has changed the name since a create was killed. They are those up for the shortest time.
const newestSearched = 32

// A Comparer compares a new guest's declaration with another guest, in the ways that depend on their kind.
type Comparer interface {
	// SharedWith returns a declared MAC or static address that the other runs with on the same network, and its input.
	// inherited is what the new guest gets from its template. If that is nil, an undeclared bridge or VLAN may be any.
	SharedWith(other *cluster.Guest, inherited cluster.Config) (path, value string)
	// FilesOf names the files that a user who deletes the other by hand would leave behind, or returns "".
	FilesOf(other *cluster.Guest) string
}

// unfinishedSearch looks for what a killed create of a resource has left.
type unfinishedSearch struct {
	cluster  *cluster.Cluster
	manager  *Manager
	spec     *Spec
	declared Comparer
	preview  bool
}

// inherited returns what the new guest gets from its template, or nil if that cannot be read.
func (s *unfinishedSearch) inherited(ctx context.Context) cluster.Config {
	if s.spec.Restore != nil {
		return nil
	}
	if s.spec.Clone == nil {
		return cluster.Config{}
	}
	source, err := s.manager.Origin(ctx, *s.spec.Clone, s.spec.Node)
	if err != nil {
		return nil
	}
	return source.Live
}

// choose picks the candidate to resume, refuses those that are in the way, and warns of the rest.
func (s *unfinishedSearch) choose(ctx context.Context, candidates []*cluster.Guest) (unfinished *cluster.Guest, problems input.Problems) {
	var twins []string
	var jobs string
	inherited := s.inherited(ctx)
	for _, guest := range candidates {
		isOurs := guest.Marker == cluster.MarkerFor(s.spec.Owner, guest.VMID)
		hasOurName := guest.Name() == s.spec.name() && guest.IsTemplate() == s.spec.WantsTemplate()
		path, shared := s.declared.SharedWith(guest, inherited)
		switch {
		case guest.IsRestoreStub():
		case isOurs && unfinished == nil && s.canResume(guest):
			unfinished = guest
		case isOurs && (shared != "" || guest.VMID == s.spec.VMID):
			problems.Addf(cmp.Or(path, "vmId"), "%s, and is in the way. Delete that %s by hand, or declare it as it was", s.describeAbandoned(guest), guest.Kind.Noun)
		case isOurs:
			lifecycle.Warnf(ctx, "%s. It is left alone: delete it by hand", s.describeAbandoned(guest))
		case guest.VMID == s.spec.VMID:
		case shared != "" && hasOurName:
			problems.Addf(path, "%s is taken by %s on %s, which runs. If that is the %s that `pulumi up --replace` is to replace, "+
				"set the deleteBeforeReplace option. Otherwise use another, or stop that %[4]s. %[5]s", shared, guest, guest.Node, guest.Kind.Noun, cluster.TwinHint)
		case shared != "":
			lifecycle.Warnf(ctx, "%s: %s on %s runs with %s too. If this resource was renamed, give it an alias", path, guest, guest.Node, shared)
		case hasOurName:
			twins = append(twins, strings.TrimSpace(fmt.Sprintf("%d on %s %s", guest.VMID, guest.Node, s.declared.FilesOf(guest))))
			jobs += s.manager.backupJobs.describeThoseWith(ctx, guest.VMID)
		}
	}
	if twins != nil && !s.preview {
		lifecycle.Warnf(ctx, "another %s is named %s (%s), and this create leaves it alone. If it is being replaced, Pulumi deletes it next. "+
			"%s: delete it by hand%s", s.manager.noun(), s.spec.name(), strings.Join(twins, ", "), cluster.TwinHint, jobs)
	}
	return unfinished, problems
}

func (s *unfinishedSearch) describeAbandoned(guest *cluster.Guest) string {
	what := fmt.Sprintf("%s on %s", guest, guest.Node)
	if left := s.declared.FilesOf(guest); left != "" {
		what += " (" + left + ")"
	}
	return what + " was left unfinished by an earlier run that declared another vmId, clone, restore or image"
}

// canResume reports whether an unfinished guest was begun as the program has it now. A marker of 0.1.0 does not say.
func (s *unfinishedSearch) canResume(guest *cluster.Guest) bool {
	sameOrigin := cmp.Or(guest.Marks[cluster.MarkOrigin], s.spec.originHash()) == s.spec.originHash() ||
		slices.ContainsFunc(s.spec.Unknown, input.Paths{"clone", "restore", "disks.*.image", "image", "unprivileged", "sshKeys"}.Touches)
	return sameOrigin && cmp.Or(s.spec.VMID, guest.VMID) == guest.VMID && guest.Marks[cluster.MarkDestroy] == ""
}

// candidatesToResume reads the guests that an earlier create of this resource may have left, by VMID.
func (s *unfinishedSearch) candidatesToResume(ctx context.Context) ([]*cluster.Guest, error) {
	guests, err := s.guestsBeforeThisRun(ctx)
	if err != nil {
		return nil, err
	}
	newest, err := s.manager.newestOf(ctx, guests)
	if err != nil {
		return nil, err
	}
	var candidates []*cluster.Guest
	for _, entry := range guests {
		i := slices.IndexFunc(newest, func(guest *cluster.Guest) bool { return guest.VMID == entry.VMID })
		isCandidate := entry.Name == s.spec.name() || entry.VMID == s.spec.VMID
		if i >= 0 {
			_, shared := s.declared.SharedWith(newest[i], nil)
			isCandidate = isCandidate || shared != "" || newest[i].Marker == cluster.MarkerFor(s.spec.Owner, entry.VMID)
		}
		if !isCandidate || s.cluster.Program.InState.Has(entry.VMID) {
			continue
		}
		guest, err := s.manager.guests.ReadListed(ctx, entry)
		if err != nil {
			return nil, err
		} else if guest != nil {
			candidates = append(candidates, guest)
		}
	}
	return candidates, nil
}

// guestsBeforeThisRun lists the guests that this run has not made, once those that an earlier create of this resource may have begun are there.
func (s *unfinishedSearch) guestsBeforeThisRun(ctx context.Context) ([]cluster.ListedGuest, error) {
	running, err := s.manager.earlierAllocations(ctx)
	if err != nil {
		return nil, err
	}
	guests, err := s.manager.firstGuests(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.warnOfUnasked(ctx, guests); err != nil {
		return nil, err
	}
	if s.preview {
		return guests, nil
	}
	if len(running) > 0 {
		if err := s.awaitOwnAllocation(ctx, running, guests); err != nil {
			return nil, err
		}
		guests, err = s.manager.guests.List(ctx, time.Now())
		if err != nil {
			return nil, err
		}
	}
	s.manager.tellOfThoseBeingMade(ctx, guests)
	return guests, nil
}

func (m *Manager) tellOfThoseBeingMade(ctx context.Context, guests []cluster.ListedGuest) {
	for _, entry := range m.beingMadeByOthers(guests) {
		lifecycle.Infof(ctx, "%s on %s is locked by a %s that is not waited for. If a killed run began that, delete the %s by hand, "+
			"with its unreferenced disks", m.name(entry.VMID), entry.Node, entry.Lock, m.noun())
	}
}

// warnOfLaterCreates is for the destroy of a guest that was never made. An update then begins the create anew,
// and if that was killed, state knows nothing of the guest that it has left.
func (j *Job) warnOfLaterCreates(ctx context.Context) {
	guests, err := j.manager.firstGuests(ctx)
	var newest []*cluster.Guest
	if err == nil {
		j.manager.tellOfThoseBeingMade(ctx, guests)
		newest, err = j.manager.newestOf(ctx, guests)
	}
	if err != nil {
		lifecycle.Warnf(ctx, "cannot ask whether a killed run of this resource has left an unfinished %s (%v). %s lists those",
			j.manager.noun(), err, j.guests.Kind.ListFunction)
	}
	for _, guest := range newest {
		// A replacement may have taken it over since it was read.
		if guest.Marker == cluster.MarkerFor(j.Spec.Leaving.Owner, guest.VMID) && !j.cluster.Program.InState.Has(guest.VMID) {
			lifecycle.Warnf(ctx, "%s on %s was left unfinished by a killed run of this resource, and is not in state. "+
				"It is left alone: delete it by hand", guest, guest.Node)
		}
	}
}

// firstGuests lists the guests as they were before this run made any.
func (m *Manager) firstGuests(ctx context.Context) ([]cluster.ListedGuest, error) {
	return m.firstList.Once(ctx, "", func(ctx context.Context) ([]cluster.ListedGuest, error) { return m.guests.List(ctx, time.Now()) })
}

// awaitOwnAllocation waits for the running creates and clones that an earlier create of this resource can have begun.
func (s *unfinishedSearch) awaitOwnAllocation(ctx context.Context, running []api.UPID, guests []cluster.ListedGuest) error {
	if err := s.awaitRestores(ctx, running); err != nil {
		return err
	}
	if vmid := s.spec.VMID; vmid != 0 {
		if err := s.manager.awaitClaim(ctx, vmid); err != nil {
			return err
		}
		guest, err := s.manager.guests.Locate(ctx, "", vmid)
		if err == nil && guest.IsBeingMade() {
			_, err = s.manager.guests.AwaitUnlocked(ctx, guest)
		}
		if errors.Is(err, cluster.ErrGone) || api.IsOutOfReach(err) || api.IsForbidden(err) {
			return nil // The check of the VMID has more to say.
		}
		return err
	}
	mayBeOurs := func(task api.UPID) bool {
		if s.spec.Clone == nil {
			return s.manager.guests.Kind.Does(task, "create")
		}
		return s.manager.guests.Kind.Does(task, "clone") && slices.ContainsFunc(guests, func(g cluster.ListedGuest) bool {
			return task.About(g.VMID) && (g.VMID == s.spec.Clone.VMID || strings.EqualFold(g.Name, s.spec.Clone.Name))
		})
	}
	mayLackVMID := func(task api.UPID) bool { return !mayBeOurs(task) && !s.manager.guests.Kind.Does(task, "restore") }
	if err := s.manager.awaitAllocations(ctx, mayBeOurs); err != nil || !slices.ContainsFunc(running, mayLackVMID) {
		return err
	}
	return s.manager.awaitClaims(ctx)
}

// warnOfUnasked names the guests on nodes that do not answer which may be an earlier create's.
func (s *unfinishedSearch) warnOfUnasked(ctx context.Context, answered []cluster.ListedGuest) error {
	inv, err := s.cluster.Inventory(ctx)
	if err != nil {
		return err
	}
	var unasked []string
	for _, vmid := range slices.Sorted(maps.Keys(inv.Guests)) {
		entry := inv.Guests[vmid]
		// The cluster makes a name up while a guest is being made, and forgets those on a node that has been down for long.
		isNameless := slices.Contains([]string{"", fmt.Sprint("VM ", vmid), fmt.Sprint("CT", vmid)}, entry.Name)
		mayBeOurs := entry.Name == s.spec.name() || (isNameless && entry.Status == statusUnknown && !inv.Nodes[entry.Node].Online)
		if !mayBeOurs || entry.Container != s.manager.guests.Kind.IsContainer || s.spec.VMID != 0 || s.cluster.Program.InState.Has(vmid) {
			continue
		}
		if !slices.ContainsFunc(answered, func(g cluster.ListedGuest) bool { return g.Node == entry.Node }) {
			unasked = append(unasked, fmt.Sprintf("%d on %s", vmid, entry.Node))
		}
	}
	if unasked != nil {
		lifecycle.Warnf(ctx, "cannot ask whether %s %s was left by a killed create of this resource, since its node does not answer. "+
			"A new %[1]s is made. Once the node is back, %[3]s lists an unfinished one: delete that by hand",
			s.manager.noun(), strings.Join(unasked, ", "), s.manager.guests.Kind.ListFunction)
	}
	return nil
}

// FindUnfinished looks for a guest with this resource's marker that can still become what is declared, and tells of the others
// that an earlier run may have left. It never takes a finished one, since a replacement shares its URN with the guest that it replaces.
func (j *Job) FindUnfinished(ctx context.Context, preview bool, declared Comparer) (*cluster.Guest, error) {
	s := &unfinishedSearch{cluster: j.cluster, manager: j.manager, spec: j.Spec, declared: declared, preview: preview}
	candidates, err := s.candidatesToResume(ctx)
	if err != nil || len(candidates) == 0 {
		return nil, err
	}
	unfinished, problems := s.choose(ctx, candidates)
	if preview && j.Spec.Replaces == nil && len(problems) > 0 {
		lifecycle.Warnf(ctx, "%v. Until then, the update will stop here", problems)
		return unfinished, nil
	}
	return unfinished, problems.Err()
}

// newestOf reads the guests that have been up for the shortest time, once in a run.
func (m *Manager) newestOf(ctx context.Context, guests []cluster.ListedGuest) ([]*cluster.Guest, error) {
	return m.newest.Once(ctx, "", func(ctx context.Context) ([]*cluster.Guest, error) { return m.readNewest(ctx, guests) })
}

func (m *Manager) readNewest(ctx context.Context, guests []cluster.ListedGuest) ([]*cluster.Guest, error) {
	guests = slices.DeleteFunc(slices.Clone(guests), func(g cluster.ListedGuest) bool { return g.Template || m.cluster.Program.InState.Has(g.VMID) })
	slices.SortFunc(guests, func(a, b cluster.ListedGuest) int { return cmp.Or(cmp.Compare(a.Uptime, b.Uptime), b.VMID-a.VMID) })
	newest := make([]*cluster.Guest, min(len(guests), newestSearched))
	group, ctx := errgroup.WithContext(ctx)
	for i := range newest {
		group.Go(func() (err error) {
			newest[i], err = m.guests.ReadListed(ctx, guests[i])
			if api.IsOutOfReach(err) {
				return nil
			}
			return err
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(newest, func(guest *cluster.Guest) bool { return guest == nil }), err
}

// TakeOver rewrites the marker under the config's digest. The record gets the VMID once the marker may name this run.
func (j *Job) TakeOver(ctx context.Context, guest *cluster.Guest) error {
	marker := guest.Marker
	return lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		if _, err := j.guests.AwaitTasks(ctx, guest); err != nil {
			return err
		}
		now, err := j.guests.Locate(ctx, guest.Node, guest.VMID)
		if err == nil && now.IsBusy() {
			now, err = j.guests.AwaitUnlocked(ctx, now)
		}
		switch {
		case errors.Is(err, cluster.ErrGone) || (err == nil && now.Marker != marker):
			j.record.VMID = 0
			return TakenOverError{cluster.StrangerError{Name: guest.String(), Node: guest.Node, Guest: guest}}
		case err != nil:
			return err
		}
		if now.Marks[cluster.MarkRun] != j.record.Run {
			now.Marks[cluster.MarkRun], now.Marks[cluster.MarkOrigin] = j.record.Run, j.Spec.originHash()
			err = j.guests.Write(ctx, now, cluster.Config{"description": now.Live["description"]}, nil)
		}
		if err == nil {
			j.record.VMID, j.record.Node, j.record.Marker = now.VMID, now.Node, marker
		}
		return api.BusyIfMigrated(err)
	}})
}

// SharedAddress does the work of [Comparer.SharedWith], given the static addresses of the other guest.
func (s *Spec) SharedAddress(other *cluster.Guest, inherited cluster.Config, static lifecycle.Addresses) (path, value string) {
	if !other.IsRunning() || s.Policy.Power == lifecycle.Stopped || s.WantsTemplate() {
		return "", ""
	}
	for _, setting := range s.Settings {
		_, number := input.SplitSlot(setting.Key)
		nic := fmt.Sprint("net", number)
		address, _, isStatic := strings.Cut(setting.Value, "/")
		for _, theirs := range other.Live.Keys(cluster.IsNIC) {
			o := other.Live.Options(theirs)
			same := func(option string) bool {
				ours := cmp.Or(s.Value(nic, option), inherited.Options(nic)[option])
				return ours == o[option] || (ours == "" && inherited == nil)
			}
			sameNetwork := same("bridge") && same("tag")
			sameMAC := setting.Option == "macaddr" && strings.EqualFold(setting.Value, o["macaddr"])
			sameAddress := (setting.Option == "ip" || setting.Option == "ip6") && isStatic && slices.Contains(static[theirs], address)
			if sameNetwork && (sameMAC || sameAddress) {
				return setting.Path, address
			}
		}
	}
	return "", ""
}
