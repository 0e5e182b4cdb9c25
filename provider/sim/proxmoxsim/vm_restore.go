package proxmoxsim

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/identity"
)

// This file follows create_vm in API2/Qemu.pm, and restore_vma_archive and restore_proxmox_backup_archive in QemuServer.pm.

// restore is one qmrestore task.
type restore struct {
	*proc
	args config.Settings
	vm   *vm
	from *volume
	// overrides are the options of the request, which win over those of the archive.
	overrides config.Settings
}

func restoreVM(r *call, overrides config.Settings) any {
	for _, key := range sortedKeys(overrides) {
		badParamIf(config.IsDrive(key), key, "option conflicts with option 'archive'")
	}
	if r.args.Has("storage") {
		r.need("/storage/"+r.args["storage"], "Datastore.AllocateSpace")
	}
	named := r.cluster.storages.describeOn(r.node, r.args["archive"])
	dieIf(named == nil, "Only root can pass arbitrary filesystem paths.")
	dieIf(named.content != "backup", "unable to use volume %s - content type needs to be 'backup'", named.id())
	r.needVolume(named)
	from := r.volumes().existing(r.args["archive"])
	v := r.local(r.vmid)
	err := try(func() {
		r.lockVMFor(r.vmid, false, 5*time.Second, func() {
			if v == nil || !r.args.On("force") {
				v = r.claim(r.vmid, config.Settings{})
			}
			v.checkLock()
			v.conf["lock"] = "create"
		})
	})
	dieIf(err != nil, "unable to restore VM %d - %s", r.vmid, err)
	return r.fork("qmrestore", v.id, func(p *proc) {
		p.onInterrupt = "interrupted by signal"
		task := &restore{proc: p, args: r.args, vm: v, from: from, overrides: overrides}
		if err := try(task.run); err != nil {
			delete(v.conf, "lock")
			p.log("error before or during data restore, some or all disks were not completely restored. VM %d state is NOT cleaned up.", v.id)
			panic(err)
		}
		r.joinPool(v.id)
		if r.args.On("start") {
			p.log("Execute autostart")
			p.power().forkStart(v.id, false)
		}
	})
}

func (t *restore) run() {
	v, a := t.vm, t.from.archive
	v.checkProtection(fmt.Sprintf("unable to restore VM %d", v.id))
	dieIf(v.running(), "unable to restore VM %d - vm is running", v.id)
	t.lockVMFor(v.id, false, time.Second, func() {
		dieIf(a.kind != "qemu", "backup does not look like a qemu-server backup (missing 'qemu-server.conf' file)")
		merged := a.conf.Updated(t.overrides)
		t.needBridges(merged, "")
		for _, key := range append(merged.KeysOf("usb"), merged.KeysOf("hostpci")...) {
			t.needDevice(v.id, t.args["pool"], key, merged[key])
		}
		if !t.from.store.traits.BackupServer {
			t.log("restore vma archive: zstd -q -d -c %s | vma extract -v", t.from.backupPath())
		}
		t.sleep(t.cluster.timings.Create)
		v.firewall = a.firewall.clone()
		stores := t.stores()
		t.clear(stores)
		volumes := map[string]*volume{}
		if err := t.volumes().allOrNothing(func(made *[]*volume) { t.fill(stores, volumes, made) }); err != nil {
			panic(err)
		}
		v.conf, v.guest, v.cloudInit = t.config(volumes), a.guest, a.cloudInit
		t.rescan()
		if v.conf.On("template") {
			t.disks().convertToBase(v, "")
		}
	})
}

// stores says where each disk and the cloud-init drive go, by slot.
func (t *restore) stores() map[string]*store {
	stores := map[string]*store{}
	for _, d := range t.from.archive.conf.Drives() {
		home, _, _ := strings.Cut(d.File(), ":")
		if disk := t.from.archive.disks[d.Key]; disk != nil {
			home = disk.store.Name
		} else if !d.IsCloudInit() {
			continue
		}
		s := t.cluster.storages.get(cmp.Or(t.args["storage"], home))
		dieIf(!s.holds("images"), "Content type 'images' is not available on storage '%s'", s.Name)
		t.need(s.aclPath(), "Datastore.AllocateSpace")
		stores[d.Key] = t.cluster.storages.storeOn(t.node, s.Name)
	}
	return stores
}

// clear leaves the stub that stands for the VM until the end, and frees what an overwritten VM had in the restored slots.
// Only the restore from a backup server keeps its lock.
func (t *restore) clear(stores map[string]*store) {
	v, old := t.vm, t.vm.conf
	v.conf, v.pending, v.deletes, v.snapshots = config.Settings{"memory": "128"}, config.Settings{}, map[string]bool{}, map[string]config.Settings{}
	if t.from.store.traits.BackupServer {
		v.conf["lock"] = "create"
	}
	for _, d := range old.Drives() {
		if vol := t.cluster.storages.lookUp(t.node, d.File()); vol != nil && vol.content == "images" && vol.owner == v.id && stores[d.Key] != nil {
			t.bestEffort(func() { t.volumes().free(vol) })
		}
	}
}

func (t *restore) fill(stores map[string]*store, volumes map[string]*volume, made *[]*volume) {
	a := t.from.archive
	for _, slot := range sortedKeys(stores) {
		st, name, size := stores[slot], "", 4*MiB
		format := st.formatFor("raw")
		if disk := a.disks[slot]; disk != nil {
			format, size = st.formatFor(disk.format), disk.size
		} else {
			if strings.HasSuffix(config.ParseDrive(slot, a.conf[slot]).File(), ".qcow2") {
				format = st.formatFor("qcow2")
			}
			name = st.spell(t.vm.id, fmt.Sprintf("vm-%d-cloudinit", t.vm.id), format)
		}
		volumes[slot] = t.volumes().allocate(st, t.vm.id, name, format, size)
		*made = append(*made, volumes[slot])
		t.log("new volume ID is '%s'", volumes[slot].id())
	}
	for _, slot := range sortedKeys(a.disks) {
		to := volumes[slot]
		if t.from.store.traits.BackupServer {
			t.log("restore proxmox backup image: /usr/bin/pbs-restore %s drive-%s.img.fidx %s --verbose", strings.TrimPrefix(t.from.name, "backup/"), slot, to.path())
		}
		t.volumes().transfer(to.size, t.cluster.timings.CopyRate, t.args.Number("bwlimit", 0), func(done Size, elapsed time.Duration) {
			t.log("progress %d%% (read %d bytes, duration %d sec)", 100*done/max(to.size, 1), int64(done), int(elapsed.Seconds()))
		})
		to.receive(a.disks[slot])
	}
	t.work(0)
}

// config is restore_update_config_line. A drive that was left out of the backup becomes a comment, and so a line of the notes.
func (t *restore) config(volumes map[string]*volume) config.Settings {
	conf := t.from.archive.conf.Clone()
	for _, d := range t.from.archive.conf.Drives() {
		if d.Settings["backup"] == "0" {
			putOption(conf, "description", strings.TrimPrefix(conf["description"]+"\n"+d.Key+": "+conf[d.Key], "\n"))
			delete(conf, d.Key)
		} else if vol := volumes[d.Key]; vol != nil {
			restored := onVolume(d, vol)
			if d.IsCloudInit() && !d.Has("size") {
				delete(restored.Settings, "size")
			}
			conf[d.Key] = restored.String()
		}
	}
	if cmp.Or(conf["vmgenid"], "0") != "0" {
		conf["vmgenid"] = identity.NewUUID()
	}
	if t.args.On("unique") {
		for _, key := range conf.KeysOf("net") {
			conf[key] = printNIC(config.ParseAs("net", conf[key]).Without("macaddr"))
		}
		if conf.Has("smbios1") {
			conf["smbios1"] = config.PrintProperties("", config.ParseAs("smbios", conf["smbios1"]).Updated(config.Settings{"uuid": identity.NewUUID()}))
		}
	}
	for key, value := range t.overrides {
		putOption(conf, key, value)
	}
	return conf
}

// rescan lists every other volume with the VMID as an unused disk, wherever it came from.
func (t *restore) rescan() {
	t.log("rescan volumes...")
	t.bestEffort(func() {
		for _, s := range t.cluster.storages.all {
			st := s.stores[t.node.Name]
			if st == nil || !s.holds("images") || st.state.Inactive {
				continue
			}
			t.volumes().scan(st)
			for _, vol := range st.matching(func(vol *volume) bool { return vol.content == "images" && vol.owner == t.vm.id }) {
				if !t.vm.conf.Attaches(vol.id(), "") && !strings.Contains(vol.name, "-state-") {
					t.vm.addUnused(vol.id())
				}
			}
		}
	})
}
