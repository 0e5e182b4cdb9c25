package qemu

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// lateArrival leaves the rows that mention a name out of the first reply from one route, as if that was made just afterwards.
type lateArrival struct {
	next        http.RoundTripper
	route, name string
	hidden      atomic.Bool
}

func (l *lateArrival) RoundTrip(r *http.Request) (*http.Response, error) {
	reply, err := l.next.RoundTrip(r)
	if err != nil || !strings.HasSuffix(r.URL.Path, l.route) || l.hidden.Load() {
		return reply, err
	}
	defer reply.Body.Close()
	var listing struct {
		Data []json.RawMessage `json:"data"`
	}
	if err := json.NewDecoder(reply.Body).Decode(&listing); err != nil {
		return nil, err
	}
	rows := len(listing.Data)
	listing.Data = slices.DeleteFunc(listing.Data, func(row json.RawMessage) bool { return bytes.Contains(row, []byte(`"`+l.name+`"`)) })
	l.hidden.Store(len(listing.Data) < rows)
	body, err := json.Marshal(listing)
	return &http.Response{StatusCode: reply.StatusCode, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(body))}, err
}

// withLateArrival runs a test on a simulated cluster whose first reply from a route lacks a name.
func withLateArrival(t *testing.T, route, name string, test func(*testing.T, *Driver)) {
	synctest.Test(t, func(t *testing.T) {
		sim, err := proxmoxsim.New(proxmoxsim.Options{Spec: &proxmoxsim.Spec{Mappings: []proxmoxsim.MappingSpec{{Type: "usb", Name: "key"}}}})
		require.NoError(t, err)
		defer sim.Close()
		late := &lateArrival{next: sim.Transport(), route: route, name: name}
		host := httpclient.Host{Transport: late, Getenv: func(string) string { return "" }}
		c, err := cluster.NewCluster(api.Connection{Endpoint: "cluster.test", APIToken: sim.Token()}, cluster.VMIDRange{}, host)
		require.NoError(t, err)
		vms, _ := guest.NewManagers(c)
		test(t, NewDriver(c, vms, nil)) // No test here has a seed, so none needs a store.
		assert.True(t, late.hidden.Load(), "nothing was left out")
	})
}

func TestAVMMayUseWhatAppearsDuringTheRun(t *testing.T) {
	for name, route := range map[string]string{"nas1": "/cluster/resources", "V10": "/network", "key": "/cluster/mapping/usb"} {
		t.Run(name, func(t *testing.T) {
			withLateArrival(t, route, name, func(t *testing.T, driver *Driver) {
				in := &planInput{spec: &Spec{Spec: guest.Spec{Owner: "urn", DefaultName: "vm", Node: "pve1", Devices: map[string]guest.Device{
					"scsi0": {Path: "disks.scsi0"}, "net0": {Path: "nics.net0"}, "usb0": {Path: "usbDevices.usb0"},
				}}}}
				all(declare("scsi0.@storage", "nas1"), declare("scsi0.size", "1G"), declare("net0.bridge", "V10"), declare("usb0.mapping", "key"))(in)
				_, err := driver.Create(t.Context(), in.spec)
				require.NoError(t, err)
			})
		})
	}
}

func TestADiskMayMoveToAStorageThatAppearsDuringTheRun(t *testing.T) {
	withLateArrival(t, "/cluster/resources", "nas1", func(t *testing.T, driver *Driver) {
		spec := DiskSpec{Owner: "urn", Name: "data", Node: "pve1", Storage: "cephpool", Size: input.GiB}
		disk, err := driver.CreateDisk(t.Context(), spec)
		require.NoError(t, err)
		spec.Storage = "nas1"
		disk, err = driver.UpdateDisk(t.Context(), disk.ID, spec, disk.Record)
		require.NoError(t, err)
		assert.Equal(t, "nas1", disk.Storage)
	})
}
