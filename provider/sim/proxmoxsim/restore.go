package proxmoxsim

import "fmt"

// Restore puts a guest back from a backup taken just now, as qmrestore does over an existing VM.
// It keeps its VMID, UUID and MAC addresses, and is stopped. Every disk becomes a volume of its
// own, also one that it had borrowed. Its snapshots and unused disks are gone.
func (c *Cluster) Restore(id int) error {
	return c.stageVM(id, func(p *proc, v *vm) {
		v.checkLock()
		v.checkProtection(fmt.Sprintf("can't restore VM %d", id))
		dieIf(v.conf.on("template"), "unable to restore VM %d - vm is a template", id)
		sources := map[string]volume{}
		for _, d := range v.conf.drives() {
			if !d.isMedium() {
				sources[d.key] = *p.existing(d.file())
			}
		}
		p.exit(v)
		p.freeOwned(v)
		v.conf = v.conf.without(append(v.conf.keysOf("unused"), "parent")...)
		v.pending, v.deletes, v.snapshots = settings{}, map[string]bool{}, map[string]settings{}
		for _, key := range sortedKeys(sources) {
			source, name := sources[key], ""
			if v.drive(key).isCloudInit() {
				name = source.name
			}
			vol := p.allocate(source.store, id, name, source.format, source.size)
			vol.token, v.conf[key] = source.token, onVolume(v.drive(key), vol).String()
		}
	})
}
