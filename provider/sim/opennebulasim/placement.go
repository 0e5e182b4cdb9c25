package opennebulasim

import "fmt"

// placement puts VMs on hosts and datastores, and knows how much room those have left.
type placement struct {
	cloud *Cloud
}

func (p *placement) firstSystemDatastore() *datastore {
	for _, d := range inOrder(p.cloud.datastores) {
		if d.spec.Type == "system" {
			return d
		}
	}
	return nil
}

// destination finds the host and system datastore that a deploy or migrate call names.
func (p *placement) destination(hostID, datastoreID int, usual *datastore) (*host, *datastore, *Error) {
	h, err := hostKind.get(p.cloud, hostID, manage)
	if err != nil {
		return nil, nil, err
	}
	if datastoreID == -1 {
		return h, usual, pick(usual == nil, fail(codeAction, "No suitable system datastore found in cluster 0"), nil)
	}
	d, err := datastoreKind.get(p.cloud, datastoreID, use)
	if err == nil && d.spec.Type != "system" {
		err = fail(codeInternal, "Trying to use datastore [%d] to deploy the VM, but it is not a system datastore.", d.id)
	}
	return h, d, err
}

func (p *placement) checkRoom(v *vm, h *host, enforce bool) *Error {
	if short := p.shortage(h, v, v.cpuShare(), v.memoryKiB()); short != "" && (enforce || !p.cloud.cause.user.isAdmin()) {
		return fail(codeAction, "%s", short)
	}
	return nil
}

func (p *placement) deploy(v *vm, a args) *Error {
	usual := p.firstSystemDatastore()
	if len(v.history) > 0 {
		usual = v.last().datastore
	}
	h, d, err := p.destination(a.int(1), a.int(3), usual)
	if err != nil {
		return err
	}
	if !v.in("PENDING", "HOLD", "STOPPED", "UNDEPLOYED") {
		return fail(codeAction, "Deploy action is not available for state %s", v.state)
	}
	if err := p.checkRoom(v, h, a.flag(2)); err != nil {
		return err
	}
	p.place(v, h, d)
	return nil
}

func (p *placement) checkMigration(v *vm, h *host, d *datastore, a args) *Error {
	from, live := v.last(), a.flag(2)
	newHost, newStore := from.host != h, from.datastore != d
	switch {
	case !newHost && !newStore:
		return fail(codeAction, "VM is already running on host [%d] and datastore [%d]", h.id, d.id)
	case live && newHost && newStore:
		return fail(codeAction, "Cannot live migrate host and datastore at the same time.")
	case newStore && !d.driver().migrates:
		return fail(codeAction, "System datastore migration not supported by driver")
	case newStore && d.spec.Driver != from.datastore.spec.Driver:
		return fail(codeAction, "Cannot migrate to a system datastore with a different driver")
	case newHost:
		return p.checkRoom(v, h, a.flag(3))
	}
	return nil
}

// migrate adds the new history record before it replies, so the VM reads as RUNNING on the new
// host before anything has moved. If the first step fails, another record names the old host.
func (p *placement) migrate(v *vm, a args) *Error {
	if !v.in("RUNNING", "UNKNOWN", "POWEROFF", "SUSPENDED") || len(v.history) > 1 && v.history[len(v.history)-2].end == 0 {
		return fail(codeAction, "Migrate action is not available for state %s", v.state)
	}
	from, state := v.last(), v.state
	h, d, err := p.destination(a.int(1), a.int(4), from.datastore)
	if err != nil {
		return err
	}
	if err := p.checkMigration(v, h, d, a); err != nil {
		return err
	}
	to, step, action := "SAVE_MIGRATE", StepSave, actMigrate
	switch kind := a.int(5); {
	case state != "RUNNING":
		to, step = "PROLOG_MIGRATE_"+pick(state == "SUSPENDED", "SUSPEND", state), StepProlog
	case a.flag(2):
		to, step, action = "MIGRATE", StepMigrate, actLiveMigrate
	case kind == 1:
		step, action = StepShutdown, actOffMigrate
	case kind == 2:
		step, action = StepCancel, actHardMigrate
	}
	p.cloud.lifecycle.noteAction(v, action)
	p.assign(v, h, d)
	p.cloud.lifecycle.enqueue(v, []string{state}, func() {
		p.cloud.lifecycle.operate(v, to, operation{step: step, finish: func(ok bool) {
			now := p.cloud.now.Unix()
			from.end = now
			from.running.close(now)
			if !ok && state == "RUNNING" {
				v.last().end = now
				p.assign(v, from.host, from.datastore)
				v.last().start, v.last().running.start = now, now
			}
		}})
	})
	return nil
}

// assign gives a VM a host and a system datastore.
func (p *placement) assign(v *vm, h *host, d *datastore) {
	v.noteResume()
	v.openRecord(h, d)
	v.userTemplate.Remove("SCHED_MESSAGE")
	v.template.Set("TM_MAD_SYSTEM", d.spec.Driver)
	v.template.Vector("GRAPHICS").FillIfSet(vnc(v))
	for _, disk := range v.template.Vectors("DISK") {
		placeVolatile(disk, d)
	}
}

func (p *placement) place(v *vm, h *host, d *datastore) {
	p.assign(v, h, d)
	p.cloud.lifecycle.move(v, "LCM_INIT")
}

// usage returns the VMs on a host, with their CPU in hundredths and their memory in KiB.
func (p *placement) usage(h *host) (vms []int, cpu, memory int) {
	for _, v := range p.cloud.vms {
		if v.placed() && v.last().host == h {
			vms = append(vms, v.id)
			cpu += v.cpuShare()
			memory += v.memoryKiB()
		}
	}
	return vms, cpu, memory
}

// shortage says why a host cannot hold a VM with that much CPU and memory, or nothing.
func (p *placement) shortage(h *host, v *vm, cpu, memory int) string {
	_, usedCPU, usedMemory := p.usage(h)
	if v.placed() && v.last().host == h {
		usedCPU, usedMemory = usedCPU-v.cpuShare(), usedMemory-v.memoryKiB()
	}
	if total := h.spec.CPUs * 100; usedCPU+cpu > total {
		return fmt.Sprintf("Not enough CPU: %d/%d", cpu, total-usedCPU)
	}
	if total := h.spec.Memory.mib() * 1024; usedMemory+memory > total {
		return fmt.Sprintf("Not enough memory: %d/%d", memory, total-usedMemory)
	}
	return ""
}

func (p *placement) contents(d *datastore) (images []int, usedMiB int) {
	for _, img := range p.cloud.images {
		if img.datastore == d {
			images = append(images, img.id)
			usedMiB += img.size
		}
	}
	if d.spec.Type == "system" {
		for _, v := range p.cloud.vms {
			if v.placed() && v.last().datastore == d {
				usedMiB += v.systemMiB()
			}
		}
	}
	return images, usedMiB
}

func (p *placement) freeMiB(d *datastore) int {
	_, used := p.contents(d)
	return max(d.spec.Capacity.mib()-used, 0)
}
