package proxmox

import (
	"context"
	"errors"
	"net/url"
	"slices"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/pulumi/pulumi-go-provider/infer/types"

	"github.com/pulumivirt/pulumi-virt/provider/internal/imagefile"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/files"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/config"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Image is a cloud image or an installer ISO on a storage.
type Image struct {
	kit.Base[ImageArgs, ImageState]
}

// Annotate names the resource.
func (r *Image) Annotate(a infer.Annotator) {
	kit.Name(a, r, platform.Module, "Image", "A cloud image or an installer ISO on a storage, downloaded from a URL or uploaded from a file. "+
		"Give its `volume` to a disk's `image` or a CD drive's `iso`.\n\n"+
		"Import it by its volume id, such as `local:iso/debian.iso`, or `pve1/local:iso/debian.iso` for one node's copy.")
}

// ImageArgs are the inputs of an [Image].
type ImageArgs struct {
	Storage  string                `pulumi:"storage" inId:"true" doc:"A file storage with the content type import (for disk images; Proxmox VE 8.4 or later) or iso. A change replaces the Image."`
	Node     *string               `pulumi:"node,optional" doc:"The one node that needs the image. Default: every node that has the storage."`
	Nodes    []string              `pulumi:"nodes,optional" doc:"The nodes that need the image. Each gets a copy, unless the storage is shared. Nodes are added and removed in place. Default: every node that has the storage."`
	URL      *string               `pulumi:"url,optional" max:"8192" doc:"Where to download a qcow2, raw, vmdk or ISO image, plain or packed with gz, xz, zst or bz2. A change replaces the Image, unless checksum stays the same. Set either url or file."`
	File     *types.AssetOrArchive `pulumi:"file,optional" doc:"A file asset to upload, in any of the formats of url. A change of its content replaces the Image."`
	Checksum *string               `pulumi:"checksum,optional" doc:"The checksum of the file as published, before decompression: sha256: and its hex digits, or likewise md5, sha1, sha224, sha384 or sha512. A change replaces the Image. Default: none."`
	FileName *string               `pulumi:"fileName,optional" inId:"true" max:"255" doc:"The name on the storage, of letters, digits, dots, hyphens and underscores. It gets the extension of the image's format if it lacks one. A change replaces the Image. Default: the source's name with a suffix that is unique to this resource and source."`
}

// Annotate documents the inputs.
func (a *ImageArgs) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// ImageState is the state of an [Image].
type ImageState struct {
	ImageArgs
	kit.Private
	Volume string `pulumi:"volume" from:"storage fileName" doc:"The volume id, which is valid on all of the image's nodes."`
	Size   string `pulumi:"size" doc:"The size of the file on the storage, rounded up to whole MiB, such as 425M. A disk made from a qcow2 image is larger."`
}

// Annotate documents the outputs.
func (s *ImageState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

// declared reads the inputs. A malformed one is reported, and left unset.
func (a ImageArgs) declared(ctx context.Context) (image files.Image, problems input.Problems) {
	image = files.Image{
		Placement: filePlacement(a.Storage, a.Node, a.Nodes), Owner: string(kit.CallOf(ctx).URN), FileName: kit.Value(a.FileName),
	}
	image.SecretSource = slices.ContainsFunc([]string{"url", "file"}, kit.CallOf(ctx).Secret.Covers)
	var err error
	image.Checksum, err = imagefile.ParseChecksum(kit.Value(a.Checksum))
	problems.Check("checksum", err)
	if a.URL != nil {
		image.URL, err = imagefile.ParseURL(*a.URL)
		problems.Check("url", err)
	}
	if a.File != nil {
		image.File, image.FileHash, err = localAsset(*a.File)
		problems.Check("file", err)
	}
	return image, problems
}

// localAsset returns the path of a file asset, which Pulumi leaves out of a diff, and its hash.
func localAsset(file types.AssetOrArchive) (path, hash string, err error) {
	if file.Asset == nil || file.Asset.Text != "" {
		return "", "", errors.New("must be a FileAsset (fn::fileAsset in YAML), not an archive or a string")
	}
	asset := *file.Asset
	if asset.URI != "" {
		u, err := url.Parse(asset.URI)
		if err != nil || u.Scheme != "file" {
			return "", "", errors.New("is a remote asset, which Pulumi would download at every run. Set url instead")
		}
		asset.Path, asset.URI = u.Path, ""
	}
	err = asset.EnsureHash()
	return asset.Path, asset.Hash, err
}

func imageState(args ImageArgs, record files.ImageRecord) ImageState {
	size := (record.Size() + input.MiB - 1) / input.MiB * input.MiB
	return ImageState{args, kit.Remember(record), record.Volume, size.String()}
}

// Check reports every mistake that shows without the server.
func (*Image) Check(ctx context.Context, req infer.CheckRequest) (infer.CheckResponse[ImageArgs], error) {
	return kit.Check(ctx, req, func(args ImageArgs, problems *input.Problems) {
		image, malformed := args.declared(ctx)
		*problems = append(malformed, image.Check()...)
		checkFileNodes(ctx, args.Node, args.Nodes, problems)
		switch {
		case args.URL != nil && args.File != nil:
			problems.Addf("file", "cannot be set beside url. Keep one of them")
		// An imported image has a name, but no known source.
		case args.URL == nil && args.File == nil && args.FileName == nil && !anyInputUnknown(ctx, "file", "fileName"):
			problems.Addf("url", "is required, unless file is set")
		}
	})
}

// Diff replaces the image if its content, name or storage changes.
func (*Image) Diff(ctx context.Context, req infer.DiffRequest[ImageArgs, ImageState]) (infer.DiffResponse, error) {
	record, err := kit.Recall[files.ImageRecord](req.State.Private)
	if err != nil {
		return infer.DiffResponse{}, err
	}
	call := kit.CallOf(ctx)
	before, _ := req.State.declared(ctx)
	after, _ := req.Inputs.declared(ctx)
	changes := kit.Compare(call, kit.Leaves(req.State.ImageArgs, nil), kit.Leaves(req.Inputs, nil))
	for path, same := range map[string]bool{"file": before.FileHash == after.FileHash, "checksum": before.Checksum == after.Checksum} {
		if same && !anyInputUnknown(ctx, path) {
			delete(changes, path)
		}
	}
	diffStoredFile(ctx, changes, before.Placement, after.Placement, record.StoredFile)

	// The origin of an imported image is unknown, which is no difference.
	newSource := record.Source != "" && after.Source() != "" && after.Source() != record.Source &&
		!anyInputUnknown(ctx, "url", "file", "checksum")
	newName := !after.Names(record.Volume) && (after.FileName != "" || record.Source != "") && !anyInputUnknown(ctx, "storage")
	replacing := map[p.DiffKind]p.DiffKind{p.Add: p.AddReplace, p.Update: p.UpdateReplace, p.Delete: p.DeleteReplace}
	replaced := false
	for path, replace := range map[string]bool{"storage": true, "fileName": newName, "url": newSource, "file": newSource, "checksum": newSource} {
		if kind, changed := changes[path]; changed && replace && !anyInputUnknown(ctx, path) {
			changes[path], replaced = replacing[kind], true
		}
	}
	resp := changes.Response()
	resp.DeleteBeforeReplace = replaced && after.Names(record.Volume)
	if !replaced || resp.DeleteBeforeReplace {
		claim(ctx, func(c *proxmox.Drivers) { c.Files.ClaimFile(record.StoredFile) })
	}
	return resp, nil
}

// Create puts the image on its nodes.
func (*Image) Create(ctx context.Context, req infer.CreateRequest[ImageArgs]) (infer.CreateResponse[ImageState], error) {
	var record files.ImageRecord
	if req.DryRun {
		volume, err := previewImage(ctx, req.Inputs, record)
		record.Volume = volume
		if volume != "" {
			kit.CallOf(ctx).OutputsKnown("volume")
		}
		return infer.CreateResponse[ImageState]{Output: imageState(req.Inputs, record)}, err
	}
	err := applyImage(ctx, req.Inputs, &record)
	if err != nil && len(record.Copies) == 0 {
		return infer.CreateResponse[ImageState]{}, err
	}
	return infer.CreateResponse[ImageState]{ID: record.Volume, Output: imageState(req.Inputs, record)}, kit.Partial(err)
}

// Update adds and removes copies.
func (*Image) Update(ctx context.Context, req infer.UpdateRequest[ImageArgs, ImageState]) (infer.UpdateResponse[ImageState], error) {
	record, err := kit.Recall[files.ImageRecord](req.State.Private)
	if err != nil {
		return infer.UpdateResponse[ImageState]{}, err
	}
	if !req.DryRun {
		err = kit.Partial(applyImage(ctx, req.Inputs, &record))
		return infer.UpdateResponse[ImageState]{Output: imageState(req.Inputs, record)}, err
	}
	// Once these are known, they may call for a replacement.
	if record.Size() == 0 || anyInputUnknown(ctx, "storage", "url", "file", "checksum", "fileName") {
		kit.CallOf(ctx).OutputsUnknown("volume", "size")
	}
	_, err = previewImage(ctx, req.Inputs, record)
	return infer.UpdateResponse[ImageState]{Output: imageState(req.Inputs, record)}, err
}

func previewImage(ctx context.Context, args ImageArgs, record files.ImageRecord) (volume string, err error) {
	pve, err := config.ProxmoxDrivers(ctx)
	if err != nil {
		return "", err
	}
	image, _ := args.declared(ctx)
	if len(kit.CallOf(ctx).Unknown) > 0 {
		return "", previewFilePlacement(ctx, pve, image.Placement, record.StoredFile)
	}
	old, replacement, err := kit.ReplacedBy[ImageState](ctx)
	if err != nil {
		return "", err
	}
	if replacement != nil && replacement.DeleteIsNext {
		image.DeletedFirst = old.Volume
	}
	volume, err = pve.Files.PreviewImage(ctx, image, record)
	if !kit.IsRehearsal(ctx) {
		pve.Cluster.Program.Previewed.Files.Add(volume)
	}
	return volume, err
}

func applyImage(ctx context.Context, args ImageArgs, record *files.ImageRecord) error {
	// State takes the new inputs even if nothing below gets to run.
	record.Unfinished = true
	pve, err := config.ProxmoxDrivers(ctx)
	if err != nil {
		return err
	}
	image, problems := args.declared(ctx)
	if err := problems.Err(); err != nil {
		return err
	}
	return pve.Files.ApplyImage(ctx, image, record)
}

// Read refreshes the copies, or imports a file.
func (*Image) Read(ctx context.Context, req infer.ReadRequest[ImageArgs, ImageState]) (resp infer.ReadResponse[ImageArgs, ImageState], err error) {
	record, err := kit.Recall[files.ImageRecord](req.State.Private)
	if err != nil {
		return resp, err
	}
	pve, err := config.ProxmoxDrivers(ctx)
	if err != nil {
		return resp, err
	}
	inputs, applied := req.Inputs, req.State.ImageArgs
	if record.Volume != "" {
		err = pve.Files.RefreshImage(ctx, &record)
	} else {
		var placement files.Placement
		record.StoredFile, placement, err = pve.Files.ImportFile(ctx, req.ID)
		inputs = ImageArgs{Storage: placement.Storage, FileName: new(files.NameOf(record.Volume))}
		inputs.Node, inputs.Nodes = fileNodeInputs(placement)
		applied = inputs
	}
	if err != nil || len(record.Copies) == 0 {
		return resp, err
	}
	return infer.ReadResponse[ImageArgs, ImageState]{ID: req.ID, Inputs: inputs, State: imageState(applied, record)}, nil
}

// Delete deletes every copy.
func (*Image) Delete(ctx context.Context, req infer.DeleteRequest[ImageState]) (infer.DeleteResponse, error) {
	record, err := kit.Recall[files.ImageRecord](req.State.Private)
	if err != nil {
		return infer.DeleteResponse{}, err
	}
	pve, err := config.ProxmoxDrivers(ctx)
	if err != nil {
		return infer.DeleteResponse{}, err
	}
	return infer.DeleteResponse{}, pve.Files.DeleteImage(ctx, record)
}
