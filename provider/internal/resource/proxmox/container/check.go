package container

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/common"
)

const (
	// maxDescription leaves room for the line with the container's id.
	maxDescription = 8000
	// minPassword is the server's limit.
	minPassword = 5
)

// checker finds the mistakes in a Container's inputs that show without a server.
type checker struct {
	Settings
	common.Checker
}

func (s Settings) validate(call *kit.Call, problems *input.Problems) {
	c := checker{s, s.view(call.Empty).Checked(call, problems)}
	c.Excludes("", "node", "nodes")
	c.Excludes("", "image", "clone", "restore")
	c.login()
	for _, slot := range input.SortedKeys(s.Disks) {
		c.disk(slot)
	}
	c.nicNames()
	if memory, _ := input.ParseSize(kit.Value(s.Memory)); s.Memory != nil && memory < 16*input.MiB {
		c.Addf("memory", "must be at least 16M")
	}
	if length := len(attribute.StoredText(kit.Value(s.Description))); length > maxDescription {
		c.Addf("description", "has %d bytes, past the limit of %d. Shorten it", length, maxDescription)
	}
	if waitFor := s.Policy().WaitFor; waitFor == lifecycle.ReadyAgent || waitFor == lifecycle.ReadyCloudInit {
		c.Addf("waitFor", "a container has no guest agent and no cloud-init. Valid choices: none, ipv4, ipv6, port")
	}
	if slices.ContainsFunc(input.SortedKeys(s.Environment), func(name string) bool { return !variableName.MatchString(name) }) {
		c.Addf("environment", "the name of a variable has letters, digits and _ only")
	}
}

var variableName = regexp.MustCompile(`^\w+$`)

// login refuses a password or keys that Proxmox would drop without a word.
func (c checker) login() {
	for _, path := range []string{"password", "sshKeys"} {
		switch {
		case !c.Given(path):
		case c.Given("clone") || c.Given("restore"):
			c.Addf(path, "Proxmox sets it only in a container that is made from an image. Put it in the template or the backup, and drop it")
		case kit.Value(c.OSType) == "unmanaged":
			c.Addf(path, "Proxmox writes nothing into a container with osType: unmanaged. Put it in the image, and drop it")
		}
	}
	switch password := c.password(); {
	case c.Password != nil && len(password) < minPassword:
		c.Addf("password", "must have at least %d characters", minPassword)
	case strings.HasPrefix(password, "$y$"):
		c.Addf("password", "is a yescrypt hash, which Proxmox would take for the password itself. Make a hash with `openssl passwd -6`")
	}
	_, err := cloudinit.ParseSSHKeys(c.SSHKeys)
	c.Check("sshKeys", err)
}

func (s Settings) password() string { return strings.TrimRight(kit.Value(s.Password), "\r\n") }

func (c checker) disk(slot string) {
	path := input.JoinPath("disks", slot)
	if c.Given(path + ".diskId") {
		c.Addf(path+".diskId", "a Disk cannot be attached to a container. It is a VM's block device, without a file system or the file owners "+
			"that a container needs. Use storage and size, and removedDisks or safetyBackup to keep the data")
	}
	c.Excludes(path, "hostPath", "storage", "size", "backup", "quota", "replicate")
	if c.Given(path+".hostPath") && kit.Value(c.IsTemplate) {
		c.Addf(path+".hostPath", "a template cannot have a path of the host, since Proxmox would not clone it. Drop one of them")
	}
	for _, name := range []string{"path", "hostPath", "backup", "keepAttributes"} {
		if slot == cluster.RootFS && c.Given(path+"."+name) {
			c.Addf(path+"."+name, "is only for mount points, such as mp0. Drop it")
		}
	}
	if kit.Value(c.Disks[slot].Quota) && kit.Value(c.Unprivileged) {
		c.Addf(path+".quota", "an unprivileged container does not start with quotas. Drop it")
	}
	where := strings.TrimRight(kit.Value(c.Disks[slot].Path), "/")
	if c.Disks[slot].Path != nil && (where == "" || slices.Contains(strings.Split(where, "/"), "..")) {
		c.Addf(path+".path", "must be a directory below the root, without .. in it, such as /data")
	}
	for _, other := range input.SortedKeys(c.Disks) {
		if other < slot && where != "" && where == strings.TrimRight(kit.Value(c.Disks[other].Path), "/") {
			c.Addf(path+".path", "is also that of %s, whose data it would hide. Use another", other)
		}
	}
}

// nicNames refuses two NICs of one name, with which the container would not start.
func (c checker) nicNames() {
	slots := map[string]string{}
	for _, slot := range input.SortedKeys(c.NICs) {
		name := cmp.Or(kit.Value(c.NICs[slot].Name), strings.Replace(slot, "net", "eth", 1))
		if slots[name] != "" {
			c.Addf(input.JoinPath("nics", slot, "name"), "%s is also the name of %s. Use another", name, slots[name])
		}
		slots[name] = slot
	}
}
