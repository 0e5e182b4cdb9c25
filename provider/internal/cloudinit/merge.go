package cloudinit

import (
	"errors"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// PlainDocument means the same to cloud-init as [Seed.SingleDocument]. It is one cloud-config
// rather than a MIME message wherever that can be, since one-context reads nothing else.
func (s Seed) PlainDocument() (string, error) {
	documents, err := s.rankedDocuments()
	if merged, ok := mergeCloudConfigs(documents); ok {
		return merged, nil
	}
	return joined(documents), err
}

// An entry is a top-level key of a cloud-config, with its lines as they were written.
type entry struct {
	key, text string
	value     *yaml.Node
}

// mergeCloudConfigs does what cloud-init does with the parts of a message: a key of a later one replaces
// that of an earlier one. The last keeps its whole text, and the others' lines go before its first key.
func mergeCloudConfigs(documents []string) (merged string, ok bool) {
	if len(documents) < 2 {
		return "", false
	}
	var head string
	var kept []entry
	for i, document := range documents {
		var entries []entry
		head, entries, ok = splitEntries(document)
		if !ok {
			return "", false
		}
		replaced := map[string]bool{}
		for _, e := range entries {
			// An anchor could be dropped, or clash with another document's.
			if i < len(documents)-1 && hasNode(e.value, func(n *yaml.Node) bool { return n.Anchor != "" }) {
				return "", false
			}
			replaced[e.key] = true
		}
		kept = slices.DeleteFunc(kept, func(e entry) bool { return replaced[e.key] })
		kept = append(kept, entries...)
	}
	var b strings.Builder
	b.WriteString(head)
	for _, e := range kept {
		if !strings.HasSuffix(b.String(), "\n") {
			b.WriteString("\n")
		}
		b.WriteString(e.text)
	}
	return b.String(), readsAs(b.String(), kept)
}

// splitEntries cuts a cloud-config into the lines before its first key, and its entries.
// It fails for any other document, and for one that says how it is to be merged.
func splitEntries(document string) (head string, entries []entry, ok bool) {
	if headerOf(document) != headerCloudConfig {
		return "", nil, false
	}
	root, err := parseForGuest(document)
	if err != nil || root.Kind != yaml.MappingNode {
		return "", nil, false
	}
	lines := strings.SplitAfter(document, "\n")
	for i := len(root.Content) - 2; i >= 0; i -= 2 {
		key := root.Content[i]
		if key.Column != 1 || key.Line > len(lines) || slices.Contains([]string{"<<", "merge_how", "merge_type"}, key.Value) {
			return "", nil, false
		}
		entries = append(entries, entry{key.Value, strings.Join(lines[key.Line-1:], ""), root.Content[i+1]})
		lines = lines[:key.Line-1]
	}
	slices.Reverse(entries)
	return strings.Join(lines, ""), entries, true
}

// readsAs reports whether a document has exactly the entries, each with the value that it had.
func readsAs(document string, entries []entry) bool {
	_, read, ok := splitEntries(document)
	return ok && slices.EqualFunc(read, entries, func(a, b entry) bool { return a.key == b.key && sameNode(a.value, b.value) })
}

func sameNode(a, b *yaml.Node) bool {
	return a.Kind == b.Kind && a.Value == b.Value && slices.EqualFunc(a.Content, b.Content, sameNode)
}

var errFound = errors.New("found")

func hasNode(root *yaml.Node, matches func(*yaml.Node) bool) bool {
	return walk(root, func(node *yaml.Node) error {
		if matches(node) {
			return errFound
		}
		return nil
	}) != nil
}
