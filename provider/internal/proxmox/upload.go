package proxmox

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/imagefile"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// payload is the content of a file to upload.
type payload struct {
	io.ReaderAt
	size int64
	// sha256 lets the server verify what arrived before it puts the file in place.
	sha256 string
}

// fileVolume returns the id of a file of the content type "iso" or "import".
func fileVolume(storage, content, fileName string) string {
	return storage + ":" + content + "/" + fileName
}

// splitFileVolume is the reverse of fileVolume.
func splitFileVolume(volid string) (storage, content, fileName string) {
	storage, rest, _ := strings.Cut(volid, ":")
	content, fileName, _ = strings.Cut(rest, "/")
	return storage, content, fileName
}

// upload sends a file once and follows its task, which runs on the node that took
// the request and copies the file on from there. It overwrites silently, so it
// runs only inside the gate.
func (c *Cluster) upload(ctx context.Context, node, volid string, file payload) error {
	storage, content, fileName := splitFileVolume(volid)
	body := &form{file: file, sent: new(atomic.Bool)}
	body.describe(content, fileName)
	path := pathf("/nodes/%s/storage/%s/upload", node, storage)
	if err := refuseUngated(ctx, http.MethodPost, path, nil); err != nil {
		return err
	}

	var task upid
	err := c.api.authenticated(ctx, func(ctx context.Context) error {
		watched, transfer := imagefile.Watch(ctx, fmt.Sprintf("uploading %s to %s", fileName, node))
		defer transfer.Stop()
		sending := *body
		sending.transfer = transfer
		err := c.api.transport.Req(context.WithValue(watched, formKey{}, &sending), http.MethodPost, path, nil, &task)
		if err == nil {
			return nil
		}
		if watched.Err() != nil {
			err = lifecycle.Ended(watched)
		}
		return c.api.explain(ctx, err, http.MethodPost, path)
	})
	// The server refuses before it has read the body, and takes the rest for a broken request, which loses its reason.
	if lifecycle.ClassOf(err) == lifecycle.Uncertain || says(err, "bad request") {
		if refused := c.uploadRefusal(ctx, storage); refused != nil {
			return refused
		}
	}
	if lifecycle.ClassOf(err) == lifecycle.Uncertain {
		c.awaitUploads(ctx)
	}
	if err != nil && body.sent.Load() && (ctx.Err() != nil || lifecycle.ClassOf(err) == lifecycle.Uncertain) {
		return unansweredError{err}
	}
	if err != nil {
		return err
	}
	if task.node() == "" {
		return lifecycle.Classify(lifecycle.Uncertain, fmt.Errorf("the upload of %s was answered with no task id", fileName))
	}
	err = c.api.follow(ctx, task, watch{progress: true, abort: true})
	if says(err, "import failed") {
		// The copy between nodes is known to lose its temporary file now and then.
		return lifecycle.Classify(lifecycle.Unavailable, fmt.Errorf("%w. Check that storage %s on %s has room, and that %s can reach it "+
			"by SSH as the nodes of a cluster do", err, storage, node, task.node()))
	}
	return err
}

// uploadRefusal returns the server's refusal if we are known to lack the privilege to upload to a storage.
func (c *Cluster) uploadRefusal(ctx context.Context, storage string) error {
	const privilege = "Datastore.AllocateTemplate"
	path := "/storage/" + storage
	var reply map[string]map[string]number
	known := c.api.send(ctx, http.MethodGet, "/access/permissions", params{"path": path}, &reply) == nil
	if _, held := reply[path][privilege]; held || !known {
		return nil
	}
	return c.api.classify(&Error{status: http.StatusForbidden, message: fmt.Sprintf("Permission check failed (%s, %s)", path, privilege)})
}

// unansweredError is the failure of a request that may have reached the server whole, and may still take effect.
type unansweredError struct{ error }

func (u unansweredError) Unwrap() error { return u.error }

// awaitUploads lets the task of an upload whose answer was lost end, so that a look at the
// storage shows its outcome. Such a task names neither its file nor its target, and may run
// on any node. If it is missed, the file is only sent again.
func (c *Cluster) awaitUploads(ctx context.Context) {
	inv, err := c.inventory(ctx)
	if err != nil {
		return
	}
	for _, node := range inv.onlineNodes() {
		c.awaitFileTasks(ctx, node)
	}
}

// awaitFileTasks lets our user's uploads and deletes on a node end, however they do.
func (c *Cluster) awaitFileTasks(ctx context.Context, node string) {
	tasks, _ := c.api.activeTasks(ctx, node, time.Now())
	for _, task := range tasks {
		if (task.kind() == "imgcopy" || task.kind() == "imgdel") && task.field(7) == c.api.user {
			_, _ = c.api.await(ctx, task, watch{})
		}
	}
}

// form is a multipart body of known length, since the server takes no chunked one.
type form struct {
	contentType string
	head, tail  []byte
	file        payload
	transfer    *imagefile.Transfer
	sent        *atomic.Bool
}

// Read holds nothing. It stands behind the file in the body, and notes that all of that has gone out.
func (f *form) Read([]byte) (int, error) {
	f.sent.Store(true)
	return 0, io.EOF
}

// describe writes the fields in the one order that the server parses.
func (f *form) describe(content, fileName string) {
	var buffer bytes.Buffer // It takes every write.
	w := multipart.NewWriter(&buffer)
	_ = w.WriteField("content", content)
	_ = w.WriteField("checksum-algorithm", "sha256")
	_ = w.WriteField("checksum", f.file.sha256)
	_, _ = w.CreateFormFile("filename", fileName)
	length := buffer.Len()
	_ = w.Close()
	f.contentType, f.head, f.tail = w.FormDataContentType(), buffer.Bytes()[:length], buffer.Bytes()[length:]
}

type formKey struct{}

// attachForm streams the body of an upload. go-proxmox's own upload takes no
// context, and its ordinary request only bytes, but that one knows the fallback endpoints.
func attachForm(r *http.Request) (err error) {
	f, ok := r.Context().Value(formKey{}).(*form)
	if !ok {
		return nil
	}
	r.Header.Set("Content-Type", f.contentType)
	r.ContentLength = int64(len(f.head)+len(f.tail)) + f.file.size
	r.GetBody = func() (io.ReadCloser, error) {
		file := f.transfer.Reader(io.NewSectionReader(f.file, 0, f.file.size), f.file.size)
		return io.NopCloser(io.MultiReader(bytes.NewReader(f.head), file, f, bytes.NewReader(f.tail))), nil
	}
	r.Body, err = r.GetBody()
	return err
}
