package opennebula

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// ImageSpec is a declared Image, which has a URL, or Disk, which is persistent and has a size.
// Empty fields are left as they are.
type ImageSpec struct {
	Name, DefaultName string
	Datastore         string
	URL               string
	// Type is OS, CDROM or DATABLOCK.
	Type string
	// Format is that of the file at URL: qcow2 or raw.
	Format     string
	Persistent bool
	Size       input.Size
	Marker     string
}

// ImageRecord is what state remembers about an Image or a Disk.
type ImageRecord struct {
	Identity
	// Image is the id of the image that holds the data now.
	Image int `json:"image"`
	// Size is the largest seen. On storage that is not shared, an image's own lags behind a resize.
	Size        input.Size `json:"size"`
	DatastoreID int        `json:"datastoreId"`
	Datastore   string     `json:"datastore"`
	Name        string     `json:"name"`
	Imported    bool       `json:"imported,omitempty"`
	Unfinished  bool       `json:"unfinished,omitempty"`
	// Run is set if a failed create could not remove its marks. The image is ours only while they name that run.
	Run string `json:"run,omitempty"`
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

// deleteImage deletes the image that a plan has seen. It ends only when that can no longer be read, since until then its name is taken.
func (c *Cloud) deleteImage(ctx context.Context, loss lifecycle.Loss, seen *element) error {
	id := seen.id()
	image, err := c.inventory.waitForIdleImage(ctx, id)
	if err != nil || image == nil {
		return err
	}
	if err := checkUnlocked(image, "oneimage"); err != nil {
		return err
	}
	if usersOf(image) != "" {
		if err := c.awaitUnused(ctx, id, none, whyDelete); err != nil {
			return err
		}
	}
	if err := c.gate(ctx, loss, oneImage{seen}, "image.delete", id); err != nil && !hasCode(err, codeMissing) {
		return err
	}
	image, err = c.inventory.waitForIdleImage(ctx, id)
	if err != nil || image == nil {
		return err
	}
	return lifecycle.Classify(lifecycle.Unavailable, fmt.Errorf("image %d is still there, in state %s. "+
		"Look at its datastore, then run the command again", id, imageState(image)))
}

// isImage reports whether ref may mean the image: by its id, by its name, or as the Disk that has moved to it.
func isImage(ref string, image *element) bool {
	return ref != "" && (refersTo(ref, image.text("ID"), image.text("NAME")) || strings.HasPrefix(image.text("TEMPLATE/"+markDisk), ref+":"))
}

// generations lists the images that a Disk's data has had, the current one last. A move makes a
// new image, and commits by marking it with the Disk's id and its own, so that no clone of it matches.
// Anybody can write such a mark, so it counts only on the known image and on those of our own user or group.
func (c catalog) generations(disk, known int) (list []*element) {
	for _, image := range c.pools[images] {
		trusted := image.id() == known || image.number("UID") == c.session.user || image.number("GID") == c.session.group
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
	imageFacts
	cloud *Cloud

	// began is set once a step has been planned and tried.
	began bool
	// deleted is set once this operation has deleted the current image, so that nothing searches for it.
	deleted bool
}

func (c *Cloud) newImageOperation(ctx context.Context, spec ImageSpec, prior ImageOutcome) (o *imageOperation, err error) {
	o = &imageOperation{cloud: c, imageFacts: imageFacts{
		spec: spec, id: prior.ID, record: prior.Record, copied: none, claim: c.storedClaim(prior.Record.Run),
	}}
	o.catalog, err = c.inventory.sharedCatalog(ctx)
	o.catalog.mustReread = func(image *element) bool {
		name := image.text("NAME")
		marker := image.text("TEMPLATE/" + markCreating)
		known := o.id != none && (isImage(strconv.Itoa(o.id), image) || image.id() == o.record.Image)
		return known || (marker != "" && marker == o.spec.Marker) || slices.Contains([]string{o.spec.Name, o.copyName(), stagedName(o.id)}, name)
	}
	return o, err
}

// findGenerations returns the images of the resource, the current one last. That is nil if it is gone.
func (o *imageOperation) findGenerations(ctx context.Context) ([]*element, error) {
	list := o.catalog.generations(o.id, o.record.Image)
	// State knows the image even if its mark has been removed, and the listing leaves out what we may not see.
	if len(list) == 0 || list[len(list)-1].id() < o.record.Image {
		known, err := o.cloud.inventory.inspectImage(ctx, o.record.Image)
		if err != nil {
			return nil, err
		}
		if known != nil {
			list = append(list, known)
		}
	}
	if len(list) > 0 {
		return list, nil
	}
	// The move may have finished since the listing was made.
	if !o.deleted && o.catalog.renew() {
		if err := o.cloud.inventory.fill(ctx, o.catalog, images, datastores); err != nil {
			return nil, err
		}
		return o.findGenerations(ctx)
	}
	// If the original has gone during a move, the copy has the only data.
	return []*element{o.catalog.ownImage(o.copyName())}, nil
}

func (o *imageOperation) inspect(ctx context.Context) error {
	delete(o.catalog.pools, images)
	if err := o.cloud.inventory.fill(ctx, o.catalog, images); err != nil || o.id == none {
		return err
	}
	list, err := o.findGenerations(ctx)
	if err != nil {
		return err
	}
	o.current = list[len(list)-1]
	o.former = list[:len(list)-1]
	o.holder = vm{}
	born := o.current.text("REGTIME")
	if o.current != nil && o.current.id() != o.record.Image {
		born = o.record.Born // A move has finished since state was written.
	}
	if err := o.cloud.checkIdentity(o.catalog.session, o.record.Identity, born); err != nil || o.current == nil {
		return err
	}
	if o.current.text("TEMPLATE/"+markRun) == o.claim.run {
		o.claim.takingOver = false
	}
	if o.claim.lost(o.current.text("TEMPLATE/"+markCreating), o.current.text("TEMPLATE/"+markRun)) {
		return takenOver(fmt.Sprint("image ", o.current.id()), remedyRefresh)
	}
	if id := o.current.number("VMS/ID"); id != none && o.spec.Persistent {
		o.holder, err = o.cloud.vms.inspect(ctx, id)
		if err != nil && !hasCode(err, codeAuthorization) {
			return err
		}
	}
	o.record = ImageRecord{
		Identity: Identity{Cloud: o.catalog.session.identity, Born: o.current.text("REGTIME")}, Image: o.current.id(),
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

func (f imageFacts) attachment() *element {
	return first(f.holder.all("TEMPLATE/DISK"), func(disk *element) bool { return disk.number("IMAGE_ID") == f.current.id() })
}

// copyName is what a Disk's new image is called until the old one is gone.
func (f imageFacts) copyName() string { return fmt.Sprintf("pulumi-virt-moving-%d", f.id) }

func (o *imageOperation) outcome() *ImageOutcome {
	o.record.Run = o.claim.stored()
	return &ImageOutcome{
		ID: o.id, Record: o.record, Source: cmp.Or(o.current.text("PATH"), o.current.text("SOURCE")),
		Type: nameOf(imageTypeNames, "TYPE", o.current.number("TYPE")),
	}
}

// UpdateImage brings an image to spec. With preview it only announces how.
// The outcome is nil if nothing was changed and nothing need be stored.
func (c *Cloud) UpdateImage(ctx context.Context, spec ImageSpec, prior ImageOutcome, preview bool) (*ImageOutcome, error) {
	o, err := c.newImageOperation(ctx, spec, prior)
	if err != nil {
		return nil, err
	}
	if preview {
		return o.previewChanges(ctx)
	}
	return o.converge(ctx)
}

// inspectAndPlan inspects and plans, and does so again with new listings if the plan has problems.
func (o *imageOperation) inspectAndPlan(ctx context.Context, preview bool) (p imagePlan, err error) {
	if err := o.cloud.inventory.fill(ctx, o.catalog, datastores); err != nil {
		return p, err
	}
	if err := o.inspect(ctx); err != nil {
		return p, err
	}
	p = planImage(o.imageFacts, preview)
	if len(p.Problems) > 0 && o.catalog.renew() {
		return o.inspectAndPlan(ctx, preview)
	}
	return p, nil
}

func (o *imageOperation) previewChanges(ctx context.Context) (*ImageOutcome, error) {
	p, err := o.inspectAndPlan(ctx, true)
	if err := cmp.Or(err, p.Problems.Err()); err != nil {
		return nil, err
	}
	p.Announce(ctx)
	if o.spec.Name != "" && (o.replacement == nil || !o.replacement.Rehearsal) {
		o.cloud.announced.previewed.Add(o.spec.Name)
	}
	outcome := o.outcome()
	outcome.Moves = o.spec.Datastore != "" && !o.record.IsOn(o.spec.Datastore)
	return outcome, nil
}

func (o *imageOperation) converge(ctx context.Context) (*ImageOutcome, error) {
	err := lifecycle.Converge(ctx, o, func(ctx context.Context) (imagePlan, error) {
		p, err := o.inspectAndPlan(ctx, false)
		o.began = o.began || (len(p.Problems) == 0 && len(p.Steps) > 0)
		return p, err
	})
	if err == nil {
		o.record.Unfinished = false
		return o.outcome(), nil
	}
	if !o.began || isTakenOver(err) {
		return nil, err
	}
	switch inspectErr := o.cleanUpAfterFailure(ctx); {
	case isTakenOver(inspectErr):
		return nil, err
	case o.id == none || o.claim.takingOver:
		return nil, mayExist("image", err, inspectErr)
	}
	o.record.Unfinished = true
	return o.outcome(), err
}

// cleanUpAfterFailure finds out what a failed operation has made, and removes the create's marks, since Pulumi is about to know the image.
// If that fails, the next update repeats it.
func (o *imageOperation) cleanUpAfterFailure(failed context.Context) error {
	ctx, cancel := lifecycle.Cleanup(failed)
	defer cancel()
	if o.id == none {
		if found, err := o.findAllocated(ctx); !found {
			return err
		}
	}
	if err := o.inspect(ctx); err != nil || o.claim.takingOver || o.current.text("TEMPLATE/"+markCreating) == "" {
		return err
	}
	return unmarkImage().Apply(ctx, o)
}

func (o *imageOperation) adopt(id int) { o.id, o.record.Image = id, id }

// ReadImage inspects an image. It returns nil for one that is gone.
func (c *Cloud) ReadImage(ctx context.Context, prior ImageOutcome, persistent bool) (*ImageOutcome, error) {
	o, err := c.newImageOperation(ctx, ImageSpec{Persistent: persistent}, prior)
	if err == nil {
		err = o.inspect(ctx)
	}
	if err == nil && o.current.number("STATE") == imageDelete {
		err = o.awaitDeletion(ctx)
	}
	switch {
	case isTakenOver(err):
		lifecycle.Warnf(ctx, "image %d: %v", prior.Record.Image, errTakenOver)
		return nil, nil
	case err != nil:
		return nil, err
	case o.current == nil:
		if staged := o.staged(); staged != nil {
			lifecycle.Warnf(ctx, "image %d was to replace this one. The next `pulumi up` uses it; or run `oneimage delete %[1]d`", staged.id())
		}
		return nil, nil
	}
	moving := len(o.former) > 0 || o.catalog.ownImage(o.copyName()) != nil
	o.record.Unfinished = o.record.Unfinished || moving || o.lacksDiskMark() || o.current.number("STATE") == imageDelete
	return o.outcome(), nil
}

// deletionPatience is how long a refresh watches an image that is being deleted.
const deletionPatience = 30 * time.Second

// awaitDeletion inspects again once a delete has ended. Until then the image is not gone, since the delete can fail.
func (o *imageOperation) awaitDeletion(ctx context.Context) error {
	awaited := lifecycle.Awaited{What: fmt.Sprintf("the deletion of image %d", o.current.id()), Timeout: deletionPatience}
	_, err := o.cloud.inventory.waitForImage(ctx, o.current.id(), awaited, func(image *element) bool { return image.number("STATE") != imageDelete })
	if err != nil && !lifecycle.TimedOut(err) {
		return err
	}
	return o.inspect(ctx)
}

// ImportImage finds a persistent image, or one that is not, by id or name.
func (c *Cloud) ImportImage(ctx context.Context, ref string, persistent bool) (*ImageOutcome, error) {
	cat, err := c.inventory.newCatalog(ctx, images)
	if err != nil {
		return nil, err
	}
	image, err := cat.diskImage(input.Trim(ref), none)
	if err != nil {
		return nil, err
	}
	isPersistent := image.number("PERSISTENT") == 1
	if isPersistent && !persistent {
		return nil, fmt.Errorf("image %d is persistent. Import it as a virt:opennebula:Disk", image.id())
	}
	if !isPersistent && persistent {
		return nil, fmt.Errorf("image %d is not persistent. Import it as a virt:opennebula:Image", image.id())
	}
	return c.ReadImage(ctx, ImageOutcome{ID: image.id(), Record: ImageRecord{Image: image.id(), Imported: true}}, persistent)
}

// DeleteImage deletes an image, and whatever an unfinished move has left of it.
func (c *Cloud) DeleteImage(ctx context.Context, prior ImageOutcome) error {
	if c.announced.madeImages.Has(prior.Record.Image) {
		lifecycle.Infof(ctx, "image %d stays: it was unfinished, and its replacement has finished it", prior.Record.Image)
		return nil
	}
	o, err := c.newImageOperation(ctx, ImageSpec{}, prior)
	if err != nil {
		return err
	}
	err = lifecycle.Converge(ctx, o, func(ctx context.Context) (imagePlan, error) {
		err := o.inspect(ctx)
		return planImageDeletion(o.imageFacts, c.announced.staged.Has(o.id)), err
	})
	if isTakenOver(err) {
		lifecycle.Warnf(ctx, "image %d: %v", prior.Record.Image, errTakenOver)
		return nil
	}
	return err
}
