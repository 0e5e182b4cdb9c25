package opennebula

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// vm is a VM as it was inspected. Its element is nil if the server has no record of it.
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

// waitUntil waits until done says so, and returns the VM as it was last seen. A VM that is gone ends any wait.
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

// errNoEffect marks a request that the server accepted and then silently undid.
var errNoEffect = errors.New("OpenNebula accepted the request but did not carry it out")

// sendAndConfirm sends a request that enters its transient state before it answers, and confirms its effect.
func (c vmClient) sendAndConfirm(ctx context.Context, before vm, took func(vm) bool, method string, args ...any) (vm, error) {
	if err := c.client.send(ctx, method, append([]any{before.id()}, args...)...); err != nil {
		return before, err
	}
	return c.confirm(ctx, before, took)
}

// confirm waits for a transient state to end, and looks for the effect: a failure returns to the old state just as a success does.
func (c vmClient) confirm(ctx context.Context, before vm, took func(vm) bool) (vm, error) {
	after, err := c.waitUntilIdle(ctx, before.id())
	if err == nil && !took(after) {
		err = fmt.Errorf("%w: %s", errNoEffect, after.complaintSince(before))
	}
	return after, err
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

// complaintSince says what the server reported since an earlier inspection.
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

// histories lists the VM's history records, oldest first. There is one for each time that it was put on a host.
func (v vm) histories() []*element {
	records := v.all("HISTORY_RECORDS/HISTORY")
	return slices.SortedFunc(slices.Values(records), func(a, b *element) int { return a.number("SEQ") - b.number("SEQ") })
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

// history is the current record, or nil for a VM that is on no host.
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

// A state is the server's name for where a VM is: its STATE or, while that is ACTIVE, its LCM_STATE.
type state string

const (
	statePending          state = "PENDING"
	stateHold             state = "HOLD"
	stateStopped          state = "STOPPED"
	stateSuspended        state = "SUSPENDED"
	stateDone             state = "DONE"
	statePoweroff         state = "POWEROFF"
	stateUndeployed       state = "UNDEPLOYED"
	stateCloning          state = "CLONING"
	stateCloningFailure   state = "CLONING_FAILURE"
	stateRunning          state = "RUNNING"
	stateUnknown          state = "UNKNOWN"
	stateShutdown         state = "SHUTDOWN"
	stateShutdownPoweroff state = "SHUTDOWN_POWEROFF"
	stateShutdownUndeploy state = "SHUTDOWN_UNDEPLOY"
)

const active = 3

// The names by number. A dash is a retired number.
var (
	stateNames = strings.Fields(`INIT PENDING HOLD ACTIVE STOPPED SUSPENDED DONE - POWEROFF UNDEPLOYED CLONING CLONING_FAILURE`)
	lcmNames   = strings.Fields(`
		LCM_INIT PROLOG BOOT RUNNING MIGRATE SAVE_STOP SAVE_SUSPEND SAVE_MIGRATE PROLOG_MIGRATE PROLOG_RESUME
		EPILOG_STOP EPILOG SHUTDOWN - - CLEANUP_RESUBMIT UNKNOWN HOTPLUG SHUTDOWN_POWEROFF BOOT_UNKNOWN
		BOOT_POWEROFF BOOT_SUSPENDED BOOT_STOPPED CLEANUP_DELETE HOTPLUG_SNAPSHOT HOTPLUG_NIC HOTPLUG_SAVEAS
		HOTPLUG_SAVEAS_POWEROFF HOTPLUG_SAVEAS_SUSPENDED SHUTDOWN_UNDEPLOY
		EPILOG_UNDEPLOY PROLOG_UNDEPLOY BOOT_UNDEPLOY HOTPLUG_PROLOG_POWEROFF HOTPLUG_EPILOG_POWEROFF BOOT_MIGRATE
		BOOT_FAILURE BOOT_MIGRATE_FAILURE PROLOG_MIGRATE_FAILURE PROLOG_FAILURE
		EPILOG_FAILURE EPILOG_STOP_FAILURE EPILOG_UNDEPLOY_FAILURE PROLOG_MIGRATE_POWEROFF PROLOG_MIGRATE_POWEROFF_FAILURE
		PROLOG_MIGRATE_SUSPEND PROLOG_MIGRATE_SUSPEND_FAILURE BOOT_UNDEPLOY_FAILURE BOOT_STOPPED_FAILURE PROLOG_RESUME_FAILURE
		PROLOG_UNDEPLOY_FAILURE DISK_SNAPSHOT_POWEROFF DISK_SNAPSHOT_REVERT_POWEROFF DISK_SNAPSHOT_DELETE_POWEROFF
		DISK_SNAPSHOT_SUSPENDED - DISK_SNAPSHOT_DELETE_SUSPENDED DISK_SNAPSHOT - DISK_SNAPSHOT_DELETE
		PROLOG_MIGRATE_UNKNOWN PROLOG_MIGRATE_UNKNOWN_FAILURE DISK_RESIZE DISK_RESIZE_POWEROFF DISK_RESIZE_UNDEPLOYED
		HOTPLUG_NIC_POWEROFF HOTPLUG_RESIZE HOTPLUG_SAVEAS_UNDEPLOYED HOTPLUG_SAVEAS_STOPPED BACKUP
		BACKUP_POWEROFF RESTORE`)
)

func stateOf(vm *element) state {
	if vm.number("STATE") == active {
		return state(nameOf(lcmNames, "LCM_STATE", vm.number("LCM_STATE")))
	}
	return state(nameOf(stateNames, "STATE", vm.number("STATE")))
}

func nameOf(names []string, field string, n int) string {
	if n < 0 || n >= len(names) || names[n] == "-" {
		return fmt.Sprintf("%s %d", field, n)
	}
	return names[n]
}

// failed reports a state that the VM leaves only on request.
func (s state) failed() bool { return strings.HasSuffix(string(s), "_FAILURE") }

// failedToStart reports the failure states in which the VM's configuration can still be changed.
func (s state) failedToStart() bool {
	return s == "BOOT_FAILURE" || s == "PROLOG_FAILURE" || s == "BOOT_UNDEPLOY_FAILURE" || s == "PROLOG_UNDEPLOY_FAILURE"
}

// parked reports a VM that is on no host and has no saved memory.
func (s state) parked() bool {
	return s == stateHold || s == stateUndeployed || s.queued()
}

// queued reports a VM that waits to be placed, possibly for ever.
func (s state) queued() bool { return s == statePending || s == stateCloning }

// ending reports a VM that is being terminated.
func (s state) ending() bool {
	return s == stateShutdown || s == "EPILOG" || s == "EPILOG_FAILURE" || s == "CLEANUP_DELETE"
}

// frozen reports a VM whose memory is saved, so that its hardware cannot change.
func (s state) frozen() bool { return s == stateSuspended || s == stateStopped }

// transient reports a state that ends by itself. One that we do not know counts as such.
func (s state) transient() bool {
	switch s {
	case stateRunning, stateUnknown, statePoweroff, stateDone:
		return false
	}
	return !s.failed() && !s.parked() && !s.frozen()
}

// status is the state for users. Work on a VM that is off leaves it off.
func (s state) status() lifecycle.Power {
	switch name := string(s); {
	case strings.HasSuffix(name, "SUSPENDED") && s != "BOOT_SUSPENDED":
		return lifecycle.Paused
	case s == "BOOT_POWEROFF" || s == "BOOT_STOPPED":
		return lifecycle.Running
	case s.failed(), s.parked(), s == stateDone,
		strings.HasSuffix(name, "POWEROFF"), strings.HasSuffix(name, "UNDEPLOYED"), strings.HasSuffix(name, "STOPPED"):
		return lifecycle.Stopped
	}
	return lifecycle.Running
}

// The states of an image.
const (
	imageInit           = 0
	imageReady          = 1
	imageDisabled       = 3
	imageLocked         = 4
	imageError          = 5
	imageClone          = 6
	imageDelete         = 7
	imageLockedUsed     = 9
	imageLockedUsedPers = 10
)

var (
	imageStateNames = strings.Fields(`INIT READY USED DISABLED LOCKED ERROR CLONE DELETE USED_PERS LOCKED_USED LOCKED_USED_PERS`)
	imageTypeNames  = strings.Fields(`OS CDROM DATABLOCK KERNEL RAMDISK CONTEXT BACKUP FILESYSTEM`)
)

// imageBusy reports an image that is being written, copied or deleted.
func imageBusy(image *element) bool {
	switch image.number("STATE") {
	case imageInit, imageLocked, imageClone, imageDelete, imageLockedUsed, imageLockedUsedPers:
		return true
	}
	return image.number("CLONING_OPS") > 0
}

func imageState(image *element) string {
	return strings.TrimSuffix(nameOf(imageStateNames, "STATE", image.number("STATE"))+": "+image.text("TEMPLATE/ERROR"), ": ")
}
