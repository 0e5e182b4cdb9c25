package common

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// The enums that a Vm and a Container share. Each has the two methods that infer looks for: its values, and its name.
type (
	HAState           string
	FirewallAction    string
	FirewallDirection string
	FirewallLogLevel  string
)

func (HAState) Values() []infer.EnumValue[HAState] {
	return kit.Enum[HAState]("started: Keep it running.", "stopped: Keep it stopped, and move it off a node that fails.",
		"disabled: Keep it stopped, where it is.", "ignored: Leave it alone.")
}

func (e *HAState) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmHaState", "The state that the HA manager keeps a guest in.")
}

func (FirewallAction) Values() []infer.EnumValue[FirewallAction] {
	return kit.Enum[FirewallAction]("Accept=ACCEPT: Let it through.", "Drop=DROP: Discard it.", "Reject=REJECT: Discard it, and tell the sender.")
}

func (e *FirewallAction) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmFirewallAction", "What a firewall does with a packet.")
}

func (FirewallDirection) Values() []infer.EnumValue[FirewallDirection] {
	return kit.Enum[FirewallDirection]("Inbound=in: To the guest.", "Outbound=out: From the guest.")
}

func (e *FirewallDirection) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmFirewallDirection", "The direction of a packet.")
}

func (FirewallLogLevel) Values() []infer.EnumValue[FirewallLogLevel] {
	return kit.Enum[FirewallLogLevel]("nolog", "emerg", "alert", "crit", "err", "warning", "notice", "info", "debug")
}

func (e *FirewallLogLevel) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "VmFirewallLogLevel", "The level at which a firewall logs a packet.")
}
