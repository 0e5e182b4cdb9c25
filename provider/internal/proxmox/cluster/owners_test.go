package cluster

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// oneStorage is a node with the storage "san", and VM 100 with a volume on it.
type oneStorage struct {
	plugin, volume string
	// listing is the rows of the storage's content, unless status refuses it.
	listing  string
	status   int
	listings atomic.Int32
}

func (s *oneStorage) RoundTrip(r *http.Request) (*http.Response, error) {
	status, data := http.StatusOK, "null"
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/cluster/resources"):
		data = fmt.Sprintf(`[{"type":"storage","node":"pve1","storage":"san","plugintype":%q,"content":"images"}]`, s.plugin)
	case strings.HasSuffix(path, "/pending"):
		data = fmt.Sprintf(`[{"key":"unused0","value":%q},{"key":"digest","value":"1"}]`, s.volume)
	case strings.HasSuffix(path, "/content"):
		s.listings.Add(1)
		time.Sleep(time.Second)
		status, data = max(s.status, status), "["+s.listing+"]"
	default:
		status = http.StatusInternalServerError
	}
	return cannedServer(func() (int, io.Reader) { return status, strings.NewReader(`{"data":` + data + `}`) }).RoundTrip(r)
}

func (s *oneStorage) run(t *testing.T, test func(*testing.T, *Cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c, err := NewCluster(api.Connection{Endpoint: "pve.test", APIToken: "ci@pve!ci=secret"}, VMIDRange{},
			httpclient.Host{Transport: s, Getenv: func(string) string { return "" }})
		require.NoError(t, err)
		test(t, c)
	})
}

func row(volid string, vmid int) string {
	return fmt.Sprintf(`{"volid":%q,"vmid":%d,"content":"images"}`, volid, vmid)
}

func TestTheStorageSaysWhoOwnsAVolume(t *testing.T) {
	for name, c := range map[string]struct {
		server *oneStorage
		owner  int
		asks   bool
	}{
		"a built-in plugin is not asked": {&oneStorage{plugin: "rbd", volume: "san:vm-100-disk-0"}, 100, false},
		"a LUN has no owner":             {&oneStorage{plugin: "iscsi", volume: "san:0.0.1.scsi-3600"}, 0, false},
		"a name that says nothing":       {&oneStorage{plugin: "acme", volume: "san:v7", listing: row("san:v7", 100)}, 100, true},
		"another's":                      {&oneStorage{plugin: "acme", volume: "san:v7", listing: row("san:v7", 101)}, 101, true},
		"the listing beats the name":     {&oneStorage{plugin: "acme", volume: "san:vm-100-a", listing: row("san:vm-100-a", 101)}, 101, true},
		"hidden from us":                 {&oneStorage{plugin: "acme", volume: "san:v7"}, 0, true},
		"we may not list":                {&oneStorage{plugin: "acme", volume: "san:v7", status: 403}, 0, true},
		"then the name serves":           {&oneStorage{plugin: "acme", volume: "san:vm-100-disk-0", status: 403}, 100, true},
		"as it does in an outage":        {&oneStorage{plugin: "drbd", volume: "san:pm-0a1b2c3d_100", status: 500}, 100, true},
	} {
		t.Run(name, func(t *testing.T) {
			c.server.run(t, func(t *testing.T, cluster *Cluster) {
				guest, err := cluster.VMs.Locate(t.Context(), "pve1", 100)
				require.NoError(t, err)
				assert.Equal(t, c.owner, guest.OwnerOf(c.server.volume))
				assert.Equal(t, c.asks, c.server.listings.Load() > 0)
			})
		})
	}
}

func TestAnOwnerThatCouldNotBeAskedForIsNotNobody(t *testing.T) {
	(&oneStorage{plugin: "acme", volume: "san:v7", status: 500}).run(t, func(t *testing.T, c *Cluster) {
		_, err := c.VMs.Locate(t.Context(), "pve1", 100)
		assert.ErrorContains(t, err, "cannot tell which volumes belong to VM 100")
	})
}

func TestTheGateAsksAPluginForTheOwnerAgain(t *testing.T) {
	server := &oneStorage{plugin: "acme", volume: "san:v7", listing: row("san:v7", 100)}
	server.run(t, func(t *testing.T, c *Cluster) {
		guest, err := c.VMs.Locate(t.Context(), "pve1", 100)
		require.NoError(t, err)
		sent := 0
		free := func() error {
			d := Destruction{Loss: lifecycle.Loss{What: "free it", AskedBy: "removedDisks"}, Guest: guest, Volumes: []string{"san:v7"}, JustMade: true}
			return c.Gate.Send(t.Context(), d, func(context.Context) error {
				sent++
				return nil
			})
		}
		require.NoError(t, free())
		server.listing = row("san:v7", 101)
		assert.ErrorContains(t, free(), "does not belong to VM 100")
		assert.Equal(t, 1, sent)
	})
}

func TestAnUnusedDiskOfNoKnownOwnerIsNotDropped(t *testing.T) {
	(&oneStorage{plugin: "acme", volume: "san:v7"}).run(t, func(t *testing.T, c *Cluster) {
		guest, err := c.VMs.Locate(t.Context(), "pve1", 100)
		require.NoError(t, err)
		assert.ErrorContains(t, c.Gate.DropBorrowed(t.Context(), guest, "unused0", "storage"), "could free it")
	})
}

func TestFilesThatPassTheFilterAreNoDisks(t *testing.T) {
	listing := row("san:100/vm-100-disk-0.raw", 100) + `,{"volid":"san:snippets/vm-100-user.yaml","content":"snippets"},
		{"volid":"san:import/vm-100-disk-0.raw","content":"import"},{"volid":"san:backup/vzdump-qemu-100-x.vma","content":"backup","vmid":100}`
	(&oneStorage{plugin: "dir", listing: listing}).run(t, func(t *testing.T, c *Cluster) {
		volumes, err := c.VolumesOf(t.Context(), "pve1", "san", 100)
		require.NoError(t, err)
		require.Len(t, volumes, 1)
		assert.Equal(t, "san:100/vm-100-disk-0.raw", volumes[0].ID)
	})
}

func TestThoseWhoAskDuringAListingOfACephPoolShareTheNext(t *testing.T) {
	server := &oneStorage{plugin: "rbd", listing: row("san:vm-100-disk-0", 100) + "," + row("san:vm-101-disk-0", 101)}
	server.run(t, func(t *testing.T, c *Cluster) {
		var group sync.WaitGroup
		for i := range 12 {
			time.Sleep(time.Millisecond)
			group.Go(func() {
				volumes, err := c.VolumesOf(t.Context(), "pve1", "san", 100+i%2)
				assert.NoError(t, err)
				assert.Equal(t, []Volume{{ID: fmt.Sprintf("san:vm-%d-disk-0", 100+i%2), VMID: 100 + i%2, Content: "images"}}, volumes)
			})
		}
		group.Wait()
		assert.EqualValues(t, 2, server.listings.Load())
	})
}

func TestAChainVolumeThatCannotBeOpenedHasTheLikelySizeThatFits(t *testing.T) {
	listing := `{"volid":"san:vm-100-disk-0.qcow2","vmid":100,"content":"images","approximate-size":1077936128}`
	(&oneStorage{plugin: "lvm", listing: listing}).run(t, func(t *testing.T, c *Cluster) {
		volume, found, err := c.FindVolume(t.Context(), "pve1", 100, "san:vm-100-disk-0.qcow2")
		require.NoError(t, err)
		require.True(t, found)
		for want, likely := range map[input.Size][]input.Size{input.GiB: {512 * input.MiB, input.GiB}, 0: {512 * input.MiB, 2 * input.GiB}} {
			size, err := c.SizeOf(t.Context(), "pve1", volume, likely...)
			require.NoError(t, err)
			assert.Equal(t, want, size)
		}
	})
}
