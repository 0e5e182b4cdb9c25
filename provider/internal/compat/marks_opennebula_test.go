package compat

import (
	"fmt"
	"regexp"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

var imageAttribute = regexp.MustCompile(`<(PULUMI\w*)>(?:<!\[CDATA\[)?([^\]<]*)`)

var runMark = regexp.MustCompile(`^[0-9a-f]{16}$`)

// withoutChance hides the digits of the one mark that is random.
func withoutChance(key, value string) string {
	if key == "PULUMI_VIRT_RUN" {
		return runMark.ReplaceAllString(value, "RANDOM")
	}
	return value
}

// watchOpenNebula looks for marks in all that the cloud has, whenever a request arrives.
func watchOpenNebula(cloud *sim.Cloud) *marks {
	m := &marks{}
	addAttributes := func(where string, attributes map[string]string) {
		for key, value := range attributes {
			if ourWord.MatchString(key + value) {
				m.add("%s %s: %s", where, key, withoutChance(key, value))
			}
		}
	}
	cloud.Intercept(func(sim.Request) sim.Fault {
		inventory := cloud.Inventory()
		for id, name := range inventory.VMs {
			vm, _ := cloud.VM(id)
			addAttributes("VM "+name, vm.UserTemplate)
			addAttributes("VM "+name+" context", vm.Context)
			for target, disk := range vm.Disks {
				addAttributes("VM "+name+" disk "+target, disk.Attributes)
			}
			for number, nic := range vm.NICs {
				addAttributes(fmt.Sprint("VM ", name, " NIC ", number), nic.Attributes)
			}
		}
		for id, image := range inventory.Images {
			m.add("image %d name: %s", id, image.Name)
			// An image that has gone since the inventory has no marks.
			info, _ := cloud.Call("one.image.info", id)
			for _, found := range imageAttribute.FindAllStringSubmatch(fmt.Sprint(info), -1) {
				m.add("image %d %s: %s", id, found[1], withoutChance(found[1], found[2]))
			}
		}
		return sim.Fault{}
	})
	return m
}

// openNebulaEdits make every mark. Each makes at most one image, so that the ids are always the same.
func openNebulaEdits() []program {
	borrowed := props{"diskId": output("data", "id")}
	app := props{
		"template":  "debian-12",
		"disks":     props{"vdb": borrowed, "vdc": props{"image": "debian-12"}},
		"nics":      props{"eth1": props{"network": "private"}},
		"cloudInit": props{"user": "admin"},
	}
	return []program{
		{"data": declare("opennebula:Disk", props{"datastore": "default", "size": "1G"})},
		{"data": declare("opennebula:Disk", props{"datastore": "fast", "size": "1G"})},
		{"base": declare("opennebula:Image", props{"datastore": "default", "url": "https://images.test/base.qcow2"})},
		{"app": declare("opennebula:Vm", app)},
		{"app": declare("opennebula:Vm", app, props{"vcpu": 2})},
		{"app": declare("opennebula:Vm", app, props{"vcpu": 3, "restartGroup": "front"})},
		{"app": declare("opennebula:Vm", app, props{"vcpu": 3, "disks": props{"vdb": borrowed}})},
		{"named": declare("opennebula:Image", props{"name": "named", "datastore": "default", "url": "https://images.test/1.qcow2"})},
		{"named": declare("opennebula:Image", props{"name": "named", "datastore": "default", "url": "https://images.test/2.qcow2"})},
	}
}

func TestEveryMarkOnOpenNebulaIsPinned(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		cloud := newCloud(t)
		stack := openNebulaStack(t, cloud)
		m := watchOpenNebula(cloud)
		applyEdits(t, stack, openNebulaEdits())

		born := openNebulaServer{cloud, t}.field("one.vm.info", stack.Output("app", "vmId").(int), "STIME")
		require.NoError(t, stack.Destroy().Err())
		checkGolden(t, "marks-opennebula.txt", m.lines(releasedHash(born)[:8], "HASH(STIME)"))
	})
}
