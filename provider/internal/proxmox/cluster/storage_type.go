package cluster

import (
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

// StorageType says what a storage plugin can do. The facts are those of pve-storage's plugins and of
// QemuMigrate.pm. No other file knows a type by its name, and docs/storages.md shows this table to users.
type StorageType struct {
	// Known is false for a third party's plugin. We then refuse nothing on its account, and assume nothing of it.
	Known bool
	// Formats lists the image formats, the default first. Nil means that we cannot tell.
	Formats []string
	// ChainFormat is a format that the storage holds only with snapshot-as-volume-chain.
	ChainFormat string
	// SizeStep is what the size of a volume is rounded up to.
	SizeStep input.Size
	// Allocation says when a volume takes its space.
	Allocation Allocation
	// ListsUsed is set if a listing tells how much data a volume holds.
	ListsUsed bool
	// ListsWholePool is set if a listing opens every volume, whatever its filter.
	ListsWholePool bool
	// OnlyLUNs is set if the volumes are made elsewhere. Proxmox cannot make, grow or free one, and none has an owner.
	OnlyLUNs bool
	// Snapshots lists the formats that can have snapshots, and SentSnapshots those that take them along to another node.
	Snapshots, SentSnapshots []string
	// LinkedClones is set if a template's volumes can have them.
	LinkedClones bool
	// Subvolumes is set if a container's volume can be a directory or a dataset, which needs no size.
	Subvolumes bool
	// Stream is how a volume is sent to another node when no running VM mirrors it.
	Stream Stream
	// Migrates is set if a volume can leave its node when the storage is not shared.
	Migrates bool
	// Replicates is set if a replication job copies the volumes.
	Replicates bool
	// LacksIOUring is set if a drive on the storage does not use io_uring by default.
	LacksIOUring bool
}

// Allocation says when a volume takes its space.
type Allocation int

const (
	// AllocationUnknown is that of a third party's plugin.
	AllocationUnknown Allocation = iota
	// Thin takes space as data is written.
	Thin
	// Thick takes the whole size at once.
	Thick
	// ThickUnlessSparse reserves the whole size, unless the storage has the option sparse.
	ThickUnlessSparse
)

// Stream is a family of formats in which storages export and import volumes.
type Stream int

const (
	// NoStream is that of a storage that imports nothing.
	NoStream Stream = iota
	// PlainStream carries the bytes of a volume: raw+size, and between files also qcow2+size and vmdk+size.
	PlainStream
	// ZFSStream is `zfs send`, which is all that ZFS reads and writes.
	ZFSStream
)

// CoarsestSizeStep is the largest SizeStep of any type: an LVM extent, at its default size.
const CoarsestSizeStep = 4 * input.MiB

var (
	onlyRaw     = []string{"raw"}
	onlyQCOW2   = []string{"qcow2"}
	fileFormats = []string{"raw", "qcow2", "vmdk"}

	unknownStorageType = StorageType{SizeStep: CoarsestSizeStep, LinkedClones: true, Subvolumes: true}
)

var storageTypes = map[string]StorageType{
	"dir": {
		Formats: fileFormats, SizeStep: input.KiB, Allocation: Thin, ListsUsed: true, Subvolumes: true,
		Snapshots: onlyQCOW2, SentSnapshots: onlyQCOW2, LinkedClones: true, Stream: PlainStream, Migrates: true,
	},
	"nfs": {
		Formats: fileFormats, SizeStep: input.KiB, Allocation: Thin, ListsUsed: true, Subvolumes: true,
		Snapshots: onlyQCOW2, LinkedClones: true, Stream: PlainStream,
	},
	"cifs": {
		Formats: fileFormats, SizeStep: input.KiB, Allocation: Thin, ListsUsed: true, Subvolumes: true,
		Snapshots: onlyQCOW2, LinkedClones: true, Stream: PlainStream, LacksIOUring: true,
	},
	"glusterfs": {
		Formats: fileFormats, SizeStep: input.KiB, Allocation: Thin, ListsUsed: true, Subvolumes: true,
		Snapshots: onlyQCOW2, LinkedClones: true, Stream: PlainStream,
	},
	"btrfs": {
		Formats: onlyRaw, SizeStep: input.KiB, Allocation: Thin, ListsUsed: true, Subvolumes: true,
		Snapshots: onlyRaw, SentSnapshots: onlyRaw, LinkedClones: true, Stream: PlainStream, Migrates: true,
	},
	"lvm": {
		Formats: onlyRaw, ChainFormat: "qcow2", SizeStep: CoarsestSizeStep, Allocation: Thick,
		Snapshots: onlyQCOW2, Stream: PlainStream, Migrates: true, LacksIOUring: true,
	},
	"lvmthin": {
		Formats: onlyRaw, SizeStep: CoarsestSizeStep, Allocation: Thin,
		Snapshots: onlyRaw, LinkedClones: true, Stream: PlainStream, Migrates: true,
	},
	"zfspool": {
		Formats: onlyRaw, SizeStep: input.MiB, Allocation: ThickUnlessSparse, Subvolumes: true,
		Snapshots: onlyRaw, SentSnapshots: onlyRaw, LinkedClones: true, Stream: ZFSStream, Migrates: true, Replicates: true,
	},
	"zfs": {
		Formats: onlyRaw, SizeStep: input.MiB, Allocation: ThickUnlessSparse,
		Snapshots: onlyRaw, LinkedClones: true, Stream: ZFSStream,
	},
	"rbd": {
		Formats: onlyRaw, SizeStep: input.MiB, Allocation: Thin, ListsWholePool: true,
		Snapshots: onlyRaw, LinkedClones: true, Stream: PlainStream,
	},
	"iscsi":       {Formats: onlyRaw, SizeStep: input.KiB, Allocation: Thick, OnlyLUNs: true},
	"iscsidirect": {Formats: onlyRaw, SizeStep: input.KiB, Allocation: Thick, OnlyLUNs: true},
}

// Traits returns what the storage's type can do. A storage that we may not see is of an unknown type.
func (s Storage) Traits() StorageType {
	t, known := storageTypes[s.Type]
	if !known {
		return unknownStorageType
	}
	t.Known = true
	return t
}

// Formats lists the image formats that the storage holds, its default first. Nil means that we cannot tell.
func (s Storage) Formats() []string { return s.Traits().Formats }

// RoundUp returns the size that a volume gets when so much is asked for.
func (t StorageType) RoundUp(size input.Size) input.Size {
	return (size + t.SizeStep - 1) / t.SizeStep * t.SizeStep
}

// LinksMounts reports whether a container's volumes can have linked clones. That of a file would be a qcow2 image, which no container can mount.
func (t StorageType) LinksMounts() bool {
	return t.LinkedClones && !slices.Contains(t.Formats, "qcow2")
}

// SendsSnapshots reports whether a volume of a format takes its snapshots along to another node.
func (t StorageType) SendsSnapshots(format string) bool {
	return slices.Contains(t.SentSnapshots, format)
}

// SendsSnapshotsTo is SendsSnapshots that also asks whether another storage can receive them.
// Those of a qcow2 image are in its file. Any others need the same type at both ends.
func (t StorageType) SendsSnapshotsTo(to StorageType, format string) bool {
	return t.SendsSnapshots(format) && t.CanStream(to, format) && (format == "qcow2" || to.SendsSnapshots(format))
}

// CanStream reports whether a volume of a format can be sent to a storage on another node when no running VM mirrors it.
// The format stays as it is. Of an unknown plugin, only the server can tell.
func (t StorageType) CanStream(to StorageType, format string) bool {
	if !t.Known || !to.Known {
		return true
	}
	return t.Stream != NoStream && t.Stream == to.Stream && slices.Contains(t.Formats, format) && slices.Contains(to.Formats, format)
}
