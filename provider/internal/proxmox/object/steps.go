package object

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A Request creates (POST), changes (PUT) or deletes an object.
type Request struct {
	Method, Path string
	Params       api.Params
	// Want is the whole config that the object is to have.
	Want cluster.Config
	// Reply, if set, gets the answer.
	Reply any
}

// ClearWithEmpty is for an endpoint that has no parameter delete, and takes an empty value for that.
func (r Request) ClearWithEmpty() {
	removed, _ := r.Params["delete"].(string)
	delete(r.Params, "delete")
	for _, key := range api.SplitList(removed) {
		r.Params[key] = ""
	}
}

// ClearWithDelete is for an endpoint that would store or refuse an empty value of a key.
func (r Request) ClearWithDelete(key string) {
	if r.Params[key] == "" {
		removed, _ := r.Params["delete"].(string)
		delete(r.Params, key)
		r.Params["delete"] = strings.TrimPrefix(removed+","+key, ",")
	}
}

// create makes the object, with the marker in place of its text.
type create struct {
	kind         *Kind
	name, marker string
	values       cluster.Config
}

func (s create) String() string { return "create " + s.kind.Describe(s.name) }

func (s create) params() api.Params {
	params := s.values.Change()
	delete(params, "delete")
	if s.kind.NameKey != "" {
		params[s.kind.NameKey] = s.name
	}
	if s.kind.TextKey != "" {
		params[s.kind.TextKey] = cluster.MarkedDescription("", s.marker, nil)
	}
	return params
}

func (s create) Apply(ctx context.Context, j *Job) error {
	err := j.sendOwn(ctx, Request{Method: http.MethodPost, Path: s.kind.Path, Params: s.params(), Want: s.values})
	if api.Is(err, api.ObjectExists) {
		if found, _ := s.kind.Read(ctx, j.Cluster, s.name); found != nil && j.Record.owns(found) {
			return nil // An earlier attempt of ours arrived late.
		}
		return s.kind.errTaken(s.name)
	}
	if api.MayHaveHappened(ctx, err) {
		j.exists = true
		j.Record.Sent = s.kind.TextKey == ""
	}
	if err == nil {
		j.created = true
		j.Spec.NewSecrets = nil
	}
	if ctx.Err() != nil {
		s.awaitArrival(ctx, j)
	}
	return err
}

// awaitArrival lets an interrupted create take effect, if it will, so that the next run does not look too early.
func (s create) awaitArrival(ctx context.Context, j *Job) {
	ctx, cancel := lifecycle.Cleanup(ctx)
	defer cancel()
	_ = lifecycle.Wait(ctx, lifecycle.Awaited{What: s.kind.Describe(s.name), Timeout: 2 * time.Second}, func(ctx context.Context) (lifecycle.Seen, error) {
		found, err := s.kind.Read(ctx, j.Cluster, s.name)
		return lifecycle.Seen{Done: found != nil}, err
	})
}

// update writes only what differs.
type update struct {
	kind *Kind
	name string
	// text is nil if the free text stays.
	text *string
	// values has the keys to write, with "" for one to delete, and want the whole config.
	values, want cluster.Config
}

// keys lists all that the step changes.
func (s update) keys() (keys []string) {
	if s.text != nil {
		keys = append(keys, s.kind.TextKey)
	}
	return append(keys, input.SortedKeys(s.values)...)
}

func (s update) String() string {
	return fmt.Sprintf("set the %s of %s", strings.Join(s.keys(), ", "), s.kind.Describe(s.name))
}

// Routine keeps it out of a preview, whose diff says the same.
func (update) Routine() bool { return true }

func (s update) params() api.Params {
	_, params := s.kind.pathOf(s.name)
	maps.Copy(params, s.values.Change())
	if s.text != nil {
		params[s.kind.TextKey] = *s.text
	}
	return params
}

func (s update) Apply(ctx context.Context, j *Job) error {
	if s.text != nil && j.Spec.Text != nil {
		j.Record.TextApplied = true
	}
	path, _ := s.kind.pathOf(s.name)
	err := j.sendOwn(ctx, Request{Method: http.MethodPut, Path: path, Params: s.params(), Want: s.want})
	if err == nil {
		j.Spec.NewSecrets = nil
	}
	return err
}

// remove deletes the object. With again set, it is an unfinished one that is then made anew.
type remove struct {
	kind  *Kind
	name  string
	again bool
}

func (s remove) String() string { return "delete " + s.kind.Describe(s.name) }

func (s remove) params() api.Params {
	_, params := s.kind.pathOf(s.name)
	return params
}

func (s remove) Apply(ctx context.Context, j *Job) error {
	if s.again {
		j.Record.Marker = j.Spec.Marker()
		j.Record.Issued = ""
	}
	path, _ := s.kind.pathOf(s.name)
	err := j.sendOwn(ctx, Request{Method: http.MethodDelete, Path: path, Params: s.params()})
	j.deleted = err == nil
	if api.Is(err, api.ObjectMissing) {
		return nil // An earlier attempt has arrived late. The next read confirms that.
	}
	return err
}
