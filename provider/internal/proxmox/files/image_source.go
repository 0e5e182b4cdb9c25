package files

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/imagefile"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Image is a cloud image, an ISO or a container's template as a program declares it.
type Image struct {
	Placement
	// Owner is the resource's URN.
	Owner string
	URL   *url.URL
	// File is a local path, and FileHash the SHA-256 of its content.
	File, FileHash string
	// Template is a name in the nodes' catalogue, and OCI the reference of an image in a registry.
	Template, OCI string
	Checksum      imagefile.Checksum
	FileName      string
	// SecretSource keeps the URL or path out of the default name and of messages.
	SecretSource bool
	// DeletedFirst is the volume of the Image that this one replaces. It is set only
	// in the preview that is made before Pulumi deletes that Image.
	DeletedFirst string
}

// Source returns a hash that stands for the image's content, or "" if it has no source. With a checksum, the
// URL does not count, and so may change. The hash goes into file names, so the way it is made must never change.
func (i Image) Source() string {
	switch {
	case i.Template != "":
		return lifecycle.Hash("template", i.Template)
	case i.OCI != "":
		return lifecycle.Hash("oci", i.OCI)
	case i.FileHash != "":
		return lifecycle.Hash("file", i.FileHash, i.Checksum.String())
	case i.URL == nil:
		return ""
	case i.Checksum.Hex != "":
		return lifecycle.Hash("checksum", i.Checksum.String())
	}
	return lifecycle.Hash("url", imagefile.Public(i.URL), i.URL.RawQuery)
}

// hasSource is false for an imported Image, until the program gives it a source.
func (i Image) hasSource() bool { return i.Source() != "" }

// origin names the source for the user.
func (i Image) origin() string {
	switch {
	case i.SecretSource:
		return "the image"
	case i.Template+i.OCI != "":
		return i.Template + i.OCI
	case i.URL != nil:
		return imagefile.Public(i.URL)
	}
	return i.File
}

// names parses the name of the URL or local file, and the declared fileName.
func (i Image) names() (source, chosen imagefile.Name, problems input.Problems) {
	var err error
	switch {
	case i.URL != nil:
		source, err = imagefile.ParseName(i.URL.Path)
		problems.Check("url", err)
	case i.OCI != "":
		source, _ = imagefile.ParseName(i.OCI + ".tar") // Any name with that ending is valid.
	default:
		source, err = imagefile.ParseName(i.File)
		problems.Check("file", err)
	}
	chosen, err = imagefile.ParseName(i.FileName)
	problems.Check("fileName", err)
	return source, chosen, problems
}

// safeImageName matches the names that the server stores as they are.
var safeImageName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9_.-]{0,158}[A-Za-z0-9])?$`)

// Check reports the mistakes that show in the names alone.
func (i Image) Check() input.Problems {
	source, chosen, problems := i.names()
	switch {
	// An imported file has no source, and keeps whatever name it has.
	case i.hasSource() && i.FileName != "" && !safeImageName.MatchString(i.FileName):
		problems.Addf("fileName", "%q is not allowed. Use up to 160 letters, digits, dots, hyphens and underscores, with a letter or digit at each end", i.FileName)
	case (i.URL == nil && i.OCI == "") || len(problems) > 0:
		// The checks below compare a URL's name with fileName, and need both to be valid.
	case source.Format != "" && chosen.Format != "" && source.Format != chosen.Format:
		problems.Addf("fileName", "ends in .%s, but the source is a %s image, and nothing is converted. End it in .%[2]s", chosen.Format, source.Format)
	case cmp.Or(source.Format, chosen.Format) == "" && !source.Img && source.Compression == "":
		problems.Addf("fileName", "is needed, because the URL does not say what it serves. End it in .qcow2, .raw, .vmdk or .iso, or such as .tar.zst for a container")
	}
	return problems
}

// formats returns what the image may turn out to be, the likeliest first.
func (i Image) formats() ([]imagefile.Format, error) {
	if i.File != "" {
		format, err := imagefile.SniffFile(i.File)
		if err != nil {
			return nil, input.Problems{{Path: "file", Reason: err.Error()}}
		}
		return []imagefile.Format{format}, i.checkFormat(format)
	}
	source, chosen, _ := i.names()
	if format := cmp.Or(source.Format, chosen.Format); format != "" {
		return []imagefile.Format{format}, nil
	}
	// qcow2 goes first, because the server refuses a file that is not one, but accepts anything as raw.
	return []imagefile.Format{imagefile.QCOW2, imagefile.Raw}, nil
}

// checkFormat fails if fileName ends in another format than the content has. The server goes by the extension.
func (i Image) checkFormat(found imagefile.Format) error {
	if _, chosen, _ := i.names(); chosen.Format != "" && chosen.Format != found {
		reason := fmt.Sprintf("ends in .%s, but the image is %s, and nothing is converted. End it in .%[2]s", chosen.Format, found)
		return input.Problems{{Path: "fileName", Reason: reason}}
	}
	return nil
}

// suffix ends the default name. Later runs look for it, so the way it is made must never change.
func (i Image) suffix() string { return "-" + lifecycle.Hash(i.Owner, i.Source())[:12] }

// stem returns the name that the image prefers, without its extension.
func (i Image) stem() string {
	source, chosen, _ := i.names()
	switch {
	case i.FileName != "":
		return chosen.Stem
	case i.SecretSource:
		return "image" + i.suffix()
	}
	return source.Stem + i.suffix()
}

// volumeNamed returns the volume id that the image has with a stem and a format.
func (i Image) volumeNamed(stem string, format imagefile.Format) string {
	name := stem + "." + string(format)
	if format == imagefile.ISO {
		return cluster.FileVolume(i.Storage, cluster.ContentISO, name)
	}
	if format.IsTemplate() {
		return cluster.FileVolume(i.Storage, cluster.ContentTemplate, name)
	}
	return cluster.FileVolume(i.Storage, cluster.ContentImport, name)
}

// Names reports whether the image's storage and fileName stand for the volume.
func (i Image) Names(volid string) bool {
	storage, _, fileName := cluster.SplitFileVolume(volid)
	if i.FileName == "" || storage != i.Storage {
		return false
	}
	_, chosen, _ := i.names()
	format := cmp.Or(chosen.Format, formatOfFile(volid))
	return i.FileName == fileName || i.volumeNamed(i.stem(), format) == volid
}

func formatOfFile(volid string) imagefile.Format {
	if _, content, _ := cluster.SplitFileVolume(volid); content == cluster.ContentISO {
		return imagefile.ISO
	}
	return imagefile.Format(strings.TrimPrefix(extensionOf(volid), "."))
}

// extensionOf returns the end of a file's name that tells its format, such as ".iso" or ".tar.zst".
func extensionOf(volid string) string {
	_, content, name := cluster.SplitFileVolume(volid)
	if i := strings.LastIndex(name, ".tar"); content == cluster.ContentTemplate && i >= 0 {
		return name[i:]
	}
	return path.Ext(name)
}

// isFileContent reports whether Images and seeds can have a type of content.
func isFileContent(content string) bool {
	return content == cluster.ContentISO || content == cluster.ContentImport || content == cluster.ContentTemplate
}
