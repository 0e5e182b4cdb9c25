package proxmox_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestABlankVMGetsWorkingDefaults(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := program{"My Web_1": vm(blank, props{"memory": "2 GiB", "cdroms": props{"ide3": props{}}})}
		w.up(p)
		got := w.vm("My Web_1")
		assert.Subset(t, got.Config, pairs("name", "my-web-1", "cpu", "x86-64-v2-AES", "scsihw", "virtio-scsi-single",
			"ostype", "l26", "onboot", "1", "memory", "2048", "boot", "order=scsi0;ide3;net0", "ide3", "none,media=cdrom"))
		assert.Regexp(t, `^virtio=BC:24:11:.*,bridge=vmbr0$`, got.Config["net0"])
		assert.NotContains(t, got.Config, "description", "the crash marker is gone")
		assert.Equal(t, "running", got.Status)
		assert.Equal(t, "2 GiB", w.Output("My Web_1", "memory"))
		assert.Equal(t, got.Volumes["scsi0"].ID, w.Output("My Web_1", "volumes.scsi0"))
		w.end(p)
	})
}

func TestACloneIsPlacedGrownAndConfiguredOnEveryVersion(t *testing.T) {
	for _, version := range []string{"8.2", "8.4", "9.0", "9.2"} {
		for _, node := range []string{"pve1", "pve2"} {
			t.Run(version+" on "+node, func(t *testing.T) {
				simulate(t, sim.Options{Version: version}, func(w *world) {
					p := one(debian, props{
						"node": node, "agent": true, "cores": 4, "cpuType": "host", "memory": "4096M", "tags": []string{"Web", "db"},
						"disks":     props{"scsi0": props{"storage": "local-lvm", "size": "40G", "discard": true}, "scsi1": props{"storage": "nas1", "size": "9420M", "format": "qcow2"}},
						"nics":      props{"net0": props{"bridge": "V10", "vlan": 10, "ipv4": "10.0.0.5/24", "gateway4": "10.0.0.1"}},
						"cloudInit": props{"user": "admin", "password": "correct horse", "sshKeys": []string{"  " + aliceKey + "\n"}, "dnsServers": []string{"10.0.0.1"}},
					})
					w.up(p)
					got := w.vm("vm")
					assert.Equal(t, node, got.Node)
					assert.Subset(t, got.Config, pairs("cores", "4", "cpu", "host", "tags", "db;web", "ciuser", "admin", "ipconfig0", "gw=10.0.0.1,ip=10.0.0.5/24"))
					assert.Equal(t, "local-lvm", got.Volumes["scsi0"].Storage)
					assert.Equal(t, 40*sim.GiB, got.Volumes["scsi0"].Size)
					assert.Equal(t, w.guest(9000).Volumes["scsi0"].Token, got.Volumes["scsi0"].Token)
					assert.Equal(t, 9420*sim.MiB, got.Volumes["scsi1"].Size)
					assert.Equal(t, "qcow2", got.Volumes["scsi1"].Format)
					assert.NotContains(t, got.Config, "unused0")
					assert.Equal(t, 1, got.Boots)
					assert.Equal(t, "10.0.0.5", w.Output("vm", "ipv4Address"))
					w.end(p)
				})
			})
		}
	}
}

func TestALinkedCloneByVMIDSharesItsTemplatesDisk(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(props{"clone": props{"vmId": 9000, "linked": true}, "node": "pve3", "disks": props{"scsi0": props{"size": "5G"}}})
		w.up(p)
		assert.Contains(t, w.vm("vm").Config["scsi0"], "base-9000-disk-0/")
		w.refused(program{"vm": p["vm"], "other": vm(props{"clone": props{"vmId": 9000, "linked": true}, "disks": props{"scsi0": props{"storage": "nas1"}}})},
			"disks.scsi0.storage: a linked clone stays on its template's storage")
		w.end(p)
	})
}

func TestMistakesFailInPreviewWithTheValidChoices(t *testing.T) {
	for name, c := range map[string]struct {
		inputs props
		want   string
	}{
		"node":    {props{"node": "pve4"}, `node: the cluster has no node "pve4". Did you mean "pve1"? Valid choices: pve1, pve2, pve3`},
		"storage": {props{"disks": props{"scsi0": props{"storage": "local-lvn"}}}, `disks.scsi0.storage: node pve1 has no storage "local-lvn"`},
		"choices": {props{"disks": props{"scsi1": props{"storage": "nope", "size": "1G"}}}, "Valid choices: cephpool, local, local-lvm, nas1"},
		"bridge":  {props{"nics": props{"net0": props{"bridge": "v10"}}}, `Did you mean "V10"? Valid choices: V10, vmbr0`},
		"slot":    {props{"disks": props{"SCSI0": props{}}}, `Did you mean "scsi0"? Valid choices: scsi0 to scsi30, virtio0 to virtio15`},
		"nic":     {props{"nics": props{"eth0": props{}}}, "Valid choices: net0 to net31"},
		"format": {props{"disks": props{"scsi0": props{"storage": "local-lvm", "format": "qcow2"}}},
			"disks.scsi0.format: storage local-lvm (lvmthin) cannot hold the format qcow2. Valid choices: raw"},
		"size below the template's": {props{"disks": props{"scsi0": props{"size": "2G"}}}, "disks.scsi0.size: is 2G, but scsi0 already has 4G"},
		"size without a unit":       {props{"memory": 4096}, `memory: "4096" has no unit. Write 4096M`},
		"new disk without a size":   {props{"disks": props{"scsi1": props{"storage": "nas1"}}}, "disks.scsi1: a new disk needs a size"},
		"new NIC without a bridge":  {props{"nics": props{"net1": props{}}}, "nics.net1: a new NIC needs a bridge"},
		"enum":                      {props{"powerState": "on"}, "Valid choices: running, stopped"},
		"fraction":                  {props{"cores": 1.5}, "cores: must be a whole number"},
		"input name":                {props{"core": 2}, `core: there is no such input. Did you mean "cores"?`},
		"cloud-init slot":           {props{"cdroms": props{"ide0": props{}}}, "ide0 holds the cloud-init drive"},
		"boot device":               {props{"bootOrder": []string{"virtio0"}}, `bootOrder: the VM has no device "virtio0"`},
		"address":                   {props{"nics": props{"net0": props{"ipv4": "10.0.0.5"}}}, "like 10.0.0.5/24, or dhcp"},
		"smuggled option":           {props{"nics": props{"net0": props{"bridge": "vmbr0,tag=5"}}}, "cannot hold a comma"},
		"root only":                 {props{"kvmArguments": "-no-reboot"}, "kvmArguments: args needs root@pam"},
		"allocating extra":          {props{"extraConfig": props{"scsi3": "nas1:1"}}, "extraConfig.scsi3: cannot be set this way"},
		"wait without an agent":     {props{"agent": false, "waitFor": "ipv4"}, "Set agent: true"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) { w.refused(one(debian, c.inputs), c.want) })
		})
	}
}

func TestAllMistakesAreReportedTogether(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.refused(one(props{"cores": 0, "memory": "lots", "nics": props{"net0": props{"mac": "nope"}}}), "cores:", "memory:", "nics.net0.mac:")
	})
}

func TestAnUnknownTemplateWarnsInPreviewAndFailsBeforeAnyWrite(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(props{"clone": props{"name": "debian12"}, "disks": props{"scsi0": props{"size": "10G"}}})
		assert.Empty(t, w.writes(func() {
			preview := w.Preview(p)
			require.NoError(t, preview.Err())
			assert.Contains(t, preview.Said(), `Did you mean "debian-12"?`)
			w.fails(w.Up(p), `there is no VM or template "debian12"`)
		}))
		assert.Empty(t, w.Names())
	})
}

func fleet(n int, inputs ...props) program {
	p := program{}
	for i := range n {
		p[fmt.Sprintf("vm%02d", i)] = vm(inputs...)
	}
	return p
}

func TestTwoStacksOfTwentyVMsAllGetTheirOwnVMID(t *testing.T) {
	for name, inputs := range map[string]props{"clones": {"clone": props{"vmId": 9000}}, "blank": blank} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				p, other := fleet(20, inputs), w.stack("other", w.cluster.Token())
				var both sync.WaitGroup
				for _, s := range []*pt.Stack{w.Stack, other} {
					both.Go(func() { assert.NoError(t, s.Up(p).Err()) })
				}
				both.Wait()
				ids := map[any]bool{}
				for name := range p {
					for _, s := range []*pt.Stack{w.Stack, other} {
						ids[s.Output(name, "vmId")] = true
						assert.Equal(t, name, w.guest(s.Output(name, "vmId").(int)).Config["name"])
					}
				}
				assert.Len(t, ids, 40)
				assert.Len(t, w.cluster.VMs(), 41)
				other.RequireSettled(p)
				require.NoError(t, other.Destroy().Err())
				w.end(p)
			})
		})
	}
}

func TestVMIDsComeFromTheConfiguredRange(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 501, Container: true}))
		w.keep()
		w.Config = props{"proxmox": props{"vmIdRange": props{"min": 500, "max": 502}}}
		p := fleet(2, blank)
		w.up(p)
		assert.ElementsMatch(t, []int{500, 502}, []int{w.id("vm00"), w.id("vm01")})
		w.fails(w.Up(fleet(3, blank)), "no VMID from 500 to 502 is free")
		w.end(p)
	})
}

func TestACloneThatLosesTheStorageLockIsTriedAgain(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		require.NoError(t, w.cluster.HoldStorageLock("pve1", "local-lvm", 25*time.Second))
		p := fleet(4, debian, props{"disks": props{"scsi0": props{"storage": "local-lvm"}}})
		w.up(p)
		assert.Len(t, w.cluster.Volumes(), len(w.found.Volumes)+8)
		w.end(p)
	})
}

func TestALockTimeoutAfterTheCloneIsRetriedUntilTheDeadline(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(debian, props{"vmId": 101, "cores": 3})
		w.once("PUT config", sim.Fault{}, func() { assert.NoError(t, w.cluster.HoldLock(101, "", 5*time.Minute)) })
		assert.Greater(t, timed(func() { w.MustUp(p) }), 5*time.Minute)
		assert.Equal(t, "3", w.vm("vm").Config["cores"])
		w.end(p)
	})
}

func TestAnUnclearAnswerToACreateIsLookedAtFirst(t *testing.T) {
	const unclear = "got no worker upid - start worker failed"
	for name, fault := range map[string]sim.Fault{
		"not applied": {Status: 500, Text: unclear}, "applied": {Status: 500, Text: unclear, Apply: true},
		"reply lost": {LoseReply: true}, "timed out": {Status: 596, Text: "Connection timed out", Apply: true},
	} {
		for call, inputs := range map[string]props{"POST qemu": blank, "POST clone": debian} {
			t.Run(name+" "+call, func(t *testing.T) {
				simulate(t, sim.Options{}, func(w *world) {
					w.once(call, fault)
					p := one(inputs)
					assert.NotContains(t, routes(w.writes(func() { w.MustUp(p) })), "DELETE {vmid}")
					assert.Len(t, w.cluster.VMs(), 2)
					w.end(p)
				})
			})
		}
	}
}

func TestAFixedVMIDThatAStrangerTakesFailsAndDeletesNothing(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.once("POST qemu", sim.Fault{Status: 500, Text: "got no worker upid - start worker failed"}, func() {
			assert.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 100, Config: pairs("name", "stranger")}))
		})
		p := one(blank, props{"vmId": 100})
		w.fails(w.Up(p), "stranger")
		assert.Empty(t, w.Names())
		assert.Empty(t, w.writes(func() { w.fails(w.Up(p), "vmId: 100 is taken by") }))
		assert.Equal(t, "stranger", w.guest(100).Config["name"])
	})
}

func TestAFixedVMIDThatAHalfMadeVMHasNamesItsVolumesAndTheCure(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 100, Config: pairs("lock", "clone", "scsi0", "cephpool:1")}))
		p := one(blank, props{"vmId": 100})
		assert.Empty(t, w.writes(func() {
			w.fails(w.Up(p), "vmId: 100 is taken by", "cephpool:vm-100-disk-0", "qm destroy 100 --destroy-unreferenced-disks")
		}))
	})
}

func TestAResizeThatCannotFindTheNewVolumeIsRepeatedAtTheSameSize(t *testing.T) {
	for name, fault := range map[string]sim.Fault{
		"missing volume": {FailTask: "volume 'nas1:100/vm-100-disk-0.qcow2' does not exist"}, "no task": {Synchronous: true}, "reply lost": {LoseReply: true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.once("PUT resize", fault)
				p := one(debian, props{"disks": props{"scsi0": props{"storage": "nas1", "format": "qcow2", "size": "32G"}}})
				w.up(p)
				assert.Equal(t, 32*sim.GiB, w.vm("vm").Volumes["scsi0"].Size)
				w.end(p)
			})
		})
	}
}

func TestACloneThatEndsWithAWarningIsRecorded(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.once("POST clone", sim.Fault{WarnTask: "can't deactivate LV"})
		p := one(debian)
		assert.Contains(t, w.up(p).Said(), "can't deactivate LV")
		w.end(p)
	})
}

// slowCopies makes the default template take so long to clone.
func slowCopies(d time.Duration) sim.Options {
	spec := sim.DefaultSpec()
	spec.Timings.CopyRate = 4 * sim.GiB / sim.Size(d.Seconds())
	return sim.Options{Spec: spec}
}

func TestACopyThatMakesProgressOutlastsTheDefaultDeadline(t *testing.T) {
	simulate(t, slowCopies(45*time.Minute), func(w *world) {
		p := one(debian)
		result := w.up(p)
		assert.Contains(t, strings.Join(result.Statuses, "\n"), "transferred")
		w.end(p)
	})
}

func TestACloneThatOutlivesTheUsersDeadlineIsNotForgotten(t *testing.T) {
	for _, next := range []string{"up", "destroy"} {
		t.Run(next, func(t *testing.T) {
			simulate(t, slowCopies(6*time.Minute), func(w *world) {
				hurried := vm(debian)
				hurried.Timeout = time.Minute
				took := timed(func() { w.fails(w.Up(program{"vm": hurried}), "task qmclone", "deadline of 1m0s", "last seen") })
				assert.Less(t, took, 65*time.Second)
				w.Get("vm").Timeout = 0
				if next == "up" {
					w.up(one(debian))
					assert.Len(t, w.cluster.VMs(), 2)
					assert.Equal(t, "running", w.vm("vm").Status)
				}
				w.destroy()
			})
		})
	}
}

func TestAnInterruptedCreateReturnsAtOnceAndIsFinishedByTheNextUp(t *testing.T) {
	for _, how := range []string{"Ctrl-C", "kill -9"} {
		for _, at := range []string{"POST clone", "PUT resize", "PUT config", "POST start", "GET network-get-interfaces"} {
			t.Run(how+" at "+at, func(t *testing.T) {
				simulate(t, slowCopies(time.Minute), func(w *world) {
					p := one(debian, props{"cores": 3, "description": "mine", "waitFor": "ipv4", "disks": props{"scsi0": props{"size": "8G"}}})
					var stopped time.Time
					w.once(at, sim.Fault{}, after(10*time.Millisecond, func() {
						stopped = time.Now()
						map[string]func(){"Ctrl-C": w.Interrupt, "kill -9": w.Kill}[how]()
					}))
					w.fails(w.Up(p))
					assert.Less(t, time.Since(stopped), 5*time.Second)
					assert.Len(t, w.Names(), map[string]int{"Ctrl-C": 1}[how])
					w.up(p)
					assert.Len(t, w.cluster.VMs(), 2)
					assert.Subset(t, w.vm("vm").Config, pairs("cores", "3", "description", "mine"))
					assert.NotEmpty(t, w.Output("vm", "ipv4Address"))
					w.end(p)
				})
			})
		}
	}
}

func TestACopyOfAnUnfinishedVMIsNotAdopted(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(debian)
		w.once("POST start", sim.Fault{Refuse: true}, w.Kill)
		w.fails(w.Up(p))
		w.byHand(http.MethodPost, w.path(100, "/clone"), "newid", "200", "name", "vm", "full", "1")
		w.byHand(http.MethodDelete, w.path(100, ""))
		w.keep()
		assert.Contains(t, w.up(p).Said(), "another VM is named vm (200 on pve1)")
		assert.NotEqual(t, 200, w.id("vm"))
		w.end(p)
	})
}

func TestAReplacementNeverAdoptsTheVMThatItReplaces(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(debian)
		w.up(p)
		first := w.id("vm")
		forced := vm(debian)
		forced.Replace = true
		require.NoError(t, w.Up(program{"vm": forced}).Err())
		assert.NotEqual(t, first, w.id("vm"))
		assert.Len(t, w.cluster.VMs(), 2)
		w.end(p)
	})
}

func TestALeftoverVolumeMakesUsPickAnotherVMIDOrFailByName(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		require.NoError(t, w.cluster.AddVolume(sim.VolumeSpec{ID: "cephpool:vm-100-cloudinit"}))
		w.keep()
		w.refused(one(debian, props{"vmId": 100}), "pvesm free cephpool:vm-100-cloudinit")
		w.up(one(debian))
		assert.Equal(t, 101, w.id("vm"))
		w.end(one(debian))
	})
}

func TestTheCreateCallNeverCarriesAClearPassword(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(blank, props{"cloudInit": props{"password": "correct horse"}})
		for _, r := range w.writes(func() { w.MustUp(p) }) {
			if route(r) == "POST qemu" {
				assert.False(t, r.Params.Has("cipassword"))
			}
		}
		assert.Contains(t, w.vm("vm").Config["cipassword"], "$5$")
		w.end(p)
	})
}

func TestAnUnfinishedCreateAlsoAppliesWhatLaterUpdatesIgnore(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		declared := vm(debian, disks(props{"scsi0": props{"size": "20G"}}), props{"cloudInit": props{"user": "admin"}})
		declared.IgnoreChanges = []string{"disks", "cloudInit"}
		p := program{"vm": declared}
		w.once("POST clone", sim.Fault{}, after(time.Second, w.Interrupt))
		w.fails(w.Up(p), "interrupted")
		w.up(p)
		assert.Equal(t, 20*sim.GiB, w.vm("vm").Volumes["scsi0"].Size)
		assert.Equal(t, "admin", w.vm("vm").Config["ciuser"])
		w.end(p)
	})
}

func TestAnImageForASlotThatTheTemplateFillsIsRefused(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		require.NoError(t, w.cluster.AddVolume(sim.VolumeSpec{ID: "nas1:import/talos.raw"}))
		w.refused(one(debian, disks(props{"scsi0": props{"image": "nas1:import/talos.raw"}})), "disks.scsi0.image: the clone gets scsi0 from its template")
	})
}
