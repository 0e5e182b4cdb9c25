package opennebulasim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
)

// diskManager gives VMs their disks, copies the data, and answers the calls about disks.
type diskManager struct {
	cloud *Cloud
}

func isVolatile(disk tmpl.Vector) bool {
	return strings.EqualFold(disk["TYPE"], "fs") || strings.EqualFold(disk["TYPE"], "swap")
}

// isLinked reports whether the guest works on the image itself and not on a copy.
func isLinked(disk tmpl.Vector) bool { return disk["CLONE"] == "NO" && disk["LN_TARGET"] == "NONE" }

func (c *Cloud) imageOf(disk tmpl.Vector) *image {
	if disk["IMAGE_ID"] == "" {
		return nil
	}
	return c.images[tmpl.Number(disk["IMAGE_ID"])]
}

func placeVolatile(disk tmpl.Vector, d *datastore) {
	if isVolatile(disk) {
		maps.Copy(disk, tmpl.Vector{
			"ALLOW_ORPHANS": "NO", "CLUSTER_ID": "0", "DATASTORE": d.name, "DATASTORE_ID": fmt.Sprint(d.id),
			"DISK_TYPE": "FILE", "PERSISTENT_SNAPSHOTS": "YES", "TM_MAD": d.spec.Driver,
		})
		format := cmp.Or(d.driver().format, disk["FORMAT"], "raw")
		disk["DRIVER"], disk["FORMAT"] = format, format
	}
}

// acquireAll numbers a new VM's disks, takes their images, and hands out targets: first to the OS
// disk, then to CDs and the context, then to the rest.
func (m *diskManager) acquireAll(v *vm) string {
	var system, cds, rest []tmpl.Vector
	disks := v.template.Vectors("DISK")
	for id, disk := range disks {
		if problem := m.acquire(v, disk, id, false); problem != "" {
			return fmt.Sprintf("DISK %d: %s", id, problem)
		}
		switch img := m.cloud.imageOf(disk); {
		case img != nil && img.kind == "OS" && system == nil:
			system = append(system, disk)
		case img != nil && img.kind == "CDROM":
			cds = append(cds, disk)
		default:
			rest = append(rest, disk)
		}
	}
	if context := v.template.Vector("CONTEXT"); context != nil {
		context["DISK_ID"] = fmt.Sprint(len(disks))
		cds = append(cds, context)
	}
	return v.assignTargets(nil, slices.Concat(system, cds, rest))
}

func (v *vm) assignTargets(present, added []tmpl.Vector) string {
	used := map[string]bool{}
	for _, disk := range slices.Concat(present, added) {
		if target := disk["TARGET"]; target != "" && used[target] {
			return fmt.Sprintf("Target %s is already in use.", target)
		}
		used[disk["TARGET"]] = true
	}
	// A q35 machine has no IDE bus for the context CD.
	cdPrefix := pick(strings.Contains(v.template.Vector("OS")["MACHINE"], "q35"), "sd", "hd")
	for _, disk := range added {
		for i := 0; disk["TARGET"] == ""; i++ {
			target := cmp.Or(disk["DEV_PREFIX"], cdPrefix) + pick(i >= 26, string(rune('a'+i/26-1)), "") + string(rune('a'+i%26))
			if !used[target] {
				disk["TARGET"], used[target] = target, true
			}
		}
	}
	return ""
}

// acquire takes a disk's image for a VM and completes the disk. It returns the objection, if any.
func (m *diskManager) acquire(v *vm, disk tmpl.Vector, id int, attaching bool) string {
	disk["DISK_ID"] = fmt.Sprint(id)
	if disk["IMAGE_ID"] == "" && disk["IMAGE"] == "" {
		if !isVolatile(disk) {
			return "No IMAGE, IMAGE_ID or volatile TYPE in DISK"
		}
		disk.Fill(tmpl.Vector{"DEV_PREFIX": "sd"})
		return pick(tmpl.Number(disk["SIZE"]) > 0, "", "SIZE attribute must be a positive integer value.")
	}
	img, ok := imageKind.referenced(m.cloud, disk, "IMAGE", v.uid)
	if !ok && disk["IMAGE_ID"] != "" {
		return fmt.Sprintf("Image with ID: %s does not exist", disk["IMAGE_ID"])
	} else if !ok {
		return fmt.Sprintf("User %d does not own an image with name: %s . Set IMAGE_UNAME or IMAGE_UID of owner in DISK.", v.uid, disk["IMAGE"])
	}
	if problem := img.acquisitionProblem(disk, attaching); problem != "" {
		return problem
	}
	img.vms[v.id]++
	given := disk["DRIVER"]
	img.describe(disk)
	if m.cloud.version < 600 {
		img.describeDriver(disk, given)
	}
	return ""
}

func (img *image) acquisitionProblem(disk tmpl.Vector, attaching bool) string {
	switch state, size := img.state(), tmpl.Number(disk["SIZE"]); {
	case state == "USED_PERS" || state == "LOCKED_USED_PERS":
		return fmt.Sprintf("Cannot acquire image %d, it is persistent and already in use", img.id)
	case img.phase == imageWriting && attaching:
		return fmt.Sprintf("Cannot acquire image %d, it is locked", img.id)
	case img.phase != imageWriting && state != "READY" && state != "USED":
		return fmt.Sprintf("Cannot acquire image %d, it is in state: %s", img.id, state)
	case disk["SIZE"] == "":
	case img.persistent && size != img.size:
		return fmt.Sprintf("SIZE attribute is not supported for persistent image [%d].", img.id)
	case size < img.size:
		return fmt.Sprintf("SIZE of %dMB is less than the image [%d] size of %dMB.", size, img.id, img.size)
	}
	return ""
}

// describe writes into a disk what the server copies from its image and datastore.
func (img *image) describe(disk tmpl.Vector) {
	store, cd := img.datastore, img.kind == "CDROM"
	disk.Fill(tmpl.Vector{
		"SIZE": fmt.Sprint(img.size), "DEV_PREFIX": img.template.Get("DEV_PREFIX"), "TARGET": img.template.Get("TARGET"),
		"READONLY": pick(cd, "YES", "NO"), "PERSISTENT": pick(img.persistent, "YES", ""),
	})
	disk.Fill(tmpl.Vector{"DEV_PREFIX": "sd"})
	maps.Copy(disk, tmpl.Vector{
		"ALLOW_ORPHANS": "NO", "CLONE": pick(img.persistent || cd, "NO", "YES"), "CLONE_TARGET": store.driver().cloneTarget,
		"CLUSTER_ID": "0", "DATASTORE": store.name, "DATASTORE_ID": fmt.Sprint(store.id), "DISK_SNAPSHOT_TOTAL_SIZE": "0",
		"DISK_TYPE": "FILE", "DRIVER": img.format, "FORMAT": img.format, "IMAGE": img.name, "IMAGE_ID": fmt.Sprint(img.id),
		"IMAGE_STATE": fmt.Sprint(slices.Index(imageStates, img.state())), "LN_TARGET": store.driver().linkTarget,
		"ORIGINAL_SIZE": fmt.Sprint(img.size), "PERSISTENT_SNAPSHOTS": "YES", "SAVE": pick(img.persistent, "YES", "NO"),
		"SOURCE": img.source, "TM_MAD": store.spec.Driver, "TYPE": pick(cd, "CDROM", "FILE"),
	})
}

// copyIn makes the copies that are missing in the system datastore.
func (m *diskManager) copyIn(v *vm) {
	for _, disk := range v.template.Vectors("DISK") {
		if _, exists := v.copies[disk["DISK_ID"]]; exists || isLinked(disk) {
			continue
		}
		if img := m.cloud.imageOf(disk); img != nil {
			v.copies[disk["DISK_ID"]] = img.content
		} else {
			v.copies[disk["DISK_ID"]] = m.cloud.newContent()
		}
	}
}

func (m *diskManager) copyBack(v *vm, disk tmpl.Vector) {
	img := m.cloud.imageOf(disk)
	if content, exists := v.copies[disk["DISK_ID"]]; exists && img != nil && disk["SAVE"] == "YES" {
		img.content = content
	}
}

func (m *diskManager) content(v *vm, disk tmpl.Vector) string {
	if img := m.cloud.imageOf(disk); img != nil && isLinked(disk) && v.state != "DONE" {
		return img.content
	}
	return v.copies[disk["DISK_ID"]]
}

// release frees a disk's image and destroys its copy.
func (m *diskManager) release(v *vm, disk tmpl.Vector) {
	delete(v.copies, disk["DISK_ID"])
	img := m.cloud.imageOf(disk)
	if img == nil {
		return
	}
	img.vms[v.id]--
	if img.vms[v.id] <= 0 {
		delete(img.vms, v.id)
	}
	if img.persistent {
		img.modified, img.released = m.cloud.now.Unix(), true
	}
}

func (m *diskManager) remove(v *vm, disk tmpl.Vector) {
	m.release(v, disk)
	v.template.RemoveWhere("DISK", "DISK_ID", disk["DISK_ID"])
}

// nextID is one more than the highest id in use, so the id of a removed device can come back.
func nextID(devices []tmpl.Vector, key string) (id int) {
	for _, device := range devices {
		id = max(id, tmpl.Number(device[key])+1)
	}
	return id
}

// deviceArg parses the template of an attach call and checks the caller's right to what it names.
func (c *Cloud) deviceArg(v *vm, text string) (tmpl.Template, *Error) {
	given, err := templateArg(text, codeInternal)
	if err != nil {
		return nil, err
	}
	if name := c.restrictedIn(given, nil); name != "" {
		return nil, c.denied("Template includes a restricted attribute %s.", name)
	}
	if !given.Storable() {
		return nil, fail(codeAction, "Error transforming the VM to XML.")
	}
	return given, c.creation.authorizeDevices(given, v.uid)
}

func (m *diskManager) attach(v *vm, a args) *Error {
	if len(v.history) == 0 {
		return fail(codeAction, "VM is not running in any host")
	}
	given, err := m.cloud.deviceArg(v, a.text(1))
	if err != nil {
		return err
	}
	if !v.in("RUNNING", "POWEROFF") {
		return fail(codeAction, "Could not attach a new disk to VM %d, wrong state %s.", v.id, v.state)
	}
	disk, present := given.Vector("DISK"), slices.Concat(v.template.Vectors("DISK"), v.template.Vectors("CONTEXT"))
	if disk == nil {
		return fail(codeAction, "Internal error parsing DISK attribute")
	}
	if problem := m.acquire(v, disk, nextID(present, "DISK_ID"), true); problem != "" {
		return fail(codeAction, "%s", problem)
	}
	if problem := v.assignTargets(present, []tmpl.Vector{disk}); problem != "" {
		m.release(v, disk)
		return fail(codeAction, "%s", problem)
	}
	placeVolatile(disk, v.last().datastore)
	disk["ATTACH"], disk["TM_MAD_SYSTEM"] = "YES", v.last().datastore.spec.Driver
	v.template.Add("DISK", disk)
	m.cloud.reporter.noteDisk(v, disk)
	m.cloud.lifecycle.splitRecord(v, actAttachDisk)
	m.cloud.lifecycle.operate(v, pick(v.state == "RUNNING", "HOTPLUG", "HOTPLUG_PROLOG_POWEROFF"), operation{
		step: StepAttachDisk, refusal: v.hotplugProblem(disk), finish: func(ok bool) {
			delete(disk, "ATTACH")
			if ok {
				m.copyIn(v)
			} else {
				m.remove(v, disk)
			}
		},
	})
	return nil
}

func (v *vm) hotplugProblem(disk tmpl.Vector) string {
	ide := strings.HasPrefix(disk["TARGET"], "hd") && disk["TYPE"] != "CDROM"
	return pick(ide && v.state == "RUNNING", "disk bus 'ide' cannot be hotplugged", "")
}

func (m *diskManager) detach(v *vm, a args) *Error {
	disk := v.template.Find("DISK", "DISK_ID", a.int(1))
	if disk == nil {
		return fail(codeAction, "VM disk does not exist")
	}
	if !v.in("RUNNING", "POWEROFF") {
		return fail(codeAction, "Could not detach disk from VM %d, wrong state %s.", v.id, v.state)
	}
	disk["ATTACH"] = "YES"
	m.cloud.lifecycle.splitRecord(v, actDetachDisk)
	m.cloud.lifecycle.operate(v, pick(v.state == "RUNNING", "HOTPLUG", "HOTPLUG_EPILOG_POWEROFF"), operation{
		step: StepDetachDisk, refusal: v.hotplugProblem(disk), finish: func(ok bool) {
			delete(disk, "ATTACH")
			if ok {
				m.copyBack(v, disk)
				m.cloud.cause.actor.Detach(v.judged, m.cloud.reporter.describeDisk(v, disk))
				m.remove(v, disk)
			}
		},
	})
	return nil
}

func (m *diskManager) resize(v *vm, a args) *Error {
	disk, size := v.template.Find("DISK", "DISK_ID", a.int(1)), tmpl.Number(a.text(2))
	switch {
	case fmt.Sprint(size) != a.text(2):
		return fail(codeAction, "Disk SIZE is not a valid integer")
	case disk == nil:
		return fail(codeAction, "VM disk does not exist")
	case size <= tmpl.Number(disk["SIZE"]):
		return fail(codeAction, "New disk size has to be greater than current one")
	case !v.in("RUNNING", "POWEROFF", "UNDEPLOYED"):
		return fail(codeAction, "Could not resize disk for VM %d, wrong state %s.", v.id, v.state)
	}
	if img := m.cloud.imageOf(disk); img != nil && img.persistent {
		if _, err := imageKind.get(m.cloud, img.id, manage); err != nil {
			return err
		}
	}
	disk["RESIZE"], disk["SIZE_PREV"], disk["SIZE"] = "YES", disk["SIZE"], a.text(2)
	m.cloud.lifecycle.splitRecord(v, actResizeDisk)
	m.cloud.lifecycle.operate(v, "DISK_RESIZE"+v.stateSuffix(), operation{step: StepResizeDisk, finish: func(ok bool) {
		if !ok {
			disk["SIZE"] = disk["SIZE_PREV"]
		} else if isLinked(disk) {
			m.cloud.imageOf(disk).size = size
		}
		delete(disk, "RESIZE")
		delete(disk, "SIZE_PREV")
	}})
	return nil
}

// stateSuffix is the suffix, such as _POWEROFF, of the transient states that return to the VM's current state.
func (v *vm) stateSuffix() string { return pick(v.state == "RUNNING", "", "_"+v.state) }

func (m *diskManager) saveAs(a args) (any, *Error) {
	v, err := vmKind.get(m.cloud, a.int(0), manage)
	if err != nil {
		return nil, err
	}
	disk := v.template.Find("DISK", "DISK_ID", a.int(1))
	switch {
	case !v.in("RUNNING", "POWEROFF", "SUSPENDED") && (m.cloud.version < 600 || !v.in("UNDEPLOYED", "STOPPED")):
		return nil, fail(codeInternal, "VM has to be RUNNING, POWEROFF or SUSPENDED to save disks.")
	case disk == nil:
		return nil, fail(codeInternal, "Cannot use DISK. DISK does not exist.")
	case isVolatile(disk):
		return nil, fail(codeInternal, "Cannot use DISK. DISK does not have a valid IMAGE_ID.")
	case a.int(4) != -1:
		return nil, fail(codeInternal, "Cannot use DISK. Snapshot does not exist.")
	}
	source := m.cloud.imageOf(disk)
	img := &image{datastore: source.datastore, kind: cmp.Or(strings.ToUpper(a.text(3)), source.kind), size: tmpl.Number(disk["SIZE"]), format: source.format}
	img.savedFrom = v.drives[disk["DISK_ID"]]
	img.template.Set("DEV_PREFIX", disk["DEV_PREFIX"])
	if driver := source.template.Get("DRIVER"); driver != "" {
		img.template.Set("DRIVER", driver)
	}
	img.template.Set("SAVED_DISK_ID", disk["DISK_ID"])
	img.template.Set("SAVED_IMAGE_ID", source.id)
	img.template.Set("SAVED_VM_ID", v.id)
	if err := m.cloud.imageManager.register(img, a.text(2), true); err != nil {
		return nil, err
	}
	content := m.content(v, disk)
	m.cloud.lifecycle.operate(v, "HOTPLUG_SAVEAS"+v.stateSuffix(), operation{step: StepSaveDisk, finish: func(ok bool) {
		m.cloud.imageManager.endWriting(img, outcome{failed: !ok}, "", content)
	}})
	return img.id, nil
}
