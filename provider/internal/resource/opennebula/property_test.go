package opennebula_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

// seeded runs a property with the same draws every time, each in simulated time.
func seeded(t *testing.T, cases int, property func(*rapid.T)) {
	for name, value := range map[string]string{"seed": "1", "checks": strconv.Itoa(cases), "nofailfile": "true", "shrinktime": "10s"} {
		// A flag that was given stays, for longer runs by hand.
		if f := flag.Lookup("rapid." + name); f.Value.String() == f.DefValue {
			require.NoError(t, f.Value.Set(value))
			t.Cleanup(func() { _ = f.Value.Set(f.DefValue) })
		}
	}
	rapid.Check(t, func(t *rapid.T) { rapid.SyncTest(t, property) })
}

func awkwardText() *rapid.Generator[string] {
	pieces := rapid.OneOf(rapid.StringN(1, 3, -1), rapid.SampledFrom([]string{
		"a", " ", "\n", "\r\n", "\r", "\t", `"`, "'", `\`, "<", "&amp;", "]]", ">", "]]>", "<![CDATA[", "$", "$6$x", "${X}", "@^_^@", "é", "漢", "😀", "=", ",", "#", "\x00", "\u0085",
	}))
	return rapid.Map(rapid.SliceOfN(pieces, 1, 3), func(list []string) string { return strings.Join(list, "") })
}

func TestTextRoundTripsOrIsRefusedBeforeAnyWrite(t *testing.T) {
	seeded(t, 15, func(t *rapid.T) {
		w := newWorld(t, sim.Options{Version: rapid.SampledFrom(versions).Draw(t, "version")})
		for range 8 {
			place, text := rapid.SampledFrom([]string{"tags", "context", "userData"}).Draw(t, "place"), awkwardText().Draw(t, "text")
			p, want := web(place, props{"K": text}), strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(input.Trim(text))
			if place == "userData" {
				want = "#!/bin/sh\n# " + strings.ReplaceAll(text, "\r", "") + "."
				p = web("cloudInit", props{"userData": want})
			}
			var err error
			if writes := w.writesDuring(func() { err = w.Up(p).Err() }); err != nil {
				require.Empty(t, writes, "%v", err)
				require.ErrorContains(t, err, place)
				continue
			}
			vm := w.vm("web")
			got := map[string]string{"tags": vm.UserTemplate["K"], "context": vm.GuestContext["K"], "userData": userData(t, vm)}
			require.Equal(t, want, got[place])
			w.RequireSettled(p)
		}
		w.destroyAll()
	})
}

// A model is what a sequence of programs must have done to the VM.
type model struct {
	// sizes and contents are by target, and include what is kept.
	sizes    map[string]int
	contents map[string]string
	declared map[string]bool
}

func maybe[V any](t *rapid.T, label string, values ...V) any {
	if i := rapid.IntRange(-1, len(values)-1).Draw(t, label); i >= 0 {
		return values[i]
	}
	return nil
}

func (m *model) drawProgram(t *rapid.T, first bool) program {
	disks, nics := props{}, props{}
	for _, target := range []string{"vda", "vdc", "vdd"} {
		if rapid.Bool().Draw(t, target) {
			m.sizes[target] = max(m.sizes[target], 2) + rapid.IntRange(0, 1).Draw(t, "growth")
			disks[target] = with(props{"size": fmt.Sprint(m.sizes[target], "G")}, "image", map[string]any{"vdc": "debian-12"}[target])
		}
	}
	for _, slot := range []string{"eth0", "eth1", "eth2"} {
		if network := maybe(t, slot, "private", "public"); network != nil {
			nics[slot] = with(props{"network": network}, "securityGroups", maybe(t, "groups", []string{"web"}, []string{"web", "ssh"}))
		}
	}
	p := web("disks", disks, "nics", nics, "memory", maybe(t, "memory", "1G", "2G"), "cpu", maybe(t, "cpu", 0.5, 2.0),
		"os", maybe(t, "os", props{"machine": "q35"}), "tags", maybe(t, "tags", props{"a": "1"}, props{"a": "2", "b": "3"}),
		"context", maybe(t, "context", props{"A": "1"}, props{"Z": "$NAME"}), "cloudInit", maybe(t, "cloudInit", props{"user": "a"}),
		"removedDisks", maybe(t, "removedDisks", "delete"), "host", maybe(t, "host", "host0", "host1"))
	if !first {
		p["web"].Inputs["powerState"] = maybe(t, "powerState", "running", "running", "stopped")
	}
	if rapid.Bool().Draw(t, "Disk") {
		return withDisk(p)
	}
	p["data"] = dataDisk()["data"]
	return p
}

func (m *model) checkDisks(t *rapid.T, w *world, inputs props) {
	vm, disks := w.vm("web"), inputs["disks"].(props)
	for _, target := range []string{"vda", "vdb", "vdc", "vdd"} {
		disk, attached := vm.Disks[target]
		_, declared := disks[target]
		if !declared && m.declared[target] && inputs["removedDisks"] != nil && target > "vdb" {
			delete(m.contents, target)
		}
		_, exists := m.contents[target]
		m.declared[target] = declared
		require.Equal(t, declared || target == "vda" || (target == "vdd" && exists), attached, target)
		require.Equal(t, !declared && exists && target > "vdb", w.Output("web", "keptVolumes."+target) != nil, target)
		if !attached {
			continue
		}
		if exists {
			require.Equal(t, m.contents[target], disk.Content, target)
		}
		if declared && target != "vdb" {
			require.Equal(t, m.sizes[target]*1024, disk.SizeMiB, target)
		}
		m.contents[target] += "+" + target
		require.NoError(t, w.cloud.WriteDisk(vm.ID, target, m.contents[target]))
	}
	images := 2
	if _, kept := m.contents["vdc"]; kept {
		images++
	}
	require.LessOrEqual(t, len(w.cloud.Inventory().Images), images, "an image is orphaned")
}

func checkSettings(t *rapid.T, w *world, inputs props) {
	vm := w.vm("web")
	field := func(input, key string) string {
		object, _ := inputs[input].(props)
		value, _ := object[key].(string)
		return value
	}
	require.Equal(t, inputs["memory"] == "2G", vm.MemoryMiB == 2048)
	require.Equal(t, cmp.Or(inputs["cpu"], any(1.0)), vm.CPU)
	require.Equal(t, cmp.Or(inputs["host"], any(vm.Host)), vm.Host)
	require.Equal(t, []string{field("os", "machine"), "x86_64", field("tags", "a"), field("tags", "b"), field("context", "A")},
		[]string{vm.Sections["OS"]["MACHINE"], vm.Sections["OS"]["ARCH"], vm.UserTemplate["A"], vm.UserTemplate["B"], vm.Context["A"]})
	require.Equal(t, inputs["cloudInit"] != nil, vm.Context["USER_DATA"] != "")

	nics := with(props{"eth0": props{"network": "private"}})
	maps.Copy(nics, inputs["nics"].(props))
	require.Len(t, vm.NICs, len(nics))
	require.Len(t, w.cloud.Inventory().Leases, len(nics))
	for slot, declared := range nics {
		list := slices.Collect(maps.Values(vm.NICs))
		nic := list[slices.IndexFunc(list, func(n sim.NIC) bool { return n.MAC == w.Output("web", "macAddresses."+slot) })]
		groups, _ := declared.(props)["securityGroups"].([]string)
		require.Equal(t, declared.(props)["network"], nic.Network)
		require.Len(t, nic.SecurityGroups, 1+len(groups))
	}
}

func TestAnySequenceOfProgramsEndsAsDeclared(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	seeded(t, 15, func(t *rapid.T) {
		w := newWorld(t, sim.Options{Version: rapid.SampledFrom(versions).Draw(t, "version")})
		m := &model{sizes: map[string]int{}, contents: map[string]string{}, declared: map[string]bool{}}
		var before sim.VM
		for i := range 6 {
			p := m.drawProgram(t, i == 0)
			inputs, preview := p["web"].Inputs, w.Preview(p)
			require.NoError(t, preview.Err())
			require.NoError(t, w.Up(p).Err())
			w.RequireSettled(p)

			after := w.vm("web")
			announced := strings.Contains(preview.Said(), "restart the VM") || strings.Contains(preview.Said(), "start the VM") || i == 0
			boots := before.Boots
			if announced {
				boots++
			}
			require.LessOrEqual(t, after.Boots, boots, preview.Said())
			wantState := map[any]string{"running": "RUNNING", "stopped": "POWEROFF", nil: cmp.Or(before.State, "RUNNING")}
			require.Equal(t, wantState[inputs["powerState"]], after.State)
			for _, output := range []string{"ipv4Address", "addresses", "macAddresses", "status", "currentHost", "keptVolumes"} {
				if told, ok := preview.Outputs["web"].GetOk(output); ok && !told.IsComputed() {
					require.Equal(t, providertest.Plain(told), w.Output("web", output), "preview promised another %s", output)
				}
			}
			checkSettings(t, w, inputs)
			m.checkDisks(t, w, inputs)
			before = after
		}
		w.destroyAll()
	})
}
