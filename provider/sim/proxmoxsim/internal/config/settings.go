// Package config reads, checks and prints the text that Proxmox VE is configured with: API
// parameters, VM options, property strings and drives. It knows nothing of a cluster's state.
package config

import (
	"crypto/sha1"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Settings are text values by key: a configuration, parameters or a parsed property string.
type Settings map[string]string

func (s Settings) Has(key string) bool {
	_, found := s[key]
	return found
}

// On reports whether a boolean is set.
func (s Settings) On(key string) bool { return s[key] == "1" }

// Number returns the fallback for a value that is missing or no integer.
func (s Settings) Number(key string, fallback int) int {
	if n, err := strconv.Atoi(s[key]); err == nil {
		return n
	}
	return fallback
}

func (s Settings) Clone() Settings { return s.Without() }

// Without returns a copy that lacks the keys.
func (s Settings) Without(keys ...string) Settings {
	copied := make(Settings, len(s))
	maps.Copy(copied, s)
	for _, key := range keys {
		delete(copied, key)
	}
	return copied
}

// Updated returns a copy with the changes applied, of which "delete" lists keys to drop.
func (s Settings) Updated(changes Settings) Settings {
	result := s.Clone()
	maps.Copy(result, changes)
	return result.Without(append(SplitList(changes["delete"]), "delete", "digest")...)
}

// Object converts for a reply, with the given keys as numbers.
func (s Settings) Object(numeric ...string) map[string]any {
	row := make(map[string]any, len(s))
	for key, value := range s {
		row[key] = value
		if slices.Contains(numeric, key) {
			row[key] = s.Number(key, 0)
		}
	}
	return row
}

// WithDigest is [Settings.Object] with a digest added.
func (s Settings) WithDigest(digest string, numeric ...string) map[string]any {
	row := s.Object(numeric...)
	row["digest"] = digest
	return row
}

// DigestOf returns a digest as the API shows one. It relies on fmt printing maps in key order.
func DigestOf(parts ...any) string { return fmt.Sprintf("%x", sha1.Sum(fmt.Append(nil, parts...))) }

// SplitList splits at commas, semicolons and white space.
func SplitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(",; \t\n\x00", r) })
}

// Differ reports whether a and b disagree on any of the keys.
func Differ(a, b Settings, keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return a[key] != b[key] })
}
