package lxc

import (
	"context"
	"errors"
	"regexp"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// fallback returns, for a container that still runs, the values that a restart replaces on our behalf.
func (p *planner) fallback() cluster.Config {
	fallback := cluster.Config{}
	for _, key := range p.OwnPending(p.want, p.declare, p.needsRestart) {
		fallback[key] = p.Guest.Live[key]
	}
	return fallback
}

// takeBack follows a failed update. If that has left the container stopped by a failed start, it takes our changes back and starts it. It always fails.
func (j *job) takeBack(ctx context.Context, cause error) error {
	if !errors.As(cause, new(guest.StartError)) || j.common.Inspect(ctx) != nil || j.Guest.IsRunning() {
		return cause
	}
	fallback := j.Fallback
	if fallback == nil {
		fallback = j.trusted(j.MarkedFallback())
	}
	keys := input.SortedKeys(j.undo(fallback))
	if len(keys) == 0 {
		return guest.WithStartRemedy(cause)
	}
	undo := func() error {
		return guest.Converge(ctx, j.common, j, func(context.Context) (plan lifecycle.Plan[*job], _ error) {
			if values := j.undo(fallback); len(values) > 0 {
				plan.Add(configure{values: values, takesBack: true})
			}
			return plan, nil
		})
	}
	start := func() error {
		return guest.Converge(ctx, j.common, j, func(context.Context) (plan lifecycle.Plan[*job], _ error) {
			if !j.Guest.IsRunning() {
				plan.Add(powerOn(true))
			}
			return plan, nil
		})
	}
	return j.common.StartWithout(ctx, cause, keys, undo, start, func() error { return j.awaitReady(ctx) })
}

// settingKey matches the keys whose changes wait for a restart.
var settingKey = regexp.MustCompile(`^((mp|dev|net)\d+|rootfs|nameserver|searchdomain|features|timezone|console|cmode|tty|debug|ostype|arch|entrypoint)$`)

// trusted keeps what a restart of ours can have left in the notes. Whoever may edit those must not get at the host through us.
func (s *planInput) trusted(marked cluster.Config) cluster.Config {
	now, kept := s.Guest.Effective(), cluster.Config{}
	for key, value := range marked {
		then := collections.CopyMap(now)
		then.Set(cluster.Location{Key: key}, value)
		if settingKey.MatchString(key) && (value == "" || rootOnly(key, now, then) == "") {
			kept[key] = value
		}
	}
	return kept
}

// undo returns the write that leads from the stopped container to the fallback. No volume is freed, shrunk or swapped for an older copy.
func (s *planInput) undo(fallback cluster.Config) cluster.Config {
	now, values := s.Guest.Effective(), cluster.Config{}
	for key, value := range fallback {
		former := fallback.Volume(key)
		switch {
		case !cluster.IsDrive(key):
		case value == "" || now.IsOn(keyProtection):
			continue
		case s.Guest.Owns(now.Volume(key)) && !isBind(fallback, key):
			value = guest.WithVolumeOf(now, key, value)
		case !isBind(fallback, key) && (!s.Guest.Owns(former) || !cluster.IsUnused(now.SlotOf(former))):
			continue
		}
		if !cluster.SameValue(key, value, now[key]) {
			values[key] = value
		}
	}
	return values
}
