package files

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/imagefile"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// payload is the content of a file to upload.
type payload struct {
	io.ReaderAt
	size   int64
	sha256 string
}

// upload sends a file once and follows its task. The server overwrites without asking, so call it only through the gate.
func (st *Store) upload(ctx context.Context, node, volid string, file payload) error {
	u := api.Upload{Node: node, File: file, Size: file.size, SHA256: file.sha256}
	u.Storage, u.Content, u.FileName = cluster.SplitFileVolume(volid)
	u.Watch = func(ctx context.Context) (context.Context, api.Transfer) {
		return imagefile.Watch(ctx, fmt.Sprintf("uploading %s to %s", u.FileName, node))
	}
	task, sentWhole, err := st.cluster.API.SendFile(ctx, u)
	uncertain := lifecycle.ClassOf(err) == lifecycle.Uncertain
	if uncertain {
		st.AwaitUploads(ctx)
	}
	switch {
	case err == nil:
		return st.cluster.API.FollowUpload(ctx, task, u)
	case sentWhole && (uncertain || ctx.Err() != nil):
		return unansweredError{err}
	}
	return err
}

// unansweredError is the failure of a request that may have reached the server whole, and may still take effect.
type unansweredError struct{ error }

func (u unansweredError) Unwrap() error { return u.error }

// AwaitUploads waits for the uploads and deletions whose answers may have been lost, so that the next listing
// shows their outcome. An upload's task names neither its file nor its storage, and may run on any node,
// so this waits for all of our user's. It ignores errors: at worst, a file is sent again.
func (st *Store) AwaitUploads(ctx context.Context) {
	inv, err := st.cluster.Inventory(ctx)
	if err != nil {
		return
	}
	for _, node := range inv.OnlineNodes() {
		st.awaitFileTasks(ctx, node)
	}
}

// awaitFileTasks waits until our user's uploads and deletions on a node have ended, well or not.
func (st *Store) awaitFileTasks(ctx context.Context, node string) {
	tasks, _ := st.cluster.API.ActiveTasks(ctx, node, time.Now())
	for _, task := range tasks {
		if (task.Kind() == "imgcopy" || task.Kind() == "imgdel") && task.User() == st.cluster.API.Login {
			_, _ = st.cluster.API.Await(ctx, task, api.Watch{})
		}
	}
}

// askedBySeed is the reason given to the gate for writing a seed, and for deleting its earlier versions.
const askedBySeed = "the content of the seed"

// PutSeed makes sure that a node's storage holds the seed as an ISO, and returns its size.
// The file name must be ours alone, and change with the seed's content: a file of that name and size is not sent again.
func (st *Store) PutSeed(ctx context.Context, node, storage, fileName string, seed cloudinit.Seed) (size int, err error) {
	image, err := seed.ISO()
	if err != nil {
		return 0, err
	}
	volid := cluster.FileVolume(storage, cluster.ContentISO, fileName)
	if err := st.putBytes(ctx, node, volid, askedBySeed, image); err != nil {
		return 0, fmt.Errorf("uploading the cloud-init seed to storage %s on %s: %w", storage, node, err)
	}
	return len(image), nil
}

// markerSize is one sector of an ISO.
const markerSize = 2048

// putMarker uploads a marker unless it is there. Its name says everything, so its content is zeros.
func (st *Store) putMarker(ctx context.Context, node, volid string) error {
	return st.putBytes(ctx, node, volid, askedByMarker, make([]byte, markerSize))
}

// errComplete stops the gate from sending a file that is there already.
var errComplete = errors.New("the file is complete")

// putBytes uploads a small file unless the storage lists it with its full size, and then checks that it does.
// The name must stand for the content, so that the only file which this can overwrite is an upload that was cut short.
func (st *Store) putBytes(ctx context.Context, node, volid, askedBy string, data []byte) error {
	complete := func(ctx context.Context) (bool, error) {
		file, found, err := st.findFile(ctx, node, volid)
		return found && int(file.Size) == len(data), err
	}
	d := cluster.Destruction{Loss: lifecycle.Loss{What: "write " + volid, AskedBy: askedBy, Superseded: true}, Node: node}
	d.Confirm = func(ctx context.Context) error {
		done, err := complete(ctx)
		if done {
			return errComplete
		}
		return err
	}
	send := func(ctx context.Context) error {
		file := payload{bytes.NewReader(data), int64(len(data)), fmt.Sprintf("%x", sha256.Sum256(data))}
		if err := st.upload(ctx, node, volid, file); err != nil {
			return err
		}
		if done, err := complete(ctx); done || err != nil {
			return err
		}
		return lifecycle.Classify(lifecycle.Unavailable, fmt.Errorf("the upload ended well, but %s does not list %s in full", node, volid))
	}
	err := lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Happened: complete, Do: func(ctx context.Context) error {
		return st.cluster.Gate.Send(ctx, d, send)
	}})
	if errors.Is(err, errComplete) {
		return nil
	}
	return err
}

// awaitUploadsOf waits for uploads if the record has a write whose outcome is unknown, so that a delete does not miss its file.
func (st *Store) awaitUploadsOf(ctx context.Context, f StoredFile) {
	if slices.Contains(slices.Collect(maps.Values(f.Copies)), 0) {
		st.AwaitUploads(ctx)
	}
}
