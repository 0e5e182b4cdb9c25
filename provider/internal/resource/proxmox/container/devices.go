package container

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Disk is the root volume or a mount point.
type Disk struct {
	Storage        *string       `pulumi:"storage,optional" pve:".@storage" doc:"A storage with the content type rootdir. A new mount point needs one. Default: the template's; for a new rootfs, the node's first. A change moves the volume, and restarts."`
	Size           *string       `pulumi:"size,optional" pve:".size" codec:"mountsize" as:"size" doc:"The size, such as 20G; 0 is no limit, on ZFS, btrfs or a file storage. It grows live with its file system, and never shrinks. Default: the template's; 4G for a new rootfs."`
	Path           *string       `pulumi:"path,optional" pve:".mp" match:"/.*" hint:"Write an absolute path, such as /data" doc:"Where the container sees a mount point, such as /data. A new one needs it. Default: the template's. A change restarts."`
	HostPath       *string       `pulumi:"hostPath,optional" pve:".file" codec:"path" match:"/.*" hint:"Write an absolute path, such as /srv/share" doc:"A directory or block device of the node, in place of storage and size. It is never backed up or deleted. Needs root@pam. Default: none. A change restarts."`
	DiskID         *string       `pulumi:"diskId,optional" doc:"Refused: a Disk has no file system that a container could mount. Default: none."`
	Backup         *bool         `pulumi:"backup,optional" pve:".backup" default:"0" doc:"Include a mount point in backups, as rootfs always is. Default: true, or the template's. A change restarts."`
	ReadOnly       *bool         `pulumi:"readOnly,optional" pve:".ro" default:"0" doc:"Forbid writes. Default: false. A change restarts."`
	ACL            *bool         `pulumi:"acl,optional" pve:".acl" doc:"Turn POSIX ACLs on or off. Default: the file system's. A change restarts."`
	Quota          *bool         `pulumi:"quota,optional" pve:".quota" default:"0" doc:"Allow user quotas, in a privileged container and not on ZFS. Default: false. A change restarts."`
	Replicate      *bool         `pulumi:"replicate,optional" pve:".replicate" default:"1" doc:"Include the volume in storage replication. Default: true. A change restarts."`
	Shared         *bool         `pulumi:"shared,optional" pve:".shared" default:"0" doc:"Tell Proxmox that every node has the hostPath, which lets the container migrate. Default: false. A change restarts."`
	MountOptions   []MountOption `pulumi:"mountOptions,optional" pve:".mountoptions" codec:"set" doc:"More options for the mount. Default: none. A change restarts."`
	KeepAttributes *bool         `pulumi:"keepAttributes,optional" pve:".keepattrs" default:"0" doc:"Give a mount point the owner and mode of the directory that it covers. Needs Proxmox VE 9.1. Default: false. A change restarts."`
}

// Annotate names the type.
func (d *Disk) Annotate(a infer.Annotator) {
	kit.Name(a, d, platform.Module, "ContainerDisk", "The root volume of a container, or a mount point. Unless it is a hostPath, it lives and dies with the container.")
}

// NIC is a network interface.
type NIC struct {
	Bridge      *string  `pulumi:"bridge,optional" pve:".bridge" doc:"The bridge or SDN network. A new NIC needs one. Default: the template's. Never restarts."`
	Name        *string  `pulumi:"name,optional" pve:".name" match:"[A-Za-z0-9_.-]{1,15}" hint:"Use up to 15 letters, digits and _.-" doc:"Its name in the container. Default: eth0 for net0, and so on. A change replugs the NIC."`
	MAC         *string  `pulumi:"mac,optional" pve:".macaddr" codec:"mac" doc:"The MAC address. Default: a random one, which then stays. A change replugs the NIC."`
	VLAN        *int     `pulumi:"vlan,optional" pve:".tag" default:"0" min:"0" max:"4094" doc:"The VLAN tag; 0 is untagged. Default: untagged, or the template's. Never restarts."`
	Trunks      []string `pulumi:"trunks,optional" pve:".trunks" codec:"set" match:"\\d{1,4}(-\\d{1,4})?" hint:"Write a VLAN or a range, such as 10 or 20-29" doc:"The VLANs to pass through tagged. Default: all. Never restarts; it applies from the next start."`
	Firewall    *bool    `pulumi:"firewall,optional" pve:".firewall" default:"0" doc:"Filter this NIC by the container's firewall. Default: false. Never restarts."`
	LinkDown    *bool    `pulumi:"linkDown,optional" pve:".link_down" default:"0" doc:"Pull the cable. Default: false. Never restarts."`
	MTU         *int     `pulumi:"mtu,optional" pve:".mtu" min:"64" max:"65535" doc:"The MTU in bytes, up to the bridge's. Default: the bridge's. Never restarts; it applies from the next start."`
	RateLimit   *float64 `pulumi:"rateLimit,optional" pve:".rate" default:"0" min:"0" doc:"The limit on traffic, in MB/s. Default: 0, none. Never restarts."`
	IPv4        *string  `pulumi:"ipv4,optional" pve:".ip" codec:"lxcipv4" doc:"The address, such as 10.0.0.5/24; or dhcp; or manual, for none. Default: the template's; else dhcp, for a new NIC that has no ipv6. Never restarts."`
	Gateway4    *string  `pulumi:"gateway4,optional" pve:".gw" codec:"gateway4" doc:"The IPv4 gateway, with a static ipv4. Default: none. Never restarts."`
	IPv6        *string  `pulumi:"ipv6,optional" pve:".ip6" codec:"lxcipv6" doc:"The address, such as 2001:db8::5/64; or auto (SLAAC), dhcp or manual. Default: none. Never restarts."`
	Gateway6    *string  `pulumi:"gateway6,optional" pve:".gw6" codec:"gateway6" doc:"The IPv6 gateway, with a static ipv6. Default: none. Never restarts."`
	HostManaged *bool    `pulumi:"hostManaged,optional" pve:".host-managed" default:"0" doc:"Have the node set the addresses, for a container that has nothing to do so. Needs Proxmox VE 9.1. Default: true only for an OCI image. Never restarts."`
}

// Annotate names the type.
func (n *NIC) Annotate(a infer.Annotator) {
	kit.Name(a, n, platform.Module, "ContainerNic", "A network interface of a container.")
}

// Device is a device of the host.
type Device struct {
	Path      string  `pulumi:"path" pve:".path" match:"/dev/\\S+" hint:"Name a device, such as /dev/net/tun" doc:"The device, such as /dev/net/tun. Required. A change restarts."`
	Mode      *string `pulumi:"mode,optional" pve:".mode" match:"0[0-7]{3}" hint:"Write four octal digits in quotes, such as 0660" doc:"Its mode in the container, such as 0660. Default: 0660. A change restarts."`
	UID       *int    `pulumi:"uid,optional" pve:".uid" default:"0" min:"0" doc:"Its owner in the container. Default: 0. A change restarts."`
	GID       *int    `pulumi:"gid,optional" pve:".gid" default:"0" min:"0" doc:"Its group in the container. Default: 0. A change restarts."`
	DenyWrite *bool   `pulumi:"denyWrite,optional" pve:".deny-write" default:"0" doc:"Forbid writes. Needs Proxmox VE 8.3. Default: false. A change restarts."`
}

// Annotate names the type.
func (d *Device) Annotate(a infer.Annotator) {
	kit.Name(a, d, platform.Module, "ContainerDevice", "A device of the host, passed to a container.")
}

// Features is what a container may do beyond the usual.
type Features struct {
	Nesting     *bool    `pulumi:"nesting,optional" pve:"features.nesting" default:"0" doc:"Let it make namespaces of its own, as systemd and Docker need to. Default: true if it is unprivileged, or the template's."`
	Keyctl      *bool    `pulumi:"keyctl,optional" pve:"features.keyctl" default:"0" doc:"Allow the keyctl system call. Needs root@pam, or a template that has it. Default: false."`
	FUSE        *bool    `pulumi:"fuse,optional" pve:"features.fuse" default:"0" doc:"Allow FUSE file systems. Needs root@pam, or a template that has it. Default: false."`
	Mknod       *bool    `pulumi:"mknod,optional" pve:"features.mknod" default:"0" doc:"Let it make some device nodes. Needs root@pam, or a template that has it. Default: false."`
	Mount       []string `pulumi:"mount,optional" pve:"features.mount" codec:"set" match:"[A-Za-z0-9_]+" hint:"List each file system by itself, such as nfs" doc:"The file systems that it may mount, such as nfs and cifs. Needs root@pam, or a template that has it. Default: none."`
	WritableSys *bool    `pulumi:"writableSys,optional" pve:"features.force_rw_sys" default:"0" doc:"Mount /sys writable. Needs root@pam, or a template that has it. Default: false."`
}

// Annotate names the type.
func (f *Features) Annotate(a infer.Annotator) {
	kit.Name(a, f, platform.Module, "ContainerFeatures", "What a container may do beyond the usual. A token may set only nesting, and only on an unprivileged container. Any change restarts.")
}
