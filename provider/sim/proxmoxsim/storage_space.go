package proxmoxsim

// SetUsed says how much of a disk has been written, which is what it takes of a thin storage. A new
// disk has nothing written, and a copy has as much as its source.
func (c *Cluster) SetUsed(node, id string, used Size) error {
	return c.stage(func(*proc) { c.storages.namedVolume(node, id).setWritten(used) })
}

func (vol *volume) setWritten(used Size) {
	dieIf(used < 0 || used > vol.size, "volume '%s' of %s cannot have %s used", vol.id(), vol.size, used)
	vol.written = used
}

// sizeFor returns the size that a volume gets when this one is asked for.
func (st *store) sizeFor(size Size, format string) Size {
	if format == "qcow2" {
		return roundUp(size, KiB)
	}
	return roundUp(size, Size(st.traits.SizeStep))
}

func roundUp(size, step Size) Size { return (size + step - 1) / step * step }

// inChain reports whether a volume is a qcow2 image inside a logical volume.
func (vol *volume) inChain() bool { return vol.format == "qcow2" && !vol.store.traits.Files }

// reserved is the space that a volume of that size takes if none of it is left out.
func (vol *volume) reserved(size Size) Size {
	if !vol.inChain() {
		return size
	}
	// Each cluster of 64 KiB needs 10 bytes of tables, and a few clusters hold the headers.
	const cluster = 64 * KiB
	return roundUp(size+size/cluster*10+5*cluster, Size(vol.store.traits.SizeStep))
}

// footprint is the space that a volume takes of its storage.
func (vol *volume) footprint() Size {
	if vol.content == "images" && (vol.store.traits.Thin || vol.format == "subvol") {
		return vol.written
	}
	return vol.reserved(vol.size)
}

// payload is how much a full copy of a volume has to write.
func (vol *volume) payload() Size {
	switch {
	case vol.content != "images":
		return vol.size
	case vol.base != nil:
		return min(vol.size, vol.written+vol.base.payload())
	}
	return vol.written
}

func (st *store) used() (total Size) {
	if st.state.Full {
		return st.Capacity
	}
	for _, vol := range st.volumes {
		total += vol.footprint()
	}
	return min(total, st.Capacity)
}

// needSpace fails unless the volume's store has that much room left.
func (vol *volume) needSpace(size Size) {
	st := vol.store
	dieIf(size > st.Capacity-st.used(), "%s", vol.fillIn(st.traits.Texts.Full))
}

// grow gives a new or an existing disk a size. A thin storage refuses only once it is full.
func (vol *volume) grow(size Size) {
	size = vol.store.sizeFor(size, vol.format)
	switch {
	case vol.store.traits.Thin, vol.format == "subvol":
		vol.needSpace(1)
	case vol.size == 0:
		vol.needSpace(vol.reserved(size))
	default:
		vol.needSpace(vol.reserved(size) - vol.reserved(vol.size))
	}
	vol.size = size
}

// receive writes the data of another volume to this one.
func (vol *volume) receive(from *volume) {
	st, amount := vol.store, min(from.payload(), vol.size)
	dieIf(st.traits.Thin && amount-vol.written > st.Capacity-st.used(), "error while writing: No space left on device")
	vol.token, vol.written = from.token, amount
	if vol.owner == from.owner {
		vol.system = from.system
	}
}
