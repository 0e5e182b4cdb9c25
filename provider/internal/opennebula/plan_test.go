package opennebula

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

func TestThePlanOfAVM(t *testing.T) {
	moreMemory := func(f *facts) { f.declare(addressMemory, "memory", "2048") }
	dropDisk := func(f *facts) { f.record.Devices = []string{"disks.vdb"} }
	nic := func() *element {
		return newElement("NIC", "NIC_ID", "0", "NETWORK_ID", "1", "IP", "10.0.0.5", markDevice, "eth0")
	}
	kept := keptName(vmIn(stateRunning), "vdb")
	for name, c := range map[string]struct {
		vm      vm
		images  []*element
		program func(*facts)
		steps   []string
		problem string
	}{
		"nothing differs": {vm: vmIn(stateRunning), program: func(f *facts) { f.declare(addressMemory, "memory", "1024") }},
		"a name changes in any state": {
			vm: vmIn(stateSuspended), program: func(f *facts) { f.declare(addressName, "name", "db") },
			steps: []string{`rename the VM to "db"`},
		},
		"memory within its maximum grows live": {
			vm: vmIn(stateRunning, "TEMPLATE/MEMORY_MAX", "4096"), program: moreMemory,
			steps: []string{"change memory to 2G (live; with a restart if the host cannot)"},
		},
		"cold changes share one restart": {
			vm: vmIn(stateRunning),
			program: func(f *facts) {
				moreMemory(f)
				f.declare("OS/ARCH", "os.arch", "aarch64")
			},
			steps: []string{"restart the VM, once, for os.arch, memory", "update os.arch", "change memory to 2G", "start the VM"},
		},
		"a VM that is off stays off": {vm: vmIn(statePoweroff), program: moreMemory, steps: []string{"change memory to 2G"}},
		"restart: never waits": {vm: vmIn(stateRunning), program: func(f *facts) {
			moreMemory(f)
			f.spec.Policy.NeverRestart = true
		}},
		"an unmanaged input is left alone": {vm: vmIn(stateRunning), program: func(f *facts) {
			moreMemory(f)
			f.spec.Unmanaged = input.Paths{"memory"}
		}},
		"a dropped input is reset": {
			vm:      vmIn(statePoweroff, "TEMPLATE/MEMORY", "2048"),
			program: func(f *facts) { f.record.Applied = map[string]input.Paths{addressMemory: {"memory"}} },
			steps:   []string{"change memory to 1G"},
		},
		"a new VM is started, then unmarked": {
			vm: vmIn(stateHold, Attributes+"/"+markCreating, "resource"), program: func(*facts) {},
			steps: []string{"start the VM", "remove the marks of unfinished work"},
		},
		"a new configuration goes in before a failed boot is retried": {
			vm: vmIn("BOOT_FAILURE"), program: func(f *facts) { f.declare("OS/ARCH", "os.arch", "x86_64") },
			steps: []string{"update os.arch", "retry the step that ended in BOOT_FAILURE"},
		},
		"another host": {
			vm: vmIn(stateRunning), program: func(f *facts) { f.declare(addressHost, "host", "kvm2") },
			steps: []string{"migrate the VM to host kvm2 (live, if it runs)"},
		},
		"a suspended VM cannot be resized": {vm: vmIn(stateSuspended), program: moreMemory, problem: "Set powerState: running"},
		"a locked VM cannot be changed":    {vm: vmIn(statePoweroff, "LOCK/LOCKED", "1"), program: moreMemory, problem: "is locked"},

		"a disk grows": {
			vm:      vmIn(stateRunning).with(ownDiskAt("vdb")),
			program: func(f *facts) { f.spec.Disks = map[string]DiskSpec{"vdb": {Size: 2 * input.GiB}} },
			steps:   []string{"grow vdb to 2G"},
		},
		"a disk never shrinks": {
			vm:      vmIn(stateRunning).with(ownDiskAt("vdb")),
			program: func(f *facts) { f.spec.Disks = map[string]DiskSpec{"vdb": {Size: input.MiB}} },
			problem: "disks never shrink",
		},
		"a dropped disk is saved before it is detached": {
			vm: vmIn(statePoweroff).with(ownDiskAt("vdb")), program: dropDisk,
			steps: []string{"save the data of vdb as image " + kept, "detach vdb, keeping its data"},
		},
		"a dropped disk is deleted on request": {
			vm: vmIn(stateRunning).with(ownDiskAt("vdb")),
			program: func(f *facts) {
				dropDisk(f)
				f.spec.Policy.DeleteRemovedDisks = true
			},
			steps: []string{"detach vdb and delete its data"},
		},
		"a dropped disk that we did not add stays": {vm: vmIn(stateRunning).with(newElement("DISK", "TARGET", "vdb")), program: dropDisk},
		"kept data returns": {
			vm: vmIn(stateRunning), images: []*element{imageNamed(21, kept)},
			program: func(f *facts) { f.spec.Disks = map[string]DiskSpec{"vdb": {Size: input.GiB}} },
			steps:   []string{"attach vdb (its kept data)"},
		},
		"a Disk that another VM has is waited for": {
			vm: vmIn(stateRunning), images: []*element{imageNamed(30, "data", "PERSISTENT", "1", "VMS/ID", "8")},
			program: func(f *facts) { f.spec.Disks = map[string]DiskSpec{"vdb": {DiskID: "30"}} },
			steps:   []string{"wait up to 2m0s for VM 8 to give up image 30", `attach vdb (image "30")`},
		},
		"an unknown input may drop a disk": {
			vm: vmIn(stateRunning).with(ownDiskAt("vdb")),
			program: func(f *facts) {
				dropDisk(f)
				f.preview = true
				f.spec.Policy.DeleteRemovedDisks = true
				f.spec.Unknown, f.spec.Unmanaged = input.Paths{"disks"}, input.Paths{"disks"}
			},
			steps: []string{"an input that is not known yet may drop vdb and delete its data", "the update may restart the VM, once, for disks.vdb"},
		},

		"a NIC is added": {
			vm: vmIn(stateRunning), program: func(f *facts) { f.spec.NICs = map[string]NICSpec{"eth0": {Network: "lan"}} },
			steps: []string{"attach eth0"},
		},
		"a NIC changes its network": {
			vm: vmIn(stateRunning).with(nic()), program: func(f *facts) { f.spec.NICs = map[string]NICSpec{"eth0": {Network: "dmz"}} },
			steps: []string{"unplug eth0 and plug it in again with a new address"},
		},
		"a NIC is dropped": {
			vm: vmIn(stateRunning).with(nic()), program: func(f *facts) { f.record.Devices = []string{"nics.eth0"} },
			steps: []string{"detach eth0"},
		},
		"the boot order names a missing device": {
			vm: vmIn(statePoweroff), program: func(f *facts) { f.declare(addressBoot, "os.boot", "nic0") }, problem: "would have no nic0",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := factsOf(c.vm, c.images...)
			c.program(&f)
			before := c.vm.element.String()
			assertPlan(t, planVM(f).plan, c.steps, c.problem)
			assert.Equal(t, before, c.vm.element.String(), "a planner changes none of its facts")
		})
	}
}

func TestWhichOutputsAPreviewCannotKnow(t *testing.T) {
	now := Outcome{Host: "kvm1", IPv4: "10.0.0.5", Addresses: lifecycle.Addresses{"eth0": {"10.0.0.5"}}}
	for name, c := range map[string]struct {
		steps []step
		want  []string
	}{
		"a restart":   {[]step{stop{restartFor: []string{"memory"}}, start{again: true}}, nil},
		"a shutdown":  {[]step{stop{}}, []string{"status"}},
		"a migration": {[]step{planHostMigration(newElement("HOST"))}, []string{"currentHost"}},
		"a replug":    {[]step{replugNIC{slot: "eth0"}}, []string{"macAddresses"}},
		"another NIC": {[]step{attachNIC{slot: "eth1"}}, []string{"addresses", "macAddresses", "ipv6Address"}},
		"a new lease": {[]step{replugNIC{slot: "eth0", moves: true}}, []string{"addresses", "macAddresses", "ipv4Address", "ipv6Address"}},
	} {
		assert.Equal(t, c.want, unknownOutputs(factsOf(vmIn(stateRunning)), &draft{plan: plan{Steps: c.steps}}, now), name)
	}
}

func TestAnUnfinishedVMIsClaimedUnlessItNamesThisRunAndItself(t *testing.T) {
	marked := func(pairs ...string) vm {
		return vmIn(stateHold, append([]string{Attributes + "/" + markCreating, "resource"}, pairs...)...)
	}
	const run, self = Attributes + "/" + markRun, Attributes + "/" + markVM
	claiming := []string{"mark the VM as this run's"}
	assert.Equal(t, claiming, planClaim(claim{run: "ours"}, marked(run, "earlier", self, "7")).Texts())
	assert.Equal(t, claiming, planClaim(claim{run: "ours"}, marked(run, "ours")).Texts())
	assert.Empty(t, planClaim(claim{run: "ours"}, marked(run, "ours", self, "7")).Steps)
	assert.Empty(t, planClaim(claim{run: "ours"}, vmIn(stateRunning)).Steps)
	assert.Empty(t, planClaim(claim{}, marked(run, "earlier")).Steps)
}
