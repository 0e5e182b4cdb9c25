package proxmoxsim

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/form"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/identity"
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
	// groups has each group's comment, roles the privileges of those that are not built in, and acl the entries of each path.
	groups config.Settings
	roles  map[string][]string
	acl    map[string][]aclEntry
}

// account is a user or a token.
type account struct {
	secret string
	// conf has what the API shows of it.
	conf config.Settings
}

// isLive reports whether an account exists, and is neither disabled nor expired.
func (a *account) isLive() bool {
	if a == nil {
		return false
	}
	expiry := a.conf.Number("expire", 0)
	return a.conf["enable"] != "0" && (expiry == 0 || int64(expiry) >= time.Now().Unix())
}

type ticket struct {
	user, csrf string
	issued     time.Time
}

func (ac *accessControl) addBuiltinAccounts() {
	ac.addUser(User{ID: rootUser, Password: ac.cluster.identity.Password})
	ac.addUser(User{ID: AdminUser, Password: ac.cluster.identity.Password, Grants: []Grant{{Path: "/", Role: "Administrator"}}})
	ac.addToken(Token{ID: adminToken, Secret: ac.cluster.identity.TokenSecret})
}

var userPattern = regexp.MustCompile(`^[^\s:/!@]+@[A-Za-z][\w.-]+$`)

func (ac *accessControl) addUser(user User) {
	dieIf(!userPattern.MatchString(user.ID), "%q is not a user id like alice@pve", user.ID)
	ac.accounts[user.ID] = &account{secret: user.Password, conf: config.Settings{"enable": "1", "expire": "0"}}
	ac.setGrants(user.ID, user.Grants)
}

func (ac *accessControl) addToken(token Token) string {
	user, name, _ := strings.Cut(token.ID, "!")
	dieIf(name == "" || ac.accounts[user] == nil, "%q is not a token id of an existing user, like alice@pve!ci", token.ID)
	dieIf(!token.Separated && len(token.Grants) > 0, "the grants of token %q count only if it is separated", token.ID)
	secret := cmp.Or(token.Secret, identity.NewUUID())
	ac.accounts[token.ID] = &account{secret: secret, conf: config.Settings{"expire": "0", "privsep": fmt.Sprint(flag(token.Separated))}}
	ac.setGrants(token.ID, token.Grants)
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
		owner, _, isToken := strings.Cut(id, "!")
		accounts := r.cluster.access.accounts
		if !isToken || !accounts[id].isLive() || !accounts[owner].isLive() || accounts[id].secret != secret {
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
	if !issued || time.Since(t.issued) > ticketLife || !r.cluster.access.accounts[t.user].isLive() {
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
	if a := r.cluster.access.accounts[user]; !renewal && (!a.isLive() || password == "" || a.secret != password || strings.Contains(user, "!")) {
		r.sleep(authDelay)
		panic(&Error{Status: http.StatusUnauthorized, Message: "authentication failure"})
	}
	value := fmt.Sprintf("PVE:%s:%08X::%s", user, time.Now().Unix(), rand.Text())
	// A user's CSRF token goes with any of their tickets.
	t := ticket{user: user, issued: time.Now(), csrf: fmt.Sprintf("%08X:%s", r.cluster.born.Unix(), config.DigestOf(user, r.cluster.identity.Password))}
	r.cluster.access.tickets[value] = t
	return object{"username": user, "ticket": value, "CSRFPreventionToken": t.csrf, "clustername": r.cluster.name, "cap": object{}}
}
