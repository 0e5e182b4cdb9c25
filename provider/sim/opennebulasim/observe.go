package opennebulasim

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
)

// Inventory is what a cloud holds. Two compare equal if it was left as found.
type Inventory struct {
	VMs    map[int]string // the name of each VM that is not DONE, by id
	Images map[int]Image
	Leases map[string]int // the VM that holds each address, by "network/address"
}

// Image is an image as a test sees it.
type Image struct {
	ID         int
	Name       string
	Datastore  string
	State      string // such as READY or USED_PERS
	SizeMiB    int
	Persistent bool
	// Content is a token that stands for the data. It follows the data through every copy.
	Content string
}

// VM is a virtual machine as a test sees it, with facts that the API does not show.
type VM struct {
	ID    int
	Name  string
	State string    // one of [Cloud.States]
	Since time.Time // when it reached State
	// Host and Datastore are those of its last placement.
	Host, Datastore string
	CPU             float64
	VCPU, MemoryMiB int
	Disks           map[string]Disk // by target
	NICs            map[int]NIC     // by NIC_ID
	// Sections holds OS, GRAPHICS and the other vectors of its TEMPLATE: the first of each name.
	Sections map[string]map[string]string
	// Context is what the server stores, decrypted. GuestContext is what the guest's CD holds.
	Context, GuestContext map[string]string
	UserTemplate          map[string]string
	// Boots counts the guest's starts and reboots. A live migration or a restore is neither.
	Boots int
	// GuestCPU is the CPU that the host weighs the guest by, since its last power-on.
	GuestCPU float64
}

// Disk is one disk of a [VM].
type Disk struct {
	ID         int
	ImageID    int // -1 if the disk is volatile
	SizeMiB    int
	Persistent bool
	Content    string // as in [Image]; empty while the data does not exist
	Attributes map[string]string
	// Misread is set if the hypervisor opens the disk in another format than its data has.
	Misread bool
}

// NIC is one network interface of a [VM].
type NIC struct {
	Network, MAC, IP string
	SecurityGroups   []int
	Attributes       map[string]string
}

// Inventory returns the VMs, images and leases that exist now.
func (c *Cloud) Inventory() Inventory {
	defer c.enter()()
	inventory := Inventory{map[int]string{}, map[int]Image{}, map[string]int{}}
	for id, v := range c.vms {
		if v.state != "DONE" {
			inventory.VMs[id] = v.name
		}
	}
	for id, img := range c.images {
		inventory.Images[id] = img.snapshot()
	}
	for _, n := range c.networks {
		for index, holder := range n.leases {
			address := n.address(index)
			inventory.Leases[n.name+"/"+pick(address["IP"] != "", address["IP"], address["MAC"])] = holder
		}
	}
	return inventory
}

func (img *image) snapshot() Image {
	return Image{img.id, img.name, img.datastore.name, img.state(), img.size, img.persistent, img.content}
}

// Image returns an image, and whether it exists.
func (c *Cloud) Image(id int) (Image, bool) {
	defer c.enter()()
	if img, ok := c.images[id]; ok {
		return img.snapshot(), true
	}
	return Image{}, false
}

// VM returns a VM, and whether the server has a record of it. One that is DONE still has.
func (c *Cloud) VM(id int) (VM, bool) {
	defer c.enter()()
	v, ok := c.vms[id]
	if !ok {
		return VM{}, false
	}
	t := v.template.Clone()
	c.contexts.decrypt(t.Vector("CONTEXT"))
	seen := VM{
		ID: id, Name: v.name, State: v.state, Since: v.since, Boots: v.guest.boots, GuestCPU: v.guest.cpu,
		CPU: tmpl.Decimal(t.Get("CPU")), VCPU: tmpl.Number(t.Get("VCPU")), MemoryMiB: tmpl.Number(t.Get("MEMORY")),
		Disks: map[string]Disk{}, NICs: map[int]NIC{}, Sections: map[string]map[string]string{}, UserTemplate: map[string]string{},
		Context: t.Vector("CONTEXT"), GuestContext: maps.Clone(v.guest.context),
	}
	if len(v.history) > 0 {
		seen.Host, seen.Datastore = v.last().host.name, v.last().datastore.name
	}
	for _, disk := range t.Remove("DISK").Vectors("DISK") {
		imageID := pick(isVolatile(disk), -1, tmpl.Number(disk["IMAGE_ID"]))
		img := c.images[imageID]
		seen.Disks[disk["TARGET"]] = Disk{
			ID: tmpl.Number(disk["DISK_ID"]), ImageID: imageID, SizeMiB: tmpl.Number(disk["SIZE"]), Persistent: disk["SAVE"] == "YES",
			Content: c.disks.content(v, disk), Attributes: disk, Misread: img != nil && img.misreadAs(disk["DRIVER"]),
		}
	}
	for _, nic := range t.Remove("NIC").Vectors("NIC") {
		seen.NICs[tmpl.Number(nic["NIC_ID"])] = NIC{nic["NETWORK"], nic["MAC"], nic["IP"], groupsOf(nic), nic}
	}
	for _, a := range slices.Backward(t) {
		if a.Vector != nil && a.Name != "CONTEXT" && !strings.HasPrefix(a.Name, "SECURITY_GROUP") {
			seen.Sections[a.Name] = a.Vector
		}
	}
	for _, a := range slices.Backward(v.userTemplate) {
		seen.UserTemplate[a.Name] = a.Value
	}
	return seen, true
}

// Requests returns the calls that came over HTTP, oldest first. Past a million, the oldest are dropped.
func (c *Cloud) Requests() []Request {
	defer c.enter()()
	return slices.Clone(c.front.requests)
}

// PeakConnections returns the most requests that were served at once. The server takes 15.
func (c *Cloud) PeakConnections() int {
	defer c.enter()()
	return c.front.peak
}
