package guest

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// Interface is a network interface as a VM's agent, or a container's node, lists it.
type Interface struct {
	Name      string
	MAC       string `json:"hardware-address"`
	Addresses []struct {
		Address string `json:"ip-address"`
	} `json:"ip-addresses"`
	// Before Proxmox VE 8.4, a container's has only these: its MAC, and its last address of each family.
	HWAddr, Inet, Inet6 string
}

// Interfaces lists all that a guest has.
type Interfaces []Interface

// overNIC matches the usual names of bridges, bonds and VLANs over a NIC. The agent tells neither an interface's kind nor its
// ports, and container bridges have too many names to list. So br-lan counts, and Docker's br-<12 hex digits> does not.
var overNIC = regexp.MustCompile(`^((br|bridge|vmbr|ovsbr|xenbr|bond|team|lagg|vlan)\.?\d+|br-(lan|wan|ex|mgmt)\d*|(eth|en|vtnet)\w+\.\d+)(\.\d+)*$`)

// reachable returns the addresses that another host could use.
func (face Interface) reachable() []string {
	addresses := lifecycle.Addresses{}
	for _, address := range face.Addresses {
		addresses.Add("", address.Address)
	}
	addresses.Add("", face.Inet)
	addresses.Add("", face.Inet6)
	return addresses[""]
}

// ByNIC gives each NIC the addresses of the interfaces with its MAC, and its static ones wherever the guest has put them.
// Those of other bridges, bonds and VLANs go to the first NIC that has none of their family.
func (interfaces Interfaces) ByNIC(macs map[string]string, static lifecycle.Addresses) lifecycle.Addresses {
	slots := input.SortSlots(slices.Collect(maps.Keys(macs)))
	own := lifecycle.Addresses{}
	for _, slot := range slots {
		own[slot] = nil
	}
	var others []string
	for _, face := range interfaces {
		for _, address := range face.reachable() {
			i := slices.IndexFunc(slots, func(slot string) bool { return strings.EqualFold(cmp.Or(face.MAC, face.HWAddr), macs[slot]) })
			if i < 0 {
				i = slices.IndexFunc(slots, func(slot string) bool { return slices.Contains(static[slot], address) })
			}
			if i >= 0 {
				own.Add(slots[i], address)
			} else if overNIC.MatchString(face.Name) {
				others = append(others, address)
			}
		}
	}
	all := maps.Clone(own)
	for _, address := range others {
		lacksFamily := func(slot string) bool {
			return lifecycle.Addresses{slot: own[slot]}.Primary(strings.Contains(address, ":"), "") == ""
		}
		if i := slices.IndexFunc(slots, lacksFamily); i >= 0 {
			all.Add(slots[i], address)
		}
	}
	return all
}

// String lists the interfaces for an error. Those with an address come first, since a container host has hundreds without.
func (interfaces Interfaces) String() string {
	const most = 12
	var with, without []string
	for _, face := range interfaces {
		addresses := strings.Join(face.reachable(), ", ")
		text := fmt.Sprintf("%s (%s)", face.Name, cmp.Or(addresses, "no address"))
		if addresses != "" {
			with = append(with, text)
		} else if face.Name != "lo" {
			without = append(without, text)
		}
	}
	texts := slices.Concat(with, without)
	if len(texts) > most {
		texts = append(texts[:most], fmt.Sprintf("and %d more", len(texts)-most))
	}
	return strings.Join(texts, ", ")
}
