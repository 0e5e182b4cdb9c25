package opennebula

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// vm is one look at a VM. Its element is nil if the server has no record of it.
type vm struct{ *element }

// vmClient reads single VMs, waits for them, and sends the requests whose effect must be confirmed.
type vmClient struct{ client *client }

func (c vmClient) inspect(ctx context.Context, id int) (vm, error) {
	doc, err := c.client.get(ctx, "vm.info", id)
	if hasCode(err, codeMissing) {
		return vm{}, nil
	}
	return vm{doc}, err
}

// inspectOwnVM looks at the VM that state knows. It fails if this is another cloud, or the VM another run's.
func (c *Cloud) inspectOwnVM(ctx context.Context, prior Outcome) (vm, error) {
	s, err := c.inventory.login(ctx)
	if err != nil {
		return vm{}, err
	}
	v, err := c.vms.inspect(ctx, prior.ID)
	if err != nil {
		return v, err
	}
	if err := c.checkIdentity(s, prior.Record.Identity, v.text("STIME")); err != nil {
		return v, err
	}
	if !v.gone() && c.storedClaim(prior.Record.Run).lost(v.mark(markCreating), v.mark(markRun)) {
		return vm{}, takenOver(v, remedyRefresh)
	}
	return v, nil
}

// waitUntil waits until done says so, and returns the last look. A VM that is gone ends any wait.
func (c vmClient) waitUntil(ctx context.Context, id int, what string, done func(vm) bool) (last vm, err error) {
	err = lifecycle.Wait(ctx, lifecycle.Awaited{What: fmt.Sprintf("VM %d to %s", id, what)}, func(ctx context.Context) (lifecycle.Seen, error) {
		v, err := c.inspect(ctx, id)
		if err != nil {
			return lifecycle.Seen{}, err
		}
		last = v
		return lifecycle.Seen{Done: v.gone() || done(v), State: v.detail()}, nil
	})
	return last, err
}

func (c vmClient) waitUntilIdle(ctx context.Context, id int) (vm, error) {
	return c.waitUntil(ctx, id, "finish what it is doing", func(v vm) bool { return !v.state().transient() })
}

func (v vm) String() string { return "VM " + v.text("ID") }

func (v vm) state() state {
	if v.element == nil {
		return stateDone
	}
	return stateOf(v.element)
}

func (v vm) gone() bool { return v.state() == stateDone }

// lastError is the server's last complaint. Success never clears it, so only a change says anything.
func (v vm) lastError() string { return v.text(Attributes + "/ERROR") }

// detail is the state, with the server's reason for it.
func (v vm) detail() string {
	reason := ""
	if v.state().failed() {
		reason = v.lastError()
	} else if v.state().queued() {
		reason = v.text(Attributes + "/SCHED_MESSAGE")
	}
	return strings.TrimSuffix(string(v.state())+": "+reason, ": ")
}

// complaintSince says what the server reported since an earlier look.
func (v vm) complaintSince(before vm) string {
	switch v.lastError() {
	case "":
		return "it gave no reason. Look at the VM's log on the front-end"
	case before.lastError():
		return "its last error, which may be an older one, is " + v.lastError()
	}
	return v.lastError()
}

// checkUnlocked fails for a lock that stops changes. Only an administrator would be told so by the server.
func checkUnlocked(object *element, command string) error {
	const adminOnly = 3
	if level := object.number("LOCK/LOCKED"); level > 0 && level != adminOnly {
		return fmt.Errorf("%s %q is locked, so nothing was changed. If the lock may go, run `%s unlock %[1]s`",
			object.text("ID"), object.text("NAME"), command)
	}
	return nil
}

// histories lists the VM's stays on hosts, oldest first.
func (v vm) histories() []*element {
	return slices.SortedFunc(slices.Values(v.all("HISTORY_RECORDS/HISTORY")), func(a, b *element) int { return a.number("SEQ") - b.number("SEQ") })
}

// hasRun reports whether the VM has ever been on a host. Before that, none of its own disks exists.
func (v vm) hasRun() bool { return v.find("HISTORY_RECORDS/HISTORY") != nil }

// historySequence is the number of the last entry in the VM's history. Every start adds one.
func (v vm) historySequence() int {
	if all := v.histories(); len(all) > 0 {
		return all[len(all)-1].number("SEQ")
	}
	return none
}

// history is the current stay, or nil for a VM that is on no host.
func (v vm) history() *element {
	if all := v.histories(); len(all) > 0 && !v.state().parked() && v.state() != stateStopped {
		return all[len(all)-1]
	}
	return nil
}

var permissionBits = strings.Fields("OWNER_U OWNER_M OWNER_A GROUP_U GROUP_M GROUP_A OTHER_U OTHER_M OTHER_A")

// value returns what the VM has at an address.
func (v vm) value(address string) string {
	switch sectionOf(address) {
	case addressName, Attributes:
		return v.text(address)
	case addressOwner:
		return v.text("UNAME")
	case addressGroup:
		return v.text("GNAME")
	case addressHost:
		return v.history().text("HOSTNAME")
	case addressDatastore:
		return v.history().text("DS_ID")
	case addressVCPU:
		return cmp.Or(v.text("TEMPLATE/VCPU"), "1")
	case addressPermissions:
		bits := 0
		for _, name := range permissionBits {
			bits = bits<<1 | max(v.number("PERMISSIONS/"+name), 0)
		}
		return fmt.Sprintf("%03o", bits)
	}
	return v.text("TEMPLATE/" + address)
}

// disks returns the disks by target. Their ids are given out again, so those identify nothing.
func (v vm) disks() map[string]*element {
	disks := map[string]*element{}
	for _, disk := range v.all("TEMPLATE/DISK") {
		disks[disk.text("TARGET")] = disk
	}
	return disks
}

func persistent(disk *element) bool { return strings.EqualFold(disk.text("PERSISTENT"), "YES") }

// nics returns the NICs by slot. The server numbers a new NIC after the highest,
// so those that we added carry their slot; any other is named for its number.
func (v vm) nics() map[string]*element {
	nics := map[string]*element{}
	var others []*element
	for _, nic := range v.all("TEMPLATE/NIC") {
		if slot := nic.text(markDevice); slot != "" && nics[slot] == nil {
			nics[slot] = nic
		} else {
			others = append(others, nic)
		}
	}
	for _, nic := range others {
		n := nic.number("NIC_ID")
		for nics[nicSlot(n)] != nil {
			n++
		}
		nics[nicSlot(n)] = nic
	}
	return nics
}

func nicSlot(n int) string { return "eth" + strconv.Itoa(n) }

// leases lists the addresses that the cloud gave each NIC.
func (v vm) leases() lifecycle.Addresses {
	addresses := lifecycle.Addresses{}
	for slot, nic := range v.nics() {
		for _, key := range []string{"IP", "IP6", "IP6_GLOBAL", "IP6_ULA"} {
			addresses.Add(slot, nic.text(key))
		}
	}
	return addresses
}

// guestAddresses lists what the guest agent has reported since the VM last started.
func (v vm) guestAddresses() []string {
	if at := v.number("MONITORING/TIMESTAMP"); v.state() != stateRunning || (at != none && at < v.history().number("RSTIME")) {
		return nil
	}
	return strings.FieldsFunc(v.text("MONITORING/GUEST_IP_ADDRESSES"), func(r rune) bool { return r == ',' || r == ' ' })
}

// addresses is the leases. The agent does not say which NIC has which address, so what else it
// reports goes to the first NIC without a lease, which keeps its previous ones while the agent is silent.
func (v vm) addresses(previous lifecycle.Addresses) lifecycle.Addresses {
	addresses := v.leases()
	var leased []string
	for _, list := range addresses {
		leased = append(leased, list...)
	}
	for _, slot := range input.SortedKeys(v.nics()) {
		if addresses[slot] != nil {
			continue
		}
		reported := v.guestAddresses()
		if len(reported) == 0 {
			reported = previous[slot]
		}
		for _, address := range reported {
			if !slices.Contains(leased, address) {
				addresses.Add(slot, address)
			}
		}
		break
	}
	return addresses
}
