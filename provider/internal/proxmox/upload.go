package proxmox

import (
	"context"
	"fmt"
	"io"
	"time"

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

// upload sends a file once and follows its task. It overwrites silently, so it runs only inside the gate.
func (st *Store) upload(ctx context.Context, node, volid string, file payload) error {
	u := api.Upload{Node: node, File: file, Size: file.size, SHA256: file.sha256}
	u.Storage, u.Content, u.FileName = cluster.SplitFileVolume(volid)
	u.Watch = func(ctx context.Context) (context.Context, api.Transfer) {
		return imagefile.Watch(ctx, fmt.Sprintf("uploading %s to %s", u.FileName, node))
	}
	task, sentWhole, err := st.cluster.API.SendFile(ctx, u)
	uncertain := lifecycle.ClassOf(err) == lifecycle.Uncertain
	if uncertain {
		st.awaitUploads(ctx)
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

// awaitUploads lets the task of an upload whose answer was lost end, so that a look at the
// storage shows its outcome. Such a task names neither its file nor its target, and may run
// on any node. If it is missed, the file is only sent again.
func (st *Store) awaitUploads(ctx context.Context) {
	inv, err := st.cluster.Inventory(ctx)
	if err != nil {
		return
	}
	for _, node := range inv.OnlineNodes() {
		st.awaitFileTasks(ctx, node)
	}
}

// awaitFileTasks lets our user's uploads and deletes on a node end, however they do.
func (st *Store) awaitFileTasks(ctx context.Context, node string) {
	tasks, _ := st.cluster.API.ActiveTasks(ctx, node, time.Now())
	for _, task := range tasks {
		if (task.Kind() == "imgcopy" || task.Kind() == "imgdel") && task.User() == st.cluster.API.Login {
			_, _ = st.cluster.API.Await(ctx, task, api.Watch{})
		}
	}
}
