package cloudinit

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	byteOrderMark = "\ufeff"
	noBreakSpace  = "\u00a0"

	// maxTextSize is the limit for each document. Proxmox VE has the same one for snippets.
	maxTextSize = 1 << 20
)

var (
	windowsLineEnd = regexp.MustCompile(`\r+\n`)
	// markerFirst matches the "---" that YAML linters ask for, above the header that it hides from cloud-init.
	markerFirst = regexp.MustCompile(`^---[ \t]*(\r*\n)\s*(#cloud-config)[ \t]*(\r*\n)`)
)

// CleanText returns s as the guest gets it: without a byte order mark, blank
// lines or "---" before its header, and with LF line ends. Two texts mean the
// same if their CleanText is equal.
func CleanText(s string) string {
	start := strings.IndexFunc(s, func(r rune) bool { return !unicode.IsSpace(r) && string(r) != byteOrderMark })
	if start < 0 {
		return ""
	}
	// A header must start its line, but the indentation of anything else is YAML structure.
	if s[start] != '#' {
		start = len(strings.TrimRight(s[:start], " "))
	}
	s = markerFirst.ReplaceAllString(s[start:], "${2}${1}---${3}")

	firstLine, _, hasLF := strings.Cut(s, "\n")
	switch {
	case !hasLF:
		return strings.ReplaceAll(s, "\r", "\n")
	case strings.HasPrefix(s, headerScript) && !strings.HasSuffix(firstLine, "\r") && strings.Contains(s, "<<"):
		// The script was not saved on Windows, so a CR may be data in a here-document.
		return s
	}
	return windowsLineEnd.ReplaceAllString(s, "\n")
}

// checkText refuses what is no text for a guest, and returns the rest clean.
func checkText(s string) (string, error) {
	if len(s) > maxTextSize {
		return "", fmt.Errorf("the text has %d bytes, and the limit is 1 MiB; let the guest download large files", len(s))
	}
	if err := checkEncoding(s); err != nil {
		return "", err
	}
	return CleanText(s), nil
}

func checkEncoding(s string) error {
	if strings.HasPrefix(s, "\x1f") {
		return errors.New("this is gzip data; give the text uncompressed")
	}
	if strings.Contains(s, "\x00") {
		return errors.New("the text holds NUL bytes, as a file saved in UTF-16 does; save it as UTF-8")
	}
	for i, line := range strings.Split(s, "\n") {
		if !utf8.ValidString(line) {
			return fmt.Errorf("line %d is not valid UTF-8; save the file as UTF-8", i+1)
		}
	}
	return nil
}
