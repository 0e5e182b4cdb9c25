package guest

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

const (
	// migrationsPerNode bounds the migrations that leave one node at once, since they share its network.
	migrationsPerNode = 2
	// haMigrationFailures is how many attempts we watch of an HA manager that repeats a failed migration for ever.
	haMigrationFailures = 2
)

// A Relocation is the migration of a guest.
type Relocation struct {
	// Destruction has the guest, and the local volumes that are freed once they are copied.
	cluster.Destruction
	To string
	// Storages maps the local storages that the target lacks to ones that it has.
	Storages map[string]string
	// Params returns what the request for a VM has besides.
	Params func(context.Context, *cluster.Guest) api.Params
}

// LocalVolumes lists the guest's own volumes that a migration copies and then frees.
func LocalVolumes(guest *cluster.Guest, inv *cluster.Inventory) []string {
	return slices.DeleteFunc(guest.OwnVolumes(), func(volume string) bool { return inv.Storages[guest.Node][cluster.StorageOf(volume)].Shared })
}

// Relocate migrates a guest, and returns when it is on the target and unlocked.
func (m *Manager) Relocate(ctx context.Context, s Relocation) error {
	guest := s.Guest
	release, err := m.migrations.Queue(ctx, guest.Node, migrationsPerNode, "other migrations from "+guest.Node)
	if err != nil {
		return err
	}
	defer release()
	err = m.cluster.Gate.Send(ctx, s.Destruction, func(ctx context.Context) error {
		if guest.HAManaged {
			return m.relocateUnderHA(ctx, guest, s)
		}
		return m.requestMigration(ctx, guest, s)
	})
	if !api.Is(err, api.MigrationProblems) {
		return err
	}
	// The server says that both of a live migration that failed, and of one that only could not tidy up after itself.
	if now, lookErr := m.guests.Locate(ctx, guest.Node, guest.VMID); lookErr != nil || now.Node != s.To {
		return err
	}
	lifecycle.Warnf(ctx, "%v", err)
	return nil
}

// relocateUnderHA asks the HA manager once it would listen, unless a changed rule has set it to work by itself.
func (m *Manager) relocateUnderHA(ctx context.Context, guest *cluster.Guest, s Relocation) error {
	var asked, migrating bool
	failures := 0
	lastSign := time.Now()
	awaited := lifecycle.Awaited{What: fmt.Sprintf("the HA manager to migrate %s to %s", guest, s.To), Every: 300 * time.Millisecond}
	return lifecycle.Wait(ctx, awaited, func(ctx context.Context) (lifecycle.Seen, error) {
		now, err := m.guests.Locate(ctx, guest.Node, guest.VMID)
		if err != nil {
			return lifecycle.Seen{}, err
		}
		if migrating && now.Lock() != "migrate" && now.Node == guest.Node {
			failures++
		}
		migrating = now.Lock() == "migrate"
		switch {
		case now.IsBusy():
			lastSign = time.Now()
			lifecycle.Progress(ctx)
		case now.Node == s.To, !asked && now.Node != guest.Node:
			return lifecycle.Done()
		case failures >= haMigrationFailures || time.Since(lastSign) > HAPatience:
			return lifecycle.Seen{}, fmt.Errorf("the HA manager did not move %s to %s. Look at its tasks on %s, and at its HA rules", guest, s.To, guest.Node)
		case !asked:
			err = m.guests.ReadStatus(ctx, now)
			if err == nil && now.HeedsHACommands() {
				err = m.requestMigration(ctx, now, s)
				if err == nil {
					asked, lastSign = true, time.Now()
				}
			}
		}
		return lifecycle.Seen{State: fmt.Sprintf("on %s, lock: %s", now.Node, cmp.Or(now.Lock(), "none"))}, err
	})
}

func (m *Manager) requestMigration(ctx context.Context, guest *cluster.Guest, s Relocation) error {
	p, mapping := api.Params{}, "target-storage"
	if !guest.Kind.IsContainer {
		p, mapping = s.Params(ctx, guest), "targetstorage"
	}
	p["target"] = s.To
	var pairs []string
	for _, source := range input.SortedKeys(s.Storages) {
		pairs = append(pairs, source+":"+s.Storages[source])
	}
	if pairs != nil {
		p[mapping] = strings.Join(pairs, ",")
	}
	// An interrupted migration is left to finish: the next run waits for it.
	return m.cluster.API.Run(ctx, http.MethodPost, guest.Path("/migrate"), p, api.Watch{Progress: true})
}
