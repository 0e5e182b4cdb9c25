package opennebulasim

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/internal/specfile"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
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
	Users     []User         `yaml:"users"`
	// Guests says how guests behave, by VM name. The name "*" covers all others.
	Guests map[string]Guest `yaml:"guests"`
	// Downloads says what an image's PATH holds. Any other URL holds a 2 GiB image.
	Downloads map[string]Download `yaml:"downloads"`
	// Durations overrides how long steps take, before [Options.Speed] divides them.
	Durations map[Step]time.Duration `yaml:"durations"`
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

// mib rounds up to the unit that the server counts in.
func (s Size) mib() int { return int((s + MiB - 1) / MiB) }

// HostSpec describes a hypervisor.
type HostSpec struct {
	Name   string `yaml:"name"`
	CPUs   int    `yaml:"cpus"`   // default 512
	Memory Size   `yaml:"memory"` // default 2T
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
	Driver   string `yaml:"driver"`
	Capacity Size   `yaml:"capacity"` // default 16T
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
	Size      Size   `yaml:"size"`      // default 2G
}

// TemplateSpec describes a VM template that every user may use.
type TemplateSpec struct {
	Name string `yaml:"name"`
	Body string `yaml:"body"` // in OpenNebula's text or XML syntax
}

// User describes a user. Ids count from 2.
type User struct {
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
	Size    Size `yaml:"size"` // default 2G
	Missing bool `yaml:"missing"`
}

const (
	firstCustomID    = 100
	defaultImageSize = 2 * GiB
)

// DefaultSpec returns the default cloud, to be changed at will.
func DefaultSpec() *Spec {
	return &Spec{
		Hosts: []HostSpec{{Name: "host0"}, {Name: "host1"}},
		Datastores: []DatastoreSpec{
			{Name: "system", Type: "system", Capacity: 64 * TiB}, {Name: "default"}, {Name: "files", Type: "file", Driver: "ssh"},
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
		h.CPUs, h.Memory, h.Hypervisor = cmp.Or(h.CPUs, 512), cmp.Or(h.Memory, 2*TiB), keyword(h.Hypervisor, "kvm")
	})
	imageDatastore := ""
	full.Datastores = completed(full.Datastores, stock.Datastores, func(d *DatastoreSpec) {
		d.Type, d.Driver, d.Capacity = keyword(d.Type, "image"), keyword(d.Driver, "shared"), cmp.Or(d.Capacity, 16*TiB)
		imageDatastore = cmp.Or(imageDatastore, pick(d.Type == "image", d.Name, ""))
	})
	full.Networks = completed(full.Networks, stock.Networks, func(n *NetworkSpec) {
		n.Size, n.Bridge, n.Driver = cmp.Or(n.Size, 200), cmp.Or(n.Bridge, "br0"), keyword(n.Driver, "fw")
	})
	full.Images = completed(full.Images, stock.Images, func(i *ImageSpec) {
		i.Datastore, i.Size = cmp.Or(i.Datastore, imageDatastore), cmp.Or(i.Size, defaultImageSize)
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

// ParseSpec reads a [Spec] from YAML. It refuses unknown keys, and its errors name the line.
func ParseSpec(data []byte) (*Spec, error) {
	spec := &Spec{}
	file, err := specfile.Decode(data, spec)
	if err != nil {
		return nil, err
	}
	if mistake := spec.withDefaults().validate(); mistake != nil {
		return nil, fmt.Errorf("line %d: %w", file.Line(mistake.section, mistake.entry), mistake)
	}
	return spec, nil
}

// UnmarshalText reads a size such as 40G, 1.5T or "512 MiB". Every unit is binary.
func (s *Size) UnmarshalText(text []byte) error {
	size, err := specfile.ParseSize(string(text))
	*s = Size(size)
	return err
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
		problem = cmp.Or(nameProblem(name), problem)
		if problem != "" {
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
		checkEntries("users", s.Users, []string{adminName, "serveradmin"}, User.check),
		s.checkMaps(),
	)
}

func oneOf[T ~string](field string, value T, allowed []T) string {
	return pick(slices.Contains(allowed, value), "", fmt.Sprintf("unknown %s %q: use one of %v", field, value, allowed))
}

func positive(field string, value int) string {
	return pick(value > 0 && value < 1<<40, "", field+" must be positive and plausible")
}

func (h HostSpec) check() (string, string) {
	attributes := pick(tmpl.Template{{Name: "A", Vector: h.Attributes}}.Storable(), "", "attributes need names of letters, digits and _, and values without ]]>")
	return h.Name, cmp.Or(positive("cpus", h.CPUs), positive("memory", h.Memory.mib()), oneOf("hypervisor", h.Hypervisor, []string{"kvm", "dummy"}), attributes)
}

func (d DatastoreSpec) check() (string, string) {
	return d.Name, cmp.Or(oneOf("type", d.Type, sortedKeys(datastoreTypes)), oneOf("driver", d.Driver, sortedKeys(transferDrivers)), positive("capacity", d.Capacity.mib()))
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
	return i.Name, cmp.Or(oneOf("image datastore", i.Datastore, names), positive("size", i.Size.mib()))
}

func (t TemplateSpec) check() (string, string) {
	body, err := tmpl.Parse(t.Body)
	if err != nil {
		return t.Name, "body: " + err.Error()
	}
	return t.Name, pick(body.Storable(), "", "body: the server cannot store a key that starts with a digit, or ]]> in a value")
}

func (u User) check() (string, string) {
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
		if problem := positive("size", cmp.Or(s.Downloads[url].Size, MiB).mib()); problem != "" {
			return &specError{"downloads", url, problem}
		}
	}
	return nil
}
