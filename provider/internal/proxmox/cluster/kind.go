package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// A Kind describes a kind of guest, as far as the code that serves all kinds needs to know it.
type Kind struct {
	// Noun is what messages call such a guest.
	Noun string
	// Route is the part of an API path between the node and the VMID.
	Route string
	// Command is the tool on a node that manages it.
	Command string
	// TaskPrefix begins the types of its tasks, such as qmstart.
	TaskPrefix string
	// HAType begins the id of its HA resource.
	HAType string
	// NameKey is the key of its config that has its name, and Content the type of content of its volumes.
	NameKey, Content string
	// ListFunction is the look-up that lists such guests.
	ListFunction string
	IsContainer  bool
}

// Name returns what messages call the guest with a VMID.
func (k Kind) Name(vmid int) string { return fmt.Sprintf("%s %d", k.Noun, vmid) }

// Path returns the path below which a node has its guests of this kind.
func (k Kind) Path(node string) string { return api.Pathf("/nodes/%s/%s", node, k.Route) }

// UnlockCommand is how root lifts a guest's lock.
func (k Kind) UnlockCommand(vmid int) string { return fmt.Sprintf("%s unlock %d", k.Command, vmid) }

// DiscardCommand is how root deletes a guest whose create was killed.
func (k Kind) DiscardCommand(vmid int) string {
	return fmt.Sprintf("%s; %s destroy %d --destroy-unreferenced-disks", k.UnlockCommand(vmid), k.Command, vmid)
}

// Does reports whether a task does one of the actions, such as "start", to a guest of this kind.
func (k Kind) Does(task api.UPID, actions ...string) bool {
	action, isOurs := strings.CutPrefix(task.Kind(), k.TaskPrefix)
	return isOurs && slices.Contains(actions, action)
}

// The kinds of guest.
var (
	QEMU = Kind{
		Noun: "VM", Route: "qemu", Command: "qm", TaskPrefix: "qm", HAType: "vm", NameKey: "name", Content: contentImages, ListFunction: "getVms",
	}
	LXC = Kind{
		Noun: "container", Route: "lxc", Command: "pct", TaskPrefix: "vz", HAType: "ct", NameKey: "hostname", Content: "rootdir",
		ListFunction: "getContainers", IsContainer: true,
	}
)

// KindOf returns [LXC] for a container, and otherwise [QEMU].
func KindOf(container bool) Kind {
	if container {
		return LXC
	}
	return QEMU
}
