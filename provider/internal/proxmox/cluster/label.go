package cluster

import (
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// A Label is the declared name and free text of a pool or a snapshot.
type Label struct {
	// Owner is the resource's URN.
	Owner, Name string
	// Text is the comment or description. Nil is not declared.
	Text *string
	// Unmanaged is set if the text is unknown or ignored.
	Unmanaged bool
}

// Marker includes the name, so that only this very resource matches.
func (l Label) Marker() string { return lifecycle.Hash(l.Owner, l.Name) + "-0" }

// Wanted returns the text that is to replace the observed one.
func (l Label) Wanted(observed string, record LabelRecord) string {
	switch {
	case l.Unmanaged:
	case l.Text != nil:
		return *l.Text
	case record.TextApplied:
		return ""
	}
	return observed
}

// LabelRecord is what state remembers about a pool or a snapshot. It is stored as JSON.
type LabelRecord struct {
	// Marker is set from our create call until we have seen what it made. Until then, only what bears it is ours.
	Marker string `json:"marker,omitempty"`
	// Unfinished is set while the next update has work left, whatever the inputs say.
	Unfinished bool `json:"unfinished,omitempty"`
	// TextApplied is set if we wrote the text, so that dropping it clears it.
	TextApplied bool `json:"textApplied,omitempty"`
}

// NoteEnd notes how an operation ended.
func (r *LabelRecord) NoteEnd(l Label, err error) {
	r.Unfinished = err != nil
	if err == nil && l.Text == nil && !l.Unmanaged {
		r.TextApplied = false
	}
}

// SplitMarker takes the mark of an unfinished create off a text.
// We write the mark alone, so one that follows other text is the user's.
func SplitMarker(marked string) (text, marker string) {
	m := markerLine.FindStringSubmatch(marked)
	if m == nil || m[0] != marked {
		return strings.TrimSpace(marked), ""
	}
	return "", m[1]
}
