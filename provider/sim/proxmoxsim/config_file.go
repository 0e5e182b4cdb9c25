package proxmoxsim

import (
	"fmt"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/flock"
)

// The cluster-wide locks of configuration files.
const (
	userFile     = "file-user_cfg"
	storageFile  = "file-storage_cfg"
	sdnFile      = "domain-sdn"
	firewallFile = "firewall-cluster"
)

// changeFile runs fn under a file's cluster-wide lock. With a failure, it puts that before any error, which makes a 500 of a 400.
func (r *call) changeFile(file, failure string, fn func()) any {
	err := try(func() {
		if r.cluster.flocks[file] == nil {
			r.cluster.flocks[file] = &flock.Lock{}
		}
		lock := r.cluster.flocks[file]
		if r.fault.LockTimeout {
			r.fault.LockTimeout = false
			lock = flock.HeldElsewhere()
		}
		w, release := lock.Request(false)
		defer release()
		if !w.Granted {
			r.wait(w.Ready, lockTimeout)
		}
		dieIf(!w.Granted, "cfs-lock '%s' error: got lock request timeout", file)
		r.sleep(r.cluster.timings.Config)
		fn()
	})
	if err == nil {
		return nil
	}
	if failure == "" {
		panic(err)
	}
	lines := []string{err.Message}
	for _, name := range sortedKeys(err.Params) {
		lines[0] = fmt.Sprint(err.Status, " ", err.Message)
		lines = append(lines, name+": "+err.Params[name])
	}
	die("%s: %s", failure, strings.Join(lines, "\n"))
	return nil
}
