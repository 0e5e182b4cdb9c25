package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// This file follows LXC/Config.pm of pve-container.

const (
	mountOptions = `size:disk-size acl:bool mountoptions:mount-flags quota:bool replicate:bool ro:bool shared:bool idmap:str `
	mountPlace   = `!mp:mount-path backup:bool keepattrs:bool`
)

// containerOptions has the keys of a container's configuration, in the notation of [ParseSchema] with #count for numbered keys.
const containerOptions = `arch:(amd64|i386|arm64|armhf|riscv32|riscv64) cmode:(shell|console|tty) console:bool cores:int[1..8192]
	cpulimit:num[0..8192] cpuunits:int[0..500000] debug:bool description:str<8192 dev#256:ct-dev entrypoint@9.1:str env@9.1:ct-env
	features:ct-features hookscript:volume hostname:dns
	lock:(backup|create|destroyed|disk|fstrim|migrate|mounted|rollback|snapshot|snapshot-delete)
	memory:int[16..] mp#256:ct-mp nameserver:addresses net#32:ct-net onboot:bool
	ostype:(debian|devuan|ubuntu|centos|fedora|opensuse|archlinux|alpine|gentoo|nixos|unmanaged) protection:bool rootfs:ct-rootfs
	searchdomain:dns-list startup:startup swap:int[0..] tags:tags template:bool timezone:timezone tty:int[0..6] unprivileged:bool unused#256:unused`

// ContainerOptions holds the keys of a container's configuration.
var ContainerOptions = ParseSchema(ContainerParams())

// ContainerParams returns those keys as the parameters of an endpoint.
func ContainerParams() string { return expand(containerOptions) }

// IsMount reports whether a key is the root volume or a mount point of a container.
func IsMount(key string) bool { return key == "rootfs" || (Family(key) == "mp" && key != "mp") }

// IsBind reports whether a mount is a directory or a device of the host, and no volume.
func (d Drive) IsBind() bool { return strings.HasPrefix(d.File(), "/") }

// MountType is volume, bind or device.
func (d Drive) MountType() string {
	switch {
	case strings.HasPrefix(d.File(), "/dev/"):
		return "device"
	case d.IsBind():
		return "bind"
	}
	return "volume"
}

// mounts lists the root volume, and then the mount points by number.
func (s Settings) mounts() (found []Drive) {
	for key, value := range s {
		if IsMount(key) {
			found = append(found, ParseDrive(key, value))
		}
	}
	slices.SortFunc(found, func(a, b Drive) int {
		return cmp.Or(cmp.Compare(b.Key[0], a.Key[0]), len(a.Key)-len(b.Key), strings.Compare(a.Key, b.Key))
	})
	return found
}

// ContainerValue is the value of a container's option as the API sends it.
func ContainerValue(key, value string) any {
	if kind := ContainerOptions[key].Kind; kind == "bool" || strings.HasPrefix(kind, "int") || key == "snaptime" {
		return int(ToFloat(value))
	}
	if key == "lxc" {
		var pairs [][]string
		for line := range strings.Lines(value) {
			name, text, _ := strings.Cut(strings.TrimSpace(line), ": ")
			pairs = append(pairs, []string{name, text})
		}
		return pairs
	}
	return value
}

// ChangedFeatures lists the flags whose text differs, so that a flag set to 0 differs from a missing one.
func ChangedFeatures(before, after string) []string {
	old, next := ParseAs("ct-features", before), ParseAs("ct-features", after)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(old.Updated(next))), func(flag string) bool { return old[flag] == next[flag] })
}
