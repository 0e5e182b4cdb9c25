package opennebulasim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
)

// hypervisor starts, stops and monitors guests.
type hypervisor struct {
	cloud *Cloud
	// guests holds how guests behave, by VM name.
	guests map[string]Guest
}

// guestState is the hypervisor's side of a VM, which the API shows late or not at all.
type guestState struct {
	running bool
	// saved is set while the guest's memory is on disk, so that the next start is no boot.
	saved  bool
	boots  int
	booted time.Time
	// context is what the CD holds.
	context tmpl.Vector
	// maxVCPU and maxMemory are the limits that the hypervisor process was started with.
	maxVCPU, maxMemory int
	// cpu is the weight that it was started with. The KVM driver's resize script never changes that.
	cpu float64

	monitoring tmpl.Vector
	polled     int64
}

func (hv *hypervisor) behaviour(v *vm) Guest {
	if g, ok := hv.guests[v.name]; ok {
		return g
	}
	return hv.guests["*"]
}

// startGuest starts the hypervisor process, which reads the VM's configuration afresh.
func (hv *hypervisor) startGuest(v *vm) {
	g, t := &v.guest, v.template
	restored := g.saved
	g.running, g.saved = true, false
	if v.deployID == "" {
		v.deployID = pick(hv.cloud.version >= 600 && t.Vector("OS")["UUID"] != "", t.Vector("OS")["UUID"], fmt.Sprintf("one-%d", v.id))
	}
	if restored {
		return
	}
	g.maxVCPU = max(tmpl.Number(t.Get("VCPU_MAX")), tmpl.Number(t.Get("VCPU")), 1)
	g.maxMemory = max(tmpl.Number(t.Get("MEMORY_MAX")), tmpl.Number(t.Get("MEMORY")))
	g.cpu = tmpl.Decimal(t.Get("CPU"))
	hv.writeContextCD(v)
	hv.bootGuest(v)
}

func (hv *hypervisor) writeContextCD(v *vm) {
	v.guest.context = maps.Clone(v.template.Vector("CONTEXT"))
	hv.cloud.contexts.decrypt(v.guest.context)
}

func (hv *hypervisor) bootGuest(v *vm) {
	hv.monitor(v)
	g := &v.guest
	g.boots++
	g.booted = hv.cloud.now
	boot := g.boots
	hv.cloud.after(StepGuest, func() {
		// Nothing ever clears READY, so after a restart it is stale.
		if g.running && g.boots == boot && tmpl.IsYes(g.context["TOKEN"]) && tmpl.IsYes(g.context["REPORT_READY"]) && !hv.behaviour(v).NeverReady {
			v.userTemplate.Set("READY", "YES")
		}
	})
}

func (hv *hypervisor) stopGuest(v *vm, saved bool) {
	hv.monitor(v)
	v.guest.running, v.guest.saved = false, saved
}

// monitor brings MONITORING up to the last pass. What it last saw stays after the guest stops.
func (hv *hypervisor) monitor(v *vm) {
	g, pass := &v.guest, hv.cloud.now
	if period := hv.cloud.duration(StepMonitor); period > 0 {
		pass = hv.cloud.started.Add(hv.cloud.now.Sub(hv.cloud.started).Truncate(period))
	}
	if !g.running || v.state == "UNKNOWN" || g.boots == 0 || pass.Before(g.booted) {
		return
	}
	g.polled = pass.Unix()
	g.monitoring = tmpl.Vector{"CPU": "1.0", "ID": fmt.Sprint(v.id), "MEMORY": fmt.Sprint(v.memoryKiB()), "TIMESTAMP": fmt.Sprint(g.polled)}
	behaviour := hv.behaviour(v)
	if behaviour.NoAgent || pass.Before(g.booted.Add(hv.cloud.duration(StepGuest))) {
		return
	}
	addresses := behaviour.Addresses
	if addresses == nil && hv.cloud.version >= 704 {
		for _, nic := range v.nics() {
			addresses = append(addresses, nic["IP"], nic["IP6_GLOBAL"], addressFromMAC("fe80::", nic["MAC"]))
		}
		addresses = slices.DeleteFunc(addresses, func(address string) bool { return address == "" })
	}
	g.monitoring.Fill(tmpl.Vector{"GUEST_IP_ADDRESSES": strings.Join(addresses, ",")})
}
