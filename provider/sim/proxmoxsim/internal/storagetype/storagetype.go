// Package storagetype says how the types of Proxmox VE storage differ. The simulator asks this
// table and never compares type names, so a new type starts as a new entry in [ByName].
package storagetype

// Traits are what one type of storage can do, and how it words things.
type Traits struct {
	// Files is set if volumes are files in a directory. Otherwise they are block devices.
	Files bool
	// AlwaysShared is set if every node sees the same content, whatever the configuration says.
	AlwaysShared bool
	// SizeStep is the number of bytes to a multiple of which sizes are rounded up.
	SizeStep int64
	// Snapshots is set if the storage takes snapshots itself. Otherwise only qcow2 files have them.
	Snapshots bool
	// MigratesSnapshots is set if those snapshots go along in an offline migration.
	MigratesSnapshots bool
	// NoBaseImages is set if the disks of a template stay ordinary volumes.
	NoBaseImages bool
	// IndependentClones is set if a linked clone does not refer to its base image.
	IndependentClones bool
	// UnsafeWithIOURing is set if the server avoids aio=io_uring on it.
	UnsafeWithIOURing bool
	Texts             Texts
}

// Texts are the server's words. In them {storage} and {directory} stand for the storage's name and
// path, and {name}, {volid} and {path} for those of the volume.
type Texts struct {
	// Inactive is the error for any use of a storage that is not active.
	Inactive string
	// Exists and Full are the errors of an allocation.
	Exists, Full string
	// SizeOfMissing is the error for asking the size of a volume that does not exist.
	SizeOfMissing string
	// FreeOfMissing is the error for freeing such a volume. If it is empty, that succeeds.
	FreeOfMissing string
	// Created and Freed are lines for the task's log, or empty.
	Created, Freed string
}

const (
	kib = 1 << 10
	mib = 1 << 20

	notOnline  = "storage '{storage}' is not online"
	noRBDImage = "rbd error: rbd: error opening image {name}: (2) No such file or directory"
)

// ByName holds every simulated type.
var ByName = map[string]Traits{
	"dir": {
		Files: true, SizeStep: kib,
		Texts: fileTexts("unable to activate storage '{storage}' - directory is expected to be a mount point but is not mounted: '{directory}'"),
	},
	"nfs":  {Files: true, AlwaysShared: true, SizeStep: kib, Texts: fileTexts(notOnline)},
	"cifs": {Files: true, AlwaysShared: true, SizeStep: kib, UnsafeWithIOURing: true, Texts: fileTexts(notOnline)},
	"lvm": {
		SizeStep: 4 * mib, NoBaseImages: true, UnsafeWithIOURing: true,
		Texts: lvmTexts(notOnline, `lvremove 'pve/{name}' error:   Failed to find logical volume "pve/{name}"`),
	},
	"lvmthin": {
		SizeStep: 4 * mib, Snapshots: true, IndependentClones: true,
		Texts: lvmTexts("no such logical volume pve/data", ""),
	},
	"zfspool": {
		SizeStep: mib, Snapshots: true, MigratesSnapshots: true,
		Texts: Texts{
			Inactive:      notOnline,
			Exists:        "zfs error: cannot create 'rpool/data/{name}': dataset already exists",
			Full:          "zfs error: cannot create 'rpool/data/{name}': out of space",
			SizeOfMissing: "zfs error: cannot open 'rpool/data/{name}': dataset does not exist",
		},
	},
	"rbd": {
		AlwaysShared: true, SizeStep: mib, Snapshots: true,
		Texts: Texts{
			Inactive:      notOnline,
			Exists:        "rbd create '{name}' error: rbd: create error: (17) File exists: rbd image {name} already exists",
			Full:          "rbd create '{name}' error: rbd: create error: (28) No space left on device",
			SizeOfMissing: noRBDImage,
			FreeOfMissing: noRBDImage,
			Freed:         "Removing image: 100% complete...done.",
		},
	},
}

func fileTexts(inactive string) Texts {
	return Texts{
		Inactive:      inactive,
		Exists:        "disk image '{path}' already exists",
		Full:          "unable to create image: qemu-img: {name}: No space left on device",
		SizeOfMissing: "volume_size_info on '{volid}' failed - no format",
	}
}

func lvmTexts(inactive, freeOfMissing string) Texts {
	return Texts{
		Inactive:      inactive,
		Exists:        `lvcreate 'pve/{name}' error:   Logical Volume "{name}" already exists in volume group "pve"`,
		Full:          `lvcreate 'pve/{name}' error:   Volume group "pve" has insufficient free space`,
		SizeOfMissing: `can't get size of '{path}':   Failed to find logical volume "pve/{name}"`,
		FreeOfMissing: freeOfMissing,
		Created:       `  Logical volume "{name}" created.`,
		Freed:         `  Logical volume "{name}" successfully removed.`,
	}
}
