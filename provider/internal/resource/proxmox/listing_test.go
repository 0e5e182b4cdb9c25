package proxmox_test

import (
	"net/http"
	"testing"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestAListingThatTripsOverAFreedImageIsRepeated(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.once("GET content", sim.Fault{Status: http.StatusInternalServerError, Text: "qemu-img: Could not open '/a.raw': No such file or directory"})
		w.up(one(blank))
		w.destroy()
	})
}
