package proxmoxsim

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

func checkDigest(sent, actual string) {
	dieIf(sent != "" && sent != actual, "detected modified configuration - file changed by other user? Try again.")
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
	return Size(min(config.ToFloat(m[1])*float64(sizeUnits[m[2]]), 1<<60))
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
