package proxmox_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestWhatProtectionForbidsIsRefusedBeforeAnyWrite(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		with := func(inputs ...props) program {
			base := props{"protection": true, "cloudInit": props{}, "cdroms": props{"sata0": props{}}}
			return program{"data": standalone(props{"storage": "local-lvm"}), "vm": user("scsi1", append([]props{base}, inputs...)...)}
		}
		w.up(with())
		w.refused(with(props{"cdroms": nil}), "sata0 cannot be removed while the VM is protected")
		w.refused(with(props{"cloudInit": props{"slot": "ide3"}}), "ide0 cannot be removed while the VM is protected")
		w.refused(with(props{"node": "pve2"}), "scsi1 cannot be removed while the VM is protected")
		p := with(props{"protection": false, "cdroms": nil})
		w.up(p)
		w.end(p)
	})
}

func TestProtectionIsSwitchedOnAfterWhatItWouldForbid(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, disks(props{"sata1": data()})))
		w.up(one(debian, props{"removedDisks": "delete", "protection": true}))
		assert.NotContains(t, w.vm("vm").Config, "unused0")
		assert.Equal(t, "1", w.vm("vm").Config["protection"])
		w.up(one(debian))
		w.end(one(debian))
	})
}
