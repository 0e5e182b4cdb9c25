package livetest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

// apiRow is an object of a reply.
type apiRow map[string]any

func (r apiRow) text(key string) string {
	if r[key] == nil {
		return ""
	}
	return fmt.Sprint(r[key])
}

func (r apiRow) number(key string) int {
	n, _ := json.Number(r.text(key)).Int64()
	return int(n)
}

// send makes one call with the suite's token, sharing no code with the provider. The parameters are names and values in turn.
func (w *pve) send(out any, method, path string, parameters ...string) error {
	form := url.Values{}
	for pair := range slices.Chunk(parameters, 2) {
		form.Set(pair[0], pair[1])
	}
	address, body := w.endpoint+"/api2/json"+path, form.Encode()
	if (method == http.MethodGet || method == http.MethodDelete) && body != "" {
		address, body = address+"?"+body, ""
	}
	request, err := http.NewRequest(method, address, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "PVEAPIToken="+w.token)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	resp, err := (&http.Client{Transport: w.fence, Timeout: time.Minute}).Do(request)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(resp.Body)
		return fmt.Errorf("%s %s: %s %s", method, path, resp.Status, text)
	}
	decoder := json.NewDecoder(resp.Body)
	decoder.UseNumber()
	return decoder.Decode(&struct{ Data any }{out})
}

// call is send, and then waits for the task if there is one.
func (w *pve) call(method, path string, parameters ...string) error {
	var reply any
	err := w.send(&reply, method, path, parameters...)
	upid, _ := reply.(string)
	if err != nil || !strings.HasPrefix(upid, "UPID:") {
		return err
	}
	var task apiRow
	w.await(upid, func() bool {
		task = w.object(fmt.Sprintf("/nodes/%s/tasks/%s/status", strings.Split(upid, ":")[1], url.PathEscape(upid)))
		return task["status"] == "stopped"
	})
	if exit := task.text("exitstatus"); exit != "OK" && !strings.HasPrefix(exit, "WARNINGS") {
		return fmt.Errorf("%s %s: %s", method, path, exit)
	}
	return nil
}

// byHand makes a call below a VM's path, as an operator would.
func (w *pve) byHand(method string, vmid int, below string, parameters ...string) {
	w.t.Helper()
	require.NoError(w.t, w.call(method, w.path(vmid)+below, parameters...))
}

func (w *pve) await(what string, done func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(5 * time.Minute); !done(); time.Sleep(250 * time.Millisecond) {
		require.True(w.t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

func (w *pve) object(path string, parameters ...string) (row apiRow) {
	w.t.Helper()
	require.NoError(w.t, w.send(&row, http.MethodGet, path, parameters...))
	return row
}

func (w *pve) list(path string, parameters ...string) (rows []apiRow) {
	w.t.Helper()
	var err error
	w.await(path, func() bool {
		// The listing of a file storage or of Ceph fails while anybody frees an image on it.
		err = w.send(&rows, http.MethodGet, path, parameters...)
		return err == nil || !strings.Contains(err.Error(), "No such file or directory")
	})
	require.NoError(w.t, err)
	return rows
}

// guests returns the node of each guest in the test's share of the range.
func (w *pve) guests() map[int]string {
	nodes := map[int]string{}
	for _, row := range w.list("/cluster/resources", "type", "vm") {
		if w.fence.holds(row.number("vmid")) {
			nodes[row.number("vmid")] = row.text("node")
		}
	}
	return nodes
}

func (w *pve) path(vmid int) string {
	w.t.Helper()
	guests := w.list("/cluster/resources", "type", "vm")
	i := slices.IndexFunc(guests, func(row apiRow) bool { return row.number("vmid") == vmid })
	require.GreaterOrEqual(w.t, i, 0, "guest %d does not exist", vmid)
	return fmt.Sprintf("/nodes/%s/%s/%d", guests[i].text("node"), guests[i].text("type"), vmid)
}

// config returns what a resource's VM runs with, without pending changes.
func (w *pve) config(name string) apiRow {
	return w.object(w.path(w.id(name))+"/config", "current", "1")
}

func (w *pve) status(name string) apiRow { return w.object(w.path(w.id(name)) + "/status/current") }

// pending lists the keys that wait for a restart.
func (w *pve) pending(name string) (keys []string) {
	for _, row := range w.list(w.path(w.id(name)) + "/pending") {
		if row["pending"] != nil || row["delete"] != nil {
			keys = append(keys, row.text("key"))
		}
	}
	return keys
}

func (w *pve) nodes() []string {
	return slices.DeleteFunc([]string{w.node, w.secondNode}, func(node string) bool { return node == "" })
}

// volumes lists the disks of the test's VMIDs and the files that it uploaded, with a node that has each.
func (w *pve) volumes() map[string]string {
	found := map[string]string{}
	for _, node := range w.nodes() {
		for _, storage := range []string{w.storage, w.secondStorage, w.fileStorage} {
			for _, row := range w.list(fmt.Sprintf("/nodes/%s/storage/%s/content", node, storage)) {
				isDisk := row["content"] == "images" || row["content"] == "rootdir"
				if volume := row.text("volid"); w.fence.uploaded(volume) || (isDisk && w.fence.holds(row.number("vmid"))) {
					found[volume] = node
				}
			}
		}
	}
	return found
}

// startTasks counts the starts that a VMID has had. The server's own start after a reboot is one too.
func (w *pve) startTasks(vmid int) (ids []string) {
	for _, node := range w.nodes() {
		for _, row := range w.list("/nodes/"+node+"/tasks", "vmid", fmt.Sprint(vmid), "source", "all", "limit", "1000") {
			if row["type"] == "qmstart" || row["type"] == "vzstart" {
				ids = append(ids, row.text("upid"))
			}
		}
	}
	return ids
}
