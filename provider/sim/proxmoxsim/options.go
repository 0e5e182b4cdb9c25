package proxmoxsim

import (
	"slices"
	"strconv"
	"strings"
)

// option is a key of a VM's configuration.
type option struct {
	field
	// privileges lists those of which one is needed to set it.
	privileges string
}

const (
	byRoot      = "root"
	byValue     = "value"
	byCloudInit = "VM.Config.Cloudinit VM.Config.Network"
)

// optionsByPrivilege lists every option in the notation of parseSchema, where name#n stands for
// name0 to name(n-1). What byValue options need depends on the device they name.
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
	byValue: `ide#4:ide sata#6:sata scsi#31:scsi virtio#16:virtio efidisk0:efidisk tpmstate0:tpmstate cdrom:ide
		serial#4:serial-port usb#14:usb hostpci#16:hostpci virtiofs#10@8.4:virtiofs`,
	byRoot: `affinity:cpuset amd-sev@8.3:sev intel-tdx@9.1:tdx arch:(x86_64|aarch64) args:str hookscript:volume
		hugepages:(any|2|1024) keephugepages:bool ivshmem:ivshmem parallel#3:parallel spice_enhancements:spice vmgenid:vmgenid
		lock:(backup|clone|create|migrate|rollback|snapshot|snapshot-delete|suspending|suspended)`,
}

var (
	options = func() map[string]option {
		all := map[string]option{}
		for privileges, text := range optionsByPrivilege {
			for name, f := range parseSchema(expand(text)) {
				all[name] = option{f, privileges}
			}
		}
		return all
	}()

	// driveKeys are in the order in which the server visits drives.
	driveKeys = slices.Concat(numbered("ide", 4), numbered("scsi", 31), numbered("virtio", 16), numbered("sata", 6),
		[]string{"efidisk0", "tpmstate0"})
)

func optionParams() (text string) {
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
		for _, key := range numbered(name, count) {
			tokens = append(tokens, key+rest[end:])
		}
	}
	return strings.Join(tokens, " ")
}

func numbered(prefix string, count int) []string {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = prefix + strconv.Itoa(i)
	}
	return keys
}

// family is a key without its index: scsi for scsi3.
func family(key string) string { return strings.TrimRight(key, "0123456789") }

func isDrive(key string) bool {
	switch family(key) {
	case "ide", "sata", "scsi", "virtio", "efidisk", "tpmstate":
		return true
	}
	return false
}

func isCloudInitOption(key string) bool { return options[key].privileges == byCloudInit }

// takesEffectAtOnce reports whether a running VM accepts any new value of an option.
func takesEffectAtOnce(key string) bool {
	switch key {
	case "description", "hookscript", "lock", "migrate_downtime", "migrate_speed", "name", "onboot", "protection",
		"shares", "startup", "tags", "vmstatestorage":
		return true
	}
	return isCloudInitOption(key)
}

// optionValue is a stored value as the API returns it.
func optionValue(key, value string) any {
	if key == "cipassword" {
		return "**********"
	}
	if kind := options[key].kind; kind == "bool" || strings.HasPrefix(kind, "int") || key == "snaptime" {
		if n, err := strconv.Atoi(value); err == nil {
			return n
		}
	}
	return value
}
