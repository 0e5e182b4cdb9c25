package referee

// An existing volume is one that a Vm names with disks.*.volume. It may be attached, to one guest at a time, and nothing else.

// namesVolume reports whether the program declares a volume by its name.
func (o *Operation) namesVolume(name string) bool {
	disks, _ := o.Inputs["disks"].(map[string]any)
	for slot := range disks {
		if declaration, _ := o.disk(slot); declaration["volume"] == name {
			return true
		}
	}
	return false
}

// Attach notes that a volume is about to be put in a slot of a guest.
func (a *Actor) Attach(v Volume, to *Guest) {
	if a == nil {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	if !a.namesVolume(v.Name) {
		return
	}
	for _, use := range v.Uses {
		if use.Guest == to {
			return
		}
	}
	v.Data.namedBy = a.Resource
	if v.Home == to {
		a.breach("attached %s, which would be freed with %s", v.Name, to)
	}
	for _, use := range v.Uses {
		a.breach("attached %s, which %s has as %s", v.Name, use.Guest, use.Slot)
	}
}

// isOnlyNamed reports whether the resource has, or had, a volume only by naming it.
func (a *Actor) isOnlyNamed(v Volume) bool {
	return v.Data.namedBy == a.Resource || a.namesVolume(v.Name)
}
