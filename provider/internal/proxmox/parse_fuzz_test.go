package proxmox

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

func FuzzPropertyStringsSurviveARewrite(f *testing.F) {
	keys := []string{"scsi0", "net0", "smbios1", "agent", "boot", "startup", "cpu", "unused0", "hostpci0", "ipconfig0"}
	for i, value := range []string{
		"local-lvm:vm-100-disk-0,discard=on,size=32G", "virtio=BC:24:11:00:00:01,bridge=vmbr0,tag=10",
		"base64=1,product=YSxiPWM=,uuid=6f1e8a52-0c57-4f5e-9d1b-3f0a7f2c9e11", "1,fstrim_cloned_disks=1", "order=scsi0;net0",
		"order=1,up=30", "host,flags=+aes;-pcid", "nas1:100/vm-100-disk-1.qcow2", "0000:01:00.0,pcie=1", "ip=10.0.0.5/24,ip6=auto",
	} {
		f.Add(uint8(i), value)
	}
	f.Fuzz(func(t *testing.T, which uint8, value string) {
		key := keys[int(which)%len(keys)]
		// Whatever the server holds, a second rewrite changes nothing, and neither loses an option that has a name and a value.
		first := parseOptions(key, parseOptions(key, value).print(key))
		second := parseOptions(key, first.print(key))
		if strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' }) || strings.Contains(value, "volume") {
			return // The server keeps no spaces in one, and writes volume= as file=.
		}
		require.Equal(t, first, second)
		for name, text := range parseOptions(key, value) {
			if name != "" && text != "" {
				require.Equal(t, text, first[name], name)
			}
		}
	})
}

func FuzzSMBIOSTextStaysText(f *testing.F) {
	f.Add("ds=nocloud;s=http://example.test/,uuid=0")
	f.Add(" spaced \n")
	f.Fuzz(func(t *testing.T, serial string) {
		want := options{"serial": serial, "uuid": "6f1e8a52-0c57-4f5e-9d1b-3f0a7f2c9e11"}
		got := parseOptions("smbios1", want.print("smbios1"))
		maps.DeleteFunc(want, func(_, value string) bool { return value == "" })
		require.Equal(t, want, got)
	})
}

func FuzzDriveSizes(f *testing.F) {
	for _, size := range []int64{0, 1, 528 << 10, 4 << 20, 9420 << 20, 40 << 30, 3 << 40} {
		f.Add(size, "1.5T")
	}
	f.Fuzz(func(t *testing.T, bytes int64, text string) {
		ParseDriveSize(text)
		if size := input.Size(bytes); size >= 0 && size <= input.PiB {
			require.Equal(t, size, ParseDriveSize(size.String()))
		}
	})
}

func FuzzImportIDs(f *testing.F) {
	for _, id := range []string{"120", " pve1/120\r\n", "PVE1/qemu/120", "99", "pve1/lxc/120", "105-1a2b3c4d", "cephpool:vm-105-disk-0"} {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		if vmid, err := ParseImportID(id); err == nil {
			require.True(t, vmid >= MinVMID && vmid <= MaxVMID, vmid)
			require.True(t, strings.HasSuffix(input.Trim(id), strconv.Itoa(vmid)))
		}
		if CheckDiskID(id) == nil {
			require.Contains(t, id, strconv.Itoa(holderVMID(id))+"-"+tokenOf(id))
		}
		if owner := ownerOf(id); owner != 0 {
			require.NotEmpty(t, storageOf(id))
		}
	})
}

// cannedServer answers every request alike.
type cannedServer func() (status int, body io.Reader)

func (s cannedServer) RoundTrip(*http.Request) (*http.Response, error) {
	status, body := s()
	return &http.Response{
		StatusCode: status, Status: strconv.Itoa(status) + " " + http.StatusText(status),
		Header: http.Header{}, Body: io.NopCloser(body),
	}, nil
}

func (s cannedServer) cluster(t *testing.T) *Cluster {
	c, err := NewCluster(api.Connection{Endpoint: "pve.test", APIToken: "ci@pve!ci=secret"}, VMIDRange{},
		httpclient.Host{Transport: s, Getenv: func(string) string { return "" }})
	require.NoError(t, err)
	return c
}

func FuzzRepliesNeverPanicOrHang(f *testing.F) {
	f.Add(uint8(0), []byte(`{"data":[{"key":"scsi0","value":"a:vm-100-disk-0","pending":1,"delete":"2"},{"key":"tags","value":null}]}`))
	f.Add(uint8(0), []byte(`{"data":[{"type":"node","node":"pve1","status":"online"},{"type":"qemu","vmid":"100","node":"pve1"}]}`))
	f.Add(uint8(0), []byte(`{"data":{"status":"running","pid":"7","ha":{"managed":true}}}`))
	f.Add(uint8(0), []byte(`{"data":"UPID:pve1:1:2:3:qmstart:100:root@pam:"}`))
	f.Add(uint8(1), []byte(`{"data":null,"errors":{"vmid":"VM 100 already exists"}}`))
	f.Add(uint8(3), []byte(`<html>`))
	f.Fuzz(func(t *testing.T, which uint8, body []byte) {
		synctest.Test(t, func(t *testing.T) {
			statuses := []int{200, 400, 403, 500, 596}
			c := cannedServer(func() (int, io.Reader) { return statuses[int(which)%len(statuses)], bytes.NewReader(body) }).cluster(t)
			ctx, cancel := lifecycle.WithDeadline(context.Background(), lifecycle.DefaultShutdownTimeout, 0)
			defer cancel()
			if vm, err := c.VMs.locate(ctx, "pve1", 100); err == nil {
				require.NotContains(t, vm.Live, "digest")
				vm.Volumes()
				vm.MACs()
				_, _ = asHolder(vm)
			}
			_ = c.VMs.readStatus(ctx, &Guest{Kind: QEMU, VMID: 100, Node: "pve1"})
			_, _ = c.Identity(ctx, "")
			_, _ = c.volumes(ctx, "pve1", "local", nil)
			_, _ = c.VMs.tasksOn(ctx, "pve1", 100)
			_ = c.API.Run(ctx, http.MethodPost, "/nodes/pve1/qemu/100/status/start", nil, api.Watch{})
		})
	})
}

// endless is a reply that never ends.
type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestAReplyPastTheCapIsRefusedOnce(t *testing.T) {
	for _, status := range []int{http.StatusOK, http.StatusInternalServerError} {
		asked := 0
		c := cannedServer(func() (int, io.Reader) {
			asked++
			return status, endless{}
		}).cluster(t)
		_, err := c.Version(t.Context())
		require.Error(t, err)
		require.Equal(t, 1, asked)
		if status == http.StatusOK {
			require.ErrorContains(t, err, "past the limit of 64 MiB")
		}
	}
}
