package guest

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

func TestWhichOfAGuestsAddressesBelongToItsNIC(t *testing.T) {
	const mac, other = "bc:24:11:00:00:01", "5a:00:00:00:00:09"
	face := func(name, mac, address string) string {
		return fmt.Sprintf(`{"name": %q, "hardware-address": %q, "ip-addresses": [{"ip-address": %q}]}`, name, mac, address)
	}
	ofNIC := func(own, name string, static ...string) []string {
		var interfaces Interfaces
		require.NoError(t, json.Unmarshal([]byte("["+face("eth0", mac, own)+","+face(name, other, "192.0.2.20")+"]"), &interfaces))
		return interfaces.ByNIC(map[string]string{"net0": "BC:24:11:00:00:01"}, lifecycle.Addresses{"net0": static})["net0"]
	}
	for _, name := range []string{"br0", "br-lan", "vmbr1", "bond0", "bond0.20", "vlan20", "eth0.20", "ens18.20"} {
		assert.Equal(t, []string{"192.0.2.20"}, ofNIC("fe80::1", name), name)
	}
	for _, name := range []string{"docker0", "br-0123456789ab", "cni0", "flannel.1", "virbr0", "lxdbr0", "podman0", "kube-bridge", "wg0"} {
		assert.Empty(t, ofNIC("fe80::1", name), name)
	}
	assert.Equal(t, []string{"10.0.0.5"}, ofNIC("10.0.0.5", "br0"), "the NIC has its own")
	assert.Equal(t, []string{"2001:db8::5", "192.0.2.20"}, ofNIC("2001:db8::5", "br0"), "it has none of that family")
	assert.Equal(t, []string{"192.0.2.20"}, ofNIC("fe80::1", "uplink", "192.0.2.20"), "its static address counts anywhere")
}
