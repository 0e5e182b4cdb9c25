package hunt

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

// stepTime lets the cloud finish any one action.
const stepTime = time.Second

// cloudOperator is somebody who changes the cloud by hand. A move says what it did, or "" if it could do nothing.
type cloudOperator struct{ cloud *cloud }

// do makes a call as an operator does, and waits for its effect. It returns the id in the answer.
func (o cloudOperator) do(method string, parameters ...any) (int, error) {
	result, err := o.cloud.Call("one."+method, parameters...)
	time.Sleep(stepTime)
	id, _ := result.(int)
	return id, err
}

func (o cloudOperator) try(method string, parameters ...any) error {
	_, err := o.do(method, parameters...)
	return err
}

// makeImage is do for a call whose new image is the operator's.
func (o cloudOperator) makeImage(method string, parameters ...any) (int, error) {
	id, err := o.do(method, parameters...)
	if err == nil {
		o.cloud.theirImages[id] = true
	}
	return id, err
}

func (c *cloud) byHand(d *dice) string {
	time.Sleep(stepTime)
	vms := slices.DeleteFunc(c.machines(), func(vm sim.VM) bool { return c.theirVMs[vm.ID] })
	images := c.Inventory().Images
	maps.DeleteFunc(images, func(id int, _ sim.Image) bool { return c.theirImages[id] })
	o := c.operator
	var subject, move string
	var err error
	if onImage := d.oneIn(3); onImage && len(images) > 0 {
		image := images[pick(d, slices.Sorted(maps.Keys(images))...)]
		subject = fmt.Sprintf("image %d (%s)", image.ID, image.Name)
		move, err = pick(d, o.lendImage, o.lendImage, o.cloneImage, o.cloneImage, o.deleteImage, o.eraseImageMarks, o.rollBack)(image)
	} else if len(vms) > 0 {
		vm := pick(d, vms...)
		subject = fmt.Sprint("VM ", vm.ID)
		move, err = pick(d,
			o.restore, o.restore, o.restore, o.shiftDisk, o.shiftDisk, o.detachAny, o.detachAny, o.addBlank, o.copyMachine, o.copyMachine,
			o.migrate, o.terminate, o.eraseMarks, o.stop, o.lock, o.takeHostDown,
		)(vm, d)
	}
	if move == "" {
		return ""
	} else if err != nil {
		move += fmt.Sprintf(" (%v)", err)
	}
	return subject + ": " + move
}

// anyDataDisk returns the target of a disk other than the system's, or "".
func anyDataDisk(vm sim.VM, d *dice) string {
	return pick(d, slices.DeleteFunc(slices.Sorted(maps.Keys(vm.Disks)), func(target string) bool { return target == "vda" })...)
}

// detach takes a disk off a VM, which it powers off meanwhile if it must.
func (o cloudOperator) detach(vmID, diskID int) error {
	vm, _ := o.cloud.VM(vmID)
	for target, disk := range vm.Disks {
		if disk.ID != diskID {
			continue
		}
		o.cloud.harmed[vmID] = o.cloud.harmed[vmID] || target == "vda"
		if strings.HasPrefix(target, "hd") && vm.State == "RUNNING" {
			return errors.Join(o.try("vm.action", "poweroff", vmID), o.try("vm.detach", vmID, diskID), o.try("vm.action", "resume", vmID))
		}
	}
	return o.try("vm.detach", vmID, diskID)
}

func (o cloudOperator) attach(vmID, imageID int, target string) error {
	return o.try("vm.attach", vmID, fmt.Sprintf("DISK=[IMAGE_ID=%d,TARGET=%s]", imageID, target))
}

// restore puts a copy of a disk in its place, persistent or not.
func (o cloudOperator) restore(vm sim.VM, d *dice) (string, error) {
	target := anyDataDisk(vm, d)
	if target == "" {
		return "", nil
	}
	image, err := o.makeImage("vm.disksaveas", vm.ID, vm.Disks[target].ID, o.cloud.unique("backup"), "", -1)
	if err != nil {
		return "", nil //nolint:nilerr // A disk that cannot be saved now makes no move.
	}
	persistent := d.oneIn(2)
	err = errors.Join(o.try("image.persistent", image, persistent), o.detach(vm.ID, vm.Disks[target].ID), o.attach(vm.ID, image, target))
	return fmt.Sprintf("restore %s from image %d, persistent: %v", target, image, persistent), err
}

// shiftDisk takes a persistent disk off and attaches it again, perhaps at another target.
func (o cloudOperator) shiftDisk(vm sim.VM, d *dice) (string, error) {
	from, to := anyDataDisk(vm, d), pick(d, "vdb", "vdc", "vdf")
	if !vm.Disks[from].Persistent {
		return "", nil
	}
	return "attach " + from + " again as " + to, errors.Join(o.detach(vm.ID, vm.Disks[from].ID), o.attach(vm.ID, vm.Disks[from].ImageID, to))
}

func (o cloudOperator) detachAny(vm sim.VM, d *dice) (string, error) {
	target := anyDataDisk(vm, d)
	if target == "" {
		return "", nil
	}
	return "detach " + target, o.detach(vm.ID, vm.Disks[target].ID)
}

func (o cloudOperator) addBlank(vm sim.VM, d *dice) (string, error) {
	target := pick(d, "vdb", "vdc")
	return "attach a blank " + target, o.try("vm.attach", vm.ID, "DISK=[TYPE=fs,SIZE=1024,TARGET="+target+"]")
}

// copyMachine makes a VM with the attributes of another, as saving it as a template does.
func (o cloudOperator) copyMachine(vm sim.VM, d *dice) (string, error) {
	// Until it has been on a host, a VM has no disks to save.
	if vm.Host == "" {
		return "", nil
	}
	var attributes strings.Builder
	for key, value := range vm.UserTemplate {
		fmt.Fprintf(&attributes, "%s=%q\n", key, value)
	}
	id, err := o.do("template.instantiate", 0, pick(d, vm.Name, "copy"), d.oneIn(3), attributes.String(), false)
	o.cloud.theirVMs[id] = true
	return fmt.Sprint("copy to VM ", id), err
}

func (o cloudOperator) migrate(vm sim.VM, d *dice) (string, error) {
	host := d.roll(2)
	if fmt.Sprint("host", host) == o.cloud.down {
		return "", nil
	}
	return fmt.Sprint("migrate to host", host), o.try("vm.migrate", vm.ID, host, vm.State == "RUNNING")
}

func (o cloudOperator) terminate(vm sim.VM, d *dice) (string, error) {
	err := o.try("vm.action", "terminate-hard", vm.ID)
	if err == nil && d.oneIn(2) {
		return "terminate and purge", o.cloud.Purge(vm.ID)
	}
	return "terminate", err
}

func (o cloudOperator) eraseMarks(vm sim.VM, _ *dice) (string, error) {
	// Only the erased attributes said that a stopped VM should be running.
	if vm.State != "RUNNING" {
		delete(o.cloud.running, vm.ID)
	}
	return "overwrite its attributes", o.try("vm.update", vm.ID, `NOTE="mine"`, 0)
}

func (o cloudOperator) stop(vm sim.VM, d *dice) (string, error) {
	action := pick(d, "poweroff", "poweroff", "undeploy", "suspend")
	delete(o.cloud.running, vm.ID)
	return action, o.try("vm.action", action, vm.ID)
}

func (o cloudOperator) lock(vm sim.VM, _ *dice) (string, error) {
	return "lock", o.try("vm.lock", vm.ID, 1)
}

func (o cloudOperator) takeHostDown(vm sim.VM, _ *dice) (string, error) {
	if o.cloud.down != "" {
		return "bring " + o.cloud.down + " back", o.bringHostBack()
	}
	if vm.Host == "" {
		return "", nil
	}
	o.cloud.down = vm.Host
	return "take " + o.cloud.down + " down", o.cloud.SetHostDown(o.cloud.down, true)
}

func (o cloudOperator) bringHostBack() error {
	host := o.cloud.down
	o.cloud.down = ""
	return o.cloud.SetHostDown(host, false)
}

func (o cloudOperator) lendImage(image sim.Image) (string, error) {
	return "attach it to a stranger's VM", o.try("vm.attach", strangersVM, fmt.Sprintf("DISK=[IMAGE_ID=%d]", image.ID))
}

func (o cloudOperator) cloneImage(image sim.Image) (string, error) {
	id, err := o.makeImage("image.clone", image.ID, o.cloud.unique("clone"))
	return fmt.Sprint("clone to image ", id), err
}

func (o cloudOperator) deleteImage(image sim.Image) (string, error) {
	return "delete", o.try("image.delete", image.ID)
}

func (o cloudOperator) eraseImageMarks(image sim.Image) (string, error) {
	return "overwrite its attributes", o.try("image.update", image.ID, `DEV_PREFIX="vd"`, 0)
}

var movingCopy = regexp.MustCompile("^pulumi-virt-moving")

// rollBack takes a snapshot, or goes back to the one that there is.
func (o cloudOperator) rollBack(image sim.Image) (string, error) {
	// Only an attached disk has snapshots, and nobody snapshots the temporary copy of a move.
	if image.State != "USED_PERS" || movingCopy.MatchString(image.Name) {
		return "", nil
	}
	if o.cloud.RevertImage(image.ID) == nil {
		return "roll back", nil
	}
	return "take a snapshot", o.cloud.SnapshotImage(image.ID)
}
