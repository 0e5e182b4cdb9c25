package cluster

import (
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// Program is what the earlier calls of a run have shown of the user's program. Pulumi tells a
// provider about one resource at a time, so this is the one place where Check, Diff, a preview
// or a create leaves something for a later call. It lasts for the run, and none of it is stored.
type Program struct {
	// NamedVMIDs holds the VMIDs that the program declares, so that we choose none of them. Check adds them.
	NamedVMIDs collections.Set[int]
	// InState holds the guests that Pulumi knows, so that no create takes one for the work of a killed run. Diff adds them.
	InState collections.Set[int]
	// UUIDs has, by VMID, the UUID of the program's guest. It is empty for one that this run makes. Diff adds them.
	UUIDs collections.Table[int, string]
	// FileClaims has, by volume, the resource that the program still declares with that file. Diff and Create add them.
	FileClaims collections.Table[string, FileClaim]
	// VolumeClaims has, by existing volume, the URN of the Vm that is to attach it. A preview, a create or an update adds them.
	VolumeClaims collections.Table[string, string]
	// SafetyStorages has, by a Vm's URN, the storage that the program names for its safety backups. Check adds them.
	SafetyStorages collections.Table[string, string]
	// MemberNodes has, by VmGroup, the node of each member as it was before the run placed any. The first that needs a node adds them.
	MemberNodes collections.Table[string, map[int]string]
	// OutdatedSeeds has, by volume, the CloudInit that lists it as an earlier version.
	OutdatedSeeds collections.Table[string, string]
	// BackupJobs holds the jobs whose guests the program declares, so that no destroy edits them. Diff and Create add them.
	BackupJobs collections.Set[string]
	// Owners has, by URN, the VMID of the resource's newest guest. Diff and Create add them.
	Owners collections.Table[string, int]
	// Restored has, by VMID, the guests that were made from a backup. Diff and Create add them.
	Restored collections.Table[int, RestoredGuest]
	// IdentityClaims has, by the VM in a backup, the URN of the Vm that is to keep its identity.
	IdentityClaims collections.Table[string, string]

	// Singletons has, for an object that is always there, such as a node's firewall, the URN that declares it. Check adds them.
	Singletons collections.Table[string, string]
	// StagedSDN has, for each zone and VNet, whether its staged changes are this run's to apply.
	StagedSDN collections.Table[string, bool]

	// Previewed is what the earlier previews would do. A later preview counts that as done.
	Previewed Previewed

	// MadeGuests has the UUID of each guest that a create has returned, and MadeObjects whether the create of a pool
	// or a snapshot has left one. A replacement can finish what the resource before it left unfinished, whose delete must then spare it.
	MadeGuests  collections.Table[int, string]
	MadeObjects collections.Table[string, bool]
}

// A RestoredGuest is known by the run that restored it, since its UUID may be the original's.
type RestoredGuest struct{ Run, UUID string }

// A FileClaim says which resource has a file, and in which places.
type FileClaim struct {
	Claimant string
	Places   []string
}

// Previewed is what the previews of a run would do.
type Previewed struct {
	// Files, Pools, VMIDs and Names hold what would be made: volumes, pools, and guests by VMID and by name in lower case.
	Files, Pools, Names collections.Set[string]
	VMIDs               collections.Set[int]
	// Objects has the settings of the configuration objects that would be made or changed, by a description such as "role Deploy".
	Objects collections.Table[string, Config]
	// Storages has those that would be made or changed. Bridges and Mappings have the nodes of each VNet, and of each kind/name.
	Storages          collections.Table[string, PreviewedStorage]
	Bridges, Mappings collections.Table[string, []string]
	// ChosenVMIDs has the name of the guest that would get each VMID, and DeclaredVMIDs the URN of the new guest that declares it.
	ChosenVMIDs, DeclaredVMIDs collections.Table[int, string]
	// DiskChanges holds the guests whose disks would change, and Starts those that would be started to finish the move of a Disk.
	DiskChanges, Starts collections.Set[int]
	// Replaced has, by restart group, the URN of the first running member that would be replaced.
	Replaced collections.Table[string, string]
	// DiskStorages has, by a Disk's id, the storage that it would move to. FinishedDisks holds those whose create would be finished.
	DiskStorages  collections.Table[string, string]
	FinishedDisks collections.Set[string]
}

// A PreviewedStorage is a storage as it would be. With no nodes it is on all.
type PreviewedStorage struct {
	Storage
	Nodes []string
}

// withStorages adds the previewed storages to a new inventory.
func (p *Previewed) withStorages(inv *Inventory) *Inventory {
	for name, previewed := range p.Storages.All() {
		for node := range inv.Nodes {
			if len(previewed.Nodes) > 0 && !slices.Contains(previewed.Nodes, node) {
				continue
			}
			storage, exists := inv.Storages[node][name]
			if !exists {
				storage = previewed.Storage
			}
			storage.Node = node
			storage.Content = previewed.Content
			inv.Storages[node] = collections.CopyMap(inv.Storages[node])
			inv.Storages[node][name] = storage
		}
	}
	return inv
}

// isYetToCome reports whether a request has failed on a storage that the previewed run would make, or put on the node.
func (p *Previewed) isYetToCome(storage string, err error) bool {
	_, previewed := p.Storages.Lookup(storage)
	return previewed && api.Is(err, api.StorageMissing, api.StorageNotOnNode, api.StorageDisabled)
}

// NoteGuest says which guest the program has under a VMID.
func (p *Program) NoteGuest(vmid int, uuid string) {
	p.InState.Add(vmid)
	p.UUIDs.Set(vmid, uuid)
}

// IsRebuilt reports whether the program's guest with a VMID is, or will be, another than the one with the UUID.
func (p *Program) IsRebuilt(vmid int, uuid string) bool {
	current, known := p.UUIDs.Lookup(vmid)
	return known && current != uuid
}
