package proxmox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// CreateVM allocates a VM, or finds the one that a killed run left unfinished, and converges it.
// If the outcome's record has a VMID, something may exist and belongs in state, whatever the error.
func (q *Driver) CreateVM(ctx context.Context, spec *Spec) (Outcome, error) {
	outcome, err := q.createVM(ctx, spec, true)
	if errors.As(err, new(takenOverError)) {
		lifecycle.Warnf(ctx, "%v", err)
		outcome, err = q.createVM(ctx, spec, false)
	}
	if errors.As(err, new(takenOverError)) {
		return Outcome{}, err
	}
	if outcome.Record.VMID != 0 {
		q.cluster.Program.UUIDs.Set(outcome.Record.VMID, "")
		q.cluster.Program.MadeGuests.Set(outcome.Record.VMID, outcome.Record.UUID)
	}
	return outcome, err
}

func (q *Driver) createVM(ctx context.Context, spec *Spec, mayResume bool) (Outcome, error) {
	j := q.newJob(spec, Record{Creating: true, Run: lifecycle.Hash(rand.Text())[:8]})
	var (
		unfinished *cluster.Guest
		err        error
	)
	j.record.Cluster, err = q.cluster.Identity(ctx, "")
	if err == nil && mayResume {
		unfinished, err = j.findUnfinished(ctx, false)
	}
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
func (q *Driver) PreviewCreate(ctx context.Context, spec *Spec) error {
	_, err := api.AgainIfMoved(func() (struct{}, error) { return struct{}{}, q.checkCreate(ctx, spec) })
	return err
}

func (q *Driver) checkCreate(ctx context.Context, spec *Spec) error {
	j := q.newJob(spec, Record{Creating: true})
	if err := j.checkReplaced(ctx); err != nil {
		return err
	}
	unfinished, err := j.findUnfinished(ctx, true)
	if err != nil {
		return err
	}
	if unfinished != nil {
		lifecycle.Infof(ctx, "finish creating %s on %s, which an earlier run left unfinished", unfinished, unfinished.Node)
	} else if err := j.prepareCreate(ctx, true); err != nil {
		return err
	}
	if spec.isRehearsal() {
		return nil
	}
	return j.expect(ctx, unfinished == nil)
}

// expect tells the previews that follow of a VM that this one would make.
func (j *job) expect(ctx context.Context, isNew bool) error {
	j.cluster.Program.Previewed.Names.Add(strings.ToLower(j.name()))
	if j.spec.VMID != 0 {
		if first := j.cluster.Program.Previewed.DeclaredVMIDs.SetIfNew(j.spec.VMID, j.spec.Owner); first != j.spec.Owner {
			return input.Problems{{Path: "vmId", Reason: fmt.Sprintf("%d is also that of %s. Choose another", j.spec.VMID, first)}}
		}
		j.cluster.Program.Previewed.VMIDs.Add(j.spec.VMID)
		j.cluster.Program.UUIDs.Set(j.spec.VMID, "")
		return nil
	}
	if !isNew || j.spec.Unknown.Covers("vmId") {
		return nil
	}
	vmid, err := j.cluster.VMIDs.Predict(ctx, j.inventory.Guests)
	if err == nil {
		j.cluster.Program.Previewed.ChosenVMIDs.Set(vmid, j.name())
	}
	return err
}

// prepareCreate checks the plan for the VM as it will be once allocated.
func (j *job) prepareCreate(ctx context.Context, preview bool) error {
	err := j.place(ctx, "", preview, func(node string) (err error) {
		j.originMissing, j.cloning = false, nil
		j.vm = &cluster.Guest{Kind: cluster.QEMU, Predicted: true, VMID: cmp.Or(j.spec.VMID, cluster.MaxVMID), Node: node, Pending: cluster.Config{}, Status: cluster.Status{Power: lifecycle.Stopped}}
		j.record.Baseline = blankDefaults(j.spec)
		if j.spec.Clone != nil {
			err = j.prepareClone(ctx)
		}
		if j.vm.Live == nil {
			j.vm.Live = collections.CopyMap(j.record.Baseline)
		}
		j.pool, j.poolKnown = j.spec.Pool, true
		return err
	})
	if err == nil && j.spec.VMID != 0 {
		err = j.checkFixedVMID(ctx, preview)
	}
	if err == nil && (!preview || j.spec.deleteIsNext()) {
		err = j.awaitDisks(ctx)
	}
	return err
}

func (j *job) prepareClone(ctx context.Context) error {
	source, err := (*cluster.Guest)(nil), errNoOrigin
	if !j.spec.Unknown.Touches("clone") && !j.cluster.Program.Previewed.VMIDs.Has(j.spec.Clone.VMID) {
		source, err = j.manager.origin(ctx, *j.spec.Clone, j.target)
	}
	if errors.Is(err, errNoOrigin) {
		expected := j.cluster.Program.Previewed.VMIDs.Has(j.spec.Clone.VMID) || j.cluster.Program.Previewed.Names.Has(strings.ToLower(j.spec.Clone.Name))
		if !j.spec.Unknown.Touches("clone") && !expected {
			j.missing.Addf("clone", "%v", err)
		}
		j.originMissing, j.record.Baseline = true, cluster.Config{}
		return nil
	}
	if err != nil {
		return err
	}
	inv, err := j.cluster.Inventory(ctx)
	if err != nil {
		return err
	}
	step, problems := j.planClone(source, inv)
	if j.replaced != nil && j.replaced.VMID == source.VMID && (j.spec.deleteIsNext() || j.spec.VMID == source.VMID) {
		problems.Addf("clone", "names %s, which the replacement deletes first. Clone another", source)
	}
	j.cloning, j.record.Baseline = &step, baselineOf(source)
	j.vm.Node, j.vm.Live = step.node, step.predict(j.vm.VMID, inv)
	return problems.Err()
}

func (j *job) name() string { return cmp.Or(j.spec.value("name", ""), j.spec.DefaultName) }

// cloudInitVolumesOn lists the names that the VM's cloud-init drive can have on a storage.
func (j *job) cloudInitVolumesOn(storage string) []string {
	id := j.record.VMID
	return []string{
		fmt.Sprintf("%s:vm-%d-cloudinit", storage, id),
		fmt.Sprintf("%s:%d/vm-%[2]d-cloudinit.qcow2", storage, id), fmt.Sprintf("%s:%d/vm-%[2]d-cloudinit.raw", storage, id),
	}
}

// allocation returns the parameters that both a create and a clone take: all that can mark the VM as ours.
func (j *job) allocation(idParameter, inheritedDescription string) api.Params {
	description := inheritedDescription
	if declared, ok := j.spec.setting("description", ""); ok {
		description = declared.Value
	}
	marks := map[string]string{cluster.MarkRun: j.record.Run, cluster.MarkOrigin: j.spec.origin()}
	p := api.Params{idParameter: j.record.VMID, "name": j.name(), "description": cluster.MarkedDescription(description, j.record.Marker, marks)}
	if j.spec.Pool != "" {
		p["pool"] = j.spec.Pool
	}
	return p
}

// runAllocation sends a create or clone. Its task is left to run on if we are interrupted: the marker finds its VM.
func (j *job) runAllocation(ctx context.Context, method, path string, p api.Params, w api.Watch) error {
	j.sent = true
	return j.cluster.API.Run(ctx, method, path, p, w)
}

// createBlank makes a VM that is no clone, with all of its config that the create call can take.
type createBlank struct{ values cluster.Config }

func (createBlank) String() string { return "create the VM" }

func (j *job) planBlank() createBlank {
	p := j.plan()
	values := cluster.Config{}
	for key, value := range p.want {
		if p.want.Volume(key) != unallocated {
			values[key] = value
		}
	}
	for _, step := range p.Steps {
		if add, ok := step.(addDisk); ok && add.diskID == "" {
			values[add.slot] = add.value()
		}
	}
	// A Disk is attached once the VM exists to claim it, and the order is set again then.
	order := slices.DeleteFunc(api.SplitList(values.Options("boot")["order"]), func(key string) bool { return !values.Has(key) })
	values.Set(cluster.Location{Key: "boot", Option: "order"}, strings.Join(order, ";"))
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
	release, err := j.cluster.TakeStorage(ctx, j.target, cluster.StorageOf(s.values.Volume(cmp.Or(append(s.values.Keys(s.values.IsDisk), "")...))))
	if err != nil {
		return err
	}
	defer release()
	return j.runAllocation(ctx, http.MethodPost, cluster.QEMU.Path(j.target), p, api.Watch{Progress: true})
}
