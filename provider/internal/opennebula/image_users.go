package opennebula

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// releasePatience is how long another VM gets to give up an image, as it may in the same run.
const releasePatience = 2 * time.Minute

// Why an image must be unused.
const (
	whyBorrow = "Only one VM can use a Disk"
	whyDelete = "OpenNebula deletes no image that a VM has a disk from"
)

const hintDeleteFirst = "If this run replaces that one, set the deleteBeforeReplace option, since Pulumi otherwise creates before it deletes"

func usersOf(image *element) string {
	var ids []string
	for _, id := range image.all("VMS/ID") {
		ids = append(ids, id.Text)
	}
	return strings.Join(ids, ", ")
}

// otherUser returns a VM other than the given one that has a disk from the image, or none.
func otherUser(image *element, vm int) int {
	for _, id := range idList(strings.Split(usersOf(image), ", ")...) {
		if id != vm {
			return id
		}
	}
	return none
}

// awaitUnused waits until no VM but the given one, which may be none, has a disk from the image.
func (c *Cloud) awaitUnused(ctx context.Context, id, except int, why string) error {
	awaited := lifecycle.Awaited{What: fmt.Sprintf("image %d to be unused", id), Timeout: releasePatience, Remedy: why}
	image, err := c.inventory.waitForImage(ctx, id, awaited, func(image *element) bool { return otherUser(image, except) == none })
	if timeout, ok := errors.AsType[*lifecycle.TimeoutError](err); ok && lifecycle.TimedOut(err) {
		timeout.Remedy = why + ". " + c.howToFree(ctx, id, otherUser(image, except))
	}
	return err
}

// howToFree says how to get an image back from a VM.
func (c *Cloud) howToFree(ctx context.Context, image, user int) string {
	v, err := c.vms.inspect(ctx, user)
	disk := first(v.all("TEMPLATE/DISK"), func(disk *element) bool { return disk.number("IMAGE_ID") == image })
	switch {
	case err != nil || disk == nil:
		return fmt.Sprintf("Have the owner of VM %d detach it", user)
	case v.mark(markCreating) != "":
		// If the listing fails, the advice only lacks the kept images.
		cat, _ := c.inventory.newCatalog(ctx, images)
		return cat.removeByHand(v)
	case persistent(disk):
		return fmt.Sprintf("Drop it from the program of %s first, or %s", v, v.detachByHand(disk))
	}
	return fmt.Sprintf("Destroy or rebuild %s or, if the data of its %s may go, %s", v, disk.text("TARGET"), v.detachByHand(disk))
}

// removeByHand says how to get rid of a VM whose create did not finish, and of the data that it has kept.
func (c catalog) removeByHand(v vm) string {
	text := fmt.Sprintf("The create of %s did not finish. If nobody needs it, run `onevm terminate %d`%s", v, v.id(), v.prerequisite(false))
	kept := c.keptImages(v)
	for _, target := range input.SortedKeys(kept) {
		text += fmt.Sprintf(". That leaves image %d, the kept data of its %s: to delete it too, run `oneimage delete %[1]d`", kept[target].id(), target)
	}
	return text
}

// detachByHand completes a sentence that says how to take a disk off the VM.
func (v vm) detachByHand(disk *element) string {
	command := fmt.Sprintf("run `onevm disk-detach %d %s`", v.id(), disk.text("DISK_ID"))
	if onIDE(disk.text("TARGET")) {
		command += " while the VM is off"
	}
	return command + v.prerequisite(true)
}

// prerequisite names what must be done before the VM takes a command, which may need it on a host.
func (v vm) prerequisite(onHost bool) string {
	switch s := v.state(); {
	case checkUnlocked(v.element, "onevm") != nil:
		return fmt.Sprintf(", after `onevm unlock %d`", v.id())
	case s == stateUnknown:
		return fmt.Sprintf(". Look at its host, %s, first: the VM is in %s", v.value(addressHost), s)
	case !onHost:
	case s.failed():
		return fmt.Sprintf(". The VM is in %s. Mend the cause, and run `onevm recover --retry %d` first", v.detail(), v.id())
	case s == stateHold:
		return fmt.Sprintf(", after `onevm release %d`", v.id())
	case s.frozen() || s == stateUndeployed:
		return fmt.Sprintf(", after `onevm resume %d`", v.id())
	case v.lastError() != "":
		// The server accepts a detach that the host cannot carry out, and only notes the error.
		return fmt.Sprintf(". Look at its host, %s, if that has no effect. The VM's last error is %s", v.value(addressHost), v.lastError())
	}
	return ""
}

// awaitRelease waits for another VM to give up an image that the plan needs.
type awaitRelease struct {
	path        string
	image, user int
	why         string
	// expected is set if this run is known to take the image off that VM.
	expected bool
}

func (s awaitRelease) Disruptive() bool { return !s.expected }
func (awaitRelease) Waiting() bool      { return true }

func (s awaitRelease) String() string {
	if s.expected {
		return fmt.Sprintf("wait for VM %d to give up image %d", s.user, s.image)
	}
	return fmt.Sprintf("wait up to %s for VM %d to give up image %d", releasePatience, s.user, s.image)
}

func (s awaitRelease) Apply(ctx context.Context, o *operation) error {
	delete(o.catalog.pools, images)
	if !o.cloud.announced.willBeReleased(ctx, s.image) {
		lifecycle.Warnf(ctx, "%s: VM %d has image %d, and nothing in this run is known to take it off. %s", s.path, s.user, s.image, hintDeleteFirst)
	} else if o.releases {
		// Two VMs that exchange Disks would each wait for the other.
		o.exchanged[s.image] = true
		return nil
	}
	return o.cloud.awaitUnused(ctx, s.image, o.id, s.why)
}
