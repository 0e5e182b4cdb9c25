package proxmox_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// withChainTemplate has LVM with and without volume chains, and a template named base.
func withChainTemplate(disk, cloudInit string) sim.Options {
	spec := sim.DefaultSpec()
	spec.Storages = append(spec.Storages,
		sim.StorageSpec{Name: "chain", Type: "lvm", SnapshotAsVolumeChain: true}, sim.StorageSpec{Name: "plain", Type: "lvm"})
	spec.VMs = append(spec.VMs, sim.VMSpec{ID: 9001, Template: true, Config: map[string]string{"name": "base", "scsi0": disk, "ide0": cloudInit}})
	return sim.Options{Spec: spec}
}

func cloneOfBase(linked bool, disk props) program {
	return program{"vm": vm(props{"clone": props{"name": "base", "linked": linked}, "node": "pve1"}, disks(props{"scsi0": disk}))}
}

func TestATemplateWithAQCOW2CloudInitDriveIsClonedOntoLVM(t *testing.T) {
	for name, c := range map[string]struct {
		disk, cloudInit string
		declared        props
		volume          string
		moves           bool
	}{
		"qcow2 onto chains":      {"local:4,format=qcow2", "local:cloudinit", props{"storage": "chain"}, `^chain:.*\.qcow2$`, true},
		"raw onto chains":        {"local:4", "local:cloudinit", props{"storage": "chain"}, `^chain:.*\d$`, false},
		"made raw on chains":     {"chain:4", "chain:cloudinit", props{"format": "raw"}, `^chain:.*\d$`, false},
		"raw within chains":      {"chain:4,format=raw", "chain:cloudinit", props{"discard": true}, `^chain:.*\d$`, false},
		"qcow2 onto plain LVM":   {"local:4,format=qcow2", "local:cloudinit", props{"storage": "plain"}, `^plain:`, false},
		"qcow2 away from chains": {"chain:4", "chain:cloudinit", props{"storage": "cephpool"}, `^cephpool:`, false},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, withChainTemplate(c.disk, c.cloudInit), func(w *world) {
				p := cloneOfBase(false, c.declared)
				sent := routes(w.writes(func() { w.up(p) }))
				assert.Regexp(t, c.volume, w.Output("vm", "volumes.scsi0"))
				assert.Equal(t, c.moves, slices.Contains(sent, "POST move_disk"))
				w.end(p)
			})
		})
	}
}

func TestACloneThatCannotCopyItsCloudInitDriveIsRefused(t *testing.T) {
	simulate(t, withChainTemplate("chain:4", "chain:cloudinit"), func(w *world) {
		w.refused(cloneOfBase(false, props{"storage": "chain"}), "Proxmox cannot clone", "qm set 9001 --ide0 chain:cloudinit,format=raw")
	})
	simulate(t, withChainTemplate("cephpool:4", "chain:cloudinit"), func(w *world) {
		w.refused(cloneOfBase(true, props{"discard": true}), "Proxmox cannot clone")
	})
}

func TestOurOwnTemplateOnVolumeChainsCanBeCloned(t *testing.T) {
	simulate(t, withChainTemplate("local:4", "local:cloudinit"), func(w *world) {
		p := program{
			"template": vm(props{"node": "pve1", "isTemplate": true, "cloudInit": props{"user": "a"}}, disks(props{"scsi0": props{"storage": "chain", "size": "1G"}})),
			"vm":       vm(props{"node": "pve1", "clone": props{"vmId": pt.Ref{Resource: "template", Output: "vmId"}}}),
		}
		w.up(p)
		assert.Regexp(t, `^chain:.*\.qcow2$`, w.Output("vm", "volumes.scsi0"))
		w.end(p)
	})
}
