package proxmox

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// configure sets and removes keys.
type configure struct{ values cluster.Config }

func (s configure) String() string { return s.values.DescribeChange() }

func (s configure) Apply(ctx context.Context, j *job) error {
	before := j.vm.Effective()
	for _, setting := range j.spec.Settings {
		if _, ok := s.values[setting.Key]; ok && !setting.Matches(before) {
			j.written[setting.Path] = true
		}
	}
	for key := range s.values {
		if device, ok := j.spec.Devices[key]; ok && !before.Has(key) {
			j.written[device.Path] = true
		}
		j.staleImage = j.staleImage || isCloudInitKey(key) || key == "name"
	}
	if err := s.write(ctx, j); err != nil {
		return err
	}
	for key := range s.values {
		j.written[key] = true
		delete(j.setAside, key)
	}
	return nil
}

// write makes up for two things that the server checks against the config from before the write.
func (s configure) write(ctx context.Context, j *job) error {
	values := collections.CopyMap(s.values)
	removes := func(key string) bool { value, ok := values[key]; return ok && value == "" }
	// A removed device leaves only the live boot order, though a new CD drive has joined the pending one.
	order := api.SplitList(j.vm.Pending.Options("boot")["order"])
	if _, sets := values["boot"]; !sets && slices.ContainsFunc(order, removes) {
		values.Set(cluster.Location{Key: "boot", Option: "order"}, strings.Join(slices.DeleteFunc(order, removes), ";"))
	}
	// A new memory size must have room for the balloon, even if that is being removed.
	if removes("balloon") && values["memory"] != "" {
		if err := j.cluster.VMs.Write(ctx, j.vm, cluster.Config{"balloon": ""}, nil); err != nil {
			return err
		}
		if err := j.common.inspect(ctx); err != nil {
			return err
		}
		delete(values, "balloon")
	}
	return j.cluster.VMs.Write(ctx, j.vm, values, nil)
}

// unmarkToTheEnd goes on after Ctrl-C. A marker that is found gone later does not tell who removed it.
func (j *guestJob) unmarkToTheEnd(ctx context.Context, description string) error {
	err := j.unmark(ctx, j.vm, description)
	if err == nil || ctx.Err() == nil {
		return err
	}
	cleanup, cancel := lifecycle.Cleanup(ctx)
	defer cancel()
	return j.unmark(cleanup, nil, description)
}

// unmark is the last step of a create. It fails if another run has taken the VM over. With a nil vm it reads that first.
func (j *guestJob) unmark(ctx context.Context, vm *cluster.Guest, description string) error {
	return lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) (err error) {
		if vm == nil {
			vm, err = j.find(ctx)
			if err != nil {
				return err
			}
		}
		finished := *vm
		finished.Status, vm = j.vm.Status, nil
		if finished.Marker != "" {
			finished.Marker = ""
			err = j.cluster.VMs.Write(ctx, &finished, cluster.Config{"description": description}, nil)
		}
		if err != nil {
			j.record.Unmarking = j.record.Unmarking || api.MayHaveHappened(ctx, err)
			return err
		}
		finished.Live.Set(cluster.Location{Key: "description"}, description)
		j.vm, j.record.Run, j.record.Unmarking = &finished, "", false
		return nil
	}})
}

// awaitLock waits for a backup, a migration or a snapshot. We never abort those.
type awaitLock struct{ lock string }

func (s awaitLock) String() string { return "wait for the VM's " + s.lock + " lock to clear" }
func (awaitLock) Waiting() bool    { return true }

func (awaitLock) Apply(ctx context.Context, j *guestJob) error {
	_, err := j.cluster.VMs.AwaitUnlocked(ctx, j.vm)
	return err
}

// makeTemplate turns the VM into a template.
type makeTemplate struct{ isNew bool }

func (makeTemplate) String() string {
	return "make it a template, for good: it will never run again, and its disks can neither move nor grow"
}

func (s makeTemplate) Disruptive() bool { return !s.isNew }

func (s makeTemplate) Apply(ctx context.Context, j *job) error {
	defer j.driver.manager.noteTemplateChange()
	j.record.Volumes = map[string]string{} // They are about to be renamed, not to leave.
	return j.cluster.Gate.Send(ctx, s.destruction(j.state), func(ctx context.Context) error {
		return j.cluster.API.Run(ctx, http.MethodPost, j.vm.Path("/template"), nil, api.Watch{})
	})
}

// destruction covers the renaming of the volumes, which whoever else uses one would lose.
func (s makeTemplate) destruction(j *state) cluster.Destruction {
	return j.destruction(lifecycle.Loss{What: s.String(), AskedBy: "isTemplate"}, j.vm.OwnVolumes()...)
}

// holdPending takes the pending changes off some drives. Such a change names the volume, and would bring the old
// one back after a move, or the old size after a resize. Its options are written again afterwards, unless discarded.
type holdPending struct {
	slots   []string
	discard bool
}

func (s holdPending) String() string {
	if s.discard {
		return "take back the pending removal of " + strings.Join(s.slots, ", ")
	}
	return "set aside the pending options of " + strings.Join(s.slots, ", ")
}

func (s holdPending) Routine() bool { return !s.discard }

func (s holdPending) Apply(ctx context.Context, j *job) error {
	for _, slot := range s.slots {
		if !s.discard {
			j.setAside[slot] = j.vm.Pending[slot]
		}
	}
	return j.cluster.VMs.Write(ctx, j.vm, nil, api.Params{"revert": strings.Join(s.slots, ",")})
}
