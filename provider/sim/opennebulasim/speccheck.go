package opennebulasim

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
)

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
