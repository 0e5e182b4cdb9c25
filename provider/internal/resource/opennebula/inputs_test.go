package opennebula_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/opennebula"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

func userData(t require.TestingT, vm sim.VM) string {
	text, err := base64.StdEncoding.DecodeString(vm.GuestContext["USER_DATA"])
	require.NoError(t, err)
	return string(text)
}

// nest makes inputs that have value at a path.
func nest(base props, path string, value any) props {
	key, rest, deeper := strings.Cut(path, ".")
	if deeper {
		inner, _ := base[key].(props)
		value = nest(inner, rest, value)
	}
	return with(base, key, value)
}

// An inputCase sets an input to each of two values, then drops it.
type inputCase struct {
	values [2]any
	// see reads the server, which must show each of want in turn.
	see      func(*world) any
	want     [3]any
	restarts bool
}

func section(name, key string) func(*world) any {
	return func(w *world) any { return w.vm("web").Sections[name][key] }
}

func attribute(key string) func(*world) any {
	return func(w *world) any { return w.vm("web").UserTemplate[key] }
}

func variable(key string) func(*world) any {
	return func(w *world) any { return w.vm("web").GuestContext[key] }
}

// inUserData says which of the texts the guest's user data holds.
func inUserData(texts ...string) func(*world) any {
	return func(w *world) any {
		return slices.IndexFunc(texts, func(text string) bool { return strings.Contains(userData(w.t, w.vm("web")), text) })
	}
}

// inRecord reads an element of the VM's record as the API shows it.
func inRecord(names ...string) func(*world) any {
	return func(w *world) any {
		record, err := w.cloud.Call("one.vm.info", w.vm("web").ID)
		require.NoError(w.t, err)
		var values string
		for _, name := range names {
			_, rest, _ := strings.Cut(record.(string), "<"+name+">")
			value, _, _ := strings.Cut(strings.TrimPrefix(rest, "<![CDATA["), "<")
			values += strings.TrimSuffix(value, "]]>")
		}
		return values
	}
}

func text(a, b, dropped string, see func(*world) any, restarts bool) inputCase {
	return inputCase{values: [2]any{a, b}, want: [3]any{a, b, dropped}, see: see, restarts: restarts}
}

func inputCases() map[string]inputCase {
	vm := func(read func(sim.VM) any) func(*world) any { return func(w *world) any { return read(w.vm("web")) } }
	nic := func(read func(sim.NIC) any) func(*world) any {
		return func(w *world) any { return read(onlyNIC(w.vm("web"))) }
	}
	const hashA, hashB = "$6$saltA$" + "Aa0Aa0Aa0Aa0Aa0Aa0Aa0Aa0Aa0Aa0Aa0Aa0Aa0Aa0Aa0Aa0Aa0Aa0Aa0Aa0Aa0Aa0Aa0Aa0Aa0Aa0Aa0Aa0Aa", "clear text"
	otherKey := strings.Replace(sshKey, "ops@", "dev@", 1)
	return map[string]inputCase{
		"name":        text("a", "b", "b", vm(func(v sim.VM) any { return v.Name }), false),
		"description": text("a", "b", "", attribute("DESCRIPTION"), false),
		"template":    {values: [2]any{"debian-12", "another"}, see: attribute("LOGO"), want: [3]any(slices.Repeat([]any{"images/logos/debian.png"}, 3))},
		"cpu":         {values: [2]any{0.5, 2.25}, see: vm(func(v sim.VM) any { return v.CPU }), want: [3]any{0.5, 2.25, 1.0}},
		"vcpu":        {values: [2]any{2, 4}, see: vm(func(v sim.VM) any { return v.VCPU }), want: [3]any{2, 4, 1}, restarts: true},
		"memory":      {values: [2]any{"2G", "512M"}, see: vm(func(v sim.VM) any { return v.MemoryMiB }), want: [3]any{2048, 512, 1024}, restarts: true},
		"vcpuMax":     {values: [2]any{4, 8}, see: inRecord("VCPU_MAX"), want: [3]any{"4", "4", "4"}},
		"memoryMax":   {values: [2]any{"4G", "8G"}, see: inRecord("MEMORY_MAX"), want: [3]any{"4096", "4096", "4096"}},
		"cpuType":     text("host-passthrough", "EPYC", "", section("CPU_MODEL", "MODEL"), true),
		"agent":       {values: [2]any{true, false}, see: section("FEATURES", "GUEST_AGENT"), want: [3]any{"YES", "NO", ""}, restarts: true},

		"disks.vda.size":   {values: [2]any{"3G", "4G"}, see: vm(func(v sim.VM) any { return v.Disks["vda"].SizeMiB }), want: [3]any{3072, 4096, 4096}},
		"disks.vda.image":  {values: [2]any{"debian-12", "another"}, see: vm(func(v sim.VM) any { return v.Disks["vda"].ImageID }), want: [3]any{0, 0, 0}},
		"disks.vdb.diskId": {values: [2]any{"one", "two"}, see: vm(func(v sim.VM) any { return v.Disks["vdb"].Attributes["IMAGE"] }), want: [3]any{"one", "two", ""}},

		"nics.eth0.network": {values: [2]any{"private", "public"}, see: nic(func(n sim.NIC) any { return n.Network }), want: [3]any{"private", "public", "private"}},
		"nics.eth0.ipv4":    text("10.0.0.50", "10.0.0.51", "10.0.0.51", nic(func(n sim.NIC) any { return n.IP }), false),
		"nics.eth0.model":   text("virtio", "e1000", "", nic(func(n sim.NIC) any { return n.Attributes["MODEL"] }), false),
		"nics.eth0.securityGroups": {values: [2]any{[]string{"web"}, []string{"101"}},
			see: nic(func(n sim.NIC) any { return fmt.Sprint(n.SecurityGroups) }), want: [3]any{"[0 100]", "[0 101]", "[0]"}},

		"cloudInit.user":            {values: [2]any{"anna", "ben"}, see: inUserData("anna", "ben"), want: [3]any{0, 1, -1}},
		"cloudInit.password":        {values: [2]any{hashA, hashB}, see: inUserData(hashB, hashA, "$6$"), want: [3]any{1, 2, -1}},
		"cloudInit.userData":        {values: [2]any{"#!/bin/sh\necho $1 😀", "#!/bin/sh\necho ]]>"}, see: inUserData("$1 😀", "]]>"), want: [3]any{0, 1, -1}},
		"cloudInit.vendorData":      {values: [2]any{"#!/bin/sh\none", "#!/bin/sh\ntwo"}, see: inUserData("one", "two"), want: [3]any{0, 1, -1}},
		"cloudInit.upgradePackages": {values: [2]any{true, false}, see: inUserData("package_upgrade: true", "package_upgrade: false"), want: [3]any{0, 1, -1}},
		"cloudInit.sshKeys":         {values: [2]any{[]string{sshKey}, []string{otherKey}}, see: variable("SSH_PUBLIC_KEY"), want: [3]any{sshKey, otherKey, ""}},
		"cloudInit.dnsServers":      {values: [2]any{[]string{"10.0.0.3"}, []string{"10.0.0.4", "::1"}}, see: variable("DNS"), want: [3]any{"10.0.0.3", "10.0.0.4 ::1", ""}},
		"cloudInit.hostname":        text("a", "b.lan", "", variable("SET_HOSTNAME"), false),
		"context.role":              {values: [2]any{"a", "$UNAME-$NAME"}, see: variable("ROLE"), want: [3]any{"a", "oneadmin-web", ""}},
		"context.password":          text("first secret", "second secret", "", variable("PASSWORD"), false),
		"tags.logo":                 text("a", "b", "images/logos/debian.png", attribute("LOGO"), false),

		"graphics.type":     {values: [2]any{"sdl", "spice"}, see: vm(func(v sim.VM) any { return strings.ToLower(v.Sections["GRAPHICS"]["TYPE"]) }), want: [3]any{"sdl", "spice", "vnc"}, restarts: true},
		"graphics.listen":   text("127.0.0.1", "::", "0.0.0.0", section("GRAPHICS", "LISTEN"), true),
		"graphics.keymap":   text("fr", "de", "", section("GRAPHICS", "KEYMAP"), true),
		"graphics.password": text("12345678", "abcdefgh", "", section("GRAPHICS", "PASSWD"), true),
		"os.arch":           text("i686", "aarch64", "x86_64", section("OS", "ARCH"), true),
		"os.machine":        text("q35", "pc", "", section("OS", "MACHINE"), true),
		"os.boot":           text("disk0", "nic0,disk0", "", section("OS", "BOOT"), true),
		"os.firmware":       text("BIOS", "/usr/share/OVMF/OVMF_CODE.fd", "", section("OS", "FIRMWARE"), true),

		"owner":               {values: [2]any{"alice", 1}, see: inRecord("UID"), want: [3]any{"2", "1", "0"}},
		"group":               {values: [2]any{0, "users"}, see: inRecord("GID"), want: [3]any{"0", "1", "0"}},
		"permissions":         {values: [2]any{"640", "604"}, see: inRecord("GROUP_U", "OTHER_U"), want: [3]any{"10", "01", "00"}},
		"host":                text("host1", "host0", "host0", vm(func(v sim.VM) any { return v.Host }), false),
		"systemDatastore":     text("system2", "system", "system", vm(func(v sim.VM) any { return v.Datastore }), false),
		"schedRequirements":   text("ID = 0", "ID = 1", "", attribute("SCHED_REQUIREMENTS"), false),
		"schedDsRequirements": text("ID = 0", "ID = 101", "", attribute("SCHED_DS_REQUIREMENTS"), false),
		"powerState":          {values: [2]any{"running", "stopped"}, see: vm(func(v sim.VM) any { return v.State }), want: [3]any{"RUNNING", "POWEROFF", "POWEROFF"}},
	}
}

// ownTests lists the inputs that are refused, or that steer an operation, and so have tests of their own.
var ownTests = strings.Fields(`cloudInit.searchDomains cloudInit.networkConfig cloudInit.instanceId cloudInit.oneContext
	restart restartGroup shutdownTimeout forceStop destroyMode removedDisks waitFor waitPort waitTimeout`)

func inputPaths(t reflect.Type, path string) (paths []string) {
	t = kit.Indirect(t)
	switch t.Kind() {
	case reflect.Map:
		return inputPaths(t.Elem(), path+".*")
	case reflect.Struct:
		for _, f := range kit.Fields(t) {
			paths = append(paths, inputPaths(f.Type, input.JoinPath(path, f.Key))...)
		}
		return paths
	}
	return []string{path}
}

func TestEveryInputHasACase(t *testing.T) {
	covered := slices.AppendSeq(slices.Clone(ownTests), maps.Keys(inputCases()))
	for _, path := range inputPaths(reflect.TypeFor[opennebula.VMArgs](), "") {
		assert.True(t, slices.ContainsFunc(covered, input.Paths{path}.Covers), path)
	}
}

func TestEveryInputIsSetChangedAndDropped(t *testing.T) {
	for path, c := range inputCases() {
		t.Run(path, func(t *testing.T) {
			spec := cloudSpec()
			spec.Images = append(spec.Images, sim.ImageSpec{Name: "one"}, sim.ImageSpec{Name: "two"})
			simulate(t, sim.Options{Spec: spec}, func(t *testing.T, w *world) {
				w.byHand("image.persistent", 1, true)
				w.byHand("image.persistent", 2, true)
				w.found = w.cloud.Inventory()
				base := web()["web"].Inputs
				for i, inputs := range []props{nest(base, path, c.values[0]), nest(base, path, c.values[1]), with(base, path, nil)} {
					said := w.settle(program{"web": {Type: vmType, Inputs: inputs}}).Said()
					assert.Equal(t, c.want[i], c.see(w), "step %d", i)
					boots := 1
					if c.restarts {
						boots += i
					}
					assert.Equal(t, boots, w.vm("web").Boots, "step %d", i)
					assert.Equal(t, c.restarts && i > 0, strings.Contains(said, "restart the VM"), said)
				}
			})
		})
	}
}

func TestSecretsReachNeitherMessagesNorPlainState(t *testing.T) {
	spec := cloudSpec()
	spec.Templates = append(spec.Templates, sim.TemplateSpec{Name: "broken", Body: `CPU=1
MEMORY=64
CONTEXT=[API_KEY="inherited-secret",PRICE="5$"]`})
	simulate(t, sim.Options{Spec: spec}, func(t *testing.T, w *world) {
		result := w.Up(web("template", "broken", "context", props{"PASSWORD": "declared-secret"}))
		require.ErrorContains(t, result.Err(), "Error parsing")
		assert.NotContains(t, fmt.Sprint(result.Err(), result.Messages, result.Statuses), "-secret")

		w.settle(web("context", props{"PASSWORD": providertest.Secret{Value: "declared-secret"}},
			"cloudInit", props{"user": "admin", "password": "login-secret", "userData": "#cloud-config\nx: data-secret\n"}))
		for _, path := range []string{"context.PASSWORD", "cloudInit.password", "cloudInit.userData"} {
			assert.True(t, providertest.At(w.Get("web").Outputs, path).Secret(), path)
		}
		assert.NotContains(t, w.Output("web", "__virt"), "-secret")
		assert.NotContains(t, fmt.Sprint(w.cloud.Requests()), "login-secret")
	})
}
