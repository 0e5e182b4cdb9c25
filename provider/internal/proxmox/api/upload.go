package api

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"sync/atomic"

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

// SendFile sends a file once. sentWhole is set if all of it has gone out, whatever the answer.
func (c *Client) SendFile(ctx context.Context, u Upload) (task UPID, sentWhole bool, err error) {
	path := Pathf("/nodes/%s/storage/%s/upload", u.Node, u.Storage)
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

// FollowUpload waits for the task of an upload, which runs on the node that took the request and copies the file on from there.
func (c *Client) FollowUpload(ctx context.Context, task UPID, u Upload) error {
	if task.Node() == "" {
		return lifecycle.Classify(lifecycle.Uncertain, fmt.Errorf("the upload of %s was answered with no task id", u.FileName))
	}
	err := c.Follow(ctx, task, Watch{Progress: true, Abort: true})
	if Is(err, fileNotCopied) {
		// The copy between nodes is known to lose its temporary file now and then.
		return lifecycle.Classify(lifecycle.Unavailable, fmt.Errorf("%w. Check that storage %s on %s has room, and that %s can reach it "+
			"by SSH as the nodes of a cluster do", err, u.Storage, u.Node, task.Node()))
	}
	return err
}

// checkMayUpload fails as the server would if we are known to lack the privilege to upload to a storage.
func (c *Client) checkMayUpload(ctx context.Context, storage string) error {
	const privilege = "Datastore.AllocateTemplate"
	path := "/storage/" + storage
	var reply map[string]map[string]Number
	known := c.Send(ctx, http.MethodGet, "/access/permissions", Params{"path": path}, &reply) == nil
	if _, held := reply[path][privilege]; held || !known {
		return nil
	}
	return c.classify(&Error{status: http.StatusForbidden, message: fmt.Sprintf("Permission check failed (%s, %s)", path, privilege)})
}

// form is a multipart body of known length, since the server takes no chunked one.
type form struct {
	contentType string
	head, tail  []byte
	upload      Upload
	transfer    Transfer
	sent        *atomic.Bool
}

// Read yields no bytes. It follows the file in the body, so a call means that the whole file has been sent.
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
