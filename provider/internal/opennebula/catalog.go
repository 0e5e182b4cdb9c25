package opennebula

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// A kind is a pool of objects that inputs refer to by name or id.
type kind struct {
	noun, method string
	// owned pools take a filter and a range.
	owned bool
}

var (
	machines       = kind{"VM", "vmpool.info", true}
	templates      = kind{"template", "templatepool.info", true}
	images         = kind{"image", "imagepool.info", true}
	networks       = kind{"network", "vnpool.info", true}
	securityGroups = kind{"security group", "secgrouppool.info", true}
	datastores     = kind{"datastore", "datastorepool.info", false}
	hosts          = kind{"host", "hostpool.info", false}
	users          = kind{"user", "userpool.info", false}
	groups         = kind{"group", "grouppool.info", false}
	// wholeMachines has the attributes that the plain listing leaves out.
	wholeMachines = kind{"VM", "vmpool.infoextended", true}
)

// Filters of a pool.
const (
	allVisible = -2
	notDone    = -1
)

// list returns the objects of a kind that we may see, as of a time after since.
func (c *Cloud) list(ctx context.Context, k kind, since time.Time) ([]*element, error) {
	return c.listings.Since(ctx, k.method, since, func(ctx context.Context) ([]*element, error) {
		var args []any
		if k.owned {
			args = []any{allVisible, none, none}
		}
		if k == machines || k == wholeMachines {
			args = append(args, notDone)
		}
		pool, err := c.get(ctx, k.method, args...)
		// Quotas are listed among users and groups.
		return slices.DeleteFunc(pool.children(), func(e *element) bool { return e.find("NAME") == nil }), err
	})
}

// A catalog is what a plan knows about the rest of the cloud.
type catalog struct {
	session
	pools map[kind][]*element
}

func (c *Cloud) newCatalog(ctx context.Context, kinds ...kind) (catalog, error) {
	s, err := c.login(ctx)
	cat := catalog{s, map[kind][]*element{}}
	if err != nil {
		return cat, err
	}
	return cat, c.fill(ctx, cat, kinds...)
}

// fill lists those of the kinds that the catalog lacks.
func (c *Cloud) fill(ctx context.Context, cat catalog, kinds ...kind) error {
	for _, k := range kinds {
		if _, ok := cat.pools[k]; !ok {
			pool, err := c.list(ctx, k, time.Now())
			if err != nil {
				return err
			}
			cat.pools[k] = pool
		}
	}
	return nil
}

// errUnlisted marks a name or id that no visible object has.
var errUnlisted = errors.New("that this user may use")

// resolve finds an object by id or name. Names are unique only per owner, so our own comes first.
func (c catalog) resolve(k kind, ref string) (*element, error) {
	if id, err := parseID(ref); err == nil && c.byID(k, id) != nil {
		return c.byID(k, id), nil
	}
	var named, own []*element
	var names, ids []string
	for _, e := range c.pools[k] {
		if names = append(names, e.text("NAME")); e.text("NAME") == ref {
			named, ids = append(named, e), append(ids, e.text("ID"))
			if e.number("UID") == c.user {
				own = append(own, e)
			}
		}
	}
	switch {
	case len(named) == 1:
		return named[0], nil
	case len(own) == 1 && k != machines:
		return own[0], nil
	case len(named) > 1:
		return nil, fmt.Errorf("%d %ss are named %q. Give one of their ids: %s", len(named), k.noun, ref, strings.Join(ids, ", "))
	}
	return nil, fmt.Errorf("there is no %s %q %w. %s", k.noun, ref, errUnlisted, lifecycle.Choices(ref, names))
}

func (c catalog) byID(k kind, id int) *element {
	return first(c.pools[k], func(e *element) bool { return e.id() == id })
}

// ownImage returns our image of that name, or nil.
func (c catalog) ownImage(name string) *element {
	return first(c.pools[images], func(e *element) bool { return e.text("NAME") == name && e.number("UID") == c.user })
}

func first(list []*element, match func(*element) bool) *element {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return list[i]
	}
	return nil
}

// parseID reads an id, which on the wire has 32 bits.
func parseID(text string) (int, error) {
	id, err := strconv.ParseUint(lifecycle.Trim(text), 10, 31)
	if err != nil {
		return none, fmt.Errorf("%q is not an OpenNebula id, which is a whole number", text)
	}
	return int(id), nil
}

// refersTo reports whether ref is the given id or name.
func refersTo(ref, id, name string) bool {
	n, err := parseID(ref)
	return ref == name || (err == nil && strconv.Itoa(n) == id)
}

// idList reads ids that are joined by commas.
func idList(texts ...string) (ids []int) {
	for text := range strings.SplitSeq(strings.Join(texts, ","), ",") {
		if id, err := parseID(text); err == nil {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func joinIDs(ids []int) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = strconv.Itoa(id)
	}
	return strings.Join(texts, ",")
}

func mebibytes(size lifecycle.Size) string { return strconv.FormatInt(int64(size/lifecycle.MiB), 10) }

func (e *element) size(path string) lifecycle.Size {
	return lifecycle.Size(max(e.number(path), 0)) * lifecycle.MiB
}
