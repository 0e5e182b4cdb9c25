package proxmox_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

var deletesRemoved = props{"removedDisks": "delete"}

func absent(slots ...any) props { return props{"absent": slots} }

// addLavishTemplate adds a template with more devices than its clones want, and returns the inputs of a clone.
func (w *world) addLavishTemplate() props {
	require.NoError(w.t, w.cluster.AddVM(sim.VMSpec{ID: 9100, Template: true, Config: pairs(
		"name", "lavish", "scsi0", "cephpool:2", "scsi3", "cephpool:1", "ide2", "cephpool:cloudinit", "serial0", "socket",
		"net0", "virtio,bridge=vmbr0", "net1", "virtio,bridge=V10", "boot", "order=scsi0;net1",
	)}))
	w.keep()
	return props{"clone": props{"name": "lavish"}, "node": "pve1"}
}

// upAsForecast is up, and requires that preview knew the undeclared output. It returns the preview.
func (w *world) upAsForecast(p program) pt.Result {
	preview := w.Preview(p)
	require.NoError(w.t, preview.Err())
	require.NoError(w.t, w.Up(p).Err())
	assert.Equal(w.t, w.Output("vm", "undeclared"), pt.Plain(pt.At(preview.Outputs["vm"], "undeclared")))
	w.up(p)
	return preview
}

func (w *world) hasVolume(volume sim.Volume) bool {
	_, exists := w.cluster.Volume("pve1", volume.ID)
	return exists
}

func TestACloneNeverBootsWithWhatIsAbsent(t *testing.T) {
	for name, more := range map[string]props{"keep": nil, "delete": deletesRemoved} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				p := one(w.addLavishTemplate(), absent("net1", " IDE2 ", "scsi3", "ha"), more)
				assert.Empty(t, w.Preview(p).Warnings)
				assert.Empty(t, w.up(p).Warnings)
				guest := w.vm("vm")
				for _, key := range []string{"net1", "ipconfig1", "ide2", "ide0", "scsi3"} {
					assert.NotContains(t, guest.Config, key)
				}
				assert.Equal(t, "order=scsi0", guest.Config["boot"])
				assert.Equal(t, 1, guest.Boots)
				assert.Equal(t, list{"net0", "scsi0", "serial0"}, w.Output("vm", "undeclared"))
				kept := props{}
				if name == "keep" {
					kept["scsi3"] = guest.Volumes["unused0"].ID
				}
				assert.Equal(t, kept, w.Output("vm", "keptVolumes"))
				assert.Len(t, guest.Volumes, 1+len(kept))
				w.end(p)
			})
		})
	}
}

func TestABlankVMCanDoWithoutItsDefaultSerialPort(t *testing.T) {
	simulate(t, stocked(""), func(w *world) {
		p := one(props{"disks": props{"scsi0": props{"storage": "cephpool", "image": "nas1:import/one.qcow2"}}}, absent("serial0"))
		w.up(p)
		assert.NotContains(t, w.vm("vm").Config, "serial0")
		assert.Equal(t, list{}, w.Output("vm", "undeclared"))
		w.end(p)
	})
}

func TestANewSystemDiskBootsInPlaceOfTheTemplates(t *testing.T) {
	simulate(t, stocked(""), func(w *world) {
		p := one(debian, absent("scsi0"), deletesRemoved, props{"disks": props{"virtio0": props{"storage": "cephpool", "image": "nas1:import/one.qcow2"}}})
		w.up(p)
		assert.Contains(t, w.vm("vm").Config["boot"], "order=virtio0")
		w.end(p)
	})
}

func TestCloudInitThatIsWantedAvoidsAnAbsentSlot(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		clone := w.addLavishTemplate()
		w.up(one(clone, absent("ide2"), props{"cloudInit": props{"user": "admin"}}))
		assert.NotContains(t, w.vm("vm").Config, "ide2")
		assert.Contains(t, w.vm("vm").Config["ide0"], "cloudinit")
		assert.NotContains(t, w.Output("vm", "undeclared"), "ide0")

		p := one(clone, absent("ide2"))
		w.upAsForecast(p)
		assert.NotContains(t, w.vm("vm").Volumes, "ide0", "a fresh create would have no drive either")
		w.end(p)
	})
}

func TestAbsentTakesATemplatesDevicesOffARunningVMWithOneRestart(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		clone := w.addLavishTemplate()
		w.up(one(clone))
		assert.Equal(t, list{"ide2", "net0", "net1", "scsi0", "scsi3", "serial0"}, w.Output("vm", "undeclared"))
		disk := w.vm("vm").Volumes["scsi3"]

		p := one(clone, absent("net1", "ide2", "scsi3", "serial0"), deletesRemoved)
		preview := w.upAsForecast(p)
		assert.Contains(t, preview.Warnings["vm"][0], "delete the data of scsi3 ("+disk.ID+")")
		assert.Regexp(t, "restart, for: .*ide2.*serial0", preview.Warnings["vm"][1])
		assert.True(t, pt.At(preview.Outputs["vm"], "nics.net1").IsComputed())
		assert.Equal(t, list{"net0", "scsi0"}, w.Output("vm", "undeclared"))
		assert.False(t, w.hasVolume(disk))
		assert.Equal(t, 2, w.vm("vm").Boots)
		assert.Empty(t, w.vm("vm").Pending)

		reordered := one(clone, absent("serial0", "SCSI3", "net1", "net1", "ide2"), deletesRemoved)
		assert.Empty(t, w.Preview(reordered).Ops)
		assert.Empty(t, w.writes(func() { w.up(one(clone)) }), "nothing comes back")

		// The slot is no longer the template's, so what the program puts there also goes with its input.
		w.up(one(clone, props{"nics": props{"net1": props{"bridge": "vmbr0"}}}))
		w.up(one(clone))
		assert.NotContains(t, w.vm("vm").Config, "net1")
		w.destroy()
	})
}

func TestRefreshShowsWhatAHandAddsAndUpTakesOffWhatIsAbsent(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(blank, absent("net1", "scsi3", "ha"))
		w.up(p)
		vmid := w.id("vm")
		w.setByHand(vmid, "net2", "virtio,bridge=vmbr0")
		refresh := w.Refresh()
		assert.Empty(t, refresh.Ops)
		assert.Contains(t, refresh.Said(), "has net2, which the program does not declare")
		assert.Empty(t, w.Refresh().Said(), "it is said once")

		w.setByHand(vmid, "net1", "virtio,bridge=vmbr0", "scsi3", "cephpool:1")
		w.byHand(http.MethodPost, "/cluster/ha/resources", "sid", "vm:100", "state", "ignored")
		disk := w.vm("vm").Volumes["scsi3"]
		assert.Equal(t, []string{"absent"}, w.Refresh().Paths("vm"))
		assert.Equal(t, list{"ha", "net1", "net2", "scsi3"}, w.Output("vm", "undeclared"))

		preview := w.upAsForecast(p)
		assert.Contains(t, preview.Said(), "detach scsi3, and keep its data")
		assert.True(t, pt.At(preview.Outputs["vm"], "keptVolumes").IsComputed())
		assert.Equal(t, list{"net2"}, w.Output("vm", "undeclared"))
		assert.Equal(t, props{"scsi3": disk.ID}, w.Output("vm", "keptVolumes"))
		assert.Empty(t, w.vm("vm").HAState)
		assert.Equal(t, "running", w.vm("vm").Status)
		assert.Equal(t, 1, w.vm("vm").Boots)
		w.end(p)
	})
}

func TestAbsentTakesBackSomebodysPendingDevice(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(blank, absent("serial1", "sata1"), deletesRemoved)
		w.up(p)
		w.setByHand(w.id("vm"), "serial1", "socket", "sata1", "cephpool:1")
		assert.Equal(t, []string{"absent"}, w.Refresh().Paths("vm"))
		w.upAsForecast(p)
		assert.Equal(t, 1, w.vm("vm").Boots)
		assert.Equal(t, list{}, w.Output("vm", "undeclared"))
		assert.Len(t, w.vm("vm").Volumes, 1)
		w.end(p)
	})
}

func TestAbsentOnlyDetachesWhatIsNotTheVMsOwn(t *testing.T) {
	simulate(t, stocked(""), func(w *world) {
		data := pt.Resource{Type: diskToken, Inputs: props{"storage": "cephpool", "size": "1G"}}
		uses := props{"disks": props{"scsi1": props{"diskId": pt.Ref{Resource: "data", Output: "id"}}}}
		w.up(program{"data": data, "vm": vm(debian, uses)})
		w.setByHand(w.id("vm"), "scsi2", "cephpool:vm-777-disk-0")
		before := w.vm("vm").Volumes

		p := program{"data": data, "vm": vm(debian, absent("scsi1", "scsi2"), deletesRemoved)}
		assert.NotContains(t, w.upAsForecast(p).Said(), "delete")
		for _, slot := range []string{"scsi1", "scsi2"} {
			assert.NotContains(t, w.vm("vm").Config, slot)
			assert.True(t, w.hasVolume(before[slot]), slot)
		}
		p["next"] = vm(debian, uses)
		w.up(p)
		w.end(p)
	})
}

func TestAbsentSparesADiskThatItsOwnerHasDetached(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(blank, absent("scsi3"), deletesRemoved)
		w.up(p)
		w.setByHand(w.id("vm"), "scsi3", "cephpool:1")
		disk := w.vm("vm").Volumes["scsi3"]
		require.NoError(t, w.Refresh().Err())
		assert.Contains(t, w.Preview(p).Said(), "delete the data of scsi3")
		w.setByHand(w.id("vm"), "delete", "scsi3")
		assert.NotContains(t, w.up(p).Said(), "delete")
		assert.True(t, w.hasVolume(disk))
		w.end(p)
	})
}

func TestAnAbsentDiskThatWaitsForARestartGoesAfterIt(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		never := props{"restart": "never"}
		w.up(one(blank, never, props{"powerState": "stopped"}))
		w.setByHand(w.id("vm"), "sata1", "cephpool:1")
		w.up(one(blank, never, props{"powerState": "running"}))
		disk := w.vm("vm").Volumes["sata1"]

		p := one(blank, never, absent("sata1"), deletesRemoved)
		w.upAsForecast(p)
		assert.Equal(t, list{"sata1"}, w.Output("vm", "pendingChanges"))
		assert.True(t, w.hasVolume(disk))
		w.byHand(http.MethodPost, w.path(w.id("vm"), "/status/reboot"))
		require.NoError(t, w.Refresh().Err())
		assert.Contains(t, w.up(p).Said(), "delete the data of sata1")
		assert.False(t, w.hasVolume(disk))
		w.end(p)
	})
}

func TestAnAbsentDiskIsNotDeletedFromUnderAnybody(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.addBystander()
		clone := w.addLavishTemplate()
		w.up(one(clone))
		p := one(clone, absent("scsi3"), deletesRemoved)
		w.byHand(http.MethodPost, w.path(w.id("vm"), "/snapshot"), "snapname", "base")
		w.refused(p, `absent: the data of scsi3 cannot be deleted, because snapshot "base" uses it`)
		w.byHand(http.MethodDelete, w.path(w.id("vm"), "/snapshot/base"))

		w.setByHand(bystander, "scsi1", w.vm("vm").Volumes["scsi3"].ID)
		w.refused(p, "in use by VM 200")
		w.setByHand(bystander, "delete", "scsi1")
		w.setByHand(w.id("vm"), "protection", "1")
		w.refused(p, "scsi3 cannot be removed while the VM is protected")
		w.setByHand(w.id("vm"), "protection", "0")
		w.destroy()
	})
}

func TestAnUnknownAbsentWarnsOfTheDisksAtRisk(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		clone := w.addLavishTemplate()
		w.up(one(clone))
		for _, inputs := range []props{
			{"absent": list{pt.Unknown{Value: "scsi3"}}, "removedDisks": "delete"},
			{"absent": list{"scsi3"}, "removedDisks": pt.Unknown{Value: "delete"}},
		} {
			assert.Regexp(t, `the data of scsi3 \(\S+\) may be deleted`, w.Preview(one(clone, inputs)).Said())
		}
		undeclared := func(inputs props) any {
			return pt.Plain(pt.At(w.Preview(one(clone, inputs)).Outputs["vm"], "undeclared"))
		}
		assert.Equal(t, pt.Unknown{}, undeclared(props{"absent": pt.Unknown{}}))
		assert.Equal(t, pt.Unknown{}, undeclared(props{"nics": pt.Unknown{}}))
		assert.Equal(t, w.Output("vm", "undeclared"), undeclared(props{"description": pt.Unknown{}}))
		w.destroy()
	})
}

func TestAnIgnoredAbsentRemovesNothing(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(blank, absent("net1")))
		w.setByHand(w.id("vm"), "net1", "virtio,bridge=vmbr0")
		ignoring := vm(blank, absent("net1"), props{"description": "edited"})
		ignoring.IgnoreChanges = []string{"absent"}
		w.up(program{"vm": ignoring})
		assert.Contains(t, w.vm("vm").Config, "net1")
		w.destroy()
	})
}

func TestMistakesInAbsentAreRefused(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.refused(one(blank, absent("NET0", "scsi0", "ha", "ide3", "usb0", "net1"), props{
			"ha": props{}, "cloudInit": props{"slot": "ide3"}, "extraConfig": props{"usb0": "spice"}, "bootOrder": list{"net1"},
		}), "absent: net0 is also declared in nics.net0", "scsi0 is also declared in disks.scsi0", "ha is also declared in ha",
			"ide3 is also declared in cloudInit.slot", "usb0 is also declared in extraConfig.usb0", "net1 is also in bootOrder")
		w.refused(one(absent("net1"), props{"nics": props{"net1": pt.Unknown{Value: props{}}}}), "net1 is also declared in nics.net1")
		w.refused(one(absent("efiDisk", "nics.net1", "unused0", "cloudInit", "scis3", "net1, net2")),
			"Write efidisk0", "Write net1", "An unused disk is no device", "slot of the cloud-init drive", `Did you mean "scsi3"?`,
			`there is no slot "net1, net2". List each device by its slot`)
	})
}

func TestWhatAnImportedProgramDropsIsLeftAloneUntilItIsAbsent(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 300, Running: true, Config: pairs(
			"name", "old", "cores", "4", "scsi0", "cephpool:1", "scsi3", "cephpool:1", "net0", "virtio,bridge=vmbr0", "net1", "virtio,bridge=V10",
		)}))
		w.byHand(http.MethodPost, "/cluster/ha/resources", "sid", "vm:300")
		imported, err := w.Import("vm", vmToken, "300")
		require.NoError(t, err)
		assert.Equal(t, list{}, w.Output("vm", "undeclared"))
		assert.Empty(t, w.Preview(program{"vm": imported}).Said())

		trimmed := imported.Inputs
		for _, path := range []string{"cores", "nics.net1", "disks.scsi3", "ha"} {
			trimmed = withInput(trimmed, path, nil)
		}
		preview := w.Preview(one(trimmed))
		assert.Empty(t, preview.Ops)
		assert.Empty(t, preview.Warnings)
		assert.Contains(t, preview.Said(), "set absent: [ha, net1, scsi3]")
		assert.Contains(t, preview.Said(), "leave the value of cores as it is")
		assert.NotContains(t, w.Preview(one(trimmed, absent("ha", "net1", "scsi3"))).Said(), "set absent")
		assert.Empty(t, w.writes(func() { w.up(one(trimmed)) }))
		assert.Empty(t, w.Preview(one(trimmed)).Said())
		assert.Equal(t, list{"ha", "net1", "scsi3"}, w.Output("vm", "undeclared"))

		w.upAsForecast(one(trimmed, absent("ha", "net1", "scsi3"), deletesRemoved))
		assert.Equal(t, list{}, w.Output("vm", "undeclared"))
		assert.Len(t, w.vm("vm").Volumes, 1)
		assert.Empty(t, w.vm("vm").HAState)
		w.destroy()
	})
}

func TestPreviewSaysThatATemplatesDeviceOutlastsItsInput(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, props{"cores": 4, "nics": props{"net0": props{"vlan": 10}, "net1": props{"bridge": "vmbr0"}}}))
		said := w.upAsForecast(one(debian)).Said()
		assert.Contains(t, said, "set absent: [net0]")
		assert.NotContains(t, said, "leave the value")
		w.destroy()
	})
}

func TestStateFromBeforeTheUndeclaredOutputShowsNoChange(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(debian)
		w.up(p)
		stored := w.Get("vm")
		stored.Outputs = stored.Outputs.Delete("undeclared")
		assert.Empty(t, w.Preview(p).Ops)
		edited := w.Preview(one(debian, props{"description": "edited"}))
		assert.Equal(t, list{"ide0", "net0", "scsi0"}, pt.Plain(pt.At(edited.Outputs["vm"], "undeclared")))
		assert.Empty(t, w.writes(func() {
			refresh := w.Refresh()
			assert.Empty(t, refresh.Ops)
			assert.Empty(t, refresh.Said())
			assert.Empty(t, w.up(p).Ops)
		}))
		w.destroy()
	})
}

func TestAbsentLeavesAVMSomethingToBeKnownBy(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 300, Config: pairs("net0", "virtio,bridge=vmbr0")}))
		_, err := w.cluster.DoAs("root@pam", http.MethodPut, w.path(300, "/config"), pairs("delete", "smbios1,vmgenid"))
		require.NoError(t, err)
		_, err = w.Import("vm", vmToken, "300")
		require.NoError(t, err)
		w.refused(one(absent("net0")), "absent: only its MAC addresses tell VM 300")
		w.destroy()
	})
}

func TestAnAbsentDiskNeedsNoStorageForTheCloneToGoStraightToItsOwn(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(w.addLavishTemplate(), absent("scsi3"), deletesRemoved, props{"disks": props{"scsi0": props{"storage": "local-lvm"}}})
		assert.NotContains(t, routes(w.writes(func() { w.up(p) })), "POST move_disk")
		w.destroy()
	})
}

func TestAnAbsentDiskGetsASafetyBackupUnlessItIsAFreshCopy(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		clone, safe := w.addLavishTemplate(), props{"safetyBackup": props{"storage": "nas1"}}
		assert.NotContains(t, routes(w.writes(func() { w.up(one(clone, safe, absent("scsi3"), deletesRemoved)) })), "POST vzdump")

		w.setByHand(w.id("vm"), "scsi3", "cephpool:1")
		disk := w.vm("vm").Volumes["scsi3"]
		require.NoError(t, w.Refresh().Err())
		writes := routes(w.writes(func() { w.up(one(clone, safe, absent("scsi3"), deletesRemoved)) }))
		assert.Equal(t, "POST vzdump", writes[0])
		assert.False(t, w.hasVolume(disk))
	})
}
