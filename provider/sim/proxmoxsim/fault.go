package proxmoxsim

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Named faults, for [Options] and [Cluster.SetFault].
const (
	// StalledDestroy stalls each VM's first destroy task after its volumes are freed.
	StalledDestroy = "stalled-destroy"
	// SilentAgent makes every guest ignore both the agent and the power button.
	SilentAgent = "silent-agent"
	// FlakyFree fails the first attempt to free each volume on the storage's lock.
	FlakyFree = "flaky-free"
	// SlowRestart widens the gap in which a rebooting VM reads as stopped.
	SlowRestart = "slow-restart"
	// RBDListingRace fails each listing of a Ceph pool that is made while one of its images is being freed.
	RBDListingRace = "rbd-listing-race"
	// LostBackupNotes has vzdump fail to write the notes of each backup, which it only logs.
	LostBackupNotes = "lost-backup-notes"
	// StuckFileSystem has the resize of a container's volume fail to grow its file system, which it only logs.
	StuckFileSystem = "stuck-file-system"
)

// FaultNames lists the named faults.
func FaultNames() []string {
	return []string{StalledDestroy, SilentAgent, FlakyFree, SlowRestart, RBDListingRace, LostBackupNotes, StuckFileSystem}
}

// SetFault switches a named fault on or off.
func (c *Cluster) SetFault(name string, on bool) error {
	if !slices.Contains(FaultNames(), name) {
		return fmt.Errorf("unknown fault %q: use one of %s", name, strings.Join(FaultNames(), ", "))
	}
	return c.stage(func(*proc) { c.faults[name] = on })
}

// Fault is what goes wrong with one request. The zero value lets it through.
type Fault struct {
	// Delay holds the request back before it is served.
	Delay time.Duration
	// Refuse fails the connection; nothing is applied. Over a listener it is closed instead.
	Refuse bool
	// LoseReply applies the request and then drops the connection.
	LoseReply bool
	// Hang never replies, and Status with Text is sent in place of the reply. With either, the
	// request takes effect only if Apply is set.
	Hang   bool
	Status int
	Text   string
	Apply  bool
	// LockTimeout makes the first lock that the request or its task needs time out.
	LockTimeout bool
	// FailTask fails the request's task with this text in mid-work. The task cleans up as usual.
	FailTask string
	// KillTask kills the task in mid-work, so that it cleans up nothing.
	KillTask bool
	// WarnTask lets the task succeed with this warning.
	WarnTask string
	// Synchronous waits for the task and answers null, as old servers do for a resize.
	Synchronous bool
}

// Intercept has fn choose a fault for each HTTP request, before it is served. It is called
// concurrently, and may use the cluster's methods. Nil removes it.
func (c *Cluster) Intercept(fn func(Request) Fault) {
	c.enter()
	defer c.leave()
	c.interceptor = fn
}
