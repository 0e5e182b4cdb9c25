package opennebulasim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
)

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

	monitoring tmpl.Vector
	polled     int64
}

func (c *Cloud) behaviour(v *vm) Guest {
	if g, ok := c.guests[v.name]; ok {
		return g
	}
	return c.guests["*"]
}

// startGuest starts the hypervisor process, which reads the VM's configuration afresh.
func (c *Cloud) startGuest(v *vm) {
	g, t := &v.guest, v.template
	restored := g.saved
	g.running, g.saved = true, false
	if v.deployID == "" {
		v.deployID = pick(c.version >= 600 && t.Vector("OS")["UUID"] != "", t.Vector("OS")["UUID"], fmt.Sprintf("one-%d", v.id))
	}
	if restored {
		return
	}
	g.maxVCPU = max(tmpl.Number(t.Get("VCPU_MAX")), tmpl.Number(t.Get("VCPU")), 1)
	g.maxMemory = max(tmpl.Number(t.Get("MEMORY_MAX")), tmpl.Number(t.Get("MEMORY")))
	c.writeContextCD(v)
	c.bootGuest(v)
}

func (c *Cloud) writeContextCD(v *vm) {
	v.guest.context = maps.Clone(v.template.Vector("CONTEXT"))
	c.decrypt(v.guest.context)
}

func (c *Cloud) bootGuest(v *vm) {
	c.monitor(v)
	g := &v.guest
	g.boots++
	g.booted = c.now
	boot := g.boots
	c.after(StepGuest, func() {
		// Nothing ever clears READY, so after a restart it is stale.
		if g.running && g.boots == boot && tmpl.IsYes(g.context["TOKEN"]) && tmpl.IsYes(g.context["REPORT_READY"]) && !c.behaviour(v).NeverReady {
			v.userTemplate.Set("READY", "YES")
		}
	})
}

func (c *Cloud) stopGuest(v *vm, saved bool) {
	c.monitor(v)
	v.guest.running, v.guest.saved = false, saved
}

// monitor brings MONITORING up to the last pass. What it last saw stays after the guest stops.
func (c *Cloud) monitor(v *vm) {
	g, pass := &v.guest, c.now
	if period := c.duration(StepMonitor); period > 0 {
		pass = c.started.Add(c.now.Sub(c.started).Truncate(period))
	}
	if !g.running || v.state == "UNKNOWN" || g.boots == 0 || pass.Before(g.booted) {
		return
	}
	g.polled = pass.Unix()
	g.monitoring = tmpl.Vector{"CPU": "1.0", "ID": fmt.Sprint(v.id), "MEMORY": fmt.Sprint(v.memoryKiB()), "TIMESTAMP": fmt.Sprint(g.polled)}
	behaviour := c.behaviour(v)
	if behaviour.NoAgent || pass.Before(g.booted.Add(c.duration(StepGuest))) {
		return
	}
	addresses := behaviour.Addresses
	if addresses == nil && c.version >= 704 {
		for _, nic := range v.nics() {
			addresses = append(addresses, nic["IP"], nic["IP6_GLOBAL"], addressFromMAC("fe80::", nic["MAC"]))
		}
		addresses = slices.DeleteFunc(addresses, func(address string) bool { return address == "" })
	}
	g.monitoring.Fill(tmpl.Vector{"GUEST_IP_ADDRESSES": strings.Join(addresses, ",")})
}
