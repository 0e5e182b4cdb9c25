// Package sdn has the resources SdnZone and SdnVnet.
package sdn

import (
	"context"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	kinds "github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object/sdn"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/plain"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Zone is the virt:proxmox:SdnZone resource.
type Zone struct {
	plain.Resource[ZoneArgs, ZoneState]
}

// NewZone returns the resource.
func NewZone() Zone { return Zone{plain.Resource[ZoneArgs, ZoneState]{Kind: kinds.Zone}} }

// About names and documents the resource.
func (Zone) About() kit.About {
	return kit.About{Module: platform.Module, Name: "SdnZone", Doc: "An SDN zone, which says how its VNets reach other nodes. It applies its own change, and succeeds once the nodes have it. It stops if somebody else has staged changes.\n\n" +
		"One that already exists is never adopted. Import it by its name."}
}

// ZoneArgs is an SdnZone's inputs.
type ZoneArgs struct {
	Name *string `pulumi:"name,optional" inId:"true" match:"[A-Za-z][A-Za-z0-9]{1,7}" hint:"The name of a zone has 2 to 8 letters and digits, and starts with a letter" doc:"The zone's name. A change replaces it. Default, at creation only: the resource's name."`
	ZoneSettings
}

// Annotate documents the inputs.
func (a *ZoneArgs) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// ZoneState is an SdnZone's outputs.
type ZoneState struct {
	Name string `pulumi:"name" doc:"The zone's name."`
	ZoneSettings
	kit.Private
}

// Annotate documents the outputs.
func (s *ZoneState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

// ZoneSettings are the inputs that are outputs too.
type ZoneSettings struct {
	Nodes  []string `pulumi:"nodes,optional" pve:"nodes" codec:"commas" doc:"The nodes that have it. Default: all."`
	MTU    *int     `pulumi:"mtu,optional" pve:"mtu" min:"576" max:"65520" doc:"The MTU of its VNets. Default: that of what carries them."`
	IPAM   *string  `pulumi:"ipam,optional" pve:"ipam" doc:"Where addresses are tracked, such as pve. It cannot change while there are subnets. Default: nowhere."`
	Simple *Simple  `pulumi:"simple,optional" variant:"simple" doc:"Each VNet is a bridge on each node, with no link between them. A new zone needs exactly one of the blocks, and another block replaces it."`
	VLAN   *VLAN    `pulumi:"vlan,optional" variant:"vlan" doc:"Each VNet is a VLAN on a bridge."`
	QinQ   *QinQ    `pulumi:"qinq,optional" variant:"qinq" doc:"Each VNet is a VLAN inside a service VLAN."`
	VXLAN  *VXLAN   `pulumi:"vxlan,optional" variant:"vxlan" doc:"Each VNet is a tunnel between the nodes."`
}

// Simple is a zone of isolated bridges.
type Simple struct {
	DHCP *bool `pulumi:"dhcp,optional" pve:"dhcp" codec:"dnsmasq" doc:"Give out the subnets' dhcpRanges. It needs ipam, and the package dnsmasq on the nodes. Default: false."`
}

// Annotate names the type.
func (b *Simple) Annotate(a infer.Annotator) {
	kit.Name(a, b, platform.Module, "SdnZoneSimple", "A zone of isolated bridges.")
}

// VLAN is a zone of VLANs.
type VLAN struct {
	Bridge string `pulumi:"bridge" pve:"bridge" doc:"The bridge that carries it, which each of its nodes must have."`
}

// Annotate names the type.
func (b *VLAN) Annotate(a infer.Annotator) {
	kit.Name(a, b, platform.Module, "SdnZoneVlan", "A zone of VLANs.")
}

// QinQ is a zone of stacked VLANs.
type QinQ struct {
	Bridge   string  `pulumi:"bridge" pve:"bridge" doc:"The bridge that carries it, which each of its nodes must have."`
	Tag      int     `pulumi:"tag" pve:"tag" min:"1" max:"4094" doc:"The service VLAN."`
	Protocol *string `pulumi:"protocol,optional" pve:"vlan-protocol" default:"802.1q" match:"802\\.1(q|ad)" hint:"Write 802.1q or 802.1ad" doc:"The service VLAN's protocol: 802.1q or 802.1ad. Default: 802.1q."`
}

// Annotate names the type.
func (b *QinQ) Annotate(a infer.Annotator) {
	kit.Name(a, b, platform.Module, "SdnZoneQinq", "A zone of stacked VLANs.")
}

// VXLAN is a zone of VXLAN tunnels.
type VXLAN struct {
	Peers []string `pulumi:"peers,optional" pve:"peers" codec:"commas" match:"[0-9A-Fa-f.:]+" hint:"List each IP address by itself" doc:"The addresses of all ends of the tunnels, the nodes' own included."`
	Port  *int     `pulumi:"port,optional" pve:"vxlan-port" default:"4789" min:"1" max:"65535" doc:"The UDP port. Default: 4789."`
}

// Annotate names the type.
func (b *VXLAN) Annotate(a infer.Annotator) {
	kit.Name(a, b, platform.Module, "SdnZoneVxlan", "A zone of VXLAN tunnels.")
}

// Validate finds what the server would refuse, or drop without a word, in the middle of an update.
func (r Zone) Validate(ctx context.Context, args ZoneArgs, problems *input.Problems) {
	r.Resource.Validate(ctx, args, problems)
	if call := kit.CallOf(ctx); kit.Value(kit.Value(args.Simple).DHCP) && args.IPAM == nil && !call.AnyUnknown("ipam") {
		problems.Addf("simple.dhcp", "gives out no address without ipam. Add ipam: pve")
	}
}
