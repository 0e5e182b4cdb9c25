package file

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
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// CloudInit is a cloud-init seed that stands apart from any VM.
type CloudInit struct{ platform.Connector }

type (
	storedCloudInit   = kit.Stored[CloudInitState, files.SeedRecord]
	replacedCloudInit = kit.Replaced[CloudInitState, files.SeedRecord]
	foundCloudInit    = kit.Found[CloudInitArgs, CloudInitState]
)

// About names and documents the resource.
func (CloudInit) About() kit.About {
	return kit.About{Module: platform.Module, Name: "CloudInit", Doc: "A cloud-init seed on a storage, as a NoCloud ISO. Give its `volume` to a Vm's `cloudInit.seed`.\n\n" +
		"Every edit happens in place: the VMs that have the seed get the new one, and none is restarted or replaced."}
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

// Validate refuses documents that the guest would reject or ignore.
func (CloudInit) Validate(_ context.Context, args CloudInitArgs, problems *input.Problems) {
	problems.Check("userData", cloudinit.CheckUserData(kit.Value(args.UserData)))
	problems.Check("vendorData", cloudinit.CheckUserData(kit.Value(args.VendorData)))
	problems.Check("networkConfig", cloudinit.CheckNetworkConfig(kit.Value(args.NetworkConfig)))
}

// Diff compares the documents by meaning, and never replaces.
func (CloudInit) Diff(ctx context.Context, args CloudInitArgs, old storedCloudInit) kit.Diff {
	call := kit.CallOf(ctx)
	changes := kit.CompareInputs(call, old.State.CloudInitArgs, args)
	before := old.State.texts()
	for path, text := range args.texts() {
		if text == before[path] {
			changes.Dismiss(call, path)
		}
	}
	diffStoredFile(call, changes, old.State.declared(ctx).Placement, args.declared(ctx).Placement, old.Record.StoredFile)
	platform.IfConnected(ctx, func(pve *proxmox.Drivers) { pve.Files.ClaimSeed(old.Record) })
	return kit.Diff{Changes: changes}
}

// PreviewCreate checks what is known against the server, and foretells the volume if it can.
func (CloudInit) PreviewCreate(ctx context.Context, pve *proxmox.Drivers, args CloudInitArgs, replaced *replacedCloudInit) (CloudInitState, error) {
	var record files.SeedRecord
	volume, err := previewCloudInit(ctx, pve, args, record, replaced)
	record.Volume = volume
	if volume != "" {
		kit.CallOf(ctx).OutputsKnown("volume")
	}
	return cloudInitState(args, record), err
}

// Create uploads the seed.
func (CloudInit) Create(ctx context.Context, pve *proxmox.Drivers, args CloudInitArgs, _ *replacedCloudInit) (string, CloudInitState, error) {
	var record files.SeedRecord
	err := applyCloudInit(ctx, pve, args, &record)
	if err != nil && !record.Exists() {
		return "", CloudInitState{}, err
	}
	// The volume id changes with every edit, and a resource's id cannot.
	return strings.TrimSuffix(record.Family, "-"), cloudInitState(args, record), err
}

// PreviewUpdate announces the plan, and what the guests will make of it.
func (CloudInit) PreviewUpdate(ctx context.Context, pve *proxmox.Drivers, args CloudInitArgs, old storedCloudInit) (CloudInitState, error) {
	record := old.Record
	announceGuestEffect(ctx, old.State.CloudInitArgs, args, record)
	volume, err := previewCloudInit(ctx, pve, args, record, nil)
	record.Volume = volume
	if volume == "" {
		kit.CallOf(ctx).OutputsUnknown("volume")
	}
	return cloudInitState(args, record), err
}

// Update puts a new version in the place of the old.
func (CloudInit) Update(ctx context.Context, pve *proxmox.Drivers, args CloudInitArgs, old storedCloudInit) (*CloudInitState, error) {
	err := applyCloudInit(ctx, pve, args, &old.Record)
	return new(cloudInitState(args, old.Record)), err
}

// announceGuestEffect says what a guest that has already booted makes of an edit.
func announceGuestEffect(ctx context.Context, before, after CloudInitArgs, record files.SeedRecord) {
	call := kit.CallOf(ctx)
	old := before.texts()
	var edited []string
	for path, text := range after.texts() {
		if text != old[path] || call.AnyUnknown(path) {
			edited = append(edited, path)
		}
	}
	if kit.Value(before.Hostname) != kit.Value(after.Hostname) {
		edited = append(edited, "hostname")
	}
	const repeats = "repeats its first-boot setup at its next boot, with new SSH host keys"
	switch id := kit.Value(after.InstanceID); {
	case call.AnyUnknown("instanceId"):
	case record.InstanceID == "" && (id != "" || len(edited) > 0):
		lifecycle.Warnf(ctx, "the imported seed is written anew. Unless instanceId is the one that it has, a guest %s", repeats)
	case id != "" && id != record.InstanceID:
		lifecycle.Warnf(ctx, "with a new instanceId, a guest %s", repeats)
	case len(edited) > 0:
		lifecycle.Infof(ctx, "a guest that has already booted applies most of %s only once. "+
			"For the edit to take full effect at its next boot, set a new instanceId", strings.Join(input.SortSlots(edited), ", "))
	}
}

func previewCloudInit(ctx context.Context, pve *proxmox.Drivers, args CloudInitArgs, record files.SeedRecord, replaced *replacedCloudInit) (volume string, err error) {
	seed := args.declared(ctx)
	if len(kit.CallOf(ctx).Unknown) > 0 {
		return "", previewFilePlacement(ctx, pve, seed.Placement, record.StoredFile)
	}
	volume, err = pve.Files.PreviewSeed(ctx, seed, record)
	if !replaced.IsRehearsal() {
		pve.Cluster.Program.Previewed.Files.Add(volume)
	}
	return volume, err
}

func applyCloudInit(ctx context.Context, pve *proxmox.Drivers, args CloudInitArgs, record *files.SeedRecord) error {
	// State takes the new inputs even after a failure, so only this tells the next run that work is left.
	record.Unfinished = true
	return pve.Files.ApplySeed(ctx, args.declared(ctx), record)
}

// Import reads an ISO by its volume id. The API cannot read a file, so the content stays unknown.
func (CloudInit) Import(ctx context.Context, pve *proxmox.Drivers, _ CloudInitArgs, given storedCloudInit) (*foundCloudInit, error) {
	if !strings.Contains(given.ID, ":iso/") {
		return nil, fmt.Errorf("%q is not the id of an ISO. Write it as local:iso/NAME, with or without NODE/ in front", given.ID)
	}
	stored, placement, err := pve.Files.ImportFile(ctx, given.ID)
	record := files.SeedRecord{StoredFile: stored}
	if err != nil || !record.Exists() {
		return nil, err
	}
	args := CloudInitArgs{Storage: placement.Storage}
	args.Node, _ = fileNodeInputs(placement)
	return &foundCloudInit{ID: given.ID, Inputs: args, State: cloudInitState(args, record)}, nil
}

// Refresh looks for each copy.
func (CloudInit) Refresh(ctx context.Context, pve *proxmox.Drivers, args CloudInitArgs, old storedCloudInit) (*foundCloudInit, error) {
	err := pve.Files.RefreshSeed(ctx, &old.Record)
	if err != nil || !old.Record.Exists() {
		return nil, err
	}
	return &foundCloudInit{ID: old.ID, Inputs: args, State: cloudInitState(old.State.CloudInitArgs, old.Record)}, nil
}

// Delete deletes every version of the seed.
func (CloudInit) Delete(ctx context.Context, pve *proxmox.Drivers, old storedCloudInit) error {
	return pve.Files.DeleteSeed(ctx, old.Record)
}
