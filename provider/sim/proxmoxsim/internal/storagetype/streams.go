package storagetype

import "slices"

// Streams is the family of formats in which a storage exports and imports volumes.
type Streams int

// The families. A storage with none takes no part in an offline copy to another node.
const (
	NoStreams Streams = iota
	FileStreams
	BtrfsStreams
	RawStreams
	ZFSStreams
)

// CanStream reports whether two storages have a stream format in common for a volume, as
// volume_transfer_formats in Storage.pm does. A qcow2 or vmdk volume always counts as having snapshots.
func CanStream(from, to Streams, format string, withSnapshots bool) bool {
	// The sender takes a snapshot of its own for these, and then offers nothing but its native stream.
	native := from == ZFSStreams || (from == BtrfsStreams && withSnapshots)
	exports := from.formats(format, withSnapshots)
	if native {
		exports = from.nativeFormats(format)
	}
	imports := append(to.formats(format, withSnapshots), to.nativeFormats(format)...)
	return slices.ContainsFunc(exports, func(stream string) bool { return slices.Contains(imports, stream) })
}

func (s Streams) formats(format string, withSnapshots bool) []string {
	switch {
	case s == NoStreams || s == ZFSStreams:
		return nil
	case !withSnapshots:
		return []string{"raw+size"}
	case s != RawStreams && format != "raw":
		return []string{format + "+size"}
	}
	return nil
}

func (s Streams) nativeFormats(format string) []string {
	switch {
	case s == ZFSStreams:
		return []string{"zfs"}
	case s == BtrfsStreams && format == "raw":
		return []string{"btrfs"}
	}
	return nil
}
