package vm

import (
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/common"
)

var (
	_       kit.Mirrorer = Resource{}
	mirrors              = common.Mirrors[Settings]()
)

// Mirrors lists the typed outputs that are read from a key of extraConfig.
func (Resource) Mirrors(path string) input.Paths { return mirrors(path) }
