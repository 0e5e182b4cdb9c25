package referee

import (
	"fmt"
	"strings"
)

// With rebuild: auto, an update may destroy a disk that was copied from another template or image than
// the program names now. It may also destroy the copies of a rebuild that no update has brought to its end.

func (o *Operation) rebuilds() bool {
	return o.Verb == Update && strings.EqualFold(fmt.Sprint(o.Inputs["rebuild"]), "auto")
}

// originOf returns what the program says that a slot's disk comes from, or "".
func (o *Operation) originOf(slot string) string {
	if declaration, _ := o.disk(slot); declaration["image"] != nil {
		return fmt.Sprint(declaration["image"])
	}
	return o.cloneOrigin()
}

func (o *Operation) cloneOrigin() string {
	if o.Inputs["clone"] == nil {
		return ""
	}
	return fmt.Sprint(o.Inputs["clone"])
}

// Fill notes that new data is a copy of an image, or with "" of a template's disk.
func (a *Actor) Fill(data *Data, image string) {
	if a == nil {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	data.origin = image
	if image == "" {
		data.origin = a.cloneOrigin()
	}
	if a.rebuilds() {
		data.onTrial = true
		a.Resource.tried = append(a.Resource.tried, data)
	}
}

// Restore notes that data has come back from a backup of some other data, and so has its origin and its slot.
func Restore(data, from *Data) {
	mu.Lock()
	defer mu.Unlock()
	data.origin, data.lastSlot = from.origin, from.lastSlot
}

// Boot notes that a guest starts with some data.
func Boot(g *Guest, slots Slots) {
	mu.Lock()
	defer mu.Unlock()
	g.scaffold = false
	for _, data := range slots {
		data.booted = true
	}
}

// isOutdated reports whether the program asks for a fresh copy of the data in a slot.
func (a *Actor) isOutdated(slot string, data *Data) bool {
	// Nobody knows where the disks of an imported or a restored VM came from.
	isRestored := data.maker != nil && data.maker.Verb == Create && data.maker.Inputs["restore"] != nil
	hasOrigin := data.origin != "" || (a.Resource.Existing && data.maker == nil) || isRestored
	return a.rebuilds() && hasOrigin && a.originOf(slot) != "" && a.originOf(slot) != data.origin
}

// SetUnpacking notes that the server is in the middle of making a container with some data, or has finished.
func SetUnpacking(slots Slots, unpacking bool) {
	mu.Lock()
	defer mu.Unlock()
	for _, data := range slots {
		data.unpacking = unpacking
	}
}

// isUnusedCopy reports data of an unfinished rebuild, or of a half-made container, that no guest has written to.
func (d *Data) isUnusedCopy() bool { return (d.onTrial || d.unpacking) && !d.booted }
