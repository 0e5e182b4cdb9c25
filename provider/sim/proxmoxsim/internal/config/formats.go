package config

import (
	"cmp"
	"errors"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// Formats are the named kinds of ParseSchema.
var Formats map[string]func(string) error

var errPattern = errors.New("value does not match the regex pattern")

const (
	dnsLabel = `[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?`
	uuid     = `[a-fA-F0-9]{8}(-[a-fA-F0-9]{4}){3}-[a-fA-F0-9]{12}`
	pciID    = `([a-f0-9]{4,}:)?[a-f0-9]{2}:[a-f0-9]{2}(\.[a-f0-9])?`

	anyDrive = `!*file:volume volume:=file size:disk-size import-from:volume format:(raw|qcow|qed|qcow2|vmdk|cloop) `
	busDrive = anyDrive + `aio:(native|threads|io_uring) backup:bool cache:(none|writethrough|writeback|unsafe|directsync)
		detect_zeroes:bool discard:(ignore|on) media:(cdrom|disk) replicate:bool rerror:(ignore|report|stop)
		serial:serial shared:bool snapshot:bool werror:(enospc|ignore|report|stop)
		bps:int bps_rd:int bps_wr:int iops:int iops_rd:int iops_wr:int iops_max:int iops_rd_max:int iops_wr_max:int
		mbps:num mbps_rd:num mbps_wr:num mbps_max:num mbps_rd_max:num mbps_wr_max:num
		bps_max_length:int[1..] bps_rd_max_length:int[1..] bps_wr_max_length:int[1..]
		iops_max_length:int[1..] iops_rd_max_length:int[1..] iops_wr_max_length:int[1..]
		bps_rd_length:=bps_rd_max_length bps_wr_length:=bps_wr_max_length
		iops_rd_length:=iops_rd_max_length iops_wr_length:=iops_wr_max_length `
	nicModels = "e1000|e1000-82540em|e1000-82544gc|e1000-82545em|e1000e|i82551|i82557b|i82559er|ne2k_isa|ne2k_pci|pcnet|rtl8139|virtio|vmxnet3"
)

// properties are the schemas of property strings. Each is also a format.
var properties = map[string]Schema{
	"pci-map":    ParseSchema("!node:node !id:device-id !path:str subsystem-id:device-id iommugroup:int description:str"),
	"usb-map":    ParseSchema("!node:node !id:device-id path:str description:str"),
	"dir-map":    ParseSchema("!node:node !path:absolute-path"),
	"dhcp-range": ParseSchema("!start-address:str !end-address:str"),
	"ide":        ParseSchema(busDrive + "ssd:bool wwn:wwn model:urlencoded"),
	"sata":       ParseSchema(busDrive + "ssd:bool wwn:wwn"),
	"scsi":       ParseSchema(busDrive + "ssd:bool wwn:wwn iothread:bool ro:bool queues:int[2..] scsiblock:bool product:product vendor:vendor"),
	"virtio":     ParseSchema(busDrive + "iothread:bool ro:bool"),
	"efidisk":    ParseSchema(anyDrive + "efitype:(2m|4m) pre-enrolled-keys:bool ms-cert:(2011|2023|2023w|2023k)"),
	"tpmstate":   ParseSchema(anyDrive + "version:(v1.2|v2.0)"),
	"unused":     ParseSchema("!*file:volume volume:=file"),
	"net": ParseSchema("!*model:(" + nicModels + ") " + strings.ReplaceAll(nicModels+"|", "|", ":=macaddr ") + `macaddr:mac bridge:bridge
		firewall:bool link_down:bool mtu:int[1..65520] queues:int[0..64] rate:num[0..] tag:int[1..4094] trunks:ranges`),
	"agent": ParseSchema(`!*enabled:bool freeze-fs:bool freeze-fs-on-backup:=freeze-fs guest-fsfreeze:=freeze-fs
		fstrim_cloned_disks:bool type:(virtio|isa)`),
	"audio":    ParseSchema("!device:(ich9-intel-hda|intel-hda|AC97) driver:(spice|none)"),
	"boot":     ParseSchema("*legacy:legacy-boot order:str"),
	"cicustom": ParseSchema("meta:volume network:volume user:volume vendor:volume"),
	"cpu": ParseSchema(`*cputype:str flags:cpu-flags hidden:bool hv-vendor-id:str<12 phys-bits:str guest-phys-bits:int[32..64]
		reported-model:str level:int[0..]`),
	"hostpci": ParseSchema(`*host:pci mapping:configid mdev:str pcie:bool rombar:bool romfile:str x-vga:bool legacy-igd:bool
		device-id:hex-id vendor-id:hex-id sub-device-id:hex-id sub-vendor-id:hex-id driver:(vfio|keep)`),
	"ipconfig": ParseSchema("ip:ipv4-config gw:ipv4 ip6:ipv6-config gw6:ipv6"),
	"ivshmem":  ParseSchema("!size:int[1..] name:str"),
	"machine":  ParseSchema("*type:machine-type viommu:(intel|virtio) aw-bits:num[32..64] enable-s3:bool enable-s4:bool"),
	"memory":   ParseSchema("!*current:int[16..]"),
	"numa":     ParseSchema("!cpus:ranges hostnodes:ranges memory:num policy:(preferred|bind|interleave)"),
	"prune-backups": ParseSchema(`keep-all:bool keep-last:int[0..] keep-hourly:int[0..] keep-daily:int[0..] keep-weekly:int[0..]
		keep-monthly:int[0..] keep-yearly:int[0..]`),
	"rng": ParseSchema("!*source:(/dev/urandom|/dev/random|/dev/hwrng) max_bytes:int period:int"),
	"sev": ParseSchema("!*type:(std|es|snp) allow-smt:bool kernel-hashes:bool no-debug:bool no-key-sharing:bool"),
	"tdx": ParseSchema("!*type:(tdx) !attestation:bool vsock-cid:int[2..] vsock-port:int[0..]"),
	"smbios": ParseSchema(`uuid:uuid base64:bool family:base64 manufacturer:base64 product:base64 serial:base64
		sku:base64 version:base64`),
	"spice":     ParseSchema("foldersharing:bool videostreaming:(off|all|filter)"),
	"startup":   ParseSchema("*order:int[0..] up:int[0..] down:int[0..]"),
	"tag-style": ParseSchema("case-sensitive:bool ordering:(config|alphabetical) shape:(full|circle|dense|none) color-map:str"),
	"usb":       ParseSchema("*host:usb-host mapping:configid usb3:bool"),
	"vga": ParseSchema(`*type:(cirrus|qxl|qxl2|qxl3|qxl4|none|serial0|serial1|serial2|serial3|std|virtio|virtio-gl|vmware)
		memory:int[4..512] clipboard:(vnc)`),
	"virtiofs": ParseSchema("!*dirid:configid cache:(auto|always|metadata|never) direct-io:bool expose-acl:bool expose-xattr:bool"),
	"watchdog": ParseSchema("*model:(i6300esb|ib700) action:(reset|shutdown|poweroff|pause|debug|none)"),

	// A container's mount is checked as ct-rootfs or ct-mp, and read as a drive.
	"ct-rootfs":   ParseSchema("!*volume:str " + mountOptions),
	"ct-mp":       ParseSchema("!*volume:str " + mountOptions + mountPlace),
	"rootfs":      ParseSchema("!*file:str volume:=file " + mountOptions),
	"mp":          ParseSchema("!*file:str volume:=file " + mountOptions + mountPlace),
	"ct-dev":      ParseSchema("*path:device-path deny-write:bool gid:int[0..] uid:int[0..] mode:octal-mode"),
	"ct-features": ParseSchema("force_rw_sys:bool fuse:bool keyctl:bool mknod:bool mount:str nesting:bool"),
	"ct-net": ParseSchema(`!name:bridge bridge:bridge firewall:bool gw:ipv4 gw6:ipv6 host-managed:bool hwaddr:mac ip:ipv4-config
		ip6:ipv6-config link_down:bool mtu:int[64..65535] rate:num tag:int[1..4094] trunks:vlans type:(veth)`),

	"fleecing":    ParseSchema("*enabled:bool storage:storage"),
	"performance": ParseSchema("max-workers:int[1..256] pbs-entries-max:int[1..]"),
}

// patterns are formats that a regular expression decides, with the server's complaint if it has one.
var patterns = map[string][2]string{
	"device-id":     {`[0-9A-Fa-f]{4}:[0-9A-Fa-f]{4}`},
	"absolute-path": {`/[^;()]*`, "value does not look like a valid absolute path"},
	"email":         {`|[\w+~.-]+@[A-Za-z0-9.-]+`, "value does not look like a valid email address"},
	"token-name":    {`[A-Za-z][\w.-]+`},
	"role":          {`[\w.-]+`, "role name contains invalid characters"},
	"group-name":    {`[A-Za-z][\w-]{1,17}`},
	"set-name":      {`[A-Za-z][\w-]{1,63}`},
	"sdn-name":      {`[A-Za-z][A-Za-z0-9]+`},
	"vmid":          {`[1-9]\d{2,8}`, "value does not look like a valid VM ID"},
	"vmids":         {`[,; ]*([1-9]\d{2,8}([,; ]+|$))*`, "value does not look like a valid VM ID"},
	"mailto":        {`[,; ]*([\w+~-]+(\.[\w+~-]+)*(@[a-zA-Z0-9-]+(\.[a-zA-Z0-9-]+)*)?([,; ]+|$))*`, "value does not look like a valid email address or user name"},
	"node":          {dnsLabel, "value does not look like a valid node name"},
	"dns":           {`(` + dnsLabel + `\.)*` + dnsLabel, "value does not look like a valid DNS name"},
	"storage":       {`(?i)[a-z][a-z0-9_.-]*[a-z0-9]`, "storage ID contains illegal characters"},
	"configid":      {`(?i)[a-z][a-z0-9_-]+`, "invalid configuration ID"},
	"pool":          {`[A-Za-z0-9._-]+(/[A-Za-z0-9._-]+){0,2}`, "pool name contains invalid characters"},
	"bridge":        {`[-_.\w]+`, "invalid bridge name"},
	"mac":           {`(?i)[a-f0-9][02468ace](:[a-f0-9]{2}){5}`, "value does not look like a valid unicast MAC address"},
	"tags":          {`(?i)[,; ]*([a-z0-9_][a-z0-9_+.-]*[,; ]*)*`, "invalid characters in tag"},
	"volume":        {`none|cdrom|/.+|(?i:[a-z][a-z0-9_.-]*[a-z0-9]):.+`, "unable to parse volume ID"},
	"disk-size":     {`\d+(\.\d+)?[KMGT]?`, "value does not look like a valid disk size"},
	"hotplug":       {`[01]|((network|disk|cpu|memory|usb|cloudinit)[,; ]*)*`, "invalid hotplug feature"},
	"cpuset":        {`\d+(-\d+)?(,\d+(-\d+)?)*`, "invalid cpuset"},
	"ha-nodes":      {`(` + dnsLabel + `(:\d+)?[,; ]*)+`, "value does not look like a list of HA nodes"},
	"ports":         {`([a-z0-9-]+(:\d+)?(,[a-z0-9-]+(:\d+)?)*)?`, "invalid port"},
	"serial":        {`[-%a-zA-Z0-9_.!~*'()]{0,60}`, "invalid urlencoded string"},
	"dns-list":      {`[,; ]*((` + dnsLabel + `\.)*` + dnsLabel + `[,; ]*)*`, "value does not look like a valid DNS name"},
	"timezone":      {`host|UTC|[A-Z][A-Za-z_+-]+(/[\w+-]+)+`, "invalid time zone"},
	"mount-path":    {`[^\n]+`, "invalid mount point"},
	"device-path":   {`/dev/.+`, "passthrough device path must start with /dev/"},
	"mount-flags":   {`(discard|lazytime|noatime|nodev|noexec|nosuid)(;(discard|lazytime|noatime|nodev|noexec|nosuid))*`},
	"octal-mode":    {`0[0-7]{3}`},
	"vlans":         {`\d+(;\d+)*`},
	"ct-env":        {`\w+=[^\x00-\x08\x10-\x1F\x7F]*(\x00\w+=[^\x00-\x08\x10-\x1F\x7F]*)*`},
	"new-size":      {`\+?\d+(\.\d+)?[KMGT]?`},
	"kibibytes":     {`\d+[MG]?`},
	"url":           {`https?://.*`},
	"ranges":        {`\d+(-\d+)?(;\d+(-\d+)?)*`},
	"uuid":          {uuid},
	"vmgenid":       {uuid + `|[01]`},
	"base64":        {`[A-Za-z0-9+/]+={0,2}`},
	"wwn":           {`0x[0-9a-fA-F]{16}`},
	"hex-id":        {`0x[0-9a-fA-F]{4}`},
	"product":       {`[\w\s-]{0,16}`},
	"vendor":        {`[\w\s-]{0,8}`},
	"legacy-boot":   {`[acdn]{1,4}`},
	"cpu-flags":     {`[+-][\w.-]+(;[+-][\w.-]+)*`},
	"pci":           {`(?i)` + pciID + `(;` + pciID + `)*`},
	"usb-host":      {`(?i)(0x)?[0-9a-f]{4}:(0x)?[0-9a-f]{4}|\d+-\d+(\.\d+)*|spice`},
	"machine-type":  {`pc|q35|pc(-i440fx|-q35)?-\d+(\.\d+)+(\+pve\d+)?(\.pxe)?|virt(-\d+(\.\d+)+)?(\+pve\d+)?`},
	"serial-port":   {`/dev/.+|socket`},
	"parallel":      {`/dev/parport\d+|/dev/usb/lp\d+`},
	"startdate":     {`now|\d{4}-\d{1,2}-\d{1,2}(T\d{1,2}:\d{1,2}:\d{1,2})?`},
}

var urlencoded = regexp.MustCompile(`^[-%a-zA-Z0-9_.!~*'()]*$`)

func init() {
	Formats = map[string]func(string) error{
		"urlencoded":  func(v string) error { return failIf(!urlencoded.MatchString(v), "invalid urlencoded string: %s", v) },
		"ipv4":        address("IPv4 address", false, netip.Addr.Is4),
		"ipv6":        address("IPv6 address", false, netip.Addr.Is6),
		"ipv4-config": address("ipv4 network configuration", true, netip.Addr.Is4, "dhcp", "manual"),
		"ipv6-config": address("ipv6 network configuration", true, netip.Addr.Is6, "dhcp", "auto", "manual"),
		"drive-key":   builtinKind("(" + strings.Join(DriveKeys, "|") + ")"),
		"volume-key":  builtinKind("(" + strings.Join(slices.Concat(DriveKeys, Numbered("unused", 256)), "|") + ")"),
		"mount-key":   builtinKind("(rootfs|" + strings.Join(Numbered("mp", 256), "|") + ")"),
		"mounted-key": builtinKind("(rootfs|" + strings.Join(slices.Concat(Numbered("mp", 256), Numbered("unused", 256)), "|") + ")"),
		"addresses":   verifyAddresses,
		"password":    func(v string) error { return failIf(len(v) < 5, "value must be at least 5 characters long") },
	}
	for name, p := range patterns {
		expression, complaint := regexp.MustCompile(`^(?:`+p[0]+`)$`), errPattern
		if p[1] != "" {
			complaint = errors.New(p[1])
		}
		Formats[name] = func(value string) error {
			if expression.MatchString(value) {
				return nil
			}
			return complaint
		}
	}
	for name, s := range properties {
		Formats[name] = s.verify
	}
	Formats["cpu"] = func(value string) error {
		return cmp.Or(properties["cpu"].verify(value), failIf(!ParseAs("cpu", value).Has("cputype"), "CPU is missing cputype"))
	}
	Formats["group"] = func(value string) error {
		return failIf(Formats["role"](value) != nil, "group name '%s' contains invalid characters", value)
	}
	anyStorage := Formats["storage"]
	Formats["storage"] = func(value string) error {
		return failIf(anyStorage(value) != nil, "storage ID '%s' contains illegal characters", value)
	}
	Formats["ipconfig"] = verifyIPConfig
	Formats["prune-backups"] = verifyRetention
	Formats["calendar-event"] = verifyCalendarEvent
	anyID := Formats["configid"]
	Formats["configid"] = func(value string) error {
		return failIf(anyID(value) != nil, "invalid configuration ID '%s'", value)
	}
}

func address(what string, prefix bool, family func(netip.Addr) bool, words ...string) func(string) error {
	return func(value string) error {
		parsed, _ := netip.ParseAddr(value)
		if prefix {
			network, _ := netip.ParsePrefix(value)
			parsed = network.Addr()
		}
		return failIf(!family(parsed) && !slices.Contains(words, value), "value does not look like a valid %s", what)
	}
}

func verifyAddresses(list string) error {
	for _, item := range SplitList(list) {
		if _, err := netip.ParseAddr(item); err != nil && Formats["dns"](item) != nil {
			return errors.New("value does not look like a valid address: " + item)
		}
	}
	return nil
}

func verifyIPConfig(value string) error {
	parts := ParseAs("ipconfig", value)
	return cmp.Or(properties["ipconfig"].verify(value),
		failIf(parts.Has("gw") && !parts.Has("ip"), "gateway specified without specifying an IP address"),
		failIf(parts.Has("gw6") && !parts.Has("ip6"), "IPv6 gateway specified without specifying an IPv6 address"),
		failIf(parts.Has("gw") && parts["ip"] == "dhcp", "gateway specified together with DHCP"),
		failIf(parts.Has("gw6") && !strings.Contains(parts["ip6"], "/"), "IPv6 gateway specified together with %s address", parts["ip6"]))
}
