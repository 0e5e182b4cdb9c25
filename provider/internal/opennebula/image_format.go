package opennebula

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// Before 6.0 the server never looks at a file. It attaches a disk in the format that its image's DRIVER
// names, else its datastore's, else as raw (Image::disk_attribute, Datastore::disk_attribute).

var formatEnding = regexp.MustCompile(`(?i)\.(qcow2|raw)(\.(gz|bz2|xz))?([?#].*)?$`)

// formatOfURL returns "" for an ending that does not tell, such as .img.
func formatOfURL(url string) string {
	if m := formatEnding.FindStringSubmatch(url); m != nil {
		return strings.ToLower(m[1])
	}
	return ""
}

// needsDriver is false on a datastore that converts each download to its own format.
func (f imageFacts) needsDriver(datastore *element) bool {
	if f.catalog.session.atLeast(6, 0) || datastore == nil || datastore.text("DS_MAD") == "ceph" {
		return false
	}
	return datastore.text("TEMPLATE/DRIVER") == "" || !strings.EqualFold(cmp.Or(datastore.text("TEMPLATE/CONVERT"), "yes"), "yes")
}

// planNewDriver adds the format to the body of a new Image.
func (f imageFacts) planNewDriver(p *imagePlan, body, datastore *element, preview bool) {
	if f.spec.URL == "" || f.spec.Type == "CDROM" || !f.needsDriver(datastore) {
		return
	}
	if format := cmp.Or(f.spec.Format, formatOfURL(f.spec.URL)); format != "" {
		body.set("DRIVER", format)
	} else if preview {
		p.Add(lifecycle.Action[*imageOperation]{
			What:     "this OpenNebula does not detect the image's format, and a VM cannot boot from it if that is wrong. Set format to qcow2 or raw",
			Disrupts: true,
			Do:       func(context.Context, *imageOperation) error { return nil },
		})
	}
}

// planDriver applies the declared format to an image that exists.
func (f imageFacts) planDriver(p *imagePlan) {
	image := f.current
	isCD := nameOf(imageTypeNames, "TYPE", image.number("TYPE")) == "CDROM"
	datastore := f.catalog.byID(datastores, image.number("DATASTORE_ID"))
	if f.spec.Format != "" && !isCD && f.needsDriver(datastore) && image.text("TEMPLATE/DRIVER") != f.spec.Format {
		p.Add(markImage(image, "DRIVER", f.spec.Format))
	}
}

// driverOfCopy returns the DRIVER that the copy of a moving Disk has to be given, or "".
// A copy is not converted, but would be attached in the format of its new datastore.
func (f imageFacts) driverOfCopy(copied *element) string {
	driver := func(image *element) string {
		datastore := f.catalog.byID(datastores, image.number("DATASTORE_ID"))
		return cmp.Or(image.text("TEMPLATE/DRIVER"), datastore.text("TEMPLATE/DRIVER"), "raw")
	}
	if f.catalog.session.atLeast(6, 0) || driver(copied) == driver(f.current) {
		return ""
	}
	return driver(f.current)
}
