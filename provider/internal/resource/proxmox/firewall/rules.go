package firewall

import (
	"fmt"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
	kinds "github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object/firewall"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/rules"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/common"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/plain"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Rule is a rule of the cluster's firewall, a node's, or a security group.
type Rule struct {
	Direction       *Direction               `pulumi:"direction,optional" doc:"Which packets the rule is for. Default: in."`
	Action          *common.FirewallAction   `pulumi:"action,optional" doc:"What happens to them. Give this or securityGroup."`
	SecurityGroup   *string                  `pulumi:"securityGroup,optional" match:"[A-Za-z][A-Za-z0-9_-]{1,19}" hint:"A group's name has 2 to 20 letters, digits and _-, and starts with a letter" doc:"A security group of the datacenter, whose rules apply here. It combines only with nic, comment and enabled."`
	Macro           *string                  `pulumi:"macro,optional" match:"[A-Za-z0-9_-]+" hint:"Name one of Proxmox's macros, such as SSH" doc:"One of Proxmox's macros, such as SSH or Ping, in place of a protocol and ports. Default: none."`
	Protocol        *string                  `pulumi:"protocol,optional" match:"[A-Za-z0-9.+-]+" hint:"Name one protocol, such as tcp, or give its number" doc:"The protocol, such as tcp, udp or icmp. Default: any."`
	ICMPType        *string                  `pulumi:"icmpType,optional" match:"[A-Za-z0-9-]+" hint:"Name one type, such as echo-request" doc:"The ICMP type, such as echo-request. Default: any."`
	Source          *string                  `pulumi:"source,optional" max:"512" doc:"Addresses or networks with commas between them, a range such as 10.0.0.1-10.0.0.9, an alias, or +ipset. Default: any."`
	SourcePort      *string                  `pulumi:"sourcePort,optional" doc:"Ports, service names or ranges, such as 80,443 or 8000:8099. Needs a protocol. Default: any."`
	Destination     *string                  `pulumi:"destination,optional" max:"512" doc:"Like source. Default: any."`
	DestinationPort *string                  `pulumi:"destinationPort,optional" doc:"Like sourcePort. Default: any."`
	NIC             *string                  `pulumi:"nic,optional" match:"[A-Za-z][A-Za-z0-9_.:-]{1,19}" hint:"Name an interface, such as vmbr0" doc:"The interface of the node that the rule is for. Default: all."`
	LogLevel        *common.FirewallLogLevel `pulumi:"logLevel,optional" doc:"The log level of the packets that match. Default: nolog."`
	Comment         *string                  `pulumi:"comment,optional" match:"[^\\r\\n]*" hint:"A comment is a single line" doc:"A line of text. Default: none."`
	Enabled         *bool                    `pulumi:"enabled,optional" doc:"Whether the rule applies. Default: true."`
}

// Annotate names the type.
func (b *Rule) Annotate(a infer.Annotator) {
	kit.Name(a, b, platform.Module, "FirewallRule", "A rule of the cluster's firewall, a node's, or a security group.")
}

// Direction is the direction of a packet at a node.
type Direction string

// Values lists the choices.
func (Direction) Values() []infer.EnumValue[Direction] {
	return kit.Enum[Direction]("in", "out", "forward: What the node routes. It needs nftables.")
}

// Annotate names the enum.
func (e *Direction) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "FirewallDirection", "The direction of a packet at a node.")
}

const reject common.FirewallAction = "REJECT"

// convertRule copies between a guest's rule and ours, which differ only in the directions and the interfaces that they allow.
func convertRule[To any](from any) (to To) {
	for path, leaf := range kit.Leaves(from, nil) {
		kit.SetLeaf(&to, path, leaf.Value)
	}
	return to
}

// Rules is a [plain.Whole].
type Rules []Rule

// Encode returns the rules for the driver.
func (list Rules) Encode() string {
	var specs []rules.Rule
	for _, rule := range list {
		specs = append(specs, convertRule[common.FirewallRule](rule).Spec())
	}
	return object.Encode(specs)
}

// Decode is the reverse of Encode.
func (Rules) Decode(text string) plain.Whole {
	var list Rules
	for _, spec := range object.Decode[[]rules.Rule](text) {
		list = append(list, convertRule[Rule](common.RuleInputs(spec)))
	}
	return list
}

// Same compares two encoded lists.
func (Rules) Same(declared, observed string) bool { return kinds.SameRules(declared, observed) }

func (list Rules) validate(problems *input.Problems) {
	var asGuests []common.FirewallRule
	for i, rule := range list {
		asGuests = append(asGuests, convertRule[common.FirewallRule](rule))
		if kit.Value(rule.Direction) == "forward" && kit.Value(rule.Action) == reject {
			problems.Addf(fmt.Sprintf("rules[%d].action", i), "Proxmox cannot reject what a node routes. Use DROP")
		}
	}
	common.CheckRules(kinds.KeyRules, asGuests, problems)
}
