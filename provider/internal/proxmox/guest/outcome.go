package guest

import (
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Outcome is a guest as an operation left it.
type Outcome struct {
	// Guest is nil if it could not be read, which happens only with an error.
	Guest *cluster.Guest
	HA    *HA
	Pool  string
	// Firewall is nil unless it has been declared or imported.
	Firewall *Firewall
	// Slots is that of [State.Slots].
	Slots []string
	// Static holds the addresses that the guest is told to take, and Reported those that it gave, if it answered.
	Static, Reported lifecycle.Addresses
	// Started is set if the operation booted the guest.
	Started bool
	// Allocated is set if the operation made the guest, as opposed to finishing an earlier run's.
	Allocated bool
}

// Outcome describes the guest as it was last read. The caller adds its static addresses.
func (s *State) Outcome(reported lifecycle.Addresses) Outcome {
	outcome := Outcome{Guest: s.Guest, HA: s.HA.Declared(), Pool: s.Pool, Firewall: s.Firewall, Reported: reported, Allocated: s.Allocated}
	if s.Guest != nil {
		outcome.Started, outcome.Slots = s.Started, s.Slots()
	}
	return outcome
}

// Forecast is what preview knows of an update.
type Forecast struct {
	// Node is where the guest will be, or "" if that is open.
	Node string
	// Power is what the guest's status will be.
	Power lifecycle.Power
	// Changed lists the slots whose volume or MAC address will come, go or change.
	Changed []string
	// Slots is what the outcome's will be, but for a new cloud-init drive. CloudInitSlot is that of the present one.
	Slots         []string
	CloudInitSlot string
	// Starts is set if the guest will boot, and PendingChanges if what is pending may change.
	Starts, PendingChanges bool
}

// Forecast describes the end of a plan that leads to the config want. changed lists the slots whose volumes it changes.
func (s *State) Forecast(want cluster.Config, changed []string, runs, restarts bool) *Forecast {
	f := &Forecast{Node: s.Target, Power: lifecycle.Stopped, Changed: changed, Slots: s.SlotsAfter(want)}
	if runs {
		f.Power = lifecycle.Running
		if s.Guest.Power == lifecycle.Paused && s.WantedPower() == "" {
			f.Power = lifecycle.Paused
		}
	}
	now := s.Guest.Effective()
	for _, key := range cluster.ChangedKeys(now, want) {
		sameMAC := strings.EqualFold(now.Options(key)["macaddr"], want.Options(key)["macaddr"])
		if cluster.IsNIC(key) && (!sameMAC || !now.Has(key) || !want.Has(key)) {
			f.Changed = append(f.Changed, key)
		}
	}
	f.Starts = restarts || (runs && !s.Guest.IsRunning())
	return f
}
