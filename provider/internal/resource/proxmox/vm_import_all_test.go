package proxmox_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// everything gives each input of the table that the server shows its first value, but for those that rule others out.
func everything(t *testing.T, throttled string) (inputs props, paths []string) {
	exclusive := []string{
		"vmId", "nodes", "isTemplate", "clone", "extraConfig", "ha.state", "ha.group", "powerState", "protection", "acpi", "hotplug", "vcpus",
		"architecture", "bootOrder", "numaNodes.numa0.hostNodes", "disks.scsi1", "disks.scsi0.storage", "disks.scsi0.size", "firewall.rules.",
		"pciDevices.hostpci0.host", "usbDevices.usb0.host", "amdSev.type", "smbios.uuid", "efiDisk.storage", "efiDisk.format", "tpm.storage",
		"cloudInit.seed", "cloudInit.userData", "cloudInit.vendorData", "cloudInit.networkConfig", "cloudInit.hostname", "cloudInit.instanceId",
		"cloudInit.password", "cloudInit.slot", "cloudInit.storage", "cdroms.ide3", "disks.scsi0.mbps", "disks.scsi0.iops",
	}
	inputs = mergedInputs(blank, props{"vmId": 100})
	for _, c := range inputCases(t) {
		limit, isThrottle := strings.CutPrefix(strings.Replace(c.path, ".iops", ".mbps", 1), "disks.scsi0.mbps")
		wanted := !slices.ContainsFunc(exclusive, func(prefix string) bool { return strings.HasPrefix(c.path, prefix) })
		if isThrottle {
			wanted = (throttled == "apart") == (strings.HasPrefix(limit, "Read") || strings.HasPrefix(limit, "Write"))
		}
		if c.token == vmToken && c.probe != "" && wanted {
			inputs, paths = withInput(inputs, c.path, c.values[0]), append(paths, c.path)
		}
	}
	return mergedInputs(inputs, props{
		"amdSev": props{"type": "snp"}, "disks": props{"ide1": props{"storage": "nas1", "size": "1G"}}, "cdroms": props{"sata3": props{"iso": "nas1:iso/one.iso"}},
		"hotplug": list{"disk"}, "vcpus": 3, "bootOrder": list{"sata3", "scsi0"},
	}), paths
}

func inputAt(inputs props, path string) any {
	key, rest, nested := strings.Cut(path, ".")
	if inner, _ := inputs[key].(props); nested {
		return inputAt(inner, rest)
	}
	return inputs[key]
}

func TestAVMWithEverythingSetSurvivesAnImport(t *testing.T) {
	for _, throttled := range []string{"together", "apart"} {
		inputs, paths := everything(t, throttled)
		simulate(t, stocked(""), func(w *world) {
			w.becomeRoot()
			w.up(one(inputs))
			made := w.vm("vm")

			w.becomeRoot()
			generated, err := w.Import("vm", vmToken, fmt.Sprint(made.ID))
			require.NoError(t, err)
			for _, path := range paths {
				if path != "node" { // The HA manager decides.
					assert.NotNil(t, inputAt(generated.Inputs, path), path)
				}
			}
			assert.Subset(t, []string{"POST ticket"}, routes(w.writes(func() {
				for _, p := range []program{{"vm": generated}, one(inputs)} {
					w.RequireSettled(p)
					w.up(p)
				}
			})))

			// The generated program describes the VM well enough to make it again.
			w.destroy()
			w.up(program{"vm": generated})
			for key, value := range made.Config {
				if !slices.Contains([]string{"smbios1", "vmgenid", "meta"}, key) {
					assert.Equal(t, value, w.vm("vm").Config[key], key)
				}
			}
			w.destroy()
		})
	}
}

func TestProtectionFailsADestroyBeforeTheVMIsStopped(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, props{"protection": true, "ha": props{}}))
		assert.Empty(t, routes(w.writes(func() { w.fails(w.Destroy(), "is protected", "protection: false") })))
		assert.Equal(t, "running", w.vm("vm").Status)
		w.up(one(debian))
		w.destroy()
	})
}
