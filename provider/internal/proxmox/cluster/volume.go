package cluster

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

// Volume is a disk image or a file on a storage.
type Volume struct {
	// ID is storage:name.
	ID, Format, Content string
	// Parent is the base of a linked clone.
	Parent     string
	VMID       int
	Size, Used input.Size
	// ChangedAt is when the volume was made or, for a file, last written, in seconds since 1970. Zero is unknown.
	ChangedAt int64
}

var (
	// On a file storage the directory names the owner; elsewhere the volume's own name does.
	ownerOnFiles  = regexp.MustCompile(`[:/](\d+)/[^/]+\.(?:raw|qcow2|vmdk)$`)
	ownerOnBlocks = regexp.MustCompile(`[:/](?:vm|base)-(\d+)-[^/]+$`)
	baseName      = regexp.MustCompile(`[:/]base-\d+-`)
	cloudInitName = regexp.MustCompile(`[:/](?:vm-\d+-)?cloudinit(?:\.\w+)?$`)
)

// StorageOf returns the storage of a volume id, or "" for a path, "none" and the like.
func StorageOf(volid string) string {
	if storage, _, ok := strings.Cut(volid, ":"); ok && !strings.HasPrefix(volid, "/") {
		return storage
	}
	return ""
}

// OwnerOf returns the VMID that a volume is named for, or zero. That is all the ownership there is.
func OwnerOf(volid string) int {
	if StorageOf(volid) == "" || strings.Contains(volid, ":iso/") || strings.Contains(volid, ":import/") {
		return 0
	}
	for _, pattern := range []*regexp.Regexp{ownerOnFiles, ownerOnBlocks} {
		if m := pattern.FindStringSubmatch(volid); m != nil {
			vmid, _ := strconv.Atoi(m[1])
			return vmid
		}
	}
	return 0
}

// IsCloudInitVolume reports whether a volume is a cloud-init drive that Proxmox generates.
func IsCloudInitVolume(volid string) bool {
	return StorageOf(volid) != "" && cloudInitName.MatchString(volid)
}

// NamesBase reports whether a volume is a template's, or a linked clone's that names its template's.
func NamesBase(volid string) bool { return baseName.MatchString(volid) }

// FormatOf reads a volume's format from its name.
func FormatOf(volid string) string {
	if extension := path.Ext(volid); extension == ".qcow2" || extension == ".vmdk" {
		return extension[1:]
	}
	return "raw"
}

// SameVolume compares volume ids. A linked clone may be named with its base or without.
func SameVolume(a, b string) bool {
	leaf := func(volid string) string { return volid[strings.LastIndexAny(volid, ":/")+1:] }
	sameOwner := OwnerOf(a) != 0 && OwnerOf(a) == OwnerOf(b)
	return a == b || (sameOwner && StorageOf(a) == StorageOf(b) && leaf(a) == leaf(b))
}

// HasVolume reports whether a list has a volume, in any spelling.
func HasVolume(volids []string, volid string) bool {
	return slices.ContainsFunc(volids, func(other string) bool { return SameVolume(other, volid) })
}

// The content types of files.
const (
	ContentISO    = "iso"
	ContentImport = "import"
)

// FileVolume returns the id of a file of the content type "iso" or "import".
func FileVolume(storage, content, fileName string) string {
	return storage + ":" + content + "/" + fileName
}

// SplitFileVolume is the reverse of FileVolume.
func SplitFileVolume(volid string) (storage, content, fileName string) {
	storage, rest, _ := strings.Cut(volid, ":")
	content, fileName, _ = strings.Cut(rest, "/")
	return storage, content, fileName
}

// SeedPrefix begins the file name of every seed that belongs to one guest.
const SeedPrefix = "virt-seed-"
