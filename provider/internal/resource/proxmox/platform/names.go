package platform

import (
	"regexp"
	"strings"
	"unicode"
)

var notInID = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// SafeName makes a resource's name into one that Proxmox takes for a pool or a snapshot.
func SafeName(name, kind string) string {
	const longest = 40
	id := strings.Trim(notInID.ReplaceAllString(name, "-"), "-")
	if len(id) < 2 || !startsWithLetter(id) || IsReservedName(id) {
		id = strings.TrimSuffix(kind+"-"+id, "-")
	}
	return id[:min(len(id), longest)]
}

func startsWithLetter(text string) bool { return unicode.IsLetter(rune(text[0])) }

// IsReservedName reports a name that Proxmox allows no snapshot to have.
func IsReservedName(name string) bool {
	return name == "current" || strings.EqualFold(name, "pending")
}

var notInDNSLabel = regexp.MustCompile(`[^a-z0-9]+`)

// DNSName makes a resource's name into one that Proxmox takes for a VM.
func DNSName(name string) string {
	const maxLabel = 58 // A holder's name has a prefix.
	name = notInDNSLabel.ReplaceAllString(strings.ToLower(name), "-")
	name = strings.Trim(name[:min(len(name), maxLabel)], "-")
	if name == "" {
		return "vm"
	}
	return name
}
