package proxmox_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestAListingThatTripsOverAFreedImageIsRepeated(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.once("GET content", sim.Fault{Status: http.StatusInternalServerError, Text: "qemu-img: Could not open '/a.raw': No such file or directory"})
		w.up(one(blank))
		w.destroy()
	})
}

func TestAListingThatTripsOverADepartedVMIsRepeated(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		tripped := false
		w.once("GET qemu", sim.Fault{Status: http.StatusInternalServerError, Text: "Configuration file 'nodes/pve1/qemu-server/777.conf' does not exist"},
			func() { tripped = true })
		w.up(one(debian))
		assert.True(t, tripped)
		w.destroy()
	})
}
