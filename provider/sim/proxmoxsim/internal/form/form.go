// Package form reads request parameters as the Proxmox VE API server does.
package form

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
)

// Parse splits at semicolons too, and cuts a value at an unescaped equals sign.
func Parse(text string) url.Values {
	values := url.Values{}
	decode := func(text string) string { return Unescape(strings.ReplaceAll(text, "+", " ")) }
	for pair := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '&' || r == ';' }) {
		parts := append(strings.Split(pair, "="), "")
		values.Add(decode(parts[0]), decode(parts[1]))
	}
	return values
}

// Unescape undoes percent-encoding, and leaves malformed text as it is.
func Unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// ParseJSON adds the fields of a JSON object to into. It returns the server's complaint, if any.
func ParseJSON(body []byte, into url.Values) (complaint string) {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	var fields map[string]any
	if err := decoder.Decode(&fields); err != nil {
		return "malformed JSON string: " + err.Error()
	}
	for name, value := range fields {
		items, isList := value.([]any)
		if !isList {
			items = []any{value}
		}
		for _, item := range items {
			switch item := item.(type) {
			case nil:
			case bool:
				digit := "0"
				if item {
					digit = "1"
				}
				into.Add(name, digit)
			default:
				into.Add(name, fmt.Sprint(item))
			}
		}
	}
	return ""
}
