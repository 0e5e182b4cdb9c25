package object

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A Job is one operation on an object, and what its steps work with.
type Job struct {
	Cluster *cluster.Cluster
	Kind    *Kind
	Spec    Spec
	Record  *Record
	Began   time.Time
	// TurnBegan is when the turn for its writes began. Any turn that began later comes after all of them.
	TurnBegan time.Time
	// Creating and Deleting say which operation it is. The delete of an object that stays is an update.
	Creating, Deleting bool
	// First is the object as the operation found it, and Found as it was last read. Either is nil if ours did not exist.
	First, Found *Object
	// Wrote is set once a step has been tried.
	Wrote bool

	driver *Driver
	// exists is set once an object of ours may exist. created and deleted are set once the server has confirmed that request.
	exists, created, deleted bool
	// checked is set once the kind's check has passed.
	checked bool
}

// Send sends a request as it is.
func (j *Job) Send(ctx context.Context, r Request) error {
	return j.Cluster.API.Send(ctx, r.Method, r.Path, r.Params, r.Reply)
}

func (j *Job) sendOwn(ctx context.Context, r Request) error {
	if j.Kind.Send != nil {
		return j.Kind.Send(ctx, j, r)
	}
	return j.Send(ctx, r)
}

// InTurn runs work while no other operation of this run works on the kind's file.
func (j *Job) InTurn(ctx context.Context, work func() error) error {
	release, err := j.driver.turns.Queue(ctx, j.Kind.File, 1, "other changes to the cluster's "+j.Kind.File)
	if err != nil {
		return err
	}
	defer release()
	return work()
}

// run is the whole operation, with next for its plans.
func (j *Job) run(ctx context.Context, next func(context.Context) (Plan, error)) error {
	defer func() {
		if j.Wrote && j.Kind.Expect != nil {
			j.Cluster.Invalidate() // It is something that guests use.
		}
	}()
	if err := j.driver.identify(ctx, j.Record); err != nil {
		return err
	}
	if err := j.call(ctx, j.Kind.Begin); err != nil {
		return err
	}
	err := j.InTurn(ctx, func() error {
		j.TurnBegan = time.Now()
		if err := lifecycle.Converge(ctx, j, next); err != nil {
			return err
		}
		return j.call(ctx, j.Kind.Verify)
	})
	if err != nil {
		return err
	}
	return j.call(ctx, j.Kind.Finish)
}

func (j *Job) call(ctx context.Context, hook func(context.Context, *Job) error) error {
	if hook == nil {
		return nil
	}
	return hook(ctx, j)
}

// inspect reads the object. It reports whether a stranger has its name.
func (j *Job) inspect(ctx context.Context) (taken bool, err error) {
	found, err := j.Kind.Read(ctx, j.Cluster, j.Spec.Name)
	if err != nil {
		return false, err
	}
	j.Found = j.Record.claim(found)
	if !j.Wrote {
		j.First = j.Found
	}
	return found != nil && j.Found == nil, nil
}

// nextChange plans a create or an update.
func (j *Job) nextChange(ctx context.Context) (p Plan, err error) {
	taken, err := j.inspect(ctx)
	if err != nil {
		return p, err
	}
	if taken {
		return p, j.Kind.errTaken(j.Spec.Name)
	}
	found := j.Found
	j.exists = j.exists || (found != nil && !j.Kind.Singleton)
	if found != nil && found.Marker != "" {
		j.Spec.Unmanaged = false // An ignored text still gets its first value.
	}
	p, err = planApply(j.Kind, j.Spec, *j.Record, found)
	if err != nil {
		return p, err
	}
	if j.Kind.MadeOnce && found != nil && found.Marker == j.Spec.Marker() && !j.created {
		p.AddFirst(remove{kind: j.Kind, name: j.Spec.Name, again: true})
	}
	change := changeOf(j.Kind, j.Spec, *j.Record, found)
	change.Creating = j.Creating
	if err := j.checkOnce(ctx, p, change); err != nil {
		return p, err
	}
	j.exists = j.exists || j.Kind.Singleton
	j.noteWrites(change.Before)
	if len(p.Steps) > 0 && !j.Wrote {
		err = j.call(ctx, j.Kind.Prepare)
		j.Wrote = err == nil
	}
	return p, err
}

// checkOnce asks the kind about a change, when there first is one. That includes one that no step can bring about.
func (j *Job) checkOnce(ctx context.Context, p Plan, change Change) error {
	isDue := len(p.Steps) > 0 || j.Creating || len(j.Spec.NewSecrets) > 0 || !maps.Equal(change.Before, change.After)
	if !isDue || j.checked || j.Kind.Check == nil {
		return nil
	}
	err := j.Kind.Check(ctx, j.Cluster, change)
	j.checked = err == nil
	return err
}

// noteWrites notes the settings that are about to be written, or that a killed run has. A create counts as writing all.
func (j *Job) noteWrites(found cluster.Config) {
	var unwritten, written []cluster.Setting
	for _, setting := range j.Spec.Settings {
		if j.Creating || !setting.Matches(found) {
			unwritten = append(unwritten, setting)
		} else if !setting.Matches(j.Spec.Former) {
			written = append(written, setting)
		}
	}
	if j.Kind.stays(j.Spec.Name) {
		j.Record.noteBaseline(unwritten, found)
		j.Record.noteBaseline(written, j.Spec.Former)
	}
	j.Record.noteApplied(slices.Concat(unwritten, written))
}

// nextDelete plans a delete.
func (j *Job) nextDelete(ctx context.Context) (Plan, error) {
	_, err := j.inspect(ctx)
	if j.deleted && api.IsForbidden(err) {
		return Plan{}, nil // Our permissions on the object went with it.
	}
	if err != nil || j.Found == nil {
		return Plan{}, err
	}
	if j.Kind.Children != nil {
		children, err := j.Kind.Children(ctx, j.Cluster, j.Spec.Name)
		if err != nil {
			return Plan{}, err
		}
		j.Found.Members = append(j.Found.Members, children...)
	}
	if !j.checked && j.Kind.CheckDelete != nil {
		if err := j.Kind.CheckDelete(ctx, j.Cluster, Deletion{Name: j.Spec.Name, Found: j.Found, Secrets: j.Spec.Secrets}); err != nil {
			return Plan{}, err
		}
	}
	j.checked = true
	j.Wrote = true
	return planDelete(j.Kind, j.Spec.Name, j.Found)
}

// Restore makes the object what it once was, or deletes it for nil. It checks nothing, and needs the turn.
func (j *Job) Restore(ctx context.Context, former *Object) error {
	back := j.driver.newJob(j.Kind, Spec{Label: cluster.Label{Owner: j.Spec.Owner, Name: j.Spec.Name}}, &Record{})
	back.checked = true
	back.Wrote = true // It needs no preparing.
	defer func() { j.Found = back.Found }()
	if former == nil {
		return lifecycle.Converge(ctx, back, back.nextDelete)
	}
	if _, err := back.inspect(ctx); err != nil {
		return err
	}
	if back.Found == nil {
		back.Record.Marker = back.Spec.Marker()
	}
	if j.Kind.TextKey != "" {
		back.Spec.Text = &former.Text
	}
	keys := collections.CopyMap(cmp.Or(back.Found, former).Config)
	maps.Copy(keys, former.Config)
	for key := range keys {
		back.Spec.Settings = append(back.Spec.Settings, cluster.Setting{Path: key, Location: cluster.Location{Key: key}, Value: former.Config[key]})
	}
	return lifecycle.Converge(ctx, back, back.nextChange)
}
