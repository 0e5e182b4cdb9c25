package opennebula

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/opennebula"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// Image is the resource virt:opennebula:Image.
type Image struct{ onCloud }

type (
	storedImage   = kit.Stored[ImageState, opennebula.ImageRecord]
	replacedImage = kit.Replaced[ImageState, opennebula.ImageRecord]
	foundImage    = kit.Found[ImageArgs, ImageState]
)

// About names and documents the resource.
func (Image) About() kit.About {
	return kit.About{Module: module, Name: "Image", Doc: "An image that OpenNebula downloads, of which each VM gets its own copy. Import it by id or by name."}
}

// ImageArgs are an Image's inputs.
type ImageArgs struct {
	Name      *string      `pulumi:"name,optional" doc:"The name, which is unique among its owner's images. Default, at creation only: the resource's name and a suffix. A change renames."`
	Datastore string       `pulumi:"datastore" doc:"The name or id of the image datastore. A change replaces the image."`
	URL       string       `pulumi:"url" doc:"Where OpenNebula's front-end gets the image: a URL, or a path there. A change replaces the image."`
	Type      *ImageType   `pulumi:"type,optional" doc:"What the image holds. Default: os. A change replaces the image."`
	Format    *ImageFormat `pulumi:"format,optional" doc:"The format of the file, which only OpenNebula 5.12 has to be told. Default: by the ending of url, else raw. A change counts for disks that are made from then on."`
}

// Annotate documents the inputs.
func (args *ImageArgs) Annotate(a infer.Annotator) { kit.Describe(a, args) }

// ImageType is what an Image holds.
type ImageType string

// Values lists the choices.
func (ImageType) Values() []infer.EnumValue[ImageType] {
	return kit.Enum[ImageType]("os: A bootable disk.", "cdrom: A read-only CD.", "datablock: A disk of data.")
}

// Annotate names the enum.
func (t *ImageType) Annotate(a infer.Annotator) {
	kit.Name(a, t, module, "ImageType", "What an image holds.")
}

// ImageFormat is the format of an Image's file.
type ImageFormat string

// Values lists the choices.
func (ImageFormat) Values() []infer.EnumValue[ImageFormat] {
	return kit.Enum[ImageFormat]("qcow2: QEMU's format, which most cloud images have.", "raw: The bytes of the disk.")
}

// Annotate names the enum.
func (f *ImageFormat) Annotate(a infer.Annotator) {
	kit.Name(a, f, module, "ImageFormat", "The format of an image's file.")
}

// ImageState is an Image's inputs and outputs.
type ImageState struct {
	ImageArgs
	ImageID int `pulumi:"imageId" doc:"The image's id. The resource's id is the same as a string, and fits a disk's image."`
	kit.Private
}

// Annotate documents the outputs.
func (s *ImageState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

func (args ImageArgs) kind() string {
	return strings.ToUpper(string(cmp.Or(kit.Value(args.Type), "os")))
}

func (args ImageArgs) createSpec(ctx context.Context) opennebula.ImageSpec {
	return opennebula.ImageSpec{
		Name: kit.Value(args.Name), Datastore: args.Datastore, URL: args.URL, Type: args.kind(), Marker: marker(ctx),
		Format: string(kit.Value(args.Format)),
		// A replacement gets another name, so that both can exist for a while.
		DefaultName: defaultImageName(ctx, args.Datastore, args.URL, args.kind()),
	}
}

// updateSpec has only the name and the format, since any other change replaces.
func (args ImageArgs) updateSpec() opennebula.ImageSpec {
	return opennebula.ImageSpec{Name: kit.Value(args.Name), Format: string(kit.Value(args.Format))}
}

func (args ImageArgs) state(record opennebula.ImageRecord) ImageState {
	return ImageState{ImageArgs: args, ImageID: record.Image, Private: kit.Remember(record)}
}

// replacingInputs are the inputs of an Image that cannot change in place.
var replacingInputs = []string{"url", "datastore", "type"}

// Validate reports every mistake that shows without the server.
func (Image) Validate(_ context.Context, args ImageArgs, problems *input.Problems) {
	problems.Check("name", opennebula.CheckName(kit.Value(args.Name)))
	problems.Check("url", opennebula.CheckText(args.URL))
	if !strings.Contains(args.URL, "://") && !strings.HasPrefix(args.URL, "/") {
		problems.Addf("url", "is neither a URL nor an absolute path on OpenNebula's front-end. Begin it with https://")
	}
}

// Diff replaces the image for a known change of its source or place.
func (Image) Diff(ctx context.Context, args ImageArgs, old storedImage) kit.Diff {
	call := kit.CallOf(ctx)
	record := old.Record
	changes := imageChanges(call, old.State.ImageArgs, args, record, args.Datastore)
	if args.kind() == old.State.kind() || (record.Imported && args.Type == nil) {
		changes.Dismiss(call, "type")
	}
	if record.Imported && !record.Downloaded {
		delete(changes, "url") // Its origin is unknown, which is no difference.
	}
	if changes.Has("type") {
		changes["type"] = p.Update // An image always has a type, so this is neither added nor dropped.
	}
	changes.Replace(call, replacingInputs...)
	return kit.Diff{Changes: changes, UpdateAnyway: record.Unfinished, DeleteFirst: kit.Value(args.Name) == record.Name}
}

// PreviewCreate checks what is known against the server.
func (Image) PreviewCreate(ctx context.Context, cloud *opennebula.Cloud, args ImageArgs, replaced *replacedImage) (ImageState, error) {
	_, err := cloud.CreateImage(ctx, args.createSpec(ctx), imageReplacement(replaced), true)
	return args.state(opennebula.ImageRecord{}), err
}

// Create has OpenNebula download the image.
func (Image) Create(ctx context.Context, cloud *opennebula.Cloud, args ImageArgs, replaced *replacedImage) (string, ImageState, error) {
	outcome, err := cloud.CreateImage(ctx, args.createSpec(ctx), imageReplacement(replaced), false)
	if outcome == nil {
		return "", ImageState{}, err
	}
	return strconv.Itoa(outcome.ID), args.state(outcome.Record), err
}

// PreviewUpdate announces the plan.
func (Image) PreviewUpdate(ctx context.Context, cloud *opennebula.Cloud, args ImageArgs, old storedImage) (ImageState, error) {
	if call := kit.CallOf(ctx); call.AnyUnknown(replacingInputs...) {
		call.OutputsUnknown("imageId")
	}
	outcome, err := updateImage(ctx, cloud, args.updateSpec(), priorImage(old), true)
	if err != nil {
		return ImageState{}, err
	}
	return args.state(outcome.Record), nil
}

// Update renames the image, or finishes its download.
func (Image) Update(ctx context.Context, cloud *opennebula.Cloud, args ImageArgs, old storedImage) (*ImageState, error) {
	outcome, err := updateImage(ctx, cloud, args.updateSpec(), priorImage(old), false)
	if outcome == nil {
		return nil, err
	}
	return new(args.state(outcome.Record)), err
}

// Import reads an image that is not persistent, by its id or name.
func (Image) Import(ctx context.Context, cloud *opennebula.Cloud, _ ImageArgs, given storedImage) (*foundImage, error) {
	seen, err := cloud.ImportImage(ctx, given.ID, false)
	if seen == nil {
		return nil, err
	}
	args := ImageArgs{Name: kit.Optional(seen.Record.Name), Datastore: seen.Record.Datastore, URL: seen.Source}
	if seen.Type == "CDROM" || seen.Type == "DATABLOCK" {
		args.Type = new(ImageType(strings.ToLower(seen.Type)))
	}
	return &foundImage{ID: strconv.Itoa(seen.ID), Inputs: args, State: args.state(seen.Record)}, nil
}

// Refresh reads the name, if that is declared.
func (Image) Refresh(ctx context.Context, cloud *opennebula.Cloud, args ImageArgs, old storedImage) (*foundImage, error) {
	seen, err := cloud.ReadImage(ctx, priorImage(old), false)
	if seen == nil {
		return nil, err
	}
	args.Name = ifDeclared(args.Name, seen.Record.Name)
	return &foundImage{ID: strconv.Itoa(seen.ID), Inputs: args, State: args.state(seen.Record)}, nil
}

// Delete ends when the image can no longer be read.
func (Image) Delete(ctx context.Context, cloud *opennebula.Cloud, old storedImage) error {
	return cloud.DeleteImage(ctx, priorImage(old))
}
