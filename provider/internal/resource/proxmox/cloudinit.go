package proxmox

import (
	"context"
	"fmt"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/files"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/config"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// CloudInit is a cloud-init seed that stands apart from any VM.
type CloudInit struct {
	kit.Base[CloudInitArgs, CloudInitState]
}

// Annotate names the resource.
func (r *CloudInit) Annotate(a infer.Annotator) {
	kit.Name(a, r, platform.Module, "CloudInit", "A cloud-init seed on a storage, as a NoCloud ISO. Give its `volume` to a Vm's `cloudInit.seed`.\n\n"+
		"Every edit happens in place: the VMs that have the seed get the new one, and none is restarted or replaced.")
}

// CloudInitArgs are the inputs of a [CloudInit].
type CloudInitArgs struct {
	Storage       string  `pulumi:"storage" doc:"A storage with the content type iso. Whoever may attach its ISOs to a VM can read the seed."`
	Node          *string `pulumi:"node,optional" doc:"The node that needs the seed. Default: every node that has the storage."`
	UserData      *string `pulumi:"userData,optional" provider:"secret" doc:"A cloud-config, script, multipart MIME message, Jinja template or Talos machine config, of up to 1 MiB. Default: an empty cloud-config."`
	VendorData    *string `pulumi:"vendorData,optional" provider:"secret" doc:"Defaults that userData overrides, in the same formats. Default: none."`
	NetworkConfig *string `pulumi:"networkConfig,optional" provider:"secret" doc:"A network config of version 1 or 2. Default: none, so the guest uses DHCP on its first interface."`
	Hostname      *string `pulumi:"hostname,optional" max:"253" match:"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?(\\.[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?)*" hint:"Use letters, digits and hyphens, with dots between the parts of a domain" doc:"The guest's host name, unless userData sets one. Default: the image's."`
	InstanceID    *string `pulumi:"instanceId,optional" max:"128" match:"[A-Za-z0-9][A-Za-z0-9_.:-]*" hint:"Use letters, digits, dots, colons, hyphens and underscores" doc:"A new value makes the guest repeat its first-boot setup at its next boot, with new SSH host keys. Default: one that is chosen at creation. Dropping the input keeps the last value."`
}

// Annotate documents the inputs.
func (a *CloudInitArgs) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// CloudInitState is the state of a [CloudInit].
type CloudInitState struct {
	CloudInitArgs
	kit.Private
	Volume string `pulumi:"volume" from:"storage" doc:"The volume id of the ISO. It changes with the content."`
}

// Annotate documents the outputs.
func (s *CloudInitState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

func (a CloudInitArgs) declared(ctx context.Context) files.Seed {
	return files.Seed{
		Placement: filePlacement(a.Storage, a.Node, nil),
		Owner:     string(kit.CallOf(ctx).URN),
		Seed: cloudinit.Seed{
			InstanceID: kit.Value(a.InstanceID), Hostname: kit.Value(a.Hostname),
			UserData: kit.Value(a.UserData), VendorData: kit.Value(a.VendorData), NetworkConfig: kit.Value(a.NetworkConfig),
		},
	}
}

// texts returns the documents by input, as the guest gets them.
func (a CloudInitArgs) texts() map[string]string {
	return map[string]string{
		"userData":      cloudinit.CleanText(kit.Value(a.UserData)),
		"vendorData":    cloudinit.CleanText(kit.Value(a.VendorData)),
		"networkConfig": cloudinit.CleanText(kit.Value(a.NetworkConfig)),
	}
}

func cloudInitState(args CloudInitArgs, record files.SeedRecord) CloudInitState {
	return CloudInitState{args, kit.Remember(record), record.Volume}
}

// Check refuses documents that the guest would reject or ignore.
func (*CloudInit) Check(ctx context.Context, req infer.CheckRequest) (infer.CheckResponse[CloudInitArgs], error) {
	return kit.Check(ctx, req, func(args CloudInitArgs, problems *input.Problems) {
		problems.Check("userData", cloudinit.CheckUserData(kit.Value(args.UserData)))
		problems.Check("vendorData", cloudinit.CheckUserData(kit.Value(args.VendorData)))
		problems.Check("networkConfig", cloudinit.CheckNetworkConfig(kit.Value(args.NetworkConfig)))
	})
}

// Diff compares the documents by meaning, and never replaces.
func (*CloudInit) Diff(ctx context.Context, req infer.DiffRequest[CloudInitArgs, CloudInitState]) (infer.DiffResponse, error) {
	record, err := kit.Recall[files.SeedRecord](req.State.Private)
	if err != nil {
		return infer.DiffResponse{}, err
	}
	changes := kit.Compare(kit.CallOf(ctx), kit.Leaves(req.State.CloudInitArgs, nil), kit.Leaves(req.Inputs, nil))
	before := req.State.texts()
	for path, text := range req.Inputs.texts() {
		if text == before[path] && !anyInputUnknown(ctx, path) {
			delete(changes, path)
		}
	}
	diffStoredFile(ctx, changes, req.State.declared(ctx).Placement, req.Inputs.declared(ctx).Placement, record.StoredFile)
	claim(ctx, func(c *proxmox.Drivers) { c.Files.ClaimSeed(record) })
	return changes.Response(), nil
}

// Create uploads the seed.
func (*CloudInit) Create(ctx context.Context, req infer.CreateRequest[CloudInitArgs]) (resp infer.CreateResponse[CloudInitState], err error) {
	var record files.SeedRecord
	if req.DryRun {
		record.Volume, err = previewCloudInit(ctx, req.Inputs, record)
		if record.Volume != "" {
			kit.CallOf(ctx).OutputsKnown("volume")
		}
		return infer.CreateResponse[CloudInitState]{Output: cloudInitState(req.Inputs, record)}, err
	}
	err = applyCloudInit(ctx, req.Inputs, &record)
	if err != nil && !record.Exists() {
		return resp, err
	}
	// The volume id changes with every edit, and a resource's id cannot.
	id := strings.TrimSuffix(record.Family, "-")
	return infer.CreateResponse[CloudInitState]{ID: id, Output: cloudInitState(req.Inputs, record)}, kit.Partial(err)
}

// Update puts a new version in the place of the old.
func (*CloudInit) Update(ctx context.Context, req infer.UpdateRequest[CloudInitArgs, CloudInitState]) (resp infer.UpdateResponse[CloudInitState], err error) {
	record, err := kit.Recall[files.SeedRecord](req.State.Private)
	if err != nil {
		return resp, err
	}
	if !req.DryRun {
		err = kit.Partial(applyCloudInit(ctx, req.Inputs, &record))
		return infer.UpdateResponse[CloudInitState]{Output: cloudInitState(req.Inputs, record)}, err
	}
	announceGuestEffect(ctx, req.State.CloudInitArgs, req.Inputs, record)
	record.Volume, err = previewCloudInit(ctx, req.Inputs, record)
	if record.Volume == "" {
		kit.CallOf(ctx).OutputsUnknown("volume")
	}
	return infer.UpdateResponse[CloudInitState]{Output: cloudInitState(req.Inputs, record)}, err
}

// announceGuestEffect says what a guest that has already booted makes of an edit.
func announceGuestEffect(ctx context.Context, before, after CloudInitArgs, record files.SeedRecord) {
	old := before.texts()
	var edited []string
	for path, text := range after.texts() {
		if text != old[path] || anyInputUnknown(ctx, path) {
			edited = append(edited, path)
		}
	}
	if kit.Value(before.Hostname) != kit.Value(after.Hostname) {
		edited = append(edited, "hostname")
	}
	const repeats = "repeats its first-boot setup at its next boot, with new SSH host keys"
	switch id := kit.Value(after.InstanceID); {
	case anyInputUnknown(ctx, "instanceId"):
	case record.InstanceID == "" && (id != "" || len(edited) > 0):
		lifecycle.Warnf(ctx, "the imported seed is written anew. Unless instanceId is the one that it has, a guest %s", repeats)
	case id != "" && id != record.InstanceID:
		lifecycle.Warnf(ctx, "with a new instanceId, a guest %s", repeats)
	case len(edited) > 0:
		lifecycle.Infof(ctx, "a guest that has already booted applies most of %s only once. "+
			"For the edit to take full effect at its next boot, set a new instanceId", strings.Join(input.SortSlots(edited), ", "))
	}
}

func previewCloudInit(ctx context.Context, args CloudInitArgs, record files.SeedRecord) (volume string, err error) {
	pve, err := config.ProxmoxDrivers(ctx)
	if err != nil {
		return "", err
	}
	seed := args.declared(ctx)
	if len(kit.CallOf(ctx).Unknown) > 0 {
		return "", previewFilePlacement(ctx, pve, seed.Placement, record.StoredFile)
	}
	volume, err = pve.Files.PreviewSeed(ctx, seed, record)
	if !kit.IsRehearsal(ctx) {
		pve.Cluster.Program.Previewed.Files.Add(volume)
	}
	return volume, err
}

func applyCloudInit(ctx context.Context, args CloudInitArgs, record *files.SeedRecord) error {
	// State takes the new inputs even if nothing below gets to run.
	record.Unfinished = true
	pve, err := config.ProxmoxDrivers(ctx)
	if err != nil {
		return err
	}
	return pve.Files.ApplySeed(ctx, args.declared(ctx), record)
}

// Read refreshes the copies, or imports an ISO. The API cannot read a file, so the content stays unknown.
func (*CloudInit) Read(ctx context.Context, req infer.ReadRequest[CloudInitArgs, CloudInitState]) (resp infer.ReadResponse[CloudInitArgs, CloudInitState], err error) {
	record, err := kit.Recall[files.SeedRecord](req.State.Private)
	if err != nil {
		return resp, err
	}
	pve, err := config.ProxmoxDrivers(ctx)
	if err != nil {
		return resp, err
	}
	inputs, applied := req.Inputs, req.State.CloudInitArgs
	switch {
	case record.Volume != "":
		err = pve.Files.RefreshSeed(ctx, &record)
	case !strings.Contains(req.ID, ":iso/"):
		err = fmt.Errorf("%q is not the id of an ISO. Write it as local:iso/NAME, with or without NODE/ in front", req.ID)
	default:
		var placement files.Placement
		record.StoredFile, placement, err = pve.Files.ImportFile(ctx, req.ID)
		inputs = CloudInitArgs{Storage: placement.Storage}
		inputs.Node, _ = fileNodeInputs(placement)
		applied = inputs
	}
	if err != nil || !record.Exists() {
		return resp, err
	}
	return infer.ReadResponse[CloudInitArgs, CloudInitState]{ID: req.ID, Inputs: inputs, State: cloudInitState(applied, record)}, nil
}

// Delete deletes every version of the seed.
func (*CloudInit) Delete(ctx context.Context, req infer.DeleteRequest[CloudInitState]) (infer.DeleteResponse, error) {
	record, err := kit.Recall[files.SeedRecord](req.State.Private)
	if err != nil {
		return infer.DeleteResponse{}, err
	}
	pve, err := config.ProxmoxDrivers(ctx)
	if err != nil {
		return infer.DeleteResponse{}, err
	}
	return infer.DeleteResponse{}, pve.Files.DeleteSeed(ctx, record)
}
