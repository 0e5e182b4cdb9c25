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

// An Upload is a file for a storage.
type Upload struct {
	Node, Storage, Content, FileName string

	File io.ReaderAt
	Size int64
	// SHA256 lets the server verify what arrived before it puts the file in place.
	SHA256 string
	// Watch begins one attempt to send the file. Its context ends if the transfer stalls.
	Watch func(context.Context) (context.Context, Transfer)
}

// A Transfer follows the bytes of one attempt.
type Transfer interface {
	Reader(r io.Reader, size int64) io.Reader
	Stop()
}

// payload is the content of a file to upload.
type payload struct {
	io.ReaderAt
	size   int64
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

// upload sends a file once and follows its task. It overwrites silently, so it runs only inside the gate.
func (c *Cluster) upload(ctx context.Context, node, volid string, file payload) error {
	u := Upload{Node: node, File: file, Size: file.size, SHA256: file.sha256}
	u.Storage, u.Content, u.FileName = splitFileVolume(volid)
	u.Watch = func(ctx context.Context) (context.Context, Transfer) {
		return imagefile.Watch(ctx, fmt.Sprintf("uploading %s to %s", u.FileName, node))
	}
	task, sentWhole, err := c.api.sendFile(ctx, u)
	uncertain := lifecycle.ClassOf(err) == lifecycle.Uncertain
	if uncertain {
		c.awaitUploads(ctx)
	}
	switch {
	case err == nil:
		return c.api.followUpload(ctx, task, u)
	case sentWhole && (uncertain || ctx.Err() != nil):
		return unansweredError{err}
	}
	return err
}

// sendFile sends a file once. sentWhole is set if all of it has gone out, whatever the answer.
func (c *client) sendFile(ctx context.Context, u Upload) (task upid, sentWhole bool, err error) {
	path := pathf("/nodes/%s/storage/%s/upload", u.Node, u.Storage)
	if err := refuseUngated(ctx, http.MethodPost, path, nil); err != nil {
		return "", false, err
	}
	body := newForm(u)
	err = c.authenticated(ctx, func(ctx context.Context) error {
		watched, transfer := u.Watch(ctx)
		defer transfer.Stop()
		attempt := *body
		attempt.transfer = transfer
		err := c.transport.Req(context.WithValue(watched, formKey{}, &attempt), http.MethodPost, path, nil, &task)
		if err == nil {
			return nil
		}
		if watched.Err() != nil {
			err = lifecycle.Ended(watched)
		}
		return c.explain(ctx, err, http.MethodPost, path)
	})
	// The server refuses before it has read the body, and takes the rest for a broken request, which loses its reason.
	if lifecycle.ClassOf(err) == lifecycle.Uncertain || Is(err, badRequest) {
		if denied := c.checkMayUpload(ctx, u.Storage); denied != nil {
			return "", false, denied
		}
	}
	return task, body.sent.Load(), err
}

// followUpload waits for the task of an upload, which runs on the node that took the request and copies the file on from there.
func (c *client) followUpload(ctx context.Context, task upid, u Upload) error {
	if task.node() == "" {
		return lifecycle.Classify(lifecycle.Uncertain, fmt.Errorf("the upload of %s was answered with no task id", u.FileName))
	}
	err := c.follow(ctx, task, watch{progress: true, abort: true})
	if Is(err, fileNotCopied) {
		// The copy between nodes is known to lose its temporary file now and then.
		return lifecycle.Classify(lifecycle.Unavailable, fmt.Errorf("%w. Check that storage %s on %s has room, and that %s can reach it "+
			"by SSH as the nodes of a cluster do", err, u.Storage, u.Node, task.node()))
	}
	return err
}

// checkMayUpload fails as the server would if we are known to lack the privilege to upload to a storage.
func (c *client) checkMayUpload(ctx context.Context, storage string) error {
	const privilege = "Datastore.AllocateTemplate"
	path := "/storage/" + storage
	var reply map[string]map[string]number
	known := c.send(ctx, http.MethodGet, "/access/permissions", params{"path": path}, &reply) == nil
	if _, held := reply[path][privilege]; held || !known {
		return nil
	}
	return c.classify(&Error{status: http.StatusForbidden, message: fmt.Sprintf("Permission check failed (%s, %s)", path, privilege)})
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
		if (task.kind() == "imgcopy" || task.kind() == "imgdel") && task.user() == c.api.login {
			_, _ = c.api.await(ctx, task, watch{})
		}
	}
}

// form is a multipart body of known length, since the server takes no chunked one.
type form struct {
	contentType string
	head, tail  []byte
	upload      Upload
	transfer    Transfer
	sent        *atomic.Bool
}

// Read holds nothing. It stands behind the file in the body, and notes that all of that has gone out.
func (f *form) Read([]byte) (int, error) {
	f.sent.Store(true)
	return 0, io.EOF
}

// newForm writes the fields in the one order that the server parses.
func newForm(u Upload) *form {
	var buffer bytes.Buffer // It takes every write.
	w := multipart.NewWriter(&buffer)
	_ = w.WriteField("content", u.Content)
	_ = w.WriteField("checksum-algorithm", "sha256")
	_ = w.WriteField("checksum", u.SHA256)
	_, _ = w.CreateFormFile("filename", u.FileName)
	length := buffer.Len()
	_ = w.Close()
	all := buffer.Bytes()
	return &form{contentType: w.FormDataContentType(), head: all[:length], tail: all[length:], upload: u, sent: new(atomic.Bool)}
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
	r.ContentLength = int64(len(f.head)+len(f.tail)) + f.upload.Size
	r.GetBody = func() (io.ReadCloser, error) {
		file := f.transfer.Reader(io.NewSectionReader(f.upload.File, 0, f.upload.Size), f.upload.Size)
		return io.NopCloser(io.MultiReader(bytes.NewReader(f.head), file, f, bytes.NewReader(f.tail))), nil
	}
	r.Body, err = r.GetBody()
	return err
}
