// Package storagetype says how the types of Proxmox VE storage differ, after the plugins in
// pve-storage's PVE/Storage. The simulator asks this table and never compares type names, so a
// new type starts as a new entry in [ByName].
package storagetype

// Traits are what one type of storage can do, and how it words things.
type Traits struct {
	// Files is set if volumes are files in a directory. Otherwise they are block devices.
	Files bool
	// BackupServer is set for Proxmox Backup Server, which holds nothing but backups.
	BackupServer bool
	// NoDisks is set for files that cannot be the disks of guests.
	NoDisks bool
	// AlwaysShared is set if every node sees the same content, whatever the configuration says.
	AlwaysShared bool
	// Formats are those that the storage offers, with its default first.
	Formats []string
	Naming  Naming
	// SizeStep is the number of bytes to a multiple of which the sizes of raw volumes are rounded up.
	SizeStep int64
	// Thin is set if a volume takes only the space that has been written.
	Thin bool
	// Snapshots is set if the storage takes snapshots itself. Otherwise only qcow2 volumes have them.
	Snapshots bool
	// MigratesSnapshots is set if those snapshots go along in an offline migration.
	MigratesSnapshots bool
	// CopiesSnapshots and ClonesSnapshots allow a full and a linked clone of such a snapshot.
	CopiesSnapshots, ClonesSnapshots bool
	// LinearSnapshots is set if only the newest snapshot can be rolled back to.
	LinearSnapshots bool
	// NoBaseImages is set if the disks of a template stay ordinary volumes.
	NoBaseImages bool
	// IndependentClones is set if a linked clone does not refer to its base image.
	IndependentClones bool
	// ClonesAnyVolume is set if a linked clone of a raw volume needs no base image.
	ClonesAnyVolume bool
	// UnsafeWithIOURing is set if the server avoids aio=io_uring on it.
	UnsafeWithIOURing bool
	// Replicates is set if replication jobs can copy its volumes.
	Replicates bool
	// Watched is set if a client that died keeps a volume from being freed for a while.
	Watched bool
	// TakesVolumeChains and TakesSparse say that it has the options snapshot-as-volume-chain and sparse.
	TakesVolumeChains, TakesSparse bool
	Streams                        Streams
	Reports                        Reports
	Texts                          Texts
}

// Naming is a way to name volumes.
type Naming int

const (
	// Numbered names are like vm-100-disk-0.
	Numbered Naming = iota
	// Random names are like pm-1a2b3c4d_100. Numbered ones can still be asked for.
	Random
	// LUNs are like 0.0.1.scsi-36001405f. They have no owner, and are not made, resized or freed here.
	LUNs
)

// Reports says what the API tells of a disk, besides its id, format, size and owner.
type Reports struct {
	// ListsUsed puts the written bytes in a listing, and KnowsUsed in the reply about one volume.
	ListsUsed, KnowsUsed bool
	// ListsName adds the name, and the parent as a snapshot of the base image.
	ListsName bool
	// ListsTime adds the time of creation, and TimeAsText sends it as a string.
	ListsTime, TimeAsText bool
}

// Texts are the server's words. In them {storage} and {directory} stand for the storage's name and
// path, {name}, {volid} and {path} for those of the volume, and {now} for the time.
type Texts struct {
	// Kind is what the error for a malformed volume name calls the storage.
	Kind string
	// Device is the path of a block device.
	Device string
	// Inactive is the error for any use of a storage that is not active.
	Inactive string
	// Exists and Full are the errors of an allocation.
	Exists, Full string
	// SizeOfMissing is the error for asking the size of a volume that does not exist.
	SizeOfMissing string
	// FreeOfMissing is the error for freeing such a volume. If it is empty, that succeeds.
	FreeOfMissing string
	// ListWhileFreeing is the error of a listing that meets a volume as it is being freed.
	ListWhileFreeing string
	// Created and Freed are lines for the task's log, or empty.
	Created, Freed string
}

// NoFormat is the error for asking the size of a file or device that is not there.
const NoFormat = "volume_size_info on '{volid}' failed - no format"

const (
	kib = 1 << 10
	mib = 1 << 20

	notOnline  = "storage '{storage}' is not online"
	notMounted = "unable to activate storage '{storage}' - directory is expected to be a mount point but is not mounted: '{directory}'"
	noSnapshot = "proxmox-backup-client failed: Error: unable to open snapshot directory - No such file or directory (os error 2)"
	noRBDImage = "rbd error: rbd: error opening image {name}: (2) No such file or directory"
)

var (
	onlyRaw     = []string{"raw"}
	fileFormats = []string{"raw", "qcow2", "vmdk"}
	fileReports = Reports{ListsUsed: true, KnowsUsed: true, ListsTime: true}
	lvmReports  = Reports{ListsTime: true, TimeAsText: true}
)

// ByName holds every simulated type. The type drbd is LINSTOR's plugin, which is not part of Proxmox VE.
var ByName = map[string]Traits{
	"dir": {
		Files: true, Formats: []string{"raw", "qcow2", "vmdk", "subvol"}, SizeStep: kib, Thin: true, TakesVolumeChains: true,
		Streams: FileStreams, Reports: fileReports, Texts: fileTexts(notMounted),
	},
	"nfs": {
		Files: true, AlwaysShared: true, Formats: fileFormats, SizeStep: kib, Thin: true, TakesVolumeChains: true,
		Streams: FileStreams, Reports: fileReports, Texts: fileTexts(notOnline),
	},
	"cifs": {
		Files: true, AlwaysShared: true, Formats: fileFormats, SizeStep: kib, Thin: true, TakesVolumeChains: true, UnsafeWithIOURing: true,
		Streams: FileStreams, Reports: fileReports, Texts: fileTexts(notOnline),
	},
	"cephfs": {
		Files: true, NoDisks: true, AlwaysShared: true, Formats: onlyRaw, SizeStep: kib, Reports: fileReports, Texts: fileTexts(notOnline),
	},
	"btrfs": {
		Files: true, Formats: []string{"raw", "subvol"}, SizeStep: kib, Thin: true,
		Snapshots: true, MigratesSnapshots: true, CopiesSnapshots: true, ClonesSnapshots: true,
		IndependentClones: true, ClonesAnyVolume: true,
		Streams: BtrfsStreams, Reports: fileReports, Texts: fileTexts(notMounted),
	},
	"lvm": {
		Formats: onlyRaw, SizeStep: 4 * mib, NoBaseImages: true, UnsafeWithIOURing: true, TakesVolumeChains: true,
		Streams: RawStreams, Reports: lvmReports,
		Texts: lvmTexts(notOnline, `lvremove 'pve/{name}' error:   Failed to find logical volume "pve/{name}"`),
	},
	"lvmthin": {
		Formats: onlyRaw, SizeStep: 4 * mib, Thin: true,
		Snapshots: true, CopiesSnapshots: true, ClonesSnapshots: true, IndependentClones: true,
		Streams: RawStreams, Reports: lvmReports, Texts: lvmTexts("no such logical volume pve/data", ""),
	},
	"zfspool": {
		Formats: []string{"raw", "subvol"}, SizeStep: mib, TakesSparse: true,
		Snapshots: true, MigratesSnapshots: true, LinearSnapshots: true, Replicates: true,
		Streams: ZFSStreams, Reports: Reports{KnowsUsed: true, ListsName: true},
		Texts: Texts{
			Kind:          "zfs",
			Device:        "/dev/zvol/rpool/data/{name}",
			Inactive:      notOnline,
			Exists:        "zfs error: cannot create 'rpool/data/{name}': dataset already exists",
			Full:          "zfs error: cannot create 'rpool/data/{name}': out of space",
			SizeOfMissing: "zfs error: cannot open 'rpool/data/{name}': dataset does not exist",
		},
	},
	"rbd": {
		AlwaysShared: true, Formats: onlyRaw, SizeStep: mib, Thin: true,
		Snapshots: true, CopiesSnapshots: true, ClonesSnapshots: true, Watched: true,
		Streams: RawStreams, Reports: Reports{KnowsUsed: true, ListsName: true},
		Texts: Texts{
			Kind:             "rbd",
			Device:           "rbd:{storage}/{name}",
			Inactive:         notOnline,
			Exists:           "rbd create '{name}' error: {now} 7f3922646640 -1 librbd: rbd image {name} already exists",
			Full:             "rbd create '{name}' error: rbd: create error: (28) No space left on device",
			SizeOfMissing:    noRBDImage,
			FreeOfMissing:    noRBDImage,
			ListWhileFreeing: "rbd error: rbd: listing images failed: (2) No such file or directory",
			Freed:            "Removing image: 100% complete...done.",
		},
	},
	"iscsi": {
		AlwaysShared: true, Formats: onlyRaw, Naming: LUNs, SizeStep: 512, NoBaseImages: true,
		Texts: Texts{Kind: "iscsi", Device: "/dev/disk/by-id/{name}", Inactive: notOnline, SizeOfMissing: NoFormat},
	},
	"pbs": {
		BackupServer: true, AlwaysShared: true, Formats: onlyRaw, SizeStep: 1,
		Texts: Texts{
			Inactive:      "{storage}: error fetching datastores - 500 Can't connect to backup.example.com:8007 (Connection refused)",
			SizeOfMissing: noSnapshot, FreeOfMissing: noSnapshot,
		},
	},
	"drbd": {
		AlwaysShared: true, Formats: onlyRaw, Naming: Random, SizeStep: 4 * mib, Thin: true, Snapshots: true, NoBaseImages: true,
		Texts: Texts{
			Kind:          "PVE",
			Device:        "/dev/drbd/by-res/{name}/0",
			Inactive:      "could not connect to any LINSTOR controller",
			Exists:        "volume '{name}' already exists",
			Full:          "API Return-Code: 500. Message: Could not autoplace resource {name}, because: Not enough available nodes",
			SizeOfMissing: NoFormat,
		},
	},
}

// Content lists the types of content that the storage can hold, the default first.
func (t Traits) Content() []string {
	switch {
	case t.BackupServer:
		return []string{"backup"}
	case t.NoDisks:
		return []string{"backup", "iso", "import", "vztmpl", "snippets"}
	case t.Files:
		return []string{"images", "rootdir", "iso", "import", "vztmpl", "snippets", "backup"}
	}
	return []string{"images", "rootdir"}
}

// WithVolumeChains returns the traits under snapshot-as-volume-chain, which brings qcow2 to LVM.
func (t Traits) WithVolumeChains() Traits {
	t.LinearSnapshots = true
	if !t.Files {
		t.Formats = []string{"qcow2", "raw"}
	}
	return t
}

func fileTexts(inactive string) Texts {
	return Texts{
		Kind:          "directory",
		Inactive:      inactive,
		Exists:        "disk image '{path}' already exists",
		Full:          "unable to create image: qemu-img: {name}: No space left on device",
		SizeOfMissing: NoFormat,
	}
}

func lvmTexts(inactive, freeOfMissing string) Texts {
	return Texts{
		Kind:          "lvm",
		Device:        "/dev/{storage}/{name}",
		Inactive:      inactive,
		Exists:        `lvcreate 'pve/{name}' error:   Logical Volume "{name}" already exists in volume group "pve"`,
		Full:          `lvcreate 'pve/{name}' error:   Volume group "pve" has insufficient free space`,
		SizeOfMissing: `can't get size of '{path}':   Failed to find logical volume "pve/{name}"`,
		FreeOfMissing: freeOfMissing,
		Created:       `  Logical volume "{name}" created.`,
		Freed:         `  Logical volume "{name}" successfully removed.`,
	}
}
