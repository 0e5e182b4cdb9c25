package opennebula

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// CreateImage makes an image, or resumes the one that a killed run left. With preview it only checks and announces.
// replacement is nil unless the image is known to be one. The outcome is nil if none is left to store.
func (c *Cloud) CreateImage(ctx context.Context, spec ImageSpec, replacement *Replacement[ImageOutcome], preview bool) (*ImageOutcome, error) {
	spec.Name = cmp.Or(spec.Name, spec.DefaultName)
	o, err := c.newImageOperation(ctx, spec, ImageOutcome{ID: none, Record: ImageRecord{Unwritten: true}})
	if err != nil {
		return nil, err
	}
	o.claim = newClaim()
	o.replacement = replacement
	if preview {
		if _, err := o.previewChanges(ctx); err != nil || replacement == nil {
			return nil, err
		}
		return nil, o.checkReplacement(ctx)
	}
	outcome, err := o.converge(ctx)
	if errors.Is(err, errBrokenImage) && outcome != nil && o.discardBroken(ctx) == nil {
		return nil, err
	}
	if outcome != nil {
		c.announced.madeImages.Add(outcome.Record.Image)
	}
	return outcome, err
}

// discardBroken deletes a new image that the datastore could not write.
func (o *imageOperation) discardBroken(failed context.Context) error {
	ctx, cancel := lifecycle.Cleanup(failed)
	defer cancel()
	return lifecycle.Converge(ctx, o, func(ctx context.Context) (imagePlan, error) {
		err := o.inspect(ctx)
		return planBrokenImage(o.imageFacts), err
	})
}

// unfinishedImages lists what earlier creates of this resource have left. A clone inherits the marks, and is not among them.
func (f imageFacts) unfinishedImages() []*element {
	return slices.DeleteFunc(slices.Clone(f.catalog.pools[images]), func(image *element) bool {
		marked := image.number("UID") == f.catalog.session.user && image.text("TEMPLATE/"+markCreating) == f.spec.Marker
		return !marked || f.replaces(image) || (f.isClone(image) && movedFrom(image) == none)
	})
}

// isClone reports a copy of another image. The server sets a clone's PATH to the location of its original.
func (f imageFacts) isClone(image *element) bool {
	path := image.text("PATH")
	if path == f.spec.URL || path == "" || strings.Contains(path, "://") {
		return false
	}
	return !strings.HasPrefix(path, "/") || slices.ContainsFunc(f.catalog.pools[datastores], func(datastore *element) bool {
		return datastore.text("BASE_PATH") != "" && strings.HasPrefix(path, datastore.text("BASE_PATH")+"/")
	})
}

// movedFrom returns the id of the Disk that has moved to an image, or none.
func movedFrom(image *element) int {
	first, _, _ := strings.Cut(image.text("TEMPLATE/"+markDisk), ":")
	if disk, err := parseID(first); err == nil && image.text("TEMPLATE/"+markDisk) == diskMark(disk, image.id()) {
		return disk
	}
	return none
}

func (f imageFacts) replaces(image *element) bool {
	return f.replacement != nil && image != nil && image.id() == f.replacement.Old.Record.Image
}

// fits reports whether an unfinished image can become the declared one. A Disk can move and grow.
func (f imageFacts) fits(image, datastore *element) bool {
	switch {
	case image.number("STATE") == imageDelete:
		return false
	case f.spec.Persistent:
		// An image in ERROR without a reason has been attached to a VM, and may hold data.
		return image.number("STATE") != imageError || image.text("TEMPLATE/ERROR") == ""
	}
	sameType := nameOf(imageTypeNames, "TYPE", image.number("TYPE")) == f.spec.Type
	return image.number("STATE") != imageError && sameType && image.text("PATH") == f.spec.URL && image.number("DATASTORE_ID") == datastore.id()
}

func (f imageFacts) planCreation(p *imagePlan, datastore *element, preview bool) {
	left := f.unfinishedImages()
	resumed := first(left, func(image *element) bool { return f.fits(image, datastore) })
	if namesake := f.catalog.ownImage(f.spec.Name); namesake != nil && !slices.Contains(left, namesake) {
		f.planNamesake(p, namesake, preview)
	}
	// A preview cannot tell what fits while the url or the datastore is unknown.
	known := datastore != nil && (f.spec.Persistent || f.spec.URL != "")
	for _, image := range left {
		if known && !f.fits(image, datastore) {
			p.Add(planDiscard(image, "which an earlier run left unfinished", "the edited program"))
		}
	}
	if resumed != nil {
		p.Add(adoptImage(resumed))
		return
	}
	body := newElement("TEMPLATE", "NAME", f.spec.Name, "TYPE", f.spec.Type, "PATH", f.spec.URL, "PERSISTENT", "NO",
		markCreating, f.spec.Marker, markRun, f.claim.run)
	if f.spec.Persistent {
		body.set("PERSISTENT", "YES")
		body.set("SIZE", mebibytes(f.spec.Size))
	}
	if f.spec.Type != "CDROM" {
		body.set("DEV_PREFIX", "vd")
	}
	f.planNewDriver(p, body, datastore, preview)
	p.Add(allocateImage(body, datastore.id()))
}

func (f imageFacts) planNamesake(p *imagePlan, namesake *element, preview bool) {
	switch {
	case namesake.number("STATE") == imageDelete:
		p.Add(awaitImage(namesake.id()))
	case preview && f.replaces(namesake):
	case preview && f.replacement == nil:
		p.Notef("image %d is named %q already, so this fails unless the run deletes that one first", namesake.id(), f.spec.Name)
	default:
		p.Problems.Addf("name", "this user's image %d is named %q already. Choose another name, or import that image. %s. "+
			"Unless it belongs elsewhere, a killed run may have left it", namesake.id(), f.spec.Name, hintDeleteFirst)
	}
}

// checkReplacement fails if the old image cannot be deleted, or the new one made after that.
func (o *imageOperation) checkReplacement(ctx context.Context) error {
	old, err := o.cloud.newImageOperation(ctx, ImageSpec{}, o.replacement.Old)
	if err == nil {
		err = old.inspect(ctx)
	}
	if isTakenOver(err) {
		return nil
	}
	if err := cmp.Or(err, checkUnlocked(old.current, "oneimage")); err != nil {
		return err
	}
	if datastore, _ := o.catalog.resolve(datastores, o.spec.Datastore); datastore.size("TOTAL_MB") > 0 {
		free := datastore.size("FREE_MB")
		if datastore.id() == old.current.number("DATASTORE_ID") {
			free += old.current.size("SIZE")
		}
		if o.spec.Size > free {
			return input.Problems{{Path: "size", Reason: fmt.Sprintf("datastore %s has room for %s. Ask for less, or make room", datastore.text("NAME"), free)}}
		}
	}
	if users := usersOf(old.current); users != "" {
		if !o.replacement.DeleteIsNext {
			lifecycle.Infof(ctx, "%s, so the old one goes only once VM %s has given it up", whyDelete, users)
			return nil
		}
		if err := o.cloud.awaitUnused(ctx, old.current.id(), none, whyDelete); err != nil {
			return err
		}
	}
	if o.replacement.DeleteIsNext && o.spec.URL != "" {
		return o.stage(ctx)
	}
	return nil
}

// stagedName is what the replacement of an Image is called while the old one has its name.
func stagedName(old int) string { return fmt.Sprintf("pulumi-virt-replacing-%d", old) }

// staged returns the download that was begun to replace this image, or nil.
func (f imageFacts) staged() *element {
	if image := f.catalog.ownImage(stagedName(f.id)); image.text("TEMPLATE/"+markCreating) != "" {
		return image
	}
	return nil
}

// stagingPatience is how long a download is watched before the old image goes. A wrong url fails long before that.
const stagingPatience = 2 * time.Minute

// stage begins the download before the old image is deleted, since only that shows whether the front-end can read
// the url. It leaves an unfinished create, which the real one resumes.
func (o *imageOperation) stage(ctx context.Context) error {
	o.spec.Name = stagedName(o.replacement.Old.ID)
	o.cloud.announced.staged.Add(o.replacement.Old.ID)
	err := lifecycle.Converge(ctx, o, func(ctx context.Context) (imagePlan, error) {
		if o.id != none {
			return imagePlan{}, nil
		}
		return o.inspectAndPlan(ctx, false)
	})
	if err != nil {
		return err
	}
	awaited := lifecycle.Awaited{What: fmt.Sprintf("the download of image %d", o.id), Timeout: stagingPatience}
	image, err := o.cloud.inventory.waitForImage(ctx, o.id, awaited, func(image *element) bool { return !imageBusy(image) })
	if image.number("STATE") == imageError {
		return errors.Join(errBroken(image), o.discardBroken(ctx))
	}
	if lifecycle.TimedOut(err) {
		return nil
	}
	return err
}

func allocateImage(body *element, datastore int) imageStep {
	return lifecycle.Action[*imageOperation]{
		What:   "create the image",
		Hidden: true,
		Do: func(ctx context.Context, o *imageOperation) error {
			return allocateOnce(ctx, func(ctx context.Context) error {
				id, err := o.cloud.client.allocate(ctx, "image.allocate", body, datastore)
				o.adopt(id)
				return err
			}, o.findAllocated)
		},
	}
}

// findAllocated adopts the image of a request whose answer was lost, and reports whether there is one.
func (o *imageOperation) findAllocated(ctx context.Context) (bool, error) {
	all, err := o.cloud.inventory.listImages(ctx, time.Now(), nil)
	o.adopt(first(all, func(image *element) bool { return image.text("TEMPLATE/"+markRun) == o.claim.run }).id())
	return o.id != none, err
}

func adoptImage(image *element) imageStep {
	return lifecycle.Action[*imageOperation]{
		What: fmt.Sprintf("carry on with image %d, which an earlier run left unfinished", image.id()),
		Do: func(_ context.Context, o *imageOperation) error {
			o.adopt(image.id())
			if disk := movedFrom(image); disk != none {
				o.id = disk
			}
			o.claim.takingOver = true
			return nil
		},
	}
}

// claimImage makes a resumed image name this run.
func claimImage() imageStep {
	return lifecycle.Action[*imageOperation]{
		What:   "mark the image as this run's",
		Hidden: true,
		Do: func(ctx context.Context, o *imageOperation) error {
			if err := markImage(o.current, markRun, o.claim.run).Apply(ctx, o); err != nil {
				return err
			}
			o.claim.takingOver = false
			lifecycle.Sleep(ctx, takeoverPause)
			return nil
		},
	}
}

func unmarkImage() imageStep {
	return lifecycle.Action[*imageOperation]{
		What:   "remove the marks of an unfinished create",
		Hidden: true,
		Do: func(ctx context.Context, o *imageOperation) error {
			o.claim.unmarking = true
			template, mode := editAttributes(o.current.find("TEMPLATE"), changes{markCreating: {}, markRun: {}})
			return o.cloud.client.send(ctx, "image.update", o.current.id(), template, mode)
		},
	}
}
