package compat

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const (
	templateVMID = 9000
	apiRoot      = "/api2/json"
	// contentPrefix begins the content that fill writes.
	contentPrefix = "data of "
)

type proxmoxServer struct {
	*sim.Cluster
	t *testing.T
	// met holds the VMIDs whose UUID and MACs have been recorded.
	met map[int]bool
	// found is the configuration that the cluster began with.
	found []string
}

func newProxmox(t *testing.T) server {
	cluster := newCluster(t, "9.1")
	return &proxmoxServer{Cluster: cluster, t: t, met: map[int]bool{templateVMID: true}, found: cluster.Configuration()}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (s *proxmoxServer) newStack(watch func(write)) *pt.Stack {
	stack := proxmoxStack(s.t, s.Cluster)
	stack.Host.Transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		if r.Method == http.MethodGet || r.Context().Err() != nil {
			return s.Transport().RoundTrip(r)
		}
		var body []byte
		if r.Body != nil {
			var err error
			body, err = io.ReadAll(r.Body)
			if err != nil {
				return nil, err
			}
		}
		// The request is served even if watch interrupts the run.
		r = r.Clone(context.WithoutCancel(r.Context()))
		if len(body) > 0 {
			r.Body = io.NopCloser(bytes.NewReader(body))
		}
		for _, w := range append(s.drawnByServer(), s.asWrite(r, body)) {
			watch(w)
		}
		return s.Transport().RoundTrip(r)
	})
	return stack
}

// drawnByServer returns a write for each new VM that sets the UUID and MACs which it has.
func (s *proxmoxServer) drawnByServer() (writes []write) {
	for _, vm := range s.VMs() {
		if s.met[vm.ID] || vm.Config["lock"] != "" {
			continue
		}
		s.met[vm.ID] = true
		drawn := map[string]string{}
		for key, value := range vm.Config {
			if key == "smbios1" || strings.HasPrefix(key, "net") {
				drawn[key] = value
			}
		}
		body, err := json.Marshal(drawn)
		assert.NoError(s.t, err)
		kind := "qemu"
		if vm.Container {
			kind = "lxc"
		}
		writes = append(writes, write{Call: fmt.Sprintf("PUT /nodes/%s/%s/%d/config", vm.Node, kind, vm.ID), Body: string(body), ByServer: true})
	}
	return writes
}

// asWrite leaves digests out, since another simulator's config has other random values.
func (s *proxmoxServer) asWrite(r *http.Request, body []byte) write {
	w := write{Call: r.Method + " " + strings.TrimPrefix(r.URL.RequestURI(), apiRoot)}
	if kind := r.Header.Get("Content-Type"); strings.HasPrefix(kind, "multipart/") {
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, err := packer.Write(body)
		assert.NoError(s.t, cmp.Or(err, packer.Close()))
		w.Upload, w.Body = kind, packed.String()
	} else if len(body) > 0 {
		var params map[string]any
		assert.NoError(s.t, json.Unmarshal(body, &params))
		delete(params, "digest")
		delete(params, "target-digest")
		text, err := json.Marshal(params)
		assert.NoError(s.t, err)
		w.Body = string(text)
	}
	return w
}

func (s *proxmoxServer) replay(ctx context.Context, w write) {
	body := []byte(w.Body)
	if w.Upload != "" {
		unpacked, err := gzip.NewReader(strings.NewReader(w.Body))
		require.NoError(s.t, err)
		body, err = io.ReadAll(unpacked)
		require.NoError(s.t, err)
	}
	method, path, _ := strings.Cut(w.Call, " ")
	request, err := http.NewRequestWithContext(ctx, method, "https://cluster.test:8006"+apiRoot+path, bytes.NewReader(body))
	require.NoError(s.t, err)
	request.Header.Set("Authorization", "PVEAPIToken="+s.Token())
	request.Header.Set("Content-Type", cmp.Or(w.Upload, "application/json"))
	response, err := s.Transport().RoundTrip(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	require.Equal(s.t, "200 OK", response.Status, "replaying %s", w.Call)
}

var backupStamp = regexp.MustCompile(`\d{4}_\d\d_\d\d-\d\d_\d\d_\d\d`)

func (s *proxmoxServer) generated() map[string]string {
	certificates, err := s.Do(http.MethodGet, "/nodes/pve1/certificates/info", nil)
	require.NoError(s.t, err)
	root := certificates.([]any)[0].(map[string]any)
	require.Equal(s.t, "pve-root-ca.pem", root["filename"])
	values := map[string]string{"cluster": releasedHash(root["fingerprint"].(string))}
	for _, vm := range s.VMs() {
		for _, name := range vm.Snapshots {
			config, err := s.Do(http.MethodGet, fmt.Sprintf("/nodes/%s/qemu/%d/snapshot/%s/config", vm.Node, vm.ID, name), nil)
			require.NoError(s.t, err)
			values["snapshot "+name] = fmt.Sprintf("%.0f", config.(map[string]any)["snaptime"])
		}
	}
	for _, backup := range s.Backups() {
		stamp := backupStamp.FindString(backup.ID)
		taken, err := time.Parse("2006_01_02-15_04_05", stamp)
		require.NoError(s.t, err)
		values["backup name"], values["backup time"] = stamp, taken.Format(time.RFC3339)
	}
	return values
}

func (s *proxmoxServer) fill() {
	for _, vm := range s.VMs() {
		for key, volume := range vm.Volumes {
			if volume.Owner == vm.ID && !strings.Contains(volume.ID, "cloudinit") {
				require.NoError(s.t, s.WriteVolume(volume.Node, volume.ID, contentPrefix+guestName(vm)+"/"+key))
			}
		}
	}
}

func (s *proxmoxServer) identities() (all []string) {
	rebuilding := slices.ContainsFunc(s.VMs(), func(vm sim.VM) bool { return strings.Contains(vm.Config["description"], "unfinished rebuild") })
	for _, vm := range s.VMs() {
		// The VM that holds a rebuild's new disks must go. It gets its name as its create ends.
		if rebuilding && (vm.Config["lock"] == "create" || strings.HasPrefix(vm.Config["name"], "pulumi-rebuild-")) {
			continue
		}
		all = append(all, fmt.Sprint("VM ", vm.ID))
		// A clone gets its own UUID as it ends.
		if vm.Config["lock"] == "" {
			all = append(all, vm.Config["smbios1"])
		}
	}
	return all
}

func (s *proxmoxServer) starts() (starts int) {
	for _, vm := range s.VMs() {
		starts += vm.Boots
	}
	return starts
}

var unfinishedWork = regexp.MustCompile(`unfinished create|pulumi-restarting|"loan"`)

func (s *proxmoxServer) picture() (lines []string) {
	attached := map[string]bool{}
	for _, vm := range s.VMs() {
		for _, volume := range vm.Volumes {
			attached[volume.Node+volume.ID] = true
		}
		if vm.ID != templateVMID {
			lines = append(lines, describeVM(vm)...)
		}
	}
	for _, backup := range s.Backups() {
		attached[backup.Node+backup.ID] = true
		lines = append(lines, "a backup of "+backup.Config["name"])
	}
	for _, volume := range s.Volumes() {
		if !attached[volume.Node+volume.ID] {
			lines = append(lines, "loose: "+describeVolume(volume))
		}
	}
	for _, id := range s.Inventory().BackupJobs {
		lines = append(lines, "a backup job at "+s.BackupJob(id)["schedule"])
	}
	for _, line := range s.Configuration() {
		if !slices.Contains(s.found, line) {
			object, _, _ := strings.Cut(line, ": ")
			lines = append(lines, object)
		}
	}
	return lines
}

func guestName(vm sim.VM) string { return cmp.Or(vm.Config["name"], vm.Config["hostname"]) }

func describeVM(vm sim.VM) (lines []string) {
	add := func(format string, args ...any) {
		lines = append(lines, guestName(vm)+" "+fmt.Sprintf(format, args...))
	}
	add("is %s with %s cores", vm.Status, cmp.Or(vm.Config["cores"], "1"))
	for key, volume := range vm.Volumes {
		switch {
		case strings.Contains(vm.Config["tags"], "pulumi-disk"):
			add("holds: %s", describeVolume(volume))
		case volume.Owner != 0 && volume.Owner != vm.ID:
			add("%s: %s (borrowed)", key, describeVolume(volume))
		default:
			add("%s: %s", key, describeVolume(volume))
		}
	}
	for _, name := range vm.Snapshots {
		add("has the snapshot %s", name)
	}
	for key := range vm.Pending {
		add("has %s pending", key)
	}
	for _, mark := range unfinishedWork.FindAllString(vm.Config["description"]+vm.Config["tags"], -1) {
		add("is marked %s", mark)
	}
	return lines
}

func describeVolume(volume sim.Volume) string {
	if volume.Owner == 0 {
		return volume.Storage + " " + volume.Format
	}
	return fmt.Sprintf("%s %s %s", volume.Storage, volume.Size, content(volume.Token))
}

func content(token string) string {
	if strings.HasPrefix(token, contentPrefix) {
		return token
	}
	return "blank"
}
