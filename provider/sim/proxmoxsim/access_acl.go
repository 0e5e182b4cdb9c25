package proxmoxsim

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/roles"
)

// aclEntry gives a role on a path. Its kind is user, group or token.
type aclEntry struct {
	kind, subject, role string
	propagates          bool
}

const noAccess = "NoAccess"

func accountKind(id string) string {
	if strings.Contains(id, "!") {
		return "token"
	}
	return "user"
}

// privilegesOf returns those of a role, and whether it exists.
func (ac *accessControl) privilegesOf(role string) ([]string, bool) {
	if privileges, isBuiltIn := roles.BuiltIn(ac.cluster.version)[role]; isBuiltIn {
		return privileges, true
	}
	privileges, exists := ac.roles[role]
	return privileges, exists
}

// setGrants replaces an account's entries. A grant that no built-in role matches gets a role of its own.
func (ac *accessControl) setGrants(id string, grants []Grant) {
	ac.dropEntries(func(e aclEntry) bool { return e.subject == id })
	known := slices.Concat(roles.Privileges(800), roles.Privileges(900))
	for _, grant := range grants {
		role := cmp.Or(grant.Role, noAccess)
		inRole, isRole := ac.privilegesOf(role)
		dieIf(!isRole, "unknown role %q: use one of %s", grant.Role, choices(roles.BuiltIn(ac.cluster.version)))
		dieIf(!strings.HasPrefix(grant.Path, "/"), "the path of a grant starts with a slash, unlike %q", grant.Path)
		edits := slices.Concat(grant.Privileges, grant.Except)
		for _, name := range edits {
			dieIf(!slices.Contains(known, name), "unknown privilege %q", name)
		}
		if len(edits) > 0 {
			held := slices.DeleteFunc(roles.Privileges(ac.cluster.version), func(name string) bool {
				return !slices.Contains(slices.Concat(inRole, grant.Privileges), name) || slices.Contains(grant.Except, name)
			})
			role = "Grant-" + config.DigestOf(held)[:8]
			ac.roles[role] = held
		}
		ac.setEntry(normalPath(grant.Path), aclEntry{accountKind(id), id, role, true}, true)
	}
}

func normalPath(path string) string {
	return "/" + strings.Join(strings.FieldsFunc(path, func(r rune) bool { return r == '/' }), "/")
}

func (ac *accessControl) setEntry(path string, entry aclEntry, present bool) {
	ac.acl[path] = slices.DeleteFunc(ac.acl[path], func(e aclEntry) bool { return e.subject == entry.subject && e.role == entry.role })
	if present {
		ac.acl[path] = append(ac.acl[path], entry)
	}
}

func (ac *accessControl) dropEntries(matches func(aclEntry) bool) {
	for path, entries := range ac.acl {
		ac.acl[path] = slices.DeleteFunc(entries, matches)
	}
}

// rolesAt finds the nearest entries at or above a path. An account's own hide those of its groups (roles in AccessControl.pm).
func (ac *accessControl) rolesAt(id, path string) []string {
	groups := config.SplitList(ac.accounts[id].conf["groups"])
	for at := path; ; at = cmp.Or(at[:max(strings.LastIndex(at, "/"), 0)], "/") {
		var own, ofGroups []string
		for _, e := range ac.acl[at] {
			switch {
			case at != path && !e.propagates:
			case e.subject == id:
				own = append(own, e.role)
			case slices.Contains(groups, e.subject):
				ofGroups = append(ofGroups, e.role)
			}
		}
		if len(own) > 0 {
			return own
		}
		if len(ofGroups) > 0 || at == "/" {
			return ofGroups
		}
	}
}

func (ac *accessControl) holds(id, path, privilege string) bool {
	a := ac.accounts[id]
	if a == nil || id == rootUser {
		return a != nil
	}
	if user, _, isToken := strings.Cut(id, "!"); isToken {
		if byUser := ac.holds(user, path, privilege); !byUser || !a.conf.On("privsep") {
			return byUser
		}
	}
	held := ac.rolesAt(id, path)
	for name, pool := range ac.cluster.pools {
		if pool.members[path] {
			held = append(held, ac.rolesAt(id, "/pool/"+name)...)
		}
	}
	return !slices.Contains(held, noAccess) && slices.ContainsFunc(held, func(role string) bool {
		privileges, _ := ac.privilegesOf(role)
		return slices.Contains(privileges, privilege)
	})
}

// can reports whether the caller holds any of the privileges.
func (p *proc) can(path string, privileges ...string) bool {
	return p.user == rootUser || slices.ContainsFunc(privileges, func(name string) bool { return p.cluster.access.holds(p.user, path, name) })
}

func (p *proc) need(path string, privileges ...string) {
	if !p.can(path, privileges...) {
		panic(&Error{Status: http.StatusForbidden, Message: fmt.Sprintf("Permission check failed (%s, %s)", path, strings.Join(privileges, "|"))})
	}
}

// needOnVM also accepts the privilege on the pool that a new VM is about to join.
func (p *proc) needOnVM(id int, pool string, privileges ...string) {
	if pool == "" || !p.can("/pool/"+pool, privileges...) {
		p.need(vmPath(id), privileges...)
	}
}

func vmPath(id int) string { return fmt.Sprintf("/vms/%d", id) }

func showPermissions(r *call) any {
	id := cmp.Or(r.args["userid"], r.user)
	if owner, _, _ := strings.Cut(id, "!"); id != r.user && owner != r.user {
		r.need("/access", "Sys.Audit")
	}
	dieIf(r.cluster.access.accounts[id] == nil, "no such user ('%s')", id)
	paths := map[string]bool{r.args["path"]: true}
	if !r.args.Has("path") {
		paths = map[string]bool{"/": true, "/access": true, "/access/groups": true, "/nodes": true, "/pool": true, "/sdn": true, "/storage": true, "/vms": true}
		for path, entries := range r.cluster.access.acl {
			if len(entries) > 0 {
				paths[path] = true
			}
		}
		for _, pool := range r.cluster.pools {
			maps.Copy(paths, pool.members)
		}
	}
	result, all := object{}, roles.Privileges(r.cluster.version)
	for path := range paths {
		held := object{}
		for _, name := range all {
			if r.cluster.access.holds(id, path, name) {
				held[name] = 1
			}
		}
		if len(held) > 0 || r.args.Has("path") {
			result[path] = held
		}
	}
	return result
}

// granting lists the privileges with which one may change the entries of a path.
func granting(path string) []string {
	privileges := []string{"Permissions.Modify"}
	for prefix, privilege := range map[string]string{"/storage/": "Datastore.Allocate", "/vms/": "VM.Allocate", "/pool/": "Pool.Allocate"} {
		if strings.HasPrefix(path, prefix) {
			privileges = append(privileges, privilege)
		}
	}
	return privileges
}

func listACL(r *call) any {
	rows := []object{}
	for path, entries := range r.cluster.access.acl {
		for _, e := range entries {
			if r.can("/access", "Sys.Audit") || r.can(path, granting(path)...) {
				rows = append(rows, object{"path": path, "type": e.kind, "ugid": e.subject, "roleid": e.role, "propagate": flag(e.propagates)})
			}
		}
	}
	return rows
}

var aclPaths = regexp.MustCompile(`^/(|access(/(groups|realm)(/[\w.-]+)?)?|(nodes|storage)(/[\w.-]+)?|pool(/[\w.-]+){0,3}|vms(/[1-9]\d\d+)?|` +
	`mapping(/[\w.-]+){0,2}|sdn(/(controllers|dns|fabrics|ipams)(/\w+)?|/zones((/[\w.-]+){0,2}|(/[\w.-]+){2}/[1-9]\d{0,3}))?)$`)

func updateACL(r *call) any {
	ac, path, adds := &r.cluster.access, normalPath(r.args["path"]), !r.args.On("delete")
	r.need(path, granting(path)...)
	if r.args["users"]+r.args["groups"]+r.args["tokens"] == "" {
		const complaint = "either 'users', 'groups' or 'tokens' is required."
		badParams(map[string]string{"users": complaint, "groups": complaint, "tokens": complaint})
	}
	badParamIf(adds && !aclPaths.MatchString(path), "path", "invalid ACL path '%s'", r.args["path"])
	return r.changeFile(userFile, "ACL update failed", func() {
		var entries []aclEntry
		for _, role := range config.SplitList(r.args["roles"]) {
			r.checkMayGrant(path, role)
			for _, kind := range []string{"group", "user", "token"} {
				for _, subject := range config.SplitList(r.args[kind+"s"]) {
					ac.checkSubject(kind, subject)
					entries = append(entries, aclEntry{kind, subject, role, r.args["propagate"] != "0"})
				}
			}
		}
		for _, entry := range entries {
			ac.setEntry(path, entry, adds && entry.subject != rootUser)
		}
	})
}

func (r *call) checkMayGrant(path, role string) {
	privileges, exists := r.cluster.access.privilegesOf(role)
	dieIf(!exists, "role '%s' does not exist", role)
	lacksOne := role == noAccess || slices.ContainsFunc(privileges, func(name string) bool { return !r.can(path, name) })
	badParamIf(lacksOne && !r.can(path, "Permissions.Modify"), "role", "Cannot add role '%s' - requires 'Permissions.Modify' or superset of privileges.", role)
}

func (ac *accessControl) checkSubject(kind, id string) {
	switch user, name, _ := strings.Cut(id, "!"); kind {
	case "group":
		dieIf(!ac.groups.Has(id), "group '%s' does not exist", id)
	case "user":
		dieIf(ac.accounts[id] == nil, "user '%s' does not exist", id)
	default:
		dieIf(ac.accounts[id] == nil, "no such token '%s' for user '%s'", name, user)
	}
}
