package proxmox_test

import (
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// recipe returns the code under a heading of the manual's page on recovery.
func (w *world) recipe(heading string) string {
	page, err := os.ReadFile("../../../../docs/recovery.md")
	require.NoError(w.t, err)
	m := regexp.MustCompile("(?s)# " + heading + ".*?```\\w+\n(.*?)```").FindSubmatch(page)
	require.NotNil(w.t, m, "the manual has no code under %q", heading)
	return string(m[1])
}

// editedBy returns a program with the resources of a recipe, and with a real backup for the one that it names.
func (w *world) editedBy(heading string, p program, backup string) program {
	var resources map[string]struct {
		Type       string
		Properties props
	}
	text := regexp.MustCompile(`nas1:backup/[^"]+`).ReplaceAllString(w.recipe(heading), backup)
	require.NoError(w.t, yaml.Unmarshal([]byte(text), &resources))
	edited := maps.Clone(p)
	for name, r := range resources {
		edited[name] = pt.Resource{Type: r.Type, Inputs: withRefs(r.Properties).(props)}
	}
	return edited
}

// withRefs turns each ${resource.output} into a reference.
func withRefs(value any) any {
	switch v := value.(type) {
	case props:
		for key := range v {
			v[key] = withRefs(v[key])
		}
	case list:
		for i := range v {
			v[i] = withRefs(v[i])
		}
	case string:
		if m := regexp.MustCompile(`^\$\{([^.]+)\.(.+)\}$`).FindStringSubmatch(v); m != nil {
			return pt.Ref{Resource: m[1], Output: m[2]}
		}
	}
	return value
}

// beforeALoss applies the manual's first program. Both disks hold "last night" in the backup, and "today" now.
func (w *world) beforeALoss(storage string) (p program, backup string) {
	p = w.editedBy("Restoring", program{}, "")
	w.up(p)
	write := func(token string) {
		require.NoError(w.t, w.cluster.Write(120, "scsi0", token))
		require.NoError(w.t, w.cluster.Write(120, "scsi1", token))
	}
	write("last night")
	w.backUpByHand(120, storage)
	write("today")
	return p, column(w.backupsListed(props{"vmId": 120}), "volume")[0]
}

// requireRecovered requires that db runs with the given data and a seed, is still backed up, and can be destroyed without a trace.
func (w *world) requireRecovered(p program, disk, system, data string) {
	db := w.vm("db")
	require.Equal(w.t, []string{"running", system, data}, []string{db.Status, db.Volumes["scsi0"].Token, db.Volumes["scsi1"].Token})
	require.Equal(w.t, w.Output(disk, "volume"), db.Volumes["scsi1"].ID)
	require.Len(w.t, w.seeds(), 1)
	require.Contains(w.t, db.Config["ide0"], w.seeds()[0].ID)
	require.Equal(w.t, "120", w.cluster.BackupJob("nightly")["vmid"])
	require.Len(w.t, w.cluster.VMs(), 3, "the template, db and one holder")
	w.RequireSettled(p)
	w.destroyButBackups()
}

func TestTheRecipeForALostVM(t *testing.T) {
	onEachBackupStorage(t, func(t *testing.T, w *world, storage string) {
		first, backup := w.beforeALoss(storage)
		original := w.vm("db")
		w.loseByHand(120)

		assert.Equal(t, "delete", w.Refresh().Ops["db"])
		w.up(w.editedBy("A lost VM", first, backup))
		restored := w.vm("db")
		assert.Equal(t, []string{original.Config["smbios1"], original.Config["net0"]}, []string{restored.Config["smbios1"], restored.Config["net0"]})
		assert.Equal(t, "last night", restored.Volumes["unused0"].Token)
		first["db"].Inputs["rebuild"] = "auto"
		w.up(first)
		assert.Equal(t, 1, w.vm("db").Boots)
		w.requireRecovered(first, "data", "last night", "today")
	})
}

func TestTheRecipeForRollingAVMBack(t *testing.T) {
	onEachBackupStorage(t, func(_ *testing.T, w *world, storage string) {
		first, backup := w.beforeALoss(storage)
		p := w.editedBy("A lost VM", first, backup)
		db := p["db"]
		db.ReplaceOnChanges = []string{"restore"}
		p["db"] = db
		w.up(p)
		w.up(first)
		w.requireRecovered(first, "data", "last night", "today")
	})
}

func TestTheRecipeForALostDisk(t *testing.T) {
	for name, lose := range map[string]func(w *world){
		"its data is ruined": func(w *world) { require.NoError(w.t, w.cluster.Write(120, "scsi1", "ruined")) },
		"its volume is freed": func(w *world) {
			w.byHand(http.MethodDelete, "/nodes/pve1/storage/cephpool/content/"+w.Output("data", "volume").(string))
		},
		"its holder is destroyed": func(w *world) {
			w.setByHand(w.holder().ID, "protection", "0")
			w.byHand(http.MethodDelete, w.path(w.holder().ID, ""))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEachBackupStorage(t, func(t *testing.T, w *world, storage string) {
				first, backup := w.beforeALoss(storage)
				lose(w)

				p := w.editedBy("A lost Disk", first, backup)
				w.MustUp(p)
				assert.Zero(t, w.vm("rescue").Boots)
				delete(p, "rescue")
				delete(p, "data")
				delete(p["data-2"].Inputs, "image")
				w.up(p)
				w.requireRecovered(p, "data-2", "today", "last night")
			})
		})
	}
}

func TestTheRecipeForALostStateFile(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p, _ := w.beforeALoss("nas1")
		before := w.vm("db")
		for _, name := range w.Names() {
			w.Forget(name)
		}

		for line := range strings.Lines(strings.TrimSpace(w.recipe("A lost state file"))) {
			words := strings.Fields(line)
			require.Len(t, words, 6)
			_, err := w.Import(words[4], words[3], words[5])
			require.NoError(t, err)
		}
		for name, op := range w.Preview(p).Ops {
			assert.Equal(t, "update", op, name)
		}
		w.up(p)
		assert.Equal(t, before.Boots, w.vm("db").Boots)
		assert.Equal(t, before.Config["ide0"], w.vm("db").Config["ide0"], "another seed could run the first-boot setup again")
		w.requireRecovered(p, "data", "today", "today")
	})
}

// documentedPrivileges reads those of a feature from the manual's table.
func documentedPrivileges(t *testing.T, feature string) []string {
	manual, err := os.ReadFile("../../../../docs/connecting.md")
	require.NoError(t, err)
	row := regexp.MustCompile(`(?m)^\| ` + feature + `.*`).Find(manual)
	privileges := regexp.MustCompile(`\b[A-Z]\w+\.[A-Z]\w+`).FindAllString(string(row), -1)
	require.NotEmpty(t, privileges, "the manual names no privilege for %s", feature)
	return privileges
}

func TestRestoresAndBackupJobsNeedJustTheDocumentedPrivileges(t *testing.T) {
	job, pooled := documentedPrivileges(t, "`BackupJob`"), documentedPrivileges(t, "A `BackupJob` with a `pool`")
	for name, c := range map[string]struct {
		privileges []string
		declare    func(w *world) program
	}{
		"restore":          {documentedPrivileges(t, "`restore`"), func(w *world) program { return one(from(w.backedUpBystander("nas1"))) }},
		"restore from PBS": {documentedPrivileges(t, "`restore`"), func(w *world) program { return one(from(w.backedUpBystander("pbs"))) }},
		"a job":            {job, func(*world) program { return program{"job": nightly(props{"all": true, "keep": props{"last": 3}})} }},
		"a job of a pool": {slices.Concat(job, pooled), func(w *world) program {
			w.byHand(http.MethodPost, "/pools", "poolid", "prod")
			w.keep()
			return program{"job": nightly(props{"pool": "prod"})}
		}},
	} {
		for _, missing := range append([]string{"nothing"}, c.privileges...) {
			t.Run(name+" without "+missing, func(t *testing.T) {
				granted := slices.DeleteFunc(slices.Concat(documentedRole(t, "Pulumi"), c.privileges), func(p string) bool { return p == missing })
				simulate(t, withBackupServer(), func(w *world) {
					p := c.declare(w)
					w.setEnv("PROXMOX_VE_API_TOKEN", w.token(sim.Grant{Path: "/", Privileges: granted}))
					if missing != "nothing" {
						w.fails(w.Up(p), missing)
						return
					}
					w.up(p)
					w.end(p)
				})
			})
		}
	}
}
