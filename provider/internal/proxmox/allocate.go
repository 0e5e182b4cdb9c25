package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

const (
	// maxVMIDTries bounds the VMIDs that one create loses to others or finds littered.
	maxVMIDTries = 50
	// raceJump bounds the random step after a lost race, so that two runs do not meet again at the next VMID.
	raceJump = 32
)

// errTaken is a VMID that another guest, or a volume of one that is gone, has.
var errTaken = errors.New("the VMID is not free")

// allocate makes the VM under a VMID of its own. It leaves the record's VMID zero if nothing was made.
func (j *job) allocate(ctx context.Context) error {
	var step lifecycle.Step[*job]
	step = j.planBlank().identifiable()
	if j.cloning != nil {
		step = *j.cloning
	}
	places, node := j.volumePlaces(), j.vm.Node
	j.vm, j.stale = nil, true
	from := 0
	for range maxVMIDTries {
		vmid, err := j.spec.VMID, error(nil)
		if vmid == 0 {
			vmid, err = j.cluster.VMIDs.Choose(ctx, from, j.inventory.Guests)
			if err == nil {
				err = j.manager.checkNoOrphans(ctx, vmid, places)
			}
		}
		from = vmid + 1
		if err == nil {
			j.record.VMID, j.record.Node, j.record.Marker = vmid, node, cluster.MarkerFor(j.spec.Owner, vmid)
			err = j.allocateAs(ctx, step, places)
			if err == nil {
				j.cluster.Program.InState.Add(vmid)
				j.allocated = true
				return j.inspect(ctx)
			}
			from += rand.IntN(raceJump)
			if !j.sent {
				j.record.VMID = 0
			}
		}
		if !errors.Is(err, errTaken) {
			return err
		}
		if j.spec.VMID != 0 {
			return fmt.Errorf("vmId: %w. Choose another, or drop vmId", err)
		}
	}
	return fmt.Errorf("found no usable VMID in %d tries. Give this stack a proxmox.vmIdRange of its own", maxVMIDTries)
}

// identifiable adds the UUID by which we know the VM. The server makes one only for a create that has no smbios1 at all.
func (s createBlank) identifiable() createBlank {
	if id := (cluster.Location{Key: "smbios1", Option: "uuid"}); s.values.Has(id.Key) && s.values.Options(id.Key)[id.Option] == "" {
		s.values.Set(id, uuid.NewString())
	}
	return s
}

// allocateAs runs the create or clone until the record's VMID is ours or is known to be another's.
// It clears the job's sent flag whenever it knows that nothing of ours exists.
func (j *job) allocateAs(ctx context.Context, step lifecycle.Step[*job], places []string) error {
	vmid, uncertain := j.record.VMID, false
	return lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		if uncertain {
			if _, err := j.find(ctx); errors.As(err, new(cluster.StrangerError)) {
				j.sent = false
				return fmt.Errorf("%w: %v", errTaken, err) //nolint:errorlint // Ours is not gone: it never was.
			} else if !errors.Is(err, cluster.ErrGone) {
				return err
			}
		}
		lifecycle.Statusf(ctx, "%s as VM %d", step, vmid)
		err := step.Apply(ctx, j)
		if err == nil {
			return nil
		}
		err = fmt.Errorf("could not %s: %w", step, err)
		if !api.IsFromServer(err) || lifecycle.ClassOf(err) == lifecycle.Uncertain {
			uncertain = uncertain || lifecycle.ClassOf(err) == lifecycle.Uncertain
			j.sent = j.sent && (uncertain || lifecycle.ClassOf(err) != lifecycle.Unavailable)
			return err
		}
		return j.afterRefusal(ctx, err, uncertain, places)
	}})
}

// afterRefusal finds out what a create or clone that failed has left, and what that means for the next attempt.
func (j *job) afterRefusal(ctx context.Context, err error, uncertain bool, places []string) error {
	vmid := j.record.VMID
	free, lookErr := j.cluster.VMIDs.IsFree(ctx, vmid)
	switch {
	case lookErr != nil:
		return lifecycle.Classify(lifecycle.Permanent, err)
	case !free && uncertain:
		return lifecycle.Classify(lifecycle.Uncertain, err) // An earlier request of ours may have won.
	case !free && api.Is(err, api.WorkerKilled):
		j.sent = false
		return fmt.Errorf("%w. Its worker was killed, and left %s locked, which only root can undo: run `%s` on %s",
			err, j.manager.guests.Kind.Name(vmid), j.manager.guests.Kind.DiscardCommand(vmid), j.record.Node)
	case !free:
		j.sent = false
		return fmt.Errorf("%w: another guest has taken %d (%v)", errTaken, vmid, err) //nolint:errorlint // Its class must not make us repeat it.
	case api.Is(err, api.AlreadyExists):
		j.sent = false
		return fmt.Errorf("%w: a volume of an earlier VM %d is in the way (%v). `pvesm free VOLUME` removes it", errTaken, vmid, err) //nolint:errorlint // As above.
	}
	// A failed task frees what it had allocated, unless that failed too. We saw none of these before we began.
	if left, _ := j.manager.volumesNamedFor(ctx, vmid, places); len(left) > 0 && api.StatusOf(err) == 0 {
		record := Record{Cluster: j.record.Cluster, VMID: vmid, Node: j.record.Node, Marker: j.record.Marker, ToFree: left}
		if j.cloning != nil {
			record.Node = j.cloning.source.Node
		}
		if cleanErr := j.driver.DestroyVM(ctx, &Spec{}, record); cleanErr != nil {
			j.record.ToFree = left
			return lifecycle.Classify(lifecycle.Permanent, errors.Join(err, cleanErr))
		}
	}
	j.sent = uncertain
	return err
}

// volumePlaces lists, as node/storage, where the new VM will have volumes.
func (j *job) volumePlaces() (places []string) {
	add := func(node, storage string) {
		if s, ok := j.inventory.Storages[node][storage]; ok {
			places = collections.With(places, map[bool]string{true: j.target, false: node}[s.Shared]+"/"+storage)
		}
	}
	for _, volume := range j.vm.Volumes() {
		add(j.vm.Node, cluster.StorageOf(volume))
		add(j.target, cluster.StorageOf(volume))
	}
	for _, step := range j.plan().Steps {
		switch s := step.(type) {
		case addDisk:
			add(j.target, s.storage)
		case moveDisk:
			add(j.target, s.to)
		case addCloudInitDrive:
			add(j.target, s.storage)
		}
	}
	return places
}

// volumesNamedFor lists the volumes that are named for a VMID in some places.
func (m *Manager) volumesNamedFor(ctx context.Context, vmid int, places []string) (found []string, err error) {
	for _, place := range places {
		node, storage, _ := strings.Cut(place, "/")
		volumes, err := m.cluster.Volumes(ctx, node, storage, api.Params{"vmid": vmid})
		if err != nil {
			return nil, err
		}
		for _, volume := range volumes {
			if cluster.OwnerOf(volume.ID) == vmid {
				found = collections.With(found, volume.ID)
			}
		}
	}
	return found, nil
}

// checkNoOrphans refuses a VMID for which some other tool left volumes. A leftover cloud-init
// volume fails every create, and any other would be taken for the VM's and die with it.
func (m *Manager) checkNoOrphans(ctx context.Context, vmid int, places []string, going ...string) error {
	left, err := m.volumesNamedFor(ctx, vmid, places)
	left = slices.DeleteFunc(left, func(volume string) bool { return cluster.HasVolume(going, volume) })
	if len(left) > 0 {
		return fmt.Errorf("%w: an earlier VM %d left %s behind. If nothing needs that, run `pvesm free %s`; or choose another vmId",
			errTaken, vmid, strings.Join(left, " and "), strings.Join(left, "; pvesm free "))
	}
	return err
}

// checkFixedVMID refuses a declared VMID that is not free, and will not be once the VM that is replaced has gone.
func (j *job) checkFixedVMID(ctx context.Context, preview bool) error {
	vmid := j.spec.VMID
	free, err := j.cluster.VMIDs.IsFree(ctx, vmid)
	if err == nil && !free && j.manager.awaitDestroyOf(ctx, j.inventory.Guests[vmid]) {
		free, err = j.cluster.VMIDs.IsFree(ctx, vmid)
	}
	if err != nil {
		return err
	}
	if !free && (j.replaced == nil || j.replaced.VMID != vmid) {
		return j.refuseTakenVMID(ctx, preview)
	}
	if name, chosen := j.cluster.Program.Previewed.ChosenVMIDs.Lookup(vmid); chosen {
		lifecycle.Warnf(ctx, "vmId: this run will give %d to %s first, and the update will stop here. "+
			"Choose another, or set proxmox.vmIdRange to VMIDs that the program does not name", vmid, name)
	}
	going, err := j.replacedVolumes(ctx)
	if err == nil {
		err = j.manager.checkNoOrphans(ctx, vmid, j.volumePlaces(), going...)
	}
	if errors.Is(err, errTaken) {
		return input.Problems{{Path: "vmId", Reason: err.Error()}}
	}
	return err
}

func (j *job) refuseTakenVMID(ctx context.Context, preview bool) error {
	vmid := j.spec.VMID
	entry := j.inventory.Guests[vmid]
	reason := fmt.Sprintf("%d is taken by %s. Choose another, drop vmId, or import that VM", vmid,
		strings.TrimSuffix(cmp.Or(entry.Name, "another guest")+" on "+entry.Node, " on "))
	if j.spec.Replaces == nil {
		reason += ". If it is the VM that `pulumi up --replace` is to replace, set the deleteBeforeReplace option"
	}
	switch {
	case !preview || j.spec.deleteIsNext():
	case j.cluster.Program.InState.Has(vmid):
		return nil // It is this program's, and may be about to go.
	case j.spec.Replaces == nil && j.mayBeInTheMaking(ctx, vmid):
		lifecycle.Infof(ctx, "VM %d is still being made. The update waits for it, and finishes it if a killed run of this resource began it", vmid)
		return nil
	case j.spec.Replaces == nil:
		lifecycle.Warnf(ctx, "vmId: %s", reason)
		return nil
	}
	return input.Problems{{Path: "vmId", Reason: reason}}
}
