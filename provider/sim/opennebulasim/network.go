package opennebulasim

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/xmldoc"
)

// A network has one address range. Leases are numbered from its start.
type network struct {
	object
	spec   NetworkSpec
	leases map[int]int // to the VM that holds it
	next   int
}

// address returns the addresses of a lease, under the names that a NIC has for them.
func (n *network) address(index int) tmpl.Vector {
	var b [4]byte
	first := uint32(0xa0000000 + n.id<<20)
	if n.spec.FirstIP != "" {
		b = netip.MustParseAddr(n.spec.FirstIP).As4()
		first = binary.BigEndian.Uint32(b[:])
	}
	binary.BigEndian.PutUint32(b[:], first+uint32(index))
	v := tmpl.Vector{"MAC": fmt.Sprintf("02:00:%02x:%02x:%02x:%02x", b[0], b[1], b[2], b[3])}
	if n.spec.FirstIP != "" {
		v["IP"] = netip.AddrFrom4(b).String()
	}
	if n.spec.IPv6Prefix != "" {
		v["IP6_GLOBAL"], v["IP6_LINK"] = addressFromMAC(n.spec.IPv6Prefix, v["MAC"]), addressFromMAC("fe80::", v["MAC"])
	}
	return v
}

// addressFromMAC is the IPv6 address that a NIC derives from a prefix and its leased MAC.
func addressFromMAC(prefix, mac string) string {
	a := netip.MustParseAddr(prefix).As16()
	m, _ := net.ParseMAC(mac)
	copy(a[8:], []byte{m[0] ^ 2, m[1], m[2], 0xff, 0xfe, m[3], m[4], m[5]})
	return netip.AddrFrom16(a).String()
}

// lease gives a VM the address that the NIC asks for or else the next free one. As on the server,
// the search goes on from the last lease, so a freed address does not come back at once.
func (n *network) lease(nic tmpl.Vector, vmID int) bool {
	key := pick(nic["IP"] != "", "IP", pick(nic["MAC"] != "", "MAC", ""))
	for i := range n.spec.Size {
		index := (n.next + i) % n.spec.Size
		if _, taken := n.leases[index]; taken || key != "" && !strings.EqualFold(n.address(index)[key], nic[key]) {
			continue
		}
		n.leases[index] = vmID
		n.next = pick(key == "", index+1, n.next)
		for name, value := range n.address(index) {
			nic[name] = value
		}
		return true
	}
	return false
}

func (n *network) release(mac string, vmID int) {
	for index, holder := range n.leases {
		if holder == vmID && n.address(index)["MAC"] == mac {
			delete(n.leases, index)
		}
	}
}

func (n *network) attributes() tmpl.Vector {
	v := tmpl.Vector{"BRIDGE": n.spec.Bridge, "BRIDGE_TYPE": "linux", "PHYDEV": "", "SECURITY_GROUPS": "0", "VN_MAD": n.spec.Driver}
	v.Fill(tmpl.Vector{"DNS": n.spec.DNS, "GATEWAY": n.spec.Gateway, "NETWORK_MASK": n.spec.Mask})
	return v
}

func (n *network) xml(c *Cloud, view view) string {
	first := n.address(0)
	rangeType := pick(n.spec.FirstIP == "", pick(n.spec.IPv6Prefix == "", "ETHER", "IP6"), pick(n.spec.IPv6Prefix == "", "IP4", "IP4_6"))
	addresses := tmpl.Vector{"AR_ID": "0", "MAC": first["MAC"], "NEXT_INDEX": fmt.Sprint(n.next), "SIZE": fmt.Sprint(n.spec.Size), "TYPE": rangeType}
	addresses.Fill(tmpl.Vector{"IP": first["IP"], "GLOBAL_PREFIX": n.spec.IPv6Prefix})
	addressRange := addresses.XML("AR")
	if view != listed {
		var leases strings.Builder
		for _, index := range sortedKeys(n.leases) {
			lease := n.address(index)
			lease["VM"] = fmt.Sprint(n.leases[index])
			if c.cause.user.may(use, &c.vms[n.leases[index]].object) {
				leases.WriteString(lease.XML("LEASE"))
			}
		}
		addressRange = strings.TrimSuffix(addressRange, "</AR>") + xmldoc.Fields("USED_LEASES", len(n.leases)) + xmldoc.Element("LEASES", leases.String()) + "</AR>"
	}
	return xmldoc.Element("VNET", n.headerXML(c), n.permissionsXML(), xmldoc.IDList("CLUSTERS", 0), xmldoc.CDATA("BRIDGE", n.spec.Bridge), xmldoc.CDATA("BRIDGE_TYPE", "linux"),
		pick(c.version >= 604, xmldoc.Fields("STATE", 1, "PREV_STATE", 1), ""), xmldoc.Fields("PARENT_NETWORK_ID", ""),
		pick(c.version >= 704, xmldoc.Fields("TEMPLATE_ID", ""), ""), xmldoc.CDATA("VN_MAD", n.spec.Driver),
		xmldoc.Fields("PHYDEV", "", "VLAN_ID", "", "OUTER_VLAN_ID", "", "VLAN_ID_AUTOMATIC", 0, "OUTER_VLAN_ID_AUTOMATIC", 0, "USED_LEASES", len(n.leases), "VROUTERS", ""),
		pick(c.version >= 606, xmldoc.Fields("UPDATED_VMS", "", "OUTDATED_VMS", "", "UPDATING_VMS", "", "ERROR_VMS", ""), ""),
		n.attributes().XML("TEMPLATE"), xmldoc.Element("AR_POOL", addressRange))
}
