package proxmox_test

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/blang/semver"
	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/integration"
	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// An inputCase takes one input through its values, and then drops it.
type inputCase struct {
	token, path string
	// beside is what the resource declares besides.
	beside props
	// probe says where the server shows the input: see [world.probe]. Without one, no step may write.
	probe string
	// values holds each value, then a pattern for what the server shows.
	values []any
	// dropped is the pattern after the drop. By default the server shows what it did before the first value.
	dropped *string
	// atCreation gives the first value to the create. required leaves out the drop too.
	atCreation, required bool
	// restarts has a + or - for each step. It is for an input whose description says "it depends".
	restarts string
	// refusal is how every step after the first fails.
	refusal string
	root    bool
	version string
}

func inputWith(path, probe string, values ...any) inputCase {
	return inputCase{token: vmToken, path: path, probe: probe, values: values}
}

// switchedOn is a boolean that is off by default, and switchedOff one that is on.
func switchedOn(path, probe string) inputCase {
	return inputWith(path, probe, true, "1", false, "0?", true, "1")
}
func switchedOff(path, probe string) inputCase {
	return inputWith(path, probe, false, "0", true, "1?", false, "0")
}

func (c inputCase) leaves(pattern string) inputCase  { c.dropped = &pattern; return c }
func (c inputCase) restarting(each string) inputCase { c.restarts = each; return c }
func (c inputCase) fixed(refusal string) inputCase   { c.atCreation, c.refusal = true, refusal; return c }
func (c inputCase) created() inputCase               { c.atCreation = true; return c }
func (c inputCase) needed() inputCase                { c.atCreation, c.required = true, true; return c }
func (c inputCase) asRoot() inputCase                { c.root = true; return c }
func (c inputCase) on(version string) inputCase      { c.version = version; return c }

// beside gives cases more inputs, as paths and values in turn.
func beside(inputs []any, cases ...inputCase) []inputCase {
	for i := range cases {
		for pair := range slices.Chunk(inputs, 2) {
			cases[i].beside = withInput(cases[i].beside, pair[0].(string), pair[1])
		}
	}
	return cases
}

// withInput returns a copy of inputs with a value at a path. Nil drops it, and the key 0 is a list's only element.
func withInput(inputs props, path string, value any) props {
	out := props{}
	maps.Copy(out, inputs)
	key, rest, nested := strings.Cut(path, ".")
	if rest, inList := strings.CutPrefix(rest, "0."); inList {
		out[key] = []any{withInput(out[key].([]any)[0].(props), rest, value)}
	} else if inner, _ := out[key].(props); nested {
		out[key] = withInput(inner, rest, value)
	} else if value == nil {
		delete(out, key)
	} else {
		out[key] = value
	}
	return out
}

// subject names the resource whose input is tested.
const subject = "it"

// probe reads the server, past the provider. "cores" is a key of the VM's config, "net0.tag" an option
// in one, and "cpu." its first part. The others begin with what they read.
func (w *world) probe(probe string) string {
	kind, name, special := strings.Cut(probe, ":")
	if !special {
		key, option, isOption := strings.Cut(probe, ".")
		value := w.vm(subject).Config[key]
		if first, _, _ := strings.Cut(value, ","); isOption && option == "" {
			return first
		} else if isOption {
			return strings.Join(regexp.MustCompile(`(?:^|,)` + option + `=([^,]*)|$`).FindStringSubmatch(value)[1:], "")
		}
		return value
	}
	switch kind {
	case "vm":
		vm := w.vm(subject)
		return map[string]string{"id": fmt.Sprint(vm.ID), "node": vm.Node, "status": vm.Status, "pool": vm.Pool, "ha": vm.HAState}[name]
	case "ha":
		kind := map[bool]string{false: "vm:", true: "ct:"}[w.vm(subject).Container]
		return textsOf(w.ask(fmt.Sprint("/cluster/ha/resources/", kind, w.id(subject))))[name]
	case "login":
		return fmt.Sprint(w.vm(subject).Login)
	case "haRule", "rule":
		path := map[string]string{"haRule": "/cluster/ha/rules", "rule": w.path(w.id(subject), "/firewall/rules")}[kind]
		return strings.Join(column(w.ask(path), name), " ")
	case "firewall":
		return w.firewallOptions(w.id(subject))[name]
	case "volume":
		return describeVolume(w.vm(subject).Volumes[name])
	case "job":
		return w.cluster.BackupJob(w.Get(subject).ID)[name]
	case "pool":
		return fmt.Sprint(w.cluster.Inventory().Pools, " ", w.poolComment(w.Get(subject).ID))
	case "backup":
		taken := slices.DeleteFunc(w.cluster.Backups(), func(b sim.Backup) bool {
			return slices.Contains([]string{stockedBackup, otherStockedBackup, stockedContainerBackup}, b.ID)
		})
		require.Len(w.t, taken, 1)
		b := taken[0]
		return fmt.Sprintf("%s boots=%d protected=%t %s", b.ID, w.guest(b.VMID).Boots, b.Protected, b.Notes)
	case "snapshot":
		vmid := w.Output(subject, "vmId").(int)
		return fmt.Sprint(vmid, w.guest(vmid).Snapshots, " ", w.snapshotRow(vmid, w.guest(vmid).Snapshots[0])[name])
	}
	var found []string
	for _, volume := range w.cluster.Volumes() {
		if volume.ID == w.Output(subject, "volume") {
			found = append(found, describeVolume(volume))
		}
	}
	return strings.Join(found, "\n")
}

var (
	printable = regexp.MustCompile(`[ -~]{4,}`)
	mimeBody  = regexp.MustCompile(`Content-Transfer-Encoding: base64\s+([A-Za-z0-9+/=\s]+)`)
)

// describeVolume gives "storage:name node format size", then the text in a file and in its MIME parts.
func describeVolume(v sim.Volume) string {
	if v.ID == "" {
		return ""
	}
	words := append([]string{v.ID, cmp.Or(v.Node, "shared"), v.Format, v.Size.String()}, printable.FindAllString(string(v.Data), -1)...)
	for _, part := range mimeBody.FindAllStringSubmatch(string(v.Data), -1) {
		text, _ := base64.StdEncoding.DecodeString(part[1]) // What does not decode matches no expectation.
		words = append(words, string(text))
	}
	return strings.Join(words, " ")
}

// stocked is a cluster that has everything that the inputs name.
func stocked(version string) sim.Options {
	spec := sim.DefaultSpec()
	for i, storage := range spec.Storages {
		if storage.Name == "nas1" {
			spec.Storages[i].Content = append(storage.Content, "snippets")
		}
	}
	spec.Pools = []string{"red", "blue"}
	for _, name := range []string{"one", "two"} {
		for _, kind := range []string{"pci", "usb", "dir"} {
			if version != "8.2" || kind != "dir" {
				spec.Mappings = append(spec.Mappings, sim.MappingSpec{Type: kind, Name: name})
			}
		}
		for _, file := range []string{"nas1:iso/%s.iso", "nas1:snippets/%s.yaml", "nas1:import/%s.qcow2"} {
			spec.Volumes = append(spec.Volumes, sim.VolumeSpec{ID: fmt.Sprintf(file, name), Size: 2 * sim.GiB})
		}
	}
	spec.Volumes = append(spec.Volumes,
		sim.VolumeSpec{ID: "cephpool:vm-777-disk-0", Size: 2 * sim.GiB}, sim.VolumeSpec{ID: "cephpool:vm-777-disk-1", Size: 3 * sim.GiB})
	spec.Volumes = append(spec.Volumes, sim.VolumeSpec{ID: stockedBackup}, sim.VolumeSpec{ID: otherStockedBackup})
	spec.Volumes = append(spec.Volumes, sim.VolumeSpec{ID: otherTemplate}, sim.VolumeSpec{ID: stockedContainerBackup})
	spec.VMs = append(spec.VMs, containerTemplate(baseContainer, "cephpool"))
	for vmid := range 2 {
		spec.VMs = append(spec.VMs, sim.VMSpec{ID: bystander + vmid, Running: true, Config: pairs("name", fmt.Sprint("other-", vmid), "scsi0", "cephpool:1")})
	}
	return sim.Options{Version: version, Spec: spec}
}

func (w *world) becomeRoot() {
	w.Stack = pt.NewStack(w.t, httpclient.Host{Transport: w.cluster.Transport()}, map[string]string{
		"PROXMOX_VE_ENDPOINT": "cluster.test", "PROXMOX_VE_USERNAME": "root@pam", "PROXMOX_VE_PASSWORD": w.cluster.Password(),
	})
}

func (c inputCase) program(value any) program {
	inputs := props{}
	if c.token == vmToken {
		inputs = props{"vmId": 100, "disks": blank["disks"], "nics": blank["nics"]}
	}
	if c.token == containerToken {
		inputs = mergedInputs(small, props{"vmId": 100, "node": nil})
	}
	p := program{subject: {Type: c.token, Inputs: withInput(mergedInputs(inputs, c.beside), c.path, value)}}
	if c.token == vmToken && (strings.HasSuffix(c.path, "diskId") || strings.HasSuffix(c.path, "onDiskCopy")) {
		p[subject].Inputs["vmId"] = 300 // The holders come first, and take the lowest.
		p["red"] = pt.Resource{Type: diskToken, Inputs: props{"storage": "cephpool", "size": "2G"}}
		p["blue"] = pt.Resource{Type: diskToken, Inputs: props{"storage": "cephpool", "size": "3G"}}
	}
	return p
}

func mergedInputs(base, more props) props {
	out := maps.Clone(base)
	for key, value := range more {
		if inner, ok := out[key].(props); ok && value != nil {
			value = mergedInputs(inner, value.(props))
		}
		out[key] = value
	}
	return out
}

var (
	neverRestarts  = regexp.MustCompile(`Never restarts|No change restarts|, live\.|grows live|replugs|touches nothing`)
	alwaysRestarts = regexp.MustCompile(`(A|Any) change (restarts(\.|, unless hotplug)|moves (it|the volume), and restarts)|Adding or removing it restarts`)
	mayRestart     = regexp.MustCompile(`restart`)
)

// promised says whether the nearest description that speaks of restarts has a step restart the VM.
func (c inputCase) promised(t *testing.T, descriptions []string, step int) bool {
	if c.restarts != "" {
		return c.restarts[step] == '+'
	}
	for _, text := range descriptions {
		if neverRestarts.MatchString(text) || alwaysRestarts.MatchString(text) {
			return alwaysRestarts.MatchString(text)
		}
		require.NotRegexp(t, mayRestart, text, "the case must say which steps restart")
	}
	require.Fail(t, "no description says whether a change restarts")
	return false
}

func (c inputCase) run(t *testing.T, w *world, descriptions []string) {
	if c.root {
		assert.Contains(t, strings.Join(descriptions, " "), "root@pam")
		w.refused(c.program(c.values[0]), map[string]string{vmToken: "needs root@pam", containerToken: "only to root@pam"}[c.token])
		w.becomeRoot()
	}
	if c.probe == "ha:group" {
		w.byHand("POST", "/cluster/ha/groups", "group", "red", "nodes", "pve1,pve2,pve3")
		w.byHand("POST", "/cluster/ha/groups", "group", "blue", "nodes", "pve1,pve2,pve3")
		w.keep()
	}
	if c.probe == "rule:source" {
		w.byHand("POST", "/cluster/firewall/ipset", "name", "admins")
		w.keep()
	}
	steps := slices.Collect(slices.Chunk(c.values, 2))
	if !c.atCreation {
		w.up(c.program(nil))
		if c.dropped == nil && c.probe != "" {
			c.dropped = new(regexp.QuoteMeta(w.probe(c.probe)))
		}
	}
	if !c.required {
		steps = append(steps, []any{nil, *cmp.Or(c.dropped, new(""))})
	}
	for i, step := range steps {
		p := c.program(step[0])
		switch {
		case i == 0 && c.atCreation:
			w.up(p)
		case c.refusal != "" && step[0] != nil:
			w.refused(p, c.path+": ", c.refusal)
		case c.token != vmToken && c.token != containerToken:
			w.up(p)
		default:
			c.update(t, w, p, c.promised(t, descriptions, i), fmt.Sprint("at the value ", step[0]))
		}
		if c.probe != "" {
			require.Regexp(t, "^(?s:"+step[1].(string)+")$", w.probe(c.probe), "at the value %v", step[0])
		}
	}
	if c.path == "safetyBackup.storage" {
		w.destroyButBackups()
		return
	}
	w.destroy()
}

func (c inputCase) update(t *testing.T, w *world, p program, promised bool, at string) {
	before, announced := w.vm(subject), strings.Contains(w.Preview(p).Said(), "restart, for")
	writes := w.writes(func() {
		require.NoError(t, w.Up(p).Err(), at)
		w.RequireSettled(p)
		time.Sleep(booted)
	})
	now := w.vm(subject)
	restarts := 0
	if before.Status == "running" && now.ID == before.ID {
		restarts = now.Boots - before.Boots
	}
	wantRestarts := 0
	if promised {
		wantRestarts = 1
	}
	assert.Equal(t, wantRestarts, restarts, "restarts, against the description, %s", at)
	assert.Equal(t, restarts > 0, announced, "preview's announcement of a restart, %s", at)
	if c.probe == "" {
		assert.Empty(t, routes(writes), at)
	}
	if c.path == "cdroms.scsi3" {
		delete(now.Pending, "boot") // The server itself puts a new CD drive in the boot order, from the next start.
	}
	if !strings.HasPrefix(c.path, "cloudInit") && !strings.Contains(c.probe, "ipconfig") {
		assert.Empty(t, now.Pending, at) // A cloud-init drive that comes or goes waits for somebody else's restart.
	}
}

func TestEveryInputIsSetChangedAndDropped(t *testing.T) {
	for i, c := range inputCases(t) {
		if testing.Short() && i%8 != 0 {
			continue
		}
		t.Run(strings.TrimPrefix(c.token, "virt:proxmox:")+" "+c.path, func(t *testing.T) {
			t.Parallel()
			descriptions := describedInputs()[c.token+" "+c.declaration()]
			require.NotEmpty(t, descriptions, "the schema has no such input")
			simulate(t, stocked(c.version), func(w *world) { c.run(w.t.(*testing.T), w, descriptions) })
		})
	}
}

func TestTheTableCoversEveryInputInTheSchema(t *testing.T) {
	// A security group shares the type of a rule, and refuses these two. The test of mistakes has them.
	covered := []string{"virt:proxmox:SecurityGroup rules.nic.", "virt:proxmox:SecurityGroup rules.securityGroup."}
	var missing []string
	for _, c := range inputCases(t) {
		covered = append(covered, c.token+" "+c.declaration()+".")
	}
	for _, c := range configCases {
		for _, inputs := range []props{c.least, c.first, c.second} {
			covered = append(covered, declaredPaths("virt:proxmox:"+c.token+" ", inputs)...)
		}
	}
	for input := range describedInputs() {
		if !slices.ContainsFunc(covered, func(path string) bool { return strings.HasPrefix(path, input+".") }) {
			missing = append(missing, input)
		}
	}
	assert.Empty(t, missing)
	assert.Greater(t, len(describedInputs()), 200)
}

var elementKey = regexp.MustCompile(`^(disks|cdroms|nics|numaNodes|pciDevices|usbDevices|serialPorts|virtiofs|devices|environment|extraConfig|firewall\.rules)\.\w+`)

// declaration is the case's path without its slot.
func (c inputCase) declaration() string { return elementKey.ReplaceAllString(c.path, "$1") }

// describedInputs has each input of the custom resources as "token path", with its description, then those of what it is in.
var describedInputs = sync.OnceValue(func() map[string][]string {
	var spec schema.PackageSpec
	server, err := integration.NewServer(context.Background(), resource.Name, semver.Version{}, integration.WithProvider(resource.Provider(httpclient.Host{})))
	if err == nil {
		var resp p.GetSchemaResponse
		resp, err = server.GetSchema(p.GetSchemaRequest{})
		if err == nil {
			err = json.Unmarshal([]byte(resp.Schema), &spec)
		}
	}
	if err != nil {
		panic(err)
	}
	inputs := map[string][]string{}
	var walk func(prefix string, properties map[string]schema.PropertySpec, above []string)
	walk = func(prefix string, properties map[string]schema.PropertySpec, above []string) {
		for name, property := range properties {
			object := spec.Types[strings.TrimPrefix(cmp.Or(property.Items, property.AdditionalProperties, &property.TypeSpec).Ref, "#/types/")]
			inputs[prefix+name] = append([]string{property.Description}, above...)
			walk(prefix+name+".", object.Properties, append([]string{object.Description}, inputs[prefix+name]...))
		}
	}
	for token, r := range spec.Resources {
		if strings.HasPrefix(token, "virt:proxmox:") && !r.IsComponent {
			walk(token+" ", r.InputProperties, nil)
		}
	}
	return inputs
})
