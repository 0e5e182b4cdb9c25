package hunt

import (
	"maps"
	"slices"
	"strconv"
	"time"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

// remedies does what the errors say, and no more than a user could who has only the error to go by.
func (c *cloud) remedies() []remedy {
	return slices.Concat(c.remediesInProgram(), c.remediesByHand())
}

func (c *cloud) remediesInProgram() []remedy {
	return []remedy{
		when(`"(debain-12|ubunut|privat|host9|fsat)".* Valid choices`, func(u *user, name string, m []string) { respell(u.inputs(name), m[1]) }),
		when(`Cannot determine Image SIZE.*Check the`, func(u *user, name string, _ []string) {
			u.inputs(name)["url"] = "https://images.example/3.qcow2"
		}),
		when(`(?:disks\.(\w+)\.)?size: .*(?:Set it to|at its present size,) (\w+)`, func(u *user, name string, m []string) {
			if inputs := u.inputs(name); m[1] == "" {
				inputs["size"] = m[2]
			} else {
				below(inputs, "disks", m[1])["size"] = m[2]
			}
		}),
		when(`disks\.(\w+): .*Give it an image, a size or a diskId`, func(u *user, name string, m []string) {
			below(u.inputs(name), "disks", m[1])["size"] = "6G"
		}),
		when(`disks\.(\w+): .*Give the [dD]isk another target`, c.retarget),
		when(`Set powerState: running`, func(u *user, name string, _ []string) { u.inputs(name)["powerState"] = "running" }),
		when(`name: .*Choose another name`, func(u *user, name string, _ []string) { u.inputs(name)["name"] = c.unique(name) }),
		when(`nics\.eth0\.ipv4: .*Choose another address`, func(u *user, name string, _ []string) {
			c.serial++
			below(u.inputs(name), "nics", "eth0")["ipv4"] = "10.0.2." + strconv.Itoa(c.serial%250)
		}),
		when(`set the deleteBeforeReplace option`, func(u *user, name string, _ []string) {
			u.option(name, func(r *pt.Resource) { r.DeleteBeforeReplace = true })
		}),
		when(`Set it back to (\w+)`, func(u *user, name string, m []string) { u.inputs(name)["datastore"] = m[1] }),
		when(`Drop the Disk from that VM's disks`, func(u *user, name string, _ []string) {
			for _, r := range u.program {
				maps.DeleteFunc(object(r.Inputs, "disks"), func(_ string, disk any) bool { return refersTo(disk.(props), name) })
			}
			c.game.logf("as told: up without the Disk in any VM")
			c.before(u, u.program)
			if vms := named(u.program, "Vm"); len(vms) > 0 {
				u.heard(u.Up(cloneProgram(u.program), vms...))
			}
		}),
		when(`[Rr]un the command again`, func(*user, string, []string) {}),
	}
}

func (c *cloud) remediesByHand() []remedy {
	return []remedy{
		when(`Look at its host|Mend the cause|could not reach host|[Bb]ring that host back`, func(*user, string, []string) {
			c.asTold("bring the host back", c.bringHostBack())
		}),
		when(`one(vm|image) unlock (\d+)`, func(_ *user, _ string, m []string) { c.asTold(m[0], c.try(m[1]+".unlock", number(m[2]))) }),
		when(`oneimage enable (\d+)`, func(_ *user, _ string, m []string) { c.asTold(m[0], c.try("image.enable", number(m[1]), true)) }),
		when(`oneimage delete (\d+)`, func(_ *user, _ string, m []string) { c.asTold(m[0], c.try("image.delete", number(m[1]))) }),
		when(`oneimage rename (\d+)`, func(_ *user, _ string, m []string) {
			c.theirImages[number(m[1])] = true
			c.asTold(m[0], c.try("image.rename", number(m[1]), c.unique("mine")))
		}),
		when(`onevm recover --retry (\d+)`, func(_ *user, _ string, m []string) { c.asTold(m[0], c.try("vm.recover", number(m[1]), 2)) }),
		when(`(?:VM (\d+), and OpenNebula does not allow that in state \w+. Start that VM first|onevm resume (\d+)|onevm release (\d+))`,
			func(_ *user, _ string, m []string) {
				id, action := number(m[1]+m[2]+m[3]), "resume"
				if vm, _ := c.VM(id); vm.State == "HOLD" {
					action = "release"
				}
				c.asTold(action, c.try("vm.action", action, id))
			}),
		when(`onevm disk-detach (\d+) (\d+)`, func(_ *user, _ string, m []string) { c.asTold(m[0], c.detach(number(m[1]), number(m[2]))) }),
		when("If nobody needs it, run `onevm terminate (\\d+)", func(_ *user, _ string, m []string) {
			c.asTold(m[0], c.try("vm.action", "terminate-hard", number(m[1])))
		}),
		when(`by VM (\d+).*(?:Drop it from that VM|Drop that disk)`, c.dropBorrowed),
		when(`Flatten or delete them first`, func(u *user, name string, _ []string) {
			c.asTold("flatten the snapshots", c.RevertImage(idOf(u, name, "imageId")))
		}),
	}
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

// asTold notes a change by hand that an error has asked for.
func (c *cloud) asTold(what string, err error) {
	c.game.logf("as told: %s (%v)", what, err)
	c.game.drift()
	time.Sleep(stepTime)
}

func respell(inputs props, typo string) {
	for key, value := range inputs {
		if nested, ok := value.(props); ok {
			respell(nested, typo)
		} else if text, ok := value.(string); ok && text == typo {
			inputs[key] = misspelt[typo]
		}
	}
}

// retarget declares a disk at a target that nothing has had.
func (c *cloud) retarget(u *user, name string, m []string) {
	c.serial++
	disks := below(u.inputs(name), "disks")
	set(disks, "sd"+string(rune('a'+c.serial/26%26))+string(rune('a'+c.serial%26)), disks[m[1]])
	delete(disks, m[1])
}

// dropBorrowed detaches from a VM every disk that comes from an image of a stack.
func (c *cloud) dropBorrowed(_ *user, _ string, m []string) {
	vm, _ := c.VM(number(m[1]))
	for _, target := range slices.Sorted(maps.Keys(vm.Disks)) {
		if disk := vm.Disks[target]; disk.ImageID >= 0 && !c.theirImages[disk.ImageID] {
			c.asTold("detach "+target, c.detach(vm.ID, disk.ID))
		}
	}
}
