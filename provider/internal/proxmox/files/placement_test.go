package files_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/files"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const (
	isoURL       = "https://images.example/debian.iso"
	packedISOURL = "https://images.example/installer.gz"
)

// A row is an entry of /cluster/resources.
type row = map[string]any

// A world is a simulated cluster, and a store that has read its inventory before the storage nas1 was as it is now.
type world struct {
	sim   *sim.Cluster
	store *files.Store
	// before edits the rows of nas1 while it is set. It returns false to leave one out.
	before func(row) bool
	// inventories counts the requests for the inventory.
	inventories atomic.Int32
}

func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.String() == packedISOURL {
		return servePackedISO(r)
	}
	response, err := w.sim.Transport().RoundTrip(r)
	if err != nil || !strings.HasSuffix(r.URL.Path, "/cluster/resources") {
		return response, err
	}
	w.inventories.Add(1)
	if w.before == nil {
		return response, nil
	}
	defer response.Body.Close()
	var reply struct{ Data []row }
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil {
		return nil, err
	}
	rows := slices.DeleteFunc(reply.Data, func(r row) bool { return r["storage"] == "nas1" && !w.before(r) })
	body, err := json.Marshal(map[string]any{"data": rows})
	return answer(r, body), err
}

func answer(r *http.Request, body []byte) *http.Response {
	return &http.Response{
		Request: r, StatusCode: http.StatusOK, Status: "200 OK", Header: http.Header{},
		ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body)),
	}
}

func someISO() []byte {
	iso := make([]byte, 64<<10)
	copy(iso[32<<10:], "\x01CD001\x01")
	return iso
}

func servePackedISO(r *http.Request) (*http.Response, error) {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if _, err := packer.Write(someISO()); err != nil {
		return nil, err
	}
	err := packer.Close()
	return answer(r, packed.Bytes()), err
}

func simulate(t *testing.T, before func(row) bool, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		simulator, err := sim.New(sim.Options{})
		require.NoError(t, err)
		defer simulator.Close()
		simulator.SetDownload(isoURL, sim.Download{Data: someISO()})
		require.NoError(t, simulator.AddVolume(sim.VolumeSpec{ID: "nas1:iso/found.iso", Data: someISO()}))

		w := &world{sim: simulator, before: before}
		conn := api.Connection{Endpoint: "cluster.test", APIToken: simulator.Token()}
		c, err := cluster.NewCluster(conn, cluster.VMIDRange{}, httpclient.Host{Transport: w, Getenv: func(string) string { return "" }})
		require.NoError(t, err)
		w.store = files.NewStore(c, &http.Client{Transport: w})
		_, err = c.Inventory(t.Context())
		require.NoError(t, err)
		w.before = nil
		time.Sleep(time.Second)
		test(t, w)
	})
}

func notMadeYet(row) bool { return false }

func imageAt(p files.Placement, address string) files.Image {
	source, _ := url.Parse(address)
	return files.Image{Placement: p, Owner: "urn:image", URL: source}
}

func seedAt(p files.Placement) files.Seed {
	return files.Seed{Placement: p, Owner: "urn:seed", Seed: cloudinit.Seed{Hostname: "web"}}
}

// placedOperations has every operation that checks a placement.
var placedOperations = map[string]func(context.Context, *files.Store, files.Placement) error{
	"CheckPlacement": func(ctx context.Context, st *files.Store, p files.Placement) error {
		return st.CheckPlacement(ctx, p, files.StoredFile{})
	},
	"ImportFile": func(ctx context.Context, st *files.Store, p files.Placement) error {
		_, _, err := st.ImportFile(ctx, p.Storage+":iso/found.iso")
		return err
	},
	"PreviewImage": func(ctx context.Context, st *files.Store, p files.Placement) error {
		_, err := st.PreviewImage(ctx, imageAt(p, isoURL), files.ImageRecord{})
		return err
	},
	"ApplyImage": func(ctx context.Context, st *files.Store, p files.Placement) error {
		return st.ApplyImage(ctx, imageAt(p, isoURL), &files.ImageRecord{})
	},
	"PreviewSeed": func(ctx context.Context, st *files.Store, p files.Placement) error {
		_, err := st.PreviewSeed(ctx, seedAt(p), files.SeedRecord{})
		return err
	},
	"ApplySeed": func(ctx context.Context, st *files.Store, p files.Placement) error {
		return st.ApplySeed(ctx, seedAt(p), &files.SeedRecord{})
	},
}

func TestAStorageMadeEarlierInTheRunIsAccepted(t *testing.T) {
	for name, operation := range placedOperations {
		t.Run(name, func(t *testing.T) {
			simulate(t, notMadeYet, func(t *testing.T, w *world) {
				assert.NoError(t, operation(t.Context(), w.store, files.Placement{Storage: "nas1"}))
			})
		})
	}
}

func TestTheInventoryIsReadAgainOnlyBeforeARefusal(t *testing.T) {
	for name, operation := range placedOperations {
		t.Run(name, func(t *testing.T) {
			simulate(t, nil, func(t *testing.T, w *world) {
				assert.NoError(t, operation(t.Context(), w.store, files.Placement{Storage: "nas1"}))
				assert.EqualValues(t, 1, w.inventories.Load())
				assert.ErrorContains(t, operation(t.Context(), w.store, files.Placement{Storage: "nas2"}), `has no storage "nas2"`)
				assert.EqualValues(t, 2, w.inventories.Load())
			})
		})
	}
}

// The record's copy on pve1 and the copy that belongs on a shared storage are one file, which must not be deleted as no longer declared.
func TestAFileStaysIfTheNewInventoryShowsItsStorageAsShared(t *testing.T) {
	simulate(t, notMadeYet, func(t *testing.T, w *world) {
		size := int64(len(someISO()))
		record := files.ImageRecord{StoredFile: files.StoredFile{Volume: "nas1:iso/found.iso", Named: true, Copies: map[string]int64{"pve1": size}}}
		image := files.Image{Placement: files.Placement{Storage: "nas1"}, Owner: "urn:image", FileName: "found.iso"}
		require.NoError(t, w.store.ApplyImage(t.Context(), image, &record))
		assert.Equal(t, map[string]int64{"*": size}, record.Copies)
		_, found := w.sim.Volume("pve1", record.Volume)
		assert.True(t, found)
	})
}

func TestRoomMadeEarlierInTheRunIsUsed(t *testing.T) {
	full := func(r row) bool {
		r["disk"] = r["maxdisk"]
		return true
	}
	simulate(t, full, func(t *testing.T, w *world) {
		image := files.Image{Placement: files.Placement{Storage: "nas1"}, Owner: "urn:image", File: filepath.Join(t.TempDir(), "a.iso"), FileHash: "hash"}
		require.NoError(t, os.WriteFile(image.File, someISO(), 0o600))
		assert.NoError(t, w.store.ApplyImage(t.Context(), image, &files.ImageRecord{}))
	})
}

func TestAContentTypeAddedEarlierInTheRunIsUsedOnceTheFormatIsKnown(t *testing.T) {
	takesNoISO := func(r row) bool {
		r["content"] = "import"
		return true
	}
	simulate(t, takesNoISO, func(t *testing.T, w *world) {
		var record files.ImageRecord
		require.NoError(t, w.store.ApplyImage(t.Context(), imageAt(files.Placement{Storage: "nas1"}, packedISOURL), &record))
		assert.Contains(t, record.Volume, "nas1:iso/")
	})
}
