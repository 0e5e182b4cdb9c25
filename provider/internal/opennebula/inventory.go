package opennebula

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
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

// session is who we are, and where.
type session struct {
	release     []int
	user, group int
	// admin is set for those who may send restricted attributes.
	admin    bool
	identity CloudIdentity
}

func (s session) atLeast(major, minor int) bool {
	return slices.Compare(s.release, []int{major, minor}) >= 0
}

// anyTimeInRun is the value of since that any listing of this run is recent enough for.
var anyTimeInRun time.Time

// list returns a listing that was made after since.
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

// newCatalog returns a catalog with new listings of the kinds.
func (inv *inventory) newCatalog(ctx context.Context, kinds ...kind) (catalog, error) {
	cat, err := inv.sharedCatalog(ctx)
	if err != nil {
		return cat, err
	}
	cat.since = time.Now()
	return cat, inv.fill(ctx, cat, kinds...)
}

// sharedCatalog returns a catalog that reuses the listings of this run.
func (inv *inventory) sharedCatalog(ctx context.Context) (catalog, error) {
	s, err := inv.login(ctx)
	return catalog{session: s, pools: map[kind][]*element{}}, err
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

func (inv *inventory) login(ctx context.Context) (session, error) {
	return inv.sessions.Once(ctx, "", func(ctx context.Context) (s session, err error) {
		version, err := inv.client.getText(ctx, "system.version")
		if err != nil {
			return s, err
		}
		s.release = make([]int, 2)
		if _, err := fmt.Sscanf(version, "%d.%d", &s.release[0], &s.release[1]); err != nil || !s.atLeast(5, 12) {
			return s, fmt.Errorf("%s runs OpenNebula %.40q, and this provider needs 5.12 or later", inv.client.endpoint, version)
		}
		user, err := inv.client.get(ctx, "user.info", none)
		s.user = user.id()
		s.group = user.number("GID")
		s.admin = s.user == 0 || first(user.all("GROUPS/ID"), func(id *element) bool { return id.Text == "0" }) != nil
		s.identity = CloudIdentity{Endpoint: lifecycle.Hash(inv.client.endpoint), User: s.user}
		if key := user.text("TEMPLATE/TOKEN_PASSWORD"); key != "" {
			s.identity.Key = lifecycle.Hash(key)
		}
		return s, err
	})
}

func (inv *inventory) waitForImage(ctx context.Context, id int, awaited lifecycle.Awaited, done func(*element) bool) (image *element, err error) {
	err = lifecycle.Wait(ctx, awaited, func(ctx context.Context) (lifecycle.Seen, error) {
		image, err = inv.inspectImage(ctx, id)
		if err != nil || image == nil || done(image) {
			return lifecycle.Seen{Done: true}, err
		}
		if users := usersOf(image); users != "" {
			return lifecycle.NotYet("%s by VM %s", imageState(image), users)
		}
		return lifecycle.NotYet("%s", imageState(image))
	})
	return image, err
}

func (inv *inventory) waitForIdleImage(ctx context.Context, id int) (*element, error) {
	awaited := lifecycle.Awaited{What: fmt.Sprintf("the datastore to finish its work on image %d", id)}
	return inv.waitForImage(ctx, id, awaited, func(image *element) bool { return !imageBusy(image) })
}

// copyOnce sends a request that makes an image of that name, and returns the image once it is written.
func (inv *inventory) copyOnce(ctx context.Context, name, method string, args ...any) (*element, error) {
	id := none
	err := allocateOnce(ctx, func(ctx context.Context) (err error) {
		id, err = inv.client.allocate(ctx, method, args...)
		return err
	}, func(ctx context.Context) (bool, error) {
		cat, err := inv.newCatalog(ctx, images)
		id = cat.ownImage(name).id()
		return id != none, err
	})
	if err != nil {
		return nil, err
	}
	return inv.waitForIdleImage(ctx, id)
}

// inspectImage returns nil for one that is gone.
func (inv *inventory) inspectImage(ctx context.Context, id int) (*element, error) {
	asked := time.Now()
	image, err := inv.client.get(ctx, "image.info", id)
	if hasCode(err, codeMissing) {
		err = nil
	}
	if err == nil || hasCode(err, codeAuthorization) {
		inv.readings.note(id, imageReading{asked, image})
	}
	return image, err
}

// listImages returns the images of a listing that was made after since. Those that mustReread picks are read anew.
func (inv *inventory) listImages(ctx context.Context, since time.Time, mustReread func(*element) bool) ([]*element, error) {
	began := time.Now()
	listed, err := inv.list(ctx, images, since)
	if err != nil {
		return nil, err
	}
	if mustReread != nil && listed.asked.Before(began) {
		for _, image := range inv.readings.correct(listed) {
			if !mustReread(image) {
				continue
			}
			if _, err := inv.inspectImage(ctx, image.id()); err != nil && !hasCode(err, codeAuthorization) {
				return nil, err
			}
		}
	}
	return inv.readings.correct(listed), nil
}

// imageReadings holds each image as it was last read on its own. That corrects the run's one listing of them.
type imageReadings struct {
	mu   sync.Mutex
	byID map[int]imageReading
}

type imageReading struct {
	asked time.Time
	// image is nil for one that is gone.
	image *element
}

func (l *imageReadings) note(id int, reading imageReading) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byID == nil {
		l.byID = map[int]imageReading{}
	}
	if !reading.asked.Before(l.byID[id].asked) {
		l.byID[id] = reading
	}
}

// correct returns a listing's images, newest first, with what has been seen since.
func (l *imageReadings) correct(listed listing) []*element {
	all := map[int]*element{}
	for _, image := range listed.objects {
		all[image.id()] = image
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, reading := range l.byID {
		if !reading.asked.Before(listed.asked) {
			all[id] = reading.image
		}
	}
	var list []*element
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(all))) {
		if all[id] != nil {
			list = append(list, all[id])
		}
	}
	return list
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

// renew makes a shared catalog list everything again, and reports whether it was one.
// That is done when a plan has problems, since an object that it misses may have been made since the listing.
func (c *catalog) renew() bool {
	if !c.since.IsZero() {
		return false
	}
	c.since = time.Now()
	clear(c.pools)
	return true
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
			named = append(named, e)
			ids = append(ids, e.text("ID"))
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
