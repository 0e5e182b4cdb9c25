package input

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	plainKey    = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	pathSegment = regexp.MustCompile(`\["((?:[^"\\]|\\.)*)"\]|\[([^\]]*)\]|([^.\[]+)`)
)

// JoinPath names an input below parent, as Pulumi spells it: disks.scsi0.size, tags["a.b"].
func JoinPath(parent string, keys ...string) string {
	for _, key := range keys {
		switch {
		case !plainKey.MatchString(key):
			parent += `["` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(key) + `"]`
		case parent == "":
			parent = key
		default:
			parent += "." + key
		}
	}
	return parent
}

// SplitPath is the reverse of JoinPath.
func SplitPath(path string) []string {
	if !strings.Contains(path, "[") {
		return strings.Split(path, ".")
	}
	var keys []string
	for _, m := range pathSegment.FindAllStringSubmatch(path, -1) {
		keys = append(keys, strings.NewReplacer(`\\`, `\`, `\"`, `"`).Replace(m[1])+m[2]+m[3])
	}
	return keys
}

// Paths is a set of input paths. A key of "*" stands for any.
type Paths []string

// Covers reports whether path is one of the paths or lies below one.
func (p Paths) Covers(path string) bool { return p.match(path, false) }

// Touches reports whether path is covered or has one of the paths below it.
func (p Paths) Touches(path string) bool { return p.match(path, true) }

func (p Paths) match(path string, orAbove bool) bool {
	if len(p) == 0 {
		return false
	}
	keys := SplitPath(path)
	return slices.ContainsFunc(p, func(member string) bool {
		pattern := SplitPath(member)
		n := min(len(pattern), len(keys))
		return (orAbove || n == len(pattern)) &&
			slices.EqualFunc(pattern[:n], keys[:n], func(want, key string) bool { return want == "*" || want == key })
	})
}

// SplitSlot splits "scsi10" into "scsi" and 10. The number is -1 if there is none.
func SplitSlot(slot string) (bus string, number int) {
	bus = strings.TrimRight(slot, "0123456789")
	number, err := strconv.Atoi(slot[len(bus):])
	if err != nil {
		return slot, -1
	}
	return bus, number
}

// SortSlots sorts slots in place, so that scsi2 comes before scsi10, and returns them.
func SortSlots(slots []string) []string {
	slices.SortFunc(slots, func(a, b string) int {
		busA, numberA := SplitSlot(a)
		busB, numberB := SplitSlot(b)
		return cmp.Or(cmp.Compare(busA, busB), cmp.Compare(numberA, numberB))
	})
	return slots
}

// SortedKeys returns the keys of m in the order of [SortSlots].
func SortedKeys[M ~map[string]V, V any](m M) []string {
	slots := make([]string, 0, len(m))
	for slot := range m {
		slots = append(slots, slot)
	}
	return SortSlots(slots)
}
