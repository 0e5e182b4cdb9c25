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

// We take a guest from the HA manager for a shutdown, and to clear its error state. The guest is
// marked for that time, so that the run after a killed one gives it back, whoever put it under HA.

// withoutHA does work on a guest's power while the HA manager ignores it, then tells it how the guest is.
func (m *machine) withoutHA(ctx context.Context, work func() error) error {
	if err := m.ha.ClearError(ctx, m.guest); err != nil {
		return err
	}
	if err := m.guests.SetMark(ctx, m.guest, cluster.MarkHA, url.Values{"state": {cluster.HAIgnored}}.Encode()); err != nil {
		return err
	}
	err := m.ha.setState(ctx, m.guest.VMID, cluster.HAIgnored)
	if err != nil && !m.guest.Kind.IsContainer {
		err = fmt.Errorf("%w. With forceStop: true the HA manager does the shutdown, and this is not needed", err)
	}
	if api.IsForbidden(err) {
		return errors.Join(err, m.ha.clearMark(ctx, m.guest))
	}
	if err == nil {
		// Until its next round the manager would still start a guest that it finds stopped.
		err = m.ha.awaitManager(ctx, m.guest, "let go of", func(state string) bool { return state == "" || state == cluster.HAIgnored })
	}
	m.guest.HAManaged = false
	if err == nil {
		err = work()
	}
	cleanup, cancel := lifecycle.Cleanup(ctx)
	defer cancel()
	state := cluster.HAStarted
	if m.guests.ReadStatus(cleanup, m.guest) == nil && !m.guest.IsRunning() {
		state = cluster.HAStopped
	}
	if restoreErr := m.ha.setState(cleanup, m.guest.VMID, state); restoreErr != nil {
		return fmt.Errorf("HA still ignores %s; run the command again, or `ha-manager set %s --state %s`: %w", m.guest, m.ha.id(m.guest.VMID), state, restoreErr)
	}
	return cmp.Or(err, m.ha.clearMark(cleanup, m.guest))
}

func (m *HAManager) clearMark(ctx context.Context, guest *cluster.Guest) error {
	now, err := m.guests.Locate(ctx, guest.Node, guest.VMID)
	if err != nil || now.UUID() != guest.UUID() {
		return err
	}
	now.ReadNotes(guest.DeclaredNotes)
	return m.guests.SetMark(ctx, now, cluster.MarkHA, "")
}

// ResumeHA is the step that gives a guest back to the HA manager after a run that was killed.
type ResumeHA struct{}

func (ResumeHA) String() string { return "give the guest back to the HA manager" }

// Apply restores the HA settings that the mark has, and removes the mark.
func (ResumeHA) Apply(ctx context.Context, j *Job) error {
	entry, err := j.manager.HA.read(ctx, j.Guest.VMID)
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
		// The server takes no other state until the manager has seen the disabled one.
		err = j.manager.HA.awaitManager(ctx, j.Guest, "clear the error of", func(state string) bool { return state != cluster.HAError })
		if err == nil {
			err = j.manager.HA.put(ctx, j.Guest.VMID, values, false)
		}
	}
	if err != nil {
		return err
	}
	return j.guests.SetMark(ctx, j.Guest, cluster.MarkHA, "")
}

// ClearError gets a guest out of the HA error state, in which the manager refuses every request.
func (m *HAManager) ClearError(ctx context.Context, guest *cluster.Guest) error {
	if !guest.HAManaged || guest.HAState != cluster.HAError {
		return nil
	}
	lifecycle.Warnf(ctx, "%s is in the HA error state; clearing that", guest)
	entry, err := m.read(ctx, guest.VMID)
	if entry == nil || err != nil {
		return err
	}
	// The manager's own way out is the disabled state, but that stops a guest which still runs.
	rejoin := guest.IsRunning()
	values := api.Params{"state": cluster.HAStopped}
	mark := url.Values{"state": {cluster.HADisabled}}
	if rejoin {
		values = entry.values()
		for name, value := range values {
			mark.Set(name, fmt.Sprint(value))
		}
	}
	if err := m.guests.SetMark(ctx, guest, cluster.MarkHA, mark.Encode()); err != nil {
		return err
	}
	if rejoin {
		keepRules := api.Params{}
		if rules, _ := m.cluster.AtLeast(ctx, 9, 1); rules {
			keepRules["purge"] = 0
		}
		err = m.cluster.API.Send(ctx, http.MethodDelete, api.Pathf("/cluster/ha/resources/%s", m.id(guest.VMID)), keepRules, nil)
	} else {
		err = m.setState(ctx, guest.VMID, cluster.HADisabled)
	}
	if err != nil {
		return err
	}
	waitErr := m.awaitManager(ctx, guest, "clear the error of", func(state string) bool { return state != cluster.HAError })
	cleanup, cancel := lifecycle.Cleanup(ctx)
	defer cancel()
	err = lifecycle.Retry(cleanup, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		return m.put(ctx, guest.VMID, values, rejoin)
	}})
	if err == nil {
		err = m.clearMark(cleanup, guest)
	}
	guest.HAState = ""
	return cmp.Or(waitErr, err)
}

// awaitManager waits until the HA manager's own state for a guest, which lags behind what is asked of it, is as wanted.
func (m *HAManager) awaitManager(ctx context.Context, guest *cluster.Guest, to string, wanted func(state string) bool) error {
	awaited := lifecycle.Awaited{What: fmt.Sprintf("the HA manager to %s %s", to, guest), Timeout: HAPatience, Every: 500 * time.Millisecond}
	return lifecycle.Wait(ctx, awaited, func(ctx context.Context) (lifecycle.Seen, error) {
		var rows []struct {
			SID   string
			State string `json:"crm_state"`
		}
		err := m.cluster.API.Get(ctx, "/cluster/ha/status/current", nil, &rows)
		state := ""
		for _, row := range rows {
			if row.SID == m.id(guest.VMID) {
				state = row.State
			}
		}
		return lifecycle.Seen{Done: wanted(state), State: state}, err
	})
}

// values returns the settings that make the entry anew, for a guest that runs.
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
