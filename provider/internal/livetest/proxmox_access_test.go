package livetest

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

func TestProxmoxAPasswordLoginDoesAllThatATokenDoes(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.needs(w.username, "USERNAME")
		w.Stack = w.stack("login", map[string]string{"PROXMOX_VE_USERNAME": w.username, "PROXMOX_VE_PASSWORD": w.password})
		w.up(w.booting())
		assert.Equal(t, "running", w.status("vm")["status"])
	})
}

func TestProxmoxAWrongTokenIsNamedWithoutItsSecret(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		const secret = "00000000-1111-2222-3333-444444444444"
		id, _, _ := strings.Cut(w.token, "=")
		err := w.stack("wrong", map[string]string{"PROXMOX_VE_API_TOKEN": id + "=" + secret}).Up(w.parked()).Err()
		require.ErrorContains(t, err, id)
		assert.NotContains(t, err.Error(), secret)
		assert.Empty(t, w.fence.written())
	})
}

func TestProxmoxAnUntrustedCertificateIsRefusedWithItsFingerprint(t *testing.T) {
	target, err := realProxmox()
	require.NoError(t, err)
	if target == nil {
		target = simulatedProxmox(t, "8.4")
		listening, err := target.simulator.Listen("")
		require.NoError(t, err)
		target.endpoint, target.trust.Fingerprint = listening.URL, listening.Env["PROXMOX_VE_FINGERPRINT"]
	}
	if target.trust.Fingerprint == "" {
		t.Skipf("%sFINGERPRINT is not set", proxmoxPrefix)
	}
	// A real TLS handshake bypasses the fence, so this only previews.
	preview := func(fingerprint string) error {
		env := map[string]string{"PROXMOX_VE_ENDPOINT": target.endpoint, "PROXMOX_VE_API_TOKEN": target.token, "PROXMOX_VE_FINGERPRINT": fingerprint}
		return pt.NewStack(t, httpclient.Host{}, env).Preview((&pve{proxmoxTarget: target}).parked()).Err()
	}
	assert.NoError(t, preview(target.trust.Fingerprint))
	assert.ErrorContains(t, preview(strings.Repeat("ab", 32)), strings.ToUpper(target.trust.Fingerprint))
}

func TestProxmoxALimitedTokenIsEnoughForAVMsWholeLife(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.needs(w.limitedToken, "LIMITED_TOKEN")
		w.up(w.withTemplate())
		admin, clone := w.Stack, pt.Props{"clone": pt.Props{"vmId": w.id("template")}, "cloudInit": pt.Props{"user": "a"}}
		w.Stack = w.stack("limited", map[string]string{"PROXMOX_VE_API_TOKEN": w.limitedToken})

		w.up(w.withData(pt.Program{"vm": w.vm(clone, pveAttached, pveDisk("scsi2", pt.Props{"storage": w.storage, "size": "4M"}))}))
		changed := overlaid(clone, pveAttached, pveDisk("scsi0", pt.Props{"storage": w.secondStorage, "size": "8M"}),
			pt.Props{"cores": 2, "tags": []string{"a"}, "removedDisks": "delete", "cloudInit": pt.Props{"user": "b", "storage": w.secondStorage}})
		w.upWithRestarts(1, "vm", w.withData(pt.Program{"vm": w.vm(changed)}))
		w.upWithRestarts(1, "vm", w.withData(pt.Program{"vm": w.vm(changed)}, pt.Props{"storage": w.secondStorage, "restart": "auto"}))

		assert.ErrorContains(t, w.Up(w.withData(pt.Program{"vm": w.vm(changed), "image": w.image},
			pt.Props{"storage": w.secondStorage, "restart": "auto"})).Err(), "Datastore.AllocateTemplate")
		w.awaitBoot("vm")
		require.NoError(t, w.Destroy().Err())
		w.Stack = admin
	})
}

func TestProxmoxTheSuiteNeedsItsOwnVariablesAndARange(t *testing.T) {
	env := map[string]string{"PROXMOX_VE_ENDPOINT": "https://cluster.test", "PROXMOX_VE_API_TOKEN": "a@pve!b=c"}
	read := func() (*proxmoxTarget, error) {
		return readProxmoxTarget(func(name string) string { return env[name] })
	}
	target, err := read()
	require.NoError(t, err)
	assert.Nil(t, target)

	env[proxmoxPrefix+"ENDPOINT"] = "https://cluster.test"
	for _, vmids := range []string{"", "9100", "9100-9108", "9199-9100", "0-200"} {
		env[proxmoxPrefix+"VMIDS"] = vmids
		_, err = read()
		assert.ErrorContains(t, err, proxmoxPrefix+"VMIDS", vmids)
		assert.ErrorContains(t, err, proxmoxPrefix+"API_TOKEN")
	}
}

func TestProxmoxTheSuiteTouchesOnlyItsOwnVMs(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		if w.simulator == nil {
			t.Skip("the suite's own guards are tried on the simulator only")
		}
		assert.ErrorContains(t, w.call(http.MethodDelete, "/nodes/pve1/qemu/9000"), "not this test's")
		assert.ErrorContains(t, w.call(http.MethodPost, "/nodes/pve1/qemu", "vmid", fmt.Sprint(w.fence.first+vmidsPerTest)), "not this test's")

		p := w.withData(w.withTemplate())
		p["vm"] = w.clone(true, pveAttached, pt.Props{"protection": true, "ha": pt.Props{}, "cloudInit": pt.Props{"hostname": "a", "storage": w.fileStorage}})
		w.up(p)
		stranger := w.fence.first + vmidsPerTest - 1
		require.NoError(t, w.call(http.MethodPost, "/nodes/pve1/qemu", "vmid", fmt.Sprint(stranger), "name", "stranger"))
		w.sweepVM(stranger, false)
		w.byHand(http.MethodDelete, stranger, "")

		w.sweep()
		assert.Equal(t, []string{"qemu/9000 on pve1"}, w.simulator.Inventory().Guests)
	})
}
