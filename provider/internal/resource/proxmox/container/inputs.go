package container

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/common"
)

// Settings is what a Container's inputs and outputs have in common. An attribute is one field here,
// in a device or in package common; see package attribute for the tags that tie it to the container's config.
type Settings struct {
	Name               *string  `pulumi:"name,optional" pve:"hostname" match:"[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?(\\.[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?)*" hint:"Proxmox wants a DNS name: letters, digits, dots and hyphens" max:"253" doc:"The container's name, which is also its host name. Default, at creation only: the resource's name, made DNS-safe. Never restarts; the guest sees it after its next start."`
	Image              *string  `pulumi:"image,optional" match:"[A-Za-z][A-Za-z0-9_.-]*:vztmpl/[^,\\s]+" hint:"Use the volume output of a virt:proxmox:Image, such as local:vztmpl/debian-12-standard.tar.zst" doc:"The volume of the template archive or OCI image to make the container from, such as an Image's. It is read at creation only: a later change touches nothing. A new container needs this, clone or restore."`
	IgnoreUnpackErrors *bool    `pulumi:"ignoreUnpackErrors,optional" default:"0" doc:"Go on if a file of the image or the backup cannot be unpacked. It is read at creation only. Default: false. Never restarts."`
	Unprivileged       *bool    `pulumi:"unprivileged,optional" pve:"unprivileged" default:"0" doc:"Map the container's root to a user of the host that has no rights. It is fixed at creation, and a change is refused. Default: true, or the template's or backup's. Never restarts."`
	Password           *string  `pulumi:"password,optional" provider:"secret" max:"1024" doc:"The password of root, in the clear or as a $5$ or $6$ crypt hash. It is read at creation only, and only with image. Default: none, so no login by password."`
	SSHKeys            []string `pulumi:"sshKeys,optional" doc:"The public SSH keys of root. An entry may be a whole .pub or authorized_keys file. They are read at creation only, and only with image. Default: none."`

	Cores        *int          `pulumi:"cores,optional" pve:"cores" min:"1" max:"8192" doc:"The cores that it may use. Default: all of the node's, or the template's. Never restarts."`
	CPULimit     *float64      `pulumi:"cpuLimit,optional" pve:"cpulimit" default:"0" min:"0" max:"8192" doc:"The most CPU time that it gets, in host cores. Default: 0, no limit. Never restarts."`
	CPUUnits     *int          `pulumi:"cpuUnits,optional" pve:"cpuunits" default:"100" min:"1" max:"10000" doc:"Its CPU weight against other guests. Default: 100. Never restarts."`
	Memory       *string       `pulumi:"memory,optional" pve:"memory" codec:"mib" as:"size" default:"512" doc:"Memory, as a size such as 1G. Default: 512M, or the template's. Never restarts."`
	Swap         *string       `pulumi:"swap,optional" pve:"swap" codec:"mib" as:"size" default:"512" doc:"Swap, as a size such as 512M, or 0. Default: 512M, or the template's. Never restarts."`
	Architecture *Architecture `pulumi:"architecture,optional" pve:"arch" doc:"The architecture of its programs. Default: what Proxmox finds in the image, which then stays. A change restarts."`
	OSType       *OSType       `pulumi:"osType,optional" pve:"ostype" doc:"The distribution, whose network and host name files Proxmox writes. Default: what Proxmox finds in the image, which then stays. A change restarts."`

	Disks         map[string]Disk   `pulumi:"disks,optional" slots:"rootfs mp0-255" doc:"The root volume and the mount points, by slot: rootfs, and mp0 to mp255. A slot that is not listed is left alone. Default: a rootfs of 4G. Adding or growing one never restarts; any other change restarts."`
	NICs          map[string]NIC    `pulumi:"nics,optional" slots:"net0-31" doc:"Network interfaces by slot, such as net0. A slot that is not listed is left alone. Default: none. Never restarts, except for removing one from net10 on."`
	Devices       map[string]Device `pulumi:"devices,optional" slots:"dev0-255" doc:"Devices of the host by slot, dev0 to dev255. Needs root@pam, or a template that has it. Default: none. A change restarts, except for adding one on Proxmox VE 9."`
	Features      *Features         `pulumi:"features,optional" doc:"What the container may do beyond the usual. Default: nesting, if it is unprivileged; or the template's. A change restarts."`
	DNSServers    []string          `pulumi:"dnsServers,optional" pve:"nameserver" codec:"addresses" doc:"The IP addresses of the DNS servers. Default: the node's. A change restarts."`
	SearchDomains []string          `pulumi:"searchDomains,optional" pve:"searchdomain" codec:"words" match:"[A-Za-z0-9_.-]+" hint:"List each domain by itself" doc:"The DNS search domains. Default: the node's. A change restarts."`
	TimeZone      *string           `pulumi:"timeZone,optional" pve:"timezone" match:"host|[A-Z][A-Za-z0-9_+-]*(/[A-Za-z0-9_+-]+)*" hint:"Write host, or a zone such as Europe/Oslo" doc:"The time zone, such as Europe/Oslo, or host for the node's. Default: the image's. A change restarts."`

	Entrypoint  *string           `pulumi:"entrypoint,optional" pve:"entrypoint" codec:"free" doc:"The first process, with its arguments. Needs Proxmox VE 9.1. Default: an OCI image's command, or /sbin/init. A change restarts."`
	Environment map[string]string `pulumi:"environment,optional" provider:"secret" pve:"env.*" codec:"variable" verbatim:"true" doc:"Variables of the first process, by name. An OCI image's other variables stay. Needs Proxmox VE 9.1. Default: the image's. A change restarts."`
	Console     *bool             `pulumi:"console,optional" pve:"console" default:"1" doc:"Give the container a /dev/console. Default: true. A change restarts."`
	ConsoleMode *ConsoleMode      `pulumi:"consoleMode,optional" pve:"cmode" default:"tty" doc:"What the web interface's console attaches to. Default: tty, or console for an OCI image. A change restarts."`
	TTYs        *int              `pulumi:"ttys,optional" pve:"tty" default:"2" min:"0" max:"6" doc:"The number of terminals. Default: 2. A change restarts."`
	Debug       *bool             `pulumi:"debug,optional" pve:"debug" default:"0" doc:"Log more at each start. Default: false. A change restarts."`
	HookScript  *string           `pulumi:"hookScript,optional" pve:"hookscript" match:"[^:,\\s/]+:snippets/[^,]+" hint:"Name a snippet, such as local:snippets/hook.sh" doc:"The volume of a script that runs when the container starts and stops. Needs root@pam, or a template that has it. Default: none. Never restarts."`

	common.Inputs
}

// Args is a Container's inputs.
type Args struct {
	VMID *int `pulumi:"vmId,optional" min:"100" max:"999999999" doc:"The VMID. A change replaces the container, and is the only one that does. Default: a free one."`
	Settings
}

// Annotate documents the inputs.
func (a *Args) Annotate(annotator infer.Annotator) { kit.DescribeWith(annotator, a, reword) }

// State is a Container's outputs. Its settings are the container's as last seen,
// declared or not, in the program's spelling wherever that means the same.
type State struct {
	Settings
	common.Outputs
	kit.Private
}

// Annotate documents the outputs.
func (s *State) Annotate(a infer.Annotator) { kit.DescribeWith(a, s, reword) }

// ownDocs has the docs of the shared inputs and outputs that differ by more than a word.
var ownDocs = map[string]string{
	"node":        "The node that the container is pinned to. A change migrates it, with one restart. Default: one of nodes, or any.",
	"clone":       "The template or stopped container to clone. It is read at creation only: a later change touches nothing. Default: none.",
	"description": "The container's notes, up to 8000 bytes. A line with the provider's id follows them. Default: the template's. Never restarts.",
	"protection":  "Make a destroy fail before the container is stopped, and forbid adding, changing or removing its mount points. Default: false. Never restarts.",
	"absent": "The slots that the container must not have, such as net1, mp0 or dev0, and ha, whether they came from a template, an import or somebody's hand. " +
		"A volume follows removedDisks. Default: none. A removal restarts where dropping that device would.",
	"safetyBackup": "Take a protected backup before a destroy, a replacement or a dropped mount point deletes data of this container. " +
		"If it fails, nothing is deleted. The backup outlives the stack. Default: none. Never restarts.",
	"waitFor":     "When a started container counts as ready: ipv4, ipv6 or port. Refresh and destroy never wait. Default: none. Never restarts.",
	"status":      "running or stopped.",
	"ipv4Address": "The container's IPv4 address: a static one, or one that it was seen to have. It keeps its value while the container is stopped. Empty if none is known.",
	"volumes":     "The root volume and the volume of each mount point, by slot.",
}

var vmWord = regexp.MustCompile(`\bVM(s?)\b`)

// reword makes the doc of an input that a Vm has too into a Container's.
func reword(key, doc string) string {
	if key == "restartGroup" {
		return strings.Replace(doc, "VMs", "Containers and VMs", 1)
	}
	return cmp.Or(ownDocs[key], vmWord.ReplaceAllString(doc, "container$1"))
}
