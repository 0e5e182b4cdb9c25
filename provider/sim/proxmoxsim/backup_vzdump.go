package proxmoxsim

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// This file follows API2/VZDump.pm and VZDump.pm of pve-manager, and VZDump/QemuServer.pm.

func addBackupRoutes() {
	protected("POST NODE/vzdump", "", `vmid:str storage:storage mode:(snapshot|suspend|stop) compress:(0|1|gzip|lzo|zstd)
		remove:bool protected:bool prune-backups:prune-backups notes-template:str<1024 bwlimit:int[0..]
		lockwait:int[0..] stopwait:int[0..] all:bool exclude:str pool:str`, vzdump)
	protected("GET NODE/vzdump/extractconfig", "", "!volume:str", extractConfig)
	protected("PUT STORE/content/{volume}", "", "notes:str protected:bool", serveStorage(storageAPI.updateContent))
}

// dump is one vzdump task.
type dump struct {
	*proc
	args  config.Settings
	store *store
	keep  retention
}

func vzdump(r *call) any {
	storage := cmp.Or(r.args["storage"], "local")
	if r.args.Has("bwlimit") {
		r.need("/", "Sys.Modify")
	}
	if r.args.Has("prune-backups") {
		r.need("/storage/"+storage, "Datastore.Allocate")
	}
	checkNotesTemplate(r.args["notes-template"])
	// A guest that exists nowhere stays in the list, so that the task fails.
	ids := slices.DeleteFunc(r.guestsToDump(), func(id int) bool { return r.cluster.vms[id] != nil && r.cluster.vms[id].node != r.node })
	if len(ids) == 0 && !r.args.On("all") {
		return "OK"
	}
	r.need("/storage/"+storage, "Datastore.AllocateSpace")
	taskID := ""
	if len(ids) == 1 {
		taskID = strconv.Itoa(ids[0])
	}
	return r.fork("vzdump", taskID, func(p *proc) {
		p.onInterrupt = "interrupted by signal"
		d := &dump{proc: p, args: r.args}
		d.open(storage)
		d.withGlobalLock(func() { d.run(ids) })
	})
}

func (r *call) guestsToDump() []int {
	for _, other := range []string{"all", "exclude", "pool"} {
		badParamIf(r.args["vmid"] != "" && cmp.Or(r.args[other], "0") != "0", other, "option conflicts with option 'vmid'")
	}
	all := r.args.On("all") || r.args.Has("exclude")
	badParamIf(r.args["vmid"] == "" && r.args["pool"] == "" && !all, "vmid", "property is missing")
	for _, id := range config.SplitList(r.args["vmid"]) {
		badParamIf(config.Formats["vmid"](id) != nil, "vmid", "invalid format - value does not look like a valid VM ID\n")
	}
	return r.cluster.selected(r.args)
}

var (
	notesEscape   = regexp.MustCompile(`\\.`)
	notesVariable = regexp.MustCompile(`\{\{([^\s{}]+)\}\}`)
)

func checkNotesTemplate(template string) {
	badParamIf(strings.Contains(template, "\n"), "notes-template", "contains a line feed\n")
	var unknown []string
	for _, at := range notesEscape.FindAllStringIndex(template, -1) {
		if escape := template[at[0]:at[1]]; escape != `\n` && escape != `\\` {
			unknown = append(unknown, fmt.Sprintf("escape sequence '%s' at char %d", escape, at[0]))
		}
	}
	for _, at := range notesVariable.FindAllStringSubmatchIndex(template, -1) {
		if name := template[at[2]:at[3]]; !slices.Contains([]string{"cluster", "guestname", "node", "vmid"}, name) {
			unknown = append(unknown, fmt.Sprintf("variable '%s' at char %d", name, at[1]-len(name)))
		}
	}
	badParamIf(len(unknown) > 0, "notes-template", "found unknown: %s\n", strings.Join(unknown, ", "))
}

func (d *dump) info(format string, args ...any) { d.log("INFO: "+format, args...) }

// open finds the storage, and the retention that applies.
func (d *dump) open(id string) {
	var complaints []string
	if err := try(func() {
		d.store = d.cluster.storages.storeOn(d.node, id)
		d.volumes().activate(d.store)
	}); err != nil {
		complaints = append(complaints, fmt.Sprintf("could not activate storage '%s': %s", id, err))
	}
	if err := try(func() {
		dieIf(!d.cluster.storages.get(id).holds("backup"), "can't use storage '%s' for backups - wrong content type", id)
	}); err != nil {
		complaints = append(complaints, fmt.Sprintf("could not get storage information for '%s': %s", id, err))
	}
	dieIf(len(complaints) > 0, "%s", strings.Join(complaints, "\n"))
	d.keep = retention(config.ParseAs("prune-backups", cmp.Or(d.args["prune-backups"], d.store.PruneBackups)))
}

// withGlobalLock lets a node run one vzdump at a time.
func (d *dump) withGlobalLock(fn func()) {
	w, release := d.node.vzdump.Request(false)
	defer release()
	if !w.Granted {
		d.info("trying to get global lock - waiting...")
		d.wait(w.Ready, time.Duration(cmp.Or(d.args.Number("lockwait", 0), 180))*time.Minute)
		if !w.Granted {
			d.log("ERROR: can't acquire lock '/var/run/vzdump.lock' - got timeout")
			panic(killed{})
		}
		d.info("got global lock")
	}
	fn()
}

func (d *dump) run(ids []int) {
	options := ""
	for _, key := range sortedKeys(d.args.Without("vmid")) {
		options += fmt.Sprintf(" --%s %s", key, d.args[key])
	}
	d.info("starting new backup job: vzdump %s%s", d.args["vmid"], options)
	for _, id := range ids {
		if d.cluster.vms[id] != nil && !d.args.On("all") {
			denied := try(func() { d.need(vmPath(id), "VM.Backup") })
			dieIf(denied != nil, "403 %s", denied)
		}
	}
	failed := false
	for _, id := range ids {
		if d.cluster.vms[id] != nil && !d.can(vmPath(id), "VM.Backup") {
			continue
		}
		if err := try(func() { d.backUp(id) }); err != nil {
			failed = true
			d.log("ERROR: Backup of VM %d failed - %s", id, err)
			dieIf(err.Message == d.onInterrupt, "%s", err)
		}
	}
	if failed {
		d.info("Backup job finished with errors")
		die("job errors")
	}
	d.info("Backup job finished successfully")
}

// backUp does one guest. A task that is killed leaves it locked.
func (d *dump) backUp(id int) {
	v := d.cluster.vms[id]
	dieIf(v == nil, "unable to find VM '%d'", id)
	dieIf(d.args["mode"] == "stop" && d.cluster.ha.manages(id) && d.cluster.ha.resources[id].wanted() == "started",
		"Cannot execute a backup with stop mode on a HA managed and enabled Service. Use snapshot mode or disable the Service.")
	d.checkLimits(v)
	vol := d.newVolume(v)
	d.info("Starting Backup of VM %d (%s)", id, v.kind())
	d.lxc = v.container
	d.lockVM(id, func() {
		v = d.load(id)
		v.checkLock()
		d.actor.BackUpGuest(v.judged)
		v.conf["lock"] = "backup"
	})
	err := try(func() {
		d.write(v, vol)
		d.label(v, vol)
		d.prune(v)
	})
	delete(v.conf, "lock")
	if err != nil {
		panic(err)
	}
	d.info("Finished Backup of VM %d", id)
}

// checkLimits refuses a backup that would be one too many, unless pruning is to make room.
func (d *dump) checkLimits(v *vm) {
	if d.args.On("protected") {
		d.checkRoomToProtect(d.store, v.kind(), v.id)
		return
	}
	count := 0
	for _, vol := range d.store.backupsOf(v.kind(), v.id) {
		count += flag(!vol.archive.protected)
	}
	limit := d.keep.limit()
	dieIf(limit > 0 && d.args["remove"] == "0" && count >= limit, "There is a max backup limit of %d enforced by the target storage "+
		"or the vzdump parameters. Either increase the limit or delete old backups.", limit)
}

// newVolume names the backup. At a high speed two can begin in one second, which on a real node they do not.
func (d *dump) newVolume(v *vm) *volume {
	began := time.Now().Truncate(time.Second)
	for _, other := range d.store.backupsOf(v.kind(), v.id) {
		if !other.takenAt().Before(began) {
			began = other.takenAt().Add(time.Second)
		}
	}
	return d.store.describe(d.store.backupName(v, began, d.args["compress"]))
}

// write makes the archive, with the guest's data as of the moment when the copy begins.
func (d *dump) write(v *vm, vol *volume) {
	mode := cmp.Or(d.args["mode"], "snapshot")
	if !v.running() {
		mode = "stop"
	}
	d.info("backup mode: %s", mode)
	d.collect(v) // This fails for a missing disk before the guest is stopped.
	if mode == "stop" && v.running() {
		d.info("stopping virtual guest")
		if v.container {
			d.containers().stop(v, 60*d.args.Number("stopwait", 10), false)
		} else {
			d.power().shutDown(v, 60*d.args.Number("stopwait", 10), false)
		}
		d.power().launch(v)
	}
	vol.archive = d.collect(v)
	vol.archive.encrypted = vol.store.conf["encryption-key"]
	if d.store.traits.BackupServer {
		d.info("creating Proxmox Backup Server archive '%s'", strings.TrimPrefix(vol.name, "backup/"))
		// A backup server lists it from the start, with a size of 1 (list_volumes in PBSPlugin.pm).
		vol.size, vol.archive.unfinished = 1, true
		d.store.add(vol, d.actor)
		defer func() {
			if vol.archive.unfinished {
				delete(d.store.volumes, vol.name)
			}
		}()
	} else {
		d.info("creating vzdump archive '%s'", vol.path())
	}
	size := d.copyDisks(v, vol.archive)
	dieIf(size > d.store.Capacity-d.store.used(), "vma_queue_write: write error - No space left on device")
	vol.size, vol.archive.unfinished = size, false
	if !d.store.traits.BackupServer {
		d.store.add(vol, d.actor)
		d.info("archive file size: %s", size.rounded())
	}
}

// collect returns what a backup of the guest holds: each disk without backup=0, whoever owns it.
func (d *dump) collect(v *vm) *archive {
	a := &archive{
		kind: v.kind(), conf: v.conf.Without(append(v.conf.KeysOf("unused"), "lock", "parent")...),
		firewall: v.firewall.clone(), disks: map[string]*volume{}, guest: v.guest, cloudInit: v.cloudInit, login: v.login,
	}
	for _, drive := range v.conf.Drives() {
		if drive.IsCDROM() || v.whyLeftOut(drive) != "" {
			continue
		}
		if vol := d.volumes().existing(drive.File()); vol != nil {
			frozen := *vol
			frozen.written, frozen.base = vol.payload(), nil
			a.disks[drive.Key] = &frozen
		}
	}
	return a
}

// copyDisks spends the time of the copy, and returns the size of the archive. QEMU does the copy,
// so a stopped VM must be able to start, and reads as running meanwhile.
func (d *dump) copyDisks(v *vm, a *archive) Size {
	var total, data Size
	for _, slot := range sortedKeys(a.disks) {
		d.info("include disk '%s' '%s' %s", slot, v.drive(slot).File(), a.disks[slot].size)
		total += a.disks[slot].size
		data += a.disks[slot].written
	}
	if len(a.disks) == 0 {
		d.info("backup contains no disks")
	} else if !v.running() && !v.container {
		d.info("starting kvm to execute backup task")
		d.power().checkHookScript(v)
		d.power().checkRunnable(v)
		v.prelaunch = true
		defer func() { v.prelaunch = false }()
	}
	d.work(d.cluster.timings.Backup)
	d.volumes().transfer(total, d.cluster.timings.CopyRate, d.args.Number("bwlimit", 0), func(done Size, elapsed time.Duration) {
		d.info("%3d%% (%s of %s) in %s", 100*done/max(total, 1), done.rounded(), total.rounded(), elapsed.Truncate(time.Second))
	})
	return data + Size(len(a.configText())) + KiB
}

// label writes the notes and the protection, which both come after the archive.
func (d *dump) label(v *vm, vol *volume) {
	if template := d.args["notes-template"]; template != "" {
		d.info("adding notes to backup")
		text := strings.NewReplacer(`\\`, `\`, `\n`, "\n").Replace(template)
		vol.archive.notes = strings.NewReplacer("{{cluster}}", d.cluster.name, "{{node}}", d.node.Name, "{{vmid}}", strconv.Itoa(v.id),
			"{{guestname}}", cmp.Or(v.conf["name"], v.conf["hostname"], fmt.Sprint("VM ", v.id))).Replace(text)
		if d.cluster.faults[LostBackupNotes] {
			vol.archive.notes = ""
			d.log("WARN: unable to add notes - close (rename) atomic file '%s.notes' failed: Input/output error", vol.path())
		}
	}
	if d.args.On("protected") {
		d.info("marking backup as protected")
		err := try(func() { d.protect(vol, true) })
		dieIf(err != nil, "unable to set protected flag - %s", err)
	}
}

// prune is on unless the caller turns it off.
func (d *dump) prune(v *vm) {
	if d.args["remove"] == "0" || d.keep.limit() == 0 {
		return
	}
	d.info("prune older backups with retention: %s", config.PrintProperties("", config.Settings(d.keep)))
	surplus := d.keep.surplus(d.store.backupsOf(v.kind(), v.id))
	for _, vol := range surplus {
		d.info("removing backup '%s'", vol.id())
		d.actor.Free(d.describeToReferee(vol))
		delete(d.store.volumes, vol.name)
	}
	d.info("pruned %d backup(s)", len(surplus))
}
