package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

var proxmoxFaults = map[fault]sim.Fault{
	refused:            {Refuse: true},
	serverError:        {Status: http.StatusInternalServerError, Text: "got timeout"},
	silence:            {Hang: true},
	lostReply:          {LoseReply: true},
	serverErrorApplied: {Status: 596, Apply: true},
	silenceApplied:     {Hang: true, Apply: true},
	lockTimeout:        {LockTimeout: true},
	failedTask:         {FailTask: "Input/output error"},
}

// cluster is a Proxmox cluster with a neighbour's VM, volume and ISO on it. A stranger takes each
// VMID that the provider frees or fails to take, before its next request and with the same volume names.
type cluster struct {
	*sim.Cluster
	t *testing.T

	mu sync.Mutex
	// coveted holds the VMIDs that the stranger takes once they are free.
	coveted   map[int]bool
	strangers map[int]sim.VM
	// boots and known hold the boot counts, UUIDs and MACs as of the last fill.
	boots map[int]int
	known map[string]bool
}

func newCluster(t *testing.T) world { return newClusterOf(t, "") }

// newCluster92 is a cluster on which a restart is a reboot.
func newCluster92(t *testing.T) world { return newClusterOf(t, "9.2") }

func newClusterOf(t *testing.T, version string) world {
	spec := sim.DefaultSpec()
	spec.Timings = sim.Timings{CopyRate: 4 * sim.GiB, DownloadRate: sim.GiB}
	spec.Pools = []string{"dev"}
	spec.Storages = append(spec.Storages, backupServer)
	spec.Volumes = append(spec.Volumes,
		sim.VolumeSpec{ID: "cephpool:vm-500-disk-0"}, sim.VolumeSpec{ID: "nas1:iso/installer.iso"}, sim.VolumeSpec{ID: "nas1:import/base.qcow2", Size: sim.GiB})
	simulated, err := sim.New(sim.Options{Spec: spec, Speed: speed, Version: version})
	require.NoError(t, err)
	c := &cluster{
		Cluster: simulated, t: t,
		coveted: map[int]bool{}, strangers: map[int]sim.VM{}, boots: map[int]int{}, known: map[string]bool{},
	}
	require.NoError(t, c.addStranger(100))
	return c
}

func nameOf(vm sim.VM) string { return vm.Config["name"] + vm.Config["hostname"] }

func pathOf(vm sim.VM) string {
	return fmt.Sprintf("/nodes/%s/%s/%d", vm.Node, map[bool]string{false: "qemu", true: "lxc"}[vm.Container], vm.ID)
}

func (c *cluster) close() { c.Close() }

func (c *cluster) connection() (http.RoundTripper, map[string]string) {
	return c.Transport(), map[string]string{"PROXMOX_VE_ENDPOINT": "cluster.test", "PROXMOX_VE_API_TOKEN": c.Token()}
}

var (
	taskID     = regexp.MustCompile(`UPID:[^:]*:[^:]*:[^:]*:[^:]*:([^:]*):[^/]*`)
	randomName = regexp.MustCompile(`(?:\d+-)?[0-9a-f]{8,}(?:-[0-9a-f]{6}\b)?`)
)

func (c *cluster) intercept(decide func(request) fault) {
	c.Intercept(func(r sim.Request) sim.Fault {
		c.squat()
		name := r.Method + " " + r.Path
		if strings.Contains(r.Route, "{upid}") {
			name = taskID.ReplaceAllString(name, "$1")
		} else if strings.Contains(r.Route, "{volume}") {
			name = backupTime.ReplaceAllString(randomName.ReplaceAllString(name, "*"), "*")
		}
		f := decide(request{name, r.Method != http.MethodGet})
		c.covet(r, f)
		if f == storageLock {
			c.lockStorages()
		}
		return proxmoxFaults[f]
	})
}

// lockStorages outlasts one wait for a storage's lock, which ends after 10 s, but not two.
func (c *cluster) lockStorages() {
	for _, place := range [][2]string{{"", "cephpool"}, {"", "nas1"}, {"pve1", "local-lvm"}, {"pve2", "local-lvm"}, {"pve1", "local"}} {
		assert.NoError(c.t, c.HoldStorageLock(place[0], place[1], 15*time.Second))
	}
}

// covet notes the VMID of a VM that is being destroyed, and one that a broken request may fail to take.
func (c *cluster) covet(r sim.Request, f fault) {
	id := ""
	switch {
	case r.Method == http.MethodDelete && strings.HasSuffix(r.Route, "/{vmid}"):
		id = path.Base(r.Path)
	case r.Method == http.MethodPost && f != none && slices.Contains([]string{"qemu", "lxc", "clone"}, path.Base(r.Route)):
		id = cmp.Or(r.Params.Get("newid"), r.Params.Get("vmid"))
	}
	if vmid, err := strconv.Atoi(id); err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.coveted[vmid] = true
	}
}

func (c *cluster) squat() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for vmid := range c.coveted {
		if _, taken := c.VM(vmid); taken {
			continue
		}
		if err := c.addStranger(vmid); err != nil {
			// The stranger waits for a locked storage like everybody else, and tries again at the next request.
			assert.ErrorContains(c.t, err, "got lock request timeout", "the stranger could not take VMID %d", vmid)
			continue
		}
		delete(c.coveted, vmid)
	}
}

func (c *cluster) addStranger(vmid int) error {
	err := c.AddVM(sim.VMSpec{ID: vmid, Running: true, Config: map[string]string{
		"name": "stranger", "net0": "virtio,bridge=vmbr0",
		"scsi0": "cephpool:1", "scsi1": "local-lvm:1", "scsi2": "nas1:1", "ide2": "cephpool:cloudinit",
	}})
	if err == nil {
		c.strangers[vmid], _ = c.VM(vmid)
	}
	return err
}

func (c *cluster) trespass() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for vmid, was := range c.strangers {
		if now, _ := c.VM(vmid); !reflect.DeepEqual(was, now) {
			err = errors.Join(err, fmt.Errorf("the stranger's VM %d was touched:\n  was %+v\n  now %+v", vmid, was, now))
		}
	}
	return errors.Join(err, c.checkSafetyBackups())
}

// ours lists the VMs that are no stranger's, and the volumes that are in no VM's config.
func (c *cluster) ours() (vms []sim.VM, loose []sim.Volume) {
	c.mu.Lock()
	defer c.mu.Unlock()
	attached := map[string]bool{}
	for _, vm := range c.VMs() {
		for _, volume := range vm.Volumes {
			attached[volume.Node+volume.ID] = volume.Owner != 0
		}
		if _, strange := c.strangers[vm.ID]; !strange {
			vms = append(vms, vm)
		}
	}
	return vms, slices.DeleteFunc(c.Volumes(), func(v sim.Volume) bool { return attached[v.Node+v.ID] || isBackup(v) })
}

func (c *cluster) vms() (ids []int) {
	vms, _ := c.ours()
	for _, vm := range vms {
		ids = append(ids, vm.ID)
	}
	return ids
}

func (c *cluster) starts() map[string]int {
	starts := map[string]int{}
	vms, _ := c.ours()
	for _, vm := range vms {
		if more := vm.Boots - c.boots[vm.ID]; more > 0 {
			starts[nameOf(vm)] += more
		}
	}
	return starts
}

var (
	uuidOrMAC   = regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f-]{27}|(?:[0-9A-F]{2}:){5}[0-9A-F]{2}`)
	vmidNote    = regexp.MustCompile(`"vmid":\d+`)
	containerID = regexp.MustCompile(`container id \S+`)
	// fileToken is how a scenario tells the versions of a file apart.
	fileToken = regexp.MustCompile(`edition-\w+`)
)

const tokenPrefix = "data of "

func (c *cluster) fill() {
	vms, loose := c.ours()
	for _, vm := range vms {
		c.boots[vm.ID] = vm.Boots
		for key, value := range vm.Config {
			for _, id := range uuidOrMAC.FindAllString(value, -1) {
				c.known[id] = true
			}
			if volume := vm.Volumes[key]; volume.Owner == vm.ID && !strings.Contains(volume.ID, "cloudinit") {
				require.NoError(c.t, c.WriteVolume(volume.Node, volume.ID, tokenPrefix+nameOf(vm)+"/"+key))
			}
		}
	}
	for _, volume := range loose {
		if volume.Owner != 0 || strings.HasSuffix(volume.ID, "base.qcow2") {
			require.NoError(c.t, c.WriteVolume(volume.Node, volume.ID, tokenPrefix+volume.ID))
		}
	}
}

func (c *cluster) picture() (lines []string) {
	vms, loose := c.ours()
	for _, vm := range vms {
		lines = append(lines, c.describe(vm)...)
	}
	for _, volume := range loose {
		lines = append(lines, "volume "+randomName.ReplaceAllString(volume.ID, "*")+" "+describeVolume(volume))
	}
	lines = append(lines, c.describeBackups()...)
	lines = append(lines, c.backupJobs()...)
	lines = append(lines, c.configuration()...)
	inventory := c.Inventory()
	lines = append(lines, fmt.Sprintf("%d HA entries, pools %v, tasks %v", len(inventory.HA), inventory.Pools, inventory.RunningTasks))
	if len(inventory.Pools) > 1 {
		lines = append(lines, c.rows("pool", "/pools", "poolid", "comment")...)
	}
	slices.Sort(lines)
	return lines
}

// rows describes what only the API shows: some fields of each row of a listing.
func (c *cluster) rows(label, path string, fields ...string) (lines []string) {
	listing, err := c.Do(http.MethodGet, path, nil)
	require.NoError(c.t, err)
	rows, many := listing.([]any)
	if !many {
		rows = []any{listing}
	}
	for _, row := range rows {
		line := label + ":"
		for _, field := range fields {
			line += fmt.Sprint(" ", row.(map[string]any)[field])
		}
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	return lines
}

func (c *cluster) describe(vm sim.VM) (lines []string) {
	add := func(format string, args ...any) {
		lines = append(lines, nameOf(vm)+" "+fmt.Sprintf(format, args...))
	}
	add("is %s on %s", vm.Status, vm.Node)
	for name, value := range map[string]string{"HA": vm.HAState, "pool": vm.Pool} {
		if value != "" {
			add("%s: %s", name, value)
		}
	}
	name, home := nameOf(vm), pathOf(vm)
	if len(vm.Snapshots) > 0 {
		lines = append(lines, c.rows(name+" snapshot", home+"/snapshot", "name", "description")...)
	}
	if strings.Contains(vm.Config["net0"], "firewall=1") {
		lines = append(lines, c.rows(name+" rule", home+"/firewall/rules", "pos", "action", "dport", "enable")...)
		lines = append(lines, c.rows(name+" firewall", home+"/firewall/options", "enable", "policy_in")...)
	}
	if vm.Login != (sim.Login{}) {
		add("login: %q", vm.Login)
	}
	for key := range vm.Pending {
		add("pending: %s", key)
	}
	for key, value := range vm.Config {
		if volume, ok := vm.Volumes[key]; ok {
			_, options, _ := strings.Cut(value, ",")
			// The server notes a size beside a volume only now and then.
			kept := slices.DeleteFunc(strings.Split(options, ","), func(o string) bool { return strings.HasPrefix(o, "size=") })
			value = strings.TrimSpace(describeVolume(volume) + " " + strings.Join(kept, ","))
			if volume.Owner != vm.ID {
				value += " (borrowed)"
			}
		}
		if strings.HasPrefix(key, "unused") {
			key = "unused"
		}
		if key == "description" {
			value = containerID.ReplaceAllString(value, "ID")
		}
		if key == "cipassword" {
			value, _, _ = strings.Cut(strings.TrimPrefix(value, "$"), "$") // The hash's method, without its salt.
		}
		if key != "meta" {
			add("%s: %s", key, c.anonymous(value))
		}
	}
	return lines
}

func (c *cluster) anonymous(value string) string {
	value = uuidOrMAC.ReplaceAllStringFunc(value, func(id string) string {
		if c.known[id] {
			return "KEPT"
		}
		return "NEW"
	})
	return strings.ReplaceAll(randomName.ReplaceAllString(vmidNote.ReplaceAllString(value, "VMID"), "*"), "\n", " ")
}

func describeVolume(v sim.Volume) string {
	place := strings.TrimSuffix(v.Storage+"@"+v.Node, "@")
	if v.Data != nil {
		return fmt.Sprintf("[%s %s]", place, fileToken.Find(v.Data))
	}
	if !strings.HasPrefix(v.Token, tokenPrefix) {
		v.Token = "blank"
	}
	return fmt.Sprintf("[%s %s %s %s]", place, v.Format, v.Size, v.Token)
}

// transcript lists the requests and the tasks that failed, with each run of polls as one line.
func (c *cluster) transcript() string {
	var lines []string
	previous := ""
	for _, r := range c.Requests() {
		params := maps.Clone(r.Params)
		params.Del("digest")
		line := fmt.Sprintf("%s %s %.200q -> %d", r.Method, taskID.ReplaceAllString(r.Path, "$1"), params, r.Status)
		if line != previous {
			lines, previous = append(lines, r.Time.Format("04:05.000 ")+line), line
		}
	}
	for _, task := range c.Tasks() {
		if task.Failed() {
			lines = append(lines, fmt.Sprintf("%s task %s %s: %s", task.End.Format("04:05.000"), task.Type, task.ID, task.ExitStatus))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}
