package pulumitest

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// defaultSpeed makes a simulated minute pass in about a second.
const defaultSpeed = 50

// Proxmox serves a cluster on loopback until the test ends. It returns the provider's environment too.
func Proxmox(t testing.TB, options proxmoxsim.Options) (*proxmoxsim.Cluster, map[string]string) {
	t.Helper()
	options.Speed = cmp.Or(options.Speed, defaultSpeed)
	cluster, err := proxmoxsim.New(options)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	endpoint, err := cluster.Listen("")
	require.NoError(t, err)
	return cluster, endpoint.Env
}

// OpenNebula is [Proxmox] for an OpenNebula cloud.
func OpenNebula(t testing.TB, options opennebulasim.Options) (*opennebulasim.Cloud, map[string]string) {
	t.Helper()
	options.Speed = cmp.Or(options.Speed, defaultSpeed)
	cloud, err := opennebulasim.New(options)
	require.NoError(t, err)
	t.Cleanup(cloud.Close)
	endpoint, err := cloud.Listen("")
	require.NoError(t, err)
	return cloud, endpoint.Env
}
