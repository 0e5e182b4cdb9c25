package proxmoxsim

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// TagAccess says which tags a user without Sys.Modify on / may add and remove.
type TagAccess struct {
	// Allow is free (the default), existing, list or none.
	Allow string `yaml:"allow"`
	// List has the tags that existing and list allow.
	List []string `yaml:"list"`
	// Registered tags are never allowed.
	Registered []string `yaml:"registered"`
}

// SetTagAccess changes which tags users may add and remove.
func (c *Cluster) SetTagAccess(access TagAccess) error {
	return c.stage(func(*proc) { c.access.restrictTags(access) })
}

func (ac *accessControl) restrictTags(a TagAccess) {
	dieIf(!slices.Contains([]string{"", "free", "existing", "list", "none"}, a.Allow), "unknown allow %q: use free, existing, list or none", a.Allow)
	ac.tags = a
}

// needTags follows assert_tag_permissions in GuestHelpers.pm. It does not look at the pool that a new VM is about to join.
func (p *proc) needTags(id int, before, after string) {
	p.need(vmPath(id), "VM.Config.Options")
	old, wanted := config.SplitList(before), config.SplitList(after)
	for _, tag := range slices.Concat(old, wanted) {
		if slices.Contains(old, tag) != slices.Contains(wanted, tag) && !p.mayTag(tag) {
			panic(&Error{Status: http.StatusForbidden, Message: fmt.Sprintf("Permission check failed (/, Sys.Modify for modifying tag '%s')", tag)})
		}
	}
}

func (p *proc) mayTag(tag string) bool {
	switch access := p.cluster.access.tags; {
	case p.can("/", "Sys.Modify"):
		return true
	case slices.Contains(access.Registered, tag), access.Allow == "none":
		return false
	case access.Allow == "list":
		return slices.Contains(access.List, tag)
	case access.Allow == "existing":
		return slices.Contains(access.List, tag) || slices.ContainsFunc(sortedValues(p.cluster.vms), func(v *vm) bool {
			return slices.Contains(config.SplitList(v.conf["tags"]), tag) && p.can(vmPath(v.id), "VM.Audit")
		})
	}
	return true
}
