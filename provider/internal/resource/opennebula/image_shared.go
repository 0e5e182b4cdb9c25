package opennebula

import (
	"context"
	"strconv"

	p "github.com/pulumi/pulumi-go-provider"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/opennebula"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// An Image and a Disk are both images to the server, and share these operations.

// defaultImageName is unique to the resource and the parts, since two stacks may share an owner.
func defaultImageName(ctx context.Context, parts ...string) string {
	return opennebula.SafeName(kit.CallOf(ctx).URN.Name()) + "-" + lifecycle.Hash(append(parts, marker(ctx))...)[:8]
}

// imageChanges compares inputs, of which datastore is the new one's name or id.
func imageChanges[Args any](call *kit.Call, before, after Args, record opennebula.ImageRecord, datastore string) kit.Changes {
	changes := kit.CompareInputs(call, before, after)
	if record.IsOn(datastore) {
		changes.Dismiss(call, "datastore")
	}
	if changes["name"] == p.Delete {
		delete(changes, "name")
	}
	return changes
}

// priorImage is the state as the driver takes it.
func priorImage[State any](old kit.Stored[State, opennebula.ImageRecord]) opennebula.ImageOutcome {
	id, err := strconv.Atoi(old.ID)
	if err != nil {
		id = old.Record.Image
	}
	return opennebula.ImageOutcome{ID: id, Record: old.Record}
}

// imageReplacement goes by the image that holds the data now, since state does not repeat the resource's id.
func imageReplacement[State any](replaced *kit.Replaced[State, opennebula.ImageRecord]) *opennebula.Replacement[opennebula.ImageOutcome] {
	return replacementOf(replaced, func(_ State, record opennebula.ImageRecord) opennebula.ImageOutcome {
		return opennebula.ImageOutcome{ID: record.Image, Record: record}
	})
}

// updateImage changes only the inputs that are managed. In a preview it notes whether imageId will change.
func updateImage(ctx context.Context, cloud *opennebula.Cloud, spec opennebula.ImageSpec, prior opennebula.ImageOutcome, preview bool) (*opennebula.ImageOutcome, error) {
	call := kit.CallOf(ctx)
	unmanaged := call.Unmanaged()
	if unmanaged.Covers("name") {
		spec.Name = ""
	}
	if unmanaged.Covers("datastore") {
		spec.Datastore = ""
	}
	if unmanaged.Covers("size") {
		spec.Size = 0
	}
	outcome, err := cloud.UpdateImage(ctx, spec, prior, preview)
	if outcome != nil && (outcome.Moves || call.AnyUnknown("datastore")) {
		call.OutputsUnknown("imageId")
	}
	return outcome, err
}
