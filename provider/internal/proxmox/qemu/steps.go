package qemu

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// configure sets and removes keys.
type configure struct{ values cluster.Config }

func (s configure) String() string { return s.values.DescribeChange() }

func (s configure) Apply(ctx context.Context, j *job) error {
	j.NoteWriting(s.values)
	for key := range s.values {
		j.staleImage = j.staleImage || isCloudInitKey(key) || key == "name"
	}
	if err := s.write(ctx, j); err != nil {
		return err
	}
	for key := range s.values {
		j.Written[key] = true
		delete(j.SetAside, key)
	}
	return nil
}

// write works around two checks that the server makes against the config from before the write.
func (s configure) write(ctx context.Context, j *job) error {
	values := collections.CopyMap(s.values)
	removes := func(key string) bool { value, ok := values[key]; return ok && value == "" }
	// A removed device leaves only the live boot order, though a new CD drive has joined the pending one.
	order := bootOrderOf(j.Guest.Pending)
	if _, sets := values["boot"]; !sets && slices.ContainsFunc(order, removes) {
		setBootOrder(values, slices.DeleteFunc(order, removes))
	}
	// A new memory size must have room for the balloon, even if that is being removed.
	if removes("balloon") && values["memory"] != "" {
		if err := j.cluster.VMs.Write(ctx, j.Guest, cluster.Config{"balloon": ""}, nil); err != nil {
			return err
		}
		if err := j.common.Inspect(ctx); err != nil {
			return err
		}
		delete(values, "balloon")
	}
	return j.cluster.VMs.Write(ctx, j.Guest, values, nil)
}

// makeTemplate turns the VM into a template.
type makeTemplate struct{ isNew bool }

func (makeTemplate) String() string {
	return "make it a template, for good: it will never run again, and its disks can neither move nor grow"
}

func (s makeTemplate) Disruptive() bool { return !s.isNew }

func (s makeTemplate) Apply(ctx context.Context, j *job) error {
	defer j.driver.manager.NoteTemplateChange()
	j.record.Volumes = map[string]string{} // They are about to be renamed, not to leave.
	return j.cluster.Gate.Send(ctx, s.Destruction(j.State), func(ctx context.Context) error {
		return j.cluster.API.Run(ctx, http.MethodPost, j.Guest.Path("/template"), nil, api.Watch{})
	})
}

// Destruction covers the renaming of the volumes, which whoever else uses one would lose.
func (s makeTemplate) Destruction(state *guest.State) cluster.Destruction {
	return state.Destruction(lifecycle.Loss{What: s.String(), AskedBy: "isTemplate"}, state.Guest.OwnVolumes()...)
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
			j.SetAside[slot] = j.Guest.Pending[slot]
		}
	}
	return j.cluster.VMs.Write(ctx, j.Guest, nil, api.Params{"revert": strings.Join(s.slots, ",")})
}

// powerOn starts or resumes the VM.
type powerOn struct{ afterRestart bool }

func (powerOn) String() string  { return "start" }
func (s powerOn) Routine() bool { return s.afterRestart }

func (powerOn) Apply(ctx context.Context, j *job) error {
	err := j.common.Start(ctx)
	if err == nil {
		j.staleImage = false // A start rebuilds the cloud-init drive.
	}
	return err
}

// restart takes the VM down; the plans that follow do their offline work and start it.
type restart struct {
	reasons     []string
	offlineWork bool
}

func (s restart) String() string { return "restart, for: " + strings.Join(s.reasons, ", ") }
func (restart) Disruptive() bool { return true }

func (s restart) Apply(ctx context.Context, j *job) error {
	j.awaitEarlierStart(ctx)
	j.Fallback = j.fallback()
	err := j.common.TakeDown(ctx, s.offlineWork)
	if err == nil && j.Started {
		j.staleImage = false // The start after a reboot has rebuilt the cloud-init drive.
	}
	return err
}
