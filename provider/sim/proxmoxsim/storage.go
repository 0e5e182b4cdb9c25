package proxmoxsim

import (
	"cmp"
	"crypto/rand"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/flock"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/storagetype"
)

// storageSet holds the cluster's storages, and finds stores and volumes in them.
type storageSet struct {
	cluster *Cluster
	all     []*storage
	// backing has every store that there has been, by where its data is. A storage that is defined again finds its volumes there.
	backing map[string]*store
}

// storage is an entry of the cluster's storage configuration.
type storage struct {
	StorageSpec
	traits storagetype.Traits
	// conf is its entry as the API shows it, and secrets what the API takes and never shows.
	conf, secrets config.Settings
	// stores holds what each node sees. On shared storage that is one and the same.
	stores map[string]*store
}

// store is the content of a storage as one node sees it.
type store struct {
	*storage
	node    string
	volumes map[string]*volume
	lock    flock.Lock
	state   StorageState
	changed chan struct{}
	// lastFreed is the volume that was freed last, at freedAt.
	lastFreed *volume
	freedAt   time.Time
	// freeing is set while a volume is being freed.
	freeing bool
	// named counts the random names that have been given out.
	named int
}

type volume struct {
	store *store
	// name is the volume id without its storage and its base.
	name, content, format string
	owner                 int
	// size is that of a disk or the length of a file, diskSize that of the disk inside an image to import.
	size, diskSize Size
	// written is how much of a disk holds data of its own.
	written       Size
	base          *volume
	token         string
	data          []byte
	sums          config.Settings
	guest         *Guest
	created       time.Time
	freeAttempted bool
	// snapshots holds content tokens by snapshot name.
	snapshots config.Settings
	// lineage is the same for a replicated volume and its replicas.
	lineage *volume
	// activeOn is the node on which a logical volume has a device although no VM runs with it.
	activeOn *node
	// abandoned is when a QEMU that had the volume open was last killed.
	abandoned time.Time
	judged    *referee.Data
	// archive is set for a backup.
	archive *archive
	// system is set for a disk that was copied from a template or an image, or that a VM has booted from.
	system *system
}

func (s *storage) aclPath() string           { return "/storage/" + s.Name }
func (s *storage) holds(content string) bool { return slices.Contains(s.Content, content) }

func (s *storage) defaultFormat() string { return s.traits.Formats[0] }

// formatFor silently falls back to the default, as the server does for copies.
func (s *storage) formatFor(wanted string) string {
	if slices.Contains(s.traits.Formats, wanted) {
		return wanted
	}
	return s.defaultFormat()
}

// makes reports whether a volume of a format can be allocated. Btrfs makes image files that it does not offer.
func (s *storage) makes(format string) bool {
	return slices.Contains(imageFormats, format) && ((s.traits.Files && format != "subvol") || slices.Contains(s.traits.Formats, format))
}

func (set *storageSet) find(id string) *storage {
	for _, s := range set.all {
		if s.Name == id {
			return s
		}
	}
	return nil
}

func (set *storageSet) get(id string) *storage {
	s := set.find(id)
	dieIf(s == nil, "storage '%s' does not exist", id)
	return s
}

func (set *storageSet) storeOn(n *node, id string) *store {
	st := set.get(id).stores[n.Name]
	dieIf(set.get(id).conf.On("disable"), "storage '%s' is disabled", id)
	dieIf(st == nil, "storage '%s' is not available on node '%s'", id, n.Name)
	return st
}

// imageStoreOn is storeOn for a storage that is to get a new disk.
func (set *storageSet) imageStoreOn(n *node, id string) *store {
	st := set.storeOn(n, id)
	badParamIf(!st.holds("images"), "storage", "storage '%s' does not support vm images", id)
	return st
}

// describeOn is describe for a whole volume id. It returns nil for a path, "none" and the like.
func (set *storageSet) describeOn(n *node, volid string) *volume {
	id, name, managed := strings.Cut(volid, ":")
	if !managed || volid[0] == '/' {
		return nil
	}
	return set.storeOn(n, id).describe(name)
}

// lookUp returns the volume that a node finds under an id, or nil, and never fails.
func (set *storageSet) lookUp(n *node, volid string) (vol *volume) {
	_ = try(func() { vol = set.describeOn(n, volid).actual() })
	return vol
}

// actual returns the existing volume of that name, or nil.
func (vol *volume) actual() *volume {
	if vol == nil {
		return nil
	}
	return vol.store.volumes[vol.name]
}

func (vol *volume) id() string {
	if vol.base != nil {
		return vol.base.id() + "/" + vol.name
	}
	return vol.store.Name + ":" + vol.name
}

func (vol *volume) path() string {
	if vol.content == "backup" {
		return vol.backupPath()
	}
	if !vol.store.traits.Files {
		return vol.store.fillIn(vol.store.traits.Texts.Device, "{name}", vol.name)
	}
	return vol.store.Path + cmp.Or(config.Settings{"images": "/images/", "iso": "/template/", "vztmpl": "/template/"}[vol.content], "/") + vol.name
}

func (vol *volume) isBase() bool { return strings.HasPrefix(path.Base(vol.name), "base") }

func (vol *volume) hasLinkedClones() bool {
	if vol.isBase() {
		for _, other := range vol.store.volumes {
			if other.base == vol {
				return true
			}
		}
	}
	return false
}

func (vol *volume) canSnapshot() bool {
	return vol.format == "qcow2" || vol.store.traits.Snapshots
}

// canCopy reports whether a full clone can be made of a volume, or of a snapshot of it.
func (vol *volume) canCopy(ofSnapshot bool) bool {
	return !ofSnapshot || vol.format == "qcow2" || vol.store.traits.CopiesSnapshots
}

// canLink is canCopy for a linked clone.
func (vol *volume) canLink(ofSnapshot bool) bool {
	if ofSnapshot {
		return vol.format == "raw" && vol.store.traits.ClonesSnapshots
	}
	return vol.isBase() || (vol.format == "raw" && vol.store.traits.ClonesAnyVolume)
}

func (st *store) add(vol *volume, by *referee.Actor) {
	vol.judged = by.MakeData(vol.kind())
	vol.token, vol.created, vol.snapshots = rand.Text(), time.Now(), config.Settings{}
	st.volumes[vol.name] = vol
}

func (vol *volume) rename(name string) {
	delete(vol.store.volumes, vol.name)
	vol.name, vol.owner = name, vol.store.describe(name).owner
	vol.store.volumes[name] = vol
}

// fillIn completes one of the [storagetype.Texts] that is about a volume.
func (vol *volume) fillIn(text string) string {
	return vol.store.fillIn(text, "{name}", vol.name, "{volid}", vol.id(), "{path}", vol.path(),
		"{now}", time.Now().UTC().Format("2006-01-02T15:04:05.000-0700"))
}

// fillIn completes one of the [storagetype.Texts], given further pairs of a placeholder and its value.
func (s *storage) fillIn(text string, pairs ...string) string {
	return strings.NewReplacer(append(pairs, "{storage}", s.Name, "{directory}", s.Path)...).Replace(text)
}

// traitsOf applies a storage's options to the traits of its type.
func (set *storageSet) traitsOf(spec StorageSpec) storagetype.Traits {
	traits, known := storagetype.ByName[spec.Type]
	dieIf(!known, "unknown storage type %q: use one of %s", spec.Type, choices(storagetype.ByName))
	dieIf(spec.Sparse && !traits.TakesSparse, "%s storage has no option sparse", spec.Type)
	traits.Thin = traits.Thin || spec.Sparse
	if !spec.SnapshotAsVolumeChain {
		return traits
	}
	dieIf(!traits.TakesVolumeChains, "%s storage has no option snapshotAsVolumeChain", spec.Type)
	dieIf(set.cluster.version < 900, "snapshotAsVolumeChain needs Proxmox VE 9.0 or later")
	return traits.WithVolumeChains()
}

func (set *storageSet) add(spec StorageSpec) {
	mustBe("storage", spec.Name)
	spec.Type = strings.ToLower(spec.Type)
	traits := set.traitsOf(spec)
	dieIf(set.find(spec.Name) != nil, "storage %q is listed twice", spec.Name)
	allowed := traits.Content()
	spec.Content = config.SplitList(cmp.Or(strings.ToLower(strings.Join(spec.Content, ",")), allowed[0]))
	mustBe("prune-backups", spec.PruneBackups)
	for _, content := range spec.Content {
		dieIf(!slices.Contains(allowed, content), "%s storage cannot hold %q: use %s", spec.Type, content, strings.Join(allowed, ", "))
	}
	spec.Content = slices.DeleteFunc(spec.Content, func(content string) bool {
		return content == "import" && set.cluster.version < 803
	})
	for _, name := range spec.Nodes {
		mustBe("node", name)
		set.cluster.nodes.named(name)
	}
	spec.Shared, spec.Capacity = spec.Shared || traits.AlwaysShared, cmp.Or(spec.Capacity, 64*TiB)
	if spec.Name == "local" {
		spec.Path = cmp.Or(spec.Path, "/var/lib/vz")
	}
	spec.Path = cmp.Or(spec.Path, "/mnt/pve/"+spec.Name)
	s := &storage{StorageSpec: spec, traits: traits}
	s.conf = s.specConfig()
	set.attach(s)
	set.all = append(set.all, s)
}

// attach gives a storage its stores, on the nodes that are to have it.
func (set *storageSet) attach(s *storage) {
	s.stores = map[string]*store{}
	for _, n := range set.cluster.nodes {
		if s.conf.On("disable") || (len(s.Nodes) > 0 && !slices.Contains(s.Nodes, n.Name)) {
			continue
		}
		holder := n.Name
		if s.Shared {
			holder = ""
		}
		place := s.place() + " " + holder
		if set.backing[place] == nil {
			set.backing[place] = &store{node: holder, volumes: map[string]*volume{}, changed: make(chan struct{})}
		}
		set.backing[place].storage = s
		s.stores[n.Name] = set.backing[place]
	}
}

// namedStore is like named, where no name means the first node that has the storage.
func (set *storageSet) namedStore(nodeName, id string) *store {
	return set.storeOn(set.cluster.nodes.named(cmp.Or(nodeName, sortedKeys(set.get(id).stores)[0])), id)
}

func (set *storageSet) addVolume(spec VolumeSpec) {
	storageID, name, _ := strings.Cut(spec.ID, ":")
	vol := set.namedStore(spec.Node, storageID).describe(name)
	dieIf(vol.actual() != nil, "volume %q exists already", spec.ID)
	vol.size, vol.data, vol.guest = cmp.Or(Size(len(spec.Data)), spec.Size, 4*MiB), spec.Data, spec.Guest
	if vol.content == "import" {
		vol.diskSize = spec.Size
	}
	if vol.content == "backup" {
		vol.archive = emptyArchive(vol)
	}
	vol.setWritten(spec.Used)
	vol.store.add(vol, nil)
}

func (set *storageSet) namedVolume(node, id string) *volume {
	storageID, name, _ := strings.Cut(id, ":")
	vol := set.namedStore(node, storageID).describe(name).actual()
	dieIf(vol == nil, "volume '%s' does not exist", id)
	return vol
}

// everyVolume lists the volumes of all storages, by storage, node and name.
func (set *storageSet) everyVolume() (all []*volume) {
	for _, s := range set.all {
		for _, st := range slices.Compact(sortedValues(s.stores)) {
			all = append(all, sortedValues(st.volumes)...)
		}
	}
	return all
}

// matching lists the volumes that match, by name.
func (st *store) matching(match func(*volume) bool) (found []*volume) {
	for _, vol := range st.volumes {
		if match(vol) {
			found = append(found, vol)
		}
	}
	slices.SortFunc(found, func(a, b *volume) int { return strings.Compare(a.name, b.name) })
	return found
}

func (vol *volume) logicalSize() Size { return cmp.Or(vol.diskSize, vol.size) }

// sizeOption is the size as a configuration has it. A directory without a limit has 0T.
func (vol *volume) sizeOption() string {
	if vol.size == 0 {
		return "0T"
	}
	return vol.size.String()
}
