package proxmox

import (
	"context"
	"net/http"
	"time"
)

const pathPool = "pool"

// readMemberships reads the VM's HA resource and pool, but only if they are ours to manage:
// a VM that has neither needs no privilege for them.
func (j *job) readMemberships(ctx context.Context) (err error) {
	_, hadHA := j.record.Applied[pathHA]
	if (j.spec.HA != nil || hadHA) && j.vm.Digest != "" {
		if j.ha, err = j.readHA(ctx, j.vm.VMID); err != nil {
			return err
		}
	}
	if _, hadPool := j.record.Applied[pathPool]; (j.spec.Pool != "" || hadPool) && !j.poolKnown {
		site, err := j.siteSince(ctx, j.poolChanged)
		if err != nil {
			return err
		}
		j.pool, j.poolKnown = site.guests[j.vm.VMID].Pool, true
	}
	return nil
}

func (p *planner) planPool() {
	_, applied := p.record.Applied[pathPool]
	if p.pool != p.spec.Pool && (p.spec.Pool != "" || applied) && !p.spec.HandsOff.Covers(pathPool) {
		p.Add(setPool{from: p.pool, to: p.spec.Pool})
	}
}

// setPool moves the VM into a pool, or out of one.
type setPool struct{ from, to string }

func (s setPool) String() string {
	if s.to == "" {
		return "leave pool " + s.from
	}
	return "join pool " + s.to
}

func (s setPool) Apply(ctx context.Context, j *job) error {
	p := params{"poolid": s.to, "vms": j.vm.VMID, "allow-move": 1}
	if s.to == "" {
		p = params{"poolid": s.from, "vms": j.vm.VMID, "delete": 1}
	}
	err := j.send(ctx, http.MethodPut, "/pools", p, nil)
	j.poolChanged, j.poolKnown, j.written[pathPool] = time.Now(), false, true
	if says(err, "already a pool member", "not a pool member") {
		return nil
	}
	return err
}
