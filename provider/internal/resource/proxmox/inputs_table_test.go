package proxmox_test

import (
	"fmt"
	"slices"
	"testing"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

type list = []any

// inputCases spells out the server's keys and values, so that it shares nothing with the tags that it tests.
func inputCases(t *testing.T) []inputCase {
	return slices.Concat(identityCases(), machineCases(), lifecycleCases(), diskCases(), throttleCases(), nicCases(), firewallCases(),
		hostDeviceCases(), emulatedDeviceCases(), cloudInitCases(), otherResourceCases(t), backupJobCases(), restoreCases(), containerCases())
}

func identityCases() []inputCase {
	return slices.Concat([]inputCase{
		inputWith("vmId", "vm:id", 300, "300", 301, "301").leaves("301").restarting("---"),
		inputWith("name", "name", "web", "web", "db.lan", `db\.lan`).leaves(`db\.lan`),
		inputWith("node", "vm:node", "pve2", "pve2", "pve3", "pve3").leaves("pve3").restarting("---"),
		inputWith("nodes", "vm:node", list{"pve2"}, "pve2", list{"pve1", "pve3"}, "pve[13]").leaves("pve[13]").restarting("---"),
		inputWith("isTemplate", "template", true, "1").leaves("1").restarting("--"),
		inputWith("description", "description", "a, b=c\r\nd: é", "a, b=c\nd: é\n?", "# x", "# x\n?"),
		inputWith("tags", "tags", list{"b", "A"}, "a;b", list{}, "", list{"c"}, "c"),
		inputWith("pool", "vm:pool", "red", "red", "blue", "blue"),
		inputWith("clone", "volume:scsi0", props{"name": "debian-12"}, "cephpool:vm.*", props{"vmId": 9000}, "cephpool:vm.*").created().leaves("cephpool:vm.*"),
		inputWith("clone", "", props{"name": "debian-12"}, "", props{"name": "other"}, ""),
		inputWith("clone.name", "", "debian-12", "", "other", "").needed(),
		inputWith("clone.vmId", "", 9000, "", 9001, "").needed(),
		inputWith("extraConfig.migrate_speed", "migrate_speed", "10", "10", "20", "20").restarting("---"),
		inputWith("extraConfig.tdf", "tdf", "1", "1", "0", "0").restarting("+++"),
		inputWith("absent", "", list{"usb0"}, "", list{"net1", "ha"}, "").restarting("---"),
		inputWith("ha", "vm:ha", props{}, "started"),
	},
		beside(list{"clone.vmId", 9000},
			inputWith("clone.linked", "scsi0.", true, "cephpool:base.*", false, "cephpool:base.*").created().leaves("cephpool:base.*")),
		beside(list{"ha", props{}},
			inputWith("ha.state", "vm:status", "stopped", "stopped", "started", "running"),
			inputWith("ha.maxRestart", "ha:max_restart", 3, "3", 0, "0").leaves("1?"),
			inputWith("ha.maxRelocate", "ha:max_relocate", 3, "3", 0, "0").leaves("1?"),
			inputWith("ha.nodes", "haRule:nodes", list{"pve1", "pve2", "pve3"}, "pve1,pve2,pve3", list{"pve2:2", "pve3"}, "pve2:2,pve3"),
			inputWith("ha.group", "ha:group", "red", "red", "blue", "blue").on("8.4")),
		beside(list{"ha.nodes", list{"pve1", "pve2", "pve3"}},
			inputWith("ha.strict", "haRule:strict", true, "1", false, "0|<nil>", true, "1").leaves("0|<nil>")))
}

func machineCases() []inputCase {
	return slices.Concat([]inputCase{
		inputWith("cores", "cores", 2, "2", 4, "4"),
		inputWith("sockets", "sockets", 2, "2", 4, "4"),
		inputWith("cpuType", "cpu.", "host", "host", "kvm64", "kvm64"),
		inputWith("cpuFlags", "cpu.flags", list{"-pcid", "+aes"}, `\+aes;-pcid`, list{}, "", list{"+ssbd"}, `\+ssbd`),
		switchedOn("cpuHidden", "cpu.hidden"),
		inputWith("cpuLimit", "cpulimit", 1.5, `1\.5`, 2, "2"),
		inputWith("cpuUnits", "cpuunits", 50, "50", 200, "200"),
		inputWith("cpuAffinity", "affinity", "0-3,8", "0-3,8", "1", "1").asRoot(),
		inputWith("architecture", "arch", "x86_64", "x86_64", "aarch64", "aarch64").asRoot(),
		switchedOn("numa", "numa"),
		inputWith("memory", "memory", "2G", "2048", "1.5 GiB", "1536"),
		inputWith("balloon", "balloon", "256M", "256", "128M", "128", "0", "0").restarting("--++"),
		inputWith("balloonShares", "shares", 0, "0", 500, "500"),
		switchedOn("keepHugepages", "keephugepages").asRoot(),
		inputWith("sharedMemory", "ivshmem.size", "32M", "32", "1G", "1024").asRoot(),
		inputWith("machine", "machine", "q35", "q35", "pc-q35-9.0", `pc-q35-9\.0`),
		inputWith("bios", "bios", "ovmf", "ovmf", "seabios", "seabios", "OVMF", "ovmf"),
		inputWith("osType", "ostype", "solaris", "solaris", "win11", "win11"),
		inputWith("scsiController", "scsihw", "lsi", "lsi", "pvscsi", "pvscsi"),
		inputWith("bootOrder", "boot.order", list{"net0", "scsi0"}, "net0;scsi0", list{"scsi0"}, "scsi0"),
		switchedOff("onBoot", "onboot"),
		inputWith("startup.order", "startup.order", 0, "0", 3, "3"),
		inputWith("startup.upDelay", "startup.up", "30s", "30", "2m", "120"),
		inputWith("startup.downDelay", "startup.down", "30s", "30", "2m", "120"),
		inputWith("hotplug", "hotplug", list{"disk"}, "disk", list{}, "0", list{"cpu"}, "cpu", list{"disk", "cpu"}, "cpu,disk").restarting("--+++"),
		switchedOn("protection", "protection"),
		switchedOff("kvm", "kvm"),
		inputWith("kvmArguments", "args", "-cpu host,kvm=off", "-cpu host,kvm=off", "-S", "-S").asRoot(),
		inputWith("hookScript", "hookscript", "nas1:snippets/one.yaml", ".*one.yaml", "nas1:snippets/two.yaml", ".*two.yaml").asRoot(),
		switchedOff("tablet", "tablet"),
		inputWith("keyboard", "keyboard", "de", "de", "en-gb", "en-gb"),
		inputWith("localTime", "localtime", true, "1", false, "0"),
		switchedOn("agent", "agent."),
		inputWith("agentTrim", "agent.fstrim_cloned_disks", true, "1").restarting("+-"),
	},
		beside(list{"forceStop", true}, switchedOff("acpi", "acpi")),
		beside(list{"agent", true},
			inputWith("agentTrim", "agent.fstrim_cloned_disks", true, "1", false, "", true, "1").restarting("----"),
			inputWith("agentType", "agent.type", "isa", "isa", "virtio", "", "isa", "isa")),
		beside(list{"cores", 4}, inputWith("vcpus", "vcpus", 2, "2", 3, "3")),
		beside(list{"cores", 4, "numa", true, "memory", "1G", "hotplug", list{"cpu", "memory"}},
			inputWith("vcpus", "vcpus", 2, "2", 3, "3").restarting("---"), inputWith("memory", "memory", "2G", "2048", "3G", "3072").needed().restarting("--")),
		beside(list{"numa", true}, inputWith("hugepages", "hugepages", "2", "2", "any", "any").asRoot(),
			inputWith("numaNodes.numa0", "numa0.cpus", props{"cpus": "0", "memory": "512M"}, "0")),
		beside(list{"machine", "q35"}, inputWith("viommu", "machine.viommu", "intel", "intel", "virtio", "virtio")),
		beside(list{"numa", true, "cores", 4, "numaNodes.numa0", props{"cpus": "0-3"}},
			inputWith("numaNodes.numa0.cpus", "numa0.cpus", "0-3", "0-3", "0-1,3", "0-1;3").needed(),
			inputWith("numaNodes.numa0.memory", "numa0.memory", "512M", "512", "1G", "1024"),
			inputWith("numaNodes.numa0.hostNodes", "numa0.hostnodes", "0", "0", "0-1", "0-1"),
			inputWith("numaNodes.numa0.policy", "numa0.policy", "bind", "bind", "interleave", "interleave")))
}

// lifecycleCases are the inputs that only steer the provider, so that changing them must write nothing.
func lifecycleCases() []inputCase {
	return slices.Concat([]inputCase{
		inputWith("powerState", "vm:status", "stopped", "stopped", "running", "running").restarting("---"),
		inputWith("restart", "", "never", "", "auto", "").restarting("---"),
		inputWith("restartGroup", "", "red", "", "blue", ""),
		inputWith("shutdownTimeout", "", "5m", "", "90s", ""),
		inputWith("forceStop", "", true, "", false, ""),
		inputWith("destroyMode", "", "shutdown", "", "stop", ""),
		inputWith("rebuild", "", "auto", "", "never", ""),
		inputWith("removedDisks", "", "delete", "", "keep", ""),
		inputWith("safetyBackup", "", props{"storage": "nas1"}, "", props{"storage": "local"}, ""),
		inputWith("safetyBackup.storage", "", "nas1", "", "local", "").needed(),
		inputWith("waitTimeout", "", "1m", "", "1h", ""),
	},
		beside(list{"agent", true}, inputWith("waitFor", "", "agent", "", "ipv4", "")),
		beside(list{"agent", true, "waitFor", "port", "powerState", "stopped"}, inputWith("waitPort", "", 22, "", 80, "").needed()))
}

func diskCases() []inputCase {
	small := props{"storage": "nas1", "size": "2G"}
	return slices.Concat([]inputCase{
		inputWith("disks.scsi1", "volume:scsi1", small, "nas1:.* 2G").restarting("--"),
		inputWith("disks.sata0", "volume:sata0", small, "nas1:.* 2G").restarting("++"),
		inputWith("disks.scsi0.storage", "volume:scsi0", "nas1", "nas1:.*", "local-lvm", "local-lvm:.*").leaves("local-lvm:.*").created(),
		inputWith("disks.scsi0.size", "volume:scsi0", "5G", ".* 5G", "9420M", ".* 9420M").leaves(".* 9420M").created(),
		inputWith("disks.scsi1.diskId", "volume:scsi1", pt.Ref{Resource: "red", Output: "id"}, ".* 2G", pt.Ref{Resource: "blue", Output: "id"}, ".* 3G").needed().restarting("--"),
		beside([]any{"disks.scsi1.diskId", pt.Ref{Resource: "red", Output: "id"}},
			inputWith("disks.scsi1.onDiskCopy", "", "adopt", "", "detach", "").restarting("---"))[0],
		inputWith("disks.scsi1.volume", "volume:scsi1", "cephpool:vm-777-disk-0", ".* 2G", "cephpool:vm-777-disk-1", ".* 3G").needed().restarting("--"),
		inputWith("disks.scsi1.hostPath", "scsi1.", "/dev/sdb", "/dev/sdb").needed().asRoot(),
		inputWith("disks.scsi0.discard", "scsi0.discard", true, "on", false, "", true, "on"),
		switchedOn("disks.scsi0.ssd", "scsi0.ssd"),
		switchedOn("disks.scsi0.iothread", "scsi0.iothread"),
		inputWith("disks.scsi0.cache", "scsi0.cache", "writeback", "writeback", "none", "", "unsafe", "unsafe"),
		inputWith("disks.scsi0.aio", "scsi0.aio", "native", "native", "threads", "threads"),
		inputWith("disks.scsi0.queues", "scsi0.queues", 2, "2", 8, "8"),
		switchedOn("disks.scsi0.readOnly", "scsi0.ro"),
		inputWith("disks.scsi0.vendor", "scsi0.vendor", "ACME", "ACME", "A B", "A B"),
		inputWith("disks.scsi0.product", "scsi0.product", "Disk", "Disk", "Big disk", "Big disk"),
		switchedOff("disks.scsi0.backup", "scsi0.backup"),
		switchedOff("disks.scsi0.replicate", "scsi0.replicate"),
		switchedOn("disks.scsi0.shared", "scsi0.shared"),
		inputWith("disks.scsi0.serial", "scsi0.serial", "data", "data", "a,b=c d", "a%2Cb%3Dc%20d"),
		inputWith("disks.scsi0.wwn", "scsi0.wwn", "0x5000C500A1B2C3D4", "0x5000C500A1B2C3D4", "0x0000000000000001", "0x0+1"),
		switchedOff("disks.scsi0.detectZeroes", "scsi0.detect_zeroes"),
		inputWith("disks.scsi0.readError", "scsi0.rerror", "stop", "stop", "ignore", "ignore"),
		inputWith("disks.scsi0.writeError", "scsi0.werror", "stop", "stop", "report", "report"),
		switchedOn("disks.scsi0.ephemeral", "scsi0.snapshot"),
		switchedOn("disks.scsi0.scsiBlock", "scsi0.scsiblock"),
		inputWith("cdroms.ide3", "ide3.media", props{}, "cdrom").restarting("++"),
		inputWith("cdroms.scsi3", "scsi3.media", props{"iso": "nas1:iso/one.iso"}, "cdrom").restarting("--"),
		inputWith("cdroms.scsi4", "scsi4.media", props{}, "cdrom").restarting("++"),
		// The server takes a disk that names no type or version for the old kind.
		inputWith("efiDisk", "efidisk0.efitype", props{}, "4m"),
		inputWith("efiDisk.type", "efidisk0.efitype", "2m", "", "4m", "").fixed("fixed").restarting("---"),
		inputWith("efiDisk.preEnrolledKeys", "efidisk0.pre-enrolled-keys", true, "1", false, "1").fixed("fixed").leaves("1").restarting("---"),
		inputWith("tpm", "tpmstate0.version", props{}, `v2\.0`),
		inputWith("tpm.version", "tpmstate0.version", "v1.2", "", "v2.0", "").fixed("fixed").restarting("---"),
	},
		beside(list{"disks.ide1", small}, inputWith("disks.ide1.model", "ide1.model", "One", "One", "Disk two", "Disk%20two")),
		beside(list{"disks.scsi1", small}, inputWith("disks.scsi1.format", "volume:scsi1", "qcow2", ".* qcow2 2G", "vmdk", ".* vmdk 2G").leaves(".* vmdk 2G")),
		beside(list{"disks.scsi1.storage", "nas1"},
			inputWith("disks.scsi1.image", "volume:scsi1", "nas1:import/one.qcow2", ".* 2G", "nas1:import/two.qcow2", ".* 2G").created().leaves(".* 2G").restarting("---")),
		beside(list{"cdroms.ide3", props{}}, inputWith("cdroms.ide3.iso", "ide3.", "nas1:iso/one.iso", ".*one.iso", "nas1:iso/two.iso", ".*two.iso")),
		beside(list{"efiDisk", props{}}, inputWith("efiDisk.storage", "volume:efidisk0", "nas1", "nas1:.*", "local-lvm", "local-lvm:.*").
			leaves("local-lvm:.*").restarting("---")),
		beside(list{"efiDisk.storage", "nas1"}, inputWith("efiDisk.format", "volume:efidisk0", "qcow2", ".* qcow2 .*", "raw", ".* raw .*")),
		beside(list{"tpm", props{}}, inputWith("tpm.storage", "volume:tpmstate0", "nas1", "nas1:.*", "local-lvm", "local-lvm:.*").leaves("local-lvm:.*").restarting("++-")))
}

func throttleCases() (cases []inputCase) {
	for unit, burstUnit := range map[string]string{"mbps": "bps", "iops": "iops"} {
		for kind, suffix := range map[string]string{"": "", "Read": "_rd", "Write": "_wr"} {
			path, option := "disks.scsi0."+unit+kind, "scsi0."+unit+suffix
			cases = slices.Concat(cases, []inputCase{inputWith(path, option, 10, "10", 0, "", 20, "20")},
				beside(list{path, 10}, inputWith(path+"Burst", option+"_max", 50, "50", 60, "60")),
				beside(list{path, 10, path + "Burst", 50}, inputWith(path+"BurstTime", "scsi0."+burstUnit+suffix+"_max_length", "10s", "10", "1m", "60")))
		}
	}
	return cases
}

func nicCases() []inputCase {
	return slices.Concat([]inputCase{
		inputWith("nics.net1", "net1.bridge", props{"bridge": "V10"}, "V10"),
		inputWith("nics.net0.bridge", "net0.bridge", "vmbr0", "vmbr0", "V10", "V10").created().leaves("V10"),
		inputWith("nics.net0.model", "net0.", "e1000", "e1000=.*", "vmxnet3", "vmxnet3=.*"),
		inputWith("nics.net0.mac", "net0.virtio", "02-00-00-00-00-0a", "02:00:00:00:00:0A", "02:00:00:00:00:0b", ".*0B").leaves(".*0B"),
		inputWith("nics.net0.vlan", "net0.tag", 10, "10", 0, "", 20, "20"),
		inputWith("nics.net0.trunks", "net0.trunks", list{"20-29", 10}, "10;20-29", list{"5"}, "5"),
		switchedOn("nics.net0.firewall", "net0.firewall"),
		switchedOn("nics.net0.linkDown", "net0.link_down"),
		inputWith("nics.net0.mtu", "net0.mtu", 9000, "9000", 1, "1"),
		inputWith("nics.net0.queues", "net0.queues", 4, "4", 8, "8"),
		inputWith("nics.net0.rateLimit", "net0.rate", 12.5, `12\.5`, 100, "100"),
		inputWith("nics.net0.ipv4", "ipconfig0.ip", "10.0.0.5/24", `10\.0\.0\.5/24`, "DHCP", "dhcp"),
		inputWith("nics.net0.ipv6", "ipconfig0.ip6", "2001:DB8:0::5/64", "2001:db8::5/64", "auto", "auto"),
	},
		beside(list{"hotplug", list{"disk"}}, inputWith("nics.net0.mtu", "net0.mtu", 9000, "9000").restarting("++")),
		beside(list{"nics.net0.ipv4", "10.0.0.5/24"}, inputWith("nics.net0.gateway4", "ipconfig0.gw", "10.0.0.1", `10\.0\.0\.1`, "10.0.0.2", `10\.0\.0\.2`)),
		beside(list{"nics.net0.ipv6", "fd00::5/64"}, inputWith("nics.net0.gateway6", "ipconfig0.gw6", "FD00::1", "fd00::1", "fd00::2", "fd00::2")))
}

func firewallCases() []inputCase {
	const rule = "firewall.rules.0."
	return slices.Concat([]inputCase{
		switchedOn("firewall.enabled", "firewall:enable"),
		inputWith("firewall.inputPolicy", "firewall:policy_in", "ACCEPT", "ACCEPT", "DROP", "DROP"),
		inputWith("firewall.outputPolicy", "firewall:policy_out", "DROP", "DROP", "REJECT", "REJECT"),
		inputWith("firewall.inputLogLevel", "firewall:log_level_in", "info", "info", "err", "err"),
		inputWith("firewall.outputLogLevel", "firewall:log_level_out", "info", "info", "err", "err"),
		inputWith("firewall.dhcp", "firewall:dhcp", false, "0", true, "1"),
		switchedOff("firewall.ndp", "firewall:ndp"),
		switchedOn("firewall.routerAdvertisements", "firewall:radv"),
		switchedOff("firewall.macFilter", "firewall:macfilter"),
		switchedOn("firewall.ipFilter", "firewall:ipfilter"),
		inputWith("firewall.rules", "rule:action", list{props{"action": "DROP"}, props{"securityGroup": "web"}}, "DROP web", list{}, "", list{props{"action": "DROP"}}, "DROP"),
	},
		beside(list{"firewall.rules", list{props{}}},
			inputWith(rule+"action", "rule:action", "DROP", "DROP", "reject", "REJECT").needed(),
			inputWith(rule+"securityGroup", "rule:action", "web", "web", "db", "db").needed()),
		beside(list{"firewall.rules", list{props{"action": "ACCEPT"}}},
			inputWith(rule+"direction", "rule:type", "out", "out", "in", "in", "OUT", "out"),
			inputWith(rule+"macro", "rule:macro", "SSH", "SSH", "Ping", "Ping"),
			inputWith(rule+"protocol", "rule:proto", "TCP", "tcp", "udp", "udp"),
			inputWith(rule+"source", "rule:source", "10.0.0.0/8, 10.1.1.1", `10\.0\.0\.0/8,10\.1\.1\.1`, "+dc/admins", `\+dc/admins`),
			inputWith(rule+"destination", "rule:dest", "fd00::/64", "fd00::/64", "10.0.0.1-10.0.0.9", `10\.0\.0\.1-10\.0\.0\.9`),
			inputWith(rule+"nic", "rule:iface", "net0", "net0", "net1", "net1"),
			inputWith(rule+"logLevel", "rule:log", "info", "info", "err", "err"),
			inputWith(rule+"comment", "rule:comment", "a, b # é", "a, b # é", "c", "c"),
			switchedOff(rule+"enabled", "rule:enable")),
		beside(list{"firewall.rules", list{props{"action": "ACCEPT", "protocol": "tcp"}}},
			inputWith(rule+"sourcePort", "rule:sport", 53, "53", "1024-2048", "1024:2048"),
			inputWith(rule+"destinationPort", "rule:dport", "ssh", "ssh", "80, 443", "80,443")),
		beside(list{"firewall.rules", list{props{"action": "ACCEPT", "protocol": "icmp"}}},
			inputWith(rule+"icmpType", "rule:icmp-type", "echo-request", "echo-request", "any", "any")))
}

func hostDeviceCases() []inputCase {
	const pci = "pciDevices.hostpci0."
	pciID := func(name, option string) inputCase {
		return inputWith(pci+name, "hostpci0."+option, "0x10DE", "0x10DE", "0x8086", "0x8086")
	}
	return slices.Concat([]inputCase{
		inputWith("pciDevices.hostpci1", "hostpci1.mapping", props{"mapping": "one"}, "one"),
		inputWith(pci+"mapping", "hostpci0.mapping", "one", "one", "two", "two").needed(),
		inputWith(pci+"host", "hostpci0.", "0000:01:00.0", `0000:01:00\.0`, "0000:0A:00", "0000:0A:00").needed().asRoot(),
		inputWith("usbDevices.usb1", "usb1", props{"host": "spice"}, "spice", props{"mapping": "one"}, "mapping=one"),
		inputWith("usbDevices.usb0.mapping", "usb0.mapping", "one", "one", "two", "two").needed(),
		inputWith("usbDevices.usb0.host", "usb0.", "046d:c52b", "046d:c52b", "1-2.3", `1-2\.3`).needed().asRoot(),
		inputWith("serialPorts.serial1", "serial1", props{}, "socket"),
		inputWith("virtiofs.virtiofs1", "virtiofs1.", props{"mapping": "one"}, "one"),
		inputWith("virtiofs.virtiofs0.mapping", "virtiofs0.", "one", "one", "two", "two").needed(),
		inputWith("amdSev", "amd-sev.", props{"type": "std"}, "std").asRoot(),
		inputWith("amdSev.type", "amd-sev.", "std", "std", "es", "es").needed().asRoot(),
	},
		beside(list{"osType", "win7"}, inputWith("usbDevices.usb1", "usb1", props{"host": "spice"}, "spice").restarting("++")),
		beside(list{pci + "mapping", "one", "machine", "q35"},
			inputWith(pci+"mdev", "hostpci0.mdev", "nvidia-63", "nvidia-63", "nvidia-64", "nvidia-64"),
			switchedOn(pci+"pcie", "hostpci0.pcie"),
			switchedOn(pci+"primaryGpu", "hostpci0.x-vga"),
			switchedOn(pci+"legacyIgd", "hostpci0.legacy-igd"),
			switchedOff(pci+"romBar", "hostpci0.rombar"),
			inputWith(pci+"romFile", "hostpci0.romfile", "a.rom", `a\.rom`, "b.rom", `b\.rom`).asRoot(),
			pciID("vendorId", "vendor-id"), pciID("deviceId", "device-id"), pciID("subVendorId", "sub-vendor-id"), pciID("subDeviceId", "sub-device-id")),
		beside(list{"usbDevices.usb0.mapping", "one"}, switchedOn("usbDevices.usb0.usb3", "usb0.usb3")),
		beside(list{"serialPorts.serial0", props{}}, inputWith("serialPorts.serial0.device", "serial0", "/dev/ttyS0", "/dev/ttyS0", "/dev/ttyS1", "/dev/ttyS1").asRoot()),
		beside(list{"virtiofs.virtiofs0.mapping", "one"},
			inputWith("virtiofs.virtiofs0.cache", "virtiofs0.cache", "always", "always", "never", "never"),
			switchedOn("virtiofs.virtiofs0.directIo", "virtiofs0.direct-io"),
			switchedOn("virtiofs.virtiofs0.exposeAcl", "virtiofs0.expose-acl"),
			switchedOn("virtiofs.virtiofs0.exposeXattr", "virtiofs0.expose-xattr")),
		beside(list{"amdSev.type", "snp"},
			switchedOff("amdSev.allowSmt", "amd-sev.allow-smt").asRoot(),
			switchedOn("amdSev.kernelHashes", "amd-sev.kernel-hashes").asRoot(),
			switchedOn("amdSev.noDebug", "amd-sev.no-debug").asRoot(),
			switchedOn("amdSev.noKeySharing", "amd-sev.no-key-sharing").asRoot()))
}

func emulatedDeviceCases() []inputCase {
	const uuid = "11111111-2222-3333-4444-55555555555"
	cases := []inputCase{
		inputWith("vga.type", "vga.", "qxl", "qxl", "none", "none"),
		inputWith("vga.memory", "vga.memory", "32M", "32", "64M", "64"),
		inputWith("vga.clipboard", "vga.clipboard", "vnc", "vnc"),
		inputWith("audio", "audio0.device", props{}, "ich9-intel-hda"),
		inputWith("rng", "rng0.", props{}, "/dev/urandom"),
		inputWith("watchdog", "watchdog.", props{}, "i6300esb"),
		inputWith("smbios.uuid", "smbios1.uuid", uuid+"A", uuid+"A", uuid+"b", uuid+"b").leaves(uuid + "b").restarting("++-"),
	}
	for _, name := range []string{"manufacturer", "product", "version", "serial", "sku", "family"} {
		cases = append(cases, inputWith("smbios."+name, "smbios1."+name, "a,b=c", "YSxiPWM=", "é", "w6k="))
	}
	return append(cases, beside(list{"audio", props{}, "rng", props{}, "watchdog", props{}},
		inputWith("audio.device", "audio0.device", "ac97", "AC97", "intel-hda", "intel-hda"),
		inputWith("audio.driver", "audio0.driver", "none", "none", "spice", "", "none", "none"),
		inputWith("rng.source", "rng0.", "/dev/random", "/dev/random", "/dev/hwrng", "/dev/hwrng"),
		inputWith("rng.maxBytes", "rng0.max_bytes", 0, "0", 2048, "2048"),
		inputWith("rng.period", "rng0.period", "500ms", "500", "2s", "2000"),
		inputWith("watchdog.model", "watchdog.", "ib700", "ib700", "i6300esb", "i6300esb", "ib700", "ib700"),
		inputWith("watchdog.action", "watchdog.action", "poweroff", "poweroff", "none", "none"))...)
}

// inSeed is an input whose text goes into a seed ISO.
func inSeed(path, probe, format string) inputCase {
	return inputWith(path, probe, fmt.Sprintf(format, "crimson"), ".*crimson.*", fmt.Sprintf(format, "azure"), ".*azure.*")
}

func seedCases(prefix, probe string) []inputCase {
	return []inputCase{
		inSeed(prefix+"userData", probe, "#cloud-config\npackages: [%s]\n"),
		inSeed(prefix+"vendorData", probe, "#cloud-config\npackages: [%s]\n"),
		inSeed(prefix+"networkConfig", probe, "version: 2\nethernets: {%s: {dhcp4: true}}\n"),
		inSeed(prefix+"hostname", probe, "%s"),
		inSeed(prefix+"instanceId", probe, "%s"),
	}
}

func cloudInitCases() []inputCase {
	cases := []inputCase{
		inputWith("cloudInit.user", "ciuser", "admin", "admin", "ops", "ops"),
		inputWith("cloudInit.password", "cipassword", "correct horse", `\$5\$.*`, "$6$salt$hash", `\$6\$salt\$hash`),
		inputWith("cloudInit.sshKeys", "sshkeys", list{aliceKey}, "ssh-ed25519%20.*first.*", list{aliceKey + "\r\n" + bobKey}, ".*first.*%0A.*cardno.*"),
		inputWith("cloudInit.dnsServers", "nameserver", list{"10.0.0.2", "FD00::1"}, `10\.0\.0\.2 fd00::1`, list{"1.1.1.1"}, `1\.1\.1\.1`),
		inputWith("cloudInit.searchDomains", "searchdomain", list{"lan", "corp"}, "lan corp", list{"home"}, "home"),
		inputWith("cloudInit.upgradePackages", "ciupgrade", false, "0", true, "1"),
		inputWith("cloudInit.type", "citype", "configdrive2", "configdrive2", "nocloud", "nocloud"),
		inputWith("cloudInit.seed", "ide0.", "nas1:iso/one.iso", ".*one.iso", "nas1:iso/two.iso", ".*two.iso"),
		inputWith("cloudInit.storage", "volume:ide0", "nas1", "nas1:.*", "local-lvm", "local-lvm:.*").leaves("local-lvm:.*"),
		inputWith("cloudInit.slot", "scsi5.", "scsi5", ".*cloudinit", "scsi6", ""),
	}
	for name, option := range map[string]string{"userData": "user", "vendorData": "vendor", "networkConfig": "network", "metaData": "meta"} {
		cases = append(cases, inputWith("cloudInit.snippets."+name, "cicustom."+option, "nas1:snippets/one.yaml", ".*one.yaml", "nas1:snippets/two.yaml", ".*two.yaml"))
	}
	return beside(list{"clone.vmId", 9000, "cloudInit", props{}}, append(cases, seedCases("cloudInit.", "volume:ide0")...)...)
}

func otherResourceCases(t *testing.T) []inputCase {
	const own, url = "own:", "https://images.test/one.qcow2"
	of := func(name string, inputs list, cases ...inputCase) []inputCase {
		for i := range cases {
			cases[i].token = "virt:proxmox:" + name
		}
		return beside(inputs, cases...)
	}
	seeds := seedCases("", own)
	for i := range seeds {
		seeds[i] = seeds[i].leaves("nas1:iso/.*")
	}
	return slices.Concat(
		of("Pool", nil,
			inputWith("name", "pool:", "green", `.*green.*`, "red/dark", `\[blue red red/dark\] `).leaves(`\[blue red red/dark\] `),
			inputWith("comment", "pool:", "a: b, é", ".* a: b, é", "two\r\nlines", ".* two\nlines")),
		of("Snapshot", list{"vmId", bystander},
			inputWith("vmId", "snapshot:name", bystander, "200.*", bystander+1, "201.*").needed(),
			inputWith("name", "snapshot:name", "aa", `200 \[aa\] aa`, "bb", `200 \[bb\] bb`).leaves(`200 \[bb\] bb`),
			inputWith("description", "snapshot:description", "a: b, é", ".* a: b, é\n?", "two\r\nlines", ".* two\nlines\n?"),
			inputWith("skipIfMissing", "snapshot:name", true, "200.*", false, "200.*"),
			inputWith("includeMemory", "snapshot:vmstate", true, ".* 1", false, ".* 1").created().leaves(".* 1")),
		of("Backup", list{"vmId", bystander, "storage", "nas1"},
			inputWith("vmId", "backup:", bystander, ".*-200-.*", bystander+1, ".*-201-.*").needed(),
			inputWith("storage", "backup:", "nas1", "nas1:.*", "local", "local:.*").needed(),
			inputWith("mode", "backup:", "stop", ".* boots=2 .*", "suspend", ".* boots=2 .*").created().leaves(".* boots=2 .*"),
			inputWith("compression", "backup:", "none", `\S+\.vma .*`, "gzip", `\S+\.vma .*`).created().leaves(`\S+\.vma .*`),
			inputWith("notes", "backup:", `{{vmid}} \x, é`, `.* \{\{vmid\}\} \\x, é`, "two\r\nlines", ".* two\nlines"),
			inputWith("protected", "backup:", false, ".* protected=false .*", true, ".* protected=true .*", false, ".* protected=false .*")),
		of("Disk", list{"storage", "nas1", "size", "2G"},
			inputWith("storage", own, "nas1", "nas1:.*", "cephpool", "cephpool:.*").needed(),
			inputWith("size", own, "2G", ".* 2G", "2560M", ".* 2560M").needed(),
			inputWith("format", own, "qcow2", ".* qcow2 2G", "vmdk", ".* vmdk 2G").leaves(".* vmdk 2G"),
			inputWith("restart", own, "auto", ".* 2G", "never", ".* 2G"),
			inputWith("image", own, "nas1:import/one.qcow2", ".* 2G", "nas1:import/two.qcow2", ".* 2G").created().leaves(".* 2G")),
		of("Disk", list{"storage", "local-lvm", "size", "2G"}, inputWith("node", own, "pve2", ".* pve2 .*", "pve3", ".* pve2 .*").created().leaves(".* pve2 .*")),
		of("CloudInit", list{"storage", "nas1"}, append(seeds, inputWith("storage", own, "nas1", "nas1:.*", "local", "local:.*").needed())...),
		of("CloudInit", list{"storage", "local"}, inputWith("node", own, "pve2", `\S+ pve2 [^\n]*`, "pve3", `\S+ pve3 [^\n]*`).leaves(`(\S+ pve[123] [^\n]*\n?){3}`)),
		of("Image", list{"storage", "local", "url", url},
			inputWith("storage", own, "local", "local:.*", "nas1", "nas1:.*").needed(),
			inputWith("url", own, url, ".*/one-.*", "https://images.test/two.qcow2", ".*/two-.*").needed(),
			inputWith("node", own, "pve2", `\S+ pve2 [^\n]*`, "pve3", `\S+ pve3 [^\n]*`),
			inputWith("nodes", own, list{"pve2"}, `\S+ pve2 [^\n]*`, list{"pve1", "pve3"}, `\S+ pve1 [^\n]*\n\S+ pve3 [^\n]*`),
			inputWith("checksum", own, fmt.Sprintf("sha256:%064d", 1), ".*/one-.*", fmt.Sprintf("md5:%032d", 2), ".*/one-.*").leaves(".*/one-.*"),
			inputWith("fileName", own, "red", `.*/red\.qcow2.*`, "blue.qcow2", `.*/blue\.qcow2.*`).leaves(".*")),
		of("Image", list{"storage", "nas1"},
			inputWith("template", own, "debian-12-standard", ".*/debian-12-standard_12.*", "alpine-3.22-default", ".*/alpine.*tar.xz .*").needed(),
			inputWith("oci", own, "example.com/app:1", ".*/app_1-.*.tar .*", "example.com/app", ".*/app_latest-.*").needed(),
			inputWith("file", own, imageAsset(t, "a.iso", []byte("crimson")), ".*crimson", imageAsset(t, "b.iso", []byte("azure")), ".*azure").needed()))
}
