package proxmoxsim

import (
	"fmt"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// Restore puts a guest back from a backup taken just now, as qmrestore does over an existing VM.
// It keeps its VMID, UUID and MAC addresses, and is stopped. Every disk becomes a volume of its
// own, also one that it had borrowed. Its snapshots and unused disks are gone.
func (c *Cluster) Restore(id int) error {
	return c.stageVM(id, func(p *proc, v *vm) {
		v.checkLock()
		v.checkProtection(fmt.Sprintf("can't restore VM %d", id))
		dieIf(v.conf.On("template"), "unable to restore VM %d - vm is a template", id)
		sources := map[string]volume{}
		for _, d := range v.conf.Drives() {
			if !d.IsMedium() {
				sources[d.Key] = *p.volumes().existing(d.File())
			}
		}
		p.cluster.exit(v)
		p.disks().freeOwned(v)
		v.conf = v.conf.Without(append(v.conf.KeysOf("unused"), "parent")...)
		v.pending, v.deletes, v.snapshots = config.Settings{}, map[string]bool{}, map[string]config.Settings{}
		for _, key := range sortedKeys(sources) {
			source, name := sources[key], ""
			if v.drive(key).IsCloudInit() {
				name = source.name
			}
			vol := p.volumes().allocate(source.store, id, name, source.format, source.size)
			vol.token, v.conf[key] = source.token, onVolume(v.drive(key), vol).String()
		}
	})
}
