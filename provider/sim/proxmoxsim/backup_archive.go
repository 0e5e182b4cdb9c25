package proxmoxsim

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// archive is what a backup holds. It hangs on a volume whose content is "backup", and whose owner is the guest's VMID.
type archive struct {
	// kind is qemu or lxc.
	kind string
	// conf lacks the lock, the parent snapshot and the unused disks.
	conf     config.Settings
	firewall firewall
	// disks has, by slot, a copy of each volume as it was when it was backed up. No storage lists these.
	disks map[string]*volume
	// guest and cloudInit are the system on those disks.
	guest     Guest
	cloudInit cloudinit.Instance
	login     Login

	notes     string
	protected bool
	// encrypted is the fingerprint of the key that its storage had.
	encrypted string
	// unfinished is set while a backup server is still receiving it.
	unfinished bool
}

const (
	fileTimeLayout = "2006_01_02-15_04_05"
	// defaultProtectedLimit applies to callers without Datastore.Allocate (get_max_protected_backups in Storage.pm).
	defaultProtectedLimit = 5
)

var (
	backupFileName   = regexp.MustCompile(`^backup/(?:vzdump-(?:qemu|lxc)-(\d+)-)?[^/]*?\.((?:vma|tar)(?:\.(?:gz|lzo|zst))?)$`)
	backupServerName = regexp.MustCompile(`^backup/(vm|ct)/(\d+)/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$`)
)

// describeBackup is [store.describe] for the name of a backup. It returns nil for any other.
func (st *store) describeBackup(name string) *volume {
	vol := &volume{store: st, name: name, content: "backup"}
	if st.traits.BackupServer {
		m := backupServerName.FindStringSubmatch(name)
		dieIf(m == nil, "unable to parse PBS volume name '%s'", name)
		vol.format = "pbs-" + m[1]
		vol.owner, _ = strconv.Atoi(m[2])
		return vol
	}
	m := backupFileName.FindStringSubmatch(name)
	if m == nil || !st.traits.Files {
		return nil
	}
	vol.format = m[2]
	vol.owner, _ = strconv.Atoi(m[1])
	return vol
}

// backupName is the name of a guest's backup that begins at some time.
func (st *store) backupName(v *vm, began time.Time, compress string) string {
	if st.traits.BackupServer {
		return fmt.Sprintf("backup/%s/%d/%s", config.Settings{"qemu": "vm", "lxc": "ct"}[v.kind()], v.id, began.UTC().Format(time.RFC3339))
	}
	format := config.Settings{"qemu": "vma", "lxc": "tar"}[v.kind()]
	extension := config.Settings{"1": ".lzo", "lzo": ".lzo", "gzip": ".gz", "zstd": ".zst"}[compress]
	return fmt.Sprintf("backup/vzdump-%s-%d-%s.%s%s", v.kind(), v.id, began.UTC().Format(fileTimeLayout), format, extension)
}

// backupPath is where the server says that a backup is.
func (vol *volume) backupPath() string {
	name := strings.TrimPrefix(vol.name, "backup/")
	if vol.store.traits.BackupServer {
		return fmt.Sprintf("pbs://pve@pbs@backup.example.com:%s/%s", vol.store.Name, name)
	}
	return vol.store.Path + "/dump/" + name
}

// backupsOf lists the group that retention and limits count. A later guest with the VMID shares it.
func (st *store) backupsOf(kind string, vmid int) []*volume {
	return st.matching(func(vol *volume) bool { return vol.archive != nil && vol.archive.kind == kind && vol.owner == vmid })
}

// emptyArchive is the content of a backup that a cluster file lists.
func emptyArchive(vol *volume) *archive {
	if strings.Contains(vol.name, "vzdump-lxc-") || vol.format == "pbs-ct" {
		return &archive{kind: "lxc", conf: config.Settings{
			"arch": "amd64", "ostype": "debian", "hostname": fmt.Sprint("CT", vol.owner), "memory": "512", "swap": "512", "unprivileged": "1", "features": "nesting=1",
			"rootfs": fmt.Sprintf("local-lvm:vm-%d-disk-0,size=1G", vol.owner),
		}}
	}
	return &archive{kind: "qemu", conf: config.Settings{}}
}

// takenAt is the time in a backup's name, or else that of its file.
func (vol *volume) takenAt() time.Time {
	name := path.Base(vol.name)
	if at, err := time.Parse(time.RFC3339, name); err == nil {
		return at
	}
	stem, _, _ := strings.Cut(name, ".")
	if at, err := time.Parse(fileTimeLayout, stem[max(0, len(stem)-len(fileTimeLayout)):]); err == nil {
		return at
	}
	return vol.created
}

// needBackup is the check for deleting a backup, and for seeing one without Datastore.Allocate.
func (p *proc) needBackup(vol *volume) {
	dieIf(vol.owner == 0, "missing privileges to access %s", vol.id())
	p.need(vol.store.aclPath(), "Datastore.AllocateSpace")
	p.need(vmPath(vol.owner), "VM.Backup")
}

// checkRoomToProtect fails if a guest has as many protected backups as the caller may give it.
func (p *proc) checkRoomToProtect(st *store, kind string, vmid int) {
	limit := defaultProtectedLimit
	if st.MaxProtectedBackups != nil {
		limit = *st.MaxProtectedBackups
	} else if p.can(st.aclPath(), "Datastore.Allocate") {
		limit = -1
	}
	count := 0
	for _, vol := range st.backupsOf(kind, vmid) {
		count += flag(vol.archive.protected)
	}
	dieIf(limit >= 0 && count >= limit, "The number of protected backups per guest is limited to %d on storage '%s'", limit, st.Name)
}

func (p *proc) protect(vol *volume, on bool) {
	if on && !vol.archive.protected {
		p.checkRoomToProtect(vol.store, vol.archive.kind, vol.owner)
	}
	vol.archive.protected = on
	for _, disk := range vol.archive.disks {
		if on {
			referee.BackedUp(disk.judged)
		}
	}
}

// checkRemovable fails for a backup that is protected or still being written.
func (vol *volume) checkRemovable() {
	if vol.archive == nil {
		return
	}
	if vol.store.traits.BackupServer {
		dieIf(vol.archive.protected, "proxmox-backup-client failed: Error: cannot remove protected snapshot")
		dieIf(vol.archive.unfinished, "proxmox-backup-client failed: Error: unable to acquire lock on snapshot directory - possibly running or in use")
	}
	dieIf(vol.archive.protected, "cannot remove protected volume '%s' on '%s'", vol.name, vol.store.Name)
}

// backupRow is a backup in a listing, which has only the first line of its notes.
func (vol *volume) backupRow() object {
	row := object{
		"volid": vol.id(), "content": "backup", "format": vol.format, "size": vol.size,
		"ctime": vol.takenAt().Unix(), "subtype": vol.archive.kind,
	}
	if vol.owner != 0 {
		row["vmid"] = vol.owner
	}
	if vol.archive.notes != "" {
		row["notes"], _, _ = strings.Cut(vol.archive.notes, "\n")
	}
	if vol.archive.protected {
		row["protected"] = 1
	}
	if vol.archive.encrypted != "" {
		row["encrypted"] = vol.archive.encrypted
	}
	return row
}

// addBackupAttributes completes the reply about one volume.
func (vol *volume) addBackupAttributes(row object) {
	row["notes"], row["protected"] = vol.archive.notes, flag(vol.archive.protected)
	if vol.store.traits.BackupServer {
		row["protected"] = vol.archive.protected
	} else {
		row["format"] = "raw"
	}
}

// updateContent sets the notes, and then the protection. A file storage does not look for the backup first.
func (api storageAPI) updateContent() any {
	named, args := api.namedVolume(), api.call.args
	api.call.needVolume(named)
	dieIf(named.content != "backup" && args.Has("notes"), "only backups can have notes")
	dieIf(named.content != "backup" && args.Has("protected"), "only backups support attribute 'protected'")
	api.call.volumes().activate(named.store)
	vol := named.actual()
	if vol == nil {
		dieIf(named.store.traits.BackupServer, "%s", named.fillIn(named.store.traits.Texts.SizeOfMissing))
		return nil
	}
	api.call.actor.ChangeBackup(api.call.describeToReferee(vol))
	if args.Has("notes") {
		vol.archive.notes = args["notes"]
	}
	if args.Has("protected") {
		api.call.protect(vol, args.On("protected"))
	}
	return nil
}

func extractConfig(r *call) any {
	named := r.cluster.storages.describeOn(r.node, r.args["volume"])
	dieIf(named == nil, "Only root can pass arbitrary filesystem paths.")
	dieIf(named.content != "backup", "unable to use volume %s - content type needs to be 'backup'", named.id())
	r.needVolume(named)
	r.need(vmPath(named.owner), "VM.Backup")
	r.volumes().activate(named.store)
	if named.actual() == nil {
		dieIf(named.store.traits.BackupServer, "%s", named.fillIn(named.store.traits.Texts.SizeOfMissing))
		die("can't find file '%s'", named.id())
	}
	return named.actual().archive.configText()
}

var commentEscapes = regexp.MustCompile(`[^\x20-\x24\x26-\x39\x3b-\x7e]`)

// configText is the configuration file inside the archive. Its last lines say where each disk was.
func (a *archive) configText() string {
	var text strings.Builder
	for line := range strings.Lines(a.conf["description"]) {
		escaped := commentEscapes.ReplaceAllStringFunc(strings.TrimSuffix(line, "\n"), url.QueryEscape)
		fmt.Fprintf(&text, "#%s\n", escaped)
	}
	for _, key := range sortedKeys(a.conf.Without("description", "lxc")) {
		fmt.Fprintf(&text, "%s: %s\n", key, a.conf[key])
	}
	if a.kind == "lxc" {
		return text.String() + a.conf["lxc"]
	}
	for _, slot := range sortedKeys(a.disks) {
		device := cmp.Or(config.Settings{"tpmstate0": "tpmstate0-backup"}[slot], slot)
		fmt.Fprintf(&text, "#qmdump#map:%s:drive-%s:%s:%s:\n", slot, device, a.disks[slot].store.Name, a.disks[slot].format)
	}
	return text.String()
}

// Backup is the true state of a backup.
type Backup struct {
	// ID is its volume id. Node is empty on shared storage.
	ID, Node  string
	VMID      int
	Notes     string
	Protected bool
	Config    map[string]string
	// Disks holds the volumes that were backed up, by slot, as they were then.
	Disks map[string]Volume
}

// Backups returns every finished backup, by storage, node and name.
func (c *Cluster) Backups() (all []Backup) {
	c.enter()
	defer c.leave()
	for _, vol := range c.storages.everyVolume() {
		if a := vol.archive; a != nil && !a.unfinished {
			seen := Backup{
				ID: vol.id(), Node: vol.store.node, VMID: vol.owner, Notes: a.notes, Protected: a.protected,
				Config: a.conf.Clone(), Disks: map[string]Volume{},
			}
			for slot, disk := range a.disks {
				seen.Disks[slot] = disk.observe()
			}
			all = append(all, seen)
		}
	}
	return all
}
