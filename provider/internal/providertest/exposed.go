package providertest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

// Exposed lists, as "where: text", every string that can be read without the stack's key:
// in its state, and in what the results printed or returned.
func (s *Stack) Exposed(results ...Result) []string {
	var lines []string
	for _, name := range s.Names() {
		stored := s.Get(name)
		lines = append(lines, name+" id: "+stored.ID)
		lines = append(lines, clearStrings(name+" input ", "", property.New(stored.Checked))...)
		lines = append(lines, clearStrings(name+" output ", "", property.New(stored.Outputs))...)
	}
	for _, result := range results {
		for _, text := range slices.Concat(result.Messages, result.Statuses) {
			lines = append(lines, "printed: "+text)
		}
		if err := result.Err(); err != nil {
			lines = append(lines, "error: "+err.Error())
		}
		for name, outputs := range result.Outputs {
			lines = append(lines, clearStrings(name+" output ", "", property.New(outputs))...)
		}
	}
	return lines
}

// Leaks returns those of the exposed lines whose text holds one of the words, in any letter case.
func Leaks(exposed []string, words ...string) []string {
	var leaks []string
	for _, line := range exposed {
		_, text, _ := strings.Cut(strings.ToLower(line), ": ")
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, strings.ToLower(word)) }) {
			leaks = append(leaks, line)
		}
	}
	return leaks
}

func clearStrings(where, path string, v property.Value) (lines []string) {
	switch {
	case v.Secret():
	case v.IsString():
		lines = append(lines, fmt.Sprintf("%s%s: %s", where, path, v.AsString()))
	case v.IsArray():
		for _, element := range v.AsArray().All {
			lines = append(lines, clearStrings(where, path, element)...)
		}
	case v.IsMap():
		for key, element := range v.AsMap().All {
			lines = append(lines, clearStrings(where, input.JoinPath(path, key), element)...)
		}
	}
	return lines
}

// SecretTexts returns the strings in an input that are long enough to be told from ordinary words.
func SecretTexts(input any) []string {
	var texts []string
	for _, line := range clearStrings("", "", encode(input, false, func(Ref) property.Value { return property.Value{} })) {
		if _, text, _ := strings.Cut(line, ": "); len(text) >= 4 {
			texts = append(texts, strings.TrimSpace(text))
		}
	}
	return texts
}
