package qemu

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// startCheck finds what would fail a VM's start, after vm_start_nolock and config_to_command in the server's
// QemuServer.pm. It refuses only what it knows: what we may not see, or cannot ask, passes.
type startCheck struct {
	cluster *cluster.Cluster
	node    cluster.Node
	// storages are those of the node that we may audit.
	storages map[string]cluster.Storage
	// config is what the VM would start with, and running what it runs with on that node, if it does.
	config, running cluster.Config
	// unknown reports whether the value of a key is still open, and pathOf names its input.
	unknown  func(key string) bool
	pathOf   func(key string) string
	problems *input.Problems
}

// starts checks the start that the plan has, or that a live migration makes on its target.
func (c *checker) starts(ctx context.Context) {
	arrives := c.record.Creating || c.Target != c.Guest.Node
	if !c.p.runs || (c.Guest.IsRunning() && !c.p.restarting && !arrives) {
		return
	}
	check := startCheck{
		cluster: c.cluster, node: c.Inventory.Nodes[c.Target], storages: c.Inventory.Storages[c.Target], config: c.p.want, problems: c.problems,
		pathOf:  func(key string) string { return c.spec.PathOf(key, "") },
		unknown: func(key string) bool { return c.spec.Unknown.Touches(key) || c.spec.Unknown.Touches("extraConfig") },
	}
	switch {
	case c.Guest.IsRunning() && !arrives:
		check.running = c.Guest.Live
	case c.Guest.IsRunning() && !c.p.restarting:
		check.config = c.Guest.Live // What is pending stays so in a live migration.
	}
	check.cpus()
	check.memory(ctx)
	// An origin that cannot be read yet may bring what the program leaves out.
	if !c.OriginMissing() {
		check.memoryLayout()
	}
	if c.Guest.IsRunning() {
		c.startReferences(ctx, check, arrives)
	}
}

// startReferences checks what a running VM needs on the node where it starts next.
// The other checks see to what changes, and to the bridges, mappings and files that are new to its node.
func (c *checker) startReferences(ctx context.Context, check startCheck, arrives bool) {
	before := c.Guest.Effective()
	for _, key := range input.SortedKeys(check.config) {
		volume := check.config.Volume(key)
		unchanged := before.Has(key) && !slices.Contains(c.p.plannedApart, key) && namesTheSame(key, before, c.p.want) &&
			!c.spec.Unknown.Touches(check.pathOf(key))
		staysInPlace := check.storages[cluster.StorageOf(volume)].Shared
		if key == "hookscript" || (unchanged && (!arrives || staysInPlace)) {
			check.reference(ctx, key)
		}
		if unchanged && cluster.SameVolume(volume, c.spec.Devices[key].Volume) && volume != "" {
			check.unownedFile(ctx, key, volume, "images")
		}
	}
}

// namesTheSame reports whether a key refers to the same things on the node in two configs.
func namesTheSame(key string, a, b cluster.Config) bool {
	if key == "cicustom" {
		return a[key] == b[key]
	}
	return !optionsDiffer(key, a, b, "file", "bridge", "mapping", "dirid")
}

// checkUserStarts refuses a move after which the VM that has the Disk would not start again.
func (j *diskJob) checkUserStarts(ctx context.Context) error {
	if !j.moves() || j.slot == "" || !j.user.IsRunning() {
		return nil
	}
	found, err := whyNotStartAgain(ctx, j.cluster, j.user)
	if err != nil {
		return err
	}
	var problems input.Problems
	for _, problem := range found {
		problems.Addf("storage", "the move restarts %s, which would not start again. %s: %s", j.user, problem.Path, problem.Reason)
	}
	return problems.Err()
}

// whyNotStartAgain finds what would keep a running VM from starting again on its node.
func whyNotStartAgain(ctx context.Context, c *cluster.Cluster, vm *cluster.Guest) (found input.Problems, err error) {
	inv, err := c.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	check := startCheck{
		cluster: c, node: inv.Nodes[vm.Node], storages: inv.Storages[vm.Node], config: vm.Effective(), running: vm.Live,
		problems: &found, pathOf: func(key string) string { return key }, unknown: func(string) bool { return false },
	}
	check.cpus()
	check.memory(ctx)
	check.memoryLayout()
	for _, key := range input.SortedKeys(check.config) {
		check.reference(ctx, key)
		if storage, content, _ := cluster.SplitFileVolume(check.config.Volume(key)); content == cluster.ContentISO && check.storages[storage].Name != "" {
			check.file(ctx, key, check.config.Volume(key), content)
		}
	}
	return found, nil
}

func numberAt(c cluster.Config, key string) int {
	n, _ := strconv.Atoi(c[key])
	return n
}

func memoryOf(c cluster.Config) input.Size {
	mib, _ := strconv.Atoi(cmp.Or(c.Options("memory")["current"], "512"))
	return input.Size(mib) * input.MiB
}

func (c startCheck) cpus() {
	if c.unknown("cores") || c.unknown("sockets") {
		return
	}
	cpus := max(numberAt(c.config, "cores"), 1) * cmp.Or(numberAt(c.config, "sockets"), numberAt(c.config, "smp"), 1)
	if c.node.CPUs > 0 && cpus > c.node.CPUs {
		c.problems.Addf(c.pathOf("cores"), "the VM would have %d CPUs, and node %s starts none with more than %d. Lower it", cpus, c.node.Name, c.node.CPUs)
	}
	if plugged := numberAt(c.config, "vcpus"); plugged > cpus && !c.unknown("vcpus") {
		c.problems.Addf(c.pathOf("vcpus"), "the VM would have %d CPUs, and does not start with %d of them plugged in. Set vcpus to %[1]d or less", cpus, plugged)
	}
}

// memory refuses what the kernel would: one allocation that is larger than its memory and swap together.
func (c startCheck) memory(ctx context.Context) {
	size := memoryOf(c.config)
	// NUMA nodes and plugged-in modules are each allocated by themselves.
	if c.config.IsOn("numa") {
		if plugs(c.config, "memory") || c.config.Has("numa0") {
			return
		}
		size /= input.Size(max(numberAt(c.config, "sockets"), 1))
	}
	runsWithIt := c.running != nil && memoryOf(c.config) <= memoryOf(c.running)
	if c.node.Memory == 0 || size <= c.node.Memory || runsWithIt || c.unknown("memory") {
		return
	}
	if status, err := c.cluster.NodeStatus(ctx, c.node.Name); err == nil && size > c.node.Memory+status.Swap {
		c.problems.Addf("memory", "is %s, and node %s has only %s in all. Lower it", memoryOf(c.config), c.node.Name, c.node.Memory.Rounded())
	}
}

// memoryLayout follows config in the server's QemuServer/Memory.pm.
func (c startCheck) memoryLayout() {
	if slices.ContainsFunc([]string{"memory", "numa", "hotplug"}, c.unknown) {
		return
	}
	size, hotplug := memoryOf(c.config), plugs(c.config, "memory")
	switch {
	case hotplug && !c.config.IsOn("numa"):
		c.problems.Addf("hotplug", "memory hotplug needs numa, or the VM does not start. Set numa: true")
	case hotplug && (size < input.GiB || size%(512*input.MiB) != 0):
		c.problems.Addf("memory", "is %s, but memory hotplug needs a multiple of 512M, and at least 1G. Round it up", size)
	case hotplug && len(c.config.Keys(func(key string) bool { return cluster.BusOf(key) == "virtiofs" })) > 0:
		c.problems.Addf("hotplug", "a VM with a shared directory does not start with memory hotplug. Drop one of them")
	case c.config.Has("hugepages") && !c.config.IsOn("numa"):
		c.problems.Addf(c.pathOf("hugepages"), "huge pages need numa, or the VM does not start. Set numa: true")
	}
}

// reference checks that the node still has what a key names. A VM runs on without it, but would not start again.
func (c startCheck) reference(ctx context.Context, key string) {
	o := c.config.Options(key)
	hasCloudInitDrive := slices.ContainsFunc(c.config.Keys(cluster.IsDrive), func(slot string) bool { return cluster.IsCloudInitVolume(c.config.Volume(slot)) })
	switch kind, option := mappingOf(key); {
	case key == "hookscript":
		c.unownedFile(ctx, key, c.config[key], "snippets")
	case key == "cicustom" && hasCloudInitDrive:
		for _, part := range input.SortedKeys(o) {
			c.unownedFile(ctx, key, o[part], "snippets")
		}
	case cluster.IsNIC(key) && o["bridge"] != "":
		c.bridge(ctx, key, o["bridge"])
	case kind != "" && o[option] != "":
		c.mapping(ctx, key, kind, o[option])
	case cluster.IsDrive(key) && cluster.StorageOf(o["file"]) != "":
		c.storage(ctx, key, o["file"])
	}
}

func (c startCheck) lacks(key, what string) {
	c.problems.Addf(c.pathOf(key), "%s, so the VM would not start there. Bring that back, or take it off the VM", what)
}

// unownedFile looks for a snippet or an existing volume.
func (c startCheck) unownedFile(ctx context.Context, key, volume, content string) {
	// Without this privilege the listing silently leaves those out (check_volume_access in Storage.pm).
	if c.cluster.Holds(ctx, "/storage/"+cluster.StorageOf(volume), "Datastore.Allocate") {
		c.file(ctx, key, volume, content)
	}
}

func (c startCheck) file(ctx context.Context, key, volume, content string) {
	// A storage lists only the types of content that it is set to take.
	if !slices.Contains(c.storages[cluster.StorageOf(volume)].Content, content) {
		return
	}
	files, err := c.cluster.Files(ctx, c.node.Name, cluster.StorageOf(volume), content)
	if err == nil && !slices.ContainsFunc(files, func(file cluster.Volume) bool { return cluster.SameVolume(file.ID, volume) }) {
		c.lacks(key, volume+" is not on node "+c.node.Name)
	}
}

func (c startCheck) bridge(ctx context.Context, key, name string) {
	bridges, err := c.cluster.Bridges(ctx, c.node.Name)
	if err != nil || slices.Contains(bridges, name) {
		return
	}
	// The listing has only what we may see, and the name may be that of a VNet in any zone.
	if c.cluster.Holds(ctx, "/sdn/zones", "SDN.Audit", "SDN.Use") && c.cluster.Holds(ctx, "/sdn/zones/localnetwork/"+name, "SDN.Audit", "SDN.Use") {
		c.lacks(key, "node "+c.node.Name+" has no bridge "+strconv.Quote(name))
	}
}

func (c startCheck) mapping(ctx context.Context, key, kind, name string) {
	all, err := c.cluster.MappedNodes(ctx, kind)
	nodes, listed := all[name]
	if err != nil || slices.Contains(nodes, c.node.Name) {
		return
	}
	if listed || c.cluster.Holds(ctx, "/mapping/"+kind+"/"+name, "Mapping.Audit", "Mapping.Use") {
		c.lacks(key, "node "+c.node.Name+" has no "+kind+" mapping "+strconv.Quote(name))
	}
}

// storage asks the node about a volume's storage if the cluster's listing, which may be old, does not show that as active.
func (c startCheck) storage(ctx context.Context, key, volume string) {
	name := cluster.StorageOf(volume)
	if listed, ok := c.storages[name]; listed.Active || (!ok && !c.cluster.Holds(ctx, "/storage/"+name, "Datastore.Audit")) {
		return
	}
	var status struct{ Active api.Number }
	err := c.cluster.API.Get(ctx, api.Pathf("/nodes/%s/storage/%s/status", c.node.Name, name), nil, &status)
	// The server takes a storage that the node does not have for a bad parameter.
	isMissing := api.StatusOf(err) == http.StatusBadRequest
	switch {
	case isMissing && cluster.OwnerOf(volume) == 0 && c.running.SlotOf(volume) != "" && !c.config.IsCD(key):
		lifecycle.Warnf(ctx, "%s: node %s does not list storage %s, though the VM runs on its volume %s. "+
			"If that storage has been removed, the VM will not start again", c.pathOf(key), c.node.Name, name, volume)
	case isMissing, err == nil && status.Active == 0:
		c.lacks(key, "storage "+name+" is not active on node "+c.node.Name)
	}
}
