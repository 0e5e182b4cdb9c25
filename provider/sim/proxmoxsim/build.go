package proxmoxsim

import (
	"cmp"
	"fmt"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/flock"
)

// specError is a mistake in a Spec, at a path spelled like the keys of a cluster file.
type specError struct {
	path []any
	err  error
}

func (e *specError) Error() string { return fmt.Sprintf("spec %v: %v", e.path, e.err) }

func (c *Cluster) build(spec Spec) error {
	c.name, c.guest, c.tagStyle, c.timings = spec.Name, spec.Guest, spec.TagStyle, spec.Timings.withDefaults()
	c.access.addBuiltinAccounts()
	var first error
	step := func(fn func(p *proc), path ...any) {
		if first != nil {
			return
		}
		if err := c.stage(fn); err != nil {
			first = &specError{path, err}
		}
	}
	each := func(section string, n int, fn func(p *proc, i int)) {
		for i := range n {
			step(func(p *proc) { fn(p, i) }, section, i)
		}
	}
	step(func(*proc) { dieIf(len(spec.Nodes) == 0, "a cluster needs at least one node") }, "nodes")
	step(func(*proc) { refuseNegative(spec.Timings) }, "timings")
	step(func(*proc) { spec.Guest.check() }, "guest")
	step(func(*proc) { mustBe("tag-style", spec.TagStyle) }, "tagStyle")
	step(func(*proc) { c.access.restrictTags(spec.TagAccess) }, "tagAccess")
	step(func(*proc) {
		var err error
		c.firewall.client, err = netip.ParseAddr(cmp.Or(spec.ClientAddress, localClient))
		dieIf(err != nil, "%q is no IP address", spec.ClientAddress)
	}, "clientAddress")
	each("bridges", len(spec.Bridges), func(_ *proc, i int) { mustBe("bridge", spec.Bridges[i]) })
	each("nodes", len(spec.Nodes), func(_ *proc, i int) { c.addNode(spec.Nodes[i], spec.Bridges) })
	each("storages", len(spec.Storages), func(_ *proc, i int) { c.storages.add(spec.Storages[i]) })
	each("pools", len(spec.Pools), func(p *proc, i int) { p.invoke("POST", "/pools", config.Settings{"poolid": spec.Pools[i]}) })
	each("mappings", len(spec.Mappings), func(_ *proc, i int) { c.addMapping(spec.Mappings[i]) })
	each("volumes", len(spec.Volumes), func(_ *proc, i int) { c.storages.addVolume(spec.Volumes[i]) })
	each("vms", len(spec.VMs), func(p *proc, i int) { p.addVM(spec.VMs[i]) })
	each("users", len(spec.Users), func(_ *proc, i int) { c.access.addUser(spec.Users[i]) })
	each("tokens", len(spec.Tokens), func(_ *proc, i int) { c.access.addToken(spec.Tokens[i]) })
	for address, download := range spec.Downloads {
		step(func(*proc) { mustBe("url", address) }, "downloads", address)
		c.downloads[address] = download
	}
	return first
}

func mustBe(format, value string) {
	err := config.Formats[format](value)
	dieIf(err != nil, "%q is no valid %s: %v", value, format, err)
}

func refuseNegative(section any) {
	for field, value := range reflect.ValueOf(section).Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		dieIf(value.CanInt() && value.Int() < 0, "%s must not be negative", key)
	}
}

func (c *Cluster) addNode(spec NodeSpec, bridges []string) {
	mustBe("node", spec.Name)
	refuseNegative(spec)
	dieIf(c.nodes.find(spec.Name) != nil, "node %q is listed twice", spec.Name)
	if spec.Bridges == nil {
		spec.Bridges = bridges
	}
	for _, bridge := range spec.Bridges {
		mustBe("bridge", bridge)
	}
	if spec.PCI == nil {
		spec.PCI = defaultPCI
	}
	if spec.USB == nil {
		spec.USB = defaultUSB
	}
	spec.CPUs, spec.Memory = cmp.Or(spec.CPUs, 64), cmp.Or(spec.Memory, TiB)
	c.nodes = append(c.nodes, &node{
		NodeSpec: spec, address: fmt.Sprintf("192.0.2.%d", 11+len(c.nodes)), workers: flock.Lock{Slots: apiWorkers},
	})
}

// named resolves a name given to the Go API or in a cluster file. No name means the first node.
func (nodes nodeList) named(name string) *node {
	n := nodes.find(cmp.Or(name, nodes[0].Name))
	dieIf(n == nil, "unknown node %q: use one of %s", name, strings.Join(nodes.names(), ", "))
	return n
}

func (p *proc) addVM(spec VMSpec) {
	p.node = p.cluster.nodes.named(spec.Node)
	id, params := strconv.Itoa(spec.ID), config.Settings(spec.Config).Clone()
	mustBe("vmid", id)
	dieIf(spec.Template && spec.Running, "a template cannot be running")
	p.lxc = spec.Container
	guests := "/nodes/" + p.node.Name + "/qemu"
	if spec.Container {
		guests = "/nodes/" + p.node.Name + "/lxc"
	}
	if spec.Container && !params.Has("ostemplate") {
		p.claim(spec.ID, params)
	} else {
		params["vmid"] = id
		rawLines := params["lxc"] // The API has no way to write these.
		if spec.Container {
			delete(params, "lxc")
		}
		p.invoke("POST", guests, params)
		if rawLines != "" {
			p.cluster.vms[spec.ID].conf["lxc"] = rawLines
		}
	}
	v := p.cluster.vms[spec.ID]
	if spec.Guest != nil {
		spec.Guest.check()
		v.guest = *spec.Guest
	}
	if spec.Template {
		p.invoke("POST", guests+"/"+id+"/template", nil)
	}
	if spec.Pool != "" {
		p.invoke("PUT", "/pools", config.Settings{"poolid": spec.Pool, "vms": id})
	}
	p.addJobs(spec.ID, spec.ReplicateTo)
	if spec.Running {
		p.power().launch(v)
		v.process.booted = time.Now().Add(-p.cluster.onClock(time.Hour))
	}
	p.cluster.stats.samples[v.id] = p.cluster.stats.sampleOf(v)
}
