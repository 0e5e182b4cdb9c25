package opennebulasim

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Named faults, for [Options] and [Cloud.SetFault]. Each strikes once per VM.
const (
	// SlowTerminate keeps a VM in RUNNING for 15 s after its first terminate.
	SlowTerminate = "slow-terminate"
	// FailedTerminate makes the first terminate fall back to RUNNING, without an error message.
	FailedTerminate = "failed-terminate"
	// EpilogFailure ends the first cleanup in EPILOG_FAILURE.
	EpilogFailure = "epilog-failure"
)

const slowTerminateDelay = 15 * time.Second

// FaultNames lists the named faults.
func FaultNames() []string { return []string{SlowTerminate, FailedTerminate, EpilogFailure} }

// SetFault switches a named fault on or off.
func (c *Cloud) SetFault(name string, on bool) error {
	if !slices.Contains(FaultNames(), name) {
		return fmt.Errorf("unknown fault %q: use one of %s", name, strings.Join(FaultNames(), ", "))
	}
	defer c.enter()()
	c.faults[name] = on
	return nil
}

// faultHits reports whether the fault is on and has not yet hit this VM.
func (c *Cloud) faultHits(fault string, v *vm) bool {
	if !c.faults[fault] || slices.Contains(v.faultsHit, fault) {
		return false
	}
	v.faultsHit = append(v.faultsHit, fault)
	return true
}

// A Fault is what goes wrong with one request. The zero value lets it through.
type Fault struct {
	// Delay holds the request back. It is then served even if the client has given up meanwhile.
	Delay time.Duration
	// Refuse fails the connection; nothing is applied. Over a listener it is closed instead.
	Refuse bool
	// LoseReply applies the call and then drops the connection.
	LoseReply bool
	// Hang never replies, and Status is an HTTP status to send in place of the reply. With either,
	// the call takes effect only if Apply is set.
	Hang   bool
	Status int
	Apply  bool
	// NoLeader answers as an HA front end without a leader does; nothing is applied.
	NoLeader bool
	// FailStep applies the call and fails the first driver step that it leads to, if any.
	FailStep bool
}

func (f Fault) applies() bool {
	return !f.Refuse && !f.NoLeader && (f.Apply || !f.Hang && f.Status == 0)
}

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
	c.front.intercept = decide
}
