package proxmoxsim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

// optionValues picks the VM options out of a create or update, and makes the checks that need
// neither a lock nor the VM.
func (r *call) optionValues() settings {
	values := settings{}
	for key, value := range r.args {
		if _, isOption := options[key]; isOption {
			values[key] = value
		}
	}
	if value, given := values["cdrom"]; given {
		d := parseDrive("ide2", value)
		d.settings["media"], values = "cdrom", values.without("cdrom")
		values["ide2"] = d.String()
	}
	for line := range strings.Lines(unescape(values["sshkeys"])) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' {
			_, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
			dieIf(err != nil, "SSH public key validation error")
		}
	}
	for _, d := range values.volumes() {
		r.checkDrive(d)
		values[d.key] = d.String()
	}
	for _, key := range values.keysOf("net") {
		values[key] = printNIC(parseAs("net", values[key]))
	}
	if values["vmgenid"] == "1" {
		values["vmgenid"] = newUUID()
	}
	for _, key := range sortedKeys(values) {
		r.needOption(key)
	}
	r.needBridges(values, "")
	return values
}

func (r *call) checkDrive(d drive) {
	badParamIf(d.file() == "" || d.conflicts(), d.key, "unable to parse drive options")
	fresh := newDisk.FindStringSubmatch(d.file())
	if source := d.settings["import-from"]; source != "" {
		badParamIf(fresh == nil || fresh[2] != "0", d.key, "'import-from' requires special syntax - use <storage ID>:0,import-from=<source>")
		badParamIf(d.key == "efidisk0" && !d.has("efitype"), d.key, "need to specify 'efitype' when importing an EFI disk")
		badParamIf(d.key == "tpmstate0" && !d.has("version"), d.key, "need to specify 'version' when importing TPM state")
		r.checkImport(d.key, source)
	}
	switch {
	case d.file() == "none" || strings.HasSuffix(d.file(), ":cloudinit"):
	case d.file() == "cdrom":
		r.need("/", "Sys.Console")
	case fresh != nil && !d.isCDROM() && !d.isUnused():
		r.need("/storage/"+fresh[1], "Datastore.AllocateSpace")
		r.imageStoreOn(r.node, fresh[1])
	default:
		if vol := r.managedVolume(d.file()); vol != nil {
			r.needVolume(vol)
			badParamIf(vol.content != "images" && vol.content != "iso", d.key, "content type needs to be 'images' or 'iso'")
			if vol.content == "iso" && !d.has("media") && r.version < 804 {
				d.settings["media"] = "cdrom"
			}
			badParamIf(vol.content == "iso" && !d.isCDROM(), d.key, "explicit 'media=cdrom' is required for iso images")
		}
	}
}

// conflicts reports options that exclude each other, such as a total and a read limit.
func (d drive) conflicts() bool {
	set := func(key string) bool { return toFloat(d.settings[key]) != 0 }
	for _, limit := range []string{"mbps", "iops"} {
		if set(limit) && (set(limit+"_rd") || set(limit+"_wr")) {
			return true
		}
		for _, base := range []string{limit, limit + "_rd", limit + "_wr"} {
			if set(base+"_max") && !set(base) || set(strings.TrimPrefix(base, "m")+"_max_length") && !set(base+"_max") {
				return true
			}
		}
	}
	return d.isCDROM() && (family(d.key) == "virtio" || d.has("snapshot") || (d.has("format") && !d.isCloudInit()))
}

// managedVolume returns nil for a path, which only root may name.
func (r *call) managedVolume(volid string) *volume {
	vol := r.describeOn(r.node, volid)
	dieIf(vol == nil && r.user != rootUser, "Only root can pass arbitrary filesystem paths. at /usr/share/perl5/PVE/Storage.pm line 581.")
	return vol
}

func (r *call) checkImport(key, source string) {
	vol := r.managedVolume(source)
	dieIf(vol == nil, "failed to stat '%s'", source)
	badParamIf(vol.content != "images" && r.version < 803, key, "%s has wrong type '%s' - not an image", source, vol.content)
	badParamIf(vol.content != "images" && vol.content != "import", key, "%s has wrong type '%s' - needs to be 'images' or 'import'", source, vol.content)
	if vol.owner != 0 {
		r.need(vmPath(vol.owner), "VM.Clone")
	} else {
		r.needVolume(vol)
	}
}

// needOption checks the privilege for a key whose value does not matter.
func (r *call) needOption(key string) {
	privileges := cmp.Or(options[key].privileges, byRoot)
	if key == "rng0" && r.version < 804 {
		privileges = byRoot
	}
	if privileges != byValue {
		dieIf(privileges == byRoot && r.user != rootUser, "only root can set '%s' config", key)
		r.needOnVM(r.vmid, r.args["pool"], strings.Fields(privileges)...)
	}
	if key == "startup" {
		r.need("/", "Sys.Modify")
	}
}

func (p *proc) needBridges(values settings, only string) {
	for _, key := range values.keysOf("net") {
		if nic := parseAs("net", values[key]); nic.has("bridge") && cmp.Or(only, key) == key {
			p.need(strings.TrimSuffix(bridgePath(nic["bridge"])+"/"+nic["tag"], "/"), "SDN.Use")
		}
	}
}

// mappingOf returns the ACL path of the mapping that a device names, or nothing.
func mappingOf(key, value string) string {
	kind := settings{"hostpci": "pci", "usb": "usb", "virtiofs": "dir"}[family(key)]
	if kind == "" {
		return ""
	}
	device := parseAs(family(key), value)
	if id := cmp.Or(device["mapping"], device["dirid"]); id != "" {
		return "/mapping/" + kind + "/" + id
	}
	return ""
}

// isRawDevice reports whether a value names hardware of one particular host.
func isRawDevice(key, value string) bool {
	switch family(key) {
	case "serial", "parallel":
		return value != "socket"
	case "usb", "hostpci":
		host := parseAs(family(key), value)["host"]
		return host != "" && !strings.EqualFold(host, "spice")
	}
	return false
}

// needDevice checks the privilege for adding, changing or removing a host device.
func (p *proc) needDevice(id int, pool, key, value string) {
	if options[key].privileges != byValue || isDrive(key) {
		return
	}
	if p.user != rootUser {
		dieIf(isRawDevice(key, value) && family(key) == "hostpci", "only root can set '%s' config for non-mapped devices", key)
		dieIf(isRawDevice(key, value), "only root can set '%s' config for real devices", key)
		dieIf(family(key) == "hostpci" && parseAs("hostpci", value).has("romfile"), "only root can set '%s' config for non-mapped devices", key)
	}
	if mapping := mappingOf(key, value); mapping != "" {
		p.need(mapping, "Mapping.Use")
	}
	if family(key) == "virtiofs" {
		p.needOnVM(id, pool, "VM.Config.Disk")
	} else {
		p.needOnVM(id, pool, "VM.Config.HWType")
	}
}

func (p *proc) needDrive(v *vm, d drive) {
	if d.isCloudInit() {
		p.need(vmPath(v.id), "VM.Config.Cloudinit")
	}
	if d.isCloudInit() || d.isCDROM() {
		p.need(vmPath(v.id), "VM.Config.CDROM")
	} else {
		p.need(vmPath(v.id), "VM.Config.Disk")
	}
}

// realize allocates, imports or finds the volume that a drive asks for, and returns the string to store.
func (p *proc) realize(v *vm, d drive, request settings, limit int, made *[]*volume) string {
	if d.isCloudInit() {
		for _, other := range slices.Concat(v.conf.drives(), v.pending.drives(), request.drives()) {
			dieIf(other.key != d.key && other.isCloudInit(), "%s - cloud-init drive is already attached at '%s'", d.key, other.key)
		}
	}
	storageID, name, _ := strings.Cut(d.file(), ":")
	switch {
	case name == "cloudinit":
		st := p.storeOn(p.node, storageID)
		format := cmp.Or(d.settings["format"], st.formatFor("qcow2"))
		vol := p.allocate(st, v.id, st.imageName(v.id, "cloudinit", format), format, 4*MiB)
		*made = append(*made, vol)
		d = drive{d.key, onVolume(d, vol).updated(settings{"media": "cdrom", "delete": "size"})}
	case d.has("import-from"):
		d = onVolume(d, p.importDisk(v, d, p.storeOn(p.node, storageID), limit, made))
	case newDisk.MatchString(d.file()) && !d.isCDROM():
		vol := p.allocate(p.storeOn(p.node, storageID), v.id, "", cmp.Or(d.settings["format"], "raw"), newDiskSize(d, name))
		*made = append(*made, vol)
		d = onVolume(d, vol)
	default:
		if vol := p.existing(d.file()); vol != nil {
			dieIf(vol.size == 0, "volume %s does not exist", d.file())
			d.settings["size"] = vol.size.String()
		}
		return d.String()
	}
	p.log("%s: successfully created disk '%s'", d.key, d)
	return d.String()
}

func newDiskSize(d drive, gibibytes string) Size {
	switch {
	case d.key == "tpmstate0":
		return 4 * MiB
	case d.settings["efitype"] == "4m":
		return 528 * KiB
	case d.key == "efidisk0":
		return 128 * KiB
	}
	return parseSize(gibibytes + "G")
}

func (p *proc) importDisk(v *vm, d drive, st *store, limit int, made *[]*volume) (vol *volume) {
	named := p.describeOn(p.node, d.settings["import-from"])
	p.activate(named.store)
	source := named.actual()
	dieIf(source == nil, "failed to stat '%s'", named.path())
	err := try(func() {
		p.log("create full clone of drive (%s)", source.id())
		vol = p.allocate(st, v.id, "", st.formatFor(cmp.Or(d.settings["format"], source.format)), source.logicalSize())
		*made = append(*made, vol)
		p.copyOffline(source, vol, limit)
	})
	dieIf(err != nil, "cannot import from '%s' - %s", source.id(), err)
	if source.guest != nil {
		v.guest = *source.guest
	}
	return vol
}

// pinnedMachine is the machine type that a Windows guest gets, or nothing.
func pinnedMachine(version release, ostype, machine string) string {
	kind, unpinned := settings{"": "i440fx", "pc": "i440fx", "q35": "q35"}[machine]
	if !unpinned || !strings.HasPrefix(ostype, "w") {
		return ""
	}
	return fmt.Sprintf("pc-%s-%s", kind, version.qemuVersion())
}

func (r release) qemuVersion() string {
	return map[release]string{802: "8.1", 803: "9.0", 804: "9.2", 900: "10.0", 901: "10.1", 902: "11.0"}[r]
}
