package opennebula

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// Destroy terminates a VM from any state, deletes its kept data, and sees both gone.
func (c *Cloud) Destroy(ctx context.Context, prior Outcome, policy lifecycle.Policy) error {
	cat, err := c.newCatalog(ctx)
	if err != nil {
		return err
	}
	d := &destruction{terminator: terminator{machine: &machine{cloud: c, session: cat.session, id: prior.ID}}, policy: policy, catalog: cat}
	return lifecycle.Converge(ctx, d, func(ctx context.Context) (p lifecycle.Plan[*destruction], err error) {
		if d.now, err = c.ourVM(ctx, prior.ID, prior.Record.Identity); err != nil {
			return p, err
		}
		if d.now.element == nil {
			// The record has been purged, but kept data is still named for it.
			d.now = vm{newElement("VM", "ID", fmt.Sprint(prior.ID), "STIME", prior.Record.Born, "STATE", "6")}
		}
		if d.now.gone() {
			d.catalog.pools[images], err = c.list(ctx, images, time.Now())
		}
		return d.plan(), err
	})
}

type destruction struct {
	terminator
	policy  lifecycle.Policy
	catalog catalog
	// guestAsked is set once the guest has had its chance to shut down.
	guestAsked bool
}

func (d *destruction) plan() (p lifecycle.Plan[*destruction]) {
	v := d.now
	if !v.gone() {
		p.Problems.Check("", checkUnlocked(v.element, "onevm"))
		if disk := v.stranded(); disk != nil && (v.state() == stateHold || v.state() == statePending) {
			p.Add(placeAgain{disk})
		}
		ladder := d.policy.DestroyLadder(len(v.survivors()) > 0)
		if ladder.Grace > 0 && !d.guestAsked && (v.state().transient() || v.state() == stateRunning) {
			p.Add(shutDownFirst{ladder})
		}
		p.Add(terminate{})
		return p
	}
	for _, image := range d.catalog.pools[images] {
		if target, ok := strings.CutPrefix(image.text("NAME"), keptName(v, "")); ok && d.catalog.keptImage(v, target) == image {
			p.Add(discardKept{image.id()})
		}
	}
	// Terminating from a failure state puts persistent images in ERROR, with no reason given.
	for _, disk := range v.survivors() {
		image := d.catalog.byID(images, disk.number("IMAGE_ID"))
		if image.number("STATE") == imageError && image.text("TEMPLATE/ERROR") == "" && v.dataIsHome(disk) {
			p.Add(enableImage{image.id()})
		}
	}
	return p
}

// survivors lists the disks whose data outlives the VM.
func (v vm) survivors() []*element {
	return slices.DeleteFunc(v.all("TEMPLATE/DISK"), func(disk *element) bool {
		return !persistent(disk) || strings.HasPrefix(disk.text("IMAGE"), keptName(v, ""))
	})
}

// dataIsHome reports that a persistent disk's image holds all its data, with nothing
// to be copied back from a host: the VM uses it in place, or has never booted.
func (v vm) dataIsHome(disk *element) bool {
	return strings.EqualFold(disk.text("LN_TARGET"), "NONE") || (v.text("DEPLOY_ID") == "" && len(v.histories()) <= 1 && v.number("LAST_POLL") <= 0)
}

// stranded returns a disk whose latest data only a clean end of the VM copies back, or nil.
func (v vm) stranded() *element {
	return first(v.survivors(), func(disk *element) bool { return !v.dataIsHome(disk) })
}

// placementPatience allows for several rounds of the scheduler.
const placementPatience = 3 * time.Minute

// placeAgain gets a VM that has run, and waits for a host, onto one. Terminating it where it is skips the cleanup.
type placeAgain struct{ disk *element }

func (s placeAgain) String() string {
	return fmt.Sprintf("start the VM once more, so that its data is copied back to image %s (%s)", s.disk.text("IMAGE_ID"), s.disk.text("IMAGE"))
}

func (placeAgain) Apply(ctx context.Context, d *destruction) error {
	if d.now.state() == stateHold {
		if err := d.cloud.send(ctx, "vm.action", "release", d.id); err != nil {
			return err
		}
	}
	return lifecycle.Wait(ctx, lifecycle.Awaited{
		What: fmt.Sprintf("VM %d to be given a host", d.id), Timeout: placementPatience,
		Remedy: fmt.Sprintf("Make a host fit it, and destroy again. To give that data up, run `onevm terminate %d`", d.id),
	}, func(ctx context.Context) (lifecycle.Seen, error) {
		v, err := d.cloud.lookAtVM(ctx, d.id)
		return lifecycle.Seen{Done: v.state() != statePending, State: v.detail()}, err
	})
}

type shutDownFirst struct{ ladder lifecycle.Ladder }

func (shutDownFirst) String() string { return "shut the VM down" }

func (s shutDownFirst) Apply(ctx context.Context, d *destruction) error {
	v, err := d.cloud.watchVM(ctx, d.id, "finish what it is doing", func(v vm) bool { return !v.state().transient() })
	if err == nil && v.state() == stateRunning {
		m := *d.machine
		// A VM that fails or ends on the way is for the next step to deal with.
		if err = lifecycle.PowerOff(ctx, &m, s.ladder); m.now.element != nil && (m.now.gone() || m.now.state().failed()) {
			err = nil
		}
	}
	d.guestAsked = err == nil
	return err
}

type terminate struct{}

func (terminate) String() string { return "terminate the VM" }

func (terminate) Apply(ctx context.Context, d *destruction) error {
	return lifecycle.PowerOff(ctx, &d.terminator, lifecycle.Ladder{Force: true})
}

// A terminator puts termination on the power ladder: for it, only DONE is stopped.
type terminator struct {
	*machine
	retried bool
}

// Power implements [lifecycle.Machine].
func (t *terminator) Power(ctx context.Context) (lifecycle.PowerReading, error) {
	setback, err := t.look(ctx)
	reading := lifecycle.PowerReading{Power: lifecycle.Running, Detail: t.now.detail(), Setback: setback}
	if t.now.gone() {
		reading.Power = lifecycle.Stopped
	} else if t.now.state().transient() {
		reading.Power = lifecycle.Changing
	}
	return reading, err
}

// Stop implements [lifecycle.Machine] with the request that fits the VM's state.
func (t *terminator) Stop(ctx context.Context) (err error) {
	const hardTerminate = 28 // The history's name for what is under way.
	cutShort := map[state]string{stateShutdown: "terminate-hard", stateShutdownPoweroff: "poweroff-hard", stateShutdownUndeploy: "undeploy-hard"}
	t.now, err = t.cloud.watchVM(ctx, t.id, "accept its termination", func(v vm) bool {
		return !v.state().transient() || (cutShort[v.state()] != "" && t.atLeast(6, 0) && v.history().number("ACTION") != hardTerminate)
	})
	switch s := t.now.state(); {
	case err != nil || s == stateDone:
		return err
	case cutShort[s] != "":
		if err := t.ask(ctx, cutShort[s]); err != nil || s == stateShutdown {
			return err
		}
		// That only gets the VM off, so it must not use up one of the ladder's requests.
		if t.now, err = t.cloud.settledVM(ctx, t.id); err != nil || t.now.gone() || t.now.state().failed() {
			return err
		}
	case s.failed() && s != stateCloningFailure && len(t.now.survivors()) > 0:
		return t.stopFailed(ctx)
	}
	return t.ask(ctx, "terminate-hard")
}

// stopFailed ends a VM that is in a failure state and has persistent disks. Terminating it skips
// their copy back from the host, so that is done only where there is nothing to copy.
func (t *terminator) stopFailed(ctx context.Context) error {
	stranded := t.now.stranded()
	if !t.retried && (stranded != nil || t.now.state() == "EPILOG_FAILURE") {
		t.retried, t.asked, t.moved = true, t.now, false
		if err := t.cloud.send(ctx, "vm.recover", t.id, recoverRetry); !hasCode(err, codeAuthorization) {
			return err
		}
	}
	if stranded != nil {
		return fmt.Errorf("%s is in %s, and the latest data of image %s (%s) is only on its host, where terminating would delete it. "+
			"Mend the cause, have an administrator run `onevm recover --retry %d`, and destroy again. "+
			"To give that data up, run `onevm terminate %[5]d`", t.now, t.now.detail(), stranded.text("IMAGE_ID"), stranded.text("IMAGE"), t.id)
	}
	return t.ask(ctx, "terminate-hard")
}

type discardKept struct{ image int }

func (s discardKept) String() string {
	return fmt.Sprintf("delete image %d, the data of a dropped disk", s.image)
}

func (s discardKept) Apply(ctx context.Context, d *destruction) error {
	return d.cloud.deleteImage(ctx, s.image)
}

type enableImage struct{ image int }

func (s enableImage) String() string { return fmt.Sprintf("enable image %d again", s.image) }

func (s enableImage) Apply(ctx context.Context, d *destruction) error {
	lifecycle.Warnf(ctx, "VM %d did not end cleanly, so OpenNebula put image %d in ERROR. No data was left on the host: enabling it again", d.id, s.image)
	return d.cloud.send(ctx, "image.enable", s.image, true)
}
