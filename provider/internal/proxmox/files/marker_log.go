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

// A marker that has been removed leaves one trace: the node's log of that deletion names it.

// removalsSearched bounds the task logs that are read for a marker.
const removalsSearched = 32

// removedAfterWrite reports whether a marker was removed after the file was last written, which shows
// that the marker's run finished the file, unless another's was removed later: that run had taken the file over.
// markers has volume ids, or parts of them. If a request fails, the answer is no.
func (m *fileMarkers) removedAfterWrite(ctx context.Context, node, volid string, markers ...string) bool {
	return slices.ContainsFunc(markers, m.lastMarkerRemoval(ctx, node, volid, markers...).Mentions)
}

// forgetTakenOver is for a record whose run wrote a copy and ended before it had removed its marker.
// If another run has taken that copy over since, the record no longer counts it as finished, and so not as its own.
func (m *fileMarkers) forgetTakenOver(ctx context.Context) {
	for _, place := range input.SortedKeys(m.file.Copies) {
		if m.file.Marker == "" || !m.file.isFinishedAt(place) {
			continue
		}
		listed, err := m.list(ctx, place)
		if err != nil || listed.has(m.own()) {
			continue // The operation itself tells of a place that cannot be listed.
		}
		removal := m.lastMarkerRemoval(ctx, listed.node, m.file.Volume)
		if m.contested(listed) || (removal != nil && !removal.Mentions(m.own())) {
			m.file.Copies[place] = 0
		}
	}
}

// lastMarkerRemoval returns the log of the last removal, since a file was written, of any marker for it or of one that is given. It may be nil.
func (m *fileMarkers) lastMarkerRemoval(ctx context.Context, node, volid string, markers ...string) api.TaskLog {
	type file struct {
		VolID api.Text
		CTime api.Number
	}
	var files []file
	storage, content, _ := cluster.SplitFileVolume(volid)
	err := m.cluster.API.Get(ctx, api.Pathf("/nodes/%s/storage/%s/content", node, storage), api.Params{"content": content}, &files)
	i := slices.IndexFunc(files, func(f file) bool { return string(f.VolID) == volid })
	if err != nil || i < 0 || files[i].CTime == 0 {
		return nil
	}
	var removals []struct {
		UPID      api.UPID
		StartTime api.Number
	}
	query := api.Params{"source": "all", "typefilter": "imgdel", "since": files[i].CTime, "limit": 1000}
	if m.cluster.API.Get(ctx, api.Pathf("/nodes/%s/tasks", node), query, &removals) != nil {
		return nil
	}
	// The list has the newest first. The marker was removed soon after the file was written, so it is among the oldest.
	for _, removal := range removals[max(0, len(removals)-removalsSearched):] {
		if removal.StartTime <= files[i].CTime {
			continue
		}
		log, _ := m.cluster.API.TaskLog(ctx, removal.UPID, 0)
		match := markerInLog.FindStringSubmatch(strings.Join(log, "\n"))
		if slices.ContainsFunc(markers, log.Mentions) || (match != nil && match[2] == stemOf(volid)) {
			return log
		}
	}
	return nil
}

// recentlyFinished returns the stems of the listed files, other than except, that a run for this URN has finished
// recently. Nothing else reveals a file that a killed run made from an earlier source. Logs that cannot be read are skipped.
func (m *fileMarkers) recentlyFinished(ctx context.Context, listed listing, except string) (stems []string) {
	hasOthers := slices.ContainsFunc(listed.volumes(), func(volid string) bool {
		return stemOf(volid) != except && !markerName.MatchString(volid)
	})
	if !hasOthers {
		return nil
	}
	logs, _ := m.store.removals.Once(ctx, listed.node, func(ctx context.Context) (string, error) {
		return m.store.lastRemovals(ctx, listed.node), nil
	})
	for _, match := range markerInLog.FindAllStringSubmatch(logs, -1) {
		owner, stem := match[1], match[2]
		if owner == m.owner && stem != except && listed.fileNamed(stem) != "" {
			stems = collections.With(stems, stem)
		}
	}
	return stems
}

var markerInLog = regexp.MustCompile(markerPrefix + `([0-9a-f]{16})-[0-9a-f]{8}-[0-9a-f]{6}-([\w.-]+)\.(?:iso|raw|tar\.gz)`)

// lastRemovals returns the logs of a node's last deletions of files, as one text.
func (st *Store) lastRemovals(ctx context.Context, node string) string {
	var (
		removals []struct{ UPID api.UPID }
		lines    []string
	)
	query := api.Params{"source": "all", "typefilter": "imgdel", "limit": removalsSearched}
	_ = st.cluster.API.Get(ctx, api.Pathf("/nodes/%s/tasks", node), query, &removals)
	for _, removal := range removals {
		log, _ := st.cluster.API.TaskLog(ctx, removal.UPID, 0)
		lines = append(lines, log...)
	}
	return strings.Join(lines, "\n")
}
