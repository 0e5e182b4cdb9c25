package opennebulasim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// SetState puts a VM into one of [Cloud.States], placing it first if need be. From a transient state
// it goes on as it would, and in any other it waits. RUNNING to POWEROFF is a guest that shuts down.
func (c *Cloud) SetState(id int, state string) error {
	defer c.enter()()
	v, ok := c.vms[id]
	switch {
	case !ok || v.state == "DONE":
		return fmt.Errorf("VM %d does not exist or is DONE", id)
	case !slices.Contains(c.States(), state):
		return fmt.Errorf("version %s has no state %q", c.versionText, state)
	}
	v.finishOperation(false)
	unplaced := slices.Contains([]string{"INIT", "PENDING", "HOLD", "CLONING", "CLONING_FAILURE", "DONE"}, state)
	if !unplaced && len(v.history) == 0 {
		store := c.placement.firstSystemDatastore()
		if len(c.hosts) == 0 || store == nil {
			return errors.New("the cloud has no host or no system datastore")
		}
		c.placement.assign(v, c.hosts[0], store)
		v.last().start = c.now.Unix()
	}
	if !unplaced {
		c.disks.copyIn(v)
	}
	running := state == "RUNNING" || state == "UNKNOWN" || legs[state].fallback == "RUNNING"
	if running && !v.guest.running {
		c.hypervisor.startGuest(v)
	} else if !running {
		c.hypervisor.stopGuest(v, state == "SUSPENDED" || strings.Contains(state, "_SUSPEND") || strings.Contains(state, "STOP"))
	}
	v.stopWith = StepShutdown
	c.lifecycle.move(v, state)
	if state == "CLONING" {
		epoch := v.epoch
		c.after(StepCloneImage, func() {
			if v.epoch == epoch {
				c.lifecycle.move(v, c.creation.firstState(v))
			}
		})
	}
	return nil
}

// Purge removes the record of a VM that is DONE, as an operator does with old ones.
func (c *Cloud) Purge(id int) error {
	defer c.enter()()
	if v, ok := c.vms[id]; !ok || v.state != "DONE" {
		return fmt.Errorf("VM %d does not exist or is not DONE", id)
	}
	delete(c.vms, id)
	return nil
}

// FailNext makes the next driver step of a kind fail; call it again to fail more. The text ends up
// in the ERROR attribute. Without text, a VM's failure is silent.
func (c *Cloud) FailNext(step Step, text string) {
	defer c.enter()()
	c.failures[step] = append(c.failures[step], text)
}

// SetDuration changes how long a step takes from now on, before [Options.Speed] divides it.
func (c *Cloud) SetDuration(step Step, d time.Duration) {
	defer c.enter()()
	c.durations[step] = max(d, 0)
}

// SetGuest says how the guests of VMs with that name behave. The name "*" covers all others.
func (c *Cloud) SetGuest(name string, guest Guest) {
	defer c.enter()()
	guest.Addresses = slices.Clone(guest.Addresses)
	c.hypervisor.guests[name] = guest
}

// SetDownload says what an image's PATH holds.
func (c *Cloud) SetDownload(path string, download Download) {
	defer c.enter()()
	c.imageManager.downloads[path] = download
}

// SetSchedulable says whether the scheduler finds hosts. While it does not, VMs stay PENDING with
// a SCHED_MESSAGE.
func (c *Cloud) SetSchedulable(schedulable bool) {
	defer c.enter()()
	c.scheduler.noHost = !schedulable
}

// AddUser adds a user and returns the id.
func (c *Cloud) AddUser(spec User) (int, error) {
	defer c.enter()()
	name, problem := spec.check()
	problem = cmp.Or(nameProblem(name), problem, pick(c.accounts.userNamed(name) != nil, "the name is taken", ""))
	if problem != "" {
		return 0, fmt.Errorf("user %q: %s", name, problem)
	}
	return c.accounts.addUser(spec), nil
}

// WriteDisk gives the disk at a target such as "vda" a new content token, as the guest would.
func (c *Cloud) WriteDisk(vmID int, target, content string) error {
	defer c.enter()()
	v, ok := c.vms[vmID]
	if !ok {
		return fmt.Errorf("VM %d does not exist", vmID)
	}
	for _, disk := range v.template.Vectors("DISK") {
		if disk["TARGET"] != target || c.disks.content(v, disk) == "" {
			continue
		}
		if isLinked(disk) {
			c.imageOf(disk).content = content
		} else {
			v.copies[disk["DISK_ID"]] = content
		}
		return nil
	}
	return fmt.Errorf("VM %d has no data at %s while %s", vmID, target, v.state)
}

// WriteImage gives an image a new content token.
func (c *Cloud) WriteImage(id int, content string) error {
	defer c.enter()()
	img, ok := c.images[id]
	if !ok || img.source == "" {
		return fmt.Errorf("image %d does not exist or has no data yet", id)
	}
	img.content = content
	return nil
}

// SetHostDown cuts a host off, or brings it back. While it is down its running VMs are UNKNOWN,
// every driver step on it fails, and the scheduler passes it over.
func (c *Cloud) SetHostDown(name string, down bool) error {
	defer c.enter()()
	h, ok := hostKind.named(c, 0, name)
	if !ok {
		return fmt.Errorf("there is no host %q", name)
	}
	h.down = down
	for _, v := range inOrder(c.vms) {
		if v.placed() && v.last().host == h {
			c.actions.switchState(v, pick(down, "RUNNING", "UNKNOWN"), pick(down, "UNKNOWN", "RUNNING"))
		}
	}
	return nil
}

// SnapshotImage gives a persistent image a snapshot of its data, as a snapshot of a VM's disk does.
func (c *Cloud) SnapshotImage(id int) error {
	defer c.enter()()
	img, ok := c.images[id]
	if !ok || !img.persistent || img.source == "" {
		return fmt.Errorf("image %d does not exist, is not persistent or has no data yet", id)
	}
	img.snapshots = append(img.snapshots, img.content)
	return nil
}

// RevertImage rolls an image back to its last snapshot, and deletes all its snapshots.
func (c *Cloud) RevertImage(id int) error {
	defer c.enter()()
	img, ok := c.images[id]
	if !ok || len(img.snapshots) == 0 {
		return fmt.Errorf("image %d does not exist or has no snapshot", id)
	}
	img.content, img.snapshots, img.modified = img.snapshots[len(img.snapshots)-1], nil, c.now.Unix()
	return nil
}
