package proxmox

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// The content types of files.
const (
	contentISO    = "iso"
	contentImport = "import"
)

// PutSeed makes sure that a node's storage holds the seed as an ISO, and returns its volume id.
// The file name must be ours alone and follow the seed's digest: a complete file of that name counts as done.
func (c *Cluster) PutSeed(ctx context.Context, node, storage, fileName string, seed cloudinit.Seed) (volid string, err error) {
	image, err := seed.ISO()
	if err != nil {
		return "", err
	}
	volid = fileVolume(storage, contentISO, fileName)
	if err := c.putBytes(ctx, node, volid, image); err != nil {
		return "", fmt.Errorf("uploading the cloud-init seed to storage %s on %s: %w", storage, node, err)
	}
	return volid, nil
}

// putBytes uploads a small file unless it is there, and confirms it. A copy that was cut short shows in its size.
func (c *Cluster) putBytes(ctx context.Context, node, volid string, data []byte) error {
	complete := func(ctx context.Context) (bool, error) {
		file, found, err := c.findFile(ctx, node, volid)
		return found && int(file.Size) == len(data), err
	}
	return lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Happened: complete, Do: func(ctx context.Context) error {
		if done, err := complete(ctx); done || err != nil {
			return err
		}
		file := payload{bytes.NewReader(data), int64(len(data)), fmt.Sprintf("%x", sha256.Sum256(data))}
		if err := c.upload(ctx, node, volid, file); err != nil {
			return err
		}
		if done, err := complete(ctx); done || err != nil {
			return err
		}
		return lifecycle.Classify(lifecycle.Unavailable, fmt.Errorf("the upload ended well, but %s does not list %s in full", node, volid))
	}})
}

// findFile looks for an ISO or an importable image. Whoever may list a storage
// sees all of those, so unlike for a disk, absence is proof.
func (c *Cluster) findFile(ctx context.Context, node, volid string) (file Volume, found bool, err error) {
	storage, content, _ := splitFileVolume(volid)
	files, err := c.Files(ctx, node, storage, content)
	if i := slices.IndexFunc(files, func(v Volume) bool { return v.ID == volid }); i >= 0 {
		return files[i], true, nil
	}
	return Volume{}, false, err
}

// DeleteFile deletes an ISO or an importable image if it exists, and sees that it is gone.
// The server does not check whether a VM uses it.
func (c *Cluster) DeleteFile(ctx context.Context, node, volid string) error {
	if _, content, _ := splitFileVolume(volid); content != contentISO && content != contentImport {
		return fmt.Errorf("%s is neither an ISO nor an importable image", volid)
	}
	gone := func(ctx context.Context) (bool, error) {
		_, found, err := c.findFile(ctx, node, volid)
		return !found && err == nil, err
	}
	err := lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Happened: gone, Do: func(ctx context.Context) error {
		if done, err := gone(ctx); done || err != nil {
			return err
		}
		deleteErr := c.deleteVolume(ctx, node, volid)
		done, err := gone(ctx)
		switch {
		case done:
			return nil
		case deleteErr != nil:
			return deleteErr
		case err != nil:
			return err
		}
		return lifecycle.Classify(lifecycle.Unavailable, fmt.Errorf("the server reported success, but still lists the file"))
	}})
	if err != nil {
		return fmt.Errorf("deleting %s on %s: %w", volid, node, err)
	}
	return nil
}
