package tmpl

import (
	"encoding/xml"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Parse reads either form of a template. As on the server, only the first byte tells which.
func Parse(text string) (Template, error) {
	if strings.HasPrefix(text, "<") {
		return parseXMLTemplate(text)
	}
	return (&textParser{text: text}).template()
}

var unixLines = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace

// Stored is a value as it reads back from the database, which holds it as XML.
func Stored(value string) string { return unixLines(strings.Trim(value, " \t\n\r\v\f")) }

// An XMLNode keeps apart an element without text, which the server drops, and one with blank text.
type XMLNode struct {
	name     string
	text     string
	hasText  bool
	Children []*XMLNode
}

func (n *XMLNode) UnmarshalXML(d *xml.Decoder, start xml.StartElement) error {
	n.name = start.Name.Local
	for {
		token, err := d.Token()
		switch token := token.(type) {
		case xml.CharData:
			n.text, n.hasText = n.text+string(token), true
		case xml.StartElement:
			child := &XMLNode{}
			n.Children = append(n.Children, child)
			err = d.DecodeElement(child, &token)
		case xml.EndElement:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func parseXMLTemplate(text string) (Template, error) {
	var root XMLNode
	if xml.Unmarshal([]byte(text), &root) != nil {
		return nil, errors.New("Parse error: XML Template malformed.") //nolint:staticcheck // The server's words.
	}
	var t Template
	for _, node := range root.Children {
		name := strings.ToUpper(node.name)
		if len(node.Children) == 0 {
			if node.hasText {
				t = append(t, Attribute{Name: name, Value: Stored(node.text)})
			}
			continue
		}
		v := Vector{}
		for _, child := range node.Children {
			if child.hasText && len(child.Children) == 0 {
				v[child.name] = Stored(child.text)
			}
		}
		t.Add(name, v)
	}
	return t, nil
}

var (
	blanks       = regexp.MustCompile(`^(?:\s|#[^\n]*)*`)
	variable     = regexp.MustCompile(`^\w+`)
	equalSign    = regexp.MustCompile(`^[ \t]*=[ \t]*`)
	bareString   = regexp.MustCompile(`^[^=#\s,\[\]]+`)
	quotedString = longest(`^"(?:[^"]|\\")*"`)
)

// longest matches as the server's lexer does, which is why a final backslash can swallow its quote.
func longest(pattern string) *regexp.Regexp {
	re := regexp.MustCompile(pattern)
	re.Longest()
	return re
}

// A textParser reads KEY="value" and KEY=[A="1",B="2"].
type textParser struct {
	text string
	pos  int
}

func (p *textParser) take(pattern *regexp.Regexp) string {
	match := pattern.FindString(p.text[p.pos:])
	p.pos += len(match)
	return match
}

func (p *textParser) takeMark(mark string) bool {
	found := strings.HasPrefix(p.text[p.pos:], mark)
	if found {
		p.pos += len(mark)
	}
	return found
}

func (p *textParser) template() (Template, error) {
	var t Template
	for p.take(blanks); p.pos < len(p.text); p.take(blanks) {
		name, err := p.key()
		if err != nil {
			return nil, err
		}
		a := Attribute{Name: name}
		if p.takeMark("[") {
			a.Vector, err = p.vector()
		} else {
			a.Value, err = p.value()
		}
		if err != nil {
			return nil, err
		}
		t = append(t, a)
	}
	return t, nil
}

func (p *textParser) key() (string, error) {
	name := p.take(variable)
	if name == "" {
		return "", p.unexpected("VARIABLE")
	}
	if p.take(equalSign) == "" {
		return "", p.unexpected("EQUAL or EQUAL_EMPTY")
	}
	return strings.ToUpper(name), nil
}

func (p *textParser) value() (string, error) {
	start := p.pos
	value := bareString.FindString(p.text[start:])
	if quoted := quotedString.FindString(p.text[start:]); quoted != "" && len(quoted) >= len(value) {
		p.pos += len(quoted)
		value = strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
	} else {
		p.pos += len(value)
	}
	if strings.Contains(value, "]]>") {
		p.pos = start
		return "", p.unexpected("STRING")
	}
	return Stored(value), nil
}

func (p *textParser) vector() (Vector, error) {
	v := Vector{}
	for {
		p.take(blanks)
		key, err := p.key()
		if err != nil {
			return nil, err
		}
		value, err := p.value()
		if err != nil {
			return nil, err
		}
		if _, repeated := v[key]; !repeated {
			v[key] = value
		}
		p.take(blanks)
		if p.takeMark("]") {
			return v, nil
		}
		if !p.takeMark(",") {
			return nil, p.unexpected("COMMA or CBRACKET")
		}
	}
}

func (p *textParser) unexpected(wanted string) error {
	word := variable.FindString(p.text[p.pos:])
	found := "STRING"
	if word != "" {
		found = "VARIABLE"
	} else if p.pos == len(p.text) {
		found = "$end"
	}
	return fmt.Errorf("Parse error: syntax error, unexpected %s, expecting %s at line %d, columns %d:%d", //nolint:staticcheck // The server's words.
		found, wanted, strings.Count(p.text[:p.pos], "\n"), p.pos+1, p.pos+1+max(len(word), 1))
}
