package kit

import (
	"sync"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
)

// declared knows the ids of the resources that a run's program keeps. State can list one object twice, as when it was
// imported under a new name. Dropping the old name must not then delete what the new one has.
//
// Pulumi checks each declared resource and then diffs it. It checks one a second time only to replace it,
// and a refresh diffs without a check.
type declared struct {
	mu  sync.Mutex
	ids map[resource.URN]string
}

func newDeclared() *declared { return &declared{ids: map[resource.URN]string{}} }

func (d *declared) checked(urn resource.URN) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ids[urn] = ""
}

func (d *declared) diffed(urn resource.URN, id string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, wasChecked := d.ids[urn]; wasChecked {
		d.ids[urn] = id
	}
}

// keeper returns another resource that has the id of one that is being deleted.
func (d *declared) keeper(deleted resource.URN, id string) (other resource.URN, found bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.ids, deleted)
	for urn, kept := range d.ids {
		if kept != "" && kept == id && urn.Type() == deleted.Type() {
			return urn, true
		}
	}
	return "", false
}
