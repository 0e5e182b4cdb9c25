package opennebulasim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/xmldoc"
)

// A right is what a call needs of an object. The values are also the levels of a lock.
type right int

const (
	use right = iota + 1
	manage
	admin
)

func (r right) String() string { return [...]string{"", "USE", "MANAGE", "ADMIN"}[r] }

// An object holds what VMs, images and the rest have in common.
type object struct {
	id, uid, gid int
	name         string
	// permissions holds use, manage and admin for the owner, the group and others.
	permissions [9]int
	// granted is what the stock ACL rules give every user.
	granted right
	lock    *objectLock
}

type objectLock struct {
	level            right
	owner, requestID int
	time             int64
}

var (
	ownerOnly   = [9]int{1, 1, 0}
	usableByAll = [9]int{1, 1, 0, 1, 0, 0, 1, 0, 0}
)

func (o *object) base() *object { return o }

type resource interface {
	base() *object
	xml(c *Cloud, view view) string
}

// A view is how much of an object a reply shows.
type view int

const (
	listed view = iota
	detailed
	decrypted
)

// A kind is a type of object, with the names that messages and documents use for it.
type kind[T resource] struct {
	noun, tag, poolTag string
	uniqueNames        bool
	pool               func(*Cloud) map[int]T
}

var (
	vmKind            = kind[*vm]{"virtual machine", "VM", "VM_POOL", false, func(c *Cloud) map[int]*vm { return c.vms }}
	imageKind         = kind[*image]{"image", "IMAGE", "IMAGE_POOL", true, func(c *Cloud) map[int]*image { return c.images }}
	templateKind      = kind[*vmTemplate]{"virtual machine template", "TEMPLATE", "VMTEMPLATE_POOL", true, func(c *Cloud) map[int]*vmTemplate { return c.templates }}
	networkKind       = kind[*network]{"virtual network", "NET", "VNET_POOL", true, func(c *Cloud) map[int]*network { return c.networks }}
	securityGroupKind = kind[*securityGroup]{"security group", "SECGROUP", "SECURITY_GROUP_POOL", true, func(c *Cloud) map[int]*securityGroup { return c.secGroups }}
	datastoreKind     = kind[*datastore]{"datastore", "DATASTORE", "DATASTORE_POOL", true, func(c *Cloud) map[int]*datastore { return c.datastores }}
	hostKind          = kind[*host]{"host", "HOST", "HOST_POOL", true, func(c *Cloud) map[int]*host { return c.hosts }}
)

func missing(noun string, id int) *Error {
	err := fail(codeMissing, "Error getting %s [%d].", noun, id)
	err.object = id
	return err
}

func (c *Cloud) denied(format string, args ...any) *Error {
	return fail(codeAuthorization, "User [%d] : %s", c.cause.user.id, fmt.Sprintf(format, args...))
}

func (c *Cloud) notAuthorized(need right, tag string, id int) *Error {
	return c.denied("Not authorized to perform %s %s [%d].", need, tag, id)
}

func (u *user) may(need right, o *object) bool {
	i := int(need) - 1
	return u.isAdmin() || need <= o.granted || o.permissions[6+i] == 1 ||
		o.uid == u.id && o.permissions[i] == 1 || o.gid == u.gid && o.permissions[3+i] == 1
}

// peek finds an object and checks the caller's right to it, whether or not it is locked.
func (k kind[T]) peek(c *Cloud, id int, need right) (T, *Error) {
	found, ok := k.pool(c)[id]
	if !ok {
		return found, missing(k.noun, id)
	}
	if !c.cause.user.may(need, found.base()) {
		return found, c.notAuthorized(need, k.tag, id)
	}
	return found, nil
}

// get is peek for a call that a lock can block. Only administrators are told about the lock.
func (k kind[T]) get(c *Cloud, id int, need right) (T, *Error) {
	found, err := k.peek(c, id, need)
	if err != nil {
		return found, err
	}
	if lock := found.base().lock; lock != nil && need >= lock.level {
		return found, pick(c.cause.user.isAdmin(), c.denied("%s is locked. [%d].", k.tag, id), c.notAuthorized(need, k.tag, id))
	}
	return found, nil
}

// named finds an object by owner and name.
func (k kind[T]) named(c *Cloud, uid int, name string) (found T, ok bool) {
	for _, candidate := range k.pool(c) {
		if o := candidate.base(); o.uid == uid && o.name == name {
			return candidate, true
		}
	}
	return found, false
}

// referenced finds the object that a DISK or NIC names in key or key_ID. A bare name is looked up
// among the objects of the VM's owner alone, however visible another owner's may be.
func (k kind[T]) referenced(c *Cloud, device tmpl.Vector, key string, uid int) (found T, ok bool) {
	if id := device[key+"_ID"]; id != "" {
		found, ok = k.pool(c)[tmpl.Number(id)]
		return found, ok && fmt.Sprint(tmpl.Number(id)) == id
	}
	if owner := device[key+"_UID"]; owner != "" {
		uid = tmpl.Number(owner)
	} else if name := device[key+"_UNAME"]; name != "" {
		owner := c.accounts.userNamed(name)
		if owner == nil {
			return found, false
		}
		uid = owner.id
	}
	return k.named(c, uid, device[key])
}

// on makes the handler of a method that acts on the object in its first parameter and returns its id.
func on[T resource](c *Cloud, k kind[T], need right, act func(T, args) *Error) handler {
	return func(a args) (any, *Error) {
		found, err := k.get(c, a.int(0), need)
		if err != nil {
			return nil, err
		}
		return a.int(0), act(found, a)
	}
}

func info[T resource](c *Cloud, k kind[T]) handler {
	return func(a args) (any, *Error) {
		found, err := k.peek(c, a.int(0), use)
		if err != nil {
			return nil, err
		}
		return found.xml(c, pick(a.flag(1) && c.cause.user.isAdmin(), decrypted, detailed)), nil
	}
}

// nameProblem returns the server's objection to a name, or nothing.
func nameProblem(name string) string {
	const maxName = 128
	if name == "" {
		return "Invalid NAME, it cannot be empty"
	}
	if i := strings.IndexAny(name, "&|:\\\";/'#{}$<>\t\n\v\f\r"); i >= 0 {
		return fmt.Sprintf("Invalid NAME, char '%c' is not allowed", name[i])
	}
	return pick(len(name) > maxName, "Invalid NAME, max length is 128 chars", "")
}

// newNameProblem is nameProblem for an object that the caller is about to create.
func (k kind[T]) newNameProblem(c *Cloud, name string) string {
	if other, taken := k.named(c, c.cause.user.id, name); taken {
		return fmt.Sprintf("NAME is already taken by %s %d.", k.tag, other.base().id)
	}
	return nameProblem(name)
}

func (c *Cloud) newObject(id int, name string) object {
	return object{id: id, name: name, uid: c.cause.user.id, gid: c.cause.user.gid, permissions: ownerOnly}
}

func rename[T resource](c *Cloud, k kind[T]) handler {
	return on(c, k, manage, func(found T, a args) *Error {
		o, name := found.base(), a.text(1)
		if other, taken := k.named(c, o.uid, name); taken && k.uniqueNames && other.base() != o {
			return fail(codeAction, "%s cannot be renamed to %s because it collides with %s %d", k.noun, name, k.noun, other.base().id)
		}
		if problem := nameProblem(name); problem != "" {
			return fail(codeAction, "%s", problem)
		}
		o.name = name
		return nil
	})
}

func chmod[T resource](c *Cloud, k kind[T]) handler {
	return on(c, k, manage, func(found T, a args) *Error {
		o := found.base()
		next := o.permissions
		for i := range next {
			switch bit := a.int(i + 1); {
			case bit < -1 || bit > 1:
				return fail(codeInternal, "Error updating permissions. New permission values must be -1, 0 or 1")
			case bit == -1 || bit == next[i]:
			case i%3 == 2 && !c.cause.user.may(admin, o):
				return c.notAuthorized(admin, k.tag, o.id)
			default:
				next[i] = bit
			}
		}
		o.permissions = next
		return nil
	})
}

func chown[T resource](c *Cloud, k kind[T]) handler {
	return on(c, k, manage, func(found T, a args) *Error {
		o, caller := found.base(), c.cause.user
		uid, gid := pick(a.int(1) == o.uid, -1, a.int(1)), pick(a.int(2) == o.gid, -1, a.int(2))
		switch {
		case uid >= 0 && c.accounts.users[uid] == nil:
			return missing("user", uid)
		case gid >= 0 && c.accounts.groups[gid] == "":
			return missing("group", gid)
		case uid >= 0 && uid != caller.id && !caller.isAdmin():
			return c.notAuthorized(manage, "USER", uid)
		case gid >= 0 && gid != caller.gid && !caller.isAdmin():
			return c.notAuthorized(use, "GROUP", gid)
		}
		if other, taken := k.named(c, uid, o.name); taken && k.uniqueNames && other.base() != o {
			return fail(codeInternal, "USER [%d] already owns %s [%d] with NAME %s", uid, k.tag, other.base().id, o.name)
		}
		o.uid, o.gid = pick(uid < 0, o.uid, uid), pick(gid < 0, o.gid, gid)
		return nil
	})
}

func lockObject[T resource](c *Cloud, k kind[T]) handler {
	return func(a args) (any, *Error) {
		found, err := k.peek(c, a.int(0), manage)
		if err != nil {
			return nil, err
		}
		o, level := found.base(), a.int(1)
		if level < 1 || level > 4 {
			return nil, fail(codeAction, "Wrong lock level specified")
		}
		if o.lock != nil && a.flag(2) && c.version >= 600 {
			return nil, fail(codeAction, "%d", o.lock.time)
		}
		o.lock = &objectLock{pick(level == 4, use, right(level)), c.cause.user.id, c.cause.requestID, c.now.Unix()}
		return o.id, nil
	}
}

func unlockObject[T resource](c *Cloud, k kind[T]) handler {
	return func(a args) (any, *Error) {
		found, err := k.peek(c, a.int(0), manage)
		if err != nil {
			return nil, err
		}
		o := found.base()
		if o.lock != nil && o.lock.owner != c.cause.user.id && !c.cause.user.isAdmin() {
			return nil, fail(codeAction, "Cannot unlock: Lock is owned by another user")
		}
		o.lock = nil
		return o.id, nil
	}
}

func (o *object) headerXML(c *Cloud) string {
	return xmldoc.Fields("ID", o.id, "UID", o.uid, "GID", o.gid, "UNAME", c.accounts.users[o.uid].name, "GNAME", c.accounts.groups[o.gid], "NAME", o.name)
}

func (o *object) permissionsXML() string {
	p := o.permissions
	return xmldoc.Element("PERMISSIONS", xmldoc.Fields("OWNER_U", p[0], "OWNER_M", p[1], "OWNER_A", p[2],
		"GROUP_U", p[3], "GROUP_M", p[4], "GROUP_A", p[5], "OTHER_U", p[6], "OTHER_M", p[7], "OTHER_A", p[8]))
}

func (o *object) lockXML() string {
	if o.lock == nil {
		return ""
	}
	return xmldoc.Element("LOCK", xmldoc.Fields("LOCKED", int(o.lock.level), "OWNER", o.lock.owner, "TIME", o.lock.time, "REQ_ID", o.lock.requestID))
}

// restricted lists what only administrators may set. The empty key stands for the whole attribute.
var restricted = map[string][]string{
	"CONTEXT": {"FILES"}, "RAW": {"DATA"}, "TOPOLOGY": {"PIN_POLICY", "HUGEPAGE_SIZE"},
	"NIC":         append([]string{"MAC", "VLAN_ID", "BRIDGE", "FILTER", "FILTER_IP_SPOOFING", "FILTER_MAC_SPOOFING", "EXTERNAL"}, bandwidthKeys...),
	"NIC_ALIAS":   append([]string{"MAC", "VLAN_ID", "BRIDGE"}, bandwidthKeys...),
	"NIC_DEFAULT": {"MAC", "VLAN_ID", "BRIDGE", "FILTER", "EXTERNAL"},
	"DISK": {
		"TOTAL_BYTES_SEC", "READ_BYTES_SEC", "WRITE_BYTES_SEC", "TOTAL_IOPS_SEC", "READ_IOPS_SEC", "WRITE_IOPS_SEC",
		"SIZE_IOPS_SEC", "OPENNEBULA_MANAGED", "ORIGINAL_SIZE", "SIZE_PREV",
	},
	"DEPLOY_ID": {""}, "CPU_COST": {""}, "MEMORY_COST": {""}, "DISK_COST": {""}, "PCI": {""}, "EMULATOR": {""}, "USER_PRIORITY": {""},
}

// restrictedIn names an attribute of given whose restricted values are not those of base. Leaving one out is a change too.
func (c *Cloud) restrictedIn(given, base tmpl.Template) string {
	if c.cause.user.isAdmin() {
		return ""
	}
	for _, a := range given {
		for _, key := range restricted[a.Name] {
			if slices.Equal(given.Values(a.Name, key), base.Values(a.Name, key)) {
				continue
			}
			return pick(key == "" || base != nil, a.Name, key)
		}
	}
	return ""
}
