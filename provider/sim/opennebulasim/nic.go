package opennebulasim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
)

// nicManager gives VMs their NICs, leases and security groups, and answers the calls about them.
type nicManager struct {
	cloud *Cloud
}

// bandwidthKeys is all that updatenic can change. It ignores any other key, SECURITY_GROUPS too.
var bandwidthKeys = []string{"INBOUND_AVG_BW", "INBOUND_PEAK_BW", "INBOUND_PEAK_KB", "OUTBOUND_AVG_BW", "OUTBOUND_PEAK_BW", "OUTBOUND_PEAK_KB"}

func (v *vm) nics() []tmpl.Vector {
	return slices.Concat(v.template.Vectors("NIC"), v.template.Vectors("NIC_ALIAS"))
}

func (c *Cloud) networkOf(nic tmpl.Vector) *network {
	if nic["NETWORK_ID"] == "" {
		return nil
	}
	return c.networks[tmpl.Number(nic["NETWORK_ID"])]
}

// groupsOf reads a NIC's security groups. What is not a number, such as a name, is skipped.
func groupsOf(nic tmpl.Vector) (ids []int) {
	for text := range strings.SplitSeq(nic["SECURITY_GROUPS"], ",") {
		text = strings.TrimSpace(text)
		if fmt.Sprint(tmpl.Number(text)) == text {
			ids = append(ids, tmpl.Number(text))
		}
	}
	return ids
}

func setGroups(nic tmpl.Vector, ids []int) {
	var texts []string
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		texts = append(texts, fmt.Sprint(id))
	}
	nic["SECURITY_GROUPS"] = strings.Join(texts, ",")
}

// copyRules lists in the VM the rules of its NICs' security groups.
func (m *nicManager) copyRules(v *vm) {
	groups := map[int]*securityGroup{}
	for _, nic := range v.nics() {
		for _, id := range groupsOf(nic) {
			if g := m.cloud.secGroups[id]; g != nil {
				groups[id] = g
			}
		}
	}
	v.template.Remove("SECURITY_GROUP_RULE")
	for _, g := range inOrder(groups) {
		for _, rule := range g.rules() {
			rule["SECURITY_GROUP_ID"], rule["SECURITY_GROUP_NAME"] = fmt.Sprint(g.id), g.name
			v.template.Add("SECURITY_GROUP_RULE", rule)
		}
	}
}

func (m *nicManager) acquireAll(v *vm) string {
	for id, nic := range v.nics() {
		if problem := m.acquire(v, nic, id); problem != "" {
			return problem
		}
	}
	m.copyRules(v)
	return ""
}

// acquire leases an address and completes the NIC. The network's security groups join its own.
func (m *nicManager) acquire(v *vm, nic tmpl.Vector, id int) string {
	nic.Fill(v.template.Vector("NIC_DEFAULT"))
	n, ok := networkKind.referenced(m.cloud, nic, "NETWORK", v.uid)
	switch {
	case strings.EqualFold(nic["NETWORK_MODE"], "auto"):
		return "The simulator does not choose networks automatically."
	case !ok && nic["NETWORK_ID"] != "":
		return fmt.Sprintf("Virtual network with ID: %s does not exist", nic["NETWORK_ID"])
	case !ok && nic["NETWORK"] == "":
		return "No NETWORK or NETWORK_ID in NIC"
	case !ok:
		return fmt.Sprintf("User %d does not own a network with name: %s . Set NETWORK_UNAME or NETWORK_UID of owner in NIC.", v.uid, nic["NETWORK"])
	case !n.lease(nic, v.id):
		return fmt.Sprintf("Cannot get IP/MAC lease from virtual network %d.", n.id)
	}
	nic.Fill(tmpl.Vector{"DNS": n.spec.DNS, "GATEWAY": n.spec.Gateway, "NAME": fmt.Sprintf("NIC%d", id), "BRIDGE": n.spec.Bridge})
	maps.Copy(nic, tmpl.Vector{
		"AR_ID": "0", "BRIDGE_TYPE": "linux", "CLUSTER_ID": "0", "NETWORK": n.name, "NETWORK_ID": fmt.Sprint(n.id),
		"NIC_ID": fmt.Sprint(id), "TARGET": fmt.Sprintf("one-%d-%d", v.id, id), "VN_MAD": n.spec.Driver,
	})
	setGroups(nic, append(groupsOf(nic), groupsOf(n.attributes())...))
	return ""
}

func (m *nicManager) release(v *vm, nic tmpl.Vector) {
	m.cloud.networkOf(nic).release(nic["MAC"], v.id)
}

func (m *nicManager) remove(v *vm, nic tmpl.Vector) {
	m.release(v, nic)
	v.template.RemoveWhere("NIC", "NIC_ID", nic["NIC_ID"])
	maps.DeleteFunc(v.template.Vector("CONTEXT"), func(key, _ string) bool { return strings.HasPrefix(key, "ETH"+nic["NIC_ID"]+"_") })
	m.copyRules(v)
}

// change runs a driver step for a running VM. For one that is off, the change is complete at once.
func (m *nicManager) change(v *vm, nic tmpl.Vector, action int, step Step, finish func(ok bool)) {
	m.cloud.lifecycle.splitRecord(v, action)
	if v.state != "RUNNING" {
		finish(true)
		return
	}
	nic["ATTACH"] = "YES"
	m.cloud.lifecycle.operate(v, "HOTPLUG_NIC", operation{step: step, finish: func(ok bool) {
		delete(nic, "ATTACH")
		finish(ok)
		if ok {
			m.cloud.hypervisor.writeContextCD(v)
		}
	}})
}

func (m *nicManager) attach(v *vm, a args) *Error {
	given, err := m.cloud.deviceArg(v, a.text(1))
	if err != nil {
		return err
	}
	if !v.in("RUNNING", "POWEROFF") {
		return fail(codeAction, "Could not add a new NIC to VM %d, wrong state %s.", v.id, v.state)
	}
	nic := given.Vector("NIC")
	if nic == nil {
		return fail(codeAction, "Wrong format or missing NIC/NIC_ALIAS/PCI attribute")
	}
	if problem := m.acquire(v, nic, nextID(v.nics(), "NIC_ID")); problem != "" {
		return fail(codeAction, "%s", problem)
	}
	v.template.Add("NIC", nic)
	m.copyRules(v)
	m.cloud.contexts.addNICContext(v.template.Vector("CONTEXT"), nic)
	m.change(v, nic, actAttachNIC, StepAttachNIC, func(ok bool) {
		if !ok {
			m.remove(v, nic)
		}
	})
	return nil
}

func (m *nicManager) detach(v *vm, a args) *Error {
	if !v.in("RUNNING", "POWEROFF") {
		return fail(codeAction, "Could not detach NIC from VM %d, wrong state %s.", v.id, v.state)
	}
	nic := v.template.Find("NIC", "NIC_ID", a.int(1))
	if nic == nil {
		return fail(codeAction, "Could not detach NIC with NIC_ID %d, it does not exist.", a.int(1))
	}
	m.change(v, nic, actDetachNIC, StepDetachNIC, func(ok bool) {
		if ok {
			m.remove(v, nic)
		}
	})
	return nil
}

func (m *nicManager) update(v *vm, a args) *Error {
	nic := v.template.Find("NIC", "NIC_ID", a.int(1))
	if nic == nil {
		return fail(codeAction, "VM %d: NIC %d does not exists", v.id, a.int(1))
	}
	given, err := m.cloud.deviceArg(v, a.text(2))
	if err != nil {
		return err
	}
	wrongState := pick(v.active() && v.state != "RUNNING", "Wrong state "+v.state, "")
	if problem := cmp.Or(wrongState, pick(given.Vector("NIC") == nil, "Wrong NIC definition, attribute is missing", "")); problem != "" {
		return fail(codeAction, "Error updating NIC (%d) for VM %d: %s", a.int(1), v.id, problem)
	}
	old := nic.Only(bandwidthKeys)
	for _, key := range pick(a.int(3) == 1, nil, bandwidthKeys) {
		delete(nic, key)
	}
	maps.Copy(nic, given.Vector("NIC").Only(bandwidthKeys))
	if v.state == "RUNNING" && !maps.Equal(old, nic.Only(bandwidthKeys)) {
		m.cloud.lifecycle.splitRecord(v, actUpdateNIC)
		m.cloud.lifecycle.operate(v, "HOTPLUG_NIC", operation{step: StepUpdateNIC, finish: func(bool) {}})
	}
	return nil
}

// securedNIC finds the NIC whose security groups a call changes.
func (v *vm) securedNIC(id int) (tmpl.Vector, *Error) {
	if strings.HasPrefix(v.state, "BOOT") || v.in("MIGRATE", "HOTPLUG_NIC", "HOTPLUG_NIC_POWEROFF", "UNKNOWN") {
		return nil, fail(codeAction, "VM %d is in wrong state %s", v.id, v.state)
	}
	nic := v.template.Find("NIC", "NIC_ID", id)
	return nic, pick(nic == nil, fail(codeAction, "VM %d doesn't have NIC id %d", v.id, id), nil)
}

func (m *nicManager) attachSecurityGroup(v *vm, a args) *Error {
	id := a.int(2)
	if m.cloud.secGroups[id] == nil {
		return fail(codeAction, "Could not attach SG %d to VM, SG does not exist", id)
	}
	nic, err := v.securedNIC(a.int(1))
	if err != nil {
		return err
	}
	if slices.Contains(groupsOf(nic), id) {
		return fail(codeAction, "VM %d SG %d already in NIC %d", v.id, id, a.int(1))
	}
	setGroups(nic, append(groupsOf(nic), id))
	m.copyRules(v)
	return nil
}

func (m *nicManager) detachSecurityGroup(v *vm, a args) *Error {
	nic, err := v.securedNIC(a.int(1))
	if err != nil {
		return err
	}
	groups := groupsOf(nic)
	i := slices.Index(groups, a.int(2))
	if i < 0 {
		return fail(codeAction, "VM %d NIC %d doesn't contain SG %d", v.id, a.int(1), a.int(2))
	}
	setGroups(nic, slices.Delete(groups, i, i+1))
	m.copyRules(v)
	return nil
}
