package livetest

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const (
	proxmoxPrefix = "VIRT_LIVE_PROXMOX_"
	// vmidsPerTest is the share of the range that one test has to itself.
	vmidsPerTest = 10
)

// proxmoxTarget is the cluster under test, and what the tests may use of it.
type proxmoxTarget struct {
	endpoint, token                     string
	trust                               httpclient.Trust
	node, bridge                        string
	storage, secondStorage, fileStorage string
	// The tests that need one of these are skipped without it.
	secondNode, username, password, limitedToken, ha, chainStorage, containerTemplate string
	// extraVMIDs widens a test's share of the range.
	extraVMIDs int

	// blocks hands out the first VMID of each free share of the range.
	blocks    chan int
	transport http.RoundTripper
	// simulator is nil on a real cluster.
	simulator *proxmoxsim.Cluster
}

// readProxmoxTarget returns nil unless the environment names an endpoint for these tests.
func readProxmoxTarget(getenv func(string) string) (*proxmoxTarget, error) {
	optional := func(name string) string { return strings.TrimSpace(getenv(proxmoxPrefix + name)) }
	if optional("ENDPOINT") == "" {
		return nil, nil
	}
	var problems []error
	required := func(name string) string {
		if optional(name) == "" {
			problems = append(problems, fmt.Errorf("%s%s is not set. See docs/testing.md", proxmoxPrefix, name))
		}
		return optional(name)
	}
	target := &proxmoxTarget{
		endpoint: strings.TrimSuffix(strings.TrimRight(required("ENDPOINT"), "/"), "/api2/json"), token: required("API_TOKEN"),
		trust: httpclient.Trust{Fingerprint: optional("FINGERPRINT"), CACertificate: optional("CA_CERTIFICATE")},
		node:  required("NODE"), bridge: required("BRIDGE"),
		storage: required("STORAGE"), secondStorage: required("SECOND_STORAGE"), fileStorage: required("FILE_STORAGE"),
		secondNode: optional("SECOND_NODE"), username: optional("USERNAME"), password: getenv(proxmoxPrefix + "PASSWORD"),
		limitedToken: optional("LIMITED_TOKEN"), ha: optional("HA"), chainStorage: optional("CHAIN_STORAGE"),
		containerTemplate: optional("CONTAINER_TEMPLATE"),
	}
	if !strings.HasPrefix(target.endpoint, "https://") {
		problems = append(problems, fmt.Errorf("%sENDPOINT must be a URL, such as https://pve.example.com:8006", proxmoxPrefix))
	}
	if target.ha != "" && target.ha != "1" {
		problems = append(problems, fmt.Errorf("%sHA must be 1, or unset", proxmoxPrefix))
	}
	if text := required("VMIDS"); text != "" {
		target.blocks = vmidBlocks(text)
		if target.blocks == nil {
			problems = append(problems, fmt.Errorf("%sVMIDS must be a range of at least %d VMIDs, such as 9100-9139", proxmoxPrefix, vmidsPerTest))
		}
	}
	return target, errors.Join(problems...)
}

func vmidBlocks(text string) chan int {
	const mostAtOnce = 8
	bounds := regexp.MustCompile(`^([1-9]\d{2,8})\s*-\s*(\d{3,9})$`).FindStringSubmatch(text)
	if bounds == nil {
		return nil
	}
	first, _ := strconv.Atoi(bounds[1])
	last, _ := strconv.Atoi(bounds[2])
	count := min((last-first+1)/vmidsPerTest, mostAtOnce)
	if count < 1 {
		return nil
	}
	blocks := make(chan int, count)
	for i := range count {
		blocks <- first + i*vmidsPerTest
	}
	return blocks
}

var realProxmox = sync.OnceValues(func() (*proxmoxTarget, error) {
	target, err := readProxmoxTarget(os.Getenv)
	if target == nil || err != nil {
		return nil, err
	}
	client, err := httpclient.New(httpclient.Host{}, target.trust)
	if err != nil {
		return nil, err
	}
	target.transport = client.Transport
	return target, nil
})

// limitedPrivileges are all that the limited token has. docs/testing.md lists them too.
var limitedPrivileges = []string{
	"VM.Allocate", "VM.Audit", "VM.Clone", "VM.PowerMgmt", "VM.Config.CDROM", "VM.Config.CPU", "VM.Config.Cloudinit", "VM.Config.Disk",
	"VM.Config.HWType", "VM.Config.Memory", "VM.Config.Network", "VM.Config.Options", "Datastore.AllocateSpace", "Datastore.Audit", "SDN.Use",
}

// simulatedProxmox has file storages on release 8 and block storages on 9, whose volumes are named differently.
func simulatedProxmox(t *testing.T, version string) *proxmoxTarget {
	spec, chainStorage := proxmoxsim.DefaultSpec(), ""
	if !strings.HasPrefix(version, "8") {
		chainStorage = "thick"
		spec.Storages = append(spec.Storages, proxmoxsim.StorageSpec{Name: chainStorage, Type: "lvm", SnapshotAsVolumeChain: true})
	}
	for i, storage := range spec.Storages {
		if storage.Name == "local" || storage.Name == "nas1" {
			spec.Storages[i].Content = append(storage.Content, "rootdir")
		}
	}
	cluster, err := proxmoxsim.New(proxmoxsim.Options{Version: version, Spec: spec})
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	require.NoError(t, cluster.AddUser(proxmoxsim.User{ID: "limited@pve", Grants: []proxmoxsim.Grant{{Path: "/", Privileges: limitedPrivileges}}}))
	limited, err := cluster.AddToken(proxmoxsim.Token{ID: "limited@pve!live"})
	require.NoError(t, err)
	target := &proxmoxTarget{
		endpoint: "https://cluster.test:8006", token: cluster.Token(), limitedToken: limited,
		username: proxmoxsim.AdminUser, password: cluster.Password(), ha: "1",
		node: "pve1", secondNode: "pve2", bridge: "vmbr0", storage: "local-lvm", secondStorage: "cephpool", fileStorage: "local",
		blocks: vmidBlocks("9100-9109"), transport: cluster.Transport(), simulator: cluster, chainStorage: chainStorage,
		containerTemplate: "nas1:vztmpl/debian-12-standard.tar.zst",
	}
	if strings.HasPrefix(version, "8") {
		target.storage, target.secondStorage = "local", "nas1"
	}
	return target
}

// onProxmox runs a test on the real cluster if one is named, and else on simulated ones, in virtual time.
func onProxmox(t *testing.T, test func(*testing.T, *pve)) {
	t.Parallel()
	target, err := realProxmox()
	require.NoError(t, err)
	if target != nil {
		test(t, newPVE(t, target))
		return
	}
	for _, version := range []string{"8.4", proxmoxsim.DefaultVersion} {
		t.Run("simulated "+version, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, newPVE(t, simulatedProxmox(t, version))) })
		})
	}
}

// needs skips a test for which an optional variable is not set.
func (w *pve) needs(value, variable string) {
	if value == "" {
		w.t.Skipf("%s%s is not set", proxmoxPrefix, variable)
	}
}
