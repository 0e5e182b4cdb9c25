package files

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Proxmox records no owner for a file, and lets anyone delete one that a VM needs in order to start.
// A file is shown to be ours by state, a marker or a name that nobody else would choose. The gate
// then sees that it still has the size that it had at that moment, and that no VM has it in a drive.

// Deletion is the deletion of an ISO or an importable image that has been shown to be ours.
type Deletion struct {
	Node, Volume, AskedBy string
	// Size is that of the file that was shown to be ours.
	Size int64
	// Except is a VM that does not count as its user.
	Except *cluster.Guest
}

// askedByMarker is the reason for the writes that put up, exchange and take down our markers.
const askedByMarker = "the marker of an unfinished file"

func (l listing) deletionOf(volid, askedBy string) Deletion {
	return Deletion{Node: l.node, Volume: volid, AskedBy: askedBy, Size: l.sizes[volid]}
}

func (f Deletion) destruction() cluster.Destruction {
	d := cluster.Destruction{Loss: lifecycle.Loss{What: "delete " + f.Volume, AskedBy: f.AskedBy}, Node: f.Node, Except: f.Except, Loose: true}
	// A disk is a copy of the image that it was imported from, and a marker is of use to no VM.
	_, content, name := cluster.SplitFileVolume(f.Volume)
	if content == cluster.ContentISO && !strings.HasPrefix(name, markerPrefix) && !strings.HasPrefix(name, sharePrefix) {
		d.Volumes = []string{f.Volume}
	}
	return d
}

// describeKept says why a file stays, for a sentence with its own remedy to follow.
func describeKept(err error) string {
	if kept, isKept := errors.AsType[*cluster.KeptError](err); isKept {
		return fmt.Sprintf("%s is not deleted, because %s", kept.Volume, kept.Reason())
	}
	return err.Error()
}

// errNoSuchFile ends the gate's questions about a file that is gone already.
var errNoSuchFile = errors.New("the file is gone")

// Delete deletes a file if it exists, and sees that it is gone.
func (st *Store) Delete(ctx context.Context, f Deletion) error {
	if _, content, _ := cluster.SplitFileVolume(f.Volume); content != cluster.ContentISO && content != cluster.ContentImport {
		return fmt.Errorf("%s is neither an ISO nor an importable image", f.Volume)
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
