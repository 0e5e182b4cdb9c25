package opennebulasim

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"math"
	mathrand "math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
)

// DefaultVersion is the release that is simulated unless another is asked for.
const DefaultVersion = "7.4"

// Options describe a cloud. The zero value is the default cloud, at its real speed.
type Options struct {
	// Version is the server's version, from "5.12" to any "7.x". The default is [DefaultVersion].
	Version string
	// Speed divides every simulated duration. The default is 1.
	Speed float64
	// Faults holds names from [FaultNames].
	Faults []string
	// Spec lists the hosts, datastores and other objects. The default is [DefaultSpec].
	Spec *Spec
}

// Cloud is one simulated OpenNebula front end. Its methods are safe for concurrent use.
type Cloud struct {
	version     version
	versionText string
	speed       float64
	password    string
	secret      string
	started     time.Time
	installed   time.Time
	methods     map[string]method

	slots     chan struct{}
	closed    chan struct{}
	closeOnce sync.Once
	serving   sync.WaitGroup

	mu sync.Mutex
	// now is the time of the event being run, or of the call being served.
	now    time.Time
	events []event
	cause  *cause

	servers []*http.Server

	faults    map[string]bool
	durations map[Step]time.Duration
	failures  map[Step][]string

	hosts      map[int]*host
	datastores map[int]*datastore
	networks   map[int]*network
	secGroups  map[int]*securityGroup
	templates  map[int]*vmTemplate
	images     map[int]*image
	vms        map[int]*vm

	nextContent int

	// The parts of the server. The front takes mu by itself, and the others run with it held.
	accounts      accountManager
	system        systemAPI
	actions       actionAPI
	lifecycle     lifecycleManager
	creation      vmCreation
	configuration configurationAPI
	contexts      contextBuilder
	disks         diskManager
	nics          nicManager
	hypervisor    hypervisor
	front         httpFront
	imageManager  imageManager
	templateAPI   templateAPI
	scheduler     scheduler
	placement     placement
	reporter      reporter
}

// New makes a cloud with an identity of its own. Under testing/synctest, call it inside the bubble.
func New(opts Options) (*Cloud, error) {
	v, text, err := parseVersion(cmp.Or(strings.TrimSpace(opts.Version), DefaultVersion))
	if err != nil {
		return nil, err
	}
	if opts.Speed < 0 || math.IsNaN(opts.Speed) || math.IsInf(opts.Speed, 0) {
		return nil, fmt.Errorf("speed %v is not a positive number", opts.Speed)
	}
	spec := opts.Spec.withDefaults()
	if err := spec.validate(); err != nil {
		return nil, err
	}
	now := time.Now()
	c := &Cloud{
		version: v, versionText: text, speed: cmp.Or(opts.Speed, 1), faults: map[string]bool{},
		password: cmp.Or(spec.Password, rand.Text()), secret: rand.Text(),
		started: now, now: now, installed: now.Add(-time.Hour - mathrand.N(5*365*24*time.Hour)),
		slots: make(chan struct{}, maxConnections), closed: make(chan struct{}), cause: &cause{},
		failures: map[Step][]string{}, vms: map[int]*vm{},
	}
	c.assemble()
	c.install(spec)
	for _, name := range opts.Faults {
		if err := c.SetFault(name, true); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// assemble gives the cloud its parts, and the table that leads calls to them.
func (c *Cloud) assemble() {
	c.accounts = accountManager{cloud: c}
	c.system = systemAPI{cloud: c}
	c.actions = actionAPI{cloud: c}
	c.lifecycle = lifecycleManager{cloud: c}
	c.creation = vmCreation{cloud: c}
	c.configuration = configurationAPI{cloud: c}
	c.contexts = contextBuilder{cloud: c, ciphers: map[string]string{}}
	c.disks = diskManager{cloud: c}
	c.nics = nicManager{cloud: c}
	c.hypervisor = hypervisor{cloud: c}
	c.front = httpFront{cloud: c}
	c.imageManager = imageManager{cloud: c}
	c.templateAPI = templateAPI{cloud: c}
	c.scheduler = scheduler{cloud: c}
	c.placement = placement{cloud: c}
	c.reporter = reporter{cloud: c}
	c.methods = c.methodTable()
}

// Close stops every listener and ends the requests that are still waiting.
func (c *Cloud) Close() {
	c.closeOnce.Do(func() { close(c.closed) })
	c.mu.Lock()
	servers := c.servers
	c.servers = nil
	c.mu.Unlock()
	for _, server := range servers {
		_ = server.Close()
	}
	c.serving.Wait()
}

// Credentials returns the administrator's name and password.
func (c *Cloud) Credentials() (username, password string) { return adminName, c.password }

// version is 100 times the major number plus the minor one.
type version int

var versionPattern = regexp.MustCompile(`^[vV]?(\d)(?:\.(\d{1,2}))?((?:\.\d+){0,2})$`)

func parseVersion(text string) (version, string, error) {
	if m := versionPattern.FindStringSubmatch(text); m != nil {
		if v := version(tmpl.Number(m[1])*100 + tmpl.Number(m[2])); v >= 512 && v < 800 {
			return v, fmt.Sprintf("%d.%d%s", v/100, v%100, cmp.Or(m[3], ".0")), nil
		}
	}
	return 0, "", fmt.Errorf("version %q is not simulated: use one from 5.12 to 7.x, such as 6.10", text)
}

// An event is something that the cloud does later by itself.
type event struct {
	due   time.Time
	cause *cause
	run   func()
}

// A cause is the request that a chain of events stems from.
type cause struct {
	user      *user
	requestID int
	// failStep makes the next driver step of the chain fail.
	failStep bool
	// actor is who sent the request, for the referee of a test.
	actor *referee.Actor
}

// enter locks the cloud and runs the events that have fallen due, each with now set to its own time.
// Callers see the same as with timers, and no goroutine is needed. It returns the function that unlocks.
func (c *Cloud) enter() func() {
	c.mu.Lock()
	caughtUp := false
	defer func() {
		// net/http recovers from a handler's panic, so the lock must not stay held after one.
		if !caughtUp {
			c.mu.Unlock()
		}
	}()
	now := time.Now()
	for len(c.events) > 0 && !c.events[0].due.After(now) {
		next := c.events[0]
		c.events = c.events[1:]
		c.now, c.cause = next.due, next.cause
		next.run()
	}
	c.now, c.cause = now, &cause{user: c.accounts.users[0]}
	caughtUp = true
	return c.mu.Unlock
}

// at schedules run. Events due at the same time keep their order.
func (c *Cloud) at(due time.Time, run func()) {
	i, _ := slices.BinarySearchFunc(c.events, due, func(e event, t time.Time) int {
		return cmp.Or(e.due.Compare(t), -1)
	})
	c.events = slices.Insert(c.events, i, event{due, c.cause, run})
}

func (c *Cloud) after(step Step, run func()) { c.at(c.now.Add(c.duration(step)), run) }

func (c *Cloud) duration(step Step) time.Duration { return c.scaled(c.durations[step]) }

func (c *Cloud) scaled(d time.Duration) time.Duration { return time.Duration(float64(d) / c.speed) }

// stamp is the time as the server writes it into messages.
func (c *Cloud) stamp() string { return c.now.UTC().Format(time.ANSIC) }

// newContent returns a token for data that exists nowhere else.
func (c *Cloud) newContent() string {
	c.nextContent++
	return "empty-" + strconv.Itoa(c.nextContent)
}

func pick[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

// inOrder returns the values of a pool by ascending id.
func inOrder[T any](pool map[int]T) []T {
	values := make([]T, 0, len(pool))
	for _, id := range sortedKeys(pool) {
		values = append(values, pool[id])
	}
	return values
}

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K {
	keys := make([]K, 0, len(m))
	for key := range m {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return keys
}

// install creates the objects of a complete and valid spec.
func (c *Cloud) install(s *Spec) {
	c.durations, c.hypervisor.guests, c.imageManager.downloads = defaultDurations(c.version), map[string]Guest{}, map[string]Download{}
	maps.Copy(c.durations, s.Durations)
	maps.Copy(c.hypervisor.guests, s.Guests)
	maps.Copy(c.imageManager.downloads, s.Downloads)

	c.accounts.groups = map[int]string{0: adminName, 1: "users"}
	c.accounts.users = map[int]*user{0: {0, 0, adminName, c.password}, 1: {1, 0, "serveradmin", digest(c.secret)}}
	for _, u := range s.Users {
		c.accounts.addUser(u)
	}
	c.hosts, c.networks, c.datastores = map[int]*host{}, map[int]*network{}, map[int]*datastore{}
	for id, h := range s.Hosts {
		c.hosts[id] = &host{object: object{id: id, name: h.Name, granted: manage}, spec: h}
	}
	for id, n := range s.Networks {
		c.networks[id] = &network{object: object{id: id, name: n.Name, permissions: ownerOnly, granted: use}, spec: n, leases: map[int]int{}}
	}
	custom := firstCustomID
	for _, d := range s.Datastores {
		id := slices.Index([]string{"system", "default", "files"}, d.Name)
		if id < 0 {
			id, custom = custom, custom+1
		}
		c.datastores[id] = &datastore{object{id: id, name: d.Name, permissions: [9]int{1, 1, 0, 1}, granted: use}, d}
	}
	c.secGroups = map[int]*securityGroup{0: {object{name: "default", permissions: usableByAll}}}
	for i, name := range s.SecurityGroups {
		c.secGroups[firstCustomID+i] = &securityGroup{object{id: firstCustomID + i, name: name, permissions: usableByAll}}
	}
	c.installCatalog(s)
}

func (c *Cloud) installCatalog(s *Spec) {
	c.images, c.templates = map[int]*image{}, map[int]*vmTemplate{}
	c.imageManager.nextID, c.templateAPI.nextID = len(s.Images), len(s.Templates)
	registered := c.installed.Unix()
	for id, spec := range s.Images {
		store, _ := datastoreKind.named(c, 0, spec.Datastore)
		img := &image{
			object: object{id: id, name: spec.Name, permissions: usableByAll}, datastore: store, kind: "OS", size: spec.Size.mib(),
			format: cmp.Or(store.driver().format, "qcow2"), registered: registered, modified: registered, cloneOf: -1,
			template: tmpl.Template{{Name: "DEV_PREFIX", Value: "vd"}},
		}
		if c.version < 600 {
			img.template.Set("DRIVER", img.format)
		}
		img.judged = c.cause.actor.MakeImage(id, nil, nil)
		c.images[id] = img
		c.imageManager.finish(img, "image:"+spec.Name)
	}
	for id, spec := range s.Templates {
		body, _ := tmpl.Parse(spec.Body)
		body.Remove("NAME")
		c.templates[id] = &vmTemplate{object{id: id, name: spec.Name, permissions: usableByAll}, registered, body}
	}
}
