package opennebulasim

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Spec describes what a cloud holds when it starts. A nil list stands for that of [DefaultSpec].
// Objects get their ids in the order listed, as they would if created one by one.
type Spec struct {
	// Password is the administrator's. The default is a random one.
	Password   string          `yaml:"password"`
	Hosts      []HostSpec      `yaml:"hosts"`
	Datastores []DatastoreSpec `yaml:"datastores"`
	Networks   []NetworkSpec   `yaml:"networks"`
	// SecurityGroups names the groups besides "default", which always exists. Their ids start at 100.
	SecurityGroups []string    `yaml:"securityGroups"`
	Images         []ImageSpec `yaml:"images"`
	// Templates has its default only where Images and Networks have theirs.
	Templates []TemplateSpec `yaml:"templates"`
	Users     []UserSpec     `yaml:"users"`
	// Guests says how guests behave, by VM name. The name "*" covers all others.
	Guests map[string]Guest `yaml:"guests"`
	// Downloads says what an image's PATH holds. Any other URL holds a 2 GiB image.
	Downloads map[string]Download `yaml:"downloads"`
	// Durations overrides how long steps take, before [Options.Speed] divides them.
	Durations map[Step]time.Duration `yaml:"durations"`
}

// HostSpec describes a hypervisor.
type HostSpec struct {
	Name      string `yaml:"name"`
	CPUs      int    `yaml:"cpus"`      // default 512
	MemoryMiB int    `yaml:"memoryMiB"` // default 2 TiB
	// Hypervisor is "kvm" by default. A "dummy" one grows a running VM beyond VCPU_MAX and MEMORY_MAX.
	Hypervisor string `yaml:"hypervisor"`
	// Attributes can be tested in SCHED_REQUIREMENTS.
	Attributes map[string]string `yaml:"attributes"`
}

// DatastoreSpec describes a datastore. Those named system, default and files have the ids 0, 1 and
// 2, and the others count from 100.
type DatastoreSpec struct {
	Name string `yaml:"name"`
	Type string `yaml:"type"` // image (default), system or file
	// Driver is the transfer driver: shared (default), qcow2, ceph, dummy, or ssh or local, with
	// which a VM works on a copy of a persistent image that is written back at the end.
	Driver  string `yaml:"driver"`
	SizeMiB int    `yaml:"sizeMiB"` // default 16 TiB
}

// NetworkSpec describes a virtual network with one address range.
type NetworkSpec struct {
	Name       string `yaml:"name"`
	FirstIP    string `yaml:"firstIp"`    // without it, the network leases no IPv4 addresses
	Size       int    `yaml:"size"`       // default 200
	IPv6Prefix string `yaml:"ipv6Prefix"` // such as 2001:db8::
	Mask       string `yaml:"mask"`
	Gateway    string `yaml:"gateway"`
	DNS        string `yaml:"dns"`
	Bridge     string `yaml:"bridge"` // default br0
	Driver     string `yaml:"driver"` // default fw
}

// ImageSpec describes an OS image that every user may use.
type ImageSpec struct {
	Name      string `yaml:"name"`
	Datastore string `yaml:"datastore"` // default: the first image datastore
	SizeMiB   int    `yaml:"sizeMiB"`   // default 2048
}

// TemplateSpec describes a VM template that every user may use.
type TemplateSpec struct {
	Name string `yaml:"name"`
	Body string `yaml:"body"` // in OpenNebula's text or XML syntax
}

// UserSpec describes a user. Ids count from 2.
type UserSpec struct {
	Name     string `yaml:"name"`
	Password string `yaml:"password"`
	Group    string `yaml:"group"` // default users; members of oneadmin are administrators
}

// Guest says how the system inside a VM behaves. The zero value obeys the power button, runs an
// agent, and reports READY to OneGate if its context has TOKEN=YES and REPORT_READY=YES.
type Guest struct {
	IgnoresACPI bool `yaml:"ignoresAcpi"`
	NoAgent     bool `yaml:"noAgent"`
	NeverReady  bool `yaml:"neverReady"`
	// Addresses, if set, is what the agent reports in place of the leased and link-local addresses.
	// Before 7.4 no stock probe asks the agent, so nothing else is ever reported.
	Addresses []string `yaml:"addresses"`
}

// Download is a pretended file.
type Download struct {
	SizeMiB int  `yaml:"sizeMiB"` // default 2048
	Missing bool `yaml:"missing"`
}

const (
	firstCustomID   = 100
	defaultImageMiB = 2048
)

// DefaultSpec returns the default cloud, to be changed at will.
func DefaultSpec() *Spec {
	return &Spec{
		Hosts: []HostSpec{{Name: "host0"}, {Name: "host1"}},
		Datastores: []DatastoreSpec{
			{Name: "system", Type: "system", SizeMiB: 64 << 20}, {Name: "default"}, {Name: "files", Type: "file", Driver: "ssh"},
			{Name: "fast"}, {Name: "system2", Type: "system"},
		},
		Networks:       []NetworkSpec{{Name: "private", FirstIP: "10.0.0.10", Size: 1000, Mask: "255.255.0.0", Gateway: "10.0.0.1", DNS: "10.0.0.2"}},
		SecurityGroups: []string{"web", "ssh"},
		Images:         []ImageSpec{{Name: "debian-12"}},
		Templates: []TemplateSpec{{Name: "debian-12", Body: `CPU=1
VCPU=1
MEMORY=1024
DISK=[IMAGE="debian-12",IMAGE_UNAME="oneadmin"]
NIC=[NETWORK="private",NETWORK_UNAME="oneadmin"]
CONTEXT=[NETWORK="YES",SSH_PUBLIC_KEY="$USER[SSH_PUBLIC_KEY]"]
GRAPHICS=[TYPE="VNC",LISTEN="0.0.0.0"]
OS=[ARCH="x86_64"]
LOGO="images/logos/debian.png"`}},
	}
}

// withDefaults returns a copy in which nothing is left out.
func (s *Spec) withDefaults() *Spec {
	full, stock := *cmp.Or(s, &Spec{}), DefaultSpec()
	if full.Templates == nil && full.Images == nil && full.Networks == nil {
		full.Templates = stock.Templates
	}
	full.SecurityGroups = pick(full.SecurityGroups == nil, stock.SecurityGroups, full.SecurityGroups)
	full.Hosts = completed(full.Hosts, stock.Hosts, func(h *HostSpec) {
		h.CPUs, h.MemoryMiB, h.Hypervisor = cmp.Or(h.CPUs, 512), cmp.Or(h.MemoryMiB, 2<<20), keyword(h.Hypervisor, "kvm")
	})
	imageDatastore := ""
	full.Datastores = completed(full.Datastores, stock.Datastores, func(d *DatastoreSpec) {
		d.Type, d.Driver, d.SizeMiB = keyword(d.Type, "image"), keyword(d.Driver, "shared"), cmp.Or(d.SizeMiB, 16<<20)
		imageDatastore = cmp.Or(imageDatastore, pick(d.Type == "image", d.Name, ""))
	})
	full.Networks = completed(full.Networks, stock.Networks, func(n *NetworkSpec) {
		n.Size, n.Bridge, n.Driver = cmp.Or(n.Size, 200), cmp.Or(n.Bridge, "br0"), keyword(n.Driver, "fw")
	})
	full.Images = completed(full.Images, stock.Images, func(i *ImageSpec) {
		i.Datastore, i.SizeMiB = cmp.Or(i.Datastore, imageDatastore), cmp.Or(i.SizeMiB, defaultImageMiB)
	})
	return &full
}

func keyword(given, fallback string) string {
	return cmp.Or(strings.ToLower(strings.TrimSpace(given)), fallback)
}

func completed[T any](given, stock []T, complete func(*T)) []T {
	list := slices.Clone(pick(given == nil, stock, given))
	for i := range list {
		complete(&list[i])
	}
	return list
}

// A specError is a mistake in one entry of a section, which has an index or a key.
type specError struct {
	section string
	entry   any
	problem string
}

func (e *specError) Error() string { return fmt.Sprintf("%s[%v]: %s", e.section, e.entry, e.problem) }

// checkEntries returns the first mistake in a list. check gives an entry's name and its problem, if any.
func checkEntries[T any](section string, list []T, reserved []string, check func(T) (name, problem string)) *specError {
	seen := reserved
	for i, entry := range list {
		name, problem := check(entry)
		if slices.Contains(seen, name) {
			problem = fmt.Sprintf("the name %q is taken: choose another", name)
		}
		if problem = cmp.Or(nameProblem(name), problem); problem != "" {
			return &specError{section, i, problem}
		}
		seen = append(seen, name)
	}
	return nil
}

func (s *Spec) validate() *specError {
	return cmp.Or(
		checkEntries("hosts", s.Hosts, nil, HostSpec.check),
		checkEntries("datastores", s.Datastores, nil, DatastoreSpec.check),
		checkEntries("networks", s.Networks, nil, NetworkSpec.check),
		checkEntries("securityGroups", s.SecurityGroups, []string{"default"}, func(name string) (string, string) { return name, "" }),
		checkEntries("images", s.Images, nil, s.checkImage),
		checkEntries("templates", s.Templates, nil, TemplateSpec.check),
		checkEntries("users", s.Users, []string{adminName, "serveradmin"}, UserSpec.check),
		s.checkMaps(),
	)
}

func oneOf[T ~string](field string, value T, allowed []T) string {
	return pick(slices.Contains(allowed, value), "", fmt.Sprintf("unknown %s %q: use one of %v", field, value, allowed))
}

func positive(field string, value int) string {
	return pick(value > 0 && value < 1<<40, "", fmt.Sprintf("%s is %d: use a positive number of a plausible size", field, value))
}

func (h HostSpec) check() (string, string) {
	attributes := pick(template{{name: "A", vector: h.Attributes}}.storable(), "", "attributes need names of letters, digits and _, and values without ]]>")
	return h.Name, cmp.Or(positive("cpus", h.CPUs), positive("memoryMiB", h.MemoryMiB), oneOf("hypervisor", h.Hypervisor, []string{"kvm", "dummy"}), attributes)
}

func (d DatastoreSpec) check() (string, string) {
	return d.Name, cmp.Or(oneOf("type", d.Type, sortedKeys(datastoreTypes)), oneOf("driver", d.Driver, sortedKeys(transferDrivers)), positive("sizeMiB", d.SizeMiB))
}

func (n NetworkSpec) check() (string, string) {
	const maxSize = 1 << 16
	address := func(field, text, example string) string {
		a, err := netip.ParseAddr(text)
		ok := text == "" || err == nil && a.Is4() == netip.MustParseAddr(example).Is4()
		return pick(ok, "", fmt.Sprintf("%s is %q: write an address such as %s", field, text, example))
	}
	return n.Name, cmp.Or(address("firstIp", n.FirstIP, "10.0.0.10"), address("mask", n.Mask, "255.255.255.0"),
		address("gateway", n.Gateway, "10.0.0.1"), address("ipv6Prefix", n.IPv6Prefix, "2001:db8::"),
		pick(n.Size > 0 && n.Size <= maxSize, "", fmt.Sprintf("size is %d: use 1 to %d", n.Size, maxSize)))
}

func (s *Spec) checkImage(i ImageSpec) (string, string) {
	var names []string
	for _, d := range s.Datastores {
		if d.Type == "image" {
			names = append(names, d.Name)
		}
	}
	if len(names) == 0 {
		return i.Name, "no datastore can hold it: list one of type image, or write images: []"
	}
	return i.Name, cmp.Or(oneOf("image datastore", i.Datastore, names), positive("sizeMiB", i.SizeMiB))
}

func (t TemplateSpec) check() (string, string) {
	body, err := parseTemplate(t.Body)
	if err != nil {
		return t.Name, "body: " + err.Error()
	}
	return t.Name, pick(body.storable(), "", "body: the server cannot store a key that starts with a digit, or ]]> in a value")
}

func (u UserSpec) check() (string, string) {
	return u.Name, pick(u.Password == "", "give the user a password", "")
}

func (s *Spec) checkMaps() *specError {
	for _, step := range sortedKeys(s.Durations) {
		negative := pick(s.Durations[step] < 0, "a duration cannot be negative", "")
		if problem := cmp.Or(oneOf("step", step, sortedKeys(defaultDurations(0))), negative); problem != "" {
			return &specError{"durations", string(step), problem}
		}
	}
	for _, url := range sortedKeys(s.Downloads) {
		if problem := positive("sizeMiB", cmp.Or(s.Downloads[url].SizeMiB, 1)); problem != "" {
			return &specError{"downloads", url, problem}
		}
	}
	return nil
}

// install creates the objects of a complete and valid spec.
func (c *Cloud) install(s *Spec) {
	c.durations, c.guests, c.downloads = defaultDurations(c.version), map[string]Guest{}, map[string]Download{}
	maps.Copy(c.durations, s.Durations)
	maps.Copy(c.guests, s.Guests)
	maps.Copy(c.downloads, s.Downloads)

	c.groups = map[int]string{0: adminName, 1: "users"}
	c.users = map[int]*user{0: {0, 0, adminName, c.password}, 1: {1, 0, "serveradmin", digest(c.secret)}}
	for _, u := range s.Users {
		c.addUser(u)
	}
	c.hosts, c.networks, c.datastores = map[int]*host{}, map[int]*network{}, map[int]*datastore{}
	for id, h := range s.Hosts {
		c.hosts[id] = &host{object{id: id, name: h.Name, granted: manage}, h}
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
	c.nextImage, c.nextTemplate = len(s.Images), len(s.Templates)
	registered := c.installed.Unix()
	for id, spec := range s.Images {
		store, _ := datastoreKind.named(c, 0, spec.Datastore)
		img := &image{
			object: object{id: id, name: spec.Name, permissions: usableByAll}, datastore: store, kind: "OS", size: spec.SizeMiB,
			format: cmp.Or(store.driver().format, "qcow2"), registered: registered, modified: registered, cloneOf: -1,
			template: template{{name: "DEV_PREFIX", value: "vd"}},
		}
		c.images[id] = img
		c.finishImage(img, "image:"+spec.Name)
	}
	for id, spec := range s.Templates {
		body, _ := parseTemplate(spec.Body)
		body.remove("NAME")
		c.templates[id] = &vmTemplate{object{id: id, name: spec.Name, permissions: usableByAll}, registered, body}
	}
}
