package opennebulasim

import (
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/xmldoc"
)

type vm struct {
	object
	state    string
	since    time.Time
	created  int64
	ended    int64
	deployID string

	template, userTemplate tmpl.Template
	history                []*record

	// epoch changes with the state, so that a step started in an earlier state is ignored when it ends.
	epoch int
	// operation is the change that the current transient state was entered for, if any.
	operation *operation
	// stopWith is how the guest is being stopped, and resumeWith how a PENDING VM will start.
	stopWith   Step
	resumeWith string
	// queueFree is when the last of the actions queued so far will have started.
	queueFree time.Time
	faultsHit []string

	// copies holds the content of the disks that exist in the system datastore, by DISK_ID.
	copies map[string]string
	guest  guestState

	// judged is the VM as the referee knows it, and drives its disks, by DISK_ID.
	judged *referee.Machine
	drives map[string]*referee.Drive
}

// A record is one entry of a VM's history.
type record struct {
	host                        *host
	datastore                   *datastore
	plan, planAction            int
	start, end                  int64
	prolog, running, epilog     span
	action, uid, gid, requestID int
}

type span struct{ start, end int64 }

func (s *span) close(now int64) {
	if s.start != 0 && s.end == 0 {
		s.end = now
	}
}

func (v *vm) in(states ...string) bool { return slices.Contains(states, v.state) }

func (v *vm) active() bool { return !slices.Contains(vmStates, v.state) }

func (v *vm) failed() bool { return v.active() && strings.HasSuffix(v.state, "_FAILURE") }

// placed reports whether the VM takes up room on a host.
func (v *vm) placed() bool {
	return len(v.history) > 0 && (v.active() || v.in("POWEROFF", "SUSPENDED"))
}

func (v *vm) last() *record { return v.history[len(v.history)-1] }

func (v *vm) cpuShare() int  { return hundredths(v.template.Get("CPU")) }
func (v *vm) memoryKiB() int { return tmpl.Number(v.template.Get("MEMORY")) * 1024 }

// systemMiB is the room that the VM's disks take in the system datastore.
func (v *vm) systemMiB() (size int) {
	for _, disk := range v.template.Vectors("DISK") {
		if !isLinked(disk) {
			size += tmpl.Number(disk["SIZE"])
		}
	}
	return size
}

func (v *vm) openRecord(h *host, d *datastore) *record {
	r := &record{host: h, datastore: d, plan: -2, planAction: -1}
	r.clearAction()
	v.history = append(v.history, r)
	return r
}

func (r *record) clearAction() { r.action, r.uid, r.gid, r.requestID = 0, -1, -1, -1 }

func (r *record) xml(c *Cloud, vmID, seq int) string {
	return xmldoc.Element("HISTORY",
		xmldoc.Fields("OID", vmID, "SEQ", seq, "HOSTNAME", r.host.name, "HID", r.host.id, "CID", 0, "STIME", r.start, "ETIME", r.end),
		xmldoc.CDATA("VM_MAD", r.host.spec.Hypervisor), xmldoc.CDATA("TM_MAD", r.datastore.spec.Driver), xmldoc.Fields("DS_ID", r.datastore.id),
		pick(c.version >= 700, xmldoc.Fields("PLAN_ID", r.plan, "ACTION_ID", r.planAction), ""),
		xmldoc.Fields("PSTIME", r.prolog.start, "PETIME", r.prolog.end, "RSTIME", r.running.start, "RETIME", r.running.end,
			"ESTIME", r.epilog.start, "EETIME", r.epilog.end, "ACTION", r.action, "UID", r.uid, "GID", r.gid, "REQUEST_ID", r.requestID))
}

func (v *vm) xml(c *Cloud, view view) string {
	c.hypervisor.monitor(v)
	state, lcm := stateNumbers(v.state)
	var history strings.Builder
	for seq, r := range v.history {
		if view != listed || r == v.last() {
			history.WriteString(r.xml(c, v.id, seq))
		}
	}
	t := v.template
	if view == decrypted {
		t = t.Clone()
		c.contexts.decrypt(t.Vector("CONTEXT"))
	}
	return xmldoc.Element("VM", v.headerXML(c), v.permissionsXML(),
		xmldoc.Fields("LAST_POLL", v.guest.polled, "STATE", state, "LCM_STATE", lcm, "PREV_STATE", state, "PREV_LCM_STATE", lcm,
			"RESCHED", 0, "STIME", v.created, "ETIME", v.ended, "DEPLOY_ID", v.deployID),
		v.lockXML(), v.guest.monitoring.XML("MONITORING"), pick(c.version >= 608, xmldoc.Element("SCHED_ACTIONS"), ""),
		t.XML("TEMPLATE"), v.userTemplate.XML("USER_TEMPLATE"),
		pick(len(v.history) == 0, "<HISTORY_RECORDS/>", xmldoc.Element("HISTORY_RECORDS", history.String())),
		pick(c.version >= 606, "<BACKUPS><BACKUP_CONFIG/><BACKUP_IDS></BACKUP_IDS></BACKUPS>", ""))
}

// abridgedKeys is what the plain pool call keeps of a VM's devices.
var abridgedKeys = map[string][]string{
	"DISK":     {"CLONE", "CLONE_TARGET", "DATASTORE", "DATASTORE_ID", "DISK_ID", "IMAGE", "IMAGE_ID", "LN_TARGET", "SIZE", "TARGET", "TYPE"},
	"NIC":      {"IP", "IP6_GLOBAL", "IP6_LINK", "MAC", "NETWORK", "NETWORK_ID", "NIC_ID", "SECURITY_GROUPS"},
	"GRAPHICS": {"LISTEN", "PORT", "TYPE"},
}

func (v *vm) abridgedXML(c *Cloud) string {
	state, lcm := stateNumbers(v.state)
	hardware := xmldoc.Fields("CPU", v.template.Get("CPU"), "MEMORY", v.template.Get("MEMORY"), "VCPU", v.template.Get("VCPU"))
	for _, name := range []string{"DISK", "NIC", "GRAPHICS"} {
		for _, device := range v.template.Vectors(name) {
			hardware += device.Only(abridgedKeys[name]).XML(name)
		}
	}
	kept := slices.DeleteFunc(v.userTemplate.Clone(), func(a tmpl.Attribute) bool {
		return !slices.Contains([]string{"LABELS", "ERROR", "SCHED_MESSAGE", "SCHED_REQUIREMENTS", "SCHED_DS_REQUIREMENTS"}, a.Name)
	})
	history := "<HISTORY_RECORDS/>"
	if len(v.history) > 0 {
		r := v.last()
		history = xmldoc.Element("HISTORY_RECORDS", xmldoc.Element("HISTORY", xmldoc.Fields("OID", v.id, "SEQ", len(v.history)-1,
			"HOSTNAME", r.host.name, "HID", r.host.id, "CID", 0, "DS_ID", r.datastore.id, "ACTION", r.action)))
	}
	return xmldoc.Element("VM", v.headerXML(c), xmldoc.Fields("LAST_POLL", v.guest.polled, "STATE", state, "LCM_STATE", lcm, "RESCHED", 0,
		"STIME", v.created, "ETIME", v.ended, "DEPLOY_ID", v.deployID), v.lockXML(),
		xmldoc.Element("TEMPLATE", hardware), "<MONITORING/>", kept.XML("USER_TEMPLATE"), history)
}
