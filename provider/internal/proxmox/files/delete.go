package files

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Proxmox records no owner for a file, and lets anyone delete one that a VM needs in order to start. So the caller
// first proves that a file is ours: by state, by a marker, or by a name that nobody else would choose. The
// [cluster.Gate] then checks that no VM has it in a drive, and that its size has not changed since that proof.

// Deletion is the deletion of an ISO or an importable image that has been shown to be ours.
type Deletion struct {
	Node, Volume string
	// AskedBy names the input or the operation that asks for the deletion.
	AskedBy string
	// Size is that of the file that was shown to be ours.
	Size int64
	// Except is a VM that does not count as its user.
	Except *cluster.Guest
}

// askedByMarker is the reason given to the gate for writing and deleting markers, and for deleting unfinished files.
const askedByMarker = "the marker of an unfinished file"

// deletionOf returns the deletion of a file as it was listed.
func (l listing) deletionOf(volid, askedBy string) Deletion {
	return Deletion{Node: l.node, Volume: volid, AskedBy: askedBy, Size: l.sizes[volid]}
}

// destruction describes the deletion to the gate.
func (f Deletion) destruction() cluster.Destruction {
	d := cluster.Destruction{Loss: lifecycle.Loss{What: "delete " + f.Volume, AskedBy: f.AskedBy}, Node: f.Node, Except: f.Except, Loose: true}
	// Only an ISO can be in use. A disk does not need the image that it was imported from, and no VM uses a marker.
	_, content, name := cluster.SplitFileVolume(f.Volume)
	isMarker := strings.HasPrefix(name, markerPrefix) || strings.HasPrefix(name, sharePrefix)
	if content == cluster.ContentISO && !isMarker {
		d.Volumes = []string{f.Volume}
	}
	return d
}

// describeKept says why a file stays. The caller adds the remedy.
func describeKept(err error) string {
	if kept, isKept := errors.AsType[*cluster.KeptError](err); isKept {
		return fmt.Sprintf("%s is not deleted, because %s", kept.Volume, kept.Reason())
	}
	return err.Error()
}

// errNoSuchFile stops the gate from sending the deletion of a file that is gone already.
var errNoSuchFile = errors.New("the file is gone")

// Delete deletes a file if it exists, and checks that the storage no longer lists it.
func (st *Store) Delete(ctx context.Context, f Deletion) error {
	if _, content, _ := cluster.SplitFileVolume(f.Volume); !isFileContent(content) {
		return fmt.Errorf("%s is no ISO, importable image or container's template", f.Volume)
	}
	d := f.destruction()
	d.Confirm = func(ctx context.Context) error { return st.checkSameFile(ctx, f) }
	gone := func(ctx context.Context) (bool, error) {
		_, found, err := st.findFile(ctx, f.Node, f.Volume)
		return !found && err == nil, err
	}
	send := func(ctx context.Context) error {
		deleteErr := st.cluster.DeleteVolume(ctx, f.Node, f.Volume)
		done, err := gone(ctx)
		switch {
		case done:
			return nil
		case deleteErr != nil:
			return deleteErr
		case err != nil:
			return err
		}
		return lifecycle.Classify(lifecycle.Unavailable, errors.New("the server reported success, but still lists the file"))
	}
	err := lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Happened: gone, Do: func(ctx context.Context) error {
		return st.cluster.Gate.Send(ctx, d, send)
	}})
	switch {
	case err == nil || errors.Is(err, errNoSuchFile):
		return nil
	case errors.As(err, new(*cluster.KeptError)):
		return err
	}
	return fmt.Errorf("deleting %s on %s: %w", f.Volume, f.Node, err)
}

// checkSameFile fails unless the file is still there, with the size that it had when it was shown to be ours.
func (st *Store) checkSameFile(ctx context.Context, f Deletion) error {
	file, found, err := st.findFile(ctx, f.Node, f.Volume)
	switch {
	case err != nil:
		return err
	case !found:
		return errNoSuchFile
	case int64(file.Size) != f.Size:
		return errors.New("the file has changed since it was read, so it was left. Run the command again")
	}
	return nil
}
