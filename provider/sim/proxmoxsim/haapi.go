package proxmoxsim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

var haNumbers = []string{"max_restart", "max_relocate", "failback", "nofailback", "restricted", "strict", "disable"}

func (h *haState) digest() string {
	var all []config.Settings
	for _, res := range sortedValues(h.resources) {
		all = append(all, res.conf)
	}
	return config.DigestOf(sortedKeys(h.resources), all)
}

func (r *call) serviceID(text string) int {
	id, err := strconv.Atoi(strings.TrimPrefix(text, "vm:"))
	badParamIf(err != nil, "sid", "invalid format - value does not look like a valid ha resource id\n")
	dieIf(r.vms[id] == nil && text == strconv.Itoa(id), "unable do detect SID from VMID - VM/CT %d does not exist", id)
	return id
}

func (r *call) haResource() (int, *haResource) {
	id := r.serviceID(r.args["sid"])
	dieIf(r.ha.resources[id] == nil, "no such resource '%s'", sid(id))
	return id, r.ha.resources[id]
}

func (res *haResource) row(id int, digest string) object {
	return res.conf.Updated(config.Settings{"sid": sid(id), "type": "vm"}).WithDigest(digest, haNumbers...)
}

func listHAResources(r *call) any {
	rows, digest := []object{}, r.ha.digest()
	for _, id := range sortedKeys(r.ha.resources) {
		if r.args["type"] != "ct" {
			rows = append(rows, r.ha.resources[id].row(id, digest))
		}
	}
	return rows
}

func showHAResource(r *call) any {
	id, res := r.haResource()
	return res.row(id, r.ha.digest())
}

func (r *call) checkGroup() {
	if r.args.Has("group") {
		dieIf(r.version >= 900, "invalid parameter 'group': ha groups have been migrated to rules")
		dieIf(r.ha.sections[r.args["group"]] == nil, "HA group '%s' does not exist", r.args["group"])
	}
}

func createHAResource(r *call) any {
	id := r.serviceID(r.args["sid"])
	r.checkGroup()
	dieIf(r.vms[id] == nil, "resource '%s' does not exist in cluster", sid(id))
	dieIf(r.ha.resources[id] != nil, "create resource failed: resource ID '%s' already defined", sid(id))
	r.addHAResource(id, config.Settings{"state": "started"}.Updated(r.args.Without("sid", "type")))
	return nil
}

func updateHAResource(r *call) any {
	id, res := r.haResource()
	r.checkGroup()
	checkDigest(r.args["digest"], r.ha.digest())
	dieIf(res.status == "error" && r.args["state"] != "disabled", "service '%s' in error state, must be disabled and fixed first", sid(id))
	res.conf = res.conf.Updated(r.args.Without("sid"))
	r.wakeHA()
	return nil
}

func deleteHAResource(r *call) any {
	id := r.serviceID(r.args["sid"])
	dieIf(r.ha.resources[id] == nil, "cannot delete service '%s', not HA managed!", sid(id))
	r.ha.remove(id, r.version >= 901 && r.args["purge"] != "0")
	return nil
}

func moveHAResource(r *call) any {
	id, res := r.haResource()
	dieIf(res.status == "error", "service '%s' in error state, must be disabled and fixed first", sid(id))
	res.moveAsked = r.clusterNode(r.args["node"])
	r.wakeHA()
	return nil
}

func haStatus(r *call) any {
	rows := []object{{"id": "quorum", "type": "quorum", "node": r.node.Name, "status": "OK", "quorate": fmt.Sprint(flag(r.quorate()))}}
	for _, id := range sortedKeys(r.ha.resources) {
		res, state, place := r.ha.resources[id], r.ha.statusOf(id), "---"
		if v := r.vms[id]; v != nil {
			place = v.node.Name
		}
		rows = append(rows, object{
			"id": "service:" + sid(id), "type": "service", "sid": sid(id), "node": place, "state": state,
			"request_state": res.wanted(), "status": fmt.Sprintf("%s (%s, %s)", sid(id), place, state),
			"max_restart": res.conf.Number("max_restart", 1), "max_relocate": res.conf.Number("max_relocate", 1),
		})
		if res.status != "queued" {
			rows[len(rows)-1]["crm_state"] = res.status
		}
	}
	return rows
}

// sectionKind is group or rule, whichever the path names, provided that this release has it.
func (r *call) sectionKind(verb string) string {
	kind := strings.TrimSuffix(r.route.segments[2], "s")
	r.notImplementedIf(kind == "rule" && r.version < 900)
	dieIf(kind == "group" && r.version >= 900, "cannot %s group: ha groups have been migrated to rules", verb)
	return kind
}

func (r *call) section(verb string) (kind, name string) {
	kind = r.sectionKind(verb)
	dieIf(r.ha.sections[r.args[kind]] == nil, "no such ha %s '%s'", kind, r.args[kind])
	return kind, r.args[kind]
}

func listHASections(r *call) any {
	r.sectionKind("index")
	rows, digest := []object{}, config.DigestOf(r.ha.sections)
	for _, section := range sortedValues(r.ha.sections) {
		if cmp.Or(r.args["type"], section["type"]) == section["type"] &&
			(!r.args.Has("resource") || slices.Contains(config.SplitList(section["resources"]), r.args["resource"])) {
			rows = append(rows, section.WithDigest(digest, haNumbers...))
		}
	}
	return rows
}

func showHASection(r *call) any {
	_, name := r.section("read")
	return r.ha.sections[name].WithDigest(config.DigestOf(r.ha.sections), haNumbers...)
}

func createHASection(r *call) any {
	kind := r.sectionKind("create")
	dieIf(r.ha.sections[r.args[kind]] != nil, "create ha %[1]s failed: ha %[1]s ID '%s' already defined", kind, r.args[kind])
	r.storeSection(r.args[kind], config.Settings{"type": "group"}.Updated(r.args))
	return nil
}

func updateHASection(r *call) any {
	_, name := r.section("update")
	checkDigest(r.args["digest"], config.DigestOf(r.ha.sections))
	r.storeSection(name, r.ha.sections[name].Updated(r.args))
	return nil
}

func (r *call) storeSection(name string, section config.Settings) {
	dieIf(section["type"] != "resource-affinity" && !section.Has("nodes"), "missing value for required option 'nodes'")
	for _, entry := range config.SplitList(section["nodes"]) {
		nodeName, _, _ := strings.Cut(entry, ":")
		dieIf(r.findNode(nodeName) == nil, "cannot use non-existent node(s) %s.", nodeName)
	}
	for _, member := range config.SplitList(section["resources"]) {
		dieIf(r.ha.resources[r.serviceID(member)] == nil, "cannot use unmanaged resource(s) %s.", member)
		for otherName, other := range r.ha.sections {
			both := section["type"] == "node-affinity" && other["type"] == "node-affinity"
			dieIf(both && otherName != name && slices.Contains(config.SplitList(other["resources"]), member),
				"Rule '%s' is invalid: resource '%s' is already used in another node affinity rule", name, member)
		}
	}
	r.ha.sections[name] = section
	r.wakeHA()
}

func deleteHASection(r *call) any {
	_, name := r.section("delete")
	for id, res := range r.ha.resources {
		dieIf(res.conf["group"] == name, "delete ha group failed: ha group is used by service '%s'", sid(id))
	}
	delete(r.ha.sections, name)
	return nil
}
