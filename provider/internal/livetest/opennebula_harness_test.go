package livetest

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

const (
	oneVMType    = "virt:opennebula:Vm"
	oneDiskType  = "virt:opennebula:Disk"
	oneImageType = "virt:opennebula:Image"
)

// one is one test's stack on a cloud.
type one struct {
	*pt.Stack
	*openNebulaTarget
	t     *testing.T
	fence *oneFence
	env   map[string]string
	// mark begins the name of everything that the test makes.
	mark string
}

func newOne(t *testing.T, target *openNebulaTarget) *one {
	w := &one{
		openNebulaTarget: target, t: t, fence: &oneFence{next: target.transport},
		env: map[string]string{"OPENNEBULA_ENDPOINT": target.endpoint}, mark: "virt-live-" + strings.ToLower(rand.Text()[:8]),
	}
	w.actAs(w.admin)
	w.Stack = w.stack("main")
	t.Cleanup(w.sweep)
	t.Cleanup(w.finish)
	return w
}

func (w *one) stack(name string) *pt.Stack {
	s := pt.NewStack(w.t, httpclient.Host{Transport: w.fence}, w.env)
	s.Name = w.mark + "-" + name
	return s
}

func (w *one) actAs(account oneAccount) {
	w.env["OPENNEBULA_USERNAME"], w.env["OPENNEBULA_PASSWORD"] = account.name, account.password
}

func (w *one) image(inputs ...pt.Props) pt.Resource {
	base := pt.Props{"name": w.mark + "-image", "datastore": w.datastore, "url": w.imageURL}
	return pt.Resource{Type: oneImageType, Inputs: overlaid(append([]pt.Props{base}, inputs...)...)}
}

func (w *one) disk(inputs ...pt.Props) pt.Resource {
	base := pt.Props{"name": w.mark + "-data", "datastore": w.datastore, "size": "64M"}
	return pt.Resource{Type: oneDiskType, Inputs: overlaid(append([]pt.Props{base}, inputs...)...)}
}

// guest declares a small VM that boots from the image. It may be stopped before it can hear the power button.
func (w *one) guest(inputs ...pt.Props) pt.Resource {
	base := pt.Props{
		"name": w.mark, "cpu": 0.1, "memory": "256M", "forceStop": true, "shutdownTimeout": "20s",
		"disks": pt.Props{"vda": pt.Props{"image": pt.Ref{Resource: "image", Output: "id"}}},
		"nics":  pt.Props{"eth0": pt.Props{"network": w.network}},
	}
	return pt.Resource{Type: oneVMType, Inputs: overlaid(append([]pt.Props{base}, inputs...)...)}
}

// booting is a program of the image and one guest, named vm.
func (w *one) booting(inputs ...pt.Props) pt.Program {
	return pt.Program{"image": w.image(), "vm": w.guest(inputs...)}
}

// withData is booting, with the Disk named data at vdb.
func (w *one) withData(disk pt.Props, inputs ...pt.Props) pt.Program {
	attached := pt.Props{"disks": pt.Props{"vdb": pt.Props{"diskId": pt.Ref{Resource: "data", Output: "id"}}}}
	p := w.booting(append([]pt.Props{attached}, inputs...)...)
	p["data"] = w.disk(disk)
	return p
}

// template makes the image, and by hand a template of it with a NIC and the given attributes. It returns the name.
func (w *one) template(attributes string, nicOptions ...string) string {
	w.MustUp(pt.Program{"image": w.image()})
	network := w.read("vnpool.info", -2, -1, -1).where("VNET", "NAME", w.network).text("ID")
	w.byHand("template.allocate", fmt.Sprintf("NAME=%s\nCPU=0.1\nMEMORY=256\nDISK=[IMAGE_ID=%d]\nNIC=[NETWORK_ID=%s]\n%s",
		w.mark, w.Output("image", "imageId"), strings.Join(append([]string{network}, nicOptions...), ","), attributes))
	return w.mark
}

// fromTemplate is a program of the image and one guest, named vm, that takes all but the inputs from the template.
func (w *one) fromTemplate(template string, inputs pt.Props) pt.Program {
	vm := w.guest(pt.Props{"template": template, "disks": nil, "nics": nil, "cpu": nil, "memory": nil}, inputs)
	vm.DependsOn = []string{"image"}
	return pt.Program{"image": w.image(), "vm": vm}
}

func (w *one) id(name string) int { return w.Output(name, "vmId").(int) }

// vm and imageOf are what the server says about a resource.
func (w *one) vm(name string) oneNode      { return w.read("vm.info", w.id(name)) }
func (w *one) imageOf(name string) oneNode { return w.read("image.info", w.Output(name, "imageId")) }

// up applies a program, and requires that nothing is left to do.
func (w *one) up(p pt.Program) pt.Result {
	w.t.Helper()
	result := w.MustUp(p)
	w.RequireSettled(p)
	return result
}

func (w *one) writesDuring(f func()) []string {
	before := len(w.fence.written())
	f()
	return w.fence.written()[before:]
}

// upLive is up, and requires that the VM keeps running throughout.
func (w *one) upLive(p pt.Program) (result pt.Result) {
	w.t.Helper()
	for _, write := range w.writesDuring(func() { result = w.up(p) }) {
		require.NotContains(w.t, write, "vm.action")
	}
	require.Equal(w.t, oneRunning, w.vm("vm").state())
	return result
}

// refuses requires that preview and up both fail with the text, and write nothing.
func (w *one) refuses(p pt.Program, text string) {
	w.t.Helper()
	require.Empty(w.t, w.writesDuring(func() {
		require.ErrorContains(w.t, w.Preview(p).Err(), text)
		require.ErrorContains(w.t, w.Up(p).Err(), text)
	}))
}

// leftovers lists the objects of the given kinds that the test made and that still exist.
func (w *one) leftovers(kinds ...string) []oneObject {
	return slices.DeleteFunc(w.fence.objects(), func(o oneObject) bool {
		if !slices.Contains(kinds, o.kind) {
			return true
		}
		doc := w.read(o.kind+".info", o.id)
		return doc.Children == nil || (o.kind == "vm" && doc.state() == oneDone)
	})
}

// finish is the end of every test: one destroy must leave nothing.
func (w *one) finish() {
	if w.t.Failed() {
		w.t.Log("writes:\n" + strings.Join(w.fence.written(), "\n"))
		return
	}
	require.NoError(w.t, w.Destroy().Err(), "destroy")
	require.Empty(w.t, w.leftovers("vm", "image"), "left by destroy")
}

// sweep removes templates, and what a failed test left, without the provider's help.
func (w *one) sweep() {
	defer func() { assert.Empty(w.t, w.leftovers("vm", "image", "template"), "remove these by hand") }()
	for _, kind := range []string{"vm", "template", "image"} {
		w.await("the test's objects to be gone", func() bool {
			left := w.leftovers(kind)
			for _, o := range left {
				// Each is refused while the object is busy, and sent again.
				if kind == "vm" {
					_, _ = w.call("vm.unlock", o.id)
					_, _ = w.call("vm.action", "terminate-hard", o.id)
				} else {
					_, _ = w.call(kind+".delete", o.id)
				}
			}
			return len(left) == 0
		})
	}
}
