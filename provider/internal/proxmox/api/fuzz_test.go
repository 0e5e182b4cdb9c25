package api

import (
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzTaskIDs(f *testing.F) {
	f.Add("UPID:pve1:00000FA1:0000A1B2:65A0C3D4:qmmove:100-scsi1>101-scsi1:pulumi@pve!ci:", 101)
	f.Add("UPID:pve1:00000FA1:0000A1B2:65A0C3D4:imgcopy::root@pam:", 100)
	f.Add("UPID:::", 0)
	f.Fuzz(func(t *testing.T, text string, vmid int) {
		task := UPID(text)
		require.Contains(t, task.String(), task.Node())
		if task.About(vmid) {
			require.Contains(t, task.Subject(), strconv.Itoa(vmid))
		}
		// A task id comes from the server, and must stay one segment of a path.
		require.Len(t, strings.Split(Pathf("/nodes/%s/tasks/%s", task.Node(), text), "/"), 5)
	})
}

func FuzzEndpoints(f *testing.F) {
	for _, endpoint := range []string{"pve.test", "https://PVE.test:8006/api2/json/", "2001:db8::1", "[::1]:8006", "https://proxy.test/pve/#v1:0", "root:pw@pve.test"} {
		f.Add(endpoint)
	}
	f.Fuzz(func(t *testing.T, text string) {
		urls, _ := parseEndpoint(text)
		for _, endpoint := range urls {
			u, err := url.Parse(endpoint)
			require.NoError(t, err)
			require.True(t, u.Scheme == "https" && u.User == nil && u.RawQuery == "" && strings.HasSuffix(u.Path, apiPath), endpoint)
		}
	})
}
