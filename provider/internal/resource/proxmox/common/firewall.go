package common

import (
	"fmt"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/rules"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Firewall is a guest's firewall. The firewall tag names an option's key in the firewall's own file.
type Firewall struct {
	Enabled              *bool             `pulumi:"enabled,optional" pve:"-" firewall:"enable" default:"0" doc:"Filter the NICs that have firewall: true. The datacenter's firewall must be on too. Default: false, or the template's."`
	InputPolicy          *FirewallAction   `pulumi:"inputPolicy,optional" pve:"-" firewall:"policy_in" default:"DROP" doc:"What happens to incoming packets that no rule matches. Default: DROP."`
	OutputPolicy         *FirewallAction   `pulumi:"outputPolicy,optional" pve:"-" firewall:"policy_out" default:"ACCEPT" doc:"What happens to outgoing packets that no rule matches. Default: ACCEPT."`
	InputLogLevel        *FirewallLogLevel `pulumi:"inputLogLevel,optional" pve:"-" firewall:"log_level_in" default:"nolog" doc:"The log level of the packets that inputPolicy refuses. Default: nolog."`
	OutputLogLevel       *FirewallLogLevel `pulumi:"outputLogLevel,optional" pve:"-" firewall:"log_level_out" default:"nolog" doc:"The log level of the packets that outputPolicy refuses. Default: nolog."`
	DHCP                 *bool             `pulumi:"dhcp,optional" pve:"-" firewall:"dhcp" doc:"Let DHCP through. Default: Proxmox's."`
	NDP                  *bool             `pulumi:"ndp,optional" pve:"-" firewall:"ndp" default:"1" doc:"Let IPv6 neighbour discovery through. Default: true."`
	RouterAdvertisements *bool             `pulumi:"routerAdvertisements,optional" pve:"-" firewall:"radv" default:"0" doc:"Let the guest advertise itself as an IPv6 router. Default: false."`
	MACFilter            *bool             `pulumi:"macFilter,optional" pve:"-" firewall:"macfilter" default:"1" doc:"Drop packets that do not come from the NIC's own MAC address. Default: true."`
	IPFilter             *bool             `pulumi:"ipFilter,optional" pve:"-" firewall:"ipfilter" default:"0" doc:"Drop packets whose source is not in the guest's ipfilter-net* IP sets. Default: false."`
	Rules                []FirewallRule    `pulumi:"rules,optional" pve:"-" doc:"All of the guest's rules, in order: the first that matches decides, and any other rule is removed. Default: the template's."`
}

// Annotate names the type.
func (f *Firewall) Annotate(a infer.Annotator) {
	kit.Name(a, f, platform.Module, "VmFirewall", "A guest's firewall. No change restarts the guest, and a new guest has its rules before it first starts.")
}

// FirewallRule is one rule. The firewall tag names a field's key on the server.
type FirewallRule struct {
	Direction       *FirewallDirection `pulumi:"direction,optional" firewall:"type" doc:"Which packets the rule is for. Default: in."`
	Action          *FirewallAction    `pulumi:"action,optional" firewall:"action" doc:"What happens to them. Give this or securityGroup."`
	SecurityGroup   *string            `pulumi:"securityGroup,optional" match:"[A-Za-z][A-Za-z0-9_-]{1,19}" hint:"A group's name has 2 to 20 letters, digits and _-, and starts with a letter" doc:"A security group of the datacenter, whose rules apply here. It combines only with nic, comment and enabled."`
	Macro           *string            `pulumi:"macro,optional" firewall:"macro" match:"[A-Za-z0-9_-]+" hint:"Name one of Proxmox's macros, such as SSH" doc:"One of Proxmox's macros, such as SSH or Ping, in place of a protocol and ports. Default: none."`
	Protocol        *string            `pulumi:"protocol,optional" firewall:"proto" match:"[A-Za-z0-9.+-]+" hint:"Name one protocol, such as tcp, or give its number" doc:"The protocol, such as tcp, udp or icmp. Default: any."`
	ICMPType        *string            `pulumi:"icmpType,optional" firewall:"icmp-type" match:"[A-Za-z0-9-]+" hint:"Name one type, such as echo-request" doc:"The ICMP type, such as echo-request. Default: any."`
	Source          *string            `pulumi:"source,optional" firewall:"source" max:"512" doc:"Addresses or networks with commas between them, a range such as 10.0.0.1-10.0.0.9, an alias, or +ipset. Default: any."`
	SourcePort      *string            `pulumi:"sourcePort,optional" firewall:"sport" doc:"Ports, service names or ranges, such as 80,443 or 8000:8099. Needs a protocol. Default: any."`
	Destination     *string            `pulumi:"destination,optional" firewall:"dest" max:"512" doc:"Like source. Default: any."`
	DestinationPort *string            `pulumi:"destinationPort,optional" firewall:"dport" doc:"Like sourcePort. Default: any."`
	NIC             *string            `pulumi:"nic,optional" firewall:"iface" match:"net\\d{1,2}" hint:"Name a NIC's slot, such as net0" doc:"The slot of the NIC that the rule is for. Default: all."`
	LogLevel        *FirewallLogLevel  `pulumi:"logLevel,optional" firewall:"log" doc:"The log level of the packets that match. Default: nolog."`
	Comment         *string            `pulumi:"comment,optional" firewall:"comment" match:"[^\\r\\n]*" hint:"A comment is a single line" doc:"A line of text. Default: none."`
	Enabled         *bool              `pulumi:"enabled,optional" doc:"Whether the rule applies. Default: true."`
}

// Annotate names the type.
func (r *FirewallRule) Annotate(a infer.Annotator) {
	kit.Name(a, r, platform.Module, "VmFirewallRule", "A rule of a guest's firewall.")
}

const groupRule = "group"

var dashedPorts = regexp.MustCompile(`^(\d+)-(\d+)$`)

// Spec returns the rule in the server's spelling.
func (r FirewallRule) Spec() rules.Rule {
	rule := rules.Rule{"type": "in", "enable": "1"}
	for _, leaf := range kit.Leaves(r, nil) {
		if key := leaf.Field.Tag.Get("firewall"); key != "" {
			rule[key] = leaf.Value.String()
		}
	}
	if r.SecurityGroup != nil {
		rule["type"] = groupRule
		rule["action"] = *r.SecurityGroup
	}
	if r.Enabled != nil && !*r.Enabled {
		rule["enable"] = "0"
	}
	rule["proto"] = strings.ToLower(rule["proto"])
	for _, key := range []string{"source", "dest", "sport", "dport"} {
		items := api.SplitList(rule[key])
		for i := range items {
			items[i] = dashedPorts.ReplaceAllString(items[i], "$1:$2")
		}
		rule[key] = strings.Join(items, ",")
	}
	return rule.Tidy()
}

// Meaning lets two lists of rules be compared.
func (r FirewallRule) Meaning() string { return r.Spec().Meaning() }

// RuleInputs is the reverse of [FirewallRule.Spec].
func RuleInputs(rule rules.Rule) (r FirewallRule) {
	for _, f := range kit.Fields(reflect.TypeOf(r)) {
		if value := rule[f.Tag.Get("firewall")]; value != "" {
			kit.SetLeaf(&r, f.Key, reflect.ValueOf(value))
		}
	}
	if rule["type"] == groupRule {
		r.Direction = nil
		r.Action = nil
		r.SecurityGroup = new(rule["action"])
	}
	if rule["enable"] == "0" {
		r.Enabled = new(false)
	}
	return r
}

// firewallSpec translates what is declared and managed.
func firewallSpec(all map[string]attribute.Attribute, unmanaged input.Paths) *guest.FirewallSpec {
	if _, declared := all["firewall"]; !declared {
		return nil
	}
	spec := &guest.FirewallSpec{}
	for _, path := range input.SortedKeys(all) {
		switch a := all[path]; {
		case unmanaged.Covers(path):
		case path == guest.PathFirewallRules:
			spec.HasRules = true
			for _, rule := range a.Value.Interface().([]FirewallRule) {
				spec.Rules = append(spec.Rules, rule.Spec())
			}
		case a.Field.Tag.Get("firewall") != "":
			setting, _ := a.Setting(false) // An enum or a boolean always encodes.
			setting.Location = cluster.Location{Key: a.Field.Tag.Get("firewall")}
			spec.Options = append(spec.Options, setting)
		}
	}
	return spec
}

// observeFirewall describes a firewall as settings, in the given spelling wherever that means the same.
func (in *Inputs) observeFirewall(observed *guest.Firewall, given *Firewall) {
	if observed == nil {
		return
	}
	in.Firewall = &Firewall{}
	for _, f := range kit.Fields(reflect.TypeFor[Firewall]()) {
		if text, ok := observed.Options[f.Tag.Get("firewall")]; ok {
			kit.SetLeaf(in.Firewall, f.Key, attribute.Attribute{Leaf: kit.Leaf{Field: f}}.Parse(text))
		}
	}
	for _, rule := range observed.Rules {
		in.Firewall.Rules = append(in.Firewall.Rules, RuleInputs(rule))
	}
	present := attribute.All(Inputs{Firewall: in.Firewall}, nil)
	for path, a := range attribute.All(Inputs{Firewall: given}, nil) {
		if !a.IsObject() && a.SameAs(present[path], false) {
			kit.SetLeaf(in, path, a.Value)
		}
	}
}

// CheckRules finds what the server would refuse, or drop without a word, in the middle of an update.
func CheckRules(listPath string, list []FirewallRule, problems *input.Problems) {
	for i, r := range list {
		path := fmt.Sprintf("%s[%d]", listPath, i)
		if (r.Action == nil) == (r.SecurityGroup == nil) {
			problems.Addf(path, "needs either action or securityGroup")
			continue
		}
		if r.SecurityGroup != nil {
			for _, input := range input.SortedKeys(kit.Leaves(r, nil)) {
				if !slices.Contains([]string{"securityGroup", "nic", "comment", "enabled"}, input) {
					problems.Addf(path+"."+input, "cannot be combined with securityGroup. Put it in that group's rules")
				}
			}
			continue
		}
		problems.Check(path+".source", checkRuleAddresses(kit.Value(r.Source)))
		problems.Check(path+".destination", checkRuleAddresses(kit.Value(r.Destination)))
		problems.Check(path+".sourcePort", checkRulePorts(r.SourcePort, r.Protocol))
		problems.Check(path+".destinationPort", checkRulePorts(r.DestinationPort, r.Protocol))
		if r.ICMPType != nil && !strings.Contains(r.Spec()["proto"], "icmp") {
			problems.Addf(path+".icmpType", "needs protocol: icmp or ipv6-icmp")
		}
	}
}

var (
	aliasOrSet  = regexp.MustCompile(`^\+?((dc|guest|sdn)/)?[A-Za-z][A-Za-z0-9_-]+$`)
	serviceName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]*$`)
)

func checkRuleAddresses(list string) error {
	items := api.SplitList(list)
	if list != "" && len(items) == 0 {
		return fmt.Errorf("%q names no address. Drop it to match any", list)
	}
	for _, item := range items {
		_, notNetwork := netip.ParsePrefix(item)
		first, last, isRange := strings.Cut(item, "-")
		_, notAddress := netip.ParseAddr(first)
		_, notLast := netip.ParseAddr(last)
		switch alone := aliasOrSet.MatchString(item) || (isRange && notAddress == nil && notLast == nil); {
		case alone && len(items) > 1:
			return fmt.Errorf("%s cannot be part of a list. Give it a rule of its own", item)
		case !alone && notNetwork != nil && (notAddress != nil || isRange):
			return fmt.Errorf("%q is not an address, a network, a range, an alias or a +ipset. Write it like 10.0.0.0/8", item)
		}
	}
	return nil
}

func checkRulePorts(list, protocol *string) error {
	if list == nil {
		return nil
	}
	if protocol == nil {
		return fmt.Errorf("needs a protocol, such as tcp")
	}
	items := api.SplitList(*list)
	if len(items) == 0 {
		return fmt.Errorf("%q names no port. Drop it to match any", *list)
	}
	for _, item := range items {
		first, last, isRange := strings.Cut(dashedPorts.ReplaceAllString(item, "$1:$2"), ":")
		from, badFirst := strconv.ParseUint(first, 10, 16)
		to, badLast := strconv.ParseUint(last, 10, 16)
		// The server drops a lone 0, which would make the rule match every port.
		isPort := !isRange && badFirst == nil && from > 0
		isPortRange := isRange && badFirst == nil && badLast == nil && from < to
		if !isPort && !isPortRange && !serviceName.MatchString(item) {
			return fmt.Errorf("%q is not a port from 1 to 65535, a service's name or a range. Write it like 80,443 or 8000:8099", item)
		}
	}
	return nil
}
