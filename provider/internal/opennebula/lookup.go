package opennebula

import (
	"context"
	"fmt"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

// Found is an object that was looked up. Which fields are set depends on its kind.
type Found struct {
	ID          int
	Name, Owner string

	// Type, of an image or a datastore, and State, of an image, are the server's names in lower case.
	Type, State string
	Datastore   string
	Persistent  bool
	// Size is an image's, a datastore's capacity, or the memory of a template or VM.
	Size, Free input.Size

	CPU  float64
	VCPU int

	Bridge, Gateway string
	UsedLeases      int

	VM   Outcome
	Tags map[string]string
	// Unfinished marks a VM whose create was killed.
	Unfinished bool
}

func (c *Cloud) find(ctx context.Context, k kind, ref string) (*element, Found, error) {
	cat, err := c.inventory.newCatalog(ctx, k)
	if err != nil {
		return nil, Found{}, err
	}
	e, err := cat.resolve(k, input.Trim(ref))
	return e, describe(e), err
}

func describe(e *element) Found {
	found := Found{ID: e.id(), Name: e.text("NAME"), Owner: e.text("UNAME"), Size: e.size("TEMPLATE/MEMORY"), VCPU: max(e.number("TEMPLATE/VCPU"), 1)}
	_, _ = fmt.Sscan(e.text("TEMPLATE/CPU"), &found.CPU) // Without one it stays zero.
	return found
}

// FindVM looks a VM up by name or id.
func (c *Cloud) FindVM(ctx context.Context, ref string) (Found, error) {
	cat, err := c.inventory.newCatalog(ctx)
	if err != nil {
		return Found{}, err
	}
	v, err := c.findVM(ctx, cat, ref)
	if err == nil && v.gone() {
		err = fmt.Errorf("there is no VM %s, or it has been terminated", ref)
	}
	found := describe(v.element)
	found.VM, found.Tags, found.Unfinished = facts{vm: v, catalog: cat}.outcome(Outcome{}), v.tags(), v.mark(markCreating) != ""
	return found, err
}

// FindTemplate looks a template up by name or id.
func (c *Cloud) FindTemplate(ctx context.Context, ref string) (Found, error) {
	_, found, err := c.find(ctx, templates, ref)
	return found, err
}

// FindImage looks an image up by name or id.
func (c *Cloud) FindImage(ctx context.Context, ref string) (Found, error) {
	e, found, err := c.find(ctx, images, ref)
	found.Type = strings.ToLower(nameOf(imageTypeNames, "TYPE", e.number("TYPE")))
	found.State = strings.ToLower(nameOf(imageStateNames, "STATE", e.number("STATE")))
	found.Datastore, found.Persistent, found.Size = e.text("DATASTORE"), e.number("PERSISTENT") == 1, e.size("SIZE")
	return found, err
}

// FindNetwork looks a virtual network up by name or id.
func (c *Cloud) FindNetwork(ctx context.Context, ref string) (Found, error) {
	e, found, err := c.find(ctx, networks, ref)
	found.Bridge, found.Gateway, found.UsedLeases = e.text("BRIDGE"), e.text("TEMPLATE/GATEWAY"), max(e.number("USED_LEASES"), 0)
	return found, err
}

// FindDatastore looks a datastore up by name or id.
func (c *Cloud) FindDatastore(ctx context.Context, ref string) (Found, error) {
	e, found, err := c.find(ctx, datastores, ref)
	found.Type = nameOf([]string{"image", "system", "file", "backup"}, "type", e.number("TYPE"))
	found.Size, found.Free = e.size("TOTAL_MB"), e.size("FREE_MB")
	return found, err
}
