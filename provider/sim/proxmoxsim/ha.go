package proxmoxsim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// haStep is half of the ten seconds of the manager's and the node agents' loops, which take turns.
const haStep = 5 * time.Second

// haManager holds the HA configuration, and runs the loops of the manager and of the node agents.
type haManager struct {
	cluster   *Cluster
	resources map[int]*haResource
	// sections holds groups before release 9, and rules from then on.
	sections map[string]config.Settings
	looping  bool
}

type haResource struct {
	// kind is vm or ct.
	kind string
	conf config.Settings
	// status is the manager's view: queued, started, request_stop, stopped, migrate, fence or error.
	status string
	// stopAsked and moveAsked are commands that the manager has yet to read.
	stopAsked   bool
	moveAsked   *node
	stopTimeout int
	// target is where the manager is moving the VM.
	target   *node
	task     *task
	failures int
}

func (res *haResource) wanted() string {
	return strings.Replace(cmp.Or(res.conf["state"], "started"), "enabled", "started", 1)
}

func (h *haManager) manages(id int) bool {
	return h.resources[id] != nil && h.resources[id].wanted() != "ignored"
}

func (h *haManager) statusOf(id int) string {
	switch res := h.resources[id]; {
	case res == nil:
		return ""
	case res.wanted() == "ignored", res.wanted() == "disabled" && res.status == "stopped":
		return res.wanted()
	default:
		return res.status
	}
}

// remove drops a resource and, with purge, takes it out of every rule.
func (h *haManager) remove(id int, purge bool) {
	sid := h.sid(id)
	delete(h.resources, id)
	for name, rule := range h.sections {
		if members := config.SplitList(rule["resources"]); purge && slices.Contains(members, sid) {
			rule["resources"] = strings.Join(slices.DeleteFunc(members, func(member string) bool { return member == sid }), ",")
			if rule["resources"] == "" {
				delete(h.sections, name)
			}
		}
	}
}

// sid names a guest's resource. One whose guest is gone keeps the type that it had.
func (h *haManager) sid(id int) string {
	if res := h.resources[id]; res != nil {
		return fmt.Sprint(res.kind, ":", id)
	}
	if v := h.cluster.vms[id]; v != nil && v.container {
		return fmt.Sprint("ct:", id)
	}
	return fmt.Sprint("vm:", id)
}

func (h *haManager) add(id int, conf config.Settings) {
	kind, _, _ := strings.Cut(h.sid(id), ":")
	h.resources[id] = &haResource{kind: kind, conf: conf, status: "queued", stopTimeout: 60}
	h.wake()
}

// haCommand is a run of ha-manager, which only files a request.
func (p *proc) haCommand(id int, line string) *haResource {
	p.work(p.cluster.timings.Create)
	res := p.cluster.ha.resources[id]
	if res != nil && res.status == "error" {
		p.log("service '%s' in error state, must be disabled and fixed first", p.cluster.ha.sid(id))
	}
	dieIf(res == nil || res.status == "error", "command 'ha-manager %s' failed: exit code 255", line)
	p.cluster.ha.wake()
	return res
}

func (p *proc) requestStart(id int) *task {
	return p.fork("hastart", id, func(p *proc) {
		p.log("Requesting HA start for VM %d", id)
		p.haCommand(id, "set "+p.cluster.ha.sid(id)+" --state started").conf["state"] = "started"
	})
}

func (p *proc) requestStop(id, timeout int) *task {
	return p.fork("hastop", id, func(p *proc) {
		p.log("Requesting HA stop for VM %d", id)
		res := p.haCommand(id, fmt.Sprintf("crm-command stop %s %d", p.cluster.ha.sid(id), timeout))
		res.stopAsked, res.stopTimeout = true, timeout
	})
}

// wake runs the HA loops until they have nothing left to do.
func (h *haManager) wake() {
	if h.looping || len(h.resources) == 0 {
		return
	}
	h.looping = true
	h.cluster.daemon(nil, func(p *proc) {
		defer func() { h.looping = false }()
		p.sleep(2*haStep - h.cluster.age()%(2*haStep))
		for {
			busy := false
			for _, id := range sortedKeys(h.resources) {
				if v := h.cluster.vms[id]; v != nil && h.manages(id) && h.cluster.nodes.quorate() {
					busy = h.decide(v, h.resources[id]) || busy
				} else if !h.manages(id) {
					// The manager forgets a resource that it is to ignore.
					*h.resources[id] = haResource{kind: h.resources[id].kind, conf: h.resources[id].conf, status: "queued", stopTimeout: 60}
				}
			}
			if !busy {
				return
			}
			p.sleep(haStep)
			for _, id := range sortedKeys(h.resources) {
				if v := h.cluster.vms[id]; v != nil && h.manages(id) {
					h.carryOut(v, h.resources[id])
				}
			}
			p.sleep(haStep)
		}
	})
}

// decide is the manager's turn. It reports whether the resource needs more turns.
func (h *haManager) decide(v *vm, res *haResource) bool {
	// The manager drops pending commands at every change of state, so they work only while the state is steady.
	if res.status != "stopped" && (res.status != "started" || res.wanted() != "started") {
		res.stopAsked, res.moveAsked = false, nil
	}
	if res.task != nil && res.task.running() {
		return true
	} else if res.task != nil {
		res.noteTaskResult()
	}
	if res.stopAsked {
		res.stopAsked, res.conf["state"] = false, "stopped"
	}
	if res.moveAsked != nil {
		res.moveAsked, res.target = nil, res.moveAsked
	}
	switch {
	case res.status == "error" && res.wanted() != "disabled":
		return false
	case v.node.down:
		return h.recoverResource(v, res)
	}
	h.updateTarget(v, res)
	switch {
	case res.target != nil:
		res.status = "migrate"
	case res.wanted() == "started":
		res.status = "started"
		return !v.running()
	case v.running():
		res.status = "request_stop"
	default:
		res.status, res.failures = "stopped", 0
		return false
	}
	return true
}

// updateTarget drops a target that is reached or down, and sends a started VM back to a preferred node.
func (h *haManager) updateTarget(v *vm, res *haResource) {
	if res.target == v.node || (res.target != nil && res.target.down) {
		res.target = nil
	}
	if res.target != nil || res.status != "started" || !h.failsBack(res) {
		return
	}
	if best := h.preferredNodes(v, res); len(best) > 0 && !slices.Contains(best, v.node) {
		res.target = best[0]
	}
}

func (res *haResource) noteTaskResult() {
	switch t := res.task; {
	case strings.HasSuffix(t.Type, "migrate"):
		res.target = nil
	case !t.Failed():
		res.failures, res.stopTimeout = 0, 60
	case !strings.HasSuffix(t.Type, "start") || res.failures >= res.conf.Number("max_restart", 1)+res.conf.Number("max_relocate", 1):
		res.status = "error"
	default:
		res.failures++
	}
	res.task = nil
}

func (h *haManager) recoverResource(v *vm, res *haResource) bool {
	if res.wanted() == "disabled" {
		return false
	}
	res.status = "fence"
	if h.cluster.since(v.node.downSince) < h.cluster.timings.Fence {
		return true
	}
	best := h.preferredNodes(v, res)
	if len(best) > 0 {
		v.node, res.status = best[0], "stopped"
		h.cluster.redirectJobs(v)
		delete(v.conf, "lock")
	}
	return len(best) > 0
}

// carryOut is the turn of the agent on the VM's node.
func (h *haManager) carryOut(v *vm, res *haResource) {
	if res.task != nil || v.node.down {
		return
	}
	p := &proc{cluster: h.cluster, node: v.node, user: rootUser, lxc: v.container}
	switch {
	case res.status == "migrate" && res.target != nil && v.container:
		res.task = p.containers().forkMigration(v.id, res.target, config.Settings{"restart": "1"})
	case res.status == "request_stop" && v.running() && v.container:
		res.task = p.containers().forkStop(v.id, res.stopTimeout, false) // The manager does not force a container.
	case res.status == "migrate" && res.target != nil:
		res.task = p.migration().fork(v.id, res.target, config.Settings{"with-local-disks": "1", "force": "1"})
	case res.status == "started" && !v.running():
		res.task = p.power().forkStart(v.id, false)
	case res.status == "request_stop" && v.running():
		kind, timeout := "qmshutdown", res.stopTimeout
		if timeout == 0 {
			kind = "qmstop"
		}
		res.task = p.forkLocked(kind, v.id, func(p *proc) {
			v.checkLock()
			if timeout == 0 {
				p.power().halt(v)
			} else {
				p.power().shutDown(v, timeout, true)
			}
		})
	}
}

func (h *haManager) failsBack(res *haResource) bool {
	return res.conf["failback"] != "0" && !h.sections[res.conf["group"]].On("nofailback")
}

// preferredNodes are the nodes that are up and have the highest priority in the VM's group or rule.
func (h *haManager) preferredNodes(v *vm, res *haResource) (best []*node) {
	placement := h.sections[res.conf["group"]]
	for _, rule := range h.sections {
		if rule["type"] == "node-affinity" && !rule.On("disable") && slices.Contains(config.SplitList(rule["resources"]), h.sid(v.id)) {
			placement = rule
		}
	}
	priorities := config.Settings{}
	for _, entry := range config.SplitList(placement["nodes"]) {
		name, priority, _ := strings.Cut(entry, ":")
		priorities[name] = cmp.Or(priority, "0")
	}
	highest := -1
	for _, n := range h.cluster.nodes {
		priority := priorities.Number(n.Name, -1)
		if n.down || priority < highest || (priority < 0 && (placement.On("restricted") || placement.On("strict"))) {
			continue
		}
		if priority > highest {
			best, highest = nil, priority
		}
		best = append(best, n)
	}
	return best
}
