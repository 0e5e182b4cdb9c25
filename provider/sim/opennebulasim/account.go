package opennebulasim

import (
	"crypto/sha256"
	"fmt"
	"strings"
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

func (c *Cloud) userTemplate(u *user) vector {
	return vector{"TOKEN_PASSWORD": digest(c.secret + u.name)}
}

func (c *Cloud) userXML(u *user, quotas string) string {
	return element("USER", fields("ID", u.id, "GID", u.gid), idList("GROUPS", u.gid),
		fields("GNAME", c.groups[u.gid], "NAME", u.name, "PASSWORD", digest(u.password), "AUTH_DRIVER", "core", "ENABLED", 1),
		c.userTemplate(u).xml("TEMPLATE"), quotas)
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
	return c.userXML(u, noQuotas+element("DEFAULT_USER_QUOTAS", noQuotas)), nil
}

func (c *Cloud) userPool(args) (any, *Error) {
	var b strings.Builder
	for _, u := range inOrder(c.users) {
		if u == c.cause.user || c.cause.user.isAdmin() {
			b.WriteString(c.userXML(u, "") + element("QUOTAS", fields("ID", u.id), noQuotas))
		}
	}
	return element("USER_POOL", b.String(), element("DEFAULT_USER_QUOTAS", noQuotas)), nil
}

func (c *Cloud) groupXML(gid int, quotas string) string {
	var members []int
	for _, u := range c.users {
		if u.gid == gid {
			members = append(members, u.id)
		}
	}
	return element("GROUP", fields("ID", gid, "NAME", c.groups[gid], "TEMPLATE", ""), idList("USERS", members...), idList("ADMINS"), quotas)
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
	return c.groupXML(gid, noQuotas+element("DEFAULT_GROUP_QUOTAS", noQuotas)), nil
}

func (c *Cloud) groupPool(args) (any, *Error) {
	var b strings.Builder
	for _, gid := range sortedKeys(c.groups) {
		if gid == c.cause.user.gid || c.cause.user.isAdmin() {
			b.WriteString(c.groupXML(gid, "") + element("QUOTAS", fields("ID", gid), noQuotas))
		}
	}
	return element("GROUP_POOL", b.String(), element("DEFAULT_GROUP_QUOTAS", noQuotas)), nil
}

// zoneXML is the same in every cloud, as it is after a real installation.
func (c *Cloud) zoneXML() string {
	return element("ZONE", fields("ID", 0, "NAME", "OpenNebula"), pick(c.version >= 602, fields("STATE", 0), ""),
		vector{"ENDPOINT": "http://localhost:2633/RPC2"}.xml("TEMPLATE"), element("SERVER_POOL"))
}

func (c *Cloud) zoneInfo(a args) (any, *Error) {
	return c.zoneXML(), pick(a.int(0) == 0, nil, missing("zone", a.int(0)))
}

func (c *Cloud) zonePool(args) (any, *Error) { return element("ZONE_POOL", c.zoneXML()), nil }

func (c *Cloud) clusterPool(args) (any, *Error) {
	cluster := element("CLUSTER", fields("ID", 0, "NAME", "default"), idList("HOSTS", sortedKeys(c.hosts)...),
		idList("DATASTORES", sortedKeys(c.datastores)...), idList("VNETS", sortedKeys(c.networks)...),
		vector{"RESERVED_CPU": "", "RESERVED_MEM": ""}.xml("TEMPLATE"))
	return element("CLUSTER_POOL", pick(c.cause.user.isAdmin(), cluster, "")), nil
}

func (c *Cloud) systemConfig(args) (any, *Error) {
	var t template
	for key, value := range (vector{
		"DEFAULT_CDROM_DEVICE_PREFIX": "hd", "DEFAULT_DEVICE_PREFIX": "sd", "DEFAULT_IMAGE_TYPE": "OS", "DEFAULT_UMASK": "177",
		"MAC_PREFIX": "02:00", "MAX_CONN": fmt.Sprint(maxConnections), "ONEGATE_ENDPOINT": oneGateEndpoint, "PORT": "2633",
		"VM_ENCRYPTED_ATTR": "CONTEXT/PASSWORD", "ONE_KEY": pick(c.cause.user.isAdmin(), c.secret, "***"),
	}) {
		t.set(key, value)
	}
	t.add("DB", vector{"BACKEND": "sqlite"})
	t.add("FEDERATION", vector{"MASTER_ONED": "", "MODE": "STANDALONE", "SERVER_ID": "-1", "ZONE_ID": "0"})
	kvm := vector{"NAME": "kvm", "TYPE": "kvm"}
	kvm.fill(vector{"LIVE_RESIZE": pick(c.version >= 600, "yes", "")})
	t.add("VM_MAD", kvm)
	for _, name := range sortedKeys(transferDrivers) {
		d := transferDrivers[name]
		t.add("TM_MAD_CONF", vector{
			"NAME": name, "LN_TARGET": d.linkTarget, "CLONE_TARGET": d.cloneTarget, "DS_MIGRATE": pick(d.migrates, "YES", "NO"),
		})
	}
	for _, name := range sortedKeys(restricted) {
		for _, key := range restricted[name] {
			t = append(t, attribute{name: "VM_RESTRICTED_ATTR", value: strings.TrimSuffix(name+"/"+key, "/")})
		}
	}
	return t.xml("OPENNEBULA_CONFIGURATION"), nil
}
