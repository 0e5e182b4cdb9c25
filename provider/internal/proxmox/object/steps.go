package object

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// create makes the object, with the marker in place of its text.
type create struct {
	kind         *Kind
	name, marker string
	values       cluster.Config
}

func (s create) String() string { return "create " + s.kind.describe(s.name) }

func (s create) params() api.Params {
	params := withValues(api.Params{s.kind.NameKey: s.name}, s.values)
	params[s.kind.TextKey] = cluster.MarkedDescription("", s.marker, nil)
	return params
}

func (s create) Apply(ctx context.Context, j *job) error {
	err := j.cluster.API.Send(ctx, http.MethodPost, s.kind.Path, s.params(), nil)
	if api.Is(err, api.AlreadyExists) {
		if found, _ := s.kind.Read(ctx, j.cluster, s.name); found != nil && found.Marker == s.marker {
			return nil // An earlier attempt of ours arrived late.
		}
		return s.kind.errTaken(s.name)
	}
	j.exists = j.exists || api.MayHaveHappened(ctx, err)
	return err
}

// update writes only what differs.
type update struct {
	kind *Kind
	name string
	// text is nil if the free text stays.
	text *string
	// settings are those that differ, values the keys to write for them, and resets the keys to delete.
	settings []cluster.Setting
	values   cluster.Config
	resets   []string
}

// keys lists all that the step changes.
func (s update) keys() (keys []string) {
	if s.text != nil {
		keys = append(keys, s.kind.TextKey)
	}
	return slices.Concat(keys, input.SortedKeys(s.values), s.resets)
}

func (s update) String() string {
	return fmt.Sprintf("set the %s of %s", strings.Join(s.keys(), ", "), s.kind.describe(s.name))
}

func (s update) params() api.Params {
	_, params := s.kind.pathOf(s.name)
	params = withValues(params, s.values)
	if s.text != nil {
		params[s.kind.TextKey] = *s.text
	}
	if len(s.resets) > 0 {
		params["delete"] = strings.Join(s.resets, ",")
	}
	return params
}

func (s update) Apply(ctx context.Context, j *job) error {
	if s.text != nil && j.spec.Text != nil {
		j.record.TextApplied = true
	}
	j.record.noteApplied(s.settings)
	path, _ := s.kind.pathOf(s.name)
	return j.cluster.API.Send(ctx, http.MethodPut, path, s.params(), nil)
}

// remove deletes the object.
type remove struct {
	kind *Kind
	name string
}

func (s remove) String() string { return "delete " + s.kind.describe(s.name) }

func (s remove) params() api.Params {
	_, params := s.kind.pathOf(s.name)
	return params
}

func (s remove) Apply(ctx context.Context, j *job) error {
	path, _ := s.kind.pathOf(s.name)
	err := j.cluster.API.Send(ctx, http.MethodDelete, path, s.params(), nil)
	j.deleted = err == nil
	return err
}

func withValues(params api.Params, values cluster.Config) api.Params {
	for key, value := range values {
		params[key] = value
	}
	return params
}
