package redact

import (
	"encoding/base64"
	"html"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	// A document has many ordinary lines and words, so its parts must be longer than [Shortest] to count.
	shortestLine, shortestToken = 8, 6
	// shortestRareWord is the length from which a run of letters is unlikely to be a word of a message.
	shortestRareWord = 14
)

// FormsOf returns, in lower case, the ways in which a message may quote a secret or a part of it.
func FormsOf(secret string) []string {
	trimmed := strings.TrimSpace(secret)
	if trimmed == "" {
		return nil
	}
	if len(trimmed) < Shortest {
		return []string{LowerASCII(strconv.Quote(trimmed))}
	}
	forms := slices.Concat(encodingsOf(trimmed), partsOf(trimmed), partsOfURL(trimmed))
	for _, text := range []string{secret, trimmed} {
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(text)))
	}
	for i, form := range forms {
		forms[i] = LowerASCII(form)
	}
	forms = slices.DeleteFunc(forms, func(form string) bool { return len(form) < Shortest })
	slices.Sort(forms)
	return slices.Compact(forms)
}

func encodingsOf(text string) []string {
	quoted := strconv.Quote(text)
	escaped := url.QueryEscape(text)
	return []string{
		text, strings.ToLower(text), strings.ToUpper(text), quoted[1 : len(quoted)-1], html.EscapeString(text),
		escaped, strings.ReplaceAll(escaped, "+", "%20"), url.PathEscape(text),
	}
}

var (
	dottedWord  = regexp.MustCompile(`[A-Za-z0-9_]+([.-][A-Za-z0-9_]+)*`)
	addressWord = regexp.MustCompile(`[A-Za-z0-9]+([.:]+[A-Za-z0-9]+)*`)
	listItem    = regexp.MustCompile(`[^,;\s]+`)
	optionValue = regexp.MustCompile(`=([^,;&=\s]+)`)
)

// partsOf returns the lines, option values, list items and unusual words of a secret.
func partsOf(secret string) (parts []string) {
	shortest := Shortest
	if strings.Contains(secret, "\n") {
		shortest = shortestToken
		parts = linesOf(secret)
	} else {
		for _, match := range optionValue.FindAllStringSubmatch(secret, -1) {
			parts = append(parts, match[1])
		}
		// An error quotes the one item of a list that is wrong. Without the quotes, an item may be an ordinary word.
		for _, item := range listItem.FindAllString(secret, -1) {
			parts = append(parts, strconv.Quote(item))
		}
	}
	for _, word := range append(dottedWord.FindAllString(secret, -1), addressWord.FindAllString(secret, -1)...) {
		if len(word) >= shortestRareWord || len(word) >= shortest && strings.ContainsFunc(word, unicode.IsDigit) {
			parts = append(parts, word)
		}
	}
	return parts
}

// documentHeader matches the first lines of user data, which our own advice names.
var documentHeader = regexp.MustCompile(`(?i)^(#cloud-[a-z-]+|#!/bin/sh|#include|## template: jinja|MIME-Version: 1\.0)$`)

func linesOf(secret string) (lines []string) {
	for line := range strings.Lines(secret) {
		line = strings.TrimSpace(line)
		if len(line) >= shortestLine && !documentHeader.MatchString(line) {
			quoted := strconv.Quote(line)
			lines = append(lines, line, quoted[1:len(quoted)-1])
		}
	}
	return lines
}

func partsOfURL(secret string) []string {
	u, err := url.Parse(secret)
	if err != nil || u.Host == "" {
		return nil
	}
	password, _ := u.User.Password()
	parts := []string{u.String(), u.Host, u.Hostname(), u.Path, u.EscapedPath(), u.RawQuery, u.User.Username(), password}
	for _, values := range u.Query() {
		parts = append(parts, values...)
	}
	return parts
}
