package proxmox

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// Volume is a disk image or a file on a storage.
type Volume struct {
	// ID is storage:name.
	ID, Format, Content string
	// Parent is the base of a linked clone.
	Parent     string
	VMID       int
	Size, Used input.Size
	// ChangedAt is when the volume was made or, for a file, last written, in seconds since 1970. Zero is unknown.
	ChangedAt int64
}

var (
	// On a file storage the directory names the owner; elsewhere the volume's own name does.
	ownerOnFiles  = regexp.MustCompile(`[:/](\d+)/[^/]+\.(?:raw|qcow2|vmdk)$`)
	ownerOnBlocks = regexp.MustCompile(`[:/](?:vm|base)-(\d+)-[^/]+$`)
	baseName      = regexp.MustCompile(`[:/]base-\d+-`)
	cloudInitName = regexp.MustCompile(`[:/](?:vm-\d+-)?cloudinit(?:\.\w+)?$`)
)

// storageOf returns the storage of a volume id, or "" for a path, "none" and the like.
func storageOf(volid string) string {
	if storage, _, ok := strings.Cut(volid, ":"); ok && !strings.HasPrefix(volid, "/") {
		return storage
	}
	return ""
}

// ownerOf returns the VMID that a volume is named for, or zero. That is all the ownership there is.
func ownerOf(volid string) int {
	if storageOf(volid) == "" || strings.Contains(volid, ":iso/") || strings.Contains(volid, ":import/") {
		return 0
	}
	for _, pattern := range []*regexp.Regexp{ownerOnFiles, ownerOnBlocks} {
		if m := pattern.FindStringSubmatch(volid); m != nil {
			vmid, _ := strconv.Atoi(m[1])
			return vmid
		}
	}
	return 0
}

func isCloudInitVolume(volid string) bool {
	return storageOf(volid) != "" && cloudInitName.MatchString(volid)
}

// namesBase reports whether a volume is a template's, or a linked clone's that names its template's.
func namesBase(volid string) bool { return baseName.MatchString(volid) }

// formatOf reads a volume's format from its name.
func formatOf(volid string) string {
	if extension := path.Ext(volid); extension == ".qcow2" || extension == ".vmdk" {
		return extension[1:]
	}
	return "raw"
}

// sameVolume compares volume ids. A linked clone may be named with its base or without.
func sameVolume(a, b string) bool {
	leaf := func(volid string) string { return volid[strings.LastIndexAny(volid, ":/")+1:] }
	return a == b || (storageOf(a) == storageOf(b) && ownerOf(a) != 0 && ownerOf(a) == ownerOf(b) && leaf(a) == leaf(b))
}

func hasVolume(volids []string, volid string) bool {
	return slices.ContainsFunc(volids, func(other string) bool { return sameVolume(other, volid) })
}

// volumes lists a storage, filtered by "vmid" or "content". Proxmox silently
// leaves out what we may not see, so an empty list alone proves nothing.
func (c *Cluster) volumes(ctx context.Context, node, storage string, filter api.Params) ([]Volume, error) {
	var rows []struct {
		VolID, Format, Content, Parent api.Text
		VMID, Size, Used, CTime        api.Number
	}
	err := lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		err := c.API.Send(ctx, http.MethodGet, api.Pathf("/nodes/%s/storage/%s/content", node, storage), filter, &rows)
		// A file storage probes each image that it has found, and fails if one was freed in between.
		if api.Is(err, api.VolumeVanished) {
			return lifecycle.Classify(lifecycle.Unavailable, err)
		}
		return err
	}})
	if err != nil {
		return nil, fmt.Errorf("listing storage %s on %s: %w", storage, node, err)
	}
	volumes := make([]Volume, len(rows))
	for i, row := range rows {
		volumes[i] = Volume{string(row.VolID), string(row.Format), string(row.Content), string(row.Parent),
			int(row.VMID), input.Size(row.Size), input.Size(row.Used), int64(row.CTime)}
	}
	return volumes, nil
}

// Files lists the volumes of one content type, such as "iso", on a node's storage.
func (c *Cluster) Files(ctx context.Context, node, storage, content string) ([]Volume, error) {
	return c.volumes(ctx, node, storage, api.Params{"content": content})
}

// deleteVolume frees a volume by name, once. The server does not check that nobody uses it,
// so the caller of this for a disk must hold the VMID that it is named for.
func (c *Cluster) deleteVolume(ctx context.Context, node, volid string) error {
	return c.API.Run(ctx, http.MethodDelete, api.Pathf("/nodes/%s/storage/%s/content/%s", node, storageOf(volid), volid), nil, api.Watch{})
}
