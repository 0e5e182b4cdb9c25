// Package backupjob is the virt:proxmox:BackupJob resource.
package backupjob

import (
	"context"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/plain"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Resource is the virt:proxmox:BackupJob resource.
type Resource struct{ plain.Resource[Args, State] }

type (
	stored      = kit.Stored[State, object.Record]
	predecessor = kit.Replaced[State, object.Record]
)

// New returns the resource.
func New() Resource { return Resource{plain.Resource[Args, State]{Kind: object.BackupJob}} }

// About names and documents the resource.
func (Resource) About() kit.About {
	return kit.About{Module: platform.Module, Name: "BackupJob", Doc: "A scheduled backup of some guests, of a pool, or of all.\n\n" +
		"A job that already exists is never adopted. Deleting a job deletes none of its backups.\n\nImport it by its id."}
}

// Validate refuses what the server would take and then ignore, as well as what it would refuse.
func (r Resource) Validate(ctx context.Context, args Args, problems *input.Problems) {
	r.Resource.Validate(ctx, args, problems)
	call := kit.CallOf(ctx)
	args.validateSelection(call, problems)
	args.Keep.Validate(call, problems)
	args.Notification.validate(call, problems)
	if args.Notes != nil && args.Storage == nil && !call.AnyUnknown("storage") {
		problems.Addf("notes", "Proxmox takes notes only for a job that names its storage. Add storage")
	}
}

func (s Settings) validateSelection(call *kit.Call, problems *input.Problems) {
	var given []string
	for path, isGiven := range map[string]bool{"vmIds": len(s.VMIDs) > 0, "pool": s.Pool != nil, "all": kit.Value(s.All)} {
		if isGiven {
			given = append(given, path)
		}
	}
	slices.Sort(given)
	switch {
	case len(given) > 1:
		problems.Addf(given[1], "a job chooses its guests in one way. Keep one of %s", strings.Join(given, " and "))
	case len(given) == 0 && !call.AnyUnknown("vmIds", "pool", "all"):
		problems.Addf("vmIds", "the job has no guest to back up. List at least one, or set pool or all: true")
	}
	if len(s.Exclude) > 0 && !kit.Value(s.All) && !call.AnyUnknown("all") {
		problems.Addf("exclude", "Proxmox leaves guests out only of a job with all: true. Set that, or drop exclude")
	}
}

// Validate refuses the retentions that do not mean what they say.
func (k *Keep) Validate(call *kit.Call, problems *input.Problems) {
	if k == nil || call.AnyUnknown("keep") {
		return
	}
	counts := slices.ContainsFunc([]*int{k.Last, k.Hourly, k.Daily, k.Weekly, k.Monthly, k.Yearly}, func(n *int) bool { return kit.Value(n) > 0 })
	switch {
	case kit.Value(k.All) && counts:
		problems.Addf("keep.all", "keeps every backup, so no count can stand beside it. Drop one or the other")
	case !kit.Value(k.All) && !counts && *k != Keep{}:
		problems.Addf("keep", "has no count above zero, for which Proxmox keeps every backup. Give a count, or write keep: {all: true}")
	}
}

// validate follows send_notification in VZDump.pm.
func (n *Notification) validate(call *kit.Call, problems *input.Problems) {
	const remedy = "To hear only of failures through the notification system, give a matcher the severity error under Datacenter > Notifications"
	switch {
	case n == nil:
	case kit.Value(n.Mode) == modeNotificationSystem && (len(n.MailTo) > 0 || n.MailOn != nil):
		problems.Addf("notification.mode", "notification-system ignores mailTo and mailOn. Drop them, or use legacy-sendmail. %s", remedy)
	case n.MailOn != nil && len(n.MailTo) == 0 && !call.AnyUnknown("notification.mailTo"):
		problems.Addf("notification.mailOn", "has no effect without a recipient. Add notification.mailTo, or drop it. %s", remedy)
	}
}

// Diff also tells the run's destroys that this job's guests are the program's to choose.
func (r Resource) Diff(ctx context.Context, args Args, old stored) kit.Diff {
	if ignored := kit.CallOf(ctx).Ignored; !ignored.Covers("vmIds") && !ignored.Covers("exclude") {
		platform.IfConnected(ctx, func(pve *proxmox.Drivers) { pve.Cluster.Program.BackupJobs.Add(old.State.Name) })
	}
	return r.Resource.Diff(ctx, args, old)
}

// Create makes the job, and tells the run's destroys of it.
func (r Resource) Create(ctx context.Context, pve *proxmox.Drivers, args Args, replaced *predecessor) (string, State, error) {
	id, state, err := r.Resource.Create(ctx, pve, args, replaced)
	pve.Cluster.Program.BackupJobs.Add(id)
	return id, state, err
}

// Import declares all that the job has, except what has no effect. The web interface stores some of that.
func (r Resource) Import(ctx context.Context, pve *proxmox.Drivers, args Args, given stored) (*kit.Found[Args, State], error) {
	found, err := r.Resource.Import(ctx, pve, args, given)
	if found == nil {
		return nil, err
	}
	in := &found.Inputs
	if in.Pool != nil || !kit.Value(in.All) {
		in.All, in.Exclude = nil, nil
	}
	if in.Storage == nil {
		in.Notes = nil
	}
	if n := in.Notification; n != nil && (len(n.MailTo) == 0 || kit.Value(n.Mode) == modeNotificationSystem) {
		in.Notification = nil
		if n.Mode != nil {
			in.Notification = &Notification{Mode: n.Mode}
		}
	}
	return found, err
}
