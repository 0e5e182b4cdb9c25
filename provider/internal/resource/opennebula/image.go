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
type Image struct {
	kit.Base[ImageArgs, ImageState]
}

// Annotate names the resource.
func (r *Image) Annotate(a infer.Annotator) {
	kit.Name(a, r, module, "Image", "An image that OpenNebula downloads, of which each VM gets its own copy. Import it by id or by name.")
}

// ImageArgs are an Image's inputs.
type ImageArgs struct {
	Name      *string    `pulumi:"name,optional" doc:"The name, which is unique among its owner's images. Default, at creation only: the resource's name and a suffix. A change renames."`
	Datastore string     `pulumi:"datastore" doc:"The name or id of the image datastore. A change replaces the image."`
	URL       string     `pulumi:"url" doc:"Where OpenNebula's front-end gets the image: a URL, or a path there. A change replaces the image."`
	Type      *ImageType `pulumi:"type,optional" doc:"What the image holds. Default: os. A change replaces the image."`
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

// Check reports every mistake that shows without the server.
func (*Image) Check(ctx context.Context, req infer.CheckRequest) (infer.CheckResponse[ImageArgs], error) {
	return kit.Check(ctx, req, func(args ImageArgs, problems *input.Problems) {
		problems.Check("name", opennebula.CheckName(kit.Value(args.Name)))
		problems.Check("url", opennebula.CheckText(args.URL))
		if !strings.Contains(args.URL, "://") && !strings.HasPrefix(args.URL, "/") {
			problems.Addf("url", "is neither a URL nor an absolute path on OpenNebula's front-end. Begin it with https://")
		}
	})
}

// Diff replaces the image for a known change of its source or place.
func (*Image) Diff(ctx context.Context, req infer.DiffRequest[ImageArgs, ImageState]) (p.DiffResponse, error) {
	call := kit.CallOf(ctx)
	changes, record, err := imageChanges(call, req.State.ImageArgs, req.Inputs, req.State.Private, req.Inputs.Datastore)
	if !call.Unknown.Covers("type") && (req.Inputs.kind() == req.State.kind() || (record.Imported && req.Inputs.Type == nil)) {
		delete(changes, "type")
	}
	if record.Imported && !record.Downloaded {
		delete(changes, "url") // Its origin is unknown, which is no difference.
	}
	for _, path := range []string{"url", "datastore", "type"} {
		if _, changed := changes[path]; changed && !call.Unknown.Covers(path) {
			changes[path] = p.UpdateReplace
		}
	}
	resp := changes.Response()
	resp.HasChanges, resp.DeleteBeforeReplace = resp.HasChanges || record.Unfinished, kit.Value(req.Inputs.Name) == record.Name
	return resp, err
}

// Create has OpenNebula download the image.
func (*Image) Create(ctx context.Context, req infer.CreateRequest[ImageArgs]) (infer.CreateResponse[ImageState], error) {
	args := req.Inputs
	id, record, err := createImage[ImageState](ctx, req.DryRun, opennebula.ImageSpec{
		Name: kit.Value(args.Name), Datastore: args.Datastore, URL: args.URL, Type: args.kind(),
		// A replacement gets another name, so that both can exist for a while.
		DefaultName: defaultImageName(ctx, args.Datastore, args.URL, args.kind()),
	})
	return infer.CreateResponse[ImageState]{ID: id, Output: ImageState{args, record.Image, kit.Remember(record)}}, err
}

// Update renames the image, or finishes its download.
func (*Image) Update(ctx context.Context, req infer.UpdateRequest[ImageArgs, ImageState]) (infer.UpdateResponse[ImageState], error) {
	if call := kit.CallOf(ctx); call.Unknown.Covers("url") || call.Unknown.Covers("datastore") || call.Unknown.Covers("type") {
		call.OutputsUnknown("imageId")
	}
	record, err := updateImage(ctx, req.ID, req.State.Private, req.DryRun, opennebula.ImageSpec{Name: kit.Value(req.Inputs.Name)})
	return infer.UpdateResponse[ImageState]{Output: ImageState{req.Inputs, record.Image, kit.Remember(record)}}, err
}

// Read refreshes or imports.
func (*Image) Read(ctx context.Context, req infer.ReadRequest[ImageArgs, ImageState]) (resp infer.ReadResponse[ImageArgs, ImageState], err error) {
	seen, err := readImage(ctx, req.ID, req.State.Private, false)
	if seen == nil {
		return resp, err
	}
	args := req.Inputs
	if req.State.Record == "" {
		args = ImageArgs{Name: new(""), Datastore: seen.Record.Datastore, URL: seen.Source}
		if seen.Type == "CDROM" || seen.Type == "DATABLOCK" {
			args.Type = new(ImageType(strings.ToLower(seen.Type)))
		}
	}
	args.Name = ifDeclared(args.Name, seen.Record.Name)
	return infer.ReadResponse[ImageArgs, ImageState]{
		ID: strconv.Itoa(seen.ID), Inputs: args, State: ImageState{args, seen.Record.Image, kit.Remember(seen.Record)},
	}, nil
}

// Delete ends when the image can no longer be read.
func (*Image) Delete(ctx context.Context, req infer.DeleteRequest[ImageState]) (infer.DeleteResponse, error) {
	return infer.DeleteResponse{}, deleteImage(ctx, req.ID, req.State.Private)
}
