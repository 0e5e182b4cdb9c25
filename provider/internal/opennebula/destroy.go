package opennebula

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// Destroy terminates a VM from any state, deletes its kept data, and sees both gone.
func (c *Cloud) Destroy(ctx context.Context, prior Outcome, policy lifecycle.Policy) error {
	if c.announced.madeVMs.Has(prior.ID) {
		lifecycle.Infof(ctx, "VM %d stays: it was unfinished, and its replacement has finished it", prior.ID)
		return nil
	}
	cat, err := c.inventory.sharedCatalog(ctx)
	if err != nil {
		return err
	}
	release, err := c.lockVM(ctx, prior.ID)
	if err != nil {
		return err
	}
	defer release()
	d := &destruction{cloud: c, destroyFacts: destroyFacts{policy: policy, catalog: cat, borrowed: prior.Borrowed}}
	d.terminator = &terminator{machine: &machine{cloud: c, session: cat.session, id: prior.ID}, borrowed: prior.Borrowed}
	err = lifecycle.Converge(ctx, d, func(ctx context.Context) (destroyPlan, error) {
		if err := d.inspect(ctx, prior); err != nil {
			return destroyPlan{}, err
		}
		return planDestroy(d.destroyFacts), nil
	})
	if isTakenOver(err) {
		lifecycle.Warnf(ctx, "VM %d: %v", prior.ID, errTakenOver)
		return nil
	}
	if err != nil {
		return err
	}
	kept := d.catalog.keptImages(d.vm)
	for _, target := range input.SortedKeys(kept) {
		lifecycle.Warnf(ctx, "image %d, the kept data of %s, stays, since VM %s uses it. To delete it later, run `oneimage delete %[1]d`",
			kept[target].id(), target, usersOf(kept[target]))
	}
	return nil
}

// leavesBehind reports whether an image is the VM's kept data, or a persistent one that it had.
func (v vm) leavesBehind(image *element) bool {
	had := slices.ContainsFunc(v.outlivingDisks(), func(disk *element) bool { return disk.number("IMAGE_ID") == image.id() })
	return had || strings.HasPrefix(image.text("NAME"), keptName(v, ""))
}

type (
	destroyPlan = lifecycle.Plan[*destruction]
	destroyStep = lifecycle.Step[*destruction]
)

// destroyFacts is all that the plan of a destroy is made from.
type destroyFacts struct {
	vm     vm
	policy lifecycle.Policy
	// catalog lists the images once the VM is gone.
	catalog catalog
	// borrowed holds, by target, the Disks that state says the VM has.
	borrowed map[string]string
	// guestAsked is set once the guest has had its chance to shut down.
	guestAsked bool
}

// A destruction is the destroy of one VM.
type destruction struct {
	destroyFacts
	cloud      *Cloud
	terminator *terminator
}

func (d *destruction) inspect(ctx context.Context, prior Outcome) (err error) {
	d.vm, err = d.cloud.inspectOwnVM(ctx, prior)
	if err != nil {
		return err
	}
	if d.vm.element == nil {
		d.vm = prior.terminated()
	}
	d.terminator.now = d.vm
	if d.vm.gone() {
		d.catalog.pools[images], err = d.cloud.inventory.listImages(ctx, anyTimeInRun, d.vm.leavesBehind)
	}
	return err
}

// planDestroy terminates the VM and, once that is gone, deals with the images that it leaves.
func planDestroy(f destroyFacts) (p destroyPlan) {
	v := f.vm
	if !v.gone() {
		p.Problems.Check("", checkDeletable(v, f.borrowed))
		if disk := v.diskWithDataOnHost(); disk != nil && (v.state() == stateHold || v.state() == statePending) {
			p.Add(placeAgain(disk))
		}
		ladder := f.policy.DestroyLadder(len(v.outlivingDisks()) > 0)
		if ladder.Grace > 0 && !f.guestAsked && (v.state().transient() || v.state() == stateRunning) {
			p.Add(shutDownFirst(ladder))
		}
		p.Add(terminate{lifecycle.Loss{What: "terminate the VM", AskedBy: lifecycle.AskedByDelete}})
		return p
	}
	kept := f.catalog.keptImages(v)
	for _, target := range input.SortedKeys(kept) {
		if image := kept[target]; otherUser(image, v.id()) == none {
			p.Add(discardKept{lifecycle.Loss{What: fmt.Sprintf("delete image %d, the kept data of %s", image.id(), target), AskedBy: lifecycle.AskedByDelete}, image})
		}
	}
	// Terminating from a failure state puts persistent images in ERROR, with no reason given.
	for _, disk := range v.outlivingDisks() {
		image := f.catalog.byID(images, disk.number("IMAGE_ID"))
		if image.number("STATE") == imageError && image.text("TEMPLATE/ERROR") == "" && v.imageIsUpToDate(disk) {
			p.Add(enableImage(image.id()))
		}
	}
	return p
}

// outlivingDisks lists the disks whose data outlives the VM.
func (v vm) outlivingDisks() []*element {
	return slices.DeleteFunc(v.all("TEMPLATE/DISK"), func(disk *element) bool {
		return !persistent(disk) || strings.HasPrefix(disk.text("IMAGE"), keptName(v, ""))
	})
}

// imageIsUpToDate reports that a persistent disk's image holds all its data, with nothing
// to be copied back from a host: the VM uses it in place, or has never booted.
func (v vm) imageIsUpToDate(disk *element) bool {
	return strings.EqualFold(disk.text("LN_TARGET"), "NONE") || (v.text("DEPLOY_ID") == "" && len(v.histories()) <= 1 && v.number("LAST_POLL") <= 0)
}

// diskWithDataOnHost returns a disk whose latest data only a clean end of the VM copies back, or nil.
func (v vm) diskWithDataOnHost() *element {
	return first(v.outlivingDisks(), func(disk *element) bool { return !v.imageIsUpToDate(disk) })
}

// placementPatience allows for several rounds of the scheduler.
const placementPatience = 3 * time.Minute

// placeAgain gets a VM that has run, and waits for a host, onto one. Terminating it where it is skips the cleanup.
func placeAgain(disk *element) destroyStep {
	return lifecycle.Action[*destruction]{
		What: fmt.Sprintf("start the VM once more, so that its data is copied back to image %s (%s)", disk.text("IMAGE_ID"), disk.text("IMAGE")),
		Do: func(ctx context.Context, d *destruction) error {
			if d.vm.state() == stateHold {
				if err := d.cloud.client.send(ctx, "vm.action", "release", d.vm.id()); err != nil {
					return err
				}
			}
			return lifecycle.Wait(ctx, lifecycle.Awaited{
				What: fmt.Sprintf("VM %d to be given a host", d.vm.id()), Timeout: placementPatience,
				Remedy: fmt.Sprintf("Make a host fit it, and destroy again. To give that data up, run `onevm terminate %d`", d.vm.id()),
			}, func(ctx context.Context) (lifecycle.Seen, error) {
				v, err := d.cloud.vms.inspect(ctx, d.vm.id())
				return lifecycle.Seen{Done: v.state() != statePending, State: v.detail()}, err
			})
		},
	}
}

func shutDownFirst(ladder lifecycle.Ladder) destroyStep {
	return lifecycle.Action[*destruction]{
		What: "shut the VM down",
		Do: func(ctx context.Context, d *destruction) error {
			v, err := d.cloud.vms.waitUntil(ctx, d.vm.id(), "finish what it is doing", func(v vm) bool { return !v.state().transient() })
			if err == nil && v.state() == stateRunning {
				// If the destroy gets no further, the mark has the next `pulumi up --refresh` start the VM again.
				if err := d.cloud.vms.setMarks(ctx, v, map[string]string{markRestarting: cmp.Or(v.mark(markRestarting), "destroy")}); err != nil {
					return err
				}
				m := *d.terminator.machine
				// A VM that fails or ends on the way is for the next step to deal with.
				err = lifecycle.PowerOff(ctx, &m, ladder)
				if m.now.element != nil && (m.now.gone() || m.now.state().failed()) {
					err = nil
				}
			}
			d.guestAsked = err == nil
			return err
		},
	}
}

type terminate struct{ lifecycle.Loss }

func (s terminate) Apply(ctx context.Context, d *destruction) error {
	d.terminator.loss = s.Loss
	return lifecycle.PowerOff(ctx, d.terminator, lifecycle.Ladder{Force: true})
}

// A terminator puts termination on the power ladder: for it, only DONE is stopped.
type terminator struct {
	*machine
	loss lifecycle.Loss
	// borrowed holds, by target, the Disks that state says the VM has.
	borrowed map[string]string
	retried  bool
}

// end sends, through the gate, a request that was chosen for the VM as it was last seen, and can end the VM.
func (t *terminator) end(ctx context.Context, method string, args ...any) error {
	t.asked, t.moved = t.now, false
	return t.cloud.gate(ctx, t.loss, endingVM{whole: wholeVM{t.now}, borrowed: t.borrowed}, method, args...)
}

func (t *terminator) terminate(ctx context.Context) error {
	return t.end(ctx, "vm.action", "terminate-hard", t.id)
}

// Power implements [lifecycle.Machine].
func (t *terminator) Power(ctx context.Context) (lifecycle.PowerReading, error) {
	setback, err := t.inspect(ctx)
	reading := lifecycle.PowerReading{Power: lifecycle.Running, Detail: t.now.detail(), Setback: setback}
	if t.now.gone() {
		reading.Power = lifecycle.Stopped
	} else if t.now.state().transient() {
		reading.Power = lifecycle.Changing
	}
	return reading, err
}

// cutShort holds the action that ends each kind of shutdown at once, from 6.0 on.
var cutShort = map[state]string{stateShutdown: "terminate-hard", stateShutdownPoweroff: "poweroff-hard", stateShutdownUndeploy: "undeploy-hard"}

// Stop implements [lifecycle.Machine] with the request that fits the VM's state.
func (t *terminator) Stop(ctx context.Context) (err error) {
	const hardTerminate = 28 // The ACTION of a history record during terminate-hard.
	t.now, err = t.cloud.vms.waitUntil(ctx, t.id, "accept its termination", func(v vm) bool {
		return !v.state().transient() || (cutShort[v.state()] != "" && t.session.atLeast(6, 0) && v.history().number("ACTION") != hardTerminate)
	})
	switch s := t.now.state(); {
	case err != nil || s == stateDone:
		return err
	case s == stateShutdown:
	case cutShort[s] != "":
		if err := t.ask(ctx, cutShort[s]); err != nil {
			return err
		}
		// That only powers the VM off. Terminate it in the same call, since the ladder allows few calls of Stop.
		t.now, err = t.cloud.vms.waitUntilIdle(ctx, t.id)
		if err != nil || t.now.gone() || t.now.state().failed() {
			return err
		}
	case s.failed() && s != stateCloningFailure && len(t.now.outlivingDisks()) > 0:
		return t.stopFailed(ctx)
	}
	return t.terminate(ctx)
}

// stopFailed ends a VM that is in a failure state and has persistent disks. Terminating it skips
// their copy back from the host, so that is done only where there is nothing to copy.
func (t *terminator) stopFailed(ctx context.Context) error {
	onHost := t.now.diskWithDataOnHost()
	if !t.retried && (onHost != nil || t.now.state() == "EPILOG_FAILURE") {
		t.retried = true
		if err := t.end(ctx, "vm.recover", t.id, recoverRetry); !hasCode(err, codeAuthorization) {
			return err
		}
	}
	if onHost != nil {
		return fmt.Errorf("%s is in %s, and the latest data of image %s (%s) is only on its host, where terminating would delete it. "+
			"Mend the cause, have an administrator run `onevm recover --retry %d`, and destroy again. "+
			"To give that data up, run `onevm terminate %[5]d`", t.now, t.now.detail(), onHost.text("IMAGE_ID"), onHost.text("IMAGE"), t.id)
	}
	return t.terminate(ctx)
}

type discardKept struct {
	lifecycle.Loss
	image *element
}

func (s discardKept) Apply(ctx context.Context, d *destruction) error {
	return d.cloud.deleteImage(ctx, s.Loss, s.image)
}

func enableImage(image int) destroyStep {
	return lifecycle.Action[*destruction]{
		What: fmt.Sprintf("enable image %d again", image),
		Do: func(ctx context.Context, d *destruction) error {
			lifecycle.Warnf(ctx, "VM %d did not end cleanly, so OpenNebula put image %d in ERROR. No data was left on the host: enabling it again", d.vm.id(), image)
			return d.cloud.client.send(ctx, "image.enable", image, true)
		},
	}
}
