package hunt

import (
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
		when(`[Rr]un the command again`, func(*user, string, []string) {}),
	}
}

func (c *cloud) remediesByHand() []remedy {
	return []remedy{
		when(`Look at its host|Mend the cause|could not reach host|[Bb]ring that host back`, func(*user, string, []string) {
			c.asTold("bring the host back", c.operator.bringHostBack())
		}),
		when(`one(vm|image) unlock (\d+)`, func(_ *user, _ string, m []string) { c.asTold(m[0], c.operator.try(m[1]+".unlock", number(m[2]))) }),
		when(`oneimage enable (\d+)`, func(_ *user, _ string, m []string) {
			c.asTold(m[0], c.operator.try("image.enable", number(m[1]), true))
		}),
		when(`oneimage delete (\d+)`, func(_ *user, _ string, m []string) { c.asTold(m[0], c.operator.try("image.delete", number(m[1]))) }),
		when(`oneimage rename (\d+)`, func(_ *user, _ string, m []string) {
			c.theirImages[number(m[1])] = true
			c.asTold(m[0], c.operator.try("image.rename", number(m[1]), c.unique("mine")))
		}),
		when(`onevm recover --retry (\d+)`, func(_ *user, _ string, m []string) { c.asTold(m[0], c.operator.try("vm.recover", number(m[1]), 2)) }),
		when(`onevm (resume|release) (\d+)`, func(_ *user, _ string, m []string) { c.asTold(m[0], c.operator.try("vm.action", m[1], number(m[2]))) }),
		when(`onevm disk-detach (\d+) (\d+)`, func(_ *user, _ string, m []string) { c.asTold(m[0], c.operator.detach(number(m[1]), number(m[2]))) }),
		when("If nobody needs it, run `onevm terminate (\\d+)", func(_ *user, _ string, m []string) {
			c.asTold(m[0], c.operator.try("vm.action", "terminate-hard", number(m[1])))
		}),
		when(`remove its attribute PULUMI_VIRT_RESTARTING with .onevm update (\d+)`, c.endRestart),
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

// endRestart removes the mark of a VM that the program no longer has. For any other, the error says to refresh.
func (c *cloud) endRestart(u *user, _ string, m []string) {
	id := number(m[1])
	u.drifted = true
	declared := slices.ContainsFunc(named(u.program, "Vm"), func(name string) bool { return idOf(u, name, "vmId") == id })
	if !declared {
		delete(c.running, id)
		c.asTold(m[0], c.operator.try("vm.update", id, `PULUMI_VIRT_RESTARTING=""`, 1))
	}
}
