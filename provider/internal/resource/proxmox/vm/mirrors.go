package vm

import (
	"sync"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
)

var _ kit.Mirrorer = Resource{}

// Mirrors lists the typed outputs that are read from a key of extraConfig.
func (Resource) Mirrors(path string) input.Paths {
	keys := input.SplitPath(path)
	switch {
	case keys[0] != "extraConfig":
		return nil
	case len(keys) == 1:
		return input.Paths{"pendingChanges"} // The keys of a secret map are secret too.
	}
	return outputsByConfigKey()[keys[1]]
}

// outputsByConfigKey lists the settings that are read from each key of a VM's config.
var outputsByConfigKey = sync.OnceValue(attribute.PathsByKey[Settings])
