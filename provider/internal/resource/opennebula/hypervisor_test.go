package opennebula_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

func TestAContextBringsFiles(t *testing.T) {
	files := func(list string, pairs ...any) program {
		return web("context", with(props{"FILES_DS": list, "INIT_SCRIPTS": "setup.sh"}, pairs...))
	}
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			simulate(t, sim.Options{Version: version}, func(t *testing.T, w *world) {
				const filesDatastore = 2
				id := w.byHand("image.allocate", "NAME=\"setup.sh\"\nTYPE=CONTEXT\nPATH=\"https://files.example/setup.sh\"", filesDatastore)
				w.byHand("image.allocate", "NAME=\"ca.pem\"\nTYPE=CONTEXT\nPATH=\"https://files.example/ca.pem\"", filesDatastore)
				w.found = w.cloud.Inventory()
				one := fmt.Sprintf("$FILE[IMAGE_ID=%d]", id)
				both := one + ` $FILE[IMAGE="ca.pem", IMAGE_UNAME=oneadmin]`

				w.refuses(files("setup.sh"), "context.FILES_DS", "is not a list of files")
				w.refuses(files("$FILE[IMAGE=setup.sh]"), "is not a list of files")
				w.refuses(files("$FILE[IMAGE_ID=0]"), "not of type CONTEXT")
				w.refuses(files(`$FILE[IMAGE="ca.pem", IMAGE_UNAME=alice]`), "belongs to oneadmin")
				w.refuses(web("context", props{"other": one}), "no escape")

				w.settle(files(one, "role", "a"))
				w.settle(files(one)) // Dropping a variable sends all others back.
				assert.Regexp(t, `^/\S+:'setup.sh'$`, w.vm("web").GuestContext["FILES_DS"])
				if version < "6.1" {
					w.refuses(files(both), "only from 6.2 on")
				} else {
					w.settle(files(both))
					assert.Regexp(t, `:'setup.sh' /\S+:'ca.pem'$`, w.vm("web").GuestContext["FILES_DS"])
				}
				w.settle(web())
				assert.Empty(t, w.vm("web").GuestContext["FILES_DS"])
			})
		})
	}
}

// olderCloud is a 5.12 with datastores that have a format of their own.
func olderCloud() sim.Options {
	spec := cloudSpec()
	spec.Datastores = append(spec.Datastores, sim.DatastoreSpec{Name: "qcow", Driver: "qcow2"}, sim.DatastoreSpec{Name: "rbd", Driver: "ceph"})
	return sim.Options{Spec: spec, Version: "5.12.0.3"}
}

func TestAnImageIsAttachedInItsFormatOn512(t *testing.T) {
	for _, c := range []struct {
		datastore, file string
		format          any
	}{
		{"default", "a.qcow2", nil}, {"default", "a.qcow2.xz?token=1", nil}, {"default", "a.raw", nil}, {"default", "a.img", "qcow2"},
		{"qcow", "a.raw", nil}, {"qcow", "a.img", nil}, {"rbd", "a.qcow2", "qcow2"},
	} {
		t.Run(c.datastore+" "+c.file, func(t *testing.T) {
			simulate(t, olderCloud(), func(t *testing.T, w *world) {
				p := scratch("disks", props{"vda": props{"image": ref{Resource: "base", Output: "id"}}})
				p["base"] = providertest.Resource{Type: imageType,
					Inputs: with(props{"datastore": c.datastore, "url": "https://images.example/" + c.file}, "format", c.format)}
				assert.Empty(t, w.Preview(p).Warnings["base"])
				w.settle(p)
				assert.False(t, w.vm("web").Disks["vda"].Misread)
			})
		})
	}
}

func TestAnImageOfUnknownFormatCanBeToldLaterOn512(t *testing.T) {
	simulate(t, olderCloud(), func(t *testing.T, w *world) {
		image := props{"name": "base", "datastore": "default", "url": "https://images.example/a.img"}
		p := program{"base": {Type: imageType, Inputs: image}}
		assert.Contains(t, strings.Join(w.Preview(p).Warnings["base"], "\n"), "Set format")
		w.settle(p)

		p = scratch("disks", props{"vda": props{"image": ref{Resource: "base", Output: "id"}}})
		p["base"] = providertest.Resource{Type: imageType, Inputs: with(image, "format", "qcow2")}
		assert.Equal(t, "update", w.settle(p).Ops["base"])
		assert.False(t, w.vm("web").Disks["vda"].Misread)
	})
}

func TestAMovedDiskKeepsItsFormatOn512(t *testing.T) {
	for from, to := range map[string]string{"qcow": "default", "default": "qcow"} {
		t.Run(from, func(t *testing.T) {
			simulate(t, olderCloud(), func(t *testing.T, w *world) {
				disk := func(datastore string) providertest.Resource {
					return providertest.Resource{Type: diskType, Inputs: props{"datastore": datastore, "size": "1G"}}
				}
				w.settle(program{"data": disk(from)})
				w.settle(program{"data": disk(to)})
				p := web("disks", props{"vdb": props{"diskId": ref{Resource: "data", Output: "id"}}})
				p["data"] = disk(to)
				w.settle(p)
				assert.False(t, w.vm("web").Disks["vdb"].Misread)
			})
		})
	}
}

func TestPreviewSaysThatALiveCPUWeighsOnlyFromTheNextPowerOn(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(web())
		assert.Contains(t, w.Preview(web("cpu", 2)).Said(), "only from its next power-on")
		w.settle(web("cpu", 2))
		assert.Equal(t, []float64{2, 1}, []float64{w.vm("web").CPU, w.vm("web").GuestCPU})

		restarting := web("cpu", 3, "memory", "2G")
		assert.NotContains(t, w.Preview(restarting).Said(), "next power-on")
		w.settle(restarting)
		assert.Equal(t, 3.0, w.vm("web").GuestCPU)
	})
}

func TestATemplatesSerialPortOutlastsEdits(t *testing.T) {
	const serial = "<devices><serial type='pty'/></devices>"
	simulate(t, withTemplate(`RAW=[TYPE="kvm",DATA="`+serial+`"]`), func(t *testing.T, w *world) {
		w.settle(web("template", "other", "context", props{"role": "a"}, "cpuType", "EPYC"))
		w.settle(web("template", "other"))
		assert.Equal(t, serial, w.vm("web").Sections["RAW"]["DATA"])
	})
}
