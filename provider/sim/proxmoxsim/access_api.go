package proxmoxsim

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/identity"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/roles"
)

func addAccessRoutes() {
	const (
		user   = " comment:str<2048 email:email enable:bool expire:int[0..] firstname:str<1024 lastname:str<1024 groups:str keys:str"
		token  = "comment:str expire:int[0..] privsep:bool"
		groups = "/access/groups Group.Allocate"
		modify = "/access Sys.Modify"
	)
	protected("POST /access/ticket", "", "!username:str<64 !password:str realm:str otp:str new-format:bool path:str privs:str", login)
	protected("PUT /access/password", "", "!userid:str<64 !password:user-password confirmation-password:str", changePassword)
	open("GET /access/permissions", "", "path:str userid:str", showPermissions)
	open("GET /access/domains", "", "", func(*call) any { return []object{{"realm": "pam", "type": "pam"}, {"realm": "pve", "type": "pve"}} })
	open("GET /access/acl", "", "", listACL)
	protected("PUT /access/acl", "", "!path:str !roles:str users:str groups:str tokens:str propagate:bool delete:bool", updateACL)

	open("GET /access/users", "", "full:bool enabled:bool", listUsers)
	open("GET /access/users/{userid}", "", "", showUser)
	protected("POST /access/users", "", "!userid:str<64 password:user-password"+user, createUser)
	protected("PUT /access/users/{userid}", "", "append:bool"+user, updateUser)
	protected("DELETE /access/users/{userid}", "", "", deleteUser)

	open("GET /access/users/{userid}/token", "", "", listTokens)
	open("GET /access/users/{userid}/token/{tokenid}", "", "", showToken)
	protected("POST /access/users/{userid}/token/{tokenid}", "", token, createToken)
	protected("PUT /access/users/{userid}/token/{tokenid}", "", token+" delete@9.1:str regenerate@9.2:bool", updateToken)
	protected("DELETE /access/users/{userid}/token/{tokenid}", "", "", deleteToken)

	open("GET /access/groups", "", "", listGroups)
	open("GET /access/groups/{groupid}", groups+" Sys.Audit", "", showGroup)
	protected("POST /access/groups", groups, "!groupid:group comment:str", createGroup)
	protected("PUT /access/groups/{groupid}", groups, "comment:str", updateGroup)
	protected("DELETE /access/groups/{groupid}", groups, "", deleteGroup)

	open("GET /access/roles", "", "", listRoles)
	open("GET /access/roles/{roleid}", "", "", showRole)
	protected("POST /access/roles", modify, "!roleid:role privs:str", createRole)
	protected("PUT /access/roles/{roleid}", modify, "privs:str append:bool", updateRole)
	protected("DELETE /access/roles/{roleid}", modify, "", deleteRole)
}

var accountNumbers = []string{"enable", "expire", "privsep"}

// storedText is a text as user.cfg gives it back. Perl takes 0 for none.
func storedText(text string) string {
	if text == "0" {
		return ""
	}
	return strings.TrimSpace(text)
}

// update sets what is given. An empty text clears its key.
func (a *account) update(changes config.Settings) {
	a.conf = a.conf.Updated(changes.Without("userid", "tokenid", "password", "append", "regenerate"))
	for key, value := range a.conf {
		if slices.Contains(accountNumbers, key) {
			continue
		}
		a.conf[key] = storedText(value)
		if a.conf[key] == "" {
			delete(a.conf, key)
		}
	}
}

func forbidIf(lacking bool) {
	if lacking {
		panic(&Error{Status: http.StatusForbidden, Message: "Permission check failed"})
	}
}

// namedUser is the user of a call's path, if the caller holds one of the privileges over users.
func (r *call) namedUser(privileges ...string) *account {
	a := r.cluster.access.accounts[r.args["userid"]]
	dieIf(a == nil, "no such user ('%s')", r.args["userid"])
	forbidIf(!r.can("/access/groups", privileges...))
	return a
}

func (r *call) needRealm() {
	id := r.args["userid"]
	dieIf(!userPattern.MatchString(id), "value '%s' does not look like a valid user name", id)
	r.need("/access/realm/"+id[strings.LastIndex(id, "@")+1:], "Realm.AllocateUser")
}

// tokensOf returns a user's tokens by name.
func (ac *accessControl) tokensOf(user string) (tokens map[string]object) {
	for id, a := range ac.accounts {
		if name, isTheirs := strings.CutPrefix(id, user+"!"); isTheirs {
			if tokens == nil {
				tokens = map[string]object{}
			}
			tokens[name] = a.conf.Object(accountNumbers...)
		}
	}
	return tokens
}

func (ac *accessControl) tokenRows(user string) (rows []object) {
	for name, row := range ac.tokensOf(user) {
		row["tokenid"] = name
		rows = append(rows, row)
	}
	return rows
}

func listUsers(r *call) any {
	rows := []object{}
	for _, id := range sortedKeys(r.cluster.access.accounts) {
		if accountKind(id) != "user" || (id != r.user && !r.can("/access/groups", "User.Modify", "Sys.Audit")) {
			continue
		}
		conf := r.cluster.access.accounts[id].conf
		row := conf.Without("groups").Object(accountNumbers...)
		row["userid"] = id
		if realm := id[strings.LastIndex(id, "@")+1:]; realm == "pve" || realm == "pam" {
			row["realm-type"] = realm
		}
		if r.args.On("full") {
			row["groups"], row["tokens"] = conf["groups"], r.cluster.access.tokenRows(id)
		}
		rows = append(rows, row)
	}
	return rows
}

func showUser(r *call) any {
	conf := r.namedUser("User.Modify", "Sys.Audit").conf
	row := conf.Object(accountNumbers...)
	row["groups"], row["tokens"] = config.SplitList(conf["groups"]), r.cluster.access.tokensOf(r.args["userid"])
	return row
}

// withGroups returns the call's parameters with its groups checked, sorted and, on request, added to a user's.
func (r *call) withGroups(present string) config.Settings {
	if !r.args.Has("groups") {
		return r.args
	}
	groups := config.SplitList(r.args["groups"])
	for _, group := range groups {
		dieIf(!r.cluster.access.groups.Has(group), "no such group '%s'", group)
	}
	if r.args.On("append") {
		groups = append(groups, config.SplitList(present)...)
	}
	slices.Sort(groups)
	return r.args.Updated(config.Settings{"groups": strings.Join(slices.Compact(groups), ",")})
}

func createUser(r *call) any {
	r.needRealm()
	r.need("/access/groups", "User.Modify")
	return r.changeFile(userFile, "create user failed", func() {
		id := r.args["userid"]
		dieIf(r.cluster.access.accounts[id] != nil, "user '%s' already exists", id)
		a := &account{secret: r.args["password"], conf: config.Settings{"enable": "1", "expire": "0"}}
		a.update(r.withGroups(""))
		r.cluster.access.accounts[id] = a
	})
}

func updateUser(r *call) any {
	a := r.namedUser("User.Modify")
	return r.changeFile(userFile, "update user failed", func() { a.update(r.withGroups(a.conf["groups"])) })
}

func (ac *accessControl) remove(id string) {
	delete(ac.accounts, id)
	ac.dropEntries(func(e aclEntry) bool { return e.subject == id })
}

func deleteUser(r *call) any {
	r.needRealm()
	r.namedUser("User.Modify")
	return r.changeFile(userFile, "delete user failed", func() {
		id := r.args["userid"]
		for name := range r.cluster.access.tokensOf(id) {
			r.cluster.access.remove(id + "!" + name)
		}
		if id != rootUser {
			r.cluster.access.remove(id)
		}
	})
}

func changePassword(r *call) any {
	if accountKind(r.user) == "token" {
		panic(&Error{Status: http.StatusForbidden, Message: "Permission check failed (URI '/access/password' not available with API token, need proper ticket.\n)"})
	}
	a := r.cluster.access.accounts[r.user]
	isConfirmed := r.user == rootUser || r.args["confirmation-password"] == a.secret
	badParamIf(!isConfirmed, "confirmation-password", "password is required to modify user")
	if r.args["userid"] != r.user {
		r.needRealm()
		a = r.namedUser("User.Modify")
	}
	a.secret = r.args["password"]
	return nil
}

// tokenID returns the token of a call's path. A token is not its user's self, and a missing user's tokens are forbidden.
func (r *call) tokenID() string {
	user := r.args["userid"]
	forbidIf(r.cluster.access.accounts[user] == nil || (r.user != user && !r.can("/access/groups", "User.Modify")))
	return user + "!" + r.args["tokenid"]
}

func (r *call) namedToken() *account {
	r.cluster.access.checkSubject("token", r.tokenID())
	return r.cluster.access.accounts[r.tokenID()]
}

func listTokens(r *call) any {
	r.tokenID()
	return append([]object{}, r.cluster.access.tokenRows(r.args["userid"])...)
}

func showToken(r *call) any { return r.namedToken().conf.Object(accountNumbers...) }

func createToken(r *call) any {
	id := r.tokenID()
	badParamIf(r.cluster.access.accounts[id] != nil, "tokenid", "Token already exists.")
	a := &account{secret: identity.NewUUID(), conf: config.Settings{"privsep": "1"}}
	a.update(r.args)
	reply := object{"full-tokenid": id, "value": a.secret, "info": a.conf.Object(accountNumbers...)}
	a.conf["expire"] = cmp.Or(a.conf["expire"], "0")
	r.changeFile(userFile, "generating token failed", func() {
		r.tokenID()
		badParamIf(r.cluster.access.accounts[id] != nil, "tokenid", "Token already exists.")
		r.cluster.access.accounts[id] = a
	})
	return reply
}

func updateToken(r *call) any {
	a := r.namedToken()
	if r.args["comment"] == "" && r.cluster.version < 901 {
		delete(r.args, "comment")
	}
	r.changeFile(userFile, "updating token info failed", func() { a.update(r.args) })
	// A number that was just sent comes back as a string.
	row := a.conf.Object(slices.DeleteFunc(slices.Clone(accountNumbers), r.args.Has)...)
	if r.args.On("regenerate") {
		a.secret = identity.NewUUID()
		row["full-tokenid"], row["value"] = r.tokenID(), a.secret
	}
	return row
}

func deleteToken(r *call) any {
	r.namedToken()
	id := r.tokenID()
	return r.changeFile(userFile, "deleting token failed", func() { r.cluster.access.remove(id) })
}

func (ac *accessControl) membersOf(group string) []string {
	return slices.DeleteFunc(sortedKeys(ac.accounts), func(id string) bool {
		return !slices.Contains(config.SplitList(ac.accounts[id].conf["groups"]), group)
	})
}

func (ac *accessControl) groupRow(group string, row object) object {
	if ac.groups[group] != "" {
		row["comment"] = ac.groups[group]
	}
	return row
}

func listGroups(r *call) any {
	ac, rows := &r.cluster.access, []object{}
	for _, group := range sortedKeys(ac.groups) {
		if r.can("/access/groups/"+group, "User.Modify", "Sys.Audit", "Group.Allocate") {
			rows = append(rows, ac.groupRow(group, object{"groupid": group, "users": strings.Join(ac.membersOf(group), ",")}))
		}
	}
	return rows
}

func showGroup(r *call) any {
	ac, group := &r.cluster.access, r.args["groupid"]
	ac.checkSubject("group", group)
	return ac.groupRow(group, object{"members": ac.membersOf(group)})
}

func createGroup(r *call) any {
	return r.changeFile(userFile, "create group failed", func() {
		group := r.args["groupid"]
		dieIf(r.cluster.access.groups.Has(group), "group '%s' already exists", group)
		r.cluster.access.groups[group] = storedText(r.args["comment"])
	})
}

func updateGroup(r *call) any {
	return r.changeFile(userFile, "update group failed", func() {
		r.cluster.access.checkSubject("group", r.args["groupid"])
		if r.args.Has("comment") {
			r.cluster.access.groups[r.args["groupid"]] = storedText(r.args["comment"])
		}
	})
}

func deleteGroup(r *call) any {
	ac, group := &r.cluster.access, r.args["groupid"]
	return r.changeFile(userFile, "delete group failed", func() {
		ac.checkSubject("group", group)
		for _, id := range ac.membersOf(group) {
			others := slices.DeleteFunc(config.SplitList(ac.accounts[id].conf["groups"]), func(name string) bool { return name == group })
			ac.accounts[id].update(config.Settings{"groups": strings.Join(others, ",")})
		}
		delete(ac.groups, group)
		ac.dropEntries(func(e aclEntry) bool { return e.subject == group })
	})
}

func listRoles(r *call) any {
	rows := []object{}
	for special, set := range []map[string][]string{r.cluster.access.roles, roles.BuiltIn(r.cluster.version)} {
		for role, privileges := range set {
			rows = append(rows, object{"roleid": role, "privs": strings.Join(slices.Sorted(slices.Values(privileges)), ","), "special": special})
		}
	}
	return rows
}

func (r *call) namedRole() []string {
	privileges, exists := r.cluster.access.privilegesOf(r.args["roleid"])
	dieIf(!exists, "role '%s' does not exist", r.args["roleid"])
	return privileges
}

func showRole(r *call) any {
	row := object{}
	for _, privilege := range r.namedRole() {
		row[privilege] = 1
	}
	return row
}

func (r *call) namedPrivileges() []string {
	privileges := config.SplitList(r.args["privs"])
	for _, name := range privileges {
		badParamIf(!slices.Contains(roles.Privileges(r.cluster.version), name), "privs", "invalid format - invalid privilege '%s'\n", name)
	}
	return privileges
}

func (r *call) storeRole(privileges []string) {
	slices.Sort(privileges)
	r.cluster.access.roles[r.args["roleid"]] = slices.Compact(privileges)
}

func createRole(r *call) any {
	role, privileges := r.args["roleid"], r.namedPrivileges()
	badParamIf(strings.HasPrefix(strings.ToUpper(role), "PVE"), "roleid", "cannot use role ID starting with the (case-insensitive) 'PVE' namespace")
	return r.changeFile(userFile, "create role failed", func() {
		_, exists := r.cluster.access.privilegesOf(role)
		dieIf(exists, "role '%s' already exists", role)
		r.storeRole(privileges)
	})
}

func (r *call) refuseBuiltInRole(verb string) {
	_, isBuiltIn := roles.BuiltIn(r.cluster.version)[r.args["roleid"]]
	dieIf(isBuiltIn, "auto-generated role '%s' cannot be %s", r.args["roleid"], verb)
}

func updateRole(r *call) any {
	privileges := r.namedPrivileges()
	r.refuseBuiltInRole("modified")
	return r.changeFile(userFile, "update role failed", func() {
		if present := r.namedRole(); r.args.On("append") {
			privileges = append(privileges, present...)
		}
		r.storeRole(privileges)
	})
}

func deleteRole(r *call) any {
	r.refuseBuiltInRole("deleted")
	return r.changeFile(userFile, "delete role failed", func() {
		r.namedRole()
		delete(r.cluster.access.roles, r.args["roleid"])
		r.cluster.access.dropEntries(func(e aclEntry) bool { return e.role == r.args["roleid"] })
	})
}
