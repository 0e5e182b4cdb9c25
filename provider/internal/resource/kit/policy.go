package kit

import (
	"time"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// A Platform names the module that the enums of [Lifecycle] land in.
type Platform interface{ Module() string }

// Lifecycle is the inputs that a Vm has on every platform.
type Lifecycle[P Platform] struct {
	PowerState      *PowerState[P]   `pulumi:"powerState,optional" doc:"Whether the VM runs. Default: it is started at creation, then left alone."`
	Restart         *Restart[P]      `pulumi:"restart,optional" doc:"Whether an update may restart the VM, once, for a change that cannot be made live. Default: auto."`
	RestartGroup    *string          `pulumi:"restartGroup,optional" doc:"VMs of one stack and provider with the same group restart one at a time, each ready (waitFor) before the next goes down. A failure stops the roll. Default: none. Never restarts."`
	ShutdownTimeout *string          `pulumi:"shutdownTimeout,optional" as:"duration" doc:"How long the guest gets to shut down, such as 90s or 5m. Default: 60s. Never restarts."`
	ForceStop       *bool            `pulumi:"forceStop,optional" doc:"Whether an update may pull the plug after shutdownTimeout. Otherwise it fails with the VM still running. Destroy always may. Default: false. Never restarts."`
	DestroyMode     *DestroyMode[P]  `pulumi:"destroyMode,optional" doc:"How the VM is powered off before it is deleted. Default: auto. Never restarts."`
	RemovedDisks    *RemovedDisks[P] `pulumi:"removedDisks,optional" doc:"What happens to the data of a disk that is dropped from the program. Default: keep. Never restarts."`
	WaitFor         *WaitFor[P]      `pulumi:"waitFor,optional" doc:"When a started VM counts as ready. Refresh and destroy never wait. Default: none. Never restarts."`
	WaitPort        *int             `pulumi:"waitPort,optional" min:"1" max:"65535" doc:"The TCP port for waitFor: port, tried from the machine that runs Pulumi. No default. Never restarts."`
	WaitTimeout     *string          `pulumi:"waitTimeout,optional" as:"duration" doc:"How long to wait for waitFor, such as 90s or 10m. Default: 5m. Never restarts."`
}

// Policy returns the inputs with their defaults, for the engine.
func (l Lifecycle[P]) Policy() lifecycle.Policy {
	return lifecycle.Policy{
		Power:              lifecycle.Power(Value(l.PowerState)),
		NeverRestart:       Value(l.Restart) == "never",
		RestartGroup:       Value(l.RestartGroup),
		ShutdownTimeout:    durationOr(l.ShutdownTimeout, lifecycle.DefaultShutdownTimeout),
		ForceStop:          Value(l.ForceStop),
		DestroyMode:        lifecycle.DestroyMode(Value(l.DestroyMode)),
		DeleteRemovedDisks: Value(l.RemovedDisks) == "delete",
		WaitFor:            lifecycle.Readiness(Value(l.WaitFor)),
		WaitPort:           Value(l.WaitPort),
		WaitTimeout:        durationOr(l.WaitTimeout, lifecycle.DefaultWaitTimeout),
	}
}

// Validate reports the inputs that contradict each other.
func (l Lifecycle[P]) Validate(call *Call, problems *input.Problems) {
	policy := l.Policy()
	if policy.WaitFor == lifecycle.ReadyPort && l.WaitPort == nil {
		problems.Addf("waitPort", "is required with waitFor: port. Name the TCP port, such as 22")
	}
	if policy.WaitFor != lifecycle.ReadyPort && l.WaitPort != nil && !call.Unknown.Covers("waitFor") {
		problems.Addf("waitPort", "has no effect without waitFor: port. Set that, or drop waitPort")
	}
	if policy.WaitTimeout == 0 {
		problems.Addf("waitTimeout", "must be more than zero. Not to wait, set waitFor: none")
	}
	if policy.ShutdownTimeout == 0 && !policy.ForceStop && !call.Unknown.Covers("forceStop") {
		problems.Addf("shutdownTimeout", "of zero gives the guest no time. Raise it, or set forceStop: true")
	}
}

func durationOr(text *string, fallback time.Duration) time.Duration {
	if d, err := input.ParseDuration(Value(text)); err == nil {
		return d
	}
	return fallback
}

func nameEnum[P Platform](a infer.Annotator, v any, name, doc string) {
	var platform P
	Name(a, v, platform.Module(), name, doc)
}

// PowerState is the powerState input.
type PowerState[P Platform] string

// Values lists the choices.
func (PowerState[P]) Values() []infer.EnumValue[PowerState[P]] {
	return Enum[PowerState[P]]("running: Start the VM if it is not running.", "stopped: Shut the VM down if it is running.")
}

// Annotate names the enum.
func (e *PowerState[P]) Annotate(a infer.Annotator) {
	nameEnum[P](a, e, "VmPowerState", "Whether a VM runs.")
}

// Restart is the restart input.
type Restart[P Platform] string

// Values lists the choices.
func (Restart[P]) Values() []infer.EnumValue[Restart[P]] {
	return Enum[Restart[P]]("auto: Restart once if one of our own changes needs it.",
		"never: Never restart. What needs a restart waits, and is listed in pendingChanges.")
}

// Annotate names the enum.
func (e *Restart[P]) Annotate(a infer.Annotator) {
	nameEnum[P](a, e, "VmRestart", "Whether an update may restart a VM.")
}

// DestroyMode is the destroyMode input.
type DestroyMode[P Platform] string

// Values lists the choices.
func (DestroyMode[P]) Values() []infer.EnumValue[DestroyMode[P]] {
	return Enum[DestroyMode[P]]("auto: Stop at once, unless a volume will outlive the VM.",
		"shutdown: Ask the guest first, and stop after shutdownTimeout.", "stop: Stop at once.")
}

// Annotate names the enum.
func (e *DestroyMode[P]) Annotate(a infer.Annotator) {
	nameEnum[P](a, e, "VmDestroyMode", "How a VM is powered off before it is deleted.")
}

// RemovedDisks is the removedDisks input.
type RemovedDisks[P Platform] string

// Values lists the choices.
func (RemovedDisks[P]) Values() []infer.EnumValue[RemovedDisks[P]] {
	return Enum[RemovedDisks[P]](
		"keep: Keep the data, listed in keptVolumes. It comes back if the slot is declared again, and goes when the VM does.",
		"delete: Delete the data.")
}

// Annotate names the enum.
func (e *RemovedDisks[P]) Annotate(a infer.Annotator) {
	nameEnum[P](a, e, "VmRemovedDisks", "What happens to the data of a disk that is dropped from the program.")
}

// WaitFor is the waitFor input.
type WaitFor[P Platform] string

// Values lists the choices.
func (WaitFor[P]) Values() []infer.EnumValue[WaitFor[P]] {
	return Enum[WaitFor[P]]("Nothing=none: Do not wait.", "agent: The guest agent answers.",
		"ipv4: The guest reports an IPv4 address.", "ipv6: The guest reports an IPv6 address.",
		"cloudInit: cloud-init has finished without errors.", "port: The guest accepts connections on waitPort.")
}

// Annotate names the enum.
func (e *WaitFor[P]) Annotate(a infer.Annotator) {
	nameEnum[P](a, e, "VmWaitFor", "When a started VM counts as ready.")
}
