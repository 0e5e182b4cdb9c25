package proxmoxsim

import (
	"crypto/sha1"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// settings are text values by key: a configuration, parameters or a parsed property string.
type settings map[string]string

func (s settings) has(key string) bool {
	_, found := s[key]
	return found
}

func (s settings) on(key string) bool { return s[key] == "1" }

func (s settings) number(key string, fallback int) int {
	if n, err := strconv.Atoi(s[key]); err == nil {
		return n
	}
	return fallback
}

func (s settings) clone() settings { return s.without() }

func (s settings) without(keys ...string) settings {
	copied := make(settings, len(s))
	maps.Copy(copied, s)
	for _, key := range keys {
		delete(copied, key)
	}
	return copied
}

// updated returns a copy with the changes applied, of which "delete" lists keys to drop.
func (s settings) updated(changes settings) settings {
	result := s.clone()
	maps.Copy(result, changes)
	return result.without(append(splitList(changes["delete"]), "delete", "digest")...)
}

// object converts for a reply, with the given keys as numbers.
func (s settings) object(numeric ...string) map[string]any {
	row := make(map[string]any, len(s))
	for key, value := range s {
		row[key] = value
		if slices.Contains(numeric, key) {
			row[key] = s.number(key, 0)
		}
	}
	return row
}

// digestOf relies on fmt printing maps in key order.
func digestOf(parts ...any) string { return fmt.Sprintf("%x", sha1.Sum(fmt.Append(nil, parts...))) }

func checkDigest(sent, actual string) {
	dieIf(sent != "" && sent != actual, "detected modified configuration - file changed by other user? Try again.")
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(",; \t\n\x00", r) })
}

var (
	sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?)([KMGT]?)$`)
	sizeUnits   = map[string]Size{"": 1, "K": KiB, "M": MiB, "G": GiB, "T": TiB}
)

// parseSize returns zero for what is no size, and caps what no storage could hold.
func parseSize(text string) Size {
	m := sizePattern.FindStringSubmatch(text)
	if m == nil {
		return 0
	}
	return Size(min(toFloat(m[1])*float64(sizeUnits[m[2]]), 1<<60))
}

// String spells a size as Proxmox does, in the largest unit that is exact.
func (s Size) String() string {
	unit := ""
	for _, next := range []string{"K", "M", "G", "T"} {
		if s != 0 && s%1024 == 0 {
			s, unit = s/1024, next
		}
	}
	return strconv.FormatInt(int64(s), 10) + unit
}

// rounded spells a size as progress lines do.
func (s Size) rounded() string {
	value, unit := float64(s), "B"
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if value >= 1024 {
			value, unit = value/1024, next
		}
	}
	return fmt.Sprintf("%.1f %s", value, unit)
}
