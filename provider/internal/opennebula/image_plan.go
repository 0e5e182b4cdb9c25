package opennebula

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

type (
	imagePlan = lifecycle.Plan[*imageOperation]
	imageStep = lifecycle.Step[*imageOperation]
)

// errBrokenImage marks a new image that the datastore could not write.
var errBrokenImage = errors.New("the datastore could not write it")

// imageFacts is all that the plan of an Image or a Disk is made from.
type imageFacts struct {
	catalog catalog
	spec    ImageSpec
	// id is the resource's, or none before it has an image.
	id     int
	record ImageRecord
	claim  claim
	// replacement is nil unless this is the create of one.
	replacement *Replacement[ImageOutcome]

	// current is the image that holds the data, or nil.
	current *element
	// former are the images that a move has left behind.
	former []*element
	// holder is the VM that a Disk is attached to.
	holder vm
	// copied is the image that this operation has cloned the Disk to.
	copied int
}

// planImage plans the create or the update of an Image or a Disk.
func planImage(f imageFacts, preview bool) (p imagePlan) {
	var datastore *element
	if f.spec.Datastore != "" {
		var err error
		datastore, err = f.catalog.resolve(datastores, f.spec.Datastore)
		if err != nil || datastore.number("TYPE") != imageDatastore {
			p.Problems.Addf("datastore", "there is no image datastore %q that this user may use. %s",
				f.spec.Datastore, f.catalog.datastoreChoices(f.spec.Datastore, imageDatastore))
			return p
		}
	}
	switch {
	case f.id == none:
		f.planCreation(&p, datastore, preview)
	case f.current == nil:
		p.Problems.Addf("", "image %d has been deleted. Run `pulumi refresh`, and the next `pulumi up` creates it anew", f.record.Image)
	default:
		f.planChanges(&p, datastore)
	}
	return p
}

// planImageDeletion deletes all images of the resource. With keepStaged it spares the download of its replacement.
func planImageDeletion(f imageFacts, keepStaged bool) (p imagePlan) {
	all := append(slices.Clone(f.former), f.current, f.catalog.ownImage(f.copyName()))
	if !keepStaged {
		all = append(all, f.staged())
	}
	for _, image := range all {
		if image != nil {
			p.Add(removeImage{lifecycle.Loss{What: fmt.Sprint("delete image ", image.id()), AskedBy: lifecycle.AskedByDelete}, image})
		}
	}
	return p
}

// planBrokenImage deletes a new image that the datastore could not write, unless it is gone.
func planBrokenImage(f imageFacts) (p imagePlan) {
	if f.current != nil {
		p.Add(planDiscard(f.current, "which holds no data", "the create"))
	}
	return p
}

func (f imageFacts) planChanges(p *imagePlan, datastore *element) {
	image := f.current
	if f.claim.takingOver {
		p.Add(claimImage())
	}
	if f.lacksDiskMark() {
		p.Add(markImage(image, markDisk, diskMark(f.id, image.id())))
	}
	if imageBusy(image) {
		p.Add(awaitImage(image.id()))
	} else if image.number("STATE") == imageError && f.record.Unwritten {
		p.Add(reportBroken(image))
	}
	f.planFormerImages(p)
	moves := datastore != nil && datastore.id() != image.number("DATASTORE_ID")
	moving := f.catalog.ownImage(f.copyName())
	if moving != nil && moving != image && (moving.id() != f.copied || !moves) {
		if image.number("STATE") == imageDisabled {
			p.Add(setEnabled{image.id(), true})
		}
		// The Disk may have been written to since.
		p.Add(planDiscard(moving, "an unfinished copy", "datastore"))
	}
	if moves {
		f.planMove(p, datastore, moving)
	}
	f.planDriver(p)
	f.planName(p)
	f.planSize(p)
	if image.text("TEMPLATE/"+markCreating) != "" {
		p.Add(unmarkImage())
	}
	if len(p.Steps) > 0 {
		p.Problems.Check("", checkUnlocked(image, "oneimage"))
	}
}

// planFormerImages deletes the images that a move has left behind, unless a VM has used one since.
func (f imageFacts) planFormerImages(p *imagePlan) {
	for _, former := range f.former {
		if usersOf(former) != "" || (former.number("STATE") != imageDisabled && former.number("MODTIME") > f.current.number("REGTIME")) {
			p.Problems.Addf("datastore", "the Disk has moved to image %d, but a VM has used the old image %d since, which may hold later data. "+
				"Copy what you need from it, then run `oneimage delete %[2]d`", f.current.id(), former.id())
		}
		p.Add(planDiscard(former, "which the data has moved from", "datastore"))
	}
}

func (f imageFacts) planName(p *imagePlan) {
	name := cmp.Or(f.spec.Name, f.record.Name)
	if name == "" || name == f.current.text("NAME") {
		return
	}
	if namesake := f.catalog.ownImage(name); namesake != nil && len(f.former) == 0 {
		p.Problems.Addf("name", "this user's image %d is named %q already. Choose another name", namesake.id(), name)
	}
	p.Add(renameImage(name))
}

// lacksDiskMark reports a Disk that has moved, and that VMs cannot find by its id.
func (f imageFacts) lacksDiskMark() bool {
	return f.current.id() != f.id && movedFrom(f.current) != f.id
}

func (f imageFacts) planMove(p *imagePlan, to, moving *element) {
	image := f.current
	from := f.catalog.byID(datastores, f.current.number("DATASTORE_ID"))
	switch {
	case usersOf(image) != "":
		p.Problems.Addf("datastore", "OpenNebula cannot move an image while VM %s uses it. Set it back to %s, drop the Disk "+
			"from that VM's disks and run `pulumi up`. Then move it and declare it again", usersOf(image), image.text("DATASTORE"))
	case image.find("SNAPSHOTS/SNAPSHOT") != nil:
		p.Problems.Addf("datastore", "OpenNebula cannot move an image that has snapshots. Flatten or delete them first")
	case from != nil && from.text("DS_MAD") != to.text("DS_MAD"):
		p.Problems.Addf("datastore", "OpenNebula cannot copy between datastores of different drivers (%s and %s). "+
			"Declare a second Disk, and copy the data inside a guest", from.text("DS_MAD"), to.text("DS_MAD"))
	case image.number("STATE") == imageError || (image.number("STATE") == imageDisabled && moving == nil):
		p.Problems.Addf("datastore", "image %d is in state %s. Check its data, then run `oneimage enable %[1]d`", image.id(), imageState(image))
	case moving == nil || moving.id() != f.copied:
		p.Add(copyImage(to, f.record.Size))
	case image.number("STATE") != imageDisabled:
		// No VM may write to the original once the copy counts.
		p.Add(setEnabled{image.id(), false})
	default:
		p.Add(markImage(moving, markDisk, diskMark(f.id, moving.id())))
	}
}

func (f imageFacts) planSize(p *imagePlan) {
	switch size, s := f.spec.Size, f.holder.state(); {
	case size == 0 || size == f.record.Size:
	case size < f.record.Size:
		p.Problems.Addf("size", "%s is less than the Disk's %s, and disks never shrink. Set it to %[2]s or more", size, f.record.Size)
	case f.attachment() == nil:
		p.Problems.Addf("size", "OpenNebula can grow an image only through a VM that uses it. Attach the Disk at its present size, %s, "+
			"run `pulumi up`, then grow it", f.record.Size)
	case s != stateRunning && s != statePoweroff && s != stateUndeployed && !s.transient():
		p.Problems.Addf("size", "the Disk grows through %s, and OpenNebula does not allow that in state %s. Run the command again%s",
			f.holder, s, f.holder.prerequisite(true))
	default:
		p.Problems.Check("size", checkUnlocked(f.holder.element, "onevm"))
		loss := lifecycle.Loss{What: fmt.Sprintf("grow the Disk to %s, through %s", size, f.holder), AskedBy: "size", Superseded: true}
		p.Add(growImage{loss, f.holder.id(), size})
	}
}

func awaitImage(id int) imageStep {
	return lifecycle.Action[*imageOperation]{
		What:      fmt.Sprintf("wait for image %d", id),
		Hidden:    true,
		OnlyWaits: true,
		Do: func(ctx context.Context, o *imageOperation) error {
			_, err := o.cloud.inventory.waitForIdleImage(ctx, id)
			return err
		},
	}
}

func reportBroken(image *element) imageStep {
	return lifecycle.Action[*imageOperation]{
		What: fmt.Sprintf("finish image %d", image.id()),
		Do: func(context.Context, *imageOperation) error {
			return fmt.Errorf("%w. If Pulumi lists the resource, remove it with `pulumi destroy --target` first", errBroken(image))
		},
	}
}

func errBroken(image *element) error {
	return fmt.Errorf("%w (%s). Check the source and the datastore", errBrokenImage, imageState(image))
}

type removeImage struct {
	lifecycle.Loss
	image *element
}

// planDiscard deletes an image that holds no data of its own.
func planDiscard(image *element, why, askedBy string) removeImage {
	return removeImage{lifecycle.Loss{What: fmt.Sprintf("delete image %d, %s", image.id(), why), AskedBy: askedBy, Superseded: true}, image}
}

func (s removeImage) Apply(ctx context.Context, o *imageOperation) error {
	if err := o.cloud.deleteImage(ctx, s.Loss, s.image); err != nil {
		return err
	}
	o.deleted = o.deleted || s.image.id() == o.record.Image
	return nil
}

// setEnabled lets VMs take the image, or keeps them from it. The server disables none that is in use.
type setEnabled struct {
	image   int
	enabled bool
}

func (setEnabled) Routine() bool { return true }

func (s setEnabled) String() string {
	if s.enabled {
		return fmt.Sprint("enable image ", s.image)
	}
	return fmt.Sprint("disable image ", s.image)
}

func (s setEnabled) Apply(ctx context.Context, o *imageOperation) error {
	return o.cloud.client.send(ctx, "image.enable", s.image, s.enabled)
}

func renameImage(name string) imageStep {
	return lifecycle.Action[*imageOperation]{
		What: fmt.Sprintf("rename the image to %q", name),
		Do: func(ctx context.Context, o *imageOperation) error {
			return o.cloud.client.send(ctx, "image.rename", o.current.id(), name)
		},
	}
}

func markImage(image *element, mark, value string) imageStep {
	return lifecycle.Action[*imageOperation]{
		What:   fmt.Sprintf("update %s on image %d", mark, image.id()),
		Hidden: true,
		Do: func(ctx context.Context, o *imageOperation) error {
			template, mode := editAttributes(image.find("TEMPLATE"), changes{mark: {Value: value}})
			return o.cloud.client.send(ctx, "image.update", image.id(), template, mode)
		},
	}
}

func copyImage(to *element, size input.Size) imageStep {
	return lifecycle.Action[*imageOperation]{
		What: fmt.Sprintf("move the Disk to datastore %s (copy %s, check the copy, delete the original)", to.text("NAME"), size),
		Do: func(ctx context.Context, o *imageOperation) error {
			image, err := o.cloud.inventory.copyOnce(ctx, o.copyName(), "image.clone", o.current.id(), o.copyName(), to.id())
			if err != nil {
				return err
			}
			if image == nil {
				return errChanged("the copy")
			}
			if image.number("STATE") != imageReady || image.size("SIZE") < o.current.size("SIZE") {
				return errors.Join(fmt.Errorf("the copy ended in state %s, so the Disk stays where it is. Look at the datastore, "+
					"then run the command again", imageState(image)), planDiscard(image, "an unfinished copy", "datastore").Apply(ctx, o))
			}
			if err := o.matchOriginal(ctx, image); err != nil {
				return err
			}
			o.copied = image.id()
			return nil
		},
	}
}

// matchOriginal gives a copy what the server took from the user's defaults instead. The owner
// stays the provider's user, on whose images alone the mark of a move is trusted.
func (o *imageOperation) matchOriginal(ctx context.Context, image *element) error {
	if driver := o.driverOfCopy(image); driver != "" {
		if err := markImage(image, "DRIVER", driver).Apply(ctx, o); err != nil {
			return err
		}
	}
	if image.number("PERSISTENT") != 1 {
		if err := o.cloud.client.send(ctx, "image.persistent", image.id(), true); err != nil {
			return err
		}
	}
	if group := o.current.number("GID"); group != image.number("GID") {
		if err := o.cloud.client.send(ctx, "image.chown", image.id(), none, group); hasCode(err, codeAuthorization) {
			// The group's rights must not go to another group.
			lifecycle.Warnf(ctx, "image %d is in group %s with default permissions, since this user may not give it to %s",
				image.id(), image.text("GNAME"), o.current.text("GNAME"))
			return nil
		} else if err != nil {
			return err
		}
	}
	args := []any{image.id()}
	differs := false
	for _, name := range permissionBits {
		bit := o.current.number("PERMISSIONS/" + name)
		args = append(args, bit)
		differs = differs || bit != image.number("PERMISSIONS/"+name)
	}
	if !differs {
		return nil
	}
	err := o.cloud.client.send(ctx, "image.chmod", args...)
	if hasCode(err, codeAuthorization) {
		lifecycle.Warnf(ctx, "image %d has default permissions, since this user may not set those of image %d", image.id(), o.current.id())
		return nil
	}
	return err
}

type growImage struct {
	lifecycle.Loss
	vm   int
	size input.Size
}

func (s growImage) Apply(ctx context.Context, o *imageOperation) error {
	release, err := o.cloud.lockVM(ctx, s.vm)
	if err != nil {
		return err
	}
	defer release()
	o.holder, err = o.cloud.vms.waitUntilIdle(ctx, s.vm)
	if err != nil || o.holder.gone() || o.attachment() == nil || o.attachment().size("SIZE") >= s.size {
		return err // The next plan sees what has changed meanwhile.
	}
	return o.cloud.grow(ctx, s.Loss, o.holder, o.attachment().text("TARGET"), s.size)
}
