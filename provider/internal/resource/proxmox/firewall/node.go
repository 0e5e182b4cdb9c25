package firewall

import (
	"context"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	kinds "github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object/firewall"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/common"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/plain"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Node is the virt:proxmox:NodeFirewall resource.
type Node struct {
	plain.Resource[NodeArgs, NodeState]
}

// NewNode returns the resource.
func NewNode() Node {
	return Node{plain.Resource[NodeArgs, NodeState]{Kind: kinds.Node, Naming: nodeNaming}}
}

// About names and documents the resource.
func (Node) About() kit.About {
	return kit.About{Module: platform.Module, Name: "NodeFirewall", Doc: "A node's own firewall, whose rules come before the cluster's. It filters only while the ClusterFirewall is on.\n\n" +
		"Deleting this resource puts back the values that it changed.\n\n" +
		"Import it by the node's name."}
}

// NodeArgs is a NodeFirewall's inputs.
type NodeArgs struct {
	Node string `pulumi:"node" inId:"true" doc:"The node. A change replaces the resource."`
	NodeSettings
}

// Annotate documents the inputs.
func (a *NodeArgs) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// NodeState is a NodeFirewall's outputs.
type NodeState struct {
	Node string `pulumi:"node" doc:"The node."`
	NodeSettings
	kit.Private
}

// Annotate documents the outputs.
func (s *NodeState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

// NodeSettings are the inputs that are outputs too.
type NodeSettings struct {
	Enabled            *bool                    `pulumi:"enabled,optional" pve:"enable" default:"1" doc:"Whether the node itself is filtered. Its guests are either way. Default: true."`
	InputLogLevel      *common.FirewallLogLevel `pulumi:"inputLogLevel,optional" pve:"log_level_in" default:"nolog" doc:"The log level of the incoming packets that the policy refuses. Default: nolog."`
	OutputLogLevel     *common.FirewallLogLevel `pulumi:"outputLogLevel,optional" pve:"log_level_out" default:"nolog" doc:"The same for outgoing packets. Default: nolog."`
	NDP                *bool                    `pulumi:"ndp,optional" pve:"ndp" default:"1" doc:"Let IPv6 neighbour discovery through. Default: true."`
	SmurfFilter        *bool                    `pulumi:"smurfFilter,optional" pve:"nosmurfs" default:"1" doc:"Drop packets from broadcast and multicast addresses. Default: true."`
	TCPFlagsFilter     *bool                    `pulumi:"tcpFlagsFilter,optional" pve:"tcpflags" default:"0" doc:"Drop packets whose TCP flags cannot go together. Default: false."`
	SynFloodProtection *bool                    `pulumi:"synFloodProtection,optional" pve:"protection_synflood" default:"0" doc:"Limit the rate of new connections from one address. Default: false."`
	MaxConnections     *int                     `pulumi:"maxConnections,optional" pve:"nf_conntrack_max" default:"262144" min:"32768" doc:"How many connections the node tracks. Default: 262144."`
	NFTables           *bool                    `pulumi:"nftables,optional" pve:"nftables" default:"0" doc:"Filter with nftables, which needs the package proxmox-firewall. Default: false."`
	Rules              Rules                    `pulumi:"rules,optional" doc:"All of the node's rules, in order: the first that matches decides, and any other rule is removed. Dropping this removes the rules that it had made. Default: left alone."`
}

var nodeNaming = plain.Naming{
	Join:  func(parts map[string]string) string { return parts["node"] },
	Split: func(name string) (map[string]string, error) { return map[string]string{"node": name}, nil },
}

// Validate finds what the server would refuse, or drop without a word, in the middle of an update.
func (r Node) Validate(ctx context.Context, args NodeArgs, problems *input.Problems) {
	r.Resource.Validate(ctx, args, problems)
	args.Rules.validate(problems)
}
