package proxmox

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// vmMedia is what a VM has in its CD drives.
type vmMedia []seedDrive

// seedDrive is a CD drive with an ISO in it.
type seedDrive struct {
	vmid         int
	node, slot   string
	volid        string
	value        string
	configDigest string
	// boot is the VM's boot setting, with any pending change.
	boot string
	// leaving is set if a pending change takes the ISO out at the VM's next start.
	leaving bool
}

var isoInDrive = regexp.MustCompile(`(?:^|,)(?:file=|volume=)?([^,=]+:iso/[^,]+)`)

// driveSearch reads the drives of the cluster's VMs, as they are since it started.
type driveSearch struct {
	cluster *Cluster
	started time.Time
	// changed holds when we last wrote to a VM.
	changed map[int]time.Time
}

func (c *Cluster) newDriveSearch() driveSearch {
	return driveSearch{c, time.Now(), map[int]time.Time{}}
}

// drivesWith finds the drives that hold a copy. Only the VMs' own configurations tell.
// If some VM cannot be asked, it returns what the others have, and an error.
func (d driveSearch) drivesWith(ctx context.Context, at fileCopy) ([]seedDrive, error) {
	site, err := d.cluster.siteSince(ctx, d.started)
	if err != nil {
		return nil, err
	}
	vmids := slices.Sorted(maps.Keys(site.guests))
	found := make([]vmMedia, len(vmids))
	var group errgroup.Group
	group.SetLimit(requestsPerNode)
	for i, vmid := range vmids {
		guest := site.guests[vmid]
		if guest.Container || at.Place != everyNode && at.Place != guest.Node {
			continue
		}
		since := cmp.Or(d.changed[vmid], d.started)
		group.Go(func() (err error) {
			found[i], err = d.cluster.files.media.Since(ctx, fmt.Sprint(vmid), since, func(ctx context.Context) (vmMedia, error) {
				return d.cluster.mediaOf(ctx, site, guest)
			})
			return err
		})
	}
	err = group.Wait()
	return slices.DeleteFunc(slices.Concat(found...), func(drive seedDrive) bool { return drive.volid != at.Volume }), err
}

func (c *Cluster) mediaOf(ctx context.Context, s *site, guest Guest) (vmMedia, error) {
	if !s.nodes[guest.Node].Online {
		return nil, fmt.Errorf("cannot ask VM %d on %s: %w", guest.VMID, guest.Node, errNodeDown)
	}
	var rows []struct {
		Key, Value, Pending text
		Delete              number
	}
	err := c.get(ctx, pathf("/nodes/%s/qemu/%d/pending", guest.Node, guest.VMID), nil, &rows)
	if notOnNode(err) {
		if s, err = c.siteSince(ctx, time.Now()); err != nil {
			return nil, err
		}
		if moved, ok := s.guests[guest.VMID]; ok && !moved.Container && moved.Node != guest.Node {
			return c.mediaOf(ctx, s, moved)
		}
	}
	var (
		media    vmMedia
		settings = map[text]string{}
	)
	for _, row := range rows {
		next := cmp.Or(row.Pending, row.Value)
		if row.Delete == 0 {
			settings[row.Key] = string(next)
		}
		if bus, _ := lifecycle.SplitSlot(string(row.Key)); bus != "ide" && bus != "sata" && bus != "scsi" {
			continue
		}
		for _, value := range slices.Compact([]text{row.Value, next}) {
			if match := isoInDrive.FindStringSubmatch(string(value)); match != nil {
				media = append(media, seedDrive{
					vmid: guest.VMID, node: guest.Node, slot: string(row.Key), volid: match[1], value: string(value),
					leaving: row.Delete != 0 || value != next,
				})
			}
		}
	}
	for i := range media {
		media[i].configDigest, media[i].boot = settings["digest"], settings["boot"]
	}
	return media, err
}

// changeSeedDrive puts another ISO in a drive. A running VM takes that at once.
type changeSeedDrive struct {
	seedDrive
	to string
}

func (s changeSeedDrive) String() string {
	return fmt.Sprintf("swap the seed in %s of VM %d", s.slot, s.vmid)
}

func (s changeSeedDrive) Apply(ctx context.Context, j *standaloneSeedJob) error {
	options := slices.DeleteFunc(strings.Split(s.value, ","), func(option string) bool {
		return strings.HasSuffix(option, s.volid) || strings.HasPrefix(option, "size=")
	})
	p := params{s.slot: strings.Join(append([]string{s.to}, options...), ",")}
	if s.configDigest != "" {
		p["digest"] = s.configDigest
	}
	err := s.configure(ctx, j.Cluster, p)
	if err == nil || ctx.Err() != nil || lifecycle.ClassOf(err) == lifecycle.Uncertain {
		s.restoreBootOrder(ctx, j.Cluster)
	}
	j.changed[s.vmid] = time.Now()
	if notOnNode(err) {
		return lifecycle.Classify(lifecycle.Unavailable, err)
	}
	return err
}

func (d seedDrive) configure(ctx context.Context, c *Cluster, p params) error {
	return c.run(ctx, http.MethodPost, pathf("/nodes/%s/qemu/%d/config", d.node, d.vmid), p, watch{})
}

// restoreBootOrder undoes the server's habit of appending every CD drive that is written to
// the boot order. It takes a second request, since the keys of one are handled in any order.
func (d seedDrive) restoreBootOrder(ctx context.Context, c *Cluster) {
	_, order, ordered := strings.Cut(d.boot, "order=")
	if !ordered || slices.Contains(SplitList(order), d.slot) {
		return
	}
	cleanup, cancel := lifecycle.Cleanup(ctx)
	defer cancel()
	restore := func(ctx context.Context) error { return d.configure(ctx, c, params{"boot": d.boot}) }
	if err := lifecycle.Retry(cleanup, lifecycle.Attempt{Repeatable: true, Do: restore}); err != nil {
		lifecycle.Warnf(ctx, "Proxmox may have added %s to the end of the boot order of VM %d, and it could not be taken out: %v", d.slot, d.vmid, err)
	}
}
