package hunt

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

func TestOpenNebula(t *testing.T) { hunt(t, newCloud, size{short: 10, usual: 150, long: 5000}) }

// cloud is the default OpenNebula cloud, with a second template and a stranger's VM.
type cloud struct {
	*sim.Cloud
	game     *game
	operator cloudOperator
	// theirVMs and theirImages hold the ids of what no stack has made.
	theirVMs, theirImages map[int]bool
	// running holds the VMs that ran, and that neither a program nor the operator has stopped since.
	running map[int]bool
	// harmed holds the VMs whose system disk the operator has taken away.
	harmed map[int]bool
	// askers holds, by the name that a program gave to a VM or an image, the resources that asked for it.
	askers map[string][]string
	down   string
	// serial makes names and data unique.
	serial int
}

const (
	speed       = 100
	strangersVM = 0
	missingURL  = "https://images.example/missing.qcow2"
)

// systemImages holds the image of each template's system disk.
var systemImages = map[string]int{"debian-12": 0, "ubuntu": 1}

func newCloud(g *game) world {
	c := &cloud{
		game: g, theirVMs: map[int]bool{strangersVM: true}, theirImages: map[int]bool{0: true, 1: true},
		running: map[int]bool{}, harmed: map[int]bool{}, askers: map[string][]string{},
	}
	c.operator = cloudOperator{c}
	return c
}

// install starts the simulator, in one of several versions and on storage that is shared or not.
func (c *cloud) install(d *dice) {
	spec := sim.DefaultSpec()
	version, driver := pick(d, "7.4", "7.4", "6.10", "5.12"), pick(d, "shared", "shared", "ssh")
	for i := range spec.Datastores {
		spec.Datastores[i].Driver = driver
	}
	spec.Images = append(spec.Images, sim.ImageSpec{Name: "ubuntu"})
	spec.Templates = append(spec.Templates, sim.TemplateSpec{Name: "ubuntu", Body: "CPU=1 MEMORY=1024 DISK=[IMAGE_ID=1] NIC=[NETWORK_ID=0]"})
	spec.Downloads = map[string]sim.Download{missingURL: {Missing: true}}
	var err error
	c.Cloud, err = sim.New(sim.Options{Spec: spec, Version: version, Speed: speed})
	require.NoError(c.game, err)
	c.Intercept(delayFirstRequest)
	_, err = c.operator.do("template.instantiate", 0, "stranger", false, "", false)
	require.NoError(c.game, err)
	c.game.logf("cloud: %s on %s storage", version, driver)
}

// delayFirstRequest stands for the start of a command, which outlasts the 0.1 s that an accepted action may take to show.
func delayFirstRequest(r sim.Request) sim.Fault {
	if r.Method == "one.system.version" {
		return sim.Fault{Delay: 100 * time.Millisecond / speed}
	}
	return sim.Fault{}
}

func (c *cloud) connection() (http.RoundTripper, map[string]string) {
	user, password := c.Credentials()
	return c.Transport(), map[string]string{"OPENNEBULA_ENDPOINT": sim.TransportURL, "OPENNEBULA_USERNAME": user, "OPENNEBULA_PASSWORD": password}
}

var readingMethod = regexp.MustCompile(`<methodName>one\.(\w+\.info|system\.)`)

func (c *cloud) isWrite(r *http.Request) bool {
	body, err := r.GetBody()
	require.NoError(c.game, err)
	text, err := io.ReadAll(body)
	require.NoError(c.game, err)
	return !readingMethod.Match(text)
}

func (c *cloud) close() { c.Close() }

// machines lists the VMs that are not DONE.
func (c *cloud) machines() (all []sim.VM) {
	for _, id := range slices.Sorted(maps.Keys(c.Inventory().VMs)) {
		vm, _ := c.VM(id)
		all = append(all, vm)
	}
	return all
}

// idOf returns the id of the VM or image that a resource in a user's state names, or -1.
func idOf(u *user, name, output string) int {
	if u.Get(name) == nil {
		return -1
	}
	if id, ok := u.Output(name, output).(int); ok {
		return id
	}
	return -1
}

// before has every running guest write to its disks, so that no two hold the same data.
func (c *cloud) before(u *user, program pt.Program) {
	for _, vm := range c.machines() {
		for _, target := range slices.Sorted(maps.Keys(vm.Disks)) {
			if vm.State == "RUNNING" {
				require.NoError(c.game, c.WriteDisk(vm.ID, target, c.unique("data")))
			}
		}
	}
	for _, name := range u.Names() {
		if vm, exists := c.VM(idOf(u, name, "vmId")); exists {
			c.running[vm.ID] = c.running[vm.ID] || vm.State == "RUNNING"
		}
	}
	// A value that is unknown in this run is known in the next.
	for _, r := range u.program {
		if unknown, ok := r.Inputs["memory"].(pt.Unknown); ok && program != nil {
			r.Inputs["memory"] = unknown.Value
		}
	}
	for name, r := range program {
		if given, ok := r.Inputs["name"].(string); ok {
			c.askers[given] = append(c.askers[given], name)
		}
		for _, stored := range append([]string{name}, r.Aliases...) {
			if r.Inputs["powerState"] == "stopped" {
				delete(c.running, idOf(u, stored, "vmId"))
			}
		}
	}
}

func (c *cloud) unique(stem string) string {
	c.serial++
	return fmt.Sprint(stem, "-", c.serial)
}

func (c *cloud) leftovers() (all []leftover) {
	inventory := c.Inventory()
	for id, name := range inventory.VMs {
		if !c.theirVMs[id] {
			named := regexp.MustCompile(fmt.Sprintf(`VM %d\b`, id))
			all = append(all, leftover{fmt.Sprint("VM ", id), named, c.makers(name, name)})
		}
	}
	for id, image := range inventory.Images {
		if c.theirImages[id] {
			continue
		}
		maker, _, _ := strings.Cut(image.Name, "-")
		switch maker {
		case "one":
			maker = `vm\d+`
		case "pulumi":
			maker = `data\d+`
		}
		named := regexp.MustCompile(fmt.Sprintf(`image %d\b|%s`, id, image.Name))
		all = append(all, leftover{fmt.Sprintf("image %d (%s)", id, image.Name), named, c.makers(image.Name, maker)})
	}
	return all
}

// makers matches the resources that asked for an object's name or, if it has a default name, those that it is derived from.
func (c *cloud) makers(name, derivedFrom string) *regexp.Regexp {
	return regexp.MustCompile("^(" + cmp.Or(strings.Join(c.askers[name], "|"), derivedFrom) + ")$")
}

func (c *cloud) undeclared(u *user, result pt.Result) (differences []string) {
	for _, name := range named(u.program, "") {
		differ := func(format string, args ...any) {
			differences = append(differences, name+" "+fmt.Sprintf(format, args...))
		}
		output := "imageId"
		if u.program[name].Type == machineToken {
			output = "vmId"
			c.compareMachine(u, name, result.Ops[name], differ)
		} else {
			c.compareImage(u, name, differ)
		}
		for _, other := range c.game.users {
			for _, theirs := range other.Names() {
				if (other != u || theirs != name) && idOf(other, theirs, output) == idOf(u, name, output) {
					differ("is also %s of the %s stack", theirs, other.label)
				}
			}
		}
	}
	return differences
}

func (c *cloud) compareImage(u *user, name string, differ func(string, ...any)) {
	inputs, isDisk := u.inputs(name), u.program[name].Type == persistentToken
	image, exists := c.Image(idOf(u, name, "imageId"))
	switch {
	case !exists:
		differ("has no image")
	case c.theirImages[image.ID]:
		differ("has a stranger's image")
	case image.Datastore != inputs["datastore"]:
		differ("is on %s, not on %s", image.Datastore, inputs["datastore"])
	case image.Persistent != isDisk:
		differ("has an image whose persistence is %v", image.Persistent)
	case inputs["name"] != nil && image.Name != inputs["name"]:
		differ("is named %s", image.Name)
	case !isDisk && image.Content != fmt.Sprint("download:", inputs["url"]):
		differ("holds %s", image.Content)
	}
}

func (c *cloud) compareMachine(u *user, name, op string, differ func(string, ...any)) {
	inputs := u.inputs(name)
	vm, exists := c.VM(idOf(u, name, "vmId"))
	if !exists || vm.State == "DONE" || c.theirVMs[vm.ID] {
		differ("has no VM of its own")
		return
	}
	isNew, mayWait := op == "create" || op == "replace", inputs["restart"] == "never"
	if host, ok := inputs["host"]; ok && vm.Host != "" && host != vm.Host && vm.State != "UNDEPLOYED" {
		differ("is on %s, not on %s", vm.Host, host)
	}
	if memory, ok := inputs["memory"].(string); ok && memory != fmt.Sprint(vm.MemoryMiB, "M") && !mayWait {
		differ("has %d MiB of memory, not %s", vm.MemoryMiB, memory)
	}
	mustRun := isNew || c.running[vm.ID] || inputs["powerState"] == "running"
	if mustRun && inputs["powerState"] != "stopped" && vm.State != "RUNNING" && vm.State != "UNKNOWN" {
		differ("is in %s", vm.State)
	}
	c.compareWithTemplate(vm, inputs, isNew, differ)
	if !mayWait {
		c.compareDrives(u, name, vm, differ)
	}
}

// compareWithTemplate checks that a VM has its system disk, and no attribute that only served to make or change it.
func (c *cloud) compareWithTemplate(vm sim.VM, inputs props, isNew bool, differ func(string, ...any)) {
	for key := range vm.UserTemplate {
		if strings.HasPrefix(key, "PULUMI") || (key == "DESCRIPTION" && isNew && inputs["description"] == nil) {
			differ("still has the attribute %s", key)
		}
	}
	system, hasSystem := vm.Disks["vda"]
	if image, known := systemImages[fmt.Sprint(inputs["template"])]; !c.harmed[vm.ID] && (!hasSystem || (isNew && known && system.ImageID != image)) {
		differ("has no system disk from %s", inputs["template"])
	}
}

func (c *cloud) compareDrives(u *user, name string, vm sim.VM, differ func(string, ...any)) {
	disks := object(u.inputs(name), "disks")
	for target := range disks {
		disk, attached := vm.Disks[target]
		ref, isDisk := object(disks, target)["diskId"].(pt.Ref)
		switch size := object(disks, target)["size"]; {
		case !attached:
			differ("has nothing at %s", target)
		case isDisk && disk.ImageID != idOf(u, ref.Resource, "imageId"):
			differ("has image %d at %s, not its Disk", disk.ImageID, target)
		case size != nil && size != fmt.Sprint(disk.SizeMiB/1024, "G"):
			differ("has %d MiB at %s, not %s", disk.SizeMiB, target, size)
		}
	}
	for target, disk := range vm.Disks {
		ours := disk.Attributes["PULUMI_VIRT"] != "" && !c.harmed[vm.ID]
		named := regexp.MustCompile(`\b` + target + ` stays attached`).MatchString(strings.Join(c.game.said, "\n"))
		if ours && disks[target] == nil && u.Output(name, "keptVolumes."+target) == nil && !named {
			differ("still has %s, which nothing declares or names", target)
		}
	}
}
