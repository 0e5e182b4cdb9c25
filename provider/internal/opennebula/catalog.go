package opennebula

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// A kind is a pool of objects that inputs refer to by name or id.
type kind struct {
	noun, method string
	// filter says whose objects to list, for a pool that takes that and a range.
	filter int
}

var (
	machines       = kind{"VM", "vmpool.info", allVisible}
	templates      = kind{"template", "templatepool.info", allVisible}
	images         = kind{"image", "imagepool.info", allVisible}
	networks       = kind{"network", "vnpool.info", allVisible}
	securityGroups = kind{"security group", "secgrouppool.info", allVisible}
	datastores     = kind{"datastore", "datastorepool.info", unfiltered}
	hosts          = kind{"host", "hostpool.info", unfiltered}
	users          = kind{"user", "userpool.info", unfiltered}
	groups         = kind{"group", "grouppool.info", unfiltered}
	// wholeMachines has the attributes that the plain listing leaves out.
	wholeMachines = kind{"VM", "vmpool.infoextended", allVisible}
	ownMachines   = kind{"VM", "vmpool.infoextended", mine}
)

// Filters of a pool.
const (
	unfiltered = 0
	mine       = -3
	allVisible = -2
	notDone    = -1
)

// An inventory holds what a run has learnt about the cloud, for all its operations to share. It is safe for concurrent use.
type inventory struct {
	client   *client
	sessions lifecycle.Shared[session]
	listings lifecycle.Shared[listing]
	readings imageReadings
}

// A listing is the objects of a kind that we may see.
type listing struct {
	asked   time.Time
	objects []*element
}

// list returns a listing that was made after since. With the zero time, any of this run will do.
func (inv *inventory) list(ctx context.Context, k kind, since time.Time) (listing, error) {
	return inv.listings.Since(ctx, fmt.Sprint(k.method, k.filter), since, func(ctx context.Context) (listing, error) {
		var args []any
		if k.filter != unfiltered {
			args = []any{k.filter, none, none}
		}
		if k.noun == machines.noun {
			args = append(args, notDone)
		}
		asked := time.Now()
		pool, err := inv.client.get(ctx, k.method, args...)
		// Quotas are listed among users and groups.
		return listing{asked, slices.DeleteFunc(pool.children(), func(e *element) bool { return e.find("NAME") == nil })}, err
	})
}

// A catalog is what a plan knows about the rest of the cloud.
type catalog struct {
	session session
	pools   map[kind][]*element
	// since is the time after which its listings were made. It is zero while any of this run will do.
	since time.Time
	// mustReread picks the images that are read again, however recent the listing.
	mustReread func(*element) bool
}

// newCatalog returns a catalog with new listings of the kinds.
func (inv *inventory) newCatalog(ctx context.Context, kinds ...kind) (catalog, error) {
	cat, err := inv.sharedCatalog(ctx)
	if err != nil {
		return cat, err
	}
	cat.since = time.Now()
	return cat, inv.fill(ctx, cat, kinds...)
}

// sharedCatalog returns a catalog that makes do with the listings of this run.
func (inv *inventory) sharedCatalog(ctx context.Context) (catalog, error) {
	s, err := inv.login(ctx)
	return catalog{session: s, pools: map[kind][]*element{}}, err
}

// renew makes a shared catalog list everything again, and reports whether it was one.
// A plan that finds fault asks for that, since what it misses may have been made meanwhile.
func (c *catalog) renew() bool {
	if !c.since.IsZero() {
		return false
	}
	c.since = time.Now()
	clear(c.pools)
	return true
}

// fill lists those of the kinds that the catalog lacks.
func (inv *inventory) fill(ctx context.Context, cat catalog, kinds ...kind) error {
	for _, k := range kinds {
		if _, ok := cat.pools[k]; ok {
			continue
		}
		var listed listing
		var err error
		if k == images {
			listed.objects, err = inv.listImages(ctx, cat.since, cat.mustReread)
		} else {
			listed, err = inv.list(ctx, k, cat.since)
		}
		if err != nil {
			return err
		}
		cat.pools[k] = listed.objects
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
		names = append(names, e.text("NAME"))
		if e.text("NAME") == ref {
			named, ids = append(named, e), append(ids, e.text("ID"))
			if e.number("UID") == c.session.user {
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
	remedy := input.Choices(ref, names)
	if k == images {
		remedy += ". If it is a Disk or an Image of this stack, run `pulumi up --refresh`"
	}
	return nil, fmt.Errorf("there is no %s %q %w. %s", k.noun, ref, errUnlisted, remedy)
}

func (c catalog) byID(k kind, id int) *element {
	return first(c.pools[k], func(e *element) bool { return e.id() == id })
}

// ownImage returns our image of that name, or nil.
func (c catalog) ownImage(name string) *element {
	return first(c.pools[images], func(e *element) bool { return e.text("NAME") == name && e.number("UID") == c.session.user })
}

func first(list []*element, match func(*element) bool) *element {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return list[i]
	}
	return nil
}

// parseID reads an id, which on the wire has 32 bits.
func parseID(text string) (int, error) {
	id, err := strconv.ParseUint(input.Trim(text), 10, 31)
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

func mebibytes(size input.Size) string { return strconv.FormatInt(int64(size/input.MiB), 10) }

func (e *element) size(path string) input.Size {
	return input.Size(max(e.number(path), 0)) * input.MiB
}
