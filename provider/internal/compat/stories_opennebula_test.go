package compat

import pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"

func openNebulaStories() []story {
	vm := func(inputs ...props) pt.Resource {
		return declare("opennebula:Vm", append([]props{{"template": "debian-12"}}, inputs...)...)
	}
	disk := func(datastore string) pt.Resource {
		return declare("opennebula:Disk", props{"name": "data", "datastore": datastore, "size": "1G"})
	}
	borrowed := props{"diskId": output("data", "id")}
	usesDisk := props{"disks": props{"vdb": borrowed}}

	create := story{
		name: "create", starts: 1,
		steps: []step{
			{"data", disk("default")},
			{"app", vm(usesDisk, props{"vcpu": 2, "cloudInit": props{"user": "admin", "userData": "#cloud-config\npackages: [git]\n"}})},
		},
		want: []string{
			"app is RUNNING on system with 2 VCPU", "app vda: 2048M data of debian-12", "app vdb: 1024M data of data",
			"image data: default 1024M data of data",
		},
	}
	moveDisk := story{
		name:  "move-disk",
		steps: []step{{"data", disk("default")}, {"data", disk("fast")}},
		want:  []string{"image data: fast 1024M data of data"},
	}
	restart := story{
		name: "restart", starts: 1,
		steps: []step{{"app", vm()}, {"app", vm(props{"vcpu": 2, "restartGroup": "front"})}},
		want:  []string{"app is RUNNING on system with 2 VCPU", "app vda: 2048M data of app/vda"},
	}
	return []story{create, moveDisk, restart, create.interrupted(1), moveDisk.interrupted(1), restart.interrupted(2), {
		name: "move",
		steps: []step{
			{"app", vm(props{"systemDatastore": "system"})},
			{"app", vm(props{"systemDatastore": "system2", "disks": props{"vda": props{"size": "3G"}}})},
		},
		want: []string{"app is RUNNING on system2 with 1 VCPU", "app vda: 3072M data of app/vda"},
	}, {
		name: "everything", starts: 1,
		steps: []step{
			{"base", declare("opennebula:Image", props{"name": "base", "datastore": "default", "url": "https://images.test/base.qcow2"})},
			{"app", vm(props{"disks": props{"vdb": props{"image": "debian-12"}}, "nics": props{"eth1": props{"network": "private"}}})},
			{"app", vm(props{"nics": props{"eth1": props{"network": "private"}}})},
		},
		want: []string{
			"app is RUNNING on system with 1 VCPU", "app vda: 2048M data of app/vda",
			"image base: default 2048M data of base", "image kept-vdb: default 2048M data of app/vdb",
		},
	}}
}
