package guest

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

const (
	// linkedClonesPatience is how long a template waits for linked clones that the same run may be destroying.
	linkedClonesPatience = 2 * time.Minute
	// stalledAfter is how long a destroy task whose volumes are gone may stay silent.
	stalledAfter = 30 * time.Second
	// placeholderName is the name of the VM that reclaim makes.
	placeholderName = "pulumi-cleanup"
)

// abort stops a task or, if we may not, waits for it.
func (t *teardown) abort(ctx context.Context, task api.UPID) error {
	if err := t.cluster.API.Abort(ctx, task); !api.IsForbidden(err) {
		return err
	}
	_, err := t.cluster.API.Await(ctx, task, api.Watch{})
	return err
}

func (t *teardown) awaitLock(ctx context.Context) error { return AwaitLock{}.Apply(ctx, t.job) }

func (t *teardown) leaveHA(ctx context.Context) error {
	// Without the privilege, the HA manager does the stop and the delete purges the entry.
	if err := (leaveHA{}).Apply(ctx, t.job); err != nil && !api.IsForbidden(err) {
		return err
	}
	t.leftHA = true
	return nil
}

// mark notes on the guest whether it runs and which disks it has. The disks are added only after a safety
// backup, which has the mark too: a guest that is restored without one of them must not look half destroyed.
func (t *teardown) mark(ctx context.Context) error {
	words := []string{cmp.Or(t.Guest.Marks[cluster.MarkDestroy], string(t.Guest.Power))}
	for _, slot := range t.Guest.Live.Keys(t.Guest.Live.IsDisk) {
		if !t.owesSafetyBackup() && t.Guest.Owns(t.Guest.Live.Volume(slot)) && t.record.Disks[slot] == "" && !t.Guest.IsPending(slot) {
			words = append(words, slot)
		}
	}
	err := t.job.guests.SetMark(ctx, t.Guest, cluster.MarkDestroy, strings.Join(words, " "))
	t.marked = err == nil
	return err
}

func (t *teardown) stop(ctx context.Context) error {
	// Somebody may have started the guest since its safety backup.
	t.safetySettled, t.job.orderedAfter = false, nil
	if t.needsMark() {
		if err := t.mark(ctx); err != nil {
			return err
		}
	}
	dataOutlives := t.owesSafetyBackup() || len(t.loans) > 0 || slices.ContainsFunc(t.Guest.Live.Keys(t.Guest.Live.IsDisk), func(key string) bool {
		return !t.Guest.Owns(t.Guest.Live.Volume(key))
	})
	m := t.job.manager.machine(t.Guest, true)
	m.abortsShutdowns = true
	powerOff := func(ctx context.Context) error {
		return lifecycle.PowerOff(ctx, m, t.Spec.Policy.DestroyLadder(dataOutlives))
	}
	// The free of a killed destroy stays pending if somebody has started the guest, and the stop carries it out.
	if len(t.Guest.LostToDestroy()) > 0 {
		return t.cluster.Gate.Send(ctx, t.deletion("free its volumes", t.Guest.OwnVolumes()...), powerOff)
	}
	return powerOff(ctx)
}

func (t *teardown) freeInConfig(ctx context.Context) error {
	keys, removals := keysOfOwnVolumes(t.Guest), cluster.Config{}
	for _, key := range keys {
		removals[key] = ""
	}
	err := t.cluster.Gate.FreeInConfig(ctx, t.deletion("free its volumes", t.Guest.OwnVolumes()...), removals, api.Params{"force": 1})
	if !api.IsFromServer(err) || lifecycle.ClassOf(err) != lifecycle.Permanent || api.IsNotOnNode(err) {
		return err
	}
	// The destroy task gets past a volume that is already gone, a missing privilege and a snapshot.
	left, listErr := t.cluster.ExistingVolumes(ctx, t.Guest.Node, t.Guest.VMID, t.toFree)
	missing := slices.ContainsFunc(keys, func(key string) bool { return !cluster.HasVolume(left, t.Guest.Live.Volume(key)) })
	t.taskFrees = listErr == nil && (missing || api.IsForbidden(err) || api.Is(err, api.VolumeInSnapshot))
	if t.taskFrees {
		return nil
	}
	return err
}

// freeUnlisted frees what the config no longer names, such as the source of a move whose run was killed.
func (t *teardown) freeUnlisted(ctx context.Context) error {
	err := t.freeByName(ctx, t.toFree)
	t.volumesGone = err == nil
	return err
}

func (t *teardown) freeByName(ctx context.Context, volumes []string) error {
	unlisted, err := t.cluster.ExistingVolumes(ctx, t.Guest.Node, t.Guest.VMID, volumes)
	if err == nil && len(unlisted) > 0 {
		unlisted, err = t.unusedByOthers(ctx, unlisted)
		if err == nil {
			err = t.cluster.Gate.FreeByName(ctx, t.deletion("free "+strings.Join(unlisted, ", "), unlisted...))
		}
	}
	return err
}

// unusedByOthers spares a volume that has left our guest and that somebody has attached to another.
func (t *teardown) unusedByOthers(ctx context.Context, volumes []string) (unused []string, err error) {
	for _, volume := range volumes {
		err := t.cluster.Gate.CheckUnused(ctx, cluster.Destruction{Node: t.record.Node, Except: t.Guest, Volumes: []string{volume}, Loose: true})
		kept, isKept := errors.AsType[*cluster.KeptError](err)
		if err == nil {
			unused = append(unused, volume)
			continue
		} else if !isKept || kept.User == nil {
			return nil, err
		}
		lifecycle.Warnf(ctx, "%s stays, because %s uses it", volume, kept.How)
		t.toFree = slices.DeleteFunc(t.toFree, func(other string) bool { return cluster.SameVolume(other, volume) })
	}
	return unused, nil
}

// reclaim makes an empty VM with the identity of the one that is gone. It holds the VMID while the
// volumes are freed by name, and is destroyed like the first, also by a later run if this one is killed.
func (t *teardown) reclaim(ctx context.Context) error {
	if t.job.guests.Kind.IsContainer {
		return t.reclaimAsVM(ctx)
	}
	left, err := t.unusedByOthers(ctx, t.orphans)
	if err != nil {
		return err
	}
	t.record.Volumes, t.record.Kept, t.record.Left = map[string]string{}, map[string]Kept{}, map[string]string{}
	if len(left) == 0 {
		return nil
	}
	record := t.record
	p := api.Params{"vmid": record.VMID, "name": placeholderName}
	if record.UUID != "" {
		p["smbios1"] = "uuid=" + record.UUID
	} else {
		if record.Marker == "" {
			record.Marker = cluster.MarkerFor(record.Cluster, record.VMID)
		}
		p["description"] = cluster.MarkedDescription("", record.Marker, nil)
	}
	t.gone = false
	t.taskFrees = false
	t.Snapshots = nil
	err = t.cluster.API.Run(ctx, http.MethodPost, t.job.guests.Kind.Path(record.Node), p, api.Watch{})
	if api.Is(err, api.AlreadyExists) {
		return nil // The next inspection tells whose it is.
	}
	return err
}

// awaitLinkedClones keeps a template whole for as long as a linked clone reads from it.
func (t *teardown) awaitLinkedClones(ctx context.Context) error {
	awaited := lifecycle.Awaited{
		What: "the linked clones of " + t.Guest.String() + " to be destroyed", Timeout: linkedClonesPatience, Every: time.Second,
		Remedy: "The template is untouched. Destroy those " + t.job.manager.noun() + "s first; in a program, clone it by its vmId output so that Pulumi does",
	}
	err := lifecycle.Wait(ctx, awaited, func(ctx context.Context) (lifecycle.Seen, error) {
		var clones []string
		for _, base := range t.toFree {
			if !cluster.NamesBase(base) {
				continue
			}
			volumes, err := t.cluster.Files(ctx, t.Guest.Node, cluster.StorageOf(base), t.Guest.Kind.Content)
			if err != nil {
				return lifecycle.Seen{}, err
			}
			for _, volume := range volumes {
				if strings.HasPrefix(volume.ID, base+"/") {
					clones = collections.With(clones, t.job.manager.name(volume.VMID))
				}
			}
		}
		return lifecycle.Seen{Done: clones == nil, State: strings.Join(clones, ", ")}, nil
	})
	t.clonesGone = err == nil
	return err
}

// deleteGuest never asks for unreferenced disks to be destroyed too. That scans every
// storage, hangs on one that is stalled, and frees volumes that other guests may use.
func (t *teardown) deleteGuest(ctx context.Context) error {
	if t.Guest.IsTemplate() {
		defer t.job.manager.NoteTemplateChange()
	}
	return t.deleteSparingJobs(ctx, func(purge bool) error { return t.sendDelete(ctx, purge) })
}

func (t *teardown) sendDelete(ctx context.Context, purge bool) error {
	var task api.UPID
	d := t.deletion("delete "+t.Guest.String(), t.allOwnVolumes()...)
	d.NoDigest = true
	err := t.cluster.Gate.Send(ctx, d, func(ctx context.Context) (err error) {
		task, err = t.cluster.API.Submit(ctx, http.MethodDelete, t.Guest.Path(""), api.Params{"purge": api.Flag(purge)})
		return err
	})
	if err == nil {
		err = t.followDestroy(ctx, task)
	}
	if api.Is(err, api.RunningAtDestroy) {
		return lifecycle.Classify(lifecycle.Busy, err) // It was between the halves of a reboot, or HA started it.
	}
	if t.Guest.Kind.IsContainer && task != "" {
		return t.afterContainerTask(ctx, err)
	}
	return err
}

// followDestroy waits for a destroy task, and stops one that hangs with nothing left to free.
func (t *teardown) followDestroy(ctx context.Context, task api.UPID) error {
	for {
		err := t.cluster.API.Follow(ctx, task, api.Watch{Silence: stalledAfter})
		if !errors.Is(err, api.ErrTaskSilent) {
			return err
		}
		left, listErr := t.cluster.ExistingVolumes(ctx, t.Guest.Node, t.Guest.VMID, t.toFree)
		if listErr != nil || len(left) > 0 {
			continue // Wiping a large volume takes long and logs nothing.
		}
		lifecycle.Warnf(ctx, "%s stalled, though the guest's volumes are gone (%v). Stopping it and deleting the guest again. "+
			"A storage of %s that does not answer is the usual cause", task, err, task.Node())
		t.volumesGone = true
		return t.cluster.API.Abort(ctx, task)
	}
}
