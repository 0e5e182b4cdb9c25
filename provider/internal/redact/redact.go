// Package redact takes secrets out of messages.
//
// [Verbatim] hides values exactly as they are spelled. [Forms] also hides what a server or a
// guest may have made of one: another case, another encoding, or a part of it.
package redact

import (
	"slices"
	"strings"
)

const (
	// Placeholder stands where a secret was.
	Placeholder = "[secret]"
	// Shortest is the length from which a secret is hidden wherever it occurs. Hiding "1" or "YES" would garble every message.
	Shortest = 4
)

// Verbatim hides each of the secrets where text has it letter for letter.
func Verbatim(text string, secrets []string) string {
	hidden := make(mask, len(text))
	for _, secret := range secrets {
		if len(secret) >= Shortest {
			hidden.cover(text, secret, 0)
		}
	}
	return hidden.apply(text)
}

// Forms hides the forms that [FormsOf] has returned, in upper or lower case.
func Forms(text string, forms ...[]string) string {
	lower := LowerASCII(text)
	hidden := make(mask, len(text))
	for _, form := range slices.Concat(forms...) {
		margin := 0
		if strings.HasPrefix(form, `"`) && strings.HasSuffix(form, `"`) {
			margin = 1 // The quotes are the message's own.
		}
		hidden.cover(lower, form, margin)
	}
	return hidden.apply(text)
}

// A mask says which bytes of a text are hidden. Every secret is looked for in the
// original text, so that hiding one cannot break up another that overlaps it.
type mask []bool

// cover hides each occurrence of secret, except for margin bytes at either end of it.
func (m mask) cover(text, secret string, margin int) {
	for start := 0; ; start++ {
		offset := strings.Index(text[start:], secret)
		if offset < 0 {
			return
		}
		start += offset
		for i := margin; i < len(secret)-margin; i++ {
			m[start+i] = true
		}
	}
}

// apply puts one placeholder for each hidden stretch.
func (m mask) apply(text string) string {
	var out strings.Builder
	for i := range len(text) {
		if !m[i] {
			out.WriteByte(text[i])
		} else if i == 0 || !m[i-1] {
			out.WriteString(Placeholder)
		}
	}
	return out.String()
}

// LowerASCII lowers A to Z. It keeps every byte at its offset, which strings.ToLower does not.
func LowerASCII(text string) string {
	lower := []byte(text)
	for i, b := range lower {
		if 'A' <= b && b <= 'Z' {
			lower[i] = b - 'A' + 'a'
		}
	}
	return string(lower)
}
