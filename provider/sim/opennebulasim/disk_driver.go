package opennebulasim

import (
	"cmp"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
)

// describeDriver follows 5.12, which never looks at a file. A disk has its own DRIVER, else its
// image's (Image::disk_attribute), else its datastore's (Datastore::disk_attribute), else none.
func (img *image) describeDriver(disk tmpl.Vector, given string) {
	delete(disk, "DRIVER")
	delete(disk, "FORMAT")
	disk.Fill(tmpl.Vector{"DRIVER": cmp.Or(given, img.template.Get("DRIVER"), pick(img.kind == "CDROM", "", img.datastore.driver().format))})
}

// misreadAs reports whether a disk with that DRIVER shows the guest something other than its data.
// The default is that of vmm_exec_kvm.conf.
func (img *image) misreadAs(driver string) bool {
	return img.kind != "CDROM" && cmp.Or(driver, "raw") != img.format
}
