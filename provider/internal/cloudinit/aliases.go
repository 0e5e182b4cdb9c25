package cloudinit

import (
	"fmt"
	"strings"

	"gopkg.in/yaml.v3"
)

// maxEntrySize bounds an entry of "users" with its aliases expanded, which is how [account] copies it.
const maxEntrySize = 4 << 20

// userEntries returns the named entries of a cloud-config's "users", each once however many aliases name it.
func userEntries(config *yaml.Node) (entries []*yaml.Node) {
	users := lookup(config, "users")
	if users == nil || users.Kind != yaml.SequenceNode {
		return nil
	}
	seen := map[*yaml.Node]bool{}
	for _, entry := range users.Content {
		entry = resolve(entry)
		if !seen[entry] && lookup(entry, "name") != nil {
			entries = append(entries, entry)
		}
		seen[entry] = true
	}
	return entries
}

// checkUserEntries refuses an entry that is too large to copy. It takes time in proportion to the text, and expands nothing.
func checkUserEntries(config *yaml.Node) error {
	sizes := expandedSizes{}
	for _, entry := range userEntries(config) {
		if sizes.of(entry).bytes > maxEntrySize {
			return fmt.Errorf(`line %d: with its aliases written out, this entry of "users" takes more than %d MiB, which is the limit. `+
				"Use fewer aliases and less nesting in it, and no alias that holds itself", entry.Line, maxEntrySize>>20)
		}
	}
	return nil
}

// textSize estimates a node as block YAML.
type textSize struct{ bytes, lines int }

type expandedSizes map[*yaml.Node]textSize

func (known expandedSizes) of(node *yaml.Node) textSize {
	const (
		tooLarge = maxEntrySize + 1
		// perNode stands for a node's punctuation, and keeps the number of nodes in a copy below 131,072.
		perNode = 32
		indent  = 2
	)
	node = resolve(node)
	if size, ok := known[node]; ok {
		return size
	}
	known[node] = textSize{bytes: tooLarge} // This is what an alias finds that leads back here.
	size := textSize{bytes: perNode + len(node.Tag) + len(node.Value), lines: 1 + strings.Count(node.Value, "\n")}
	for _, child := range node.Content {
		inner := known.of(child)
		size.bytes = min(size.bytes+inner.bytes+indent*inner.lines, tooLarge)
		size.lines = min(size.lines+inner.lines, tooLarge)
	}
	known[node] = size
	return size
}

// detach copies node with its aliases expanded, so that it can stand in another
// document. Its size must have been checked.
func detach(node *yaml.Node) *yaml.Node {
	node = resolve(node)
	copied := &yaml.Node{Kind: node.Kind, Style: node.Style &^ yaml.FlowStyle, Tag: node.Tag, Value: node.Value}
	for _, child := range node.Content {
		copied.Content = append(copied.Content, detach(child))
	}
	return copied
}
