package proxmoxsim

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

func (s *storage) configRow() object {
	row := object{"storage": s.Name, "type": s.Type, "content": strings.Join(s.Content, ","), "digest": config.DigestOf(s.StorageSpec)}
	if s.Shared {
		row["shared"] = 1
	}
	if s.traits.Files {
		row["path"] = s.Path
	}
	if len(s.Nodes) > 0 {
		row["nodes"] = strings.Join(s.Nodes, ",")
	}
	return row
}

func (r *call) seesStorage(s *storage) bool {
	return r.can(s.aclPath(), "Datastore.Audit", "Datastore.AllocateSpace")
}

func listStorageConfigs(r *call) any {
	rows := []object{}
	for _, s := range r.storages {
		if r.seesStorage(s) && cmp.Or(r.args["type"], s.Type) == s.Type {
			rows = append(rows, s.configRow())
		}
	}
	return rows
}

func showStorageConfig(r *call) any { return r.storage(r.args["storage"]).configRow() }

func (st *store) resourceRow(n *node) object {
	row := object{
		"id": "storage/" + n.Name + "/" + st.Name, "type": "storage", "storage": st.Name, "node": n.Name,
		"plugintype": st.Type, "content": strings.Join(st.Content, ","), "shared": flag(st.Shared), "status": "unknown",
	}
	if !n.down && !st.state.Inactive && !st.state.Stalled {
		row["status"], row["disk"], row["maxdisk"] = "available", st.used(), st.Capacity
	}
	return row
}

func (r *call) statusRow(s *storage) object {
	st := s.stores[r.node.Name]
	row := object{
		"type": s.Type, "content": strings.Join(s.Content, ","), "shared": flag(s.Shared),
		"enabled": flag(st != nil), "active": 0, "total": 0, "used": 0, "avail": 0,
	}
	if st != nil && try(func() { r.activate(st) }) == nil {
		used := st.used()
		row["active"], row["total"], row["used"], row["avail"] = 1, s.Capacity, used, s.Capacity-used
		row["used_fraction"] = float64(used) / float64(s.Capacity)
	}
	return row
}

func listStorages(r *call) any {
	rows := []object{}
	target := cmp.Or(r.args["target"], r.node.Name)
	for _, s := range r.storages {
		if !r.seesStorage(s) || cmp.Or(r.args["storage"], s.Name) != s.Name ||
			(r.args.Has("content") && !slices.ContainsFunc(config.SplitList(r.args["content"]), s.holds)) ||
			(r.args.On("enabled") && s.stores[r.node.Name] == nil) ||
			(target != r.node.Name && (!s.Shared || s.stores[target] == nil)) {
			continue
		}
		row := r.statusRow(s)
		row["storage"] = s.Name
		if r.args.On("format") {
			valid := object{}
			for _, format := range s.formats() {
				valid[format] = 1
			}
			row["format"] = []any{valid, "raw"}
		}
		rows = append(rows, row)
	}
	return rows
}

func storageStatus(r *call) any {
	s := r.findStorage(r.args["storage"])
	badParamIf(s == nil, "storage", "No such storage.")
	return r.statusRow(s)
}

// needVolume is the check for seeing or attaching a volume.
func (p *proc) needVolume(vol *volume) {
	acl := vol.store.aclPath()
	switch {
	case p.can(acl, "Datastore.Allocate"):
	case vol.content == "images":
		p.need(acl, "Datastore.Audit")
		p.need(vmPath(vol.owner), "VM.Config.Disk")
	case vol.content == "snippets":
		p.need(acl, "Datastore.Allocate")
	default:
		p.need(acl, "Datastore.AllocateSpace", "Datastore.Audit")
	}
}

// matching lists the volumes that match, by name.
func (st *store) matching(match func(*volume) bool) (found []*volume) {
	for _, vol := range st.volumes {
		if match(vol) {
			found = append(found, vol)
		}
	}
	slices.SortFunc(found, func(a, b *volume) int { return strings.Compare(a.name, b.name) })
	return found
}

func listContent(r *call) any {
	st := r.storeOn(r.node, r.args["storage"])
	r.activate(st)
	// A file storage probes each image that it has found, and fails on one that went during the request.
	if gone := st.lastFreed; gone != nil && st.traits.Files && gone.content == "images" && r.since(st.freedAt) < r.timings.Request {
		dieIf(cmp.Or(r.vmid, gone.owner) == gone.owner && cmp.Or(r.args["content"], "images") == "images",
			"qemu-img: Could not open '%[1]s': Could not open '%[1]s': No such file or directory", gone.path())
	}
	rows := []object{}
	for _, vol := range st.matching(func(vol *volume) bool {
		return cmp.Or(r.vmid, vol.owner) == vol.owner && st.holds(vol.content) &&
			cmp.Or(r.args["content"], vol.content) == vol.content && try(func() { r.needVolume(vol) }) == nil
	}) {
		row := object{"volid": vol.id(), "content": vol.content, "format": vol.format, "size": vol.size, "ctime": vol.created.Unix()}
		if vol.content == "images" {
			row["vmid"] = vol.owner
		}
		if vol.base != nil {
			row["parent"] = vol.base.name
		}
		rows = append(rows, row)
	}
	return rows
}

func allocateContent(r *call) any {
	st, name := r.storeOn(r.node, r.args["storage"]), r.args["filename"]
	dieIf(!st.holds("images"), "storage '%s' does not support vm images", st.Name)
	size := r.args["size"]
	if config.IntegerPattern.MatchString(size) {
		size += "K"
	}
	format := cmp.Or(r.args["format"], "raw")
	if extension := strings.TrimPrefix(path.Ext(name), "."); slices.Contains([]string{"raw", "qcow2", "vmdk"}, extension) {
		badParamIf(cmp.Or(r.args["format"], extension) != extension, "format", "different storage formats (%s != %s)", format, extension)
		format = extension
	} else {
		dieIf(st.traits.Files, "unable to parse volume filename '%s'", name)
	}
	if st.traits.Files {
		name = fmt.Sprintf("%d/%s", r.vmid, name)
	} else {
		dieIf(!strings.HasPrefix(name, fmt.Sprintf("vm-%d-", r.vmid)), "illegal name '%s' - should be 'vm-%d-*'", name, r.vmid)
	}
	return r.allocate(st, r.vmid, name, format, parseSize(size)).id()
}

func (r *call) namedVolume() *volume {
	name, storageID := r.args["volume"], r.args["storage"]
	if id, rest, qualified := strings.Cut(name, ":"); qualified {
		badParamIf(id != storageID, "volume", "storage ID mismatch (%s != %s)", id, storageID)
		name = rest
	}
	return r.storeOn(r.node, storageID).describe(name)
}

func showContent(r *call) any {
	named := r.namedVolume()
	r.needVolume(named)
	r.activate(named.store)
	vol := named.actual()
	dieIf(vol == nil, "%s", named.fillIn(named.store.traits.Texts.SizeOfMissing))
	format := strings.Replace(named.format, "iso", "raw", 1)
	return object{"path": named.path(), "format": format, "size": vol.logicalSize(), "used": vol.size}
}

func (vol *volume) logicalSize() Size { return cmp.Or(vol.diskSize, vol.size) }

func deleteContent(r *call) any {
	named := r.namedVolume()
	r.need(named.store.aclPath(), "Datastore.Allocate")
	id := named.store.Name
	if named.owner != 0 {
		id = fmt.Sprintf("%d@%s", named.owner, id)
	}
	t := r.fork("imgdel", id, func(p *proc) {
		p.work(0)
		p.free(named)
		p.log("Removed volume '%s'", named.id())
	})
	return r.awaitOrDetach(t, r.args.Number("delay", 0), "")
}
