package pulumitest

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

// defaultSpeed makes a simulated minute pass in about a second.
const defaultSpeed = 50

// OpenNebula serves a cloud on loopback until the test ends. It returns the provider's environment too.
func OpenNebula(t testing.TB, options opennebulasim.Options) (*opennebulasim.Cloud, map[string]string) {
	t.Helper()
	options.Speed = cmp.Or(options.Speed, defaultSpeed)
	cloud, err := opennebulasim.New(options)
	require.NoError(t, err)
	t.Cleanup(cloud.Close)
	_, env, err := cloud.Listen("127.0.0.1:0")
	require.NoError(t, err)
	return cloud, env
}
