package opennebulasim

import (
	"slices"
	"time"
)

const (
	slowTerminate   = "slow-terminate"
	failedTerminate = "failed-terminate"
	epilogFailure   = "epilog-failure"

	slowTerminateDelay = 15 * time.Second
)

// FaultNames lists the values of [Options.Faults]. Each strikes once per VM:
//   - slow-terminate: the VM stays RUNNING for 15 s after its first terminate.
//   - failed-terminate: its first terminate falls back to RUNNING, without an error message.
//   - epilog-failure: its first cleanup ends in EPILOG_FAILURE.
func FaultNames() []string { return []string{slowTerminate, failedTerminate, epilogFailure} }

// strikes reports whether the fault is on and has not yet hit this VM.
func (c *Cloud) strikes(fault string, v *vm) bool {
	if !slices.Contains(c.faults, fault) || slices.Contains(v.struck, fault) {
		return false
	}
	v.struck = append(v.struck, fault)
	return true
}

// A Fault is what goes wrong with one request.
type Fault int

// The faults that an interceptor can choose from.
const (
	// NoFault serves the request.
	NoFault Fault = iota
	// RefuseConnection has no effect. [Cloud.Transport] returns a dial error; a socket is just closed.
	RefuseConnection
	// LoseReply carries out the call and then drops the connection.
	LoseReply
	// ServerError answers HTTP 503 without carrying out the call.
	ServerError
	// GatewayTimeout carries out the call and answers HTTP 504, as a proxy that gave up does.
	GatewayTimeout
	// NoLeader answers as an HA front end without a leader does, without carrying out the call.
	NoLeader
	// NeverReply carries out the call and stays silent until the client gives up.
	NeverReply
	// NeverArrive stays silent until the client gives up, without carrying out the call.
	NeverArrive
	// FailStep carries out the call and fails the first driver step that it leads to, if any.
	FailStep
)

// A Request is one call that came over HTTP.
type Request struct {
	Time   time.Time
	Method string // such as "one.vm.info"
	Params []any  // strings, ints and bools, without the session
}

// Intercept has decide choose a fault for every HTTP request from now on; nil ends that. It runs
// before the call and may sleep or use the cloud. Requests that overlap call it concurrently.
func (c *Cloud) Intercept(decide func(Request) Fault) {
	defer c.enter()()
	c.intercept = decide
}
