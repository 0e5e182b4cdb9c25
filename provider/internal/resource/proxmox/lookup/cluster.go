package lookup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// NoArgs are the arguments of a look-up that has none.
type NoArgs struct{}

// wholeMiB writes a figure as a size that an input would take.
func wholeMiB(size input.Size) string { return cmp.Or(attribute.SizeInput(size), "0M") }

// GetNodes is the function virt:proxmox:getNodes.
type GetNodes struct{}

// Annotate names the function.
func (g *GetNodes) Annotate(a infer.Annotator) {
	kit.Name(a, g, platform.Module, "getNodes", "Lists the cluster's nodes.")
}

// NodeSummary describes a node.
type NodeSummary struct {
	Name       string `pulumi:"name" doc:"The node's name."`
	Online     bool   `pulumi:"online" doc:"Whether it is up and in the cluster."`
	CPUs       int    `pulumi:"cpus" doc:"Its logical CPUs. Zero without Sys.Audit, or while it is offline."`
	Memory     string `pulumi:"memory" doc:"Its memory, as a size. 0M without Sys.Audit, or while it is offline."`
	FreeMemory string `pulumi:"freeMemory" doc:"The memory that was free up to 10 s ago, as a size."`
}

// Annotate names the type.
func (n *NodeSummary) Annotate(a infer.Annotator) {
	kit.Name(a, n, platform.Module, "NodeSummary", "A node of the cluster.")
}

// GetNodesResult is what getNodes returns.
type GetNodesResult struct {
	Nodes []NodeSummary `pulumi:"nodes" doc:"Every node, by name."`
	Names []string      `pulumi:"names" doc:"The names of all nodes, online or not, so that the list is the same during an outage."`
}

// Annotate documents the result.
func (r *GetNodesResult) Annotate(a infer.Annotator) { kit.Describe(a, r) }

// Invoke lists them.
func (*GetNodes) Invoke(ctx context.Context, _ infer.FunctionRequest[NoArgs]) (infer.FunctionResponse[GetNodesResult], error) {
	return answer(ctx, func(pve *proxmox.Drivers) (GetNodesResult, error) {
		nodes, err := pve.Cluster.Nodes(ctx)
		return GetNodesResult{
			Nodes: describeAll(nodes, func(n cluster.Node) NodeSummary {
				return NodeSummary{n.Name, n.Online, n.CPUs, wholeMiB(n.Memory), wholeMiB(n.Memory - n.UsedMemory)}
			}),
			Names: describeAll(nodes, func(n cluster.Node) string { return n.Name }),
		}, err
	})
}

// GetStorages is the function virt:proxmox:getStorages.
type GetStorages struct{}

// Annotate names the function.
func (g *GetStorages) Annotate(a infer.Annotator) {
	kit.Name(a, g, platform.Module, "getStorages", "Lists the storages that the provider's user may audit, once for each node that has them.")
}

// GetStoragesArgs are the arguments of getStorages.
type GetStoragesArgs struct {
	Node    *string `pulumi:"node,optional" doc:"Only those of this node."`
	Content *string `pulumi:"content,optional" doc:"Only those that take this type of content: images, rootdir, iso, import, vztmpl, snippets or backup."`
}

// Annotate documents the arguments.
func (args *GetStoragesArgs) Annotate(a infer.Annotator) { kit.Describe(a, args) }

// StorageSummary describes a storage on a node.
type StorageSummary struct {
	Name      string   `pulumi:"name" doc:"The storage's name."`
	Node      string   `pulumi:"node" doc:"The node."`
	Type      string   `pulumi:"type" doc:"Its type, such as dir, lvmthin, zfspool, nfs or rbd."`
	Content   []string `pulumi:"content" doc:"The types of content that it takes."`
	Shared    bool     `pulumi:"shared" doc:"Whether all its nodes see the same volumes."`
	Active    bool     `pulumi:"active" doc:"Whether the node can reach it."`
	Size      string   `pulumi:"size" doc:"Its capacity, as a size."`
	FreeSpace string   `pulumi:"freeSpace" doc:"The space that was free up to 10 s ago, as a size."`
}

// Annotate names the type.
func (s *StorageSummary) Annotate(a infer.Annotator) {
	kit.Name(a, s, platform.Module, "StorageSummary", "A storage, as one node sees it.")
}

// GetStoragesResult is what getStorages returns.
type GetStoragesResult struct {
	Storages []StorageSummary `pulumi:"storages" doc:"The matches, by node and name."`
}

// Annotate documents the result.
func (r *GetStoragesResult) Annotate(a infer.Annotator) { kit.Describe(a, r) }

var contentTypes = []string{"images", "rootdir", "iso", "import", "vztmpl", "snippets", "backup"}

// Invoke lists them.
func (*GetStorages) Invoke(ctx context.Context, req infer.FunctionRequest[GetStoragesArgs]) (infer.FunctionResponse[GetStoragesResult], error) {
	return answer(ctx, func(pve *proxmox.Drivers) (GetStoragesResult, error) {
		content := strings.ToLower(trimmed(req.Input.Content))
		if content != "" && !slices.Contains(contentTypes, content) {
			return GetStoragesResult{}, fmt.Errorf("content: %q is not a type of content. %s", content, input.Choices(content, contentTypes))
		}
		storages, err := pve.Cluster.Storages(ctx, trimmed(req.Input.Node))
		storages = slices.DeleteFunc(storages, func(s cluster.Storage) bool { return content != "" && !slices.Contains(s.Content, content) })
		return GetStoragesResult{describeAll(storages, func(s cluster.Storage) StorageSummary {
			types := append([]string{}, s.Content...)
			slices.Sort(types)
			return StorageSummary{s.Name, s.Node, s.Type, types, s.Shared, s.Active, wholeMiB(s.Total), wholeMiB(s.Free())}
		})}, err
	})
}

// GetVersion is the function virt:proxmox:getVersion.
type GetVersion struct{}

// Annotate names the function.
func (g *GetVersion) Annotate(a infer.Annotator) {
	kit.Name(a, g, platform.Module, "getVersion", "Returns the release of Proxmox VE on the node that the provider talks to.")
}

// GetVersionResult is what getVersion returns.
type GetVersionResult struct {
	Version string `pulumi:"version" doc:"The release, such as 8.4.1."`
	Major   int    `pulumi:"major" doc:"Its first number."`
	Minor   int    `pulumi:"minor" doc:"Its second number."`
}

// Annotate documents the result.
func (r *GetVersionResult) Annotate(a infer.Annotator) { kit.Describe(a, r) }

// Invoke asks for it.
func (*GetVersion) Invoke(ctx context.Context, _ infer.FunctionRequest[NoArgs]) (infer.FunctionResponse[GetVersionResult], error) {
	return answer(ctx, func(pve *proxmox.Drivers) (r GetVersionResult, err error) {
		r.Version, err = pve.Cluster.Version(ctx)
		if err != nil {
			return r, err
		}
		if _, err := fmt.Sscanf(r.Version, "%d.%d", &r.Major, &r.Minor); err != nil {
			return r, fmt.Errorf("cannot read the Proxmox version %q: %w", r.Version, err)
		}
		return r, nil
	})
}

// GetOrphanedVolumes is the function virt:proxmox:getOrphanedVolumes.
type GetOrphanedVolumes struct{}

// Annotate names the function.
func (g *GetOrphanedVolumes) Annotate(a infer.Annotator) {
	kit.Name(a, g, platform.Module, "getOrphanedVolumes", "Lists the disks, and the seed ISOs of Vms, that no VM or container refers to. It deletes nothing.\n\n"+
		"Snapshots, pending changes, unused slots and the bases of linked clones all count as references. It needs VM.Audit on /vms, and fails "+
		"if any guest cannot be read. It knows nothing of other clusters that share a storage, nor of volumes that other software "+
		"keeps without a guest, such as a Kubernetes storage driver's.")
}

// GetOrphanedVolumesArgs are the arguments of getOrphanedVolumes.
type GetOrphanedVolumesArgs struct {
	Node    *string `pulumi:"node,optional" doc:"Search only the storages of this node."`
	Storage *string `pulumi:"storage,optional" doc:"Search only this storage."`
}

// Annotate documents the arguments.
func (args *GetOrphanedVolumesArgs) Annotate(a infer.Annotator) { kit.Describe(a, args) }

// OrphanedVolume describes a volume that no guest refers to.
type OrphanedVolume struct {
	Volume  string `pulumi:"volume" doc:"The volume, such as local-lvm:vm-120-disk-0."`
	Storage string `pulumi:"storage" doc:"Its storage."`
	Node    string `pulumi:"node" doc:"The node that has it; for a shared storage, one of them."`
	Content string `pulumi:"content" doc:"images, rootdir or iso."`
	Size    string `pulumi:"size" doc:"Its size, rounded down to MiB."`
	VMID    int    `pulumi:"vmId" doc:"The VMID in its name, which may be free or another guest's by now."`
}

// Annotate names the type.
func (v *OrphanedVolume) Annotate(a infer.Annotator) {
	kit.Name(a, v, platform.Module, "OrphanedVolume", "A volume that no guest refers to.")
}

// GetOrphanedVolumesResult is what getOrphanedVolumes returns.
type GetOrphanedVolumesResult struct {
	Volumes []OrphanedVolume `pulumi:"volumes" doc:"The orphans, by node and storage."`
}

// Annotate documents the result.
func (r *GetOrphanedVolumesResult) Annotate(a infer.Annotator) { kit.Describe(a, r) }

// Invoke lists them.
func (*GetOrphanedVolumes) Invoke(
	ctx context.Context, req infer.FunctionRequest[GetOrphanedVolumesArgs],
) (infer.FunctionResponse[GetOrphanedVolumesResult], error) {
	return answer(ctx, func(pve *proxmox.Drivers) (GetOrphanedVolumesResult, error) {
		orphans, err := pve.Cluster.FindOrphans(ctx, trimmed(req.Input.Node), trimmed(req.Input.Storage))
		return GetOrphanedVolumesResult{describeAll(orphans, func(o cluster.Orphan) OrphanedVolume {
			return OrphanedVolume{o.ID, o.Storage(), o.Node, o.Content, wholeMiB(o.Size), o.VMID}
		})}, err
	})
}
