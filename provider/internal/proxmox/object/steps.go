package object

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// create makes the object, with the marker in place of its text.
type create struct {
	kind         *Kind
	name, marker string
	settings     []cluster.Setting
}

func (s create) String() string { return "create " + s.kind.describe(s.name) }

func (s create) params() api.Params {
	params := paramsOf(s.kind, s.name, s.settings)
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
	text     *string
	settings []cluster.Setting
	// resets are the keys to delete.
	resets []string
}

// keys lists all that the step changes.
func (s update) keys() (keys []string) {
	if s.text != nil {
		keys = append(keys, s.kind.TextKey)
	}
	for _, setting := range s.settings {
		keys = append(keys, setting.Key)
	}
	return append(keys, s.resets...)
}

func (s update) String() string {
	return fmt.Sprintf("set the %s of %s", strings.Join(s.keys(), ", "), s.kind.describe(s.name))
}

func (s update) params() api.Params {
	params := paramsOf(s.kind, s.name, s.settings)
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
	return j.cluster.API.Send(ctx, http.MethodPut, s.kind.Path, s.params(), nil)
}

// remove deletes the object.
type remove struct {
	kind *Kind
	name string
}

func (s remove) String() string { return "delete " + s.kind.describe(s.name) }

func (s remove) params() api.Params { return paramsOf(s.kind, s.name, nil) }

func (s remove) Apply(ctx context.Context, j *job) error {
	err := j.cluster.API.Send(ctx, http.MethodDelete, s.kind.Path, s.params(), nil)
	j.deleted = err == nil
	return err
}

func paramsOf(kind *Kind, name string, settings []cluster.Setting) api.Params {
	params := api.Params{kind.NameKey: name}
	for _, setting := range settings {
		params[setting.Key] = setting.Value
	}
	return params
}
