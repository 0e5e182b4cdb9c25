package input

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Size is a number of bytes.
type Size int64

// Binary units.
const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
	PiB
)

var (
	sizeUnits   = map[string]Size{"k": KiB, "m": MiB, "g": GiB, "t": TiB, "p": PiB}
	sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?|\.\d+)\s*(?:([kmgtp])i?b?)?$`)
)

// Trim removes the spaces, line ends and byte order marks that surround typed or pasted text.
func Trim(s string) string {
	return strings.Trim(s, " \t\r\n\u00a0\ufeff")
}

// ParseSize reads a size such as "40G", "40 GiB" or "1.5T". Every unit is binary.
// The result is rounded up to whole MiB, the finest step that the platforms take.
func ParseSize(text string) (Size, error) {
	m := sizePattern.FindStringSubmatch(strings.ToLower(strings.ReplaceAll(Trim(text), "\u00a0", " ")))
	if m == nil {
		return 0, fmt.Errorf("%q is not a size. Write a number and a unit, such as 512M, 40G or 1.5T", text)
	}
	number, err := strconv.ParseFloat(m[1], 64)
	if err == nil && number == 0 {
		return 0, nil
	}
	if m[2] == "" {
		return 0, fmt.Errorf("%q has no unit. Write %sM for MiB or %[2]sG for GiB", text, m[1])
	}
	bytes := number * float64(sizeUnits[m[2]])
	if err != nil || bytes > float64(64*PiB) {
		return 0, fmt.Errorf("%q is past the limit of 64P", text)
	}
	return Size(math.Ceil(bytes/float64(MiB))) * MiB, nil
}

// String writes the size in the largest unit that divides it.
func (s Size) String() string {
	for _, unit := range []string{"t", "g", "m", "k"} {
		if size := sizeUnits[unit]; s != 0 && s%size == 0 {
			return strconv.FormatInt(int64(s/size), 10) + strings.ToUpper(unit)
		}
	}
	return strconv.FormatInt(int64(s), 10)
}

// Rounded writes the size to one decimal, for figures such as free space.
func (s Size) Rounded() string {
	if s >= GiB {
		return fmt.Sprintf("%.1fG", float64(s)/float64(GiB))
	}
	return fmt.Sprintf("%.1fM", float64(s)/float64(MiB))
}

// ParseDuration reads a duration such as "90s", "5m" or "1h 30m".
func ParseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(Trim(text)), "")))
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a duration. Write a number and a unit, such as 90s, 5m or 1h30m", text)
	}
	return d, nil
}

// ParseBool reads true and false as people, environments and servers spell them.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(Trim(text)) {
	case "1", "true", "yes", "on":
		return true, nil
	case "0", "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("must be true or false, not %q", text)
}
