package cluster

import (
	"cmp"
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
	Parent string
	VMID   int
	// Size and Used are zero if the listing lacks them. [Cluster.SizeOf] then asks for the size.
	Size, Used input.Size
	// allocated is the space that a volume takes, if that is all the listing has.
	allocated input.Size
	// ChangedAt is when the volume was made or, for a file, last written, in seconds since 1970. Zero is unknown.
	ChangedAt int64
}

func (v Volume) isDisk() bool {
	return !isFile(v.ID) && slices.Contains([]string{contentImages, "rootdir", ""}, v.Content)
}

func (v Volume) owner() int { return cmp.Or(v.VMID, OwnerOf(v.ID)) }

var (
	// On a file storage the directory names the owner; elsewhere the volume's own name does.
	ownerOnFiles  = regexp.MustCompile(`[:/](\d+)/[^/]+\.(?:raw|qcow2|vmdk|subvol)$`)
	ownerOnBlocks = regexp.MustCompile(`[:/](?:vm|base|subvol|basevol)-(\d+)-[^/]+$`)
	// ownerOnLINSTOR is parse_volname of LINBIT's plugin, from its release 8.
	ownerOnLINSTOR = regexp.MustCompile(`^[^:]+:pm-[0-9a-f]{8}_(\d+)$`)
	fileDirectory  = regexp.MustCompile(`^[^:]+:(?:iso|import|snippets|vztmpl|backup)/`)
	baseName       = regexp.MustCompile(`[:/]base(?:vol)?-\d+-`)
	subvolumeName  = regexp.MustCompile(`[:/](?:sub|base)vol-\d+-[^/]+$|\.subvol$`)
	cloudInitName  = regexp.MustCompile(`[:/](?:vm-\d+-)?cloudinit(?:\.\w+)?$`)
)

// StorageOf returns the storage of a volume id, or "" for a path, "none" and the like.
func StorageOf(volid string) string {
	if storage, _, ok := strings.Cut(volid, ":"); ok && !strings.HasPrefix(volid, "/") {
		return storage
	}
	return ""
}

// OwnerOf returns the VMID that a volume is named for, or zero. It serves where no storage
// can be asked, as for a volume that is gone. Otherwise use [Guest.OwnerOf].
func OwnerOf(volid string) int {
	return cmp.Or(ownerByConvention(volid), vmidIn(volid, ownerOnLINSTOR))
}

// ownerByConvention reads a name as Proxmox's own plugins do.
func ownerByConvention(volid string) int {
	if StorageOf(volid) == "" || isFile(volid) {
		return 0
	}
	return cmp.Or(vmidIn(volid, ownerOnFiles), vmidIn(volid, ownerOnBlocks))
}

func vmidIn(volid string, pattern *regexp.Regexp) int {
	m := pattern.FindStringSubmatch(volid)
	if m == nil || StorageOf(volid) == "" {
		return 0
	}
	vmid, _ := strconv.Atoi(m[1])
	return vmid
}

// isFile reports an ISO, a snippet or the like, which is no guest's disk whatever it is called.
func isFile(volid string) bool { return fileDirectory.MatchString(volid) }

// IsCloudInitVolume reports whether a volume is a cloud-init drive that Proxmox generates.
func IsCloudInitVolume(volid string) bool {
	return StorageOf(volid) != "" && !isFile(volid) && cloudInitName.MatchString(volid)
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

// IsSubvolume reports whether a volume is a container's dataset or directory, which has files and no image.
func IsSubvolume(volid string) bool { return subvolumeName.MatchString(volid) }

// SameSize reports whether a disk has its declared size, as far as a storage can give it.
func SameSize(declared, actual input.Size) bool {
	return actual >= declared && actual < declared+CoarsestSizeStep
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

// contentImages is the content type of a VM's disks.
const contentImages = "images"

// The content types of files.
const (
	ContentISO    = "iso"
	ContentImport = "import"
	// ContentTemplate is that of the archives that containers are made from.
	ContentTemplate = "vztmpl"
)

// FileVolume returns the id of a file of the content type "iso", "import" or "vztmpl".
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
