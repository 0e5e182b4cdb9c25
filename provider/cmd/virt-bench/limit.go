//go:build unix

package main

import (
	"time"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// A limit is the server's critical path: the time of a client that sends only the writes that the work
// needs, all VMs at once, and learns of each task's end at that very moment. It reads and checks nothing.

// templateGiB is the size of the template's disk.
const templateGiB = 4

func copyTime(gib int) time.Duration {
	return time.Duration(float64(sim.Size(gib)*sim.GiB) / float64(sim.DefaultTimings().CopyRate) * float64(time.Second))
}

// createLimit is a clone, a config write, a resize and a start. Each clone takes the storage's lock for
// its cloud-init drive and then for its disk, so the last copy begins after all of those.
func createLimit(vms int) time.Duration {
	t := sim.DefaultTimings()
	return 4*t.Request + t.Clone + time.Duration(2*vms)*t.Allocate + copyTime(templateGiB) + t.Config + t.Resize + t.Start
}

// destroyLimit is a stop and a delete, which frees two volumes for each VM under the storage's lock.
func destroyLimit(vms int) time.Duration {
	t := sim.DefaultTimings()
	return 2*t.Request + t.Stop + time.Duration(2*vms)*t.Free + t.Destroy
}

// moveLimit is one live move that deletes its source.
func moveLimit() time.Duration {
	t := sim.DefaultTimings()
	return t.Request + t.Allocate + copyTime(dataGiB) + t.Mirror + t.Free
}
