package qemu

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// migration gathers what stands between a VM and another node.
type migration struct {
	migrate
	// before runs while the VM may still be up, and detach once it is down.
	before, detach []lifecycle.Step[*job]
	// offlineFor lists the keys that rule out a live migration.
	offlineFor []string
}

func (p *planner) planMigration() {
	if p.Target == p.Guest.Node {
		return
	}
	m := &migration{migrate: migrate{from: p.Guest.Node, to: p.Target, storages: map[string]string{}}}
	for _, key := range input.SortedKeys(p.Guest.Live) {
		switch {
		case p.Guest.Live.IsCD(key) && !cluster.IsCloudInitVolume(p.Guest.Live.Volume(key)):
			p.migrateCD(m, key)
		case p.Guest.Live.Volume(key) != "":
			p.migrateVolume(m, p.Guest.Live, key)
		case slices.Contains(p.mobility.liveKeys, key) && (key == "vga" || p.want[key] == p.Guest.Live[key]):
		case tiedToHost(p.Guest.Live, key):
			p.migrateDevice(m, key)
		case key == "vga" && hasVNCClipboard(p.Guest.Live):
			m.offlineFor = append(m.offlineFor, "vga.clipboard")
		}
	}
	p.migratePending(m)
	p.migrateSnapshots(m)
	p.migrateReplications(m)
	p.Add(m.before...)
	if p.runs && len(m.offlineFor) > 0 {
		if p.spec.Policy.NeverRestart || p.Guest.Power == lifecycle.Paused {
			p.Problems.Addf("node", "the VM cannot migrate live, because of %s, and it may not be restarted now. "+
				"Allow that with restart: auto, or stop the VM first", strings.Join(m.offlineFor, ", "))
		}
		p.takeDown([]string{fmt.Sprintf("node (%s cannot migrate live)", strings.Join(m.offlineFor, ", "))}, true)
	}
	p.Add(m.detach...)
	m.live = p.runs
	for _, t := range m.transfers {
		p.checkTransfer(m, t)
	}
	p.Add(m.migrate)
}

// tiedToHost reports a device that a running VM cannot take to another node.
func tiedToHost(c cluster.Config, key string) bool {
	switch cluster.BusOf(key) {
	case "hostpci", "virtiofs", "amd-sev", "intel-tdx", "ivshmem", "parallel":
		return true
	case "usb":
		return c.Options(key)["host"] != "spice"
	case "serial":
		return c[key] != "socket"
	}
	return false
}

func (p *planner) migrateDevice(m *migration, key string) {
	m.offlineFor = append(m.offlineFor, key)
	raw := func(c cluster.Config) bool { return c.Has(key) && tiedToHost(c, key) && namesHostDevice(c, key) }
	switch {
	case raw(p.want) && p.RootLogin:
		m.force = true
	case raw(p.want):
		p.Problems.Addf(p.spec.PathOf(key, ""), "%s names a device of node %s, so the VM cannot leave it. Use a resource mapping instead", key, m.from)
	case raw(p.now) || (p.now.Has(key) && !p.want.Has(key)):
		m.detach = append(m.detach, configure{values: cluster.Config{key: p.want[key]}})
		p.now.Set(cluster.Location{Key: key}, p.want[key])
	}
}

func (p *planner) migrateCD(m *migration, key string) {
	volume := p.Guest.Live.Volume(key)
	if volume == "none" || p.Inventory.Storages[m.from][cluster.StorageOf(volume)].Shared {
		return
	}
	_, declared := p.spec.Setting(key, "file")
	seed := key == cloudInitSlot(p.now, p.spec, p.record) && p.wantedDrive() != driveUntouched
	if !declared && !seed && p.want.Volume(key) == volume {
		p.Problems.Addf("node", "%s holds %s, which is only on %s. Eject it, or declare it in cdroms and put it on %s too. "+
			"Declaring iso: none there ejects it", key, volume, m.from, m.to)
		return
	}
	m.before = append(m.before, ejectCD{slot: key})
	if p.now.Has(key) {
		p.now.Set(cluster.Location{Key: key, Option: "file"}, "none")
	}
}

// migrate moves a VM to another node.
type migrate struct {
	from, to                string
	live, localDisks, force bool
	// storages maps the local storages that the target lacks to ones that it has.
	storages  map[string]string
	transfers []transfer
}

func (s migrate) String() string {
	how := liveOrOffline(s.live)
	if s.localDisks {
		how += ", with its local disks"
	}
	return fmt.Sprintf("migrate from %s to %s (%s)", s.from, s.to, how)
}

func (s migrate) Apply(ctx context.Context, j *job) error {
	j.LeftNode, j.seedsSwept = s.from, false
	if err := j.driver.manager.HA.ClearError(ctx, j.Guest); err != nil {
		return err
	}
	d := s.Destruction(j.State)
	err := j.driver.relocate(ctx, d, s)
	if err != nil && ctx.Err() == nil && lifecycle.ClassOf(err) == lifecycle.Permanent && !j.Guest.IsRunning() {
		return j.explainFailedMigration(ctx, d.Volumes, err)
	}
	return err
}

func (s migrate) Destruction(state *guest.State) cluster.Destruction {
	d := s.through(state.Guest, state.Inventory, "node")
	d.JustMade = state.Allocated || state.Guest.Predicted
	return d
}

// through describes the migration of a VM to the gate. It frees the local volumes once it has copied them.
func (s migrate) through(vm *cluster.Guest, inv *cluster.Inventory, askedBy string) cluster.Destruction {
	local := guest.LocalVolumes(vm, inv)
	return cluster.Destruction{Loss: lifecycle.Loss{What: s.String(), AskedBy: askedBy, Superseded: true}, Guest: vm, Volumes: local, NoDigest: true}
}

// relocate migrates a VM, and returns when it is on the target and unlocked.
func (driver *Driver) relocate(ctx context.Context, d cluster.Destruction, s migrate) error {
	params := func(ctx context.Context, vm *cluster.Guest) api.Params {
		p := api.Params{}
		for name, on := range map[string]bool{
			"online": s.live, "with-local-disks": s.live && s.localDisks, "with-conntrack-state": driver.keepsConnections(ctx, vm, s), "force": s.force,
		} {
			if on {
				p[name] = 1
			}
		}
		return p
	}
	return driver.manager.Relocate(ctx, guest.Relocation{Destruction: d, To: s.to, Storages: s.storages, Params: params})
}

// namesHostDevice reports a key that names a device by its place on one host, which only root@pam may do.
func namesHostDevice(c cluster.Config, key string) bool {
	o := c.Options(key)
	switch bus := cluster.BusOf(key); {
	case bus == "hostpci" || bus == "usb":
		return (o["host"] != "" && o["host"] != "spice") || o["romfile"] != ""
	case bus == "serial":
		return c.Has(key) && c[key] != "socket"
	case cluster.IsDrive(key):
		return strings.HasPrefix(o["file"], "/")
	}
	return slices.Contains([]string{"parallel", "ivshmem"}, cluster.BusOf(key))
}
