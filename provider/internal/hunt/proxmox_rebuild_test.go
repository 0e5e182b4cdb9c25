package hunt

import (
	"fmt"
	"regexp"
	"slices"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// brokenTemplate has a system that never comes up.
var brokenTemplate = sim.VMSpec{ID: 9002, Template: true, Guest: &sim.Guest{NoAgent: true, IgnoresACPI: true}, Config: map[string]string{
	"name": "broken", "agent": "1", "scsi0": "cephpool:3", "net0": "virtio,bridge=vmbr0", "boot": "order=scsi0",
}}

// editRebuild rolls another template through a VM, or turns rebuilds on or off.
func editRebuild(u *user, d *dice) string {
	name, inputs := anyVM(u, d)
	if d.oneIn(5) {
		return name + " " + set(inputs, "rebuild", pick[any](d, "auto", nil))
	}
	u.option(name, func(r *pt.Resource) { r.ReplaceOnChanges = nil })
	template := pick(d, "ubuntu", "ubuntu", "debian-12", "broken")
	if template == "broken" {
		inputs["waitFor"], inputs["waitTimeout"], inputs["forceStop"] = "agent", "30s", true
	}
	clone := props{"name": template}
	if d.oneIn(4) {
		clone["linked"] = true
	}
	return name + " " + set(inputs, "rebuild", "auto") + ", " + set(inputs, "clone", clone)
}

func rebuildRemedies() []remedy {
	return []remedy{
		when(`The old disks are back|old disks again|waiting for .*agent`, func(u *user, name string, _ []string) {
			if clone := object(u.inputs(name), "clone"); clone["name"] == "broken" {
				clone["name"] = "ubuntu"
			}
			u.inputs(name)["rebuild"] = "auto"
		}),
		when(`goes no further|during its rebuild. Run`, func(*user, string, []string) {}),
		when(`clone.linked`, func(u *user, name string, _ []string) { delete(object(u.inputs(name), "clone"), "linked") }),
		when(`clone: .*or replace the VM|clone: names .* itself`, func(u *user, name string, _ []string) { delete(u.inputs(name), "rebuild") }),
	}
}

// compareRebuild checks that a VM which rebuilds has the system of the template that it names.
func (c *cluster) compareRebuild(vm sim.VM, inputs props, differ func(string, ...any)) {
	template, _ := c.VM(templates[fmt.Sprint(object(inputs, "clone")["name"])])
	if inputs["rebuild"] != "auto" || template.ID == 0 || c.harmed[uuidOf(vm)] {
		return
	}
	// A backup does not say what its VM was made from. The user must then have been told that the template is taken on trust.
	trusted := regexp.MustCompile(fmt.Sprintf(`what VM %d .* So template %s counts as its origin`, vm.ID, template.Config["name"]))
	if slices.ContainsFunc(c.game.said, trusted.MatchString) {
		return
	}
	for _, id := range templates {
		if other, _ := c.VM(id); id != template.ID && other.Volumes["scsi0"].Token == vm.Volumes["scsi0"].Token {
			differ("has the system of %s, not of %s", other.Config["name"], template.Config["name"])
		}
	}
}
