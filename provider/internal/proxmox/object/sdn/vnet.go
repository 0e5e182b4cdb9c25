package sdn

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
)

const (
	// KeySubnets holds a map of [Subnet] by network, in the spelling of [netip.Prefix].
	KeySubnets = "subnets"

	vnetsPath = "/cluster/sdn/vnets"
	vnetNoun  = "VNet"
)

var vnets = subject{noun: vnetNoun, path: vnetsPath, nameKey: "vnet", config: vnetConfig, onNode: vnetOnNode}

// VNet is the kind of a VNet, with its subnets.
var VNet = &object.Kind{
	Noun: vnetNoun, Token: "virt:proxmox:SdnVnet", Path: vnetsPath, NameInPath: true, NameKey: "vnet", File: file,
	Parts:   []string{KeySubnets},
	Read:    vnets.readStaged,
	Observe: vnets.observe,
	Users: func(ctx context.Context, c *cluster.Cluster, name string, _ *object.Object, since time.Time) ([]string, error) {
		return object.GuestsWithDevice(ctx, c, since, nil, "net", "bridge", name)
	},
	Expect: func(program *cluster.Program, change object.Change) {
		zone := program.Previewed.Objects.Get(zones.describe(change.After["zone"]))
		program.Previewed.Bridges.Set(change.Name, api.SplitList(zone["nodes"]))
	},
	Check:       object.CheckWith(checkVNet),
	CheckDelete: checkDelete,
	Plan:        planSubnets,
	Send:        send,
	Begin:       vnets.begin,
	Finish:      vnets.finish,
}

// A Subnet is a network on a VNet.
type Subnet struct {
	Gateway string `json:"gateway,omitempty"`
	SNAT    bool   `json:"snat,omitempty"`
	DNS     string `json:"dns,omitempty"`
	// Ranges has those that DHCP gives out, each as first-last, in order.
	Ranges []string `json:"ranges,omitempty"`
}

func subnetsIn(config cluster.Config) map[string]Subnet {
	return object.Decode[map[string]Subnet](config[KeySubnets])
}

func subnetsPath(vnet string) string { return vnetsPath + api.Pathf("/%s/subnets", vnet) }

type subnetRow struct {
	Subnet, CIDR, Gateway, State api.Text
	SNAT                         api.Number
	DNS                          api.Text     `json:"dhcp-dns-server"`
	Ranges                       []object.Row `json:"dhcp-range"`
}

func (r subnetRow) network() string {
	network, _ := netip.ParsePrefix(string(r.CIDR))
	return network.String()
}

// readSubnets gives none for a VNet whose delete is staged, which the server will not list them for.
func readSubnets(ctx context.Context, c *cluster.Cluster, vnet string, view api.Params) (rows []subnetRow, err error) {
	err = c.API.Get(ctx, subnetsPath(vnet), view, &rows)
	if api.Is(err, api.ObjectMissing) {
		return nil, nil
	}
	return rows, err
}

func normalAddress(text api.Text) string {
	if address, err := netip.ParseAddr(string(text)); err == nil {
		return address.String()
	}
	return string(text)
}

func vnetConfig(ctx context.Context, c *cluster.Cluster, row object.Row, view api.Params) (cluster.Config, error) {
	rows, err := readSubnets(ctx, c, string(row["vnet"]), view)
	subnets := map[string]Subnet{}
	for _, r := range rows {
		subnet := Subnet{Gateway: normalAddress(r.Gateway), SNAT: r.SNAT != 0, DNS: normalAddress(r.DNS)}
		for _, span := range r.Ranges {
			subnet.Ranges = append(subnet.Ranges, normalAddress(span["start-address"])+"-"+normalAddress(span["end-address"]))
		}
		slices.Sort(subnet.Ranges)
		subnets[r.network()] = subnet
	}
	config := configOf(row, "vnet", "type", "mac")
	config.Set(cluster.Location{Key: KeySubnets}, object.Encode(subnets))
	return config, err
}

// change returns the parameters that lead to a subnet from another.
func (s Subnet) change(from Subnet) api.Params {
	values := cluster.Config{}
	if s.Gateway != from.Gateway {
		values["gateway"] = s.Gateway
	}
	if s.DNS != from.DNS {
		values["dhcp-dns-server"] = s.DNS
	}
	if s.SNAT != from.SNAT {
		values["snat"] = fmt.Sprint(api.Flag(s.SNAT))
	}
	if len(s.Ranges) == 0 && len(from.Ranges) > 0 {
		values["dhcp-range"] = ""
	}
	p := values.Change()
	if len(s.Ranges) > 0 && !slices.Equal(s.Ranges, from.Ranges) {
		var ranges []string
		for _, span := range s.Ranges {
			first, last, _ := strings.Cut(span, "-")
			ranges = append(ranges, "start-address="+first+",end-address="+last)
		}
		p["dhcp-range"] = ranges
	}
	return p
}

// planSubnets removes before the VNet's own update and adds after it, since one that is VLAN-aware can have none.
func planSubnets(plan *object.Plan, change object.Change) {
	before, after := subnetsIn(change.Before), subnetsIn(change.After)
	for _, network := range input.SortedKeys(before) {
		if _, stays := after[network]; !stays {
			plan.AddFirst(subnetStep{"remove", http.MethodDelete, network, api.Params{}})
		}
	}
	for _, network := range input.SortedKeys(after) {
		old, exists := before[network]
		switch p := after[network].change(old); {
		case !exists:
			p["subnet"] = network
			p["type"] = "subnet"
			plan.Add(subnetStep{"add", http.MethodPost, network, p})
		case len(p) > 0:
			plan.Add(subnetStep{"change", http.MethodPut, network, p})
		}
	}
}

type subnetStep struct {
	verb, method, network string
	params                api.Params
}

func (s subnetStep) String() string { return s.verb + " subnet " + s.network }

func (s subnetStep) Apply(ctx context.Context, j *object.Job) error {
	request := object.Request{Method: s.method, Path: subnetsPath(j.Spec.Name), Params: s.params}
	if s.method == http.MethodPost {
		return send(ctx, j, request)
	}
	// A subnet's id has its network as somebody once spelled it.
	rows, err := readSubnets(ctx, j.Cluster, j.Spec.Name, nil)
	for _, row := range rows {
		if row.network() == s.network {
			request.Path += api.Pathf("/%s", string(row.Subnet))
			return send(ctx, j, request)
		}
	}
	return err
}

func checkVNet(ctx context.Context, c *object.Checker) {
	c.Since(ctx, 8, 3, "isolate-ports")
	if c.After.Has("zone") && c.Changes("zone", "tag") && !c.UnmanagedPaths.Covers("tag") {
		checkTag(c, c.Needs(ctx, "zone", Zone, c.After["zone"]))
	}
	if c.After.IsOn("vlanaware") && c.After.Has(KeySubnets) {
		c.Problems.Addf("vlanAware", "Proxmox allows no subnet on a VLAN-aware VNet. Drop it, or write subnets: {}")
	}
	checkStaged(ctx, c, vnets.describe(c.Name))
}

func checkTag(c *object.Checker, zone cluster.Config) {
	const highestVLAN = 4094
	tag, _ := strconv.Atoi(c.After["tag"])
	switch kind := zone["type"]; {
	case kind == "simple" && tag != 0:
		c.Problems.Addf("tag", "a VNet in the simple zone %s takes no tag. Drop it", c.After["zone"])
	case (kind == "vlan" || kind == "vxlan") && tag == 0:
		c.Problems.Addf("tag", "a VNet in the %s zone %s needs a tag", kind, c.After["zone"])
	case (kind == "vlan" || kind == "qinq") && tag > highestVLAN:
		c.Problems.Addf("tag", "a VLAN's tag is at most %d", highestVLAN)
	}
}

func vnetOnNode(ctx context.Context, c *cluster.Cluster, node, name string, config cluster.Config) (status, reason string, err error) {
	row, err := object.FindRow(ctx, c, api.Pathf("/nodes/%s/sdn/zones/%s/content", node, config["zone"]), "vnet", name)
	return string(row["status"]), string(row["statusmsg"]), err
}
