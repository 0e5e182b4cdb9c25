package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// We take a VM from the HA manager for a shutdown, and to clear its error state. The VM is
// marked for that time, so that the run after a killed one gives it back, whoever put it under HA.

// withoutHA does work on a VM's power while the HA manager looks away, then tells it how the VM is.
func (m *machine) withoutHA(ctx context.Context, work func() error) error {
	if err := m.ha.ClearError(ctx, m.vm); err != nil {
		return err
	}
	if err := m.guests.SetMark(ctx, m.vm, cluster.MarkHA, url.Values{"state": {cluster.HAIgnored}}.Encode()); err != nil {
		return err
	}
	err := m.ha.setState(ctx, m.vm.VMID, cluster.HAIgnored)
	if err != nil {
		err = fmt.Errorf("%w. With forceStop: true the HA manager does the shutdown, and this is not needed", err)
	}
	if api.IsForbidden(err) {
		return errors.Join(err, m.ha.clearMark(ctx, m.vm))
	}
	if err == nil {
		// Until its next round the manager would still start a VM that it finds stopped.
		err = m.ha.awaitManager(ctx, m.vm, "let go of", func(state string) bool { return state == "" || state == cluster.HAIgnored })
	}
	m.vm.HAManaged = false
	if err == nil {
		err = work()
	}
	cleanup, cancel := lifecycle.Cleanup(ctx)
	defer cancel()
	state := cluster.HAStarted
	if m.guests.ReadStatus(cleanup, m.vm) == nil && !m.vm.IsRunning() {
		state = cluster.HAStopped
	}
	if restoreErr := m.ha.setState(cleanup, m.vm.VMID, state); restoreErr != nil {
		return fmt.Errorf("HA still ignores %s; run the command again, or `ha-manager set %s --state %s`: %w", m.vm, m.ha.id(m.vm.VMID), state, restoreErr)
	}
	return cmp.Or(err, m.ha.clearMark(cleanup, m.vm))
}

func (hm *HAManager) clearMark(ctx context.Context, vm *cluster.Guest) error {
	now, err := hm.guests.Locate(ctx, vm.Node, vm.VMID)
	if err != nil || now.UUID() != vm.UUID() {
		return err
	}
	now.ReadNotes(vm.DeclaredNotes)
	return hm.guests.SetMark(ctx, now, cluster.MarkHA, "")
}

// ResumeHA gives a VM back to the HA manager after a run that was killed.
type ResumeHA struct{}

func (ResumeHA) String() string { return "give the VM back to the HA manager" }

func (ResumeHA) Apply(ctx context.Context, j *Job) error {
	entry, err := j.manager.HA.Read(ctx, j.Guest.VMID)
	if err != nil {
		return err
	}
	mark, _ := url.ParseQuery(j.Guest.Marks[cluster.MarkHA]) // What cannot be read is not restored.
	values := api.Params{"state": cluster.HAStopped}
	if j.Guest.IsRunning() {
		values["state"] = cluster.HAStarted
	}
	switch {
	case entry == nil && mark.Get("state") == cluster.HAStarted:
		for name := range mark {
			values[name] = mark.Get(name)
		}
		err = j.manager.HA.put(ctx, j.Guest.VMID, values, true)
	case entry != nil && string(entry.State) == mark.Get("state") && entry.State != cluster.HAStarted:
		err = j.manager.HA.put(ctx, j.Guest.VMID, values, false)
	}
	if err != nil {
		return err
	}
	return j.guests.SetMark(ctx, j.Guest, cluster.MarkHA, "")
}

// ClearError gets a VM out of the HA error state, in which the manager refuses every request.
func (hm *HAManager) ClearError(ctx context.Context, vm *cluster.Guest) error {
	if !vm.HAManaged || vm.HAState != cluster.HAError {
		return nil
	}
	lifecycle.Warnf(ctx, "%s is in the HA error state; clearing that", vm)
	entry, err := hm.Read(ctx, vm.VMID)
	if entry == nil || err != nil {
		return err
	}
	// The manager's own way out is the disabled state, but that stops a VM which still runs.
	rejoin, values, mark := vm.IsRunning(), api.Params{"state": cluster.HAStopped}, url.Values{"state": {cluster.HADisabled}}
	if rejoin {
		values = entry.values()
		for name, value := range values {
			mark.Set(name, fmt.Sprint(value))
		}
	}
	if err := hm.guests.SetMark(ctx, vm, cluster.MarkHA, mark.Encode()); err != nil {
		return err
	}
	if rejoin {
		keepRules := api.Params{}
		if rules, _ := hm.cluster.AtLeast(ctx, 9, 1); rules {
			keepRules["purge"] = 0
		}
		err = hm.cluster.API.Send(ctx, http.MethodDelete, api.Pathf("/cluster/ha/resources/%s", hm.id(vm.VMID)), keepRules, nil)
	} else {
		err = hm.setState(ctx, vm.VMID, cluster.HADisabled)
	}
	if err != nil {
		return err
	}
	waitErr := hm.awaitManager(ctx, vm, "clear the error of", func(state string) bool { return state != cluster.HAError })
	cleanup, cancel := lifecycle.Cleanup(ctx)
	defer cancel()
	err = lifecycle.Retry(cleanup, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		return hm.put(ctx, vm.VMID, values, rejoin)
	}})
	if err == nil {
		err = hm.clearMark(cleanup, vm)
	}
	vm.HAState = ""
	return cmp.Or(waitErr, err)
}

// awaitManager waits until the HA manager's own state for a VM, which lags behind what is asked of it, is as wanted.
func (hm *HAManager) awaitManager(ctx context.Context, vm *cluster.Guest, to string, wanted func(state string) bool) error {
	awaited := lifecycle.Awaited{What: fmt.Sprintf("the HA manager to %s %s", to, vm), Timeout: HAPatience, Every: 500 * time.Millisecond}
	return lifecycle.Wait(ctx, awaited, func(ctx context.Context) (lifecycle.Seen, error) {
		var rows []struct {
			SID   string
			State string `json:"crm_state"`
		}
		err := hm.cluster.API.Get(ctx, "/cluster/ha/status/current", nil, &rows)
		state := ""
		for _, row := range rows {
			if row.SID == hm.id(vm.VMID) {
				state = row.State
			}
		}
		return lifecycle.Seen{Done: wanted(state), State: state}, err
	})
}

// values returns the settings that make the entry anew, for a VM that runs.
func (e *HAEntry) values() api.Params {
	h := e.Declared()
	values := api.Params{"state": cluster.HAStarted, "max_restart": *h.MaxRestart, "max_relocate": *h.MaxRelocate}
	for name, value := range map[string]api.Text{"group": e.Group, "comment": e.Comment} {
		if value != "" {
			values[name] = string(value)
		}
	}
	return values
}
