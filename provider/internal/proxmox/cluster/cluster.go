package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// Cluster is one provider instance's view of a cluster. It lives for one run, and is safe for concurrent use.
type Cluster struct {
	API *api.Client
	// VMs and Containers read and write the guests of their kinds.
	VMs, Containers *Guests

	VMIDs    *VMIDs
	Gate     *Gate
	Program  Program
	InFlight InFlight

	// TrustIdentity is set if the user has told us to accept a cluster or a guest that differs from the one in state.
	TrustIdentity bool
	storageTurns  lifecycle.Limiter
	owners        owners
	// poolListings has the last listing of each storage that is listed whole, and poolTurns lets one run at a time.
	poolListings lifecycle.Shared[[]Volume]
	poolTurns    lifecycle.Limiter
	// backupTurns lets each node have one backup of ours at a time.
	backupTurns lifecycle.Limiter

	// These do not change within a run.
	identity, version lifecycle.Shared[string]
	tagCase           lifecycle.Shared[bool]
	// These can, and are asked for again after [Cluster.Invalidate].
	invalidated    atomic.Pointer[time.Time]
	inventories    lifecycle.Shared[*Inventory]
	storageOptions lifecycle.Shared[map[string]StorageOptions]
	bridges        lifecycle.Shared[[]string]
	mappings       lifecycle.Shared[map[string][]string]
	// answers has those that [Ask] shares.
	answers lifecycle.Shared[any]
}

// NewCluster checks the settings and returns a cluster. It sends nothing yet.
func NewCluster(conn api.Connection, vmids VMIDRange, host httpclient.Host) (*Cluster, error) {
	vmids.Max = cmp.Or(vmids.Max, MaxVMID)
	if vmids.Min > vmids.Max {
		return nil, fmt.Errorf("proxmox.vmIdRange: min (%d) is above max (%d). Swap them", vmids.Min, vmids.Max)
	}
	client, err := api.NewClient(conn, host)
	if err != nil {
		return nil, err
	}
	c := &Cluster{API: client}
	c.VMs = &Guests{Kind: QEMU, cluster: c}
	c.Containers = &Guests{Kind: LXC, cluster: c}
	c.VMIDs = &VMIDs{cluster: c, bounds: vmids}
	c.Gate = &Gate{cluster: c}
	c.TrustIdentity, _ = input.ParseBool(host.Env(lifecycle.TrustIdentityVariable))
	return c, nil
}

// Identity returns what tells this cluster from any other: its CA's fingerprint, shortened.
// It fails if stored, the identity in a resource's state, is another cluster's.
func (c *Cluster) Identity(ctx context.Context, stored string) (string, error) {
	identity, err := c.identity.Once(ctx, "", c.askIdentity)
	if err == nil && stored != "" && stored != identity && !c.TrustIdentity {
		return "", lifecycle.ErrOtherCluster(c.API.Endpoint, stored, identity)
	}
	return identity, err
}

func (c *Cluster) askIdentity(ctx context.Context) (string, error) {
	inv, err := c.Inventory(ctx)
	if err != nil {
		return "", err
	}
	err = errors.New("no node is online")
	for _, node := range inv.OnlineNodes() {
		var certificates []struct{ Filename, Fingerprint string }
		if err = c.API.Get(ctx, api.Pathf("/nodes/%s/certificates/info", node), nil, &certificates); err != nil {
			continue
		}
		for _, certificate := range certificates {
			if certificate.Filename == "pve-root-ca.pem" {
				return lifecycle.Hash(strings.ToUpper(certificate.Fingerprint)), nil
			}
		}
		err = fmt.Errorf("node %s lists no pve-root-ca.pem. Run `pvecm updatecerts` there", node)
	}
	return "", fmt.Errorf("could not tell which cluster %s is: %w", c.API.Endpoint, err)
}

// Version returns the release of Proxmox VE, such as "8.4.1".
func (c *Cluster) Version(ctx context.Context) (string, error) {
	return c.version.Once(ctx, "", func(ctx context.Context) (string, error) {
		var reply struct{ Version api.Text }
		err := c.API.Get(ctx, "/version", nil, &reply)
		return string(reply.Version), err
	})
}

// AtLeast reports whether the cluster runs the given release or a later one.
func (c *Cluster) AtLeast(ctx context.Context, major, minor int) (bool, error) {
	version, err := c.Version(ctx)
	if err != nil {
		return false, err
	}
	have := make([]int, 2)
	if _, err := fmt.Sscanf(version, "%d.%d", &have[0], &have[1]); err != nil {
		return false, fmt.Errorf("cannot read the Proxmox version %q: %w", version, err)
	}
	return slices.Compare(have, []int{major, minor}) >= 0, nil
}

// NodeRuns reports whether one node is known to run a major release or a later one. Nodes differ during an upgrade.
func (c *Cluster) NodeRuns(ctx context.Context, node string, major int) bool {
	version, err := c.version.Once(ctx, node, func(ctx context.Context) (string, error) {
		var reply struct{ Version api.Text }
		err := c.API.Get(ctx, api.Pathf("/nodes/%s/version", node), nil, &reply)
		return string(reply.Version), err
	})
	first, _, _ := strings.Cut(version, ".")
	have, _ := strconv.Atoi(first)
	return err == nil && have >= major
}

// KeepsTagCase reports whether the datacenter's tag style tells Web from web.
func (c *Cluster) KeepsTagCase(ctx context.Context) (bool, error) {
	return c.tagCase.Once(ctx, "", func(ctx context.Context) (bool, error) {
		var reply struct {
			Style tagStyle `json:"tag-style"`
		}
		if err := c.API.Get(ctx, "/cluster/options", nil, &reply); err != nil && !api.IsForbidden(err) {
			return false, err
		}
		return reply.Style.CaseSensitive != 0, nil
	})
}

// tagStyle is the datacenter's option of that name.
type tagStyle struct {
	CaseSensitive api.Number `json:"case-sensitive"`
}

// UnmarshalJSON takes an object or a property string, since the server sends either.
func (s *tagStyle) UnmarshalJSON(data []byte) error {
	var properties string
	if json.Unmarshal(data, &properties) != nil {
		type object tagStyle
		return json.Unmarshal(data, (*object)(s))
	}
	if Config(ParseOptions("tag-style", properties)).IsOn("case-sensitive") {
		s.CaseSensitive = 1
	}
	return nil
}
