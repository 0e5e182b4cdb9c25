// Package xmldoc writes the XML documents that OpenNebula answers with.
package xmldoc

import (
	"fmt"
	"slices"
	"strings"
)

// Element wraps children that are XML already.
func Element(name string, children ...string) string {
	return "<" + name + ">" + strings.Join(children, "") + "</" + name + ">"
}

// CDATA writes an element whose text is not escaped.
func CDATA(name, value string) string { return Element(name, "<![CDATA[", value, "]]>") }

// Fields writes an element for each pair of a name and a value.
func Fields(pairs ...any) string {
	var b strings.Builder
	for i := 0; i < len(pairs); i += 2 {
		b.WriteString(Element(pairs[i].(string), EscapeText(fmt.Sprint(pairs[i+1]))))
	}
	return b.String()
}

// IDList writes an element that lists the ids in ascending order.
func IDList(name string, ids ...int) string {
	var b strings.Builder
	for _, id := range slices.Sorted(slices.Values(ids)) {
		b.WriteString(Fields("ID", id))
	}
	return Element(name, b.String())
}

// EscapeText escapes the text of an element.
var EscapeText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "\r", "&#x0d;").Replace
