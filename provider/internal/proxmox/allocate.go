package proxmox

import (
	"github.com/google/uuid"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// identifiable adds the UUID by which we know the VM. The server makes one only for a create that has no smbios1 at all.
func (s createBlank) identifiable() createBlank {
	if id := (cluster.Location{Key: "smbios1", Option: "uuid"}); s.values.Has(id.Key) && s.values.Options(id.Key)[id.Option] == "" {
		s.values.Set(id, uuid.NewString())
	}
	return s
}

// volumePlaces lists, as node/storage, where the new VM will have volumes.
func (j *job) volumePlaces() (places []string) {
	add := func(node, storage string) {
		s, exists := j.Inventory.Storages[node][storage]
		if s.Shared {
			node = j.Target
		}
		if exists {
			places = collections.With(places, node+"/"+storage)
		}
	}
	for _, volume := range j.Guest.Volumes() {
		add(j.Guest.Node, cluster.StorageOf(volume))
		add(j.Target, cluster.StorageOf(volume))
	}
	for _, step := range j.plan().Steps {
		switch s := step.(type) {
		case addDisk:
			add(j.Target, s.storage)
		case moveDisk:
			add(j.Target, s.to)
		case addCloudInitDrive:
			add(j.Target, s.storage)
		}
	}
	return places
}
