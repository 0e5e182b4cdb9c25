// Package firewall has the resources ClusterFirewall, NodeFirewall, SecurityGroup, IpSet and FirewallAlias.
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

// Cluster is the virt:proxmox:ClusterFirewall resource.
type Cluster struct {
	plain.Resource[ClusterArgs, ClusterState]
}

// NewCluster returns the resource.
func NewCluster() Cluster {
	return Cluster{plain.Resource[ClusterArgs, ClusterState]{Kind: kinds.Cluster, Naming: clusterNaming}}
}

// About names and documents the resource.
func (Cluster) About() kit.About {
	return kit.About{Module: platform.Module, Name: "ClusterFirewall", Doc: "The datacenter's firewall. No node or guest is filtered while it is off.\n\n" +
		"It is turned on for a trial, and stays on only if a new connection to the API gets through. Deleting this resource puts back the values that it changed.\n\n" +
		"Import it as `cluster`."}
}

// ClusterArgs is a ClusterFirewall's inputs.
type ClusterArgs struct {
	ClusterSettings
}

// Annotate documents the inputs.
func (a *ClusterArgs) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// ClusterState is a ClusterFirewall's outputs.
type ClusterState struct {
	ClusterSettings
	kit.Private
}

// Annotate documents the outputs.
func (s *ClusterState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

// ClusterSettings are the inputs that are outputs too.
type ClusterSettings struct {
	Enabled       *bool                  `pulumi:"enabled,optional" pve:"enable" default:"0" doc:"Whether it is on. The nodes then take the API and SSH only from their own network, an IpSet named management, and what a rule allows. Default: false."`
	InputPolicy   *common.FirewallAction `pulumi:"inputPolicy,optional" pve:"policy_in" default:"DROP" doc:"What happens to packets for a node that no rule matches. Default: DROP."`
	OutputPolicy  *common.FirewallAction `pulumi:"outputPolicy,optional" pve:"policy_out" default:"ACCEPT" doc:"What happens to packets from a node that no rule matches. Default: ACCEPT."`
	ForwardPolicy *common.FirewallAction `pulumi:"forwardPolicy,optional" pve:"policy_forward" default:"ACCEPT" doc:"What happens to packets that a node routes and no rule matches: ACCEPT or DROP. It needs nftables. Default: ACCEPT."`
	Ebtables      *bool                  `pulumi:"ebtables,optional" pve:"ebtables" default:"1" doc:"Whether the nodes use ebtables, which the guests' MAC filter needs. Default: true."`
	Rules         Rules                  `pulumi:"rules,optional" doc:"All of the rules for the nodes, in order: the first that matches decides, and any other rule is removed. Dropping this removes the rules that it had made. Default: left alone."`
}

var clusterNaming = plain.Naming{
	Join:  func(map[string]string) string { return kinds.ClusterName },
	Split: func(string) (map[string]string, error) { return nil, nil },
}

// Validate finds what the server would refuse, or drop without a word, in the middle of an update.
func (r Cluster) Validate(ctx context.Context, args ClusterArgs, problems *input.Problems) {
	r.Resource.Validate(ctx, args, problems)
	args.Rules.validate(problems)
	if kit.Value(args.ForwardPolicy) == reject {
		problems.Addf("forwardPolicy", "Proxmox cannot reject what a node routes. Use DROP")
	}
}
