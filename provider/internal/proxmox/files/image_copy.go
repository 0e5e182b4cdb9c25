package files

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/imagefile"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// stage makes the image ready on this machine, which also reveals its format and its size.
func (j *imageJob) stage(ctx context.Context) (err error) {
	if j.image.URL != nil {
		j.staged, err = imagefile.StageURL(ctx, j.store.web, j.image.URL, j.image.Checksum)
	} else {
		j.staged, err = imagefile.StageFile(ctx, j.image.File, j.image.Checksum)
	}
	if err != nil {
		return err
	}
	if err := j.adoptFormat(j.staged.Format); err != nil {
		return err
	}
	return j.askAgainIfStagedIsRefused(ctx)
}

// adoptFormat names a new file for its format, or fails if the finished copies have another.
func (j *imageJob) adoptFormat(format imagefile.Format) error {
	if j.record.Size() == 0 {
		j.setVolume(j.image.volumeNamed(j.stem, format))
		return j.image.checkFormat(format)
	}
	if format != formatOfFile(j.record.Volume) {
		return fmt.Errorf("the source is a %s image, unlike %s. Replace the resource", format, j.record.Volume)
	}
	return nil
}

// askAgainIfStagedIsRefused reads a new inventory if the job's would refuse the staged image for its content type or its size.
func (j *imageJob) askAgainIfStagedIsRefused(ctx context.Context) error {
	storage := j.image.Storage
	_, refusal := placesOf(j.inventory, j.image.Placement, j.content(), j.record.Copies)
	tooLarge := slices.ContainsFunc(j.inventory.NodesWith(storage), func(node string) bool {
		return lacksRoom(j.inventory.Storages[node][storage], input.Size(j.staged.Size))
	})
	if refusal == nil && !tooLarge {
		return nil
	}
	j.cluster.Invalidate()
	inv, err := j.cluster.Inventory(ctx)
	if err != nil {
		return err
	}
	// The job's places depend on whether the storage is shared, so it cannot follow a change of that.
	if inv.SharesFiles(storage) == j.inventory.SharesFiles(storage) {
		j.inventory = inv
		j.markers.inventory = inv
	}
	return nil
}

func (j *imageJob) unstage() {
	if j.staged != nil {
		j.staged.Close()
	}
}

// put makes one copy. It lists the place first, so it also finishes the work of a killed run or of a request whose answer was lost.
func (j *imageJob) put(ctx context.Context, place, node string) error {
	if err := j.eachDownload(ctx, node, j.awaitDownload); err != nil {
		return err
	}
	listed, err := j.markers.take(ctx, place, j.existingFile)
	if errors.Is(err, errNameTaken) && j.mayShare(ctx, listed) {
		return j.share(ctx, place, listed)
	}
	if err != nil {
		return j.noteUnanswered(err)
	}
	// The run whose marker we have deleted may have begun its download since we looked.
	if j.markers.deletedRival {
		if err := j.eachDownload(ctx, node, j.awaitDownload); err != nil {
			return err
		}
		listed, err = j.list(ctx, place)
		if err != nil {
			return err
		}
	}
	if !j.reusable(ctx, place, listed) {
		if err := j.write(ctx, place, listed); err != nil {
			return j.noteUnanswered(err)
		}
		listed, err = j.list(ctx, place)
		if err != nil {
			return err
		}
	}
	j.reportForeignFiles(ctx, j.findForeignFiles(ctx, place, listed))
	if !listed.has(j.record.Marker) {
		return j.markers.loseName(place)
	}
	return j.recordCopy(ctx, place, listed)
}

// recordCopy notes in the record that the listed copy is finished.
func (j *imageJob) recordCopy(ctx context.Context, place string, listed listing) error {
	volid := j.existingFile(listed)
	if listed.sizes[volid] == 0 {
		return fmt.Errorf("the task ended well, but %s is missing or empty. Check the source and the storage", fileCopy{j.record.Volume, place})
	}
	if other := j.record.Size(); other != 0 && int64(other) != listed.sizes[volid] {
		lifecycle.Warnf(ctx, "%s differs in size from the earlier copies, so the source has changed. "+
			"Set checksum to have the same image everywhere", fileCopy{volid, place})
	}
	j.setVolume(volid)
	j.record.Copies[place] = listed.sizes[volid]
	return nil
}

// noteUnanswered remembers if err is an [unansweredError], and returns it.
func (j *imageJob) noteUnanswered(err error) error {
	if errors.As(err, new(unansweredError)) {
		j.writeUnanswered = true
	}
	return err
}

// reusable reports whether the listed file of our name is whole and has the source's content, as far as can be told.
func (j *imageJob) reusable(ctx context.Context, place string, listed listing) bool {
	size := listed.sizes[j.existingFile(listed)]
	// What a URL without a checksum serves, such as ".../latest/...", may have changed since an earlier run.
	mayBeStale := !j.written[place] && j.image.URL != nil && j.image.Checksum.Hex == ""
	source, _, _ := j.image.names()
	switch {
	case size == 0:
		return false
	case j.image.OCI != "":
		return j.written[place] || j.record.Named // A tag can move, and no request tells whether it has.
	case j.uploads:
		return !mayBeStale && size == j.staged.Size // An upload can be cut short, but a download appears whole.
	case !mayBeStale:
		return true
	case source.Compression != "":
		return true // The URL would give the packed size, which cannot be compared.
	}
	var served struct{ Size api.Number }
	err := j.cluster.API.Send(ctx, http.MethodGet, api.Pathf("/nodes/%s/query-url-metadata", listed.node), api.Params{"url": j.image.URL.String()}, &served)
	// If the URL does not answer it may be dead, and then this file is the only one to be had.
	return err != nil || served.Size == 0 || int64(served.Size) == size
}

// write uploads the image to a place, or has the node download it.
func (j *imageJob) write(ctx context.Context, place string, listed listing) error {
	if j.uploads {
		return j.uploadStaged(ctx, place, listed)
	}
	if outdated := j.existingFile(listed); outdated != "" { // A download never overwrites.
		if err := j.store.Delete(ctx, listed.deletionOf(outdated, askedByMarker)); err != nil {
			return err
		}
	}
	j.written[place] = true
	err := j.download(ctx, listed.node, j.record.Volume)
	if len(j.volumes) > 1 && api.Is(err, api.NotQCOW2) {
		lifecycle.Infof(ctx, "%s is not a qcow2 image, so it is downloaded again as a raw one", j.image.origin())
		j.setVolume(j.volumes[1])
		err = j.download(ctx, listed.node, j.record.Volume)
	}
	return err
}

// uploadStaged sends the image from this machine. It may overwrite a file only while our marker is there, which shows that file to be unfinished.
func (j *imageJob) uploadStaged(ctx context.Context, place string, listed listing) error {
	d := listed.deletionOf(j.existingFile(listed), askedByMarker).destruction()
	d.What = "write " + j.record.Volume
	d.Superseded = true
	d.Confirm = func(ctx context.Context) error {
		now, err := j.list(ctx, place)
		if err == nil && !now.has(j.record.Marker) {
			return j.markers.loseName(place)
		}
		return err
	}
	return j.cluster.Gate.Send(ctx, d, func(ctx context.Context) error {
		j.written[place] = true
		return j.store.upload(ctx, listed.node, j.record.Volume, payload{j.staged, j.staged.Size, j.staged.SHA256})
	})
}

// download has a node fetch the image into a volume, and waits for that.
func (j *imageJob) download(ctx context.Context, node, volid string) error {
	storage := cluster.StorageOf(volid)
	route, p := j.downloadRequest(volid)
	task, err := j.cluster.API.Submit(ctx, http.MethodPost, api.Pathf("/nodes/%s/storage/%s/%s", node, storage, route), p)
	if err == nil {
		err = j.cluster.API.Follow(ctx, task, api.Watch{Progress: true, Abort: true})
	} else if ctx.Err() != nil || lifecycle.ClassOf(err) == lifecycle.Uncertain {
		return unansweredError{err}
	}
	return j.explainDownload(err, node, storage)
}

func (j *imageJob) downloadRequest(volid string) (route string, p api.Params) {
	_, content, fileName := cluster.SplitFileVolume(volid)
	if j.image.OCI != "" {
		return "oci-registry-pull", api.Params{"reference": j.image.OCI, "filename": strings.TrimSuffix(fileName, ".tar")} // The server adds that.
	}
	p = api.Params{"url": j.image.URL.String(), "content": content, "filename": fileName}
	if sum := j.image.Checksum; sum.Hex != "" {
		p["checksum-algorithm"] = sum.Algorithm
		p["checksum"] = sum.Hex
	}
	if source, _, _ := j.image.names(); source.Compression != "" {
		p["compression"] = string(source.Compression)
	}
	return "download-url", p
}

// explainDownload adds a remedy to the failure of a download, and marks those that are worth another try.
func (j *imageJob) explainDownload(err error, node, storage string) error {
	switch {
	case api.IsForbidden(err):
		return api.WithRemedy(err, j.cluster.API.GrantRemedy("Datastore.AllocateTemplate on /storage/"+storage+", and Sys.AccessNetwork", "/nodes/"+node))
	case api.Is(err, api.FileInTheWay): // Another run got there first, and the next listing shows whose the file is.
		return lifecycle.Classify(lifecycle.Unavailable, err)
	case api.Is(err, api.PullFailed):
		return api.WithRemedy(err, fmt.Sprintf("Check the reference, that the image needs no login, and that node %s has skopeo and can reach the registry", node))
	case j.image.URL == nil:
	case api.Is(err, api.ChecksumMismatch):
		return api.WithRemedy(err, imagefile.MismatchRemedy)
	case api.Is(err, api.NetworkFailed):
		remedy := fmt.Sprintf("Check that node %s can reach %s, or download the image yourself and set file", node, j.image.URL.Host)
		return lifecycle.Classify(lifecycle.Unavailable, api.WithRemedy(err, remedy))
	case api.Is(err, api.DownloadFailed):
		return api.WithRemedy(err, fmt.Sprintf("Check the URL, and that node %s trusts its certificate", node))
	}
	return err
}

// eachDownload calls do for the node's running downloads to one of the image's names.
func (j *imageJob) eachDownload(ctx context.Context, node string, do func(context.Context, api.UPID) error) error {
	tasks, err := j.cluster.API.ActiveTasks(ctx, node, time.Now())
	if err != nil {
		return err
	}
	for _, task := range tasks {
		named := func(volid string) bool { return NameOf(volid) == task.Subject() }
		if (task.Kind() == "download" || task.Kind() == "ociregistrypull") && slices.ContainsFunc(j.volumes, named) {
			if err := do(ctx, task); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *imageJob) awaitDownload(ctx context.Context, task api.UPID) error {
	_, err := j.cluster.API.Await(ctx, task, api.Watch{Progress: true})
	return err
}
