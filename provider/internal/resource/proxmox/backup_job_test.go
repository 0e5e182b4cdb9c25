package proxmox_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const jobToken = "virt:proxmox:BackupJob"

// nightly declares a job on nas1. The given inputs override those, and nil drops one.
func nightly(inputs props) pt.Resource {
	return pt.Resource{Type: jobToken, Inputs: vm(props{"schedule": "02:00", "storage": "nas1"}, inputs).Inputs}
}

// theirJob makes a job by hand, which a destroy must leave.
func (w *world) theirJob(id string, parameters ...string) {
	w.byHand(http.MethodPost, "/cluster/backup", slices.Concat([]string{"id", id, "schedule", "sat 03:00", "storage", "nas1"}, parameters)...)
	w.found.BackupJobs = append(w.found.BackupJobs, id)
}

func backupJobCases() []inputCase {
	job := func(path, key string, values ...any) inputCase { return inputWith(path, "job:"+key, values...) }
	cases := slices.Concat([]inputCase{
		job("vmIds", "vmid", list{201, 200}, "200,201", list{200}, "200").needed(),
		job("pool", "pool", "red", "red", "blue", "blue").needed(),
		job("all", "all", true, "1").needed(),
	}, beside(list{"all", true},
		job("name", "all", "red", "1", "blue", "1").leaves("1"),
		job("schedule", "schedule", "sat 02:00", "sat 02:00", "mon..fri 8,20:30", `mon\.\.fri 8,20:30`).needed(),
		job("storage", "storage", "nas1", "nas1", "local", "local"),
		job("exclude", "exclude", list{201, 200}, "200,201", list{}, "", list{200}, "200"),
		job("mode", "mode", "stop", "stop", "Snapshot", "snapshot"),
		job("compression", "compress", "none", "0", "gzip", "gzip"),
		job("enabled", "enabled", false, "0", true, "1"),
		job("repeatMissed", "repeat-missed", true, "1", false, "0"),
		job("comment", "comment", "a: b, é", "a: b, é", "c", "c"),
		job("keep.all", "prune-backups", true, "keep-all=1"),
		job("notification.mode", "notification-mode", "notification-system", "notification-system", "legacy-sendmail", "legacy-sendmail"),
		job("notification.mailTo", "mailto", list{"root", "a@example.com"}, `a@example\.com,root`, list{}, "", list{"b"}, "b")),
		beside(list{"all", true, "storage", "nas1"},
			job("notes", "notes-template", "{{guestname}}\r\nC:\\new", `\{\{guestname\}\}\\nC:\\\\new`, "x, y", "x, y")),
		beside(list{"all", true, "notification.mailTo", list{"root"}},
			job("notification.mailOn", "mailnotification", "failure", "failure", "always", "always")))
	for _, period := range []string{"last", "hourly", "daily", "weekly", "monthly", "yearly"} {
		cases = append(cases, beside(list{"all", true}, job("keep."+period, "prune-backups", 3, "keep-"+period+"=3", 5, "keep-"+period+"=5"))...)
	}
	for i := range cases {
		cases[i].token = jobToken
	}
	return beside(list{"schedule", "02:00"}, cases...)
}

func TestABackupJobChangesHowItChoosesGuestsAndWhatItKeeps(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := program{"vm": vm(blank), "team": poolOf(nil)}
		for _, step := range []struct {
			inputs props
			want   map[string]string
		}{
			{props{"vmIds": list{pt.Ref{Resource: "vm", Output: "vmId"}, 9000}, "keep": props{"all": true}}, pairs("vmid", "100,9000", "prune-backups", "keep-all=1")},
			{props{"all": true, "exclude": list{9000}, "keep": props{"last": 2, "daily": 7}}, pairs("all", "1", "exclude", "9000", "prune-backups", "keep-daily=7,keep-last=2")},
			{props{"pool": pt.Ref{Resource: "team", Output: "name"}, "keep": props{"daily": 7, "last": 0}}, pairs("pool", "team", "prune-backups", "keep-daily=7,keep-last=0")},
			{props{"vmIds": list{100}, "all": false, "keep": props{"all": true}}, pairs("vmid", "100", "prune-backups", "keep-all=1")},
			{props{"all": true}, pairs("all", "1")},
		} {
			p["1st job"] = nightly(step.inputs)
			assert.Empty(t, w.Preview(p).Warnings)
			assert.Empty(t, w.up(p).Warnings)
			for key, value := range pairs("schedule", "02:00", "storage", "nas1", "compress", "zstd", "enabled", "1") {
				step.want[key] = value
			}
			assert.Equal(t, step.want, w.cluster.BackupJob("backup-job-1st-job"))
		}
		w.end(p)
	})
}

func TestABackupJobThatCouldNotWorkIsRefused(t *testing.T) {
	all := func(inputs props) program { return program{"job": nightly(vm(props{"all": true}, inputs).Inputs)} }
	simulate(t, sim.Options{Version: "9.2"}, func(w *world) {
		w.refused(all(props{"notification": props{"mailOn": "failure"}}), "notification.mailOn: has no effect without a recipient")
		w.refused(all(props{"notification": props{"mode": "notification-system", "mailTo": list{"root"}}}), "notification.mode: ", "ignores mailTo")
		w.refused(all(props{"notification": props{"mailTo": list{"a@b, c@d"}}}), "List each address")
		w.refused(all(props{"vmIds": list{100}}), "Keep one of all and vmIds")
		w.refused(all(props{"all": nil, "vmIds": list{}}), "vmIds: the job has no guest")
		w.refused(all(props{"all": nil, "vmIds": list{100}, "exclude": list{101}}), "exclude: ")
		w.refused(all(props{"keep": props{"all": true, "last": 1}}), "keep.all: ")
		w.refused(all(props{"keep": props{"last": 0}}), "keep: has no count above zero")
		w.refused(all(props{"notes": "{{name}}"}), "notes: ", "guestname")
		w.refused(all(props{"notes": "x", "storage": nil}), "notes: ", "Add storage")
		w.refused(all(props{"comment": "two\nlines"}), "comment: must be a single line")
		w.refused(all(props{"schedule": "0 2 * * *"}), "schedule: ", "cron")
		w.refused(all(props{"name": "1st"}), "name: ", "Begin with a letter")
		for phrase, inputs := range map[string]props{
			`Did you mean "nas1"`: {"storage": "nas2"}, `does not take content of type "backup"`: {"storage": "cephpool"}, "no pool dev": {"all": nil, "pool": "dev"},
		} {
			assert.Contains(t, w.Preview(all(inputs)).Said(), phrase)
			assert.Empty(t, w.writes(func() { w.fails(w.Up(all(inputs)), phrase) }))
		}
		assert.Empty(t, w.Names())
	})
}

func TestSomebodyElsesBackupJobIsImportedButNeverAdopted(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.byHand(http.MethodPost, "/cluster/backup", "id", "job", "schedule", "sat 03:00", "storage", "nas1", "vmid", "9000, 120", "compress", "1",
			"mailnotification", "always", "notification-mode", "notification-system", "prune-backups", "keep-weekly=4", "bwlimit", "1000", "comment", "theirs")
		p := program{"job": nightly(props{"all": true})}
		assert.Contains(t, w.Preview(p).Said(), "backup job job already exists")
		w.fails(w.Up(p), "already exists", "pulumi import virt:proxmox:BackupJob")

		imported, err := w.Import("job", jobToken, "job")
		require.NoError(t, err)
		assert.Equal(t, props{
			"name": "job", "schedule": "sat 03:00", "storage": "nas1", "vmIds": list{9000, 120}, "compression": "lzo", "enabled": true,
			"notification": props{"mode": "notification-system"}, "keep": props{"weekly": 4}, "comment": "theirs",
		}, imported.Inputs)
		assert.Empty(t, w.writes(func() { w.up(program{"job": imported}) }))

		w.refused(program{"job": nightly(props{"all": true, "notification": props{"mailTo": list{"root"}}})}, "notification.mode: the job has the mode")
		p = program{"job": nightly(props{"vmIds": list{120, 9000}, "keep": props{"last": 1}})}
		w.up(p)
		job := w.cluster.BackupJob("job")
		assert.Equal(t, []string{"keep-last=1,keep-weekly=4", "1000", "theirs", "9000, 120"}, []string{job["prune-backups"], job["bwlimit"], job["comment"], job["vmid"]})

		w.byHand(http.MethodPut, "/cluster/backup/job", "all", "1", "prune-backups", "keep-all=1")
		assert.ElementsMatch(t, []string{"vmIds", "keep.last"}, w.Refresh().Paths("job"))
		w.up(p)
		assert.Equal(t, "keep-last=1", w.cluster.BackupJob("job")["prune-backups"])
		w.end(p)
	})
}

func TestABackupJobWarnsOnlyOfPruningThatIsReal(t *testing.T) {
	spec := sim.DefaultSpec()
	for day := 1; day <= 3; day++ {
		for _, vmid := range []int{9000, 555} {
			spec.Volumes = append(spec.Volumes, sim.VolumeSpec{ID: fmt.Sprintf("nas1:backup/vzdump-qemu-%d-2020_01_0%d-02_00_00.vma.zst", vmid, day)})
		}
	}
	simulate(t, sim.Options{Spec: spec}, func(w *world) {
		warned := func(inputs props) string {
			result := w.Preview(program{"job": nightly(vm(props{"all": true}, inputs).Inputs)})
			require.NoError(t, result.Err())
			return strings.Join(result.Warnings["job"], "\n")
		}
		assert.Regexp(t, `deletes at least 1 of .* nas1:backup/vzdump-qemu-9000-2020_01_01-02_00_00.vma.zst\. `, warned(props{"keep": props{"last": 2}}))
		assert.Empty(t, warned(props{"keep": props{"last": 5}}))
		assert.Empty(t, warned(nil))
		assert.Empty(t, warned(props{"keep": props{"last": 2}, "exclude": list{9000}}))
		assert.Empty(t, warned(props{"keep": props{"last": 2}, "enabled": false}))

		w.theirJob("monthly", "vmid", "9000", "prune-backups", "keep-monthly=12")
		assert.Contains(t, warned(props{"keep": props{"last": 5}}), "backup job monthly also backs guest 9000 up to nas1, with keep-monthly=12")
		assert.Empty(t, warned(props{"keep": props{"last": 5}, "storage": "local"}))
		w.byHand(http.MethodPut, "/cluster/backup/monthly", "prune-backups", "keep-last=5,keep-daily=0")
		assert.Empty(t, warned(props{"keep": props{"last": 5}}))
	})
}

func TestABackupJobsCreateCanBeStoppedAnywhere(t *testing.T) {
	prepare := func(*world) program { return program{"job": nightly(props{"all": true, "comment": "ours"})} }
	stopAtEachRequest(t, (*world).Kill, prepare, func(w *world, p program, finished bool) {
		if finished {
			w.fails(w.Up(p), "pulumi import virt:proxmox:BackupJob NAME job")
			return
		}
		w.up(p)
		assert.Equal(t, "ours", w.cluster.BackupJob("job")["comment"])
		w.end(p)
	})
}
