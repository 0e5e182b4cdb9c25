package files

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// removedAfterWrite reports whether a marker with one of these texts in its id was removed after the file was last written.
// What cannot be asked is no proof.
func (m *fileMarkers) removedAfterWrite(ctx context.Context, node, volid string, markers ...string) bool {
	type file struct {
		VolID api.Text
		CTime api.Number
	}
	var files []file
	storage, content, _ := cluster.SplitFileVolume(volid)
	err := m.cluster.API.Get(ctx, api.Pathf("/nodes/%s/storage/%s/content", node, storage), api.Params{"content": content}, &files)
	i := slices.IndexFunc(files, func(f file) bool { return string(f.VolID) == volid })
	if err != nil || i < 0 || files[i].CTime == 0 {
		return false
	}
	var removals []struct {
		UPID      api.UPID
		StartTime api.Number
	}
	query := api.Params{"source": "all", "typefilter": "imgdel", "since": files[i].CTime, "limit": 1000}
	if m.cluster.API.Get(ctx, api.Pathf("/nodes/%s/tasks", node), query, &removals) != nil {
		return false
	}
	// The list has the newest first, and ours came soon after the file.
	for _, removal := range removals[max(0, len(removals)-removalsSearched):] {
		if removal.StartTime <= files[i].CTime {
			continue
		}
		log, _ := m.cluster.API.TaskLog(ctx, removal.UPID, 0)
		if slices.ContainsFunc(markers, log.Mentions) {
			return true
		}
	}
	return false
}

// recentlyFinished lists the stems of the files on a shelf, other than one, whose markers for this URN are among the node's last removals.
// Only those logs tell of a file that a killed run finished from another source. What cannot be asked is left out.
func (m *fileMarkers) recentlyFinished(ctx context.Context, listed listing, except string) (stems []string) {
	hasOthers := slices.ContainsFunc(input.SortedKeys(listed.sizes), func(volid string) bool {
		return stemOf(volid) != except && !markerName.MatchString(volid)
	})
	if !hasOthers {
		return nil
	}
	logs, _ := m.store.removals.Once(ctx, listed.node, func(ctx context.Context) (string, error) { return m.store.lastRemovals(ctx, listed.node), nil })
	for _, match := range markerInLog.FindAllStringSubmatch(logs, -1) {
		if stem := match[2]; match[1] == m.owner && stem != except && listed.fileNamed(stem) != "" {
			stems = collections.With(stems, stem)
		}
	}
	return stems
}

var markerInLog = regexp.MustCompile(markerPrefix + `([0-9a-f]{16})-[0-9a-f]{8}-[0-9a-f]{6}-([\w.-]+)\.(?:iso|raw)`)

func (st *Store) lastRemovals(ctx context.Context, node string) string {
	var (
		removals []struct{ UPID api.UPID }
		lines    []string
	)
	_ = st.cluster.API.Get(ctx, api.Pathf("/nodes/%s/tasks", node), api.Params{"source": "all", "typefilter": "imgdel", "limit": removalsSearched}, &removals)
	for _, removal := range removals {
		log, _ := st.cluster.API.TaskLog(ctx, removal.UPID, 0)
		lines = append(lines, log...)
	}
	return strings.Join(lines, "\n")
}
