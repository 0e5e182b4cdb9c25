// Package xmldoc writes the XML documents that OpenNebula answers with.
package xmldoc

import (
	"fmt"
	"slices"
	"strings"
)

func Element(name string, children ...string) string {
	return "<" + name + ">" + strings.Join(children, "") + "</" + name + ">"
}

func Cdata(name, value string) string { return Element(name, "<![CDATA[", value, "]]>") }

// Fields writes an element for each pair of a name and a value.
func Fields(pairs ...any) string {
	var b strings.Builder
	for i := 0; i < len(pairs); i += 2 {
		b.WriteString(Element(pairs[i].(string), EscapeText(fmt.Sprint(pairs[i+1]))))
	}
	return b.String()
}

func IDList(name string, ids ...int) string {
	var b strings.Builder
	for _, id := range slices.Sorted(slices.Values(ids)) {
		b.WriteString(Fields("ID", id))
	}
	return Element(name, b.String())
}

var EscapeText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "\r", "&#x0d;").Replace
