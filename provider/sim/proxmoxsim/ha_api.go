package proxmoxsim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/form"
)

// haAPI answers a call under /cluster/ha.
type haAPI struct {
	call    *call
	cluster *Cluster
}

// serveHA turns a method of [haAPI] into the handler of a route.
func serveHA(method func(haAPI) any) func(*call) any {
	return func(r *call) any { return method(haAPI{r, r.cluster}) }
}

func addHARoutes() {
	const (
		audit, manage = "/ Sys.Audit", "/ Sys.Console"
		update        = " delete:str digest:str<64"
		resource      = ` comment:str<4096 failback@9.0:bool group:configid max_relocate:int[0..] max_restart:int[0..]
			state:(started|stopped|enabled|disabled|ignored)`
		group = " comment:str<4096 nofailback:bool restricted:bool"
		rule  = " !type:(node-affinity|resource-affinity) affinity:(positive|negative) comment:str<4096 disable:bool nodes:ha-nodes strict:bool"
	)
	open("GET /cluster/ha/status/current", audit, "", serveHA(haAPI.showStatus))
	open("GET /cluster/ha/resources", audit, "type:(ct|vm)", serveHA(haAPI.listResources))
	open("GET /cluster/ha/resources/{sid}", audit, "", serveHA(haAPI.showResource))
	protected("POST /cluster/ha/resources", manage, "!sid:str type:(ct|vm)"+resource, serveHA(haAPI.createResource))
	protected("PUT /cluster/ha/resources/{sid}", manage, resource+update, serveHA(haAPI.updateResource))
	protected("DELETE /cluster/ha/resources/{sid}", manage, "purge@9.1:bool", serveHA(haAPI.deleteResource))
	protected("POST /cluster/ha/resources/{sid}/migrate", manage, "!node:node", serveHA(haAPI.moveResource))
	protected("POST /cluster/ha/resources/{sid}/relocate", manage, "!node:node", serveHA(haAPI.moveResource))
	for kind, params := range map[string][2]string{
		"group": {"!group:configid !nodes:ha-nodes type:(group)" + group, "nodes:ha-nodes" + group},
		"rule":  {"!rule:configid !resources:str" + rule, "resources:str" + rule},
	} {
		list, one := "/cluster/ha/"+kind+"s", "/cluster/ha/"+kind+"s/{"+kind+"}"
		open("GET "+list, audit, "type:str resource:str", serveHA(haAPI.listSections))
		open("GET "+one, audit, "", serveHA(haAPI.showSection))
		protected("POST "+list, manage, params[0], serveHA(haAPI.createSection))
		protected("PUT "+one, manage, params[1]+update, serveHA(haAPI.updateSection))
		protected("DELETE "+one, manage, "", serveHA(haAPI.deleteSection))
	}
}

var haNumbers = []string{"max_restart", "max_relocate", "failback", "nofailback", "restricted", "strict", "disable"}

func (h *haManager) digest() string {
	var all []config.Settings
	for _, res := range sortedValues(h.resources) {
		all = append(all, res.conf)
	}
	return config.DigestOf(sortedKeys(h.resources), all)
}

func (api haAPI) serviceID(text string) int {
	id, err := strconv.Atoi(strings.TrimPrefix(strings.TrimPrefix(text, "vm:"), "ct:"))
	badParamIf(err != nil, "sid", "invalid format - value does not look like a valid ha resource id\n")
	dieIf(api.cluster.vms[id] == nil && text == strconv.Itoa(id), "unable do detect SID from VMID - VM/CT %d does not exist", id)
	return id
}

// sid is the resource that the call names, with its type.
func (api haAPI) sid(id int) string {
	if named := api.call.args["sid"]; strings.Contains(named, ":") {
		return named
	}
	return api.cluster.ha.sid(id)
}

// namesOtherKind reports a call that takes a container for a VM, or the reverse.
func (api haAPI) namesOtherKind(id int) bool { return api.sid(id) != api.cluster.ha.sid(id) }

func (api haAPI) resource() (int, *haResource) {
	id := api.serviceID(api.call.args["sid"])
	dieIf(api.cluster.ha.resources[id] == nil || api.namesOtherKind(id), "no such resource '%s'", api.sid(id))
	return id, api.cluster.ha.resources[id]
}

func (res *haResource) row(id int, digest string) object {
	return res.conf.Updated(config.Settings{"sid": fmt.Sprint(res.kind, ":", id), "type": res.kind}).WithDigest(digest, haNumbers...)
}

func (api haAPI) listResources() any {
	rows, digest := []object{}, api.cluster.ha.digest()
	for _, id := range sortedKeys(api.cluster.ha.resources) {
		if kind := api.cluster.ha.resources[id].kind; cmp.Or(api.call.args["type"], kind) == kind {
			rows = append(rows, api.cluster.ha.resources[id].row(id, digest))
		}
	}
	return rows
}

func (api haAPI) showResource() any {
	id, res := api.resource()
	return res.row(id, api.cluster.ha.digest())
}

func (api haAPI) checkGroup() {
	if api.call.args.Has("group") {
		dieIf(api.cluster.version >= 900, "invalid parameter 'group': ha groups have been migrated to rules")
		dieIf(api.cluster.ha.sections[api.call.args["group"]] == nil, "HA group '%s' does not exist", api.call.args["group"])
	}
}

func (api haAPI) createResource() any {
	id := api.serviceID(api.call.args["sid"])
	api.checkGroup()
	dieIf(api.cluster.vms[id] == nil || api.namesOtherKind(id), "resource '%s' does not exist in cluster", api.sid(id))
	dieIf(api.cluster.ha.resources[id] != nil, "create resource failed: resource ID '%s' already defined", api.cluster.ha.sid(id))
	api.cluster.ha.add(id, config.Settings{"state": "started"}.Updated(api.call.args.Without("sid", "type")))
	return nil
}

func (api haAPI) updateResource() any {
	id, res := api.resource()
	api.checkGroup()
	checkDigest(api.call.args["digest"], api.cluster.ha.digest())
	dieIf(res.status == "error" && api.call.args["state"] != "disabled", "service '%s' in error state, must be disabled and fixed first", api.cluster.ha.sid(id))
	res.conf = res.conf.Updated(api.call.args.Without("sid"))
	api.cluster.ha.wake()
	return nil
}

func (api haAPI) deleteResource() any {
	id := api.serviceID(api.call.args["sid"])
	dieIf(api.cluster.ha.resources[id] == nil || api.namesOtherKind(id), "cannot delete service '%s', not HA managed!", api.sid(id))
	api.cluster.ha.remove(id, api.cluster.version >= 901 && api.call.args["purge"] != "0")
	return nil
}

func (api haAPI) moveResource() any {
	id, res := api.resource()
	dieIf(res.status == "error", "service '%s' in error state, must be disabled and fixed first", api.cluster.ha.sid(id))
	res.moveAsked = api.cluster.nodes.get(api.call.args["node"])
	api.cluster.ha.wake()
	return nil
}

func (api haAPI) showStatus() any {
	rows := []object{{"id": "quorum", "type": "quorum", "node": api.call.node.Name, "status": "OK", "quorate": fmt.Sprint(flag(api.cluster.nodes.quorate()))}}
	for _, id := range sortedKeys(api.cluster.ha.resources) {
		res, state, place := api.cluster.ha.resources[id], api.cluster.ha.statusOf(id), "---"
		if v := api.cluster.vms[id]; v != nil {
			place = v.node.Name
		}
		rows = append(rows, object{
			"id": "service:" + api.cluster.ha.sid(id), "type": "service", "sid": api.cluster.ha.sid(id), "node": place, "state": state,
			"request_state": res.wanted(), "status": fmt.Sprintf("%s (%s, %s)", api.cluster.ha.sid(id), place, state),
			"max_restart": res.conf.Number("max_restart", 1), "max_relocate": res.conf.Number("max_relocate", 1),
		})
		if res.status != "queued" {
			rows[len(rows)-1]["crm_state"] = res.status
		}
	}
	return rows
}

// sectionKind is group or rule, whichever the path names, provided that this release has it.
func (api haAPI) sectionKind(verb string) string {
	kind := strings.TrimSuffix(api.call.route.segments[2], "s")
	api.call.notImplementedIf(kind == "rule" && api.cluster.version < 900)
	dieIf(kind == "group" && api.cluster.version >= 900, "cannot %s group: ha groups have been migrated to rules", verb)
	return kind
}

func (api haAPI) section(verb string) (kind, name string) {
	kind = api.sectionKind(verb)
	dieIf(api.cluster.ha.sections[api.call.args[kind]] == nil, "no such ha %s '%s'", kind, api.call.args[kind])
	return kind, api.call.args[kind]
}

func (api haAPI) listSections() any {
	api.sectionKind("index")
	rows, digest := []object{}, config.DigestOf(api.cluster.ha.sections)
	for _, section := range sortedValues(api.cluster.ha.sections) {
		if cmp.Or(api.call.args["type"], section["type"]) == section["type"] &&
			(!api.call.args.Has("resource") || slices.Contains(config.SplitList(section["resources"]), api.call.args["resource"])) {
			rows = append(rows, section.WithDigest(digest, haNumbers...))
		}
	}
	return rows
}

func (api haAPI) showSection() any {
	_, name := api.section("read")
	return api.cluster.ha.sections[name].WithDigest(config.DigestOf(api.cluster.ha.sections), haNumbers...)
}

func (api haAPI) createSection() any {
	kind := api.sectionKind("create")
	dieIf(api.cluster.ha.sections[api.call.args[kind]] != nil, "create ha %[1]s failed: ha %[1]s ID '%s' already defined", kind, api.call.args[kind])
	if !api.call.args.On("disable") {
		delete(api.call.args, "disable")
	}
	api.storeSection(api.call.args[kind], config.Settings{"type": "group"}.Updated(api.call.args))
	return nil
}

func (api haAPI) updateSection() any {
	_, name := api.section("update")
	checkDigest(api.call.args["digest"], config.DigestOf(api.cluster.ha.sections))
	if !api.call.args.On("disable") {
		delete(api.call.args, "disable") // So only a delete enables a rule.
	}
	api.storeSection(name, api.cluster.ha.sections[name].Updated(api.call.args))
	return nil
}

func (api haAPI) storeSection(name string, section config.Settings) {
	dieIf(section["type"] != "resource-affinity" && !section.Has("nodes"), "missing value for required option 'nodes'")
	for _, entry := range config.SplitList(section["nodes"]) {
		nodeName, _, _ := strings.Cut(entry, ":")
		dieIf(api.cluster.nodes.find(nodeName) == nil, "cannot use non-existent node(s) %s.", nodeName)
	}
	for _, member := range config.SplitList(section["resources"]) {
		dieIf(api.cluster.ha.resources[api.serviceID(member)] == nil, "cannot use unmanaged resource(s) %s.", member)
		for otherName, other := range api.cluster.ha.sections {
			both := section["type"] == "node-affinity" && other["type"] == "node-affinity"
			dieIf(both && otherName != name && slices.Contains(config.SplitList(other["resources"]), member),
				"Rule '%s' is invalid: resource '%s' is already used in another node affinity rule", name, member)
		}
	}
	if comment := api.call.args["comment"]; comment != "" && section["type"] != "group" {
		// The server decodes a rule's comment once too often (decode_value in HA/Rules.pm).
		section["comment"] = strings.Map(func(r rune) rune {
			if r > unicode.MaxASCII {
				return unicode.ReplacementChar
			}
			return r
		}, form.Unescape(strings.ReplaceAll(comment, "+", "%2B")))
	}
	members := len(config.SplitList(section["resources"]))
	isInfeasible := members < 2 || (section["affinity"] == "negative" && members > len(api.cluster.nodes))
	dieIf(section["type"] == "resource-affinity" && isInfeasible, "Rule '%s' is invalid.", name)
	api.cluster.ha.sections[name] = section
	api.cluster.ha.wake()
}

func (api haAPI) deleteSection() any {
	_, name := api.section("delete")
	for id, res := range api.cluster.ha.resources {
		dieIf(res.conf["group"] == name, "delete ha group failed: ha group is used by service '%s'", api.cluster.ha.sid(id))
	}
	delete(api.cluster.ha.sections, name)
	return nil
}
