package disk

import (
	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

var _ kit.Child = Resource{}

// PathInParent returns the input of a VmGroup, the one component that makes Disks, that an input of its data Disk comes from.
func (Resource) PathInParent(_ string, _ property.Map, path string) string {
	return "dataDisks." + path
}
