package opennebula

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// ImageSpec is a declared Image, which has a URL, or Disk, which is persistent and has a size.
// Empty fields are left as they are.
type ImageSpec struct {
	Name, DefaultName string
	Datastore         string
	URL               string
	// Type is OS, CDROM or DATABLOCK.
	Type       string
	Persistent bool
	Size       lifecycle.Size
	Marker     string
}

// ImageRecord is what state remembers about an Image or a Disk.
type ImageRecord struct {
	Identity
	// Image is the id of the image that holds the data now.
	Image int `json:"image"`
	// Size is the largest seen. On storage that is not shared, an image's own lags behind a resize.
	Size        lifecycle.Size `json:"size"`
	DatastoreID int            `json:"datastoreId"`
	Datastore   string         `json:"datastore"`
	Name        string         `json:"name"`
	Imported    bool           `json:"imported,omitempty"`
	Unfinished  bool           `json:"unfinished,omitempty"`
	// Unwritten is set until the datastore has been seen to finish a new image.
	Unwritten bool `json:"unwritten,omitempty"`
	// Downloaded says that the image came from a URL or path, so that its origin is known.
	Downloaded bool `json:"downloaded,omitempty"`
}

// IsOn reports whether ref names the image's datastore.
func (r ImageRecord) IsOn(ref string) bool {
	return refersTo(ref, strconv.Itoa(r.DatastoreID), r.Datastore)
}

// ImageOutcome is what is known about an Image or a Disk after an operation.
type ImageOutcome struct {
	// ID is the resource's, which is the id of its first image.
	ID     int
	Source string
	Type   string
	Record ImageRecord
	// Moves is set by a preview that would give the data another image.
	Moves bool
}

// image returns nil for one that is gone.
func (c *Cloud) image(ctx context.Context, id int) (*element, error) {
	image, err := c.get(ctx, "image.info", id)
	if hasCode(err, codeMissing) {
		return nil, nil
	}
	return image, err
}

func (c *Cloud) watchImage(ctx context.Context, id int, awaited lifecycle.Awaited, done func(*element) bool) (image *element, err error) {
	err = lifecycle.Wait(ctx, awaited, func(ctx context.Context) (lifecycle.Seen, error) {
		if image, err = c.image(ctx, id); err != nil || image == nil || done(image) {
			return lifecycle.Seen{Done: true}, err
		}
		if users := usersOf(image); users != "" {
			return lifecycle.NotYet("%s by VM %s", imageState(image), users)
		}
		return lifecycle.NotYet("%s", imageState(image))
	})
	return image, err
}

func usersOf(image *element) string {
	var ids []string
	for _, id := range image.all("VMS/ID") {
		ids = append(ids, id.Text)
	}
	return strings.Join(ids, ", ")
}

func (c *Cloud) settledImage(ctx context.Context, id int) (*element, error) {
	awaited := lifecycle.Awaited{What: fmt.Sprintf("the datastore to finish its work on image %d", id)}
	return c.watchImage(ctx, id, awaited, func(image *element) bool { return !imageBusy(image) })
}

func (c *Cloud) awaitUnused(ctx context.Context, id int, remedy string) error {
	awaited := lifecycle.Awaited{What: fmt.Sprintf("image %d to be unused", id), Timeout: releasePatience, Remedy: remedy}
	_, err := c.watchImage(ctx, id, awaited, func(image *element) bool { return usersOf(image) == "" })
	return err
}

// deleteImage ends only when the image can no longer be read, since until then its name is taken.
func (c *Cloud) deleteImage(ctx context.Context, id int) error {
	return lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		image, err := c.settledImage(ctx, id)
		if err != nil || image == nil {
			return err
		}
		if err := checkUnlocked(image, "oneimage"); err != nil {
			return err
		}
		if usersOf(image) != "" {
			if err := c.awaitUnused(ctx, id, "OpenNebula deletes no image that a VM has a disk from. Drop that disk, or destroy or rebuild the VM"); err != nil {
				return err
			}
		}
		if err := c.send(ctx, "image.delete", id); err != nil && !hasCode(err, codeMissing) {
			return err
		}
		if image, err = c.settledImage(ctx, id); err != nil || image == nil {
			return err
		}
		return lifecycle.Classify(lifecycle.Unavailable, fmt.Errorf("image %d is still there, in state %s. "+
			"Look at its datastore, then run the command again", id, imageState(image)))
	}})
}

// generations lists the images that a Disk's data has had, the current one last. A move makes a
// new image, and commits by marking it with the Disk's id and its own, so that no clone of it matches.
// Anybody can write such a mark, so it counts only on the known image and on those of our own user or group.
func (c catalog) generations(disk, known int) (list []*element) {
	for _, image := range c.pools[images] {
		trusted := image.id() == known || image.number("UID") == c.user || image.number("GID") == c.group
		if image.id() == disk || (trusted && image.text("TEMPLATE/"+markDisk) == diskMark(disk, image.id())) {
			list = append(list, image)
		}
	}
	slices.SortFunc(list, func(a, b *element) int { return a.id() - b.id() })
	return list
}

func diskMark(disk, image int) string { return fmt.Sprintf("%d:%d", disk, image) }

// diskImage finds the image of a Disk's id, or any image by id or name.
func (c catalog) diskImage(ref string, known int) (*element, error) {
	if id, err := parseID(ref); err == nil {
		if list := c.generations(id, known); list != nil {
			return list[len(list)-1], nil
		}
	}
	return c.resolve(images, ref)
}

// An imageOperation is one operation on an Image or a Disk.
type imageOperation struct {
	*Cloud
	catalog
	spec   ImageSpec
	id     int
	record ImageRecord

	current *element
	// former are the images that a move has left behind.
	former []*element
	// holder is the VM that a Disk is attached to.
	holder vm
	// copied is the image that this operation has cloned the Disk to.
	copied int
	began  bool
}

func (c *Cloud) newImageOperation(ctx context.Context, spec ImageSpec, prior ImageOutcome) (o *imageOperation, err error) {
	o = &imageOperation{Cloud: c, spec: spec, id: prior.ID, record: prior.Record, copied: none}
	o.catalog, err = c.newCatalog(ctx)
	return o, err
}

func (o *imageOperation) inspect(ctx context.Context) (err error) {
	if o.pools[images], err = o.list(ctx, images, time.Now()); err != nil || o.id == none {
		return err
	}
	list := o.generations(o.id, o.record.Image)
	if list == nil {
		// The listing also leaves out what we may not see.
		image, err := o.image(ctx, o.record.Image)
		if err != nil {
			return err
		}
		list = append(list, image)
	}
	o.current, o.former, o.holder = list[len(list)-1], list[:len(list)-1], vm{}
	born := o.current.text("REGTIME")
	if o.current != nil && o.current.id() != o.record.Image {
		born = o.record.Born // A move has finished since state was written.
	}
	if err := o.vouch(o.session, o.record.Identity, born); err != nil || o.current == nil {
		return err
	}
	if id := o.current.number("VMS/ID"); id != none && o.spec.Persistent {
		if o.holder, err = o.lookAtVM(ctx, id); err != nil && !hasCode(err, codeAuthorization) {
			return err
		}
	}
	o.record = ImageRecord{
		Identity: Identity{Cloud: o.identity, Born: o.current.text("REGTIME")}, Image: o.current.id(),
		Size:        max(o.record.Size, o.current.size("SIZE")),
		DatastoreID: o.current.number("DATASTORE_ID"), Datastore: o.current.text("DATASTORE"),
		Name: o.record.Name, Imported: o.record.Imported, Unfinished: o.record.Unfinished,
		Unwritten:  o.record.Unwritten && (imageBusy(o.current) || o.current.number("STATE") == imageError),
		Downloaded: o.current.text("PATH") != "",
	}
	// A resize shows its new size while it may still fail.
	if !o.holder.state().transient() {
		o.record.Size = max(o.record.Size, o.attachment().size("SIZE"))
	}
	if o.current.text("NAME") != o.copyName() {
		o.record.Name = o.current.text("NAME")
	}
	return nil
}

func (o *imageOperation) attachment() *element {
	return first(o.holder.all("TEMPLATE/DISK"), func(disk *element) bool { return disk.number("IMAGE_ID") == o.current.id() })
}

// copyName is what a Disk's new image is called until the old one is gone.
func (o *imageOperation) copyName() string { return fmt.Sprintf("pulumi-virt-moving-%d", o.id) }

func (o *imageOperation) outcome() *ImageOutcome {
	return &ImageOutcome{
		ID: o.id, Record: o.record, Source: cmp.Or(o.current.text("PATH"), o.current.text("SOURCE")),
		Type: nameOf(imageTypeNames, "TYPE", o.current.number("TYPE")),
	}
}

// CreateImage makes an image, or takes up the one that a killed run left. The outcome is nil if none is left to store.
func (c *Cloud) CreateImage(ctx context.Context, spec ImageSpec, preview bool) (*ImageOutcome, error) {
	outcome, err := c.UpdateImage(ctx, spec, ImageOutcome{ID: none, Record: ImageRecord{Unwritten: true}}, preview)
	if errors.Is(err, errBrokenImage) && outcome != nil {
		cleanup, cancel := lifecycle.Cleanup(ctx)
		defer cancel()
		if c.deleteImage(cleanup, outcome.ID) == nil {
			return nil, err
		}
	}
	return outcome, err
}

// UpdateImage brings an image to spec. With preview it only announces how.
// The outcome is nil if nothing was changed and nothing need be stored.
func (c *Cloud) UpdateImage(ctx context.Context, spec ImageSpec, prior ImageOutcome, preview bool) (*ImageOutcome, error) {
	o, err := c.newImageOperation(ctx, spec, prior)
	if err == nil {
		err = c.fill(ctx, o.catalog, datastores)
	}
	if err != nil {
		return nil, err
	}
	if preview {
		if err := o.inspect(ctx); err != nil {
			return nil, err
		}
		p := o.plan(true)
		if err := p.Problems.Err(); err != nil {
			return nil, err
		}
		p.Announce(ctx)
		outcome := o.outcome()
		outcome.Moves = spec.Datastore != "" && !o.record.IsOn(spec.Datastore)
		return outcome, nil
	}
	err = lifecycle.Converge(ctx, o, func(ctx context.Context) (imagePlan, error) {
		if err := o.inspect(ctx); err != nil {
			return imagePlan{}, err
		}
		p := o.plan(false)
		o.began = o.began || (len(p.Problems) == 0 && len(p.Steps) > 0)
		return p, nil
	})
	if err != nil && o.began {
		o.tidy(ctx)
	}
	if o.record.Unfinished = err != nil; err != nil && (!o.began || o.id == none) {
		return nil, err
	}
	return o.outcome(), err
}

// tidy finds out what a failed operation has made, and removes the create's mark, since Pulumi is about to know the image.
func (o *imageOperation) tidy(failed context.Context) {
	ctx, cancel := lifecycle.Cleanup(failed)
	defer cancel()
	if o.id == none && o.inspect(ctx) == nil {
		o.adopt(o.unfinishedImage().id())
	}
	if o.id != none && o.inspect(ctx) == nil && o.current.text("TEMPLATE/"+markCreating) != "" {
		_ = markImage{o.current, markCreating, ""}.Apply(ctx, o) // Failing that, the next update does it.
	}
}

func (o *imageOperation) adopt(id int) { o.id, o.record.Image = id, id }

// ReadImage looks at an image. It returns nil for one that is gone.
func (c *Cloud) ReadImage(ctx context.Context, prior ImageOutcome, persistent bool) (*ImageOutcome, error) {
	o, err := c.newImageOperation(ctx, ImageSpec{Persistent: persistent}, prior)
	if err == nil {
		err = o.inspect(ctx)
	}
	if err != nil || o.current == nil {
		return nil, err
	}
	o.record.Unfinished = o.record.Unfinished || len(o.former) > 0 || o.ownImage(o.copyName()) != nil
	return o.outcome(), nil
}

// ImportImage finds a persistent image, or one that is not, by id or name.
func (c *Cloud) ImportImage(ctx context.Context, ref string, persistent bool) (*ImageOutcome, error) {
	cat, err := c.newCatalog(ctx, images)
	if err != nil {
		return nil, err
	}
	image, err := cat.diskImage(lifecycle.Trim(ref), none)
	if err != nil {
		return nil, err
	}
	if is := image.number("PERSISTENT") == 1; is && !persistent {
		return nil, fmt.Errorf("image %d is persistent. Import it as a virt:opennebula:Disk", image.id())
	} else if !is && persistent {
		return nil, fmt.Errorf("image %d is not persistent. Import it as a virt:opennebula:Image", image.id())
	}
	return c.ReadImage(ctx, ImageOutcome{ID: image.id(), Record: ImageRecord{Image: image.id(), Imported: true}}, persistent)
}

// DeleteImage deletes an image, and whatever an unfinished move has left of it.
func (c *Cloud) DeleteImage(ctx context.Context, prior ImageOutcome) error {
	o, err := c.newImageOperation(ctx, ImageSpec{}, prior)
	if err != nil {
		return err
	}
	return lifecycle.Converge(ctx, o, func(ctx context.Context) (p imagePlan, err error) {
		err = o.inspect(ctx)
		for _, image := range append(slices.Clone(o.former), o.current, o.ownImage(o.copyName())) {
			if image != nil {
				p.Add(removeImage{image.id(), "as the program asks"})
			}
		}
		return p, err
	})
}
