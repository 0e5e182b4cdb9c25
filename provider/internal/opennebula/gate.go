package opennebula

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// The requests that cannot destroy data.
var (
	harmlessMethods = []string{
		"system.version", "template.instantiate",
		"vm.allocate", "vm.attach", "vm.attachnic", "vm.attachsg", "vm.chmod", "vm.chown", "vm.deploy", "vm.detachnic",
		"vm.detachsg", "vm.disksaveas", "vm.rename", "vm.resize", "vm.update", "vm.updateconf",
		"image.allocate", "image.chmod", "image.chown", "image.clone", "image.enable", "image.persistent", "image.rename", "image.update",
	}
	harmlessActions = []any{"hold", "release", "resume", "poweroff", "poweroff-hard", "undeploy-hard"}
)

// destructive reports whether a request can destroy data, as any can that is not known to be harmless.
// The client sends none that the gate has not let through.
func destructive(method string, args []any) bool {
	switch {
	case strings.HasSuffix(method, ".info"), strings.HasSuffix(method, ".infoextended"):
		return false
	case method == "vm.action":
		return !slices.Contains(harmlessActions, args[0])
	case method == "vm.recover":
		return args[1] != recoverRetry
	}
	return !slices.Contains(harmlessMethods, method)
}

var errUngated = errors.New("did not pass the gate, so it was not sent. That is a bug in pulumi-virt: please report it")

// A subject is what a destructive write acts on.
type subject interface {
	// verify asks the server, and fails unless the subject is the resource's own and nobody else uses it.
	verify(ctx context.Context, c *Cloud) error
}

// gate sends a write that can destroy data, if the program asks for it and its subject is ours and unused.
func (c *Cloud) gate(ctx context.Context, loss lifecycle.Loss, s subject, method string, args ...any) error {
	if loss.AskedBy == "" {
		return fmt.Errorf("no input asks to %s, so one.%s %w", loss, method, errUngated)
	}
	if err := s.verify(ctx, c); err != nil {
		return err
	}
	return c.client.send(lifecycle.Permit(ctx, loss), method, args...)
}

// errChanged sends a step back to be planned again.
func errChanged(what any) error {
	return lifecycle.Classify(lifecycle.Unavailable, fmt.Errorf("%s changed while this run was looking at it. Run the command again", what))
}

// wholeVM is a VM with all its disks, as the plan saw it.
type wholeVM struct{ seen vm }

func (s wholeVM) verify(ctx context.Context, c *Cloud) error {
	now, err := s.inspectAgain(ctx, c)
	if err == nil && !maps.EqualFunc(now.disks(), s.seen.disks(), sameDisk) {
		return errChanged(s.seen)
	}
	return err
}

// inspectAgain fails unless the VM is the same one, in the same state and in the hands of the same run.
func (s wholeVM) inspectAgain(ctx context.Context, c *Cloud) (vm, error) {
	now, err := c.vms.inspect(ctx, s.seen.id())
	if err != nil {
		return now, err
	}
	if now.text("STIME") != s.seen.text("STIME") || now.state() != s.seen.state() || now.mark(markRun) != s.seen.mark(markRun) {
		return now, errChanged(s.seen)
	}
	return now, nil
}

// sameDisk compares more than the id, which the server gives out again.
func sameDisk(a, b *element) bool {
	for _, key := range []string{"DISK_ID", "IMAGE_ID", "PERSISTENT", markDevice} {
		if a.text(key) != b.text(key) {
			return false
		}
	}
	return true
}

// endingVM is a VM that is to be terminated.
type endingVM struct {
	whole wholeVM
	// borrowed holds, by target, the Disks that state says it has.
	borrowed map[string]string
	// unused is set if the VM may be terminated only if it has never been on a host.
	unused bool
}

func (s endingVM) verify(ctx context.Context, c *Cloud) error {
	if err := s.whole.verify(ctx, c); err != nil {
		return err
	}
	if s.unused && s.whole.seen.hasRun() {
		return fmt.Errorf("%s has been started meanwhile, so it stays. Run the command again", s.whole.seen)
	}
	return checkDeletable(s.whole.seen, s.borrowed)
}

// oneDisk is a disk of a VM, as the plan saw it.
type oneDisk struct {
	seen   vm
	target string
	// leaves is set for a detach, which destroys the data of any disk but a persistent one.
	leaves bool
	// savedAs is the image that holds that data, if it is to be kept.
	savedAs *element
}

func (s oneDisk) verify(ctx context.Context, c *Cloud) error {
	now, err := wholeVM{s.seen}.inspectAgain(ctx, c)
	if err != nil {
		return err
	}
	disk := now.disks()[s.target]
	switch {
	case disk == nil || !sameDisk(disk, s.seen.disks()[s.target]):
		return errChanged(now)
	case !s.leaves || persistent(disk):
		return nil
	case disk.text(markDevice) != ownDisk:
		return fmt.Errorf("this provider did not add %s to %s, so it stays. If its data may go, %s", s.target, now, now.detachByHand(disk))
	case s.savedAs == nil:
		return nil
	}
	saved, err := c.inventory.inspectImage(ctx, s.savedAs.id())
	if err == nil && (saved.number("STATE") != imageReady || now.state() != statePoweroff || now.historySequence() != s.seen.historySequence()) {
		return errChanged(now)
	}
	return err
}

// oneImage is an image, as the plan saw it.
type oneImage struct{ seen *element }

func (s oneImage) verify(ctx context.Context, c *Cloud) error {
	now, err := c.inventory.inspectImage(ctx, s.seen.id())
	if err != nil || now == nil {
		return err
	}
	// The plan identified the image by these.
	for _, key := range []string{"REGTIME", "NAME", "UID", "TEMPLATE/" + markCreating, "TEMPLATE/" + markRun, "TEMPLATE/" + markDisk} {
		if now.text(key) != s.seen.text(key) {
			return errChanged("image " + now.text("ID"))
		}
	}
	if usersOf(now) != "" {
		return errChanged("image " + now.text("ID"))
	}
	return checkUnlocked(now, "oneimage")
}
