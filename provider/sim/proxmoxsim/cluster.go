// Package proxmoxsim simulates a Proxmox VE cluster behind its HTTP API.
//
// It keeps the real server's awkward habits: tasks take time, locks time out, changes stay
// pending, failed frees are swallowed and "not found" is a 500. It runs no guest and never
// contacts another host.
//
// Serve a [Cluster] over HTTPS with [Cluster.Listen], or in memory with [Cluster.Transport],
// which also works inside a testing/synctest bubble. Every method is safe for concurrent use.
package proxmoxsim

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/flock"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/identity"
)

// DefaultVersion is the Proxmox VE release simulated when [Options] names none.
const DefaultVersion = "9.1"

// Options configure a [Cluster]. The zero value is the default cluster in real time.
type Options struct {
	// Version is the Proxmox VE release, from "8.2" to "9.2".
	Version string
	// Speed divides every simulated duration except the life of a login ticket. Zero means 1.
	Speed float64
	// Faults are names from [FaultNames].
	Faults []string
	// Spec describes the cluster. Nil means [DefaultSpec].
	Spec *Spec
}

// How the code is laid out:
//
//   - A request goes through http.go, dispatch.go and a route's handler, as a [call].
//   - Whatever takes time runs as a [proc]: a call, a task or a daemon. It works on volumes through
//     [volumeOps], and on VMs through [diskOps], [pendingOps], [powerOps] and [migrationOps].
//   - The cluster's state is held by subject: [accessControl], [storageSet], [haManager] and so on.
//   - Storages are in storage*.go, and what differs between their types is in internal/storagetype.
//   - QEMU VMs are in vm*.go and containers in ct*.go. Both are a [vm]. The syntax of their options is in internal/config.

// Cluster is a simulated Proxmox VE cluster, and the [http.Handler] of its API.
type Cluster struct {
	version  config.Release
	speed    float64
	timings  Timings
	identity *identity.Identity
	born     time.Time
	done     chan struct{}
	procs    sync.WaitGroup

	// mu guards everything below. A simulated process holds it while it runs, and lets go
	// of it whenever it waits.
	mu          sync.Mutex
	closed      bool
	servers     []*http.Server
	faults      map[string]bool
	interceptor func(Request) Fault
	requests    []Request
	name        string
	tagStyle    string
	guest       Guest
	nodes       nodeList
	vms         map[int]*vm
	flocks      map[string]*flock.Lock
	tasks       []*task
	tasksByID   map[string]*task
	lastPID     int
	pools       poolSet
	mappings    map[string]*mapping
	downloads   map[string]Download
	replication map[string]*replicationJob
	backupJobs  backupJobs
	ha          haManager
	access      accessControl
	storages    storageSet
	stats       statistics
	guests      guestSystems
	firewall    clusterFirewall
	sdn         sdnManager
}

var versionPattern = regexp.MustCompile(`^v?(\d+\.\d+)(\.\d+)?$`)

// New builds a cluster with an identity of its own. Close it when done.
func New(opts Options) (*Cluster, error) {
	m := versionPattern.FindStringSubmatch(strings.TrimSpace(cmp.Or(opts.Version, DefaultVersion)))
	if m == nil || config.Releases[m[1]] == 0 {
		return nil, fmt.Errorf("unknown Proxmox VE version %q: use one of %s", opts.Version, choices(config.Releases))
	}
	if opts.Speed < 0 || math.IsNaN(opts.Speed) || math.IsInf(opts.Speed, 0) {
		return nil, fmt.Errorf("speed must be a positive number, not %v", opts.Speed)
	}
	c := &Cluster{
		version: config.Releases[m[1]], speed: cmp.Or(opts.Speed, 1), born: time.Now(), done: make(chan struct{}),
		faults: map[string]bool{}, vms: map[int]*vm{}, flocks: map[string]*flock.Lock{},
		tasksByID: map[string]*task{}, lastPID: 4000,
		pools:    poolSet{},
		mappings: map[string]*mapping{}, downloads: map[string]Download{},
		replication: map[string]*replicationJob{},
	}
	c.access = accessControl{
		cluster: c, accounts: map[string]*account{}, tickets: map[string]ticket{},
		groups: config.Settings{}, roles: map[string][]string{}, acl: map[string][]aclEntry{},
	}
	c.firewall = clusterFirewall{groups: map[string]*securityGroup{}, sets: map[string]*ipSet{}, aliases: map[string]config.Settings{}}
	c.sdn = sdnManager{staged: newSDNConfig(), running: newSDNConfig()}
	c.storages = storageSet{cluster: c, backing: map[string]*store{}}
	c.ha = haManager{cluster: c, resources: map[int]*haResource{}, sections: map[string]config.Settings{}}
	c.stats = statistics{cluster: c, samples: map[int]sample{}}
	c.guests = guestSystems{cluster: c, leases: map[string]int{}}
	var err error
	c.identity, err = identity.New()
	if err != nil {
		return nil, err
	}
	for _, name := range opts.Faults {
		if err := c.SetFault(name, true); err != nil {
			return nil, err
		}
	}
	if err := c.build(opts.Spec.withDefaults()); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close stops every listener and task, and returns once they have ended.
func (c *Cluster) Close() {
	c.mu.Lock()
	if !c.closed {
		c.closed = true
		close(c.done)
	}
	servers := c.servers
	c.mu.Unlock()
	for _, server := range servers {
		_ = server.Close()
	}
	c.procs.Wait()
}

// enter takes the cluster's mutex. Nothing changes while nobody holds it, so this is also the
// place to catch up on the statistics daemon, which then needs no timer.
func (c *Cluster) enter() {
	c.mu.Lock()
	if round := c.age().Truncate(statsInterval); round > c.stats.lastSample {
		c.stats.lastSample = round
		c.stats.takeSamples()
	}
}

func (c *Cluster) leave() { c.mu.Unlock() }

// since is the simulated time that has passed since t.
func (c *Cluster) since(t time.Time) time.Duration {
	return time.Duration(min(float64(time.Since(t))*c.speed, 1<<62))
}

func (c *Cluster) age() time.Duration { return c.since(c.born) }

// onClock is how long a simulated duration takes on the caller's clock.
func (c *Cluster) onClock(d time.Duration) time.Duration {
	return time.Duration(min(float64(d)/c.speed, 1<<62))
}

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

func choices[V any](m map[string]V) string { return strings.Join(sortedKeys(m), ", ") }

func sortedValues[K cmp.Ordered, V any](m map[K]V) (values []V) {
	for _, key := range sortedKeys(m) {
		values = append(values, m[key])
	}
	return values
}
