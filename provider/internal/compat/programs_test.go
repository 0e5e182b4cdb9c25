package compat

import (
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const (
	// calm lets guests boot, and lets the server's tasks end.
	calm = 2 * time.Minute
	// speed shortens the simulated waits, because each poll costs real time.
	speed = 10
)

type (
	props   = pt.Props
	program = pt.Program
)

// declare makes a resource. Later sets of inputs override earlier ones.
func declare(token string, inputs ...props) pt.Resource {
	merged := props{}
	for _, more := range inputs {
		maps.Copy(merged, more)
	}
	return pt.Resource{Type: "virt:" + token, Inputs: merged}
}

func output(resource, name string) pt.Ref { return pt.Ref{Resource: resource, Output: name} }

func drive(storage, size string) props { return props{"storage": storage, "size": size} }

func newCluster(t *testing.T, version string) *proxmoxsim.Cluster {
	spec := proxmoxsim.DefaultSpec()
	spec.Volumes = nil // The first release was recorded on a cluster without files.
	cluster, err := proxmoxsim.New(proxmoxsim.Options{Version: version, Speed: speed, Spec: spec})
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

func proxmoxStack(t *testing.T, cluster *proxmoxsim.Cluster) *pt.Stack {
	env := map[string]string{"PROXMOX_VE_ENDPOINT": "cluster.test", "PROXMOX_VE_API_TOKEN": cluster.Token()}
	return pt.NewStack(t, httpclient.Host{Transport: cluster.Transport()}, env)
}

func newCloud(t *testing.T) *opennebulasim.Cloud {
	cloud, err := opennebulasim.New(opennebulasim.Options{Speed: speed})
	require.NoError(t, err)
	t.Cleanup(cloud.Close)
	return cloud
}

func openNebulaStack(t *testing.T, cloud *opennebulasim.Cloud) *pt.Stack {
	user, password := cloud.Credentials()
	env := map[string]string{"OPENNEBULA_ENDPOINT": opennebulasim.TransportURL, "OPENNEBULA_USERNAME": user, "OPENNEBULA_PASSWORD": password}
	return pt.NewStack(t, httpclient.Host{Transport: cloud.Transport()}, env)
}
