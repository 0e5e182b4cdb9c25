package proxmoxsim

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

type pool struct {
	comment string
	// members holds the ACL paths of VMs and storages.
	members map[string]bool
}

// poolSet holds the resource pools by name.
type poolSet map[string]*pool

func (pools poolSet) get(name string) *pool {
	dieIf(pools[name] == nil, "pool '%s' does not exist", name)
	return pools[name]
}

func (pools poolSet) poolOf(id int) string {
	for name, pool := range pools {
		if pool.members[vmPath(id)] {
			return name
		}
	}
	return ""
}

func (p *pool) row(name string) object {
	if p.comment == "" || p.comment == "0" { // Perl takes 0 for no text.
		return object{"poolid": name}
	}
	return object{"poolid": name, "comment": p.comment}
}

func listPools(r *call) any {
	rows := []object{}
	if r.args.Has("poolid") {
		return append(rows, showPool(r).(object))
	}
	for _, name := range sortedKeys(r.cluster.pools) {
		if r.can("/pool/"+name, "Pool.Audit") {
			rows = append(rows, r.cluster.pools[name].row(name))
		}
	}
	return rows
}

func showPool(r *call) any {
	name := r.args["poolid"]
	r.need("/pool/"+name, "Pool.Audit")
	pool, members := r.cluster.pools.get(name), []object{}
	for _, v := range sortedValues(r.cluster.vms) {
		if pool.members[vmPath(v.id)] && cmp.Or(r.args["type"], v.kind()) == v.kind() {
			members = append(members, r.cluster.stats.resourceRow(v))
		}
	}
	for _, s := range r.cluster.storages.all {
		if first := cmp.Or(sortedKeys(s.stores)...); first != "" && pool.members[s.aclPath()] && cmp.Or(r.args["type"], "storage") == "storage" {
			members = append(members, s.stores[first].resourceRow(r.cluster.nodes.find(first)))
		}
	}
	row := pool.row(name)
	row["members"] = members
	return row
}

// changePool checks the privilege, and words a failure as the server does.
func (r *call) changePool(action string, fn func(name string)) any {
	r.need("/pool/"+r.args["poolid"], "Pool.Allocate")
	if err := try(func() { fn(r.args["poolid"]) }); err != nil {
		dieIf(err.Status == 500, "%s failed: %s", action, err)
		panic(err)
	}
	return nil
}

func createPool(r *call) any {
	return r.changePool("create pool", func(name string) {
		dieIf(r.cluster.pools[name] != nil, "pool '%s' already exists", name)
		if at := strings.LastIndex(name, "/"); at >= 0 {
			dieIf(r.cluster.pools[name[:at]] == nil, "parent '%s' of pool '%s' does not exist", name[:at], name)
		}
		r.cluster.pools[name] = &pool{comment: strings.TrimSpace(r.args["comment"]), members: map[string]bool{}}
	})
}

func updatePool(r *call) any {
	return r.changePool("update pools", func(name string) {
		pool, leaving := r.cluster.pools.get(name), r.args.On("delete")
		var paths []string
		for _, text := range config.SplitList(r.args["vms"]) {
			id, _ := strconv.Atoi(text)
			r.need(vmPath(id), "Permissions.Modify", "VM.Allocate")
			current := r.cluster.pools.poolOf(id)
			dieIf(leaving && current != name, "VM %d is not a pool member", id)
			dieIf(!leaving && current == name, "VM %d is already a pool member", id)
			dieIf(!leaving && r.cluster.vms[id] == nil, "no such VMID '%s'", text)
			dieIf(!leaving && current != "" && !r.args.On("allow-move"), "VM %d belongs already to pool '%s' and 'allow-move' is not set", id, current)
			paths = append(paths, vmPath(id))
		}
		for _, id := range config.SplitList(r.args["storage"]) {
			path := r.cluster.storages.get(id).aclPath()
			r.need(path, "Permissions.Modify", "Datastore.Allocate")
			dieIf(leaving && !pool.members[path], "Storage '%s' is not a pool member", id)
			dieIf(!leaving && pool.members[path], "Storage '%s' is already a pool member", id)
			paths = append(paths, path)
		}
		for _, path := range paths {
			for _, other := range r.cluster.pools {
				if other == pool || strings.HasPrefix(path, "/vms/") {
					delete(other.members, path)
				}
			}
			if !leaving {
				pool.members[path] = true
			}
		}
		if r.args.Has("comment") {
			pool.comment = strings.TrimSpace(r.args["comment"])
		}
	})
}

func deletePool(r *call) any {
	return r.changePool("delete pool", func(name string) {
		for _, path := range sortedKeys(r.cluster.pools.get(name).members) {
			die("pool '%s' is not empty (contains %s)", name, strings.NewReplacer("/vms/", "VM ", "/storage/", "storage ").Replace(path))
		}
		for other := range r.cluster.pools {
			dieIf(strings.HasPrefix(other, name+"/"), "pool '%s' is not empty (contains pool '%s')", name, other)
		}
		delete(r.cluster.pools, name)
		delete(r.cluster.access.acl, "/pool/"+name)
	})
}
