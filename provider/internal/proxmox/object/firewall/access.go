package firewall

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
)

const (
	// settleTime outlasts the 10 s within which each node's daemon applies a change.
	settleTime = 11 * time.Second
	// probeTime bounds the attempt to connect. With settleTime it is well within the server's trial of 60 s.
	probeTime = 15 * time.Second
	// keepOpenEvery is below the 5 s after which the server closes an idle connection.
	keepOpenEvery = 2 * time.Second
	// onTrial is the value of enable that turns the firewall on for 60 s (set_options in Firewall/Cluster.pm).
	onTrial = "2"
	// managementSet names the IP set whose addresses may reach the API and SSH.
	managementSet = "management"

	lockOutRemedy = "Let this machine reach TCP port 8006: with a rule, or as an entry of an IpSet named management. " +
		"If another resource does that, name it in dependsOn"
)

var errLockedOut = errors.New("a new connection to the API did not get through")

// tryConnection waits for the nodes to apply the firewall, and then opens a new connection.
// Meanwhile it keeps the present one open, which is the only way back.
func tryConnection(ctx context.Context, c *cluster.Cluster) error {
	var keeper sync.WaitGroup
	defer keeper.Wait()
	keeping, stop := context.WithCancel(ctx)
	defer stop()
	keeper.Go(func() {
		for lifecycle.Sleep(keeping, keepOpenEvery) {
			// Only the traffic matters. To cancel the request would close the connection.
			_ = c.API.Send(ctx, http.MethodGet, "/version", nil, nil)
		}
	})
	lifecycle.Statusf(ctx, "waiting for the nodes to apply the firewall, to try a new connection")
	if !lifecycle.Sleep(ctx, settleTime) {
		return lifecycle.Ended(ctx)
	}
	limited, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	switch err := c.API.Probe(limited); {
	case ctx.Err() != nil:
		return lifecycle.Ended(ctx)
	case err != nil && !api.IsFromServer(err):
		return errLockedOut
	}
	return nil
}

// turnOn confirms the trial only after a new connection has worked. If the run ends before that, the firewall goes off by itself.
func turnOn(ctx context.Context, j *object.Job) error {
	if err := setEnable(ctx, j, onTrial); err != nil {
		return err
	}
	err := tryConnection(ctx, j.Cluster)
	if errors.Is(err, errLockedOut) {
		_ = setEnable(ctx, j, j.Found.Config[keyEnable]) // Otherwise the trial ends within the minute.
		return fmt.Errorf("with it on, %w, so it stays off. %s", err, lockOutRemedy)
	}
	if err != nil {
		return err
	}
	return setEnable(ctx, j, "1")
}

// verifyAccess takes a change back if it has locked us out of a firewall that was on already. A trial would not do
// for that, since a run that was killed during it would leave every guest unfiltered.
func verifyAccess(ctx context.Context, j *object.Job) error {
	isUnchanged := j.First != nil && j.Found != nil && maps.Equal(j.First.Config, j.Found.Config)
	if !j.Wrote || isUnchanged {
		return nil
	}
	if matters, err := guardsNodes(ctx, j); !matters {
		return err
	}
	lockedOut := tryConnection(ctx, j.Cluster)
	if !errors.Is(lockedOut, errLockedOut) {
		return lockedOut
	}
	changed := j.Kind.Describe(j.Spec.Name)
	if err := j.Restore(ctx, j.First); err != nil {
		return fmt.Errorf("after the change of %s, %w, and the change could not be taken back: %w. "+
			"Run `pve-firewall stop` on a node's console. %s", changed, lockedOut, err, lockOutRemedy)
	}
	return fmt.Errorf("after the change of %s, %w, so the change was taken back. %s", changed, lockedOut, lockOutRemedy)
}

// guardsNodes reports whether the job's object may bear on connections to the nodes.
func guardsNodes(ctx context.Context, j *object.Job) (bool, error) {
	if j.Kind.Token == clusterToken {
		return j.First.Config.IsOn(keyEnable) && j.Found.Config.IsOn(keyEnable), nil
	}
	var options object.Row
	err := j.Cluster.API.Get(ctx, clusterPath+"/options", nil, &options)
	if api.IsForbidden(err) {
		return true, nil
	}
	if err != nil || options[keyEnable] == "" || options[keyEnable] == "0" {
		return false, err
	}
	if j.Kind.Singleton || j.Spec.Name == managementSet || strings.EqualFold(j.Spec.Name, "local_network") {
		return true, nil
	}
	users, err := usersAboveGuests(ctx, j.Cluster, reference{j.Kind.Noun, j.Spec.Name}, time.Now())
	return len(users) > 0 || err != nil, nil //nolint:nilerr // What cannot be asked may name it.
}

// checkManagementStays refuses before the replacement is made what the delete would only take back afterwards.
func checkManagementStays(ctx context.Context, c *cluster.Cluster, d object.Deletion) error {
	if !d.Replacing || d.Name != managementSet || d.Successor == managementSet {
		return nil
	}
	options, err := object.ReadRow(ctx, c, clusterPath+"/options")
	if err != nil || !options.Config(keyEnable).IsOn(keyEnable) {
		return err
	}
	return errors.New("the firewall is on, and this renames the IP set management, which lets its addresses reach the API only under that name. " +
		"Declare a second IpSet, and drop this one in a later run")
}
