package sdn

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
	kinds "github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object/sdn"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/plain"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// VNet is the virt:proxmox:SdnVnet resource.
type VNet struct {
	plain.Resource[VNetArgs, VNetState]
}

// NewVNet returns the resource.
func NewVNet() VNet {
	return VNet{plain.Resource[VNetArgs, VNetState]{Kind: kinds.VNet, HidesNewName: true}}
}

// About names and documents the resource.
func (VNet) About() kit.About {
	return kit.About{Module: platform.Module, Name: "SdnVnet", Doc: "A virtual network, which a NIC takes as its `bridge`. It applies its own change, and succeeds once the nodes have it. It stops if somebody else has staged changes. It is not deleted while a guest is on it.\n\n" +
		"One that already exists is never adopted. Import it by its name."}
}

// VNetArgs is an SdnVnet's inputs.
type VNetArgs struct {
	Name *string `pulumi:"name,optional" inId:"true" match:"[A-Za-z][A-Za-z0-9]{1,7}" hint:"The name of a VNet has 2 to 8 letters and digits, and starts with a letter" doc:"The VNet's name. A change replaces it. Default, at creation only: the resource's name."`
	VNetSettings
}

// Annotate documents the inputs.
func (a *VNetArgs) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// VNetState is an SdnVnet's outputs.
type VNetState struct {
	Name string `pulumi:"name" doc:"The VNet's name, for a NIC's bridge."`
	VNetSettings
	kit.Private
}

// Annotate documents the outputs.
func (s *VNetState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

// VNetSettings are the inputs that are outputs too.
type VNetSettings struct {
	Zone         string  `pulumi:"zone" pve:"zone" fixed:"true" doc:"Its zone. A change replaces the VNet."`
	Tag          *int    `pulumi:"tag,optional" pve:"tag" min:"1" max:"16777215" doc:"Its VLAN or VXLAN id. A vlan or vxlan zone needs one, and a simple zone takes none."`
	Alias        *string `pulumi:"alias,optional" pve:"alias" codec:"line" max:"256" match:"[A-Za-z0-9 ()._-]+" hint:"An alias has ASCII letters, digits, spaces and ()._-, since Proxmox loses any other" doc:"A name to show beside it. Default: none."`
	VLANAware    *bool   `pulumi:"vlanAware,optional" pve:"vlanaware" default:"0" doc:"Let guests use VLANs inside it. It can then have no subnets. Default: false."`
	IsolatePorts *bool   `pulumi:"isolatePorts,optional" pve:"isolate-ports" default:"0" doc:"Keep the guests of one node from reaching each other. Default: false."`
	Subnets      Subnets `pulumi:"subnets,optional" doc:"All of its subnets, keyed by network, such as 10.0.0.0/24. Default: none."`
}

// Subnet is a subnet of a VNet.
type Subnet struct {
	Gateway    *string  `pulumi:"gateway,optional" doc:"The gateway's address. In a simple zone each node takes it. Default: none."`
	SNAT       *bool    `pulumi:"snat,optional" doc:"Let the node translate what leaves the subnet. Default: false."`
	DHCPRanges []string `pulumi:"dhcpRanges,optional" doc:"What DHCP gives out, such as 10.0.0.100-10.0.0.199. Default: nothing."`
	DNSServer  *string  `pulumi:"dnsServer,optional" doc:"The DNS server that DHCP names. Default: none."`
}

// Annotate names the type.
func (b *Subnet) Annotate(a infer.Annotator) {
	kit.Name(a, b, platform.Module, "SdnVnetSubnet", "A subnet of a VNet.")
}

// Subnets is a [plain.Whole].
type Subnets map[string]Subnet

// normal returns the one spelling of an address or a network, and any other text as it is.
func normal(text string) string {
	text = input.Trim(text)
	if address, err := netip.ParseAddr(text); err == nil {
		return address.String()
	}
	if network, err := netip.ParsePrefix(text); err == nil {
		return network.String()
	}
	return text
}

// Encode returns the subnets for the driver.
func (all Subnets) Encode() string {
	subnets := map[string]kinds.Subnet{}
	for network, s := range all {
		subnet := kinds.Subnet{Gateway: normal(kit.Value(s.Gateway)), SNAT: kit.Value(s.SNAT), DNS: normal(kit.Value(s.DNSServer))}
		for _, span := range s.DHCPRanges {
			first, last, _ := strings.Cut(span, "-")
			subnet.Ranges = append(subnet.Ranges, normal(first)+"-"+normal(last))
		}
		slices.Sort(subnet.Ranges)
		subnets[normal(network)] = subnet
	}
	return object.Encode(subnets)
}

// Decode is the reverse of Encode.
func (Subnets) Decode(text string) plain.Whole {
	all := Subnets{}
	for network, s := range object.Decode[map[string]kinds.Subnet](text) {
		all[network] = Subnet{Gateway: kit.Optional(s.Gateway), SNAT: kit.Optional(s.SNAT), DHCPRanges: s.Ranges, DNSServer: kit.Optional(s.DNS)}
	}
	return all
}

// Same compares two encoded maps, which have one spelling.
func (Subnets) Same(declared, observed string) bool { return declared == observed }

// Validate finds what the server would refuse, or drop without a word, in the middle of an update.
func (r VNet) Validate(ctx context.Context, args VNetArgs, problems *input.Problems) {
	r.Resource.Validate(ctx, args, problems)
	var seen []netip.Prefix
	for _, key := range input.SortedKeys(args.Subnets) {
		path := input.JoinPath("subnets", key)
		network, err := netip.ParsePrefix(input.Trim(key))
		switch other := slices.IndexFunc(seen, network.Overlaps); {
		case err != nil:
			problems.Addf(path, "%q is not a network. Write it like 10.0.0.0/24", key)
		case network != network.Masked():
			problems.Addf(path, "is an address in a network. Write %s, and give the address as gateway", network.Masked())
		case other >= 0:
			problems.Addf(path, "overlaps %s. Keep one", seen[other])
		default:
			args.Subnets[key].validate(path, network, problems)
			seen = append(seen, network)
		}
	}
}

func (s Subnet) validate(path string, network netip.Prefix, problems *input.Problems) {
	parse := func(text string) netip.Addr {
		address, _ := netip.ParseAddr(input.Trim(text)) // No network contains the zero address.
		return address
	}
	if s.Gateway != nil && !network.Contains(parse(*s.Gateway)) {
		problems.Addf(path+".gateway", "%q is not an address in %s. Write it without a prefix length", *s.Gateway, network)
	}
	if s.DNSServer != nil && !parse(*s.DNSServer).IsValid() {
		problems.Addf(path+".dnsServer", "%q is not an IP address. Give one", *s.DNSServer)
	}
	for _, span := range s.DHCPRanges {
		first, last, _ := strings.Cut(span, "-")
		if !network.Contains(parse(first)) || !network.Contains(parse(last)) || parse(last).Less(parse(first)) {
			problems.Addf(path+".dhcpRanges", "%q is not a range in %s. Write its first and last address with a dash between them", span, network)
		}
	}
}
