package lifecycle

import "time"

// Defaults of the lifecycle inputs.
const (
	DefaultShutdownTimeout = time.Minute
	DefaultWaitTimeout     = 5 * time.Minute
)

// DestroyMode says how a VM is powered off before it is deleted.
type DestroyMode string

// The destroy modes.
const (
	DestroyAuto     DestroyMode = "auto"
	DestroyShutdown DestroyMode = "shutdown"
	DestroyStop     DestroyMode = "stop"
)

// Readiness says when a started VM counts as ready.
type Readiness string

// The kinds of readiness.
const (
	ReadyAtOnce    Readiness = "none"
	ReadyAgent     Readiness = "agent"
	ReadyIPv4      Readiness = "ipv4"
	ReadyIPv6      Readiness = "ipv6"
	ReadyCloudInit Readiness = "cloudInit"
	ReadyPort      Readiness = "port"
)

// Policy is a VM's lifecycle inputs, which mean the same on every platform.
type Policy struct {
	// Power is Running, Stopped, or empty: started at creation, then left alone.
	Power              Power
	NeverRestart       bool
	RestartGroup       string
	ShutdownTimeout    time.Duration
	ForceStop          bool
	DestroyMode        DestroyMode
	DeleteRemovedDisks bool
	WaitFor            Readiness
	WaitPort           int
	WaitTimeout        time.Duration
}

// Waits reports whether a started VM is waited for.
func (p Policy) Waits() bool { return p.WaitFor != "" && p.WaitFor != ReadyAtOnce }

// UpdateLadder is how an update powers the VM off.
func (p Policy) UpdateLadder() Ladder {
	return Ladder{Grace: p.ShutdownTimeout, Force: p.ForceStop}
}

// DestroyLadder is how a destroy powers the VM off. The guest is worth asking
// only if some of its data outlives it.
func (p Policy) DestroyLadder(dataOutlives bool) Ladder {
	if p.DestroyMode == DestroyShutdown || (p.DestroyMode != DestroyStop && dataOutlives) {
		return Ladder{Grace: p.ShutdownTimeout, Force: true}
	}
	return Ladder{Force: true}
}
