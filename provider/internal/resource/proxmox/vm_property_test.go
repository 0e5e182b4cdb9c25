package proxmox_test

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// model is a program in the making, and what the cluster must hold because of it.
type model struct {
	inputs props
	disks  map[string]props
	// sizes and tokens cover the disks that are attached or kept.
	sizes  map[string]int
	tokens map[string]string
}

func (m *model) program() program {
	slots := props{}
	for slot, disk := range m.disks {
		slots[slot] = maps.Clone(disk)
	}
	return one(debian, m.inputs, disks(slots))
}

func choose[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

func (m *model) edit(t *rapid.T) {
	slot := choose(t, "slot", "scsi0", "scsi1", "virtio2", "sata1")
	disk, declared := m.disks[slot]
	switch what := choose(t, "edit", "place", "place", "grow", "option", "option", "remove", "setting"); {
	case what == "setting":
		input := choose(t, "input", "cores", "memory", "node", "tags", "removedDisks", "nics", "cloudInit")
		m.inputs[input] = choose(t, "value", map[string][]any{
			"cores": {nil, 1, 4}, "memory": {nil, "1G", "3G"}, "node": {"pve1", "pve2"}, "tags": {nil, []string{"a"}, []string{"b", "a"}},
			"removedDisks": {"keep", "delete"},
			"nics":         {nil, props{"net0": props{"vlan": 5}}, props{"net1": props{"bridge": "V10", "ipv4": "10.0.0.5/24"}}},
			"cloudInit":    {nil, props{"user": "admin"}, props{"storage": "local"}, props{"userData": "#!/bin/sh\ntrue\n"}},
		}[input]...)
	case what == "remove":
		if slot != "scsi0" {
			delete(m.disks, slot)
		}
	case what == "place" || !declared:
		if !declared {
			disk = props{"size": fmt.Sprintf("%dG", max(1, m.sizes[slot]))}
			m.disks[slot] = disk
		}
		disk["storage"], disk["format"], _ = strings.Cut(choose(t, "place", "cephpool", "local-lvm", "nas1 raw", "nas1 qcow2", "local qcow2"), " ")
	case what == "grow":
		var size int
		_, _ = fmt.Sscanf(disk["size"].(string), "%d", &size)
		disk["size"] = fmt.Sprintf("%dG", size+1)
	default:
		option := choose(t, "option", "discard", "backup", "cache", "mbps")
		disk[option] = choose(t, "value", map[string][]any{
			"discard": {nil, true, false}, "backup": {nil, false}, "cache": {nil, "none", "writeback"}, "mbps": {nil, 0, 12.5},
		}[option]...)
	}
}

// verify holds the server to the program, and learns the contents of new disks.
func (m *model) verify(t *rapid.T, w *world) {
	got := w.vm("vm")
	require.Equal(t, "running", got.Status)
	require.Equal(t, vm(debian, m.inputs).Inputs["node"], got.Node)
	cores := m.inputs["cores"]
	if cores == nil {
		cores = 2
	}
	require.Equal(t, fmt.Sprint(cores), got.Config["cores"])
	for slot, disk := range m.disks {
		volume, drive := got.Volumes[slot], got.Config[slot]+","
		require.Equal(t, disk["storage"], volume.Storage, slot)
		require.Equal(t, disk["size"], volume.Size.String(), slot)
		require.True(t, disk["format"] == "" || disk["format"] == volume.Format, slot)
		for option, text := range map[string]string{"discard": "discard=on,", "backup": "backup=0,", "cache": "cache=writeback,", "mbps": "mbps=12.5,"} {
			set := slices.Contains([]any{"writeback", 12.5}, disk[option]) || disk[option] == (option == "discard")
			require.Equal(t, set, strings.Contains(drive, text), "%s of %s in %s", option, slot, drive)
		}
		if m.tokens[slot] == "" {
			m.tokens[slot] = volume.Token
		}
		require.Equal(t, m.tokens[slot], volume.Token, slot)
		m.sizes[slot] = int(volume.Size / sim.GiB)
	}
	var want, have []string
	for slot, token := range m.tokens {
		want = append(want, token)
		require.Equal(t, m.disks[slot] != nil, got.Config[slot] != "", slot)
	}
	for _, volume := range w.cluster.Volumes() {
		if volume.Owner != 9000 && volume.ID != debianTemplate && volume.ID != got.Volumes["ide0"].ID {
			have = append(have, volume.Token)
		}
	}
	require.ElementsMatch(t, want, have, "every disk that is attached or kept exists once, and nothing else does")
}

func TestRandomProgramsKeepThePromisesOnARunningVM(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "60", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			require.NoError(t, flag.Set(name, value))
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := newWorld(t, sim.Options{Version: choose(t, "version", "8.4", "9.1")})
			defer w.cluster.Close()
			defer func() { t.Log(w.transcript()) }()
			m := &model{inputs: props{}, disks: map[string]props{"scsi0": {"storage": "cephpool", "size": "4G", "format": ""}},
				sizes: map[string]int{}, tokens: map[string]string{}}
			w.up(m.program())
			for range rapid.IntRange(2, 5).Draw(t, "updates") {
				before, boots := maps.Clone(m.disks), w.vm("vm").Boots
				m.verify(t, w)
				for range rapid.IntRange(1, 6).Draw(t, "edits") {
					m.edit(t)
				}
				for slot := range before {
					if m.disks[slot] == nil && m.inputs["removedDisks"] == "delete" {
						delete(m.tokens, slot)
						delete(m.sizes, slot)
					}
				}
				p := m.program()
				preview := w.Preview(p)
				require.NoError(t, preview.Err())
				require.NoError(t, w.Up(p).Err())
				announced := strings.Count(preview.Said(), "restart, for")
				require.LessOrEqual(t, announced, 1)
				require.Equal(t, boots+announced, w.vm("vm").Boots, preview.Said())
				w.RequireSettled(p)
				time.Sleep(booted)
			}
			m.verify(t, w)
			w.destroy()
		})
	})
}
