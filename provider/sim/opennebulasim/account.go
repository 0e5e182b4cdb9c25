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

func (c *Cloud) userNamed(name string) *user {
	for _, u := range c.users {
		if u.name == name {
			return u
		}
	}
	return nil
}

func (c *Cloud) authenticate(session string) *user {
	name, password, _ := strings.Cut(session, ":")
	if u := c.userNamed(name); u != nil && u.password == password {
		return u
	}
	return nil
}

// addUser makes the user's group too, if that is new.
func (c *Cloud) addUser(spec User) int {
	gid, group := -1, pick(spec.Group == "", "users", spec.Group)
	for id, name := range c.groups {
		if name == group {
			gid = id
		}
	}
	if gid < 0 {
		gid = firstCustomID + len(c.groups) - 2
		c.groups[gid] = group
	}
	id := len(c.users)
	c.users[id] = &user{id, gid, spec.Name, spec.Password}
	return id
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

const noQuotas = "<DATASTORE_QUOTA></DATASTORE_QUOTA><NETWORK_QUOTA></NETWORK_QUOTA><VM_QUOTA></VM_QUOTA><IMAGE_QUOTA></IMAGE_QUOTA>"

func (c *Cloud) userTemplate(u *user) tmpl.Vector {
	return tmpl.Vector{"TOKEN_PASSWORD": digest(c.secret + u.name)}
}

func (c *Cloud) userXML(u *user, quotas string) string {
	return xmldoc.Element("USER", xmldoc.Fields("ID", u.id, "GID", u.gid), xmldoc.IDList("GROUPS", u.gid),
		xmldoc.Fields("GNAME", c.groups[u.gid], "NAME", u.name, "PASSWORD", digest(u.password), "AUTH_DRIVER", "core", "ENABLED", 1),
		c.userTemplate(u).XML("TEMPLATE"), quotas)
}

func (c *Cloud) userInfo(a args) (any, *Error) {
	caller := c.cause.user
	u := pick(a.int(0) == -1, caller, c.users[a.int(0)])
	if u == nil {
		return nil, missing("user", a.int(0))
	}
	if u != caller && !caller.isAdmin() {
		return nil, c.notAuthorized(use, "USER", u.id)
	}
	return c.userXML(u, noQuotas+xmldoc.Element("DEFAULT_USER_QUOTAS", noQuotas)), nil
}

func (c *Cloud) userPool(args) (any, *Error) {
	var b strings.Builder
	for _, u := range inOrder(c.users) {
		if u == c.cause.user || c.cause.user.isAdmin() {
			b.WriteString(c.userXML(u, "") + xmldoc.Element("QUOTAS", xmldoc.Fields("ID", u.id), noQuotas))
		}
	}
	return xmldoc.Element("USER_POOL", b.String(), xmldoc.Element("DEFAULT_USER_QUOTAS", noQuotas)), nil
}

func (c *Cloud) groupXML(gid int, quotas string) string {
	var members []int
	for _, u := range c.users {
		if u.gid == gid {
			members = append(members, u.id)
		}
	}
	return xmldoc.Element("GROUP", xmldoc.Fields("ID", gid, "NAME", c.groups[gid], "TEMPLATE", ""), xmldoc.IDList("USERS", members...), xmldoc.IDList("ADMINS"), quotas)
}

func (c *Cloud) groupInfo(a args) (any, *Error) {
	caller := c.cause.user
	gid := pick(a.int(0) == -1, caller.gid, a.int(0))
	if c.groups[gid] == "" {
		return nil, missing("group", gid)
	}
	if gid != caller.gid && !caller.isAdmin() {
		return nil, c.notAuthorized(use, "GROUP", gid)
	}
	return c.groupXML(gid, noQuotas+xmldoc.Element("DEFAULT_GROUP_QUOTAS", noQuotas)), nil
}

func (c *Cloud) groupPool(args) (any, *Error) {
	var b strings.Builder
	for _, gid := range sortedKeys(c.groups) {
		if gid == c.cause.user.gid || c.cause.user.isAdmin() {
			b.WriteString(c.groupXML(gid, "") + xmldoc.Element("QUOTAS", xmldoc.Fields("ID", gid), noQuotas))
		}
	}
	return xmldoc.Element("GROUP_POOL", b.String(), xmldoc.Element("DEFAULT_GROUP_QUOTAS", noQuotas)), nil
}

// zoneXML is the same in every cloud, as it is after a real installation.
func (c *Cloud) zoneXML() string {
	return xmldoc.Element("ZONE", xmldoc.Fields("ID", 0, "NAME", "OpenNebula"), pick(c.version >= 602, xmldoc.Fields("STATE", 0), ""),
		tmpl.Vector{"ENDPOINT": "http://localhost:2633/RPC2"}.XML("TEMPLATE"), xmldoc.Element("SERVER_POOL"))
}

func (c *Cloud) zoneInfo(a args) (any, *Error) {
	return c.zoneXML(), pick(a.int(0) == 0, nil, missing("zone", a.int(0)))
}

func (c *Cloud) zonePool(args) (any, *Error) { return xmldoc.Element("ZONE_POOL", c.zoneXML()), nil }

func (c *Cloud) clusterPool(args) (any, *Error) {
	cluster := xmldoc.Element("CLUSTER", xmldoc.Fields("ID", 0, "NAME", "default"), xmldoc.IDList("HOSTS", sortedKeys(c.hosts)...),
		xmldoc.IDList("DATASTORES", sortedKeys(c.datastores)...), xmldoc.IDList("VNETS", sortedKeys(c.networks)...),
		tmpl.Vector{"RESERVED_CPU": "", "RESERVED_MEM": ""}.XML("TEMPLATE"))
	return xmldoc.Element("CLUSTER_POOL", pick(c.cause.user.isAdmin(), cluster, "")), nil
}

func (c *Cloud) systemConfig(args) (any, *Error) {
	var t tmpl.Template
	for key, value := range (tmpl.Vector{
		"DEFAULT_CDROM_DEVICE_PREFIX": "hd", "DEFAULT_DEVICE_PREFIX": "sd", "DEFAULT_IMAGE_TYPE": "OS", "DEFAULT_UMASK": "177",
		"MAC_PREFIX": "02:00", "MAX_CONN": fmt.Sprint(maxConnections), "ONEGATE_ENDPOINT": oneGateEndpoint, "PORT": "2633",
		"VM_ENCRYPTED_ATTR": "CONTEXT/PASSWORD", "ONE_KEY": pick(c.cause.user.isAdmin(), c.secret, "***"),
	}) {
		t.Set(key, value)
	}
	t.Add("DB", tmpl.Vector{"BACKEND": "sqlite"})
	t.Add("FEDERATION", tmpl.Vector{"MASTER_ONED": "", "MODE": "STANDALONE", "SERVER_ID": "-1", "ZONE_ID": "0"})
	kvm := tmpl.Vector{"NAME": "kvm", "TYPE": "kvm"}
	kvm.Fill(tmpl.Vector{"LIVE_RESIZE": pick(c.version >= 600, "yes", "")})
	t.Add("VM_MAD", kvm)
	for _, name := range sortedKeys(transferDrivers) {
		d := transferDrivers[name]
		t.Add("TM_MAD_CONF", tmpl.Vector{
			"NAME": name, "LN_TARGET": d.linkTarget, "CLONE_TARGET": d.cloneTarget, "DS_MIGRATE": pick(d.migrates, "YES", "NO"),
		})
	}
	for _, name := range sortedKeys(restricted) {
		for _, key := range restricted[name] {
			t = append(t, tmpl.Attribute{Name: "VM_RESTRICTED_ATTR", Value: strings.TrimSuffix(name+"/"+key, "/")})
		}
	}
	return t.XML("OPENNEBULA_CONFIGURATION"), nil
}
