package sdn

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
)

// subject is what differs between zones and VNets.
type subject struct {
	noun, path, nameKey string
	// config returns the config of a row, which is from a view: the staged one, or the running one.
	config func(ctx context.Context, c *cluster.Cluster, row object.Row, view api.Params) (cluster.Config, error)
	// onNode returns how a node has an object that is applied. The status is empty if it lacks it.
	onNode func(ctx context.Context, c *cluster.Cluster, node, name string, config cluster.Config) (status, reason string, err error)
}

func (s subject) describe(name string) string { return s.noun + " " + name }

func configOf(row object.Row, except ...string) cluster.Config {
	keys := slices.DeleteFunc(input.SortedKeys(row), func(key string) bool { return key == "digest" || slices.Contains(except, key) })
	config := row.Config(keys...)
	// The server keeps the nodes in no order.
	config.Set(cluster.Location{Key: "nodes"}, strings.Join(slices.Sorted(slices.Values(api.SplitList(config["nodes"]))), ","))
	return config
}

func (s subject) objectOf(ctx context.Context, c *cluster.Cluster, row object.Row, view api.Params) (*object.Object, error) {
	config, err := s.config(ctx, c, row, view)
	if err != nil {
		return nil, err
	}
	return &object.Object{Config: config}, nil
}

func (s subject) readStaged(ctx context.Context, c *cluster.Cluster, name string) (*object.Object, error) {
	row, err := object.ReadRow(ctx, c, s.path+api.Pathf("/%s", name))
	if row == nil {
		return nil, err
	}
	return s.objectOf(ctx, c, row, nil)
}

// readRunning uses the list, since the server shows no single VNet whose delete is staged.
func (s subject) readRunning(ctx context.Context, c *cluster.Cluster, name string) (*object.Object, error) {
	view := api.Params{"running": 1}
	var rows []object.Row
	err := c.API.Get(ctx, s.path, view, &rows)
	for _, row := range rows {
		if string(row[s.nameKey]) == name {
			return s.objectOf(ctx, c, row, view)
		}
	}
	return nil, err
}

func (s subject) readBoth(ctx context.Context, c *cluster.Cluster, name string) (staged, running *object.Object, err error) {
	staged, err = s.readStaged(ctx, c, name)
	if err == nil {
		running, err = s.readRunning(ctx, c, name)
	}
	return staged, running, err
}

func isApplied(staged, running *object.Object) bool {
	if staged == nil || running == nil {
		return staged == running
	}
	return maps.Equal(staged.Config, running.Config)
}

// observe returns what is in effect. Staged changes to what we have written, as a killed run leaves them, call for an update.
func (s subject) observe(ctx context.Context, c *cluster.Cluster, name string, record object.Record) (*object.Object, error) {
	staged, running, err := s.readBoth(ctx, c, name)
	switch {
	case err != nil:
		return nil, err
	case isApplied(staged, running):
		return running, nil
	case running == nil:
		staged.NeedsUpdate = true
		return staged, nil
	case staged == nil:
		running.NeedsUpdate = true
		return running, nil
	}
	lifecycle.Warnf(ctx, "%s has staged changes, which are not in effect. %s", s.describe(name), stagedRemedy)
	running.NeedsUpdate = hasOnlyOurs(&object.Job{Record: &record}, staged.Config, running.Config, false)
	return running, nil
}

const stagedRemedy = "Apply or undo them under Datacenter > SDN. On Proxmox VE 9, `pvesh create /cluster/sdn/rollback` discards all that is staged"

// begin decides whether what is staged of the job's own object is ours to apply, as a killed run's would be.
func (s subject) begin(ctx context.Context, j *object.Job) error {
	name := s.describe(j.Spec.Name)
	staged, running, err := s.readBoth(ctx, j.Cluster, j.Spec.Name)
	if err != nil {
		return err
	}
	isUnseen := j.Record.Marker != "" && !j.Record.Sent
	switch {
	case isUnseen && running != nil && staged == nil:
		return fmt.Errorf("%s exists, and somebody has staged its delete. %s", name, stagedRemedy)
	case isUnseen && staged != nil && (running != nil || j.Deleting || !hasOnlyOurs(j, staged.Config, nil, true)):
		return nil // It is a stranger's, as the loop will say.
	case isUnseen && staged != nil:
		lifecycle.Warnf(ctx, "%s is staged as the program declares it and was never applied, as after a killed run. It is taken over", name)
		j.Record.Sent = true
	case !j.Deleting && staged != nil && running != nil && !hasOnlyOurs(j, staged.Config, running.Config, false):
		return fmt.Errorf("somebody has staged changes to %s that the program does not declare, and an apply would put them in effect. %s", name, stagedRemedy)
	}
	j.Cluster.Program.StagedSDN.Set(name, true)
	if !j.Deleting && staged == nil && running != nil {
		return j.InTurn(ctx, func() error { return j.Restore(ctx, running) })
	}
	return nil
}

// hasOnlyOurs reports whether all that is staged concerns keys that the job manages and, with exact, has their values.
func hasOnlyOurs(j *object.Job, staged, running cluster.Config, exact bool) bool {
	keys := slices.Concat(input.SortedKeys(staged), input.SortedKeys(running))
	return !slices.ContainsFunc(keys, func(key string) bool {
		at := slices.IndexFunc(j.Spec.Settings, func(setting cluster.Setting) bool { return setting.Key == key })
		switch {
		case staged[key] == running[key]:
			return false
		case at < 0:
			return !j.Record.HasApplied(key)
		}
		return exact && key != KeySubnets && !j.Spec.Settings[at].Matches(staged)
	})
}

// stagedChanges lists all that an apply would put in effect, as of some time after since.
func stagedChanges(ctx context.Context, c *cluster.Cluster, since time.Time) ([]string, error) {
	return cluster.Ask(ctx, c, "staged SDN changes", since, func(ctx context.Context) ([]string, error) {
		// SDN.Allocate would show what is staged, but not whether the nodes have it afterwards.
		if !c.Holds(ctx, "/sdn/zones", "SDN.Audit") {
			return nil, c.API.ErrHidden("not all of the SDN configuration can be seen", "SDN.Audit", "/sdn")
		}
		names, err := stagedObjects(ctx, c)
		if err != nil {
			return nil, err
		}
		others, err := stagedBesideSDN(ctx, c)
		return append(names, others...), err
	})
}

var pendingView = api.Params{"pending": 1}

func stagedObjects(ctx context.Context, c *cluster.Cluster) (names []string, err error) {
	controllers := subject{noun: "SDN controller", path: "/cluster/sdn/controllers", nameKey: "controller"}
	for _, s := range []subject{{noun: zoneNoun, path: zonesPath, nameKey: "zone"}, {noun: vnetNoun, path: vnetsPath, nameKey: "vnet"}, controllers} {
		var rows []object.Row
		if err := c.API.Get(ctx, s.path, pendingView, &rows); err != nil {
			return nil, err
		}
		for _, row := range rows {
			name, isStaged := string(row[s.nameKey]), row["state"] != ""
			if s.noun == vnetNoun && !isStaged {
				subnets, err := readSubnets(ctx, c, name, pendingView)
				if err != nil {
					return nil, err
				}
				isStaged = slices.ContainsFunc(subnets, func(subnet subnetRow) bool { return subnet.State != "" })
			}
			if isStaged {
				names = append(names, s.describe(name))
			}
		}
	}
	return names, nil
}

// stagedBesideSDN lists the fabrics, and the nodes whose own interfaces the reload would change.
func stagedBesideSDN(ctx context.Context, c *cluster.Cluster) (names []string, err error) {
	hasFabrics, err := c.AtLeast(ctx, 9, 0)
	var all struct{ Fabrics, Nodes []object.Row }
	if hasFabrics {
		err = c.API.Get(ctx, "/cluster/sdn/fabrics/all", pendingView, &all)
	}
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(slices.Concat(all.Fabrics, all.Nodes), func(row object.Row) bool { return row["state"] != "" }) {
		names = append(names, "the SDN fabrics")
	}
	nodes, _, err := nodesOf(ctx, c, nil)
	for _, node := range nodes {
		if isStaged, err := c.API.HasStagedNetwork(ctx, node); err != nil {
			return nil, err
		} else if isStaged {
			names = append(names, "the interfaces of node "+node+" (under its System > Network)")
		}
	}
	return names, err
}

// strangersPatience gives the other operations of this run time to begin, and another run time to apply its own.
const strangersPatience = 10 * time.Second

// awaitNoStrangers fails if anything stays staged that no operation of this run answers for.
func awaitNoStrangers(ctx context.Context, c *cluster.Cluster, since time.Time) error {
	var strangers []string
	awaited := lifecycle.Awaited{What: "other staged SDN changes to be applied", Timeout: strangersPatience, Every: time.Second}
	err := lifecycle.Wait(ctx, awaited, func(ctx context.Context) (lifecycle.Seen, error) {
		staged, err := stagedChanges(ctx, c, since)
		since = time.Now()
		strangers = slices.DeleteFunc(slices.Clone(staged), c.Program.StagedSDN.Get)
		return lifecycle.Seen{Done: len(strangers) == 0, State: object.Listed(strangers)}, err
	})
	if lifecycle.TimedOut(err) && len(strangers) > 0 {
		return errStrangers(strangers)
	}
	return err
}

func errStrangers(names []string) error {
	return fmt.Errorf("somebody has staged changes to %s, and an apply would put those in effect too. %s", object.Listed(names), stagedRemedy)
}

// checkStaged only warns in a preview, which cannot know which of them the run will answer for.
func checkStaged(ctx context.Context, c *object.Checker, own string) {
	if !c.Preview {
		c.Failed(awaitNoStrangers(ctx, c.Cluster, time.Now().Add(-shareWithin)))
		return
	}
	staged, err := stagedChanges(ctx, c.Cluster, time.Time{})
	if others := collections.Without(staged, own); !c.Failed(err) && len(others) > 0 {
		lifecycle.Warnf(ctx, "%v. Unless they are a killed run's, the update will stop here", errStrangers(others))
	}
}

// shareWithin lets neighbours share one look before their first writes. The look before the apply is always new.
const shareWithin = 2 * time.Second

func checkDelete(ctx context.Context, c *cluster.Cluster, d object.Deletion) error {
	if d.Replacing {
		return nil
	}
	return awaitNoStrangers(ctx, c, time.Now().Add(-shareWithin))
}

// lockPatience is how long somebody else may hold the lock.
const lockPatience = time.Minute

func send(ctx context.Context, j *object.Job, r object.Request) error {
	err := j.Send(ctx, r)
	switch {
	case !api.Is(err, api.SDNLocked):
		return err
	case time.Since(j.Began) < lockPatience:
		return lifecycle.Classify(lifecycle.Busy, errors.New("somebody else holds the SDN lock"))
	}
	return api.WithRemedy(err, "Somebody else holds the SDN lock, which never expires. If nobody is at work, release it: `pvesh delete /cluster/sdn/lock --force 1`")
}
