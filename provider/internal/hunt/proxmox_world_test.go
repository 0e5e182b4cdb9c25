package hunt

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestProxmox(t *testing.T) { hunt(t, newCluster, size{short: 20, usual: 300, long: 20000}) }

// cluster is the default Proxmox cluster, with storages of every type, a second template and a stranger's VM.
type cluster struct {
	*sim.Cluster
	game *game
	// storages are the three that the programs and the operator put disks on.
	storages []string
	// replicated holds the VMIDs that the operator has given a replication job.
	replicated map[int]bool
	// theirs holds the guests and volumes that no stack has made.
	theirs map[string]bool
	// running holds the UUIDs of the guests that ran, and that neither a program nor the operator has stopped since.
	running map[string]bool
	// harmed holds the UUIDs of the guests whose system disk the operator has taken away.
	harmed map[string]bool
	down   string
	// deletedUnknown holds the name prefixes of seeds whose guest the operator deleted while it was in no stack's state.
	deletedUnknown []string
	// jobsBefore has, by resource, the operator's backup jobs that its VM was in before the last command.
	jobsBefore map[string][]string
	// lastVMID is the last that the operator or a remedy has chosen.
	lastVMID int
}

const strangerID = 500

var templates = map[string]int{"debian-12": 9000, "ubuntu": 9001, "broken": 9002}

func newCluster(g *game) world {
	spec := sim.DefaultSpec()
	spec.Timings = sim.Timings{CopyRate: 8 * sim.GiB, DownloadRate: 8 * sim.GiB}
	spec.VMs = append(spec.VMs, brokenTemplate,
		sim.VMSpec{ID: 9001, Template: true, Config: map[string]string{
			"name": "ubuntu", "agent": "1", "scsi0": "cephpool:3", "net0": "virtio,bridge=vmbr0", "boot": "order=scsi0",
		}},
		sim.VMSpec{ID: strangerID, Node: "pve2", Running: true, Config: map[string]string{"name": "stranger", "scsi0": "cephpool:1"}})
	addStorages(spec)
	allowContainers(spec)
	storages, version := drawStorages(&g.setup), pick(&g.setup, "9.1", "9.2")
	g.logf("Proxmox VE %s, disks on %v", version, storages)
	simulated, err := sim.New(sim.Options{Version: version, Spec: spec})
	require.NoError(g, err)
	c := &cluster{Cluster: simulated, game: g, theirs: map[string]bool{}, running: map[string]bool{}, harmed: map[string]bool{}, lastVMID: 600}
	c.storages, c.replicated = storages, map[int]bool{}
	for _, thing := range c.things() {
		c.theirs[thing.what] = true
	}
	return c
}

func (c *cluster) connection() (http.RoundTripper, map[string]string) {
	return c.Transport(), map[string]string{"PROXMOX_VE_ENDPOINT": "cluster.test", "PROXMOX_VE_API_TOKEN": c.Token()}
}

func (*cluster) isWrite(r *http.Request) bool { return r.Method != http.MethodGet }

func (c *cluster) close() { c.Close() }

// uuidOf tells a guest from any other. Every container here has a NIC, whose MAC address stays.
func uuidOf(vm sim.VM) string {
	if vm.Container {
		return macAddress.FindString(vm.Config["net0"])
	}
	return vm.Config["smbios1"]
}

func isGuest(token string) bool { return token == vmToken || token == containerToken }

// guestOf returns the VM that a Vm in a user's state names.
func (c *cluster) guestOf(u *user, name string) (sim.VM, bool) {
	if u.Get(name) == nil {
		return sim.VM{}, false
	}
	vmid, _ := u.Output(name, "vmId").(int)
	return c.VM(vmid)
}

func (*cluster) hasInState(u *user, vm sim.VM) bool {
	return slices.ContainsFunc(u.Names(), func(name string) bool { return isGuest(u.Get(name).Type) && u.Output(name, "vmId") == vm.ID })
}

func (c *cluster) before(u *user, program pt.Program) {
	c.jobsBefore = map[string][]string{}
	for _, name := range u.Names() {
		vm, exists := c.guestOf(u, name)
		if !exists || !isGuest(u.Get(name).Type) {
			continue
		}
		c.jobsBefore[name] = c.operatorsJobsOf(vm.ID)
		r, stays := program[name]
		mayStop := !stays || r.Replace || r.Inputs["powerState"] == "stopped" || len(r.ReplaceOnChanges) > 0 || r.Inputs["vmId"] != u.Get(name).Inputs["vmId"]
		c.running[uuidOf(vm)] = (c.running[uuidOf(vm)] || vm.Status == "running") && !mayStop
	}
}

// things lists every guest, and every volume that belongs to none.
func (c *cluster) things() (all []leftover) {
	inGuest := map[string]bool{}
	for _, vm := range c.VMs() {
		name := strings.TrimSuffix(strings.TrimPrefix(vm.Config["name"]+vm.Config["hostname"], "disk-"), "-x")
		madeBy := regexp.MustCompile("^" + name + "$")
		if name == "" {
			madeBy = vmOrDisk // Its node went down before the create had written a name.
		}
		all = append(all, leftover{fmt.Sprintf("VM %d (%s)", vm.ID, uuidOf(vm)), regexp.MustCompile(fmt.Sprintf(`\b%d\b`, vm.ID)), madeBy})
		target := c.replicationTarget(vm.ID)
		for _, volume := range vm.Volumes {
			ownSeed := strings.Contains(volume.ID, fmt.Sprintf("virt-seed-%d-", vm.ID))
			inGuest[volume.Node+volume.ID] = inGuest[volume.Node+volume.ID] || volume.Owner == vm.ID || ownSeed
			if target != "" && volume.Owner == vm.ID {
				inGuest[target+volume.ID] = true // A replica belongs to its guest for as long as the job exists.
			}
		}
	}
	for _, volume := range c.Volumes() {
		madeBy, named := vmOrDisk, regexp.QuoteMeta(volume.ID)
		if strings.Contains(volume.ID, "virt-seed-") {
			named = regexp.QuoteMeta(volume.ID[strings.Index(volume.ID, "virt-seed-"):strings.LastIndex(volume.ID, "-")])
		} else if strings.Contains(volume.ID, ":backup/") {
			madeBy = backupResource
		} else if c.replicated[volume.Owner] && strings.HasPrefix(volume.Storage, "zfs") {
			named += "|[Rr]eplica"
		} else if volume.Owner == 0 {
			madeBy, named = fileResource, regexp.QuoteMeta(strings.TrimSuffix(volume.ID, path.Ext(volume.ID))+".")
		}
		if !inGuest[volume.Node+volume.ID] && !c.isSafetyBackup(volume) {
			all = append(all, leftover{volume.ID + " " + volume.Node, regexp.MustCompile(named), madeBy})
		}
	}
	for _, pool := range c.Inventory().Pools {
		all = append(all, leftover{"pool " + pool, regexp.MustCompile("pool " + pool), regexp.MustCompile("^pool")})
	}
	return all
}

var (
	vmOrDisk     = regexp.MustCompile("^(vm|data|ct)")
	fileResource = regexp.MustCompile("^(image|seed)")
)

func (c *cluster) leftovers() []leftover {
	return slices.DeleteFunc(c.things(), func(thing leftover) bool {
		return c.theirs[thing.what] || slices.ContainsFunc(c.deletedUnknown, func(seed string) bool { return strings.Contains(thing.what, seed) })
	})
}

func (c *cluster) undeclared(u *user, result pt.Result) (differences []string) {
	for _, name := range named(u.program, "") {
		r, differ := u.program[name], func(format string, args ...any) {
			differences = append(differences, name+" "+fmt.Sprintf(format, args...))
		}
		switch r.Type {
		case vmToken, containerToken:
			c.compareVM(u, name, result.Ops[name], differ)
		case diskToken:
			c.compareDisk(u, name, differ)
		case snapshotToken:
			if vm, _ := c.guestOf(u, name); !slices.Contains(vm.Snapshots, u.Output(name, "name").(string)) {
				differ("is not among the snapshots of its VM")
			}
		case backupToken:
			c.compareBackup(u, name, differ)
		case backupJobToken:
			c.compareBackupJob(u, name, differ)
		case poolToken:
			if !slices.Contains(c.Inventory().Pools, u.Output(name, "name").(string)) {
				differ("does not exist")
			}
		default:
			if _, exists := c.Volume("pve1", u.Output(name, "volume").(string)); !exists {
				differ("has no file")
			}
		}
	}
	return differences
}

// compareDisk asks the holder, since a Disk's outputs lag when its VM takes it to another node.
func (c *cluster) compareDisk(u *user, name string, differ func(string, ...any)) {
	vmid, _, _ := strings.Cut(u.Get(name).ID, "-")
	holder := c.guest(vmid)
	slots := disksOf(holder, false)
	if len(slots) != 1 {
		differ("has %d volumes", len(slots))
		return
	}
	compareVolume(holder.Volumes[slots[0]], u.inputs(name), differ)
}

func compareVolume(volume sim.Volume, declared props, differ func(string, ...any)) {
	if storage, ok := declared["storage"]; ok && storage != volume.Storage {
		differ("has a volume on %s, not on %s", volume.Storage, storage)
	}
	if size, ok := declared["size"]; ok && size != volume.Size.String() {
		differ("has a volume of %s, not of %s", volume.Size, size)
	}
}

func (c *cluster) compareVM(u *user, name, op string, differ func(string, ...any)) {
	inputs := u.inputs(name)
	vm, exists := c.guestOf(u, name)
	if !exists {
		differ("has no VM")
		return
	}
	isNew, mayWait := op == "create" || op == "replace", inputs["restart"] == "never"
	if node, ok := inputs["node"]; ok && node != vm.Node {
		differ("is on %s, not on %s", vm.Node, node)
	}
	has := vm.Config["memory"]
	if vm.Status == "stopped" {
		has = cmp.Or(vm.Pending["memory"], has) // The death of its node leaves a change pending, and it starts with that.
	}
	if memory, ok := inputs["memory"]; ok && memory != has+"M" && !mayWait {
		differ("has %s MiB of memory, not %s", has, memory)
	}
	mustRun := isNew || c.running[uuidOf(vm)] || inputs["powerState"] == "running"
	if mustRun && inputs["powerState"] != "stopped" && vm.Status != "running" {
		differ("is %s", vm.Status)
	}
	if vm.HAState == "ignored" || strings.Contains(vm.Config["tags"]+containerID.ReplaceAllString(vm.Config["description"], ""), "pulumi-") {
		differ("still has a mark of unfinished work: %s %s %q", vm.HAState, vm.Config["tags"], vm.Config["description"])
	}
	c.compareClone(vm, object(inputs, "clone"), isNew, differ)
	c.compareRebuild(vm, inputs, differ)
	c.compareJobs(vm, name, differ)
	if isNew {
		c.compareRestored(vm, inputs, differ)
	}
	compareAbsent(vm, inputs, mayWait, differ)
	c.compareDisks(u, vm, object(inputs, "disks"), mayWait, differ)
}

// compareClone checks that a VM declared as a clone has the system disk of its source.
func (c *cluster) compareClone(vm sim.VM, clone props, isNew bool, differ func(string, ...any)) {
	sourceMayBeHarmed := clone["vmId"] != nil && slices.Contains(slices.Collect(maps.Values(c.harmed)), true)
	if clone != nil && !c.harmed[uuidOf(vm)] && !sourceMayBeHarmed {
		template, _ := c.VM(templates[fmt.Sprint(clone["name"])])
		if system, has := vm.Volumes["scsi0"]; !has {
			differ("has no system disk")
		} else if isNew && template.ID != 0 && system.Token != template.Volumes["scsi0"].Token {
			differ("is no clone of %s", clone["name"])
		}
	}
}

func (c *cluster) compareDisks(u *user, vm sim.VM, disks props, mayWait bool, differ func(string, ...any)) {
	for slot := range disks {
		volume, attached := vm.Volumes[slot]
		ref, isDisk := object(disks, slot)["diskId"].(pt.Ref)
		switch _, pending := vm.Pending[slot]; {
		case pending && mayWait:
		case !attached:
			differ("has nothing at %s", slot)
		case isDisk && !strings.HasPrefix(u.Get(ref.Resource).ID, fmt.Sprint(volume.Owner, "-")):
			differ("has %s at %s, not its Disk", volume.ID, slot)
		case !isDisk:
			compareVolume(volume, object(disks, slot), differ)
		}
	}
	slots := map[string]string{}
	for slot, volume := range vm.Volumes {
		if other := slots[volume.ID]; other != "" && !mayWait {
			differ("has %s twice, at %s and %s", volume.ID, slot, other)
		}
		slots[volume.ID] = slot
	}
	for slot, drive := range vm.Config {
		if _, exists := vm.Volumes[slot]; strings.Contains(drive, ":iso/") && !exists {
			differ("could not start again, since %s is missing", drive)
		}
	}
}
