package container

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// The enums of a Container. Each has the two methods that infer looks for: its values, and its name.
type (
	Architecture string
	OSType       string
	ConsoleMode  string
	MountOption  string
)

func (Architecture) Values() []infer.EnumValue[Architecture] {
	return kit.Enum[Architecture]("amd64", "i386", "arm64", "armhf", "riscv32", "riscv64")
}

func (e *Architecture) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "ContainerArchitecture", "The architecture of a container's programs.")
}

func (OSType) Values() []infer.EnumValue[OSType] {
	return kit.Enum[OSType]("debian", "devuan", "ubuntu", "centos", "fedora", "opensuse", "archlinux", "alpine", "gentoo", "nixos",
		"unmanaged: Proxmox writes nothing into it.")
}

func (e *OSType) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "ContainerOsType", "The distribution in a container.")
}

func (ConsoleMode) Values() []infer.EnumValue[ConsoleMode] {
	return kit.Enum[ConsoleMode]("tty: A terminal.", "console: /dev/console.", "shell: A shell of root, without a login.")
}

func (e *ConsoleMode) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "ContainerConsoleMode", "What a container's console attaches to.")
}

func (MountOption) Values() []infer.EnumValue[MountOption] {
	return kit.Enum[MountOption]("discard", "lazytime", "noatime", "nodev", "noexec", "nosuid")
}

func (e *MountOption) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "ContainerDiskMountOption", "An option of a mount.")
}
