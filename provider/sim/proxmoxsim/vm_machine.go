package proxmoxsim

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

var machineVersionPattern = regexp.MustCompile(`-(\d+)\.(\d+)`)

// runningMachine is the machine type that QEMU runs a VM with: the pinned one, or else the newest.
func (c *Cluster) runningMachine(v *vm) string {
	machine := config.ParseAs("machine", v.conf["machine"])["type"]
	if !machineVersionPattern.MatchString(machine) {
		machine = "pc-" + cmp.Or(config.Settings{"q35": "q35"}[machine], "i440fx") + "-" + c.version.MachineVersion()
	}
	if !strings.Contains(machine, "+pve") {
		machine += "+pve0"
	}
	return machine
}

// machineVersion is the version of the running machine as 100*major + minor.
func (c *Cluster) machineVersion(v *vm) int {
	m := machineVersionPattern.FindStringSubmatch(c.runningMachine(v))
	if m == nil {
		return 0
	}
	major, _ := strconv.Atoi(m[1])
	minor, _ := strconv.Atoi(m[2])
	return 100*major + minor
}
