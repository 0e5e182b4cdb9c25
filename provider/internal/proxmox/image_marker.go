package proxmox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// A default file name is a hash of the resource and its source, so a file of that
// name is ours. A name that the user chose proves nothing. So a tiny marker file,
// named by such a hash, goes up first and is removed last. The next run knows the
// work of a killed one by the marker or, after that, by the log of its removal.

const (
	// imageMarkerSize is one sector of an ISO.
	imageMarkerSize = 2048
	// removalsSearched bounds the task logs that are read for a marker.
	removalsSearched = 32
)

func (j *imageJob) marker() string {
	name := "virt-pending-" + lifecycle.Hash(j.image.Owner, j.image.Source(), j.image.FileName)
	if j.content() == contentISO {
		return fileVolume(j.image.Storage, contentISO, name+".iso")
	}
	return fileVolume(j.image.Storage, contentImport, name+".raw")
}

// checkOurs fails if someone else's file has the image's name.
func (j *imageJob) checkOurs(ctx context.Context, place string, s shelf) error {
	volid := j.found(s)
	_, begun := j.record.Copies[place]
	switch {
	case volid == "" || !j.record.Named || begun || s.has(j.marker()):
		return nil
	case j.preview && j.claimedByOther(j.record.Holder, volid, place):
		return nil // The resource that this one replaces has not been deleted yet.
	case j.wasMarked(ctx, s.node, volid):
		return nil
	}
	return fmt.Errorf("%s exists already, and this resource did not put it there. Choose another fileName or drop it, "+
		"delete that file, or adopt it with `pulumi import virt:proxmox:Image NAME %s`", fileCopy{volid, place}, volid)
}

// wasMarked reports whether our marker was removed after the file was last written. What cannot be asked is no proof.
func (j *imageJob) wasMarked(ctx context.Context, node, volid string) bool {
	type file struct {
		VolID text
		CTime number
	}
	var files []file
	err := j.get(ctx, pathf("/nodes/%s/storage/%s/content", node, storageOf(volid)), params{"content": j.content()}, &files)
	i := slices.IndexFunc(files, func(f file) bool { return string(f.VolID) == volid })
	if err != nil || i < 0 || files[i].CTime == 0 {
		return false
	}
	var removals []struct {
		UPID      upid
		StartTime number
	}
	query := params{"source": "all", "typefilter": "imgdel", "since": files[i].CTime, "limit": 1000}
	if j.get(ctx, pathf("/nodes/%s/tasks", node), query, &removals) != nil {
		return false
	}
	// The list has the newest first, and ours came soon after the file.
	for _, removal := range removals[max(0, len(removals)-removalsSearched):] {
		if removal.StartTime > files[i].CTime {
			if log, _ := j.taskLog(ctx, removal.UPID, 0); strings.Contains(strings.Join(log, "\n"), j.marker()) {
				return true
			}
		}
	}
	return false
}

func (j *imageJob) unmark(ctx context.Context) error {
	// The server's times are whole seconds, and the removal must be seen to follow the file.
	if !lifecycle.Sleep(ctx, time.Second) {
		return lifecycle.Ended(ctx)
	}
	for _, place := range lifecycle.Slots(j.record.Copies) {
		node, err := j.site.fileNode(storageOf(j.record.Marker), place, j.image.Nodes)
		if errors.Is(err, errNodeDown) && !j.written[place] {
			continue
		}
		if err == nil {
			err = j.DeleteFile(ctx, node, j.record.Marker)
		}
		if err != nil {
			return err
		}
	}
	j.record.Marker = ""
	return nil
}
