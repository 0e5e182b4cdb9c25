package config

import "fmt"

// Release is a Proxmox VE version as 100*major + minor.
type Release int

var Releases = map[string]Release{"8.2": 802, "8.3": 803, "8.4": 804, "9.0": 900, "9.1": 901, "9.2": 902}

func (r Release) String() string { return fmt.Sprintf("%d.%d", r/100, r%100) }

// QEMUVersion is the version of QEMU that the release ships.
func (r Release) QEMUVersion() string {
	return map[Release]string{802: "8.1", 803: "9.0", 804: "9.2", 900: "10.0", 901: "10.1", 902: "11.0"}[r]
}

// MachineVersion is the newest machine version of the release, with Proxmox's revision of it, if any.
func (r Release) MachineVersion() string {
	return r.QEMUVersion() + map[Release]string{900: "+pve1", 902: "+pve2"}[r]
}
