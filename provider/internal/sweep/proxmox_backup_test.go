package sweep

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func backupScenarios() (all []scenario) {
	plain := pveVM(blank)
	for _, storage := range []string{"local", "pbs"} {
		with := func(inputs props) program {
			return program{"web": plain, "copy": declare("proxmox:Backup", props{"vmId": ref{Resource: "web", Output: "vmId"}, "storage": storage}, inputs)}
		}
		first := with(props{"notes": "one"})
		all = append(all, scenario{
			name: "Backup create on " + storage, allowed: []exception{twin}, before: []program{{"web": plain}}, after: first,
			want: []string{"backup on " + storage + `: protected true, notes "one", scsi0 .*data of web/scsi0.`},
		}, scenario{
			name: "Backup edit on " + storage, before: []program{first}, after: with(props{"notes": "two", "protected": false}),
			want: []string{"backup on " + storage + `: protected false, notes "two", .*`},
		},
			scenario{name: "Backup delete on " + storage, before: []program{first}, after: program{"web": plain}},
			scenario{name: "Backup refresh on " + storage, before: []program{first}, refresh: true})
	}
	return append(all, safetyScenarios()...)
}

// safetyScenarios rely on the referee, which objects to any data that goes without a protected backup.
func safetyScenarios() []scenario {
	safe := func(storage string) props {
		return props{"safetyBackup": props{"storage": storage}, "removedDisks": "delete"}
	}
	two := props{"disks": props{"scsi0": drive("cephpool", "1G"), "scsi1": drive("local-lvm", "1G")}}
	rebuilds := props{"rebuild": "auto"}
	return []scenario{
		{name: "safetyBackup delete", before: []program{web(blank, two, safe("pbs"))}},
		{name: "safetyBackup delete with a snapshot", allowed: []exception{namedVolumes}, before: []program{web(blank, safe("nas1"))}, byHand: deleteWithSnapshot.byHand},
		{name: "safetyBackup drop a disk", before: []program{web(blank, two, safe("local"))}, after: web(blank, safe("local"))},
		{
			name: "safetyBackup rebuild", world: newClusterWithOrigins, starts: "web", allowed: []exception{secondRestart, secondRebuild},
			before: []program{web(debian, rebuilds, safe("nas1"))}, after: web(debian, rebuilds, safe("nas1"), props{"clone": props{"name": "debian-13"}}),
			want: []string{`web scsi0: \[cephpool raw 4G data of debian-13/scsi0\]`},
		},
	}
}

var backupServer = sim.StorageSpec{Name: "pbs", Type: "pbs", PruneBackups: "keep-last=1"}

func isBackup(volume sim.Volume) bool { return strings.Contains(volume.ID, ":backup/") }

// backupTime is the part of a backup's name that differs from run to run.
var backupTime = regexp.MustCompile(`\d{4}[_-]\d\d[_-]\d\d[T-][\d_:]{8}`)

var safetyNotes = regexp.MustCompile(`^pulumi-virt: safety backup \w+ (before \w+ \w+)`)

// describeBackups leaves out the safety backups, which outlive the stack.
func (c *cluster) describeBackups() (lines []string) {
	for _, b := range c.Backups() {
		if storage, _, _ := strings.Cut(b.ID, ":"); !safetyNotes.MatchString(b.Notes) {
			lines = append(lines, fmt.Sprintf("backup on %s: protected %t, notes %q, scsi0 %s", storage, b.Protected, b.Notes, describeVolume(b.Disks["scsi0"])))
		}
	}
	return lines
}

// checkSafetyBackups fails if a rerun has taken a second one for the same purpose.
func (c *cluster) checkSafetyBackups() (err error) {
	taken := map[string]bool{}
	for _, b := range c.Backups() {
		if m := safetyNotes.FindStringSubmatch(b.Notes); m != nil {
			purpose := fmt.Sprint(b.VMID, " ", m[1])
			if taken[purpose] {
				err = errors.Join(err, fmt.Errorf("%s is a second safety backup of VM %s", b.ID, purpose))
			}
			taken[purpose] = true
		}
	}
	return err
}

// deleteBackup deletes one that a warning has named.
func (c *cluster) deleteBackup(volid string) {
	for _, b := range c.Backups() {
		if storage, _, _ := strings.Cut(b.ID, ":"); b.ID == volid {
			_, err := c.Do(http.MethodPut, "/nodes/pve1/storage/"+storage+"/content/"+b.ID, map[string]string{"protected": "0"})
			require.NoError(c.t, err)
			c.freeByHand(sim.Volume{ID: b.ID, Storage: storage, Node: b.Node})
		}
	}
}
