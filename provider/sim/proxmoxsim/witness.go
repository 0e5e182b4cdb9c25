package proxmoxsim

import (
	"net/http"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// The simulator tells the referee of a test what each request does. Outside tests no request has an actor, and none of this runs.

// reportToReferee reports the guests that a request is about to read or change.
func (r *call) reportToReferee() {
	if r.actor == nil {
		return
	}
	for _, v := range r.addressed() {
		if r.method == http.MethodGet || strings.HasSuffix(r.route.path, "/clone") {
			r.actor.SeeGuest(v.judged, r.cluster.slotsOf(v))
			continue
		}
		// A stale digest keeps the request from having any effect.
		if digest := r.args["digest"]; v.id == r.vmid && digest != "" && digest != v.digest() && !strings.Contains(r.path, "/firewall/") {
			return
		}
		r.actor.ChangeGuest(v.judged, r.cluster.slotsOf(v), r.method+" "+r.path)
		if _, action, _ := strings.Cut(r.route.path, "/status/"); v.running() && stopsGuest[action] {
			r.actor.StopGuest(v.judged)
		}
	}
}

var stopsGuest = map[string]bool{"stop": true, "shutdown": true, "reboot": true, "reset": true, "suspend": true}

// addressed lists the existing guests that a request names.
func (r *call) addressed() (guests []*vm) {
	var ids []string
	switch {
	case strings.Contains(r.route.path, "/{vmid}") && r.local(r.vmid) != nil:
		ids = []string{r.args["vmid"], r.args["target-vmid"]}
	case strings.HasPrefix(r.route.path, "/cluster/ha/resources"):
		ids = []string{strings.TrimLeft(r.args["sid"], "vmct:")}
	case strings.HasPrefix(r.route.path, "/pools"):
		ids = config.SplitList(r.args["vms"])
	}
	for _, id := range ids {
		if v := r.cluster.vms[int(config.ToFloat(id))]; v != nil {
			guests = append(guests, v)
		}
	}
	return guests
}

func (c *Cluster) slotsOf(v *vm) referee.Slots {
	slots := referee.Slots{}
	for _, conf := range []config.Settings{v.pending, v.conf} {
		for _, d := range conf.Drives() {
			if vol := c.storages.lookUp(v.node, d.File()); vol != nil {
				slots[d.Key] = vol.judged
			}
		}
	}
	return slots
}

// describeToReferee describes a volume to the referee.
func (p *proc) describeToReferee(vol *volume) referee.Volume {
	described := referee.Volume{Data: vol.judged, Name: vol.id()}
	if p.actor == nil {
		return described
	}
	if home := p.cluster.vms[vol.owner]; home != nil {
		described.Home = home.judged
	}
	for _, v := range sortedValues(p.cluster.vms) {
		present := []config.Settings{v.conf, v.pending}
		for i, conf := range append(present, sortedValues(v.snapshots)...) {
			for _, d := range conf.Drives() {
				if p.cluster.storages.lookUp(v.node, d.File()) == vol {
					described.Uses = append(described.Uses, referee.Use{Guest: v.judged, Slot: d.Key, InSnapshot: i >= len(present)})
				}
			}
		}
	}
	return described
}

// kind says what the referee is to take a volume for.
func (vol *volume) kind() referee.Kind {
	switch {
	case vol.content == "backup":
		return referee.Backup
	case vol.content != "images":
		return referee.File
	case config.CloudInitVolume.MatchString(vol.id()) || strings.Contains(vol.name, "-state-"):
		return referee.Scratch
	}
	return referee.Disk
}
