package cloudinit

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strings"

	"gopkg.in/yaml.v3"
)

// parseForGuest parses text as the one YAML document that cloud-init expects,
// and refuses what its stricter parser would reject or silently drop. Text
// without a document gives an empty mapping.
func parseForGuest(text string) (*yaml.Node, error) {
	documents, err := parseYAML(text)
	switch {
	case err != nil:
		return nil, err
	case len(documents) == 0:
		return mapping(), nil
	case len(documents) > 1:
		return nil, fmt.Errorf(`line %d: a second YAML document starts here, and cloud-init reads neither; remove the "---"`, documents[1].Line)
	}
	root := documents[0].Content[0]
	if err := walk(root, checkNode); err != nil {
		return nil, err
	}
	if hasStrayTab(text) {
		return nil, fmt.Errorf("line %d: cloud-init does not accept a tab here; use spaces, or put the value in quotes", firstLineWhere(text, hasStrayTab))
	}
	if root.Tag == "!!null" {
		return mapping(), nil
	}
	return root, nil
}

var parserPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// parseYAML parses all documents of text. Its error has the line and none of the text.
func parseYAML(text string) ([]*yaml.Node, error) {
	documents, err := decodeAll(text)
	if err == nil {
		return documents, nil
	}
	// The parser's own line number is often that of the enclosing block.
	line := firstLineWhere(text, func(head string) bool {
		_, headErr := decodeAll(head)
		return headErr != nil && headErr.Error() == err.Error()
	})
	// While parsing into nodes, the only message that quotes the input is this one.
	problem := parserPrefix.ReplaceAllString(err.Error(), "")
	if strings.Contains(problem, "unknown anchor") {
		problem = `a value that starts with "*" must be in quotes, unless it names an anchor`
	}
	lines := strings.Split(text, "\n")
	content := lines[line-1]
	switch {
	case strings.HasPrefix(strings.TrimLeft(content, " "), "\t"):
		problem = "it is indented with a tab; use spaces"
	case strings.Contains(content, noBreakSpace):
		problem += "; the line holds a no-break space, which is no space to YAML"
	case line > 1 && strings.Contains(lines[line-2], noBreakSpace):
		problem += "; the line before holds a no-break space, which is no space to YAML"
	case strings.Contains(content, "{{"), strings.Contains(content, "{%"):
		problem += fmt.Sprintf("; a Jinja template needs %q as its first line", headerJinja)
	}
	return nil, fmt.Errorf("line %d is not valid YAML: %s", line, problem)
}

func decodeAll(text string) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		document := new(yaml.Node)
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

// firstLineWhere returns the least number of lines of text that show a fault which the whole has.
func firstLineWhere(text string, faulty func(head string) bool) int {
	lines := strings.SplitAfter(text, "\n")
	return 1 + sort.Search(len(lines)-1, func(i int) bool { return faulty(strings.Join(lines[:i+1], "")) })
}

func checkNode(node *yaml.Node) error {
	if node.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(node.Tag, "!!") {
		return fmt.Errorf(`line %d: a value that starts with "!" must be in quotes`, node.Line)
	}
	if isPlain(node) && misplacedNoBreakSpace.MatchString(node.Value) {
		return fmt.Errorf("line %d: a no-break space stands where YAML needs an ordinary one", node.Line)
	}
	if node.Kind != yaml.MappingNode {
		return nil
	}
	seen := map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		if key.Kind == yaml.MappingNode || key.Kind == yaml.SequenceNode {
			return fmt.Errorf(`line %d: a value that starts with "{{" must be in quotes, and a Jinja template needs %q as its first line`, key.Line, headerJinja)
		}
		if first, ok := seen[key.Value]; ok && key.Tag != "!!merge" {
			return fmt.Errorf("line %d repeats the key of line %d, and cloud-init would drop the earlier value; join the two", key.Line, first)
		}
		seen[key.Value] = key.Line
	}
	return nil
}

var misplacedNoBreakSpace = regexp.MustCompile(`^-?\x{a0}|^[\w-]+:\x{a0}`)

// hasStrayTab reports a tab outside quotes, block scalars and comments, which
// YAML allows but cloud-init's parser does not. With a letter in the place of
// each tab, such a one either breaks the document or shows up in a plain value.
func hasStrayTab(text string) bool {
	const letter = "\ue000"
	if !strings.Contains(text, "\t") {
		return false
	}
	if _, err := decodeAll(text); err != nil {
		return false
	}
	documents, err := decodeAll(strings.NewReplacer(letter, "x", "\\\t", "xx", "\t", letter).Replace(text))
	found := err != nil
	for _, document := range documents {
		_ = walk(document, func(node *yaml.Node) error {
			found = found || isPlain(node) && strings.Contains(node.Value, letter)
			return nil
		})
	}
	return found
}
