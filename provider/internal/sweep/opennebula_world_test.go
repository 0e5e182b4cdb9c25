package sweep

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

var openNebulaFaults = map[fault]sim.Fault{
	refused:            {Refuse: true},
	serverError:        {Status: http.StatusServiceUnavailable},
	silence:            {Hang: true},
	lostReply:          {LoseReply: true},
	serverErrorApplied: {Status: http.StatusGatewayTimeout, Apply: true},
	silenceApplied:     {Hang: true, Apply: true},
	// No call waits for a lock. A front end without a leader stands for a temporary refusal, and a
	// database that is held up serves a call after its client has given up.
	lockTimeout: {NoLeader: true},
	storageLock: {Delay: 65 * time.Second},
	failedTask:  {FailStep: true},
}

// cloud is an OpenNebula cloud with a neighbour's VM and persistent image on it. No id is ever reused there.
type cloud struct {
	*sim.Cloud
	t        *testing.T
	stranger sim.VM
	// boots holds the boot count of each VM as of the last fill.
	boots          map[int]int
	strangersImage sim.Image
}

func newCloud(t *testing.T) world {
	spec := sim.DefaultSpec()
	spec.Networks = append(spec.Networks, sim.NetworkSpec{Name: "public", FirstIP: "198.51.100.10"})
	simulated, err := sim.New(sim.Options{Spec: spec, Speed: speed})
	require.NoError(t, err)
	c := &cloud{Cloud: simulated, t: t, boots: map[int]int{}}
	image := c.byHand("one.image.allocate", "NAME=strangers\nTYPE=DATABLOCK\nSIZE=1024\nPERSISTENT=YES", 1)
	vm := c.byHand("one.vm.allocate", fmt.Sprintf("NAME=stranger\nCPU=1\nMEMORY=128\nDISK=[IMAGE_ID=%d]\nNIC=[NETWORK_ID=0]", image), false)
	c.stranger, _ = c.VM(vm)
	c.strangersImage, _ = c.Image(image)
	require.Equal(t, "RUNNING", c.stranger.State)
	return c
}

func (c *cloud) byHand(method string, params ...any) int {
	id, err := c.Call(method, params...)
	require.NoError(c.t, err)
	time.Sleep(calm)
	return id.(int)
}

func (c *cloud) close() { c.Close() }

func (c *cloud) connection() (http.RoundTripper, map[string]string) {
	user, password := c.Credentials()
	return c.Transport(), map[string]string{"OPENNEBULA_ENDPOINT": sim.TransportURL, "OPENNEBULA_USERNAME": user, "OPENNEBULA_PASSWORD": password}
}

func (c *cloud) intercept(decide func(request) fault) {
	c.Intercept(func(r sim.Request) sim.Fault {
		name := r.Method
		if name == "one.vm.action" || strings.HasSuffix(name, ".info") && len(r.Params) > 0 {
			name += fmt.Sprint(" ", r.Params[0])
		}
		return openNebulaFaults[decide(request{name, !strings.Contains(name, ".info") && !strings.HasPrefix(name, "one.system.")})]
	})
}

func (c *cloud) trespass() (err error) {
	if now, _ := c.VM(c.stranger.ID); !reflect.DeepEqual(c.stranger, now) {
		err = fmt.Errorf("the stranger's VM was touched:\n  was %+v\n  now %+v", c.stranger, now)
	}
	if now, _ := c.Image(c.strangersImage.ID); now != c.strangersImage {
		err = errors.Join(err, fmt.Errorf("the stranger's image was touched:\n  was %+v\n  now %+v", c.strangersImage, now))
	}
	return err
}

func (c *cloud) ours() (vms []sim.VM, images []sim.Image) {
	inventory := c.Inventory()
	delete(inventory.VMs, c.stranger.ID)
	delete(inventory.Images, c.strangersImage.ID)
	for id := range inventory.VMs {
		vm, _ := c.VM(id)
		vms = append(vms, vm)
	}
	return vms, slices.Collect(maps.Values(inventory.Images))
}

func (c *cloud) vms() (ids []int) {
	vms, _ := c.ours()
	for _, vm := range vms {
		ids = append(ids, vm.ID)
	}
	return ids
}

func (c *cloud) starts() map[string]int {
	starts := map[string]int{}
	vms, _ := c.ours()
	for _, vm := range vms {
		if more := vm.Boots - c.boots[vm.ID]; more > 0 {
			starts[vm.Name] += more
		}
	}
	return starts
}

func (c *cloud) deleteByHand(id int) { c.byHand("one.vm.action", "terminate-hard", id) }

func (c *cloud) fill() {
	vms, images := c.ours()
	for _, image := range images {
		if !strings.HasPrefix(image.Content, tokenPrefix) {
			require.NoError(c.t, c.WriteImage(image.ID, tokenPrefix+anonymousName(image.Name)))
		}
	}
	for _, vm := range vms {
		c.boots[vm.ID] = vm.Boots
		for target := range vm.Disks {
			require.NoError(c.t, c.WriteDisk(vm.ID, target, tokenPrefix+vm.Name+"/"+target))
		}
	}
}

var nameSuffix = regexp.MustCompile(`(?:-(?:[0-9a-f]{6,}|\d+))+\b`)

func anonymousName(name string) string { return nameSuffix.ReplaceAllString(name, "") }

func content(token string) string {
	if strings.HasPrefix(token, tokenPrefix) {
		return token
	}
	return "blank"
}

func (c *cloud) picture() (lines []string) {
	vms, images := c.ours()
	for _, vm := range vms {
		lines = append(lines, c.describe(vm)...)
	}
	for _, image := range images {
		lines = append(lines, fmt.Sprintf("image %s is %s [%s %dM %s] persistent: %t",
			anonymousName(image.Name), image.State, image.Datastore, image.SizeMiB, content(image.Content), image.Persistent))
	}
	lines = append(lines, fmt.Sprintf("%d leases", len(c.Inventory().Leases)))
	slices.Sort(lines)
	return lines
}

func (c *cloud) describe(vm sim.VM) (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, vm.Name+" "+fmt.Sprintf(format, args...)) }
	add("is %s with %g CPU, %d VCPU and %dM", vm.State, vm.CPU, vm.VCPU, vm.MemoryMiB)
	add("on %s", vm.Host)
	for target, disk := range vm.Disks {
		add("%s: [%dM %s]", target, disk.SizeMiB, content(disk.Content))
	}
	for _, nic := range vm.NICs {
		add("nic: %s %v", nic.Network, slices.Sorted(slices.Values(nic.SecurityGroups)))
	}
	for key, value := range vm.UserTemplate {
		if key != "ERROR" && key != "SCHED_MESSAGE" { // The server's own notes stay after the failure has passed.
			add("attribute %s: %s", key, value)
		}
	}
	add("context: %s", vm.Context["EDITION"])
	return lines
}

// transcript lists the requests, with each run of polls as one line.
func (c *cloud) transcript() string {
	var lines []string
	previous := ""
	for _, r := range c.Requests() {
		if line := fmt.Sprintf("%s %.300q", r.Method, fmt.Sprint(r.Params)); line != previous {
			lines, previous = append(lines, r.Time.Format("04:05.000 ")+line), line
		}
	}
	return strings.Join(lines, "\n")
}
