package opennebula

import (
	"encoding/xml"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

// An element is a node of a document that the server sends or takes. Templates have no fixed
// shape and real replies fail the published schemas, so all are read as trees.
// Every reading method accepts nil, which stands for an element that is absent.
type element struct {
	tag      string
	Text     string
	Children []*element
}

// maxDepth is far beyond any document of the server's.
const maxDepth = 32

func parseElement(text string) (*element, error) {
	decoder := xml.NewDecoder(strings.NewReader(text))
	outputs := []*element{{}}
	for {
		token, err := decoder.RawToken()
		if err != nil {
			return nil, err
		}
		current := outputs[len(outputs)-1]
		switch token := token.(type) {
		case xml.CharData:
			current.Text += string(token)
		case xml.StartElement:
			child := &element{tag: token.Name.Local}
			current.add(child)
			outputs = append(outputs, child)
			if len(outputs) > maxDepth {
				return nil, errors.New("the document is nested too deeply")
			}
		case xml.EndElement:
			if token.Name.Local != current.tag {
				return nil, errors.New("the document's tags do not match")
			}
			outputs = outputs[:len(outputs)-1]
			if len(outputs) == 1 {
				return current, nil
			}
		}
	}
}

// newElement makes an element from pairs of key and value. It leaves out empty values.
func newElement(name string, pairs ...string) *element {
	e := &element{tag: name}
	for pair := range slices.Chunk(pairs, 2) {
		e.set(pair[0], pair[1])
	}
	return e
}

// document makes a template that holds the given attributes.
func document(attributes ...*element) *element {
	return newElement("TEMPLATE").add(attributes...)
}

func (e *element) children() []*element {
	if e == nil {
		return nil
	}
	return e.Children
}

// all returns the elements at a path such as "TEMPLATE/DISK".
func (e *element) all(path string) (found []*element) {
	name, rest, deeper := strings.Cut(path, "/")
	for _, child := range e.children() {
		switch {
		case child.tag != name:
		case deeper:
			found = append(found, child.all(rest)...)
		default:
			found = append(found, child)
		}
	}
	return found
}

func (e *element) find(path string) *element {
	if found := e.all(path); found != nil {
		return found[0]
	}
	return nil
}

func (e *element) text(path string) string {
	if found := e.find(path); found != nil {
		return strings.Trim(found.Text, " \t\r\n")
	}
	return ""
}

// none is a number that is absent. Zero is a valid id.
const none = -1

func (e *element) number(path string) int {
	if n, err := strconv.Atoi(e.text(path)); err == nil {
		return n
	}
	return none
}

func (e *element) decimal(path string) float64 {
	f, _ := strconv.ParseFloat(e.text(path), 64)
	return f
}

func (e *element) id() int { return e.number("ID") }

func (e *element) add(children ...*element) *element {
	for _, child := range children {
		if child != nil {
			e.Children = append(e.Children, child)
		}
	}
	return e
}

// remove drops the children of the given names.
func (e *element) remove(names ...string) {
	e.Children = slices.DeleteFunc(e.Children, func(child *element) bool { return slices.Contains(names, child.tag) })
}

// set gives the attribute at path a value. An empty value removes it.
func (e *element) set(path, value string) {
	name, rest, deeper := strings.Cut(path, "/")
	if deeper {
		if e.find(name) == nil {
			e.add(newElement(name))
		}
		e.find(name).set(rest, value)
		return
	}
	e.remove(name)
	if value != "" {
		e.add(&element{tag: name, Text: value})
	}
}

func (e *element) clone() *element {
	if e == nil {
		return nil
	}
	c := &element{tag: e.tag, Text: e.Text}
	for _, child := range e.Children {
		c.add(child.clone())
	}
	return c
}

// String writes the element as XML, the only form of template in which any text can be escaped.
func (e *element) String() string {
	var b strings.Builder
	b.WriteString("<" + e.tag + ">")
	if len(e.Children) == 0 {
		_ = xml.EscapeText(&b, []byte(e.Text)) // A Builder never fails.
	}
	for _, child := range e.Children {
		if len(child.Children) > 0 || child.Text != "" {
			b.WriteString(child.String())
		}
	}
	return b.String() + "</" + e.tag + ">"
}

func first(list []*element, match func(*element) bool) *element {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return list[i]
	}
	return nil
}

func count(list []*element, match func(*element) bool) (n int) {
	for _, e := range list {
		if match(e) {
			n++
		}
	}
	return n
}

// parseID reads an id, which on the wire has 32 bits.
func parseID(text string) (int, error) {
	id, err := strconv.ParseUint(input.Trim(text), 10, 31)
	if err != nil {
		return none, fmt.Errorf("%q is not an OpenNebula id, which is a whole number", text)
	}
	return int(id), nil
}

// refersTo reports whether ref is the given id or name.
func refersTo(ref, id, name string) bool {
	n, err := parseID(ref)
	return ref == name || (err == nil && strconv.Itoa(n) == id)
}

// idList reads ids that are joined by commas.
func idList(texts ...string) (ids []int) {
	for text := range strings.SplitSeq(strings.Join(texts, ","), ",") {
		if id, err := parseID(text); err == nil {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func joinIDs(ids []int) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = strconv.Itoa(id)
	}
	return strings.Join(texts, ",")
}

func mebibytes(size input.Size) string { return strconv.FormatInt(int64(size/input.MiB), 10) }

func (e *element) size(path string) input.Size {
	return input.Size(max(e.number(path), 0)) * input.MiB
}

func without(ids, others []int) []int {
	return slices.DeleteFunc(slices.Clone(ids), func(id int) bool { return slices.Contains(others, id) })
}

// sortedSet returns the texts of all the lists in order, each once.
func sortedSet(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}
