package sweep

import (
	"testing"

	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const containerTemplate = "nas1:vztmpl/debian-12-standard.tar.zst"

// box declares a container named web, with a root volume and a NIC.
func box(inputs ...props) program {
	base := props{"node": "pve1", "image": containerTemplate, "disks": mounts(nil)["disks"], "nics": props{"net0": props{"bridge": "vmbr0"}}}
	return program{"web": declare("proxmox:Container", append([]props{base}, inputs...)...)}
}

// mounts declares the root volume and, unless it is nil, mp0.
func mounts(mp0 props) props {
	disks := props{"rootfs": drive("cephpool", "1G")}
	if mp0 != nil {
		disks["mp0"] = declare("", mp0, props{"path": "/data"}).Inputs
	}
	return props{"disks": disks}
}

// withContainers is a cluster that also has a container's template, and its backup.
func withContainers(t *testing.T) world {
	c := newCluster(t).(*cluster)
	require.NoError(t, c.AddVM(sim.VMSpec{ID: 9100, Container: true, Template: true, Config: map[string]string{
		"hostname": "base", "ostemplate": containerTemplate, "rootfs": "cephpool:1", "unprivileged": "1", "features": "nesting=1", "net0": "name=eth0,bridge=vmbr0",
	}}))
	require.NoError(t, c.AddVolume(sim.VolumeSpec{ID: backupOfContainer}))
	return c
}

const backupOfContainer = "nas1:backup/vzdump-lxc-710-2000_01_01-00_00_00.tar.zst"

func containerScenarios() []scenario {
	local, running := mounts(drive("local-lvm", "1G")), "web is running on pve1"
	besideAVM := box(local)
	besideAVM["vm"] = pveVM(blank)
	template := func(key, source string) program {
		return program{"image": declare("proxmox:Image", props{"storage": "nas1", key: source})}
	}
	return []scenario{{
		name: "Container from an image", allowed: ofACreate, starts: "web", after: box(local, props{"password": "hunter22", "swap": "1G"}),
		want: []string{running, `web login: .*hunter22.*`, "web swap: 1024", `web mp0: \[local-lvm@pve1 raw 1G blank\] mp=/data,backup=1`},
	}, {
		name: "Container clone", world: withContainers, allowed: ofACreate, starts: "web",
		after: box(local, onPVE2, props{"image": nil, "clone": props{"name": "base"}}),
		want:  []string{"web is running on pve2", `web rootfs: \[cephpool raw 1G data of base/rootfs\]`},
	}, {
		name: "Container restore", world: withContainers, allowed: ofACreate, starts: "web",
		after: box(props{"image": nil, "disks": nil, "restore": props{"backup": backupOfContainer, "storage": "cephpool"}}), want: []string{running},
	}, {
		name: "Container add and grow", before: []program{box()},
		after: box(props{"disks": props{"rootfs": drive("cephpool", "2G"), "mp0": local["disks"].(props)["mp0"]}}),
		want:  []string{`web rootfs: \[cephpool raw 2G data of web/rootfs\]`, `web mp0: \[local-lvm@pve1 raw 1G blank\].*`},
	}, {
		name: "Container move", starts: "web", allowed: []exception{secondRestart}, before: []program{box(local)}, after: box(mounts(drive("cephpool", "1G"))),
		want: []string{running, `web mp0: \[cephpool raw 1G data of web/mp0\].*`},
	}, {
		name: "Container keep a mount", starts: "web", allowed: []exception{secondRestart}, before: []program{box(local)}, after: box(),
		want: []string{running, `web unused: \[local-lvm@pve1 raw 1G data of web/mp0\]`},
	}, {
		name: "Container delete a mount", starts: "web", before: []program{box(local)}, after: box(props{"removedDisks": "delete"}), want: []string{running},
	}, {
		name: "Container migrate", starts: "web", allowed: []exception{secondRestart}, before: []program{box(local)}, after: box(local, onPVE2),
		want: []string{"web is running on pve2", `web mp0: \[local-lvm@pve2 raw 1G data of web/mp0\].*`},
	}, {
		name: "Container to template", before: []program{box()}, after: box(props{"isTemplate": true}), want: []string{"web template: 1"},
	}, {
		name: "Container destroy beside a Vm", allowed: []exception{namedVolumes}, before: []program{besideAVM}, after: program{"vm": pveVM(blank)},
		want: []string{"vm is running on pve1"},
	}, {
		name: "Container's template from the catalogue", allowed: []exception{twin}, after: template("template", "debian-12-standard"),
		want: []string{`volume nas1:vztmpl/debian-12-standard_12.*`},
	}, {
		name: "Container's image from a registry", allowed: []exception{twin}, after: template("oci", "example.com/app:1"), want: []string{`volume nas1:vztmpl/app_.*`},
	}}
}
