// Package imagefile knows disk images and ISOs as files: what their names and
// first bytes say, their checksums, and how to fetch and unpack them in constant memory.
package imagefile

import (
	"errors"
	"net/url"
	"path"
	"regexp"
	"strings"
)

// Format is what an image holds. Its value is the usual file extension.
type Format string

// The formats.
const (
	ISO   Format = "iso"
	QCOW2 Format = "qcow2"
	Raw   Format = "raw"
	VMDK  Format = "vmdk"
	// Tar is a container's template that is not packed. A packed one stays so, and its format is such as "tar.zst".
	Tar Format = "tar"
)

// IsTemplate reports whether the format is that of a container's template.
func (f Format) IsTemplate() bool { return strings.HasPrefix(string(f), string(Tar)) }

func packedTar(c Compression) Format {
	return Format(strings.TrimSuffix(string(Tar)+"."+string(c), "."))
}

// Compression is how a file is packed. Its value is the usual file extension.
type Compression string

// The compressions.
const (
	Gzip  Compression = "gz"
	XZ    Compression = "xz"
	Zstd  Compression = "zst"
	Bzip2 Compression = "bz2"
)

var (
	formatByExtension      = map[string]Format{".iso": ISO, ".qcow2": QCOW2, ".qcow": QCOW2, ".raw": Raw, ".vmdk": VMDK, ".tar": Tar, ".tgz": packedTar(Gzip)}
	compressionByExtension = map[string]Compression{".gz": Gzip, ".xz": XZ, ".zst": Zstd, ".zstd": Zstd, ".bz2": Bzip2}
	archiveExtension       = regexp.MustCompile(`(?i)\.(zip|7z|ova|box|vhdx?|vdi|lzo|lz4)$`)
	unsafeCharacters       = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)
)

// maxStem leaves room for a suffix within the 255 bytes of a file name.
const maxStem = 160

// Name is what a file's name says about it.
type Name struct {
	// Stem is the name without its extensions, in characters that are safe anywhere.
	Stem string
	// Format is empty if the name does not tell.
	Format      Format
	Compression Compression
	// Img marks the extension .img, which Ubuntu uses for qcow2 and others for raw.
	Img bool
}

// ParseName reads the last element of a path. It fails for the kinds of file that are no image.
func ParseName(file string) (Name, error) {
	file = file[strings.LastIndexAny(file, `/\`)+1:]
	extension := func() string { return strings.ToLower(path.Ext(file)) }
	var name Name
	name.Compression = compressionByExtension[extension()]
	if name.Compression != "" {
		file = strings.TrimSuffix(file, path.Ext(file))
	}
	if archiveExtension.MatchString(file) {
		return name, errors.New("a " + extension() + " file cannot be used as an image. " + formatRemedy)
	}
	name.Format = formatByExtension[extension()]
	if name.Format == Tar {
		name.Format, name.Compression = packedTar(name.Compression), ""
	}
	name.Img = extension() == ".img"
	if name.Format != "" || name.Img {
		file = strings.TrimSuffix(file, path.Ext(file))
	}
	name.Stem = strings.Trim(unsafeCharacters.ReplaceAllString(file, "_"), "._-")
	name.Stem = name.Stem[:min(len(name.Stem), maxStem)]
	if name.Stem == "" {
		name.Stem = "image"
	}
	return name, nil
}

const formatRemedy = "Use a qcow2, raw, vmdk or ISO image, plain or packed with gz, xz, zst or bz2; or a container's template, whose name ends in .tar.gz, .tar.xz, .tar.zst or .tar.bz2"

// ParseURL reads the address of an image. Its error never quotes the text, which may hold a password.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, errors.New("must be a URL that starts with https:// or http://. For a local file, set file instead")
	}
	u.Host = strings.ToLower(u.Host)
	u.Fragment = ""
	return u, nil
}

// Public returns u without the parts that tend to hold credentials.
func Public(u *url.URL) string { return u.Scheme + "://" + u.Host + u.EscapedPath() }
