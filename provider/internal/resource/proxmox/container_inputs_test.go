package proxmox_test

import (
	"regexp"
	"slices"
)

// containerCases has the rows of the table of inputs for a Container. Those that it shares with a Vm are the Vm's.
func containerCases() []inputCase {
	shared := slices.DeleteFunc(slices.Concat(identityCases(), machineCases(), lifecycleCases(), firewallCases(), diskCases()), func(c inputCase) bool {
		isShared := regexp.MustCompile(`^(vmId|isTemplate|tags|pool|ha|onBoot|startup|protection|firewall|powerState|restart|shutdownTimeout|` +
			`forceStop|destroyMode|removedDisks|waitTimeout|safetyBackup)`).MatchString(c.path)
		return !isShared || c.beside["disks"] != nil
	})
	all := slices.Concat(shared, containerOptionCases(), containerOriginCases(), mountCases(), containerDeviceCases())
	for i := range all {
		all[i].token = containerToken
	}
	return all
}

func containerOptionCases() []inputCase {
	return []inputCase{
		inputWith("name", "hostname", "web", "web", "db.lan", `db\.lan`).leaves(`db\.lan`),
		inputWith("node", "vm:node", "pve1", "pve1", "pve3", "pve3").leaves("pve3").restarting("++-"),
		inputWith("nodes", "vm:node", list{"pve1"}, "pve1", list{"pve2", "pve3"}, "pve[23]").leaves("pve[23]").restarting("++-"),
		inputWith("description", "description", "a, b=c\r\nd: é", "a, b=c\nd: é\n\npulumi-virt: container id .*", "# x", "# x\n\npulumi-virt: container id .*"),
		inputWith("extraConfig.cpuunits", "cpuunits", "10", "10", "20", "20").restarting("---"),
		inputWith("extraConfig.tty", "tty", "1", "1", "0", "0").restarting("+++"),
		inputWith("absent", "", list{"mp0"}, "", list{"net1", "ha"}, "").restarting("---"),
		inputWith("waitFor", "", "ipv4", "", "none", ""),
		beside(list{"waitFor", "port", "powerState", "stopped"}, inputWith("waitPort", "", 22, "", 80, "").needed())[0],
		inputWith("cores", "cores", 2, "2", 1, "1"),
		inputWith("cpuLimit", "cpulimit", 0.5, `0\.5`, 2, "2"),
		inputWith("cpuUnits", "cpuunits", 200, "200", 50, "50"),
		inputWith("memory", "memory", "1G", "1024", "256M", "256"),
		inputWith("swap", "swap", "0", "0", "1G", "1024"),
		inputWith("architecture", "arch", "i386", "i386", "arm64", "arm64").leaves("arm64").restarting("++-"),
		inputWith("osType", "ostype", "ubuntu", "ubuntu", "unmanaged", "unmanaged").leaves("unmanaged").restarting("++-"),
		inputWith("dnsServers", "nameserver", list{"10.0.0.2", "10.0.0.1"}, "10.0.0.2 10.0.0.1", list{"2001:DB8::1"}, "2001:db8::1"),
		inputWith("searchDomains", "searchdomain", list{"b.lan", "a.lan"}, "b.lan a.lan", list{"c"}, "c"),
		inputWith("timeZone", "timezone", "host", "host", "Europe/Oslo", "Europe/Oslo"),
		inputWith("entrypoint", "entrypoint", "/bin/app --a=1,2", "/bin/app --a=1,2", "/bin/app", "/bin/app"),
		inputWith("environment.MODE", "env", "a=1, b", "MODE=a=1, b", "", "MODE="),
		switchedOff("console", "console"),
		inputWith("consoleMode", "cmode", "shell", "shell", "console", "console"),
		inputWith("ttys", "tty", 0, "0", 6, "6"),
		switchedOn("debug", "debug"),
		inputWith("hookScript", "hookscript", "nas1:snippets/one.yaml", ".*one.*", "nas1:snippets/two.yaml", ".*two.*").asRoot(),
		inputWith("features.nesting", "features.nesting", false, "", true, "1", false, ""),
		switchedOn("features.keyctl", "features.keyctl").asRoot(),
		switchedOn("features.fuse", "features.fuse").asRoot(),
		switchedOn("features.mknod", "features.mknod").asRoot(),
		switchedOn("features.writableSys", "features.force_rw_sys").asRoot(),
		inputWith("features.mount", "features.mount", list{"nfs", "cifs"}, "cifs;nfs", list{"nfs"}, "nfs").asRoot(),
	}
}

func containerOriginCases() []inputCase {
	cloned := beside(list{"clone.vmId", baseContainer},
		inputWith("clone.linked", "rootfs.", true, "cephpool:base.*", false, "cephpool:base.*").created().leaves("cephpool:base.*"),
		inputWith("clone.vmId", "", baseContainer, "", 9001, "").needed())
	cloned = append(cloned, inputWith("clone.name", "", "base", "", "other", "").needed())
	cloned = append(cloned, beside(list{"restore.backup", stockedContainerBackup},
		inputWith("restore.backup", "", stockedContainerBackup, "", stockedBackup, "").needed(),
		inputWith("restore.storage", "volume:rootfs", "cephpool", "cephpool:.*", "local-lvm", "cephpool:.*").needed(),
		inputWith("restore.keepIdentity", "", true, "", false, "").created())...)
	for i := range cloned {
		cloned[i].beside = mergedInputs(props{"image": nil, "disks": nil}, cloned[i].beside)
	}
	return append(cloned,
		inputWith("image", "", debianTemplate, "", otherTemplate, "").needed(),
		inputWith("ignoreUnpackErrors", "", true, "", false, ""),
		inputWith("unprivileged", "unprivileged", false, "0?", true, "0?").fixed("is fixed when one is made").leaves("0?"),
		inputWith("password", "login:", "first one", ".*first one.*", "second", ".*first one.*").created().leaves(".*first one.*").restarting("---"),
		inputWith("sshKeys", "login:", list{aliceKey}, ".*first@.*", list{bobKey}, ".*first@.*").created().leaves(".*first@.*").restarting("---"),
	)
}

func mountCases() []inputCase {
	return slices.Concat([]inputCase{
		inputWith("disks.mp0", "mp0.mp", dataMount, "/data").restarting("-+"),
		inputWith("disks.rootfs.size", "volume:rootfs", "5G", ".* 5G", "6145M", ".* 6145M").leaves(".* 6145M").restarting("---"),
		inputWith("disks.rootfs.storage", "volume:rootfs", "cephpool", "cephpool:.*", "local-lvm", "local-lvm:.*").leaves("local-lvm:.*").restarting("++-"),
	},
		beside(list{"disks.mp0.path", "/data"}, inputWith("disks.mp0.hostPath", "mp0.", "/srv/a", "/srv/a", "/srv/b", "/srv/b").needed().asRoot()),
		beside(list{"disks.mp0", dataMount},
			inputWith("disks.mp0.path", "mp0.mp", "/srv", "/srv", "/my data", "/my data").needed(),
			switchedOff("disks.mp0.backup", "mp0.backup"),
			switchedOn("disks.mp0.readOnly", "mp0.ro"),
			inputWith("disks.mp0.acl", "mp0.acl", true, "1", false, "0"),
			switchedOff("disks.mp0.replicate", "mp0.replicate"),
			switchedOn("disks.mp0.shared", "mp0.shared"),
			switchedOn("disks.mp0.keepAttributes", "mp0.keepattrs"),
			inputWith("disks.mp0.mountOptions", "mp0.mountoptions", list{"nosuid", "noatime"}, "noatime;nosuid", list{"discard"}, "discard"),
			inputCase{path: "disks.mp0.diskId", values: list{"101-0123456789abcdef", ""}, refusal: "cannot be attached to a container", restarts: "--"}),
		beside(list{"disks.mp0", dataMount, "unprivileged", false}, switchedOn("disks.mp0.quota", "mp0.quota")))
}

func containerDeviceCases() []inputCase {
	return slices.Concat([]inputCase{
		inputWith("nics.net1", "net1.name", props{"bridge": "V10"}, "eth1").restarting("--"),
		inputWith("nics.net10", "net10.ip", props{"bridge": "V10"}, "dhcp").restarting("-+"),
		inputWith("nics.net0.bridge", "net0.bridge", "vmbr0", "vmbr0", "V10", "V10").needed(),
		inputWith("nics.net0.name", "net0.name", "lan", "lan", "wan", "wan"),
		inputWith("nics.net0.mac", "net0.hwaddr", "bc:24:11:00:00:01", "BC:24:11:00:00:01", "BC-24-11-00-00-02", "BC:24:11:00:00:02").leaves("BC:24:11:00:00:02"),
		inputWith("nics.net0.vlan", "net0.tag", 10, "10", 0, ""),
		inputWith("nics.net0.trunks", "net0.trunks", list{"20", "10"}, "10;20", list{"5"}, "5"),
		switchedOn("nics.net0.firewall", "net0.firewall"),
		switchedOn("nics.net0.linkDown", "net0.link_down"),
		switchedOn("nics.net0.hostManaged", "net0.host-managed"),
		inputWith("nics.net0.mtu", "net0.mtu", 1400, "1400", 1300, "1300"),
		inputWith("nics.net0.rateLimit", "net0.rate", 1.5, `1\.5`, 0, ""),
		inputWith("nics.net0.ipv4", "net0.ip", "10.0.0.5/24", "10.0.0.5/24", "Manual", "manual"),
		inputWith("nics.net0.ipv6", "net0.ip6", "auto", "auto", "2001:DB8::5/64", "2001:db8::5/64"),
		inputWith("devices.dev0", "dev0.", props{"path": "/dev/net/tun"}, "/dev/net/tun").restarting("-+").asRoot(),
		inputWith("devices.dev0.path", "dev0.", "/dev/net/tun", "/dev/net/tun", "/dev/kvm", "/dev/kvm").needed().asRoot(),
	},
		beside(list{"nics.net0.ipv4", "10.0.0.5/24"}, inputWith("nics.net0.gateway4", "net0.gw", "10.0.0.1", "10.0.0.1", "10.0.0.2", "10.0.0.2")),
		beside(list{"nics.net0.ipv6", "2001:db8::5/64"}, inputWith("nics.net0.gateway6", "net0.gw6", "2001:db8::1", "2001:db8::1", "fe80::1", "fe80::1")),
		beside(list{"devices.dev0.path", "/dev/net/tun"},
			inputWith("devices.dev0.mode", "dev0.mode", "0666", "0666", "0600", "0600").asRoot(),
			inputWith("devices.dev0.uid", "dev0.uid", 1000, "1000", 0, "").restarting("++-").asRoot(),
			inputWith("devices.dev0.gid", "dev0.gid", 44, "44", 0, "").restarting("++-").asRoot(),
			switchedOn("devices.dev0.denyWrite", "dev0.deny-write").asRoot()))
}
