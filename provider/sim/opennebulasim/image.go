package opennebulasim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/xmldoc"
)

var (
	imageStates = strings.Fields("INIT READY USED DISABLED LOCKED ERROR CLONE DELETE USED_PERS LOCKED_USED LOCKED_USED_PERS")
	imageTypes  = strings.Fields("OS CDROM DATABLOCK KERNEL RAMDISK CONTEXT")
)

// An imagePhase is an image's state apart from who uses it.
type imagePhase string

const (
	imageWriting  imagePhase = "LOCKED"
	imageReady    imagePhase = "READY"
	imageDisabled imagePhase = "DISABLED"
	imageFailed   imagePhase = "ERROR"
	imageDeleting imagePhase = "DELETE"
)

type image struct {
	object
	datastore            *datastore
	kind                 string
	persistent           bool
	size                 int
	format, path, source string
	registered, modified int64
	template             tmpl.Template
	phase                imagePhase
	// released is set once a VM has given the image back, which empties its SNAPSHOTS element.
	released bool
	vms      map[int]int // how many disks of each VM use it
	clones   []int
	cloneOf  int
	content  string
	// snapshots holds the earlier contents of a persistent image.
	snapshots []string

	// For the referee of a test: the image as it knows it, its data when it was made, and the disk that it was saved from.
	judged       *referee.Image
	firstContent string
	savedFrom    *referee.Drive
}

func (img *image) state() string {
	used := pick(img.persistent, "USED_PERS", "USED")
	switch {
	case img.phase == imageWriting && len(img.vms) > 0:
		return "LOCKED_" + used
	case img.phase != imageReady:
		return string(img.phase)
	case len(img.vms) > 0:
		return used
	case len(img.clones) > 0:
		return pick(img.persistent, "CLONE", "USED")
	}
	return "READY"
}

func (img *image) xml(c *Cloud, _ view) string {
	state := slices.Index(imageStates, img.state())
	snapshots := pick(img.released, "", xmldoc.CDATA("ALLOW_ORPHANS", "NO")+xmldoc.CDATA("CURRENT_BASE", "-1")+xmldoc.CDATA("NEXT_SNAPSHOT", "0"))
	for id := range img.snapshots {
		snapshots += tmpl.Vector{"ID": fmt.Sprint(id), "PARENT": fmt.Sprint(id - 1), "SIZE": fmt.Sprint(img.size)}.XML("SNAPSHOT")
	}
	return xmldoc.Element("IMAGE", img.headerXML(c), img.lockXML(), img.permissionsXML(),
		xmldoc.Fields("TYPE", slices.Index(imageTypes, img.kind), "DISK_TYPE", 0, "PERSISTENT", pick(img.persistent, 1, 0), "REGTIME", img.registered),
		pick(c.version >= 700, xmldoc.Fields("MODTIME", img.modified), ""), xmldoc.CDATA("SOURCE", img.source), xmldoc.CDATA("PATH", img.path),
		pick(c.version >= 600, xmldoc.CDATA("FORMAT", img.format)+xmldoc.CDATA("FS", ""), xmldoc.CDATA("FSTYPE", img.format)),
		xmldoc.Fields("SIZE", img.size, "STATE", state), pick(c.version >= 600, xmldoc.Fields("PREV_STATE", pick(img.state() == "LOCKED", 0, state)), ""),
		xmldoc.Fields("RUNNING_VMS", len(img.vms), "CLONING_OPS", len(img.clones), "CLONING_ID", img.cloneOf, "TARGET_SNAPSHOT", -1,
			"DATASTORE_ID", img.datastore.id, "DATASTORE", img.datastore.name),
		xmldoc.IDList("VMS", sortedKeys(img.vms)...), xmldoc.IDList("CLONES", img.clones...), xmldoc.IDList("APP_CLONES"),
		img.template.XML("TEMPLATE"), xmldoc.Element("SNAPSHOTS", snapshots),
		pick(c.version >= 606, xmldoc.Element("BACKUP_INCREMENTS"), ""), pick(c.version >= 610, xmldoc.Element("BACKUP_DISK_IDS"), ""))
}

// imageManager writes, clones and deletes images, and answers the calls about them.
type imageManager struct {
	cloud     *Cloud
	downloads map[string]Download
	nextID    int
}

// register adds an image that has yet to be written.
func (m *imageManager) register(img *image, name string, checkSpace bool) *Error {
	if checkSpace && img.size > m.cloud.placement.freeMiB(img.datastore) {
		return fail(codeAction, "Not enough space in datastore")
	}
	file := slices.Index(imageTypes, img.kind) > 2
	if problem := cmp.Or(
		imageKind.newNameProblem(m.cloud, name),
		pick(slices.Contains(imageTypes, img.kind), "", "Incorrect TYPE in template"),
		pick(file == (img.datastore.spec.Type == "file"), "", "IMAGES of type "+img.kind+" cannot be registered in this type of datastore"),
		pick(img.template.Storable(), "", "Error transforming the Image to XML."),
	); problem != "" {
		return fail(codeAllocate, "Error allocating a new image. %s", problem)
	}
	img.object = m.cloud.newObject(m.nextID, name)
	img.phase, img.vms, img.cloneOf = imageWriting, map[int]int{}, -1
	img.registered, img.modified = m.cloud.now.Unix(), m.cloud.now.Unix()
	img.format = cmp.Or(img.datastore.driver().format, img.format)
	img.judged = m.cloud.cause.actor.MakeImage(img.id, nil, img.savedFrom)
	m.cloud.images[img.id] = img
	m.nextID++
	return nil
}

func (m *imageManager) finish(img *image, content string) {
	img.phase, img.content, img.firstContent = imageReady, content, content
	img.source = fmt.Sprintf("/var/lib/one//datastores/%d/%s", img.datastore.id, digest(fmt.Sprint(m.cloud.secret, "image", img.id))[:32])
	if img.vms == nil {
		img.vms = map[int]int{}
	}
}

// endWriting makes an image READY or ERROR, and wakes the VMs that wait for it.
func (m *imageManager) endWriting(img *image, result outcome, message, content string) {
	if result.failed {
		img.phase = imageFailed
		if message != "" {
			img.template.Set("ERROR", m.cloud.stamp()+" : "+message+pick(result.text == "", "", ": "+result.text))
		}
	} else {
		m.finish(img, content)
	}
	for _, id := range sortedKeys(img.vms) {
		if v := m.cloud.vms[id]; v.state == "CLONING" {
			m.cloud.lifecycle.move(v, m.cloud.creation.firstState(v))
		}
	}
}

// download pretends to probe a PATH and returns its size.
func (m *imageManager) download(path string) (int, *Error) {
	file, listed := m.downloads[path]
	if !listed && !strings.Contains(path, "://") && !strings.HasPrefix(path, "/var/tmp/") {
		return 0, fail(codeInternal, "Cannot determine Image SIZE. Not allowed to copy image file %s", path)
	}
	if file.Missing {
		return 0, fail(codeInternal, "Cannot determine Image SIZE. Cannot determine size for %s", path)
	}
	return cmp.Or(file.Size, defaultImageSize).mib(), nil
}

func (m *imageManager) allocate(a args) (any, *Error) {
	t, err := templateArg(a.text(0), codeInternal)
	if err != nil {
		return nil, err
	}
	store, err := datastoreKind.get(m.cloud, a.int(1), use)
	if err != nil {
		return nil, err
	}
	if store.spec.Type == "system" {
		return nil, fail(codeAllocate, "Error allocating a new image. New images cannot be allocated in a system datastore.")
	}
	take := func(name string) string { return t.Remove(name).Get(name) }
	name := take("NAME")
	img := &image{
		datastore: store, kind: cmp.Or(strings.ToUpper(take("TYPE")), "OS"),
		persistent: tmpl.IsYes(take("PERSISTENT")), size: tmpl.Number(take("SIZE")), path: take("PATH"),
	}
	// 5.12 knows the format of an empty image as FSTYPE or DRIVER, and ignores FORMAT.
	if m.cloud.version >= 600 {
		img.format = cmp.Or(take("FORMAT"), "raw")
	} else {
		img.format = cmp.Or(take("FSTYPE"), t.Get("DRIVER"), "raw")
	}
	t.Set("DEV_PREFIX", cmp.Or(t.Get("DEV_PREFIX"), pick(img.kind == "CDROM", "hd", "sd")))
	img.template = t
	step, message, content := StepCreateImage, "Error creating datablock", m.cloud.newContent()
	if img.path != "" {
		img.size, err = m.download(img.path)
		if err != nil {
			return nil, err
		}
		img.format = pick(strings.Contains(img.path, ".iso") || strings.Contains(img.path, ".raw"), "raw", "qcow2")
		step, message, content = StepDownload, "Error copying image in the datastore", "download:"+img.path
	} else if img.size <= 0 {
		return nil, fail(codeInternal, "Cannot determine Image SIZE. Wrong number or missing SIZE attribute.")
	}
	// The third parameter means "check the capacity" in 5.12 and the opposite later.
	check := len(a) < 3 || a.flag(2) == (m.cloud.version < 600) || !m.cloud.cause.user.isAdmin()
	if err := m.register(img, name, check); err != nil {
		return nil, err
	}
	result := m.cloud.outcomeOf(step)
	m.cloud.after(step, func() { m.endWriting(img, result, message, content) })
	return img.id, nil
}

func (m *imageManager) clone(a args) (any, *Error) {
	source, err := imageKind.get(m.cloud, a.int(0), use)
	if err != nil {
		return nil, err
	}
	store, err := datastoreKind.get(m.cloud, pick(a.int(2) == -1, source.datastore.id, a.int(2)), use)
	switch {
	case err != nil:
		return nil, err
	case store.spec.Type != "image" || source.datastore.spec.Type != "image":
		return nil, fail(codeAction, "Clone only supported for IMAGE_DS Datastores")
	case store.driver().datastoreDriver != source.datastore.driver().datastoreDriver:
		return nil, fail(codeAction, "Clone only supported to same DS_MAD Datastores")
	case len(source.snapshots) > 0:
		return nil, fail(codeAction, "Cannot clone images with snapshots")
	case !slices.Contains([]string{"READY", "USED", "CLONE"}, source.state()):
		return nil, fail(codeAllocate, "Error allocating a new image. Cannot clone image in state: %s", source.state())
	}
	img := &image{
		datastore: store, kind: source.kind, persistent: source.persistent, size: source.size,
		format: source.format, path: source.source, template: source.template.Clone(),
	}
	if err := m.register(img, a.text(1), true); err != nil {
		return nil, err
	}
	img.judged = m.cloud.cause.actor.MakeImage(img.id, source.judged, nil)
	if m.cloud.version < 600 {
		img.format = source.format // datastore_mad/remotes/fs/clone only copies.
	}
	img.cloneOf, source.clones = source.id, append(source.clones, img.id)
	result, content := m.cloud.outcomeOf(StepCloneImage), source.content
	m.cloud.after(StepCloneImage, func() {
		m.endCloning(img)
		m.endWriting(img, result, "Error cloning from Image "+fmt.Sprint(source.id), content)
	})
	return img.id, nil
}

func (m *imageManager) endCloning(img *image) {
	if source := m.cloud.images[img.cloneOf]; source != nil {
		source.clones = slices.DeleteFunc(source.clones, func(id int) bool { return id == img.id })
	}
	img.cloneOf = -1
}

// delete replies before the image is gone, and its name stays taken until then.
func (m *imageManager) delete(img *image, a args) *Error {
	switch state := img.state(); {
	case state == "LOCKED" && m.cloud.version >= 606 && !a.flag(1):
		err := fail(codeInternal, "Image locked, use --force flag to remove the image. Force delete may leave some files on Datastore")
		err.object = img.id
		return err
	case state == "LOCKED" && m.cloud.version >= 606 && !m.cloud.cause.user.may(admin, &img.object):
		return m.cloud.notAuthorized(admin, imageKind.tag, img.id)
	case state == "CLONE":
		return fail(codeAction, "Cannot delete image. There are %d active clone operations.", len(img.clones))
	case strings.Contains(state, "USED"):
		return fail(codeAction, "Cannot delete image. There are %d VMs using it.", len(img.vms))
	}
	m.cloud.cause.actor.DeleteImage(m.cloud.reporter.describeImage(img))
	m.endCloning(img)
	if img.source == "" {
		delete(m.cloud.images, img.id)
		return nil
	}
	img.phase = imageDeleting
	result := m.cloud.outcomeOf(StepDeleteImage)
	m.cloud.after(StepDeleteImage, func() {
		if !result.failed {
			delete(m.cloud.images, img.id)
			return
		}
		m.endWriting(img, result, "Error removing image from datastore. Retry the operation or manually remove image source  "+
			"and run the delete --force operation to completely delete the image", "")
	})
	return nil
}

func (m *imageManager) setPersistent(img *image, a args) *Error {
	if state := img.state(); a.flag(1) != img.persistent && !slices.Contains([]string{"READY", "DISABLED", "ERROR", "LOCKED"}, state) {
		return fail(codeInternal, "Could not make image %s: Image cannot be in state %s.", pick(a.flag(1), "persistent", "non-persistent"), state)
	}
	img.persistent = a.flag(1)
	return nil
}

// enable also clears ERROR, without checking the data.
func (m *imageManager) enable(img *image, a args) *Error {
	if state := img.state(); !slices.Contains([]string{"READY", "DISABLED", "ERROR"}, state) {
		return fail(codeInternal, "Could not %s image: Image cannot be in state %s.", pick(a.flag(1), "enable", "disable"), state)
	}
	img.phase = pick(a.flag(1), imageReady, imageDisabled)
	return nil
}

func (m *imageManager) setType(img *image, a args) *Error {
	kind := strings.ToUpper(a.text(1))
	if i := slices.Index(imageTypes, kind); i < 0 || i > 2 != (img.datastore.spec.Type == "file") {
		return fail(codeAction, "Cannot change image type to an incompatible type for the current datastore.")
	}
	img.kind = kind
	return nil
}

func (m *imageManager) update(img *image, a args) *Error {
	next, err := updated(img.template, a)
	if err == nil {
		img.template = next
	}
	return err
}
