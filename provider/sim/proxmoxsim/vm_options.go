package proxmoxsim

import (
	"cmp"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/form"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/identity"
)

// optionChecks checks the VM options of a call that creates or updates a VM.
type optionChecks struct {
	call    *call
	cluster *Cluster
}

func (r *call) options() optionChecks { return optionChecks{r, r.cluster} }

// values picks the VM options out of a create or update, and makes the checks that need
// neither a lock nor the VM.
func (o optionChecks) values() config.Settings {
	values := config.Settings{}
	for key, value := range o.call.args {
		if _, isOption := config.Options[key]; isOption {
			values[key] = value
		}
	}
	if value, given := values["cdrom"]; given {
		d := config.ParseDrive("ide2", value)
		d.Settings["media"], values = "cdrom", values.Without("cdrom")
		values["ide2"] = d.String()
	}
	checkSSHKeys(form.Unescape(values["sshkeys"]))
	for _, d := range values.Volumes() {
		o.checkDrive(d)
		values[d.Key] = d.String()
	}
	for _, key := range values.KeysOf("net") {
		values[key] = printNIC(config.ParseAs("net", values[key]))
	}
	if values["vmgenid"] == "1" {
		values["vmgenid"] = identity.NewUUID()
	}
	for _, key := range sortedKeys(values) {
		o.needOption(key)
	}
	o.call.needBridges(values, "")
	return values
}

func checkSSHKeys(text string) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' {
			_, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
			dieIf(err != nil, "SSH public key validation error")
		}
	}
}

func (o optionChecks) checkDrive(d config.Drive) {
	badParamIf(d.File() == "" || d.Conflicts(), d.Key, "unable to parse drive options")
	fresh := config.NewDisk.FindStringSubmatch(d.File())
	if source := d.Settings["import-from"]; source != "" {
		badParamIf(fresh == nil || fresh[2] != "0", d.Key, "'import-from' requires special syntax - use <storage ID>:0,import-from=<source>")
		badParamIf(d.Key == "efidisk0" && !d.Has("efitype"), d.Key, "need to specify 'efitype' when importing an EFI disk")
		badParamIf(d.Key == "tpmstate0" && !d.Has("version"), d.Key, "need to specify 'version' when importing TPM state")
		o.checkImport(d.Key, source)
	}
	switch {
	case d.File() == "none" || strings.HasSuffix(d.File(), ":cloudinit"):
	case d.File() == "cdrom":
		o.call.need("/", "Sys.Console")
	case fresh != nil && !d.IsCDROM() && !d.IsUnused():
		o.call.need("/storage/"+fresh[1], "Datastore.AllocateSpace")
		o.cluster.storages.imageStoreOn(o.call.node, fresh[1])
	default:
		if vol := o.managedVolume(d.File()); vol != nil {
			o.call.needVolume(vol)
			badParamIf(vol.content != "images" && vol.content != "iso", d.Key, "content type needs to be 'images' or 'iso'")
			if vol.content == "iso" && !d.Has("media") && o.cluster.version < 804 {
				d.Settings["media"] = "cdrom"
			}
			badParamIf(vol.content == "iso" && !d.IsCDROM(), d.Key, "explicit 'media=cdrom' is required for iso images")
		}
	}
}

// managedVolume returns nil for a path, which only root may name.
func (o optionChecks) managedVolume(volid string) *volume {
	vol := o.cluster.storages.describeOn(o.call.node, volid)
	dieIf(vol == nil && o.call.user != rootUser, "Only root can pass arbitrary filesystem paths. at /usr/share/perl5/PVE/Storage.pm line 581.")
	return vol
}

func (o optionChecks) checkImport(key, source string) {
	vol := o.managedVolume(source)
	dieIf(vol == nil, "failed to stat '%s'", source)
	badParamIf(vol.content != "images" && o.cluster.version < 803, key, "%s has wrong type '%s' - not an image", source, vol.content)
	badParamIf(vol.content != "images" && vol.content != "import", key, "%s has wrong type '%s' - needs to be 'images' or 'import'", source, vol.content)
	if vol.owner != 0 {
		o.call.need(vmPath(vol.owner), "VM.Clone")
	} else {
		o.call.needVolume(vol)
	}
}

// needOption checks the privilege for a key whose value does not matter.
func (o optionChecks) needOption(key string) {
	privileges := cmp.Or(config.Options[key].Privileges, config.ByRoot)
	if key == "rng0" && o.cluster.version < 804 {
		privileges = config.ByRoot
	}
	if privileges != config.ByValue {
		dieIf(privileges == config.ByRoot && o.call.user != rootUser, "only root can set '%s' config", key)
		o.call.needOnVM(o.call.vmid, o.call.args["pool"], strings.Fields(privileges)...)
	}
	if key == "startup" {
		o.call.need("/", "Sys.Modify")
	}
}

func (p *proc) needBridges(values config.Settings, only string) {
	format := "net"
	if p.lxc {
		format = "ct-net"
	}
	for _, key := range values.KeysOf("net") {
		if nic := config.ParseAs(format, values[key]); nic.Has("bridge") && cmp.Or(only, key) == key {
			p.need(strings.TrimSuffix(p.cluster.bridgePath(nic["bridge"])+"/"+nic["tag"], "/"), "SDN.Use")
		}
	}
}

// needDevice checks the privilege for adding, changing or removing a host device.
func (p *proc) needDevice(id int, pool, key, value string) {
	if config.Options[key].Privileges != config.ByValue || config.IsDrive(key) {
		return
	}
	if p.user != rootUser {
		dieIf(config.IsRawDevice(key, value) && config.Family(key) == "hostpci", "only root can set '%s' config for non-mapped devices", key)
		dieIf(config.IsRawDevice(key, value), "only root can set '%s' config for real devices", key)
		dieIf(config.Family(key) == "hostpci" && config.ParseAs("hostpci", value).Has("romfile"), "only root can set '%s' config for non-mapped devices", key)
	}
	if mapping := config.MappingOf(key, value); mapping != "" {
		p.need(mapping, "Mapping.Use")
	}
	if config.Family(key) == "virtiofs" {
		p.needOnVM(id, pool, "VM.Config.Disk")
	} else {
		p.needOnVM(id, pool, "VM.Config.HWType")
	}
}

func (p *proc) needDrive(v *vm, d config.Drive) {
	if d.IsCloudInit() {
		p.need(vmPath(v.id), "VM.Config.Cloudinit")
	}
	if d.IsCloudInit() || d.IsCDROM() {
		p.need(vmPath(v.id), "VM.Config.CDROM")
	} else {
		p.need(vmPath(v.id), "VM.Config.Disk")
	}
}
