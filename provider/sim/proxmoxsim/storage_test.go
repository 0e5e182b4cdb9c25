package proxmoxsim_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const lun = "san:0.0.5.scsi-36001405f"

// everyStorage is a 9.2 cluster with storages of every type, each named for what it is.
func everyStorage() proxmoxsim.Options {
	spec := &proxmoxsim.Spec{
		Storages: []proxmoxsim.StorageSpec{
			{Name: "dir", Type: "dir", Content: []string{"images", "iso", "import", "snippets"}},
			{Name: "dirchain", Type: "dir", SnapshotAsVolumeChain: true},
			{Name: "chain", Type: "lvm", SnapshotAsVolumeChain: true},
			{Name: "sparse", Type: "zfspool", Sparse: true},
			{Name: "san", Type: "iscsi"},
		},
		Volumes:  []proxmoxsim.VolumeSpec{{ID: lun, Size: proxmoxsim.GiB}, {ID: "dir:iso/a.iso"}},
		Mappings: []proxmoxsim.MappingSpec{{Type: "pci", Name: "gpu"}, {Type: "pci", Name: "vgpu", LiveMigration: true}},
	}
	for kind := range strings.FieldsSeq("nfs cifs btrfs lvm lvmthin zfspool rbd drbd") {
		spec.Storages = append(spec.Storages, proxmoxsim.StorageSpec{Name: kind, Type: kind})
	}
	return proxmoxsim.Options{Version: "9.2", Spec: spec}
}

// eachCase runs each entry of a table as a subtest, on a new cluster with every storage.
func eachCase[C any](t *testing.T, cases map[string]C, test func(t *testing.T, w world, name string, c C)) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			simulate(t, everyStorage(), func(t *testing.T, w world) { test(t, w, name, c) })
		})
	}
}

// stopped adds VM 100 on pve1.
func (w world) stopped(config params) {
	w.t.Helper()
	require.NoError(w.t, w.AddVM(proxmoxsim.VMSpec{ID: 100, Config: config}))
}

func (w world) listing(storage string, args params) []any {
	w.t.Helper()
	return w.must("GET", "/nodes/pve1/storage/"+storage+"/content", args).([]any)
}

// ends expects a call to succeed or, given a text, to fail with that in its error or its task's log.
func (w world) ends(text, method, path string, args params) {
	w.t.Helper()
	_, err := w.Do(method, path, args)
	if text == "" {
		require.NoError(w.t, err)
		return
	}
	require.Error(w.t, err)
	said := err.Error()
	if tasks := w.Tasks(); len(tasks) > 0 {
		said += strings.Join(tasks[len(tasks)-1].Log, "\n")
	}
	require.Contains(w.t, said, text)
}

func TestEachStorageNamesRoundsAndReportsInItsOwnWay(t *testing.T) {
	const kib, mib = 1024.0, 1024.0 * 1024
	type expected struct {
		name                          string
		size                          float64
		listedUsed, askedUsed, counts any
	}
	eachCase(t, map[string]expected{
		"dir":     {`100/vm-100-disk-0\.raw`, 8704 * kib, mib, mib, mib},
		"nfs":     {`100/vm-100-disk-0\.raw`, 8704 * kib, mib, mib, mib},
		"cifs":    {`100/vm-100-disk-0\.raw`, 8704 * kib, mib, mib, mib},
		"btrfs":   {`100/vm-100-disk-0\.raw`, 8704 * kib, mib, mib, mib},
		"lvm":     {`vm-100-disk-0`, 12 * mib, nil, 0.0, 12 * mib},
		"chain":   {`vm-100-disk-0\.qcow2`, 8704 * kib, nil, 0.0, 12 * mib},
		"lvmthin": {`vm-100-disk-0`, 12 * mib, nil, 0.0, mib},
		"zfspool": {`vm-100-disk-0`, 9 * mib, nil, mib, 9 * mib},
		"sparse":  {`vm-100-disk-0`, 9 * mib, nil, mib, mib},
		"rbd":     {`vm-100-disk-0`, 9 * mib, nil, mib, mib},
		"drbd":    {`pm-[0-9a-f]{8}_100`, 12 * mib, nil, 0.0, mib},
	}, func(t *testing.T, w world, storage string, want expected) {
		status := "/nodes/pve1/storage/" + storage + "/status"
		before := field(w.must("GET", status, nil), "used").(float64)
		w.running(params{"scsi0": storage + ":0.00830078125"})
		id := w.vm(100).Volumes["scsi0"].ID
		assert.Regexp(t, "^"+storage+":"+want.name+"$", id)
		require.NoError(t, w.SetUsed("pve1", id, proxmoxsim.MiB))

		listed := w.listing(storage, params{"vmid": "100"})
		require.Len(t, listed, 1)
		asked := w.must("GET", "/nodes/pve1/storage/"+storage+"/content/"+id, nil)
		assert.Equal(t, []any{100.0, want.size, want.listedUsed}, []any{field(listed[0], "vmid"), field(listed[0], "size"), field(listed[0], "used")})
		assert.Equal(t, []any{want.size, want.askedUsed}, []any{field(asked, "size"), field(asked, "used")})
		assert.Equal(t, want.counts, field(w.must("GET", status, nil), "used").(float64)-before)
	})
}

func TestAnInactiveVolumeOfAChainHasNoSize(t *testing.T) {
	const volume = "/nodes/pve1/storage/chain/content/vm-100-disk-0.qcow2"
	for version, approximate := range map[string]any{"9.1": nil, "9.2": 1077936128.0} {
		opts := everyStorage()
		opts.Version = version
		simulate(t, opts, func(t *testing.T, w world) {
			w.stopped(params{"scsi0": "chain:1"})
			row := w.listing("chain", nil)[0]
			assert.Equal(t, []any{nil, approximate}, []any{field(row, "size"), field(row, "approximate-size")})
			assert.EqualValues(t, proxmoxsim.GiB, field(w.must("GET", volume, nil), "size"))
			w.must("POST", vm100+"/status/start", nil)
			w.must("POST", vm100+"/status/stop", nil)
			w.fails("failed - no format", "GET", volume, nil)
		})
	}
}

func TestAThinStorageNeedsRoomOnlyForWhatIsWritten(t *testing.T) {
	spec := &proxmoxsim.Spec{Storages: []proxmoxsim.StorageSpec{
		{Name: "big", Type: "rbd"},
		{Name: "thin", Type: "lvmthin", Capacity: 400 * proxmoxsim.GiB},
		{Name: "thick", Type: "lvm", Capacity: 400 * proxmoxsim.GiB},
	}}
	simulate(t, proxmoxsim.Options{Spec: spec}, func(t *testing.T, w world) {
		w.stopped(params{"scsi0": "big:500", "scsi1": "big:500"})
		require.NoError(t, w.SetUsed("", "big:vm-100-disk-1", 401*proxmoxsim.GiB))
		require.Error(t, w.SetUsed("", "big:vm-100-disk-1", 501*proxmoxsim.GiB))
		w.fails("insufficient free space", "POST", vm100+"/move_disk", params{"disk": "scsi0", "storage": "thick"})
		w.must("POST", vm100+"/move_disk", params{"disk": "scsi0", "storage": "thin"})
		w.fails("No space left on device", "POST", vm100+"/move_disk", params{"disk": "scsi1", "storage": "thin"})
		assert.Len(t, w.listing("thin", nil), 1)
	})
}

func TestSnippetsAndImportsPassTheVMIDFilter(t *testing.T) {
	simulate(t, everyStorage(), func(t *testing.T, w world) {
		for _, id := range []string{"dir:snippets/vm-100-user.yaml", "dir:import/a.qcow2", "dir:101/vm-101-disk-0.raw"} {
			require.NoError(t, w.AddVolume(proxmoxsim.VolumeSpec{ID: id}))
		}
		assert.Equal(t, []string{`content="import" `, `content="snippets" `}, rows(w.listing("dir", params{"vmid": "100"}), nil, "content", "vmid"))
		assert.Empty(t, w.listing("dir", params{"vmid": "100", "content": "images"}))
	})
}

func TestALUNCanOnlyBeAttachedAndCopied(t *testing.T) {
	simulate(t, everyStorage(), func(t *testing.T, w world) {
		w.stopped(params{"scsi0": lun, "scsi1": lun})
		require.NoError(t, w.AddVM(proxmoxsim.VMSpec{ID: 101}))
		assert.Equal(t, []string{"vmid=0 lun=5 "}, rows(w.listing("san", nil), nil, "vmid", "lun"))
		assert.Empty(t, w.listing("san", params{"vmid": "100"}))
		w.must("PUT", vm100+"/config", params{"delete": "scsi1", "force": "1"})
		w.fails("can't allocate space in iscsi storage", "PUT", vm100+"/config", params{"scsi1": "san:1"})
		w.fails("resize is not possible", "PUT", vm100+"/resize", params{"disk": "scsi0", "size": "2G"})
		w.fails("can't free space in iscsi storage", "DELETE", "/nodes/pve1/storage/san/content/"+lun, nil)
		w.fails("does not support moving", "POST", vm100+"/move_disk", params{"disk": "scsi0", "target-vmid": "101"})
		w.must("POST", vm100+"/clone", params{"newid": "102", "storage": "rbd"})
		w.must("DELETE", vm100, params{"destroy-unreferenced-disks": "1"})
		assert.Contains(t, w.Inventory().Volumes, lun)
	})
}

func TestLINSTORKeepsANameWhenTheOwnerChanges(t *testing.T) {
	simulate(t, everyStorage(), func(t *testing.T, w world) {
		require.NoError(t, w.AddVolume(proxmoxsim.VolumeSpec{ID: "drbd:vm-100-disk-1"}))
		w.stopped(params{"scsi0": "drbd:1", "scsi1": "drbd:vm-100-disk-1"})
		require.NoError(t, w.AddVM(proxmoxsim.VMSpec{ID: 101}))
		id := w.vm(100).Volumes["scsi0"].ID
		w.must("POST", vm100+"/move_disk", params{"disk": "scsi0", "target-vmid": "101"})
		assert.Equal(t, strings.TrimSuffix(id, "100")+"101", w.vm(101).Volumes["scsi0"].ID)
		w.fails("only possible for uuid disk names", "POST", vm100+"/move_disk", params{"disk": "scsi1", "target-vmid": "101"})
		w.must("DELETE", "/nodes/pve1/qemu/101", nil)
		assert.Len(t, w.listing("drbd", nil), 1)
	})
}

func TestSnapshotsAndClonesDependOnTheStorage(t *testing.T) {
	// The letters stand for: snapshot, rollback past a later one, full and linked clone of one, linked clone of a template.
	eachCase(t, map[string]string{
		"dir:1": "t", "dir:1,format=qcow2": "srft", "dirchain:1,format=qcow2": "sft", "btrfs:1": "srflt", "lvm:1": "", "chain:1": "sf",
		"chain:1,format=raw": "", "lvmthin:1": "srflt", "zfspool:1": "st", "rbd:1": "srflt", "drbd:1": "sr", lun: "",
	}, func(t *testing.T, w world, drive, want string) {
		w.stopped(params{"scsi0": drive})
		require.NoError(t, w.AddVM(proxmoxsim.VMSpec{ID: 200, Template: true, Config: params{"scsi0": drive}}))
		got := ""
		attempt := func(letter, path string, args params) {
			if _, err := w.Do("POST", path, args); err == nil {
				got += letter
			}
		}
		attempt("s", vm100+"/snapshot", params{"snapname": "one"})
		attempt("", vm100+"/snapshot", params{"snapname": "two"})
		attempt("r", vm100+"/snapshot/one/rollback", nil)
		attempt("f", vm100+"/clone", params{"newid": "101", "snapname": "one"})
		attempt("l", vm100+"/clone", params{"newid": "102", "snapname": "one", "full": "0"})
		attempt("t", "/nodes/pve1/qemu/200/clone", params{"newid": "201"})
		assert.Equal(t, want, got)
	})
}

func TestWhatKeepsATemplateFromBeingCloned(t *testing.T) {
	type attempt struct {
		config, args params
		failure      string
	}
	eachCase(t, map[string]attempt{
		"shared":             {params{"scsi0": "rbd:1"}, params{"target": "pve2"}, ""},
		"local ISO":          {params{"scsi0": "rbd:1", "ide2": "dir:iso/a.iso,media=cdrom"}, params{"target": "pve2"}, "VM uses local storage"},
		"raw seed to chain":  {params{"ide2": "rbd:cloudinit"}, params{"full": "1", "storage": "chain"}, ""},
		"qcow2 seed, chain":  {params{"ide2": "chain:cloudinit"}, params{"full": "1"}, "'vm-101-cloudinit' does not match requested format 'qcow2'"},
		"onto iSCSI storage": {params{"scsi0": "rbd:1"}, params{"full": "1", "storage": "san"}, "can't allocate space"},
	}, func(t *testing.T, w world, _ string, c attempt) {
		require.NoError(t, w.AddVM(proxmoxsim.VMSpec{ID: 100, Template: true, Config: c.config}))
		c.args["newid"] = "101"
		w.ends(c.failure, "POST", vm100+"/clone", c.args)
	})
}

func TestALiveMoveDependsOnTheMachineAndTheExactSize(t *testing.T) {
	const ioURing, sizes, old = "aio=io_uring", "different sizes", "pc-q35-9.2"
	type move struct{ machine, key, drive, to, failure string }
	eachCase(t, map[string]move{
		"new machine to LVM":  {"q35", "scsi0", "rbd:1", "lvm", ""},
		"old machine to LVM":  {old, "scsi0", "rbd:1", "lvm", ioURing},
		"old machine to CIFS": {old, "scsi0", "rbd:1", "cifs", ioURing},
		"from CIFS":           {old, "scsi0", "cifs:1", "lvm", ""},
		"another aio":         {old, "scsi0", "rbd:1,aio=threads", "lvm", ""},
		"io_uring by name":    {"q35", "scsi0", "rbd:1,aio=io_uring", "lvm", ioURing},
		"9M to LVM-thin":      {"q35", "scsi0", "rbd:0.0087890625", "lvmthin", sizes},
		"9M to a chain":       {"q35", "scsi0", "dir:0.0087890625,format=qcow2", "chain", ""},
		"EFI, new machine":    {"q35", "efidisk0", "dir:1,efitype=4m", "rbd", ""},
		"EFI, old machine":    {old, "efidisk0", "dir:1,efitype=4m", "rbd", sizes},
	}, func(_ *testing.T, w world, _ string, c move) {
		w.running(params{"machine": c.machine, c.key: c.drive})
		w.ends(c.failure, "POST", vm100+"/move_disk", params{"disk": c.key, "storage": c.to})
	})
}

func TestAnOfflineMigrationNeedsACommonStream(t *testing.T) {
	const noStream, stuck = "cannot migrate from storage type", "non-migratable snapshot exists"
	// A case is a drive, its target storage and, as a third word, whether it has a snapshot.
	eachCase(t, map[string]string{
		"dir:1 lvm": "", "lvmthin:1 dir": "", "lvm:1 rbd": "", "btrfs:1 lvmthin": "", "dir:1 btrfs": "", "zfspool:1 sparse": "",
		"dir:1,format=qcow2 nfs": "", "dir:1,format=qcow2 lvm": "unsupported format 'qcow2' for storage type lvm",
		"dir:1,format=qcow2 chain": noStream, "chain:1 chain": noStream, "chain:1,format=raw lvm": "",
		"lvmthin:1 zfspool": noStream, "zfspool:1 dir": noStream, "dir:1 drbd": noStream, "dir:1 san": noStream,
		"zfspool:1 zfspool snapshot": "", "btrfs:1 btrfs snapshot": "", "dir:1,format=qcow2 dir snapshot": "",
		"btrfs:1 dir snapshot": noStream, "lvmthin:1 lvmthin snapshot": stuck, "dirchain:1,format=qcow2 dirchain snapshot": stuck,
	}, func(t *testing.T, w world, name, failure string) {
		words := strings.Fields(name)
		w.stopped(params{"scsi0": words[0]})
		if len(words) > 2 {
			w.must("POST", vm100+"/snapshot", params{"snapname": "one"})
		}
		before := w.vm(100).Volumes["scsi0"]
		w.ends(failure, "POST", vm100+"/migrate", params{"target": "pve2", "targetstorage": words[1]})
		after := w.vm(100).Volumes["scsi0"]
		assert.Equal(t, before.Token, after.Token)
		assert.Len(t, w.Volumes(), 3, "the LUN, the ISO and one disk")
		if failure == "" {
			assert.Equal(t, []string{"pve2", words[1]}, []string{w.vm(100).Node, after.Storage})
		}
	})
}

func TestWhatALiveMigrationAllows(t *testing.T) {
	const noStream = "cannot migrate from storage type 'lvmthin' to 'zfspool'"
	type attempt struct {
		config  params
		failure string
	}
	eachCase(t, map[string]attempt{
		"a disk is mirrored":      {params{"scsi0": "lvmthin:1", "scsi1": "dir:1,format=qcow2", "efidisk0": "lvmthin:1"}, ""},
		"cloud-init goes offline": {params{"ide2": "lvmthin:cloudinit"}, noStream},
		"TPM state goes offline":  {params{"tpmstate0": "lvmthin:1"}, noStream},
		"mapping":                 {params{"hostpci0": "mapping=gpu"}, "following mapped devices: hostpci0:gpu"},
		"capable mapping":         {params{"hostpci0": "mapping=vgpu"}, ""},
		"clipboard":               {params{"vga": "std,clipboard=vnc", "machine": "pc-q35-10.1"}, ""},
		"clipboard, old machine":  {params{"vga": "std,clipboard=vnc", "machine": "pc-q35-10.0"}, "older than 10.1"},
	}, func(t *testing.T, w world, _ string, c attempt) {
		w.running(c.config)
		blockers := field(w.must("GET", vm100+"/migrate", nil), "local_resources")
		assert.Equal(t, c.failure != "" && c.failure != noStream, len(blockers.([]any)) > 0)
		w.ends(c.failure, "POST", vm100+"/migrate", params{"target": "pve2", "online": "1", "with-local-disks": "1", "targetstorage": "zfspool"})
	})
}

func TestAPendingLocalDiskGoesAlongOffline(t *testing.T) {
	simulate(t, everyStorage(), func(t *testing.T, w world) {
		w.running(params{"scsi0": "rbd:1"})
		w.must("PUT", vm100+"/config", params{"sata1": "lvmthin:1"})
		assert.Equal(t, []string{"is_attached=0 referenced_in_pending=1 "},
			rows(field(w.must("GET", vm100+"/migrate", nil), "local_disks"), nil, "is_attached", "referenced_in_pending"))
		w.must("POST", vm100+"/migrate", params{"target": "pve2", "online": "1"})
		assert.Contains(t, w.vm(100).Pending["sata1"], "lvmthin:vm-100-disk-0")
		assert.Contains(t, w.Inventory().Volumes, "lvmthin:vm-100-disk-0 on pve2")
	})
}

func TestReplicasFollowAVMAndOutliveIt(t *testing.T) {
	simulate(t, everyStorage(), func(t *testing.T, w world) {
		const moved = "/nodes/pve2/qemu/100"
		onZFS := func() (found []string) {
			for _, vol := range w.Volumes() {
				if vol.Storage == "zfspool" {
					found = append(found, fmt.Sprint(vol.Node, " ", strings.TrimPrefix(vol.ID, "zfspool:")))
				}
			}
			return found
		}
		require.NoError(t, w.AddVolume(proxmoxsim.VolumeSpec{ID: "zfspool:vm-900-disk-0"}))
		require.NoError(t, w.AddVM(proxmoxsim.VMSpec{ID: 100, Running: true, ReplicateTo: []string{"pve2"}, Config: params{
			"scsi0": "zfspool:1", "scsi1": "zfspool:vm-900-disk-0",
		}}))
		assert.Equal(t, []string{"pve1 vm-100-disk-0", "pve1 vm-900-disk-0", "pve2 vm-100-disk-0"}, onZFS(), "a borrowed disk has no replica")
		w.must("PUT", vm100+"/config", params{"delete": "scsi1"})
		w.fails("cannot add non-replicatable volume", "PUT", vm100+"/config", params{"scsi1": "lvm:1"})
		w.must("POST", vm100+"/snapshot", params{"snapname": "one"})
		require.NoError(t, w.Write(100, "scsi0", "newest"))

		w.fails("not a replication target", "POST", vm100+"/migrate", params{"target": "pve3", "online": "1", "with-local-disks": "1"})
		w.must("POST", vm100+"/migrate", params{"target": "pve2", "online": "1", "with-local-disks": "1"})
		assert.Equal(t, "newest", w.vm(100).Volumes["scsi0"].Token)
		assert.Equal(t, []string{`source="pve2" target="pve1" `}, rows(w.must("GET", "/cluster/replication", nil), nil, "source", "target"))

		w.must("POST", moved+"/status/stop", nil)
		w.fails("There is a replication job '100-0'", "DELETE", moved, nil)
		w.must("DELETE", moved, params{"purge": "1", "destroy-unreferenced-disks": "1"})
		assert.Empty(t, w.must("GET", "/cluster/replication", nil))
		assert.Equal(t, []string{"pve1 vm-100-disk-0", "pve1 vm-900-disk-0"}, onZFS())

		heir := proxmoxsim.VMSpec{ID: 100, Node: "pve2", ReplicateTo: []string{"pve1"}, Config: params{"scsi0": "zfspool:1"}}
		require.ErrorContains(t, w.AddVM(heir), "No common base snapshot")
		w.must("DELETE", "/cluster/replication/100-0", nil)
		assert.Equal(t, []string{"pve1 vm-900-disk-0", "pve2 vm-100-disk-0"}, onZFS(), "removing a job removes its replicas")
	})
}

func TestAnRBDListingCanRaceAFree(t *testing.T) {
	opts := everyStorage()
	opts.Faults = []string{proxmoxsim.RBDListingRace}
	simulate(t, opts, func(t *testing.T, w world) {
		w.stopped(params{"scsi0": "rbd:1"})
		upid, err := w.Submit("DELETE", vm100, nil)
		require.NoError(t, err)
		time.Sleep(proxmoxsim.DefaultTimings().Free / 2)
		w.fails("listing images failed: (2) No such file", "GET", "/nodes/pve2/storage/rbd/content", params{"vmid": "101"})
		require.NoError(t, w.Wait(upid))
		assert.Empty(t, w.listing("rbd", nil))
	})
}

func TestStorageOptionsAreChecked(t *testing.T) {
	for file, complaint := range (params{
		"storages: [{name: aa, type: rbd, sparse: true}]":                            "rbd storage has no option sparse",
		"storages: [{name: aa, type: lvmthin, snapshotAsVolumeChain: true}]":         "has no option snapshotAsVolumeChain",
		"{storages: [{name: aa, type: iscsi}], volumes: [{id: 'aa:vm-100-disk-0'}]}": "unable to parse iscsi volume name",
		"volumes: [{id: 'cephpool:vm-100-disk-0', size: 1G, used: 2G}]":              "cannot have 2G used",
		"vms: [{id: 100, replicateTo: [pve2], config: {scsi0: 'local-lvm:1'}}]":      "missing replicate feature",
		"mappings: [{type: usb, name: key, liveMigration: true}]":                    "only a pci mapping",
	}) {
		_, err := proxmoxsim.ParseSpec([]byte(file))
		assert.ErrorContains(t, err, complaint, file)
	}
}
