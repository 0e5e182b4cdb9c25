package proxmoxsim

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/internal/specfile"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// Spec describes a cluster. Nodes, Storages and Bridges keep their default when nil. The default
// template exists while Nodes, Storages and VMs are all nil.
type Spec struct {
	Name     string        `yaml:"name,omitempty"`
	Nodes    []NodeSpec    `yaml:"nodes,omitempty"`
	Storages []StorageSpec `yaml:"storages,omitempty"`
	// Bridges exist on every node that lists none of its own.
	Bridges   []string            `yaml:"bridges,omitempty"`
	Pools     []string            `yaml:"pools,omitempty"`
	Mappings  []MappingSpec       `yaml:"mappings,omitempty"`
	Volumes   []VolumeSpec        `yaml:"volumes,omitempty"`
	VMs       []VMSpec            `yaml:"vms,omitempty"`
	Users     []User              `yaml:"users,omitempty"`
	Tokens    []Token             `yaml:"tokens,omitempty"`
	Downloads map[string]Download `yaml:"downloads,omitempty"`
	// ClientAddress is where requests seem to come from, for the cluster's firewall. The default is in the nodes' network, 192.0.2.0/24.
	ClientAddress string `yaml:"clientAddress,omitempty"`
	// TagStyle is the datacenter option, such as "case-sensitive=1,ordering=config".
	TagStyle string `yaml:"tagStyle,omitempty"`
	// TagAccess has the datacenter options user-tag-access and registered-tags.
	TagAccess TagAccess `yaml:"tagAccess,omitempty"`
	// Guest is the behaviour of a VM that inherits none from a template or an image.
	Guest   Guest   `yaml:"guest,omitempty"`
	Timings Timings `yaml:"timings,omitempty"`
}

// NodeSpec describes a node, by default with 64 CPUs and 1 TiB of memory.
type NodeSpec struct {
	Name    string   `yaml:"name,omitempty"`
	CPUs    int      `yaml:"cpus,omitempty"`
	Memory  Size     `yaml:"memory,omitempty"`
	Bridges []string `yaml:"bridges,omitempty"`
	// PCI and USB list its devices. By default it has a GPU at 0000:01:00.0, with its sound at .1, and a USB device at port 1-2.
	PCI []DeviceSpec `yaml:"pci,omitempty"`
	USB []DeviceSpec `yaml:"usb,omitempty"`
}

// DeviceSpec describes a device of a node.
type DeviceSpec struct {
	// Path is a PCI address such as "0000:01:00.0" or a USB port such as "1-2", and ID is like "10de:2204".
	Path string `yaml:"path"`
	ID   string `yaml:"id"`
	// SubsystemID, IOMMUGroup and Mediated are for PCI. A device with no IOMMU group has -1.
	SubsystemID string `yaml:"subsystemId"`
	IOMMUGroup  int    `yaml:"iommuGroup"`
	Mediated    bool   `yaml:"mediated"`
}

// StorageSpec describes a storage.
type StorageSpec struct {
	Name string `yaml:"name,omitempty"`
	// Type is dir, nfs, cifs, btrfs, lvm, lvmthin, zfspool, rbd, cephfs, iscsi, drbd or pbs. The LUNs of an iscsi
	// storage are volumes like "san:0.0.1.scsi-36001405f". The type drbd is LINSTOR's plugin.
	Type string `yaml:"type,omitempty"`
	// Content lists the content types, by default only images, or on pbs only backup.
	Content []string `yaml:"content,omitempty"`
	// Shared is implied by nfs, cifs, rbd, iscsi, drbd and pbs.
	Shared bool `yaml:"shared,omitempty"`
	// Nodes restricts the storage to some nodes.
	Nodes []string `yaml:"nodes,omitempty"`
	// Capacity is 64 TiB by default. A disk counts in full on lvm, and on zfspool without Sparse.
	// Elsewhere only what is written counts: see [Cluster.SetUsed].
	Capacity Size `yaml:"capacity,omitempty"`
	// Path is the directory of a file storage.
	Path string `yaml:"path,omitempty"`
	// Sparse makes a zfspool thin.
	Sparse bool `yaml:"sparse,omitempty"`
	// SnapshotAsVolumeChain is the option of lvm, dir, nfs and cifs, from 9.0. It makes qcow2 the default on lvm.
	SnapshotAsVolumeChain bool `yaml:"snapshotAsVolumeChain,omitempty"`
	// PruneBackups is the retention, such as "keep-last=3,keep-weekly=2". By default all backups are kept.
	PruneBackups string `yaml:"pruneBackups,omitempty"`
	// MaxProtectedBackups limits those of one guest, or with -1 does not. By default callers without Datastore.Allocate get 5.
	MaxProtectedBackups *int `yaml:"maxProtectedBackups,omitempty"`
}

// MappingSpec describes a cluster-wide resource mapping.
type MappingSpec struct {
	// Type is pci, usb or dir.
	Type string `yaml:"type,omitempty"`
	Name string `yaml:"name,omitempty"`
	// Nodes are those that have the resource, by default all.
	Nodes []string `yaml:"nodes,omitempty"`
	// LiveMigration marks a pci mapping as capable of live migration.
	LiveMigration bool `yaml:"liveMigration,omitempty"`
}

// VolumeSpec describes a disk that no VM lists, an ISO, an image to import, a snippet or an empty backup.
type VolumeSpec struct {
	// ID is the volume id, such as "cephpool:vm-103-cloudinit" or "local:iso/debian.iso".
	ID string `yaml:"id,omitempty"`
	// Node matters on local storage. It defaults to the first node that has the storage.
	Node string `yaml:"node,omitempty"`
	// Size is that of a disk, or of the disk inside an image. It defaults to 4 MiB.
	Size Size `yaml:"size,omitempty"`
	// Used is how much of a disk has been written.
	Used Size `yaml:"used,omitempty"`
	// Data is the content of a file, and sets its length.
	Data []byte `yaml:"-"`
	// Guest is the behaviour of the guests that are made from the volume.
	Guest *Guest `yaml:"guest,omitempty"`
}

// VMSpec describes a guest that exists without anybody creating it through the API.
type VMSpec struct {
	ID int `yaml:"id,omitempty"`
	// Node defaults to the first.
	Node string `yaml:"node,omitempty"`
	// Config holds parameters of the create call, such as "scsi0": "local-lvm:8".
	Config   map[string]string `yaml:"config,omitempty"`
	Template bool              `yaml:"template,omitempty"`
	// Pool is one of the spec's pools.
	Pool string `yaml:"pool,omitempty"`
	// Running guests have finished booting.
	Running bool `yaml:"running,omitempty"`
	// Container makes it an LXC container. Without an ostemplate, Config is stored as it is, and no volume is made.
	// The key "lxc" holds hand-written lxc.* lines.
	Container bool   `yaml:"container,omitempty"`
	Guest     *Guest `yaml:"guest,omitempty"`
	// ReplicateTo names nodes that get a replication job, and a replica of each disk on ZFS.
	ReplicateTo []string `yaml:"replicateTo,omitempty"`
}

// Timings say how long things take. A zero field keeps its value of [DefaultTimings].
type Timings struct {
	// Request is the time to answer any call.
	Request time.Duration `yaml:"request"`
	// Create, Clone and Destroy come on top of the time spent on volumes.
	Create  time.Duration `yaml:"create"`
	Clone   time.Duration `yaml:"clone"`
	Destroy time.Duration `yaml:"destroy"`
	Config  time.Duration `yaml:"config"`
	Resize  time.Duration `yaml:"resize"`
	Start   time.Duration `yaml:"start"`
	Stop    time.Duration `yaml:"stop"`
	// Allocate and Free are spent holding the storage's lock.
	Allocate time.Duration `yaml:"allocate"`
	Free     time.Duration `yaml:"free"`
	// Mirror is what a live disk move takes beyond its copy; Migrate likewise.
	Mirror   time.Duration `yaml:"mirror"`
	Migrate  time.Duration `yaml:"migrate"`
	Snapshot time.Duration `yaml:"snapshot"`
	// Backup comes on top of the time spent copying a guest's disks.
	Backup time.Duration `yaml:"backup"`
	// RestartGap passes between the end of a reboot task and the start that follows it.
	RestartGap time.Duration `yaml:"restartGap"`
	// Fence passes before HA recovers the VMs of a node that is down.
	Fence time.Duration `yaml:"fence"`
	// CopyRate and DownloadRate are bytes per second.
	CopyRate     Size `yaml:"copyRate"`
	DownloadRate Size `yaml:"downloadRate"`
}

// DefaultTimings are plausible for a small cluster on fast disks.
func DefaultTimings() Timings { return Timings{}.withDefaults() }

func (t Timings) withDefaults() Timings {
	const ms = time.Millisecond
	return Timings{
		Request: cmp.Or(t.Request, 9*ms), Create: cmp.Or(t.Create, 130*ms), Clone: cmp.Or(t.Clone, 270*ms),
		Destroy: cmp.Or(t.Destroy, 190*ms), Config: cmp.Or(t.Config, 23*ms), Resize: cmp.Or(t.Resize, 310*ms),
		Start: cmp.Or(t.Start, 1340*ms), Stop: cmp.Or(t.Stop, 430*ms),
		Allocate: cmp.Or(t.Allocate, 170*ms), Free: cmp.Or(t.Free, 230*ms),
		Mirror: cmp.Or(t.Mirror, 3100*ms), Migrate: cmp.Or(t.Migrate, 2300*ms), Snapshot: cmp.Or(t.Snapshot, 640*ms),
		Backup: cmp.Or(t.Backup, 2100*ms), RestartGap: cmp.Or(t.RestartGap, 170*ms), Fence: cmp.Or(t.Fence, 2*time.Minute),
		CopyRate: cmp.Or(t.CopyRate, 900*MiB), DownloadRate: cmp.Or(t.DownloadRate, 110*MiB),
	}
}

// DefaultSpec returns the default cluster: nodes pve1 to pve3, storages local, local-lvm,
// cephpool and nas1, bridges vmbr0 and V10, the template debian-12 with VMID 9000, and a container template on nas1.
func DefaultSpec() *Spec {
	return &Spec{
		Name:  "sim",
		Nodes: []NodeSpec{{Name: "pve1"}, {Name: "pve2"}, {Name: "pve3"}},
		Storages: []StorageSpec{
			{Name: "local", Type: "dir", Content: []string{"iso", "import", "images", "backup", "vztmpl"}},
			{Name: "local-lvm", Type: "lvmthin", Content: []string{"images", "rootdir"}},
			{Name: "cephpool", Type: "rbd", Content: []string{"images", "rootdir"}},
			{Name: "nas1", Type: "nfs", Content: []string{"iso", "import", "images", "backup", "vztmpl"}},
		},
		Bridges: []string{"vmbr0", "V10"},
		Volumes: []VolumeSpec{{ID: "nas1:vztmpl/debian-12-standard.tar.zst", Size: 120 * MiB}},
		VMs: []VMSpec{{ID: 9000, Template: true, Config: map[string]string{
			"name": "debian-12", "memory": "2048", "cores": "2", "ostype": "l26", "agent": "1",
			"scsihw": "virtio-scsi-single", "scsi0": "cephpool:4", "ide0": "cephpool:cloudinit",
			"net0": "virtio,bridge=vmbr0", "boot": "order=scsi0",
		}}},
	}
}

func (s *Spec) withDefaults() Spec {
	defaults := DefaultSpec()
	spec := *cmp.Or(s, defaults)
	if spec.Nodes == nil && spec.Storages == nil && spec.VMs == nil {
		spec.VMs = defaults.VMs
		if spec.Volumes == nil {
			spec.Volumes = defaults.Volumes
		}
	}
	if spec.Nodes == nil {
		spec.Nodes = defaults.Nodes
	}
	if spec.Storages == nil {
		spec.Storages = defaults.Storages
	}
	if spec.Bridges == nil {
		spec.Bridges = defaults.Bridges
	}
	spec.Name = cmp.Or(spec.Name, defaults.Name)
	return spec
}

// ParseSpec reads and checks a cluster file, which is a [Spec] in YAML. Errors name their line.
func ParseSpec(data []byte) (*Spec, error) {
	spec := &Spec{}
	file, err := specfile.Decode(data, spec)
	if err != nil {
		return nil, err
	}
	trial, err := New(Options{Spec: spec})
	if mistake, ok := errors.AsType[*specError](err); ok {
		return nil, fmt.Errorf("line %d: %s: %w", file.Line(mistake.path...), mistake.path[0], mistake.err)
	} else if err != nil {
		return nil, err
	}
	trial.Close()
	return spec, nil
}

// Size is a number of bytes. A cluster file spells it with a binary unit, such as 40G.
type Size int64

// Units of [Size].
const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

var (
	sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?)([KMGT]?)$`)
	sizeUnits   = map[string]Size{"": 1, "K": KiB, "M": MiB, "G": GiB, "T": TiB}
)

// parseSize returns zero for what is no size, and caps what no storage could hold.
func parseSize(text string) Size {
	m := sizePattern.FindStringSubmatch(text)
	if m == nil {
		return 0
	}
	return Size(min(config.ToFloat(m[1])*float64(sizeUnits[m[2]]), 1<<60))
}

// String spells a size as Proxmox does, in the largest unit that is exact.
func (s Size) String() string {
	unit := ""
	for _, next := range []string{"K", "M", "G", "T"} {
		if s != 0 && s%1024 == 0 {
			s, unit = s/1024, next
		}
	}
	return strconv.FormatInt(int64(s), 10) + unit
}

// rounded spells a size as progress lines do.
func (s Size) rounded() string {
	value, unit := float64(s), "B"
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if value >= 1024 {
			value, unit = value/1024, next
		}
	}
	return fmt.Sprintf("%.1f %s", value, unit)
}

// MarshalYAML writes a size as a cluster file has it.
func (s Size) MarshalYAML() (any, error) { return s.String(), nil }

// UnmarshalText reads a size with a binary unit, such as 40G.
func (s *Size) UnmarshalText(text []byte) error {
	size, err := specfile.ParseSize(string(text))
	*s = Size(size)
	return err
}
