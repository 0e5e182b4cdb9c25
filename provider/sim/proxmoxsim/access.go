package proxmoxsim

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/form"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/identity"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/roles"
)

// AdminUser has the Administrator role, as has its token [Cluster.Token]. It is not root@pam.
const AdminUser = "pulumi@pve"

const (
	adminToken = AdminUser + "!sim"
	ticketLife = 2 * time.Hour
)

// User is an account that logs in with a password.
type User struct {
	// ID is like "alice@pve".
	ID       string  `yaml:"id"`
	Password string  `yaml:"password"`
	Grants   []Grant `yaml:"grants"`
}

// Token is an API token of an existing user.
type Token struct {
	// ID is like "alice@pve!ci".
	ID string `yaml:"id"`
	// Secret is generated if it is empty.
	Secret string `yaml:"secret"`
	// Separated tokens hold only the privileges that both they and their user were granted.
	// Others hold those of their user.
	Separated bool    `yaml:"separated"`
	Grants    []Grant `yaml:"grants"`
}

// Grant gives privileges on a path and below, unless a grant further down replaces them.
type Grant struct {
	// Path is like "/", "/vms/100", "/pool/dev" or "/storage/local".
	Path string `yaml:"path"`
	// Role is a built-in role, such as Administrator, PVEVMAdmin, PVEDatastoreUser or NoAccess.
	Role string `yaml:"role"`
	// Privileges may name those of any release; the ones that this release lacks give nothing.
	Privileges []string `yaml:"privileges"`
	// Except takes privileges out of the role.
	Except []string `yaml:"except"`
}

// accessControl holds the users, tokens and logins, and says who holds which privilege.
type accessControl struct {
	cluster  *Cluster
	accounts map[string]*account
	tickets  map[string]ticket
	tags     TagAccess
}

type account struct {
	secret    string
	separated bool
	// acl holds sets of privileges by path.
	acl map[string]map[string]bool
}

type ticket struct {
	user, csrf string
	issued     time.Time
}

func (ac *accessControl) newACL(grants []Grant) map[string]map[string]bool {
	acl := map[string]map[string]bool{}
	known := slices.Concat(roles.Privileges(800), roles.Privileges(900))
	for _, grant := range grants {
		pattern, isRole := roles.Patterns[cmp.Or(grant.Role, "NoAccess")]
		dieIf(!isRole, "unknown role %q: use one of %s", grant.Role, choices(roles.Patterns))
		dieIf(!strings.HasPrefix(grant.Path, "/"), "the path of a grant starts with a slash, unlike %q", grant.Path)
		for _, name := range slices.Concat(grant.Privileges, grant.Except) {
			dieIf(!slices.Contains(known, name), "unknown privilege %q", name)
		}
		path, inRole := "/"+strings.Trim(grant.Path, "/"), regexp.MustCompile("^("+pattern+")$")
		if acl[path] == nil {
			acl[path] = map[string]bool{}
		}
		for _, name := range roles.Privileges(ac.cluster.version) {
			if (inRole.MatchString(name) || slices.Contains(grant.Privileges, name)) && !slices.Contains(grant.Except, name) {
				acl[path][name] = true
			}
		}
	}
	return acl
}

func (ac *accessControl) addBuiltinAccounts() {
	for _, id := range []string{rootUser, AdminUser} {
		ac.addUser(User{ID: id, Password: ac.cluster.identity.Password, Grants: []Grant{{Path: "/", Role: "Administrator"}}})
	}
	ac.addToken(Token{ID: adminToken, Secret: ac.cluster.identity.TokenSecret})
}

var userPattern = regexp.MustCompile(`^[^\s:/!@]+@[A-Za-z][\w.-]+$`)

func (ac *accessControl) addUser(user User) {
	dieIf(!userPattern.MatchString(user.ID), "%q is not a user id like alice@pve", user.ID)
	ac.accounts[user.ID] = &account{secret: user.Password, acl: ac.newACL(user.Grants)}
}

func (ac *accessControl) addToken(token Token) string {
	user, name, _ := strings.Cut(token.ID, "!")
	dieIf(name == "" || ac.accounts[user] == nil, "%q is not a token id of an existing user, like alice@pve!ci", token.ID)
	dieIf(!token.Separated && len(token.Grants) > 0, "the grants of token %q count only if it is separated", token.ID)
	secret := cmp.Or(token.Secret, identity.NewUUID())
	ac.accounts[token.ID] = &account{secret: secret, separated: token.Separated, acl: ac.newACL(token.Grants)}
	return token.ID + "=" + secret
}

// Token returns the administrator's API token, as user@realm!name=secret.
func (c *Cluster) Token() string { return adminToken + "=" + c.identity.TokenSecret }

// Password returns the password of [AdminUser] and of root@pam.
func (c *Cluster) Password() string { return c.identity.Password }

// AddUser creates or replaces a user.
func (c *Cluster) AddUser(user User) error { return c.stage(func(*proc) { c.access.addUser(user) }) }

// AddToken creates or replaces a token, and returns it as user@realm!name=secret.
func (c *Cluster) AddToken(token Token) (value string, err error) {
	err = c.stage(func(*proc) { value = c.access.addToken(token) })
	return value, err
}

// ExpireTickets ends every login, as if its two hours had passed.
func (c *Cluster) ExpireTickets() {
	c.enter()
	defer c.leave()
	clear(c.access.tickets)
}

// authenticate sets the caller, or says why there is none.
func (r *call) authenticate(req *http.Request) (denied string) {
	if r.route != nil && r.route.path == "/access/ticket" {
		return ""
	}
	if value, isToken := strings.CutPrefix(req.Header.Get("Authorization"), "PVEAPIToken"); isToken && value != "" {
		id, secret, _ := strings.Cut(form.Unescape(value[1:]), "=")
		if a := r.cluster.access.accounts[id]; a == nil || a.secret != secret || !strings.Contains(id, "!") {
			return "Authentication failed!"
		}
		r.user = id
		return ""
	}
	cookie, err := req.Cookie("PVEAuthCookie")
	if err != nil {
		return "No ticket"
	}
	t, issued := r.cluster.access.tickets[form.Unescape(cookie.Value)]
	if !issued || time.Since(t.issued) > ticketLife {
		return "permission denied - invalid PVE ticket"
	}
	if r.method != http.MethodGet && req.Header.Get("CSRFPreventionToken") != t.csrf {
		return "Permission denied - invalid csrf token"
	}
	r.user = t.user
	return ""
}

func login(r *call) any {
	user, password := r.args["username"], r.args["password"]
	if !strings.Contains(user, "@") {
		user += "@" + r.args["realm"]
	}
	old := r.cluster.access.tickets[password]
	renewal := old.user == user && time.Since(old.issued) <= ticketLife
	if a := r.cluster.access.accounts[user]; !renewal && (a == nil || password == "" || a.secret != password || strings.Contains(user, "!")) {
		r.sleep(authDelay)
		panic(&Error{Status: http.StatusUnauthorized, Message: "authentication failure"})
	}
	value := fmt.Sprintf("PVE:%s:%08X::%s", user, time.Now().Unix(), rand.Text())
	// A user's CSRF token goes with any of their tickets.
	t := ticket{user: user, issued: time.Now(), csrf: fmt.Sprintf("%08X:%s", r.cluster.born.Unix(), config.DigestOf(user, r.cluster.identity.Password))}
	r.cluster.access.tickets[value] = t
	return object{"username": user, "ticket": value, "CSRFPreventionToken": t.csrf, "clustername": r.cluster.name, "cap": object{}}
}

// inherited finds the nearest grant at or above a path.
func (a *account) inherited(path string) map[string]bool {
	for {
		if set, found := a.acl[path]; found || path == "/" {
			return set
		}
		path = cmp.Or(path[:max(strings.LastIndex(path, "/"), 0)], "/")
	}
}

func (ac *accessControl) holds(id, path, privilege string) bool {
	a := ac.accounts[id]
	if user, _, isToken := strings.Cut(id, "!"); isToken {
		if byUser := ac.holds(user, path, privilege); !byUser || !a.separated {
			return byUser
		}
	}
	if a.inherited(path)[privilege] {
		return true
	}
	for name, pool := range ac.cluster.pools {
		if pool.members[path] && a.inherited("/pool/" + name)[privilege] {
			return true
		}
	}
	return false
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
		for _, a := range r.cluster.access.accounts {
			for path := range a.acl {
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

func listUsers(r *call) any {
	rows := []object{}
	self, _, _ := strings.Cut(r.user, "!")
	for _, id := range sortedKeys(r.cluster.access.accounts) {
		if !strings.Contains(id, "!") && (id == self || r.can("/access/groups", "User.Modify", "Sys.Audit")) {
			rows = append(rows, object{"userid": id, "enable": 1, "expire": 0})
		}
	}
	return rows
}
