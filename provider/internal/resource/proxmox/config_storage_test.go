package proxmox_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func nfsStorage(inputs ...props) pt.Resource {
	return declare("Storage", append([]props{{"nfs": props{"server": "nas", "export": "/vms"}}}, inputs...)...)
}

func TestAStorageThatAGuestUsesIsNeitherDeletedNorReplacedNorWithdrawn(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		w.up(program{"nas": nfsStorage()})
		w.byHand(http.MethodPost, "/nodes/pve2/qemu", "vmid", "500", "scsi0", "nas:1,format=qcow2")
		w.refused(program{"nas": nfsStorage(props{"nfs": props{"server": "other", "export": "/vms"}})}, "replaces storage nas, which is in use by VM 500")
		for _, inputs := range []props{{"enabled": false}, {"nodes": list{"pve1"}}, {"content": list{"iso"}}} {
			w.refused(program{"nas": nfsStorage(inputs)}, "would take storage nas from VM 500")
		}
		w.up(program{"nas": nfsStorage(props{"nodes": list{"pve2"}, "content": list{"images", "backup"}})})
		w.fails(w.Destroy(), "storage nas is in use by VM 500", "retainOnDelete")
		require.NoError(t, w.cluster.SetNodeDown("pve2", true))
		w.fails(w.Destroy(), "cannot tell whether storage nas is in use")
		require.NoError(t, w.cluster.SetNodeDown("pve2", false))

		w.byHand(http.MethodDelete, "/nodes/pve2/qemu/500")
		w.byHand(http.MethodPost, "/cluster/backup", "id", "theirs", "all", "1", "storage", "nas", "schedule", "daily")
		w.fails(w.Destroy(), "in use by backup job theirs")
		w.byHand(http.MethodDelete, "/cluster/backup/theirs")
		w.up(program{"nas": declare("Storage", props{"zfs": props{"pool": "tank"}})})
		assert.Contains(t, w.configured("storage nas:"), "type:zfspool")
		w.destroy()
	})
}

func TestAFixedKeyThatHasChangedByHandIsNotWrittenOver(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		p := program{"ceph": declare("Storage", props{"rbd": props{"pool": "vms"}})}
		w.up(p)
		w.byHand(http.MethodPut, "/storage/ceph", "pool", "other")
		p["ceph"].Inputs["content"] = list{"images", "rootdir"}
		w.refused(p, "the pool of storage ceph is not what state has")
	})
}

func TestGuestsAndImagesUseWhatTheSameRunMakesWithNoWarning(t *testing.T) {
	for name, by := range map[string]func(string) any{
		"its output": func(name string) any { return output(name, "name") },
		"its name":   func(name string) any { return name },
	} {
		t.Run(name, func(t *testing.T) {
			configure(t, sim.Options{}, func(w *world) {
				p := program{
					"nas":  nfsStorage(props{"content": list{"images", "rootdir", "iso", "import", "backup"}}),
					"zone": plainZone, "net": declare("SdnVnet", props{"zone": output("zone", "name")}),
					"gpu": declare("PciMapping", props{"devices": props{"pve1": props{"id": "10de:2204"}}}),
				}
				nics := props{"nics": props{"net0": props{"bridge": by("net")}}}
				for name, user := range map[string]pt.Resource{
					"vm": vm(debian, nics, disks(props{"scsi0": props{"storage": by("nas")}}), props{
						"pciDevices": props{"hostpci0": props{"mapping": by("gpu")}}, "cloudInit": props{"userData": someUserData, "storage": by("nas")},
					}),
					"ct":    container(small, nics, disks(props{"rootfs": props{"storage": by("nas"), "size": "1G"}})),
					"image": declare("Image", props{"storage": by("nas"), "url": "https://images.test/debian.qcow2"}),
					"job":   declare("BackupJob", props{"storage": by("nas"), "schedule": "daily", "all": true}),
				} {
					user.DependsOn = []string{"nas", "net", "gpu"}
					p[name] = user
				}
				preview := w.Preview(p)
				require.NoError(t, preview.Err())
				assert.Empty(t, preview.Warnings)
				w.up(p)
				assert.Equal(t, "running", w.vm("vm").Status)
				w.end(p)
			})
		})
	}
}

func TestTheStockStorageIsImportedGainsAContentTypeAndGetsItsOwnBack(t *testing.T) {
	spec := sim.DefaultSpec()
	spec.Storages[0].Content, spec.Storages[0].PruneBackups = []string{"iso", "vztmpl", "backup"}, "keep-all=1"
	configure(t, sim.Options{Spec: spec}, func(w *world) {
		imported, err := w.Import("local", "virt:proxmox:Storage", "local")
		require.NoError(t, err)
		w.RequireSettled(program{"local": imported})
		p := program{
			"local": declare("Storage", props{"name": "local", "content": list{"iso", "vztmpl", "backup", "import"}, "keep": props{"last": 3}}),
			"image": declare("Image", props{"storage": output("local", "name"), "node": "pve1", "url": "https://images.test/debian.qcow2"}),
		}
		preview := w.Preview(p)
		require.NoError(t, preview.Err())
		assert.Empty(t, preview.Warnings)
		w.up(p)
		assert.Contains(t, w.configured("storage local:"), "prune-backups:keep-last=3 ")
		w.end(p)
	})
}

func backupServer(pbs ...props) program {
	return program{"pbs": declare("Storage", props{"pbs": mergedInputs(props{"server": "pbs", "datastore": "d", "password": "the secret"}, vm(pbs...).Inputs)})}
}

var encrypted = props{"encrypt": true}

func TestABackupServersKeyIsNeverLost(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		w.up(backupServer())
		assert.Nil(t, w.Output("pbs", "encryptionKey"))
		made := w.up(backupServer(encrypted))
		key := w.cluster.StorageSecret("pbs", "encryption-key")
		require.NotEmpty(t, key)
		assert.Empty(t, pt.Leaks(w.Exposed(made), key))
		w.up(backupServer(props{"password": "another secret"}))
		assert.Equal(t, "another secret", w.cluster.StorageSecret("pbs", "password"))

		w.refused(backupServer(encrypted, props{"datastore": "other"}), "would delete its encryption key")
		w.refused(backupServer(props{"encrypt": false}), "has an encryption key")
		w.refused(backupServer(props{"encryptionKey": someKey}), "has another key")
		w.byHand(http.MethodPost, "/nodes/pve1/vzdump", "vmid", "9000", "storage", "pbs")
		w.fails(w.Destroy(), "backups cannot be read without the encryption key", "declare it as pbs.encryptionKey")
		assert.Equal(t, []any{key, key}, []any{w.Output("pbs", "encryptionKey"), w.cluster.StorageSecret("pbs", "encryption-key")})

		w.up(backupServer(props{"encryptionKey": key}))
		w.up(backupServer(props{"encryptionKey": key, "server": "moved"}))
		assert.Equal(t, key, w.cluster.StorageSecret("pbs", "encryption-key"))
		w.destroy()
	})
}

func TestAKeyWhoseReplyWasLostIsReplacedOnlyWhileNoBackupNeedsIt(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		w.once("PUT {storage}", sim.Fault{LoseReply: true})
		w.up(backupServer(encrypted))
		assert.Equal(t, w.cluster.StorageSecret("pbs", "encryption-key"), w.Output("pbs", "encryptionKey"))
		w.destroy()

		w.once("PUT {storage}", sim.Fault{Apply: true, Hang: true}, after(time.Second, w.Interrupt))
		require.Error(t, w.Up(backupServer(encrypted)).Err())
		key := w.cluster.StorageSecret("pbs", "encryption-key")
		w.byHand(http.MethodPost, "/nodes/pve1/vzdump", "vmid", "9000", "storage", "pbs")
		assert.Contains(t, w.up(backupServer(encrypted)).Said(), "Copy /etc/pve/priv/storage/pbs.enc")
		assert.Equal(t, key, w.cluster.StorageSecret("pbs", "encryption-key"))
	})
}

func TestAKeyThatAKilledRunMadeIsNamed(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		w.up(backupServer())
		w.killAt("PUT {storage}", backupServer(encrypted))
		assert.Contains(t, w.up(backupServer(encrypted)).Said(), "Copy /etc/pve/priv/storage/pbs.enc")
	})
}

func TestAMappingFollowsItsHardwareAndStaysWhileAVMHasIt(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		p := configCases["PCI mapping"].with(props{"devices": props{"pve1": props{"id": "10de:2204"}, "pve2": props{"id": "10de:2204"}}})
		w.up(p)
		fitting := w.configured("mapping")
		w.byHand(http.MethodPut, "/cluster/mapping/pci/it", "map", "node=pve1,id=10de:2204,path=0000:01:00.0,iommugroup=7")
		assert.NotEmpty(t, w.Refresh().Paths("it"))
		w.up(p)
		assert.Equal(t, fitting, w.configured("mapping"))

		w.byHand(http.MethodPost, "/nodes/pve2/qemu", "vmid", "500", "hostpci0", "mapping=it")
		w.refused(configCases["PCI mapping"].with(nil), "would take the mapping from VM 500")
		w.fails(w.Destroy(), "PCI mapping it is in use by VM 500")
		w.byHand(http.MethodDelete, "/nodes/pve2/qemu/500")
		w.destroy()
	})
}

func TestAnEditCannotHideTheBackupsThatNeedAKey(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		w.up(backupServer(encrypted))
		w.byHand(http.MethodPost, "/nodes/pve1/vzdump", "vmid", "9000", "storage", "pbs")
		w.refused(backupServer(encrypted, props{"namespace": "other"}), "would hide backups", "declare it as pbs.encryptionKey")
		empty := backupServer(encrypted)
		empty["pbs"].Inputs["content"] = list{"none"}
		w.refused(empty, "would hide backups")

		w.byHand(http.MethodPut, "/storage/pbs", "content", "none")
		w.fails(w.Destroy(), "its backups cannot be listed")
		w.byHand(http.MethodDelete, "/storage/pbs")
		assert.Contains(t, fmt.Sprint(w.Refresh().Warnings), "the last copy of its encryption key")
	})
}

func TestAStorageWarnsOfWhatItsChangeDoesToABackupJob(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		with := func(inputs props) program {
			return program{"nas": nfsStorage(props{"content": list{"backup", "iso"}, "keep": props{"last": 10}}, inputs)}
		}
		w.up(with(nil))
		w.byHand(http.MethodPost, "/cluster/backup", "id", "theirs", "all", "1", "storage", "nas", "schedule", "daily")
		for range 3 {
			w.byHand(http.MethodPost, "/nodes/pve1/vzdump", "vmid", "9000", "storage", "nas")
		}
		assert.Empty(t, w.Preview(with(props{"keep": props{"last": 5}})).Warnings)
		assert.Contains(t, fmt.Sprint(w.Preview(with(props{"keep": props{"last": 1}})).Warnings), "next run of backup job theirs deletes at least 2")
		for _, inputs := range []props{{"enabled": false}, {"content": list{"iso"}}, {"nodes": list{"pve1"}}} {
			assert.Contains(t, fmt.Sprint(w.Preview(with(inputs)).Warnings), "backup job theirs writes to storage nas")
		}
	})
}
