package sweep

import (
	"slices"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

func oneVM(inputs ...props) pt.Resource {
	return declare("opennebula:Vm", append([]props{{"template": "debian-12"}}, inputs...)...)
}

func app(inputs ...props) program { return program{"app": oneVM(inputs...)} }

func openNebulaScenarios() []scenario {
	all := slices.Concat(openNebulaVMs(), openNebulaImages())
	for i := range all {
		all[i].world = newCloud
	}
	return all
}

func openNebulaVMs() []scenario {
	scratch := props{"disks": props{"vdb": props{"size": "1G"}}}
	edition := func(name string) props { return props{"context": props{"EDITION": name}, "tags": props{"STAGE": name}} }
	return []scenario{{
		name: "Vm from a template", allowed: ofACreate, starts: "app", after: app(scratch, edition("one")),
		want: []string{"app is RUNNING .*", `app vda: \[2048M data of debian\]`, `app vdb: \[1024M blank\]`, "app context: one"},
	}, {
		name: "Vm stopped without a template", allowed: ofACreate,
		after: program{"app": declare("opennebula:Vm", stopped, props{"disks": props{"vda": props{"image": "debian-12"}}})},
		want:  []string{"app is (HOLD|POWEROFF|UNDEPLOYED) .*"},
	}, {
		name: "Vm resize and restart", starts: "app", before: []program{app(edition("one"))},
		after: app(edition("two"), props{"vcpu": 2, "memory": "3G", "disks": props{"vda": props{"size": "4G"}}}),
		want:  []string{"app is RUNNING .* 2 VCPU and 3072M", `app vda: \[4096M data of app/vda\]`, "app context: two"},
	}, {
		name: "Vm add devices", before: []program{app()},
		after: app(scratch, props{"nics": props{"eth0": props{"securityGroups": []string{"web"}}, "eth1": props{"network": "public"}}}),
		want:  []string{`app vdb: \[1024M blank\]`, `app nic: private \[0 100\]`, "app nic: public .*"},
	}, {
		name: "Vm keep a disk", starts: "app", allowed: []exception{secondRestart}, before: []program{app(props{"disks": props{"vdb": props{"image": "debian-12"}}})}, after: app(),
		want: []string{`image .* data of app/vdb\].*`},
	}, {
		name: "Vm migrate", before: []program{app(props{"host": "0"})}, after: app(props{"host": "1"}), want: []string{"app is RUNNING .*"},
	},
		{name: "Vm delete", before: []program{app(scratch)}},
	}
}

func openNebulaImages() []scenario {
	data := func(datastore, size string) pt.Resource {
		return declare("opennebula:Disk", props{"datastore": datastore, "size": size})
	}
	image := func(name string) pt.Resource {
		return declare("opennebula:Image", props{"name": name, "datastore": "default", "url": "https://images.test/base.qcow2"})
	}
	small, uses := data("default", "1G"), props{"disks": props{"vdb": props{"diskId": ref{Resource: "data", Output: "id"}}}}
	attached := program{"data": small, "app": oneVM(uses)}
	everything := program{"data": small, "app": oneVM(uses), "base": image("base")}
	return []scenario{
		{name: "Disk create", allowed: ofACreate, after: program{"data": small}, want: []string{`image data is READY \[default 1024M blank\] persistent: true`}},
		{
			name: "Disk attach", before: []program{{"data": small, "app": oneVM()}}, after: attached,
			want: []string{`app vdb: \[1024M data of data\]`},
		},
		{
			name: "Disk grow attached", before: []program{attached}, after: program{"data": data("default", "2G"), "app": oneVM(uses)},
			want: []string{`app vdb: \[2048M data of app/vdb\]`},
		},
		{
			name: "Disk move", before: []program{{"data": small}}, after: program{"data": data("fast", "1G")},
			want: []string{`image data is READY \[fast 1024M data of data\] persistent: true`},
		},
		{
			name: "Disk outlive its Vm", before: []program{attached}, after: program{"data": small},
			want: []string{`image data is READY \[default 1024M data of app/vdb\] persistent: true`},
		},
		{name: "Image create", allowed: ofACreate, after: program{"base": image("base")}, want: []string{"image base is READY .*"}},
		{
			name: "Image rename", before: []program{{"base": image("base")}}, after: program{"base": image("golden")},
			want: []string{`image golden is READY \[default 2048M data of base\].*`},
		},
		{name: "Disk and Image delete", before: []program{{"data": small, "base": image("base")}}},
		{name: "refresh", before: []program{everything}, refresh: true},
	}
}
