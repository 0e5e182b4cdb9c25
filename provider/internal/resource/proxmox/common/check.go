package common

import (
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
)

// A Checker finds the mistakes in a guest's inputs that show without a server.
type Checker struct {
	View
	*input.Problems
	Unknown input.Paths
}

// Checked checks what every kind of guest has, and returns the checker for the rest.
func (v View) Checked(call *kit.Call, problems *input.Problems) Checker {
	c := Checker{v, problems, call.Unknown}
	v.Validate(call, problems)
	c.attributes()
	c.origin()
	c.gateways()
	c.ha()
	CheckRules(guest.PathFirewallRules, kit.Value(c.Firewall).Rules, c.Problems)
	c.absent()
	return c
}

// Given reports whether the program has an input, even one that is not known yet.
func (c Checker) Given(path string) bool {
	_, ok := c.All[path]
	return ok || slices.Contains(c.Unknown, path)
}

// OneOf refuses both or none of two inputs.
func (c Checker) OneOf(parent, a, b string) {
	if c.Given(input.JoinPath(parent, a)) == c.Given(input.JoinPath(parent, b)) {
		c.Addf(parent, "needs either %s or %s", a, b)
	}
}

// Excludes refuses the others beside an input that takes their place.
func (c Checker) Excludes(parent, name string, others ...string) {
	for _, other := range others {
		if c.Given(input.JoinPath(parent, name)) && c.Given(input.JoinPath(parent, other)) {
			c.Addf(input.JoinPath(parent, other), "cannot be combined with %s. Drop one of them", name)
		}
	}
}

// attributes checks what the tags say.
func (c Checker) attributes() {
	// These have the input that declares each slot, and each other key of the config.
	slots := map[string]string{}
	keys := map[string]string{}
	for _, path := range input.SortedKeys(c.All) {
		a := c.All[path]
		if a.IsDevice() {
			c.slot(a, slots)
		}
		if !a.InConfig() {
			continue
		}
		setting, err := a.Setting(false)
		c.Check(path, err)
		bus, _ := input.SplitSlot(a.Device)
		buses := strings.Fields(a.Field.Tag.Get("bus"))
		if len(buses) > 0 && !slices.Contains(buses, bus) && setting.Value != setting.Default {
			c.Addf(path, "is only for disks on %s. Drop it, or use another slot", strings.Join(buses, ", "))
		}
		if !a.IsRawKey() {
			keys[setting.Key] = path
		}
	}
	for key := range c.ExtraConfig {
		c.extra(key, slots[key]+keys[key])
	}
	for _, tag := range c.Tags {
		if strings.HasPrefix(strings.ToLower(tag), "pulumi-restarting") {
			c.Addf("tags", "%s is the provider's own mark on a %s that is restarting. Use another tag", tag, c.Kind.Noun)
		}
	}
}

var slotRange = regexp.MustCompile(`([a-z]+)0-(\d+)`)

// slot checks that a device's slot exists and is free, and notes it as taken.
func (c Checker) slot(device attribute.Attribute, taken map[string]string) {
	tag := device.Field.Tag.Get("slots")
	switch slot := device.Device; {
	case !slices.Contains(attribute.Slots(tag), slot):
		hint, _, _ := strings.Cut(input.Choices(slot, attribute.Slots(tag)), "Valid")
		ranges := slotRange.ReplaceAllString(strings.ReplaceAll(tag, " ", ", "), "${1}0 to ${1}${2}")
		c.Addf(device.Path, "there is no slot %q. %sValid choices: %s", slot, hint, ranges)
	case taken[slot] != "":
		c.Addf(device.Path, "slot %s is also declared in %s. Use another", slot, taken[slot])
	default:
		taken[slot] = device.Path
	}
}

var configKey = regexp.MustCompile(`^[a-z][a-z0-9_-]*$`)

func (c Checker) extra(key, declaredBy string) {
	switch path := input.JoinPath("extraConfig", key); {
	case !configKey.MatchString(key):
		c.Addf(path, "is not a key of a %s's config, which are in lower case, as `%s config` shows them", c.Kind.Noun, c.Kind.Command)
	case c.Kind.NotExtra.MatchString(key):
		c.Addf(path, "cannot be set this way. Use the input for it, if there is one")
	case declaredBy != "":
		c.Addf(path, "sets the same key as %s. Keep one of them", declaredBy)
	}
}

func (c Checker) ha() {
	ha := kit.Value(c.HA)
	c.Excludes("ha", "nodes", "group")
	if kit.Value(ha.Strict) && !c.Given("ha.nodes") {
		c.Addf("ha.strict", "needs ha.nodes")
	}
	state := kit.Value(ha.State)
	power := kit.Value(c.PowerState)
	if power != "" && state != "" && state != "ignored" && (state == "started") != (power == "running") {
		c.Addf("ha.state", "%s contradicts powerState: %s. Drop one of them", state, power)
	}
	// The HA manager moves a guest back to its most preferred nodes, so being pinned elsewhere would never end.
	priorities := map[string]int{}
	highest := 0
	for _, entry := range ha.Nodes {
		name, text, _ := strings.Cut(entry, ":")
		priorities[name], _ = strconv.Atoi(text)
		highest = max(highest, priorities[name])
	}
	if priority, listed := priorities[kit.Value(c.Node)]; c.Node != nil && len(ha.Nodes) > 0 && (!listed || priority < highest) {
		c.Addf("node", "the HA manager would move the %s away from %s, to a node that ha.nodes prefers. Drop node, or prefer it", c.Kind.Noun, *c.Node)
	}
}

func (c Checker) origin() {
	if c.Clone != nil {
		c.OneOf("clone", "name", "vmId")
	}
	c.Excludes("", "clone", "restore")
	if !kit.Value(c.IsTemplate) {
		return
	}
	if kit.Value(c.PowerState) == "running" {
		c.Addf("powerState", "a template cannot run. Drop powerState")
	}
	if c.HA != nil {
		c.Addf("ha", "a template cannot be under HA. Drop ha")
	}
}

func (c Checker) gateways() {
	for _, slot := range c.nics() {
		path := input.JoinPath("nics", slot)
		for gateway, address := range map[string]string{"gateway4": "ipv4", "gateway6": "ipv6"} {
			a, declared := c.All[path+"."+address]
			static := c.Unknown.Covers(path + "." + address)
			if declared {
				_, err := netip.ParsePrefix(strings.ReplaceAll(a.Value.String(), " ", ""))
				static = err == nil || !slices.Contains([]string{"dhcp", "auto", "manual"}, strings.ToLower(a.Value.String()))
			}
			if c.Given(path+"."+gateway) && !static {
				c.Addf(path+"."+gateway, "needs a static %s beside it. Set that, or drop the gateway", address)
			}
		}
	}
}
