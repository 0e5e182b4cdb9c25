package file

import (
	"context"
	"errors"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/pulumi/pulumi-go-provider/infer/types"

	"github.com/pulumivirt/pulumi-virt/provider/internal/imagefile"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/files"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Image is a cloud image, an installer ISO or a container's template on a storage.
type Image struct{ platform.Connector }

type (
	storedImage   = kit.Stored[ImageState, files.ImageRecord]
	replacedImage = kit.Replaced[ImageState, files.ImageRecord]
	foundImage    = kit.Found[ImageArgs, ImageState]
)

// About names and documents the resource.
func (Image) About() kit.About {
	return kit.About{Module: platform.Module, Name: "Image", SharesID: true, Doc: "A cloud image, an installer ISO or a container's template on a storage: " +
		"from a URL, a file, the catalogue of templates or an OCI registry. " +
		"Give its `volume` to a disk's `image`, a CD drive's `iso` or a Container's `image`.\n\n" +
		"Import it by its volume id, such as `local:iso/debian.iso`, or `pve1/local:iso/debian.iso` for one node's copy."}
}

// ImageArgs are the inputs of an [Image].
type ImageArgs struct {
	Storage  string                `pulumi:"storage" inId:"true" doc:"A file storage with the content type import (for disk images; Proxmox VE 8.4 or later), iso, or vztmpl (for containers). A change replaces the Image."`
	Node     *string               `pulumi:"node,optional" doc:"The one node that needs the image. Default: every node that has the storage."`
	Nodes    []string              `pulumi:"nodes,optional" doc:"The nodes that need the image. Each gets a copy, unless the storage is shared. Nodes are added and removed in place. Default: every node that has the storage."`
	URL      *string               `pulumi:"url,optional" max:"8192" doc:"Where to download a qcow2, raw, vmdk or ISO image, plain or packed with gz, xz, zst or bz2, or a container's template such as a .tar.zst. A change replaces the Image, unless checksum stays the same. Set one of url, file, template and oci."`
	File     *types.AssetOrArchive `pulumi:"file,optional" doc:"A file asset to upload, in any of the formats of url. A change of its content replaces the Image."`
	Template *string               `pulumi:"template,optional" match:"[A-Za-z0-9][A-Za-z0-9_.+~-]*" hint:"Write a name as 'pveam available' lists it, or only its start, such as debian-12-standard" doc:"A container's template in the nodes' catalogue: a package such as debian-12-standard, or the name of a file. It is looked up once, so a newer version changes nothing. A change replaces the Image."`
	OCI      *string               `pulumi:"oci,optional" max:"512" match:"([A-Za-z0-9.-]+(:\\d+)?/)?[a-z0-9][a-z0-9._/-]*(:\\w[\\w.-]{0,127})?" hint:"Write it like registry.example.com/team/app:1.2, in lower case. Proxmox takes no digest" doc:"An OCI image that needs no login, such as registry.example.com/team/app:1.2. Without a tag it is latest. It is pulled once. Needs Proxmox VE 9.1. A change replaces the Image."`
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
	image.SecretSource = slices.ContainsFunc([]string{"url", "file", "template", "oci"}, kit.CallOf(ctx).Secret.Covers)
	image.Template, image.OCI = strings.ToLower(kit.Value(a.Template)), kit.Value(a.OCI)
	if image.OCI != "" && !strings.Contains(path.Base(image.OCI), ":") {
		image.OCI += ":latest"
	}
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
func localAsset(file types.AssetOrArchive) (location, hash string, err error) {
	if file.Asset == nil || file.Asset.Text != "" {
		return "", "", errors.New("must be a FileAsset (fn::fileAsset in YAML), not an archive or a string")
	}
	asset := *file.Asset
	if asset.URI != "" {
		u, err := url.Parse(asset.URI)
		if err != nil || u.Scheme != "file" {
			return "", "", errors.New("is a remote asset, which Pulumi would download at every run. Set url instead")
		}
		asset.Path = u.Path
		asset.URI = ""
	}
	err = asset.EnsureHash()
	return asset.Path, asset.Hash, err
}

func imageState(args ImageArgs, record files.ImageRecord) ImageState {
	size := (record.Size() + input.MiB - 1) / input.MiB * input.MiB
	return ImageState{args, kit.Remember(record), record.Volume, size.String()}
}

// Validate reports every mistake that shows without the server.
func (Image) Validate(ctx context.Context, args ImageArgs, problems *input.Problems) {
	image, malformed := args.declared(ctx)
	*problems = append(malformed, image.Check()...)
	checkFileNodes(ctx, args.Node, args.Nodes, problems)
	given := kit.Leaves(args, nil)
	sources := slices.DeleteFunc([]string{"url", "file", "template", "oci"}, func(key string) bool { return !given[key].Value.IsValid() })
	switch {
	case len(sources) > 1:
		problems.Addf(sources[1], "cannot be set beside %s. Keep one of them", sources[0])
	case args.Checksum != nil && image.Template+image.OCI != "":
		problems.Addf("checksum", "has no effect beside %s, which brings its own. Drop it", sources[0])
	// An imported image has a name, but no known source.
	case len(sources) == 0 && args.FileName == nil && !kit.CallOf(ctx).AnyUnknown("file", "fileName"):
		problems.Addf("url", "is required, unless file, template or oci is set")
	}
}

// sourceInputs are the inputs that say what an Image holds.
var sourceInputs = []string{"url", "file", "template", "oci", "checksum"}

// Diff replaces the image if its content, name or storage changes.
func (Image) Diff(ctx context.Context, args ImageArgs, old storedImage) kit.Diff {
	call := kit.CallOf(ctx)
	record := old.Record
	before, _ := old.State.declared(ctx)
	after, _ := args.declared(ctx)
	changes := kit.CompareInputs(call, old.State.ImageArgs, args)
	if before.FileHash == after.FileHash {
		changes.Dismiss(call, "file")
	}
	if before.Template+before.OCI == after.Template+after.OCI {
		changes.Dismiss(call, "template", "oci")
	}
	if before.Checksum == after.Checksum {
		changes.Dismiss(call, "checksum")
	}
	diffStoredFile(call, changes, before.Placement, after.Placement, record.StoredFile)

	changes.Replace(call, "storage")
	// The origin of an imported image is unknown, which is no difference.
	originKnown := record.Source != ""
	if originKnown && after.Source() != "" && after.Source() != record.Source && !call.AnyUnknown(sourceInputs...) {
		changes.Replace(call, sourceInputs...)
	}
	sameVolume := after.Names(record.Volume)
	if !sameVolume && (after.FileName != "" || originKnown) && !call.AnyUnknown("storage") {
		changes.Replace(call, "fileName")
	}
	if !changes.Replaces() || sameVolume {
		platform.IfConnected(ctx, func(pve *proxmox.Drivers) { pve.Files.ClaimFile(record.StoredFile) })
	}
	return kit.Diff{Changes: changes, DeleteFirst: changes.Replaces() && sameVolume}
}

// PreviewCreate checks what is known against the server, and foretells the volume if it can.
func (Image) PreviewCreate(ctx context.Context, pve *proxmox.Drivers, args ImageArgs, replaced *replacedImage) (ImageState, error) {
	var record files.ImageRecord
	volume, err := previewImage(ctx, pve, args, record, replaced)
	record.Volume = volume
	if volume != "" {
		kit.CallOf(ctx).OutputsKnown("volume")
	}
	return imageState(args, record), err
}

// Create puts the image on its nodes.
func (Image) Create(ctx context.Context, pve *proxmox.Drivers, args ImageArgs, _ *replacedImage) (string, ImageState, error) {
	var record files.ImageRecord
	err := applyImage(ctx, pve, args, &record)
	if err != nil && len(record.Copies) == 0 {
		return "", ImageState{}, err
	}
	return record.Volume, imageState(args, record), err
}

// PreviewUpdate announces the plan.
func (Image) PreviewUpdate(ctx context.Context, pve *proxmox.Drivers, args ImageArgs, old storedImage) (ImageState, error) {
	call := kit.CallOf(ctx)
	// Once these are known, they may call for a replacement.
	if old.Record.Size() == 0 || call.AnyUnknown("storage", "fileName") || call.AnyUnknown(sourceInputs...) {
		call.OutputsUnknown("volume", "size")
	}
	_, err := previewImage(ctx, pve, args, old.Record, nil)
	return imageState(args, old.Record), err
}

// Update adds and removes copies.
func (Image) Update(ctx context.Context, pve *proxmox.Drivers, args ImageArgs, old storedImage) (*ImageState, error) {
	err := applyImage(ctx, pve, args, &old.Record)
	return new(imageState(args, old.Record)), err
}

func previewImage(ctx context.Context, pve *proxmox.Drivers, args ImageArgs, record files.ImageRecord, replaced *replacedImage) (volume string, err error) {
	image, _ := args.declared(ctx)
	if len(kit.CallOf(ctx).Unknown) > 0 {
		return "", previewFilePlacement(ctx, pve, image.Placement, record.StoredFile)
	}
	if replaced != nil && replaced.DeleteIsNext {
		image.DeletedFirst = replaced.State.Volume
	}
	volume, err = pve.Files.PreviewImage(ctx, image, record)
	if !replaced.IsRehearsal() {
		pve.Cluster.Program.Previewed.Files.Add(volume)
	}
	return volume, err
}

func applyImage(ctx context.Context, pve *proxmox.Drivers, args ImageArgs, record *files.ImageRecord) error {
	// State takes the new inputs even after a failure, so only this tells the next run that work is left.
	record.Unfinished = true
	image, problems := args.declared(ctx)
	if err := problems.Err(); err != nil {
		return err
	}
	return pve.Files.ApplyImage(ctx, image, record)
}

// Import reads a file by its volume id.
func (Image) Import(ctx context.Context, pve *proxmox.Drivers, _ ImageArgs, given storedImage) (*foundImage, error) {
	stored, placement, err := pve.Files.ImportFile(ctx, given.ID)
	if err != nil || len(stored.Copies) == 0 {
		return nil, err
	}
	args := ImageArgs{Storage: placement.Storage, FileName: new(files.NameOf(stored.Volume))}
	args.Node, args.Nodes = fileNodeInputs(placement)
	return &foundImage{ID: given.ID, Inputs: args, State: imageState(args, files.ImageRecord{StoredFile: stored})}, nil
}

// Refresh looks for each copy.
func (Image) Refresh(ctx context.Context, pve *proxmox.Drivers, args ImageArgs, old storedImage) (*foundImage, error) {
	err := pve.Files.RefreshImage(ctx, &old.Record)
	if err != nil || len(old.Record.Copies) == 0 {
		return nil, err
	}
	return &foundImage{ID: old.ID, Inputs: args, State: imageState(old.State.ImageArgs, old.Record)}, nil
}

// Delete deletes every copy.
func (Image) Delete(ctx context.Context, pve *proxmox.Drivers, old storedImage) error {
	return pve.Files.DeleteImage(ctx, old.Record)
}
