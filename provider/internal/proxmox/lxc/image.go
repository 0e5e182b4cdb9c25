package lxc

import (
	"context"
	"fmt"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// unpackImage makes a container from a template archive or an OCI image.
type unpackImage struct {
	target string
	// values has all of the declared config that the create call can take.
	values cluster.Config
}

func (unpackImage) String() string { return "create the container" }
func (s unpackImage) node() string { return s.target }

// with returns the create that does as much of a plan as it can.
func (s unpackImage) with(p *planner) unpackImage {
	s.values = collections.CopyMap(p.want)
	for _, step := range p.Steps {
		if add, adds := step.(addMount); adds {
			s.values[add.slot] = add.value()
		}
	}
	// The server's default for swap shows that it has finished: see isHalfMade. A protected container could not be deleted if it has not.
	for _, key := range append([]string{keySwap, keyProtection}, imageKeys...) {
		delete(s.values, key)
	}
	// The server checks the right to tag before the container has joined its pool, so a grant on the pool does not count yet.
	if p.spec.Pool != "" {
		delete(s.values, "tags")
	}
	s.values[keyUnprivileged] = fmt.Sprint(api.Flag(s.values.IsOn(keyUnprivileged))) // Its default depends on the release.
	return s
}

func (s unpackImage) check(ctx context.Context, c *checker) {
	switch {
	case c.spec.Image != "":
		c.File(ctx, "image", c.spec.Image, cluster.ContentTemplate)
	case !c.spec.Unknown.Covers("image"):
		c.Problems.Addf("image", "a new container needs one of image, clone and restore")
	}
	if c.spec.Value(keyUnprivileged, "") == "0" && c.Version9 && !c.RootLogin && !c.cluster.Holds(ctx, "/", "Sys.Modify") {
		c.Problems.Addf(keyUnprivileged, "a privileged container takes more rights. %s", c.cluster.API.GrantRemedy("Sys.Modify", "/"))
	}
}

func (s unpackImage) begin(ctx context.Context, j *job) (_ guest.AllocationRequest, end func(), err error) {
	p := j.common.AllocationParams("vmid", "")
	for key, value := range s.values {
		if _, taken := p[key]; !taken {
			p[key] = value
		}
	}
	p["ostemplate"] = j.spec.Image
	if j.spec.Password != "" {
		p["password"] = j.spec.Password
	}
	if len(j.spec.SSHKeys) > 0 {
		p["ssh-public-keys"] = strings.Join(j.spec.SSHKeys, "\n") + "\n"
	}
	if j.spec.IgnoreUnpackErrors {
		p["ignore-unpack-errors"] = 1
	}
	end, err = j.cluster.TakeStorageToUnpack(ctx, s.target, cluster.StorageOf(s.values.Volume(cluster.RootFS)))
	return guest.AllocationRequest{Path: cluster.LXC.Path(s.target), Params: p, Watch: api.Watch{Progress: true}}, end, err
}

// isHalfMade reports a container that may lack its password and keys. A create writes the config before it
// sets those, and its defaults only afterwards (create_vm in API2/LXC.pm). We never send swap, and never remove it.
func (s *planInput) isHalfMade() bool { return s.record.Unpacking && !s.Guest.Live.Has(keySwap) }

// confirmWhole waits for the create of a container that has just been read. If that has not ended well,
// it destroys the container, zeroes the record's VMID, and fails with [errHalfMade].
func (j *job) confirmWhole(ctx context.Context) error {
	if j.isHalfMade() {
		if err := j.common.InspectAfterTasks(ctx); err != nil {
			return err
		}
		if err := j.common.Inspect(ctx); err != nil { // The task may have ended between the two requests.
			return err
		}
	}
	if j.isHalfMade() {
		return j.discard(ctx)
	}
	if j.record.Unpacking {
		j.record.Unpacking = false
		j.inheritFromImage()
		j.warnOfUnknownSystem(ctx)
	}
	return nil
}

// checkMayDiscard fails for a half-made container that may have data of its own.
func (j *job) checkMayDiscard(ctx context.Context) error {
	hasRun, err := j.hasEverRun(ctx)
	if hasRun {
		return fmt.Errorf("the create of %s did not finish, so it may lack its password and keys. It has been started since, so it is not deleted. "+
			"Save what you need from it, delete it by hand, and run `pulumi up` again", j.Guest)
	}
	return err
}

func (j *job) discard(ctx context.Context) error {
	container := j.Guest
	if err := j.checkMayDiscard(ctx); err != nil {
		return err
	}
	lifecycle.Warnf(ctx, "the create of %s did not finish, so it may lack its password and keys. Deleting it to begin again", container)
	j.Guest = nil
	if err := j.driver.Destroy(ctx, &Spec{}, *j.record); err != nil {
		return err
	}
	j.record.VMID = 0
	return fmt.Errorf("%s: %w", container, errHalfMade)
}

// hasEverRun reports whether the node has started the container since its create, as far as our login can see.
func (j *job) hasEverRun(ctx context.Context) (bool, error) {
	var newestFirst []struct {
		Type string `json:"type"`
	}
	query := api.Params{"vmid": j.Guest.VMID, "source": "all", "limit": 1000}
	if err := j.cluster.API.Get(ctx, api.Pathf("/nodes/%s/tasks", j.Guest.Node), query, &newestFirst); err != nil {
		return false, err
	}
	for _, task := range newestFirst {
		if task.Type == "vzcreate" {
			break
		}
		if task.Type == "vzstart" {
			return true, nil
		}
	}
	return j.Guest.IsRunning(), nil
}

// inheritFromImage notes what an OCI image has set, which a dropped input goes back to.
func (j *job) inheritFromImage() {
	baseline := collections.CopyMap(j.record.Baseline)
	for _, key := range imageKeys {
		baseline.Set(cluster.Location{Key: key}, j.Guest.Live[key])
	}
	// A killed run may have written its variables already.
	for _, setting := range j.spec.Settings {
		if setting.Key == cluster.Environment && !j.Allocated && setting.Matches(baseline) {
			baseline.Set(setting.Location, "")
		}
	}
	j.record.Baseline = baseline
}

func (j *job) warnOfUnknownSystem(ctx context.Context) {
	if j.Guest.Live["ostype"] == unmanagedSystem && (j.spec.Password != "" || len(j.spec.SSHKeys) > 0) {
		lifecycle.Warnf(ctx, "Proxmox does not know the system in %s, so it has set neither password nor sshKeys in %s. Put them in the image", j.spec.Image, j.Guest)
	}
}
