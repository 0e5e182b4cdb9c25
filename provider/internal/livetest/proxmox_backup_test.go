package livetest

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

func (w *pve) backupPath(volume string) string {
	return fmt.Sprintf("/nodes/%s/storage/%s/content/%s", w.node, w.fileStorage, url.PathEscape(volume))
}

// watchBackups skips the test unless the file storage takes backups. It returns a function
// that lists those which the test's VMIDs have got since, and deletes them when the test ends.
func (w *pve) watchBackups() func() []string {
	if !slices.Contains(strings.Split(w.object("/storage/"+w.fileStorage).text("content"), ","), "backup") {
		w.t.Skipf("storage %s does not take backups", w.fileStorage)
	}
	earlier := map[string]bool{}
	added := func() []string {
		found := map[string]bool{}
		for _, row := range w.list(fmt.Sprintf("/nodes/%s/storage/%s/content", w.node, w.fileStorage), "content", "backup") {
			if volume := row.text("volid"); w.fence.holds(row.number("vmid")) && !earlier[volume] {
				found[volume] = true
			}
		}
		return slices.Sorted(maps.Keys(found))
	}
	for _, volume := range added() {
		earlier[volume] = true
	}
	w.t.Cleanup(func() {
		for _, volume := range added() {
			assert.NoError(w.t, w.call(http.MethodPut, w.backupPath(volume), "protected", "0"))
			assert.NoError(w.t, w.call(http.MethodDelete, w.backupPath(volume)))
		}
	})
	return added
}

func TestProxmoxBackupIsTakenChangedImportedAndDeleted(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		backups, p := w.watchBackups(), w.booting(pt.Props{"name": pveMark + "-backed-up"})
		backup := func(inputs pt.Props) pt.Resource {
			return pt.Resource{Type: "virt:proxmox:Backup", Inputs: overlaid(pt.Props{"vmId": pt.Ref{Resource: "vm", Output: "vmId"}, "storage": w.fileStorage}, inputs)}
		}
		const notes = "{{vmid}} \\x, é\nsecond line"
		p["a"], p["b"] = backup(pt.Props{"notes": notes}), backup(pt.Props{"compression": "none", "protected": false})
		assert.Empty(t, w.up(p).Warnings)
		a, b := w.Output("a", "volume").(string), w.Output("b", "volume").(string)
		require.ElementsMatch(t, []string{a, b}, backups())
		assert.Equal(t, notes, w.object(w.backupPath(a)).text("notes"))
		assert.Equal(t, 1, w.object(w.backupPath(a)).number("protected"))
		assert.Equal(t, 0, w.object(w.backupPath(b)).number("protected"))

		listed, err := w.Invoke("virt:proxmox:getBackups", pt.Props{"vmId": w.id("vm"), "storage": w.fileStorage})
		require.NoError(t, err)
		assert.Equal(t, backups()[1], listed["backups"].([]any)[0].(pt.Props)["volume"])

		w.Forget("b")
		_, err = w.Import("b", p["b"].Type, b)
		require.NoError(t, err)
		p["a"], p["b"] = backup(nil), backup(pt.Props{"protected": true})
		w.up(p)
		assert.Empty(t, w.object(w.backupPath(a)).text("notes"))
		delete(p, "b")
		w.up(p)
		assert.Equal(t, []string{a}, backups())
		w.destroy()
		assert.Empty(t, backups())
	})
}

func TestProxmoxSafetyBackupPrecedesADropAndSurvivesAKilledDestroy(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		backups := w.watchBackups()
		safe := pt.Props{"safetyBackup": pt.Props{"storage": w.fileStorage}, "removedDisks": "delete"}
		config := func(volume string) (text string) {
			require.NoError(t, w.send(&text, http.MethodGet, "/nodes/"+w.node+"/vzdump/extractconfig", "volume", volume))
			return text
		}
		w.up(w.booting(safe, pveDisk("scsi1", pt.Props{"storage": w.storage, "size": "4M"})))
		w.awaitBoot("vm")
		said := w.up(w.booting(safe)).Said()
		require.Len(t, backups(), 1)
		assert.Contains(t, said, backups()[0])
		assert.Contains(t, config(backups()[0]), "#qmdump#map:scsi1:")
		assert.NotContains(t, w.config("vm"), "unused0")

		w.awaitBoot("vm")
		w.fence.after("/vzdump", w.Kill)
		require.Error(t, w.Destroy().Err())
		said = w.destroy().Said()
		require.Len(t, backups(), 2)
		assert.Contains(t, said, backups()[1])
		assert.Contains(t, config(backups()[1]), "#qmdump#map:scsi0:")
		assert.Equal(t, 1, w.object(w.backupPath(backups()[1])).number("protected"))
	})
}
