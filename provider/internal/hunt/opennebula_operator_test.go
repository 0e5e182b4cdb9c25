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

// do makes a call as an operator does, and waits for its effect. It returns the id in the answer.
func (c *cloud) do(method string, parameters ...any) (int, error) {
	result, err := c.Call("one."+method, parameters...)
	time.Sleep(stepTime)
	id, _ := result.(int)
	return id, err
}

func (c *cloud) try(method string, parameters ...any) error {
	_, err := c.do(method, parameters...)
	return err
}

// makeImage is do for a call whose new image is the operator's.
func (c *cloud) makeImage(method string, parameters ...any) (int, error) {
	id, err := c.do(method, parameters...)
	if err == nil {
		c.theirImages[id] = true
	}
	return id, err
}

func (c *cloud) byHand(d *dice) string {
	time.Sleep(stepTime)
	vms := slices.DeleteFunc(c.machines(), func(vm sim.VM) bool { return c.theirVMs[vm.ID] })
	images := c.Inventory().Images
	maps.DeleteFunc(images, func(id int, _ sim.Image) bool { return c.theirImages[id] })
	var subject, move string
	var err error
	if onImage := d.oneIn(3); onImage && len(images) > 0 {
		image := images[pick(d, slices.Sorted(maps.Keys(images))...)]
		subject = fmt.Sprintf("image %d (%s)", image.ID, image.Name)
		move, err = pick(d, c.lendImage, c.lendImage, c.cloneImage, c.cloneImage, c.deleteImage, c.eraseImageMarks, c.rollBack)(image)
	} else if len(vms) > 0 {
		vm := pick(d, vms...)
		subject = fmt.Sprint("VM ", vm.ID)
		move, err = pick(d,
			c.restore, c.restore, c.restore, c.shiftDisk, c.shiftDisk, c.detachAny, c.detachAny, c.addBlank, c.copyMachine, c.copyMachine,
			c.migrate, c.terminate, c.eraseMarks, c.stop, c.lock, c.takeHostDown,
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
func (c *cloud) detach(vmID, diskID int) error {
	vm, _ := c.VM(vmID)
	for target, disk := range vm.Disks {
		if disk.ID != diskID {
			continue
		}
		c.harmed[vmID] = c.harmed[vmID] || target == "vda"
		if strings.HasPrefix(target, "hd") && vm.State == "RUNNING" {
			return errors.Join(c.try("vm.action", "poweroff", vmID), c.try("vm.detach", vmID, diskID), c.try("vm.action", "resume", vmID))
		}
	}
	return c.try("vm.detach", vmID, diskID)
}

func (c *cloud) attach(vmID, imageID int, target string) error {
	return c.try("vm.attach", vmID, fmt.Sprintf("DISK=[IMAGE_ID=%d,TARGET=%s]", imageID, target))
}

// restore puts a copy of a disk in its place, persistent or not.
func (c *cloud) restore(vm sim.VM, d *dice) (string, error) {
	target := anyDataDisk(vm, d)
	if target == "" {
		return "", nil
	}
	image, err := c.makeImage("vm.disksaveas", vm.ID, vm.Disks[target].ID, c.unique("backup"), "", -1)
	if err != nil {
		return "", nil //nolint:nilerr // A disk that cannot be saved now makes no move.
	}
	persistent := d.oneIn(2)
	err = errors.Join(c.try("image.persistent", image, persistent), c.detach(vm.ID, vm.Disks[target].ID), c.attach(vm.ID, image, target))
	return fmt.Sprintf("restore %s from image %d, persistent: %v", target, image, persistent), err
}

// shiftDisk takes a persistent disk off and attaches it again, perhaps at another target.
func (c *cloud) shiftDisk(vm sim.VM, d *dice) (string, error) {
	from, to := anyDataDisk(vm, d), pick(d, "vdb", "vdc", "vdf")
	if !vm.Disks[from].Persistent {
		return "", nil
	}
	return "attach " + from + " again as " + to, errors.Join(c.detach(vm.ID, vm.Disks[from].ID), c.attach(vm.ID, vm.Disks[from].ImageID, to))
}

func (c *cloud) detachAny(vm sim.VM, d *dice) (string, error) {
	target := anyDataDisk(vm, d)
	if target == "" {
		return "", nil
	}
	return "detach " + target, c.detach(vm.ID, vm.Disks[target].ID)
}

func (c *cloud) addBlank(vm sim.VM, d *dice) (string, error) {
	target := pick(d, "vdb", "vdc")
	return "attach a blank " + target, c.try("vm.attach", vm.ID, "DISK=[TYPE=fs,SIZE=1024,TARGET="+target+"]")
}

// copyMachine makes a VM with the attributes of another, as saving it as a template does.
func (c *cloud) copyMachine(vm sim.VM, d *dice) (string, error) {
	// Until it has been on a host, a VM has no disks to save.
	if vm.Host == "" {
		return "", nil
	}
	var attributes strings.Builder
	for key, value := range vm.UserTemplate {
		fmt.Fprintf(&attributes, "%s=%q\n", key, value)
	}
	id, err := c.do("template.instantiate", 0, pick(d, vm.Name, "copy"), d.oneIn(3), attributes.String(), false)
	c.theirVMs[id] = true
	return fmt.Sprint("copy to VM ", id), err
}

func (c *cloud) migrate(vm sim.VM, d *dice) (string, error) {
	host := d.roll(2)
	if fmt.Sprint("host", host) == c.down {
		return "", nil
	}
	return fmt.Sprint("migrate to host", host), c.try("vm.migrate", vm.ID, host, vm.State == "RUNNING")
}

func (c *cloud) terminate(vm sim.VM, d *dice) (string, error) {
	err := c.try("vm.action", "terminate-hard", vm.ID)
	if err == nil && d.oneIn(2) {
		return "terminate and purge", c.Purge(vm.ID)
	}
	return "terminate", err
}

func (c *cloud) eraseMarks(vm sim.VM, _ *dice) (string, error) {
	// Nothing else says that a VM which is down is to run.
	if vm.State != "RUNNING" {
		delete(c.running, vm.ID)
	}
	return "overwrite its attributes", c.try("vm.update", vm.ID, `NOTE="mine"`, 0)
}

func (c *cloud) stop(vm sim.VM, d *dice) (string, error) {
	action := pick(d, "poweroff", "poweroff", "undeploy", "suspend")
	delete(c.running, vm.ID)
	return action, c.try("vm.action", action, vm.ID)
}

func (c *cloud) lock(vm sim.VM, _ *dice) (string, error) { return "lock", c.try("vm.lock", vm.ID, 1) }

func (c *cloud) takeHostDown(vm sim.VM, _ *dice) (string, error) {
	if c.down != "" {
		return "bring " + c.down + " back", c.bringHostBack()
	}
	if vm.Host == "" {
		return "", nil
	}
	c.down = vm.Host
	return "take " + c.down + " down", c.SetHostDown(c.down, true)
}

func (c *cloud) bringHostBack() error {
	host := c.down
	c.down = ""
	return c.SetHostDown(host, false)
}

func (c *cloud) lendImage(image sim.Image) (string, error) {
	return "attach it to a stranger's VM", c.try("vm.attach", strangersVM, fmt.Sprintf("DISK=[IMAGE_ID=%d]", image.ID))
}

func (c *cloud) cloneImage(image sim.Image) (string, error) {
	id, err := c.makeImage("image.clone", image.ID, c.unique("clone"))
	return fmt.Sprint("clone to image ", id), err
}

func (c *cloud) deleteImage(image sim.Image) (string, error) {
	return "delete", c.try("image.delete", image.ID)
}

func (c *cloud) eraseImageMarks(image sim.Image) (string, error) {
	return "overwrite its attributes", c.try("image.update", image.ID, `DEV_PREFIX="vd"`, 0)
}

var movingCopy = regexp.MustCompile("^pulumi-virt-moving")

// rollBack takes a snapshot, or goes back to the one that there is.
func (c *cloud) rollBack(image sim.Image) (string, error) {
	// Only a VM's disk has snapshots, and nobody takes the copy of a move for one.
	if image.State != "USED_PERS" || movingCopy.MatchString(image.Name) {
		return "", nil
	}
	if c.RevertImage(image.ID) == nil {
		return "roll back", nil
	}
	return "take a snapshot", c.SnapshotImage(image.ID)
}
