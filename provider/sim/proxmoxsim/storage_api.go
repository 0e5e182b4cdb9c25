package proxmoxsim

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// storageAPI answers a call about storages and their content.
type storageAPI struct {
	call    *call
	cluster *Cluster
}

// serveStorage turns a method of [storageAPI] into the handler of a route.
func serveStorage(method func(storageAPI) any) func(*call) any {
	return func(r *call) any { return method(storageAPI{r, r.cluster}) }
}

func addStorageRoutes() {
	const (
		audit    = "/storage/{storage} Datastore.Audit Datastore.AllocateSpace"
		template = "/storage/{storage} Datastore.AllocateTemplate"
		file     = "!content:(iso|vztmpl|import) !filename:str<255 checksum:str checksum-algorithm:(md5|sha1|sha224|sha256|sha384|sha512)"
	)
	open("GET /storage", "", "type:str", serveStorage(storageAPI.listConfigs))
	open("GET /storage/{storage}", "/storage/{storage} Datastore.Allocate", "", serveStorage(storageAPI.showConfig))
	addStorageConfigRoutes()
	protected("GET NODE/storage", "", "content:str enabled:bool format:bool storage:storage target:node", serveStorage(storageAPI.listOnNode))
	protected("GET STORE/status", audit, "", serveStorage(storageAPI.showStatus))
	protected("GET STORE/content", audit, "content:str vmid:vmid", serveStorage(storageAPI.listContent))
	protected("POST STORE/content", "/storage/{storage} Datastore.AllocateSpace",
		"!filename:str !size:kibibytes !vmid:vmid format:(raw|qcow2|subvol|vmdk)", serveStorage(storageAPI.allocateContent))
	protected("GET STORE/content/{volume}", "", "", serveStorage(storageAPI.showContent))
	protected("DELETE STORE/content/{volume}", "", "delay:int[1..30]", serveStorage(storageAPI.deleteContent))
	open("POST STORE/upload", template, file, serveStorage(storageAPI.upload))
	protected("POST STORE/download-url", template, file+" !url:url compression:(gz|lzo|zst|bz2) verify-certificates:bool", serveStorage(storageAPI.download))
	open("GET NODE/query-url-metadata", "", "!url:url verify-certificates:bool", serveStorage(storageAPI.queryURL))
}

func (api storageAPI) seesStorage(s *storage) bool {
	return api.call.can(s.aclPath(), "Datastore.Audit", "Datastore.AllocateSpace")
}

func (api storageAPI) listConfigs() any {
	rows := []object{}
	for _, s := range api.cluster.storages.all {
		if api.seesStorage(s) && cmp.Or(api.call.args["type"], s.Type) == s.Type {
			rows = append(rows, api.cluster.storages.configRow(s))
		}
	}
	return rows
}

func (api storageAPI) showConfig() any {
	return api.cluster.storages.configRow(api.cluster.storages.get(api.call.args["storage"]))
}

func (st *store) resourceRow(n *node) object {
	row := object{
		"id": "storage/" + n.Name + "/" + st.Name, "type": "storage", "storage": st.Name, "node": n.Name,
		"plugintype": st.Type, "content": strings.Join(st.Content, ","), "shared": flag(st.Shared), "status": "unknown",
	}
	if !n.down && !st.state.Inactive && !st.state.Stalled {
		row["status"], row["disk"], row["maxdisk"] = "available", st.used(), st.Capacity
		if st.hasLUNs() {
			row["disk"], row["maxdisk"] = 0, 0
		}
	}
	return row
}

func (api storageAPI) statusRow(s *storage) object {
	st := s.stores[api.call.node.Name]
	row := object{
		"type": s.Type, "content": strings.Join(s.Content, ","), "shared": flag(s.Shared),
		"enabled": flag(st != nil), "active": 0, "total": 0, "used": 0, "avail": 0,
	}
	if st == nil || try(func() { api.call.volumes().activate(st) }) != nil {
		return row
	}
	row["active"] = 1
	if !s.hasLUNs() {
		used := st.used()
		row["total"], row["used"], row["avail"] = s.Capacity, used, s.Capacity-used
		row["used_fraction"] = float64(used) / float64(s.Capacity)
	}
	return row
}

func (api storageAPI) listOnNode() any {
	rows := []object{}
	target := cmp.Or(api.call.args["target"], api.call.node.Name)
	for _, s := range api.cluster.storages.all {
		if !api.seesStorage(s) || cmp.Or(api.call.args["storage"], s.Name) != s.Name ||
			(api.call.args.Has("content") && !slices.ContainsFunc(config.SplitList(api.call.args["content"]), s.holds)) ||
			(api.call.args.On("enabled") && s.stores[api.call.node.Name] == nil) ||
			(target != api.call.node.Name && (!s.Shared || s.stores[target] == nil)) {
			continue
		}
		row := api.statusRow(s)
		row["storage"] = s.Name
		if api.call.args.On("format") {
			api.addFormats(row, s)
		}
		rows = append(rows, row)
	}
	return rows
}

func (api storageAPI) addFormats(row object, s *storage) {
	valid := object{}
	for _, format := range s.traits.Formats {
		valid[format] = 1
	}
	row["format"] = []any{valid, s.defaultFormat()}
	if api.cluster.version >= 902 {
		row["formats"] = object{"supported": sortedKeys(valid), "default": s.defaultFormat()}
	}
	if s.hasLUNs() {
		row["select_existing"] = 1
	}
}

func (api storageAPI) showStatus() any {
	s := api.cluster.storages.find(api.call.args["storage"])
	badParamIf(s == nil, "storage", "No such storage.")
	return api.statusRow(s)
}

// needVolume is the check for seeing or attaching a volume.
func (p *proc) needVolume(vol *volume) {
	acl := vol.store.aclPath()
	switch {
	case p.can(acl, "Datastore.Allocate"):
	case vol.store.hasLUNs():
		die("missing privileges to access %s", vol.id())
	case vol.content == "images":
		p.need(acl, "Datastore.Audit")
		p.need(vmPath(vol.owner), "VM.Config.Disk")
	case vol.content == "backup":
		p.needBackup(vol)
	case vol.content == "snippets":
		p.need(acl, "Datastore.Allocate")
	default:
		p.need(acl, "Datastore.AllocateSpace", "Datastore.Audit")
	}
}

func (api storageAPI) allocateContent() any {
	st, name := api.cluster.storages.storeOn(api.call.node, api.call.args["storage"]), api.call.args["filename"]
	dieIf(!st.holds("images") && !st.holds("rootdir"), "storage '%s' does not support vm images", st.Name)
	size := api.call.args["size"]
	if config.IntegerPattern.MatchString(size) {
		size += "K"
	}
	format := cmp.Or(api.call.args["format"], st.defaultFormat())
	if extension := strings.TrimPrefix(path.Ext(name), "."); slices.Contains(imageFormats, extension) {
		badParamIf(cmp.Or(api.call.args["format"], extension) != extension, "format", "different storage formats (%s != %s)", format, extension)
		format = extension
	} else {
		dieIf(st.traits.Files, "unable to parse volume filename '%s'", name)
	}
	if st.traits.Files {
		name = fmt.Sprintf("%d/%s", api.call.vmid, name)
	} else if !st.hasLUNs() && st.patternFor(name) == blockImageName {
		dieIf(!strings.HasPrefix(name, fmt.Sprintf("vm-%d-", api.call.vmid)), "illegal name '%s' - should be 'vm-%d-*'", name, api.call.vmid)
	}
	return api.call.volumes().allocate(st, api.call.vmid, name, format, parseSize(size)).id()
}

func (api storageAPI) namedVolume() *volume {
	name, storageID := api.call.args["volume"], api.call.args["storage"]
	if id, rest, qualified := strings.Cut(name, ":"); qualified {
		badParamIf(id != storageID, "volume", "storage ID mismatch (%s != %s)", id, storageID)
		name = rest
	}
	return api.cluster.storages.storeOn(api.call.node, storageID).describe(name)
}

func (api storageAPI) deleteContent() any {
	named := api.namedVolume()
	if named.content == "backup" && named.owner != 0 {
		api.call.needBackup(named)
	} else {
		api.call.need(named.store.aclPath(), "Datastore.Allocate")
	}
	id := named.store.Name
	if named.owner != 0 {
		id = fmt.Sprintf("%d@%s", named.owner, id)
	}
	t := api.call.fork("imgdel", id, func(p *proc) {
		p.work(0)
		p.volumes().free(named)
		p.log("Removed volume '%s'", named.id())
	})
	return api.call.awaitOrDetach(t, api.call.args.Number("delay", 0), "")
}
