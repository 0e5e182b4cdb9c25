package cluster

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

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
			if guest, err := c.VMs.Locate(ctx, "pve1", 100); err == nil {
				require.NotContains(t, guest.Live, "digest")
				guest.Volumes()
				guest.MACs()
				guest.HolderNote()
			}
			_ = c.VMs.ReadStatus(ctx, &Guest{Kind: QEMU, VMID: 100, Node: "pve1"})
			_, _ = c.Identity(ctx, "")
			_, _ = c.Volumes(ctx, "pve1", "local", nil)
			_, _ = c.VMs.TasksOn(ctx, "pve1", 100)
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

func TestTheTagStyleIsReadInEitherSpelling(t *testing.T) {
	for options, keepsCase := range map[string]bool{
		`{}`:                                               false,
		`{"tag-style":null}`:                               false,
		`{"tag-style":{"case-sensitive":1}}`:               true,
		`{"tag-style":{"case-sensitive":"1"}}`:             true,
		`{"tag-style":{"case-sensitive":0}}`:               false,
		`{"tag-style":{"ordering":"config"}}`:              false,
		`{"tag-style":"ordering=config,case-sensitive=1"}`: true,
		`{"tag-style":"case-sensitive=0,ordering=config"}`: false,
		`{"tag-style":"ordering=config"}`:                  false,
	} {
		c := cannedServer(func() (int, io.Reader) { return http.StatusOK, bytes.NewBufferString(`{"data":` + options + `}`) }).cluster(t)
		got, err := c.KeepsTagCase(t.Context())
		require.NoError(t, err, options)
		require.Equal(t, keepsCase, got, options)
	}
}
