package cluster

import (
	"cmp"
	"context"
	"net/url"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// An Archive is what the backup of a guest says about its content.
type Archive struct {
	Backup
	// Guest is the guest as it was backed up, without our marks. It must not be written to.
	Guest *Guest
	// Disks has the disks whose data it holds, by slot. That of a container does not say.
	Disks map[string]ArchivedDisk
}

// ArchivedDisk is where a disk was, and so where a restore puts it unless it is given a storage.
type ArchivedDisk struct{ Storage, Format string }

// ReadArchive reads the config in a backup. That needs VM.Backup on the VMID that it had.
func (c *Cluster) ReadArchive(ctx context.Context, b Backup) (*Archive, error) {
	var text string
	if err := c.API.Get(ctx, api.Pathf("/nodes/%s/vzdump/extractconfig", b.Node), api.Params{"volume": b.ID}, &text); err != nil {
		return nil, err
	}
	return parseArchive(b, text), nil
}

// parseArchive follows parse_vm_config and parse_backup_hints in QemuServer.pm.
func parseArchive(b Backup, text string) *Archive {
	a := &Archive{Backup: b, Guest: &Guest{Kind: KindOf(b.Container), VMID: b.VMID, Node: b.Node, Live: Config{}, Pending: Config{}}, Disks: map[string]ArchivedDisk{}}
	var notes []string
	inSection := false
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		key, value, isKey := strings.Cut(line, ":")
		switch hint := strings.Split(line, ":"); {
		case key == "#qmdump#map" && len(hint) >= 5:
			a.Disks[hint[1]] = ArchivedDisk{Storage: cmp.Or(hint[3], "local"), Format: cmp.Or(hint[4], "raw")}
		case inSection, strings.HasPrefix(line, "#qmdump#"), strings.HasPrefix(line, "#vzdump#"):
		case strings.HasPrefix(line, "["):
			inSection = true
		case strings.HasPrefix(line, "#"):
			plain, err := url.PathUnescape(line[1:])
			if err != nil {
				plain = line[1:]
			}
			notes = append(notes, plain)
		case isKey:
			a.Guest.Live[key] = strings.TrimSpace(value)
		}
	}
	a.Guest.Live.Set(Location{Key: "description"}, strings.Join(notes, "\n"))
	a.Guest.TakeMarks()
	return a
}

// IsRestoreStub reports whether the guest is what stands for a VM while it is restored, and stays if that fails.
// It has no lock unless the backup is on a backup server, and nothing in it says whose it is. No create makes a VM so bare.
func (g *Guest) IsRestoreStub() bool {
	isMore := func(key string) bool {
		return g.Live.Has(key) && key != "lock" && (key != "memory" || g.Live[key] != "128")
	}
	return !g.Predicted && !g.Kind.IsContainer && len(g.Live.Keys(isMore)) == 0 && len(g.Pending) == 0
}
