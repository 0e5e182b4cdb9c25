package opennebula

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

// A nicPlanner plans a VM's NICs and their security groups.
type nicPlanner struct {
	facts
	draft *draft
}

// wantedNIC is what a slot should hold. Nil and empty fields are left as they are.
type wantedNIC struct {
	network *element
	ip      string
	model   *string
	groups  *[]int
}

func (f facts) inheritedNICs() map[string]*element {
	nics := map[string]*element{}
	for i, nic := range f.template.all("NIC") {
		nics[nicSlot(i)] = nic
	}
	return nics
}

func (c catalog) networkOf(nic *element) *element {
	if id := nic.number("NETWORK_ID"); id != none {
		return c.byID(networks, id)
	}
	return c.namedBy(nic, networks, "NETWORK")
}

// networkGroups lists the security groups that a NIC gets from its network, whatever it asks for.
func networkGroups(network, nic *element) []int {
	return idList(network.text("TEMPLATE/SECURITY_GROUPS"), addressRange(network, nic).text("SECURITY_GROUPS"))
}

func addressRange(network, nic *element) *element {
	return first(network.all("AR_POOL/AR"), func(r *element) bool { return r.text("AR_ID") == nic.text("AR_ID") })
}

// wantNIC resolves a declared NIC. A field that was dropped goes back to the template's value.
func (p nicPlanner) wantNIC(slot string, spec NICSpec, exists bool) (want wantedNIC) {
	inherited := p.inheritedNICs()[slot]
	managed := func(field string) bool { return !exists || !p.spec.leavesAlone(nicPath(slot, field)) }
	dropped := func(field string) bool {
		return exists && managed(field) && slices.Contains(p.record.Devices, nicPath(slot, field))
	}
	if spec.Network != "" && managed("network") {
		want.network = p.lookUp(p.draft, nicPath(slot, "network"), networks, spec.Network)
	} else if inherited != nil && (!exists || dropped("network")) {
		want.network = p.catalog.networkOf(inherited)
	}
	if managed("ipv4") {
		want.ip = spec.IPv4
	}
	if spec.Model != "" && managed("model") {
		want.model = &spec.Model
	} else if dropped("model") {
		want.model = new(cmp.Or(inherited.text("MODEL"), p.vm.text("TEMPLATE/NIC_DEFAULT/MODEL")))
	}
	if spec.SecurityGroups != nil && managed("securityGroups") {
		want.groups = &[]int{}
		for _, ref := range spec.SecurityGroups {
			*want.groups = append(*want.groups, p.lookUp(p.draft, nicPath(slot, "securityGroups"), securityGroups, ref).id())
		}
	} else if dropped("securityGroups") {
		want.groups = new(idList(inherited.text("SECURITY_GROUPS")))
	}
	return want
}

// newNIC describes a NIC with the wanted values over those of base, which may be nil.
func (p nicPlanner) newNIC(slot string, want wantedNIC, base *element) *element {
	nic := cmp.Or(base.clone(), newElement("NIC"))
	nic.set(markDevice, slot)
	if want.network != nil && want.network.id() != p.catalog.networkOf(nic).id() {
		nic.remove("NETWORK", "NETWORK_UID", "NETWORK_UNAME", "NETWORK_MODE", "IP", "IP6", "MAC")
		nic.remove(addressOptions...)
		nic.set("NETWORK_ID", want.network.text("ID"))
	}
	if base == nil && want.network == nil && p.spec.NICs[slot].Network == "" && !p.spec.Unknown.Covers(nicPath(slot, "network")) {
		p.draft.Problems.Addf(nicPath(slot, "network"), "is required, since the VM has no such NIC to inherit")
	}
	if want.ip != "" {
		nic.set("IP", want.ip)
		p.draft.Problems.Check(nicPath(slot, "ipv4"), checkInRange(p.catalog.networkOf(nic), want.ip))
	}
	if want.model != nil {
		nic.set("MODEL", *want.model)
	}
	if want.groups != nil {
		nic.set("SECURITY_GROUPS", joinIDs(*want.groups))
	}
	return nic
}

// checkInRange fails for an address that a network can never lease. One whose ranges we may not see passes.
func checkInRange(network *element, address string) error {
	ordinal := func(text string) int {
		if ip, _ := netip.ParseAddr(text); ip.Is4() {
			return int(binary.BigEndian.Uint32(ip.AsSlice()))
		}
		return none
	}
	var ranges []string
	for _, r := range network.all("AR_POOL/AR") {
		if from := ordinal(r.text("IP")); from != none && from <= ordinal(address) && ordinal(address)-from < r.number("SIZE") {
			return nil
		}
		ranges = append(ranges, fmt.Sprintf("%s addresses from %s", r.text("SIZE"), cmp.Or(r.text("IP"), r.text("MAC"))))
	}
	if ranges == nil {
		return nil
	}
	return fmt.Errorf("network %q cannot lease %s. Choose among its ranges: %s", network.text("NAME"), address, strings.Join(ranges, "; "))
}

func (p nicPlanner) planNICs() {
	have := p.vm.nics()
	declared := collections.CopyMap(p.spec.NICs)
	for _, slot := range droppedSlots(p.record, p.spec, "nics", p.spec.NICs) {
		if p.inheritedNICs()[slot] != nil {
			declared[slot] = NICSpec{}
		} else if have[slot].text(markDevice) != "" {
			p.draft.devices = append(p.draft.devices, detachNIC{slot})
		}
	}
	for _, slot := range input.SortedKeys(declared) {
		if p.spec.leavesAlone(nicPath(slot)) {
			continue
		}
		want := p.wantNIC(slot, declared[slot], have[slot] != nil)
		if have[slot] != nil {
			p.planNICChange(slot, want, have[slot])
			continue
		}
		// A killed run may have unplugged the NIC in order to plug it in anew.
		lease, known := p.record.Leases[slot]
		if known && declared[slot].Network == "" && want.network == nil {
			want.network = p.catalog.byID(networks, lease.Network)
		}
		attach := attachNIC{slot: slot, nic: p.newNIC(slot, want, p.inheritedNICs()[slot])}
		if want.ip == "" && lease.Network == want.network.id() {
			attach.formerIP = lease.IP
		}
		p.draft.devices = append(p.draft.devices, attach)
	}
}

func (p nicPlanner) planNICChange(slot string, want wantedNIC, nic *element) {
	groups := idList(nic.text("SECURITY_GROUPS"))
	fromNetwork := networkGroups(p.catalog.networkOf(nic), nic)
	var regroup []step
	if want.groups != nil {
		for _, id := range without(*want.groups, groups) {
			regroup = append(regroup, setGroup{slot, id, true})
		}
		for _, id := range without(groups, slices.Concat(*want.groups, fromNetwork)) {
			regroup = append(regroup, setGroup{slot, id, false})
		}
	}
	moves := (want.network != nil && want.network.id() != nic.number("NETWORK_ID")) || (want.ip != "" && want.ip != nic.text("IP"))
	if !moves && (want.model == nil || *want.model == nic.text("MODEL")) && (regroup == nil || p.catalog.session.atLeast(6, 4)) {
		p.draft.devices = append(p.draft.devices, regroup...)
		return
	}
	if nic.text("ALIAS_IDS") != "" {
		p.draft.Problems.Addf(nicPath(slot), "this change plugs the NIC in anew, which would drop its aliases. Detach them first")
	}
	old := p.replacementFor(slot, nic)
	old.set("SECURITY_GROUPS", joinIDs(without(groups, fromNetwork)))
	p.draft.devices = append(p.draft.devices, replugNIC{slot: slot, nic: p.newNIC(slot, want, old), old: old, moves: moves || nic.text("IP") == ""})
}

// The options that a NIC may have besides those with an input.
var (
	nicOptions = strings.Fields(`VIRTIO_QUEUES ORDER SSH RDP`)
	// addressOptions make sense only on the NIC's network.
	addressOptions = strings.Fields(`DNS GATEWAY GATEWAY6 SEARCH_DOMAIN NETWORK_ADDRESS NETWORK_MASK GUEST_MTU ROUTES
		METHOD METRIC IP6_METHOD IP6_METRIC`)
	// restrictedOptions only an administrator may send.
	restrictedOptions = strings.Fields(`FILTER FILTER_IP_SPOOFING FILTER_MAC_SPOOFING
		INBOUND_AVG_BW INBOUND_PEAK_BW INBOUND_PEAK_KB OUTBOUND_AVG_BW OUTBOUND_PEAK_BW OUTBOUND_PEAK_KB`)
)

// replacementFor describes a NIC like an attached one, less what it has from its network.
func (p nicPlanner) replacementFor(slot string, nic *element) *element {
	like := newElement("NIC", markDevice, slot, "NETWORK_ID", nic.text("NETWORK_ID"), "IP", nic.text("IP"), "MODEL", nic.text("MODEL"))
	network := p.catalog.networkOf(nic)
	for _, key := range slices.Concat(nicOptions, addressOptions, restrictedOptions) {
		switch value := nic.text(key); {
		case value == "", value == cmp.Or(addressRange(network, nic).text(key), network.text("TEMPLATE/"+key)):
		case p.catalog.session.admin || !slices.Contains(restrictedOptions, key):
			like.set(key, value)
		case value != p.vm.text("TEMPLATE/NIC_DEFAULT/"+key):
			p.draft.Problems.Addf(nicPath(slot), "this change plugs the NIC in anew, which would drop its %s, and only an administrator "+
				"may set that. Make the change as one, or rebuild the VM with `pulumi up --replace`", key)
		}
	}
	return like
}
