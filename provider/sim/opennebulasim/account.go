package opennebulasim

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/xmldoc"
)

const adminName = "oneadmin"

type user struct {
	id, gid        int
	name, password string
}

func (u *user) isAdmin() bool { return u.gid == 0 }

// accountManager holds the users and groups, and answers the calls about them.
type accountManager struct {
	cloud  *Cloud
	users  map[int]*user
	groups map[int]string
}

func (m *accountManager) userNamed(name string) *user {
	for _, u := range m.users {
		if u.name == name {
			return u
		}
	}
	return nil
}

func (m *accountManager) authenticate(session string) *user {
	name, password, _ := strings.Cut(session, ":")
	if u := m.userNamed(name); u != nil && u.password == password {
		return u
	}
	return nil
}

// addUser makes the user's group too, if that is new.
func (m *accountManager) addUser(spec User) int {
	gid, group := -1, pick(spec.Group == "", "users", spec.Group)
	for id, name := range m.groups {
		if name == group {
			gid = id
		}
	}
	if gid < 0 {
		gid = firstCustomID + len(m.groups) - 2
		m.groups[gid] = group
	}
	id := len(m.users)
	m.users[id] = &user{id, gid, spec.Name, spec.Password}
	return id
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

const noQuotas = "<DATASTORE_QUOTA></DATASTORE_QUOTA><NETWORK_QUOTA></NETWORK_QUOTA><VM_QUOTA></VM_QUOTA><IMAGE_QUOTA></IMAGE_QUOTA>"

func (m *accountManager) userTemplate(u *user) tmpl.Vector {
	return tmpl.Vector{"TOKEN_PASSWORD": digest(m.cloud.secret + u.name)}
}

func (m *accountManager) userXML(u *user, quotas string) string {
	return xmldoc.Element("USER", xmldoc.Fields("ID", u.id, "GID", u.gid), xmldoc.IDList("GROUPS", u.gid),
		xmldoc.Fields("GNAME", m.groups[u.gid], "NAME", u.name, "PASSWORD", digest(u.password), "AUTH_DRIVER", "core", "ENABLED", 1),
		m.userTemplate(u).XML("TEMPLATE"), quotas)
}

func (m *accountManager) userInfo(a args) (any, *Error) {
	caller := m.cloud.cause.user
	u := pick(a.int(0) == -1, caller, m.users[a.int(0)])
	if u == nil {
		return nil, missing("user", a.int(0))
	}
	if u != caller && !caller.isAdmin() {
		return nil, m.cloud.notAuthorized(use, "USER", u.id)
	}
	return m.userXML(u, noQuotas+xmldoc.Element("DEFAULT_USER_QUOTAS", noQuotas)), nil
}

func (m *accountManager) userPool(args) (any, *Error) {
	var b strings.Builder
	for _, u := range inOrder(m.users) {
		if u == m.cloud.cause.user || m.cloud.cause.user.isAdmin() {
			b.WriteString(m.userXML(u, "") + xmldoc.Element("QUOTAS", xmldoc.Fields("ID", u.id), noQuotas))
		}
	}
	return xmldoc.Element("USER_POOL", b.String(), xmldoc.Element("DEFAULT_USER_QUOTAS", noQuotas)), nil
}

func (m *accountManager) groupXML(gid int, quotas string) string {
	var members []int
	for _, u := range m.users {
		if u.gid == gid {
			members = append(members, u.id)
		}
	}
	return xmldoc.Element("GROUP", xmldoc.Fields("ID", gid, "NAME", m.groups[gid], "TEMPLATE", ""), xmldoc.IDList("USERS", members...), xmldoc.IDList("ADMINS"), quotas)
}

func (m *accountManager) groupInfo(a args) (any, *Error) {
	caller := m.cloud.cause.user
	gid := pick(a.int(0) == -1, caller.gid, a.int(0))
	if m.groups[gid] == "" {
		return nil, missing("group", gid)
	}
	if gid != caller.gid && !caller.isAdmin() {
		return nil, m.cloud.notAuthorized(use, "GROUP", gid)
	}
	return m.groupXML(gid, noQuotas+xmldoc.Element("DEFAULT_GROUP_QUOTAS", noQuotas)), nil
}

func (m *accountManager) groupPool(args) (any, *Error) {
	var b strings.Builder
	for _, gid := range sortedKeys(m.groups) {
		if gid == m.cloud.cause.user.gid || m.cloud.cause.user.isAdmin() {
			b.WriteString(m.groupXML(gid, "") + xmldoc.Element("QUOTAS", xmldoc.Fields("ID", gid), noQuotas))
		}
	}
	return xmldoc.Element("GROUP_POOL", b.String(), xmldoc.Element("DEFAULT_GROUP_QUOTAS", noQuotas)), nil
}
