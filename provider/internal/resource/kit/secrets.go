package kit

import (
	"slices"
	"sync"

	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/pulumivirt/pulumi-virt/provider/internal/redact"
)

// secretLeaf is one secret scalar. For an element of a list, path is the list's.
type secretLeaf struct {
	path, text string
	// writeOnly is set for a field that is always secret, such as a password. No server hands such a value back.
	writeOnly bool
}

// readableTexts returns the secrets that a server may hand back under another name.
func readableTexts(leaves []secretLeaf) (texts []string) {
	for _, leaf := range leaves {
		if !leaf.writeOnly && leaf.text != "" {
			texts = append(texts, leaf.text)
		}
	}
	return texts
}

// secretsIn returns the secret strings of a value whose type is not known.
func secretsIn(v property.Value, secret bool) (leaves []secretLeaf) {
	secret = secret || v.Secret()
	if v.IsString() && secret {
		return []secretLeaf{{text: v.AsString()}}
	}
	for _, element := range elementsOf(v) {
		leaves = append(leaves, secretsIn(element, secret)...)
	}
	return leaves
}

func elementsOf(v property.Value) (elements []property.Value) {
	if v.IsArray() {
		return v.AsArray().AsSlice()
	}
	for _, element := range asMap(v).All {
		elements = append(elements, element)
	}
	return elements
}

// runSecrets is what one provider instance has seen of the secrets of all its resources.
// A value that one resource wrote to a server can come back in the messages and outputs of another.
type runSecrets struct {
	mu    sync.Mutex
	texts map[string]bool
	forms []string
	// resources holds those that have secrets, under each name by which another can refer to them.
	resources map[resourceName]resourceSecrets
}

// resourceName is a resource's id, or the value of one of its outputs.
type resourceName struct{ output, value string }

type resourceSecrets struct {
	// texts are those of its inputs, and paths those of its outputs.
	texts, paths []string
}

func newRunSecrets() *runSecrets {
	return &runSecrets{texts: map[string]bool{}, resources: map[resourceName]resourceSecrets{}}
}

// hide has the texts redacted in every later message.
func (r *runSecrets) hide(texts []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, text := range texts {
		if !r.texts[text] && len(text) >= redact.Shortest {
			r.texts[text] = true
			r.forms = append(r.forms, redact.FormsOf(text)...)
		}
	}
}

func (r *runSecrets) hiddenForms() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.forms)
}

// add merges, since several VMs may have one name.
func (r *runSecrets) add(name resourceName, secrets resourceSecrets) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.resources[name]
	r.resources[name] = resourceSecrets{union(known.texts, secrets.texts), union(known.paths, secrets.paths)}
}

func (r *runSecrets) of(name resourceName) resourceSecrets {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.resources[name]
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
