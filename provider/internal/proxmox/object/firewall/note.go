package firewall

import (
	"context"
	"net/http"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
)

// After a killed run, the values that it wrote to a firewall would pass for those that were there before, and a delete would
// leave them. A firewall has no free text for a marker. So while it is being changed, an empty security group holds a note.

const notePrefix = "pulumi-virt: unfinished firewall "

// note has what a run is about to write, and what was there before. It is stored as JSON.
type note struct {
	Applied  map[string]string `json:"applied,omitempty"`
	Baseline cluster.Config    `json:"baseline,omitempty"`
}

// noteGroup is the same for any resource that declares a firewall, since that has one owner.
func noteGroup(name string) string { return "pulumi-" + lifecycle.Hash("firewall", name)[:8] }

// readNote returns nil if a firewall has none.
func readNote(ctx context.Context, c *cluster.Cluster, name string) (*note, error) {
	group, err := findGroup(ctx, c, noteGroup(name))
	if group == nil || !strings.HasPrefix(group.Text, notePrefix) {
		return nil, err
	}
	return new(object.Decode[note](strings.TrimPrefix(group.Text, notePrefix))), nil
}

// observing makes a kind's Observe of its Read. A note calls for an update, which takes it over.
func observing(read func(context.Context, *cluster.Cluster, string) (*object.Object, error),
) func(context.Context, *cluster.Cluster, string, object.Record) (*object.Object, error) {
	return func(ctx context.Context, c *cluster.Cluster, name string, _ object.Record) (*object.Object, error) {
		found, err := read(ctx, c, name)
		if found == nil {
			return nil, err
		}
		noted, err := readNote(ctx, c, name)
		found.NeedsUpdate = noted != nil
		return found, err
	}
}

// resumeFromNote takes over what a killed run had noted.
func resumeFromNote(ctx context.Context, j *object.Job) error {
	noted, err := readNote(ctx, j.Cluster, j.Spec.Name)
	if noted != nil {
		j.Record.Applied = noted.Applied
		j.Record.Baseline = noted.Baseline
	}
	return err
}

// writeNote does without one if we may change only a node's firewall.
func writeNote(ctx context.Context, j *object.Job) error {
	p := api.Params{"group": noteGroup(j.Spec.Name), "comment": notePrefix + object.Encode(note{j.Record.Applied, j.Record.Baseline})}
	err := j.Cluster.API.Send(ctx, http.MethodPost, groupsPath, p, nil)
	if api.Is(err, api.ObjectExists) {
		p["rename"] = noteGroup(j.Spec.Name)
		err = j.Cluster.API.Send(ctx, http.MethodPost, groupsPath, p, nil)
	}
	if api.IsForbidden(err) {
		return nil
	}
	return err
}

func dropNote(ctx context.Context, j *object.Job) error {
	return lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		if noted, err := readNote(ctx, j.Cluster, j.Spec.Name); noted == nil {
			return err
		}
		err := j.Cluster.API.Send(ctx, http.MethodDelete, groupPath(noteGroup(j.Spec.Name)), nil, nil)
		if api.Is(err, api.ObjectMissing) {
			return nil
		}
		return err
	}})
}
