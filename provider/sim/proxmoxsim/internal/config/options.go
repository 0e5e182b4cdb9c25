package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Option is a key of a VM's configuration.
type Option struct {
	Field
	// Privileges lists those of which one is needed to set it.
	Privileges string
}

const (
	ByRoot      = "root"
	ByValue     = "value"
	byCloudInit = "VM.Config.Cloudinit VM.Config.Network"
)

// optionsByPrivilege lists every option in the notation of ParseSchema, where name#n stands for
// name0 to name(n-1). What ByValue options need depends on the device they name.
var optionsByPrivilege = map[string]string{
	"VM.Config.CPU": `cores:int[1..] cpu:cpu cpulimit:num[0..128] cpuunits:int[1..262144] numa:bool numa#8:numa
		smp:int[1..] sockets:int[1..] vcpus:int[1..]`,
	"VM.Config.Memory": "memory:memory balloon:int[0..] shares:int[0..50000] allow-ksm@9.1:bool",
	"VM.Config.HWType": `acpi:bool hotplug:hotplug kvm:bool machine:machine smbios1:smbios tablet:bool vga:vga watchdog:watchdog
		audio0:audio rng0:rng scsihw:(lsi|lsi53c810|virtio-scsi-pci|virtio-scsi-single|megasas|pvscsi)`,
	"VM.Config.Options": `agent:agent autostart:bool bios:(seabios|ovmf) description:str<8192 localtime:bool
		migrate_downtime:num[0..] migrate_speed:int[0..] name:dns onboot:bool protection:bool reboot:bool
		startdate:startdate startup:startup tdf:bool template:bool tags:tags
		keyboard:(de|de-ch|da|en-gb|en-us|es|fi|fr|fr-be|fr-ca|fr-ch|hu|is|it|ja|lt|mk|nl|no|pl|pt|pt-br|sv|sl|tr)
		ostype:(other|wxp|w2k|w2k3|w2k8|wvista|win7|win8|win10|win11|l24|l26|solaris)`,
	"VM.PowerMgmt":      "freeze:bool",
	"VM.Config.Disk":    "boot:boot bootdisk:drive-key vmstatestorage:storage unused#256:unused",
	"VM.Config.Network": "net#32:net",
	byCloudInit: `cicustom:cicustom cipassword:str citype:(configdrive2|nocloud|opennebula) ciuser:str ciupgrade:bool
		nameserver:addresses searchdomain:str sshkeys:urlencoded ipconfig#32:ipconfig`,
	ByValue: `ide#4:ide sata#6:sata scsi#31:scsi virtio#16:virtio efidisk0:efidisk tpmstate0:tpmstate cdrom:ide
		serial#4:serial-port usb#14:usb hostpci#16:hostpci virtiofs#10@8.4:virtiofs`,
	ByRoot: `affinity:cpuset amd-sev@8.3:sev intel-tdx@9.1:tdx arch:(x86_64|aarch64) args:str hookscript:volume
		hugepages:(any|2|1024) keephugepages:bool ivshmem:ivshmem parallel#3:parallel spice_enhancements:spice vmgenid:vmgenid
		lock:(backup|clone|create|migrate|rollback|snapshot|snapshot-delete|suspending|suspended)`,
}

var (
	Options = func() map[string]Option {
		all := map[string]Option{}
		for privileges, text := range optionsByPrivilege {
			for name, f := range ParseSchema(expand(text)) {
				all[name] = Option{f, privileges}
			}
		}
		return all
	}()

	// DriveKeys are in the order in which the server visits drives.
	DriveKeys = slices.Concat(Numbered("ide", 4), Numbered("scsi", 31), Numbered("virtio", 16), Numbered("sata", 6),
		[]string{"efidisk0", "tpmstate0"})
)

// OptionParams lists every option in the notation of [ParseSchema].
func OptionParams() (text string) {
	for _, group := range optionsByPrivilege {
		text += " " + expand(group)
	}
	return text
}

func expand(text string) string {
	var tokens []string
	for token := range strings.FieldsSeq(text) {
		name, rest, indexed := strings.Cut(token, "#")
		if !indexed {
			tokens = append(tokens, token)
			continue
		}
		end := strings.IndexAny(rest, "@:")
		count, _ := strconv.Atoi(rest[:end])
		for _, key := range Numbered(name, count) {
			tokens = append(tokens, key+rest[end:])
		}
	}
	return strings.Join(tokens, " ")
}

// Numbered returns count keys, such as ide0 to ide3.
func Numbered(prefix string, count int) []string {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = prefix + strconv.Itoa(i)
	}
	return keys
}

// Family is a key without its index: scsi for scsi3.
func Family(key string) string { return strings.TrimRight(key, "0123456789") }

// IsDrive reports whether a key is a slot for a drive. An unused disk is not in one.
func IsDrive(key string) bool {
	switch Family(key) {
	case "ide", "sata", "scsi", "virtio", "efidisk", "tpmstate":
		return true
	}
	return false
}

// IsCloudInitOption reports whether an option goes into the cloud-init image.
func IsCloudInitOption(key string) bool { return Options[key].Privileges == byCloudInit }

// TakesEffectAtOnce reports whether a running VM accepts any new value of an option.
func TakesEffectAtOnce(key string) bool {
	switch key {
	case "description", "hookscript", "lock", "migrate_downtime", "migrate_speed", "name", "onboot", "protection",
		"shares", "startup", "tags", "vmstatestorage":
		return true
	}
	return IsCloudInitOption(key)
}

// OptionValue is a stored value as the API returns it.
func OptionValue(key, value string) any {
	if key == "cipassword" {
		return "**********"
	}
	if kind := Options[key].Kind; kind == "bool" || strings.HasPrefix(kind, "int") || key == "snaptime" {
		if n, err := strconv.Atoi(value); err == nil {
			return n
		}
	}
	return value
}

// PinnedMachine is the machine type that a Windows guest gets, or nothing.
func PinnedMachine(version Release, ostype, machine string) string {
	kind, unpinned := Settings{"": "i440fx", "pc": "i440fx", "q35": "q35"}[machine]
	if !unpinned || !strings.HasPrefix(ostype, "w") {
		return ""
	}
	return fmt.Sprintf("pc-%s-%s", kind, version.MachineVersion())
}

// UniqueTags drops repeated tags, and applies the case and the order that the tag style asks for.
func UniqueTags(tagStyle, text string) string {
	style := ParseAs("tag-style", tagStyle)
	if !style.On("case-sensitive") {
		text = strings.ToLower(text)
	}
	var tags []string
	for _, tag := range SplitList(text) {
		if !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	if style["ordering"] != "config" {
		slices.Sort(tags)
	}
	return strings.Join(tags, ";")
}
